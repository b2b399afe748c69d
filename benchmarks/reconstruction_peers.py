"""Times features of the tracks and the clustering beside plain NumPy or SciPy, on one thread.

Each pair of results is compared in the run that times it. The table has the worst ratio first.
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
from calo_hits import simulate_event
from numpy.typing import NDArray
from reconstruction_features import measure_min_time
from scipy import interpolate, sparse, spatial, special

import femtobarn
from femtobarn import calo, tracks
from femtobarn.sim import tracker

#: For each feature, femtobarn's call and the peer's. Both return the same numbers.
Pairs = dict[str, tuple[Callable[[], Any], Callable[[], Any]]]
Array = NDArray[Any]


def make_derived_pairs(count: int) -> Pairs:
    """Return the quantities that are derived from `count` fitted tracks."""
    hits = tracker.particle_gun(tracker.Tracker.barrel(tracker.FULL_RADII[:5]), count, seed=1)
    fitted = tracks.fit(hits.position, hits.covariance, hits.offsets, 3.8, device="cpu")
    columns = fitted.to_dict()
    u = np.cross(hits.normals, [0, 0, 1.0])
    v = np.cross(hits.normals, u)
    first, second = np.arange(count), np.roll(np.arange(count), 1)

    def compute_pulls() -> Array:
        deviation = np.stack([columns[name] for name in tracks.PARAMETERS], 1) - hits.truth
        deviation[:, 2] = (deviation[:, 2] + np.pi) % (2 * np.pi) - np.pi
        return np.asarray(deviation / np.sqrt(columns["covariance"][:, [0, 5, 9, 12, 14]]))

    def compute_masses() -> Array:
        phi, slope = columns["phi"], columns["cot_theta"]
        momentum = columns["pt"] * np.stack([np.cos(phi), np.sin(phi), slope])
        energy = np.sqrt((momentum**2).sum(0) + tracks.PION_MASS**2)
        total = momentum[:, first] + momentum[:, second]
        return np.asarray(np.sqrt((energy[first] + energy[second]) ** 2 - (total**2).sum(0)))

    def rotate_errors() -> Array:
        i, j = [0, 0, 1, 0, 1, 2], [0, 1, 1, 2, 2, 2]
        return np.asarray(1e-4 * u[:, i] * u[:, j] + 4e-4 * v[:, i] * v[:, j])

    return {
        "compute_pulls": (lambda: tracks.compute_pulls(fitted, hits.truth), compute_pulls),
        "compute_chi2_probability": (
            lambda: tracks.compute_chi2_probability(fitted),
            lambda: special.chdtrc(columns["ndf"], columns["chi2"]),
        ),
        "pair_mass (NumPy: without errors)": (
            lambda: tracks.pair_mass(fitted, first, second, at="perigee")[0],
            compute_masses,
        ),
        "global_covariance": (lambda: tracks.global_covariance(u, v, 0.01, 0.02), rotate_errors),
    }


def make_table_pairs(count: int) -> Pairs:
    """Return the grouping and the scoring of the shuffled hits of `count` tracks."""
    hits = tracker.particle_gun(tracker.Tracker.barrel(), count, seed=1)
    rng = np.random.default_rng(1)
    order = rng.permutation(len(hits.position))
    particle = np.arange(count).repeat(np.diff(hits.offsets))[order]
    table = dict(zip("xyz", hits.position[order].T.copy(), strict=True), track_id=particle)
    label = np.where(rng.random(len(order)) < 0.2, rng.integers(count, size=len(order)), particle)

    def group_hits() -> Array:
        rows = np.lexsort((np.hypot(table["x"], table["y"]), particle))
        return np.stack([table[name][rows] for name in "xyz"], axis=1)

    def compute_efficiency() -> float:
        keys, shared = np.unique(label * count + particle, return_counts=True)
        track_sizes, particle_sizes = np.bincount(label), np.bincount(particle)
        sizes = np.maximum(track_sizes[keys // count], particle_sizes[keys % count])
        return float(np.sum(2 * shared > sizes)) / count

    return {
        "group_hits": (lambda: tracks.group_hits(table).position, group_hits),
        "score_tracks": (
            lambda: tracks.score_tracks(label, particle).efficiency,
            compute_efficiency,
        ),
    }


def make_spatial_pairs(count: int) -> Pairs:
    """Return the lookup of a field at `count` points, and the clustering of about as many hits."""
    rng = np.random.default_rng(1)
    axis, values = np.linspace(-1000, 1000, 41), rng.random((41, 41, 41, 3))
    field = tracks.FieldMap(x=axis, y=axis, z=axis, values=values)
    interpolator = interpolate.RegularGridInterpolator((axis,) * 3, values)
    points = rng.uniform(-1000, 1000, (count, 3))
    position, energy = simulate_event(count // 500 + 1, seed=1)

    def count_components() -> int:
        links = spatial.cKDTree(position).query_pairs(9, output_type="ndarray").T
        graph = sparse.coo_array((np.ones(links.shape[1]), links), shape=(len(energy),) * 2)
        return int(sparse.csgraph.connected_components(graph, directed=False)[0])

    options: dict[str, Any] = {"threshold": 0, "seed_energy": 1e-3, "split": False, "moments": []}
    return {
        "FieldMap.evaluate": (lambda: field.evaluate(points), lambda: interpolator(points)),
        "cluster_hits, growing": (
            lambda: len(calo.cluster_hits(position, energy, distance=9, device="cpu", **options)),
            count_components,
        ),
    }


def main() -> None:
    """Print the times and their ratios."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[23, 54_321])
    femtobarn.set_thread_count(1)
    rows = []
    for size in parser.parse_args().sizes:
        pairs = make_derived_pairs(size) | make_table_pairs(size) | make_spatial_pairs(size)
        for name, (call, peer_call) in pairs.items():
            agrees = np.allclose(call(), peer_call(), rtol=1e-4, atol=1e-9)
            seconds, peer_seconds = measure_min_time(call), measure_min_time(peer_call)
            rows.append((peer_seconds / seconds, name, size, seconds, peer_seconds, agrees))
    print(
        "| Feature | Size | femtobarn, ms | Peer, ms | Ratio | Agrees |\n|---|---|---|---|---|---|"
    )
    for ratio, name, size, seconds, peer_seconds, agrees in sorted(rows):
        times = f"{1e3 * seconds:.3g} | {1e3 * peer_seconds:.3g}"
        print(f"| {name} | {size:,} | {times} | {ratio:.1f} | {agrees} |")


if __name__ == "__main__":
    main()
