"""The real ATLAS geometry, against the output of Athena for the same events."""

import numpy as np
import pytest

from femtobarn import calo

# These add to a relative tolerance of 1e-4.
# The mass is a difference of squares, and ATLAS rounds its terms.
ABSOLUTE_TOLERANCES = {"mass": 0.01, "energy": 0.01}
DEFAULT_ABSOLUTE_TOLERANCE = 1e-5


@pytest.fixture(scope="module")
def energy(reference_data):
    return np.load(reference_data / "calo/synthetic_events.npz")["energy"]


@pytest.fixture(scope="module")
def atlas(reference_data):
    cells = dict(np.load(reference_data / "calo/atlas_cells.npz"))
    lists = np.load(reference_data / "calo/atlas_neighbours.npz")
    count = lists["count"].astype(np.int64)
    targets = np.repeat(np.arange(len(count)), count) + lists["delta"]
    names = ["x", "y", "z", "eta", "phi", "deta", "dphi", "dx", "dy", "dr", "dz"]
    return calo.Geometry(
        **{name: cells[name] for name in names},
        layer=cells["sampling"],
        noise=cells["noise_total"],
        ids=cells["id32"].astype(np.uint64) << np.uint64(32),
        volume=np.load(reference_data / "calo/synthetic_events.npz")["volume"],
        neighbours=(np.r_[0, np.cumsum(count)], targets, lists["kind"]),
        layers=calo.ATLAS_LAYERS,
        energy_unit="MeV",
    )


def load_reference(directory, absolute):
    return dict(np.load(directory / f"calo/athena_reference_orderfree{'_abs' * absolute}.npz"))


def match_clusters(clusters, reference, stage):
    """Assert that the cells are the same; return Athena's cluster and entry for each actual one."""
    np.testing.assert_array_equal(clusters.event_offsets, reference[f"{stage}_event_offset"])
    offsets, cells = reference[f"{stage}_cell_offset"], reference[f"{stage}_cell"]
    events = np.repeat(np.arange(clusters.n_events), np.diff(clusters.event_offsets))
    expected_clusters = {}
    for k, event in enumerate(events):
        entries = offsets[k] + np.argsort(cells[offsets[k] : offsets[k + 1]])
        expected_clusters[event, cells[entries].tobytes()] = k, entries
    actual_clusters = np.split(clusters.cells, clusters.cell_offsets[1:-1])
    pairs = [
        expected_clusters.pop((event, cluster_cells.tobytes()))
        for event, cluster_cells in zip(events, actual_clusters, strict=True)
    ]
    return np.array([k for k, _ in pairs]), np.concatenate([entries for _, entries in pairs])


def assert_close(clusters, name, expected, rows=slice(None)):
    actual, expected = clusters[name][rows], expected[rows]
    if name.endswith("phi"):
        actual = expected + (actual - expected + np.pi) % (2 * np.pi) - np.pi
    tolerance = (
        0 if name.endswith("_dens") else ABSOLUTE_TOLERANCES.get(name, DEFAULT_ABSOLUTE_TOLERANCE)
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=tolerance, err_msg=name)


def assert_kinematics(clusters, reference, stage, order, is_narrow=slice(None)):
    assert_close(clusters, "energy", reference[f"{stage}_E"][order])
    assert_close(clusters, "eta", reference[f"{stage}_eta"][order])
    assert_close(clusters, "phi", reference[f"{stage}_phi"][order], is_narrow)


@pytest.mark.parametrize("absolute", [False, True])
def test_grown_clusters_match_athena(atlas, energy, reference_data, device, absolute):
    reference = load_reference(reference_data, absolute)
    grown = calo.cluster(atlas, energy, split=False, absolute_energy=absolute, device=device)
    order, _ = match_clusters(grown, reference, "grown")
    # The phi of a cluster that spans more than pi depends on which cell Athena had first.
    phis = np.split(atlas.cells["phi"][grown.cells], grown.cell_offsets[1:-1])
    is_narrow = np.array([np.ptp((phi - phi[0] + np.pi) % (2 * np.pi)) <= np.pi for phi in phis])
    assert is_narrow.mean() > 0.99
    assert_kinematics(grown, reference, "grown", order, is_narrow)


@pytest.mark.parametrize("absolute", [False, True])
def test_split_clusters_match_athena(atlas, energy, reference_data, device, absolute):
    reference = load_reference(reference_data, absolute)
    clusters = calo.cluster(atlas, energy, absolute_energy=absolute, device=device)
    order, entries = match_clusters(clusters, reference, "split")
    np.testing.assert_allclose(
        clusters.weights, reference["split_weight"][entries], rtol=0, atol=1e-5
    )
    assert_kinematics(clusters, reference, "split", order)
    assert len(calo.STANDARD_MOMENTS) == 25
    for name in calo.STANDARD_MOMENTS:
        assert_close(clusters, name, reference[name.upper()][order])
    assert not clusters.status.any()


def test_separate_stages_match_athena(atlas, energy, reference_data, device):
    reference = load_reference(reference_data, absolute=False)
    parts = ["event_offset", "cell_offset", "cell"]
    split = calo.split(atlas, energy, [reference[f"grown_{part}"] for part in parts], device=device)
    match_clusters(split, reference, "split")
    input_clusters = [reference[f"split_{part}"] for part in [*parts, "weight"]]
    recomputed = calo.moments(atlas, energy, input_clusters, device=device)
    np.testing.assert_array_equal(recomputed.cells, reference["split_cell"])
    for name in calo.STANDARD_MOMENTS:
        assert_close(recomputed, name, reference[name.upper()])


def test_sparse_events_with_detector_ids_match_dense_events(atlas, energy, device):
    dense = calo.cluster(atlas, energy[3:5], device=device)
    shuffled = np.random.default_rng(1).permutation(atlas.n_cells)
    sparse = calo.cluster(
        atlas,
        energy[3:5, shuffled].ravel(),
        offsets=np.arange(3) * atlas.n_cells,
        ids=np.tile(atlas.cells["ids"][shuffled], 2),
        device=device,
    )
    np.testing.assert_array_equal(sparse.cells, dense.cells)
    for name in dense:
        np.testing.assert_array_equal(sparse[name], dense[name])


def encode_links(geometry):
    offsets, cells, _ = geometry.neighbours
    return np.repeat(np.arange(geometry.n_cells), np.diff(offsets)) << 32 | cells


def test_built_neighbours_match_the_atlas_table(atlas, reference_data):
    built = calo.Geometry.load(reference_data / "calo/atlas_cells.npz")
    assert built.layers == calo.ATLAS_LAYERS
    expected, actual = encode_links(atlas), encode_links(built)
    common_count = len(np.intersect1d(expected, actual, assume_unique=True))
    assert common_count / len(expected) > 0.97
    assert common_count / len(actual) > 0.97
