"""Time fits whose cost is in numerical integrals, on a GPU and on all threads of its host.

    python benchmarks/gpu_integrals.py [--events 1e6] [--devices cuda cpu] [WORKLOAD ...]

The events are NumPy arrays, so the GPU's time includes their upload. "First" is the first call,
which compiles the kernels unless they are cached. "Shift" is the largest difference between the
devices' fitted values, in standard deviations.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import femtobarn
from femtobarn import stats
from femtobarn.bench.stats import make_f1, make_f3
from femtobarn.stats import Observable, Parameter

Problem = tuple[stats.Shape, Any]
MAX_REPEAT_SECONDS = 0.3


def sample_crystal_ball(rng: np.random.Generator, count: int) -> Any:
    """Return values from a Crystal Ball with mean 0, width 1, alpha 1.5 and n 3."""
    shape = stats.CrystalBall(Observable("x", -300, 10), 0, 1, 1.5, 3)
    return shape.generate(count, seed=int(rng.integers(1 << 30)), device="cpu")["x"]


def select_events(x: Any, error: Any, observable: Observable, count: int) -> dict[str, Any]:
    """Return the first `count` events in the range of `observable`."""
    is_selected = (x > observable.lower) & (x < observable.upper)
    return {"x": x[is_selected][:count], "error": error[is_selected][:count]}


def make_crystal_ball_problem(count: int) -> Problem:
    """Return a Breit-Wigner convolved with a Crystal Ball of each event's width."""
    x, error = Observable("x", 60, 120), Observable("error", 0.5, 3)
    line = stats.BreitWigner(x, Parameter("mass", 90.8, 85, 97), Parameter("width", 2.8, 0.5, 6))
    resolution = stats.CrystalBall(
        x, 0, Parameter("scale", 1.2, 0.3, 3) * error, Parameter("alpha", 1.2, 0.3, 5), 3
    )
    rng = np.random.default_rng(1)
    errors = rng.uniform(0.5, 3, 2 * count)
    masses = 91.19 + 1.25 * rng.standard_cauchy(2 * count)
    masses += errors * sample_crystal_ball(rng, 2 * count)
    return stats.Convolution(line, resolution), select_events(masses, errors, x, count)


def make_landau_problem(count: int) -> Problem:
    """Return a Landau distribution convolved with a Gaussian of each event's width."""
    x, error = Observable("x", 5, 60), Observable("error", 0.5, 3)
    line = stats.Landau(x, Parameter("peak", 19, 10, 30), Parameter("width", 2.3, 0.5, 6))
    resolution = stats.Gaussian(x, 0, Parameter("scale", 1.2, 0.3, 3) * error)
    rng = np.random.default_rng(2)
    errors = rng.uniform(0.5, 3, 2 * count)
    losses = stats.Landau(Observable("x", -20, 100), 20, 2).generate(
        2 * count, seed=2, device="cpu"
    )
    losses = losses["x"] + errors * rng.standard_normal(2 * count)
    return stats.Convolution(line, resolution), select_events(losses, errors, x, count)


def make_conditional_problem(count: int) -> Problem:
    """Return a formula whose norm depends on a conditional observable."""
    x, error = Observable("x", 0, 5), Observable("error", 0.5, 3)
    a, b = Parameter("a", 1.2, 0.1, 5), Parameter("b", 0.3, 0, 2)
    model = stats.Formula(x, "exp(-a * x) / (1 + b * error * x**2)", a, b, error)
    errors = np.random.default_rng(3).uniform(0.5, 3, count)
    values = {"a": 0.8, "b": 0.5}
    return model, model.generate(count, values, seed=3, conditions={"error": errors}, device="cpu")


def make_angular_problem(count: int) -> Problem:
    """Return a formula in three angles whose norm neither factorises nor reduces."""
    angles = [Observable("u", -1, 1), Observable("v", -1, 1), Observable("phi", -np.pi, np.pi)]
    parameters = [Parameter(name, 0.3, -2, 2) for name in "abc"]
    formula = "(1 + u**2) * (1.2 + sin(a * u * v + b * cos(phi) * u + c * sin(2 * phi) * v))"
    model = stats.Formula(angles, formula, *parameters)
    return model, model.generate(count, {"a": 0.8, "b": 0.5, "c": 0.6}, seed=4, device="cpu")


def make_binned_problem(count: int) -> Problem:
    """Return a formula in two observables, integrated over each of `count` / 100 bins."""
    x, y = Observable("x", 0, 4), Observable("y", 0, 4)
    a, b = Parameter("a", 1.2, 0.1, 5), Parameter("b", 0.3, 0, 2)
    model = stats.Formula([x, y], "1 / (1 + a * x**2 + b * x * y + y**2)", a, b)
    events = model.generate(count, {"a": 0.8, "b": 0.5}, seed=5, device="cpu")
    bin_count = round((count / 100) ** 0.5)
    counts, *edges = np.histogram2d(events["x"], events["y"], bin_count, [(0, 4)] * 2)
    return model, stats.Histogram(counts, dict(zip("xy", edges, strict=True)))


def make_table_problem(count: int) -> Problem:
    """Return F3, a convolution that is tabulated for each evaluation."""
    model, truth = make_f3()
    return model, model.generate(count, truth, seed=6, device="cpu")


def make_closed_form_problem(count: int) -> Problem:
    """Return F1, which has no numerical integral."""
    model, truth = make_f1()
    return model, model.generate(count, truth, seed=7, device="cpu")


WORKLOADS: dict[str, Callable[[int], Problem]] = {
    "crystal-ball": make_crystal_ball_problem,
    "landau": make_landau_problem,
    "conditional": make_conditional_problem,
    "angles": make_angular_problem,
    "bins": make_binned_problem,
    "F3": make_table_problem,
    "F1": make_closed_form_problem,
}


def time_fit(problem: Problem, device: str) -> tuple[float, float, stats.Result]:
    """Return the seconds of the first fit and of the fastest fit, and the result."""
    seconds: list[float] = []
    min_count = 1 if device == "cpu" else 2
    while len(seconds) < min_count or (sum(seconds[min_count - 1 :]) < MAX_REPEAT_SECONDS):
        start = time.perf_counter()
        result = stats.fit(*problem, device=device)
        seconds.append(time.perf_counter() - start)
    if not result.valid:
        raise RuntimeError(f"the fit on {device} is not valid: {result.problem}")
    return seconds[0], min(seconds), result


def main() -> None:
    """Print the time of each workload on each device."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--events", type=float, default=1e6)
    parser.add_argument("--devices", nargs="+", default=["cuda", "cpu"])
    arguments = parser.parse_args()
    print(f"{arguments.events:.0e} events, {femtobarn.thread_count()} threads")
    for name in arguments.workloads or WORKLOADS:
        problem = WORKLOADS[name](int(arguments.events))
        timings = [time_fit(problem, device) for device in arguments.devices]
        line = f"{name:13}"
        for first_seconds, seconds, result in timings:
            line += f" {result.device}: {1e3 * seconds:9.2f} ms (first {first_seconds:5.2f} s),"
        (_, seconds, result), (_, other_seconds, other) = timings[0], timings[-1]
        shift = max(abs(result.values[k] - other.values[k]) / other.errors[k] for k in other.values)
        print(f"{line} ratio {other_seconds / seconds:5.1f}, shift {shift:.0e}", flush=True)


if __name__ == "__main__":
    main()
