"""Time femtobarn beside RooFit, iminuit and JAX on the same events, on one CPU thread.

    python benchmarks/fit_peers/compare.py [--python PEERS_PYTHON] [--peers roofit] [F1 S60 ...]

PEERS_PYTHON must import ROOT, iminuit, numba_stats, jax and scipy. Each peer gets a task as JSON
and the events as npz, and prints the least CPU time of its fit and errors, and its values.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from task import measure_min_time

import femtobarn
from femtobarn import stats
from femtobarn.bench.stats import WORKLOADS, Workload, make_f1
from femtobarn.stats import Exponential, Gaussian, Observable, Parameter, Sum


def make_simultaneous(event_count: int) -> Workload:
    """Return F1's shapes in 19 categories, extended, with 60 parameters."""
    x, mu = Observable("x", 5, 7), Parameter("mu", 5.3, 5, 6)
    sigmas = [Parameter(f"sigma{k}", 0.08, 0.005, 0.13) for k in range(2)]
    events_per_category = event_count / 19
    shapes = {}
    truth = {"mu": 5.28, "sigma0": 0.06, "sigma1": 0.05}
    for k in range(19):
        components = [
            Gaussian(x, mu, sigmas[k % 2]),
            Exponential(x, Parameter(f"lam{k}", -0.7, -10, 10)),
        ]
        yields = [
            Parameter(f"{name}{k}", events_per_category / 2, 0, 2 * events_per_category)
            for name in ("ns", "nb")
        ]
        shapes[k] = Sum(components, yields=yields)
        truth |= {
            f"lam{k}": -1,
            f"ns{k}": 0.3 * events_per_category,
            f"nb{k}": 0.7 * events_per_category,
        }
    return Workload(stats.Simultaneous("k", shapes), truth)


def make_mass_and_time(_event_count: int) -> Workload:
    """Return F1's shapes, each times a decay in a second observable."""
    model, truth = make_f1()
    assert isinstance(model, Sum)
    t = Observable("t", 0, 10)
    slopes = Parameter("fast", -0.5, -10, 0), Parameter("slow", -1.5, -10, 0)
    components = [
        stats.Product([c, Exponential(t, s)]) for c, s in zip(model.components, slopes, strict=True)
    ]
    fractions = [Parameter("f", 0.4, 0, 1)]
    return Workload(Sum(components, fractions=fractions), truth | {"fast": -0.66, "slow": -2})


def make_oscillation(_event_count: int) -> Workload:
    """Return a user's formula."""
    parameters = Parameter("tau", 1.3, 0.1, 9), Parameter("a", 0.4, 0, 1), Parameter("w", 2.9, 1, 5)
    model = stats.Formula(Observable("x", 0, 10), "exp(-x/tau) * (1 + a*cos(w*x))", *parameters)
    return Workload(model, {"tau": 1.5, "a": 0.6, "w": 3})


MODELS = WORKLOADS | {
    "F4": make_f1,
    "S60": make_simultaneous,
    "2-D": make_mass_and_time,
    "binned": make_f1,
    "formula": make_oscillation,
}
RUNS = [(name, 10**power) for name in WORKLOADS for power in (4, 6)]
RUNS += [("F4", 1000), ("S60", 190_000), ("2-D", 10**5), ("binned", 10**6), ("formula", 10**5)]
PEERS = {"roofit": list(MODELS), "iminuit": [*WORKLOADS, "F4"], "jax": list(WORKLOADS)}


def time_femtobarn(
    name: str, event_count: int, directory: Path
) -> tuple[float, stats.Result | None]:
    """Time the fit, and leave the peers' task in `directory`."""
    model, truth = MODELS[name](event_count)
    data = model.generate(event_count, truth, seed=1)
    parameters = {p.name: (p.start, p.lower, p.upper) for p in model.parameters}
    (directory / "task.json").write_text(json.dumps([name, parameters, truth]))
    if name == "binned":
        data = dict(zip(("counts", "edges"), np.histogram(data["x"], 200, (5, 7)), strict=True))
    np.savez(directory / "data.npz", **data)
    if name == "F4":
        return measure_min_time(
            lambda: stats.toys(model, truth, n_events=event_count, device="cpu", seed=0)
        )[0], None
    fit_data = stats.Histogram(data["counts"], {"x": data["edges"]}) if name == "binned" else data
    return measure_min_time(lambda: stats.fit(model, fit_data, device="cpu"))


def time_peer(
    python: str, peer: str, directory: Path, result: stats.Result | None
) -> tuple[float, float]:
    """Return its time, and how far its values are from ours, in standard deviations."""
    command = [python, str(Path(__file__).with_name(f"with_{peer}.py")), str(directory)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    seconds, values = json.loads(output.splitlines()[-1])
    offsets = (
        [abs(v - result.values[k]) / result.errors[k] for k, v in values.items()] if result else [0]
    )
    return seconds, max(offsets)


def main() -> None:
    """Print a row for each workload."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(MODELS))
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=list(PEERS))
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    femtobarn.set_thread_count(1)
    for name, event_count in (run for run in RUNS if run[0] in arguments.workloads):
        with tempfile.TemporaryDirectory() as directory:
            seconds, result = time_femtobarn(name, event_count, Path(directory))
            row = f"{name:8}{event_count:8} events {1e3 * seconds:8.2f} ms"
            for peer in (peer for peer in arguments.peers if name in PEERS[peer]):
                peer_seconds, offset = time_peer(arguments.python, peer, Path(directory), result)
                row += f" | {peer} {1e3 * peer_seconds:.1f} ms, "
                row += f"{peer_seconds / seconds:.1f} x, {offset:.2f} sigma"
        print(row, flush=True)


if __name__ == "__main__":
    main()
