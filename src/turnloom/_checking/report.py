"""`turnloom.check`."""

from collections.abc import Mapping
from typing import Any

from turnloom._checking.findings import LEAKAGE
from turnloom._checking.tensors import TensorCheck, baselines
from turnloom._checking.texts import Seen, TextCheck
from turnloom._core.inputs import Rows
from turnloom._core.recipe import Recipe
from turnloom._engine.inspecting import check_kind
from turnloom._engine.mixture import Mixture
from turnloom._engine.sources import SplitSources, sources_of, split_names
from turnloom._engine.splits import Data, check_has_split, named_splits, naming


def check(data: Data | Mixture, recipe: Recipe | None = None) -> dict[str, Any]:
    """Look for what would spoil training or its scores. The result is plain JSON, and holds none of the text.

    Args:
        data: A dataset, a dict of splits, or what `mix` returns. Leakage needs a split named train, and another.
        recipe: Also look at its rows, and give what simple rules score on them without reading the text.

    Returns:
        By split, its `rows`, its `leakage`, and with a recipe its `baselines` by task and rule. `findings` lists what
        was found, each with its share, examples and a remedy. `ok` says that none is over its limit.

    Example:
        assert turnloom.check(talks)["leakage"]["validation"] < 0.1
    """
    return report_on(data, [] if recipe is None else sources_of(data, recipe))


def report_on(data: Data | Mixture, bound: list[SplitSources], only: str | None = None) -> dict[str, Any]:
    """`bound` are the splits with their recipe, if there is one."""
    sources = data.sources if isinstance(data, Mixture) else {"": named_splits(data)}
    names = split_names(data)
    check_has_split(names, only)
    wants_links = not bound or bound[0].first.recipe.assumes_reply
    shown = [only] if only else names
    texts = {"train": _text_checks(sources, "train", [], wants_links, is_shown="train" in shown)}
    train = [own.seen for own in texts["train"]]
    texts |= {name: _text_checks(sources, name, train, wants_links) for name in shown if name != "train"}
    tensors = {each.first.name: [TensorCheck(split) for split in each.splits] for each in bound}

    findings, leakage = [], {}
    for name in shown:
        findings += [finding for own in texts[name] for finding in own.findings.values() if finding.count]
        findings += [finding for own in tensors.get(name, ()) for finding in own.findings]
        if train and name != "train":
            leaks = [own.findings[LEAKAGE] for own in texts[name]]
            leakage[name] = sum(leak.count for leak in leaks) / max(sum(leak.total for leak in leaks), 1)
    listed = [finding.as_json() for finding in findings]
    return {
        "ok": not any(finding["over_limit"] for finding in listed),
        "rows": {name: sum(own.rows for own in texts[name]) for name in shown},
        "leakage": leakage,
        "findings": listed,
        "baselines": {name: baselines(checks) for name, checks in tensors.items()},
    }


def _text_checks(
    sources: Mapping[str, Mapping[str, Rows]], split: str, train: list[Seen], wants_links: bool, is_shown: bool = True
) -> list[TextCheck]:
    checks = []
    for source, named in sources.items():
        if split in named:
            with naming(source):
                check_kind(split, named[split])
                checks.append(TextCheck(named[split], split, source, train, wants_links, is_shown))
    return checks
