"""Every entry point takes the tables of pandas, Arrow and Awkward, and raises for their nulls."""

import awkward as ak
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from femtobarn import ArgumentError, files, stats
from femtobarn.stats.projection import project

X, E = stats.Observable("x", -5, 5), stats.Observable("e", 0.5, 2)
MEAN = stats.Parameter("mean", 0.1, -2, 2)
YIELDS = [stats.Parameter(name, 100, 0) for name in "sb"]
SUM = stats.Sum([stats.Gaussian(X, MEAN, E), stats.Uniform(X)], yields=YIELDS)
MODEL = stats.Simultaneous("kind", {"wide": stats.Gaussian(X, MEAN, 2), "both": SUM})


def make_chunked_table(columns):
    table = pa.table(columns)
    return pa.concat_tables([table[:7], table[7:7], table[7:]])


def make_dictionary_table(columns):
    return pa.table(columns | {"kind": pa.array(columns["kind"]).dictionary_encode()})


TABLES = {
    "pandas": lambda c: pd.DataFrame(c, index=range(len(c["x"]), 0, -1)),
    "pandas nullable": lambda c: pd.DataFrame(c).convert_dtypes(),
    "pandas on Arrow": lambda c: pd.DataFrame(c).convert_dtypes(dtype_backend="pyarrow"),
    "pandas categorical": lambda c: pd.DataFrame(c).astype({"kind": "category"}),
    "Arrow table": make_chunked_table,
    "Arrow batch": pa.record_batch,
    "Arrow dictionary": make_dictionary_table,
    "Arrow arrays": lambda c: {name: make_chunked_table(c)[name] for name in c},
    "Awkward": ak.Array,
    "Awkward from Arrow": lambda c: ak.from_arrow(make_chunked_table(c)),
}


@pytest.fixture(scope="module")
def columns():
    conditions = {"e": np.linspace(0.5, 2, 300), "kind": ["both", "both", "wide"] * 100}
    return MODEL.generate(300, conditions=conditions, seed=0) | {"w": np.arange(300) % 3 + 1}


def call_all_entry_points(table):
    result = stats.fit(MODEL, table, weights=table["w"])
    return [
        result.values,
        stats.Likelihood(MODEL, table, weights="w")(result.values),
        stats.fit_many(MODEL, table, pa.array([0, 150, 300]), weights="w").values,
        stats.sweights(SUM, table, result.values),
        MODEL.density(table),
        MODEL.generate(20, conditions=table, seed=0),
        stats.toys(MODEL, n_toys=2, n_events=200, conditions=table, seed=0).values,
        stats.KernelEstimate(X, table["x"], weights=table["w"]).density(table),
        project(result, observable="x", category="both", bins=5).counts,
    ]


@pytest.mark.parametrize("make_table", TABLES.values(), ids=TABLES)
def test_all_table_types_give_identical_results(make_table, columns):
    table = make_table({name: column.tolist() for name, column in columns.items()})
    np.testing.assert_equal(call_all_entry_points(table), call_all_entry_points(columns))
    with pytest.raises(ArgumentError, match="no column for the observable 'z'"):
        stats.fit(stats.Gaussian(stats.Observable("z", 0, 1), MEAN, 1), table)
    with pytest.raises(ArgumentError, match="no column 'v' for the weights"):
        stats.fit(MODEL, table, weights="v")


@pytest.mark.parametrize("name", ["x", "e", "kind", "w"])
@pytest.mark.parametrize(
    "kind", [kind for kind in TABLES if kind not in ("pandas", "pandas categorical")]
)
def test_null_raises_with_column_and_row(kind, name, columns):
    lists = {key: column.tolist() for key, column in columns.items()}
    lists[name][11] = None
    table = TABLES[kind](lists)
    with pytest.raises(ArgumentError, match=f"('{name}'|weights) has a null in row 11"):
        stats.fit(MODEL, table, weights="w")
    if name != "w":
        with pytest.raises(ArgumentError, match="null in row 11"):
            MODEL.density(table)
    if name == "x":
        with pytest.raises(ArgumentError, match="null in row 11"):
            stats.KernelEstimate(X, table["x"])


@pytest.mark.parametrize("missing", [None, np.nan])
def test_null_category_raises_instead_of_counting_as_unknown(missing, columns):
    kinds = [*columns["kind"][:-1], missing]
    for column in (kinds, np.array(kinds, object), pd.Series(kinds), pd.Categorical(kinds)):
        with pytest.raises(ArgumentError, match="'kind' has a null in row 299"):
            stats.fit(MODEL, columns | {"kind": column})


def test_list_columns_are_flattened_as_in_files(columns, tmp_path):
    counts = [0, 1, 2, 3] * 50
    table = ak.Array({"x": ak.unflatten(columns["x"], counts), "e": columns["e"][:200]})
    table["w"] = columns["w"][:200]
    flat = {"x": columns["x"]} | {name: np.repeat(columns[name][:200], counts) for name in "ew"}
    expected = stats.fit(SUM, flat, weights="w").values
    ak.to_parquet(table, tmp_path / "lists.parquet", extensionarray=False)
    for data in (table, ak.to_arrow_table(table, extensionarray=False)):
        assert stats.fit(SUM, data, weights=data["w"]).values == expected
    assert stats.fit(SUM, stats.Files(tmp_path / "lists.parquet"), weights="w").values == expected


def test_files_with_cut_and_computed_columns_match_arrays(columns, tmp_path):
    path = tmp_path / "events.csv"
    files.write(path, {"X": columns["x"], "twice": 2 * columns["e"], "w": columns["w"]})
    data = stats.Files(path, columns={"e": "twice / 2"}, cut="w > 1")
    selected = {name: column[columns["w"] > 1] for name, column in columns.items()}
    expected = stats.fit(SUM, selected, weights=selected["w"] - 1)
    assert stats.fit(SUM, data, weights="w - 1").values == expected.values
    with pytest.raises(ArgumentError, match=r"stats\.Files\(paths\)"):
        stats.fit(SUM, path)
    with pytest.raises(ArgumentError, match="'y', which the fit does not use"):
        stats.fit(SUM, stats.Files(path, columns={"y": "X"}))
