"""Show how time and memory grow when one dimension of a fit is ten times its usual size.

    python benchmarks/stats_scaling.py

Each size runs in a process of its own, on one CPU thread. The memory is the rise of its peak.
"""

import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import femtobarn
from femtobarn import stats
from femtobarn.bench.stats import make_f1
from femtobarn.stats import Gaussian, Observable, Parameter, Sum

X, WIDTH = Observable("x", 5, 7), Parameter("width", 0.2, 0.01, 1)
MODEL, TRUTH = make_f1()


def generate_events(count: int) -> dict[str, Any]:
    """Return events of F1."""
    return MODEL.generate(count, TRUTH, seed=0)


def evaluate_hessian(model: stats.Shape, count: int = 10_000) -> Any:
    """Return the result of building a model's derivatives and making one pass with them."""
    likelihood = stats.Likelihood(model, generate_events(count))
    return likelihood.hess(likelihood.start)


def make_peak_sum(count: int) -> stats.Shape:
    """Return a sum of peaks with one free width."""
    return Sum([Gaussian(X, mean, WIDTH) for mean in np.linspace(5, 7, count)], yields=[1] * count)


def fit_categories(count: int) -> Any:
    """Return a fit with 10,000 events in each category."""
    model = stats.Simultaneous("k", dict.fromkeys(range(count), MODEL))
    return stats.fit(
        model, generate_events(10_000 * count) | {"k": np.arange(10_000 * count) % count}
    )


def evaluate_free_yields(count: int) -> Any:
    """Return one pass with all second derivatives, whose number is the square's."""
    shapes = [Gaussian(X, mean, 0.2) for mean in np.linspace(5, 7, count)]
    return evaluate_hessian(Sum(shapes, yields=[Parameter(f"y{k}", 1) for k in range(count)]))


def evaluate_long_formula(count: int) -> Any:
    """Return a pass over a long formula."""
    text = " + ".join(f"exp(-{k + 1} * width * x)" for k in range(count))
    return evaluate_hessian(stats.Formula(X, text, WIDTH))


def fit_bins(count: int) -> Any:
    """Return a binned fit."""
    edges = np.linspace(5, 7, count + 1)
    counts = np.round(100 * MODEL.density({"x": edges[1:]}, TRUTH))
    return stats.fit(MODEL, stats.Histogram(counts, {"x": edges}))


def round_trip_hs3(count: int) -> Any:
    """Return a model that was written as HS3 and read again."""
    with tempfile.TemporaryDirectory() as directory:
        stats.write_hs3(path := Path(directory, "model.json"), make_peak_sum(count))
        return stats.read_hs3(path)


# Each with its usual size.
JOBS: dict[str, tuple[Callable[[int], Any], int]] = {
    "events": (lambda count: stats.fit(MODEL, generate_events(count)), 2_000_000),
    "toys": (lambda count: stats.toys(MODEL, TRUTH, n_toys=count, n_events=1000, seed=0), 2000),
    "bins": (fit_bins, 100_000),
    "categories": (fit_categories, 50),
    "components": (lambda count: evaluate_hessian(make_peak_sum(count)), 200),
    "free parameters": (evaluate_free_yields, 50),
    "terms of a formula": (evaluate_long_formula, 100),
    "points of a kernel estimate": (
        lambda n: stats.KernelEstimate(X, generate_events(n)["x"]),
        500_000,
    ),
    "shapes in HS3": (round_trip_hs3, 500),
}


def measure_job(name: str, size: int) -> tuple[float, float]:
    """Return the seconds and the megabytes."""
    femtobarn.set_thread_count(1)
    JOBS[name][0](JOBS[name][1] // 50 + 1)
    peak, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    JOBS[name][0](size)
    middle = time.process_time()
    JOBS[name][0](size)
    seconds = min(middle - start, time.process_time() - middle)
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) / 1024


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name, (_, default_size) in JOBS.items():
            (t, m), (t10, m10) = pool.map(
                measure_job, [name] * 2, [default_size, 10 * default_size]
            )
            print(
                f"{name}, {default_size}: {1e3 * t:.0f} and {1e3 * t10:.0f} ms, "
                f"{m:.0f} and {m10:.0f} MB"
            )
