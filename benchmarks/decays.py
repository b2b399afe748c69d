"""Time-dependent B fits of 20,000 events, against iminuit with SciPy, JAX and RooFit.

"mixing" is B_s mixing with a tag, a mistag rate and a Gaussian width for each event, times a
turn-on acceptance. "cp" is a tagged CP fit of that form without an acceptance. Each is fitted as an
OscillatingDecay and as a general Convolution. Times are CPU times of one thread, from the arrays to
the covariance. Those of JAX and of the row "compiled already" exclude compiling.

Run with OMP_NUM_THREADS=1. RooFit runs in the interpreter that --root-python names.
"""

import argparse
import functools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

RANGES = {"mixing": (0.3, 12.0), "cp": (-1.0, 12.0)}
ERROR_RANGE = (0.01, 0.1)
# The true value, the start and the limits of each parameter.
PARAMETERS = {
    "mixing": {"tau": (1.5, 1.4, 0.5, 3), "dm": (17.77, 17.7, 17, 18.5)},
    "cp": {
        "tau": (1.5, 1.4, 0.5, 3),
        "dm": (17.77, 17.7, 17, 18.5),
        "c": (0.4, 0.2, -1, 1),
        "s": (0.6, 0.3, -1, 1),
    },
}
Events = dict[str, Any]
Estimates = dict[str, tuple[float, float]]


def compute_acceptance(t: Any) -> Any:
    """Return the turn-on curve."""
    return (1.8 * t) ** 2 / (1 + (1.8 * t) ** 2)


def generate_events(workload: str, count: int) -> Events:
    """Draw events by smearing and rejection, without femtobarn."""
    random, size = np.random.default_rng(1), 8 * count
    truth = {name: values[0] for name, values in PARAMETERS[workload].items()}
    true_time = random.exponential(truth["tau"], size)
    tag, mistag = random.choice([-1.0, 1.0], size), random.uniform(0.1, 0.45, size)
    error = random.gamma(12, 0.045 / 12, size).clip(*ERROR_RANGE)
    phase = truth["dm"] * true_time
    oscillation = truth.get("c", 1) * np.cos(phase) + truth.get("s", 0) * np.sin(phase)
    t = true_time + error * random.normal(size=size)
    rate = (1 + tag * (1 - 2 * mistag) * oscillation) / 2
    is_kept = random.random(size) < rate * (compute_acceptance(t) if workload == "mixing" else 1)
    is_kept &= (RANGES[workload][0] < t) & (t < RANGES[workload][1])
    columns = {"t": t, "q": tag, "w": mistag, "error": error}
    return {name: column[is_kept][:count].copy() for name, column in columns.items()}


def make_model(workload: str, is_general: bool) -> Any:
    """Return the model, as a Convolution or as an OscillatingDecay."""
    from femtobarn import stats

    t, error = stats.Observable("t", *RANGES[workload]), stats.Observable("error", *ERROR_RANGE)
    dilution = stats.Category("q", [-1, 1]) * (1 - 2 * stats.Observable("w", 0, 0.5))
    p = {name: stats.Parameter(name, *values[1:]) for name, values in PARAMETERS[workload].items()}
    cos, sin = (dilution * p["c"], dilution * p["s"]) if workload == "cp" else (dilution, 0.0)
    acceptance = compute_acceptance(t) if workload == "mixing" else 1.0
    model: stats.Shape
    if is_general:
        phase = p["dm"] * t
        rate = stats.exp(-t / p["tau"]) * (1 + cos * stats.cos(phase) + sin * stats.sin(phase))
        resolution = stats.Gaussian(t, 0, error)
        model = stats.Convolution(stats.Formula(t, rate), resolution, support=(0, np.inf))
        if workload == "mixing":
            model = stats.Product([model, stats.Formula(t, acceptance)])
    else:
        model = stats.OscillatingDecay(
            t, p["tau"], p["dm"], cos=cos, sin=sin, sigmas=[error], acceptance=acceptance
        )
    return model


def fit_femtobarn(events: Events, get_model: Callable[[], Any]) -> Estimates:
    """Fit the model that `get_model` returns. A model is compiled in its first fit."""
    from femtobarn import stats

    result = stats.fit(get_model(), events, device="cpu")
    assert result.valid, result
    return {name: (value, result.errors[name]) for name, value in result.values.items()}


def make_nll(workload: str, events: Events, xp: Any, special: Any) -> Callable[[Any], Any]:
    """Return the NLL in closed form. A norm with an acceptance is interpolated in the width."""
    lower, upper = RANGES[workload]
    t, error = events["t"], events["error"]
    dilution = events["q"] * (1 - 2 * events["w"])
    nodes, weights = np.polynomial.legendre.leggauss(200)
    times = lower + (upper - lower) * (1 + nodes) / 2
    weights = weights * compute_acceptance(times) * (upper - lower) / 2
    unit_widths = np.polynomial.chebyshev.chebpts1(8)
    widths = np.interp(unit_widths, (-1, 1), ERROR_RANGE)[:, None]
    interpolation = np.polynomial.chebyshev.chebvander(
        np.interp(error, ERROR_RANGE, (-1, 1)), 7
    ) @ np.linalg.inv(np.polynomial.chebyshev.chebvander(unit_widths, 7))

    def smear_real(rate: Any, x: Any, sigma: Any) -> Any:
        tail = special.erfc((rate * sigma - x / sigma) / 2**0.5)
        return 0.5 * xp.exp(rate * (0.5 * rate * sigma**2 - x)) * tail

    def smear_complex(rate: Any, x: Any, sigma: Any) -> Any:
        v = (rate * sigma - x / sigma) / 2**0.5
        sign = xp.where(v.real < 0, -1.0, 1.0)
        edge = 0.5 * sign * xp.exp(-0.5 * (x / sigma) ** 2) * special.wofz(1j * sign * v)
        return edge + xp.where(v.real < 0, xp.exp(rate * (0.5 * rate * sigma**2 - x)), 0)

    def compute_nll(values: Any) -> Any:
        rate, complex_rate = 1 / values[0], 1 / values[0] - 1j * values[1]
        coefficient = values[2] - 1j * values[3] if workload == "cp" else 1
        if workload == "mixing":
            even = interpolation @ (smear_real(rate, times, widths) @ weights)
            odd = interpolation @ (smear_complex(complex_rate, times, widths) @ weights).real
        else:  # both ends of the range are far from 0
            even, odd = (
                (1 - xp.exp(r * (0.5 * r * error**2 - upper))) / r for r in (rate, complex_rate)
            )
        oscillation = (coefficient * smear_complex(complex_rate, t, error)).real
        norm = even + dilution * (coefficient * odd).real
        return -xp.log((smear_real(rate, t, error) + dilution * oscillation) / norm).sum()

    return compute_nll


def run_minuit(workload: str, nll: Any, gradient: Any = None, hessian: Any = None) -> Estimates:
    """Minimise with Migrad, and take the errors from `hessian` or else from Hesse."""
    from iminuit import Minuit

    parameters = PARAMETERS[workload]
    minuit = Minuit(nll, [values[1] for values in parameters.values()], grad=gradient)
    minuit.errordef, minuit.errors = 0.5, [0.01] * len(parameters)
    minuit.limits = [values[2:] for values in parameters.values()]
    minuit.strategy = 1 if hessian is None else 0
    minuit.migrad()
    values = np.array(minuit.values)
    covariance = minuit.covariance if hessian is None else np.linalg.inv(hessian(values))
    estimates = zip(values, np.diag(covariance) ** 0.5, strict=True)
    return dict(zip(parameters, estimates, strict=True))


def fit_iminuit(workload: str, events: Events) -> Estimates:
    """Fit with NumPy and SciPy."""
    import scipy.special

    return run_minuit(workload, make_nll(workload, events, np, scipy.special))


def prepare_jax(workload: str, events: Events) -> Callable[[], Estimates]:
    """Return a fit with the exact gradient and Hessian, which its first call compiles."""
    import jax
    import jax.scipy.special

    jax.config.update("jax_enable_x64", True)
    nll = make_nll(workload, events, jax.numpy, jax.scipy.special)
    functions = jax.jit(nll), jax.jit(jax.grad(nll)), jax.jit(jax.hessian(nll))
    return functools.partial(run_minuit, workload, *functions)


def fit_roofit(events: Events) -> Estimates:
    """Fit the workload "cp" with RooBDecay."""
    import ROOT

    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
    workspace = ROOT.RooWorkspace()
    ranges = {"t": RANGES["cp"], "q": (-1, 1), "w": (0, 0.5), "error": ERROR_RANGE}
    for name, values in (ranges | {k: v[1:] for k, v in PARAMETERS["cp"].items()}).items():
        workspace.factory(f"{name}{list(values)}")
    workspace.factory(
        "BDecay::model(t, tau, 0, 1, 0, expr::fc('c*q*(1-2*w)', c, q, w), "
        "expr::fs('s*q*(1-2*w)', s, q, w), dm, GaussModel::r(t, 0, error), SingleSided)"
    )
    data = ROOT.RooDataSet.from_numpy(events, [workspace[name] for name in ranges])
    conditions = ROOT.RooArgSet([workspace[name] for name in ("q", "w", "error")])
    workspace["model"].fitTo(data, ConditionalObservables=conditions, PrintLevel=-1)
    return {
        name: (workspace[name].getVal(), workspace[name].getError()) for name in PARAMETERS["cp"]
    }


def measure_fit(fit: Callable[[], Estimates], repeats: int) -> tuple[float, Estimates]:
    """Return the least CPU time of `repeats` calls, and the estimates."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        estimates = fit()
        seconds.append(time.process_time() - start)
    return min(seconds), estimates


def measure_roofit(interpreter: str, events: Events) -> tuple[float, Estimates]:
    """Run `fit_roofit` in another interpreter."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "events.npz"
        np.savez(path, **events)
        output = subprocess.check_output(
            [interpreter, __file__, "--roofit-events", path], text=True
        )
    seconds, estimates = json.loads(output.splitlines()[-1])
    return seconds, estimates


def main() -> None:
    """Print the time of each program, and the largest difference of its estimates from ours."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=20_000)
    parser.add_argument(
        "--peers", nargs="*", choices=["iminuit", "jax"], default=["iminuit", "jax"]
    )
    parser.add_argument("--root-python")
    parser.add_argument("--roofit-events", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.roofit_events:
        fit_roofit({name: column[:50] for name, column in np.load(arguments.roofit_events).items()})
        fit = functools.partial(fit_roofit, dict(np.load(arguments.roofit_events)))
        json.dump(measure_fit(fit, 1), sys.stdout)
        return
    for workload in PARAMETERS:
        events = generate_events(workload, arguments.events)
        make_decay = functools.partial(make_model, workload, False)
        builders: dict[str, Callable[[], Any]] = {
            "OscillatingDecay": make_decay,
            "compiled already": functools.cache(make_decay),
            "Convolution": functools.partial(make_model, workload, True),
        }
        results = {
            name: measure_fit(functools.partial(fit_femtobarn, events, get_model), 5)
            for name, get_model in builders.items()
        }
        if "iminuit" in arguments.peers:
            results["iminuit"] = measure_fit(functools.partial(fit_iminuit, workload, events), 2)
        if "jax" in arguments.peers:
            results["JAX"] = measure_fit(prepare_jax(workload, events), 3)
        if arguments.root_python and workload == "cp":
            results["RooBDecay"] = measure_roofit(arguments.root_python, events)
        reference_seconds, reference = results["OscillatingDecay"]
        for name, (seconds, estimates) in results.items():
            shift = max(
                abs(estimates[k][0] - value) / error for k, (value, error) in reference.items()
            )
            change = max(abs(estimates[k][1] / error - 1) for k, (_, error) in reference.items())
            ratio = seconds / reference_seconds
            print(
                f"{workload:7} {name:17} {1e3 * seconds:9.1f} ms {ratio:7.1f} x"
                f"   values within {shift:.3f} errors, errors within {change:.1%}"
            )


if __name__ == "__main__":
    main()
