"""Drawing false responses."""

import numpy as np

from turnloom._core.draws import combine, permute
from turnloom._core.ragged import Array

_RETRIES = 12


class Negatives:
    """The responses to draw false ones from. Make it once, in `make_pool`.

    Args:
        hashes: `hash_rows` of each row's response.
        threads: A number for each row, equal for rows that were cut from one thread.
        rows: The numbers of the rows that may be drawn, if not all.

    Example:
        negatives = Negatives(hash_rows(all_responses))
        others = negatives.draw(hash_rows(responses), draws.keys("negative"))
        responses = Ragged.where(others >= 0, all_responses.take(others), responses)
    """

    def __init__(self, hashes: Array, threads: Array | None = None, rows: Array | None = None) -> None:
        rows = np.arange(len(hashes)) if rows is None else rows
        # Sorted, so that the responses that equal the truth are one run to step over.
        self._rows = rows[np.argsort(hashes[rows], kind="stable")]
        self._hashes = hashes[self._rows]
        self._threads = threads

    def draw(self, truths: Array, keys: Array, threads: Array | None = None, slots: Array | None = None) -> Array:
        """Give the number of a row whose response differs from each true one, or -1 where there is none.

        Args:
            truths: `hash_rows` of the true responses.
            keys: From `draws.keys`.
            threads: Those of the true responses. Their own threads are avoided where there is another.
            slots: For rows that share a key, 0, 1, 2 and so on get different rows while there are enough.
                A negative slot wants none.
        """
        slots = np.zeros(len(truths), np.int64) if slots is None else slots
        todo = np.flatnonzero(slots >= 0)
        todo = todo[np.argsort(truths[todo])]  # searches in order stay in the processor's cache
        (first, last), drawn = np.zeros((2, len(truths)), np.int64), np.full(len(truths), -1)
        first[todo], last[todo] = (
            self._hashes.searchsorted(truths[todo]),
            self._hashes.searchsorted(truths[todo], "right"),
        )
        others = len(self._rows) - (last - first)
        todo = todo[others[todo] > 0]
        for attempt in range(_RETRIES):
            choice = permute(slots[todo] % others[todo], others[todo], keys[todo])
            drawn[todo] = self._rows[choice + (choice >= first[todo]) * (last - first)[todo]]
            if threads is None or self._threads is None:
                break
            # Where the whole split is one thread, the last draw stands: its tokens still differ.
            todo = todo[self._threads[drawn[todo]] == threads[todo]]
            if not len(todo):
                break
            keys = combine(keys, slots + attempt)
        return drawn
