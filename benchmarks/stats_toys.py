"""Time toy studies and `fit_many` on a GPU against all CPU threads, and compare their results.

    python benchmarks/stats_toys.py [--scale 10] [--repeat 5] [--auto] [NAME ...]

Each time is the shortest of several warm calls of the public function. The last columns are the
largest differences between the devices: of a value in units of its error, and of an error relative
to itself.
"""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import femtobarn
from femtobarn import stats
from femtobarn.stats import Exponential, Gaussian, Observable, Parameter, Sum

# Takes the number of data sets, and returns the call to time, which takes `device`.
Workload = Callable[[int], Callable[..., stats.Study]]

Z_TRUTH = {"M": 91.1876, "G": 2.4952, "sigma": 1.5, "f": 0.9, "lam": -0.05}
LINE_TRUTH = {"M": 91.1876, "G": 2.4952, "sigma": 1.5, "a": 1.5}
PEAK_TRUTH = {"mu": 5.28, "sigma": 0.06, "f": 0.3, "lam": -1.0}

mass = Observable("mass", 60, 120)
z_mass, z_width = Parameter("M", 90.8, 85, 97), Parameter("G", 2.8, 0.5, 6)
z_sigma = Parameter("sigma", 1.8, 0.3, 5)
x = Observable("x", 5, 7)
mu, sigma = Parameter("mu", 5.3, 5, 6), Parameter("sigma", 0.08, 0.005, 0.13)


def add_background(signal: stats.Shape) -> stats.Shape:
    """Return a Z peak on an exponential."""
    background = Exponential(mass, Parameter("lam", -0.03, -0.5, -1e-4))
    return Sum([signal, background], fractions=[Parameter("f", 0.8, 0, 1)])


VOIGTIAN = add_background(stats.Voigtian(mass, z_mass, z_width, z_sigma))
Z_LINE = stats.Convolution(
    stats.RelativisticBreitWigner(mass, z_mass, z_width),
    stats.CrystalBall(mass, 0, z_sigma, Parameter("a", 1.2, 0.3, 5), 3),
    support=(30, 150),
)
CONVOLUTION = add_background(Z_LINE)
PEAK = Sum(
    [Gaussian(x, mu, sigma), Exponential(x, Parameter("lam", -0.7, -10, 10))],
    fractions=[Parameter("f", 0.4, 0, 1)],
)


def make_angular_model() -> stats.Shape:
    """Return a distribution of three decay angles with four parameters."""
    l, k = Observable("l", -1, 1), Observable("k", -1, 1)  # noqa: E741
    phi = Observable("phi", -np.pi, np.pi)
    fl, afb = Parameter("fl", 0.6, 0, 1), Parameter("afb", 0.05, -1, 1)
    s3, s9 = Parameter("s3", 0.0, -1, 1), Parameter("s9", 0.0, -1, 1)
    sk, sl = 1 - k * k, 1 - l * l
    density = (
        (1 - fl) * sk * (0.75 + 0.25 * (2 * l * l - 1))
        + 2 * fl * k * k * sl
        + 4 / 3 * afb * sk * l
        + sk * sl * (s3 * stats.cos(2 * phi) + s9 * stats.sin(2 * phi))
    )
    return stats.Formula([l, k, phi], density)


def make_simultaneous_model(category_count: int) -> stats.Shape:
    """Return extended categories that share a peak."""
    categories = {
        k: Sum(
            [Gaussian(x, mu, sigma), Exponential(x, Parameter(f"lam{k}", -1 + 0.1 * k, -10, 10))],
            yields=[Parameter(f"ns{k}", 200 + 50 * k, 0, 1e4), Parameter(f"nb{k}", 500, 0, 1e4)],
        )
        for k in range(category_count)
    }
    return stats.Simultaneous("category", categories)


def make_toys(model: Any, truth: dict[str, float], **options: Any) -> Workload:
    """Return the workload of a toy study."""
    return lambda count: functools.partial(
        stats.toys, model, truth, n_toys=count, seed=1, **options
    )


def make_batch(
    model: stats.Shape, truth: dict[str, float], size: int, is_weighted: bool = False
) -> Workload:
    """Return the workload of `fit_many` on NumPy arrays, with `size` events in each data set."""

    def prepare_call(count: int) -> Callable[..., stats.Study]:
        events = model.generate(count * size, truth, seed=1, device="cpu")
        weights = np.random.default_rng(1).uniform(0.5, 1.5, count * size) if is_weighted else None
        offsets = np.arange(count + 1) * size
        return functools.partial(stats.fit_many, model, events, offsets, weights=weights)

    return prepare_call


def list_workloads() -> dict[str, tuple[Workload, int]]:
    """Return each workload with its number of data sets."""
    z_events = VOIGTIAN.generate(1000, seed=1)
    edges = np.linspace(60, 120, 61)
    histogram = stats.Histogram(10 * np.histogram(z_events["mass"], edges)[0], {"mass": edges})
    error = Observable("error", 0.5, 2)
    conditional = add_background(stats.Voigtian(mass, z_mass, z_width, z_sigma * error))
    errors = {"error": np.random.default_rng(1).uniform(0.5, 2, 997)}
    constraint = stats.Constraint(z_sigma, 1.5, 0.1)
    simultaneous = make_simultaneous_model(3)
    return {
        "gaussian": (make_toys(PEAK, PEAK_TRUTH, n_events=1000), 10_000),
        "voigtian": (make_toys(VOIGTIAN, Z_TRUTH, n_events=1000), 2000),
        "convolution": (make_toys(CONVOLUTION, Z_TRUTH | {"a": 1.5}, n_events=2000), 500),
        "convolution_only": (make_toys(Z_LINE, LINE_TRUTH, n_events=2000), 500),
        "angular": (make_toys(make_angular_model(), {}, n_events=2000), 50),
        "simultaneous": (make_toys(simultaneous, {}), 2000),
        "categories": (make_toys(make_simultaneous_model(8), {}), 1000),
        "constrained": (
            make_toys(VOIGTIAN, Z_TRUTH, n_events=1000, constraints=[constraint]),
            2000,
        ),
        "conditional": (make_toys(conditional, Z_TRUTH, n_events=1000, conditions=errors), 2000),
        "likelihood": (make_toys(stats.Likelihood(VOIGTIAN, z_events), Z_TRUTH), 2000),
        "binned": (make_toys(stats.Likelihood(VOIGTIAN, histogram), Z_TRUTH), 2000),
        "many_voigtian": (make_batch(VOIGTIAN, Z_TRUTH, 1000), 2000),
        "many_weighted": (make_batch(PEAK, PEAK_TRUTH, 1000, is_weighted=True), 2000),
        "many_simultaneous": (make_batch(simultaneous, {}, 2250), 2000),
    }


def measure_seconds(call: Callable[[], stats.Study], repeat_count: int) -> tuple[float, Any]:
    """Return the shortest wall time of `call` after a first call, and its result."""
    result = call()
    times = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def describe_differences(actual: stats.Study, expected: stats.Study) -> str:
    """Return the largest differences between the valid fits of two studies."""
    valid = actual.valid & expected.valid
    pulls, ratios = [], []
    for name, errors in expected.errors.items():
        pulls.append(np.abs(actual.values[name] - expected.values[name])[valid] / errors[valid])
        ratios.append(np.abs(actual.errors[name] / errors - 1)[valid])
    return (
        f"valid {actual.valid.sum()}/{expected.valid.sum()}, at a limit {expected.at_limit.sum()}, "
        f"values {np.max(pulls):.0e}, errors {np.max(ratios):.0e}"
    )


def main() -> None:
    """Run the benchmark."""
    workloads = list_workloads()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(workloads))
    parser.add_argument("--scale", type=float, nargs="+", default=[1])
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--auto", action="store_true", help="also time device='auto'")
    arguments = parser.parse_args()
    for name in arguments.names:
        for scale in arguments.scale:
            workload, base_count = workloads[name]
            call = workload(count := max(round(scale * base_count), 1))
            seconds, studies = {}, {}
            for device in ["cpu", "cuda"] + ["auto"] * arguments.auto:
                seconds[device], studies[device] = measure_seconds(
                    functools.partial(call, device=device), arguments.repeat
                )
            line = (
                f"{name:17} {count:6} sets: {femtobarn.thread_count()} threads "
                f"{1e3 * seconds['cpu']:8.2f} ms, GPU {1e3 * seconds['cuda']:7.2f} ms, ratio "
                f"{seconds['cpu'] / seconds['cuda']:5.1f}; "
                + describe_differences(studies["cuda"], studies["cpu"])
            )
            if arguments.auto:
                line += f"; auto {studies['auto'].device} {1e3 * seconds['auto']:.2f} ms"
            print(line, flush=True)


if __name__ == "__main__":
    main()
