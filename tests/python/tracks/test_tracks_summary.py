"""What `femtobarn tracks` reports about its fits, and plots of tracks without field."""

import re

import numpy as np
import pytest
import tracks_reference as ref
from scipy import stats
from tracks_generator import normalize_vectors, simulate_sample

from femtobarn import files, plots
from femtobarn.sim.tracker import Tracker, particle_gun

HITS = particle_gun(Tracker.barrel(ref.RADII[:5], 2.5), 400, seed=1)
ARRAYS = {name: getattr(HITS, name) for name in ("position", "covariance", "offsets")}


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize(
    ("options", "extra_arrays", "expected_lines"),
    [
        (
            "--field 2.5",
            {},
            ["field: 2.5 T; the file's lengths in mm", "material: 0.015 radiation"],
        ),
        ("--field -1 --unit cm --thickness 0.002", {}, ["-1 T", "in cm", "0.002 radiation"]),
        ("--field 2.5 --radiation-length 9000", {}, ["uniform, radiation length 9000 mm"]),
        (
            "",
            {"field": np.linspace(2.4, 2.6, 400), "thickness": np.linspace(0.01, 0.02, 2000)},
            ["field: 2.4 to 2.6 T", "material: 0.01 to 0.02 radiation"],
        ),
    ],
)
def test_summary_gives_assumptions_and_fit_quality(
    options, extra_arrays, expected_lines, cli, tmp_path
):
    np.savez(tmp_path / "hits.npz", **ARRAYS, **extra_arrays)
    output = cli("tracks", tmp_path / "hits.npz", *options.split(), "-o", tmp_path / "out.npz")
    for line in expected_lines:
        assert line in output
    written = np.load(tmp_path / "out.npz")
    chi2, ndf = (written[name][written["status"] == 0] for name in ("chi2", "ndf"))
    median, percentage = re.search(r"median chi2/ndf: (\S+);.* ([\d.]+)% of", output).groups()
    assert float(median) == pytest.approx(np.median(chi2 / ndf), rel=0.008)
    assert float(percentage) == pytest.approx(
        100 * np.mean(stats.chi2.sf(chi2, ndf) < 0.01), abs=0.051
    )


def test_command_fails_if_no_track_is_fitted(cli_error, tmp_path):
    table = dict(zip("xyz", HITS.position.T, strict=True), track_id=np.arange(2000))
    files.write(tmp_path / "hits.csv", table)
    message = cli_error("tracks", tmp_path / "hits.csv", "--field", 2, "--method", "prefit")
    assert "no track was fitted (too_few_hits: 2,000)" in message


@pytest.mark.parametrize("axis", [(1, 2, -1), (0, 0, 1), (1e-3, 0, -1)], ids=str)
def test_straight_tracks_are_drawn_from_the_reference_point_to_their_last_hit(axis):
    direction = normalize_vectors(np.array([axis], float))
    reference = np.array([5.0, -3, 40])
    sample = simulate_sample(np.random.default_rng(1), reference, direction, 1e-3, 0, [100] * 4)
    result = sample.fit(0, momentum=1e3, reference=reference)
    figure = plots.tracks(result, sample.position[0], sample.offsets)
    xy_points, rz_points = (axes.lines[0].get_xydata() for axes in figure.axes)
    ends = np.c_[xy_points, rz_points[:, 0]][[0, -1]]
    np.testing.assert_allclose(ends, [reference, sample.position[0, -1]], atol=0.1)
