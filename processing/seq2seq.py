"""Response generation with an encoder and a decoder, such as T5 or BART."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.columns import Column
from turnloom._core.options import option
from turnloom.processing.toolkit import (
    IGNORED,
    Description,
    Measures,
    Ragged,
    Responses,
    Template,
    TokenizingRecipe,
    read_messages,
    tokenizer_option,
    truncated,
)

__all__ = ["Seq2Seq"]


@dataclass(frozen=True, kw_only=True)
class Seq2Seq(TokenizingRecipe):
    """A context for the encoder of T5 or BART, and its response for the decoder.

    The input is any system message, persona and knowledge, each turn with its speaker, and who responds to whom.
    """

    name = "seq2seq"
    needs = ("utterances", "speakers")
    uses = Responses.USES

    tokenizer: Any = tokenizer_option("google-t5/t5-small")
    max_length: int = option(512, "Tokens in an input, at most. The oldest turns go first.", minimum=32)
    max_target_length: int = option(256, "Tokens in a response, at most.", minimum=4)
    grounding: bool = option(True, "Put the persona and the knowledge before the context, where the rows have them.")
    predict: bool = option(False, "Write no labels. Each row's last turn is still to be said, and may be empty.")

    def columns(self) -> list[Column]:
        ids = Column("input_ids", shape=("tokens",), pad=self.tokens.id("pad"), mask="attention_mask")
        labels = [] if self.predict else [Column("labels", shape=("targets",), pad=IGNORED)]
        return [ids, Column("attention_mask", "int8", ("tokens",), mask="attention_mask"), *labels]

    def encode(self, batch: pa.Table) -> dict[str, Any]:
        found = Responses.of(batch, self.input_split, grounding=self.grounding, predict=self.predict)
        template, cues = Template(self.tokens, self.max_length), self.tokens.encode(found.cues)
        lines = self.tokens.encode(pc.replace_substring_regex(found.lines, r"(?s)(.)$", "\\1\n"))
        systems = self.tokens.encode(_system_lines(batch)).take(found.rows)
        opening = Ragged.join(systems, _tokens(found.grounding, lines))
        room = template.room - cues.lengths
        left = room - found.turns.sums(lines.lengths[found.turns.values])
        is_cut, opening = opening.lengths > left, _cut(opening, np.maximum(left, room // 2))
        turns = _fitted(found, lines, room - opening.lengths)
        ids = template.wrap(Ragged.join(opening, turns, cues))
        out = {"input_ids": ids, truncated("too many tokens"): is_cut, **found.columns}
        if self.predict:
            return out | self.tokens.count_tokens(turns)
        response = self.tokens.encode(found.texts)
        labels = template.wrap(response)
        if labels.values[-1] not in (self.tokens.find("eos"), self.tokens.find("sep")):
            labels = Ragged.join(labels, self.tokens.id("eos"))
        # A response that is cut loses its EOS too, so that no model learns to stop in mid-sentence.
        out[truncated("response cut")] = labels.lengths > self.max_target_length
        return out | {"labels": labels.head(self.max_target_length), **self.tokens.count_tokens(response)}

    def assemble(self, batch: pa.Table, pool: Any, draws: Any) -> dict[str, Any]:
        mask = Ragged.filled(1, Ragged.from_arrow(batch["input_ids"]).lengths)
        return super().assemble(batch, pool, draws) | {"attention_mask": mask}

    @property
    def assumes_reply(self) -> bool:
        return not self.predict

    def describe(self, row: Any, encoded: Any = None) -> Description:
        parts = {"input": self.tokens.decode(row["input_ids"][: sum(row["attention_mask"])])}
        labels = [token for token in row.get("labels", ()) if token != IGNORED]
        return Description(parts | ({"label": self.tokens.decode(labels)} if labels else {}))

    def describe_batch(self, batch: dict[str, Any]) -> Measures:
        def used(name: str, pad: int) -> Any:
            values = batch[name]
            return values.lengths if isinstance(values, Ragged) else (values != pad).sum(axis=1)

        labels = {} if self.predict else {"response": (used("labels", IGNORED), self.max_target_length)}
        return Measures({"input": (used("attention_mask", 0), self.max_length), **labels})


def _tokens(chosen: Ragged, lines: Ragged) -> Ragged:
    return lines.take(chosen.values).merge(chosen.offsets)


def _cut(tokens: Ragged, room: Any) -> Ragged:
    """The last token stays, since it ends the line."""
    return Ragged.join(tokens.head(np.minimum(room, tokens.lengths) - 1), tokens.tail(1))


def _fitted(found: Responses, lines: Ragged, room: Any) -> Ragged:
    """The turn that is answered, and as many of the latest as fit whole. If that is too long, it keeps its start."""
    turns, is_answered = found.turns, found.is_answered
    sizes = lines.lengths[turns.values] * ~is_answered
    totals = np.cumsum(sizes)
    from_here = totals[turns.offsets[1:][turns.rows] - 1] - totals + sizes
    left = room - _tokens(found.answered, lines).lengths
    return _cut(_tokens(turns.only(is_answered | (from_here <= left[turns.rows])), lines), room)


def _system_lines(batch: pa.Table) -> list[str]:
    firsts = (messages[0] if messages else {"role": ""} for messages in read_messages(batch, "messages"))
    return [f"system: {own.get('content', '')}\n" if own["role"] in ("system", "developer") else "" for own in firsts]
