"""Whole TrackML tracks in their field map, and tracks recorded by ALICE's TPC."""

import numpy as np
import pytest

from femtobarn import tracks

# Radiation lengths by volume: pixel barrel and discs, short-strip barrel and discs, long strips.
THICKNESS = {
    8: 0.012,
    7: 0.01,
    9: 0.01,
    13: 0.02,
    12: 0.025,
    14: 0.025,
    16: 0.045,
    17: 0.045,
    18: 0.045,
}


def read_prompt_pions(path):
    """Return the hits of prompt pions above 0.5 GeV in 8 or more layers, their q/pT and eta."""
    data = dict(np.load(path))
    momentum, particle = data["particle_momentum"], data["particle"]
    pt = np.hypot(*momentum[:, :2].T)
    is_prompt = np.hypot(*data["particle_vertex"][:, :2].T) < 1
    is_selected = is_prompt & (pt > 0.5) & (np.abs(data["particle_type"]) == 211)
    rows = np.flatnonzero((particle >= 0) & is_selected[particle])
    distance = np.linalg.norm(data["position"] - data["particle_vertex"][particle], axis=1)
    rows = rows[np.lexsort((distance[rows], particle[rows]))]
    crossings = np.unique(np.stack([particle[rows], data["layer"][rows]]), axis=1)
    rows = rows[np.bincount(crossings[0])[particle[rows]] >= 8]
    particles, counts = np.unique(particle[rows], return_counts=True)
    hits = {name: data[name][rows] for name in ("position", "covariance", "volume")}
    hits["offsets"] = np.r_[0, np.cumsum(counts)]
    eta = np.arcsinh(momentum[:, 2] / pt)
    return hits, (data["particle_charge"] / pt)[particles], eta[particles]


def test_trackml_resolution_and_bias(device, reference_data):
    directory = reference_data / "finding"
    hits, q_over_pt, eta = read_prompt_pions(directory / "trackml_21000.npz")
    thickness = np.array([THICKNESS[volume] for volume in hits["volume"]])
    result = tracks.fit(
        *(hits[name] for name in ("position", "covariance", "offsets")),
        directory / "trackml_field.npz",
        material=tracks.ThinLayers(thickness),
        device=device,
    )
    assert np.mean(result["status"] == tracks.Status.ok) > 0.99
    error = result["q_over_pt"] / q_over_pt - 1  # a failed fit counts as -100%
    for lower, max_resolution in enumerate([0.011, 0.015, 0.035]):
        low, bias, high = np.percentile(error[np.abs(eta) // 1 == lower], [16, 50, 84])
        assert (high - low) / 2 <= max_resolution
        assert abs(bias) < 0.005


def test_alice_tracks_fit_with_their_recorded_charge(device, reference_data):
    data = np.load(reference_data / "tracks" / "alice_tpc.npz")
    result = tracks.fit(
        *(data[name] for name in ("position", "covariance", "offsets", "field")),
        material=tracks.UniformMaterial(340e3),
        energy_loss="neon",
        device=device,
    )
    assert not result["status"].any()
    np.testing.assert_array_equal(result["charge"], data["alice_charge"])
    assert np.median(result["pt"] / data["alice_pt"]) == pytest.approx(1, abs=0.03)
