"""`turnloom verify` and `turnloom push`."""

from typing import Any

import click

from turnloom._cli import terminal
from turnloom._output.hub import push
from turnloom._output.manifest import Output
from turnloom._output.verify import faults
from turnloom.errors import OutputError


@click.command()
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


@click.command("push")
@click.argument("output", metavar="OUT")
@click.argument("repo_id", metavar="REPO")
@click.option("--config-name", help="The output's name in the repository.  [default: the recipe's]")
@click.option("--private/--public", default=True, help="Who may see the rows.  [default: --private]")
@click.option("--allow-secrets", is_flag=True, help="With --public, also push rows that look like they hold secrets.")
def push_output(**arguments: Any) -> None:
    """Upload a finished output to a dataset repository on the Hub."""
    terminal.say(f"Pushed to {push(**arguments)}.", "green")
