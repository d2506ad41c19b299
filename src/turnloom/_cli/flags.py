"""The fields of recipes and corpora as flags."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import click

from turnloom._core.options import Option, checked, flag, options_of
from turnloom.builders import _CORPORA, Corpus

_CLICK_TYPES: dict[Any, click.ParamType[Any]] = {int: click.INT, float: click.FLOAT, Path: click.Path(path_type=Path)}


def other_options(chosen: type[Corpus]) -> list[Option]:
    """Those of turnloom's corpora that the chosen one lacks."""
    every = {spec.name: spec for builder in _CORPORA.values() for spec in options_of(builder.BUILDER_CONFIG_CLASS)}
    own = {spec.name for spec in options_of(chosen.BUILDER_CONFIG_CLASS)}
    return [spec._replace(default=None) for name, spec in every.items() if name not in own]


class _SwitchWithWords(click.Option):
    """Such as --packing, --packing tree and --no-packing."""

    def add_to_parser(self, parser: Any, ctx: click.Context) -> None:
        super().add_to_parser(parser, ctx)
        parser.add_option(self, [f"--no-{self.opts[0][2:]}"], self.name, action="store_const", const=False)


def flag_of(spec: Option, is_hidden: bool = False) -> click.Option:
    """With no default of its own, so that only what the user typed is passed on."""
    name, is_required = flag(spec.name), spec.default is dataclasses.MISSING
    default = ",".join(map(str, spec.default)) if isinstance(spec.default, tuple) else spec.default
    if spec.kind is bool:
        opposite = f"--no-{name[2:]}"
        name, default = f"{name}/{opposite}", None if spec.default is None else name if spec.default else opposite
    help = spec.help if is_required or default in (None, "") else f"{spec.help}  [default: {default}]".lstrip()
    shared: dict[str, Any] = {
        "help": help,
        "hidden": is_hidden,
        **({"required": True} if is_required else {"default": None}),
    }
    if spec.kind is bool and (words := "|".join(own for own in spec.choices if isinstance(own, str))):
        shared |= {"is_flag": False, "flag_value": True, "type": click.UNPROCESSED, "metavar": f"[{words}]"}
        return _SwitchWithWords([flag(spec.name), spec.name], **shared)
    if spec.kind is bool:
        return click.Option([name, spec.name], **shared)
    if spec.is_repeated:
        return click.Option([name, spec.name], multiple=True, metavar="TEXT", help=spec.help, hidden=is_hidden)
    if spec.many:
        return click.Option([name, spec.name], type=click.STRING, metavar="A,B,...", **shared)
    kind = click.Choice(spec.choices) if spec.choices else _CLICK_TYPES.get(spec.kind, click.STRING)
    return click.Option([name, spec.name], type=kind, **shared)


def typed(specs: Iterable[Option], values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that the user gave for these options."""
    return {spec.name: checked(spec, values[spec.name]) for spec in specs if values[spec.name] not in (None, ())}
