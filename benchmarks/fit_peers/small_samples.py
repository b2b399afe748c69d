"""Time F1, F2 and F3 beside JAX on many small samples, on one CPU thread.

    python benchmarks/fit_peers/small_samples.py [F1 F2 F3] [--events 1e4] [--samples 20]

The two fitters alternate on each sample, and each time is the least CPU time of the repeats. JAX's
time excludes its compilation. "first" is the fit of a new model, which includes its derivatives.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import jax
import numpy as np
from with_jax import prepare_call

import femtobarn
from femtobarn import stats
from femtobarn.bench.stats import WORKLOADS


def measure_time(call: Callable[[], Any]) -> float:
    """Return the CPU time of one call, in ms."""
    start = time.process_time()
    call()
    return 1e3 * (time.process_time() - start)


def time_sample(name: str, event_count: int, seed: int, repeat_count: int) -> list[float]:
    """Return the times of femtobarn, of its first fit and of JAX, and JAX's offset in sigma."""
    model, truth = WORKLOADS[name](event_count)
    data = model.generate(event_count, truth, seed=seed, device="cpu")
    parameters = {p.name: (p.start, p.lower, p.upper) for p in model.parameters}
    run_peer: Callable[[], dict[str, float]] = prepare_call(name, parameters, truth, data)
    run_fit = partial(stats.fit, data=data, device="cpu")
    result, peer_values = run_fit(model), run_peer()
    peer_nll = stats.Likelihood(model, data, device="cpu")(peer_values)
    if not result.valid or result.nll > peer_nll + 1e-3:
        sys.exit(f"{name} with seed {seed}: the fit is invalid, or above JAX's minimum\n{result}")
    offset = max(abs(v - result.values[k]) / result.errors[k] for k, v in peer_values.items())
    times = [
        [
            min(measure_time(partial(run_fit, model)) for _ in range(5)),
            measure_time(partial(run_fit, WORKLOADS[name](event_count).model)),
            min(measure_time(run_peer) for _ in range(2)),
        ]
        for _ in range(repeat_count)
    ]
    return [*np.min(times, axis=0), offset]


def main() -> None:
    """Print a row for each workload."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--events", type=float, default=1e4)
    parser.add_argument("--samples", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    femtobarn.set_thread_count(1)
    with tempfile.TemporaryDirectory() as cache_directory:
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_compilation_cache_dir", cache_directory)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        for name in options.workloads:
            rows = [
                time_sample(name, int(options.events), seed, options.repeats)
                for seed in range(1, options.samples + 1)
            ]
            times, first_times, peer_times, offsets = np.transpose(rows)
            lowest, median, highest = np.percentile(peer_times / times, [0, 50, 100])
            print(
                f"{name}: mean {times.mean():.2f} ms, first {first_times.mean():.2f} ms, "
                f"JAX {peer_times.mean():.1f} ms; ratio of the means "
                f"{peer_times.mean() / times.mean():.1f}, by sample {lowest:.1f} to {highest:.1f}, "
                f"median {median:.1f}; JAX's median offset {np.median(offsets):.3f} sigma",
                flush=True,
            )


if __name__ == "__main__":
    main()
