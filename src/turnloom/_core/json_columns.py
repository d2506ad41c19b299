"""Columns with `datasets.Json` in them.

Arrow makes no nested extension type from Python's values. And `datasets` decodes JSON with pandas, which reads 0.3 as
0.30000000000000004 and fails on an integer of over 64 bits.
"""

import functools
import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import datasets
import pyarrow as pa

from turnloom._core.arrow import replaced
from turnloom._core.ragged import Array, is_list
from turnloom._core.roles import json_text

_HAS_SUCH_DIGITS = re.compile(r"[0-9](?:[.e][0-9+-]|[0-9]{18})")  # quicker, since digits are rarer than spaces
_MAY_BE_MISREAD = re.compile(r"[ \[]-?(?:\d+[.e]|\d{19})")
_TEXT_OR_NUMBER = re.compile(r'"(?:[^"\\]++|\\.)*+"|(?P<float>\d+[.e][\d.e+-]+)|(?P<large>\d{19,})')
_their_value = datasets.Json().decode_example


def stored_type(kind: pa.DataType) -> pa.DataType:
    """With text in the place of JSON. An array of this type can be cast to `kind`."""
    if isinstance(kind, pa.JsonType):
        return kind.storage_type
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(stored_type(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        make = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return make(kind.value_field.with_type(stored_type(kind.value_type)))
    return kind


def stored_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema([field.with_type(stored_type(field.type)) for field in schema], schema.metadata)


def empty_table(schema: pa.Schema) -> pa.Table:
    """A dataset of it must be given a fingerprint, since `datasets` cannot hash an empty column of JSON."""
    return stored_schema(schema).empty_table().cast(schema)


def decoded(value: Any, kind: pa.DataType) -> Any:
    """What `to_pylist` gives for one value of this type, with the JSON in it read exactly."""
    if value is None:
        return None
    if isinstance(kind, pa.JsonType):
        return json.loads(value)
    if pa.types.is_struct(kind):
        return {field.name: decoded(value[field.name], field.type) for field in kind}
    return [decoded(item, kind.value_type) for item in value] if is_list(kind) else value


def without_nulls(value: Any) -> Any:
    """Arrow gives each object the keys of all others in its column, so one tool gets another's arguments."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def with_changed_strings(
    texts: pa.Array, are_suspects: Callable[[pa.Array], Array], change: Callable[[str, str], str]
) -> pa.Array:
    """Of plain texts, or of JSON, whose keys and numbers stay. `change` gets a string, and its key or ""."""
    if not isinstance(texts.type, pa.JsonType):
        return replaced(texts, are_suspects(texts), lambda text: change(text, ""))

    def walk(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: walk(own, name) for name, own in value.items()}
        if isinstance(value, list):
            return [walk(own, key) for own in value]
        return change(value, key) if isinstance(value, str) else value

    def in_json(text: str) -> str:
        result = walk(value := json.loads(text), "")
        return text if result == value else safely_spelled(json_text(result))

    return replaced(texts.storage, are_suspects(texts.storage), in_json).cast(texts.type)


def safely_spelled(text: str) -> str:
    """JSON from `json.dumps`, spelled so that `datasets` too decodes it exactly: 0.3 becomes 0.30.

    Where no spelling would do, the whole becomes a JSON string, which is what `datasets` makes of it too.
    """
    if not (_HAS_SUCH_DIGITS.search(text) and _MAY_BE_MISREAD.search(text)):
        return text
    spelled = _TEXT_OR_NUMBER.sub(lambda found: _spelling(found[0]) if found["float"] else found[0], text)
    try:
        _their_value(spelled)
    except ValueError:
        return json.dumps(text, ensure_ascii=False)
    return spelled


@functools.lru_cache(maxsize=4096)
def _spelling(number: str) -> str:
    return next((other for other in _spellings(number) if _their_value(other) == float(number)), number)


def _spellings(number: str) -> Iterator[str]:
    """Each with another place for the point, or more zeros at the end, and so with other errors of rounding."""
    yield number
    if "e" not in number:
        yield from (number + "0" * zeros for zeros in range(1, 4))
    _, digits, exponent = Decimal(number).as_tuple()
    for zeros in range(16):
        padded = "".join(map(str, digits)) + "0" * zeros
        for point in range(min(len(padded), 18), 0, -1):
            yield f"{padded[:point]}.{padded[point:] or 0}e{int(exponent) + len(digits) - point}"
