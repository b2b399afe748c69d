"""Time fits, toys and generation of formulas in several observables, whose norms are reduced.

The B -> K* mu mu fit is timed beside iminuit with the known norm, and its answer is checked.
"""

import argparse
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from femtobarn import stats
from femtobarn.stats import Formula, Observable, Parameter

KSTAR_TRUTH = {
    "FL": 0.6, "S3": -0.02, "S4": -0.15, "S5": -0.1, "AFB": 0.1, "S7": 0.02, "S8": -0.03, "S9": 0.01
}  # fmt: skip
KSTAR_START = dict.fromkeys(KSTAR_TRUTH, 0.0) | {"FL": 0.5}


def make_angles() -> list[Observable]:
    """Return two cosines and an azimuth."""
    return [Observable("ck", -1, 1), Observable("cl", -1, 1), Observable("phi", -np.pi, np.pi)]


def list_kstar_basis(ck: Any, cl: Any, phi: Any, library: ModuleType) -> list[Any]:
    """Return the term without a parameter, and then the factor of each of `KSTAR_TRUTH`."""
    sk2, sl2 = 1 - ck * ck, 1 - cl * cl
    sk, sl = library.sqrt(sk2), library.sqrt(sl2)
    cos_2l, sin_2k, sin_2l = 2 * cl * cl - 1, 2 * sk * ck, 2 * sl * cl
    transverse = sk2 * (0.75 + 0.25 * cos_2l)
    return [
        transverse,
        ck * ck * (1 - cos_2l) - transverse,
        sk2 * sl2 * library.cos(2 * phi),
        sin_2k * sin_2l * library.cos(phi),
        sin_2k * sl * library.cos(phi),
        4 / 3 * sk2 * cl,
        sin_2k * sl * library.sin(phi),
        sin_2k * sin_2l * library.sin(phi),
        sk2 * sl2 * library.sin(2 * phi),
    ]


def make_kstar() -> tuple[stats.Shape, dict[str, float]]:
    """Return the angular distribution of B -> K* mu mu, with 8 parameters, and their truth."""
    ck, cl, phi = angles = make_angles()
    first, *basis = list_kstar_basis(ck, cl, phi, stats)
    parameters = [Parameter(name, start, -1, 1) for name, start in KSTAR_START.items()]
    density = first + sum(p * function for p, function in zip(parameters, basis, strict=True))
    return Formula(angles, density), KSTAR_TRUTH


def make_three_angles() -> tuple[stats.Shape, dict[str, float]]:
    """Return a formula in three angles without square roots, with 4 parameters."""
    ck, cl, phi = angles = make_angles()
    a, b, c, d = (Parameter(name, 0, -1, 1) for name in "abcd")
    density = (
        1 + a * ck * ck + b * cl + c * ck * cl * stats.cos(phi)
        + d * (1 - ck * ck) * (1 - cl * cl) * stats.cos(2 * phi)
    )  # fmt: skip
    return Formula(angles, density), {"a": 0.4, "b": 0.2, "c": -0.2, "d": 0.3}


def make_jpsi_phi() -> tuple[stats.Shape, dict[str, float]]:
    """Return the untagged distribution of Bs -> J/psi phi in decay time and three angles."""
    ck, cl, phi = angles = make_angles()
    t = Observable("t", 0.3, 14)
    truth = {"gamma": 0.66, "dgamma": 0.08, "f0": 0.52, "fperp": 0.25, "cosdelta": -0.7}
    gamma, dgamma, f0, fperp, cosdelta = (Parameter(k, 0.9 * v) for k, v in truth.items())
    even, odd = stats.exp(-(gamma + dgamma / 2) * t), stats.exp(-(gamma - dgamma / 2) * t)
    sk2, sl2, fpar = 1 - ck**2, 1 - cl**2, 1 - f0 - fperp
    interference = 2**0.5 * stats.sqrt(sk2 * sl2) * ck * cl * stats.cos(phi)
    density = (
        f0 * even * ck**2 * sl2
        + fpar * even * sk2 * (1 - sl2 * stats.cos(phi) ** 2) / 2
        + fperp * odd * sk2 * (1 - sl2 * stats.sin(phi) ** 2) / 2
        + stats.sqrt(f0 * fpar) * cosdelta * even * interference
    )
    return Formula([t, *angles], density * t * t / (0.3 + t * t)), truth


def make_five_angles() -> tuple[stats.Shape, dict[str, float]]:
    """Return a sum of 18 moments in five angles, as for a polarised Lambda_b."""
    cosines = [Observable(name, -1, 1) for name in ("c0", "c1", "c2")]
    phi1, phi2 = (Observable(name, -np.pi, np.pi) for name in ("phi1", "phi2"))
    c0, c1, c2 = cosines
    s0, s1, s2 = ((1 - c * c) ** 0.5 for c in cosines)
    basis = [
        polar * function
        for polar in (c0, c1, c0 * c1)
        for function in (
            1, c2, 1.5 * c2**2 - 0.5, s0 * s1 * s2**2 * stats.cos(phi1 + 2 * phi2),
            s0 * s2 * c2 * stats.sin(phi2), s0 * s1 * stats.cos(phi1),
        )
    ]  # fmt: skip
    density = 1 + sum(Parameter(f"k{k}", 0) * function for k, function in enumerate(basis))
    truth = {f"k{k}": 0.06 * (-1) ** k for k in range(len(basis))}
    return Formula([*cosines, phi1, phi2], density), truth


def make_inseparable() -> tuple[stats.Shape, dict[str, float]]:
    """Return a formula in three angles that needs a nested quadrature in each evaluation."""
    ck, cl, phi = angles = make_angles()
    a, b = Parameter("a", 0.5, -3, 3), Parameter("b", 0.5, -3, 3)
    sines = stats.sqrt(1 - ck * ck) * stats.sqrt(1 - cl * cl)
    density = stats.exp(a * ck * cl + b * sines * stats.cos(phi))
    return Formula(angles, density), {"a": 1.0, "b": 0.7}


MODELS = {
    "kstar": make_kstar,
    "three-angles": make_three_angles,
    "jpsi-phi": make_jpsi_phi,
    "five-angles": make_five_angles,
    "inseparable": make_inseparable,
}


def fit_kstar_with_iminuit(events: dict[str, Any]) -> Any:
    """Fit with NumPy and the known norm, and return the `Minuit` object."""
    from iminuit import Minuit

    def compute_nll(values: np.ndarray) -> float:
        first, *basis = list_kstar_basis(events["ck"], events["cl"], events["phi"], np)
        density = first + sum(v * function for v, function in zip(values, basis, strict=True))
        return float(-np.log(np.maximum(9 / (32 * np.pi) * density, 1e-300)).sum())

    minuit = Minuit(compute_nll, list(KSTAR_START.values()), name=list(KSTAR_START))
    minuit.errordef, minuit.limits = Minuit.LIKELIHOOD, (-1, 1)
    return minuit.migrad().hesse()


def measure_call(call: Callable[[], Any], clock: Callable[[], float]) -> tuple[float, Any]:
    """Return the minimum time in ms of up to five calls, and the last result."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 5 and sum(times) < 300):
        start = clock()
        result = call()
        times.append(1e3 * (clock() - start))
    return min(times), result


def time_model(name: str, options: argparse.Namespace) -> None:
    """Print the times of one model. Each timed call builds a new model."""
    make_model, device = MODELS[name], options.device
    clock = time.perf_counter if options.wall else time.process_time
    truth = make_model()[1]
    generation_ms, events = measure_call(
        lambda: make_model()[0].generate(options.events, truth, seed=1, device=device), clock
    )
    fit_ms, result = measure_call(lambda: stats.fit(make_model()[0], events, device=device), clock)
    assert result.valid, result.problem
    assert all(abs(result.values[k] - truth[k]) < 5 * result.errors[k] for k in truth)
    minos_ms, _ = measure_call(lambda: result.minos(next(iter(truth))), clock)
    toys_ms, study = measure_call(
        lambda: stats.toys(
            make_model()[0], truth, n_toys=options.toys, n_events=2000, seed=1, device=device
        ),
        clock,
    )
    print(
        f"{name:13} generate {generation_ms:8.2f}  fit {fit_ms:8.2f}  minos {minos_ms:8.2f}  "
        f"{options.toys} toys {toys_ms:8.2f} ms, {study.valid.sum()} valid"
    )
    if name == "kstar" and options.peer:
        peer_ms, minuit = measure_call(lambda: fit_kstar_with_iminuit(events), clock)
        for k in truth:
            assert abs(minuit.values[k] - result.values[k]) < 0.03 * result.errors[k]
            assert abs(minuit.errors[k] / result.errors[k] - 1) < 0.02
        print(f"{'':13} iminuit {peer_ms:.1f} ms, {peer_ms / fit_ms:.1f} times as long")


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--events", type=int, default=2000)
    parser.add_argument("--toys", type=int, default=50, help="toys of 2,000 events")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--wall", action="store_true", help="measure wall time, not CPU time")
    parser.add_argument("--peer", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    for name in options.models:
        time_model(name, options)


if __name__ == "__main__":
    main()
