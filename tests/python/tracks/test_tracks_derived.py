"""Conventions, momenta, pairs and pulls, against numerical error propagation."""

import numpy as np
import pytest
import tracks_reference as ref
from scipy import stats

import femtobarn
from femtobarn import to_numpy, tracks
from femtobarn.sim.tracker import Tracker, particle_gun, simulate


def fit_on_device(hits, device, **options):
    """Return a fit whose result is in the memory of `device`."""
    position = femtobarn.to_device(hits.position, device)
    return tracks.fit(position, hits.covariance, hits.offsets, 3.8, device=device, **options)


def compute_momentum(d0, z0, phi, slope, q_over_pt):
    return np.array([np.cos(phi), np.sin(phi), slope]) / np.abs(q_over_pt)


def convert_to_acts(d0, z0, phi, slope, q_over_pt):
    theta = np.pi / 2 - np.arctan(slope)
    return np.array([d0, z0, phi, theta, q_over_pt * np.sin(theta)])


def make_curvilinear_formula(fitted_parameters):
    """Return the formula of CMS's parameters on the fixed plane perpendicular to each track."""

    def compute_point(d0, z0, phi, slope, q_over_pt, arc):
        turn = -ref.GEV_PER_TESLA_MM * 3.8 * q_over_pt * arc
        xy = np.exp(1j * phi) * (1j * d0 + arc * np.exp(0.5j * turn))
        return np.array([xy.real, xy.imag, z0 + slope * arc]), phi + turn

    origin, azimuth = compute_point(*fitted_parameters.T, 0)
    dip = np.arctan(fitted_parameters[:, 3])
    tangent = np.array([np.cos(dip) * np.cos(azimuth), np.cos(dip) * np.sin(azimuth), np.sin(dip)])
    axis_u = np.array([-np.sin(azimuth), np.cos(azimuth), 0 * dip])
    axis_v = np.cross(tangent, axis_u, axis=0)

    def compute_parameters(*helix):
        arc = 0
        for _ in range(3):
            arc -= np.cos(dip) * np.sum((compute_point(*helix, arc)[0] - origin) * tangent, axis=0)
        point, phi = compute_point(*helix, arc)
        helix_dip = np.arctan(helix[3])
        dxy, dsz = (np.sum(point * axis, axis=0) / 10 for axis in (axis_u, axis_v))
        return np.array([helix[4] * np.cos(helix_dip), helix_dip, phi, dxy, dsz])

    return compute_parameters


def convert_to_edm4hep(d0, z0, phi, slope, q_over_pt):
    return np.array([d0, phi, 0.299792458 * 3.8 * q_over_pt / 1000, z0, slope])


def propagate_errors(formula, columns):
    """Return values and covariances, by a numerical Jacobian."""
    values, steps = ref.get_parameters(columns), 1e-3 * ref.get_errors(columns)
    jacobian = np.stack(
        [
            (formula(*(values + steps * unit).T) - formula(*(values - steps * unit).T)).T
            / (2 * steps @ unit)[:, None]
            for unit in np.eye(5)
        ],
        axis=-1,
    )
    return formula(*values.T).T, jacobian @ ref.get_covariance_matrices(columns) @ jacobian.mT


def assert_close(actual, expected):
    np.testing.assert_allclose(actual[0], expected[0], rtol=1e-9, atol=1e-12)
    scale = np.sqrt(np.einsum("nii->ni", expected[1]))
    assert np.abs((actual[1] - expected[1]) / scale[:, :, None] / scale[:, None, :]).max() < 1e-5


@pytest.fixture(scope="module")
def hits():
    return particle_gun(Tracker.barrel(), 300, vertex_sigma=(0.5, 0.5, 40), seed=0)


@pytest.mark.parametrize(
    ("convention", "formula"), [("acts", convert_to_acts), ("edm4hep", convert_to_edm4hep)]
)
def test_conventions(convention, formula, hits, device):
    result = fit_on_device(hits, device)
    actual = [to_numpy(array) for array in tracks.convert(result, convention)]
    assert_close(actual, propagate_errors(formula, result.to_dict()))


@pytest.mark.parametrize("reference", [(0, 0, 0), (20, -30, 100)])
def test_cms_covariance_is_curvilinear(reference, hits, device):
    result = fit_on_device(hits, device, reference=reference)
    columns = result.to_dict()
    parameters, covariance = map(to_numpy, tracks.convert(result, "cms"))
    formula = make_curvilinear_formula(ref.get_parameters(columns))
    assert_close((parameters, covariance), propagate_errors(formula, columns))
    if not any(reference):
        dz_error = 10 * np.sqrt(covariance[:, 4, 4]) / np.cos(parameters[:, 1])
        np.testing.assert_allclose(dz_error, ref.get_errors(columns)[:, 1], rtol=0.002)


def test_omega_is_positive_for_a_clockwise_turn(device):
    hits = simulate(Tracker.barrel(field=-2), [[3, 0, 1]] * 2, [1, -1], np.zeros((2, 3)), seed=1)
    result = tracks.fit(hits.position, hits.covariance, hits.offsets, -2, device=device)
    last_y = hits.position[hits.offsets[1:] - 1, 1]
    assert np.sign(tracks.convert(result, "edm4hep")[0][:, 2]).tolist() == [-1, 1]
    assert np.sign(last_y).tolist() == [1, -1]


def test_chi2_probability(hits, device):
    counts = np.arange(300) % 9 + 2
    result = fit_on_device(ref.select_tracks(hits, slice(None), counts), device)
    columns = result.to_dict()
    expected = stats.chi2.sf(columns["chi2"], columns["ndf"])
    assert (np.isnan(expected) == (counts == 2)).all()
    np.testing.assert_allclose(to_numpy(tracks.compute_chi2_probability(result)), expected, 1e-10)


def test_momentum(hits, device):
    result = fit_on_device(hits, device)
    vectors, covariance = map(to_numpy, tracks.momentum(result))
    matrices = covariance[:, [0, 1, 3, 1, 2, 4, 3, 4, 5]].reshape(-1, 3, 3)
    assert_close((vectors, matrices), propagate_errors(compute_momentum, result.to_dict()))


def test_pair_masses_have_unit_pulls(device):
    count, kaon_mass = 5000, 0.493677
    rng = np.random.default_rng(1)
    truth = particle_gun(Tracker([]), 2 * count, pt=(2, 40), seed=2).truth
    momenta = compute_momentum(*truth.T).T
    hits = simulate(Tracker.barrel(), momenta, np.sign(truth[:, 4]), np.zeros_like(momenta), seed=0)
    first, second = rng.permutation(2 * count).reshape(2, count)
    energy = sum(
        np.sqrt(np.sum(momenta[index] ** 2, axis=1) + rest_mass**2)
        for index, rest_mass in ((first, kaon_mass), (second, tracks.PION_MASS))
    )
    expected = np.sqrt(energy**2 - np.sum((momenta[first] + momenta[second]) ** 2, axis=1))
    mass, error = map(
        to_numpy,
        tracks.pair_mass(fit_on_device(hits, device), first, second, (kaon_mass, tracks.PION_MASS)),
    )
    pulls = (mass - expected) / error
    assert pulls.std() == pytest.approx(1, abs=0.04)
    assert pulls.mean() == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize("event_count", [None, 1, 7, 1000])
def test_opposite_charge_pairs_match_a_double_loop(event_count, hits, device):
    hit_counts = np.where(np.arange(300) % 11, 5, 2)  # every 11th fit fails
    result = fit_on_device(ref.select_tracks(hits, slice(None), hit_counts), device)
    charge = np.sign(hits.truth[:, 4]) * (hit_counts > 2)
    event = np.random.default_rng(1).integers(event_count or 1, size=300) * 2**50 - 2**55
    expected = [
        [i, j]
        for i in np.flatnonzero(charge > 0)
        for j in np.flatnonzero(charge < 0)
        if event[i] == event[j]
    ]
    pairs = tracks.find_opposite_charge_pairs(result, event if event_count else None)
    assert np.column_stack([to_numpy(indices) for indices in pairs]).tolist() == expected
    assert np.isfinite(to_numpy(tracks.pair_mass(result, *pairs)[0])).all()


def test_pairs_of_grouped_hits_stay_within_their_run_and_event():
    hits = simulate(Tracker.barrel(), [[2, 0, 1]] * 4, [1, -1, 1, -1], np.zeros((4, 3)), seed=1)
    table = dict(zip("xyz", hits.position.T, strict=True), track_id=np.arange(40) // 10)
    grouped = tracks.group_hits(table | {"run": np.arange(40) // 20, "event": np.full(40, 5)})
    pairs = tracks.find_opposite_charge_pairs(
        grouped.fit(3.8, method="prefit"), grouped.event_index
    )
    np.testing.assert_array_equal(pairs, [[0, 2], [1, 3]])


def test_invalid_pair_arguments_raise(hits):
    result = fit_on_device(hits, "cpu")
    for options, message in [
        ({"max_pairs": 10}, r"make \d+ pairs, and the limit is 10; .*`event=`"),
        ({"max_pairs": -1}, "max_pairs is -1"),
        ({"event": [1, 2]}, r"event has shape \(2,\)"),
        ({"event": np.full(300, 0.5)}, "event holds 0.5"),
    ]:
        with pytest.raises(femtobarn.ArgumentError, match=message):
            tracks.find_opposite_charge_pairs(result, **options)


def test_pulls_wrap_phi_and_are_nan_for_failed_tracks(hits, device):
    result = fit_on_device(ref.select_tracks(hits, slice(None), np.r_[2, [6] * 299]), device)
    actual = tracks.compute_pulls(result, hits.truth + np.array([0, 0, 2 * np.pi, 0, 0]))
    assert np.isnan(actual[0]).all()
    columns = {name: values[1:] for name, values in result.to_dict().items()}
    np.testing.assert_allclose(actual[1:], ref.compute_pulls(columns, hits.truth[1:]), atol=1e-9)


def test_failed_tracks_give_nan_masses_and_zero_rows(hits, device):
    result = fit_on_device(ref.select_tracks(hits, [0, 1], np.array([2, 5])), device)
    pair = tracks.pair_mass(result, [0, 1], [1, 0])
    assert np.isnan([to_numpy(array) for array in pair]).all()
    mass, error = map(
        to_numpy, tracks.pair_mass(fit_on_device(hits, device, method="prefit"), [0], [1])
    )
    assert mass[0] > 2 * tracks.PION_MASS
    assert np.isnan(error[0])
    for array in (*tracks.convert(result, "acts"), *tracks.momentum(result)):
        assert not to_numpy(array)[0].any()
        assert to_numpy(array)[1].all()


def test_bad_arguments(hits, device):
    result = fit_on_device(hits, device)
    with pytest.raises(femtobarn.ArgumentError, match="convention 'atlas' is unknown"):
        tracks.convert(result, "atlas")
    for index in (-1, 300):
        with pytest.raises(femtobarn.ArgumentError, match="pair 1 has an index out of range"):
            tracks.pair_mass(result, [0, 1], [2, index])
    with pytest.raises(KeyError, match="no column 'residual'"):
        result["residual"]


def test_global_covariance(device):
    rng = np.random.default_rng(3)
    axes = np.linalg.qr(rng.normal(size=(50, 3, 3))).Q[:, :, :2]
    sigma_u = rng.uniform(0.01, 0.02, 50)
    local_covariance = np.array(
        [[sigma_u**2, 0.3 * sigma_u * 0.1], [0.3 * sigma_u * 0.1, 0 * sigma_u + 0.01]]
    )
    expected = (axes @ local_covariance.transpose(2, 0, 1) @ axes.mT).reshape(-1, 9)[
        :, [0, 1, 4, 2, 5, 8]
    ]
    u = femtobarn.to_device(3 * axes[:, :, 0], device)
    actual = tracks.global_covariance(u, axes[:, :, 1], sigma_u, 0.1, correlation=0.3)
    np.testing.assert_allclose(to_numpy(actual), expected, atol=1e-15)


def test_pair_mass_rejects_boolean_masks(hits, device):
    result = fit_on_device(hits, device)
    mask = np.array([True, False])
    for first, second, name in ((mask, [0, 1], "first"), ([0, 1], mask.tolist(), "second")):
        with pytest.raises(femtobarn.ArgumentError, match=f"{name} is a boolean mask.*flatnonzero"):
            tracks.pair_mass(result, first, second)
