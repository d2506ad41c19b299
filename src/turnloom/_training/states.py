"""A stream's saved state: what it records, and whether a stream can go on from it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from turnloom._core.hashing import code_digest, digest
from turnloom._output.migrations import Streamed, judge_state_of_format_1
from turnloom._training.feeds import Feed
from turnloom._training.steps import Position, Slicing
from turnloom.errors import StateError

_VERSION = 2
_ROW_MAKING_CODE = ("_core", "_io", "builders", "processing", "_engine", "_catalog")
_SAME_AGAIN = "Use the same again, or start a new run."


class Resumed(NamedTuple):
    epoch: int
    position: Position
    restart: str | None  # why the position is the epoch's start, and not the saved one


def identity_of(feed: Feed, slicing: Slicing) -> dict[str, Any]:
    """Every setting is hashed by itself, so that a message can name it, and so that a new default is noticed."""
    settings = feed.settings | {"group_by_length": slicing.groups, "lanes": slicing.lanes}
    return {
        "format_version": _VERSION,
        "release": code_digest(_ROW_MAKING_CODE),
        "inputs": feed.inputs_digest,
        "data": feed.data_digest,
        "rows": feed.rows,
        "settings": {name: digest(value)[:12] for name, value in settings.items()},
    }


def resumed(state: object, identity: Mapping[str, Any], feed: Feed, slicing: Slicing) -> Resumed:
    """What the user has changed is refused. Where turnloom has changed the rows, the epoch starts again."""
    saved: Mapping[str, Any] = {"grouped": 0, **state} if isinstance(state, Mapping) else {}
    version = saved.get("format_version")
    if isinstance(version, int) and version > _VERSION:
        raise StateError("This state was saved by a later version of turnloom. Upgrade turnloom to resume from it.")
    are_numbers = all(type(saved.get(name)) is int and saved[name] >= 0 for name in ("epoch", *Position._fields))
    if not are_numbers or not (version == 1 or isinstance(saved.get("settings"), Mapping)):
        raise StateError("This is not the state of a turnloom stream. Pass what state_dict() returned.")
    if version == 1:
        stream = Streamed(feed.seed, feed.shuffle, slicing.groups, slicing.lanes, **feed.origin)
        saved, has_other_settings, restart = judge_state_of_format_1(saved, stream)
        if has_other_settings:
            what = "recipe, tokenizer, seed, shuffle, weights, group_by_length or lanes"
            raise StateError(f"This state was saved with other settings ({what}). {_SAME_AGAIN}")
    else:
        restart = _reason_to_restart(saved, identity)
    position = Position(*(saved[name] for name in Position._fields))
    if restart is None or position == Position():
        return Resumed(saved["epoch"], position, None)
    return Resumed(saved["epoch"], Position(), restart)


def _reason_to_restart(saved: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    is_same_release = saved.get("release") == now["release"]
    has_other_rows = (saved.get("data"), saved.get("rows")) != (now["data"], now["rows"])
    has_other_inputs = None not in (saved.get("inputs"), now["inputs"]) and saved["inputs"] != now["inputs"]
    before, settings = saved["settings"], now["settings"]
    names = settings.keys() | before.keys() if is_same_release else settings.keys() & before.keys()
    differing = sorted(name for name in names if before.get(name) != settings.get(name))
    if differing and is_same_release:
        what = "recipe" if "recipe" in differing else ", ".join(differing)
        raise StateError(f"This state was saved with other settings ({what}). {_SAME_AGAIN}")
    if has_other_rows and (is_same_release or has_other_inputs):
        raise StateError(f"This state was saved with other data. {_SAME_AGAIN}")
    if differing:
        return f"another release of turnloom saved it, with other values of {', '.join(differing)}"
    return "this release of turnloom makes other rows of the same data" if has_other_rows else None
