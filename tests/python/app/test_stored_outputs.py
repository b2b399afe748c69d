"""Stored outputs and checkpoints of each format version. Never regenerate these fixtures."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from femtobarn import calo, files
from femtobarn.jobs import InputSplit, checkpoints

FIXTURE_DIRECTORY = Path(__file__).with_name("stored")
GEOMETRY = calo.regular_geometry(1, 8, 8)
ENERGY = np.zeros((2, 64), np.float32)
ENERGY[0, [9, 10]], ENERGY[1, 50] = (5000, 1000), 7000


@pytest.mark.parametrize("extension", [".npz", ".parquet", ".root"])
def test_outputs_of_version_1(extension):
    table = files.read(FIXTURE_DIRECTORY / f"clusters-1{extension}", ["event", "n_cells", "energy"])
    np.testing.assert_equal(table, {"event": [0, 1], "n_cells": [2, 1], "energy": [6000, 7000]})


def test_clusters_of_version_1_are_valid_input(tmp_path):
    files.write(tmp_path / "doubled.npz", {"energy": 2 * ENERGY})
    clusters_path = FIXTURE_DIRECTORY / "clusters-1.npz"
    summary = calo.cluster_files(
        GEOMETRY, tmp_path / "doubled.npz", clusters=clusters_path, split=False
    )
    assert summary.head["energy"].tolist() == [12_000, 14_000]


def test_checkpoint_of_version_1(tmp_path):
    directory = shutil.copytree(FIXTURE_DIRECTORY / "part-1", tmp_path / "part-000000")
    task = checkpoints.Task(InputSplit("events.npz", 0), directory, None, {})
    (batch,) = checkpoints.load_checkpoint(task, is_restored=True)
    assert batch.tables["output"]["energy"].tolist() == [6000, 7000]
    assert batch.summary.counts["clusters"] == 2
