"""False responses that share words with the context, found by BM25."""

from collections.abc import Callable

import numpy as np

from turnloom._core.draws import permute, scramble
from turnloom._core.ragged import Array, Ragged, run_starts
from turnloom.processing.toolkit.negatives import Negatives

_MOST_INDEXED = 100_000  # each search scores them all
_SHORTLIST = 10  # so that each epoch has other negatives
_COMMON = 5_000  # a token in more responses than this says little, and would take most of the search's time


class HardNegatives:
    """`Negatives`, and an index of the distinct responses among them. Make it once, in `make_pool`.

    Args:
        hashes, threads, rows: As for `Negatives`.
        tokens_of: Gives the tokens or words of the responses in some rows, as numbers.

    Example:
        negatives = HardNegatives(hashes, threads, None, lambda rows: hash_words(responses.take(rows)))
    """

    def __init__(
        self, hashes: Array, threads: Array | None, rows: Array | None, tokens_of: Callable[[Array], Ragged]
    ) -> None:
        import bm25s

        self._random, self._row_hashes = Negatives(hashes, threads, rows), hashes
        rows = np.arange(len(hashes)) if rows is None else rows
        hashes = self._row_hashes[rows]
        distinct, firsts = np.unique(hashes, return_index=True)
        sampled = np.sort(np.argsort(scramble(distinct))[:_MOST_INDEXED])
        self._hashes, self._rows = distinct[sampled], rows[firsts[sampled]]

        threads = np.zeros(len(rows), np.int64) if threads is None else threads[rows]
        # The places in the index of each thread's responses, found once however many rows the thread has.
        is_indexed = np.isin(hashes, self._hashes)
        pairs = np.unique(np.stack([threads[is_indexed], self._hashes.searchsorted(hashes[is_indexed])]), axis=1)
        starts = run_starts(pairs[0])
        self._threads, self._thread_places = pairs[0][starts], Ragged(pairs[1], np.append(starts, pairs.shape[1]))

        responses = tokens_of(self._rows)
        self._tokens, words = np.unique(responses.values, return_inverse=True)
        documents = Ragged(words, responses.offsets)
        in_documents = np.bincount(np.unique(documents.rows << 32 | words) & 0xFFFFFFFF)
        self._is_telling = in_documents <= _COMMON
        self._index = bm25s.BM25(auto_compile=False)
        if len(words):
            vocabulary = {str(word): word for word in range(len(self._tokens))}
            self._index.index((documents.to_lists(), vocabulary), False, show_progress=False)

    def draw(
        self,
        truths: Array,
        keys: Array,
        threads: Array | None,
        slots: Array,
        contexts: Ragged,
        said: Array,
        wanted: int,
    ) -> tuple[Array, Array]:
        """As `Negatives.draw`, with hard ones in the first slots. Also flags those of them that found no match.

        Args:
            truths, keys, threads, slots: As for `Negatives.draw`.
            contexts: The tokens or words of each row's context.
            said: A matrix with the hashes of each row's own turns, which are never drawn.
            wanted: How many of a context's slots get a hard one.
        """
        drawn = self._random.draw(truths, keys, threads, slots)
        rows, hard = np.flatnonzero(slots >= 0), np.full((len(slots), wanted), -1)
        if len(rows):
            _, firsts, search = np.unique(keys[rows], return_index=True, return_inverse=True)  # one for each context
            firsts = rows[firsts]
            of_firsts = None if threads is None else threads[firsts]
            hard[rows] = self._matches(contexts.take(firsts), said[firsts], of_firsts, keys[firsts], wanted)[search]
        own = np.where(slots < wanted, hard[np.arange(len(slots)), slots.clip(0, wanted - 1)], -1)
        for _ in range(wanted):
            # A random draw that is one of the hard ones gives way to the draw that this one has displaced.
            is_taken = (hard >= 0) & (self._row_hashes[hard] == self._row_hashes[drawn][:, None]) & (own < 0)[:, None]
            if not is_taken.any():
                break
            displaced = np.where(is_taken.any(axis=1), is_taken.argmax(axis=1), -1)
            again = self._random.draw(truths, keys, threads, displaced)
            drawn = np.where(displaced >= 0, again, drawn)
        return np.where(own >= 0, own, drawn), (own < 0) & (slots >= 0) & (slots < wanted)

    def _matches(self, contexts: Ragged, said: Array, threads: Array | None, keys: Array, wanted: int) -> Array:
        """For each of these conversations, `wanted` rows out of its best matches, and -1 where there are too few.

        No match has the tokens of one of the conversation's turns, or of any response in its thread.
        """
        drawn = np.full((len(keys), wanted), -1)
        for row, context in enumerate(np.split(contexts.values, contexts.offsets[1:-1])):
            words = _places(self._tokens, np.unique(context))
            of_thread = self._responses_of(None if threads is None else threads[row])
            if not len(words := words[self._is_telling[words]]) or len(of_thread) == len(self._hashes):
                continue
            scores = self._index.get_scores_from_ids(words)
            scores[_places(self._hashes, said[row])] = scores[of_thread] = 0
            best = _best(scores, max(_SHORTLIST, wanted))
            slots = np.arange(min(wanted, len(best)))
            drawn[row, slots] = self._rows[best[permute(slots, len(best), keys[row])]]
        return drawn

    def _responses_of(self, thread: int | None) -> Array:
        """Their places in the index."""
        places = self._thread_places
        for at in () if thread is None else _places(self._threads, np.array([thread])):
            return places.values[places.offsets[at] : places.offsets[at + 1]]
        return places.values[:0]


def _places(ordered: Array, values: Array) -> Array:
    """Where those of the values are that the sorted array holds."""
    places = ordered.searchsorted(values)
    is_inside = places < len(ordered)
    found: Array = places[is_inside][ordered[places[is_inside]] == values[is_inside]]
    return found


def _best(scores: Array, size: int) -> Array:
    """The places of the highest scores above 0. Of equal ones the first count, unlike with `argpartition`."""
    matches = np.flatnonzero(scores > 0)
    if len(matches) > size:
        matches = matches[scores[matches] >= np.partition(scores[matches], -size)[-size]]
    return matches[np.argsort(-scores[matches], kind="stable")[:size]]
