"""The track workloads T4 and T10: float32 in and out, with covariance and chi2."""

from collections.abc import Iterator

import numpy as np

import femtobarn
from femtobarn import tracks
from femtobarn.bench.timing import BenchmarkResult, measure_min_time
from femtobarn.sim import tracker

# Name, layers, method, and Patatrack's millions of tracks a second on one CPU thread and an H100.
_WORKLOADS = (
    ("T4 broken line", 4, "broken_line", 2.28, 1707),
    ("T4 Riemann", 4, "riemann", 0.52, 359),
    ("T10 broken line", 10, "broken_line", 0.36, 48),
)
_QUEUED_CALLS = 20


def _time_fit(
    hits: tracker.TrackerHits, method: str, device: str, is_resident: bool, seconds: float
) -> tuple[float, tracks.Tracks]:
    """Return the time of one fit, and its result. Resident fits are queued back to back."""
    arrays = [hits.position.astype(np.float32), hits.covariance.astype(np.float32), hits.offsets]
    position, covariance, offsets = (
        femtobarn.to_device(array, device if is_resident else "cpu") for array in arrays
    )
    call_count, stream = (_QUEUED_CALLS, 0) if is_resident else (1, None)
    first_result = tracks.fit(position, covariance, offsets, 3.8, method=method, device=device)
    workspace = tracks.Workspace()

    def call() -> tracks.Tracks:
        for _ in range(call_count):
            result = tracks.fit(
                position,
                covariance,
                offsets,
                3.8,
                method=method,
                device=device,
                workspace=workspace,
                stream=stream,
                out=first_result if is_resident or device.startswith("cpu") else None,
            )
        return result

    min_seconds, result = measure_min_time(call, device, min_duration=seconds)
    return min_seconds / call_count, result


def run_benchmarks(device: str, quick: bool) -> Iterator[BenchmarkResult]:
    """Time each workload, and check the width of its q/pT pulls."""
    is_gpu = device.startswith("cuda")
    track_count = 20_000 if quick else 1_000_000 if is_gpu else 200_000
    samples = {
        layer_count: tracker.particle_gun(
            tracker.Tracker.barrel(tracker.FULL_RADII[:layer_count]), track_count, seed=0
        )
        for layer_count in (4, 10)
    }
    runs: list[tuple[str, int, str, float | None, bool]] = [
        (name, layer_count, method, gpu_rate if is_gpu else cpu_rate, is_gpu)
        for name, layer_count, method, cpu_rate, gpu_rate in _WORKLOADS
    ]
    if is_gpu:
        runs.append(("T4 broken line, host to host", 4, "broken_line", None, False))
    for name, layer_count, method, baseline, is_resident in runs:
        seconds, result = _time_fit(
            samples[layer_count], method, device, is_resident, 0.05 if quick else 1.0
        )
        columns = result.to_dict()
        is_fitted = columns["status"] == 0
        error = (columns["q_over_pt"] - samples[layer_count].truth[:, 4])[is_fitted]
        width = float(np.std(error / np.sqrt(columns["covariance"][is_fitted, 14])))
        yield BenchmarkResult(
            workload=name,
            device=device,
            measured=track_count / seconds / 1e6,
            unit="M tracks/s",
            peer="Patatrack" if baseline else "",
            baseline=baseline,
            answer=f"q/pT pull width {width:.3f}",
            correct=bool(is_fitted.all()) and abs(width - 1) < 0.03,
        )
