"""Which end of a track comes first, in tables whose rows are shuffled."""

import numpy as np
import pytest
from tracks_generator import make_directions, simulate_sample

import femtobarn
from femtobarn import files, tracks
from femtobarn.files import input_file
from femtobarn.files.source import FileRange
from femtobarn.jobs import InputSplit
from femtobarn.sim.tracker import Tracker, particle_gun
from femtobarn.tracks.table import COVARIANCE_COLUMNS

TRACK_COUNT = 500
ERROR_OPTIONS = {"sigma_u": 0.05, "sigma_v": 0.05, "layout": "barrel"}


def compare_order(table, **options):
    """Return for each track whether its order is the true one, and whether it is marked unknown."""
    grouped = tracks.group_hits(table, **options)
    steps = np.split(table["step"][grouped.rows], grouped.offsets[1:-1])
    is_correct = np.array([(np.diff(step) > 0).all() for step in steps])
    is_unknown = grouped.unknown_direction
    return is_correct, np.zeros_like(is_correct) if is_unknown is None else is_unknown


def simulate_cosmic_rays(rng, steps, max_offset=200):
    start = np.c_[
        rng.uniform(-max_offset, max_offset, TRACK_COUNT),
        np.full(TRACK_COUNT, 900),
        rng.normal(0, 300, TRACK_COUNT),
    ]
    direction = make_directions(
        rng.normal(-np.pi / 2, 0.15, TRACK_COUNT), rng.normal(0, 0.3, TRACK_COUNT)
    )
    q_over_p = rng.choice([-1, 1], TRACK_COUNT) / rng.uniform(3, 50, TRACK_COUNT)
    return simulate_sample(rng, start, direction, q_over_p, 2.0, steps)


@pytest.mark.parametrize("z_mean", [0, -400])
@pytest.mark.parametrize(
    ("turns", "slopes"),
    [
        (0.3, (-2, 2)),
        (0.55, (-0.5, 0.5)),
        (0.75, (-0.5, 0.5)),
        (0.9, (0, 0)),
        (1.3, (0.05, 0.5)),
        (2.6, (-0.6, -0.1)),
    ],
    ids=str,
)
def test_curling_tracks_start_on_the_beam_line(turns, slopes, z_mean):
    rng = np.random.default_rng(1)
    start = np.outer(rng.normal(z_mean, 60, TRACK_COUNT), [0, 0, 1])
    direction = make_directions(
        rng.uniform(-np.pi, np.pi, TRACK_COUNT), rng.uniform(*slopes, TRACK_COUNT)
    )
    q_over_p, field = rng.choice([-1, 1], TRACK_COUNT) / 0.15, -3.0
    turn_length = 2 * np.pi * 0.15 / (0.299792458e-3 * abs(field))
    steps = [25, *[(turns * turn_length - 25) / 19] * 19]
    sample = simulate_sample(rng, start, direction, q_over_p, field, steps, thickness=1e-4)
    is_correct, is_unknown = compare_order(sample.make_table(rng))
    assert is_correct.all()
    assert not is_unknown.any()


def test_loopers_with_both_ends_on_the_first_layer_are_ordered_or_marked():
    tracker = Tracker(Tracker.barrel((40, 120, 200, 280), thickness=1e-3).layers, turns=1)
    hits = particle_gun(
        tracker, 2000, pt=(0.18, 0.3), eta=(-0.5, 0.5), vertex_sigma=(0, 0, 55), seed=1
    )
    table = dict(zip("xyz", hits.position.T, strict=True), step=np.arange(len(hits.position)))
    table["track_id"] = np.arange(2000).repeat(np.diff(hits.offsets))
    is_correct, is_unknown = compare_order(table)
    assert np.mean(~is_correct & ~is_unknown) < 0.005
    assert not is_unknown[abs(hits.truth[:, 3]) > 0.4].any()


@pytest.mark.parametrize(
    "steps",
    [[150] * 12, [100] * 6, [1100, 150, 150, 150, 150]],
    ids=["both legs", "upper leg", "lower leg"],
)
def test_cosmic_rays_need_a_direction(steps):
    rng = np.random.default_rng(2)
    sample = simulate_cosmic_rays(rng, steps)
    time = np.cumsum(steps) / 299.8 + rng.normal(0, 0.02, (TRACK_COUNT, len(steps)))
    nanoseconds = 2**60 + np.tile(np.arange(len(steps)), TRACK_COUNT)  # not exact as float64
    table = sample.make_table(rng, t=time, nanoseconds=nanoseconds)
    with pytest.raises(femtobarn.ArgumentError, match=r"do not start on the beam line.*`order=`"):
        tracks.group_hits(table)
    for options in (
        {"direction": "downward"},
        {"direction": "-y"},
        {"time": "t"},
        {"order": "nanoseconds"},
    ):
        is_correct, is_unknown = compare_order(table, **options)
        assert is_correct.all()
        assert not is_unknown.any()
    assert not compare_order(table, direction="upward")[0].any()


def test_times_without_a_trend_leave_the_direction_unknown():
    rng = np.random.default_rng(3)
    table = simulate_cosmic_rays(rng, [150] * 12).make_table(
        rng, t=rng.normal(size=12 * TRACK_COUNT)
    )
    assert compare_order(table, time="t")[1].mean() > 0.96


@pytest.mark.parametrize("sign", ["+", "-"])
def test_beam_along_z_needs_a_direction(sign):
    rng = np.random.default_rng(4)
    direction = np.tile([0, 0, float(f"{sign}1")], (TRACK_COUNT, 1))
    start = rng.normal(0, 4, (TRACK_COUNT, 3)) * [1, 1, 0]
    table = simulate_sample(rng, start, direction, 0.2, 0, [100] * 6, max_tilt=0).make_table(rng)
    with pytest.raises(femtobarn.ArgumentError, match="`direction=`"):
        tracks.group_hits(table)
    assert compare_order(table, direction=f"{sign}z")[0].all()


@pytest.mark.parametrize("method", ["broken_line", "riemann", "prefit"])
def test_cosmic_rays_among_collisions_get_a_status(method, device):
    rng = np.random.default_rng(5)
    sample = simulate_cosmic_rays(rng, [180] * 10, max_offset=50)
    collisions = particle_gun(Tracker.barrel(field=2.0), TRACK_COUNT, seed=1)
    is_cosmic = np.arange(TRACK_COUNT) % 5 == 0
    sample.position[~is_cosmic] = collisions.position.reshape(TRACK_COUNT, 10, 3)[~is_cosmic]
    grouped = tracks.group_hits(sample.make_table(rng), **ERROR_OPTIONS)
    result = grouped.fit(2.0, method=method, residuals=method == "riemann", device=device)
    assert (result["status"] == is_cosmic * tracks.Status.unknown_direction).all()
    assert (result["charge"] == ~is_cosmic * np.sign(collisions.truth[:, 4])).all()


def test_command_takes_a_direction(cli, cli_error, tmp_path):
    rng = np.random.default_rng(6)
    sample = simulate_cosmic_rays(rng, [150] * 12)
    covariance = dict(zip(COVARIANCE_COLUMNS, sample.covariance.T, strict=True))
    files.write(tmp_path / "hits.npz", sample.make_table(rng, **covariance))
    arguments = ("tracks", tmp_path / "hits.npz", "--field", 2, "-o", tmp_path / "out.npz")
    assert "direction of flight is unknown" in cli_error(*arguments)
    for options in (("--direction", "-y"), ("--time", "step")):
        cli(*arguments, *options, "--force")
        assert (np.load(tmp_path / "out.npz")["charge"] == sample.fit(2.0)["charge"]).all()


def write_collisions_then_cosmic_rays(path, cosmic_count, is_interleaved=False):
    """Write 100 tracks of 10 hits, of which the last `cosmic_count` are cosmic rays."""
    position = particle_gun(Tracker.barrel(field=2.0), 100, seed=1).position.reshape(100, 10, 3)
    cosmic_rays = simulate_cosmic_rays(np.random.default_rng(5), [180] * 10, max_offset=50)
    position[100 - cosmic_count :] = cosmic_rays.position[:cosmic_count]
    table = dict(zip("xyz", position.reshape(-1, 3).T, strict=True), track_id=np.arange(1000) // 10)
    rows = np.argsort(np.arange(1000) % 2, kind="stable") if is_interleaved else slice(None)
    files.write(path, {name: values[rows] for name, values in table.items()})
    return str(path)


@pytest.mark.parametrize("is_interleaved", [False, True])
@pytest.mark.parametrize("chunk_bytes", [1000, 8000, 1 << 24])  # 3, 25 and all tracks
def test_off_beam_rejection_is_decided_for_the_whole_file(
    chunk_bytes, is_interleaved, tmp_path, monkeypatch
):
    monkeypatch.setattr(input_file, "CHUNK_BYTES", chunk_bytes)
    path = write_collisions_then_cosmic_rays(tmp_path / "75.npz", 75, is_interleaved)
    counts = tracks.fit_files(path, field=2.0, method="prefit").counts
    assert (counts["ok"], counts["unknown_direction"]) == (25, 75)
    path = write_collisions_then_cosmic_rays(tmp_path / "76.npz", 76, is_interleaved)
    with pytest.raises(femtobarn.ArgumentError, match="76 of 100 tracks do not start on the beam"):
        tracks.fit_files(path, field=2.0, method="prefit")


def test_off_beam_rejection_does_not_depend_on_the_range_of_a_worker(tmp_path):
    def count_tracks_in_last_quarter(cosmic_count):
        path = write_collisions_then_cosmic_rays(tmp_path / f"{cosmic_count}.npz", cosmic_count)
        split = InputSplit(path, 0, FileRange(3, 4, 4))
        builders = tracks.HitReader()._iter_batch_builders(split, whole_events=False)
        return sum(len(build_batch().hits.track_id) for build_batch in builders)

    assert count_tracks_in_last_quarter(30) == 24
    with pytest.raises(femtobarn.ArgumentError, match="80 of 100 tracks"):
        count_tracks_in_last_quarter(80)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": "down"}, "direction is 'down'"),
        ({"time": "x", "direction": "+x"}, "`time=` excludes"),
        ({"time": "t"}, "no column 't'"),
        ({"layout": "endcap"}, "layout is 'endcap'"),
    ],
)
def test_bad_options(options, message):
    table = {"track_id": [1] * 3, "x": [30, 60, 90], "y": [0] * 3, "z": [0] * 3}
    with pytest.raises(femtobarn.ArgumentError, match=message):
        tracks.group_hits(table, **options)
