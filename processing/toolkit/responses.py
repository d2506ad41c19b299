"""Any dialogue corpus as responses, each with the lines of text that come before it."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import STRING, joined, matches, replaced, text_lengths, with_columns
from turnloom._core.counts import skipped
from turnloom._core.inputs import is_given, numbered_by, parents_of, per_turn, read_texts
from turnloom._core.ragged import Array, Ragged, numbers, one_chunk, spans
from turnloom._core.recipe import SOURCE_ROW, SplitInfo
from turnloom._core.roles import NO_TEXT, NO_WORDS, SYSTEM_ROLES, without_address
from turnloom.processing._shared.grounding import GROUNDING, GROUNDING_COLUMNS
from turnloom.processing._shared.offered import offered_rows
from turnloom.processing._shared.rounds import stripped
from turnloom.processing.conversations.examples import CONTEXT_TURNS
from turnloom.processing.toolkit.objects import read_messages


@dataclass(frozen=True)
class Responses:
    """One for each row of a batch, each round of a grounded dialogue, or each reply in `messages` that has the loss.

    Args:
        texts: Each response.
        lines: Such as "persona: I like tea." and "speaker 1: Tea?". The next three are indices into them.
        grounding: Each response's persona and knowledge, where it has them.
        turns: The turns of its context that have text, oldest first.
        answered: The one of those that it answers, or else the last.
        cues: Who gives it and to whom, as in "speaker 2 to speaker 1:".
        rows: The row of the batch that it is from.
        threads: Equal for the responses of one thread.
        columns: For `encode` to return: `source_row`, and the flags of the responses to skip.

    Example:
        class Mine(turnloom.Recipe):
            needs, uses = ("utterances", "speakers"), Responses.USES

            def encode(self, batch):
                found = Responses.of(batch, self.input_split)
                return {"response": found.texts, **found.columns}
    """

    texts: pa.Array
    lines: pa.Array
    grounding: Ragged
    turns: Ragged
    answered: Ragged
    cues: pa.Array
    rows: Array
    threads: Array
    columns: dict[str, Array]

    USES: ClassVar = ("addressees", "reply_to", "label", "group", "thread", "histories", "messages", *GROUNDING_COLUMNS)

    @classmethod
    def of(cls, batch: pa.Table, split: SplitInfo, *, grounding: bool = True, predict: bool = False) -> "Responses":
        """Read a batch, as `encode` got it.

        Args:
            batch, split: The rows, and the recipe's `input_split`.
            grounding: Read the persona and the knowledge.
            predict: Skip no row for its response, which may then be empty.
        """
        unused = [] if grounding else [name for name in GROUNDING_COLUMNS if name in batch.column_names]
        rows = batch.drop_columns(unused)
        rows = offered_rows(_with_open_replies(rows) if predict else rows, split, wants_negatives=True)
        said, turns = read_texts(rows, "utterances", 1)
        said, sizes, sources = stripped(said), turns.lengths, numbers(pc.index_in(rows[SOURCE_ROW], batch["index"]))
        speakers, addressees = (per_turn(rows, name, sizes) for name in ("speakers", "addressees"))
        ends = _reply_ends(batch.select(["index"]) if predict else batch, sources, sizes)
        own = ends.rows  # each response's row
        # An earlier reply sees only so many turns, or they would grow with the square of a long conversation.
        seen = np.where(ends.values < sizes[own], np.minimum(ends.values, CONTEXT_TURNS), ends.values)
        window = Ragged.from_lengths(spans(turns.offsets[own] + ends.values - seen, seen), seen)

        def of_response(values: Array) -> Array:
            return _last(replace(window, values=values[window.values]))

        context = window.head(seen - 1)
        context = context.only(text_lengths(said)[context.values] > 0)
        links = of_response(parents_of(rows, sizes).values)
        parents = context.only(turns.places[context.values] == links[context.rows])
        answered = Ragged.where(parents.lengths > 0, parents, context.tail(1))

        given = [one_chunk(rows[name]) for name in GROUNDING if name in rows.column_names]
        lines = pa.concat_arrays([joined("speaker ", speakers.values, ": ", said), *given])
        places = np.arange(len(said), len(lines)).reshape(len(given), len(rows)).T[own].ravel()
        grounds = Ragged.from_lengths(places, np.full(len(own), len(given)))
        if "addressees" in rows.column_names:
            addressed = of_response(addressees.values)
        else:
            addressed = _last(replace(parents, values=speakers.values[parents.values]))
        whom = pc.if_else(addressed > 0, joined(" to speaker ", addressed), pa.scalar("", STRING))

        texts = said.take(pa.array(_last(window), mask=seen == 0)).fill_null("")
        texts = replaced(texts, matches(texts, "^@"), without_address)
        is_unread = numbers(pc.equal(said, NO_TEXT))
        faults = {
            skipped("false response"): numbers(rows["label"])[own] == 0,
            skipped("no reply"): ~numbers(rows["has_reply"])[own] | matches(texts, NO_WORDS),
        }
        has_context = context.sums(~is_unread[context.values]) > 0
        return cls(
            texts,
            lines,
            grounds.only(text_lengths(lines)[places] > 0),
            context,
            answered,
            joined("speaker ", of_response(speakers.values), whom, ":"),
            sources[own],
            numbered_by(rows, "thread")[own],
            {SOURCE_ROW: numbers(rows[SOURCE_ROW])[own], skipped("no context"): ~has_context}
            | ({} if predict else faults),
        )

    @property
    def is_answered(self) -> Array:
        """A flag for each value of `turns`."""
        return np.asarray(self.turns.values == _last(self.answered)[self.turns.rows])


def _reply_ends(batch: pa.Table, sources: Array, sizes: Array) -> Ragged:
    """For each row, the number of its turns up to each response. `sources` are its rows in the batch."""
    has_roles = (is_given(batch, "messages") & ~is_given(batch, "histories"))[sources]
    ends, messages = [[size] for size in sizes.tolist()], read_messages(batch, "messages") if has_roles.any() else []
    for row in np.flatnonzero(has_roles):
        said = enumerate((own for own in messages[sources[row]] if own["role"] not in SYSTEM_ROLES), 1)
        found = [at for at, own in said if at > 1 and own["role"] == "assistant" and own.get("weight") != 0]
        if found[-1:] == ends[row]:  # or the messages are not the row's turns
            ends[row] = found
    return Ragged.from_lists(ends)


def _with_open_replies(batch: pa.Table) -> pa.Table:
    """A round that ends in its question gains an empty reply."""
    if "histories" not in batch.column_names:
        return batch
    dialogues = batch["histories"].to_pylist()
    filled = [rounds and [turns + [""] * (len(turns) % 2) for turns in rounds] for rounds in dialogues]
    return with_columns(batch, histories=pa.array(filled, batch["histories"].type))


def _last(rows: Ragged) -> Array:
    return rows.tail(1).pad(1, -1)[:, 0]
