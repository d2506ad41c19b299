"""`turnloom cache`."""

import time

import click
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from turnloom._cache.entries import Entry, entries, prune
from turnloom._cli.terminal import say
from turnloom._io.storage import cache_root

_DAY = 24 * 60 * 60


@click.command("cache")
@click.option("--prune", "days", type=click.FloatRange(min=0), metavar="DAYS", help="Remove what was unused so long.")
@click.option("--cache-dir", metavar="PATH", help="The cache that builds were given, if not the default one.")
def command(days: float | None, cache_dir: str | None) -> None:
    """See what the cache holds, and prune it by age. What a running job uses is never removed.

    \b
    turnloom cache
    turnloom cache --prune 30
    """
    root = cache_root(cache_dir)
    if days is not None:
        removed = prune(root, time.time() - days * _DAY)
        say(f"Removed {len(removed):,} entries, of {decimal(_size(removed))}.", "green")
    found, by_kind = entries(root), dict[str, list[Entry]]()
    for entry in found:
        by_kind.setdefault(entry.kind, []).append(entry)
    table = Table("", "size", "entries", "in use", "days since last use", box=None, pad_edge=False)
    for kind, own in sorted(by_kind.items(), key=lambda item: -_size(item[1])):
        ages = sorted({int((time.time() - entry.last_used) / _DAY) for entry in own})
        span = f"{ages[0]} to {ages[-1]}" if len(ages) > 1 else str(ages[0])
        table.add_row(kind, decimal(_size(own)), str(len(own)), str(sum(entry.is_in_use for entry in own)), span)
    if found:
        Console().print(table)
    click.echo(f"{root} holds {decimal(_size(found))}.")


def _size(found: list[Entry]) -> int:
    return sum(entry.size for entry in found)
