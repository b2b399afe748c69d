"""Cell sizes that contradict the positions are rejected; irregular real layouts are not."""

import numpy as np
import pytest
from calo_layouts import make_geometry, make_planes, make_rings, make_shower

import femtobarn
from femtobarn import calo

PLANES = make_planes([900, 1000], (9, 7), pitch=(30, 12))
BARREL = make_rings([700, 800], np.arange(-2, 3) * 0.05, 48)


@pytest.mark.parametrize("factor", [0.5, 0.1, 1e-3])
@pytest.mark.parametrize("names", ["dx", "dy", "dx dy", "deta", "dphi", "deta dphi"])
def test_widths_that_leave_gaps_raise(names, factor):
    names = names.split()
    cells = PLANES if names[0] in PLANES else BARREL
    scale = np.where(cells["layer"] == 1, factor, 1)
    message = f"cells of layer 1 touch no other .* give {' and '.join(names)} as the full width"
    with pytest.raises(femtobarn.ArgumentError, match=message):
        make_geometry(cells | {name: cells[name] * scale for name in names})


@pytest.mark.parametrize("factor", [1.6, 2, 3, 5])
@pytest.mark.parametrize("names", ["dx", "dy", "dx dy", "deta", "dphi", "deta dphi"])
def test_widths_that_overlap_raise(names, factor):
    names = names.split()
    cells = PLANES if names[0] in PLANES else BARREL
    scale = np.where(cells["layer"] == 1, factor, 1)
    message = f"cells of layer 1 overlap another .* give {' and '.join(names)} as the distance"
    with pytest.raises(femtobarn.ArgumentError, match=message):
        make_geometry(cells | {name: cells[name] * scale for name in names})


def test_two_cells_at_each_position_are_accepted():
    geometry = make_geometry({name: np.tile(values, 2) for name, values in BARREL.items()})
    offsets, cells, _ = geometry.neighbours
    assert len(BARREL["x"]) in cells[: offsets[1]]


def test_half_widths_in_two_rows_raise():
    with pytest.raises(femtobarn.ArgumentError, match="along y"):
        make_geometry(make_planes([900], (6, 2)), dy=10)


@pytest.mark.parametrize("etas", [[-0.025, 0.025], [0.3, 0.35], np.arange(-9, 9) * 0.05])
def test_barrel_pads_given_as_xy_cells_raise(etas):
    barrel = make_rings([700], etas, 128)
    pads = {name: barrel[name] for name in ("x", "y", "z", "layer")}
    with pytest.raises(femtobarn.ArgumentError, match="layer 0 are not in a plane"):
        make_geometry(pads, dx=35, dy=35)
    with_lists = make_geometry(pads, dx=35, dy=35, neighbours=make_geometry(barrel).neighbours)
    with pytest.raises(femtobarn.ArgumentError, match="not in a plane"):
        with_lists.locate(0, 0.3, 0)


def test_wall_along_z_and_two_planes_in_one_layer_raise():
    wall = make_planes([800]) | {"x": 800, "z": 500 + make_planes([800])["x"]}
    for cells in (wall, PLANES | {"layer": 0}):
        with pytest.raises(femtobarn.ArgumentError, match="not in a plane"):
            make_geometry(cells)


@pytest.mark.parametrize(
    "change",
    [
        {"z": PLANES["z"] + 0.02 * PLANES["y"]},
        {"z": PLANES["z"] + 40 * (PLANES["x"] > 0)},
        {"dx": 27, "dy": 11},
        {"x": PLANES["x"] + 15 * (np.round(PLANES["y"] / 12) % 2)},
        {"x": PLANES["x"] + 15 * (np.round(PLANES["y"] / 12) % 2), "dy": 16},
    ],
    ids=["tilted", "staggered", "dead material", "brick pattern", "bounding boxes of hexagons"],
)
def test_irregular_planes_give_a_single_cluster(change):
    cells = PLANES | change
    energy = make_shower(cells, (5, 1, 950), (40, 20, 100))
    clusters = calo.cluster(make_geometry(cells), energy, split=False)
    np.testing.assert_allclose(clusters["energy"], [energy.sum()], rtol=1e-6)


def test_strips_and_a_ring_on_each_side_are_accepted():
    strips = make_geometry(make_planes([900], (12, 1), pitch=(10, 500)))
    assert np.diff(strips.neighbours[0]).tolist() == [1, *[2] * 10, 1]
    rings = make_geometry(make_rings([700], [-1, 1], 16), deta=0.1)
    assert set(np.diff(rings.neighbours[0])) == {2}
