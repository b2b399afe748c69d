"""Clusters and their moments do not depend on how the cells are numbered."""

import numpy as np
import pytest
from calo_layouts import make_geometry, make_planes, make_rings, make_shower

from femtobarn import calo

LAYERS = [
    calo.Layer(em=True, liquid_argon=True, inner_wheel=True),
    calo.Layer(em=True, liquid_argon=True),
    calo.Layer(secondary=True, tile=True),
]


def make_random_cells(rng, layout):
    if layout == "planes":  # around the beam axis
        shape, pitch = rng.integers(5, 12, 2), rng.uniform(15, 40, 2)
        return make_planes([900, 1000, 1100], shape, pitch, rng.uniform(-40, 40, 2))
    is_barrel = layout == "barrel"
    etas = np.arange(rng.integers(4, 9)) * 0.2 + (-0.5 if is_barrel else 3)
    return make_rings([900, 1000, 1100], etas, rng.integers(6, 20), is_barrel)


def make_random_events(rng, cell_count):
    """Return high-occupancy events without equal energies, whose order depends on the index."""
    shape = (4, cell_count)
    is_hit = rng.random(shape) < [[0.03], [0.1], [0.3], [0.6]]
    return {
        "energy": rng.normal(0, 50, shape) + is_hit * rng.exponential(900, shape),
        "time": rng.normal(0, 6, shape),
        "bad": rng.random(shape) < 0.03,
        "quality": rng.integers(0, 6000, shape),
        "hv_correction": rng.uniform(0.7, 1.3, shape),
    }


def list_members(clusters, original_index):
    """Return the rows (cluster, original cell, weight) in a canonical order."""
    owner = np.repeat(np.arange(len(clusters)), np.diff(clusters.cell_offsets))
    cells = original_index[clusters.cells]
    return np.c_[owner, cells, clusters.weights][np.lexsort((cells, owner))]


@pytest.mark.parametrize("layout", ["planes", "barrel", "end-cap"])
@pytest.mark.parametrize("seed", range(8))
def test_clusters_and_all_moments_do_not_depend_on_numbering(device, layout, seed):
    rng = np.random.default_rng([seed, len(layout)])
    cells = make_random_cells(rng, layout)
    count = len(cells["x"])
    cells |= {"noise": rng.uniform(40, 60, count), "volume": rng.uniform(1, 2, count)}
    events = make_random_events(rng, count)
    options = {"split": seed % 2 == 0, "absolute_energy": seed % 4 < 2, "time_cut": seed > 3}

    def run_renumbered(order):
        renumbered = {name: values[order] for name, values in cells.items()}
        geometry = make_geometry(renumbered, dr=100, dz=100, layers=LAYERS)
        columns = {name: values[:, order] for name, values in events.items()}
        clusters = calo.cluster(geometry, **columns, **options, moments=calo.MOMENTS, device=device)
        return clusters, list_members(clusters, order)

    expected, expected_members = run_renumbered(np.arange(count))
    assert len(expected) >= 4
    for order in (np.arange(count)[::-1], rng.permutation(count)):
        actual, actual_members = run_renumbered(order)
        np.testing.assert_array_equal(actual.event_offsets, expected.event_offsets)
        np.testing.assert_allclose(actual_members, expected_members, rtol=0, atol=1e-6)
        for name in calo.MOMENTS:
            # The mass is the root of a difference of squares, which magnifies their rounding.
            tolerance = 1e-3 if name == "mass" else 1e-6
            np.testing.assert_allclose(actual[name], expected[name], 1e-5, tolerance, err_msg=name)


@pytest.mark.parametrize("direction", [(1, 1), (-1, 1), (-1, -1), (1, 0), (0, -1), (-1, 0)])
def test_phi_of_a_shower_around_the_axis_is_its_line_of_symmetry(device, direction):
    cells = make_planes([1500], (10, 10))
    energy = make_shower(cells, (*np.multiply(direction, 35), 1500), 17)
    phis = np.arctan2(cells["y"], cells["x"])[energy > 0]
    assert len(np.unique(phis // (np.pi / 2))) == 4  # it has cells in each quadrant
    for seed in range(4):
        order = np.random.default_rng(seed).permutation(len(energy))
        geometry = make_geometry({name: values[order] for name, values in cells.items()})
        moments = ["first_phi", "phi_sampling"]
        clusters = calo.cluster(
            geometry, energy[order], split=False, moments=moments, device=device
        )
        for name in ("phi", *moments):
            # Only cells opposite the largest one can be unwrapped to one side.
            deviation = np.angle(np.exp(1j * clusters[name].item()) / complex(*direction))
            assert abs(deviation) < 0.03
