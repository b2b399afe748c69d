"""Python thread pools, for steps that spend their time in compiled code without the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import repeat
from typing import TypeVar

from femtobarn._devices import set_thread_count, thread_count

Item = TypeVar("Item")


def run_in_threads(tasks: Iterable[Callable[[], Item]], max_in_flight: int) -> Iterator[Item]:
    """Yield the results of `tasks` in order, running up to `max_in_flight` of them concurrently.

    The concurrent tasks divide `thread_count()` native threads among themselves. With a single
    thread, or if `max_in_flight` is 0, each task runs in the calling thread.
    """
    if thread_count() == 1 or max_in_flight < 1:
        yield from (task() for task in tasks)
        return
    max_in_flight = min(max_in_flight, thread_count())
    threads_per_task = thread_count() // max_in_flight
    executor = ThreadPoolExecutor(
        max_in_flight, initializer=set_thread_count, initargs=(threads_per_task,)
    )
    futures: deque[Future[Item]] = deque()
    try:
        for task in tasks:
            futures.append(executor.submit(task))
            if len(futures) > max_in_flight:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)


def prefetch(items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items`, none of which may be None, while a background thread produces the next one."""
    for item in run_in_threads(repeat(partial(next, items, None)), max_in_flight=1):
        if item is None:
            return
        yield item
