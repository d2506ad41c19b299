"""`turnloom build`."""

import contextlib
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import Any

import click

from turnloom._cli.recipes import Invocation, RecipeGroup
from turnloom._cli.terminal import summarize
from turnloom._engine.settings import load_resources
from turnloom._formats import NAMES, format_named
from turnloom._output.build import build
from turnloom._output.folder import Folder
from turnloom._output.manifest import Manifest
from turnloom._output.workspace import check_free
from turnloom.errors import SettingsError
from turnloom.processing import Recipe

_CONNECT_SECONDS = 15


def _output_params() -> list[click.Option]:
    count = click.IntRange(min=1)
    return [
        click.Option(["-o", "--output"], required=True, metavar="OUT", help="A folder or an fsspec address."),
        click.Option(["--format"], type=click.Choice(NAMES), default="parquet", show_default=True),
        click.Option(["--compression"], type=click.Choice(["gzip"]), help="For tfrecord."),
        click.Option(["--num-shards"], type=count, help="Files in each split.  [default: one for each 256 MB]"),
        *running_params(),
    ]


def running_params() -> list[click.Option]:
    """Those that change no row."""
    count = click.IntRange(min=1)
    return [
        click.Option(["--num-proc"], type=count, help="Processes that encode, and threads that parse and write."),
        click.Option(["--overwrite"], is_flag=True, help="Replace a finished output, once the new one is whole."),
        click.Option(["--scheduler"], metavar="ADDRESS", help="Parse, cut, tokenize and write on this Dask cluster."),
    ]


def ignored_output_params() -> list[click.Option]:
    """For the commands that only look, so that a build can be tried by changing one word."""
    return [click.Option(param.opts, is_flag=param.is_flag, hidden=True) for param in _output_params()]


def run_build(
    load: Callable[..., Any],
    recipe: Recipe,
    output: str,
    scheduler: str | None,
    format: str = "parquet",
    compression: str | None = None,
    **arguments: Any,
) -> Manifest:
    started = time.monotonic()
    # What can be refused at once is, before a long read.
    format_named(format, compression)
    check_free(Folder(output), arguments["overwrite"])
    load_resources(recipe)
    with _executor(scheduler) as executor:
        data = load(num_proc=arguments["num_proc"], executor=executor)
        manifest = build(data, recipe, output, format, compression=compression, executor=executor, **arguments)
    summarize(manifest, output, time.monotonic() - started)
    return manifest


def _run(given: Invocation, **arguments: Any) -> None:
    run_build(given.load, given.recipe, **arguments)


@contextlib.contextmanager
def _executor(scheduler: str | None) -> Iterator[Executor | None]:
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise SettingsError('--scheduler needs Dask. Install it with `pip install ".[dask]"`.') from None
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingsError(f"No Dask scheduler answers at {scheduler} ({error}). Check the address.") from error
    with client:
        yield client.get_executor(pure=False)


@click.group(
    "build", cls=RecipeGroup, title="Output", own_params=_output_params, run=_run, subcommand_metavar="RECIPE [OPTIONS]"
)
def command() -> None:
    """Turn a corpus into training tensors. `turnloom build RECIPE --help` lists the options.

    \b
    turnloom build mpc-bert --sample -o out
    turnloom build mpc-bert --data train.json --format tfrecord -o out
    turnloom build my_module:MyRecipe --corpus my_module:MyCorpus --data mine.csv -o out
    """
