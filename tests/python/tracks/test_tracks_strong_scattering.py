"""Short trackers in weak fields, where the scattering angle is 1/8 to 1/2 of the bending angle."""

import numpy as np
import pytest
import tracks_reference as ref
from scipy.special import softmax
from tracks_generator import make_directions, simulate_sample

from femtobarn import tracks

THICKNESS = 0.004
FIT_OPTIONS = {"material": tracks.ThinLayers(THICKNESS)}
# The field in T, eta, and the steps between sensors in mm.
DETECTORS = {
    "3 central layers": (0.5, 0.3, [23, 9, 9]),
    "5 central layers": (-0.3, -0.6, [30, 12, 12, 12, 12]),
    "8 central layers": (0.2, 0.2, [30] + [12] * 7),
    "5 forward layers": (0.5, -2.9, [460, 35, 40, 150, 80]),
}


def simulate_tracks(name, q_over_pt, sigma=0.005):
    field, eta, steps = DETECTORS[name]
    rng = np.random.default_rng(1)
    phi, slope = rng.uniform(-np.pi, np.pi, len(q_over_pt)), np.full(len(q_over_pt), np.sinh(eta))
    options = {"max_tilt": 0.3, "thickness": THICKNESS, "sigma": (sigma, sigma)}
    direction = make_directions(phi, slope)
    sample = simulate_sample(rng, 0, direction, q_over_pt / np.cosh(eta), field, steps, **options)
    return sample, field, np.stack([0 * phi, 0 * phi, phi, slope, q_over_pt], axis=1)


def compute_pulls(result, truth):
    is_fitted = result["status"] == tracks.Status.ok
    assert is_fitted.mean() > 0.99
    with np.errstate(divide="ignore", invalid="ignore"):
        return ref.compute_pulls(result, truth)[is_fitted]


def compute_rms(pulls):
    return np.sqrt(np.mean(pulls**2, axis=0))


@pytest.mark.parametrize("method", ref.METHODS)
@pytest.mark.parametrize("name", DETECTORS)
def test_pulls_for_a_spectrum_that_is_flat_in_curvature(name, method, device):
    sample, field, truth = simulate_tracks(name, np.linspace(-3, 3, 4000))
    result = sample.fit(field, method=method, device=device, **FIT_OPTIONS)
    pulls = compute_pulls(result, truth)
    # With the scattering of the fitted momentum alone, cot theta has an RMS of up to 2.
    np.testing.assert_array_less(compute_rms(pulls), 1.1)
    np.testing.assert_allclose(np.percentile(abs(pulls), 68.3, axis=0), 0.85, atol=0.25)


@pytest.mark.parametrize("name", DETECTORS)
def test_curvature_that_fluctuates_to_zero_keeps_the_scattering(name, device):
    sample, field, truth = simulate_tracks(name, np.full(4000, 2.0), sigma=1e-4)
    rms = compute_rms(compute_pulls(sample.fit(field, device=device, **FIT_OPTIONS), truth))
    # 8 to 10 with the scattering of the fitted momentum. Three hits have one degree of freedom,
    # which may fluctuate to 0 together with the curvature.
    assert rms.min() > 0.85
    assert rms.max() < (2.1 if name == "3 central layers" else 1.15)


@pytest.mark.parametrize("method", ref.METHODS)
def test_kinks_reveal_a_slow_particle_whose_curvature_fluctuates_to_zero(method, device):
    rng = np.random.default_rng(1)
    phi, slope = rng.uniform(-np.pi, np.pi, 4000), rng.uniform(-1, 1, 4000)
    q_over_pt = rng.choice([-20.0, 20.0], 4000)  # 50 MeV
    q_over_p = q_over_pt / np.hypot(1, slope)
    options = {"max_tilt": 0.3, "sigma": (0.01, 0.01)}
    sample = simulate_sample(
        rng, 0, make_directions(phi, slope), q_over_p, 2, [28, 10, 10, 25], **options
    )
    result = sample.fit(2, method=method, device=device)
    is_ok = result["status"] == tracks.Status.ok
    columns = {name: values[is_ok] for name, values in result.to_dict().items()}
    pulls = ref.compute_pulls(columns, np.c_[0 * phi, 0 * phi, phi, slope, q_over_pt][is_ok])
    assert is_ok.mean() > 0.95
    assert compute_rms(pulls).max() < 2.2  # 12 if only the fitted momentum is considered


def compute_posterior_pulls(name, q_over_pt, sigma=0.005):
    """Return the pulls of the optimal fit for a spectrum that is flat in q/pT up to 3/GeV.

    In a small-angle model of the detector, it integrates the exact likelihood over q/pT.
    """
    field, eta, steps = DETECTORS[name]
    secant, count = np.cosh(eta), len(steps)
    arc = np.cumsum(steps) / secant
    design = np.kron(np.stack([np.ones(count), arc], axis=1), np.eye(2))
    bending = np.kron(0.299792458e-3 * field * arc**2 / 2, [1, 0])
    lever_arms = np.maximum(arc[:, None] - arc, 0)
    angle = 13.6e-3 * THICKNESS**0.5 * (1 + 0.038 * np.log(THICKNESS))
    scales = np.diag([1, secant])
    kink_matrix, errors = (
        angle * np.kron(lever_arms, scales),
        sigma * np.kron(np.eye(count), scales),
    )
    noise = np.random.default_rng(2).normal(size=(2, len(q_over_pt), 2 * count))
    hits = q_over_pt[:, None] * (bending + noise[0] @ kink_matrix.T) + noise[1] @ errors

    log_likelihoods, means, squares = [], [], []
    for value in np.linspace(-3, 3, 121):
        weight = np.linalg.inv(errors**2 + value**2 * kink_matrix @ kink_matrix.T)
        covariance = np.linalg.inv(design.T @ weight @ design)
        fitted = (hits - value * bending) @ weight @ design @ covariance
        residuals = hits - value * bending - fitted @ design.T
        log_volume = np.linalg.slogdet(weight)[1] + np.linalg.slogdet(covariance)[1]
        log_likelihoods.append((log_volume - np.sum(residuals @ weight * residuals, axis=1)) / 2)
        means.append(np.c_[fitted, value - q_over_pt])
        squares.append(means[-1] ** 2 + np.r_[np.diag(covariance), 0])
    posterior = softmax(log_likelihoods, axis=0)[..., None]
    mean = np.sum(posterior * means, axis=0)
    return mean / np.sqrt(np.sum(posterior * squares, axis=0) - mean**2)


@pytest.mark.parametrize("name", DETECTORS)
def test_errors_of_stiff_tracks_are_as_large_as_the_optimal_fit_needs(name):
    spectrum, stiff_q_over_pt = np.linspace(-3, 3, 2000), np.full(2000, 0.02)
    np.testing.assert_allclose(compute_rms(compute_posterior_pulls(name, spectrum)), 1, atol=0.06)
    expected = compute_rms(compute_posterior_pulls(name, stiff_q_over_pt))
    assert expected.min() < 0.45
    sample, field, truth = simulate_tracks(name, stiff_q_over_pt)
    actual = compute_rms(compute_pulls(sample.fit(field, **FIT_OPTIONS), truth))
    np.testing.assert_array_less(expected - 0.1, actual)
    np.testing.assert_array_less(actual, 1)


@pytest.mark.parametrize("options", [{}, {"residuals": True}, {"outlier_chi2": 8}], ids=str)
def test_results_do_not_depend_on_the_batch(options, device):
    sample, field, _ = simulate_tracks("5 forward layers", np.linspace(-3, 3, 200))
    fields = np.where(np.arange(200) % 3, field, 20 * field)  # a third has weak scattering
    options = {"device": device, **FIT_OPTIONS, **options}
    full_result = sample.fit(fields, **options)
    subsample = ref.replace(sample, **{n: getattr(sample, n)[1::3] for n in ("position", "u", "v")})
    for name in ("q_over_pt", "covariance", "chi2"):
        np.testing.assert_array_equal(
            subsample.fit(field, **options)[name], full_result[name][1::3]
        )


def test_outlier_is_rejected_and_leaves_the_errors_unchanged(device):
    sample, field, truth = simulate_tracks("5 forward layers", np.linspace(-2, 2, 2000))
    sample.position[:, 1] += 0.3 * sample.u[:, 1]
    result = sample.fit(field, outlier_chi2=15, device=device, **FIT_OPTIONS)
    assert result["outlier"].reshape(-1, 5)[:, 1].mean() > 0.95
    pulls = compute_pulls(result, truth)
    np.testing.assert_allclose(np.percentile(abs(pulls), 68.3, axis=0), 1, atol=0.2)
