"""Time fits, limits, impacts and toys of pyhf workspaces on one CPU thread, beside the peers.

    python benchmarks/templates.py WORKSPACE.json.gz ... [--jobs fit,cls,limit,impacts,toys]
        [--peer-script SCRIPT [--peer-python PYTHON] [--peers nextstat,pyhf]]

Times are CPU seconds: the least of the repeats that fit into --seconds. Reading and model building
are timed apart. The limit, CLs and impacts include the first fit, as the peers' do.

SCRIPT is run as `PYTHON SCRIPT PEER WORKSPACE --jobs JOBS --seconds SECONDS`, and prints a line of
JSON for each job, with the keys "job" and "seconds".
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

from femtobarn import stats

TOY_COUNT = 1000
MAX_REPEATS = 200


def measure_min_time(job: Callable[[], Any], seconds: float) -> tuple[float, Any]:
    """Return the least CPU time of `job`, and its result."""
    times: list[float] = []
    result = None
    while not times or (sum(times) + times[-1] < seconds and len(times) < MAX_REPEATS):
        start = time.process_time()
        result = job()
        times.append(time.process_time() - start)
    return min(times), result


def make_jobs(workspace: stats.Workspace) -> dict[str, Callable[[], str]]:
    """Return the jobs by name. Each returns a summary of its result."""
    poi = workspace.poi or sys.exit("the workspace has no parameter of interest")

    def run_fit() -> stats.Result:
        return stats.fit(workspace.model, workspace.data, device="cpu")

    def summarize_fit() -> str:
        result = run_fit()
        estimate = f"{result.values[poi]:.5f} +- {result.errors[poi]:.5f}"
        return f"valid {result.valid}, 2 NLL {2 * result.nll:.5f}, POI {estimate}"

    def summarize_cls() -> str:
        answer = stats.compute_cls(run_fit(), poi, 1.0)
        return f"valid {answer.valid}, CLs {answer.observed:.5g}"

    def summarize_limit() -> str:
        answer = stats.compute_upper_limit(run_fit(), poi)
        return f"valid {answer.valid}, limit {answer.observed:.5g}, {answer.fit_count} fits"

    def summarize_impacts() -> str:
        answer = stats.compute_impacts(run_fit(), poi, prefit=False)
        return f"valid {answer.valid}, {answer.fit_count} fits"

    def summarize_toys() -> str:
        truth = run_fit().values
        study = stats.toys(workspace.model, truth, n_toys=TOY_COUNT, seed=1, device="cpu")
        return f"{study.valid.sum()} of {TOY_COUNT} valid, spread {study.values[poi].std():.4f}"

    return {
        "fit": summarize_fit,
        "cls": summarize_cls,
        "limit": summarize_limit,
        "impacts": summarize_impacts,
        "toys": summarize_toys,
    }


def time_peer(options: argparse.Namespace, peer: str, path: Path) -> dict[str, float]:
    """Return the seconds of each job that the peer has completed."""
    command = [options.peer_python, options.peer_script, peer, path, "--jobs", options.jobs]
    output = subprocess.check_output([*command, "--seconds", str(options.seconds)], text=True)
    print(output, end="", file=sys.stderr)
    lines = [json.loads(line) for line in output.splitlines()]
    return {line["job"]: line["seconds"] for line in lines if "seconds" in line}


def time_workspace(options: argparse.Namespace, path: Path) -> None:
    """Print a line for each job."""
    seconds, workspace = measure_min_time(lambda: stats.read_pyhf(path), 0)
    print(f"{path.name}: {workspace.model}, read in {seconds:.3f} s", flush=True)
    peers = options.peers.split(",") if options.peer_script else []
    peer_times = {peer: time_peer(options, peer, path) for peer in peers}
    jobs = make_jobs(workspace)
    for name in options.jobs.split(","):
        seconds, summary = measure_min_time(jobs[name], options.seconds)
        comparisons = [
            f"{peer} {times[name]:.3g} s, {times[name] / seconds:.0f} times as long"
            for peer, times in peer_times.items()
            if name in times
        ]
        print(f"  {name:8}{seconds:10.5f} s  " + "; ".join([summary, *comparisons]), flush=True)
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"  peak memory of the process so far: {peak_megabytes:.0f} MB")


def main() -> None:
    """Parse the arguments and time each workspace."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workspaces", nargs="+", type=Path)
    parser.add_argument("--jobs", default="fit,cls,limit,impacts,toys")
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--peer-script")
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--peers", default="nextstat,pyhf")
    options = parser.parse_args()
    for path in options.workspaces:
        time_workspace(options, path)


if __name__ == "__main__":
    main()
