"""The functions of formulas: values, derivatives and integrals, against mpmath and SciPy."""

import mpmath
import numpy as np
import pytest
import scipy.special

from femtobarn import stats, to_numpy

X = stats.Observable("x", -200, 200)
Q = stats.Observable("q", -9, 9)
A, B = stats.Parameter("a", 0.9), stats.Parameter("b", 0.05)

INNER_VALUES = [-0.9, -0.4, 0.1, 0.5, 0.97]
OUTER_VALUES = [-7.3, -2.6, -0.4, 0.3, 1.2, 2.1, 8.5]

# Formula text, the same function of (a, b, q) in mpmath, and values of q.
DERIVATIVE_CASES = [
    ("asin(a * q + b)", lambda a, b, q: mpmath.asin(a * q + b), INNER_VALUES),
    ("acos(a * q + b)", lambda a, b, q: mpmath.acos(a * q + b), INNER_VALUES),
    ("log10(a * q + b)", lambda a, b, q: mpmath.log10(a * q + b), [0.01, 1, 8]),
    ("lgamma(a * q + b)", lambda a, b, q: mpmath.loggamma(a * q + b).real, OUTER_VALUES),
    ("q * lgamma(20 * a + b)", lambda a, b, q: q * mpmath.loggamma(20 * a + b), [0.1, 1]),
    ("hypot(a * q, b)", lambda a, b, q: mpmath.hypot(a * q, b), [0, *OUTER_VALUES]),
    ("atan2(a * q, b - 1)", lambda a, b, q: mpmath.atan2(a * q, b - 1), OUTER_VALUES),
    ("atan2(a, q + b)", lambda a, b, q: mpmath.atan2(a, q + b), [-0.05, *OUTER_VALUES]),
    ("atan2(b - 0.05, a * q)", lambda a, b, q: mpmath.atan2(b - 0.05, a * q), [0.5, 2]),
    ("a * floor(q + b)", lambda a, b, q: a * mpmath.floor(q + b), OUTER_VALUES),
    ("a * ceil(q + b)", lambda a, b, q: a * mpmath.ceil(q + b), OUTER_VALUES),
    ("mod(q + b, a * a)", lambda a, b, q: (q + b) % (a * a), OUTER_VALUES),
    ("(q + b) % a", lambda a, b, q: mpmath.sign(q) * (abs(q + b) % a), OUTER_VALUES),
    ("a * b * isfinite(log(q))", lambda a, b, q: a * b * (q > 0), [0, *OUTER_VALUES]),
]


@pytest.mark.parametrize(
    ("text", "reference", "q_values"), DERIVATIVE_CASES, ids=[case[0] for case in DERIVATIVE_CASES]
)
def test_likelihood_derivatives_match_mpmath(text, reference, q_values, device):
    def compute_nll(a, b):
        residuals = [0.25 - reference(a, b, mpmath.mpf(q)) for q in q_values]
        return sum(residual**2 + mpmath.log(2 * mpmath.pi) for residual in residuals) / 2

    model = stats.Gaussian(X, stats.parse(text, A, B, Q), 1)
    data = {"x": np.full(len(q_values), 0.25), "q": q_values}
    likelihood = stats.Likelihood(model, data, device=device)
    parameters = likelihood.parameters

    def differentiate(*variables):
        orders = [sum(variable is each for variable in variables) for each in (A, B)]
        with mpmath.workdps(30):
            return float(mpmath.diff(compute_nll, (A.start, B.start), orders))

    assert likelihood(likelihood.start) == pytest.approx(differentiate(), rel=1e-13)
    gradient = [differentiate(parameter) for parameter in parameters]
    hessian = [[differentiate(row, column) for column in parameters] for row in parameters]
    np.testing.assert_allclose(likelihood.grad(likelihood.start), gradient, 1e-11, 1e-12)
    np.testing.assert_allclose(likelihood.hess(likelihood.start), hessian, 1e-11, 1e-12)


UNARY_FUNCTIONS = {
    stats.floor: np.floor,
    stats.ceil: np.ceil,
    stats.isfinite: np.isfinite,
    stats.asin: np.arcsin,
    stats.acos: np.arccos,
    stats.log10: np.log10,
    stats.lgamma: scipy.special.gammaln,
}
BINARY_FUNCTIONS = {
    stats.atan2: np.arctan2,
    stats.hypot: np.hypot,
    stats.fmod: np.fmod,
    (lambda a, b: a % b): np.mod,
}


def test_values_match_scipy():
    values = [-49, -12.5, -1, -1e-9, 0, 1e-30, 0.3, 1, 2, 9.99, 49, 3e9]
    with np.errstate(all="ignore"):
        for function, reference in UNARY_FUNCTIONS.items():
            actual = [function(A).evaluate({"a": a}) for a in [*values, np.inf, np.nan]]
            expected = reference([*values, np.inf, np.nan])
            np.testing.assert_allclose(actual, expected, 1e-14, 1e-14, err_msg=reference.__name__)
        values = [-49, -12.5, -1, 0, 0.375, 1, 49, 49 * 2**30]
        for function, reference in BINARY_FUNCTIONS.items():
            actual = [[function(A, B).evaluate({"a": a, "b": b}) for b in values] for a in values]
            np.testing.assert_allclose(actual, reference.outer(values, values), rtol=1e-15)


@pytest.mark.parametrize(
    ("function", "reference"), [(stats.minimum, np.minimum), (stats.maximum, np.maximum)]
)
def test_min_and_max_propagate_nan_from_either_argument(function, reference, device):
    q_values = np.array([-1, 0, 0.5, 4])
    with np.errstate(all="ignore"):
        expected = reference(np.log(q_values), 0.5)  # of NaN, -inf and two finite numbers
    t = stats.Observable("t", 0, 1)
    for order in (1, -1):
        actual = [function(*[stats.log(A), 0.5][::order]).evaluate({"a": q}) for q in q_values]
        np.testing.assert_allclose(actual, expected, rtol=1e-15)
        assert np.isnan(function(*[A, np.nan][::order]).evaluate())
        slope = stats.exp(function(*[stats.log(Q), 0.5][::order]))
        shape = stats.Formula(t, 1 + stats.where(stats.isfinite(slope), slope, 10) * t)
        density = to_numpy(shape.density({"t": np.zeros(4), "q": q_values}, device=device))
        np.testing.assert_allclose(
            2 / density - 2, np.nan_to_num(np.exp(expected), nan=10), 0, 1e-9
        )


def test_quotients_of_integers_round_exactly(device):
    n, divisor = stats.Observable("n", -1e4, 1e4), stats.Observable("divisor", 1, 200)
    divisors = np.arange(1, 200)
    points = {"t": np.zeros(199), "n": divisors * (divisors % 7 - 3), "divisor": divisors}
    t = stats.Observable("t", 0, 1)
    for residual in (n % divisor, stats.floor(n / divisor) - stats.ceil(n / divisor)):
        density = stats.Formula(t, 1 + residual**2 * t).density(points, device=device)
        np.testing.assert_allclose(to_numpy(density), 1, rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "reference", "edges"),
    [
        ("5 + floor(x)", lambda x: 5 + np.floor(x), np.arange(-3, 8)),
        ("ceil(x * x / 3)", lambda x: np.ceil(x * x / 3), np.sqrt(3 * np.arange(20))),
        ("1 + x % 0.02", lambda x: 1 + np.fmod(x, 0.02), 0.02 * np.arange(400)),
        ("exp(-mod(x, 2.5) / 0.2)", lambda x: np.exp(-(x % 2.5) / 0.2), [0, 2.5, 5]),
        ("1 + 9 * (mod(x, 2) < 0.01)", lambda x: 1 + 9 * (x % 2 < 0.01), [0, 2, 4, 6]),
        ("4 + atan2(x - 1, x - 3)", lambda x: 4 + np.arctan2(x - 1, x - 3), [1]),
        ("1 + isfinite(sqrt(x - 2))", lambda x: 1 + (x >= 2), [2]),
    ],
)
def test_discontinuous_formula_is_normalised(text, reference, edges, device):
    lower, upper = -3.3, 7.1
    panel_edges = np.r_[edges, np.negative(edges), np.linspace(lower, upper, 40)]
    panel_edges = np.unique(np.clip(np.r_[panel_edges, panel_edges + 0.01], lower, upper))
    nodes, weights = scipy.special.roots_legendre(12)
    half_widths = np.diff(panel_edges)[:, None] / 2
    norm = (
        reference(panel_edges[:-1, None] + half_widths * (1 + nodes)) * half_widths * weights
    ).sum()
    points = np.array([-2.713, 0.205, 4.005, 6.333])
    shape = stats.Formula(stats.Observable("x", lower, upper), text)
    density = to_numpy(shape.density({"x": points}, device=device))
    np.testing.assert_allclose(density, reference(points) / norm, rtol=1e-10)


def test_fit_of_periodic_decay_matches_analytic_minimum(device):
    rng = np.random.default_rng(1)
    phases = -0.4 * np.log1p(rng.random(2000) * np.expm1(-2 / 0.4))
    t, tau = stats.Observable("t", 0, 10), stats.Parameter("tau", 1, 0.1, 5)
    model = stats.Formula(t, stats.exp(-(t % 2) / tau))
    result = stats.fit(model, {"t": phases + 2 * rng.integers(5, size=2000)}, device=device)
    expected = mpmath.findroot(lambda tau: tau - 2 / mpmath.expm1(2 / tau) - phases.mean(), 0.4)
    assert result.valid
    assert result.likelihood.has_grad
    assert result.values["tau"] == pytest.approx(float(expected), abs=1e-5)


@pytest.mark.parametrize(
    ("text", "is_smooth"),
    [
        ("1 + a * floor(x)", True),
        ("4 + atan2(x, a) + lgamma(a + x) + hypot(a, x)", True),
        ("2 + floor(x + a)", False),
        ("1 + x % a", False),
        ("1 + x * ceil(10 * a)", False),
    ],
)
def test_parameter_that_moves_a_step_is_not_smooth(text, is_smooth):
    model = stats.Formula(stats.Observable("x", 0.1, 4), text, A)
    assert stats.Likelihood(model, {"x": [0.5, 2.5]}).has_grad == is_smooth


def test_convolution_of_steps_matches_error_functions():
    x = stats.Observable("x", 0, 6)
    steps = stats.Formula(x, stats.where((x > 1) & (x < 5), stats.floor(x), 0))
    model = stats.Convolution(steps, stats.Gaussian(x, 0, 0.1))
    points = np.array([0.9, 2.05, 3.5, 3.98, 5.1])
    expected = scipy.special.ndtr((points[:, None] - np.arange(1, 6)) / 0.1) @ [1, 1, 1, 1, -4]
    np.testing.assert_allclose(model.density({"x": points}), expected / 10, rtol=1e-6)
