"""The options of corpora: those of reading, and those that `load_dataset` hands to the steps after it."""

import codecs
from dataclasses import dataclass
from typing import Literal

import datasets

from turnloom._core.options import option
from turnloom.builders._readers.renaming import pairs_of
from turnloom.errors import SettingsError
from turnloom.processing.messages.options import CutOptions, StepOptions


@dataclass
class CorpusConfig(datasets.BuilderConfig, StepOptions):  # type: ignore[misc]
    """The options of a corpus. Fields declared with `option` are keywords of `load_dataset` and flags of the command.

    Example:
        @dataclass
        class FaqConfig(CorpusConfig):
            topic: str | None = turnloom.option(None, "Read only this topic.")
    """

    encoding: str = option("utf-8", "The files' text encoding, such as cp1252 or gb18030.")
    on_error: Literal["stop", "skip"] = option("stop", "Stop at a bad record, or skip, count and list it.")
    limit: int | None = option(None, "Read only this many rows of each split.", minimum=1)
    columns: tuple[str, ...] = option(
        (), "The file's names for columns or keys, such as speaker=who,text=words. With no name, one is not read."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.columns = tuple(map("=".join, pairs_of(self.columns).items()))
        StepOptions.__post_init__(self)
        try:
            b"x".decode(self.encoding, "ignore")  # also refuses codecs that are not for text
        except (LookupError, TypeError, UnicodeError):
            raise SettingsError(
                f"{self.encoding!r} is not a text encoding. Pass --encoding a name such as utf-8, cp1252 or gb18030."
            ) from None
        self.encoding = codecs.lookup(self.encoding).name


@dataclass
class TableConfig(CorpusConfig):
    """For corpora of tab-separated text."""

    quoting: Literal["auto", "none", "csv"] = option(
        "auto", "Whether quotation marks in a tab-separated file are text (none) or a spreadsheet's quoting (csv)."
    )


@dataclass
class ChatConfig(CorpusConfig, CutOptions):
    keep_columns: tuple[str, ...] = option((), "Columns or keys of the files to keep, as text.")

    def __post_init__(self) -> None:
        super().__post_init__()
        CutOptions.__post_init__(self)


@dataclass
class TimedConfig(ChatConfig):
    """For chats whose times are written for people."""

    time_format: str | None = option(None, "How times are written, for strptime, such as '%d/%m/%Y %H:%M'.")


def step_options(config: type[CorpusConfig]) -> list[str]:
    """Those that change nothing in how the files are read. One that a subclass declares again is the subclass's."""
    steps = CutOptions.__dataclass_fields__
    return [name for name, field in config.__dataclass_fields__.items() if field is steps.get(name)]
