"""Quadratures and tables on a GPU, against SciPy and against the CPU."""

import numpy as np
import pytest
from stats_reference import integrate

from femtobarn import stats
from femtobarn.stats import Observable, Parameter

X = Observable("x", 0, 5)
ERROR = Observable("error", 0.2, 1)
A, B = Parameter("a", 1.3), Parameter("b", 0.4)


def make_events(count):
    rng = np.random.default_rng(count)
    return {name: rng.uniform(0.2, 1, count) for name in ("error", "y", "z")} | {
        "x": rng.uniform(0, 5, count)
    }


def make_per_event_convolution():
    return stats.Convolution(
        stats.BreitWigner(X, 2 * A, B), stats.CrystalBall(X, 0, B * ERROR, A, 3)
    )


def make_nested_formula(names):
    observables = [X, *(Observable(name, 0, 1) for name in names)]
    formula = f"2 + sin(a * x * {' * '.join(names)} - b * (x + {' + '.join(names)}))"
    return stats.Formula(observables, formula, A, B)


def make_wide_formula():
    terms = [Parameter(f"c{k}", 0.01 * k) * stats.cos(0.1 * k * X * ERROR) for k in range(50)]
    return stats.Formula(X, 1 / (20 + sum(terms)))


def make_many_edges():
    contents = 1 + np.arange(40) % 3
    steps = stats.HistogramShape(X, edges=np.linspace(0, 5, 41), contents=contents)
    return stats.Convolution(steps, stats.StudentT(X, B, A * ERROR, 4))


MODELS = {
    "per-event-convolution": make_per_event_convolution,
    "moving-edge": lambda: stats.Formula(X, "1 + abs(x - a * error) / (b + x)", A, B, ERROR),
    "searched-kinks": lambda: stats.Formula(X, "1 + abs(sin(a * x**2 * error) - b)", A, B, ERROR),
    "searched-peak": lambda: stats.Formula(X, "exp(20 * a * sin(b * x**2 * error))", A, B, ERROR),
    "many-panels": lambda: stats.Formula(X, "2 + b * sin(400 * a * x * error**4)", A, B, ERROR),
    "table-in-integrand": lambda: stats.Convolution(
        stats.Landau(X, A, B), stats.Gaussian(X, 0, B * ERROR)
    ),
    "many-edges": make_many_edges,
    "table": lambda: stats.Convolution(
        stats.BreitWigner(X, A, B), stats.CrystalBall(X, 0, B, A, 3)
    ),
    "two-dimensional": lambda: make_nested_formula("y"),
    "three-dimensional": lambda: make_nested_formula("yz"),
    "nested-per-event": lambda: stats.Formula(
        [X, Observable("y", 0, 1)], "2 + sin(a * x * y - b * error * x)", A, B, ERROR
    ),
    "reverse-mode": make_wide_formula,
}


def assert_same_hessian(model, data, gpu):
    actual, expected = (stats.Likelihood(model, data, device=name) for name in (gpu, "cpu"))
    hessian = np.asarray(actual.hess({}))
    expected_hessian = np.asarray(expected.hess({}))
    assert np.isfinite(expected_hessian).all()
    np.testing.assert_allclose(hessian, expected_hessian, 0, 1e-8 * abs(expected_hessian).max())
    np.testing.assert_array_equal(stats.Likelihood(model, data, device=gpu).hess({}), hessian)


@pytest.mark.parametrize("name", MODELS)
def test_hessian_equals_that_of_cpu_for_each_group_size(name, gpu):
    model = MODELS[name]()
    max_count = 3000 if name in ("nested-per-event", "reverse-mode", "many-edges") else 70_000
    for count in (3, 700, max_count):
        assert_same_hessian(model, make_events(count), gpu)


def test_bin_integrals_equal_those_of_cpu(gpu):
    counts = np.random.default_rng(0).poisson(20, (30, 20))
    histogram = stats.Histogram(counts, {"x": np.linspace(0, 5, 31), "y": np.linspace(0, 1, 21)})
    assert_same_hessian(make_nested_formula("y"), histogram, gpu)


def test_density_matches_scipy_and_does_not_depend_on_row_count(device):
    model = stats.Formula(X, "1 + abs(sin(a * x**2 * error) - b)", A, B, ERROR)
    events = make_events(2000)
    density = model.density(events, device=device)
    first_events = {name: column[:3] for name, column in events.items()}
    np.testing.assert_array_equal(model.density(first_events, device=device), density[:3])
    for x, error, value in zip(events["x"][:3], events["error"], density, strict=False):

        def evaluate(x, error=error):
            return 1 + abs(np.sin(1.3 * x**2 * error) - 0.4)

        phases = np.add.outer(2 * np.pi * np.arange(6), [np.arcsin(0.4), np.pi - np.arcsin(0.4)])
        kinks = np.sqrt(phases.ravel() / (1.3 * error))
        assert value == pytest.approx(
            evaluate(x) / integrate(evaluate, 0, 5, kinks[kinks < 5]), 1e-9
        )


def test_fit_with_subsamples_and_several_batches_equals_that_of_cpu(gpu):
    a, b = Parameter("a", 1.2, 0.1, 5), Parameter("b", 0.3, 0, 2)
    model = stats.Formula(X, "exp(-a * x) / (1 + b * error * x**2)", a, b, ERROR)
    count = 3_000_001
    conditions = {"error": np.random.default_rng(0).uniform(0.2, 1, count)}
    data = model.generate(count, {"a": 0.8, "b": 0.5}, seed=0, conditions=conditions, device="cpu")
    actual, expected = (stats.fit(model, data, device=name) for name in (gpu, "cpu"))
    assert actual.valid
    assert actual.device == gpu
    for name in "ab":
        assert abs(actual.values[name] - expected.values[name]) < 0.01 * expected.errors[name]
        assert actual.errors[name] == pytest.approx(expected.errors[name], 1e-3)


def test_table_resolves_term_whose_coefficient_is_zero(device):
    a = Parameter("a", 0)
    source = stats.Formula(X, stats.exp(-X / 3) * (1 + a * stats.cos(30 * X)))
    model = stats.Convolution(source, stats.Gaussian(X, 0, 0.03), (0, 20))
    points = np.array([1.3, 3.1])
    first, second = (stats.Likelihood(model, {"x": [x]}, device=device) for x in points)
    # A Gaussian multiplies exp(k x) by exp((k sigma)^2 / 2). The norm cancels in the difference.
    damping = np.exp(((30j - 1 / 3) ** 2 - 1 / 9) * 0.03**2 / 2)
    terms = (damping * np.exp(30j * points)).real
    assert (first.grad([0.0]) - second.grad([0.0]))[0] == pytest.approx(terms[1] - terms[0], 1e-5)
