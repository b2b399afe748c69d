"""Models with several observables, conditions, categories, ranges and constraints."""

import numpy as np
import pytest
import scipy.optimize
import scipy.stats as ss
import stats_reference as reference
from scipy.special import voigt_profile

import femtobarn
from femtobarn import stats
from femtobarn.stats import Exponential, Gaussian, Observable, Parameter, Product, Sum

X, Y = Observable("x", -3, 4), Observable("y", 0.5, 2)
DATA = {"x": np.linspace(-2.9, 3.9, 23), "y": np.random.default_rng(1).uniform(0.5, 2, 23)}


def truncated_normal(x, mean, sigma, lower=-3, upper=4):
    return ss.truncnorm.pdf(x, (lower - mean) / sigma, (upper - mean) / sigma, mean, sigma)


def truncated_exponential(x, slope, lower, upper):
    return slope * np.exp(slope * x) / (np.exp(slope * upper) - np.exp(slope * lower))


def assert_likelihood(likelihood, nll):
    start = likelihood.start
    names = [parameter.name for parameter in likelihood.parameters]
    function = lambda values: nll(**dict(zip(names, values, strict=True)))  # noqa: E731
    assert likelihood(start) == pytest.approx(function(start), abs=1e-8)
    reference.assert_derivatives(
        likelihood, start, abs(start), *reference.differentiate(function, start, 1e-3 * abs(start))
    )


def test_conditional_product(device):
    mean, scale, slope = Parameter("mean", 0.4), Parameter("scale", 1.2), Parameter("slope", -1)
    conditional = Gaussian(X, mean, scale * Y)
    assert [y.name for y in conditional.conditions] == ["y"]
    model = Product([Exponential(Y, slope), conditional])

    def nll(mean, scale, slope):
        x, y = DATA.values()
        return -np.log(
            truncated_normal(x, mean, scale * y) * truncated_exponential(y, slope, 0.5, 2)
        ).sum()

    assert_likelihood(stats.Likelihood(model, DATA, device=device), nll)
    joint = lambda y: truncated_normal(1, 0.4, 1.2 * y) * truncated_exponential(y, -1, 0.5, 2)  # noqa: E731
    assert model.density({"x": [1]}, device=device)[0] == pytest.approx(
        reference.integrate(joint, 0.5, 2)
    )
    assert model.integral({}) == pytest.approx(1)


def test_conditional_formula_is_normalised_per_event(device):
    model = stats.Formula(
        X, "exp(-(x - m)^2 / (2 * (s*y)^2))", Y, m=Parameter("m", 0.4), s=Parameter("s", 1.2)
    )
    nll = lambda m, s: -np.log(truncated_normal(DATA["x"], m, s * DATA["y"])).sum()  # noqa: E731
    assert_likelihood(stats.Likelihood(model, DATA, device=device), nll)


@pytest.mark.parametrize("min_error", [0, 0.5])
@pytest.mark.parametrize("is_numerical", [False, True])
def test_per_event_width_is_normalised_from_table(min_error, is_numerical, device):
    mean, width, scale = Parameter("mean", 0.4), Parameter("width", 0.8), Parameter("scale", 1.2)
    sigma = scale * Observable("y", min_error, 2)
    model = stats.Voigtian(X, mean, width, sigma)
    if is_numerical:
        model = stats.Convolution(
            stats.BreitWigner(X, mean, width), Gaussian(X, 0, sigma), tolerance=1e-10
        )

    def nll(mean, width, scale):
        total = 0
        for x, y in zip(*DATA.values(), strict=True):
            shape = lambda point, y=y: voigt_profile(point - mean, scale * y, width / 2)  # noqa: E731
            total -= np.log(shape(x) / reference.integrate(shape, -3, 4, [0]))
        return total

    assert_likelihood(stats.Likelihood(model, DATA, device=device), nll)


def test_categories_select_their_rows_and_report_nan_index(device):
    labels = [-3, 0, 1, 2, 5, 9]
    model = stats.Simultaneous("k", {k: Gaussian(X, Parameter(f"m{k}", 0), 0.1) for k in labels})
    rng = np.random.default_rng(2)
    x, k = rng.uniform(-1, 1, 150_000), rng.integers(-4, 11, 150_000).astype(np.float32)
    result = stats.fit(model, {"x": x, "k": k}, device=device)
    assert result.events == np.isin(k, labels).sum()
    assert list(result.values.values()) == pytest.approx([x[k == n].mean() for n in labels])
    k[100_001] = 5
    for column, name in ((x, "x"), (k, "k")):
        column[100_001] = np.nan
        with pytest.raises(femtobarn.ArgumentError, match=f"'{name}' is NaN at index 100001"):
            stats.fit(model, {"x": x, "k": k}, device=device)


def test_end_point_beyond_all_events_is_fitted_with_derivatives(device):
    x = Observable("x", 1, 10)
    model = stats.Argus(x, Parameter("end", 9.6, 8, 10), Parameter("c", -3.5, -30, -1))
    values = model.generate(300, {"end": 9.5, "c": -3}, seed=1)["x"]
    result = stats.fit(model, {"x": values}, device=device)

    def nll(p):
        shape = ss.argus(np.sqrt(-2 * p[1]), scale=p[0])
        return -np.log(shape.pdf(values) / shape.sf(1) + 1e-300).sum()

    expected = scipy.optimize.minimize(nll, [9.6, -3.5], method="Nelder-Mead", tol=1e-8)
    assert list(result.values.values()) == pytest.approx(expected.x, abs=1e-5)
    assert result.evaluations < 100


def test_formula_in_two_observables(device):
    model = stats.Formula([X, Y], 9 + Parameter("a", 0.5) * X * Y + Parameter("b", 2) * Y**2)

    def nll(a, b):
        x, y = DATA.values()
        return -np.log((9 + a * x * y + b * y * y) / (94.5 + a * 3.5 * 1.875 + b * 18.375)).sum()

    assert_likelihood(stats.Likelihood(model, DATA, device=device), nll)


def test_per_event_fractions(device):
    model = Sum(
        [Gaussian(X, Parameter("m", 0.4), 1), stats.Uniform(X)], fractions=[Parameter("k", 0.4) * Y]
    )

    def nll(m, k):
        x, y = DATA.values()
        return -np.log(k * y * truncated_normal(x, m, 1) + (1 - k * y) / 7).sum()

    assert_likelihood(stats.Likelihood(model, DATA, device=device), nll)


def test_mapping_by_condition(device):
    m = Parameter("m", 0.4)
    model = stats.Mapping(
        Y, [0.5, 1, 2], [Gaussian(X, m, Parameter("a", 1)), Gaussian(X, m, Parameter("b", 2))]
    )
    density = lambda m, a, b: truncated_normal(DATA["x"], m, np.where(DATA["y"] < 1, a, b))  # noqa: E731
    assert_likelihood(
        stats.Likelihood(model, DATA, device=device), lambda **p: -np.log(density(**p)).sum()
    )
    np.testing.assert_allclose(model.density(DATA, device=device), density(0.4, 1, 2))


def test_mapping_by_modelled_observable(device):
    model = stats.Mapping(X, [-3, 0, 4], [stats.Uniform(X), Gaussian(X, 0, Parameter("s", 1.5))])

    def nll(s):
        pieces = lambda x: np.where(x < 0, 1 / 7, truncated_normal(x, 0, s))  # noqa: E731
        return -np.log(pieces(DATA["x"]) / reference.integrate(pieces, -3, 4, [0])).sum()

    assert_likelihood(stats.Likelihood(model, DATA, device=device), nll)


@pytest.mark.parametrize("labels", [(7, 2, 5), ("barrel", "end cap", "other")])
def test_categories_share_parameters_and_have_their_own_observables(labels, device):
    width = Parameter("width", 1.5)
    first = stats.Convolution(Gaussian(X, 0.2, width), Gaussian(X, 0, Parameter("a", 0.7)))
    second = stats.Convolution(Gaussian(Y, 1, width), Gaussian(Y, 0, 0.3))
    model = stats.Simultaneous(
        "kind", {labels[0]: Sum([first], yields=[Parameter("n", 9)]), labels[1]: second}
    )
    kind = np.arange(23) % 3
    data = {
        "x": np.where(kind == 0, DATA["x"], np.nan),
        "y": DATA["y"],
        "kind": np.array(labels)[kind],
    }
    likelihood = stats.Likelihood(model, data, device=device)
    assert (likelihood.events, likelihood.excluded_by_category) == (16, 7)

    def nll(width, a, n):
        in_first = n * truncated_normal(DATA["x"][kind == 0], 0.2, np.hypot(width, a))
        in_second = truncated_normal(DATA["y"][kind == 1], 1, np.hypot(width, 0.3), 0.5, 2)
        return n - np.log(in_first).sum() - np.log(in_second).sum()

    assert_likelihood(likelihood, nll)


def test_fit_of_sum_with_many_components(device):
    x = Observable("x", 0, 24)
    peaks = [
        Gaussian(x, Parameter(f"m{k}", 2 * k + 1.1), Parameter(f"s{k}", 0.4, 0.05, 1))
        for k in range(12)
    ]
    model = Sum(peaks, yields=[Parameter(f"n{k}", 900, 0, 5000) for k in range(12)])
    values = (
        np.random.default_rng(2).normal(np.repeat(np.arange(1, 24, 2), 1000), 0.1).reshape(12, -1)
    )
    result = stats.fit(model, {"x": values.ravel()}, device=device)
    assert result.valid
    np.testing.assert_allclose(
        [result.values[f"s{k}"] for k in range(12)], values.std(axis=1), rtol=1e-6
    )
    np.testing.assert_allclose([result.errors[f"n{k}"] for k in range(12)], 1000**0.5, rtol=1e-3)


def test_sideband_likelihood_and_extrapolation(device):
    x = Observable("x", 0, 10)
    values = np.random.default_rng(3).exponential(4, 5000)
    ranges = {"x": [(6, 10), (0, 3)]}
    model = Sum([Exponential(x, Parameter("slope", -0.3))], yields=[Parameter("n", 3000)])
    likelihood = stats.Likelihood(
        model, {"x": femtobarn.to_device(values, device)}, ranges=ranges, device=device
    )
    selected = values[(values <= 3) | ((values >= 6) & (values <= 10))]
    integrate_exponential = lambda slope, a, b: (np.exp(slope * b) - np.exp(slope * a)) / slope  # noqa: E731
    norm = lambda slope: integrate_exponential(slope, 0, 3) + integrate_exponential(slope, 6, 10)  # noqa: E731
    assert_likelihood(
        likelihood, lambda slope, n: n - np.log(n * np.exp(slope * selected) / norm(slope)).sum()
    )
    assert model.integral({"x": (3, 6)}, ranges=ranges) == pytest.approx(
        integrate_exponential(-0.3, 3, 6) / norm(-0.3)
    )


def test_yields_in_product_count_events_in_ranges(device):
    """ROOT's issue 23444."""
    mass = Sum(
        [Gaussian(X, 0, 0.5), stats.Uniform(X)], yields=[Parameter("s", 500), Parameter("b", 800)]
    )
    model = Product([mass, Exponential(Y, Parameter("slope", -1))])
    data = model.generate(seed=1)
    mass_result, product_result = (
        stats.fit(m, data, ranges={"x": (-1, 2)}, device=device) for m in (mass, model)
    )
    assert [product_result.values[k] for k in "sb"] == pytest.approx(
        [mass_result.values[k] for k in "sb"], rel=1e-6
    )
    assert mass_result.values["s"] + mass_result.values["b"] == pytest.approx(mass_result.events)


def test_correlated_constraints(device):
    a, b, c = Parameter("a", 0.3), Parameter("b", 1.2), Parameter("c", 2)
    covariance = np.array([[0.04, -0.015], [-0.015, 0.01]])
    constraints = [
        stats.Constraint([a, b], [0.1, 1], covariance=covariance),
        stats.Constraint(c * b, 2, 0.5),
    ]

    def nll(a, b, c):
        offset = np.array([a - 0.1, b - 1])
        chi2 = offset @ np.linalg.solve(covariance, offset) + ((c * b - 2) / 0.5) ** 2
        return chi2 / 2 - np.log(truncated_normal(DATA["x"], a, b)).sum()

    assert_likelihood(
        stats.Likelihood(Gaussian(X, a, b), DATA, constraints=constraints, device=device), nll
    )


@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_density_returns_gpu_array_of_input_library(name, gpu):
    library = pytest.importorskip(name)
    model = Gaussian(X, Parameter("m", 0.4), 1)
    data = {"x": library.from_dlpack(femtobarn.to_device(DATA["x"], gpu))}
    assert stats.fit(model, data).device == gpu
    density = model.density(data)
    assert type(density) is type(data["x"])
    np.testing.assert_allclose(femtobarn.to_numpy(density), truncated_normal(DATA["x"], 0.4, 1))
