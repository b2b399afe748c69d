"""Where the time cut applies by default, and the count of the cells that it cuts."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from calo_layouts import make_geometry, make_planes

from femtobarn import calo

# Three cells without contact, of 10, 12 and 30 times the noise.
EVENT = {"offsets": [0, 3], "cells": [0, 3, 6], "time": [3.0, 18.0, -40.0]}
ENERGY = [10.0, 12.0, 30.0]


def make_detector(layers=None):
    return make_geometry(make_planes([3000], (8, 1), center=(500, 0)), layers=layers)


@pytest.mark.parametrize(
    ("layers", "options", "expected", "late_count"),
    [
        (None, {}, [10, 12, 30], 0),
        ([calo.Layer("ECAL", em=True, liquid_argon=True)], {}, [10, 12, 30], 0),
        ([calo.Layer()] * 24, {"preset": "6-3-3"}, [10, 12, 30], 0),
        (None, {"time_cut": True}, [10, 30], 1),
        (None, {"time_window": 12.5}, [10, 30], 1),
        (None, {"time_window": 2}, [30], 2),
        (None, {"time_exempt_significance": np.inf}, [10], 2),
        (None, {"drop_late_seeds": False}, [10, 30], 1),
        (None, {"time_window": 2, "time_cut": False}, [10, 12, 30], 0),
    ],
)
def test_time_cut_is_opt_in_outside_atlas(device, layers, options, expected, late_count):
    clusters = calo.cluster(make_detector(layers), ENERGY, device=device, **EVENT, **options)
    assert sorted(clusters["energy"]) == expected
    assert pickle.loads(pickle.dumps(clusters)).late_cells.tolist() == [late_count]


def test_atlas_layers_keep_the_cut_when_a_role_is_changed(device):
    cells = make_planes([3000], (8, 1), center=(500, 0)) | {"layer": 21}
    for layers in (calo.ATLAS_LAYERS, [replace(layer, em=False) for layer in calo.ATLAS_LAYERS]):
        geometry = make_geometry(cells, layers=layers)
        assert sorted(calo.cluster(geometry, ENERGY, device=device, **EVENT)["energy"]) == [10, 30]
        assert len(calo.cluster(geometry, ENERGY, device=device, time_cut=False, **EVENT)) == 3


def test_late_cells_are_counted_for_each_event(device):
    rng = np.random.default_rng(3)
    energy, time = rng.normal(0, 15, (300, 8)).astype(np.float32), rng.normal(0, 20, (300, 8))
    clusters = calo.cluster(make_detector(), energy, time=time, time_cut=True, device=device)
    expected = (abs(energy) > 4) & (energy <= 20) & (abs(time) >= 12.5)
    np.testing.assert_array_equal(clusters.late_cells, expected.sum(axis=1))


def test_command_reports_late_cells(cli, tmp_path):
    make_detector().save(tmp_path / "cells.npz")
    (tmp_path / "events.csv").write_text("event,cell,energy,time\n1,0,9,30\n1,4,9,0\n2,2,9,-30\n")
    arguments = ["clusters", tmp_path / "events.csv", "--geometry", tmp_path / "cells.npz"]
    output = cli(*arguments)
    assert "3 clusters" in output
    assert "time cut" not in output
    output = cli(*arguments, "--set", "time_cut=true")
    assert "1 clusters" in output
    assert "2 cells above the seed threshold failed the time cut" in output
