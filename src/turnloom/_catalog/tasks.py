"""A step's tables as tasks, on threads or on a cluster. Each table holds whole chats, so none needs another."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from turnloom._core.arrow import as_buffer, from_buffer
from turnloom._core.counts import Counts
from turnloom._core.threads import Workers, map_ahead
from turnloom.errors import TurnloomError

_Run: TypeAlias = Callable[[pa.Table, Counts], Iterator[pa.Table]]

# A task's rows wait in memory until their turn, and one long post can be in the row of each of its replies.
MOST_BYTES = 128 << 20


class _Done(NamedTuple):
    tables: list[pa.Table | pa.Buffer]
    counts: Counts


def in_tasks(run: _Run, tables: Iterable[pa.Table], counts: Counts, workers: Workers) -> Iterator[pa.Table]:
    """What `run` makes of each table, in order. One that is too large for a task is run here, and streams its rows."""
    given = iter(tables)
    first = list(itertools.islice(given, 2))
    if workers.executor is None and (workers.threads == 1 or len(first) == 1):
        yield from (made for table in itertools.chain(first, given) for made in run(table, counts))
        return
    waiting: deque[pa.Table] = deque()

    def tasks() -> Iterator[pa.Table | pa.Buffer | None]:
        for table in itertools.chain(first, given):
            waiting.append(table)
            yield None if 2 * table.nbytes > MOST_BYTES else as_buffer(table) if workers.executor else table

    for done in map_ahead(functools.partial(_task, run), tasks(), workers.threads, workers.executor):
        table = waiting.popleft()
        if done is None:
            yield from run(table, counts)
        else:
            counts.update(done.counts)
            yield from (from_buffer(own) if isinstance(own, pa.Buffer) else own for own in done.tables)


def _task(run: _Run, given: pa.Table | pa.Buffer | None) -> _Done | None:
    """None leaves the table to the caller. So does an error, which is then raised with no cluster's wrapping."""
    if given is None:
        return None
    is_sent, done, size = isinstance(given, pa.Buffer), _Done([], Counts()), 0
    try:
        for table in run(from_buffer(given) if is_sent else given, done.counts):
            if (size := size + table.nbytes) > MOST_BYTES:
                return None
            done.tables.append(as_buffer(table) if is_sent else table)
    except TurnloomError:
        return None
    return done
