"""Dialogues to token rows, one a round, cut to fit. GPT-2 and BART differ only in the room that they have."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from turnloom._core.counts import changed, counted, skipped, truncated
from turnloom._core.inputs import optional_texts, read_texts
from turnloom._core.ragged import Array, Ragged, nest, offsets_of
from turnloom._core.recipe import SOURCE_ROW
from turnloom.processing._shared.rounds import PARAGRAPHS, Rounds, best_paragraphs, stripped

if TYPE_CHECKING:
    from turnloom.processing.focus.recipe import FocusRecipe

PERSONA_CANDIDATES = 5
PARAGRAPH_TOKENS = 100
_PERSONA_CANDIDATE_TOKENS = 500  # with its special tokens; the original crashes beyond it


class Encoder:
    """Encodes one batch. Each method adds its columns to `out`."""

    def __init__(self, recipe: "FocusRecipe", batch: pa.Table) -> None:
        self.recipe, self.batch, self.rounds = recipe, batch, Rounds(batch)
        self.out: dict[str, Any] = {
            "dialogue_id": batch["id"].cast(pa.string()).take(self.rounds.dialogue),
            "index": batch["index"].take(self.rounds.dialogue),
            SOURCE_ROW: batch["index"].take(self.rounds.dialogue),
            "round": self.rounds.number,
        }

    def encode(self) -> pa.Table:
        persona, turns, offsets, reply = self._conversation()
        self._persona_candidates()
        if self.recipe._has_knowledge:
            best = self._knowledge(questions=turns.take(offsets[1:] - 1))
            if self.recipe.knowledge_in_input:
                mark = Ragged.filled(self.recipe._marks.knowledge, np.minimum(best.lengths, 1))
                persona = Ragged.join(persona, mark, best)
        self._fit(persona, turns, offsets, reply)
        return pa.table(self.out)

    def _conversation(self) -> tuple[Ragged, Ragged, Array, Ragged]:
        """The persona, the turns with their speaker tokens, the offsets of each round's turns, and the reply."""
        recipe, marks = self.recipe, self.recipe._marks
        said, history = self.rounds.texts("histories")
        self.rounds.refuse(history.lengths == 0, "a round has no turns")
        has_reply = history.lengths % 2 == 0
        replies = Ragged.from_lengths(history.values[history.offsets[1:][has_reply] - 1], has_reply)
        history = history.head(history.lengths - has_reply).tail(2 * recipe.max_history - 1)
        speakers = np.where(history.places % 2 == 0, marks.human, marks.machine)
        turns = Ragged.join(Ragged.filled(speakers, np.ones_like(speakers)), self._encode(said.take(history.values)))
        reply = self._encode(said.take(replies.values)).merge(replies.offsets)
        sentences, by_dialogue = read_texts(self.batch, "persona", 1)
        persona = self._encode(sentences).merge(by_dialogue.offsets).take(self.rounds.dialogue)
        self.out[skipped("no reply, which only --generation allows")] = ~has_reply & (not recipe.generation)
        self.out |= recipe.tokens.count_tokens(Ragged.join(persona, turns.merge(history.offsets), reply))
        return persona, turns, history.offsets, reply

    def _fit(self, persona: Ragged, turns: Ragged, offsets: Array, reply: Ragged) -> None:
        """Drop the oldest turns. If the last question alone is too much, cut the longest of it, persona and reply."""
        room, reply_room = self.recipe._room()
        shares_room = reply_room is None
        by_round = Ragged(turns.lengths, offsets)
        from_here_on = turns.offsets[offsets[1:]][by_round.rows] - turns.offsets[:-1]
        fits = from_here_on <= (room - persona.lengths - reply.lengths * shares_room)[by_round.rows]
        kept = Ragged(np.arange(len(turns)), offsets).tail(np.maximum(by_round.sums(fits), 1))
        turns = turns.take(kept.values)
        sizes = np.stack([persona.lengths, turns.merge(kept.offsets).lengths - 1, reply.lengths * shares_room])
        persona_size, history_size, reply_size = _levelled(sizes, room - 1)
        # A cut question keeps its speaker token and its end.
        lost = (sizes[1] - history_size)[kept.rows]
        turns = Ragged.join(turns.head(1), turns.cut(1 + lost, turns.lengths))
        cut_reply = reply.head(reply_size if reply_room is None else reply_room)
        self.out |= {
            "persona": persona.head(persona_size).to_arrow(),
            "history": nest(turns.to_arrow(), kept.offsets),
            "reply": cut_reply.to_arrow(),
            truncated("oldest history dropped"): kept.lengths < by_round.lengths,
            truncated("question cut"): history_size < sizes[1],
            truncated("persona cut"): persona_size < persona.lengths,
            truncated("reply cut"): cut_reply.lengths < reply.lengths,
        }

    def _persona_candidates(self) -> None:
        sentences, candidates = self.rounds.texts("persona_candidates")
        chosen = candidates.head(PERSONA_CANDIDATES)
        if "persona_grounding" in self.recipe.input_split.features:
            flags = self.rounds.integers("persona_grounding", 2).head(PERSONA_CANDIDATES)
        else:
            flags = Ragged.from_lengths(np.full(len(chosen.values), -1), chosen.lengths)
        self.rounds.refuse(flags.lengths != chosen.lengths, "persona_grounding and persona_candidates differ in length")
        tokens = self._encode(sentences.take(chosen.values))
        limit = min(_PERSONA_CANDIDATE_TOKENS, self.recipe.max_length) - 2 - len(self.recipe._candidate_opening)
        self.out |= {
            "persona_candidates": _slots(tokens.head(limit), chosen.lengths, PERSONA_CANDIDATES),
            "persona_grounding": pa.FixedSizeListArray.from_arrays(
                flags.pad(PERSONA_CANDIDATES).ravel(), PERSONA_CANDIDATES
            ),
            changed("persona candidates filled up"): chosen.lengths < PERSONA_CANDIDATES,
            truncated("too many persona candidates"): chosen.lengths < candidates.lengths,
            truncated("persona candidate cut"): chosen.sums(tokens.lengths > limit) > 0,
        }

    def _knowledge(self, questions: Ragged) -> Ragged:
        """Returns each round's best paragraph."""
        passages, candidates = self.rounds.texts("knowledge_candidates", optional=True)
        answers, slots = self.rounds.answers(candidates), self.recipe.num_knowledge_candidates
        chosen = candidates.head(slots)
        # A right candidate beyond the last slot takes one of the slots. Always the same one would give it away.
        indices, is_beyond = chosen.values.copy(), answers >= slots
        indices[(chosen.offsets[:-1] + answers % slots)[is_beyond]] = (candidates.offsets[:-1] + answers)[is_beyond]
        answers = np.where(is_beyond, answers % slots, answers)
        tokens = self._encode(passages.take(indices))
        if self.recipe.gold_knowledge:
            paragraphs = tokens
            best = Ragged.from_lengths((chosen.offsets[:-1] + answers)[answers >= 0], answers >= 0)
            self.out[changed("no gold knowledge")] = answers < 0
        else:
            passages, by_dialogue = optional_texts(self.batch, "knowledge")
            paragraphs = self._encode(passages)
            best = best_paragraphs(paragraphs, by_dialogue.offsets, questions, self.rounds.dialogue)
            self.out[changed("paragraphs filled up")] = best.lengths < PARAGRAPHS
        limit = min(PARAGRAPH_TOKENS, self.recipe.max_length - 3)
        self.out |= {
            "knowledge_candidates": _slots(tokens.head(limit), chosen.lengths, slots),
            "knowledge_grounding": answers,
            "paragraphs": _slots(paragraphs.take(best.values).head(PARAGRAPH_TOKENS), best.lengths, PARAGRAPHS),
            changed("knowledge candidates filled up"): chosen.lengths < slots,
            truncated("too many knowledge candidates"): chosen.lengths < candidates.lengths,
            counted("knowledge candidates cut"): chosen.sums(tokens.lengths > limit),
        }
        first = best.head(1)
        return paragraphs.take(first.values).head(PARAGRAPH_TOKENS).merge(first.offsets)

    def _encode(self, texts: pa.Array) -> Ragged:
        return self.recipe.tokens.encode(stripped(texts))


def _slots(items: Ragged, used: Array, slots: int) -> pa.Array:
    """`slots` lists a row: its `used` items, then empty ones."""
    lengths = Ragged.from_lengths(items.lengths, used).pad(slots)
    return pa.FixedSizeListArray.from_arrays(nest(pa.array(items.values), offsets_of(lengths.ravel())), slots)


def _levelled(sizes: Array, room: int) -> Array:
    """Share out the room among the parts of each column, short ones first: [2, 9, 9] in 10 gives [2, 4, 4]."""
    order = np.argsort(sizes, axis=0, kind="stable")
    shares, left = np.take_along_axis(sizes, order, axis=0), np.full(sizes.shape[1], room)
    for rank in range(len(sizes)):
        shares[rank] = np.minimum(shares[rank], left // (len(sizes) - rank))
        left -= shares[rank]
    return np.take_along_axis(shares, np.argsort(order, axis=0), axis=0)
