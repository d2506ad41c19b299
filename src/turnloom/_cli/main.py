"""The entry point. A command is imported only when it is run, so the help and the version come at once."""

import gc
import importlib
import os
from collections.abc import Sequence

import click

from turnloom.errors import TurnloomError

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # their numbers in malloc.h
_COMMANDS = {
    "build": ("build:command", "Turn a corpus into training tensors."),
    "run": ("run:command", "Build what a YAML file or an output's manifest describes."),
    "show": ("show:command", "Decode a few rows of a recipe, or of a finished output."),
    "check": ("check:command", "Look for leaks, repeats and private data, and give the score to beat."),
    "list": ("listing:command", "List the recipes and the corpora."),
    "samples": ("samples:command", "Copy out the samples that the manual uses."),
    "verify": ("outputs:verify", "Check an output against its manifest."),
    "push": ("outputs:push_output", "Upload a finished output to the Hub."),
    "cache": ("cache:command", "See what the cache holds, and prune it by age."),
    "compat": ("compat:command", "Stand in for an original script, with its flags and file names."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            return None
        module, _, attribute = _COMMANDS[name][0].partition(":")
        command: click.Command = getattr(importlib.import_module(f"turnloom._cli.{module}"), attribute)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="turnloom")
@click.pass_obj
def turnloom(owns_process: bool) -> None:
    """Dialogue corpora in, training tensors out."""
    from turnloom._cli.terminal import set_up

    set_up()
    if owns_process:
        # Or collections would walk all imported modules, and run for every few rows that are parsed.
        gc.freeze()
        gc.set_threshold(20_000)


def _reuse_freed_memory() -> None:
    """New pages are slow to get. glibc would hand back each block's, and Arrow would keep its own apart."""
    import ctypes
    import platform

    if platform.libc_ver()[0] == "glibc":
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # which Arrow reads when it is imported
        for threshold, size in [(_MMAP_THRESHOLD, 32 << 20), (_TRIM_THRESHOLD, 128 << 20)]:
            ctypes.CDLL(None).mallopt(threshold, size)


def main(args: Sequence[str] | None = None) -> int:
    if args is None:
        gc.set_threshold(0)  # until the imports are done, which leave nothing to collect
        _reuse_freed_memory()
    try:
        return int(turnloom.main(args, "turnloom", standalone_mode=False, obj=args is None) or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        click.echo("Interrupted. If you run a build again, it goes on from its last finished shard.", err=True)
        return 130
    except (TurnloomError, OSError) as error:
        from turnloom._cli.terminal import say

        say(f"Error: {error}", "red")
        return 2
