"""Normalisation integrals that are reduced to constants, factorised, or taken in closed form.

Each model is one Python function, which is called with `stats` to build the formula and with
NumPy for the reference. The reference integrates the unexpanded function by a product rule.
"""

import numpy as np
import pytest
import scipy.special
import scipy.stats as ss

from femtobarn import stats, to_numpy
from femtobarn.stats import Formula, Observable, Parameter

COSINE, AZIMUTH = (-1, 1), (-np.pi, np.pi)


def make_rule(lower, upper, count):
    """Return Gauss points in an angle, whose cosine removes square roots at the ends."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    angles, half_width = np.pi / 2 * (nodes + 1), (upper - lower) / 2
    points = lower + half_width * (1 - np.cos(angles))
    return points, weights * np.pi / 2 * half_width * np.sin(angles)


def integrate_box(function, box, count=40):
    points, weights = zip(*(make_rule(*side, count) for side in box), strict=True)
    values = function(*np.meshgrid(*points, indexing="ij"))
    for axis_weights in weights:
        values = np.tensordot(axis_weights, values, 1)
    return float(values)


def compute_angular(m, a, b, k, el, phi):
    sines = m.sqrt(1 - k * k) * m.sqrt(1 - el * el)
    return 1 + a * k * k + b * k * el * sines * m.cos(phi) + a * b * el * m.sin(phi / 2) ** 2


def compute_other_spellings(m, a, b, k, el, phi):
    first = a * m.sin(m.acos(k)) * (1 - el * el) ** 0.5
    return 2 + first + b * m.sqrt((1 - k**2) * (1 - el**2)) * m.cos(phi - a)


def compute_with_efficiency(m, a, b, k, el, phi):
    efficiency = 1 - 0.3 * k**2 + 0.1 * k * el**3 + 0.05 * el * m.cos(phi)
    return compute_angular(m, a, b, k, el, phi) * efficiency * m.exp(-0.2 * k * k)


def compute_squared_amplitude(m, a, b, k, el, phi):
    return (2 + a * k * el + b * m.sqrt(1 - k * k) * m.cos(phi) + m.sin(a) * el**2) ** 2


MODELS = {
    "angular": (compute_angular, [COSINE, COSINE, AZIMUTH]),
    "spellings": (compute_other_spellings, [COSINE, COSINE, AZIMUTH]),
    "efficiency": (compute_with_efficiency, [COSINE, COSINE, AZIMUTH]),
    "squared amplitude": (compute_squared_amplitude, [COSINE, COSINE, AZIMUTH]),
    "angles": (
        lambda m, a, b, t, p, q: m.sin(t) * (2 + a * m.cos(t) ** 2 + b * m.sin(t) * m.cos(p + q)),
        [(0, np.pi), (0, 2), (0, 3)],
    ),
    "decay": (
        lambda m, a, b, t, k: m.exp(-t * a) * (m.cosh(b * t) + k * k * m.cos(3 * t + a) / 2),
        [(0.3, 9), COSINE],
    ),
    "sum in exponent": (
        lambda m, a, b, x, y: m.exp(-a * x * x - b * y + 0.1 * y * y) / (2 + x) / (b + y * y),
        [COSINE, (0, 3)],
    ),
    "ridge": (
        lambda m, a, b, x, y: m.exp(-0.5 * ((x - a * y * y) / b) ** 2),
        [COSINE, (0, 2)],
    ),
    "inseparable basis": (
        lambda m, a, b, x, y: m.sqrt(2 - x * x * y * y) * (1 + a * x + b * x * y),
        [COSINE, (0, 1)],
    ),
    "inseparable efficiency": (
        lambda m, a, b, k, el, phi: (
            (compute_angular(m, a, b, k, el, phi) + a * (k * k - el * el) / 2)
            * m.exp(0.3 * k * el * m.cos(phi))
        ),
        [COSINE, COSINE, AZIMUTH],
    ),
    "inseparable": (
        lambda m, a, b, x, y: m.log(3 + a * x * y + b * m.sqrt(1 - x * x)),
        [COSINE, COSINE],
    ),
    "cancelling poles": (
        lambda m, a, b, x, y: 2 + y * (m.cos(x - a) - m.cos(a)) / x + b * x,
        [(0, 1), (0, 1)],
    ),
}
VALUES = {"a": 0.45, "b": 0.3}


def make_model(function, box, starts=(0.4, 0.2)):
    observables = [Observable(f"x{k}", *side) for k, side in enumerate(box)]
    parameters = [Parameter(name, start) for name, start in zip("ab", starts, strict=True)]
    return Formula(observables, function(stats, *parameters, *observables))


def draw_uniform_points(box, count):
    rng = np.random.default_rng(1)
    return {f"x{k}": rng.uniform(*side, count) for k, side in enumerate(box)}


def assert_derivatives(likelihood, compute_nll, point, step, tolerance=1e-6):
    point, units = np.array(point), step * np.eye(len(point))
    gradient = [(compute_nll(point + u) - compute_nll(point - u)) / (2 * step) for u in units]
    hessian = [
        [
            sum(s * t * compute_nll(point + s * u + t * v) for s in (1, -1) for t in (1, -1))
            / (4 * step**2)
            for v in units
        ]
        for u in units
    ]
    for actual, expected in ((likelihood.grad(point), gradient), (likelihood.hess(point), hessian)):
        np.testing.assert_allclose(actual, expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("name", MODELS)
def test_likelihood_and_derivatives_match_product_rule(name, device):
    function, box = MODELS[name]
    events = draw_uniform_points(box, 50)

    def compute_nll(values):
        norm = integrate_box(lambda *x: function(np, *values, *x), box)
        return -np.log(function(np, *values, *events.values()) / norm).sum()

    model = make_model(function, box)
    likelihood = stats.Likelihood(model, events, device=device)
    order = [list(VALUES).index(p.name) for p in model.parameters]
    point = np.array(list(VALUES.values()))[order]
    assert likelihood(point) == pytest.approx(compute_nll(point[order]), abs=1e-8)
    assert_derivatives(likelihood, lambda x: compute_nll(x[order]), point, 1e-4, 1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_sub_range_and_marginal_match_product_rule(name):
    function, box = MODELS[name]
    model = make_model(function, box)

    def compute_value(*x):
        return function(np, *VALUES.values(), *x)

    norm = integrate_box(compute_value, box)
    part = (box[0][0], 0.3 * box[0][0] + 0.7 * box[0][1])
    expected = integrate_box(compute_value, [part, *box[1:]]) / norm
    assert model.integral({"x0": part}, VALUES) == pytest.approx(expected, rel=1e-9)
    expected = integrate_box(lambda *x: compute_value(part[1], *x), box[1:]) / norm
    assert model.density({"x0": [part[1]]}, VALUES)[0] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("function", "box", "starts"),
    [
        (lambda m, a, b, x: (x - a) ** 8 + b, [(5279, 5281)], (5280.2, 1e-3)),
        (lambda m, a, b, x: (1 + a * x) ** 20 * (1 - b * x) ** 20, [COSINE], (0.99, 0.98)),
        (lambda m, a, b, x: (a + b * m.log(x)) ** 4, [(5279, 5281)], (-np.log(5280), 1)),
        (lambda m, a, b, x, y: (x - y - a) ** 6 + b, [(1e3, 1001), (1e3, 1001)], (0.1, 1e-3)),
        (lambda m, a, b, x, y: m.exp(a * (x - y) + b), [(2e3, 2001), (2e3, 2001)], (0.9, 0)),
    ],
)
def test_expansion_loses_no_digits(function, box, starts):
    points = draw_uniform_points(box, 3)
    norm = integrate_box(lambda *x: function(np, *starts, *x), box, 100)
    expected = function(np, *starts, *points.values()) / norm
    density = make_model(function, box, starts).density(points)
    np.testing.assert_allclose(density, expected, rtol=0, atol=1e-9 * expected.max())


@pytest.mark.parametrize("width", [1e-1, 1e-2, 1e-5])
def test_polynomial_that_vanishes_at_fixed_peak_loses_no_digits(width):
    x, mean = Observable("x", 0, 10), Parameter("mean", 5)
    model = Formula(x, (x - mean) ** 4 * stats.exp(-0.5 * ((x - 7) / width) ** 2))
    density = model.density({"x": [7 + width]}, {"mean": 7})[0]
    assert density == pytest.approx(ss.norm.pdf(1) / (3 * width), rel=1e-9)


def test_separable_formula_may_have_more_than_four_observables():
    observables = [Observable(f"x{k}", 0, 1) for k in range(7)]
    slope = Parameter("slope", 0.5)
    model = Formula(observables, stats.exp(slope * sum(observables)) + 1)
    expected = 2 / ((np.expm1(0.5) / 0.5) ** 7 + 1)
    assert model.density({x.name: [0.0] for x in observables})[0] == pytest.approx(expected, 1e-12)


def test_conditions_factor_out_of_norm(device):
    def compute_rate(m, t, tag, mistag):
        return m.exp(-t / 1.5) * (1 + m.where(tag > 0, 1, -1) * (1 - 2 * mistag) * m.cos(3 * t))

    t, tag, mistag = Observable("t", 0, 8), Observable("tag", -1, 1), Observable("mistag", 0, 0.5)
    rows = {"t": [0.5, 2.0, 4.0], "tag": [1.0, -1.0, 1.0], "mistag": [0.1, 0.3, 0.45]}
    density = Formula(t, compute_rate(stats, t, tag, mistag)).density(rows, device=device)
    for k, (time, *conditions) in enumerate(zip(*rows.values(), strict=True)):
        norm = integrate_box(lambda x, c=conditions: compute_rate(np, x, *c), [(0, 8)], 60)
        assert density[k] == pytest.approx(compute_rate(np, time, *conditions) / norm, rel=1e-10)


@pytest.mark.parametrize("point", [(0, 0, 0), (0.1, 0.2, 0.3)])
def test_tabulated_terms_may_vanish(point, device):
    """At 0, one term of the norm is odd, and the other has coefficients of 0."""

    def compute_factor(m, x, tag, sine, cosine):
        return 1 + 0.1 * tag * x + tag * (sine * m.sin(x) + cosine * m.cos(x))

    x, tag, error = Observable("x", -2, 2), Observable("tag", -1, 1), Observable("error", 0.3, 2)
    mean, sine, cosine = (Parameter(name, 0) for name in ("mean", "sine", "cosine"))
    factor = Formula(x, compute_factor(stats, x, tag, sine, cosine))
    rng = np.random.default_rng(4)
    events = {"x": rng.normal(0, 0.5, 20), "tag": np.ones(20), "error": rng.uniform(0.3, 2, 20)}
    model = stats.Product([stats.Gaussian(x, mean, error), factor])
    nodes, weights = make_rule(-2, 2, 80)

    def compute_nll(values):
        def compute_rate(points):
            peak = np.exp(-0.5 * ((points - values[0]) / events["error"]) ** 2)
            return peak * compute_factor(np, points, 1, *values[1:])

        return -np.log(compute_rate(events["x"]) / (weights @ compute_rate(nodes[:, None]))).sum()

    assert_derivatives(
        stats.Likelihood(model, events, device=device), compute_nll, point, 1e-4, 1e-5
    )


def test_narrow_ridge_in_three_observables():
    x, y, z = (Observable(name, 0, 1) for name in "xyz")
    model = Formula([x, y, z], 1 / (1 + (Parameter("slope", 1) * (x * y - z)) ** 2))
    for slope in (2, 60):
        norm = integrate_box(
            lambda u, v, s=slope: (np.arctan(s * u * v) + np.arctan(s * (1 - u * v))) / s,
            [(0, 1), (0, 1)],
            100,
        )
        density = model.density({"x": [0.5], "y": [0.5], "z": [0.25]}, {"slope": slope})[0]
        assert density == pytest.approx(1 / norm, rel=1e-9)


def test_cut_for_each_event_narrows_closed_form(device):
    t, cut = Observable("t", 0, 8), Observable("cut", -1, 9)
    rows = {"t": np.array([1.0, 1.0, 7.0]), "cut": np.array([-0.5, 0.5, 6.5])}
    lower = np.maximum(rows["cut"], 0)
    for shape, reference in [
        (stats.Exponential(t, Parameter("slope", -0.7)), ss.expon(scale=1 / 0.7)),
        (stats.Gaussian(t, Parameter("mean", 1), 0.3), ss.norm(1, 0.3)),
    ]:
        density = stats.Product([shape, stats.Step(t, cut)]).density(rows, device=device)
        expected = reference.pdf(rows["t"]) / (reference.sf(lower) - reference.sf(8))
        np.testing.assert_allclose(density, expected, rtol=1e-10)


def test_binned_fit_of_exact_contents_returns_truth(device):
    function, box = MODELS["efficiency"]
    edges = [np.linspace(*side, 4) for side in box]
    counts = np.empty((3, 3, 3))
    for index in np.ndindex(counts.shape):
        cell = [axis[k : k + 2] for axis, k in zip(edges, index, strict=True)]
        counts[index] = 1e4 * integrate_box(lambda *x: function(np, 0.45, 0.3, *x), cell, 16)
    histogram = stats.Histogram(counts, {f"x{k}": axis for k, axis in enumerate(edges)})
    result = stats.fit(make_model(function, box), histogram, device=device)
    assert result.valid
    assert result.values == pytest.approx(VALUES, abs=1e-4)


def test_toys_of_angular_formula_have_unit_pulls(device):
    model = make_model(*MODELS["efficiency"])
    study = stats.toys(model, VALUES, n_toys=100, n_events=1500, seed=1, device=device)
    assert study.valid.all()
    for name in VALUES:
        assert study.pulls(name).mean() == pytest.approx(0, abs=0.35)
        assert study.pulls(name).std() == pytest.approx(1, abs=0.25)


HIDDEN_TERMS = {
    "linear": lambda m, a, b, x: 1 + a * m.cos(150 * x) + b * x,
    "with decay": lambda m, a, b, x: m.exp(-b * x) * (1 + a * m.cos(150 * x)),
    "exponent": lambda m, a, b, x: m.exp(a * m.sin(90 * x * x) - b * x),
    "squared": lambda m, a, b, x: (m.exp(-b * x) + a * m.cos(150 * x)) ** 2,
    "smooth": lambda m, a, b, x: 1 + a * m.exp(-400 * b * x) / (1 + x),
}


@pytest.mark.parametrize("name", HIDDEN_TERMS)
@pytest.mark.parametrize("extra_parameter_count", [0, 40])
def test_derivatives_include_term_with_zero_coefficient(name, extra_parameter_count, device):
    function, events = HIDDEN_TERMS[name], draw_uniform_points([(0, 1)], 50)
    x, a, b = Observable("x0", 0, 1), Parameter("a", 0), Parameter("b", 0.3)
    # More than 32 parameters select reverse-mode differentiation.
    extras = [Parameter(f"c{k}", 0) for k in range(extra_parameter_count)]
    model = Formula(x, function(stats, a, b, x) + sum(c * x for c in extras))
    likelihood = stats.Likelihood(model, events, device=device)
    nodes, weights = scipy.special.roots_sh_legendre(300)

    def compute_nll(a_value):
        norm = weights @ function(np, a_value, 0.3, nodes)
        return -np.log(function(np, a_value, 0.3, events["x0"]) / norm).sum()

    index, step = [p.name for p in model.parameters].index("a"), 1e-4
    gradient = (compute_nll(step) - compute_nll(-step)) / (2 * step)
    curvature = (compute_nll(step) - 2 * compute_nll(0) + compute_nll(-step)) / step**2
    assert likelihood.grad(likelihood.start)[index] == pytest.approx(gradient, abs=1e-6)
    assert likelihood.hess(likelihood.start)[index, index] == pytest.approx(curvature, abs=1e-4)


def assert_uniform(quantiles):
    assert ss.kstest(quantiles, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("name", ["efficiency", "ridge", "inseparable"])
def test_generated_events_match_cell_integrals(name, device):
    function, box = MODELS[name]
    events = make_model(function, box).generate(30_000, VALUES, seed=2, device=device)
    columns = [to_numpy(events[f"x{k}"]) for k in range(len(box))]
    counts, edges = np.histogramdd(columns, 4, box)
    expected = np.empty(counts.shape)
    for index in np.ndindex(counts.shape):
        cell = [axis[k : k + 2] for axis, k in zip(edges, index, strict=True)]
        expected[index] = integrate_box(lambda *x: function(np, *VALUES.values(), *x), cell, 12)
    expected *= counts.sum() / expected.sum()
    is_filled = expected > 5
    chi_square = ((counts - expected) ** 2 / expected)[is_filled].sum()
    assert ss.chi2.sf(chi_square, is_filled.sum()) > 1e-3


@pytest.mark.parametrize("is_conditional", [False, True])
def test_generation_follows_narrow_moving_peak(is_conditional, device):
    x, y = Observable("x", -1, 9), Observable("y", 0, 3)
    model, conditions = stats.Gaussian(x, y * y, 1e-5), {"y": np.linspace(0, 2.9, 777)}
    if not is_conditional:
        model, conditions = stats.Product([model, stats.Gaussian(y, 1.5, 0.2)]), {}
    events = model.generate(5000, conditions=conditions, seed=3, device=device)
    assert sorted(events) == ["x", "y"]
    x_values, y_values = to_numpy(events["x"]), to_numpy(events["y"])
    assert_uniform(ss.norm.cdf(x_values, y_values**2, 1e-5))
    if not is_conditional:
        assert_uniform(ss.norm.cdf(y_values, 1.5, 0.2))


def test_small_samples_include_rare_peak_in_three_observables():
    observables = [Observable(name, 0, 1) for name in "xyz"]
    peak = stats.Product([stats.Gaussian(x, 0.3, 1e-4) for x in observables])
    flat = stats.Product([stats.Uniform(x) for x in observables])
    model = stats.Sum([peak, flat], fractions=[0.01])
    samples = [model.generate(200, seed=seed) for seed in range(100)]
    count = sum(
        np.all([abs(events[name] - 0.3) < 1e-3 for name in "xyz"], axis=0).sum()
        for events in samples
    )
    assert count == pytest.approx(200, abs=45)
