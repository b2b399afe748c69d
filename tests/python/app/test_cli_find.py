"""`femtobarn find`, `tracks.find_files`, and the plots of found tracks."""

import numpy as np
import pytest

import femtobarn
from femtobarn import files, plots, sim, tracks
from femtobarn.sim import tracker

EVENT_COUNT, PROMPT_COUNT, DECAY_COUNT = 12, 30, 3
COVARIANCE_COLUMNS = ("cov_xx", "cov_xy", "cov_yy", "cov_xz", "cov_yz", "cov_zz")
RADII = (30, 70, 110, 160, 250, 340, 420)
DETECTOR = tracks.Detector(
    tracks.Layer("cylinder", radius, (-900, 900), thickness=0.015) for radius in RADII
)
OUTPUT_NAMES = ("output", "labels", "vertices", "decays")


def simulate_events(**decay_options):
    """Return a table of hits, with the columns particle and layer, and the true z of each event."""
    rng = np.random.default_rng(1)
    origins = rng.normal(size=(EVENT_COUNT, 3)) * [0.01, 0.01, 30]
    count = EVENT_COUNT * PROMPT_COUNT
    phi, slope = rng.uniform(-np.pi, np.pi, count), rng.uniform(-1.2, 1.2, count)
    prompt = {
        "momentum": (rng.uniform(0.5, 3, count) * [np.cos(phi), np.sin(phi), slope]).T,
        "charge": rng.choice([-1.0, 1.0], count),
        "vertex": origins.repeat(PROMPT_COUNT, axis=0),
        "mass": np.full(count, tracks.PION_MASS),
    }
    decay_options = {"pt": (2, 4), "eta": (-0.8, 0.8), "decay_length": 5, "seed": 2} | decay_options
    daughters = sim.generate_decays(origins.repeat(DECAY_COUNT, axis=0), **decay_options)
    particles = {name: np.concatenate([prompt[name], daughters[name]]) for name in prompt}
    hits = tracker.simulate(tracker.Tracker.barrel(RADII, 2.0), **particles, seed=3)
    event = np.r_[np.arange(count) // PROMPT_COUNT, np.arange(len(daughters["mass"])) // 6]
    particle = np.arange(len(event)).repeat(np.diff(hits.offsets))
    table = dict(zip("xyz", hits.position.T, strict=True))
    table |= zip(COVARIANCE_COLUMNS, hits.covariance.T, strict=True)
    radius = np.hypot(table["x"], table["y"])
    table |= {"event": 100 + event[particle], "particle": particle}
    table["layer"] = np.abs(radius[:, None] - RADII).argmin(axis=1)
    order = np.lexsort([rng.random(len(particle)), table["event"]])
    return {name: values[order] for name, values in table.items()}, origins[:, 2]


@pytest.fixture(scope="module")
def events():
    return simulate_events()


def stack_columns(table, names):
    return np.column_stack([table[name] for name in names])


def find_event_offsets(table):
    return np.searchsorted(table["event"], 100 + np.arange(EVENT_COUNT + 1))


@pytest.fixture(scope="module")
def reconstruction(events):
    """The found and the fitted tracks, the vertices and the decays, from the library's calls."""
    table, _ = events
    found = tracks.find_tracks(
        stack_columns(table, "xyz"),
        stack_columns(table, COVARIANCE_COLUMNS),
        2.0,
        detector=DETECTOR,
        layer=table["layer"],
        event_offsets=find_event_offsets(table),
        device="cpu",
    )
    fitted = found.fit(device="cpu")
    vertices = tracks.find_vertices(fitted, device="cpu")
    return found, fitted, vertices, tracks.find_decays(fitted, vertices, mass_range=(0.4, 0.6))


@pytest.fixture
def run_find(cli, tmp_path):
    """Run the command with all outputs, and return them and the printed text."""
    DETECTOR.save(tmp_path / "detector.txt")

    def run(path, *options, has_detector=True, field=2):
        flags = [item for name in OUTPUT_NAMES for item in (f"--{name}", tmp_path / f"{name}.npz")]
        flags += ["--detector", tmp_path / "detector.txt"] if has_detector else []
        text = cli("find", path, "--field", field, "--device", "cpu", "--force", *flags, *options)
        return {name: dict(np.load(tmp_path / f"{name}.npz")) for name in OUTPUT_NAMES}, text

    return run


def assert_tracks_are_found(labels, table):
    event = table["event"] - table["event"].min()
    label = np.where(labels["track_id"] < 0, -1, 1000 * event + labels["track_id"])
    score = tracks.score_tracks(label, table["particle"])
    assert score.efficiency > 0.97
    assert score.fake_rate < 0.01


@pytest.mark.parametrize("name", ["hits.csv", "hits.npz", "hits.parquet", "hits.root"])
def test_outputs_match_the_library(name, run_find, events, reconstruction, tmp_path):
    table, true_z = events
    found, fitted, vertices, decays = reconstruction
    files.write(tmp_path / name, table)
    outputs, text = run_find(tmp_path / name)
    output, labels, vertex_table, decay_table = outputs.values()
    assert_tracks_are_found(labels, table)
    np.testing.assert_array_equal(labels["event"], table["event"])
    first_track = found.event_offsets[labels["event"] - 100]
    np.testing.assert_array_equal(
        np.where(labels["track_id"] < 0, -1, first_track + labels["track_id"]), found.label
    )
    for column in ("pt", "d0", "chi2", "status", "covariance"):
        np.testing.assert_array_equal(output[column], fitted[column])
    np.testing.assert_array_equal(stack_columns(vertex_table, "xyz"), vertices["position"])
    np.testing.assert_allclose(vertex_table["z"][vertex_table["vertex_id"] == 0], true_z, atol=0.06)
    assert np.mean(output["vertex_id"] == 0) > 0.8
    np.testing.assert_array_equal(decay_table["mass"], decays["mass"])
    first_track = found.event_offsets[decay_table["event"] - 100]
    np.testing.assert_array_equal(first_track + decay_table["positive_id"], decays["positive"])
    assert np.sum(np.abs(decay_table["mass"] - sim.K0S_MASS) < 0.015) >= 28
    assert f"events: {EVENT_COUNT}; hits: {len(table['x']):,}" in text


def test_results_do_not_depend_on_batches(run_find, events, tmp_path, request):
    files.write(tmp_path / "hits.csv", events[0])
    expected, _ = run_find(tmp_path / "hits.csv", has_detector=False)
    request.getfixturevalue("small_chunks")
    actual, _ = run_find(tmp_path / "hits.csv", has_detector=False)
    for name, table in expected.items():
        for column in table.keys() - {"metadata"}:
            np.testing.assert_array_equal(actual[name][column], table[column], column)


def test_shuffled_rows_with_local_errors_in_cm(run_find, events, tmp_path):
    order = np.random.default_rng(0).permutation(len(events[0]["x"]))
    table = {name: values[order] for name, values in events[0].items()}
    stored = {"evt": table["event"], "hit_id": order} | {name: table[name] / 10 for name in "xyz"}
    stored["x"][0] = np.nan
    files.write(tmp_path / "hits.parquet", stored)
    options = ["--unit", "cm", "--sigma-u", 0.01, "--sigma-v", 0.025, "--thickness", 0.015]
    options += ["--save-detector", tmp_path / "inferred.txt", "--plot", tmp_path / "event.png"]
    outputs, text = run_find(tmp_path / "hits.parquet", *options, has_detector=False)
    assert_tracks_are_found(outputs["labels"], table)
    np.testing.assert_array_equal(outputs["labels"]["hit_id"], order)
    assert "hits left out as invalid, repeated or in no layer: 1\n" in text
    layers = tracks.Detector.load(tmp_path / "inferred.txt").layers
    np.testing.assert_allclose(sorted(layer.position for layer in layers), RADII, atol=0.1)
    assert (tmp_path / "event.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("form", ["event", "event_offsets", "lists"])
def test_arrays_and_lists_in_a_field_map(form, run_find, events, tmp_path):
    import awkward as ak

    table, path = events[0], tmp_path / "hits.npz"
    arrays = {"position": stack_columns(table, "xyz"), "event": table["event"]}
    arrays["covariance"] = stack_columns(table, COVARIANCE_COLUMNS)
    if form == "event_offsets":
        arrays = {**arrays, form: find_event_offsets(table)}
        del arrays["event"]
    np.savez(path, **arrays)
    if form == "lists":
        sizes, path = np.diff(find_event_offsets(table)), tmp_path / "hits.parquet"
        lists = {name: ak.unflatten(table[name], sizes) for name in (*"xyz", *COVARIANCE_COLUMNS)}
        ak.to_parquet(ak.Array(lists), path)
    values = np.broadcast_to([0.0, 2.0], (2, 2, 2))
    np.savez(tmp_path / "field.npz", r=[0, 2000], z=[-3000, 3000], values=values)
    outputs, _ = run_find(path, field=tmp_path / "field.npz")
    assert_tracks_are_found(outputs["labels"], table)
    assert len(np.unique(outputs["vertices"]["event"])) == EVENT_COUNT


def test_trackml_files(cli, tmp_path, reference_data):
    data = np.load(reference_data / "finding" / "trackml_21000.npz")
    is_kept = data["position"][:, 1] > np.abs(data["position"][:, 0])  # a quarter, for speed
    volume, layer = data["volume"][is_kept], data["layer"][is_kept]
    first_layers = {value: layer[volume == value].min() for value in np.unique(volume)}
    table = {"hit_id": 1 + np.flatnonzero(is_kept), "volume_id": volume}
    table |= zip("xyz", data["position"][is_kept].T, strict=True)
    table["layer_id"] = 2 * (1 + layer - np.array([first_layers[value] for value in volume]))
    table["module_id"] = data["module"][is_kept]
    path, field = tmp_path / "event000021000-hits.csv", reference_data / "finding/trackml_field.npz"
    files.write(path, table)
    cli("find", path, "--field", field, "--labels", tmp_path / "labels.npz")
    labels = np.load(tmp_path / "labels.npz")
    assert (labels["event"] == 21000).all()
    np.testing.assert_array_equal(labels["hit_id"], table["hit_id"])
    score = tracks.score_tracks(labels["track_id"], data["particle"][is_kept])
    is_prompt = np.hypot(*data["particle_vertex"].T[:2]) < 1
    px, py = data["particle_momentum"].T[:2]
    assert score.select(is_prompt & (py > np.maximum(0.5, 2 * np.abs(px)))).efficiency > 0.98


@pytest.mark.parametrize(
    ("particle", "code", "mass", "daughter_masses"),
    [
        ("lambda", 3122, 1.115683, (tracks.PROTON_MASS, tracks.PION_MASS)),
        ("lambda", -3122, 1.115683, (tracks.PION_MASS, tracks.PROTON_MASS)),
        ("conversion", 22, 0.002, (tracks.ELECTRON_MASS, tracks.ELECTRON_MASS)),
    ],
)
def test_other_decays(particle, code, mass, daughter_masses, tmp_path):
    length = 25 * mass
    table, _ = simulate_events(mass=mass, daughter_masses=daughter_masses, decay_length=length)
    files.write(tmp_path / "hits.npz", table)
    summary = tracks.find_files(
        tmp_path / "hits.npz",
        field=2,
        detector=DETECTOR,
        decays=tmp_path / "decays.npz",
        particles=particle,
        decay_options={"max_pointing_chi2": 20},
    )
    decays = np.load(tmp_path / "decays.npz")
    assert summary.statistics["decays"] == len(decays["mass"])
    is_near = np.abs(decays["mass"] - mass) < (0.02 if code == 22 else 0.006)
    assert np.sum(is_near & (decays["particle"] == code)) >= 18


def test_empty_input_gives_empty_outputs(run_find, events, tmp_path):
    files.write(tmp_path / "hits.csv", {name: values[:0] for name, values in events[0].items()})
    outputs, text = run_find(tmp_path / "hits.csv", has_detector=False)
    assert all(len(table["event"]) == 0 for table in outputs.values())
    assert "0 of 0 tracks fitted" in text


def test_invalid_input_is_refused(cli_error, events, tmp_path):
    path, detector = tmp_path / "hits.npz", tmp_path / "detector.txt"
    files.write(path, events[0])
    files.write(tmp_path / "bare.npz", {name: events[0][name] for name in "xyz"})
    DETECTOR.save(detector)
    for arguments, message in [
        ([path], "--field"),
        ([path, "--field", 0], "field"),
        ([path, "--field", 2, "--min-pt", -1], "--min-pt is -1"),
        ([path, "--field", 2, "--mass", "quark"], "--mass is 'quark'"),
        ([path, "--field", 2, "--particle", "k0s"], "only with --decays"),
        ([path, "--field", 2, "--decays", tmp_path / "d.npz", "--particle", "b"], "--particle"),
        ([path, "--field", 2, "--labels", path, "--force"], "would replace the input"),
        ([path, "--field", 2, "--save-detector", detector], "detector.txt exists"),
        ([path, "--field", 2, "--detector", detector, "--unit", "cm"], "check --detector and"),
        ([tmp_path / "bare.npz", "--field", 2], "give --sigma-u and --sigma-v"),
    ]:
        assert message in cli_error("find", *arguments)
    with pytest.raises(femtobarn.ArgumentError, match="min_momentum is no option"):
        tracks.find_files(path, field=2, min_momentum=1)


def test_efficiency_plot_shows_the_found_fractions():
    particle = np.arange(400).repeat(5)
    pt, eta = np.tile([0.5, 2.0], 200), np.repeat([-1.0, 1.0], 200)
    is_lost = (pt < 1) & (eta > 0)
    score = tracks.score_tracks(np.where(is_lost[particle], -1, particle), 7 * particle)
    options = {"pt_bins": [0.1, 1, 10], "eta_bins": [-2, 0, 2, 3]}
    for figure in (
        plots.track_efficiency(score, pt, eta, **options),
        plots.track_efficiency(score, pt.repeat(7), eta.repeat(7), **options),
        plots.track_efficiency(
            {"$a": score}, pt[::-1], eta[::-1], ids=7 * np.arange(400)[::-1], **options
        ),
    ):
        fractions = [axes.containers[0][0].get_ydata().tolist() for axes in figure.axes]
        assert fractions == [[0.5, 1], [1, 0.5]]
    with pytest.raises(femtobarn.ArgumentError, match="ids go up to 2793"):
        plots.track_efficiency(score, pt[:5], eta[:5])


def test_event_display_draws_the_selected_event(reconstruction, events):
    found, fitted, vertices, decays = reconstruction
    xy_axes, _, beam_axes = plots.event(found, fitted, vertices, decays, index=3).axes
    table = events[0]
    lines = {line.get_label(): line for line in xy_axes.lines}
    np.testing.assert_array_equal(lines["hits"].get_xdata(), table["x"][table["event"] == 103])
    assert 1 <= len(lines["Decays"].get_xdata()) <= np.diff(decays.event_offsets)[3]
    (leading,) = (line for line in beam_axes.lines if line.get_label() == "Leading vertex")
    assert leading.get_xdata()[0] == pytest.approx(events[1][3], abs=0.06)
    ends = np.array([segment[-1] for segment in xy_axes.collections[0].get_segments()])
    assert np.abs(np.hypot(*ends.T)[:, None] - RADII).min(axis=1).max() < 0.01
    assert len(plots.event(found, min_pt=1e3).axes) == 2
    with pytest.raises(femtobarn.ArgumentError, match="index is 12"):
        plots.event(found, index=12)
