"""`turnloom check`."""

import json

import click

from turnloom._checking.report import report_on
from turnloom._cli.build import ignored_output_params
from turnloom._cli.recipes import Invocation, RecipeGroup
from turnloom._engine.settings import load_resources
from turnloom._engine.sources import sources_of
from turnloom._viewer.terminal import print_report


def _params() -> list[click.Parameter]:
    return [
        click.Option(["--json", "as_json"], is_flag=True, help="Print what turnloom.check returns."),
        click.Option(["--strict"], is_flag=True, help="Exit with 1 if a finding is over its limit."),
        *ignored_output_params(),
    ]


def _run(given: Invocation, split: str | None, as_json: bool, strict: bool, **_: object) -> None:
    if given.recipe:
        load_resources(given.recipe)
    data = given.load()
    report = report_on(data, sources_of(data, given.recipe, split) if given.recipe else [], split)
    if as_json:
        click.echo(json.dumps(report, indent=2))
    else:
        print_report(report)
    if strict and not report["ok"]:
        raise click.exceptions.Exit(1)


class _Check(RecipeGroup):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_of_corpus = args and args[0].startswith("-") and args not in (["-h"], ["--help"])
        return super().parse_args(ctx, ["", *args] if is_of_corpus else args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        return super().resolve_command(ctx, args) if args[0] else ("", self._command(None, args[1:]), args[1:])


@click.group(
    "check", cls=_Check, title="Checking", own_params=_params, run=_run, subcommand_metavar="[RECIPE] [OPTIONS]"
)
def command() -> None:
    """Look for leaks, repeats and private data. With a recipe, also give the scores that need no text.

    \b
    turnloom check --corpus slack --data export.zip --strict
    turnloom check addressee --sample --json
    """
