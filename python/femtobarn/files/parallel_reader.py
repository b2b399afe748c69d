"""Reading of the ranges of one file on several threads, with bounded prefetching."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from femtobarn._devices import thread_count
from femtobarn._threads import run_in_threads
from femtobarn.files.source import WHOLE_FILE, Chunk, FileRange

RANGE_BYTES = 1 << 23
_MAX_PREFETCH_BYTES = 1 << 28


def read_in_parallel(
    read_range: Callable[[FileRange], Iterator[Chunk]], range_count: int, max_range_bytes: int
) -> Iterator[Chunk]:
    """Return a file's chunks in order, read as `range_count` ranges of up to `max_range_bytes`."""
    max_in_flight = min(thread_count(), range_count, _MAX_PREFETCH_BYTES // max(1, max_range_bytes))
    if max_in_flight < 2:
        return read_range(WHOLE_FILE)

    def load_range(index: int) -> list[Chunk]:
        return list(read_range(FileRange(index, index + 1, range_count)))

    tasks = (partial(load_range, index) for index in range(range_count))
    return chain.from_iterable(run_in_threads(tasks, max_in_flight))
