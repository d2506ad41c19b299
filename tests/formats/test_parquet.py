import io
import re

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from turnloom import Column
from turnloom._core.columns import to_table
from turnloom._formats.arrow import Parquet
from turnloom.processing.toolkit import Ragged

TYPES = ("int8", "int16", "int32", "int64", "float32")
SHAPES = [(), (1,), (2,), (70,), (2, 7), (3, 1), (1, 3), (2, 1, 2), (2, 2, 2, 2)]
PLAIN = [Column(f"{dtype} é{shape}", dtype, shape) for dtype in TYPES for shape in SHAPES]


def extremes(column, rows, random):
    if column.width_name:  # which Arrow's own writer takes
        return Ragged.from_lists([[-1] * (row % 3) for row in range(rows)])
    limits = np.finfo(column.dtype) if column.dtype == "float32" else np.iinfo(column.dtype)
    return random.choice(np.array([limits.min, -1, 0, 1, 100, limits.max], column.dtype), (rows, *column.shape))


@pytest.mark.parametrize("columns", [PLAIN, PLAIN[:1], [*PLAIN[:4], Column("ragged", shape=("n",))]])
def test_every_reader_gets_the_values_and_arrow_the_schema(columns, tmp_path):
    format, random, sink = Parquet(columns, {}), np.random.default_rng(0), io.BytesIO()
    batches = [{column.name: extremes(column, rows, random) for column in columns} for rows in [200, *[1] * 15]]
    format.write(sink, map(format.convert, batches), 215)
    (path := tmp_path / "rows.parquet").write_bytes(sink.getvalue())
    expected = pa.concat_tables(to_table(columns, batch, format.schema) for batch in batches)
    assert pq.read_table(path).equals(expected)
    assert (pq.read_schema(path).metadata, pq.read_metadata(path).num_row_groups) == (format.schema.metadata, 16)
    footer = pq.read_metadata(path)
    encodings = {name for at in range(footer.num_columns) for name in footer.row_group(0).column(at).encodings}
    assert encodings <= {"PLAIN", "PLAIN_DICTIONARY", "RLE"}  # which every reader has known for years
    assert re.fullmatch(r"\S+ version [\d.]+( \(build \w+\))?", footer.created_by)
    assert polars.read_parquet(path).to_dicts() == expected.to_pylist()
    assert duckdb.read_parquet(str(path)).fetchall() == [tuple(row.values()) for row in expected.to_pylist()]
