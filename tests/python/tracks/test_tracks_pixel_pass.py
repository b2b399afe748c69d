"""The fast path for pixels, whose filter is in covariance form."""

import numpy as np
import pytest
import tracks_reference as ref

from femtobarn import tracks
from femtobarn.sim.tracker import FULL_RADII, Tracker, particle_gun

TRACKERS = {
    "three layers": Tracker.barrel(FULL_RADII[:3]),
    "ten layers": Tracker.barrel(),
    "fine pixels": Tracker.barrel(sigma_u=1e-4, sigma_v=1e-4),
    "tilted long pixels": Tracker.barrel(FULL_RADII[:6], sigma_v=2, stereo=0.3, tilt=0.3),
    "overlaps": Tracker.barrel([29, 29.5, 68, 109, 160, 160.3]),
    "last hits nearly coincide": Tracker.barrel([29, 68, 109, 109.01]),
}


@pytest.mark.parametrize("name", TRACKERS)
def test_fast_path_agrees_with_the_information_filter(name, device):
    hits = particle_gun(TRACKERS[name], 300, pt=(0.1, 1e4), eta=(-2.5, 2.5), vertex_sigma=1, seed=1)
    # A mass for each track excludes the fast path.
    actual, expected = (
        tracks.fit(hits.position, hits.covariance, hits.offsets, 3.8, mass=mass, device=device)
        for mass in (tracks.PION_MASS, np.full(300, tracks.PION_MASS))
    )
    np.testing.assert_array_equal(actual["status"], expected["status"])
    is_fitted = expected["status"] == 0
    errors = ref.get_errors(expected)[is_fitted]
    deviation = ref.subtract_parameters(ref.get_parameters(actual), ref.get_parameters(expected))
    assert np.abs(deviation[is_fitted] / errors).max() < 1e-5
    difference = ref.get_covariance_matrices(actual) - ref.get_covariance_matrices(expected)
    assert np.abs(difference[is_fitted] / errors[:, None] / errors[:, :, None]).max() < 1e-6
    for column in ("chi2", "chi2_circle"):
        np.testing.assert_allclose(actual[column], expected[column], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2.5e-7), (np.float64, 3e-14)])
def test_phi_and_eta_have_the_precision_of_their_type(dtype, tolerance):
    slope = np.r_[0, np.geomspace(1e-12, 1e6, 500), -np.geomspace(1e-3, 10, 500)]
    phi = np.linspace(-np.pi, np.pi, len(slope))
    direction = np.c_[np.cos(phi), np.sin(phi), slope].astype(dtype)
    position = (direction[:, None] * dtype([32, 64, 128])[:, None]).reshape(-1, 3)
    result = tracks.prefit(position, 3 * np.arange(len(slope) + 1), 2.0, device="cpu")
    x, y, z = direction.astype(float).T
    np.testing.assert_allclose(result["phi"], np.arctan2(y, x), rtol=tolerance)
    np.testing.assert_allclose(result["eta"], np.arcsinh(z / np.hypot(x, y)), rtol=tolerance)


def test_distant_hit_falls_back_to_the_information_filter(device):
    hits = particle_gun(Tracker.barrel(FULL_RADII[:4]), 200, seed=1)
    position = hits.position.copy()
    position[2::4, 0] = 1e30
    result = tracks.fit(position, hits.covariance, hits.offsets, 3.8, device=device)
    reference = tracks.fit(
        position,
        hits.covariance,
        hits.offsets,
        3.8,
        mass=np.full(200, tracks.PION_MASS),
        device=device,
    )
    np.testing.assert_array_equal(result["status"], reference["status"])
    np.testing.assert_allclose(result["chi2"], reference["chi2"], rtol=1e-6)
