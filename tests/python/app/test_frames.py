"""Conversion of track and cluster results to Arrow, pandas and Awkward."""

import sys

import numpy as np
import pytest

from femtobarn import calo, tracks
from femtobarn.sim.tracker import Tracker, particle_gun


def fit_tracks(seed, **options):
    hits = particle_gun(Tracker.barrel(), 7, pt=(1, 10), seed=seed)
    return tracks.fit(hits.position, hits.covariance, hits.offsets, 3.8, residuals=True, **options)


def test_track_frames_are_copies_with_a_row_per_track():
    result = fit_tracks(1)
    arrow, frame, records = result.to_arrow(), result.to_pandas(), result.to_awkward()
    fit_tracks(2, out=result)
    expected = fit_tracks(1)
    names = [*tracks.result.FIT_COLUMNS, *tracks.result.ERROR_COLUMNS]
    assert arrow.column_names == records.fields == names
    for name in records.fields:
        assert arrow[name].to_pylist() == records[name].to_list() == expected[name].tolist()
    assert frame["pt"].tolist() == expected["pt"].tolist()
    assert frame["status"].dtype == expected["status"].dtype
    assert np.array_equal(frame[[f"covariance_{i}" for i in range(15)]], expected["covariance"])


def cluster_cells(energy, offsets, cells):
    geometry = calo.regular_geometry(2, 8, 8)
    return calo.cluster(geometry, energy, offsets=offsets, cells=cells, moments=["energy_sampling"])


def test_clusters_keep_their_events_and_cells():
    clusters = cluster_cells([900, 400, 7000, 600], [0, 3, 3, 4, 4], [8, 9, 100, 5])
    events = clusters.to_awkward()
    assert events.energy.to_list() == [[7000, 1300], [], [600], []]
    assert events.cells.to_list() == [[[100], [8, 9]], [], [[5]], []]
    assert events.weights.to_list() == [[[1], [1, 1]], [], [[1]], []]
    assert events.energy_sampling[0].to_list() == [[0, 7000], [1300, 0]]
    arrow, frame = clusters.to_arrow(), clusters.to_pandas()
    rows = {"event": [0, 0, 2], "cluster": [0, 1, 0], "n_cells": [1, 2, 1]}
    for name, values in (rows | {"energy": [7000, 1300, 600]}).items():
        assert arrow[name].to_pylist() == frame[name].tolist() == values
    assert arrow["energy_sampling"].to_pylist() == [[0, 7000], [1300, 0], [600, 0]]
    assert frame["energy_sampling_1"].tolist() == [7000, 0, 0]


def test_empty_results():
    clusters = cluster_cells([1], [0, 1, 1], [3])
    assert clusters.to_awkward().to_list() == [[], []]
    assert len(clusters.to_arrow()) == len(clusters.to_pandas()) == 0
    no_tracks = tracks.fit(np.zeros((0, 3)), np.zeros((0, 6)), [0], 3.8)
    assert (
        len(no_tracks.to_arrow()) == len(no_tracks.to_pandas()) == len(no_tracks.to_awkward()) == 0
    )


def test_missing_pandas_error_names_the_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ModuleNotFoundError, match="pip install pandas"):
        fit_tracks(1).to_pandas()
