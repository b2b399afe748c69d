"""Time every feature and tutorial at two sizes, and rank them by their ratio to the fastest peer.

    python benchmarks/fit_peers/sweep.py [--python PEERS_PYTHON] [--device cuda] [PATTERN ...]

PEERS_PYTHON must import ROOT and iminuit. Without it, the features are ranked by their own time.
A PATTERN is a regular expression for the names. The CPU runs one thread. Features that
`femtobarn fit --model` can name are timed through that command too.

"first" is the time of the first call, which compiles the model unless an earlier row has done so.
"differs by" is the largest difference from the peer's numbers: in standard deviations for a fit,
and otherwise on the scales in calls.py.
"""

import argparse
import contextlib
import io
import json
import math
import pickle
import re
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from calls import CALLS, Answers, Feature, Job, generate_events
from features import FEATURES
from task import measure_min_time
from tutorials import TUTORIALS

import femtobarn
from femtobarn import cli, stats

# These calls do not read the events, so they are timed at the first size only.
CALLS_WITHOUT_EVENTS = ("integral", "marginal", "write_hs3", "read_hs3")


def time_command(feature: Feature, file: Path, device: str) -> float:
    """Return the seconds of the command, without those of starting Python."""
    command_line = [
        "fit",
        str(file),
        "--column",
        "x",
        "--range",
        "1",
        "10",
        "--model",
        feature.text,
    ]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return measure_min_time(partial(cli.main, [*command_line, "--device", device]), 0.02)[0]


def make_task(name: str, job: Job, timeout: int) -> dict[str, Any]:
    """Return a job as plain data, for the peers."""
    feature, model = job.feature, job.model
    parameters = [p for shape in (model, *feature.alternatives) for p in shape.parameters]
    return {
        "name": name,
        "call": feature.call,
        "factory": feature.roofit,
        "poi": feature.poi,
        "observables": {x.name: (x.lower, x.upper) for x in model.observables},
        "conditions": {x.name: (x.lower, x.upper) for x in model.conditions},
        "parameters": {p.name: (p.start, p.lower, p.upper) for p in parameters},
        "histograms": {
            key: (np.array(value.counts, float), {k: (v[0], v[-1]) for k, v in value.edges.items()})
            for key, value in feature.histograms.items()
            if re.search(rf"\b{key}\b", feature.roofit)
        },
        "columns": job.data,
        "directory": str(job.directory),
        "timeout": timeout,
    }


def run_peers(process: subprocess.Popen[str], task: dict[str, Any]) -> dict[str, Any]:
    """Return the seconds and the answers of each peer that has the call, by its name."""
    assert process.stdin
    assert process.stdout
    path = Path(task["directory"], "task.pickle")
    path.write_bytes(pickle.dumps(task))
    print(path, file=process.stdin, flush=True)
    return dict(next(json.loads(line[7:]) for line in process.stdout if line.startswith("result ")))


def compare_with_peers(
    seconds: float, answers: Answers, peers: dict[str, Any]
) -> tuple[float, str]:
    """Return the ratio to the fastest peer, which is infinite past its timeout, and its text."""
    if not peers:
        return math.inf, ""
    fastest = min(peers, key=lambda peer: peers[peer][0])
    ratio = peers[fastest][0] / seconds
    text = f" | {fastest:7} {1e3 * peers[fastest][0]:9.2f} ms, {ratio:7.1f} x"
    differences = [
        abs(value - answers[key][0]) / answers[key][1]
        for _, values in peers.values()
        for key, value in values.items()
        if key in answers
    ]
    return ratio, text + (f", differs by {np.max(differences):.2f}" if differences else "")


def compare_minima(result: Any, peers: dict[str, Any]) -> str:
    """Return a note on each peer whose fitted values have another NLL than the fit's minimum."""
    text = ""
    for peer, (_, values) in peers.items():
        if (
            isinstance(result, stats.Result)
            and result.likelihood
            and set(values) == set(result.names)
        ):
            rise = result.likelihood(values) - result.nll
            text += f", {peer}'s NLL is {rise:+.2f}" if abs(rise) > 0.05 else ""
    return text


def parse_arguments() -> argparse.Namespace:
    """Return the command line's options."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--python")
    parser.add_argument("--sizes", nargs="+", type=int, default=[300, 30_000])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--timeout", type=int, default=30, help="for a peer, in CPU seconds")
    parser.add_argument("--cache", type=Path, help="a JSON file of earlier results of the peers")
    return parser.parse_args()


def main() -> None:
    """Print a row for each feature and size, and then the worst again."""
    arguments = parse_arguments()
    device, cache_path = arguments.device, arguments.cache
    clock = time.process_time if device.startswith("cpu") else time.perf_counter
    if device.startswith("cpu"):
        femtobarn.set_thread_count(1)
    cache = json.loads(cache_path.read_text()) if cache_path and cache_path.exists() else {}
    cases = [
        (name, feature, size)
        for name, feature in (FEATURES | TUTORIALS).items()
        if any(re.search(pattern, name) for pattern in arguments.patterns)
        for size in arguments.sizes[: 1 if feature.call in CALLS_WITHOUT_EVENTS else None]
    ]
    rows = []
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if arguments.python:
            command = [arguments.python, str(Path(__file__).with_name("sweep_peers.py"))]
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
        for name, feature, size in cases:
            row = f"{name:42}{size:7}"
            try:
                job = Job(feature, feature.model, generate_events(feature, size), device, directory)
                call = CALLS[feature.call](job)
                seconds, result = measure_min_time(call.run, 0.02, clock, repeat_below=0)
                first_seconds = seconds
                if seconds < 0.3:
                    seconds, result = measure_min_time(call.run, 0.02, clock)
            except femtobarn.Error as error:
                print(row, "FAILED:", error, flush=True)
                continue
            key = f"{name}, {size}"
            if arguments.python and key not in cache:
                cache[key] = run_peers(process, make_task(name, job, arguments.timeout))
                if cache_path:
                    cache_path.write_text(json.dumps(cache))
            ratio, text = compare_with_peers(seconds, call.get_answers(result), cache.get(key, {}))
            row += f"{1e3 * seconds:10.3f} ms (first {1e3 * first_seconds:7.2f}){text}"
            row += compare_minima(result, cache.get(key, {}))
            if feature.text:
                np.savez(file := directory / "events.npz", **job.data)
                row += f" | command {1e3 * time_command(feature, file, device):.1f} ms"
            row += "" if np.mean(getattr(result, "valid", True)) > 0.95 else " | NOT VALID"
            print(row, flush=True)
            rows.append((ratio, -seconds, row))
    print("\nThe worst:", *(row for _, _, row in sorted(rows)[:10]), sep="\n")


if __name__ == "__main__":
    main()
