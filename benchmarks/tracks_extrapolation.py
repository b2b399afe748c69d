"""The rates of extrapolation to a calorimeter, and of matching there, for ten-hit tracks."""

import argparse
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np

import femtobarn
from femtobarn import tracks
from femtobarn.sim.tracker import Tracker, particle_gun
from femtobarn.tracks.surfaces import Surface

CALORIMETER: list[Surface] = [
    tracks.Cylinder(1500, (-3000, 3000)),
    tracks.Disc(3000),
    tracks.Disc(-3000),
]
TRACKS_PER_EVENT = 1000


def make_solenoid_map() -> tracks.FieldMap:
    """Return a field that falls by 14% towards the end caps."""
    axes = {name: np.linspace(-3200, 3200, 65) for name in "xyz"}
    x, y, z = np.meshgrid(*(axis / 8000 for axis in axes.values()), indexing="ij")
    values = 3.8 * np.stack([x * z, y * z, 1 - z * z + (x * x + y * y) / 2], axis=-1)
    return tracks.FieldMap(**axes, values=values)


def print_rate(label: str, function: Callable[[], object], track_count: int) -> None:
    """Print the best of three runs."""
    seconds = min(timeit.repeat(function, number=1, repeat=3))
    print(f"{label}: {1e-6 * track_count / seconds:.2f} M tracks/s")


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", nargs="+", default=["cpu"])
    parser.add_argument("--tracks", type=int, default=300_000)
    arguments = parser.parse_args()
    for name, field in (("uniform field", 3.8), ("3-D map", make_solenoid_map())):
        hits = particle_gun(Tracker.barrel(field=field), arguments.tracks, seed=1)
        event = np.arange(arguments.tracks) // TRACKS_PER_EVENT
        for device in arguments.device:
            columns = hits.position, hits.covariance, hits.offsets
            position, covariance, offsets = (
                femtobarn.to_device(array, device) for array in columns
            )
            fitted = tracks.fit(
                position, covariance, offsets, field, end_states=True, device=device
            )
            extrapolate = partial(
                tracks.extrapolate, fitted, CALORIMETER, direction="forward", device=device
            )
            print_rate(f"extrapolate, {name}, {device}", extrapolate, arguments.tracks)
            states = extrapolate()
            centroids = femtobarn.to_numpy(states["position"])
            match = partial(
                tracks.match_clusters,
                states,
                centroids,
                50,
                device=device,
                track_event=event,
                cluster_event=event,
            )
            print_rate(f"match_clusters, {name}, {device}", match, arguments.tracks)


if __name__ == "__main__":
    main()
