"""Results, inputs and options are restored exactly from a pickle."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest

from femtobarn import to_device, to_numpy, tracks
from femtobarn.sim.tracker import Tracker, particle_gun


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


def assert_arrays_equal(restored, expected):
    for a, b in zip(restored, expected, strict=True):
        np.testing.assert_array_equal(a, to_numpy(b), strict=True)


@pytest.fixture(scope="module")
def hits():
    return particle_gun(Tracker.barrel(), 50, seed=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("options", [{}, {"outlier_chi2": 3}, {"method": "prefit"}])
@pytest.mark.parametrize("count", [0, 50])
def test_tracks_round_trip(hits, device, dtype, options, count):
    rows = slice(hits.offsets[count])
    arrays = [hits.position[rows].astype(dtype), hits.covariance[rows].astype(dtype)]
    arrays += [hits.offsets[: count + 1], np.linspace(3.7, 3.9, count, dtype=dtype)]
    result = tracks.fit(*(to_device(a, device) for a in arrays), device=device, **options)
    restored = round_trip(result)
    assert (restored.keys(), restored.device, len(restored)) == (result.keys(), device, count)
    assert_arrays_equal([restored[name] for name in restored], [result[name] for name in result])
    pairs = zip(tracks.convert(restored, "edm4hep"), tracks.convert(result, "edm4hep"), strict=True)
    for a, b in pairs:
        np.testing.assert_allclose(a, to_numpy(b), rtol=100 * np.finfo(dtype).eps)


def test_copy_does_not_share_memory(hits):
    result = tracks.fit(hits.position, hits.covariance, hits.offsets, 3.8)
    expected = result["pt"].copy()
    doubled = tracks.fit(hits.position, hits.covariance, hits.offsets, 7.6, out=copy.copy(result))
    np.testing.assert_array_equal(result["pt"], expected)
    np.testing.assert_allclose(doubled["pt"], 2 * expected, rtol=0.05)


def test_hits_round_trip(hits):
    table = dict(zip("xyz", hits.position.T, strict=True))
    table["track_id"] = np.repeat(np.arange(50), np.diff(hits.offsets))
    for value in (hits, tracks.group_hits(table, sigma_u=0.01, sigma_v=0.02)):
        np.testing.assert_equal(dataclasses.asdict(round_trip(value)), dataclasses.asdict(value))


def test_options_round_trip():
    for value in (
        tracks.ThinLayers(0.02),
        tracks.UniformMaterial(900.0),
        tracks.BeamSpot((0, 0, 1), (0.01, 0.01, np.inf)),
        tracks.Status.no_field,
        Tracker.barrel(tilt=0.1),
    ):
        assert round_trip(value) == value
    assert round_trip(tracks.Workspace()).nbytes == 0
