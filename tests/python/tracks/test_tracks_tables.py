"""Tables of hits, TrackML's files and `femtobarn tracks`."""

import shutil

import awkward as ak
import numpy as np
import pytest
import tracks_reference as ref

import femtobarn
from femtobarn import files, tracks
from femtobarn.sim.tracker import Tracker, particle_gun
from femtobarn.tracks.table import COVARIANCE_COLUMNS, POSITION_COLUMNS

FIRST_ID = 2**62 + 1  # not representable as a double


def make_table(hits, shuffle=True):
    counts = np.diff(hits.offsets)
    table = {"track_id": np.repeat(FIRST_ID + np.arange(len(counts)), counts)}
    table |= zip(
        POSITION_COLUMNS + COVARIANCE_COLUMNS,
        np.hstack([hits.position, hits.covariance]).T,
        strict=True,
    )
    rows = np.random.default_rng(0).permutation(counts.sum()) if shuffle else slice(None)
    return {name: values[rows] for name, values in table.items()}


@pytest.fixture(scope="module")
def hits():
    return particle_gun(
        Tracker.barrel(ref.RADII[:5]), 300, vertex_sigma=(1, 1, 150), eta=(-3, 3), seed=0
    )


@pytest.fixture(scope="module")
def expected(hits):
    return tracks.fit(hits.position, hits.covariance, hits.offsets, 3.8)


@pytest.fixture
def run_command(cli, tmp_path):
    """Save a table, fit it with `femtobarn tracks`, and return the results."""

    def fit_table(table, *options, name="hits.csv", field=("--field", 3.8)):
        files.write(tmp_path / name, table, force=True)
        cli("tracks", tmp_path / name, *field, *options, "-o", tmp_path / "out.npz", "--force")
        return dict(np.load(tmp_path / "out.npz"))

    return fit_table


def assert_fits_agree(actual, expected, tolerance=1e-6):
    assert not actual["status"].any()
    assert np.abs(ref.compute_pulls(expected, ref.get_parameters(actual))).max() < tolerance
    np.testing.assert_allclose(ref.get_errors(actual), ref.get_errors(expected), rtol=tolerance)


@pytest.mark.parametrize("name", ["discs", "tilted", "loopers", "several turns"])
def test_rows_in_any_order(name):
    tracker, gun_options = ref.DETECTORS[name]
    hits = particle_gun(tracker, 500, vertex_sigma=(0, 0, 20), **gun_options, seed=0)
    table = make_table(hits)
    grouped = tracks.group_hits(table)
    assert (grouped.track_id == FIRST_ID + np.arange(500)).all()
    assert (grouped.offsets == hits.offsets).all()
    assert (grouped.position == hits.position).all()
    assert (grouped.covariance == hits.covariance).all()
    assert (table["x"][grouped.rows] == hits.position[:, 0]).all()


def test_column_can_give_the_order(hits):
    table = make_table(hits)
    inward = tracks.group_hits({**table, "t": -np.hypot(table["x"], table["y"])}, order="t")
    assert (inward.position.reshape(-1, 5, 3)[:, ::-1] == hits.position.reshape(-1, 5, 3)).all()


def test_unsigned_ids_keep_their_order():
    ids = np.array([2**63 + 5, 1, 2**63 + 5], np.uint64)
    grouped = tracks.group_hits({"track_id": ids, "x": [1, 2, 3], "y": [0] * 3, "z": [0] * 3})
    assert grouped.track_id.tolist() == [1, 2**63 + 5]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"z": None}, "no column 'z'"),
        ({"cov_yz": None}, "lacks the column 'cov_yz'"),
        ({"y": [1.0]}, r"y has shape \(1,\)"),
        ({"track_id": np.full(1500, 2.0**60)}, "read it as integers"),
        (dict.fromkeys(COVARIANCE_COLUMNS), "the hits have no errors"),
        (
            dict.fromkeys(COVARIANCE_COLUMNS) | {"sigma_u": np.ones(1500)},
            "only one axis; give `sigma_v=`",
        ),
    ],
)
def test_bad_tables(overrides, message, hits):
    table = {name: v for name, v in (make_table(hits) | overrides).items() if v is not None}
    with pytest.raises(femtobarn.ArgumentError, match=message):
        tracks.group_hits(table).fit(3.8)


@pytest.mark.parametrize("name", ["hits.csv", "hits.npz", "hits.parquet", "hits.root"])
def test_command_on_each_format(name, run_command, hits, expected):
    actual = run_command(make_table(hits), name=name)
    assert_fits_agree(actual, expected)
    assert (actual["track_id"] == FIRST_ID + np.arange(300)).all()


@pytest.mark.usefixtures("small_chunks")  # an event's pairs must not depend on batches
def test_command_writes_momenta_and_pairs_by_event(run_command, hits, expected, tmp_path):
    table = make_table(hits, shuffle=False)
    event = np.arange(300) % 7
    table["event"] = event[table["track_id"] - FIRST_ID]
    options = ("--momenta", "--pairs", tmp_path / "pairs.npz", "--pairs-at", "perigee")
    actual = run_command(table, *options, name="hits.npz")
    pairs = np.load(tmp_path / "pairs.npz")

    pt, phi, eta, charge = (expected[name] for name in ("pt", "phi", "eta", "charge"))
    p = pt[:, None] * np.column_stack([np.cos(phi), np.sin(phi), np.sinh(eta)])
    np.testing.assert_allclose(
        np.column_stack([actual[k] for k in ("px", "py", "pz")]),
        p[actual["track_id"] - FIRST_ID],
        rtol=1e-6,
    )
    positive, negative = pairs["positive_id"] - FIRST_ID, pairs["negative_id"] - FIRST_ID
    expected_pairs = np.argwhere((event[:, None] == event) & (charge[:, None] > charge))
    assert sorted(zip(positive, negative, strict=True)) == list(map(tuple, expected_pairs))
    energy = np.hypot(np.linalg.norm(p, axis=1), tracks.PION_MASS)
    mass = np.sqrt(
        (energy[positive] + energy[negative]) ** 2
        - np.sum((p[positive] + p[negative]) ** 2, axis=1)
    )
    np.testing.assert_allclose(pairs["mass"], mass, rtol=1e-6)
    np.testing.assert_allclose(
        pairs["mass_error"],
        tracks.pair_mass(expected, positive, negative, at="perigee")[1],
        rtol=1e-6,
    )


def test_command_prints_a_table(cli, tmp_path, hits):
    hits = ref.select_tracks(hits, slice(12), np.array([2] + [5] * 11))
    files.write(tmp_path / "hits.csv", make_table(hits))
    lines = cli("tracks", tmp_path / "hits.csv", "--field", 3.8, "--device", "cpu").splitlines()
    assert lines[0].split()[:5] == ["track_id", "n_hits", "charge", "pt", "[GeV]"]
    assert lines[2].split()[:2] + lines[2].split()[-1:] == [str(FIRST_ID), "2", "too_few_hits"]
    assert lines[12] == "... and 2 more"
    assert lines[13].startswith("11 of 12 tracks fitted (broken_line, on cpu:")
    assert lines[14] == "  too_few_hits: 1"


@pytest.mark.usefixtures("small_chunks")
def test_command_on_arrays_with_their_field(run_command, hits, expected):
    arrays = {name: getattr(hits, name) for name in ("position", "covariance", "offsets")}
    assert_fits_agree(run_command({**arrays, "field": 3.8}, name="hits.npz", field=()), expected)


def test_command_with_barrel_errors_in_cm(run_command, hits, expected):
    table = {name: v for name, v in make_table(hits).items() if name not in COVARIANCE_COLUMNS}
    table |= {name: table[name] / 10 for name in POSITION_COLUMNS}
    assert_fits_agree(
        run_command(table, "--unit", "cm", "--sigma-u", 0.01, "--sigma-v", 0.025), expected, 0.01
    )


def test_command_with_local_errors_and_strips(run_command, device):
    tracker, gun_options = ref.DETECTORS["disc strips"]
    hits = particle_gun(tracker, 200, **gun_options, seed=0)
    length = 2 * np.linalg.norm(hits.strips, axis=1)
    v = np.where(length[:, None] > 0, hits.strips, [0, 0, 1])
    table = {
        name: v for name, v in make_table(hits, False).items() if name not in COVARIANCE_COLUMNS
    }
    table |= zip(("ux", "uy", "uz"), np.cross(v, hits.normals).T, strict=True)
    table |= zip(("vx", "vy", "vz"), v.T, strict=True)
    table |= {"sigma_u": np.where(length > 0, 0.02, 0.01), "sigma_v": np.full(len(v), 0.025)}
    table |= {"strip_length": length, "thickness": 2 * hits.thickness, "step": np.arange(len(v))}
    expected = ref.fit_simulated(hits, material=tracks.ThinLayers(0.03, hits.normals))
    assert_fits_agree(run_command(table, "--order", "step", "--device", device), expected, 1e-4)


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("--method riemann --mass 0.9", {"method": "riemann", "mass": 0.9}),
        ("--thickness 0.03", {"material": tracks.ThinLayers(0.03)}),
        ("--radiation-length 900", {"material": tracks.UniformMaterial(900)}),
        ("--reference 1 -2 3", {"reference": (1, -2, 3)}),
        ("--beam-spot 0 0 0 1 1 inf", {"beam_spot": tracks.BeamSpot((0, 0, 0), (1, 1, np.inf))}),
        ("--outlier-chi2 5 --max-outliers 1", {"outlier_chi2": 5, "max_outliers": 1}),
    ],
)
def test_command_options(line, options, run_command, hits):
    expected = tracks.fit(hits.position, hits.covariance, hits.offsets, 3.8, **options)
    assert_fits_agree(run_command(make_table(hits), *line.split()), expected)


def test_command_without_a_field_and_with_one_for_each_track(run_command):
    straight = particle_gun(Tracker.barrel(field=0), 20, pt=(5, 5), eta=(0, 0), seed=0)
    actual = run_command(make_table(straight), "--momentum", -5, field=("--field", 0))
    np.testing.assert_allclose(actual["q_over_pt"], -0.2, rtol=1e-4)

    curved = particle_gun(Tracker.barrel(field=-2), 20, pt=(5, 5), seed=0)
    actual = run_command(
        make_table(curved) | {"field": np.full(200, -2)}, "--method", "prefit", field=()
    )
    np.testing.assert_allclose(actual["q_over_pt"], curved.truth[:, 4], rtol=0.05)


@pytest.mark.usefixtures("small_chunks")
def test_command_writes_residuals_and_conventions(run_command, hits, tmp_path):
    table = make_table(hits)
    actual = run_command(table, "--convention", "cms", "--residuals", tmp_path / "residuals.csv")
    np.testing.assert_allclose(actual["cms_dxy"], actual["d0"] / 10)
    np.testing.assert_allclose(actual["cms_covariance"][:, 12], actual["covariance"][:, 0] / 100)
    written = files.read(tmp_path / "residuals.csv", ["row", "track_id", "hit_chi2"])
    grouped = tracks.group_hits(table)
    assert (written["row"] == np.arange(1500)).all()
    assert (written["track_id"] == table["track_id"]).all()
    expected = grouped.fit(3.8, residuals=True)["hit_chi2"]
    np.testing.assert_allclose(written["hit_chi2"][grouped.rows], expected)


@pytest.mark.parametrize("entry", ["event", "track", "events of one number"])
def test_command_on_lists(cli, hits, expected, tmp_path, entry):
    """Ids that are lists need be unique only within their entry."""
    table = make_table(hits, shuffle=False)
    size = 5 if entry == "track" else 500
    lists = {
        name: ak.from_regular(values.reshape(-1, size).copy()) for name, values in table.items()
    }
    lists["track_id"] = (lists["track_id"] - FIRST_ID) % 100 if size > 5 else np.arange(300)
    lists |= {"event": np.zeros(3, int)} if "number" in entry else {}
    ak.to_parquet(ak.Array(lists), tmp_path / "hits.parquet")
    cli("tracks", tmp_path / "hits.parquet", "--field", 3.8, "-o", tmp_path / "out.npz")
    actual = dict(np.load(tmp_path / "out.npz"))
    assert_fits_agree(actual, expected)
    ids = np.arange(300) % (100 if "number" in entry else 300)
    assert (100 * actual.get("event", 0) + actual["track_id"] == ids).all()


@pytest.mark.parametrize("offsets", [[0, 5], [1, 1500], [0, 9, 5, 1500], [0, 1501], [0, 2.5, 1500]])
def test_command_rejects_offsets_that_miss_or_repeat_hits(cli_error, hits, tmp_path, offsets):
    np.savez(
        tmp_path / "a.npz", position=hits.position, covariance=hits.covariance, offsets=offsets
    )
    assert "offsets" in cli_error("tracks", tmp_path / "a.npz", "--field", 3.8)


def test_ids_are_distinguished_by_event_and_by_file(cli, run_command, hits, expected, tmp_path):
    table = make_table(hits)
    table["event"], table["track_id"] = np.divmod(table["track_id"] - FIRST_ID, 100)
    actual = run_command(table)
    assert_fits_agree(actual, expected)
    assert (100 * actual["event"] + actual["track_id"] == np.arange(300)).all()

    shutil.copy(tmp_path / "hits.csv", tmp_path / "hits2.csv")
    cli("tracks", tmp_path / "hits*.csv", "--field", 3.8, "-o", tmp_path / "both.npz")
    both = np.load(tmp_path / "both.npz")
    assert (both["file_index"] == np.repeat([0, 1], 300)).all()
    assert (both["d0"] == np.tile(actual["d0"], 2)).all()


@pytest.mark.usefixtures("small_chunks")
def test_long_file_streams_if_its_tracks_are_contiguous(
    run_command, cli_error, hits, expected, tmp_path
):
    backward = {name: values[::-1] for name, values in make_table(hits, False).items()}
    actual = run_command(backward, "--max-rows", 200)
    assert_fits_agree(
        {name: values[::-1] for name, values in actual.items() if values.ndim}, expected
    )

    for non_contiguous in (make_table(hits), {name: np.roll(v, 1) for name, v in backward.items()}):
        assert_fits_agree(run_command(non_contiguous), expected)
        line = ("tracks", tmp_path / "hits.csv", "--field", 3.8, "-o", tmp_path / "new.csv")
        assert "does not keep the rows of each event" in cli_error(*line, "--max-rows", 200)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "the field is unknown"),
        ("--field 0", "or --momentum in GeV"),
        ("--field 2 --track-id id", "no column 'id'"),
        ("--field 2 --thickness 0.01 --radiation-length 900", "exclude each other"),
        ("--field 2 --sigma-u 0.01", "only one axis; give --sigma-v"),
    ],
)
def test_command_rejects_invalid_options(line, message, cli_error, hits, tmp_path):
    files.write(tmp_path / "hits.csv", make_table(hits))
    arguments = ("tracks", tmp_path / "hits.csv", "-o", tmp_path / "out.csv", *line.split())
    assert message in cli_error(*arguments)


def test_unmodified_trackml_files(cli, cli_error, reference_data, tmp_path):
    event = reference_data / "tracks" / "event000021000-hits.csv.gz"
    cli("tracks", event, "--field", 2, "--cut", "volume_id == 8", "-o", tmp_path / "out.npz")
    actual = np.load(tmp_path / "out.npz")
    particles = files.read(
        str(event).replace("hits", "particles"), ["particle_id", "px", "py", "q"]
    )
    _, track_rows, particle_rows = np.intersect1d(
        actual["track_id"], particles["particle_id"], return_indices=True
    )
    assert len(track_rows) == len(actual["track_id"])
    truth = (particles["q"] / np.hypot(particles["px"], particles["py"]))[particle_rows]
    is_selected = (actual["status"][track_rows] == 0) & (actual["n_hits"][track_rows] >= 4)
    assert is_selected.sum() > 3000
    assert (
        np.median(np.abs(actual["q_over_pt"][track_rows] / truth - 1)[is_selected]) < 0.035
    )  # four pixel hits give 3%

    isolated_copy = shutil.copy(event, tmp_path)
    assert "put event000021000-truth.csv beside it" in cli_error(
        "tracks", isolated_copy, "--field", 2
    )
    labels = str(event).replace("hits", "pixel-labels")
    ideal = tracks.group_hits(
        tracks.read_trackml(isolated_copy, labels=labels, cut="volume_id == 8")
    ).fit(2)
    assert (
        np.median(np.abs(ideal["q_over_pt"][track_rows] / truth - 1)[is_selected]) < 0.035
    )  # four pixel hits give 3%


def test_fit_files_accepts_reader_attributes_as_keywords(hits, tmp_path):
    np.savez(path := tmp_path / "hits.npz", **make_table(hits))
    reader = tracks.HitReader(sigma_u=0.01, sigma_v=0.025)
    expected = tracks.fit_files(path, field=3.8, reader=reader).head
    for options in ({"sigma_u": 0.01}, {"reader": tracks.HitReader(sigma_u=0.01, sigma_v=1)}):
        actual = tracks.fit_files(path, field=3.8, sigma_v=0.025, **options).head
        np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize("shuffle", [True, False])
def test_max_rows_is_exact_in_a_single_chunk(hits, tmp_path, shuffle):
    np.savez(path := tmp_path / "hits.npz", **make_table(hits, shuffle))
    row_count = len(hits.position) if shuffle else np.diff(hits.offsets).max()
    assert tracks.fit_files(path, field=3.8, max_rows=row_count).counts.total() == 300
    message = "too many rows to be sorted" if shuffle else "one event or track has more than"
    with pytest.raises(femtobarn.ArgumentError, match=message):
        tracks.fit_files(path, field=3.8, max_rows=row_count - 1)
