"""Seeded property tests: any argument gives a valid result or an ArgumentError."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import femtobarn
from femtobarn import ArgumentError, calo, to_device, to_numpy, tracks
from femtobarn.calo.keywords import OPTIONAL_COLUMN_DTYPES, Options
from femtobarn.files import FileError
from femtobarn.sim import tracker
from femtobarn.sim.calorimeter import simulate

deterministic = settings(derandomize=True, deadline=None, database=None, max_examples=300)
DEVICES = st.sampled_from(femtobarn.devices())

HITS = tracker.particle_gun(tracker.Tracker.barrel(tracker.PIXEL_RADII), 5, seed=0)
FIT_ARGUMENTS = {
    name: getattr(HITS, name)
    for name in ("position", "covariance", "offsets", "strips", "normals", "thickness")
} | {"field": np.full(5, 3.8), "momentum": np.ones(5), "reference": np.zeros(3)}
REGULAR_GEOMETRY = calo.regular_geometry(2, 3, 4)
CELLS = REGULAR_GEOMETRY.cells | {"ids": np.arange(24) * 3}
GEOMETRY = calo.Geometry(**CELLS, energy_unit="MeV")
ENERGY = np.random.default_rng(1).normal(100, 500, (2, 24))
DENSE = {"energy": ENERGY} | {
    name: np.ones((2, 24), dtype) for name, dtype in OPTIONAL_COLUMN_DTYPES.items()
}
DENSE |= {"noise": 50 * DENSE["noise"], "bad": ENERGY > 900}
SPARSE = {name: values.ravel() for name, values in DENSE.items()}
SPARSE |= {"offsets": np.array([0, 24, 48]), "cells": np.arange(48) % 24}

ARBITRARY_VALUES = st.one_of(
    st.none(),
    st.text(max_size=3),
    st.floats(),
    st.integers(-(2**65), 2**65),
    st.lists(st.integers(-3, 70) | st.lists(st.floats(), max_size=2), max_size=3),
    hnp.arrays(hnp.scalar_dtypes(), hnp.array_shapes(min_dims=0, min_side=0, max_side=3)),
)


def vary_layout(array):
    """Return a strategy for the values of `array` in other memory layouts."""
    unaligned = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    strided = np.repeat(array[..., ::-1], 2, axis=-1)[..., ::-2]
    swapped = array.astype(array.dtype.newbyteorder())
    return st.sampled_from([unaligned, strided, swapped, np.asfortranarray(array), array.tolist()])


@st.composite
def corrupt_array(draw, array):
    """Return `array` with some elements replaced, and possibly another length or dtype."""
    result = array.copy()
    for _ in range(draw(st.integers(1, 3))):
        result.flat[draw(st.integers(0, array.size - 1))] = draw(hnp.from_dtype(array.dtype))
    with np.errstate(all="ignore"):
        result = result.astype(
            draw(st.just(array.dtype) | st.sampled_from(["f2", "u1", "i8", "?"]))
        )
    return draw(st.sampled_from([result, result, result, result[1:], result[:0]]))


def mutate_arguments(data, arguments, mutation):
    names = data.draw(st.sets(st.sampled_from(sorted(arguments)), min_size=1, max_size=2))
    return arguments | {
        name: data.draw(mutation(arguments[name]), label=name) for name in sorted(names)
    }


def make_invalid(array):
    return st.one_of(corrupt_array(array), corrupt_array(array), ARBITRARY_VALUES)


def maybe_move_to_device(data, arguments, device):
    """Return `arguments`, with their arrays moved to `device` in some examples."""
    if not device.startswith("cuda") or not data.draw(st.booleans()):
        return arguments
    return {
        name: to_device(value, device)
        if name != "reference"
        and isinstance(value, np.ndarray)
        and value.dtype.str[1:] in ("f4", "f8", "i8", "i4", "u2", "b1")
        and value.dtype.isnative
        else value
        for name, value in arguments.items()
    }


def fit_tracks(thickness, normals, **arguments):
    return tracks.fit(material=tracks.ThinLayers(thickness, normals), **arguments)


def assert_valid_clusters(clusters, cell_count):
    events, offsets, cells, weights = (
        to_numpy(getattr(clusters, name))
        for name in ("event_offsets", "cell_offsets", "cells", "weights")
    )
    assert (np.diff(events) >= 0).all()
    assert (events[0], events[-1], offsets[0], offsets[-1]) == (0, len(clusters), 0, len(cells))
    assert ((cells >= 0) & (cells < cell_count)).all()
    event = np.repeat(np.arange(clusters.n_events), np.diff(offsets[events]))
    flat_index = event * cell_count + cells
    np.testing.assert_allclose(np.bincount(flat_index, weights)[flat_index], 1, atol=1e-6)


@settings(deterministic, max_examples=60)
@given(st.data(), DEVICES)
def test_results_are_independent_of_array_layout(data, device):
    actual, expected = (
        fit_tracks(**inputs, device=device)
        for inputs in (mutate_arguments(data, FIT_ARGUMENTS, vary_layout), FIT_ARGUMENTS)
    )
    np.testing.assert_equal(actual.to_dict(), expected.to_dict())
    actual, expected = (
        calo.cluster(GEOMETRY, **inputs, device=device)
        for inputs in (mutate_arguments(data, SPARSE, vary_layout), DENSE)
    )
    assert len(expected) > 0
    np.testing.assert_equal(actual._make_table(), expected._make_table())


@deterministic
@given(st.data(), DEVICES, st.sampled_from(["broken_line", "riemann"]), st.sampled_from([None, 3]))
def test_fuzzed_hits(data, device, method, outlier_chi2):
    arguments = maybe_move_to_device(
        data, mutate_arguments(data, FIT_ARGUMENTS, make_invalid), device
    )
    with suppress(ArgumentError, FileError):  # a string as the field is the path of a map
        result = fit_tracks(
            **arguments, method=method, outlier_chi2=outlier_chi2, device=device
        ).to_dict()
        for name in tracks.PARAMETERS:
            assert np.isfinite(result[name]).all()
            assert not result[name][result["status"] != 0].any()
        assert np.isfinite(result["covariance"]).all()


@deterministic
@given(st.sampled_from([*tracks.fit.__kwdefaults__]), ARBITRARY_VALUES)
def test_fuzzed_fit_options(name, value):
    with suppress(ArgumentError):
        result = tracks.fit(HITS.position, HITS.covariance, HITS.offsets, 3.8, **{name: value})
        assert np.isfinite(result["pt"]).all()


@deterministic
@given(st.data())
def test_fuzzed_hit_tables(data):
    table = dict(zip("xyz", HITS.position.T, strict=True))
    table |= {"track_id": np.arange(20) // 4, "t": np.arange(20.0), "strip_length": np.zeros(20)}
    with suppress(ArgumentError):
        hits = tracks.group_hits(
            mutate_arguments(data, table, make_invalid), order="t", sigma_u=0.1, sigma_v=0.1
        )
        assert sorted(hits.rows) == list(range(hits.offsets[-1]))
        assert np.isfinite(hits.fit(3.8)["pt"]).all()


@deterministic
@given(st.data(), DEVICES, st.sampled_from([DENSE, SPARSE]))
def test_fuzzed_events(data, device, events):
    arguments = maybe_move_to_device(data, mutate_arguments(data, events, make_invalid), device)
    with suppress(ArgumentError):
        assert_valid_clusters(
            calo.cluster(GEOMETRY, **arguments, moments=calo.MOMENTS, device=device), 24
        )


@deterministic
@given(st.data(), DEVICES)
def test_fuzzed_input_clusters(data, device):
    grown = calo.cluster(GEOMETRY, ENERGY, grow_threshold=9)
    lists = {
        name: getattr(grown, name) for name in ("event_offsets", "cell_offsets", "cells", "weights")
    }
    lists = list(
        maybe_move_to_device(data, mutate_arguments(data, lists, make_invalid), device).values()
    )
    with suppress(ArgumentError):
        recomputed = calo.moments(GEOMETRY, ENERGY, lists, device=device)
        np.testing.assert_array_equal(recomputed.cells, to_numpy(lists[2]))
        assert_valid_clusters(calo.split(GEOMETRY, ENERGY, lists, device=device), 24)


@deterministic
@given(st.sampled_from([*Options.__annotations__, "stream"]), ARBITRARY_VALUES)
def test_fuzzed_clustering_options(name, value):
    with suppress(ArgumentError):
        assert_valid_clusters(calo.cluster(GEOMETRY, ENERGY, **{name: value}), 24)


@deterministic
@given(st.data(), DEVICES, st.booleans())
def test_fuzzed_geometries(data, device, with_lists):
    lists = dict(zip("abc", REGULAR_GEOMETRY.neighbours, strict=True)) if with_lists else {}
    columns = mutate_arguments(data, CELLS | lists, make_invalid)
    neighbours = [columns.pop(name) for name in lists] or None
    with suppress(ArgumentError):
        geometry = calo.Geometry(**columns, neighbours=neighbours, energy_unit="MeV")
        assert_valid_clusters(calo.cluster(geometry, ENERGY, device=device), 24)
        assert simulate(geometry, [0, 1], [9], [0.1], [1], seed=0).shape == (1, 24)


@pytest.mark.parametrize("device", ["gpu", 0, None])
def test_unknown_device_raises(device):
    with pytest.raises(ArgumentError, match="is unknown"):
        fit_tracks(**FIT_ARGUMENTS, device=device)
    with pytest.raises(ArgumentError, match="is unknown"):
        calo.cluster(GEOMETRY, ENERGY, device=device)


def test_nonzero_flag_bytes_are_true(device):
    flags = np.random.default_rng(2).choice(np.uint8([0, 2, 255]), ENERGY.shape)
    actual, expected = (
        calo.cluster(
            GEOMETRY, ENERGY, bad=bad, moments=["n_bad_cells"], device=device
        )._make_table()
        for bad in (flags.view(bool), flags != 0)
    )
    np.testing.assert_equal(actual, expected)
