"""Multi-party conversations as token rows, which MPC-BERT's pretraining and fine-tuning recipes share.

An encoded row has all its `tokens` end to end, and for each of `max_utr_num` slots the turn's length, speaker,
addressee and parent. A slot with speaker 0 is empty.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from turnloom._core.columns import Batch, Column
from turnloom._core.counts import changed, skipped, truncated
from turnloom._core.description import Measures, Turn
from turnloom._core.draws import hash_rows
from turnloom._core.inputs import numbered_by, parents_of, per_turn, read_texts, refuse
from turnloom._core.options import option
from turnloom._core.ragged import Array, Ragged, numbers, one_chunk
from turnloom.errors import SettingsError
from turnloom.processing._shared.labels import unread_label
from turnloom.processing._shared.sequences import Turns
from turnloom.processing.toolkit.layout import PairMarks
from turnloom.processing.toolkit.tokenizing.recipe import TokenizingRecipe

CONVERSATION_COLUMNS = ("tokens", "lengths", "speakers", "addressees", "reply_to", "response_hash", "thread")


class Conversations:
    """Encoded rows as matrices of row by turn. Nothing is copied, so this can stand for a whole split."""

    def __init__(self, table: pa.Table) -> None:
        self._table, self._matrices = table, dict[str, Array]()
        self.tokens = Ragged.from_arrow(table["tokens"])
        self.lengths, self.speakers = self.matrix("lengths"), self.matrix("speakers")

    def matrix(self, name: str) -> Array:
        if name not in self._matrices:
            column = one_chunk(self._table[name])
            self._matrices[name] = numbers(column.flatten()).reshape(len(column), column.type.list_size)
        return self._matrices[name]

    def values(self, name: str) -> Array:
        return numbers(self._table[name])

    @property
    def threads(self) -> Array | None:
        """Equal for rows that were cut from one thread."""
        return self.values("thread") if "thread" in self._table.column_names else None

    def by_addressee(self) -> Array:
        """Row by turn by earlier turn: whether the earlier one is by the person who is addressed."""
        is_theirs: Array = np.tril(self.matrix("addressees")[:, :, None] == self.speakers[:, None, :], -1)
        return is_theirs

    def turns(self, rows: Array | slice = slice(None)) -> Turns:
        lengths, speakers = self.lengths[rows].astype(np.int64), self.speakers[rows].copy()
        starts = self.tokens.offsets[:-1][rows, None] + np.cumsum(lengths, axis=1) - lengths
        return Turns(self.tokens.values, starts, lengths, speakers, speakers > 0)


def to_column(matrix: Array, dtype: Any) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.astype(dtype).reshape(-1)), matrix.shape[1])


@dataclass(frozen=True, kw_only=True)
class ConversationRecipe(TokenizingRecipe):
    needs: ClassVar[tuple[str, ...]] = ("utterances", "speakers")
    uses: ClassVar[tuple[str, ...]] = ("label", "group", "thread")
    keyed_by: ClassVar[tuple[str, ...]] = CONVERSATION_COLUMNS

    max_seq_length: int = option(230, "Tokens in a sequence, special ones included.", minimum=5)
    max_utr_num: int = option(7, "Turns kept of a conversation, the response included.", minimum=2)
    max_speakers: int = option(15, "The highest speaker id that the model can embed.", minimum=2, maximum=127)
    original: bool = option(False, "Write the arrays of MPC-BERT's own scripts, quirks included.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_seq_length <= 2 * self.max_utr_num:
            raise SettingsError(
                f"{self.max_seq_length} tokens cannot hold {self.max_utr_num} turns of a CLS and a token, and a SEP. "
                "Raise --max-seq-length or lower --max-utr-num."
            )

    def _sequence_columns(self, ids: str, mask: str, segments: str, speakers: str) -> list[Column]:
        shape = (self.max_seq_length,)
        small = [Column(name, "int8", shape, mask=mask) for name in (mask, segments, speakers)]
        return [Column(ids, "int32", shape, self.tokens.id("pad"), mask=mask), *small]

    @cached_property
    def _pair_marks(self) -> PairMarks:
        return PairMarks.of(self.tokens, bert=self.original)

    def _encode_conversations(self, batch: pa.Table, response_follows: bool = True) -> dict[str, Any]:
        """`response_follows` says that a response may be laid out right after another turn."""
        utterances, all_turns = read_texts(batch, "utterances", 1)
        sizes = all_turns.lengths
        speakers, addressees = (per_turn(batch, name, sizes) for name in ("speakers", "addressees"))
        refuse(batch, speakers.rows[speakers.values < 1], "speakers must be numbered from 1")
        parents = parents_of(batch, sizes)

        kept = np.minimum(sizes, self.max_utr_num)
        fitting = _turns_within(speakers.tail(kept).pad(self.max_utr_num), self.max_speakers)
        said_by = speakers.tail(fitting).pad(self.max_utr_num)
        said_to = addressees.tail(fitting).pad(self.max_utr_num, -1)
        too_high = said_by.max(axis=1) > self.max_speakers
        said_by, said_to = _renumbered(said_by, said_to, too_high | (fitting < sizes))
        replies_to = parents.tail(fitting).pad(self.max_utr_num, -1) - (sizes - fitting)[:, None]

        chosen = all_turns.tail(fitting)
        follows = (chosen.places > 0) & (response_follows | (chosen.places < fitting[chosen.rows] - 1))
        turns = self.tokens.encode(utterances.take(chosen.values), None if self.original else follows)
        tokens = turns.merge(chosen.offsets)
        lengths = Ragged(turns.lengths, chosen.offsets).pad(self.max_utr_num)
        response = tokens.tail(lengths[np.arange(len(batch)), np.maximum(fitting - 1, 0)])
        has_threads = "thread" in batch.column_names or "group" in batch.column_names
        return {
            "tokens": tokens.to_arrow(),
            "lengths": to_column(lengths, np.int32),
            "speakers": to_column(said_by, np.int8),
            "addressees": to_column(said_to, np.int8),
            "reply_to": to_column(np.maximum(replies_to, -1), np.int32),
            "response_hash": hash_rows(response),
            **({"thread": numbered_by(batch, "thread", "group")} if has_threads else {}),
            skipped("no context"): sizes < 2,
            truncated("too many turns"): kept < sizes,
            truncated("too many speakers"): fitting < kept,
            changed("speakers renumbered"): too_high,
            **self.tokens.count_tokens(tokens),
        }

    def notices(self) -> list[str]:
        return unread_label(self.input_split)

    def _measure_masks(self, batch: Batch, masks: dict[str, str], labels: dict[str, Any]) -> Measures:
        return Measures(
            {title: (batch[name].sum(axis=1), self.max_seq_length) for title, name in masks.items()}, labels
        )

    def _describe_turns(
        self, ids: list[int], speakers: list[int], starts: list[int], parents: Mapping[int, int]
    ) -> list[Turn]:
        """The turns of a sequence with a CLS before each and a SEP at the end."""
        starts = [0, *filter(None, starts)]
        ends = [*starts[1:], len(ids) - 1]
        texts = [self.tokens.decode(ids[start + 1 : end]).strip() for start, end in zip(starts, ends, strict=True)]
        return [
            Turn(f"speaker {speakers[start] or '?'}", text, parents.get(turn, -1))
            for turn, (start, text) in enumerate(zip(starts, texts, strict=True))
        ]


def _turns_within(speakers: Array, limit: int) -> Array:
    """How many of the last turns hold at most `limit` people: 2 of [1, 2, 3] for a limit of 2."""
    present = speakers > 0
    speaks_later = np.triu(speakers[:, :, None] == speakers[:, None, :], 1).any(axis=2)
    people_from_here = np.cumsum((present & ~speaks_later)[:, ::-1], axis=1)[:, ::-1]
    fitting: Array = (present & (people_from_here <= limit)).sum(axis=1)
    return fitting


def _renumbered(speakers: Array, addressees: Array, rows: Array) -> tuple[Array, Array]:
    """In the chosen rows, [7, 4, 7] becomes [1, 2, 1]. In all rows, an addressee who never speaks becomes -1."""
    present = speakers > 0
    first_turn = (speakers[:, :, None] == speakers[:, None, :]).argmax(axis=2)
    newcomers = np.cumsum(first_turn == np.arange(speakers.shape[1]), axis=1)
    new = np.where(rows[:, None] & present, np.take_along_axis(newcomers, first_turn, axis=1), speakers)
    matches = (addressees[:, :, None] == speakers[:, None, :]) & present[:, None, :]
    return new, np.where(matches.any(axis=2), np.take_along_axis(new, matches.argmax(axis=2), axis=1), -1)
