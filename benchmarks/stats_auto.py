"""Check that device="auto" is about as quick as the better of "cpu" and "cuda", on a GPU machine.

    python benchmarks/stats_auto.py [--threads 1] [WORKLOAD ...]

A warm process has opened the GPU and loaded the kernels. A cold one has not, and its kernel cache
is empty. Input and output are NumPy arrays. A time after "~" was not measured: the CPU's is scaled
from a smaller size, and the GPU's is that of a smaller one.
"""

import argparse
import contextlib
import math
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import femtobarn
from femtobarn import stats
from femtobarn.bench.stats import Workload, make_f1, make_f2, make_f3

Call = Callable[[str], Any]
SIZES = [1, 100, 10**4, 10**5, 10**6, 10**7, 10**8]
MAX_SECONDS = 2.5  # seconds; a call that would take longer is not made


def make_fit_call(workload: Workload, x: Any) -> Call:
    """Return one unbinned fit."""
    return lambda device: stats.fit(workload.model, {"x": x}, device=device)


def make_binned_call(workload: Workload, x: Any) -> Call:
    """Return a fit of as many bins as there are values."""
    counts, edges = np.histogram(x, len(x), (5, 7))
    histogram = stats.Histogram(counts, {"x": edges})
    return lambda device: stats.fit(workload.model, histogram, device=device)


def make_batch_call(workload: Workload, x: Any) -> Call:
    """Return the fits of sets of 1,000 events."""
    offsets = [*range(0, len(x), 1000), len(x)]
    return lambda device: stats.fit_many(workload.model, {"x": x}, offsets, device=device)


def make_toys_call(workload: Workload, x: Any) -> Call:
    """Return toys of 1,000 events."""
    sizes: dict[str, Any] = {"n_toys": math.ceil(len(x) / 1000), "n_events": min(len(x), 1000)}
    return lambda device: stats.toys(workload.model, workload.truth, **sizes, seed=0, device=device)


def make_generate_call(workload: Workload, x: Any) -> Call:
    """Return the drawing of events."""
    return lambda device: femtobarn.to_numpy(
        workload.model.generate(len(x), device=device, seed=0)["x"]
    )


def make_density_call(workload: Workload, x: Any) -> Call:
    """Return the evaluation of the model."""
    return lambda device: workload.model.density({"x": x}, device=device)


WORKLOADS: dict[str, tuple[Callable[[Workload, Any], Call], Callable[[int], Workload]]] = {
    "fit F1": (make_fit_call, make_f1),
    "fit F2": (make_fit_call, make_f2),
    "fit F3": (make_fit_call, make_f3),
    "binned F1": (make_binned_call, make_f1),
    "batch F1": (make_batch_call, make_f1),
    "toys F1": (make_toys_call, make_f1),
    "toys F2": (make_toys_call, lambda events: make_f2(min(events, 1000))),
    "generate F1": (make_generate_call, make_f1),
    "generate F3": (make_generate_call, make_f3),
    "density F1": (make_density_call, make_f1),
    "density F3": (make_density_call, make_f3),
}


def measure_min_time(call: Call, device: str, min_duration: float = 0) -> float:
    """Return the minimum time of the call. A fit of one event may refuse, which takes time too."""
    times: list[float] = []
    while not times or sum(times) < min_duration:
        start = time.perf_counter()
        with contextlib.suppress(femtobarn.ArgumentError):
            call(device)
        times.append(time.perf_counter() - start)
    return min(times)


def run_in_new_process(function: Callable[[], Any]) -> Any:
    """Return the result of `function` in a process without a GPU context or cached kernels."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as directory:
        os.environ.update(FEMTOBARN_CACHE_DIR=directory, CUDA_CACHE_DISABLE="1")
        child = context.Process(target=lambda: sender.send(function()))
        child.start()
        sender.close()
        result = receiver.recv()
        child.join()
    return result


def measure_cold_time(call: Call, device: str) -> float:
    """Return the time of a process's first call. A short one is the minimum of several."""
    times = [run_in_new_process(partial(measure_min_time, call, device))]
    while len(times) < 4 and sum(times) < 0.05:
        times.append(run_in_new_process(partial(measure_min_time, call, device)))
    return float(min(times))


def measure_warm_times(calls: dict[int, Call]) -> dict[int, list[float]]:
    """Return the seconds of cpu, cuda and auto by size; a negative one is an estimate."""
    measure_min_time(calls[10**4], "cuda")
    femtobarn.to_device(np.ones(10**7), "cuda")  # makes the buffers for large copies
    times: dict[int, list[float]] = {}
    for size, call in calls.items():
        if size > 10**5 and 10 * times[size // 10][1] > MAX_SECONDS:
            break
        scaled = 10 * abs(times[size // 10][0]) if size > 10**5 else 0
        cpu = -scaled if scaled > MAX_SECONDS else measure_min_time(call, "cpu", 0.03)
        times[size] = [
            cpu,
            measure_min_time(call, "cuda", 0.06),
            measure_min_time(call, "auto", 0.06),
        ]
    return times


def print_row(name: str, state: str, size: int, times: list[float]) -> float:
    """Print a row, and return the ratio of auto's time to the better one."""
    cpu, cuda, auto = times
    ratio = auto / min(abs(cpu), abs(cuda))
    formatted_times = "".join(f"{'~' * (t < 0) + f'{1e3 * abs(t):.2f}':>10}" for t in times)
    print(
        f"{name:12} {state} {size:5.0e}{formatted_times} {ratio:5.2f}{' !' * (ratio > 1.25)}",
        flush=True,
    )
    return ratio


def sweep_sizes(name: str, threads: int) -> list[float]:
    """Time one workload at each size."""
    make_call, make_workload = WORKLOADS[name]
    sizes = SIZES[:-2] if make_call is make_binned_call else SIZES
    femtobarn.set_thread_count(os.cpu_count() or 1)
    model, truth = make_workload(1000)
    x = (
        model.generate(sizes[-1], truth, device="cpu", seed=0)["x"]
        if make_call not in (make_toys_call, make_generate_call)
        else None
    )
    femtobarn.set_thread_count(threads)
    calls = {
        size: make_call(make_workload(size), range(size) if x is None else x[:size])
        for size in sizes
    }
    warm = run_in_new_process(partial(measure_warm_times, calls))
    ratios = [print_row(name, "warm", size, times) for size, times in warm.items()]
    cuda = math.nan
    for size, (cpu, _, _) in warm.items():
        call = calls[size]
        is_close = math.isnan(cuda) or abs(cpu) > 0.7 * abs(cuda)
        cuda = measure_cold_time(call, "cuda") if is_close else -abs(cuda)
        cpu = measure_cold_time(call, "cpu") if 0 < cpu < 0.3 else cpu
        auto = measure_cold_time(call, "auto")
        ratios.append(print_row(name, "cold", size, [cpu, cuda, auto]))
    return ratios


def main() -> None:
    """Print the milliseconds of cpu, cuda and auto, and the ratio of auto's to the better."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--threads", type=int, default=femtobarn.thread_count())
    arguments = parser.parse_args()
    ratios = [
        ratio for name in arguments.workloads for ratio in sweep_sizes(name, arguments.threads)
    ]
    close_count = sum(ratio <= 1.25 for ratio in ratios)
    print(f"{close_count} of {len(ratios)} are within 25%; the worst ratio is {max(ratios):.2f}")


if __name__ == "__main__":
    main()
