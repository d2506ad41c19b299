"""A preview as one self-contained page, with no script and no outside request."""

import math
from collections import Counter
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from turnloom._viewer.preview import Preview
from turnloom._viewer.report import baselines_in, findings_in, summary_of
from turnloom._viewer.terminal import harmless

_BARS = 48


def render_page(preview: Preview) -> str:
    files = resources.files("turnloom._viewer")
    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: harmless(value) if type(value) is str else value,
    )
    environment.filters |= {"number": "{:,}".format, "share": "{:.1%}".format}
    return environment.from_string((files / "page.html.jinja").read_text("utf-8")).render(
        preview=preview,
        style=(files / "page.css").read_text("utf-8"),
        histograms=[_histogram(title, limit, found) for (title, limit), found in preview.lengths.items() if found],
        counts=preview.counts.by_kind(),
        targets=preview.counts.targets(),
        summary=preview.report and summary_of(preview.report),
        findings=list(findings_in(preview.report)) if preview.report else [],
        baselines=list(baselines_in(preview.report)) if preview.report else [],
        unknown=preview.counts.unknown_shares(),
    )


def _histogram(title: str, limit: int, found: Counter[int]) -> dict[str, Any]:
    lengths, numbers = np.array(sorted(found.items())).T
    total, step = numbers.sum(), math.ceil(limit / _BARS)
    # Counted back from the limit, so that the last bar is as wide as the others.
    bars = np.bincount(np.maximum(limit - lengths, 0) // step, numbers, math.ceil(limit / step))[::-1]
    median, p99 = lengths[np.searchsorted(np.cumsum(numbers), [total * 0.5, total * 0.99])]
    return {
        "title": title,
        "limit": limit,
        "bars": [(limit - step * (len(bars) - 1 - at), int(bar), bar / bars.max()) for at, bar in enumerate(bars)],
        "median": median,
        "p99": p99,
        "full": found[limit] / total,
        "padding": 1 - (lengths * numbers).sum() / total / limit,
    }
