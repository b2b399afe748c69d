"""The workloads of docs/benchmarks.md, timed beside the stated figures of the fastest peers.

Each engine's module has `run_benchmarks(device, quick)`, which yields a result for each workload.
`device` is "cpu" (or one of its instruction sets) or "cuda:N"; `quick` selects small sizes.
"""

import importlib
from collections.abc import Iterator, Sequence

import femtobarn
from femtobarn.bench.timing import BenchmarkResult, measure_min_time

__all__ = ["ENGINES", "BenchmarkResult", "measure_min_time", "run_benchmarks"]

ENGINES = ("stats", "tracks", "calo")


def run_benchmarks(
    engines: Sequence[str], devices: Sequence[str], *, quick: bool = False
) -> Iterator[BenchmarkResult]:
    """Run the engines' workloads. The CPU gets one thread, as the peers did."""
    for engine in engines:
        if engine not in ENGINES:
            raise ValueError(f"there is no engine {engine!r}; choose from {', '.join(ENGINES)}")
    thread_count = femtobarn.thread_count()
    try:
        for engine in engines:
            module = importlib.import_module(f"femtobarn.bench.{engine}")
            for device in devices:
                femtobarn.set_thread_count(1 if device.startswith("cpu") else thread_count)
                yield from module.run_benchmarks(device, quick)
    finally:
        femtobarn.set_thread_count(thread_count)
