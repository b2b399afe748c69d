"""NumPy's functions of formulas, and the printed forms of formulas and models."""

import numpy as np
import pytest
from matplotlib.mathtext import MathTextParser
from scipy import special

from femtobarn import ArgumentError, stats

A, B = stats.Parameter("a", 0.3), stats.Parameter("b", -1.7)
UNARY_NAMES = (
    "negative positive absolute fabs sign floor ceil sqrt cbrt square reciprocal exp exp2 expm1 "
    "log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh "
    "deg2rad radians rad2deg degrees conjugate isfinite logical_not"
)
BINARY_NAMES = (
    "add subtract multiply divide floor_divide power remainder fmod hypot arctan2 minimum maximum "
    "logaddexp heaviside less less_equal greater greater_equal equal not_equal "
    "logical_and logical_or"
)
UFUNCS = [getattr(np, name) for name in f"{UNARY_NAMES} {BINARY_NAMES}".split()]
UFUNCS += [special.erf, special.erfc, special.gammaln, special.expit, special.ndtr]


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_ufunc_of_formula_matches_ufunc_of_value(ufunc):
    for a, b in ((0.3, -1.7), (2.5, 0.5), (-0.6, 2.5)):
        with np.errstate(invalid="ignore"):
            expected = float(ufunc(*(a, b)[: ufunc.nin]))
        for inputs in ((A, B), (A, b), (np.float64(a), B))[: 2 * ufunc.nin - 1]:
            formula = ufunc(*inputs[: ufunc.nin]) + 0 * A * B
            assert formula.evaluate({"a": a, "b": b}) == pytest.approx(expected, nan_ok=True)


def test_ufuncs_take_complex_formulas_and_refuse_the_rest():
    assert np.exp(1j * A).evaluate() == pytest.approx(np.exp(0.3j))
    assert np.abs(np.complex128(3j) * A + 0.4).evaluate() == pytest.approx(abs(0.4 + 0.9j))
    assert A not in [np.float64(0.3)]
    for call in (lambda: np.rint(A), lambda: np.ones(2) * A, lambda: np.exp(A, dtype=float)):
        with pytest.raises(ArgumentError):
            call()


def test_formula_is_typeset_with_needed_parentheses():
    x = stats.Observable("x", 0, 1)
    formula = (A - (B - x)) * stats.exp(-x / stats.Parameter("tau_s", 1)) + (A * B) ** 2
    assert formula._repr_latex_() == (
        r"$\left(a - \left(b - x\right)\right) \cdot "
        r"\operatorname{exp}\left(\frac{-x}{\tau_{\mathrm{s}}}"
        r"\right) + {\left(a \cdot b\right)}^{2}$"
    )
    MathTextParser("path").parse(formula._repr_latex_())
    assert (stats.Parameter("<b>$", 1) * x)._repr_latex_() is None


def test_model_prints_as_tree_without_blinded_values():
    x = stats.Observable("x", 0, 10)
    peak = stats.Gaussian(x, stats.Parameter("mean", 4.321, 1, 9).blinded("phrase", 1), 0.5)
    model = stats.Sum(
        [peak, stats.Exponential(x, B / 2)], fractions=[stats.Parameter("<f>", 0.5, 0, 1)]
    )
    assert str(model).splitlines()[:4] == [
        "Sum",
        "├─ `<f>`: Gaussian(x, mean=mean, sigma=0.5)",
        "└─ the rest: Exponential(x, slope=b / 2)",
        "Observables: x in [0, 10]",
    ]
    assert "4.321" not in str(model)
    assert "<f>" not in model._repr_html_()
