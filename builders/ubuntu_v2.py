"""The Ubuntu Dialogue Corpus V2, as CSV. It is written with public names alone, as a user's corpus would be."""

import re
from collections.abc import Iterator
from typing import Any

from turnloom.builders import CandidatesCorpus, Reader, as_flag
from turnloom.errors import RecordError

__all__ = ["UbuntuV2Builder"]

_MOST_CHARACTERS = 64 << 20


class UbuntuV2Builder(CandidatesCorpus):
    """The Ubuntu Dialogue Corpus V2: two-person chats with labels or distractors."""

    corpus = "ubuntu-v2"
    suffixes = (".csv", ".tsv")
    download_hint = "Its files are made by github.com/rkadlec/ubuntu-ranking-dataset-creator."

    def read(self, reader: Reader) -> Iterator[dict[str, Any]]:
        for candidates in reader.table(_candidates, ["Context", ("Utterance", "Ground Truth Utterance")], ["Label"]):
            yield from candidates


def _candidates(row: dict[str, Any]) -> list[dict[str, Any]]:
    *turns, rest = (turn.strip() for turn in row["Context"].split("__eot__"))
    context = [*turns, rest] if rest else turns
    if "Label" in row:
        responses = [(row["Utterance"], as_flag(row["Label"]))]
    else:
        responses = [(row["Utterance"], 1), *((distractor, 0) for distractor in _distractors(row))]
    if len(row["Context"]) * len(responses) > _MOST_CHARACTERS:
        raise RecordError("too long", "its candidates, each with the context, would hold over 64 MiB")
    return [{"utterances": [*context, response.strip()], "label": label} for response, label in responses]


def _distractors(row: dict[str, Any]) -> list[str]:
    numbered = {int(found[1]): row[name] for name in row if (found := re.fullmatch(r"distractor(\d{1,9})", name))}
    if not numbered:
        raise RecordError("missing field", "the header has neither Label nor Distractor_0")
    if missing := [number for number, text in numbered.items() if text is None]:
        raise RecordError("short line", f"the line ends before Distractor_{missing[0]}")
    return [numbered[number] for number in sorted(numbered)]
