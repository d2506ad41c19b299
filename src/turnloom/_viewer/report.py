"""The result of `check` in words, for the terminal and for the page."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

_SHOWN_FIGURES = ("accuracy", "P@1", "Acc", "MRR")


class WordedFinding(NamedTuple):
    title: str
    amount: str
    examples: list[str]
    remedy: str
    is_over_limit: bool


class Baseline(NamedTuple):
    title: str
    rule: str
    figures: str


def findings_in(report: Mapping[str, Any]) -> Iterator[WordedFinding]:
    for found in report["findings"]:
        where = found["split"] + (f" of {found['source']}" if "source" in found else "")
        share = f"{found['share']:.1%}" if found["share"] >= 0.001 else "under 0.1%"
        amount = f"{found['count']:,} of {found['total']:,} {found['counted']} ({share})"
        if found["over_limit"]:
            amount += f", over the limit of {found['limit']:.0%}"
        yield WordedFinding(
            f"{where}: {found['kind']}", amount, found["examples"], found["remedy"], found["over_limit"]
        )


def baselines_in(report: Mapping[str, Any]) -> Iterator[Baseline]:
    for split, tasks in report["baselines"].items():
        for task, rules in tasks.items():
            for number, (rule, figures) in enumerate(rules.items()):
                shown = [f"{name} {figures[name]:.3f}" for name in _SHOWN_FIGURES if figures.get(name) is not None]
                yield Baseline("" if number else f"{split}: {task}", rule, "  ".join(shown))


def summary_of(report: Mapping[str, Any]) -> str:
    rows = ", ".join(f"{number:,} rows of {split}" for split, number in report["rows"].items())
    leaks = ", ".join(f"{share:.1%} in {split}" for split, share in report["leakage"].items())
    leakage = f"Leakage from train: {leaks}." if leaks else "Leakage needs a split named train, and another."
    over = sum(found["over_limit"] for found in report["findings"])
    return f"Checked {rows}. {leakage} Findings over their limits: {over or 'none'}."
