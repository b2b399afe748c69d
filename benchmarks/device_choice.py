"""Times "cpu", "cuda" and "auto" over sizes, for tracks and clusters, and prints CSV.

`cold` times the first call of a process, which opens the GPU and uploads the geometry; `warm` times
later ones. The constants of the device cost model are fitted to these times.
"""

import argparse
import math
import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import femtobarn
from femtobarn import calo, to_device, tracks
from femtobarn.bench.calo import simulate_events
from femtobarn.sim import tracker

#: Takes `device=`.
Call = Callable[..., Any]
#: A name, and a factory of the call from the item count and whether the input is on the GPU.
Workload = tuple[str, Callable[[int, bool], Call]]

DEVICES = ("cpu", "cuda", "auto")


def tile_rows(rows: Any, count: int, is_resident: bool) -> Any:
    """Return `count` rows, by repeating the given ones."""
    result = np.empty((count, *rows.shape[1:]), rows.dtype)
    block = np.concatenate([rows] * math.ceil(min(count * rows[0].nbytes, 1 << 22) / rows.nbytes))

    def fill_block(first: int) -> None:
        result[first : first + len(block)] = block[: count - first]

    with ThreadPoolExecutor(16) as threads:
        list(threads.map(fill_block, range(0, count, len(block))))
    return to_device(result, "cuda") if is_resident else result


def make_track_workload(n_hits: int, dtype: Any, **options: Any) -> Callable[[int, bool], Call]:
    """Return a factory of fits of tracks with `n_hits` hits."""
    hits = tracker.particle_gun(
        tracker.Tracker.barrel(np.linspace(30, 600, n_hits).tolist()), 2000, seed=0
    )

    def make_call(count: int, is_resident: bool) -> Call:
        position, covariance = (
            tile_rows(a.astype(dtype), count * n_hits, is_resident)
            for a in (hits.position, hits.covariance)
        )
        offsets = to_device(np.arange(count + 1) * n_hits, "cuda" if is_resident else "cpu")
        return partial(tracks.fit, position, covariance, offsets, 3.8, **options)

    return make_call


def make_dense_workload(
    geometry: calo.Geometry, energy: Any, **options: Any
) -> Callable[[int, bool], Call]:
    """Return a factory of calls that cluster copies of these events."""
    return lambda n, is_resident: partial(
        calo.cluster, geometry, tile_rows(energy, n, is_resident), **options
    )


def make_sparse_workload(
    geometry: calo.Geometry, energy: Any, threshold: float
) -> Callable[[int, bool], Call]:
    """Return a factory of calls that cluster the cells above `threshold` times the noise."""
    event, cells = np.nonzero(np.abs(energy) > threshold * geometry.cells["noise"])

    def make_call(n: int, is_resident: bool) -> Call:
        offsets = np.r_[0, np.cumsum(np.resize(np.bincount(event), n))]
        return partial(
            calo.cluster,
            geometry,
            tile_rows(energy[event, cells], offsets[-1], is_resident),
            cells=tile_rows(cells.astype(np.int32), offsets[-1], is_resident),
            offsets=to_device(offsets, "cuda" if is_resident else "cpu"),
        )

    return make_call


def list_workloads() -> Iterator[tuple[Workload, float]]:
    """Yield each workload, with the number of tracks or cells in one of its items."""
    yield ("T4", make_track_workload(4, np.float32)), 1
    yield ("T4 prefit", make_track_workload(4, np.float32, method="prefit")), 1
    yield ("T10 float64", make_track_workload(10, np.float64)), 1
    yield ("T10 Riemann", make_track_workload(10, np.float32, method="riemann")), 1
    yield ("T10 outliers", make_track_workload(10, np.float32, outlier_chi2=15)), 1
    yield ("T32", make_track_workload(32, np.float32)), 1
    atlas, small = calo.atlas_geometry(), calo.regular_geometry(3, 20, 20)
    quiet, mid, heavy = (simulate_events(atlas, particles, 4) for particles in (5, 540, 1750))
    for name, energy in {"quiet": quiet, "mid": mid, "heavy": heavy}.items():
        yield (name, make_dense_workload(atlas, energy)), atlas.n_cells
    yield ("mid grown", make_dense_workload(atlas, mid, split=False, moments=[])), atlas.n_cells
    yield ("mid sparse", make_sparse_workload(atlas, mid, 2)), 12_000
    yield ("quiet sparse", make_sparse_workload(atlas, quiet, 4)), 25
    yield ("small", make_dense_workload(small, simulate_events(small, 4, 64))), small.n_cells
    yield (
        (
            "one cell",
            make_dense_workload(calo.regular_geometry(1, 1, 1), np.full((1, 1), 900, np.float32)),
        ),
        1,
    )


def time_call(call: Call, device: str) -> tuple[float, str]:
    """Return a call's time, and where it ran."""
    start = time.perf_counter()
    result = call(device=device)
    return time.perf_counter() - start, result.device.partition(":")[0]


def time_warm_call(call: Call, device: str) -> tuple[float, str]:
    """Return the minimum of several times; a long call is made only once."""
    times = [time_call(call, device)]
    while times[0][0] < 0.15 and (len(times) < 3 or sum(t for t, _ in times[1:]) < 0.01):
        times.append(time_call(call, device))
    return min(times)


_inherited_calls: list[Call] = []


def _time_inherited_call(device: str) -> tuple[float, str]:
    return time_call(_inherited_calls[-1], device)


def time_cold_call(call: Call, device: str) -> tuple[float, str]:
    """Return the time in a new process, whose parent has used neither the GPU nor the geometry."""
    _inherited_calls[:] = [call]
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(_time_inherited_call, device).result()


def main() -> None:
    """Run the sweep."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("state", choices=["cold", "warm", "resident"])
    parser.add_argument("--only", nargs="*", help="the workloads' names")
    parser.add_argument("--threads", type=int, nargs="*", default=[1, femtobarn.thread_count()])
    parser.add_argument("--sizes", type=float, nargs=2, default=[1, 1e8], help="tracks or cells")
    parser.add_argument("--step", type=float, default=10**0.5, help="between sizes")
    parser.add_argument("--seconds", type=float, default=30, help="skip calls longer than this")
    arguments = parser.parse_args()
    measure = time_cold_call if arguments.state == "cold" else time_warm_call
    is_resident = arguments.state == "resident"
    if arguments.state != "cold":
        to_device(np.zeros(1), "cuda")
    print("state,workload,threads,items,cpu,cuda,auto,choice,auto over best")
    for (name, make_call), size in list_workloads():
        if arguments.only and name not in arguments.only:
            continue
        count, threads = max(arguments.sizes[0] / size, 1), arguments.threads
        while threads and count * size < 1.5 * arguments.sizes[1]:
            call = make_call(round(count), is_resident)
            for n_threads in threads:
                femtobarn.set_thread_count(n_threads)
                times = {d: measure(call, d) for d in DEVICES if not (is_resident and d == "cpu")}
                cpu, cuda, auto = (times.get(d, (math.inf,))[0] for d in DEVICES)
                row = f"{n_threads},{round(count)},{cpu:.3g},{cuda:.3g},{auto:.3g}"
                ratio = auto / min(cpu, cuda)
                print(f"{arguments.state},{name},{row},{times['auto'][1]},{ratio:.2f}", flush=True)
                if max(t for t, _ in times.values()) * arguments.step > arguments.seconds:
                    threads = [n for n in threads if n != n_threads]
            del call
            count *= arguments.step


if __name__ == "__main__":
    main()
