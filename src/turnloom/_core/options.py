"""Settings as dataclass fields: each is declared once, and is then a keyword, a flag and part of a cache key."""

import dataclasses
import inspect
import logging
import numbers
import types
import typing
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from turnloom.errors import SettingsError


def option(default: Any, help: str, *, minimum: float | None = None, maximum: float | None = None) -> Any:
    """Declare a dataclass field as a setting of a recipe or a corpus. Its value is checked against its annotation.

    Args:
        default: Its value unless one is given.
        help: Its line in `--help`.
        minimum, maximum: The range of a number.

    Example:
        max_length: int = turnloom.option(128, "Tokens in a row.", minimum=1)
    """
    return dataclasses.field(default=default, metadata={"help": help, "minimum": minimum, "maximum": maximum})


def repeated_option(help: str) -> Any:
    """Texts that may hold commas, so that the flag is given once for each."""
    return dataclasses.field(default=(), metadata={"help": f"{help} Repeatable.", "is_repeated": True})


class DefaultName(str):
    """The name of a tokenizer that the user did not choose, even where they might have typed the same."""


class Option(NamedTuple):
    name: str
    default: Any
    help: str
    kind: Any  # bool, int, float or str; of the items where `many` is set
    choices: tuple[Any, ...]
    many: bool
    minimum: float | None
    maximum: float | None
    is_repeated: bool = False


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def options_of(cls: type, plain: bool = False) -> Iterator[Option]:
    """The fields of a dataclass that were declared with `option`, and with `plain` its other arguments too."""
    hints = typing.get_type_hints(cls)
    for field in dataclasses.fields(cls):
        if "help" not in field.metadata and not (plain and field.init and field.default_factory is dataclasses.MISSING):
            continue
        hint = hints[field.name]
        if typing.get_origin(hint) in (typing.Union, types.UnionType):
            members = [member for member in typing.get_args(hint) if member is not type(None)]
            hint = members[0] if len(members) == 1 else object
        many = typing.get_origin(hint) is tuple
        if many:
            hint = typing.get_args(hint)[0]
        choices = typing.get_args(hint) if typing.get_origin(hint) is Literal else ()
        kind = type(choices[0]) if choices else hint
        help, minimum, maximum = map(field.metadata.get, ("help", "minimum", "maximum"))
        is_repeated = "is_repeated" in field.metadata
        yield Option(field.name, field.default, help or "", kind, choices, many, minimum, maximum, is_repeated)


def check_options(settings: Any) -> None:
    """Refuse values of the wrong type or range, and store each in one spelling so that equal settings hash alike."""
    for spec in options_of(type(settings)):
        value = getattr(settings, spec.name)
        if value is None and spec.default is None:
            continue
        object.__setattr__(settings, spec.name, checked(spec, value))


def checked(spec: Option, value: Any) -> Any:
    return tuple(_checked_item(spec, item) for item in _items(spec, value)) if spec.many else _checked_item(spec, value)


def check_count(name: str, value: int | None, minimum: int = 1) -> None:
    """Check a function's whole-number argument, for which None means the default."""
    if value is not None:
        _checked_item(Option(name, None, "", int, (), False, minimum, None), value)


def warn_of_no_effect(name: str, reason: str, where: str = "") -> None:
    logging.getLogger("turnloom").warning("%s%s (%s) has no effect, since %s.", where, name, flag(name), reason)


def _items(spec: Option, value: Any) -> list[Any]:
    if spec.is_repeated and (value is None or isinstance(value, str | int)):
        return [] if value is None else [value]
    try:
        if isinstance(value, str):
            return [spec.kind(item.strip()) for item in value.split(",") if item.strip()]
        return list(value)
    except (TypeError, ValueError):
        raise _refusal(spec, value, "a comma-separated list") from None


def _checked_item(spec: Option, value: Any) -> Any:
    if spec.choices and value not in spec.choices:
        raise _refusal(spec, value, "one of " + ", ".join(map(str, spec.choices)))
    if spec.kind is bool and not isinstance(value, (bool, *map(type, spec.choices))):
        raise _refusal(spec, value, "True or False")
    if spec.kind in (int, float):
        if not isinstance(value, numbers.Integral if spec.kind is int else numbers.Real):
            raise _refusal(spec, value, "a whole number" if spec.kind is int else "a number")
        value = spec.kind(value)
        if spec.minimum is not None and not value >= spec.minimum:
            raise _refusal(spec, value, f"at least {spec.minimum}")
        if spec.maximum is not None and not value <= spec.maximum:
            raise _refusal(spec, value, f"at most {spec.maximum}")
    return value


def _refusal(spec: Option, value: Any, wanted: str) -> SettingsError:
    return SettingsError(f"{spec.name} ({flag(spec.name)}) must be {wanted}, not {value!r}.")


def document_options(cls: type, settings: type, example: str) -> None:
    """Complete a class's docstring from the help of its options, so that each is described in one place."""
    fields = [field for field in dataclasses.fields(settings) if field.metadata]
    arguments = [f"    {field.name}: {field.metadata.get('help') or field.metadata['note']}" for field in fields]
    cls.__doc__ = "\n".join(
        [inspect.cleandoc(cls.__doc__ or ""), "", "Args:", *arguments, "", "Example:", f"    {example}"]
    )
