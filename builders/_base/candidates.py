"""What the response-selection corpora share: two speakers who take turns, and groups of candidates for one context."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import datasets

from turnloom._core.counts import skipped
from turnloom._core.options import option
from turnloom._core.tables import DIALOGUE
from turnloom._io.files import File
from turnloom.builders._base.corpus import Corpus, Example
from turnloom.builders._readers.config import CorpusConfig
from turnloom.builders._readers.reader import FileGroup

CANDIDATES = {**DIALOGUE, "label": datasets.Value("int32"), "group": datasets.Value("int64")}


@dataclass
class CandidatesConfig(CorpusConfig):
    drop_one_sided_groups: bool = option(
        False, "Skip the test groups that have no true or no false response, as Douban's published scores do."
    )


class CandidatesCorpus(Corpus):
    """A corpus of two-person contexts with true and false responses, for response selection.

    `read` yields `utterances`, whose last is the response, and a `label` of 1 or 0. Consecutive rows with one context
    become one `group`. For more options, extend `CandidatesCorpus.BUILDER_CONFIG_CLASS`.

    Example:
        class Rated(CandidatesCorpus):
            corpus, suffixes = "rated", (".csv",)

            def read(self, reader):
                return reader.table(self.parse, ["ask", "reply", "good"])

            def parse(self, row):
                return {"utterances": [row["ask"], row["reply"]], "label": as_flag(row["good"])}
    """

    columns = CANDIDATES
    BUILDER_CONFIG_CLASS = CandidatesConfig
    two_party = True

    def _groups(self, files: list[File]) -> list[list[File]]:
        return [files]  # groups are numbered through the whole split

    def _read_group(self, files: FileGroup) -> Iterator[Example]:
        groups = itertools.count()
        for file in files.files:
            filtering = self.config.drop_one_sided_groups and files.split == "test"
            candidates = super()._read_group(files.only([file]))
            for _, run in itertools.groupby(candidates, key=lambda row: row["utterances"][:-1]):
                rows: Iterable[Example] = run
                if filtering:
                    rows = list(rows)
                    if len({row["label"] for row in rows}) < 2:
                        files.tally.counts[skipped("group with no true or no false response")] += len(rows)
                        continue
                group = next(groups)
                for row in rows:
                    row["group"] = group
                    yield row
