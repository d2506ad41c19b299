import io

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from turnloom import Column
from turnloom._core.columns import to_table
from turnloom._formats.arrow import Parquet

TYPES = ("int8", "int16", "int32", "int64", "float32")
PLAIN = [Column(f"{dtype} é{shape}", dtype, shape) for dtype in TYPES for shape in [(), (1,), (2,), (70,)]]


def extremes(column, rows, random):
    limits = np.finfo(column.dtype) if column.dtype == "float32" else np.iinfo(column.dtype)
    return random.choice(np.array([limits.min, -1, 0, 1, 100, limits.max], column.dtype), (rows, *column.shape))


@pytest.mark.parametrize("columns", [PLAIN, PLAIN[:1], [*PLAIN, Column("grid", shape=(2, 3))]])
def test_every_reader_gets_the_values_and_arrow_the_schema(columns, tmp_path):
    format, random, sink = Parquet(columns, {}), np.random.default_rng(0), io.BytesIO()
    batches = [{column.name: extremes(column, rows, random) for column in columns} for rows in [200, *[1] * 15]]
    format.write(sink, map(format.convert, batches), 215)
    (path := tmp_path / "rows.parquet").write_bytes(sink.getvalue())
    expected = pa.concat_tables(to_table(columns, batch, format.schema) for batch in batches)
    assert pq.read_table(path).equals(expected)
    assert (pq.read_schema(path).metadata, pq.read_metadata(path).num_row_groups) == (format.schema.metadata, 16)
    assert polars.read_parquet(path).to_dicts() == expected.to_pylist()
    assert duckdb.read_parquet(str(path)).fetchall() == [tuple(row.values()) for row in expected.to_pylist()]
