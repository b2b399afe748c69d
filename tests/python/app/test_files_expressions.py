"""Cuts and computed columns: operators, functions and error messages."""

import numpy as np
import pytest
import scipy.special

from femtobarn import files


@pytest.fixture
def path(tmp_path):
    table = {
        "id": 2**60 + np.arange(4),
        "Q1": np.array([1, -1, 1, 100], dtype=np.int8),
        "Q2": np.array([-1, -1, -1, 2], dtype=np.int8),
        "x": [3.0, 4.0, np.nan, -12.0],
        "p (GeV)": [1.0, 2.0, 3.0, 4.0],
    }
    files.write(tmp_path / "data.parquet", table)
    return tmp_path / "data.parquet"


@pytest.mark.parametrize(
    ("cut", "expected_rows"),
    [
        ("Q1*Q2 < 0", [0, 2]),  # 100 * 2 must not overflow int8
        ("q1 > 0 && x > 0", [0]),
        ("Q1 > 0 & x > 0 | x < -5", [0, 3]),
        ("Q1 != 1 and not x == 4", [3]),
        ("!(Q1 == 1) || x^2 == 9", [0, 1, 3]),
        ("3 < abs(x) <= 12", [1, 3]),
        ("isfinite(x)", [0, 1, 3]),
        (f"id == {2**60 + 1}", [1]),
        ("id % 2 == 1", [1, 3]),
        ("x > 100", []),
        ("x+" * 990 + "x > 0", [0, 1]),
        ("!x > 3", [0, 3]),
        ("!~not x > 3", [0, 3]),
        ("~0x1 == Q1 * 2", [1]),
        ("TMath::Abs(x) === 12 or ifelse(Q1 > 0, x, 0) == 3", [0, 3]),
        ("(Q1 & ~1) && x > 0", [1]),
        ("(x > 3) == True", [1]),
        ("x\u00a0< 1_0e-1", [3]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_cut_selects_rows(path, cut, expected_rows):
    assert (files.read(path, ["id"], cut=cut)["id"] - 2**60).tolist() == expected_rows


def test_computed_column(path):
    formula = "sqrt(x**2 + 16) / 2 - cos(pi)"
    table = files.read(path, [formula, "p (GeV)"], cut="x == 3")
    assert (table[formula].tolist(), table["p (GeV)"].tolist()) == ([3.5], [1])


FUNCTIONS = {
    **{
        name: getattr(np, name)
        for name in ["abs", "floor", "ceil", "isfinite", "sqrt", "exp", "expm1"]
    },
    **{
        name: getattr(np, name)
        for name in ["log", "log1p", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
    },
    **{name: getattr(np, f"arc{name[1:]}") for name in ["asin", "acos", "atan", "asinh", "atan2"]},
    "hypot": np.hypot,
    "fmod": np.fmod,
    "mod": np.mod,
    "pow": np.power,
    "min": np.minimum,
    "max": np.maximum,
    "erf": scipy.special.erf,
    "erfc": scipy.special.erfc,
    "lgamma": scipy.special.gammaln,
}


def test_functions_match_numpy_and_scipy(tmp_path):
    values = [-7.5, -2, -0.3, 0, 0.8, 1, 3, np.nan]
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))
    files.write(tmp_path / "grid.npz", {"a": a, "b": b})
    expected = {}
    with np.errstate(all="ignore"):
        for name, function in FUNCTIONS.items():
            if function.nin == 1:
                expected[f"{name}(a)"] = function(a)
            else:
                expected[f"{name}(a, b)"] = function(a, b)
                expected[f"{name}(a, 3)"] = function(a, 3)
                expected[f"{name}(-2, b)"] = function(-2, b)
    for text, actual in files.read(tmp_path / "grid.npz", list(expected)).items():
        np.testing.assert_allclose(actual, expected[text], rtol=1e-14, err_msg=text)


def test_where_is_unknown_for_unknown_condition(path):
    table = files.read(path, ["where(x > 3, Q1, 7)", "!(Q1 > 0) * 2"])
    np.testing.assert_equal(list(table.values()), [[7, -1, np.nan, 7], [0, 2, 0, 0]])


def test_finite_check_follows_cut_and_reports_file_row_index(path):
    assert files.read(path, ["x"], finite=["x"], cut="Q1 != 1")["x"].tolist() == [4, -12]
    with pytest.raises(ValueError, match="index 2: column 'x' holds NaN"):
        files.read(path, ["x"], finite=["x"], cut="Q1 == 1")


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ("x >", "cannot read the expression 'x >'"),
        ("y > 0", "no column 'y'"),
        ("x", "uses a number as a condition"),
        ("Q1 && 4", "uses a number as a condition"),
        ("1 > 0", "uses no column"),
        ("sqrt(x, x) > 0", "sqrt takes 1 argument"),
        ("print(x)", "no function 'print'"),
        ("x == 'a'", "uses text as a number"),
        ("-" * 990 + "x > 0", "nests more than 200"),
        ("x+" * 2000 + "x > 0", "may have 2000 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_cut_raises(path, cut, message):
    with pytest.raises(ValueError, match=message):
        files.read(path, ["x"], cut=cut)
