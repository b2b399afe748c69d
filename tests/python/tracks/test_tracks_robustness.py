"""Straight, degenerate and invalid input, and the bugs reported against other track fits."""

import numpy as np
import pytest
import tracks_reference as ref

import femtobarn
from femtobarn import tracks
from femtobarn.sim.tracker import Tracker, particle_gun, simulate
from femtobarn.tracks import Status

pytestmark = pytest.mark.parametrize("method", ref.METHODS)

PIXEL_TRACKER = Tracker.barrel(ref.RADII[:4])
ISOTROPIC_COVARIANCE = [1e-4, 0, 1e-4, 0, 0, 1e-4]


def fit_points(points, method, device, field=3.8, **options):
    points = np.asarray(points, dtype=float)
    covariance = np.tile(ISOTROPIC_COVARIANCE, (len(points), 1))
    return tracks.fit(
        points, covariance, [0, len(points)], field, method=method, device=device, **options
    )


def assert_valid_result(result):
    assert not result["status"].any()
    for name in result:
        assert np.isfinite(result[name]).all(), name
    scale = ref.get_errors(result)
    correlation = ref.get_covariance_matrices(result) / scale[:, :, None] / scale[:, None, :]
    assert np.linalg.eigvalsh(correlation).min() > 1e-6


def rotate_hits(hits, angle):
    cos, sin = np.cos(angle), np.sin(angle)
    rotation = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    matrices = hits.covariance[:, [0, 1, 3, 1, 2, 4, 3, 4, 5]].reshape(-1, 3, 3)
    return ref.replace(
        hits,
        covariance=(rotation @ matrices @ rotation.T).reshape(-1, 9)[:, [0, 1, 4, 2, 5, 8]],
        **{name: getattr(hits, name) @ rotation.T for name in ("position", "normals", "strips")},
    )


@pytest.mark.parametrize("name", ["tilted", "disc strips", "loopers"])
def test_rotation_about_the_beam_changes_only_phi(name, method, device):
    tracker, gun_options = ref.DETECTORS[name]
    hits = particle_gun(tracker, 500, **gun_options, seed=0)
    before = ref.fit_simulated(hits, method=method, device=device)
    for angle in (np.pi / 2, 2.5):
        after = ref.fit_simulated(rotate_hits(hits, angle), method=method, device=device)
        deviation = ref.subtract_parameters(
            ref.get_parameters(after), ref.get_parameters(before) + np.eye(5)[2] * angle
        )
        assert np.abs(deviation / ref.get_errors(before)).max() < 1e-5
        np.testing.assert_allclose(ref.get_errors(after), ref.get_errors(before), rtol=1e-6)
        np.testing.assert_allclose(after["chi2"], before["chi2"], atol=1e-3)


@pytest.mark.parametrize("direction", [(1, 0, 0), (0, -1, 2), (3, 4, -5), (-1, 0, 1)])
@pytest.mark.parametrize("count", [3, 4, 10])
def test_aligned_hits(direction, count, method, device):
    """cmssw 35128 and 51390: NaN for aligned hits, or in what is derived from the fit."""
    result = fit_points(np.outer(np.arange(1, count + 1) * 32.0, direction), method, device)
    assert_valid_result(result)
    expected = [0, 0, np.arctan2(*direction[1::-1]), direction[2] / np.hypot(*direction[:2]), 0]
    assert (
        np.abs(ref.subtract_parameters(ref.get_parameters(result), np.array([expected]))).max()
        < 1e-9
    )
    derived = [*tracks.momentum(result), *tracks.pair_mass(result, [0], [0])]
    for convention in tracks.CONVENTIONS:
        derived += tracks.convert(result, convention)
    assert all(np.isfinite(values).all() for values in derived)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [3, 4, 10])
def test_covariances_stay_definite_up_to_infinite_momentum(count, dtype, method, device):
    """mkFit 254 and delphes 192: negative variances at high pT, and from a subtraction."""
    tracker = Tracker.barrel(ref.RADII[:count], sigma_u=0.003, sigma_v=0.003)
    hits = particle_gun(tracker, 3000, pt=(100, 1e15), eta=(-3, 3), seed=0)
    result = ref.fit_simulated(
        ref.replace(hits, position=hits.position.astype(dtype)), method=method, device=device
    )
    assert_valid_result(result)
    for convention in tracks.CONVENTIONS:
        assert (np.einsum("nii->ni", tracks.convert(result, convention)[1]) > 0).all()


def test_tev_muons_are_not_taken_as_straight(method, device):
    """cmssw 44748: pT doubled above 1.2 TeV."""
    hits = particle_gun(Tracker.barrel(), 4000, pt=(1500, 1500), seed=0)
    ratio = ref.fit_simulated(hits, method=method, device=device)["q_over_pt"] / hits.truth[:, 4]
    assert ratio.mean() == pytest.approx(1, abs=0.01)


def test_charge_off_the_axis(method, device):
    """EICrecon 1213: wrong charges for muons made 1 mm off the axis."""
    hits = particle_gun(PIXEL_TRACKER, 4000, pt=(0.5, 10), vertex_sigma=(1, 1, 1), seed=0)
    assert (
        ref.fit_simulated(hits, method=method, device=device)["charge"] == np.sign(hits.truth[:, 4])
    ).all()


def test_phi_at_the_branch_cut(method, device):
    """traccc 736: phi far outside its range."""
    hits = simulate(
        PIXEL_TRACKER, np.tile([-2.0, 0, 1], (1000, 1)), np.ones(1000), np.zeros((1000, 3)), seed=0
    )
    phi = ref.fit_simulated(hits, method=method, device=device)["phi"]
    assert np.abs(phi).max() <= np.pi
    assert np.abs(phi).min() > np.pi - 0.01
    assert 0.4 < (phi > 0).mean() < 0.6


def test_reversed_hit_order(method, device):
    """AliceO2 15334: the wrong sign of the slope. The helix is traversed in reverse."""
    hits = particle_gun(Tracker.barrel(ref.RADII[:4], thickness=0), 500, seed=0)
    backward = ref.replace(hits, position=hits.position[::-1], covariance=hits.covariance[::-1])
    forward_result, backward_result = (
        ref.fit_simulated(h, method=method, device=device) for h in (hits, backward)
    )
    expected = ref.get_parameters(forward_result) * [-1, 1, 1, -1, -1] + [0, 0, np.pi, 0, 0]
    assert (
        np.abs(
            ref.subtract_parameters(ref.get_parameters(backward_result)[::-1], expected)
            / ref.get_errors(forward_result)
        ).max()
        < 0.02
    )


def test_gaps_of_exactly_half_a_turn(method, device):
    angle = np.array([0.25, 0.5, 1.5, 1.75]) * np.pi
    points = np.stack([100 * np.sin(angle), 100 - 100 * np.cos(angle), 30 * angle], axis=1)
    result = fit_points(points, method, device, energy_loss=None)
    assert_valid_result(result)
    expected = [0, 0, 0, 0.3, -1 / (380 * ref.GEV_PER_TESLA_MM)]
    np.testing.assert_allclose(ref.get_parameters(result)[0], expected, atol=1e-6)


def corrupt_tracks(hits):
    """Corrupt the tracks 1, 3, 5 ..., and return the fields and the expected statuses."""
    position, covariance, thickness = (
        a.reshape(len(hits.truth), 4, -1) for a in (hits.position, hits.covariance, hits.thickness)
    )
    field = np.full(len(hits.truth), 3.8)
    expected = np.zeros(len(hits.truth), int)
    available_tracks = iter(range(1, len(expected), 2))

    def assign_status(status):
        track = next(available_tracks)
        expected[track] = status
        return track

    for value in (np.nan, np.inf):
        for hit in range(4):
            for array in (position, covariance, thickness):
                for column in range(array.shape[2]):
                    array[assign_status(Status.not_finite), hit, column] = value
        field[assign_status(Status.not_finite)] = value
    for first, second in [(0, 1), (1, 2), (2, 3), (0, 3), (1, 3)]:  # acts 767
        track = assign_status(Status.repeated_hits)
        position[track, second] = position[track, first]
    position[assign_status(Status.repeated_hits)] = 0
    covariance[assign_status(Status.bad_covariance), 0] = [1e-4, 1.01e-4, 1e-4, 0, 0, 1e-4]
    covariance[assign_status(Status.bad_covariance), 3] *= -1
    covariance[assign_status(Status.bad_covariance), 1] = [1e-4, 0, 1e-4, 0, 0, -1e-7]
    covariance[assign_status(Status.bad_covariance), 2] = 0
    thickness[assign_status(Status.bad_material), 2] = -0.01
    field[assign_status(Status.no_field)] = 0
    for order in ([0, 2, 1, 3], [1, 0, 2, 3], [0, 1, 3, 2], [0, 3, 1, 2]):
        track = assign_status(Status.unordered_hits)
        position[track], covariance[track] = position[track, order], covariance[track, order]
    position[assign_status(Status.underdetermined), :, :2] = 30
    return field, expected


@pytest.mark.parametrize("residuals", [False, True])
def test_invalid_tracks_get_a_status_and_affect_no_other(residuals, method, device):
    hits = particle_gun(PIXEL_TRACKER, 220, seed=0)
    options = {"method": method, "device": device, "residuals": residuals}
    clean = ref.fit_simulated(hits, **options)
    field, expected = corrupt_tracks(hits)
    result = ref.fit_simulated(hits, field, **options)
    assert [Status(code) for code in result["status"]] == [Status(code) for code in expected]
    for name in set(result) - {"status"}:
        is_valid = np.repeat(expected == 0, len(result[name]) // len(expected))
        assert (result[name][is_valid] == clean[name][is_valid]).all(), name
        assert not result[name][~is_valid].any(), name


def test_hit_counts_out_of_range(method, device):
    counts = np.array([0, 1, 2, 3, 1024, 1025, 0])
    points = np.outer(np.concatenate([np.arange(1, n + 1) for n in counts]), [10.0, 5, 2])
    offsets = np.concatenate([[0], counts.cumsum()])
    result = tracks.fit(
        points,
        np.tile(ISOTROPIC_COVARIANCE, (len(points), 1)),
        offsets,
        3.8,
        method=method,
        material=tracks.ThinLayers(1e-4),
        device=device,
    )
    assert list(result["status"]) == [1, 1, 1, 0, 0, Status.too_many_hits, 1]


def test_no_tracks(method, device):
    result = tracks.fit(np.zeros((0, 3)), np.zeros((0, 6)), [0], 3.8, method=method, device=device)
    assert len(result) == 0
    assert result["covariance"].shape == (0, 15)


def test_parallel_strips_are_underdetermined(method, device):
    hits = particle_gun(Tracker.barrel(strip_length=100), 50, seed=0)
    assert (
        ref.fit_simulated(hits, method=method, device=device)["status"] == Status.underdetermined
    ).all()


def test_random_hits_never_give_nan(method, device):
    rng = np.random.default_rng(7)
    counts = rng.integers(3, 12, 3000)
    scale = 10.0 ** np.repeat(rng.uniform(-4, 8, 3000), counts)
    points = (rng.normal(size=(counts.sum(), 3)) * scale[:, None]).astype(np.float32)
    result = tracks.fit(
        points,
        np.tile(ISOTROPIC_COVARIANCE, (len(points), 1)),
        np.concatenate([[0], counts.cumsum()]),
        3.8,
        method=method,
        device=device,
        outlier_chi2=20,
    )
    for name in result:
        assert np.isfinite(result[name]).all(), name
    assert (result["covariance"][result["status"] == 0][:, ref.VARIANCE_INDICES] > 0).all()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"offsets": [0, 5, 4, 8]}, "offsets falls from 5 to 4"),
        ({"offsets": [0, 4, 9]}, "offsets ends at 9"),
        ({"offsets": [0, 4.5, 8]}, "offsets holds 4.5"),
        ({"offsets": []}, "offsets is empty"),
        ({"position": np.zeros((8, 2))}, r"position has shape \(8, 2\)"),
        ({"covariance": np.zeros((7, 6))}, r"covariance has shape \(7, 6\)"),
        ({"covariance": None}, "covariance has 0 numbers"),
        ({"field": 0}, "field is 0"),
        ({"field": np.nan}, "field is nan"),
        ({"field": [1, 2, 3]}, r"field has shape \(3,\)"),
        ({"field": "3.8"}, "field must hold numbers"),
        ({"method": "kalman"}, "method 'kalman' is unknown"),
        ({"method": "prefit", "residuals": True}, "the pre-fit has no residuals"),
        ({"mass": -1}, "mass is -1"),
        ({"material": 0.01}, "give ThinLayers or UniformMaterial"),
        ({"material": tracks.ThinLayers(-1)}, "thickness is -1"),
        ({"material": tracks.UniformMaterial(0)}, "radiation_length is 0"),
        ({"reference": (0, 0, np.inf)}, "reference holds inf"),
        ({"beam_spot": tracks.BeamSpot((0, 0, 0), (0, 1, 1))}, "sigma in x is 0"),
        ({"outlier_chi2": -1}, "outlier_chi2 is -1"),
        ({"stream": 0}, "the hits are in host memory"),
        ({"device": "tpu"}, "device 'tpu' is unknown"),
    ],
)
def test_bad_arguments(overrides, message, method):
    hits = particle_gun(PIXEL_TRACKER, 2, seed=0)
    arguments = {"position": hits.position, "covariance": hits.covariance, "offsets": hits.offsets}
    with pytest.raises(femtobarn.ArgumentError, match=message):
        tracks.fit(**{**arguments, "field": 3.8, "method": method, **overrides})
