"""The papers' metrics. Tied scores count by their expected value over all orders, so a constant scorer gets chance.

Each function takes arrays. All but `links` also take, alone, the `EvalPrediction` that `Trainer` gives to
`compute_metrics`.
"""

from turnloom.metrics._choices import addressee, focus, speaker
from turnloom.metrics._links import links
from turnloom.metrics._ranking import ranking

__all__ = ["addressee", "focus", "links", "ranking", "speaker"]
