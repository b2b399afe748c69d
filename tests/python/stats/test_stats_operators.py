"""Equality and logical operators in formulas, against NumPy's."""

import itertools
import operator
import pickle

import numpy as np
import pytest

from femtobarn import ArgumentError, stats, to_numpy
from femtobarn.stats.formula_text import parse_hs3

T = stats.Observable("t", 0, 1)
Q, R = stats.Observable("q", -3, 3), stats.Observable("r", -3, 3)
Q_VALUES, R_VALUES = np.array(list(itertools.product([-2, -1, 0, 0.1, 1, 3], repeat=2))).T

CONDITIONS = {
    "q == 1": lambda q, r: q == 1,
    "0.1 == q": lambda q, r: np.float64(0.1) == q,
    "q != r": lambda q, r: q != r,
    "q * r == -2": lambda q, r: q * r == -2,
    "!(q == r)": lambda q, r: ~(q == r),
    "~(q >= 0) & r != 0": lambda q, r: ~(q >= 0) & (r != 0),
    "q < 0 | q > 1 & r == 3": lambda q, r: (q < 0) | (q > 1) & (r == 3),
    "(q < 0 || q > 1) && r == 3": lambda q, r: ((q < 0) | (q > 1)) & (r == 3),
    "(q > 0) == (r > 0)": lambda q, r: (q > 0) == (r > 0),
    "-2 < q <= r != 3": lambda q, r: (q > -2) & (q <= r) & (r != 3),
    "not q > 0 and r > 0 or q == 3": lambda q, r: ~(q > 0) & (r > 0) | (q == 3),
    "!q < r": lambda q, r: (q == 0) < r,
    "q === 1 || r !== 0": lambda q, r: (q == 1) | (r != 0),
}


def compute_truth_table(condition, device):
    """Return the condition's value at each (q, r), through the density of 1 + condition * t."""
    shape = stats.Formula(T, 1 + condition * T)
    points = {"t": np.zeros(len(Q_VALUES)), "q": Q_VALUES, "r": R_VALUES}
    return 2 / to_numpy(shape.density(points, device=device)) - 2


@pytest.mark.parametrize("text", CONDITIONS)
def test_operators_and_text_match_numpy(text, device):
    expected = CONDITIONS[text](Q_VALUES, R_VALUES).astype(float)
    operator_condition = CONDITIONS[text](Q, R)
    for condition in (
        operator_condition,
        stats.parse(text, Q, R),
        pickle.loads(pickle.dumps(operator_condition)),
    ):
        assert compute_truth_table(condition, device) == pytest.approx(expected, abs=1e-9)


def test_logical_operators_give_0_or_1_for_any_operand(device):
    for actual, expected in (
        (Q & R, np.logical_and(Q_VALUES, R_VALUES)),
        (0 | Q, Q_VALUES != 0),
        (~Q, Q_VALUES == 0),
    ):
        assert compute_truth_table(actual, device) == pytest.approx(1.0 * expected, abs=1e-9)


def test_equality_with_nan_is_false(device):
    actual = compute_truth_table(stats.sqrt(Q) == 1, device)
    assert actual == pytest.approx(1.0 * (Q_VALUES == 1), abs=1e-9)


@pytest.mark.parametrize("name", ["lt", "le", "gt", "ge", "eq", "ne"])
def test_comparisons_of_nan_and_infinity_match_numpy(name, device):
    compare = getattr(operator, name)
    with np.errstate(all="ignore"):  # the logarithms are NaN, -inf and finite
        a, b = np.log(Q_VALUES), np.log(R_VALUES)
    for condition, expected in (
        (compare(stats.log(Q), stats.log(R)), compare(a, b)),
        (compare(-stats.log(Q), -stats.log(R)), compare(-a, -b)),
        (~compare(stats.log(Q), 0), ~compare(a, 0)),
    ):
        assert compute_truth_table(condition, device) == pytest.approx(1.0 * expected, abs=1e-9)
    p = stats.Parameter("p", -1)
    assert compare(stats.sqrt(p), 1).evaluate() == (name == "ne")
    assert compare(p, np.nan).evaluate() == (name == "ne")


def test_inclusive_comparison_is_false_for_nan():
    shape = stats.Formula(T, 1 + 3 * (stats.sqrt(T - 0.3) <= 0.5))
    assert shape.density({"t": [0.1, 0.4, 0.9]}) == pytest.approx(np.array([1, 4, 1]) / 1.75)


def test_where_on_charge_fits_separate_means(device):
    rng = np.random.default_rng(1)
    charge = rng.choice([-1, 1], 400)
    values = rng.normal(charge, 1)
    positive_mean, negative_mean = (
        stats.Parameter("positive_mean", 0),
        stats.Parameter("negative_mean", 0),
    )
    model = stats.Gaussian(
        stats.Observable("x", -20, 20), stats.where(Q == 1, positive_mean, negative_mean), 1
    )
    result = stats.fit(model, {"x": values, "q": charge}, device=device)
    expected = {
        "positive_mean": values[charge == 1].mean(),
        "negative_mean": values[charge == -1].mean(),
    }
    assert result.values == pytest.approx(expected, abs=1e-5)


def test_logical_window_is_normalised():
    shape = stats.Formula(T, 1 + 3 * ((T > 0.2) & (T < 0.45) | (T > 0.9)))
    assert shape.density({"t": [0.1, 0.3, 0.95]}) == pytest.approx(np.array([1, 4, 4]) / 2.05)


@pytest.mark.parametrize(
    "build",
    [
        lambda: (Q == 1) and (R == 1),
        lambda: (Q == R) or (Q > 0),
        lambda: (Q != R) and (Q > 0),
        lambda: not (Q == R),  # noqa: SIM201
        lambda: 1 if Q == 1 else 2,
        lambda: 1 if stats.Parameter("a", 1) != 1 else 2,
        lambda: 0 < Q < 1,
        lambda: Q == R == 1,
        lambda: Q > 0 & R > 0,
        lambda: bool(Q == R),
    ],
)
def test_truth_value_of_formula_raises(build):
    with pytest.raises(ArgumentError, match="no truth value"):
        build()


@pytest.mark.parametrize("value", [True, False, np.True_, Q == "barrel", Q in (1, -1)])
def test_bool_as_condition_raises(value):
    for build in (lambda: stats.where(value, 1, 2), lambda: (Q > 0) & value, lambda: value | Q):
        with pytest.raises(ArgumentError, match="Python bool"):
            build()


@pytest.mark.parametrize("text", ["0 < q < 1", "q == r == 1", "0 <= q != r"])
def test_chained_comparison_raises_in_hs3_text(text):
    with pytest.raises(ArgumentError, match="chains two comparisons"):
        parse_hs3(text, {"q": Q, "r": R}.get)


def test_containers_compare_by_identity():
    a, b = stats.Parameter("a", 1), stats.Parameter("b", 1)
    members = [None, "a", 1.0, Q, a * Q, a, R, b]
    for index, member in enumerate(members):
        assert members.index(member) == index
        assert member in members
        assert member not in members[:index]
        assert dict(zip(members, range(8), strict=True))[member] == index
    assert len(set(members)) == 8
    assert [a, Q] != [b, Q] != [b, R]
    assert next(parameter for parameter in (a, b) if parameter == b) is b
