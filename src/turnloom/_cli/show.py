"""`turnloom show`."""

import os
import re
from pathlib import Path

import click
from rich.console import Console

from turnloom._catalog.names import RECIPES
from turnloom._checking.report import report_on
from turnloom._cli.build import ignored_output_params
from turnloom._cli.recipes import Invocation, RecipeGroup
from turnloom._cli.terminal import say
from turnloom._engine.settings import load_resources
from turnloom._engine.sources import sources_of, split_names
from turnloom._io.own_files import MANIFEST
from turnloom._io.permissions import create_empty, openness
from turnloom._output.manifest import Output
from turnloom._viewer.links import stretch_of
from turnloom._viewer.page import render_page
from turnloom._viewer.preview import Preview, preview_output, preview_recipe
from turnloom._viewer.terminal import print_preview
from turnloom.errors import SettingsError


def _check_page(context: click.Context, parameter: click.Parameter, page: Path | None) -> Path | None:
    if page is not None and page.is_file():
        with page.open("rb") as existing:
            if not re.match(rb"(?i)\s*(<!doctype html|<html|\Z)", existing.read(100)):
                raise SettingsError(f"{page} is not a page, and would be replaced. Pass --html another name.")
    return page


def _params() -> list[click.Parameter]:
    return [
        click.Option(["-n", "--rows"], type=click.IntRange(min=1), default=3, show_default=True, help="Rows to show."),
        click.Option(
            ["--html"],
            type=click.Path(dir_okay=False, path_type=Path),
            callback=_check_page,
            help="Also write a page with these rows, lengths, labels, targets, a chat's links and what `check` finds.",
        ),
    ]


def _show(preview: Preview, html: Path | None, allowed: int) -> None:
    print_preview(preview, Console())
    if html is not None:
        html.parent.mkdir(parents=True, exist_ok=True)
        create_empty(html, allowed)
        html.write_text(render_page(preview), encoding="utf-8")
        say(f"Wrote {html}.", "green")


def _show_recipe(given: Invocation, split: str | None, rows: int, html: Path | None, **_: object) -> None:
    load_resources(given.recipe)
    data = given.load()
    (found,) = sources_of(data, given.recipe, split or split_names(data)[0])
    preview = preview_recipe(found, rows, measure=html is not None)
    preview.report = report_on(data, [found]) if html else None
    if html and (messages := given.load(as_messages=True)):
        own = messages.get(found.first.name, next(iter(messages.values())))
        preview.log = stretch_of(own, found.first.provenance.options)
    _show(preview, html, found.openness)


@click.command("OUT", params=_params())
@click.argument("output", metavar="OUT")
@click.option("--split", metavar="NAME", help="The split to show.  [default: the first]")
@click.option("--config-name", help="Which output of a Hub repository.")
@click.option("--revision", help="A branch, tag or commit of a Hub repository.")
def _show_output(
    output: str, split: str | None, config_name: str | None, revision: str | None, rows: int, html: Path | None
) -> None:
    """Show rows of a finished output."""
    opened = Output.at(output, config_name=config_name, revision=revision)
    allowed = openness([opened.folder.path(MANIFEST)] if opened.folder.is_local else [])
    _show(preview_output(opened, split, rows, measure=html is not None), html, allowed)


def _recipe_params() -> list[click.Parameter]:
    return [*_params(), *ignored_output_params()]


class _Show(RecipeGroup):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        is_recipe = RECIPES.knows(args[0]) and (args[0] in RECIPES.own or not os.path.exists(args[0]))
        return super().resolve_command(ctx, args) if is_recipe else ("", _show_output, args)


@click.group(
    "show",
    cls=_Show,
    title="Showing",
    own_params=_recipe_params,
    run=_show_recipe,
    subcommand_metavar="(RECIPE | OUT) [OPTIONS]",
    context_settings={"ignore_unknown_options": True},
)
def command() -> None:
    """Decode a few rows of a recipe, or of a finished output.

    \b
    turnloom show mpc-bert --sample --html page.html
    turnloom show out --rows 5
    """
