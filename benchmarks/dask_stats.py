"""Toys, scans and one large fit on 1 to 16 one-thread workers. See docs/dask-fits.md.

    python benchmarks/dask_stats.py [numbers of workers ...]

The benchmark needs a core for each worker, and an otherwise idle machine.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import femtobarn
from femtobarn import stats

TASK_SECONDS = 1.1
PART_EVENTS = 4_000_000
TINY_EVENTS = 100
MANY_PARTS = 256
SCAN_POINTS = 4

M = stats.Observable("M", 60, 120)
PEAK = stats.CrystalBall(
    M,
    stats.Parameter("mass", 91, 85, 97),
    stats.Parameter("sigma", 2.5, 0.3, 9),
    stats.Parameter("alpha", 1.2, 0.2, 5),
    3,
)
MODEL = stats.Sum(
    [PEAK, stats.Exponential(M, stats.Parameter("slope", -0.03))],
    fractions=[stats.Parameter("fraction", 0.7, 0, 1)],
)
START = {"mass": 90.5, "sigma": 3, "alpha": 1.5, "slope": -0.02, "fraction": 0.6}


def measure_median_time(function: Callable[[], object], repeats: int = 1) -> float:
    """Return the median time of a call."""
    times = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        function()
        times.append(time.perf_counter() - start_time)
    return statistics.median(times)


def generate_partition(count: int, seed: int) -> dict[str, Any]:
    """Return one part of the data."""
    return MODEL.generate(count, seed=seed, device="cpu")


def run_toys(n_toys: int, client: Any = None) -> stats.Study:
    """Run toys of 10,000 events."""
    return stats.toys(MODEL, n_toys=n_toys, n_events=10_000, device="cpu", client=client, seed=0)


def make_distributed_likelihood(client: Any, parts: int, count: int) -> stats.Likelihood:
    """Return a likelihood whose parts the workers generate, each in turn."""
    addresses = list(client.nthreads())
    tables = [
        client.submit(generate_partition, count, k, workers=addresses[k % len(addresses)])
        for k in range(parts)
    ]
    return stats.Likelihood(MODEL, tables, device="cpu", client=client)


def measure_pass_ms(likelihood: stats.Likelihood, repeats: int) -> float:
    """Return the time of one pass for value, gradient and Hessian."""
    start = likelihood.start
    likelihood.hess(start)
    return 1e3 * measure_median_time(lambda: likelihood.hess(start), repeats)


def make_slow_scan() -> tuple[stats.Result, np.ndarray]:
    """Return a fit of few events whose passes are slow, and points that take a second or more."""
    error = stats.Observable("error", 0.8, 1.2)
    mass, sigma, *_ = PEAK.parameters
    width = stats.Parameter("width", 2.5, 0.1, 9)
    model = stats.Voigtian(M, mass, width, sigma * error)  # a quadrature for each event

    def fit_sample(count: int) -> tuple[stats.Result, np.ndarray]:
        data = model.generate(count, conditions={"error": np.linspace(0.8, 1.2, count)}, seed=0)
        result = stats.fit(model, data, device="cpu")
        sigmas = np.linspace(1.5, 2.5, SCAN_POINTS)
        return result, result.values["sigma"] + result.errors["sigma"] * sigmas

    result, points = fit_sample(30_000)
    point_seconds = measure_median_time(lambda: result.scan("sigma", points)) / SCAN_POINTS
    return fit_sample(round(1.15 * 30_000 * TASK_SECONDS / point_seconds))


def measure_cluster(client: Any, toys_per_task: int, local_pass_ms: float) -> dict[str, float]:
    """Return the figures of one cluster."""
    worker_count = len(client.nthreads())
    task_count = max(16, 4 * worker_count)  # as many as a study is split into
    run_toys(task_count, client)  # the workers import the package
    wall_seconds = measure_median_time(lambda: run_toys(task_count * toys_per_task, client))
    figures = {
        "toys/s": task_count * toys_per_task / wall_seconds,
        "s a task": wall_seconds * worker_count / task_count,
    }
    figures["ms a toy task"] = (
        1e3 * measure_median_time(lambda: run_toys(task_count, client), 3) / task_count
    )
    figures["ms tiny pass"] = measure_pass_ms(
        make_distributed_likelihood(client, worker_count, TINY_EVENTS), 25
    )
    many_parts_ms = measure_pass_ms(make_distributed_likelihood(client, MANY_PARTS, TINY_EVENTS), 3)
    figures["ms a part"] = (many_parts_ms - figures["ms tiny pass"]) / (MANY_PARTS - worker_count)
    large = make_distributed_likelihood(client, worker_count, PART_EVENTS)
    figures["ms added"] = measure_pass_ms(large, 11) - local_pass_ms
    figures["s a fit"] = measure_median_time(lambda: stats.fit(large, start=START))
    return figures


def measure_max_deviation(client: Any, parts: int) -> float:
    """Return by how many errors, at most, a fit in parts differs from that on one machine."""
    distributed = stats.fit(make_distributed_likelihood(client, parts, PART_EVENTS), start=START)
    joined = np.concatenate([generate_partition(PART_EVENTS, k)["M"] for k in range(parts)])
    local = stats.fit(MODEL, {"M": joined}, start=START, device="cpu")
    return max(abs(distributed.values[n] - local.values[n]) / local.errors[n] for n in local.names)


def main() -> None:
    """Print a line for each number of workers."""
    femtobarn.set_thread_count(1)
    toy_seconds = measure_median_time(lambda: run_toys(50), 3) / 50
    local_pass_ms = measure_pass_ms(
        stats.Likelihood(MODEL, generate_partition(PART_EVENTS, 0), device="cpu"), 11
    )
    result, points = make_slow_scan()
    print(
        f"without workers: {1 / toy_seconds:.0f} toys/s, {local_pass_ms:.1f} ms a pass of one part"
    )
    for count in map(int, sys.argv[1:] or (1, 2, 4, 8, 16)):
        with femtobarn.workers(count, threads=1) as client:
            figures = measure_cluster(client, round(TASK_SECONDS / toy_seconds), local_pass_ms)
            if count <= 2:
                wall_seconds = measure_median_time(
                    lambda: result.scan("sigma", points, client=client)
                )
                figures["s a scan point"] = wall_seconds / SCAN_POINTS
            if count == 2:
                figures["sigmas apart"] = measure_max_deviation(client, count)
        print(f"{count:2} workers:", ", ".join(f"{v:.4g} {name}" for name, v in figures.items()))


if __name__ == "__main__":
    main()
