"""The defaults of a layer's fields, and the links between layers."""

import json
from dataclasses import replace
from operator import attrgetter

import numpy as np
import pytest
from calo_layouts import make_geometry, make_planes, make_rings, make_shower

from femtobarn import calo

DEPTHS = np.array([0, 60, 120, 180])
LAYOUTS = {
    "planes": make_planes(2000 + DEPTHS, center=(300, 0)),
    "barrel": make_rings(1000 + DEPTHS, [-0.1, 0, 0.1], 16),
    "end-cap": make_rings(3000 + DEPTHS, [2, 2.1, 2.2], 16, is_barrel=False),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("fields", [{}, {"em": True}, {"name": "ECAL", "tile": True}])
def test_omitted_fields_are_inferred(layout, fields):
    default_geometry = make_geometry(LAYOUTS[layout])
    explicit_geometry = make_geometry(LAYOUTS[layout], layers=[calo.Layer(**fields)] * 4)
    assert explicit_geometry.layers == tuple(
        replace(layer, **fields) for layer in default_geometry.layers
    )
    np.testing.assert_equal(explicit_geometry.neighbours, default_geometry.neighbours)
    assert [layer.next_sampling for layer in explicit_geometry.layers] == [(1,), (2,), (3,), ()]
    assert [layer.front_rank for layer in explicit_geometry.layers] == [1, 0, 0, 0]
    assert {(layer.primary, layer.barrel) for layer in explicit_geometry.layers} == {
        (True, layout == "barrel")
    }


def test_explicit_fields_override_defaults():
    layers = [
        calo.Layer(primary=False, next_sampling=(), barrel=True),
        calo.Layer(secondary=True, front_rank=1, next_calorimeter=(2,)),
        calo.Layer(name=""),
        calo.Layer(),
    ]
    actual = make_geometry(LAYOUTS["planes"], layers=layers).layers
    get_roles = attrgetter("name", "primary", "barrel", "front_rank", "next_sampling")
    assert [get_roles(layer) for layer in actual] == [
        ("layer0", False, True, 0, ()),
        ("layer1", False, False, 1, ()),
        ("", True, False, 0, (3,)),
        ("layer3", True, False, 0, ()),
    ]


def test_command_splits_with_partial_layer_roles(cli, tmp_path):
    cells = make_planes(2000 + DEPTHS, (16, 8), center=(400, 0))
    energy = sum(make_shower(cells, (x, 10, 2060), (20, 20, 60)) for x in (330, 470))
    np.savez(tmp_path / "cells.npz", **cells, noise=1.0, energy_unit="MeV")
    np.savez(tmp_path / "events.npz", energy=energy[None])
    (tmp_path / "layers.json").write_text(json.dumps([{"em": True}] * 4))
    arguments = ["--geometry", tmp_path / "cells.npz", "--layers", tmp_path / "layers.json"]
    cli("clusters", tmp_path / "events.npz", *arguments, "--output", tmp_path / "clusters.npz")
    with np.load(tmp_path / "clusters.npz") as clusters:
        np.testing.assert_allclose(clusters["energy"], [30e3, 30e3], rtol=0.01)


@pytest.mark.parametrize("numbers", [[0, 2, 4, 6], [1, 2, 3, 4], [5, 6, 40, 63]])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_gaps_in_layer_indices_do_not_change_links(layout, numbers):
    cells = LAYOUTS[layout]
    renumbered = cells | {"layer": np.take(numbers, cells["layer"])}
    chain = [calo.Layer(next_sampling=(number + 1,)) for number in range(numbers[-1])]
    for layers in (None, [*chain, calo.Layer()]):
        geometry = make_geometry(renumbered, layers=layers)
        np.testing.assert_equal(geometry.neighbours, make_geometry(cells).neighbours)
        assert geometry.layers[numbers[0]].front_rank == 1


@pytest.mark.parametrize("first_z", [-500, -150, -90, -60, 0])
def test_stack_of_planes_is_linked_at_any_z(device, first_z):
    cells = make_planes(first_z + DEPTHS, center=(300, 0))
    energy = make_shower(cells, (310, 10, first_z + 70), (20, 20, 80))
    clusters = calo.cluster(make_geometry(cells), energy, device=device)
    np.testing.assert_allclose(clusters["energy"], [energy.sum()], rtol=1e-6)


@pytest.mark.parametrize("other_part", ["end-cap", "backward"])
@pytest.mark.parametrize("layout", ["barrel", "planes"])
def test_subdetectors_with_interleaved_layer_indices(layout, other_part):
    first = LAYOUTS[layout]
    second = LAYOUTS["end-cap" if other_part == "end-cap" else "planes"]
    second = second | {"z": -second["z"]}
    columns = {
        name: np.concatenate([part.get(name, 0 * part["x"]) for part in (first, second)])
        for name in {*first, *second}
    }
    columns["layer"] = np.r_[2 * first["layer"], 2 * second["layer"] + 1]
    link_count = sum(len(make_geometry(part).neighbours[1]) for part in (first, second))
    assert len(make_geometry(columns).neighbours[1]) == link_count


def test_opposite_end_caps_are_not_linked():
    cells = make_planes([1500, 1600, -1500, -1600])
    offsets, neighbours, _ = make_geometry(cells).neighbours
    assert (np.repeat(cells["z"], np.diff(offsets)) * cells["z"][neighbours] > 0).all()


def test_center_lambda_of_planes_is_measured_from_their_face(device):
    cells = make_planes(2000 + DEPTHS)
    energy = make_shower(cells, (0, 0, 2070), (15, 15, 80))
    geometry = make_geometry(cells, dz=60, dr=0)
    clusters = calo.cluster(geometry, energy, split=False, moments=["center_lambda"], device=device)
    expected = np.average(cells["z"], weights=energy) - 1970
    np.testing.assert_allclose(clusters["center_lambda"], [expected], rtol=1e-5)
