"""Compares each shape's density, integral, gradient and Hessian with SciPy or its definition."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import mpmath
import numpy as np
import pytest
import scipy.special
import scipy.stats as ss
import stats_reference as reference
from stats_reference import argus, crystal_ball, relativistic_breit_wigner

from femtobarn import stats

POINTS = np.array([0.013, 0.11, 0.27, 0.385, 0.46, 0.521, 0.59, 0.73, 0.88, 0.991])


@dataclass
class Case:
    """A shape and its reference. `parameters` has each parameter's value and scale."""

    name: str
    make_shape: Callable
    reference_density: Callable
    range: tuple
    parameters: list
    find_breakpoints: Callable = lambda first, *_: [first]
    event_range: tuple | None = None  # the interval of the events, if it is not the whole range

    @cached_property
    def x(self):
        lower, upper = self.event_range or self.range
        return lower + (upper - lower) * POINTS

    def compute_density(self, p):
        norm = reference.integrate(
            lambda x: self.reference_density(x, *p), *self.range, self.find_breakpoints(*p)
        )
        return self.reference_density(self.x, *p) / norm

    @cached_property
    def expected(self):
        values, scales = np.transpose(self.parameters)
        nll = lambda p: -np.log(self.compute_density(p)).sum()  # noqa: E731
        return self.compute_density(values), *reference.differentiate(nll, values, 2e-3 * scales)


def pack_coefficients(shape_class):
    return lambda x, *p: shape_class(x, list(p))


def double_crystal_ball(x, mean, sigma, al, nl, ar, nr):
    return np.where(
        x < mean, crystal_ball(x, mean, sigma, al, nl), crystal_ball(x, mean, sigma, -ar, nr)
    )


def novosibirsk(x, mean, sigma, tail):
    t = (x - mean) / sigma
    if tail == 0:
        return np.exp(-t * t / 2)
    w = np.arcsinh(tail * np.log(4) ** 0.5) / np.log(4) ** 0.5
    return np.exp(-(np.log1p(np.maximum(-tail * t, -1 + 1e-16)) ** 2) / (2 * w * w))


def two_body_breit_wigner(x, mass, width, m1=0.494, m2=0.14):
    def q(m):
        return np.sqrt(np.maximum((m * m - (m1 + m2) ** 2) * (m * m - (m1 - m2) ** 2), 0)) / m

    running_width = width * (q(x) / q(mass)) ** 3 * mass / x
    return x * running_width / ((x * x - mass * mass) ** 2 + (mass * running_width) ** 2)


def dst_d0(x, threshold, c, a, b):
    value = -np.expm1(-(x - threshold) / c) * (x / threshold) ** a + b * (x / threshold - 1)
    return np.where(x > threshold, value, 0)


def decay(x, lifetime, sigma, mean=0):
    return ss.exponnorm.pdf(x, lifetime / sigma, mean, sigma)


def find_tail_breakpoints(mean, sigma, alpha, *_):
    return [mean, mean - alpha * sigma]


def make_gaussian_case(name, mean, sigma, event_range=None):
    parameters = [(mean, sigma), (sigma, sigma)]
    return Case(name, stats.Gaussian, ss.norm.pdf, (0, 10), parameters, event_range=event_range)


def make_crystal_ball_case(name, alpha, n):
    parameters = [(5, 1), (0.7, 0.5), (alpha, 1), (n, n / 2)]
    return Case(name, stats.CrystalBall, crystal_ball, (0, 10), parameters, find_tail_breakpoints)


def make_exponential_case(name, slope, lower=5):
    function = lambda x, s: np.exp(s * (x - lower - 1))  # noqa: E731
    return Case(name, stats.Exponential, function, (lower, lower + 2), [(slope, 1)])


def make_voigtian_case(name, width, sigma):
    function = lambda x, m, w, s: scipy.special.voigt_profile(x - m, s, w / 2)  # noqa: E731
    parameters = [(91, max(width, sigma)), (width, width), (sigma, sigma)]
    return Case(name, stats.Voigtian, function, (60, 120), parameters)


def make_novosibirsk_case(name, tail):
    parameters = [(5, 1), (1, 0.5), (tail, 0.1)]
    find_breakpoints = lambda m, s, t: [m, m + s / (t or 1)]  # noqa: E731
    return Case(name, stats.Novosibirsk, novosibirsk, (0, 10), parameters, find_breakpoints, (1, 7))


def hypatia(x, mean, sigma, lam, zeta, beta, alpha_left, n_left, alpha_right, n_right):
    """The core is a SciPy distribution, and the tails take its slope from differences."""
    if zeta == 0:
        symmetric = lambda d: ss.t.logpdf(d, -2 * lam, scale=sigma / np.sqrt(-2 * lam))  # noqa: E731
    else:
        scale = sigma / ss.genhyperbolic.std(lam, zeta, 0)
        symmetric = lambda d: ss.genhyperbolic.logpdf(d, lam, zeta, 0, scale=scale)  # noqa: E731
    distance = np.asarray(x) - mean
    clipped = np.clip(distance, -alpha_left * sigma, alpha_right * sigma)
    logarithm = symmetric(clipped) + beta * clipped
    for join, n in ((-alpha_left * sigma, n_left), (alpha_right * sigma, n_right)):
        offsets = np.linspace(-0.1, 0.1, 9) * sigma
        slope = (
            np.polynomial.Polynomial.fit(offsets, symmetric(join + offsets), 8).deriv()(0) + beta
        )
        logarithm -= n * np.log1p(-slope / n * np.where(distance / join > 1, distance - join, 0))
    return np.exp(logarithm)


def make_hypatia_case(name, lam, zeta):
    """With `zeta` of 0 or with all but two arguments constant, so that the reference is quick."""
    constants = (zeta, -0.1, 2.2, 3, 2.9, 5)
    arguments = (
        (lambda m, s, a: (m, s, a, *constants))
        if zeta == 0
        else (lambda a, z: (5, 0.7, a, z, *constants[1:]))
    )
    parameters = [(5, 1), (0.7, 0.5), (lam, 1)] if zeta == 0 else [(lam, 1), (zeta, zeta)]
    return Case(
        name,
        lambda x, *p: stats.Hypatia(x, *arguments(*p)),
        lambda x, *p: hypatia(x, *arguments(*p)),
        (0, 10),
        parameters,
        lambda *p: arguments(*p)[0] + arguments(*p)[1] * np.array([-2.2, 0, 2.9]),
    )


def find_bukin_joins(mean, sigma, xi, *_):
    return mean + np.sqrt(2 * np.log(2)) * sigma * (xi / np.hypot(1, xi) + np.array([-1, 1]))


def bukin(x, mean, sigma, xi, rho_left, rho_right):
    """The core is a log-normal density, and the tails take its slope from a complex step."""
    left, right = find_bukin_joins(mean, sigma, xi)
    origin = (left * right - mean**2) / (left + right - 2 * mean)

    def core(y):
        ratio = np.log((y - origin) / (mean - origin)) / np.log((right - origin) / (mean - origin))
        return -np.log(2) * ratio**2

    join = np.clip(x, left, right)
    slope = core(join + 1e-30j).imag * 1e30
    curvature = np.where(x < mean, rho_left / (left - mean) ** 2, rho_right / (right - mean) ** 2)
    return np.exp(core(join) + slope * (x - join) + curvature * (x - join) ** 2)


def make_gamma_case(name, shape, scale):
    function = lambda x, k, s: ss.gamma.pdf(x, k, scale=s)  # noqa: E731
    parameters = [(shape, shape**0.5), (scale, scale / max(shape, 1) ** 0.5)]
    return Case(name, stats.Gamma, function, (0, 10), parameters, lambda k, s: [1e-12, k * s])


EDGES = [0, 1, 2.5, 4, 7, 10]
CENTRES = [0.5, 1.75, 3.25, 5.5, 8.5]
HEIGHTS = np.array([3, 9, 4, 6, 1]) / np.diff(EDGES)
NEIGHBOUR_MEANS = (HEIGHTS[[1, 0, 1, 2, 3]] + HEIGHTS[[1, 2, 3, 4, 3]]) / 2

# fmt: off
CASES = [
    make_gaussian_case("gaussian", 4, 1.5),
    make_gaussian_case("gaussian narrow", 4, 1e-4, (3.9995, 4.0005)),
    make_gaussian_case("gaussian far outside", -20, 1, (0, 1)),
    make_gaussian_case("gaussian wide", 4, 30),
    Case("bifurcated", stats.BifurcatedGaussian,
         lambda x, m, a, b: np.exp(-0.5 * ((x - m) / np.where(x < m, a, b)) ** 2),
         (0, 10), [(4, 1), (0.8, 0.5), (2, 1)]),
    make_crystal_ball_case("crystal ball", 1.3, 3),
    make_crystal_ball_case("crystal ball right", -0.8, 2.5),
    make_crystal_ball_case("crystal ball n=1", 1.3, 1),
    make_crystal_ball_case("crystal ball n near 1", 1.3, 1 + 5e-6),
    make_crystal_ball_case("crystal ball n=250", 1.3, 250),
    make_crystal_ball_case("crystal ball n<1", 0.4, 0.3),
    Case("crystal ball by scipy", stats.CrystalBall,
         lambda x, m, s, a, n: ss.crystalball.pdf(x, a, n, m, s),
         (0, 3), [(5, 1), (0.7, 0.5), (1.5, 1), (4, 2)], find_tail_breakpoints),
    Case("double crystal ball", stats.DoubleCrystalBall, double_crystal_ball, (0, 10),
         [(5, 1), (0.7, 0.5), (1.2, 1), (3, 2), (1.9, 1), (6, 3)],
         lambda m, s, al, _, ar, __: [m, m - al * s, m + ar * s]),
    Case("johnson", stats.JohnsonSU, lambda x, m, s, g, d: ss.johnsonsu.pdf(x, g, d, m, s),
         (0, 10), [(5, 1), (0.8, 0.5), (-0.7, 1), (1.3, 1)]),
    make_novosibirsk_case("novosibirsk", 0.3),
    make_novosibirsk_case("novosibirsk right", -0.2),
    make_novosibirsk_case("novosibirsk symmetric", 0),
    make_hypatia_case("hypatia with zeta 0", -2.5, 0),
    make_hypatia_case("hypatia", -2.5, 0.8),
    make_hypatia_case("hypatia with order 0", 0.5, 3),
    make_hypatia_case("hypatia with small zeta", -1.3, 0.005),
    Case("bukin", stats.Bukin, bukin, (0, 10),
         [(5, 1), (0.9, 0.5), (-0.3, 0.3), (-0.1, 0.1), (0.05, 0.1)], find_bukin_joins),
    Case("legendre", pack_coefficients(stats.Legendre),
         lambda x, *c: np.polynomial.Legendre([1, *c], domain=(5, 5.6))(x),
         (5, 5.6), [(-0.3, 0.3), (0.2, 0.3), (0.1, 0.3)], lambda *_: []),
    Case("legendre functions",
         lambda x, a: stats.Formula(x, "9 + legendre(7, a * x) + a * assoc_legendre(4, 1, x)", a=a),
         lambda x, a: 9 + scipy.special.eval_legendre(7, a * x) - a * scipy.special.lpmv(1, 4, x),
         (-0.9, 0.9), [(0.7, 0.3)], lambda _: []),
    Case("student", stats.StudentT, lambda x, m, s, nu: ss.t.pdf(x, nu, m, s),
         (0, 10), [(5, 1), (0.6, 0.5), (2.5, 2)]),
    Case("student nearly normal", stats.StudentT, lambda x, m, s, nu: ss.t.pdf(x, nu, m, s),
         (0, 10), [(5, 1), (0.6, 0.5), (1e4, 5e3)]),
    Case("landau", stats.Landau,
         lambda x, m, s: ss.landau.pdf(x, m + s * np.log(np.pi / 2), s * np.pi / 2),
         (0, 50), [(4, 1), (1.1, 0.5)]),
    Case("breit-wigner", stats.BreitWigner, lambda x, m, w: ss.cauchy.pdf(x, m, w / 2),
         (60, 120), [(91, 2), (2.5, 2)]),
    Case("breit-wigner narrow, far outside", stats.BreitWigner,
         lambda x, m, w: ss.cauchy.pdf(x, m, w / 2), (60, 120), [(3, 20), (1e-4, 1e-4)]),
    Case("relativistic", stats.RelativisticBreitWigner,
         lambda x, m, w: ss.rel_breitwigner.pdf(x, m / w, scale=w), (60, 120), [(91, 2), (2.5, 2)]),
    Case("relativistic wide", stats.RelativisticBreitWigner, relativistic_breit_wigner,
         (0, 3), [(0.5, 0.3), (0.6, 0.4)]),
    Case("two-body", lambda x, m, w: stats.TwoBodyBreitWigner(x, m, w, 0.494, 0.14, 1),
         two_body_breit_wigner,
         (0.5, 1.5), [(0.892, 0.05), (0.05, 0.04)], lambda m, _: [0.634, m], (0.64, 1.5)),
    make_voigtian_case("voigtian", 2.5, 1.5),
    make_voigtian_case("voigtian nearly lorentzian", 2.5, 1e-3),
    make_voigtian_case("voigtian nearly gaussian", 1e-3, 2),
    make_exponential_case("exponential", -1.3),
    make_exponential_case("exponential flat", 0),
    make_exponential_case("exponential nearly flat", 0.12),
    make_exponential_case("exponential steep, far from 0", 150, 5000),
    Case("exponential polynomial", pack_coefficients(stats.ExponentialPolynomial),
         lambda x, a, b: np.exp(a * x + b * x * x), (0, 10), [(0.9, 0.3), (-0.12, 0.03)]),
    Case("polynomial", lambda x, *c: stats.Polynomial(x, [1, *c]),
         lambda x, *c: np.polynomial.Polynomial([1, *c])(x),
         (-1, 3), [(0.3, 0.3), (0.2, 0.1), (-0.05, 0.03)]),
    Case("chebyshev", pack_coefficients(stats.Chebyshev),
         lambda x, *c: np.polynomial.Chebyshev([1, *c], domain=(5, 5.6))(x),
         (5, 5.6), [(-0.3, 0.3), (0.1, 0.3), (0.2, 0.3), (-0.1, 0.3)]),
    Case("bernstein", lambda x, *c: stats.Bernstein(x, [1, *c]),
         lambda x, *c: ss.binom.pmf(np.arange(4), 3, (x[:, None] - 2) / 4) @ [1, *c],
         (2, 6), [(0.3, 1), (2, 1), (0.7, 1)]),
    make_gamma_case("gamma", 2.7, 1.2),
    make_gamma_case("gamma singular", 0.6, 2),
    make_gamma_case("gamma peaked", 60, 0.08),
    Case("log-normal", stats.LogNormal, lambda x, m, s: ss.lognorm.pdf(x, s, scale=np.exp(m)),
         (0, 10), [(0.8, 0.5), (0.6, 0.5)]),
    Case("uniform", stats.Uniform, lambda x, a, b: ss.uniform.pdf(x, a, b - a),
         (0, 10), [(2, 1), (7, 1)], lambda *edges: edges, (2.1, 6.9)),
    Case("step", stats.Step, lambda x, edge: 1.0 * (x >= edge), (0, 10), [(2, 1)],
         event_range=(3, 10)),
    Case("argus", stats.Argus, argus, (5.2, 5.3), [(5.29, 0.005), (-20, 10), (0.5, 0.3)],
         event_range=(5.2, 5.285)),
    Case("argus by scipy", stats.Argus,
         lambda x, m0, c: ss.argus.pdf(x, np.sqrt(-2 * c), scale=m0),
         (0, 1.2), [(1, 0.05), (-2, 1)], event_range=(0, 0.95)),
    Case("d* background", stats.DstD0Background, dst_d0, (139, 160),
         [(139.57, 0.3), (6, 3), (1.5, 3), (0.4, 2)], event_range=(140, 160)),
    Case("trigger", stats.TriggerThreshold,
         lambda x, t, w, f: f + (1 - f) * np.sin(np.pi / 2 * np.clip((x - t) / w, 0, 1)),
         (0, 10), [(2, 1), (4.5, 1), (0.2, 0.2)], lambda t, w, _: [t, t + w]),
    Case("exponential-gaussian", stats.ExponentialGaussian,
         lambda x, m, s, rate: decay(x, 1 / rate, s, m), (0, 10), [(3, 1), (0.7, 0.5), (0.6, 0.5)]),
    Case("decay", lambda x, t, a, b, f: stats.Decay(x, t, [a, b], [f], [0.02]),
         lambda x, t, a, b, f: f * decay(x, t, a, 0.02) + (1 - f) * decay(x, t, b, 0.02),
         (-1, 9), [(1.5, 1), (0.1, 0.1), (0.4, 0.3), (0.8, 0.2)], lambda *_: [0]),
    Case("decay with a narrow resolution", lambda x, t, s: stats.Decay(x, t, [s]), decay,
         (-1, 9), [(1.5, 1), (1e-3, 1e-3)], lambda *_: [0], (0, 9)),
    Case("decay with a wide resolution", lambda x, t, s: stats.Decay(x, t, [s]), decay,
         (-9, 9), [(0.05, 0.05), (2, 1)]),
    Case("histogram", lambda x, c: stats.HistogramShape(x, EDGES, [3, 9, c, 6, 1]),
         lambda x, c: ss.rv_histogram(([3, 9, c, 6, 1], EDGES), density=False).pdf(x),
         (0, 10), [(4, 3)], lambda _: EDGES),
    Case("interpolated", lambda x, c: stats.InterpolatedHistogram(x, EDGES, [3, 9, c, 6, 1]),
         lambda x, c: np.interp(x, CENTRES, [3, 9, c, 6, 1] / np.diff(EDGES)),
         (0, 10), [(4, 3)], lambda _: CENTRES),
    Case("smoothed", lambda x, s: stats.SmoothedHistogram(x, EDGES, [3, 9, 4, 6, 1], s),
         lambda x, s: np.interp(x, CENTRES, (1 - s) * HEIGHTS + s * NEIGHBOUR_MEANS),
         (0, 10), [(0.3, 0.3)], lambda _: CENTRES),
    Case("width that grows with x", lambda x, m, k: stats.Gaussian(x, m, 0.5 + k * x),
         lambda x, m, k: np.exp(-0.5 * ((x - m) / (0.5 + k * x)) ** 2),
         (0, 10), [(4, 1), (0.1, 0.1)]),
    Case("composition",
         lambda x, m, s: stats.Composition(
             x, stats.Gaussian(stats.Observable("y", -9, 9), m, s), stats.log(x)),
         lambda x, m, s: ss.norm.pdf(np.log(x), m, s), (0.1, 10), [(1, 0.3), (0.4, 0.3)]),
    Case("product in one observable",
         lambda x, m, s: stats.Product([stats.Gaussian(x, m, 2), stats.Exponential(x, s)]),
         lambda x, m, s: ss.norm.pdf(x, m, 2) * np.exp(s * x), (0, 10), [(4, 1), (-0.3, 0.3)]),
    Case("formula",
         lambda x, t, a, w: stats.Formula(x, "exp(-x/t) * (1 + a*cos(w*x))", t=t, a=a, w=w),
         lambda x, t, a, w: np.exp(-x / t) * (1 + a * np.cos(w * x)),
         (0, 10), [(1.5, 1), (0.6, 0.3), (17.7, 0.1)], lambda *_: range(10)),
    Case("formula with a narrow peak",
         lambda x, m, s: stats.Formula(x, stats.exp(-((x - m) ** 2) / (2 * s * s)) + 1e-4),
         lambda x, m, s: np.exp(-0.5 * ((x - m) / s) ** 2) + 1e-4,
         (0, 10), [(4.321, 1e-4), (1e-4, 1e-4)], event_range=(4.3205, 4.3215)),
    Case("formula with a narrow peak in the logarithm",
         lambda x, m, s: stats.Formula(x, "exp(-0.5 * ((log(x) - m) / s)^2) + 1e-5", m=m, s=s),
         lambda x, m, s: np.exp(-0.5 * ((np.log(x) - m) / s) ** 2) + 1e-5,
         (0, 100), [(1, 1e-4), (1e-4, 1e-4)], lambda m, _: [np.exp(m)], (2.717, 2.719)),
    Case("narrow composition with two peaks",
         lambda x, m: stats.Composition(
             x, stats.Gaussian(stats.Observable("y", 0, 99), m, 1e-3), x * x),
         lambda x, m: ss.norm.pdf(x * x, m, 1e-3), (-7, 10), [(9, 1e-3)],
         lambda m: [-m**0.5, m**0.5], (2.9995, 3.0005)),
    Case("formula with rounding noise",
         lambda x, a: stats.Formula(x, stats.exp(a * x) + stats.sin(x + 1e8) / 2 + 1),
         lambda x, a: np.exp(a * x) + np.sin(x + 1e8) / 2 + 1, (0, 10), [(-0.3, 0.3)]),
    Case("formula with a moving edge",
         lambda x, e, p: stats.Formula(x, stats.where(x < e, (e - x) ** p, 0) + 0.1),
         lambda x, e, p: np.maximum(e - x, 0) ** p + 0.1, (0, 10), [(6.5, 0.5), (0.7, 0.5)]),
    Case("formula with a clipped root",
         lambda x, a: stats.Formula(x, "1 + sqrt(max(a * (6 - x), 0))", a=a),
         lambda x, a: 1 + np.sqrt(np.maximum(a * (6 - x), 0)), (0, 10), [(2, 1)], lambda _: [6]),
    Case("formula with every function",
         lambda x, a, b: stats.Formula(
             x, "9 + tanh(a*x) + sinh(b*x)/cosh(a*x) + tan(b*x) + atan(a*x) + asinh(a*x)"
                " + erf(a*x)*erfc(b*x) + expm1(b*x) + log1p(b*x) + sin(a*x) + sqrt(a + x^2)"
                " + (x + 2)**-2 + 2^(b*x)", a=a, b=b),
         lambda x, a, b: (
             9 + np.tanh(a*x) + np.sinh(b*x)/np.cosh(a*x) + np.tan(b*x) + np.arctan(a*x)
             + np.arcsinh(a*x) + scipy.special.erf(a*x) * scipy.special.erfc(b*x) + np.expm1(b*x)
             + np.log1p(b*x) + np.sin(a*x) + np.sqrt(a + x**2) + (x + 2)**-2 + 2**(b*x)),
         (-1, 3), [(0.8, 0.5), (0.3, 0.2)]),
]
# fmt: on


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_density_integral_and_derivatives_match_reference(case, device):
    values, scales = np.transpose(case.parameters)
    parameters = [stats.Parameter(f"p{k}", value) for k, value in enumerate(values)]
    model = case.make_shape(stats.Observable("x", *case.range), *parameters)
    density, gradient, hessian = case.expected
    np.testing.assert_allclose(model.density({"x": case.x}, device=device), density, rtol=2e-8)

    likelihood = stats.Likelihood(model, {"x": case.x}, device=device)
    order = [int(parameter.name[1:]) for parameter in likelihood.parameters]
    assert likelihood(values[order]) == pytest.approx(-np.log(density).sum(), abs=1e-7)
    reference.assert_derivatives(
        likelihood, values[order], scales[order], gradient[order], hessian[np.ix_(order, order)]
    )

    lower, upper = case.x[[2, 6]]
    function = lambda x: case.reference_density(x, *values)  # noqa: E731
    partial, total = (
        reference.integrate(function, *ends, case.find_breakpoints(*values))
        for ends in ((lower, upper), case.range)
    )
    assert model.integral({"x": (lower, upper)}) == pytest.approx(partial / total, rel=2e-8)


@pytest.mark.parametrize("width", [1e-4, 0.01, 1, 30, 1e3])
def test_voigtian_derivatives_in_far_tail(width, device):
    """The normalisation cancels between two events' likelihoods, so mpmath is exact."""
    parameters = stats.Parameter("width", width), stats.Parameter("sigma", 1)
    model = stats.Voigtian(stats.Observable("x", -1, 1e4), 0, *parameters)
    at_peak = stats.Likelihood(model, {"x": [0.0]}, device=device)

    def log_profile(x, w, s):
        z = mpmath.mpc(x, w / 2) / (s * mpmath.sqrt(2))
        return mpmath.log((mpmath.exp(-z * z) * mpmath.erfc(-1j * z)).real)

    for x in [3, 11, 16.9, 17.1, 300, 9000]:
        with mpmath.workdps(40):
            nll = lambda w, s, x=x: log_profile(0, w, s) - log_profile(x, w, s)  # noqa: E731
            expected = [float(mpmath.diff(nll, (width, 1), n)) for n in ((2, 0), (1, 1), (0, 2))]
        actual = stats.Likelihood(model, {"x": [x]}, device=device).hess(width, 1) - at_peak.hess(
            width, 1
        )
        scales = np.array([width**2, width, 1])
        np.testing.assert_allclose(
            actual[np.triu_indices(2)] * scales, expected * scales, rtol=1e-4, atol=1e-6
        )


@pytest.mark.parametrize("mirror", [False, True])
def test_kernel_estimate_matches_sum_of_gaussians(mirror, device):
    rng = np.random.default_rng(1)
    sample = np.concatenate([rng.normal(3, 0.5, 200), rng.uniform(0, 10, 100)])
    weights = rng.uniform(0.5, 1.5, 300)
    points = np.concatenate([sample, -sample, 20 - sample]) if mirror else sample

    def function(x):
        return ss.norm.pdf(x[:, None], points, 0.2) @ np.resize(weights, len(points))

    shape = stats.KernelEstimate(
        stats.Observable("x", 0, 10), sample, 0.2, mirror=mirror, weights=weights
    )
    expected = function(10 * POINTS) / reference.integrate(function, 0, 10, range(10))
    np.testing.assert_allclose(
        shape.density({"x": 10 * POINTS}, device=device), expected, rtol=1e-7
    )


def test_kernel_estimate_of_large_sample_is_accurate_in_tails():
    sample = np.random.default_rng(3).uniform(4, 6, 20_000)
    x = np.linspace(2, 8, 41)
    expected = ss.norm.pdf(x[:, None], sample, 0.2).mean(axis=1)
    shape = stats.KernelEstimate(stats.Observable("x", 0, 10), sample, 0.2)
    np.testing.assert_allclose(shape.density({"x": x}), expected, rtol=1e-7)


@pytest.mark.parametrize(("event_count", "mirror"), [(300, True), (6000, False)])
def test_adaptive_kernel_estimate_matches_sum_of_gaussians(event_count, mirror, device):
    rng = np.random.default_rng(5)
    sample = np.clip(3 + 0.2 * rng.standard_cauchy(event_count), 0, 10)
    weights = rng.uniform(0.5, 1.5, event_count)
    images = [sample, -sample, 20 - sample] if mirror else [sample]
    pilot = sum(np.exp(-2 * (sample[:, None] - image) ** 2) @ weights for image in images)
    widths = 0.5 * np.sqrt(ss.gmean(pilot, weights=weights) / pilot)
    x = 10 * POINTS
    expected = sum(ss.norm.pdf(x[:, None], image, widths) @ weights for image in images)
    expected /= sum(
        np.diff(ss.norm.cdf([[0], [10]], image, widths), axis=0) @ weights for image in images
    )
    shape = stats.KernelEstimate(
        stats.Observable("x", 0, 10), sample, 0.5, mirror=mirror, weights=weights, adaptive=True
    )
    np.testing.assert_allclose(shape.density({"x": x}, device=device), expected, rtol=1e-7)


def test_hypatia_fit_recovers_every_parameter(device):
    x = stats.Observable("x", 5000, 5600)
    truth = {
        "mean": 5280,
        "sigma": 15,
        "lambda_": -2,
        "zeta": 0.5,
        "beta": -0.002,
        "alpha_left": 1.5,
        "n_left": 2,
        "alpha_right": 2,
        "n_right": 4,
    }
    parameters = {
        name: stats.Parameter(name, value + 0.001 * abs(value)) for name, value in truth.items()
    }
    model = stats.Hypatia(x, **parameters)
    points = {"x": 5000 + 600 * POINTS}
    density = hypatia(points["x"], *truth.values())
    np.testing.assert_allclose(
        model.density(points, truth) / density,
        model.density({"x": [5280]}, truth)[0] / hypatia(5280, *truth.values()),
        rtol=1e-7,
    )
    result = stats.fit(
        model, model.generate(50_000, truth, seed=1), fixed={"zeta": 0.5}, device=device
    )
    assert result.valid
    for name in truth.keys() - {"zeta"}:
        assert abs(result.values[name] - truth[name]) < 4 * result.errors[name]


def test_hypatia_checks_zeta_and_lambda():
    x, tails = stats.Observable("x", 0, 10), (0, 2, 3, 2, 3)
    fixed = stats.Hypatia(x, 5, 1, -2, stats.Parameter("zeta", 0, fixed=True), *tails)
    constant = stats.Hypatia(x, 5, 1, -2, 0, *tails)
    np.testing.assert_allclose(
        fixed.density({"x": 10 * POINTS}), constant.density({"x": 10 * POINTS})
    )
    with pytest.raises(ValueError, match="zeta == 0"):
        stats.fit(fixed, constant.generate(100, seed=1), fixed={"zeta": 0.5})
    with pytest.raises(ValueError, match="lambda_"):
        stats.Hypatia(x, 5, 1, 2, 0, *tails)
    with pytest.raises(ValueError, match="zeta"):
        stats.Hypatia(x, 5, 1, -2, stats.Parameter("zeta", 0, 0, 1), *tails)


def test_silverman_bandwidth_uses_weighted_quartiles():
    rng = np.random.default_rng(4)
    sample, weights = 5 + 0.3 * rng.laplace(size=1001), rng.uniform(0, 2, 1001)
    lower, upper = np.quantile(sample, [0.25, 0.75], weights=weights, method="inverted_cdf")
    bandwidth = 0.9 * (upper - lower) / 1.349 * (weights.sum() ** 2 / (weights**2).sum()) ** -0.2
    x, points = stats.Observable("x", 0, 10), {"x": 4 + 2 * POINTS}
    explicit, automatic = (
        stats.KernelEstimate(x, sample, b, weights=weights) for b in (bandwidth, 0)
    )
    np.testing.assert_allclose(automatic.density(points), explicit.density(points), rtol=1e-7)


def test_kernel_estimate_defaults_to_silverman_bandwidth():
    sample = np.random.default_rng(2).uniform(3, 7, 2000)
    x, points = stats.Observable("x", 0, 10), {"x": 2.5 + 5 * POINTS}
    explicit = stats.KernelEstimate(x, sample, 0.9 * sample.std() * 2000**-0.2)
    np.testing.assert_allclose(
        stats.KernelEstimate(x, sample).density(points), explicit.density(points), rtol=1e-6
    )


def test_correlated_gaussian_matches_scipy(device):
    x, y = stats.Observable("x", -2, 3), stats.Observable("y", -1, 4)
    values = [0.3, 1, 0.8, 1.5, -0.6]
    model = stats.CorrelatedGaussian(
        x, y, *(stats.Parameter(f"p{k}", v) for k, v in enumerate(values))
    )
    events = np.column_stack([5 * POINTS - 2, 5 * np.roll(POINTS, 3) - 1])
    nodes, weights = np.polynomial.legendre.leggauss(60)
    grid = np.stack(np.meshgrid(0.5 + 2.5 * nodes, 1.5 + 2.5 * nodes), axis=-1)

    def nll(p):
        covariance = np.outer(p[2:4], p[2:4]) * [[1, p[4]], [p[4], 1]]
        normal = ss.multivariate_normal(p[:2], covariance)
        return -np.log(normal.pdf(events) / (2.5**2 * weights @ normal.pdf(grid) @ weights)).sum()

    likelihood = stats.Likelihood(model, {"x": events[:, 0], "y": events[:, 1]}, device=device)
    assert likelihood(values) == pytest.approx(nll(np.array(values)), abs=1e-8)
    reference.assert_derivatives(
        likelihood, values, [0.5] * 5, *reference.differentiate(nll, values, [1e-3] * 5)
    )
