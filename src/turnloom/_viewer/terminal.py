"""Described rows and findings in the terminal. They still read well without colour."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from turnloom._core.description import Span, Turn
from turnloom._viewer.preview import Preview
from turnloom._viewer.report import baselines_in, findings_in, summary_of

_STYLES = {"plain": "", "special": "dim", "second": "cyan", "target": "bold magenta"}
_SPEAKER_COLOURS = ("blue", "green", "yellow", "magenta", "cyan", "red")
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Show control characters, escapes and direction overrides as text."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def print_preview(preview: Preview, console: Console) -> None:
    for number, message in enumerate(() if preview.rows else preview.log):
        said = harmless(f"speaker {message.speaker}: {message.text}")
        console.print(
            Text.assemble((f"{number} ", "dim"), said, (f"  ({message.link_in_words})" * bool(message.kind), "dim"))
        )
    for number, row in enumerate(preview.rows):
        console.rule(Text(harmless(f"{preview.title}: row {number} of {preview.total:,}")), align="left")
        table = Table.grid(padding=(0, 2))
        table.add_column(style="bold", no_wrap=True)
        table.add_column(overflow="fold")
        if row.turns:
            table.add_row("turns", _tree(row.turns))
        for title, part in row.parts.items():
            table.add_row(Text(harmless(title)), _text([Span(part)] if isinstance(part, str) else part))
        console.print(table)


def print_report(report: Mapping[str, Any]) -> None:
    console = Console(soft_wrap=True)
    for finding in findings_in(report):
        style = "bold red" if finding.is_over_limit else "bold"
        console.print(Text.assemble((harmless(finding.title), style), ": ", finding.amount))
        console.print(*(Text(f"  {harmless(example)}", "dim") for example in finding.examples), sep="\n")
        console.print(Text(f"  {finding.remedy}"))
    table = Table("Scores that need no text", "", "", box=None, pad_edge=False)
    for baseline in baselines_in(report):
        table.add_row(*(Text(harmless(cell)) for cell in baseline))
    if table.row_count:
        Console().print("", table, "")
    console.print(Text(summary_of(report), "green" if report["ok"] else "red"))


def _tree(turns: Sequence[Turn]) -> Tree:
    root, nodes = Tree("", hide_root=True), list[Tree]()
    speakers = list(dict.fromkeys(turn.speaker for turn in turns))
    for number, turn in enumerate(turns):
        colour = _SPEAKER_COLOURS[speakers.index(turn.speaker) % len(_SPEAKER_COLOURS)]
        label = Text.assemble((f"{number} ", "dim"), (harmless(f"{turn.speaker}: "), colour), harmless(turn.text))
        nodes.append((nodes[turn.parent] if 0 <= turn.parent < number else root).add(label))
    return root


def _text(spans: Sequence[Span]) -> Text:
    pieces = [
        Text.assemble(
            (harmless(span.text), _STYLES[span.style]), (f"→{harmless(span.note)}" * bool(span.note), "green")
        )
        for span in spans
    ]
    return Text(" ").join(pieces)
