"""Grow, split and the 25 standard moments, on simulated events in the built-in geometry."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtobarn import calo, devices, to_device, to_numpy
from femtobarn.bench.timing import BenchmarkResult, measure_min_time
from femtobarn.sim.calorimeter import simulate


@dataclass(frozen=True)
class Workload:
    """A kind of event, and the figures of ATLAS's code for it."""

    name: str
    particle_count: int
    athena_ms: float
    gpu_one_event_ms: float
    gpu_resident_rate: float
    gpu_host_rate: float


WORKLOADS = (
    Workload("mid", 540, 26.2, 0.57, 2350, 1250),
    Workload("heavy", 1750, 141, 0.93, 1280, 1070),
)


def simulate_events(
    geometry: calo.Geometry, particle_count: int, n_events: int
) -> NDArray[np.float32]:
    """Return distinct events of noise and showers of 2.5 GeV mean ET, a fifth of them hadronic."""
    random = np.random.default_rng(particle_count)
    size = particle_count * n_events
    eta = random.uniform(-3.6, 3.6, size)
    return simulate(
        geometry,
        np.arange(n_events + 1) * particle_count,
        random.gamma(2, 1.25, size) * np.cosh(eta),
        eta,
        random.uniform(-np.pi, np.pi, size),
        hadron=random.random(size) < 0.2,
        seed=particle_count,
    )


def check_clusters(
    geometry: calo.Geometry, energy: NDArray[np.float32], clusters: Any
) -> tuple[str, bool]:
    """Check the last event against its cells, and against the CPU's lowest instruction set."""
    offsets = to_numpy(clusters.cell_offsets)
    first_cluster = to_numpy(clusters.event_offsets)[-2]
    cells, weights = (
        to_numpy(a)[offsets[first_cluster] :] for a in (clusters.cells, clusters.weights)
    )
    energy_sums = np.add.reduceat(
        weights * energy[-1, cells].astype(float),
        offsets[first_cluster:-1] - offsets[first_cluster],
    )
    weight_sums = np.bincount(cells, weights, geometry.n_cells)
    is_seed = np.abs(energy[-1]) > 4.001 * geometry.cells["noise"]
    reference = calo.cluster(geometry, energy[-1], device=devices()[0])
    correct = (
        np.array_equal(cells, reference.cells)
        and all(
            np.allclose(to_numpy(clusters[m])[first_cluster:], reference[m], 1e-4, 1e-3)
            for m in reference
        )
        and np.allclose(energy_sums, reference["energy"], 1e-5, 1e-2)
        and np.allclose(weight_sums[cells], 1)
        and np.allclose(weight_sums[is_seed], 1)
    )
    return (
        f"{is_seed.sum()} seeds, {np.count_nonzero(weight_sums)} cells, "
        f"{len(energy_sums)} clusters",
        correct,
    )


def run_benchmarks(device: str, quick: bool) -> Iterator[BenchmarkResult]:
    """Yield the CPU's time for an event, or the GPU's rates and its time for one event."""
    geometry = calo.atlas_geometry()
    for workload in WORKLOADS[: 1 if quick else None]:
        yield from _measure_workload(geometry, workload, device, quick)


def _measure_workload(
    geometry: calo.Geometry, workload: Workload, device: str, quick: bool
) -> Iterator[BenchmarkResult]:
    on_cpu = device.startswith("cpu")
    n_events = 4 if quick else 64 if on_cpu else 512
    energy = simulate_events(geometry, workload.particle_count, n_events)

    def measure_batch(name: str, batch: Any, unit: str, baseline: float) -> BenchmarkResult:
        call = partial(calo.cluster, geometry, batch, device=device)
        seconds, clusters = measure_min_time(call, device, min_duration=0.05 if quick else 1)
        answer, correct = check_clusters(geometry, energy[: len(batch)], clusters)
        return BenchmarkResult(
            workload=f"{workload.name} {name}",
            device=device,
            measured=1e3 * seconds / len(batch) if unit == "ms" else len(batch) / seconds,
            unit=unit,
            peer="Athena" if on_cpu else "CaloRecGPU",
            baseline=baseline,
            answer=answer,
            correct=correct,
        )

    if on_cpu:
        yield measure_batch("event", energy, "ms", workload.athena_ms)
        return
    yield measure_batch(
        "events, resident", to_device(energy, device), "events/s", workload.gpu_resident_rate
    )
    yield measure_batch("events, host to host", energy, "events/s", workload.gpu_host_rate)
    yield measure_batch(
        "event, resident", to_device(energy[:1], device), "ms", workload.gpu_one_event_ms
    )
