"""Copies of the Ubuntu chats in which a label was left at the end of each text."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.counts import counted
from turnloom.builders._readers.notes import warn
from turnloom.builders._readers.reader import FileGroup


def watching_for_digits(tables: Iterable[pa.Table], group: FileGroup) -> Iterator[pa.Table]:
    texts = suspect = 0
    for table in tables:
        said = pc.utf8_rtrim_whitespace(pc.list_flatten(table["utterances"]))
        texts += len(said)
        suspect += sum(pc.sum(pc.ends_with(said, digit), min_count=0).as_py() for digit in "01")
        yield table
    if suspect > texts / 2:
        group.tally.counts[counted("texts that end in 0 or 1")] += suspect
        warn(
            group.readers()[0],
            f"{suspect} of {texts} texts end in 0 or 1, which may be left over from how the corpus was made. "
            "They are kept as they are.",
        )
