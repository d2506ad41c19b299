"""The columns of grounded dialogue. Those after `persona` and `knowledge` have one entry a round."""

import datasets

from turnloom._core.tables import DIALOGUE, TEXTS

WITH_PERSONA = {
    **DIALOGUE,
    "persona": TEXTS,
    "histories": datasets.List(TEXTS),
    "persona_candidates": datasets.List(TEXTS),
    "persona_grounding": datasets.List(datasets.List(datasets.Value("int32"))),
}
