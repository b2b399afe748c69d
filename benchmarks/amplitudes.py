"""Time amplitude fits with their errors and normalisation integrals, beside a peer.

    python benchmarks/amplitudes.py [WORKLOAD:EVENTS ...] [--device cuda] [--threads N]
        [--peer-script SCRIPT [--peer-python PYTHON]]

A WORKLOAD is a name in amplitude_models.py, or the path of a JSON model, as in A1:1e5 or
lc2ppik.json:1e5. Each repeat builds a new model, so "fit" includes all integrals; "refit" is a
second fit of that model, and "pass" one Hessian. These times are the least of the repeats: CPU time
on one thread, and otherwise wall time. "first" is the fit of the first repeat, which also derives
the derivatives and compiles a GPU's kernels. The data are resident on the device.

SCRIPT is run as `PYTHON SCRIPT WORKLOAD:EVENTS` for A1, A2 and A3. It reads the same events from
the directory $AMPLITUDE_CACHE, and its last line of output has the milliseconds of its fit in the
seventh column.
"""

import argparse
import functools
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from amplitude_models import WORKLOADS, Workload, make_file_fit

import femtobarn
from femtobarn import stats

# The columns and the name of the peer's file of events, by workload.
PEER_SAMPLES = {
    "A1": (["s12", "s13"], "A1"),
    "A2": (["s12", "s13"], "A1"),
    "A3": (["s12", "s13", "t", "time_error"], "A3"),
}


def generate_events(workload: Workload, event_count: int, device: str) -> dict[str, Any]:
    """Return events at the true values, on the host."""
    conditions = None
    if workload.time_error_range:
        errors = np.random.default_rng(1).uniform(*workload.time_error_range, event_count)
        conditions = {"time_error": errors}
    events = workload.model.generate(
        event_count, workload.truth, seed=1, conditions=conditions, device=device
    )
    return {name: np.asarray(femtobarn.to_device(column, "cpu")) for name, column in events.items()}


def time_peer(options: argparse.Namespace, name: str, events: dict[str, Any]) -> float:
    """Return the seconds of the peer's fit of `events`."""
    columns, stem = PEER_SAMPLES[name]
    event_count = len(events["s12"])
    with tempfile.TemporaryDirectory() as directory:
        np.save(Path(directory) / f"{stem}_{event_count}_1.npy", [events[x] for x in columns])
        environment = {**os.environ, "AMPLITUDE_CACHE": directory}
        environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        if options.device.startswith("cpu"):
            environment["JAX_PLATFORMS"] = "cpu"
        command = [options.peer_python, options.peer_script, f"{name}:{event_count}"]
        output = subprocess.check_output(command, text=True, env=environment)
    print(output, end="", file=sys.stderr)
    return float(output.splitlines()[-1].split()[6]) / 1e3


def time_workload(options: argparse.Namespace, job: str) -> None:
    """Print one line of times."""
    name, _, count = job.rpartition(":")
    make_workload = WORKLOADS.get(name, functools.partial(make_file_fit, Path(name)))
    host_events = generate_events(make_workload(), int(float(count)), options.device)
    events = {x: femtobarn.to_device(column, options.device) for x, column in host_events.items()}
    is_serial = options.device.startswith("cpu") and options.threads == 1
    clock = time.process_time if is_serial else time.perf_counter
    times: dict[str, list[float]] = {"model": [], "fit": [], "refit": [], "pass": []}

    def record_time(stage: str, call: Callable[..., Any], *arguments: Any) -> Any:
        start = clock()
        value = call(*arguments)
        times[stage].append(clock() - start)
        return value

    run_fit = functools.partial(stats.fit, data=events, device=options.device)
    min_repeats = 1 if options.device.startswith("cpu") else 3
    while len(times["fit"]) < min_repeats or sum(map(sum, times.values())) < options.seconds:
        workload = record_time("model", make_workload)
        record_time("fit", run_fit, workload.model)
        result = record_time("refit", run_fit, workload.model)
        likelihood = result.likelihood
        record_time("pass", likelihood.hess, likelihood.start)
    pulls = [
        (result.values[x.name] - workload.truth.get(x.name, x.start)) / result.errors[x.name]
        for x in likelihood.parameters
    ]
    line = f"{Path(name).name[:12]:12}{result.events:9}{len(pulls):5}"
    line += f"{1e3 * times['fit'][0]:10.2f}"
    line += "".join(f"{1e3 * min(seconds):10.2f}" for seconds in times.values())
    line += f"{result.evaluations:7}{result.valid!s:>7}{max(map(abs, pulls)):6.1f}"
    line += f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:9.0f}"
    if options.peer_script and name in PEER_SAMPLES:
        peer_seconds = time_peer(options, name, host_events)
        line += f"{1e3 * peer_seconds:10.1f}{peer_seconds / min(times['fit']):7.1f}"
    print(line, flush=True)


def main() -> None:
    """Parse the arguments and time each workload."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", default=["A1:1e5", "A2:1e5", "A3:1e5"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1, help="the time for repeats of each job")
    parser.add_argument("--peer-script")
    parser.add_argument("--peer-python", default=sys.executable)
    options = parser.parse_args()
    femtobarn.set_thread_count(options.threads)
    print(
        "workload       events free  first_ms  model_ms    fit_ms  refit_ms   pass_ms  calls  valid"
        "  pull  peak_MB   peer_ms  ratio"
    )
    for job in options.jobs:
        time_workload(options, job)


if __name__ == "__main__":
    main()
