"""From stretches of a chat, which have many responses, to a row for each response."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import pair_codes
from turnloom._core.ragged import Array, Ragged, is_list, is_text, list_column, numbers, offsets_of, one_chunk, unnest
from turnloom._core.tables import RESPONSES
from turnloom.processing.conversations.cut_ids import cut_ids, read_cut_ids

MOST_RESPONSES = 512  # of a stretch


def has_stretches(schema: pa.Schema) -> bool:
    """Another corpus may have a column of that name, such as a list of texts."""
    kind = schema.field(RESPONSES).type if RESPONSES in schema.names else pa.null()
    return is_list(kind) and pa.types.is_struct(kind.value_type) and "turns" in kind.value_type.names


def by_response(rows: pa.Table) -> tuple[pa.Table, Array]:
    """The new rows, and the row that each is from. One that lists no responses stays as it is."""
    counts = numbers(pc.list_value_length(rows[RESPONSES]).fill_null(0))
    stretches, others = np.flatnonzero(counts), np.flatnonzero(counts == 0)
    parts = [rows.drop_columns(RESPONSES).take(others), *([_parted(rows.take(stretches))] if len(stretches) else [])]
    owners = np.concatenate([others, np.repeat(stretches, counts[stretches])])
    order = np.argsort(owners, kind="stable")
    return pa.concat_tables(parts).take(order).combine_chunks(), owners[order]


def _parted(rows: pa.Table) -> pa.Table:
    responses, offsets = unnest(rows[RESPONSES])
    own = dict(zip(responses.type.names, responses.flatten(), strict=True))
    places, owners = Ragged.from_arrow(own.pop("turns")), np.repeat(np.arange(len(rows)), np.diff(offsets))
    sizes = places.tail(1).values[offsets[1:] - 1] + 1  # a stretch ends in its last response
    turns = _Turns(places, offsets_of(sizes)[owners][places.rows])
    columns = {}
    for field in rows.drop_columns(RESPONSES).schema:
        column, name = one_chunk(rows[field.name]), field.name
        if is_list(field.type) and np.array_equal(numbers(pc.list_value_length(column).fill_null(0)), sizes):
            found = list_column(turns.values(rows, name), places.offsets)
        elif name == "id" and is_text(field.type):
            found = _ids(rows, sizes, turns, owners)
        else:
            found = own[name] if name in own else column.take(owners)
        columns[name] = found.cast(field.type)
    return pa.table(columns, rows.drop_columns(RESPONSES).schema)


class _Turns:
    """`places` are those of each new row's turns in its stretch, and `starts` where that starts among all turns."""

    def __init__(self, places: Ragged, starts: Array) -> None:
        self.places, self.taken, self._rows = places, starts + places.values, places.rows

    def values(self, rows: pa.Table, name: str) -> pa.Array:
        values = unnest(rows[name])[0].take(self.taken)
        if name == "is_response":
            return pa.array(self.places.places == self.places.lengths[self._rows] - 1)
        if name == "reply_to":
            return pa.array(self._find(numbers(values), self.places.values, self.places.places))
        if name in ("speakers", "addressees") and "speakers" in rows.column_names:
            speakers = numbers(unnest(rows["speakers"])[0])[self.taken]
            codes = pair_codes(self._rows, speakers)  # which count up as people first speak
            return pa.array(self._find(numbers(values), speakers, codes - codes[self.places.offsets[self._rows]] + 1))
        return values

    def _find(self, wanted: Array, keys: Array, values: Array) -> Array:
        """For each turn, the value of one in its row whose key it wants, or -1."""
        size = max(keys.max(), wanted.max()) + 2
        found = pc.index_in(pa.array(self._rows * size + wanted + 1), pa.array(self._rows * size + keys + 1))
        return numbers(pa.array(values).take(found).fill_null(-1))


def _ids(rows: pa.Table, sizes: Array, turns: _Turns, owners: Array) -> pa.Array:
    cut, chats, positions = read_cut_ids(rows, sizes)
    if len(cut) < len(rows):
        return one_chunk(rows["id"]).take(owners)
    return cut_ids(chats[owners], Ragged(positions.values[turns.taken], turns.places.offsets))
