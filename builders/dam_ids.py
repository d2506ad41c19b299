"""DAM's `data.pkl`: word ids, with one id that ends each turn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import datasets

from turnloom._core.options import option
from turnloom._io.files import File
from turnloom._io.finding import SPLITS
from turnloom.builders._base.candidates import CANDIDATES, CandidatesConfig, CandidatesCorpus
from turnloom.builders._base.corpus import Example
from turnloom.builders._readers.pickles import load_plain_pickle
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.values import as_flag, as_ints
from turnloom.errors import InputError

__all__ = ["DamIdsBuilder"]


@dataclass
class _Config(CandidatesConfig):
    eos_id: int = option(28270, "The id that ends a turn: 28270 in DAM's Ubuntu data, 1 in its Douban data.", minimum=0)


class DamIdsBuilder(CandidatesCorpus):
    """DAM's data.pkl: Ubuntu or Douban as word ids."""

    corpus = "dam-ids"
    columns = {**CANDIDATES, "word_ids": datasets.List(datasets.List(datasets.Value("int32")))}
    suffixes = (".pkl", ".pickle")
    BUILDER_CONFIG_CLASS = _Config
    download_hint = "data.pkl is linked from the README of DAM in github.com/baidu/Dialogue."

    def read(self, reader: Reader) -> Iterator[Example]:
        rows = _split_of(load_plain_pickle(reader.file), reader)
        contexts = [context for context in rows["c"][:1000] if isinstance(context, list | tuple)]
        if len(contexts) >= 10 and not any(self.config.eos_id in context for context in contexts):
            raise InputError(
                f"{reader.file.name}: the id {self.config.eos_id} ends no turn of {reader.split}. "
                "Pass the right one with --eos-id; for Douban it is 1."
            )
        numbered = enumerate(zip(rows["y"], rows["c"], rows["r"], strict=True), 1)
        return reader.records(numbered, self._candidate, unit=f"{reader.split} row")

    def _candidate(self, row: tuple[Any, Any, Any]) -> Example:
        label, context, response = (list(part) if isinstance(part, tuple) else part for part in row)
        turns = [*_split_turns(as_ints(context, "c"), self.config.eos_id), as_ints(response, "r")]
        return {"utterances": [" ".join(map(str, turn)) for turn in turns], "word_ids": turns, "label": as_flag(label)}

    def _regroup(self, splits: dict[str, list[File]]) -> dict[str, list[File]]:
        return {split: [file for files in splits.values() for file in files] for split in SPLITS}


def _split_of(data: Any, reader: Reader) -> dict[str, list[Any]]:
    if not (isinstance(data, list | tuple) and len(data) == 3 and reader.split in SPLITS):
        raise InputError(f"{reader.file.name} is not DAM's three splits ({', '.join(SPLITS)}). Check the file.")
    rows = data[SPLITS.index(reader.split)]
    if not (isinstance(rows, dict) and all(isinstance(rows.get(key), list | tuple) for key in "ycr")):
        raise InputError(f"{reader.file.name}: {reader.split} is not a dict of the lists y, c and r. Check the file.")
    if len({len(rows[key]) for key in "ycr"}) > 1:
        raise InputError(f"{reader.file.name}: y, c and r of {reader.split} differ in length. Make the file again.")
    return rows


def _split_turns(context: Sequence[int], end: int) -> list[list[int]]:
    """With 9 as the end, both [4, 9, 5] and [4, 9, 5, 9] give [[4], [5]]."""
    ids, turns, start = list(context), [], 0
    for _ in range(ids.count(end)):
        stop = ids.index(end, start)
        turns.append(ids[start:stop])
        start = stop + 1
    return [*turns, ids[start:]] if start < len(ids) else turns
