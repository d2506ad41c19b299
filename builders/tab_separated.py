"""Ubuntu V1, Douban and E-commerce: a label, the turns and the response, separated by tabs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._cache.reports import Tally
from turnloom._core.ragged import Array, gather, numbers, offsets_of, texts_of
from turnloom._io.files import File
from turnloom._io.parts import Part, is_plain_utf8
from turnloom.builders._base.candidates import CandidatesConfig, CandidatesCorpus
from turnloom.builders._base.corpus import Example
from turnloom.builders._base.line_parts import LINE_SEAM, LinesCorpus, Seam
from turnloom.builders._readers.arrow_parts import plain_lines, with_origin
from turnloom.builders._readers.config import TableConfig
from turnloom.builders._readers.dialects import Layout, is_as_published
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.tables import TableRow
from turnloom.builders._readers.values import as_flag
from turnloom.errors import RecordError

__all__ = ["DoubanBuilder", "EcommerceBuilder", "UbuntuV1Builder"]

_LAYOUT = Layout({"label": ["label", "y", "flag"]}, bare=["label"], bare_rest=True)
_TAB, _LINE_FEED = b"\t\n"


@dataclass
class _Config(CandidatesConfig, TableConfig):
    pass


class _TabSeparated(CandidatesCorpus, LinesCorpus):
    suffixes = (".txt", ".tsv", ".csv")
    BUILDER_CONFIG_CLASS = _Config

    def read(self, reader: Reader) -> Iterator[Example]:
        return self._read_table(reader, _candidate, _LAYOUT)

    def _seam(self, file: File) -> Seam | None:
        encoding = self.config.encoding
        if self.config.drop_one_sided_groups or not is_plain_utf8(file, encoding):
            return None
        return LINE_SEAM if is_as_published(file, encoding, _LAYOUT, self._quoting) else None

    def _plain_table(self, part: Part, tally: Tally) -> pa.Table | None:
        """Where every line starts with 0 or 1 and a tab."""
        data = np.frombuffer(plain_lines(part) or b"\n", np.uint8)
        marks = np.flatnonzero(data <= _LINE_FEED)
        marks = marks[data[marks] >= _TAB]  # each ends a cell
        lasts = np.flatnonzero(data[marks] == _LINE_FEED)
        firsts = np.append(0, lasts[:-1] + 1)
        starts = np.append(0, marks[lasts[:-1]] + 1)
        labels = data[starts].astype(np.int32) - ord("0")
        if not ((marks[firsts] == starts + 1) & (firsts < lasts) & np.isin(labels, (0, 1))).all():
            return None
        before_turns = np.delete(np.arange(len(marks)), lasts)
        turns = _texts(data, marks[before_turns] + 1, marks[before_turns + 1]).cast(pa.string())
        contexts = _texts(data, marks[firsts], marks[lasts - 1])
        utterances = pa.ListArray.from_arrays(offsets_of(lasts - firsts).astype(np.int32), turns)
        groups = offsets_of(numbers(pc.not_equal(contexts[1:], contexts[:-1])))
        return with_origin(part, {"utterances": utterances, "label": labels, "group": groups})

    def _joined(self, files: Iterable[Iterator[tuple[pa.Table, bool]]]) -> Iterator[pa.Table]:
        """Each part numbers its groups from 0, and its first may go on from the part before."""
        last = -1
        for tables in files:
            context, shift = None, 0
            for table, begins_part in tables:
                if begins_part:
                    shift = last + (table["utterances"][0].as_py()[:-1] != context)
                groups = numbers(table["group"]) + shift
                context, last = table["utterances"][-1].as_py()[:-1], groups[-1]
                yield table.set_column(table.column_names.index("group"), "group", pa.array(groups))


def _texts(data: Array, starts: Array, ends: Array) -> pa.Array:
    return texts_of(gather(data, starts, ends - starts))


def _candidate(row: TableRow) -> Example:
    if len(row.cells) < max(2, row.columns["label"] + 1):
        raise RecordError("short line", "a line needs a label and a response, separated by a tab")
    label = as_flag(row.cells.pop(row.columns["label"]))
    return {"utterances": row.cells, "label": label}


class UbuntuV1Builder(_TabSeparated):
    """The Ubuntu Dialogue Corpus V1: two-person chats with true and false responses."""

    corpus = "ubuntu-v1"

    def _addresses(self) -> Sequence[str]:
        return ["https://www.dropbox.com/s/2fdn26rj6h9bpvl/ubuntu_data.zip?dl=1"]


class DoubanBuilder(_TabSeparated):
    """The Douban Conversation Corpus: Chinese chats with true and false responses."""

    corpus = "douban"

    def _addresses(self) -> Sequence[str]:
        return ["https://www.dropbox.com/s/90t0qtji9ow20ca/DoubanConversaionCorpus.zip?dl=1"]


class EcommerceBuilder(_TabSeparated):
    """The E-commerce Dialogue Corpus: Chinese customer service chats with true and false responses."""

    corpus = "ecommerce"
    download_hint = (
        "Its files are on Google Drive, linked from the README of github.com/cooelf/DeepUtteranceAggregation."
    )
