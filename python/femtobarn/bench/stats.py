"""The fit workloads F1 to F4 of docs/benchmarks.md."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from femtobarn import stats
from femtobarn.bench.timing import BenchmarkResult, measure_min_time
from femtobarn.stats import Parameter


class Workload(NamedTuple):
    """A model at its start values, and the values to generate it at."""

    model: stats.Shape
    truth: dict[str, float]


def make_f1(_event_count: int = 0) -> Workload:
    """Return a Gaussian on an exponential."""
    x = stats.Observable("x", 5, 7)
    peak = stats.Gaussian(x, Parameter("mu", 5.3, 5, 6), Parameter("sigma", 0.08, 0.005, 0.13))
    background = stats.Exponential(x, Parameter("lam", -0.7, -10, 10))
    model = stats.Sum([peak, background], fractions=[Parameter("f", 0.4, 0, 1)])
    return Workload(model, {"mu": 5.28, "sigma": 0.06, "lam": -1, "f": 0.3})


def make_f2(event_count: int) -> Workload:
    """Return a double Crystal Ball on a Chebyshev polynomial, extended."""
    x = stats.Observable("x", 5, 5.6)
    peak = stats.DoubleCrystalBall(
        x,
        Parameter("mu", 5.275, 5.2, 5.35),
        Parameter("sigma", 0.025, 0.005, 0.05),
        Parameter("aL", 1.2, 0.3, 5),
        Parameter("nL", 4, 1.1, 30),
        Parameter("aR", 1.7, 0.3, 5),
        Parameter("nR", 4, 1.1, 30),
    )
    background = stats.Chebyshev(x, [Parameter("c1", -0.1, -1, 1), Parameter("c2", 0, -1, 1)])
    yields = [Parameter(name, 0.5 * event_count, 0, 2 * event_count) for name in ("ns", "nb")]
    truth = {"mu": 5.28, "sigma": 0.02, "aL": 1.5, "nL": 3, "aR": 2, "nR": 5, "c1": -0.3, "c2": 0.1}
    truth |= {"ns": 0.6 * event_count, "nb": 0.4 * event_count}
    return Workload(stats.Sum([peak, background], yields=yields), truth)


def make_f3(_event_count: int = 0) -> Workload:
    """Return a relativistic Breit-Wigner convolved with a Crystal Ball, on an exponential."""
    x = stats.Observable("x", 60, 120)
    line = stats.RelativisticBreitWigner(
        x, Parameter("M", 90.8, 85, 97), Parameter("G", 2.8, 0.5, 6)
    )
    resolution = stats.CrystalBall(
        x, 0, Parameter("sigma", 1.8, 0.3, 5), Parameter("a", 1.2, 0.3, 5), 3
    )
    background = stats.Exponential(x, Parameter("lam", -0.03, -0.5, -1e-4))
    peak = stats.Convolution(line, resolution, support=(30, 150))
    model = stats.Sum([peak, background], fractions=[Parameter("f", 0.8, 0, 1)])
    return Workload(
        model, {"M": 91.1876, "G": 2.4952, "sigma": 1.5, "a": 1.5, "lam": -0.05, "f": 0.9}
    )


WORKLOADS: dict[str, Callable[[int], Workload]] = {"F1": make_f1, "F2": make_f2, "F3": make_f3}

# The workload, its events, and the fastest peer with its milliseconds.
_CPU_CASES = [
    ("F1", 10**4, "MoreFit", 3.3),
    ("F1", 10**6, "MoreFit", 345),
    ("F2", 10**4, "JAX", 46),
    ("F2", 10**6, "JAX", 5340),
    ("F3", 10**4, "JAX", 17),
    ("F3", 10**6, "JAX", 910),
]
_GPU_CASES = [
    ("F1", 10**6, "MoreFit", 6.7),
    ("F1", 10**7, "JAX", 16),
    ("F1", 10**8, "JAX", 68),
    ("F3", 10**6, "JAX", 39),
    ("F3", 10**7, "JAX", 80),
]


def _time_fit(name: str, event_count: int, device: str, seconds: float) -> tuple[float, str, bool]:
    """On the CPU the time includes building the likelihood; on a GPU the data are resident."""
    model, truth = WORKLOADS[name](event_count)
    data = model.generate(event_count, truth, seed=1, device=device)
    call: Callable[[], stats.Result] = partial(stats.fit, model, data, device=device)
    if device.startswith("cuda"):
        call = partial(stats.fit, stats.Likelihood(model, data, device=device))
    elapsed, result = measure_min_time(call, device, min_duration=seconds)
    pull = max(abs(result.values[key] - value) / result.errors[key] for key, value in truth.items())
    return elapsed, f"largest pull {pull:.1f}", result.valid and pull < 4


def _time_toys(toy_count: int, device: str, seconds: float) -> tuple[float, str, bool]:
    model, truth = make_f1()
    options: dict[str, Any] = {"n_toys": toy_count, "n_events": 1000, "seed": 1, "device": device}
    elapsed, study = measure_min_time(
        partial(stats.toys, model, truth, **options), device, min_duration=seconds
    )
    bias = float(np.mean(study.pulls("sigma")))
    return elapsed, f"mean pull of sigma {bias:.2f}", abs(bias + 0.10) < 0.01 + 4 / toy_count**0.5


def run_benchmarks(device: str, quick: bool) -> Iterator[BenchmarkResult]:
    """Time fit and errors for each workload."""
    is_gpu = device.startswith("cuda")
    seconds = 0.05 if quick else 1.0

    def make_result(
        label: str, peer: str, baseline: float, outcome: tuple[float, str, bool]
    ) -> BenchmarkResult:
        elapsed, answer, correct = outcome
        return BenchmarkResult(
            workload=label,
            device=device,
            measured=1e3 * elapsed,
            unit="ms",
            peer=peer,
            baseline=baseline,
            answer=answer,
            correct=correct,
        )

    for name, event_count, peer, baseline in _GPU_CASES if is_gpu else _CPU_CASES:
        if not quick or event_count <= (10**6 if is_gpu else 10**4):
            label = f"{name}, 1e{len(str(event_count)) - 1} events"
            yield make_result(label, peer, baseline, _time_fit(name, event_count, device, seconds))
    toy_count, peer, baseline = (10**5, "JAX", 143) if is_gpu else (1000, "MoreFit", 480)
    yield make_result(
        f"F4, {toy_count} toys", peer, baseline, _time_toys(toy_count, device, seconds)
    )
