"""Any dialogue corpus as responses, each with the lines of text that come before it."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import STRING, joined, matches, replaced, text_lengths, with_columns
from turnloom._core.counts import skipped
from turnloom._core.inputs import is_given, numbered_by, optional_texts, parents_of, per_turn, read_texts
from turnloom._core.ragged import Array, Ragged, nest, numbers, one_chunk
from turnloom._core.recipe import SOURCE_ROW, SplitInfo
from turnloom._core.roles import NO_TEXT, NO_WORDS, SYSTEM_ROLES, Message, without_address
from turnloom.processing._shared.grounding import GROUNDING, GROUNDING_COLUMNS
from turnloom.processing._shared.offered import offered_rows
from turnloom.processing._shared.rounds import stripped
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
        rows = offered_rows(_with_open_replies(rows) if predict else _reply_by_reply(rows), split, wants_negatives=True)
        said, turns = read_texts(rows, "utterances", 1)
        said, sizes = stripped(said), turns.lengths
        speakers, addressees = (per_turn(rows, name, sizes) for name in ("speakers", "addressees"))
        is_last = turns.places == sizes[turns.rows] - 1
        is_shown = ~is_last & (text_lengths(said) > 0)
        context = turns.only(is_shown)
        parents = turns.only(is_shown & (turns.places == _last(parents_of(rows, sizes))[turns.rows]))
        answered = Ragged.where(parents.lengths > 0, parents, context.tail(1))

        given = [one_chunk(rows[name]) for name in GROUNDING if name in rows.column_names]
        lines = pa.concat_arrays([joined("speaker ", speakers.values, ": ", said), *given])
        places = np.arange(len(said), len(lines)).reshape(len(given), len(rows)).T.ravel()
        grounds = Ragged.from_lengths(places, np.full(len(rows), len(given)))
        addressed = _last(
            addressees
            if "addressees" in rows.column_names
            else replace(parents, values=speakers.values[parents.values])
        )
        whom = pc.if_else(addressed > 0, joined(" to speaker ", addressed), pa.scalar("", STRING))

        texts = said.take(pa.array(turns.offsets[1:] - 1, mask=sizes == 0)).fill_null("")
        texts = replaced(texts, matches(texts, "^@"), without_address)
        is_unread = numbers(pc.equal(said, NO_TEXT))
        of_response = {
            skipped("false response"): numbers(rows["label"]) == 0,
            skipped("no reply"): ~numbers(rows["has_reply"]) | matches(texts, NO_WORDS),
        }
        has_context = context.sums(~is_unread[context.values]) > 0
        return cls(
            texts,
            lines,
            grounds.only(text_lengths(lines)[places] > 0),
            context,
            answered,
            joined("speaker ", _last(speakers), whom, ":"),
            numbers(pc.index_in(rows[SOURCE_ROW], batch["index"])),
            numbered_by(rows, "thread"),
            {SOURCE_ROW: numbers(rows[SOURCE_ROW]), skipped("no context"): ~has_context}
            | ({} if predict else of_response),
        )


def _reply_by_reply(batch: pa.Table) -> pa.Table:
    """A conversation with a model is one row. Each of its earlier replies gets a copy that ends there."""
    if not is_given(batch, "messages").any():
        return batch
    said, turns = optional_texts(batch, "utterances")
    sizes = turns.lengths
    ends = Ragged.from_lists(list(map(_reply_ends, read_messages(batch, "messages"), sizes.tolist())))
    if len(ends.values) == len(batch):
        return batch
    kept = turns.take(ends.rows).head(ends.values)
    links = {"speakers", "addressees", "reply_to"}.intersection(batch.column_names)
    cut = {name: per_turn(batch, name, sizes).take(ends.rows).head(ends.values).to_arrow() for name in links}
    return with_columns(batch.take(ends.rows), utterances=nest(said.take(kept.values), kept.offsets), **cut)


def _reply_ends(messages: list[Message], turns: int) -> list[int]:
    """Where the messages are not the row's turns, only its last turn is known to be a response."""
    said = (own for own in messages if own["role"] not in SYSTEM_ROLES)
    ends = [at for at, own in enumerate(said, 1) if at > 1 and own["role"] == "assistant" and own.get("weight") != 0]
    return ends if ends[-1:] == [turns] else [turns]


def _with_open_replies(batch: pa.Table) -> pa.Table:
    """A round that ends in its question gains an empty reply."""
    if "histories" not in batch.column_names:
        return batch
    dialogues = batch["histories"].to_pylist()
    filled = [rounds and [turns + [""] * (len(turns) % 2) for turns in rounds] for rounds in dialogues]
    return with_columns(batch, histories=pa.array(filled, batch["histories"].type))


def _last(rows: Ragged) -> Array:
    return rows.tail(1).pad(1, -1)[:, 0]
