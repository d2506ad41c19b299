"""The entry point, and the commands that need no recipe."""

import gc
from collections.abc import Sequence
from typing import Any

import click
from rich.console import Console
from rich.table import Table

from turnloom._catalog.names import CORPORA, RECIPES
from turnloom._cli import build, check, compat, show, terminal
from turnloom._cli.recipes import summary
from turnloom._output.hub import push
from turnloom._output.manifest import Output
from turnloom._output.verify import faults
from turnloom.errors import OutputError, TurnloomError


@click.group(
    commands=[build.command, check.command, show.command, compat.command],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(package_name="turnloom")
def turnloom() -> None:
    """Dialogue corpora in, training tensors out."""


@turnloom.command("list")
def list_all() -> None:
    """List the recipes and the corpora."""
    recipes, corpora = Table("recipe", "default corpus", "", box=None), Table("corpus", "", box=None)
    for name, recipe in RECIPES.own.items():
        recipes.add_row(name, recipe.default_corpus, summary(recipe))
    for name, builder in CORPORA.own.items():
        variants = f" As {name}/NAME: {', '.join(builder._variants)}." if builder._variants else ""
        corpora.add_row(name, summary(builder) + variants)
    for name, entry in RECIPES.announced().items():
        recipes.add_row(name, "", entry.value)
    for name, entry in CORPORA.announced().items():
        corpora.add_row(name, entry.value)
    for table in (recipes, corpora):
        table.columns[0].no_wrap = True
    Console().print(recipes, "", corpora)


@turnloom.command()
@click.argument("output", metavar="OUT")
@click.option("--config-name", help="Which output of a Hub repository.")
@click.option("--revision", help="A branch, tag or commit of a Hub repository.")
def verify(output: str, config_name: str | None, revision: str | None) -> None:
    """Check an output's hashes, counts, shapes and checksums against its manifest."""
    opened = Output.at(output, config_name=config_name, revision=revision)
    if found := list(faults(opened)):
        raise OutputError("\n".join([f"{output} does not match its manifest. Copy or build it again.", *found]))
    rows = sum(split["written"] for split in opened.manifest["splits"].values())
    terminal.say(f"{output} matches its manifest: {rows:,} rows.", "green")


@turnloom.command("push")
@click.argument("output", metavar="OUT")
@click.argument("repo_id", metavar="REPO")
@click.option("--config-name", help="The output's name in the repository.  [default: the recipe's]")
@click.option("--private/--public", default=True, help="Who may see a new repository.  [default: --private]")
def push_output(**arguments: Any) -> None:
    """Upload a finished output to a dataset repository on the Hub."""
    terminal.say(f"Pushed to {push(**arguments)}.", "green")


def main(args: Sequence[str] | None = None) -> int:
    if args is None:
        # Or collections would walk all imported modules, and run for every few rows that are parsed.
        gc.freeze()
        gc.set_threshold(20_000)
    terminal.set_up()
    try:
        return int(turnloom.main(args, "turnloom", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        terminal.say("Interrupted. The same command goes on from the last finished shard.")
        return 130
    except (TurnloomError, OSError) as error:
        terminal.say(f"Error: {error}", "red")
        return 2
