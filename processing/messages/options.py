"""The options of the steps."""

import math
from dataclasses import dataclass
from typing import Literal

from turnloom._core.options import check_options, option, repeated_option
from turnloom._io.finding import SPLITS
from turnloom.errors import SettingsError
from turnloom.processing.messages.linker.predicting import CONFIDENT
from turnloom.processing.messages.redact import check_regions


@dataclass(kw_only=True)
class StepOptions:
    """Those of the steps that serve any table of text."""

    redact: tuple[Literal["email", "url", "phone", "card", "ip", "secret", "none"], ...] = option(
        (),
        "Replace any of email, url, phone, card, ip and secret. Exports and tables of messages always lose email, "
        "card and secret, unless none is among these. This is not anonymization.",
    )
    phone_regions: tuple[str, ...] = option(("US",), "The countries whose phone numbers are found with no + prefix.")
    dedupe: bool = option(
        False, "Leave out repeated and reworded rows, and train's copies of held-out rows and prompts."
    )
    assistant: tuple[str, ...] = repeated_option("Keep the replies of this speaker, by name, handle, id or number.")

    def __post_init__(self) -> None:
        check_options(self)
        self.assistant = tuple(map(str, self.assistant))
        if self.phone_regions != ("US",):
            check_regions(self.phone_regions)

    def redacted_kinds(self, is_private: bool) -> set[str]:
        by_default = ("email", "card", "secret") if is_private and "none" not in self.redact else ()
        return {*by_default, *self.redact} - {"none"}


@dataclass(kw_only=True)
class CutOptions(StepOptions):
    max_turns: int | None = option(
        None,
        "Turns in the row of one response that is cut from a chat: 7, or 41 in the log's order, "
        "or 64 between an agent and a customer.",
        minimum=2,
    )
    max_pause_minutes: float = option(30.0, "A longer pause ends a run of turns that no link joins.", minimum=0)
    split_fractions: tuple[float, ...] | None = option(
        None, "Shares of the threads for train, validation and test, such as 0.9,0.05,0.05.", minimum=0, maximum=1
    )
    linked_only: bool | None = option(
        None,
        "By default a response is a message with a link, or a dialogue's next turn. On, only the former. "
        "Off, the other messages form windows too.",
    )
    min_link_score: float = option(
        CONFIDENT, "The score that a predicted link needs. With 1, none is predicted.", minimum=0, maximum=1
    )
    log_order: bool = option(False, "Give each response the turns just before it in the log, and not its thread's.")
    keep_names: bool | None = option(
        None, "Leave people's names in the texts. Only published texts keep them by default."
    )
    drop_bots: bool | None = option(
        None, "Take no response from a bot but the assistant. Only research corpora keep them by default."
    )
    min_reply_words: int = option(0, "Take no response with fewer words.", minimum=0)
    keep_columns: tuple[str, ...] = option((), "Columns of the messages to keep, with a value for each turn.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.log_order and self.assistant:
            raise SettingsError("The rows of --assistant are in the log's order already. Leave out --log-order.")
        shares = self.split_fractions
        if shares is not None and not (len(shares) in (2, 3) and math.isclose(sum(shares), 1, abs_tol=1e-6)):
            raise SettingsError(
                "split_fractions (--split-fractions) must be two or three shares that add up to 1, "
                f"such as 0.9,0.05,0.05, not {','.join(map(str, shares))}."
            )

    @property
    def pause_seconds(self) -> float:
        return 60 * self.max_pause_minutes

    def shares(self) -> dict[str, float]:
        """The splits that get threads; empty without `split_fractions`."""
        return {split: share for split, share in zip(SPLITS, self.split_fractions or (), strict=False) if share}
