"""Models with many parameters, which are differentiated in reverse mode.

Each case has its likelihood in NumPy, whose derivatives come from complex steps.
"""

import math
import pickle
from typing import Any, NamedTuple

import numpy as np
import pytest
from scipy.special import erf

import femtobarn
from femtobarn import stats
from femtobarn.stats import Exponential, Formula, Gaussian, Observable, Parameter, Sum

X = Observable("x", 0, 10)
NODES, NODE_WEIGHTS = np.polynomial.legendre.leggauss(20)


class Case(NamedTuple):
    """`compute_terms(p)` returns the NLL of each event or bin, and then the rest of the NLL."""

    model: Any
    data: Any
    parameters: list
    compute_terms: Any
    constraints: tuple = ()


def make_parameters(prefix, starts, *limits):
    return [Parameter(f"{prefix}{k}", start, *limits) for k, start in enumerate(starts)]


def gaussian_cdf(x, mean, sigma):
    return erf((x - mean) / sigma / math.sqrt(2)) / 2


def gaussian(x, mean, sigma):
    norm = gaussian_cdf(10, mean, sigma) - gaussian_cdf(0, mean, sigma)
    return np.exp(-0.5 * ((x - mean) / sigma) ** 2) / (sigma * math.sqrt(2 * math.pi) * norm)


def exponential(x, slope):
    return slope * np.exp(slope * x) / (np.exp(10 * slope) - 1)


def integrate_bins(function, edges):
    half_widths = np.diff(edges)[:, None] / 2
    points = edges[:-1, None] + half_widths * (1 + NODES)
    return (function(points.ravel()).reshape(points.shape) * half_widths) @ NODE_WEIGHTS


def make_unbinned_case(model, parameters, density, is_extended=False, edges=None):
    """`density(x, p)` is smooth between `edges`, and need not be normalised."""
    x = np.random.default_rng(1).uniform(0, 10, 2500)
    edges = np.linspace(0, 10, 41) if edges is None else edges

    def compute_terms(p):
        total = integrate_bins(lambda points: density(points, p), edges).sum()
        if is_extended:
            return -np.log(density(x, p)), total
        return -np.log(density(x, p) / total), 0

    return Case(model, {"x": x}, parameters, compute_terms)


def make_binned_case(model, parameters, density, bin_edges, is_extended=False, edges=()):
    counts = np.random.default_rng(2).poisson(3, len(bin_edges) - 1)
    cuts = np.union1d(bin_edges, edges)
    starts = np.searchsorted(cuts, bin_edges[:-1])

    def compute_terms(p):
        means = np.add.reduceat(integrate_bins(lambda x: density(x, p), cuts), starts)
        means = means if is_extended else means * counts.sum() / means.sum()
        return means - counts * np.log(means), 0

    return Case(model, stats.Histogram(counts, {"x": bin_edges}), parameters, compute_terms)


def make_category_case(category_count=5, nuisance_count=40):
    rng = np.random.default_rng(3)
    thetas = make_parameters("theta", np.zeros(nuisance_count))
    slopes = make_parameters("slope", np.full(category_count + 1, -0.2), -2, -0.01)
    responses = rng.normal(0, 0.01, (category_count + 1, 4, nuisance_count))
    shapes = {}
    for k, (a, b, c, d) in enumerate(responses):
        signal = 50 * math.prod(1 + r * theta for r, theta in zip(a, thetas, strict=True))
        background = 90 * stats.exp(sum(r * theta for r, theta in zip(b, thetas, strict=True)))
        mean = 5 + sum(r * theta for r, theta in zip(c, thetas, strict=True))
        width = 0.8 * math.prod((1 + r) ** theta for r, theta in zip(d, thetas, strict=True))
        components = [Gaussian(X, mean, width), Exponential(X, slopes[k])]
        shapes[k] = Sum(components, yields=[signal, background])
    x = rng.uniform(0, 10, 140 * category_count)
    labels = np.arange(len(x)) % category_count  # the last category is empty

    def compute_terms(p):
        theta, slope = p[:nuisance_count], p[nuisance_count:]
        signal = 50 * np.prod(1 + responses[:, 0] * theta, axis=1)
        background = 90 * np.exp(responses[:, 1] @ theta)
        mean = 5 + responses[:, 2] @ theta
        width = 0.8 * np.exp(np.log1p(responses[:, 3]) @ theta)
        density = signal[labels] * gaussian(x, mean[labels], width[labels])
        density += background[labels] * exponential(x, slope[labels])
        return -np.log(density), signal.sum() + background.sum() + theta @ theta / 2

    constraints = tuple(stats.Constraint(theta, 0, 1) for theta in thetas)
    model = stats.Simultaneous("k", shapes)
    return Case(model, {"x": x, "k": labels}, thetas + slopes, compute_terms, constraints)


def make_peaks(count=40, is_recursive=False):
    centres = np.linspace(0.2, 9.8, count)
    means, widths = make_parameters("m", centres), make_parameters("s", [0.4] * count, 0.1, 2)
    shapes = [Gaussian(X, mean, width) for mean, width in zip(means, widths, strict=True)]
    if is_recursive:
        weights = make_parameters("f", 1 / np.arange(count, 1, -1), 0, 1)
        model = Sum(shapes, fractions=weights, recursive=True)
    else:
        weights = make_parameters("y", [20] * count, 0, 1e4)
        model = Sum(shapes, yields=weights)

    def density(x, p):
        mean, width, weight = p[:count], p[count : 2 * count], p[2 * count :]
        if is_recursive:
            weight = np.append(weight, 1) * np.append(1, np.cumprod(1 - weight))
        return gaussian(x[:, None], mean, width) @ weight

    return model, means + widths + weights, density


def make_histogram(kind, count=70):
    edges = 10 * np.linspace(0, 1, count + 1) ** 1.3
    contents = make_parameters("c", 1 + np.arange(count) % 5, 0, 100)
    is_constant = (np.arange(count) % 20) > 16
    shape = kind(
        X, edges, [2 if fixed else c for c, fixed in zip(contents, is_constant, strict=True)]
    )
    mean, fraction = Parameter("mean", 4), Parameter("fraction", 0.3, 0, 1)
    centres = (edges[1:] + edges[:-1]) / 2
    cuts = np.union1d(edges, centres)

    def density(x, p):
        heights = np.full(count, 2, dtype=complex)
        heights[~is_constant] = p[2:]
        heights /= np.diff(edges)

        def evaluate(points):
            if kind is stats.HistogramShape:
                return heights[np.digitize(points, edges) - 1]
            return np.interp(points, centres, heights)

        background = evaluate(x) / integrate_bins(evaluate, cuts).sum()
        return p[1] * gaussian(x, p[0], 1) + (1 - p[1]) * background

    model = Sum([Gaussian(X, mean, 1), shape], fractions=[fraction])
    free_contents = [c for c, fixed in zip(contents, is_constant, strict=True) if not fixed]
    return model, [mean, fraction, *free_contents], density, cuts


def make_histogram_case(kind, bin_count=None):
    model, parameters, density, cuts = make_histogram(kind)
    if bin_count is None:
        return make_unbinned_case(model, parameters, density, edges=cuts)
    return make_binned_case(
        model, parameters, density, np.linspace(0, 10, bin_count + 1), edges=cuts
    )


def make_fourier_series(count=52):
    coefficients = make_parameters("a", np.full(count, 0.01))
    phase = Parameter("phase", 0.1)
    series = sum(a * stats.cos(0.2 * (k + 1) * X + phase) for k, a in enumerate(coefficients))
    return Formula(X, stats.exp(series) + 0.1 * series**2), [phase, *coefficients], (
        lambda x, p: np.exp(s := np.cos(0.2 * np.outer(x, 1 + np.arange(count)) + p[0]) @ p[1:])
        + 0.1 * s**2
    )  # fmt: skip


def make_basis_case(count=280):
    """The formula has so many linear parts that each gets its own breakpoint annotation."""
    centres, amplitudes = np.linspace(0, 10, count), make_parameters("a", np.full(count, 0.1))
    bumps = [a * stats.exp(-8 * (X - c) ** 2) for a, c in zip(amplitudes, centres, strict=True)]
    return make_unbinned_case(
        Formula(X, 1 + sum(bumps)),
        amplitudes,
        lambda x, p: 1 + np.exp(-8 * (x[:, None] - centres) ** 2) @ p,
    )


def make_surface_case(is_conditional, count=52):
    """Each event's norm, or each point of the outer integral, needs a wide integral over x."""
    y, coefficients = Observable("y", 0, 1), make_parameters("a", np.full(count, 0.01))
    series = sum(a * stats.cos(0.03 * k * X + (k % 3) * y) for k, a in enumerate(coefficients))
    x_values, y_values = np.random.default_rng(11).uniform(0, [[10], [1]], (2, 20))

    def compute_terms(p):
        def density(x, y):
            k = np.arange(count)
            return np.exp(np.cos(0.03 * np.outer(x, k) + np.outer(y, k % 3)) @ p)

        def integrate_row(y):
            return integrate_bins(lambda x: density(x, [y]), np.linspace(0, 10, 3)).sum()

        norm = np.vectorize(integrate_row, otypes=[complex])
        total = norm(y_values) if is_conditional else integrate_bins(norm, np.arange(2))
        return -np.log(density(x_values, y_values) / total), 0

    model = Formula(X if is_conditional else [X, y], stats.exp(series))
    return Case(model, {"x": x_values, "y": y_values}, coefficients, compute_terms)


def make_acceptance_case(bin_edges=None):
    """Two arrays with different edges multiply each other and a moving edge's neighbour."""
    edges = [np.linspace(0, 10, 41), np.linspace(0, 10, 35)]
    first, second = make_parameters("u", [1] * 40, 0.1, 9), make_parameters("v", [0.1] * 34)
    slope = Parameter("slope", -0.1)
    exponent = stats.piecewise(X, edges[1], second) * stats.sin(X) + slope * X
    model = Formula(X, stats.piecewise(X, edges[0], first) * stats.exp(exponent))

    def density(x, p):
        u, v = p[1:41][np.digitize(x, edges[0]) - 1], p[41:][np.digitize(x, edges[1]) - 1]
        return u * np.exp(v * np.sin(x) + p[0] * x)

    parameters, cuts = [slope, *first, *second], np.union1d(*edges)
    if bin_edges is None:
        return make_unbinned_case(model, parameters, density, edges=cuts)
    return make_binned_case(model, parameters, density, bin_edges, edges=cuts)


def make_guarded_case():
    """The sum is NaN in the rows that do not select it."""
    coefficients = make_parameters("a", np.full(40, 0.1), 0.01, 1)
    series = sum(a * stats.exp(-k * 0.1 * stats.sqrt(X - 4)) for k, a in enumerate(coefficients))
    model = Formula(X, stats.where(X > 5, stats.sqrt(series) + series**2, 1))

    def density(x, p):
        series = np.exp(-0.1 * np.outer(np.sqrt(np.abs(x - 4)), np.arange(40))) @ p
        return np.where(x > 5, np.sqrt(series) + series**2, 1)

    return make_unbinned_case(model, coefficients, density)


def make_chebyshev_case():
    coefficients = make_parameters("c", np.full(60, 0.002), -0.015, 0.015)
    return make_unbinned_case(
        stats.Chebyshev(X, coefficients),
        coefficients,
        lambda x, p: np.polynomial.chebyshev.chebval(x / 5 - 1, np.append(1, p)),
    )


def make_convolution_case(count=33):
    coefficients = make_parameters("a", np.full(count, 0.02))
    resolution = Parameter("resolution", 0.9, 0.5, 2)
    series = sum(a * stats.cos(0.05 * (k + 1) * X) for k, a in enumerate(coefficients))
    model = stats.Convolution(Formula(X, 1 + series), Gaussian(X, 0, resolution), (0, 10))
    points = (np.array([[2.5], [7.5]]) + 2.5 * NODES).ravel()

    def density(x, p):
        line = 1 + np.cos(0.05 * np.outer(points, 1 + np.arange(count))) @ p[:count]
        kernel = np.exp(-0.5 * ((x[:, None] - points) / p[count]) ** 2)
        return kernel @ (line * np.tile(NODE_WEIGHTS, 2))

    return make_unbinned_case(model, [*coefficients, resolution], density)


def make_correlated_case(count=270):
    rng = np.random.default_rng(4)
    thetas = make_parameters("theta", np.zeros(count))
    mixing = rng.normal(size=(count, 5))
    covariance = mixing @ mixing.T + np.diag(rng.uniform(0.5, 2, count))
    precision, measured = np.linalg.inv(covariance), rng.normal(1, 0.1, count)
    x = rng.normal(5, 1, 300)
    constraints = (
        stats.Constraint(thetas[0], 0, 1),
        stats.Constraint([stats.exp(t) for t in thetas], measured, covariance=covariance),
    )

    def compute_terms(p):
        deviations = np.exp(p) - measured
        chi_square = deviations @ precision @ deviations + p[0] ** 2
        return -np.log(gaussian(x, 5 + 0.01 * p.sum(), 1)), chi_square / 2

    model = Gaussian(X, 5 + 0.01 * sum(thetas), 1)
    return Case(model, {"x": x}, thetas, compute_terms, constraints)


def make_many_observables_case(count=150):
    observables = [Observable(f"x{k}", 0, 10) for k in range(count)]
    slopes, scale = make_parameters("slope", [-0.2] * count), Parameter("scale", 1, 0.1, 9)
    points = np.random.default_rng(5).uniform(0, 10, (count, 100))
    model = stats.Product(
        [Exponential(x, scale * slope) for x, slope in zip(observables, slopes, strict=True)]
    )
    return Case(
        model,
        {x.name: column for x, column in zip(observables, points, strict=True)},
        [scale, *slopes],
        lambda p: (-np.log(exponential(points, p[0] * p[1:, None])).sum(axis=0), 0),
    )


BIN_EDGES = np.linspace(0, 10, 31)
CASES = {
    "categories": make_category_case,
    "peaks": lambda: make_unbinned_case(*make_peaks(), is_extended=True),
    "recursive fractions": lambda: make_unbinned_case(*make_peaks(20, is_recursive=True)),
    "binned peaks": lambda: make_binned_case(*make_peaks(), np.linspace(0, 10, 301), True),
    "steps": lambda: make_histogram_case(stats.HistogramShape),
    "binned steps": lambda: make_histogram_case(stats.HistogramShape, 23),
    "spline": lambda: make_histogram_case(stats.InterpolatedHistogram),
    "binned spline": lambda: make_histogram_case(stats.InterpolatedHistogram, 90),
    "series": lambda: make_unbinned_case(*make_fourier_series()),
    "binned series": lambda: make_binned_case(*make_fourier_series(), BIN_EDGES),
    "radial basis": make_basis_case,
    "conditional series": lambda: make_surface_case(is_conditional=True),
    "surface": lambda: make_surface_case(is_conditional=False),
    "two arrays": make_acceptance_case,
    "binned arrays": lambda: make_acceptance_case(BIN_EDGES),
    "guarded sum": make_guarded_case,
    "polynomial": make_chebyshev_case,
    "convolution": make_convolution_case,
    "correlated constraint": make_correlated_case,
    "many observables": make_many_observables_case,
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return CASES[request.param]()


def make_likelihood(case, **options):
    """Return the likelihood, and the index in `case.parameters` of each of its parameters."""
    likelihood = stats.Likelihood(case.model, case.data, constraints=case.constraints, **options)
    indices = {parameter.name: k for k, parameter in enumerate(case.parameters)}
    return likelihood, np.array([indices[p.name] for p in likelihood.parameters])


def differentiate(function, point, direction):
    return np.imag(function(point + 1e-30j * direction)) * 1e30


def test_derivatives_match_complex_steps(case, device):
    likelihood, order = make_likelihood(case, device=device)
    rng = np.random.default_rng(6)
    start = np.array([parameter.start for parameter in case.parameters])
    scales = 0.02 * np.where(start == 0, 1, np.abs(start))
    point = start + scales * rng.uniform(-1, 1, len(start))

    def compute_nll(p):
        terms, rest = case.compute_terms(p)
        return terms.sum() + rest

    expected_change = np.real(compute_nll(point + 0j) - compute_nll(start + 0j))
    change = likelihood(point[order]) - likelihood(start[order])
    assert change == pytest.approx(expected_change, rel=1e-6, abs=1e-7)
    gradient, hessian = likelihood.grad(point[order]), likelihood.hess(point[order])
    np.testing.assert_array_equal(hessian, hessian.T)
    for v, w in scales * rng.normal(size=(3, 2, len(start))):
        expected_slope = differentiate(compute_nll, point, v)
        assert gradient @ v[order] == pytest.approx(expected_slope, rel=1e-6)
        above, below = (differentiate(compute_nll, point + step * w, v) for step in (1e-4, -1e-4))
        assert w[order] @ hessian @ v[order] == pytest.approx((above - below) / 2e-4, rel=1e-5)


@pytest.mark.parametrize("name", ["peaks", "spline", "categories"])
def test_hessian_is_independent_of_thread_count(name):
    case, hessians = CASES[name](), []
    data = {column: np.tile(values, 4) for column, values in case.data.items()}
    thread_count = femtobarn.thread_count()
    try:
        for count in (1, 3):
            femtobarn.set_thread_count(count)
            likelihood = make_likelihood(case._replace(data=data), device="cpu")[0]
            hessians.append(likelihood.hess(likelihood.start))
    finally:
        femtobarn.set_thread_count(thread_count)
    np.testing.assert_array_equal(*hessians)


def make_fixed_peaks_case():
    centres, yields = np.linspace(0, 10, 34), make_parameters("y", [70] * 34, 0, 1e4)
    model = Sum([Gaussian(X, centre, 0.15) for centre in centres], yields=yields)
    return make_unbinned_case(
        model, yields, lambda x, p: gaussian(x[:, None], centres, 0.15) @ p, is_extended=True
    )


def make_free_steps_case():
    edges, contents = np.linspace(0, 10, 42), make_parameters("c", [1] * 40, 0, 100)
    return make_unbinned_case(
        stats.HistogramShape(X, edges, [1, *contents]),
        contents,
        lambda x, p: np.append(1, p)[np.digitize(x, edges) - 1],
        edges=edges,
    )


@pytest.mark.parametrize("make_case", [make_fixed_peaks_case, make_free_steps_case])
def test_weighted_fit_has_sandwich_covariance(make_case, device):
    case = make_case()
    weights = np.random.default_rng(7).uniform(0.2, 2, len(case.data["x"]))
    likelihood, order = make_likelihood(case, weights=weights, device=device)
    assert list(order) == sorted(order)
    result = stats.fit(likelihood)
    assert result.valid
    point = np.array([result.values[parameter.name] for parameter in case.parameters])
    scores = np.array(
        [differentiate(lambda p: case.compute_terms(p)[0], point, v) for v in np.eye(len(point))]
    )
    inverse = np.linalg.inv(likelihood.hess(point))
    expected = inverse @ (scores * weights**2) @ scores.T @ inverse
    np.testing.assert_allclose(result.covariance, expected, atol=2e-3 * np.diag(expected).min())


def test_weighted_fit_with_correlated_constraint_has_linear_errors(device):
    rng = np.random.default_rng(10)
    thetas = make_parameters("theta", np.zeros(40))
    mixing = rng.normal(size=(40, 5))
    covariance = mixing @ mixing.T + np.eye(40)
    constraints = [
        stats.Constraint(thetas[0], 0, 0.5),
        stats.Constraint(thetas, np.zeros(40), covariance=covariance),
    ]
    x, weights = rng.normal(5, 0.3, 300), rng.uniform(0.5, 2, 300)
    model = Gaussian(X, 5 + 0.01 * sum(thetas), 0.3)
    result = stats.fit(model, {"x": x}, weights=weights, constraints=constraints, device=device)
    mean = 5 + 0.01 * sum(result.values.values())
    prior = np.linalg.inv(covariance) + np.diag([4] + [0] * 39)
    inverse = np.linalg.inv(prior + 1e-4 * weights.sum() / 0.3**2)
    middle = prior + 1e-4 * np.sum((weights * (x - mean) / 0.3**2) ** 2)
    assert result.valid
    np.testing.assert_allclose(result.covariance, inverse @ middle @ inverse, atol=1e-6)


def test_histogram_with_hundreds_of_free_contents_has_multinomial_errors(device):
    count = 520
    edges = np.linspace(0, 10, count + 2)
    x = np.random.default_rng(8).uniform(0, 10, 100 * count)
    contents = make_parameters("c", [1] * count, 0, 100)
    model = pickle.loads(pickle.dumps(stats.HistogramShape(X, edges, [1, *contents])))
    result = stats.fit(model, {"x": x}, device=device)
    first, *others = np.histogram(x, edges)[0]
    ratios = np.array(others) / first
    errors = ratios * np.sqrt(1 / first + 1 / np.array(others))
    assert result.valid
    np.testing.assert_allclose([result.values[c.name] for c in contents], ratios, rtol=1e-3)
    np.testing.assert_allclose([result.errors[c.name] for c in contents], errors, rtol=2e-3)


def test_density_of_many_peaks(device):
    model, parameters, density = make_peaks(300)
    x = np.linspace(0, 10, 700)
    start = np.array([parameter.start for parameter in parameters])
    np.testing.assert_allclose(
        model.density({"x": x}, device=device), density(x, start) / (20 * 300), rtol=1e-11
    )


def test_fit_of_many_templates(device):
    count = 40
    edges = {"x": np.arange(count + 1)}
    counts = np.random.default_rng(9).poisson(100, count)
    yields = make_parameters("y", [80] * count, 0, 1e4)
    templates = [
        (stats.Histogram(1e9 * row, edges), y) for row, y in zip(np.eye(count), yields, strict=True)
    ]
    result = stats.fit(templates, stats.Histogram(counts, edges), device=device)
    assert result.valid
    np.testing.assert_allclose([result.values[y.name] for y in yields], counts, rtol=1e-3)
    np.testing.assert_allclose([result.errors[y.name] for y in yields], counts**0.5, rtol=1e-3)


def test_chains_of_thousands_of_terms_are_accepted():
    terms = make_parameters("p", 1 + np.arange(4000) / 1e7)
    starts = np.array([term.start for term in terms])
    difference = terms[0]
    for term in terms[1:]:
        difference = difference - term
    assert sum(terms).evaluate() == pytest.approx(starts.sum(), rel=1e-13)
    assert math.prod(terms).evaluate() == pytest.approx(starts.prod(), rel=1e-12)
    restored = pickle.loads(pickle.dumps(difference))
    assert restored.evaluate() == pytest.approx(2 * starts[0] - starts.sum(), rel=1e-13)
