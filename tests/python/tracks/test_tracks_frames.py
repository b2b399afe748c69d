"""Hits in pandas, Arrow and Awkward objects give the same bits as in NumPy arrays."""

import awkward as ak
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from femtobarn import ArgumentError, tracks
from femtobarn.sim.tracker import Tracker, particle_gun
from femtobarn.tracks.table import COVARIANCE_COLUMNS, POSITION_COLUMNS

HITS = particle_gun(Tracker.barrel(), 60, pt=(0.2, 5), seed=0)
HIT_COUNTS = np.diff(HITS.offsets)
COLUMNS = dict(
    zip(
        (*POSITION_COLUMNS, *COVARIANCE_COLUMNS),
        np.c_[HITS.position, HITS.covariance].T.copy(),
        strict=True,
    )
)
FIELD = np.linspace(3.7, 3.9, 60)
THICKNESS = np.linspace(0.01, 0.02, len(HITS.position))

TABLE_FACTORIES = {
    "pandas": lambda columns: pd.DataFrame(columns).set_axis(range(len(columns["x"]), 0, -1)),
    "nullable pandas": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "Arrow": lambda columns: pa.concat_tables([pa.table(columns)[:7], pa.table(columns)[7:]]),
    "record batch": pa.record_batch,
    "structs": lambda columns: pa.table(columns).to_struct_array(),
    "Awkward": ak.zip,
    "NumPy records": lambda columns: pd.DataFrame(columns).to_records(index=False),
}
LIST_FACTORIES = {
    "Awkward": lambda array: array,
    "Python's, in Awkward": lambda array: ak.Array(array.to_list()),
    "gathered": lambda array: ak.to_packed(array[::-1])[::-1],
    "Arrow": lambda array: ak.to_arrow(array, extensionarray=False),
    "sliced Arrow": lambda array: pa.array([array[0].to_list(), *array.to_list()])[1:],
    "pandas": lambda array: pd.Series(array.to_list()),
    "in events": lambda array: ak.unflatten(array, [25, 0, 35]),
}


def split_by_track(values):
    return ak.unflatten(values, HIT_COUNTS)


def assert_equals_numpy_fit(actual, field=3.8, **options):
    expected = tracks.fit(HITS.position, HITS.covariance, HITS.offsets, field, **options)
    assert len(set(HIT_COUNTS)) > 1
    assert (expected["status"] == 0).sum() > 50
    np.testing.assert_equal(actual.to_dict(), expected.to_dict())


@pytest.mark.parametrize("make_container", TABLE_FACTORIES.values(), ids=TABLE_FACTORIES)
def test_tables(make_container):
    table = make_container(dict(reversed(COLUMNS.items())))
    assert_equals_numpy_fit(
        tracks.fit(table, table, pa.array(HITS.offsets), pd.Series(FIELD)), FIELD
    )
    ids = np.repeat(np.arange(60, dtype=np.uint64) + np.uint64(2**63 + 1), HIT_COUNTS)
    grouped = tracks.group_hits(
        make_container(COLUMNS | {"track_id": ids, "t": THICKNESS}), order="t"
    )
    np.testing.assert_array_equal(grouped.track_id, np.unique(ids), strict=True)
    assert_equals_numpy_fit(grouped.fit(3.8))


def test_columns_without_names_are_taken_in_order():
    fixed_size_lists = pa.FixedSizeListArray.from_arrays(HITS.covariance.ravel(), 6)
    assert_equals_numpy_fit(
        tracks.fit(pd.DataFrame(HITS.position), fixed_size_lists, ak.Array(HITS.offsets), 3.8)
    )


@pytest.mark.parametrize("make_container", LIST_FACTORIES.values(), ids=LIST_FACTORIES)
def test_list_for_each_track(make_container):
    position, covariance, thickness = (
        make_container(split_by_track(values))
        for values in (HITS.position, HITS.covariance, THICKNESS)
    )
    actual = tracks.fit(position, covariance, field=3.8, material=tracks.ThinLayers(thickness))
    assert_equals_numpy_fit(actual, material=tracks.ThinLayers(THICKNESS))
    records = make_container(split_by_track(ak.zip(COLUMNS)))
    assert_equals_numpy_fit(tracks.fit(records, records, field=3.8))
    assert_equals_numpy_fit(tracks.prefit(records, field=3.8), method="prefit")
    columns = {
        name: make_container(split_by_track(v)) for name, v in (COLUMNS | {"t": THICKNESS}).items()
    }
    grouped = tracks.group_hits(columns, order="t")
    assert grouped.track_id.tolist() == list(range(60))
    assert_equals_numpy_fit(grouped.fit(3.8))


def test_ids_need_be_unique_only_within_an_event():
    ids = np.repeat(np.arange(60) % 25, HIT_COUNTS)
    hits = ak.zip(COLUMNS | {"track_id": ids, "t": THICKNESS})
    events = ak.unflatten(hits, np.diff(HITS.offsets[[0, 25, 25, 50, 60]]))
    grouped = tracks.group_hits(events[:, ::-1], order="t")
    assert grouped.event.tolist() == [0] * 25 + [2] * 25 + [3] * 10
    assert grouped.track_id.tolist() == [*range(25), *range(25), *range(10)]
    assert_equals_numpy_fit(grouped.fit(3.8))


def test_float32_is_preserved_and_empty_lists_get_a_status():
    position = ak.unflatten(HITS.position[:4].astype(np.float32), [0, 4])
    result = tracks.prefit(position, field=3.8)
    assert result["pt"].dtype == np.float32
    assert result["status"].tolist() == [tracks.Status.too_few_hits, 0]
    assert len(tracks.prefit(position[:0], field=3.8)) == 0


def test_derived_quantities_accept_awkward_and_arrow_indices():
    result = tracks.fit(HITS.position, HITS.covariance, HITS.offsets, 3.8)
    actual = tracks.pair_mass(result, ak.Array([[0, 1], [], [2]]), pa.array([3, 4, 5]))
    np.testing.assert_equal(actual, tracks.pair_mass(result, [0, 1, 2], [3, 4, 5]))


@pytest.mark.parametrize(
    "x",
    [
        pa.array([1.0, None, 3.0]),
        pa.chunked_array([[1], [None, 3]]),
        pd.Series([1, None, 3], dtype="Float64"),
        pd.Series([1, None, 3], dtype=object),
        pd.Categorical([1, None, 3]),
        ak.Array([1, None, 3]),
        ak.Array([[1], None, [3]]),
        ak.Array([[1], [None], [3]]),
        pa.array([[1], [None], [3]]),
    ],
)
def test_null_error_names_column_and_row(x):
    table = {"x": x, "y": [1, 2, 3], "z": [1, 2, 3], "track_id": [0, 0, 0]}
    with pytest.raises(ArgumentError, match="x has a null in row 1"):
        tracks.group_hits(table)
    with pytest.raises(ArgumentError, match="x has a null in row 1"):
        tracks.prefit(table, [0, 3], 3.8)
    with pytest.raises(ArgumentError, match="field has a null in row 1"):
        tracks.prefit(HITS.position[:9], [0, 3, 6, 9], x)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"offsets": HITS.offsets}, "either offsets, or"),
        ({"position": HITS.position}, "either offsets, or"),
        ({"field": None}, "field is missing"),
        ({"covariance": split_by_track(HITS.covariance)[1:]}, "59 lists, but position has 60"),
        (
            {"covariance": ak.unflatten(HITS.covariance, HIT_COUNTS[::-1])},
            "differ in the length of",
        ),
        ({"position": ak.Array([[[1, 2, 3], [1, 2]]])}, "3 numbers in each row"),
        ({"position": ak.Array([[{"x": 1, "y": 2}]])}, "position lacks the column 'z'"),
        ({"covariance": pd.DataFrame(HITS.position)}, "covariance has 3 columns"),
        ({"field": pd.Series(["3.8"] * 60)}, "field must hold numbers"),
        ({"field": pd.Series([3.8, "T"] * 30)}, "field must hold numbers"),
    ],
)
def test_invalid_column_error_names_the_column(overrides, message):
    arguments = {
        "position": split_by_track(HITS.position),
        "covariance": split_by_track(HITS.covariance),
        "field": 3.8,
    }
    with pytest.raises(ArgumentError, match=message):
        tracks.fit(**arguments | overrides)
