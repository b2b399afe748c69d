"""Every device against the reference implementation, on random geometries, events and options."""

import functools

import numpy as np
import pytest
import reference_clustering
import reference_moments

from femtobarn import calo
from femtobarn.calo import Kind

CASE_COUNT = 400
EVENT_COUNT = 2
MOMENTS = [name for name in calo.MOMENTS if name != "center_lambda"]


def make_random_neighbours(rng, grid):
    """Return the links of `grid`, possibly with some removed and some random ones added."""
    offsets, cells, kinds = grid.neighbours
    sources = np.repeat(np.arange(grid.n_cells), np.diff(offsets))
    if rng.random() < 0.5:
        return offsets, cells, kinds
    is_kept = rng.random(len(cells)) < rng.choice([0.5, 0.9])
    extra_links = rng.integers(grid.n_cells, size=(2, grid.n_cells))
    extra_links = extra_links[:, extra_links[0] != extra_links[1]]
    sources, cells = np.r_[sources[is_kept], extra_links[0]], np.r_[cells[is_kept], extra_links[1]]
    kinds = np.r_[kinds[is_kept], rng.choice([int(kind) for kind in Kind], extra_links.shape[1])]
    order = np.argsort(sources, kind="stable")
    return np.searchsorted(sources[order], np.arange(grid.n_cells + 1)), cells[order], kinds[order]


def make_random_geometry(rng):
    layer_count = int(rng.integers(1, 5))
    grid = calo.regular_geometry(layer_count, int(rng.integers(2, 8)), int(rng.integers(3, 12)))
    cell_count = grid.n_cells

    def sample_flag(probability=0.5):
        return bool(rng.random() < probability)

    def make_random_layer():
        is_argon = sample_flag()
        return calo.Layer(
            em=sample_flag(),
            presampler=sample_flag(0.25),
            liquid_argon=is_argon,
            tile=not is_argon,
            inner_wheel=sample_flag(),
            restricted_beyond_eta=rng.choice([0.7, np.inf]),
            crosstalk_middle_below_eta=rng.choice([0, 1, 2]),
            crosstalk_back_below_eta=rng.choice([0, 1, 2]),
        )

    cells = {axis: grid.cells[axis] / 10 + rng.normal(0, 9, cell_count) for axis in "xyz"}
    cells["noise"] = rng.choice(
        [100, 50, 0, -1, np.nan], cell_count, p=[0.7, 0.27, 0.01, 0.01, 0.01]
    )
    cells["volume"] = rng.choice([1.0, 3.0, 0.0], cell_count, p=[0.6, 0.3, 0.1])
    if sample_flag(0.3):
        choices = {"sigma1": [0, 60, 60], "sigma2": [0, 30, 150], "ratio": [0, 0.1, 2]}
        for name, values in (choices | {"pileup": [0, 40]}).items():
            cells[f"noise_{name}"] = rng.choice(values, cell_count)
    return calo.Geometry(
        **cells,
        layer=grid.cells["layer"],
        ids=rng.permutation(cell_count).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15),
        layers=[make_random_layer() for _ in range(layer_count)],
        neighbours=make_random_neighbours(rng, grid),
        energy_unit="MeV",
    )


def make_random_events(rng, cell_count):
    shape = (EVENT_COUNT, cell_count)
    is_hit = rng.random(shape) < rng.choice([0.03, 0.15, 0.6])
    energy = rng.normal(0, 110, shape) + is_hit * rng.normal(500, 900, shape)
    step = rng.choice([1 / 64, 100, 250])  # coarse steps make ties and zeros
    energy = np.round(energy / step) * step
    is_non_finite = rng.random(shape) < 0.01
    energy[is_non_finite] = rng.choice([np.nan, np.inf, -np.inf], is_non_finite.sum())
    columns = {
        "time": rng.choice([0, 5, -12.5, 12.5, 20, 27.5, -20, np.nan], shape),
        "time_valid": rng.random(shape) < 0.9,
        "bad": rng.random(shape) < 0.05,
        "recovered": rng.random(shape) < 0.5,
        "quality": rng.choice([0, 17, 255, 4000, 4001, 0xFF01, 0x1234], shape),
        "quality_valid": rng.random(shape) < 0.8,
        "hv_correction": rng.choice([1, 1.125, 1.5, 0.5, 0, 100], shape),
    }
    if rng.random() < 0.2:
        columns["noise"] = rng.choice([80, 120, 0, np.inf], shape, p=[0.5, 0.46, 0.02, 0.02])
    return {"energy": energy.astype(np.float32), **columns}


def make_random_options(rng, layer_count):
    def sample_choice(*values):
        return values[rng.integers(len(values))]

    roles = rng.choice(3, layer_count, p=[0.4, 0.5, 0.1])
    options = {
        "seed_threshold": sample_choice(4, 4, 6, 3),
        "grow_threshold": sample_choice(2, 2, 3, 0.5),
        "boundary_threshold": sample_choice(0, 0, 1, 3, -1),
        "seed_layers": np.flatnonzero(rng.random(layer_count) < 0.85).tolist(),
        "neighbours": sample_choice("all_2d", "all_3d", "super_3d", "super_3d"),
        "et_cut": sample_choice(0, 0, 333),
        "time_window": sample_choice(12.5, 19),
        "time_exempt_significance": sample_choice(20, 8, np.inf),
        "crosstalk_delay": sample_choice(15, 5),
        "primary_layers": np.flatnonzero(roles == 0).tolist(),
        "secondary_layers": np.flatnonzero(roles == 1).tolist(),
        "maximum_energy": sample_choice(500, 500, 100),
        "maximum_neighbours": sample_choice(4, 4, 2, 0),
        "split_neighbours": sample_choice("all_2d", "all_3d", "super_3d", "super_3d"),
        "shower_scale": sample_choice(50, 5),
        "max_axis_angle": sample_choice(0.35, 1),
        "min_lateral": sample_choice(40, 10),
        "min_longitudinal": sample_choice(100, 10),
        "quality_threshold": sample_choice(4000, 100),
        "inner_wheel_eta": sample_choice(2.52, 0.6),
    }
    mostly_enabled = (
        "absolute_seed absolute_grow absolute_boundary absolute_et_cut split share_cells"
    )
    options |= {name: bool(rng.random() < 0.8) for name in mostly_enabled.split()}
    evenly_enabled = """restrict_presampler restrict_forward two_gaussian_noise two_gaussian_moments
        time_cut recovered_cells_good drop_late_seeds absolute_energy"""
    options |= {name: sample_choice(True, False) for name in evenly_enabled.split()}
    options |= {
        f"split_restrict_{x}": sample_choice(True, False, False) for x in ("presampler", "forward")
    }
    for rule in ("phi", "phi2", "eta", "2d", "3d"):
        options[f"crosstalk_{rule}"] = sample_choice(True, False)
        options[f"crosstalk_{rule}_ratio"] = sample_choice(0.5, 1.5, 4)
    options["crosstalk_phi2"] &= options["crosstalk_phi"]
    return options


class RandomCase:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.geometry = make_random_geometry(rng)
        self.columns = make_random_events(rng, self.geometry.n_cells)
        self.options = make_random_options(rng, len(self.geometry.layers))
        self.events = [
            reference_clustering.Event(
                self.geometry,
                {key: values[i] for key, values in self.columns.items()},
                self.options,
            )
            for i in range(EVENT_COUNT)
        ]
        self.parents = [event.grow_parents() for event in self.events]
        self.clusters = [
            event.split_parents(parents)
            for event, parents in zip(self.events, self.parents, strict=True)
        ]
        self.moment_cache = {}

    def run(self, device, call=calo.cluster, *arguments, **changes):
        keywords = self.columns | self.options | {"moments": MOMENTS} | changes
        return call(self.geometry, keywords.pop("energy"), *arguments, device=device, **keywords)

    def get_expected_moments(self, event, clusters):
        """Return the reference moments, which are cached because devices mostly agree."""
        if (key := (event, repr(clusters))) not in self.moment_cache:
            self.moment_cache[key] = reference_moments.compute_moments(self.events[event], clusters)
        return self.moment_cache[key]


get_case = functools.cache(RandomCase)


def get_event_clusters(result, event):
    first, last = result.event_offsets[event : event + 2]
    offsets, cells, weights = result.cell_offsets, result.cells.tolist(), result.weights.tolist()
    spans = [slice(offsets[i], offsets[i + 1]) for i in range(first, last)]
    return [dict(zip(cells[span], weights[span], strict=True)) for span in spans]


def assert_invariants(clusters, parents):
    cell_weights = {}
    for cluster in clusters:
        assert list(cluster) == sorted(cluster)
        for cell, weight in cluster.items():
            cell_weights.setdefault(cell, []).append(weight)
    assert cell_weights.keys() == set().union(*parents)
    assert all(
        len(weights) <= 2 and abs(sum(weights) - 1) < 2e-7 for weights in cell_weights.values()
    )


def assert_moments(result, rows, expected, seed):
    for name in MOMENTS:
        actual = result[name][rows]
        expected_values = np.reshape([moments.get(name, 0) for moments in expected], actual.shape)
        if "phi" in name:
            actual = expected_values + reference_moments.wrap_angle(actual - expected_values)
        tolerance = 1e-3 if name == "mass" else 1e-6  # the mass is the root of a difference
        is_close = abs(actual - expected_values) <= tolerance + 1e-6 * abs(expected_values)
        assert is_close.all(), (seed, name, actual[~is_close], expected_values[~is_close])


def assert_bit_identical(actual, expected, seed):
    for name in ("event_offsets", "cell_offsets", "cells", "weights"):
        assert np.array_equal(getattr(actual, name), getattr(expected, name)), (seed, name)
    for name in actual:
        assert np.array_equal(actual[name], expected[name]), (seed, name)


def test_results_match_the_reference(device):
    for seed in range(CASE_COUNT):
        case = get_case(seed)
        result = case.run(device)
        non_finite_counts = (~np.isfinite(case.columns["energy"])).sum(axis=1)
        assert result.non_finite_cells.tolist() == non_finite_counts.tolist()
        assert result.status.tolist() == (non_finite_counts > 0).tolist()
        for event in range(EVENT_COUNT):
            actual = get_event_clusters(result, event)
            assert_invariants(actual, case.parents[event])
            expected = sorted(case.clusters[event], key=list)
            assert sorted(map(list, actual)) == [list(cluster) for cluster in expected], seed
            for actual_cluster, expected_cluster in zip(
                sorted(actual, key=list), expected, strict=True
            ):
                assert actual_cluster == pytest.approx(expected_cluster, rel=1e-6), seed
            rows = slice(*result.event_offsets[event : event + 2])
            keys = list(zip(-result["et"][rows], map(min, actual), strict=True))
            assert keys == sorted(keys), seed
            if actual:
                assert_moments(result, rows, case.get_expected_moments(event, actual), seed)


def test_cases_cover_shared_cells_and_single_cell_clusters():
    cases = [get_case(seed) for seed in range(CASE_COUNT)]
    clusters = [cluster for case in cases for event in case.clusters for cluster in event]
    assert sum(min(cluster.values()) < 1 for cluster in clusters) > 300
    assert sum(len(cluster) == 1 for cluster in clusters) > 30


def test_separate_stages_are_bit_identical(device):
    for seed in range(0, CASE_COUNT, 2):
        case = get_case(seed)
        full_result = case.run(device, split=True)
        assert_bit_identical(
            case.run(device, calo.split, case.run(device, split=False)), full_result, seed
        )
        assert_bit_identical(case.run(device, calo.moments, full_result), full_result, seed)


def test_sparse_events_are_bit_identical(device):
    for seed in range(1, CASE_COUNT, 2):
        case = get_case(seed)
        rng = np.random.default_rng(seed)
        is_listed = rng.random(case.columns["energy"].shape) < 0.8
        defaults = {"time": np.nan, "hv_correction": 1, "noise": case.geometry.cells["noise"]}
        defaults |= {"time_valid": True, "quality_valid": True}
        dense = {
            key: np.where(is_listed, values, defaults.get(key, 0))
            for key, values in case.columns.items()
        }
        event, cell = np.nonzero(is_listed)
        order = np.lexsort((rng.random(len(cell)), event))
        event, cell = event[order], cell[order]
        sparse = {name: values[event, cell] for name, values in case.columns.items()}
        sparse["offsets"] = np.r_[0, np.cumsum(is_listed.sum(axis=1))]
        sparse |= {"cells": cell} if seed % 4 == 1 else {"ids": case.geometry.cells["ids"][cell]}
        assert_bit_identical(case.run(device, **sparse), case.run(device, **dense), seed)


def test_moment_is_independent_of_the_other_requested_moments(device):
    case = next(c for c in map(get_case, range(CASE_COUNT)) if len(c.clusters[0]) > 8)
    full_result = case.run(device)
    for name in MOMENTS:
        single_result = case.run(device, moments=[name])
        assert single_result.keys() == list(dict.fromkeys(["energy", "et", "eta", "phi", name]))
        np.testing.assert_array_equal(single_result[name], full_result[name], err_msg=name)
