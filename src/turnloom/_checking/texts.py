"""The findings that need no recipe. Each split is read once, and only hashes of its turns are held."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from turnloom._cache.provenance import Provenance
from turnloom._checking.findings import EXAMPLES, LEAKAGE, NO_LINK, NO_LINKS_AT_ALL, PRIVATE, REPEATS, Finding, Trouble
from turnloom._checking.private import rows_with_private_text
from turnloom._core.draws import combine, hash_rows
from turnloom._core.inputs import Rows, is_given
from turnloom._core.ragged import Array, Ragged, bytes_of, is_list, one_chunk
from turnloom.processing.conversations.turn_hashes import TurnHashes, numbered_batches


class TextCheck:
    """Of one split of one source. `train` holds the sorted hashes of the training turns, for the other splits."""

    def __init__(
        self, rows: Rows, split: str, source: str, train: Array | None, wants_links: bool, is_shown: bool
    ) -> None:
        options = Provenance.of(rows).options
        kinds = [LEAKAGE, REPEATS, NO_LINK, *PRIVATE.values()]
        self.findings: dict[Trouble, Finding] = {kind: Finding(kind, split, source, options) for kind in kinds}
        self.rows, self.turns = 0, list[Array]()
        self._train, self._regions, self._whole_rows = train, options.get("phone_regions", ()), list[Array]()
        for start, batch in numbered_batches(rows):
            self._add(batch, start)
            if is_shown:  # the slow part, which a split that only lends its turns is spared
                self._find_private(batch, start)
        self._find_repeats(rows)
        if self.findings[NO_LINK].count == self.rows:  # leaving them out would be no remedy
            self.findings[NO_LINK].kind = NO_LINKS_AT_ALL
        elif not wants_links:
            self.findings[NO_LINK].kind = NO_LINK._replace(limit=None)

    def _add(self, batch: pa.Table, start: int) -> None:
        turns = TurnHashes.of(batch)
        self.rows += len(batch)
        self.turns.append(np.unique(turns.hashes.values))
        self._whole_rows.append(combine(hash_rows(turns.hashes), _label_hashes(batch)))
        if self._train is not None:
            rows, responses = turns.long_responses()
            is_leaked = self._train.searchsorted(responses, "right") > self._train.searchsorted(responses)
            self.findings[LEAKAGE].add(batch, start, rows[is_leaked], len(rows))
        self.findings[NO_LINK].add(batch, start, _unlinked(batch), len(batch))

    def _find_private(self, batch: pa.Table, start: int) -> None:
        for kind, rows in rows_with_private_text(batch, self._regions).items():
            self.findings[PRIVATE[kind]].add(batch, start, rows, len(batch))

    def _find_repeats(self, rows: Rows) -> None:
        """They show only at the end, so their lines are looked up afterwards."""
        firsts = np.unique(np.concatenate(self._whole_rows or [np.zeros(0)]), return_index=True)[1]
        repeats, finding = np.delete(np.arange(self.rows), firsts), self.findings[REPEATS]
        finding.count, finding.total = len(repeats), self.rows
        wanted = repeats[:EXAMPLES].tolist()
        for start, batch in numbered_batches(rows) if wanted else ():
            while wanted and wanted[0] < start + len(batch):
                finding.add_example(batch, start, wanted.pop(0) - start)
            if not wanted:
                break


def known_turns(checks: Iterable[TextCheck]) -> Array:
    return np.unique(np.concatenate([turns for check in checks for turns in check.turns] or [np.zeros(0, np.uint64)]))


def _label_hashes(batch: pa.Table) -> Array:
    if "label" not in batch.column_names or pa.types.is_nested(batch["label"].type):
        return np.zeros(len(batch), np.uint64)
    return hash_rows(bytes_of(one_chunk(batch["label"]).cast(pa.large_string()).fill_null("")))


def _unlinked(batch: pa.Table) -> Array:
    """A row with a `link_kind` and no parent is known to start a thread."""
    given = np.flatnonzero(is_given(batch, "reply_to") & ~is_given(batch, "link_kind"))
    if not len(given) or not (is_list(kind := batch["reply_to"].type) and pa.types.is_integer(kind.value_type)):
        return given[:0]
    last = Ragged.from_arrow(batch["reply_to"].take(given)).tail(1)
    return np.compress(last.sums(last.values >= 0) == 0, given)
