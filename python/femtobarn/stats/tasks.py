"""Dask tasks for fits, profiles and toy studies."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from femtobarn._dask import iter_completed, list_worker_slots, submit_job, submit_tasks
from femtobarn._progress import ProgressBar

_Result = TypeVar("_Result")

_TASKS_PER_THREAD = 4  # limits the delay that a slow or lost worker causes
_MIN_TASKS = 16  # leaves tasks for workers that are still in a batch queue


def gather_results(client: Any, futures: Sequence[Any]) -> list[Any]:
    """Return the results in order. The first failure, or Ctrl-C, cancels the other tasks."""
    try:
        with ProgressBar("Dask tasks", total=len(futures)) as progress:
            for count, future in enumerate(iter_completed(client, futures), 1):
                if future.status != "finished":
                    future.result()
                progress.update(count)
        return list(client.gather(futures))
    except BaseException:
        for future in futures:
            future.release()
        raise


def count_shards(client: Any, item_count: int) -> int:
    """Return the number of tasks among which to divide `item_count` items."""
    task_count = max(_MIN_TASKS, _TASKS_PER_THREAD * len(list_worker_slots(client)))
    return max(1, min(item_count, task_count))


def select_shard(items: range, shard_index: int, shard_count: int) -> range:
    """Return one of `shard_count` equal, contiguous slices of `items`."""
    count = len(items)
    return items[shard_index * count // shard_count : (shard_index + 1) * count // shard_count]


def map_shards(
    client: Any, key_prefix: str, job: Callable[[int, int], _Result], item_count: int
) -> list[_Result]:
    """Return job(shard_index, shard_count) for each shard of `item_count` items.

    The job is sent to each worker once. The scheduler keeps a copy, so it survives a worker's loss.
    """
    shard_count = count_shards(client, item_count)
    return gather_results(
        client,
        submit_tasks(
            client,
            key_prefix,
            submit_job(client, job),
            [(k, shard_count) for k in range(shard_count)],
        ),
    )
