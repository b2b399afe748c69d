"""The options of `femtobarn tracks` for fields, material, extrapolation and matching."""

import numpy as np
import pytest

from femtobarn import files, tracks
from femtobarn.sim.tracker import Tracker, particle_gun
from femtobarn.tracks.table import COVARIANCE_COLUMNS

TRACK_COUNT, HIT_COUNT, TRACKS_PER_EVENT = 60, 10, 4
MASSES = np.resize([tracks.PION_MASS, tracks.PROTON_MASS, tracks.KAON_MASS], TRACK_COUNT)
FIT_COLUMNS = ("status", "d0", "z0", "q_over_pt", "pt_error", "d0_error", "chi2")


@pytest.fixture(scope="module")
def hits():
    return particle_gun(Tracker.barrel(), TRACK_COUNT, pt=(1.5, 5), mass=MASSES, seed=1)


@pytest.fixture
def run_tracks(cli, tmp_path, hits, monkeypatch):
    """Run the command on `hits` and the further per-track `columns`, and read its output."""
    monkeypatch.chdir(tmp_path)

    def run_command(*options, **columns):
        index = np.arange(TRACK_COUNT)
        columns = {"event": 10 + index // TRACKS_PER_EVENT, "track_id": index, **columns}
        table = {name: np.repeat(values, HIT_COUNT) for name, values in columns.items()}
        arrays = np.c_[hits.position, hits.covariance].T
        table |= zip((*"xyz", *COVARIANCE_COLUMNS), arrays, strict=True)
        files.write("hits.parquet", table, force=True)
        report = cli("tracks", "hits.parquet", "-o", "tracks.npz", "--force", *options)
        return {"report": report, **np.load("tracks.npz")}

    return run_command


def fit_hits(hits, field=3.8, **options):
    return tracks.fit(hits.position, hits.covariance, hits.offsets, field, **options)


def assert_same_fit(actual, expected):
    assert not actual["status"].any()
    for name in FIT_COLUMNS:
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--no-energy-loss", "--mass", "proton"], {"energy_loss": None, "mass": MASSES[1]}),
        (["--energy-loss", "none"], {"energy_loss": None}),
        (["--energy-loss", "Iron", "--straggling"], {"energy_loss": "iron", "straggling": True}),
        (
            ["--energy-loss", "mix(argon=0.9, neon=0.1)", "--radiation-length", 1e4],
            {
                "energy_loss": tracks.mix_substances({"argon": 0.9, "neon": 0.1}),
                "material": tracks.UniformMaterial(1e4),
            },
        ),
        (
            ["--passive", "cylinder(22, 0.01, beryllium, z_range=(-inf, 9))"],
            {"passive": tracks.PassiveLayer.cylinder(22, 0.01, "beryllium", (-np.inf, 9))},
        ),
        (["--field", "-0.01,0,3.8"], {"field": tracks.FieldMap.uniform((-0.01, 0, 3.8))}),
        (["--mass", "m / 1000"], {"mass": MASSES}),
    ],
)
def test_flags_are_the_options_of_the_fit(run_tracks, hits, flags, options):
    actual = run_tracks("--field", 3.8, *flags, m=1000 * MASSES)
    assert_same_fit(actual, fit_hits(hits, **options))


def test_a_field_map_is_read_in_its_units(run_tracks, hits, cli_error):
    r, z = np.meshgrid([0.0, 100, 200], [-300.0, 0, 300], indexing="ij")
    strength = 38 - 1e-6 * z**2
    files.write("map.csv", {"r": r.ravel(), "z": z.ravel(), "axial": strength.ravel()})
    flags = ["--field", "map.csv", "--field-unit", "kG", "--field-length-unit", "cm"]
    flags += ["--field-column", "Bz=axial", "--field-column", "Br=0*r"]
    field = tracks.FieldMap(r=10 * r[:, 0], z=10 * z[0], values=np.dstack([0 * r, strength / 10]))
    assert_same_fit(run_tracks(*flags), fit_hits(hits, field))
    assert "map.csv" in cli_error("tracks", "hits.parquet", *flags, "-o", "map.csv", "--force")


def test_each_track_has_its_reference_point_and_mass(run_tracks, hits, cli):
    points = np.random.default_rng(0).normal(size=(TRACK_COUNT, 3))
    columns = dict(zip(("reference_x", "reference_y", "vertex_z"), points.T, strict=True))
    flags = ("--column", "reference_z=vertex_z", "--mass", "mass", "--pairs", "pairs.csv")
    actual = run_tracks("--field", 3.8, *flags, "--pairs-at", "perigee", mass=MASSES, **columns)
    expected = fit_hits(hits, reference=points, mass=MASSES)
    assert_same_fit(actual, expected)
    np.testing.assert_array_equal(actual["reference_z"], points[:, 2])
    pairs = files.read("pairs.csv", ["positive_id", "negative_id", "mass"])
    momenta = tracks.momentum(expected)[0]
    vectors = np.c_[np.hypot(np.linalg.norm(momenta, axis=1), MASSES), momenta]
    sums = vectors[pairs["positive_id"].astype(int)] + vectors[pairs["negative_id"].astype(int)]
    np.testing.assert_allclose(pairs["mass"] ** 2, sums**2 @ [1, -1, -1, -1], rtol=1e-5)

    arrays = {"position": hits.position / 10, "covariance": hits.covariance / 100}
    np.savez("arrays.npz", **arrays, offsets=hits.offsets, mass=MASSES, reference=points / 10)
    cli("tracks", "arrays.npz", "--field", 3.8, "--unit", "cm", "-o", "tracks.npz", "--force")
    assert_same_fit(np.load("tracks.npz"), expected)


def test_end_states_and_unbiased_residuals_are_written(run_tracks, hits):
    flags = ("--end-states", "--residuals", "hits.npz", "--unbiased-residuals")
    actual = run_tracks("--field", 3.8, "--layout", "barrel", "--mass", "m", *flags, m=MASSES)
    for end, index in (("first", 0), ("last", HIT_COUNT - 1)):
        position = np.column_stack([actual[f"{end}_{axis}"] for axis in "xyz"])
        np.testing.assert_allclose(position, hits.position[index::HIT_COUNT], atol=0.1)
        assert actual[f"{end}_covariance"].shape == (TRACK_COUNT, 15)
    residuals = np.load("hits.npz")
    for name in ("unbiased_residual_u", "unbiased_residual_v"):
        assert np.std(residuals[name] / residuals[f"{name}_error"]) == pytest.approx(1, abs=0.12)


def test_the_material_is_estimated_and_then_used(run_tracks, hits):
    flags = ("--field", 3.8, "--mass", "m", "--thickness", 0.003, "--estimate-material")
    actual = run_tracks(*flags, m=MASSES)
    arrays = (hits.position, hits.covariance, hits.offsets, 3.8)
    estimate = tracks.estimate_material(*arrays, mass=MASSES, material=tracks.ThinLayers(0.003))
    assert f"material scale: {estimate.scale:.4g} +- " in actual["report"]
    assert_same_fit(actual, fit_hits(hits, mass=MASSES, material=estimate.material))


def test_long_tracks_need_their_material(cli, cli_error, reference_data, tmp_path):
    path, output = reference_data / "tracks" / "alice_tpc.npz", tmp_path / "tracks.npz"
    assert "--radiation-length" in cli_error("tracks", path)
    cli("tracks", path, "--radiation-length", 2.9e5, "--energy-loss", "neon", "-o", output)
    np.testing.assert_array_equal(np.load(output)["charge"], np.load(path)["alice_charge"])


def test_drift_radii_are_converted_from_the_unit_of_the_file(cli, tmp_path):
    rng = np.random.default_rng(2)
    radius, angle = 1000.0, np.linspace(0.1, 0.6, 40)
    stereo = np.resize([0.08, -0.08], 40)
    points = radius * np.c_[np.sin(angle), 1 - np.cos(angle), 0.3 * angle]
    tangents = np.c_[np.cos(angle), np.sin(angle), np.full(40, 0.3)]
    wires = np.c_[-stereo * np.sin(angle / 2), stereo * np.cos(angle / 2), np.ones(40)]
    normals = np.cross(wires, tangents)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    distance = rng.uniform(1, 5, 40) * rng.choice([-1, 1], 40)
    centres = points + distance[:, None] * normals - wires * points[:, 2:]
    table = dict(
        zip(
            (*"xyz", "ux", "uy", "uz", "vx", "vy", "vz"),
            np.c_[centres / 10, normals, wires].T,
            strict=True,
        )
    )
    table |= {"track_id": np.zeros(40, int), "step": np.arange(40), "r": abs(distance) / 10}
    files.write(path := tmp_path / "wires.csv", table)
    definitions = ("drift_radius=r", "strip_length=200", "sigma_u=0.01", "sigma_v=0")
    flags = [item for definition in definitions for item in ("--column", definition)]
    flags += ["--order", "step", "--unit", "cm", "--field", 2, "--thickness", 0]
    cli("tracks", path, *flags, "-o", tmp_path / "out.npz", "--residuals", tmp_path / "hits.npz")
    assert np.load(tmp_path / "out.npz")["pt"] == pytest.approx(0.299792458 * 2, rel=1e-3)
    assert abs(np.load(tmp_path / "hits.npz")["drift_side"] @ np.sign(distance)) == 40


def test_tracks_are_extrapolated_and_matched_within_their_events(run_tracks, hits, small_chunks):
    front = [tracks.Cylinder(1300, (-900, 900)), tracks.Disc(900), tracks.Disc(-900)]
    expected = tracks.extrapolate(fit_hits(hits, end_states=True), front, direction="forward")
    is_reached = expected["status"] == 0
    centroids = expected["position"] + 100 * expected["direction"]
    index = np.arange(TRACK_COUNT)
    clusters = dict(zip(("center_x", "center_y", "center_z"), centroids.T, strict=True))
    clusters |= {"event": 10 + index // TRACKS_PER_EVENT, "energy": 1.0 + index}
    clusters["event"][5] = 99
    files.write("clusters.csv", {name: values[::-1] for name, values in clusters.items()})
    actual = run_tracks(
        *("--field", 3.8, "--extrapolate-direction", "forward", "--extrapolate"),
        "ecal=cylinder(1300, (-900, 900)) or disc(900) or disc(z=-900)",
        *("--extrapolate", "plane((0, 0, 2000), (0, 0, 1))"),
        *("--match-clusters", "clusters.csv", "--match-distance", 5, "--match-cut", "energy > 1"),
    )
    np.testing.assert_array_equal(actual["ecal_surface"], expected["surface"])
    np.testing.assert_allclose(actual["ecal_py"], expected["momentum"][:, 1], rtol=1e-6)
    np.testing.assert_allclose(actual["ecal_u_error"], expected["u_error"], rtol=1e-6)
    assert set(actual["plane_z"].round()) == {0, 2000}
    is_matched = is_reached & (index != 0) & (index != 5)
    assert is_matched.sum() > TRACK_COUNT / 2
    np.testing.assert_array_equal(actual["cluster_energy"], np.where(is_matched, 1 + index, np.nan))
    assert f"{is_matched.sum()} tracks matched" in actual["report"]


def test_a_surface_may_lie_between_the_hits(run_tracks):
    actual = run_tracks("--field", 3.8, "--extrapolate", "cylinder(150)")
    np.testing.assert_allclose(np.hypot(actual["cylinder_x"], actual["cylinder_y"]), 150, 1e-6)


def test_the_clusters_of_several_files_are_matched_by_file(
    cli, cli_error, hits, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    states = tracks.extrapolate(fit_hits(hits, end_states=True), tracks.Cylinder(1200))
    event = np.arange(TRACK_COUNT) // 2
    arrays = {name: getattr(hits, name) for name in ("position", "covariance", "offsets")}
    for index in (1, 2):
        np.savez(f"hits{index}.npz", **arrays, field=3.8, spill=event)
        deposits = dict(zip("xyz", (states["position"] + 50 * states["direction"]).T, strict=True))
        files.write(f"calo{index}.csv", deposits | {"event": event, "energy": 0 * event + index})
    cli("clusters", "calo*.csv", "--distance", 1, "-o", "clusters.npz")
    flags = (
        "--extrapolate",
        "cylinder(1200)",
        "--match-clusters",
        "clusters.npz",
        "--match-distance",
        1,
    )
    cli("tracks", "hits*.npz", *flags, "--column", "event=spill", "-o", "tracks.csv")
    actual = files.read("tracks.csv", ["file_index", "cluster_energy", "cluster"])
    np.testing.assert_array_equal(actual["cluster_energy"], actual["file_index"] + 1)
    assert (actual["cluster"].reshape(-1, 2).sum(axis=1) == 1).all()
    assert "the clusters of more than 1 files" in cli_error("tracks", "hits1.npz", *flags)
    assert "the tracks have no event numbers" in cli_error("tracks", "hits*.npz", *flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--field", "1,2"], "give BZ or BX,BY,BZ"),
        (["--field-unit", "kG"], "apply only to the file of a map"),
        (["--energy-loss", "cheese"], "--energy-loss is 'cheese'"),
        (["--passive", "cylinder(22)"], "give cylinder(RADIUS, THICKNESS, substance=..."),
        (["--passive", "disc(1, -1)"], "--passive disc(1, -1): "),
        (["--extrapolate", "print(1)"], "give cylinder(RADIUS"),
        (["--extrapolate", "disc(1)", "--extrapolate", "disc(2)"], "two surfaces named disc"),
        (["--match-clusters", "hits.csv"], "give --match-distance"),
        (["--match-clusters", "hits.csv", "--match-distance", 1], "give it with --extrapolate"),
        (["--unbiased-residuals"], "name it with --residuals"),
        (["--mass", "x"], "track 7 has hits with mass 30 and 60"),
        (["--column", "reference_x=1"], "lacks the column 'reference_y'"),
    ],
)
def test_invalid_options_are_named(cli_error, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    files.write(
        "hits.csv", {"track_id": [7] * 3, "x": [30, 60, 90], "y": [0, 1, 3], "z": [1, 2, 3]}
    )
    errors = ("--sigma-u", 0.1, "--sigma-v", 0.1, "--layout", "barrel")
    assert message in cli_error("tracks", "hits.csv", "--field", 2, *errors, *flags)
