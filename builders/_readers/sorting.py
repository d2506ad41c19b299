"""Bringing the rows with one key together, where there are more rows than memory holds."""

import contextlib
import heapq
import tempfile
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

RUN_BYTES = 32 << 20
_BATCH_ROWS = 1024  # of each run, so many are in memory while the runs are merged


def by_key(tables: Iterable[pa.Table], key: str) -> Iterator[pa.Table]:
    """Tables whose keys are all below those of the next. Rows with one key keep their order.

    What exceeds one run is sorted a run at a time into temporary files, which are then merged.
    """
    with contextlib.ExitStack() as files:
        runs, held, size = list[Iterator[pa.RecordBatch]](), list[pa.Table](), 0
        for table in filter(len, tables):
            if size >= RUN_BYTES:
                file, run = files.enter_context(tempfile.TemporaryFile()), _sorted(held, key)
                with pa.ipc.new_stream(file, run.schema) as writer:
                    writer.write_table(run, _BATCH_ROWS)
                file.seek(0)
                runs.append(iter(pa.ipc.open_stream(file)))
                held, size = [], 0
            held.append(table)
            size += table.nbytes
        if runs:
            yield from _merged([*runs, iter(_sorted(held, key).to_batches(_BATCH_ROWS))], key)
        elif held:
            yield pa.concat_tables(held)


def _sorted(tables: list[pa.Table], key: str) -> pa.Table:
    return pa.concat_tables(tables).combine_chunks().sort_by(key)


def _merged(runs: list[Iterator[pa.RecordBatch]], key: str) -> Iterator[pa.Table]:
    """The run that is read on is the one whose last key so far is lowest. No row below that key is still to come."""
    waiting, held = [(b"", number) for number in range(len(runs))], [list[pa.RecordBatch]() for _ in runs]
    fresh = left = 0
    while waiting:
        bound, number = waiting[0]
        if bound and fresh >= max(RUN_BYTES // 2, left):
            ready, left, fresh = [], 0, 0
            for batches in held:
                sizes = [pc.sum(pc.less(batch[key], bound.decode()), min_count=0).as_py() for batch in batches]
                ready += [batch[:size] for batch, size in zip(batches, sizes, strict=True) if size]
                batches[:] = [batch[size:] for batch, size in zip(batches, sizes, strict=True) if size < len(batch)]
                left += sum(batch.nbytes for batch in batches)
            if ready:
                yield pa.Table.from_batches(ready)
        if (batch := next(runs[number], None)) is None:
            heapq.heappop(waiting)
        else:
            held[number].append(batch)
            fresh += batch.nbytes
            heapq.heapreplace(waiting, (batch[key][-1].as_py().encode(), number))
    yield pa.Table.from_batches([batch for batches in held for batch in batches])
