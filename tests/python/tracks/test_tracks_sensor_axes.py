"""Inference of the sensors' axes for a table with sigma_u and sigma_v, but without ux to vz."""

import numpy as np
import pytest
import tracks_reference as ref
from tracks_generator import make_directions, simulate_sample

import femtobarn
from femtobarn import files, tracks
from femtobarn.files import input_file
from femtobarn.files.source import FileRange
from femtobarn.jobs import InputSplit
from femtobarn.sim.tracker import Layer, Tracker, particle_gun
from femtobarn.tracks import layer_sample

ERROR_OPTIONS = {"sigma_u": 0.01, "sigma_v": 0.025}
BARREL = [Layer(r, lower=-450, upper=450) for r in (32, 72, 116, 172)]
DISCS = [
    Layer(s * z, disc=True, lower=30, upper=180) for z in (600, 750, 900, 1200) for s in (1, -1)
]
GEOMETRIES = {
    "barrel": (Tracker.barrel(), (-2.5, 2.5)),
    "dense barrel at eta 0": (Tracker.barrel(np.arange(20) * 15.0 + 300), (0, 0)),
    "discs": (Tracker(DISCS), (2.7, 3.5)),
    "barrel and discs": (Tracker(BARREL + DISCS), (-3.3, 3.3)),
}


def make_table(hits):
    track_id = np.arange(len(hits.truth)).repeat(np.diff(hits.offsets))
    return dict(zip("xyz", hits.position.T, strict=True), track_id=track_id)


def count_wrong_axes(hits, grouped):
    is_disc = abs(hits.normals[grouped.rows, 2]) > 0.5
    return np.count_nonzero(is_disc != (grouped.v[:, 2] == 0))


@pytest.mark.parametrize("count", [100, 4000])
@pytest.mark.parametrize("name", GEOMETRIES)
def test_barrel_layers_and_discs_are_distinguished(name, count):
    tracker, eta = GEOMETRIES[name]
    z_sigma = 0 if "eta 0" in name else 50
    hits = particle_gun(tracker, count, pt=(1, 100), eta=eta, vertex_sigma=(0, 0, z_sigma), seed=1)
    grouped = tracks.group_hits(make_table(hits), **ERROR_OPTIONS)
    np.testing.assert_allclose(grouped.covariance, hits.covariance[grouped.rows], atol=2e-6)


@pytest.mark.parametrize("name", ["barrel", "discs", "barrel and discs"])
def test_flat_staggered_modules_with_discrete_pixels(name):
    tracker, eta = GEOMETRIES[name]
    hits = particle_gun(tracker, 3000, pt=(1, 100), eta=eta, vertex_sigma=(0, 0, 50), seed=2)
    rng = np.random.default_rng(2)
    hits.position[:] += hits.normals * rng.uniform(-1.5, 1.5, (len(hits.normals), 1))
    hits.position[:, 2] = np.round(hits.position[:, 2] / 0.08) * 0.08
    assert count_wrong_axes(hits, tracks.group_hits(make_table(hits), **ERROR_OPTIONS)) == 0


@pytest.mark.parametrize("count", [1, 2, 5])
def test_few_central_tracks_are_in_a_barrel(count):
    hits = particle_gun(Tracker.barrel(), count, seed=3)
    assert count_wrong_axes(hits, tracks.group_hits(make_table(hits), **ERROR_OPTIONS)) == 0


@pytest.mark.parametrize("count", [300, 5000])
def test_sparse_end_of_a_barrel_layer_is_not_a_disc(count):
    # At these hits' z, the next layer is densely populated.
    for seed in range(30_000 // count):
        gun_options = {"pt": (2, 2), "eta": (2, 2.5), "vertex_sigma": (0, 0, 30), "seed": seed}
        hits = particle_gun(Tracker.barrel([33.3, 50.7, 88.2], 2.0), count, **gun_options)
        grouped = tracks.group_hits(make_table(hits), sigma_u=0.01, sigma_v=0.1)
        assert count_wrong_axes(hits, grouped) == 0


def test_two_tracks_show_a_barrel_of_any_radii():
    hits = particle_gun(Tracker.barrel([31.27, 70.83, 118.61]), 2, seed=3)
    assert count_wrong_axes(hits, tracks.group_hits(make_table(hits), **ERROR_OPTIONS)) == 0


@pytest.mark.parametrize(
    ("layers", "eta"),
    [
        ([Layer(32), Layer(72), Layer(291, disc=True)], (1.4, 1.5)),
        ([Layer(250), Layer(420), Layer(800, disc=True)], (1.25, 1.3)),
        ([Layer(z, disc=True) for z in (80, 120, 160)], (0.9, 1.3)),
        ([Layer(z, disc=True) for z in (41.3, 77.7, 120.9)], (0.3, 0.6)),
    ],
    ids=["pixel disc", "strip disc", "discs near the vertex", "central discs"],
)
def test_discs_in_a_small_table_are_recognised_or_rejected(layers, eta):
    for seed, count in enumerate([1] * 20 + [2] * 20 + list(range(3, 9))):
        hits = particle_gun(
            Tracker(layers), count, pt=(5, 9), eta=eta, vertex_sigma=(0, 0, 1), seed=seed
        )
        try:
            actual = count_wrong_axes(hits, tracks.group_hits(make_table(hits), **ERROR_OPTIONS))
        except femtobarn.ArgumentError as error:
            actual = str(error)
        assert actual == 0 or (count < 6 and "axes are not given" in str(actual))


def simulate_barrel_then_discs(barrel_count, disc_count):
    """Return a table that ends with its tracks through discs, and the mask of their rows."""
    barrel = particle_gun(Tracker(BARREL), barrel_count, eta=(-1, 1), pt=(1, 9), seed=7)
    discs = particle_gun(Tracker(DISCS), disc_count, eta=(2.7, 3.2), pt=(1, 9), seed=8)
    first, second = make_table(barrel), make_table(discs)
    second["track_id"] += barrel_count
    table = {name: np.concatenate([first[name], second[name]]) for name in first}
    return table, table["track_id"] >= barrel_count


@pytest.mark.parametrize("barrel_count", [500, 20_000])
def test_one_track_through_discs_in_a_barrel_table_is_rejected(barrel_count):
    table, _ = simulate_barrel_then_discs(barrel_count, 1)
    with pytest.raises(femtobarn.ArgumentError, match="axes are not given"):
        tracks.group_hits(table, **ERROR_OPTIONS)


def test_outlier_between_barrel_layers_is_in_the_barrel():
    table = make_table(particle_gun(Tracker.barrel(), 500, seed=9))
    table["x"][3] += 20
    table["y"][3] += 20
    assert (tracks.group_hits(table, **ERROR_OPTIONS).v == [0, 0, 1]).all()


@pytest.mark.parametrize(("suffix", "is_large"), [("npz", False), ("npz", True), ("parquet", True)])
def test_axes_depend_on_neither_batches_nor_file_ranges(suffix, is_large, tmp_path, monkeypatch):
    table, is_disc = simulate_barrel_then_discs(120, 40)
    table |= {axis: table[axis] / 10 for axis in "xyz"}
    files.write(path := str(tmp_path / f"hits.{suffix}"), table)
    monkeypatch.setattr(input_file, "CHUNK_BYTES", 1500)  # a few tracks
    if is_large:
        monkeypatch.setattr(layer_sample, "_MAX_SEQUENTIAL_ROWS", 100)
        monkeypatch.setattr(layer_sample, "_RANGE_COUNT", 10)
    reader = tracks.HitReader(unit="cm", **ERROR_OPTIONS)
    for range_count in (1, 3):
        splits = [InputSplit(path, 0, FileRange(i, i + 1, range_count)) for i in range(range_count)]
        batches = [
            build_batch().hits
            for split in splits
            for build_batch in reader._iter_batch_builders(split, False)
        ]
        assert len(batches) > 10
        np.testing.assert_array_equal(np.concatenate([b.v[:, 2] for b in batches]) == 0, is_disc)


def test_strips_without_axes_lie_along_z_or_r():
    tracker, gun_options = ref.DETECTORS["disc strips"]
    layers = [layer for layer in tracker.layers if not layer.stereo]
    hits = particle_gun(Tracker(layers), 1000, seed=4, **gun_options)
    table = make_table(hits) | {"strip_length": 2 * np.linalg.norm(hits.strips, axis=1)}
    grouped = tracks.group_hits(table, **ERROR_OPTIONS)
    np.testing.assert_allclose(grouped.strips, hits.strips[grouped.rows], atol=0.1)


def test_hits_on_no_layers_are_rejected_unless_the_layout_is_stated():
    rng = np.random.default_rng(5)
    direction = make_directions(rng.uniform(-np.pi, np.pi, 300), rng.uniform(-3, 3, 300))
    start = rng.uniform(0, 100, (300, 1)) * direction
    table = simulate_sample(rng, start, direction, 0.1, 2, [100] * 6).make_table(rng)
    with pytest.raises(femtobarn.ArgumentError, match=r"barrel layer or on a disc.*ux, uy"):
        tracks.group_hits(table, **ERROR_OPTIONS)
    assert (tracks.group_hits(table, layout="barrel", **ERROR_OPTIONS).v == [0, 0, 1]).all()
    assert not tracks.group_hits(table, layout="disc", **ERROR_OPTIONS).covariance[:, 3:].any()


def test_telescope_needs_axes_only_for_unequal_errors():
    rng = np.random.default_rng(6)
    start, direction = rng.normal(0, 3, (200, 3)) * [1, 1, 0], np.tile([0.0, 0, 1], (200, 1))
    table = simulate_sample(rng, start, direction, 0.2, 0, [100] * 5, max_tilt=0).make_table(rng)
    grouped = tracks.group_hits(table, direction="+z", sigma_u=0.01, sigma_v=0.01)
    np.testing.assert_allclose(grouped.covariance - [1e-4, 0, 1e-4, 0, 0, 0], 0, atol=1e-12)
    with pytest.raises(femtobarn.ArgumentError, match="axes are not given"):
        tracks.group_hits(table, direction="+z", **ERROR_OPTIONS)
