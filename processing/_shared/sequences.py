"""Laying turns and special tokens out as BERT sequences, a batch at a time."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from turnloom._core.draws import below
from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, Ragged, gather, read_only

_NO_TOKEN = -1


@dataclass(frozen=True, eq=False)
class Turns:
    """Stretches of one flat array of `tokens`, as matrices of row by turn. Absent turns have length 0."""

    tokens: Array
    starts: Array
    lengths: Array
    speakers: Array
    present: Array

    def only(self, chosen: Array) -> "Turns":
        return replace(self, lengths=self.lengths * chosen, present=self.present & chosen)

    def flat(self) -> Ragged:
        """Each row's tokens end to end."""
        return Ragged.from_lengths(self._packed().values, self.lengths.sum(axis=1))

    def _packed(self) -> Ragged:
        return gather(self.tokens, self.starts.ravel(), self.lengths.ravel())

    @property
    def last(self) -> Array:
        """The index of each row's last turn."""
        index = np.empty(len(self.present), np.int64)
        _find_last(self.present, index)
        return index

    @property
    def last_speaker(self) -> Array:
        speakers: Array = self.speakers[np.arange(len(self.speakers)), self.last]
        return speakers

    def split_last(self) -> tuple["Turns", "Turns"]:
        """The context and the response."""
        is_last = np.arange(self.present.shape[1]) == self.last[:, None]
        return self.only(~is_last), self.only(is_last)

    def after(self, opening: Ragged) -> "Turns":
        """These turns after one more, which is nobody's."""
        first = (len(self.tokens) + opening.offsets[:-1], opening.lengths, np.zeros_like(self.speakers[:, 0]))
        rest = (self.starts, self.lengths, self.speakers, self.present)
        matrices = (np.column_stack(pair) for pair in zip((*first, opening.lengths > 0), rest, strict=True))
        return Turns(np.concatenate([self.tokens, opening.values]), *matrices)

    def swapped(self, swap: Array, other: "Turns") -> "Turns":
        """These turns, but those of `other` in the rows where `swap` is set."""
        swap = swap[:, None]
        other = other.only(swap)
        packed = other._packed()
        starts = len(self.tokens) + packed.offsets[:-1].reshape(other.lengths.shape)
        return Turns(
            np.concatenate([self.tokens, packed.values]),
            np.where(swap, starts, self.starts),
            np.where(swap, other.lengths, self.lengths),
            np.where(swap, other.speakers, self.speakers),
            np.where(swap, other.present, self.present),
        )


@kernel
def _find_last(present: Array, index: Array) -> None:
    """NumPy is slow along so short an axis."""
    for row in range(len(present)):
        index[row] = present.shape[1] - 1
        for turn in range(present.shape[1]):
            if present[row, turn]:
                index[row] = turn


def truncate(first: Turns, second: Turns, room: int | Array, keys: Array) -> tuple[Turns, Turns, Array]:
    """Cut both sides down to `room` tokens in all. Also returns which rows were cut."""
    excess = first.lengths.sum(axis=1) + second.lengths.sum(axis=1) - room
    starts, lengths = np.stack([first.starts, second.starts]), np.stack([first.lengths, second.lengths])
    _truncate(starts, lengths, excess, keys)
    first = replace(first, starts=starts[0], lengths=lengths[0])
    return first, replace(second, starts=starts[1], lengths=lengths[1]), excess > 0


@kernel
def _truncate(starts: Array, lengths: Array, excess: Array, keys: Array) -> None:
    """Take one token at a time from the longest turn of the longer side, from its front or its back at random."""
    turns = lengths.shape[2]
    for row in range(len(excess)):
        for _ in range(excess[row]):
            lead = 0
            for turn in range(turns):
                lead += lengths[0, row, turn] - lengths[1, row, turn]
            side, longest = 0 if lead > 0 else 1, 0
            for turn in range(turns):
                if lengths[side, row, turn] > lengths[side, row, longest]:
                    longest = turn
            starts[side, row, longest] += below(keys, row, 2)
            lengths[side, row, longest] -= 1


class Sequences:
    """A batch of padded sequences, filled from the left. The caller makes sure that everything fits."""

    def __init__(self, rows: int, width: int, pad: int) -> None:
        self.ids = np.full((rows, width), pad, np.int32) if pad else np.zeros((rows, width), np.int32)
        self.mask, self.segments, self.speakers = np.zeros((3, rows, width), np.int8)
        self.lengths = np.zeros(rows, np.int64)

    def add_token(self, token: int, segment: int = 0, speaker: int | Array = 0) -> None:
        places = np.arange(0, self.ids.size, self.ids.shape[1]) + self.lengths
        for matrix, value in zip(self.matrices, (token, 1, segment, speaker), strict=True):
            matrix.reshape(-1)[places] = value
        self.lengths += 1

    def add_marks(self, marks: Iterable[tuple[int, int]], speaker: int | Array = 0) -> None:
        """Add special tokens, each of which comes with its segment."""
        for token, segment in marks:
            self.add_token(token, segment, speaker)

    def add_turns(self, turns: Turns, segment: int = 0, opener: int = _NO_TOKEN) -> Array:
        """Add the turns, each after an `opener` if one is given. Returns where each begins, and 0 for absent ones."""
        positions = np.zeros(turns.lengths.shape, np.int32)
        source = (read_only(turns.tokens), turns.starts, turns.lengths, turns.speakers, turns.present)
        _add_turns(*source, segment, opener, *self.matrices, self.lengths, positions)
        return positions

    @property
    def matrices(self) -> tuple[Array, Array, Array, Array]:
        return self.ids, self.mask, self.segments, self.speakers


@kernel
def _add_turns(
    tokens: Array,
    starts: Array,
    lengths: Array,
    said_by: Array,
    present: Array,
    segment: int,
    opener: int,
    ids: Array,
    mask: Array,
    segments: Array,
    speakers: Array,
    filled: Array,
    positions: Array,
) -> None:
    for row in range(len(filled)):
        for turn in range(starts.shape[1]):
            if not present[row, turn]:
                continue
            begin = positions[row, turn] = filled[row]
            first = begin + (opener != _NO_TOKEN)
            end = filled[row] = first + lengths[row, turn]
            if first > begin:
                ids[row, begin] = opener
            # Unsigned indices need no check for wrapping around, so these loops become block copies and fills.
            source, speaker = starts[row, turn] - first, said_by[row, turn]
            for at in range(first, end):
                ids[row, np.uint64(at)] = tokens[np.uint64(source + at)]
            for at in range(begin, end):
                speakers[row, np.uint64(at)] = speaker
            for at in range(begin, end):
                mask[row, np.uint64(at)] = 1
            for at in range(begin, end if segment else begin):
                segments[row, np.uint64(at)] = segment


def turn_by_turn(turns: Turns, width: int, cls: int, sep: int, pad: int, keys: Array) -> tuple[Sequences, Array, Array]:
    """Every turn after its own CLS, then one SEP. Also returns where the CLS tokens are, and which rows were cut."""
    context, response, was_cut = truncate(*turns.split_last(), width - turns.present.sum(axis=1) - 1, keys)
    sequences = Sequences(len(was_cut), width, pad)
    positions = sequences.add_turns(context, opener=cls) + sequences.add_turns(response, opener=cls)
    sequences.add_token(sep, speaker=turns.last_speaker)
    return sequences, positions, was_cut


def turn_ends(starts: Array, last: Array, lengths: Array) -> Array:
    """Where each turn of `turn_by_turn` ends. The last one has the SEP."""
    ends = np.roll(starts, -1, axis=1)
    ends[np.arange(len(ends)), last] = lengths
    return ends
