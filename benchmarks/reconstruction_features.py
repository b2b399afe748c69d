"""Times each feature of the tracks and the clustering from Python, and ranks them.

`features` prints the time of a tiny call, and of an item in a large one, also as a multiple of the
headline path's. On a GPU the input is resident. `scaling` prints how time and memory grow when the
job is ten times as large. The programs bench_tracks and bench_calo have the same from C++.
"""

import argparse
import multiprocessing
import pickle
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import pandas as pd

import femtobarn
from femtobarn import calo, sim, to_device, tracks
from femtobarn.bench.calo import simulate_events
from femtobarn.sim import tracker
from femtobarn.tracks.table import COVARIANCE_COLUMNS

#: The first is the headline path.
Calls = dict[str, Callable[[], Any]]


def make_track_calls(count: int, device: str) -> Calls:
    """Return the calls for `count` tracks of 10 hits."""
    barrel = tracker.Tracker.barrel()
    hits = tracker.particle_gun(barrel, count, seed=0)
    copy_to_device = partial(to_device, device=device)
    float64_arrays = [
        copy_to_device(hits.position),
        copy_to_device(hits.covariance),
        copy_to_device(hits.offsets),
    ]
    position, covariance, normals, thickness = (
        copy_to_device(a.astype(np.float32))
        for a in (hits.position, hits.covariance, hits.normals, hits.thickness)
    )
    fit: Callable[..., Any] = partial(
        tracks.fit, position, covariance, float64_arrays[2], field=3.8, device=device
    )
    strips = np.outer(np.arange(10 * count) % 10 > 3, [0, 0, 50]).astype(np.float32)
    options: dict[str, dict[str, Any]] = {
        "broken line": {},
        "Riemann": {"method": "riemann"},
        "pre-fit": {"method": "prefit"},
        "field of each track": {"field": copy_to_device(np.full(count, 3.8, np.float32))},
        "layers of each hit": {"material": tracks.ThinLayers(thickness, normals)},
        "medium": {"material": tracks.UniformMaterial(4500)},
        "beam spot": {"beam_spot": tracks.BeamSpot((0, 0, 0), (0.01, 0.01, 50))},
        "strips": {"strips": copy_to_device(strips)},
        "residuals": {"residuals": True},
        "outliers": {"outlier_chi2": 12},
    }
    calls: Calls = {name: partial(fit, **keywords) for name, keywords in options.items()}
    result, pairs = fit(), copy_to_device(np.random.default_rng(1).permutation(count))
    calls |= {
        "float64": partial(
            tracks.fit, float64_arrays[0], float64_arrays[1], float64_arrays[2], 3.8, device=device
        ),
        "momentum": partial(tracks.momentum, result),
        "convert": partial(tracks.convert, result, "cms"),
        "pair_mass": partial(tracks.pair_mass, result, copy_to_device(np.arange(count)), pairs),
        "global_covariance": partial(tracks.global_covariance, normals, position, 0.01, 0.02),
    }
    if device != "cpu":
        return calls
    columns = np.c_[hits.position, hits.covariance].T.copy()
    table = dict(zip(("x", "y", "z", *COVARIANCE_COLUMNS), columns, strict=True))
    table["track_id"] = np.arange(10 * count) // 10
    frame = pd.DataFrame(table)
    lists = ak.unflatten(ak.zip(table), 10)
    return calls | {
        "from a frame": partial(tracks.fit, frame, frame, hits.offsets, 3.8, device=device),
        "from lists": partial(tracks.fit, lists, lists, field=3.8, device=device),
        "group_hits": partial(tracks.group_hits, table),
        "group_hits, sigmas": partial(tracks.group_hits, table, sigma_u=0.01, sigma_v=0.02),
        "group_hits, shuffled": partial(tracks.group_hits, frame.sample(frac=1, random_state=1)),
        "to_pandas": result.to_pandas,
        "pickle": lambda: pickle.loads(pickle.dumps(result)),
        "simulation": partial(tracker.particle_gun, barrel, count),
        "z_events": partial(sim.z_events, count, pileup=1),
    }


def make_calo_calls(count: int, device: str) -> Calls:
    """Return the calls for `count` mid events; for 1, a quiet one in a small geometry."""
    geometry = calo.atlas_geometry() if count > 1 else calo.regular_geometry(3, 11, 13)
    host_energy = simulate_events(geometry, 540 if count > 1 else 4, count)
    copy_to_device = partial(to_device, device=device)
    energy = copy_to_device(host_energy)
    cluster: Callable[..., Any] = partial(calo.cluster, geometry, energy, device=device)
    draw_uniform: Callable[[], Any] = partial(
        np.random.default_rng(1).random, host_energy.shape, np.float32
    )
    columns = {
        "time": 25 * draw_uniform() - 10,
        "bad": draw_uniform() < 0.01,
        "hv_correction": draw_uniform() + 0.5,
    }
    columns["quality"] = (9000 * draw_uniform()).astype(np.uint16)
    columns = {name: copy_to_device(values) for name, values in columns.items()}
    event, cell = np.nonzero(np.abs(host_energy) > 1.5 * geometry.cells["noise"])
    table = {"event": event, "cell": cell.astype(np.int32), "energy": host_energy[event, cell]}
    sparse: dict[str, Any] = {
        "offsets": np.searchsorted(event, np.arange(count + 1)),
        "cells": table["cell"],
    }
    sparse = {name: copy_to_device(v) for name, v in (sparse | {"energy": table["energy"]}).items()}
    grown, result = cluster(split=False), cluster()
    calls: Calls = {
        "defaults": cluster,
        "6-3-3": partial(cluster, preset="6-3-3"),
        "growing alone": partial(cluster, split=False, moments=[]),
        "absolute energy": partial(cluster, absolute_energy=True),
        "every column": partial(cluster, **columns, crosstalk_phi=True, crosstalk_2d=True),
        "every moment": partial(cluster, **columns, moments=calo.MOMENTS),
        "sparse": partial(calo.cluster, geometry, **sparse, device=device),
        "splitting alone": partial(calo.split, geometry, energy, grown, device=device),
        "moments alone": partial(calo.moments, geometry, energy, result, device=device),
    }
    if device != "cpu":
        return calls
    frame = pd.DataFrame(table)
    return calls | {
        "one noise for all events": partial(cluster, noise=geometry.cells["noise"]),
        "float64": partial(calo.cluster, geometry, host_energy.astype(float), device=device),
        "from a frame": partial(calo.cluster, geometry, frame, device=device),
        "from a shuffled frame": partial(
            calo.cluster, geometry, frame.sample(frac=1), device=device
        ),
        "to_awkward": result.to_awkward,
        "to_pandas": result.to_pandas,
        "pickle": lambda: pickle.loads(pickle.dumps(result)),
        "simulation": partial(simulate_events, geometry, 540 if count > 1 else 4, count),
    }


def make_geometry_calls(count: int, directory: str) -> Calls:
    """Return the calls for a geometry of about `count` cells."""
    side = round((count / 7) ** 0.5)
    geometry = calo.regular_geometry(7, side, side)
    geometry.save(path := Path(directory) / "cells.npz", force=True)
    return {
        "building": partial(calo.regular_geometry, 7, side, side),
        "saving": partial(geometry.save, path, force=True),
        "loading": partial(calo.Geometry.load, path),
        "pickle": lambda: pickle.loads(pickle.dumps(geometry)),
    }


def measure_min_time(call: Callable[[], Any]) -> float:
    """Return the minimum CPU time of several calls. A thread that waits for a GPU uses it too."""
    times: list[float] = []
    while len(times) < 3 or sum(times[1:]) < 0.03:
        start = time.thread_time()
        call()
        times.append(time.thread_time() - start)
    return min(times)


def print_ranking(
    item: str, make_calls: Callable[[int], Calls], small_size: int, large_size: int
) -> None:
    """Print a table, the slowest first."""
    small_times, large_times = (
        {name: measure_min_time(call) for name, call in make_calls(n).items()}
        for n in (small_size, large_size)
    )
    headline = next(iter(large_times.values()))
    print(f"\n| | {small_size}, µs | {large_size:,}, µs for each {item} | Times the first |")
    print("|---|---|---|---|")
    for name in sorted(large_times, key=lambda name: -large_times[name]):
        times = f"{1e6 * small_times[name]:.0f} | {1e6 * large_times[name] / large_size:.3g}"
        print(f"| {name} | {times} | {large_times[name] / headline:.2f} |", flush=True)


def _make_job(name: str, scale: int) -> Callable[[], Any]:
    if name in ("fit", "group_hits"):
        hits = tracker.particle_gun(tracker.Tracker.barrel(), 10_000, seed=0)
        position, covariance = (
            np.tile(a, (10 * scale, 1)) for a in (hits.position, hits.covariance)
        )
        if name == "fit":
            return partial(
                tracks.fit,
                position,
                covariance,
                np.arange(100_000 * scale + 1) * 10,
                3.8,
                device="cpu",
            )
        order = np.random.default_rng(1).permutation(len(position))
        table = dict(zip("xyz", position[order].T.copy(), strict=True), track_id=order // 10)
        return partial(tracks.group_hits, table)
    if name == "events":
        atlas = calo.atlas_geometry()
        energy = np.tile(simulate_events(atlas, 540, 10), (10 * scale, 1))
        return partial(calo.cluster, atlas, energy, device="cpu")
    if name == "simulation":
        return partial(simulate_events, calo.atlas_geometry(), 540, 10 * scale)
    build = partial(calo.regular_geometry, 4, 150 * scale, 1000, max_eta=0.3 * scale)
    if name == "geometry":
        return build
    geometry = build()
    energy_above_noise = (
        np.random.default_rng(1).normal(0, 120, geometry.n_cells).astype(np.float32)
    )
    return partial(calo.cluster, geometry, energy_above_noise, device="cpu")


def _measure_job(name: str, scale: int) -> tuple[float, int]:
    call = _make_job(name, scale)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    call()
    added_kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return measure_min_time(call), added_kilobytes


def print_scaling() -> None:
    """Print the minimum time, and the memory that a first call adds to a process of its own."""
    print("| Job | s | Ten times as large | MB | Ten times as large |\n|---|---|---|---|---|")
    jobs = {
        "fit": "100,000 tracks of 10 hits",
        "group_hits": "grouping their shuffled hits",
        "events": "100 mid events",
        "simulation": "simulating 10 of them",
        "geometry": "a geometry of 600,000 cells",
        "event": "clustering an event that fills it",
    }
    for name, title in jobs.items():
        costs = []
        for scale in (1, 10):
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
                costs.append(child.submit(_measure_job, name, scale).result())
        (s1, kb1), (s10, kb10) = costs
        print(f"| {title} | {s1:.3f} | {s10:.2f} | {kb1 / 1024:.0f} | {kb10 / 1024:.0f} |")


def main() -> None:
    """Run one of the two, on one thread."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", choices=["features", "scaling"])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    if arguments.device == "cpu":
        femtobarn.set_thread_count(1)
    if arguments.report == "scaling":
        print_scaling()
        return
    is_cpu = arguments.device == "cpu"
    print_ranking(
        "track",
        partial(make_track_calls, device=arguments.device),
        7,
        76_543 if is_cpu else 765_431,
    )
    print_ranking(
        "event", partial(make_calo_calls, device=arguments.device), 1, 37 if is_cpu else 137
    )
    if is_cpu:
        with tempfile.TemporaryDirectory() as directory:
            print_ranking("cell", partial(make_geometry_calls, directory=directory), 175, 343_000)


if __name__ == "__main__":
    main()
