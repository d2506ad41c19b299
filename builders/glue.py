"""The nine GLUE tasks, with the column names and label order of the Hub's `nyu-mll/glue`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import datasets

from turnloom._core.tables import ORIGIN
from turnloom._io.files import File
from turnloom.builders._base.corpus import Corpus, Example
from turnloom.builders._readers.config import TableConfig
from turnloom.builders._readers.dialects import Layout
from turnloom.builders._readers.reader import FileGroup, Reader
from turnloom.builders._readers.tables import TableRow
from turnloom.builders._readers.values import as_float, as_label, plain_name
from turnloom.errors import InputError, RecordError

__all__ = ["GlueBuilder"]

_HOME = "https://dl.fbaipublicfiles.com"
_MRPC_FILES = (
    "senteval/senteval_data/msr_paraphrase_train.txt",
    "senteval/senteval_data/msr_paraphrase_test.txt",
    "glue/data/mrpc_dev_ids.tsv",
)


class _Task(NamedTuple):
    archive: str
    texts: dict[str, str]  # our column, and its name in the files' header
    label: str
    classes: tuple[str, ...]  # none for a score


_PAIR = {"sentence1": "sentence1", "sentence2": "sentence2"}
_ENTAILMENT = ("entailment", "not_entailment")
_TASKS = {
    "cola": _Task("CoLA", {"sentence": "sentence"}, "label", ("unacceptable", "acceptable")),
    "sst2": _Task("SST-2", {"sentence": "sentence"}, "label", ("negative", "positive")),
    "mrpc": _Task(
        "", {"sentence1": "#1 String", "sentence2": "#2 String"}, "Quality", ("not_equivalent", "equivalent")
    ),
    "qqp": _Task(
        "QQP-clean", {name: name for name in ("question1", "question2")}, "is_duplicate", ("not_duplicate", "duplicate")
    ),
    "stsb": _Task("STS-B", _PAIR, "score", ()),
    "mnli": _Task(
        "MNLI",
        {"premise": "sentence1", "hypothesis": "sentence2"},
        "gold_label",
        ("entailment", "neutral", "contradiction"),
    ),
    "qnli": _Task("QNLIv2", {"question": "question", "sentence": "sentence"}, "label", _ENTAILMENT),
    "rte": _Task("RTE", _PAIR, "label", _ENTAILMENT),
    "wnli": _Task("WNLI", _PAIR, "label", ("not_entailment", "entailment")),
}


class GlueBuilder(Corpus):
    """The GLUE benchmark's sentence and sentence-pair tasks."""

    corpus = "glue"
    columns = {
        **ORIGIN,
        **{name: datasets.Value("string") for task in _TASKS.values() for name in task.texts},
        "label": datasets.Value("float32"),
        "idx": datasets.Value("int32"),
    }
    suffixes = (".tsv", ".csv", ".txt")
    BUILDER_CONFIG_CLASS = TableConfig
    _variants = tuple(_TASKS)
    _needs_variant = True

    @property
    def _task(self) -> _Task:
        return _TASKS[self.config.name]

    def read(self, reader: Reader) -> Iterator[Example]:
        task = self._task
        layout = Layout(
            {column: [header, column] for column, header in task.texts.items()},
            {"label": [task.label, "label"], "first id": ["#1 ID"], "second id": ["#2 ID"]},
            bare=["source", "label", "mark", "sentence"] if self.config.name == "cola" else (),
        )
        known = {name: number for number, name in enumerate(task.classes)}
        # Where the files spell labels out, a number could follow any order, so it is refused.
        if self.config.name not in ("mnli", "qnli", "rte"):
            known = {str(number): number for number in known.values()} | known
        named_test = (self._split_of(reader.file.path) or "").startswith("test")
        needs_labels = reader.split.startswith(("train", "validation")) and not named_test

        def parse(row: TableRow) -> Example:
            example: Example = {column: row.cell(column) for column in task.texts}
            if "label" not in row.columns:
                if needs_labels:
                    raise InputError(
                        f"{reader.file.name}: the header has no column {task.label}. "
                        "Add it, or pass a file without labels as test=PATH."
                    )
                example["label"] = -1
            elif task.classes:
                example["label"] = as_label(row.cell("label"), known)
            else:
                example["label"] = _score(row.cell("label"))
            if "first id" in row.columns and "second id" in row.columns:
                example["pair"] = (row.cell("first id").strip(), row.cell("second id").strip())
            return example

        return self._read_table(reader, parse, layout)

    def _read_group(self, group: FileGroup) -> Iterator[Example]:
        lists = [file for file in group.files if _is_dev_ids(file)]
        dev_ids = {pair for reader in group.only(lists).readers() for pair in reader.lines(_pair_of_ids)}
        index = 0
        for row in super()._read_group(group.only([file for file in group.files if file not in lists])):
            is_dev = row.pop("pair", None) in dev_ids
            if not lists or is_dev == (group.split == "validation"):
                yield row | {"id": str(index), "idx": index}
                index += 1

    def _columns(self) -> dict[str, Any]:
        label = datasets.ClassLabel(names=list(self._task.classes)) if self._task.classes else self.columns["label"]
        return {name: self.columns[name] for name in (*ORIGIN, *self._task.texts, "label", "idx")} | {"label": label}

    def _addresses(self) -> Sequence[str]:
        paths = [f"glue/data/{self._task.archive}.zip"] if self._task.archive else _MRPC_FILES
        return [f"{_HOME}/{path}" for path in paths]

    def _select(self, files: list[File]) -> list[File]:
        """The task's own folder where there are several, less the sources that GLUE ships under `original`."""
        files = [file for file in super()._select(files) if "original" not in file.path.parts]
        tasks = {file: {re.sub("(v2|clean)$", "", plain_name(part)) for part in file.path.parts[:-1]} for file in files}
        files = [file for file in files if self.config.name in tasks[file]] or [
            file for file in files if tasks[file].isdisjoint([*_TASKS, "xnli"])
        ]
        finished = [file for file in files if not file.path.name.startswith("msr_") and not _is_dev_ids(file)]
        return finished if any(self._split_of(file.path) == "train" for file in finished) else files

    def _split_of(self, path: PurePosixPath) -> str | None:
        split, genres = super()._split_of(path), re.search("(mis)?matched", path.name.lower())
        return f"{split}_{genres[0]}" if split and genres else split

    def _regroup(self, splits: dict[str, list[File]]) -> dict[str, list[File]]:
        """MRPC as Microsoft ships it has no validation file, but a list of the training pairs that make one."""
        lists = [file for files in splits.values() for file in files if _is_dev_ids(file)]
        others = {split: [file for file in files if file not in lists] for split, files in splits.items()}
        if lists and not others.get("train"):
            raise InputError(f"{lists[0].name} lists ids only. Pass it together with msr_paraphrase_train.txt.")
        return others | dict.fromkeys(["train", "validation"], others["train"] + lists) if lists else splits

    def _groups(self, files: list[File]) -> list[list[File]]:
        return [files]  # `idx` runs through the whole split


def _score(cell: str) -> float:
    score = as_float(cell.replace(",", "."), "score")
    if not 0 <= score <= 5:  # such as a spreadsheet's row of totals
        raise RecordError("unknown label", f"score {score:g} is not between 0 and 5")
    return score


def _pair_of_ids(line: str) -> tuple[str, ...]:
    return tuple(line.split())


def _is_dev_ids(file: File) -> bool:
    return "dev_ids" in file.path.name.lower()
