"""Time the vertex finder, the vertex fit and the search for decays, with their scores.

    python benchmarks/vertices.py [--device cuda] [--events 256] [--data ../shared/data/finding]

The primary vertices are those of vertices_21000.npz, a TrackML event with 4,851 tracks. The decays
are simulated. With a GPU, the tracks are resident on it.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import femtobarn
from femtobarn import sim, to_numpy, tracks
from femtobarn.sim import tracker

BEAM = tracks.BeamSpot((0, 0, 0), (0.015, 0.015, 55))


def time_call(function: Callable[[], Any], repeat_count: int = 5) -> tuple[float, Any]:
    """Return the median time of `function` in seconds, after a warm-up, and its result."""
    result, seconds = function(), []
    for _ in range(repeat_count):
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result


def count_matches(found_z: Any, true_z: Any) -> int:
    """Pair found and true vertices one to one within 0.3 mm, closest first, and count the pairs."""
    distance = np.abs(found_z[:, None] - true_z)
    count = 0
    while distance.min() < 0.3:
        row, column = np.unravel_index(distance.argmin(), distance.shape)
        distance[row] = distance[:, column] = np.inf
        count += 1
    return count


def time_primary_vertices(directory: Path, event_count: int, device: str) -> None:
    """Time find_vertices and find_decays on copies of the TrackML event."""
    data = np.load(directory / "vertices_21000.npz")
    truth = data["vertex_position"][:, 2]
    truth = truth[np.bincount(data["vertex"] + 1, minlength=len(truth) + 1)[1:] >= 2]
    parameters = femtobarn.to_device(np.tile(data["parameters"], (event_count, 1)), device)
    covariance = np.tile(data["covariance"], (event_count, 1))
    fitted = tracks.Tracks.from_parameters(parameters, covariance, 1.99)
    offsets = len(data["parameters"]) * np.arange(event_count + 1)
    seconds, found = time_call(
        lambda: tracks.find_vertices(fitted, BEAM, event_offsets=offsets, device=device)
    )
    found_z = to_numpy(found["position"])[: found.event_offsets[1], 2]
    match_count = count_matches(found_z, truth)
    print(
        f"find_vertices, {event_count} events: {1e3 * seconds / event_count:.3f} ms an event; "
        f"{match_count} of {len(truth)} vertices, {len(found_z) - match_count} fakes"
    )
    seconds, decays = time_call(
        partial(tracks.find_decays, fitted, found, mass_range=(0.4, 0.6), device=device), 1
    )
    print(
        f"find_decays, {event_count} events: {1e3 * seconds / event_count:.3f} ms an event; "
        f"{len(decays) // event_count} candidates an event from 0.4 to 0.6 GeV"
    )


def time_vertex_fits(count: int, device: str) -> None:
    """Time fit_vertices on K0S decays, without and with a beam pipe."""
    pipe = tracks.PassiveLayer.cylinder(22, 0.002, "beryllium")
    daughters = sim.generate_decays(np.zeros((count, 3)), pt=(1, 5), seed=1)
    members = femtobarn.to_device(np.arange(2 * count), device)
    offsets = np.arange(0, 2 * count + 1, 2)
    for name, passive in (("vacuum", []), ("beam pipe", [pipe])):
        detector = tracker.Tracker.barrel(field=2.0, passive=passive)
        hits = tracker.simulate(detector, **daughters, seed=2)
        position = femtobarn.to_device(hits.position, device)
        fitted = tracks.fit(
            position, hits.covariance, hits.offsets, 2.0, passive=passive, end_states=True
        )
        seconds, vertices = time_call(
            partial(tracks.fit_vertices, fitted, members, offsets, device=device), 3
        )
        columns = vertices.to_dict()
        is_ok = columns["status"] == tracks.VertexStatus.ok
        pulls = (columns["mass"] - sim.K0S_MASS)[is_ok] / columns["mass_error"][is_ok]
        print(
            f"fit_vertices, {name}: {1e9 * seconds / count:.0f} ns a pair; "
            f"mass pulls {pulls.mean():+.2f} +- {pulls.std():.2f}"
        )


def main() -> None:
    """Run the benchmarks that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--events", type=int, default=16)
    parser.add_argument("--pairs", type=int, default=100_000)
    parser.add_argument("--data", type=Path, default=Path("../shared/data/finding"))
    arguments = parser.parse_args()
    print(f"{arguments.device}, {femtobarn.thread_count()} threads")
    for event_count in (1, arguments.events):
        time_primary_vertices(arguments.data, event_count, arguments.device)
    time_vertex_fits(arguments.pairs, arguments.device)


if __name__ == "__main__":
    main()
