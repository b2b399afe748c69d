"""The timing and the task format of compare.py, sweep.py and the peers' scripts."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

FELDMAN_COUSINS_TOYS = 100
INTEGRAL_MEANS = (5.2, 5.2 + 1e-9)  # used in turn, so that no value can be reused
KERNEL_GRID_SIZE = 25  # points along each axis
SCAN_POINT_COUNT = 21
TOY_SIZE = 300  # events


def count_bins(event_count: int) -> int:
    """Return the number of bins of a binned fit in the sweep."""
    return 45 if event_count < 10**4 else 450 if event_count < 10**5 else 4500


def measure_min_time(
    call: Callable[[], Any],
    seconds: float = 2,
    clock: Callable[[], float] = time.process_time,
    repeat_below: float = 15,
) -> tuple[float, Any]:
    """Return the minimum CPU time of repeated calls, and the last result.

    The first call may compile, so it is repeated for `seconds` if it took under `repeat_below` s.
    """
    times: list[float] = []
    while sum(times[1:]) < seconds and (len(times) != 1 or times[0] < repeat_below):
        start = clock()
        result = call()
        times.append(clock() - start)
    return min(times), result


def run_peer_task(prepare_call: Callable[..., Callable[[], dict[str, float]]]) -> None:
    """Time the fit that `prepare_call(name, parameters, truth, data)` returns."""
    directory = Path(sys.argv[1])
    fit = prepare_call(
        *json.loads((directory / "task.json").read_text()), dict(np.load(directory / "data.npz"))
    )
    print(json.dumps(measure_min_time(fit)))
