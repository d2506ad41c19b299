"""Grounded dialogues, a round at a time, and the choice of a round's paragraphs."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.inputs import is_given, lists, optional_texts, read_numbers, read_texts, refuse
from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, Ragged, spans
from turnloom.processing._shared.words import words_of

PARAGRAPHS = 5
_ADD, _REMOVE = np.array([1, -1])


class Rounds:
    """A batch of dialogues. `dialogue` and `number` say, for each round, whose it is and which, from 1."""

    def __init__(self, batch: pa.Table) -> None:
        self._batch = batch
        self._offsets = lists(batch, "histories", 2)[1][0]
        rounds = Ragged(np.arange(self._offsets[-1]), self._offsets)
        self.dialogue, self.number = rounds.rows, rounds.places + 1
        self.is_last = self.number == rounds.lengths[self.dialogue]

    def __len__(self) -> int:
        return len(self.dialogue)

    def has(self, name: str) -> Array:
        """Which rounds are of a dialogue that has this optional column."""
        return np.asarray(is_given(self._batch, name)[self.dialogue])

    def texts(self, name: str, optional: bool = False) -> tuple[pa.Array, Ragged]:
        """The texts of a column with a list for each round, and each round's indices into them."""
        if optional and not self.has(name).all():
            lengths, given = np.zeros(len(self), np.int64), self._having(name)
            texts, found = given.texts(name) if given else (pa.array([], pa.large_string()), Ragged.from_lists([]))
            lengths[self.has(name)] = found.lengths
            return texts, Ragged.from_lengths(found.values.astype(np.int64), lengths)
        self._check(name, 2)
        return read_texts(self._batch, name, 2)

    def integers(self, name: str, depth: int) -> Ragged:
        self._check(name, depth)
        found = read_numbers(self._batch, name, depth, "int32")
        return Ragged(found.values.astype(np.int64), found.offsets)

    def answers(self, candidates: Ragged) -> Array:
        """The index of each round's right knowledge candidate, or -1."""
        name, answers = "knowledge_answer_index", np.full(len(self), -1)
        if given := self._having(name):
            answers[self.has(name)] = given.integers(name, 1).values
        self.refuse((answers < -1) | (answers >= candidates.lengths), "knowledge_answer_index is no candidate")
        return answers

    def gold_knowledge(self) -> tuple[pa.Array, Ragged]:
        """As `texts`: each round's right candidate, if it has one."""
        offered, candidates = self.texts("knowledge_candidates", optional=True)
        answers = self.answers(candidates)
        return offered, candidates.cut(np.maximum(answers, 0), answers >= 0)

    def ranked_knowledge(self) -> tuple[pa.Array, Ragged]:
        """As `texts`: the best paragraphs of `knowledge` for each round's question. No round may be empty."""
        (said, history), (offered, by_dialogue) = self.texts("histories"), optional_texts(self._batch, "knowledge")
        # Over words, so that every tokenizer and style gets the same paragraphs.
        _, words = words_of(pa.concat_arrays([offered, said.take(history.offsets[1:] - 2 + history.lengths % 2)]))
        paragraphs, questions = words.take(np.arange(len(offered))), words.take(np.arange(len(offered), len(words)))
        return offered, best_paragraphs(paragraphs, by_dialogue.offsets, questions, self.dialogue)

    def refuse(self, rounds: Array, problem: str) -> None:
        refuse(self._batch, self.dialogue[rounds], problem)

    def _having(self, name: str) -> "Rounds":
        given = is_given(self._batch, name)
        return self if given.all() else Rounds(self._batch.filter(given))

    def _check(self, name: str, depth: int) -> None:
        offsets = lists(self._batch, name, depth)[1][0]
        unequal = np.flatnonzero(np.diff(offsets) != np.diff(self._offsets))
        refuse(self._batch, unequal, f"{name} and histories differ in their number of rounds")


def stripped(texts: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(texts)


def best_paragraphs(paragraphs: Ragged, by_dialogue: Array, questions: Ragged, dialogues: Array) -> Ragged:
    """For each question, the indices of its dialogue's five best paragraphs, best first and with ties in file order.

    `by_dialogue` holds the offsets of each dialogue's paragraphs, and `dialogues` each question's dialogue.
    """
    sizes = np.diff(by_dialogue)[dialogues]
    scores = Ragged.from_lengths(np.zeros(sizes.sum()), sizes)
    vocabulary = 1 + max(paragraphs.values.max(initial=0), questions.values.max(initial=0))
    scratch = np.zeros((3, vocabulary), np.int64)
    arrays = (paragraphs.values, paragraphs.offsets, by_dialogue, questions.values, questions.offsets, dialogues)
    _score(*[np.array(array, np.int64) for array in arrays], scratch=scratch, scores=scores.values)  # type: ignore[misc]
    order = np.lexsort((-scores.values, scores.rows))
    return Ragged(spans(by_dialogue[dialogues], sizes)[order], scores.offsets).head(PARAGRAPHS)


@kernel
def _count(tokens: Array, start: int, stop: int, counts: Array, step: int) -> None:
    for at in range(start, stop):
        counts[tokens[at]] += step


@kernel
def _score(
    tokens: Array,
    paragraphs: Array,
    by_dialogue: Array,
    asked: Array,
    questions: Array,
    dialogues: Array,
    scratch: Array,
    scores: Array,
) -> None:
    """FoCus's score: over the question's distinct tokens that a paragraph has, in order of first appearance, the sum of

        share of the token in the question / total  +  share of the token in the paragraph / total

    where the total counts the token over all of the dialogue's paragraphs. The order of addition decides near ties.
    """
    totals, in_paragraph, in_question = scratch[0], scratch[1], scratch[2]
    filled = 0
    for question in range(len(dialogues)):
        first, last = by_dialogue[dialogues[question]], by_dialogue[dialogues[question] + 1]
        start, stop = questions[question], questions[question + 1]
        _count(tokens, paragraphs[first], paragraphs[last], totals, _ADD)
        for paragraph in range(first, last):
            begin, end = paragraphs[paragraph], paragraphs[paragraph + 1]
            _count(tokens, begin, end, in_paragraph, _ADD)
            _count(asked, start, stop, in_question, _ADD)
            for at in range(start, stop):
                token = asked[at]
                if in_question[token] and in_paragraph[token]:
                    of_question = in_question[token] / (stop - start) / totals[token]
                    scores[filled] += of_question + in_paragraph[token] / (end - begin) / totals[token]
                in_question[token] = 0  # each distinct token once
            _count(tokens, begin, end, in_paragraph, _REMOVE)
            filled += 1
        _count(tokens, paragraphs[first], paragraphs[last], totals, _REMOVE)
