"""`find_vertices` and `Tracks.from_parameters`."""

import pickle

import numpy as np
import pytest
import tracks_vertex_samples as samples

import femtobarn
from femtobarn import to_numpy, tracks
from femtobarn.sim.tracker import Tracker, particle_gun

BEAM = tracks.BeamSpot((0, 0, 0), (0.015, 0.015, 55))


def make_collisions(seed, count, multiplicity, beam=BEAM, **options):
    """Return the tracks of collisions in `beam`, the true vertices, and each track's vertex."""
    rng = np.random.default_rng(seed)
    vertices = beam.position + rng.normal(size=(count, 3)) * beam.sigma
    parameters, covariance, label = samples.generate_collisions(
        rng, vertices, multiplicity, **options
    )
    return tracks.Tracks.from_parameters(parameters, covariance, 2.0), vertices, label


def select_tracks(fitted, rows, device="cpu"):
    parameters = np.column_stack([fitted[name] for name in tracks.PARAMETERS])[rows]
    on_device = femtobarn.to_device(parameters, device)
    return tracks.Tracks.from_parameters(on_device, fitted["covariance"][rows], 2.0)


@pytest.fixture(scope="module")
def pileup():
    multiplicity = 2 + np.random.default_rng(0).geometric(1 / 25, 100)
    return make_collisions(1, 100, multiplicity)


@pytest.mark.parametrize("beam_spot", [BEAM, None], ids=["beam_spot", "estimated"])
def test_trackml_vertices_at_pileup_200(beam_spot, device, reference_data):
    data = np.load(reference_data / "finding" / "vertices_21000.npz")
    fitted = tracks.Tracks.from_parameters(data["parameters"], data["covariance"], field=1.99)
    found = tracks.find_vertices(fitted, beam_spot=beam_spot, device=device)
    truth = data["vertex_position"]
    truth = truth[np.bincount(data["vertex"] + 1, minlength=len(truth) + 1)[1:] >= 2]
    rows, true_rows = samples.match_vertices(found["position"][:, 2], truth[:, 2])
    assert len(rows) >= 112
    assert len(found) - len(rows) <= (3 if beam_spot else 5)
    assert (found["status"] == tracks.VertexStatus.ok).all()
    pulls = samples.compute_vector_pulls(
        found["position"][rows], found["covariance"][rows], truth[true_rows]
    )
    np.testing.assert_allclose(samples.compute_robust_width(pulls), 1, atol=0.2)


def test_atlas_vertices_match_athena(device, reference_data):
    data = np.load(reference_data / "finding" / "vertices_atlas.npz")
    fitted = tracks.Tracks.from_parameters(
        data["parameters"], data["covariance"], 2.0, reference=data["reference"]
    )
    beam_spot = tracks.BeamSpot(data["reference"], data["beam_sigma"])
    found = tracks.find_vertices(fitted, beam_spot, device=device)
    rows, true_rows = samples.match_vertices(found["position"][:, 2], data["amvf_position"][:, 2])
    assert len(found) == len(rows) == 24
    pulls = samples.compute_vector_pulls(
        found["position"][rows],
        data["amvf_covariance"][true_rows],
        data["amvf_position"][true_rows],
    )
    assert np.abs(pulls).max() < 1


@pytest.mark.parametrize(
    ("position", "width", "scale", "has_beam_spot"),
    [
        ((0, 0, 0), 0.015, 1, True),
        ((1.5, -2, 30), 0.015, 1, True),
        ((1.5, -2, 30), 0.015, 1, False),
        ((0, 0, 0), 0.5, 1, True),
        ((0, 0, 0), 0.5, 1, False),
        ((0, 0, 0), 0.002, 0.1, True),
        ((0, 0, 0), 0.015, 20, True),
    ],
    ids=["centred", "offset", "offset_unknown", "wide", "wide_unknown", "precise", "coarse"],
)
def test_isolated_vertices_have_unit_pulls(position, width, scale, has_beam_spot, device):
    count, multiplicity = 600, 20
    beam = tracks.BeamSpot(position, (width, width, 55))
    fitted, truth, _ = make_collisions(2, count, multiplicity, beam, scale=scale)
    found = tracks.find_vertices(
        fitted,
        beam if has_beam_spot else None,
        event_offsets=multiplicity * np.arange(count + 1),
        device=device,
    )
    counts = np.diff(found.event_offsets)
    assert counts.min() == 1
    assert counts.mean() < 1.02
    rows = found.event_offsets[:-1][counts == 1]
    pulls = samples.compute_vector_pulls(
        found["position"][rows], found["covariance"][rows], truth[counts == 1]
    )
    np.testing.assert_allclose(pulls.std(axis=0), 1, atol=0.1)
    np.testing.assert_allclose(pulls.mean(axis=0), 0, atol=0.15)
    assert np.mean(found.label >= 0) > 0.97
    weight_sums = np.bincount(found.label + 1, found.weight)[1:]
    expected_ndf = 2 * weight_sums - (0 if has_beam_spot else 3)
    assert np.median(np.abs(found["ndf"] - expected_ndf)) < 0.01
    assert np.sum(found["chi2"]) / np.sum(found["ndf"]) == pytest.approx(0.93, abs=0.05)


@pytest.mark.parametrize("multiplicity", [2, 3, 5])
def test_vertices_of_few_unequal_tracks_are_found(multiplicity, device):
    count = 500
    scale = np.exp(np.random.default_rng(6).uniform(-2, 2, count * multiplicity))
    fitted, _, _ = make_collisions(7, count, multiplicity, scale=scale)
    offsets = multiplicity * np.arange(count + 1)
    found = tracks.find_vertices(fitted, BEAM, event_offsets=offsets, device=device)
    assert np.mean(np.diff(found.event_offsets) == 1) > 0.94


def test_tracks_are_assigned_and_vertices_sorted(pileup, device):
    fitted, truth, true_label = pileup
    found = tracks.find_vertices(fitted, BEAM, device=device)
    rows, true_rows = samples.match_vertices(found["position"][:, 2], truth[:, 2])
    assert len(rows) >= 90
    assert len(found) - len(rows) <= 1
    true_vertex = np.full(len(found) + 1, -1)
    true_vertex[rows] = true_rows
    assert np.mean(true_vertex[found.label] == true_label) > 0.88
    is_assigned = found.label >= 0
    label = found.label[is_assigned]
    np.testing.assert_array_equal(found["n_tracks"], np.bincount(label))
    np.testing.assert_allclose(found["sum_pt2"], np.bincount(label, fitted["pt"][is_assigned] ** 2))
    assert (np.diff(found["sum_pt2"]) <= 0).all()
    assert ((found.weight > 0) == is_assigned).all()
    assert found.weight.max() <= 1


def test_displaced_tracks_get_no_vertex(device):
    rng = np.random.default_rng(3)
    vertices = np.array([[0, 0, 5], *(rng.normal(size=(30, 3)) * 20)])
    parameters, covariance, label = samples.generate_collisions(rng, vertices, [80] + [1] * 30)
    fitted = tracks.Tracks.from_parameters(parameters, covariance, 2.0)
    for beam_spot in (BEAM, None):
        found = tracks.find_vertices(fitted, beam_spot, device=device)
        np.testing.assert_allclose(found["position"], [[0, 0, 5]], atol=0.03)
        assert (found.label[label > 0] == -1).all()


def test_result_is_independent_of_batch_threads_and_memory(pileup, device):
    fitted = pileup[0]
    single = tracks.find_vertices(fitted, BEAM, device=device)
    count = len(fitted)
    batch = select_tracks(fitted, np.r_[:7, :count, :count], device)
    thread_count = femtobarn.thread_count()
    femtobarn.set_thread_count(3)
    try:
        offsets = [0, 7, 7, 7 + count, 7 + 2 * count]
        found = tracks.find_vertices(batch, BEAM, event_offsets=offsets, device=device)
    finally:
        femtobarn.set_thread_count(thread_count)
    first, second, end = found.event_offsets[2:]
    for name, expected in single.to_dict().items():
        np.testing.assert_array_equal(to_numpy(found[name])[first:second], expected)
        np.testing.assert_array_equal(to_numpy(found[name])[second:end], expected)
    expected_label = np.where(single.label >= 0, single.label + second, -1)
    np.testing.assert_array_equal(to_numpy(found.label)[-count:], expected_label)

    order = np.random.default_rng(4).permutation(count)
    shuffled = tracks.find_vertices(select_tracks(fitted, order), BEAM, device=device)
    np.testing.assert_array_equal(shuffled.label, single.label[order])
    np.testing.assert_allclose(shuffled["position"], single["position"], atol=1e-5)


@pytest.mark.parametrize("beam_spot", [BEAM, None], ids=["beam_spot", "estimated"])
@pytest.mark.parametrize(
    ("rows", "vertex_count"),
    [([], 0), ([0], 0), ([0, 1], 1), ([0] * 10, 1), ([0] * 5000, 1)],
    ids=["none", "one", "two", "ten_copies", "many_copies"],
)
def test_few_and_repeated_tracks_give_finite_results(rows, vertex_count, beam_spot, device):
    fitted = select_tracks(make_collisions(5, 1, 2)[0], np.array(rows, int))
    found = tracks.find_vertices(fitted, beam_spot, device=device)
    assert len(found) == vertex_count
    assert found["position"].shape == (vertex_count, 3)
    assert len(found.label) == len(rows)
    decays = tracks.find_decays(fitted, found, device=device)
    assert len(decays) == 0
    vertex = tracks.fit_vertices(fitted, np.arange(len(rows)), [0, len(rows)], device=device)
    assert (vertex["status"][0] == tracks.VertexStatus.ok) == (len(rows) == 2)
    for values in (*found.to_dict().values(), found.weight, *vertex.to_dict().values()):
        assert np.isfinite(values).all()


def test_fitted_hits_give_their_vertex(device):
    hits = particle_gun(Tracker.barrel(), 50, pt=(0.5, 5), seed=1)
    hits.position[3] = np.nan
    arrays = (hits.position.astype(np.float32), hits.covariance, hits.offsets)
    fitted = tracks.fit(*arrays, 3.8, reference=(3, 4, 5))
    found = tracks.find_vertices(fitted, BEAM, device=device)
    pulls = samples.compute_vector_pulls(found["position"], found["covariance"], np.zeros(3))
    assert pulls.shape == (1, 3)
    assert np.abs(pulls).max() < 3
    assert found.label[0] == -1
    assert found["n_tracks"][0] >= 46


def test_results_pickle_and_print(pileup):
    fitted = pickle.loads(pickle.dumps(pileup[0]))
    found = tracks.find_vertices(fitted, BEAM)
    restored = pickle.loads(pickle.dumps(found))
    np.testing.assert_equal(restored.to_dict(), tracks.find_vertices(pileup[0], BEAM).to_dict())
    np.testing.assert_array_equal(restored.label, found.label)
    assert repr(restored).startswith(f"<PrimaryVertices: {len(found)} ok; position, covariance")
    assert len(restored.to_pandas()) == len(found)
    decays = tracks.find_decays(fitted, restored, min_significance=0)
    restored_decays = pickle.loads(pickle.dumps(decays))
    np.testing.assert_array_equal(restored_decays.track_momentum, decays.track_momentum)


def test_invalid_arguments_raise(pileup):
    fitted = pileup[0]
    for options, message in [
        ({"beam_spot": (0, 0, 0)}, "beam_spot is a tuple"),
        ({"beam_spot": tracks.BeamSpot((0, 0, np.nan), (1, 1, 1))}, "beam spot's position"),
        ({"beam_spot": tracks.BeamSpot((0, 0, 0), (-1, 1, 1))}, r"sigma is \(-1, 1, 1\)"),
        ({"event_offsets": [0, 5]}, "event_offsets ends at 5"),
        ({"event_offsets": []}, "event_offsets is empty"),
        ({"min_tracks": 1}, "min_tracks is 1"),
        ({"min_log_likelihood_gain": 0}, "min_log_likelihood_gain is 0"),
    ]:
        with pytest.raises(femtobarn.ArgumentError, match=message):
            tracks.find_vertices(fitted, **options)
    hits = particle_gun(Tracker.barrel(), 5, seed=1)
    arrays = (hits.position, hits.covariance, hits.offsets, 3.8)
    for value, message in [
        (tracks.fit(*arrays, method="prefit"), "a pre-fit has no covariance"),
        (tracks.fit(*arrays, beam_spot=BEAM), "fitted with a beam_spot"),
        (hits, "tracks is a TrackerHits"),
    ]:
        with pytest.raises(femtobarn.ArgumentError, match=message):
            tracks.find_vertices(value)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_from_parameters_reproduces_a_fit(dtype, device):
    hits = particle_gun(Tracker.barrel(), 20, seed=2)
    expected = tracks.fit(hits.position.astype(dtype), hits.covariance, hits.offsets, 3.8)
    parameters = np.column_stack([expected[name] for name in tracks.PARAMETERS])
    covariance = expected["covariance"].copy()
    parameters[0, 2], covariance[1, 0], covariance[2, 1] = np.nan, -1, 1e3
    actual = tracks.Tracks.from_parameters(femtobarn.to_device(parameters, device), covariance, 3.8)
    statuses = [tracks.Status(status).name for status in to_numpy(actual["status"])[:4]]
    assert statuses == ["not_finite", "bad_covariance", "bad_covariance", "ok"]
    for name in actual:
        values = to_numpy(actual[name])
        assert values.dtype == expected[name].dtype
        np.testing.assert_allclose(values[3:], expected[name][3:], rtol=1e-6, atol=1e-7)
        assert name == "status" or not values[:3].any()
    np.testing.assert_allclose(
        to_numpy(tracks.convert(actual, "edm4hep")[0])[3:],
        tracks.convert(expected, "edm4hep")[0][3:],
        rtol=1e-6,
    )


def test_from_parameters_rejects_invalid_arguments():
    parameters, covariance = np.ones((2, 5)), np.tile(np.eye(5), (2, 1, 1))
    for arguments, message in [
        ((parameters[:, :4], covariance, 2), r"parameters has shape \(2, 4\)"),
        ((parameters, covariance[:, 0], 2), r"covariance has shape \(2, 5\)"),
        ((parameters, covariance, None), "the field is missing"),
        ((parameters, covariance, np.nan), "field is nan"),
    ]:
        with pytest.raises(femtobarn.ArgumentError, match=message):
            tracks.Tracks.from_parameters(*arguments)
