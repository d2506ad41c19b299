"""What a finished output's recipe knows about its rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import datasets

from turnloom._core.columns import Column
from turnloom._core.recipe import Recipe, SplitInfo, setting_fields
from turnloom._engine.settings import for_split
from turnloom._output.manifest import Output
from turnloom.processing import _RECIPES


def recipe_of(output: Output, split: str, scratch: Path) -> Recipe | None:
    """None for a recipe from outside turnloom, which is not at hand here."""
    manifest, entry = output.manifest, output.manifest["splits"][split]
    kind = _RECIPES.get(manifest["recipe"]["name"])
    if kind is None or not manifest["recipe"]["settings"].keys() <= {setting.name for setting in setting_fields(kind)}:
        return None
    recipe = kind.from_manifest(
        manifest["recipe"]["settings"], lambda name: str(output.folder.local_copy(name, scratch))
    )
    features = {"label": datasets.ClassLabel(names=manifest["labels"])} if manifest["labels"] else {}
    return for_split(
        recipe, SplitInfo(split, datasets.Features(features), entry["labelled"], is_scored=split != "train")
    )


def row_structure(recipe: Recipe, stored: Sequence[Column]) -> dict[str, Any]:
    """For a split's manifest entry: the masks, the column that marks rows which belong together, and packing."""
    names = {column.name for column in stored}
    masks = {column.name: column.mask for column in recipe.columns() if {column.name, column.mask} <= names}
    unit = recipe.unit_output or recipe.unit_column
    packing = {"packed": recipe.pack_length is not None, **({"trees": True} if recipe.packs_trees else {})}
    return {"masks": masks, "unit": unit if unit in names else None, **packing}
