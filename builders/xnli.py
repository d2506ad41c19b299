"""XNLI, with the columns and label order of MNLI in the Hub's `nyu-mll/glue`."""

import re
from collections.abc import Iterator, Sequence

import datasets

from turnloom._core.counts import counted
from turnloom._core.tables import ORIGIN
from turnloom._io.files import File
from turnloom.builders._base.corpus import Corpus, Example
from turnloom.builders._readers.config import TableConfig
from turnloom.builders._readers.dialects import Layout
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.tables import TableRow
from turnloom.builders._readers.values import as_label, shown
from turnloom.errors import RecordError

__all__ = ["XnliBuilder"]

_HOME = "https://dl.fbaipublicfiles.com/XNLI"
_CLASSES = ["entailment", "neutral", "contradiction"]
_LABELS = {name: number for number, name in enumerate(_CLASSES)} | {"contradictory": 2}
_LAYOUT = Layout(
    {
        "premise": ["premise", "sentence1"],
        "hypothesis": ["hypo", "hypothesis", "sentence2"],
        "label": ["gold_label", "label"],
    },
    {"language": ["language"]},
)


class XnliBuilder(Corpus):
    """Natural language inference in 15 languages."""

    corpus = "xnli"
    columns = {
        **ORIGIN,
        "premise": datasets.Value("string"),
        "hypothesis": datasets.Value("string"),
        "label": datasets.ClassLabel(names=_CLASSES),
    }
    suffixes = (".tsv", ".csv")
    BUILDER_CONFIG_CLASS = TableConfig
    _variants = ("ar", "bg", "de", "el", "en", "es", "fr", "hi", "ru", "sw", "th", "tr", "ur", "vi", "zh")
    _needs_variant = True

    def read(self, reader: Reader) -> Iterator[Example]:
        def parse(row: TableRow) -> Example | None:
            language = row.cell("language").strip().lower() if "language" in row.columns else self.config.name
            if language not in self._variants:
                raise RecordError("unknown language", f"{shown(language)} is not one of {', '.join(self._variants)}")
            if language != self.config.name:
                reader.count(counted("rows in other languages"))
                return None
            label = as_label(row.cell("label"), _LABELS)
            return {"premise": row.cell("premise"), "hypothesis": row.cell("hypothesis"), "label": label}

        return self._read_table(reader, parse, _LAYOUT)

    def _addresses(self) -> Sequence[str]:
        return [f"{_HOME}/XNLI-MT-1.0.zip", f"{_HOME}/XNLI-1.0.zip"]

    def _select(self, files: list[File]) -> list[File]:
        """One language's training file. XNLI-MT's own dev and test files are translations into English: not those."""
        files = super()._select(files)
        name = re.compile(rf"(multinli\.train\.{self.config.name}|xnli\.(dev|test))\.[ct]sv")
        published = [file for file in files if re.match(r"(multinli|xnli)\.", file.path.name)]
        return [file for file in published if name.fullmatch(file.path.name)] if published else files
