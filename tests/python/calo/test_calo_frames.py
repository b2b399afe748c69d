"""Events and cells in pandas, Arrow and Awkward objects give the same bits as in NumPy arrays."""

import awkward as ak
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from femtobarn import ArgumentError, calo
from femtobarn.sim.calorimeter import simulate

CELLS = calo.regular_geometry(3, 12, 12).cells
IDS = np.arange(432, dtype=np.uint64) + np.uint64(2**64 - 500)
GEOMETRY = calo.Geometry(**CELLS, ids=IDS, energy_unit="MeV")
ENERGY = simulate(GEOMETRY, [0] * 5, [], [], [], pileup=20, seed=0)
ENERGY[np.abs(ENERGY) < 60] = 0
TIME = np.random.default_rng(1).normal(0, 10, ENERGY.shape).astype(np.float32)
EVENT, CELL = np.argwhere(ENERGY).T.copy()
EVENT_NUMBERS = np.array([5, 7, 2**60 + 1, 2**60 + 2])
ROWS = {"energy": ENERGY[EVENT, CELL], "time": TIME[EVENT, CELL]}

TABLE_CONVERTERS = [
    pd.DataFrame,
    lambda columns: pd.DataFrame(columns).convert_dtypes(),
    pa.table,
    ak.zip,
    dict,
]
LIST_CONVERTERS = [
    lambda array: array,
    lambda array: ak.to_arrow(array, extensionarray=False),
    lambda array: ak.to_arrow(array, extensionarray=False).to_pandas(),
]


def cluster_with_time_cut(*arguments, **keywords):
    return calo.cluster(*arguments, **keywords, time_cut=True)


def to_jagged(values):
    return ak.unflatten(values, np.bincount(EVENT))


def assert_matches_dense_result(actual):
    expected = cluster_with_time_cut(GEOMETRY, ENERGY, time=TIME)
    assert 10 < len(expected) != len(cluster_with_time_cut(GEOMETRY, ENERGY))
    assert ak.array_equal(actual.to_awkward(), expected.to_awkward())


@pytest.mark.parametrize("make", TABLE_CONVERTERS)
@pytest.mark.parametrize("names", [{"cell": CELL}, {"id": IDS[CELL]}])
def test_table_with_shuffled_rows(make, names):
    order = np.random.default_rng(2).permutation(len(CELL))
    table = make(
        {
            name: values[order]
            for name, values in (ROWS | names | {"event": EVENT_NUMBERS[EVENT]}).items()
        }
    )
    actual = cluster_with_time_cut(GEOMETRY, table)
    assert_matches_dense_result(actual)
    assert actual.event_numbers.tolist() == EVENT_NUMBERS.tolist()
    assert actual.to_pandas()["event"].unique().tolist() == EVENT_NUMBERS.tolist()
    assert_matches_dense_result(
        calo.split(GEOMETRY, table, cluster_with_time_cut(GEOMETRY, table, split=False))
    )


def test_table_without_event_column_is_one_event():
    actual = cluster_with_time_cut(GEOMETRY, pd.DataFrame({"cell": [3, 4], "energy": [900, 100]}))
    assert (actual.event_numbers.tolist(), actual["energy"].tolist()) == ([0], [1000])


@pytest.mark.parametrize("make", LIST_CONVERTERS)
def test_jagged_columns(make):
    energy, time, cells, ids = (
        make(to_jagged(values)) for values in (*ROWS.values(), CELL, IDS[CELL])
    )
    assert_matches_dense_result(cluster_with_time_cut(GEOMETRY, energy, cells=cells, time=time))
    assert_matches_dense_result(cluster_with_time_cut(GEOMETRY, energy, ids=ids, time=ROWS["time"]))
    actual = cluster_with_time_cut(
        GEOMETRY, {"energy": energy, "id": ids, "event": EVENT_NUMBERS}, time=time
    )
    assert_matches_dense_result(actual)
    assert actual.event_numbers.tolist() == EVENT_NUMBERS.tolist()
    assert_matches_dense_result(
        cluster_with_time_cut(GEOMETRY, make(ak.Array(ENERGY)), time=make(ak.Array(TIME)))
    )


def test_records_in_lists_and_dense_frames():
    records = to_jagged(ak.zip(ROWS | {"cell": CELL}))
    columns = ak.to_arrow_table(
        ak.zip({name: records[name] for name in records.fields}, depth_limit=1)
    )
    for table in (records, pa.array(records.to_list()), columns):
        assert_matches_dense_result(cluster_with_time_cut(GEOMETRY, table))
    assert_matches_dense_result(
        cluster_with_time_cut(GEOMETRY, pd.DataFrame(ENERGY), time=pd.DataFrame(TIME))
    )


@pytest.mark.parametrize("make", [pd.Series, pa.array, ak.Array])
def test_geometry_accepts_column_types(make):
    offsets, *lists = GEOMETRY.neighbours
    actual = calo.Geometry(
        **{name: make(values) for name, values in GEOMETRY.cells.items()},
        neighbours=[ak.unflatten(values, np.diff(offsets)) for values in lists],
        energy_unit="MeV",
    )
    np.testing.assert_equal(
        (actual.cells, actual.neighbours), (GEOMETRY.cells, GEOMETRY.neighbours)
    )


@pytest.mark.parametrize(
    ("energy", "keywords", "message"),
    [
        (ak.Array([[1, None]]), {"cells": ak.Array([[1, 2]])}, "energy has a null in row 0"),
        (ak.Array([[1], [2]]), {"cells": pa.array([[1], None])}, "cells has a null in row 1"),
        (pa.table({"energy": [1], "cell": [1], "event": [None]}), {}, "event has a null"),
        (ENERGY, {"bad": pd.Series([None] * 432, dtype="boolean")}, "bad has a null"),
        (pd.DataFrame([[None] * 432], dtype="Float32"), {}, "0 has a null"),
        (ak.Array([[1], [2, 3]]), {"cells": ak.Array([[1, 2], [3]])}, "cells and energy differ"),
        (ak.Array([[1], [2, 3]]), {}, "energy has 1 entries for event 0"),
        ({"energy": [1, 2], "event": [0, 0]}, {}, "no column 'cell' or 'id'"),
        ({"energy": [1, 2], "cell": [0], "event": [0, 0]}, {}, r"cells has shape \(1,\)"),
        ({"energy": ENERGY, "event": [0]}, {}, "event has 1 entries, but there are 4"),
    ],
)
def test_invalid_columns_raise(energy, keywords, message):
    with pytest.raises(ArgumentError, match=message):
        calo.cluster(GEOMETRY, energy, **keywords)


def test_null_in_geometry_column_raises():
    with pytest.raises(ArgumentError, match="noise has a null in row 431"):
        calo.Geometry(**CELLS | {"noise": pa.array([50] * 431 + [None])}, energy_unit="MeV")
