"""How a workload is timed and reported."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import femtobarn

Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True)
class BenchmarkResult:
    """One measurement, with the answer that the timed call gave."""

    workload: str
    device: str
    measured: float
    unit: str  # a rate, of which more is better, ends in "/s"; anything else is a time
    peer: str = ""
    baseline: float | None = None  # the peer's stated figure in the same unit, if there is one
    answer: str  # what was checked, in a few words with a figure
    correct: bool

    @property
    def ratio(self) -> float | None:
        """How many times faster than the peer; None without a peer, or if the answer is wrong."""
        if self.baseline is None or not self.correct:
            return None
        is_rate = self.unit.endswith("/s")
        return self.measured / self.baseline if is_rate else self.baseline / self.measured


def measure_min_time(
    call: Callable[[], Result], device: str, *, min_duration: float = 1.0, min_repeats: int = 3
) -> tuple[float, Result]:
    """Return the shortest wall time of `call` in seconds, and its last result.

    After one warm-up, `call` is repeated at least `min_repeats` times and for at least
    `min_duration` seconds. Each timing waits for the GPU to finish.
    """
    result = call()
    femtobarn.synchronize(device)
    min_seconds, call_count = math.inf, 0
    deadline = time.perf_counter() + min_duration
    while call_count < min_repeats or time.perf_counter() < deadline:
        del result  # freeing it is not part of the next call
        start = time.perf_counter()
        result = call()
        femtobarn.synchronize(device)
        min_seconds = min(min_seconds, time.perf_counter() - start)
        call_count += 1
    return min_seconds, result
