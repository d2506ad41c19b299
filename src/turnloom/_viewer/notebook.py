"""`turnloom.show`."""

import html
import os

import datasets
from rich.console import Console

from turnloom._core.counts import Counts
from turnloom._core.options import check_count
from turnloom._engine.mixture import Mixture
from turnloom._engine.sources import sources_of, split_names
from turnloom._engine.splits import Data
from turnloom._io.storage import PathLike
from turnloom._output.manifest import Output
from turnloom._viewer.links import stretch_of
from turnloom._viewer.page import render_page
from turnloom._viewer.preview import Preview, preview_output, preview_recipe
from turnloom._viewer.terminal import print_preview
from turnloom.errors import SettingsError
from turnloom.processing import Recipe


class Shown:
    def __init__(self, preview: Preview) -> None:
        self._preview = preview

    def __repr__(self) -> str:
        console = Console(color_system=None, force_jupyter=False)
        with console.capture() as captured:
            print_preview(self._preview, console)
        return captured.get()

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles and the notebook's stay apart."""
        page = html.escape(render_page(self._preview))
        return (
            f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 560px; border: 0; resize: vertical"></iframe>'
        )


def show(
    data: Data | Mixture | PathLike, recipe: Recipe | None = None, *, rows: int = 3, split: str | None = None
) -> object:
    """Decode the first rows. A notebook displays the result with its masks, labels and links, and `print` gives text.

    Args:
        data: A `Dataset`, a dict of them, or what `mix` returns. With no recipe, a finished output, or a `Dataset` of
            messages, whose links are drawn.
        recipe: Such as `turnloom.MpcBert()`.
        rows: How many to show.
        split: Which of several splits. By default, the first.

    Example:
        turnloom.show(talks, turnloom.MpcBert())
    """
    check_count("rows", rows)
    if recipe is None and isinstance(data, str | os.PathLike):
        return Shown(preview_output(Output.at(data), split, rows, measure=False))
    if recipe is None and isinstance(data, datasets.Dataset) and {"speaker", "text"} <= set(data.column_names):
        return Shown(Preview("messages and their links", len(data), Counts(), log=stretch_of(data, {})))
    if recipe is None or isinstance(data, str | os.PathLike):
        raise SettingsError("Pass a dataset and a recipe, or with no recipe a finished output's address or messages.")
    (sources,) = sources_of(data, recipe, split or split_names(data)[0])
    if sources.is_stream:
        raise SettingsError("show needs a Dataset. Load it without streaming=True, and with a limit if it is large.")
    return Shown(preview_recipe(sources, rows, measure=False))
