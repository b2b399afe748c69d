"""Time toy fits of the published workspaces, with errors and under two hypotheses.

    python benchmarks/template_toys.py DIRECTORY [--device cuda] [--toys 100000] [NAME ...]

DIRECTORY holds NAME.json.gz. The toys are drawn at the fit to the observed data. Set
OMP_NUM_THREADS to choose the number of CPU threads.
"""

import argparse
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import femtobarn
from femtobarn import stats
from femtobarn.stats.toy_runner import make_toy_runner

WORKSPACES = ["sbottom", "four_top", "single_top", "vh_ww"]


def measure_seconds(call: Callable[[], Any], repeat_count: int) -> tuple[float, Any]:
    """Return the shortest wall time of `call`, and its result."""
    times = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def benchmark_workspace(path: Path, device: str, toy_count: int, repeat_count: int) -> None:
    """Print the times of one workspace."""
    workspace = stats.read_pyhf(path)
    likelihood = stats.Likelihood(workspace.model, workspace.data)
    truth = dict(stats.fit(likelihood).values)
    run_study = functools.partial(stats.toys, likelihood, truth, seed=1, device=device)
    run_study(n_toys=1)
    seconds, study = measure_seconds(lambda: run_study(n_toys=toy_count), repeat_count)
    poi = workspace.poi
    request: Any = (truth, 1, [({poi: (0, float("inf"))}, {}), ({poi: (1, 1)}, {})], [poi])
    runner = make_toy_runner(likelihood, device, None)
    test_seconds, _ = measure_seconds(lambda: runner.run(request, 0, toy_count), repeat_count)
    print(
        f"{path.name.split('.')[0]:11} {study.device:11} {femtobarn.thread_count():3} threads "
        f"{toy_count:7} toys: with errors {seconds:7.3f} s ({study.valid.mean():.2%} valid), "
        f"two hypotheses {test_seconds:7.3f} s",
        flush=True,
    )


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("names", nargs="*", default=WORKSPACES)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--toys", type=int, default=1000)
    parser.add_argument("--repeat", type=int, default=1)
    arguments = parser.parse_intermixed_args()
    for name in arguments.names:
        path = arguments.directory / f"{name}.json.gz"
        benchmark_workspace(path, arguments.device, arguments.toys, arguments.repeat)


if __name__ == "__main__":
    main()
