"""Dask integration: local clusters, scheduler connections and task submission."""

import importlib
import os
import pickle
import queue
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from types import FunctionType, ModuleType
from typing import Any, TypeVar

from femtobarn._devices import gpus, set_thread_count, thread_count
from femtobarn._native import ArgumentError

Result = TypeVar("Result")

MAX_WORKERS = 1024
_LOOPBACK_ADDRESS = "127.0.0.1"
_CONNECT_TIMEOUT_SECONDS = 10
_HEALTH_CHECK_INTERVAL_SECONDS = 3
_RESPONSE_TIMEOUT_SECONDS = 20


def import_distributed() -> ModuleType:
    """Import the package `distributed`, which is an optional dependency."""
    try:
        import distributed
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError('workers need Dask: pip install "femtobarn[dask]"') from error
    module: ModuleType = distributed
    return module


@contextmanager
def workers(count: int, *, threads: int | None = None) -> Iterator[Any]:
    """Run a local Dask cluster for the duration of a `with` block.

    The workers listen only on the loopback interface and use one-time TLS keys, so other users
    cannot run code on them. GPUs are assigned round-robin, one to each worker. The workers import
    the calling script, which therefore needs the guard `if __name__ == "__main__":`.

    Args:
        count: The number of worker processes, from 1 to 1,024.
        threads: The number of threads of each worker; by default `thread_count() // count`, and
            at least 1.

    Yields:
        A `distributed.Client`, to pass as `client=`.

    Raises:
        ArgumentError: `count` or `threads` is out of range.
        ModuleNotFoundError: The extra `femtobarn[dask]` is not installed.
    """
    if not 1 <= count <= MAX_WORKERS:
        raise ArgumentError(f"the number of workers is {count}; give 1 to {MAX_WORKERS}")
    if threads is not None and threads < 1:
        raise ArgumentError(f"threads is {threads}; give at least 1")
    distributed = import_distributed()
    import logging

    import dask

    security = distributed.Security.temporary()
    server_options = {"host": _LOOPBACK_ADDRESS, "protocol": "tls://", "dashboard": False}
    server_options |= {"dashboard_address": f"{_LOOPBACK_ADDRESS}:0", "security": security}
    nannies = {
        str(index): {
            "cls": distributed.Nanny,
            "options": server_options
            | {"nthreads": 1, "memory_limit": 0, "env": environment, "silence_logs": logging.FATAL},
        }
        for index, environment in enumerate(_make_worker_environments(count, threads))
    }
    config: dict[str, Any] = {
        "distributed.deploy.lost-worker-timeout": "1h",  # keep workers that restart slowly
        "distributed.nanny.pre-spawn-environ": {},  # Dask would set these in this process too
        "distributed.scheduler.http.routes": [],  # the HTTP routes have no authentication
        "distributed.worker.http.routes": [],
    }
    scheduler = {"cls": distributed.Scheduler, "options": server_options | {"port": 0}}
    with (
        dask.config.set(config),
        distributed.SpecCluster(
            nannies, scheduler, security=security, silence_logs=logging.FATAL
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _make_worker_environments(count: int, threads: int | None) -> list[dict[str, str]]:
    """Return the environment variables that give each worker its threads and its GPU."""
    thread_setting = {"OMP_NUM_THREADS": str(threads or max(1, thread_count() // count))}
    gpu_count = len(gpus())
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpu_count))))
    gpu_ids = visible_devices.split(",")[:gpu_count]
    if not gpu_ids:
        return [thread_setting] * count
    return [
        thread_setting | {"CUDA_VISIBLE_DEVICES": gpu_ids[i % len(gpu_ids)]} for i in range(count)
    ]


def connect_to_scheduler(address: str) -> Any:
    """Return a client of the scheduler at `address`. TLS keys come from Dask's configuration."""
    import asyncio

    distributed = import_distributed()

    async def ping_scheduler() -> None:  # a Client would hang on an unresponsive open port
        connection_args = distributed.Security().get_connection_args("client")
        async with distributed.rpc(address, connection_args=connection_args) as scheduler:
            await scheduler.echo(data=None)

    try:
        asyncio.run(asyncio.wait_for(ping_scheduler(), _CONNECT_TIMEOUT_SECONDS))
        return distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except OSError as error:
        raise ConnectionError(f"the scheduler at {address} does not respond") from error


def call_on_worker(function: Callable[..., Result], *arguments: Any, **keywords: Any) -> Result:
    """Set the thread count of a Dask task, then call `function`. See `serialize_task`.

    A worker that runs one task at a time gives it OMP_NUM_THREADS threads. Any other task gets one,
    since the worker's other tasks, or other workers, have the remaining cores.
    """
    is_only_task = import_distributed().get_worker().state.nthreads == 1
    setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    # Like OpenMP, ignore a value that is not a positive integer.
    set_thread_count(max(1, int(setting)) if is_only_task and setting.isdecimal() else 1)
    return function(*arguments, **keywords)


def _make_task_runner() -> Callable[..., Any]:
    def run_task(payload: bytes, *dependencies: Any) -> Any:
        try:
            function = pickle.loads(payload)
        except ImportError as error:
            message = f"a Dask worker cannot import a module that its task needs: {error}"
            raise ImportError(message, name=error.name) from error
        return function(*dependencies)

    return run_task


# Dask unpickles a task on receipt, where an import error ends the worker's connection and reaches
# no client. So tasks are `run_task(serialize_task(...), *dependencies)`, which unpickles as it
# runs. Being a local function, it is pickled by value, and needs no module of this package.
run_task = _make_task_runner()


def serialize_task(function: Callable[..., Any], *arguments: Any) -> bytes:
    """Return the payload with which `run_task` calls `function(*arguments, *dependencies)`."""
    task = partial(call_on_worker, function, *arguments)
    return bytes(import_distributed().protocol.pickle.dumps(task))


def find_modules(value: Any) -> list[str]:
    """Return the modules that unpickling `value` imports."""
    cloudpickle = import_distributed().protocol.pickle.cloudpickle
    module_names = set()

    class ModuleRecorder(cloudpickle.Pickler):  # type: ignore[misc, name-defined]
        def reducer_override(self, item: Any) -> Any:
            reduction = super().reducer_override(item)
            if isinstance(item, type | FunctionType) and reduction is NotImplemented:
                module_names.add(item.__module__)
            elif isinstance(item, ModuleType) and sys.modules.get(item.__name__) is item:
                module_names.add(item.__name__)
            return reduction

    # Dask has serializers for some objects that pickle refuses, such as h5py's datasets.
    with open(os.devnull, "wb") as sink, suppress(TypeError, pickle.PicklingError):
        ModuleRecorder(sink, protocol=5, buffer_callback=lambda _: None).dump(value)
    return sorted(module_names - {"__main__", *cloudpickle.list_registry_pickle_by_value()})


def make_task_keys(kind: str, count: int) -> list[tuple[str, int]]:
    """Return `count` unique keys. The scheduler estimates task durations for each `kind`."""
    group = f"femtobarn-{kind}-{os.urandom(16).hex()}"
    return [(group, index) for index in range(count)]


def list_worker_slots(client: Any) -> list[str]:
    """Return each worker's address, repeated for each task that it can run concurrently."""
    if not isinstance(client, import_distributed().Client):
        raise ArgumentError(f"client is a {type(client).__name__}; give a distributed.Client")
    try:
        if client.status != "running":
            raise ConnectionError
        slot_counts = client.sync(
            client.scheduler.ncores, callback_timeout=_RESPONSE_TIMEOUT_SECONDS
        )
    except OSError as error:
        raise _make_timeout_error(client) from error
    return [address for address, count in slot_counts.items() for _ in range(count)]


def submit_job(client: Any, job: Callable[..., Any]) -> Any:
    """Return a future of `job`, which is transferred once and recomputed if a worker is lost."""
    import dask

    distributed = import_distributed()
    payload = distributed.protocol.pickle.dumps(job)  # so the scheduler need not unpickle it
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        return client.submit(
            distributed.protocol.pickle.loads, payload, key=make_task_keys("job", 1)[0]
        )


def _call_job(arguments: tuple[Any, ...], job: Callable[..., Result]) -> Result:
    return job(*arguments)


def submit_tasks(client: Any, kind: str, job: Any, tasks: Sequence[tuple[Any, ...]]) -> list[Any]:
    """Submit `job(*task)` for each of `tasks`, in priority order, and return the futures.

    `job` is a future from `submit_job`, and `kind` is the argument of `make_task_keys`.
    """
    keys, addresses = make_task_keys(kind, len(tasks)), list_worker_slots(client)
    payloads = [serialize_task(_call_job, task) for task in tasks]
    if len(tasks) > 2 * len(addresses):  # the scheduler queues these for the next idle worker
        return list(client.map(run_task, payloads, [job] * len(tasks), key=keys))
    # The scheduler would assign a smaller number of tasks all to the worker that holds `job`.
    return [
        client.submit(run_task, payload, job, key=key, workers=address, allow_other_workers=True)
        for payload, key, address in zip(payloads, keys, 2 * addresses, strict=False)
    ]


def iter_completed(client: Any, futures: Sequence[Any]) -> Iterator[Any]:
    """Yield futures as they complete. Unlike `as_completed`, detect an unresponsive scheduler."""
    completed: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for future in futures:
        future.add_done_callback(completed.put)
    pending_count = len(futures)
    while pending_count:
        try:
            future = completed.get(timeout=_HEALTH_CHECK_INTERVAL_SECONDS)
        except queue.Empty:
            list_worker_slots(client)  # raises if the scheduler does not respond
            continue
        if future.cancelled() and client.status != "running":
            raise _make_timeout_error(client)
        pending_count -= 1
        yield future


def require_modules(client: Any, names: Sequence[str]) -> None:
    """Raise the ImportError of a worker that cannot import one of the modules `names`."""
    addresses: list[str | None] = [*dict.fromkeys(list_worker_slots(client))] or [None]
    payload = serialize_task(_import_modules, names)
    futures = [
        client.submit(
            run_task, payload, key=key, workers=address, allow_other_workers=bool(address)
        )
        for key, address in zip(make_task_keys("import", len(addresses)), addresses, strict=True)
    ]
    for future in iter_completed(client, futures):
        future.result()


def _import_modules(names: Sequence[str]) -> None:
    try:
        for name in names:
            importlib.import_module(name)
    except ImportError as error:
        message = f"a Dask worker cannot import a module that the data need: {error}"
        raise ImportError(message, name=error.name) from error


def _make_timeout_error(client: Any) -> ConnectionError:
    location = f" at {client.scheduler.address}" if client.scheduler else ""
    return ConnectionError(f"the scheduler{location} does not respond")
