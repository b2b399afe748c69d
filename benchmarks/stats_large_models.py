"""Time fits of models with hundreds or thousands of free parameters.

    python benchmarks/stats_large_models.py [--device cuda] [--threads 16] [--scale 10] [NAME ...]

The times include building the model in Python, compiling it, minimising, and the covariance. The
events are drawn beforehand with NumPy. `chi2/n` compares the fitted values with the true ones,
using the fitted covariance, and is about 1 for a correct fit.
"""

import argparse
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import femtobarn
from femtobarn import stats
from femtobarn.stats import Exponential, Gaussian, Observable, Parameter, Sum

X = Observable("x", 0, 10)


class Workload(NamedTuple):
    """`build()` returns a model and its constraints. `truth` has each parameter's true value."""

    build: Callable[[], tuple[stats.Shape, list[stats.Constraint]]]
    data: Any
    truth: dict[str, float]


def name_values(prefix: str, values: Any) -> dict[str, float]:
    """Return `values` by the names prefix0, prefix1, ..."""
    return {f"{prefix}{k}": float(value) for k, value in enumerate(values)}


def make_parameters(
    prefix: str, starts: Any, lower: float = -math.inf, upper: float = math.inf
) -> list[Parameter]:
    """Return parameters with the names prefix0, prefix1, ..."""
    starts_by_name = name_values(prefix, starts)
    return [Parameter(name, start, lower, upper) for name, start in starts_by_name.items()]


def draw_categories(rng: np.random.Generator, truth: Any) -> dict[str, Any]:
    """Draw a Gaussian on an exponential for each row of `truth`: two yields, mean, width, slope."""
    columns = []
    for signal, background, mean, width, slope in truth:
        uniform = rng.random(rng.poisson(background))
        tail = np.log1p(uniform * math.expm1(10 * slope)) / slope
        columns.append(np.append(rng.normal(mean, width, rng.poisson(signal)), tail))
    labels = np.repeat(np.arange(len(columns)), [len(column) for column in columns])
    return {"x": np.concatenate(columns), "k": labels}


def make_g4(rng: np.random.Generator, scale: float) -> Workload:
    """40 categories of 2,000 events. Each yield, mean and width depends on all 150 nuisances."""
    responses = rng.normal(0, 1, (40, 4, 150)) * np.array([0.01, 0.01, 0.002, 0.005])[:, None]
    nominal = np.array([500 * scale, 1500 * scale, 5, 0.5])
    pulls = rng.normal(size=150)
    arguments = nominal * np.prod(1 + responses * pulls, axis=2)

    def build() -> tuple[stats.Shape, list[stats.Constraint]]:
        thetas = make_parameters("theta", np.zeros(150), -5, 5)
        slopes = make_parameters("slope", [-0.2] * 40, -2, -0.01)
        mu = Parameter("mu", 0.8, 0, 5)
        shapes = {}
        for k, rows in enumerate(responses.tolist()):
            signal, background, mean, width = (
                value * math.prod(1 + r * theta for r, theta in zip(row, thetas, strict=True))
                for value, row in zip(nominal, rows, strict=True)
            )
            components = [Gaussian(X, mean, width), Exponential(X, slopes[k])]
            shapes[k] = Sum(components, yields=[mu * signal, background])
        return stats.Simultaneous("k", shapes), [stats.Constraint(t, 0, 1) for t in thetas]

    data = draw_categories(rng, np.column_stack([arguments, np.full(40, -0.3)]))
    truth = name_values("theta", pulls) | name_values("slope", [-0.3] * 40) | {"mu": 1}
    return Workload(build, data, truth)


def make_categories(rng: np.random.Generator, scale: float, count: int = 400) -> Workload:
    """`count` categories of 1,000 events, each with five parameters of its own."""
    values = [400 * scale, 600 * scale, 5, 0.5, -0.3]
    limits = [(0, 1e4 * scale), (0, 1e4 * scale), (4, 6), (0.1, 2), (-2, -0.01)]

    def build() -> tuple[stats.Shape, list[stats.Constraint]]:
        columns = [
            make_parameters(prefix, [0.97 * value] * count, *interval)
            for prefix, value, interval in zip("abmwc", values, limits, strict=True)
        ]
        shapes = [
            Sum([Gaussian(X, mean, width), Exponential(X, slope)], yields=[signal, background])
            for signal, background, mean, width, slope in zip(*columns, strict=True)
        ]
        return stats.Simultaneous("k", dict(enumerate(shapes))), []

    truth = {f"{p}{k}": v for p, v in zip("abmwc", values, strict=True) for k in range(count)}
    return Workload(build, draw_categories(rng, [values] * count), truth)


def make_peaks(rng: np.random.Generator, scale: float, is_binned: bool = False) -> Workload:
    """A sum of 200 Gaussians with free yields, means and widths, on 50,000 events."""
    count, size, width = 200, 250 * scale, 0.008
    means = np.linspace(0.1, 9.9, count)

    def build() -> tuple[stats.Shape, list[stats.Constraint]]:
        centres = make_parameters("m", means + 0.1 * width)
        widths = make_parameters("w", [1.1 * width] * count, 0.2 * width, 5 * width)
        shapes = [Gaussian(X, m, w) for m, w in zip(centres, widths, strict=True)]
        return Sum(shapes, yields=make_parameters("y", [0.9 * size] * count, 0, 9 * size)), []

    x = rng.permutation(rng.normal(np.repeat(means, rng.poisson(size, count)), width))
    counts, edges = np.histogram(x, 5000, (0, 10))
    truth = name_values("m", means) | name_values("w", [width] * count)
    data = stats.Histogram(counts, {"x": edges}) if is_binned else {"x": x}
    return Workload(build, data, truth | name_values("y", [size] * count))


def make_spline(rng: np.random.Generator, scale: float, count: int = 2000) -> Workload:
    """An interpolated histogram with `count` free contents, on 500 events for each."""

    def build() -> tuple[stats.Shape, list[stats.Constraint]]:
        contents = make_parameters("c", [1.1] * count, 0, 10)
        edges = np.linspace(0, 10, count + 101)
        return stats.InterpolatedHistogram(X, edges, [1] * 100 + contents), []

    data = {"x": rng.uniform(0, 10, int(500 * count * scale))}
    return Workload(build, data, name_values("c", [1] * count))


def make_series(rng: np.random.Generator, scale: float, is_binned: bool = False) -> Workload:
    """A formula, the exponential of a cosine series with 1,000 coefficients, on 100,000 events."""
    count = 1000

    def build() -> tuple[stats.Shape, list[stats.Constraint]]:
        coefficients = enumerate(make_parameters("a", np.zeros(count)), 1)
        series = sum(a * stats.cos(k * math.pi / 10 * X) for k, a in coefficients)
        return stats.Formula(X, stats.exp(series)), []

    x = rng.uniform(0, 10, int(100_000 * scale))
    counts, edges = np.histogram(x, 2500, (0, 10))
    data = stats.Histogram(counts, {"x": edges}) if is_binned else {"x": x}
    return Workload(build, data, name_values("a", np.zeros(count)))


def make_correlated(rng: np.random.Generator, scale: float) -> Workload:
    """2,000 parameters with one correlated constraint, whose sum shifts a peak."""
    count = 2000
    mixing = rng.normal(0, 0.2, (count, 20))
    covariance = mixing @ mixing.T + np.eye(count)
    pulls = mixing @ rng.normal(size=20) + rng.normal(size=count)

    def build() -> tuple[stats.Shape, list[stats.Constraint]]:
        thetas = make_parameters("theta", np.zeros(count))
        constraint = stats.Constraint(thetas, np.zeros(count), covariance=covariance)
        return Gaussian(X, 5 + 0.002 * sum(thetas), 0.5), [constraint]

    data = {"x": rng.normal(5 + 0.002 * pulls.sum(), 0.5, int(10_000 * scale))}
    return Workload(build, data, name_values("theta", pulls))


WORKLOADS: dict[str, Callable[[np.random.Generator, float], Workload]] = {
    "G4": make_g4,
    "categories": make_categories,
    "categories_5000": lambda rng, scale: make_categories(rng, scale, 1000),
    "peaks": make_peaks,
    "binned_peaks": lambda rng, scale: make_peaks(rng, scale, is_binned=True),
    "spline": make_spline,
    "spline_5000": lambda rng, scale: make_spline(rng, scale, 5000),
    "series": make_series,
    "binned_series": lambda rng, scale: make_series(rng, scale, is_binned=True),
    "correlated": make_correlated,
}


def run_workload(name: str, workload: Workload, device: str, clock: Callable[[], float]) -> None:
    """Fit `workload`, and print one row of the table."""
    times = [clock()]
    model, constraints = workload.build()
    times.append(clock())
    likelihood = stats.Likelihood(model, workload.data, constraints=constraints, device=device)
    times.append(clock())
    result = stats.fit(likelihood)
    times.append(clock())
    likelihood.hess(likelihood.start)
    times.append(clock())
    build, set_up, fit, hessian = np.diff(times)
    deviations = np.array([result.values[key] - workload.truth[key] for key in result.names])
    chi_square = deviations @ np.linalg.solve(result.covariance, deviations) / len(deviations)
    print(
        f"{name:16}{len(deviations):11}{build:8.3f}{set_up:8.3f}{fit:8.3f}"
        f"{build + set_up + fit:8.3f}{hessian:9.4f}{result.evaluations:8}{chi_square:8.2f}"
        f"  {result.device} {result.problem}",
        flush=True,
    )


def main() -> None:
    """Run the workloads that the command line names, or all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(WORKLOADS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of events")
    options = parser.parse_args()
    femtobarn.set_thread_count(options.threads)
    is_serial = options.threads == 1 and options.device.startswith("cpu")
    stats.fit(Gaussian(X, Parameter("mean", 5), 1), {"x": [4, 6]}, device=options.device)
    print("workload         parameters   build  set-up     fit   total  Hessian  passes  chi2/n")
    for name in options.names or WORKLOADS:
        workload = WORKLOADS[name](np.random.default_rng(1), options.scale)
        clock = time.thread_time if is_serial else time.perf_counter
        run_workload(name, workload, options.device, clock)


if __name__ == "__main__":
    main()
