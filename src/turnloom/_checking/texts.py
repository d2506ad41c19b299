"""The findings that need no recipe. Each split is read once, and only hashes of its turns and words are held."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from turnloom._cache.provenance import Provenance
from turnloom._checking.findings import (
    COPIES_OF_TRAIN,
    EXAMPLES,
    LEAKAGE,
    NEAR_COPIES,
    NO_LINK,
    NO_LINKS_AT_ALL,
    PRIVATE,
    REPEATS,
    SHARED_PROMPTS,
    Finding,
    Trouble,
)
from turnloom._checking.private import rows_with_private_text
from turnloom._core.draws import combine, hash_rows
from turnloom._core.inputs import Rows, ends_unlinked, is_given
from turnloom._core.ragged import Array
from turnloom.processing.conversations.dedupe import with_their_groups
from turnloom.processing.conversations.near_copies import NearCopies
from turnloom.processing.conversations.prompts import Prompts, are_among, openings
from turnloom.processing.conversations.stretches import by_response, has_stretches
from turnloom.processing.conversations.turn_hashes import TurnHashes, numbered_batches
from turnloom.processing.conversations.wording import Wording


class Seen:
    """What one source of a split holds."""

    def __init__(self) -> None:
        self.near, self._turns, self._openings = NearCopies(), [np.zeros(0, np.uint64)], [np.zeros(0, np.uint64)]

    def add(self, turns: TurnHashes, wording: Wording) -> Array:
        """Flags the rows that reword an earlier one."""
        self._turns.append(np.unique(turns.hashes.values))
        self._openings.append(np.unique(openings(wording).values))
        return self.near.add(wording)

    @cached_property
    def turns(self) -> Array:
        return np.unique(np.concatenate(self._turns))

    @cached_property
    def openings(self) -> Array:
        return np.unique(np.concatenate(self._openings))


class TextCheck:
    """Of one split of one source. `train` is what each source of the training split holds, for the other splits."""

    def __init__(
        self, rows: Rows, split: str, source: str, train: list[Seen], wants_links: bool, is_shown: bool
    ) -> None:
        options = Provenance.of(rows).options
        kinds = [LEAKAGE, COPIES_OF_TRAIN, SHARED_PROMPTS, REPEATS, NEAR_COPIES, NO_LINK, *PRIVATE.values()]
        self.findings: dict[Trouble, Finding] = {kind: Finding(kind, split, source, options) for kind in kinds}
        self.rows, self.seen, self._prompts = 0, Seen(), Prompts()
        self._train, self._regions = train, options.get("phone_regions", ())
        self._whole_rows, self._are_reworded = [np.zeros(0, np.uint64)], [np.zeros(0, bool)]
        for start, batch in numbered_batches(rows):
            self._add(batch, start)
            if is_shown:  # the slow part, which a split that only lends its turns is spared
                self._find_private(batch, start)
        self._find_among_all(rows)
        if self.findings[NO_LINK].count == self.findings[NO_LINK].total:  # leaving them out would be no remedy
            self.findings[NO_LINK].kind = NO_LINKS_AT_ALL
        elif not wants_links:
            self.findings[NO_LINK].kind = NO_LINK._replace(limit=None)

    def _add(self, batch: pa.Table, start: int) -> None:
        turns, wording = TurnHashes.of(batch), Wording.of(batch)
        self.rows += len(batch)
        self._are_reworded.append(~with_their_groups(batch, ~self.seen.add(turns, wording)))
        self._whole_rows.append(combine(hash_rows(turns.hashes), wording.settings))
        answers = by_response(batch)[0] if has_stretches(batch.schema) else batch
        if self._train:
            rows, responses = (turns if answers is batch else TurnHashes.of(answers)).long_responses()
            is_leaked = np.any([are_among(responses, own.turns) for own in self._train], axis=0)
            self.findings[LEAKAGE].add(answers, start, rows[is_leaked], len(rows))
            is_copy = np.any([own.near.find(wording) for own in self._train], axis=0)
            self.findings[COPIES_OF_TRAIN].add(batch, start, np.flatnonzero(is_copy), len(batch))
            self._prompts.add(wording)
        # A row with a `link_kind` and no parent is known to start a thread.
        unlinked = np.flatnonzero(ends_unlinked(answers) & ~is_given(answers, "link_kind"))
        self.findings[NO_LINK].add(answers, start, unlinked, len(answers))

    def _find_private(self, batch: pa.Table, start: int) -> None:
        for kind, rows in rows_with_private_text(batch, self._regions).items():
            self.findings[PRIVATE[kind]].add(batch, start, rows, len(batch))

    def _find_among_all(self, rows: Rows) -> None:
        """These show only at the end, so their lines are looked up afterwards."""
        is_repeat, prompts = np.ones(self.rows, bool), self._prompts.by_row()
        is_repeat[np.unique(np.concatenate(self._whole_rows), return_index=True)[1]] = False
        flags = {REPEATS: is_repeat, NEAR_COPIES: np.concatenate(self._are_reworded) & ~is_repeat}
        if self._train:
            flags[SHARED_PROMPTS] = np.any([are_among(prompts, own.openings) for own in self._train], axis=(0, 2))
        for kind, own in flags.items():
            self.findings[kind].count, self.findings[kind].total = int(own.sum()), self.rows
        wanted = sorted((int(row), kind) for kind, own in flags.items() for row in np.flatnonzero(own)[:EXAMPLES])
        for start, batch in numbered_batches(rows) if wanted else ():
            while wanted and wanted[0][0] < start + len(batch):
                row, kind = wanted.pop(0)
                self.findings[kind].add_example(batch, start, row - start)
            if not wanted:
                break
