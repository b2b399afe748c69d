"""Convolutions with a closed form, and those that are linear in conditions, against quadrature."""

import decay_reference as reference
import numpy as np
import pytest
import scipy.integrate

from femtobarn import stats
from femtobarn.stats import Category, Convolution, Formula, Gaussian, Observable, Parameter

T = Observable("t", -1, 5)
ERROR = Observable("error", 0.02, 0.2)
TAG = Category("q", [-1, 1])
VALUES = {"tau": 1.5, "dm": 6.0, "t0": 0.4}
NAMES = {name: Parameter(name, value, value / 2, 2 * value) for name, value in VALUES.items()}
NAMES |= {"t": T, "q": TAG, "error": ERROR}
TIMES = np.array([-0.3, -0.05, 0.1, 0.45, 2.0, 4.9])
POSITIVE = (0, np.inf)

# The text of a source, its value for q = -1, and the points between which it is smooth.
SOURCES = {
    "mixing": (
        "exp(-t / tau) * (1 + 0.7 * q * cos(dm * t))",
        lambda u: np.exp(-u / 1.5) * (1 - 0.7 * np.cos(6 * u)),
        POSITIVE,
    ),
    "squares": (
        "where(q > 0, cos(dm * t / 2)**2, sin(t * 0.5 * dm + 0.3)**2) / exp(t / tau)",
        lambda u: np.exp(-u / 1.5) * np.sin(3 * u + 0.3) ** 2,
        POSITIVE,
    ),
    "hyperbolic": (
        "(t >= 0) * 2.5**(-t / tau) * (cosh(0.2 * t) + 0.5 * q * sinh(0.2 * t))",
        lambda u: 2.5 ** (-u / 1.5) * (np.cosh(0.2 * u) - 0.5 * np.sinh(0.2 * u)),
        (0, 11),
    ),
    "polynomial": (
        "exp(-t / tau) * (0.1 + t + t**3 * (1 + 0.5 * sin(dm * t)))",
        lambda u: np.exp(-u / 1.5) * (0.1 + u + u**3 * (1 + 0.5 * np.sin(6 * u))),
        POSITIVE,
    ),
    "two_sided": (
        "exp(-abs(t / tau)) * (1 + 0.7 * q * sin(dm * t))",
        lambda u: np.exp(-abs(u) / 1.5) * (1 - 0.7 * np.sin(6 * u)),
        (-7, 0, 11),
    ),
    "moving_edges": (
        "where((t > -t0) & (t < 2 * tau), (t + 1)**2 * exp(-t), 0)",
        lambda u: (u + 1) ** 2 * np.exp(-u),
        (-0.4, 3),
    ),
    "constant": (
        "where(t < 3, 1 + 0.1 * t, 2)",
        lambda u: np.where(u < 3, 1 + u / 10, 2),
        (-7, 3, 11),
    ),
}


def convolve_source(name, resolution):
    text, _, cuts = SOURCES[name]
    source = Formula(T, stats.parse(text, **NAMES))
    return Convolution(source, resolution, support=POSITIVE if cuts is POSITIVE else None)


def assert_density(model, compute_density, error, device, tolerance=1e-9):
    expected = compute_density(TIMES) / reference.integrate(compute_density, -1, 5)
    points = {"t": TIMES, "q": np.full(6, -1), "error": np.full(6, error)}
    np.testing.assert_allclose(model.density(points, device=device), expected, tolerance, 1e-30)


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("has_acceptance", [False, True])
def test_exponential_sum_with_gaussian_equals_quadrature(name, has_acceptance, device):
    _, source, cuts = SOURCES[name]
    model = convolve_source(name, Gaussian(T, 0.2 * ERROR, 1.2 * ERROR))
    if has_acceptance:
        model = stats.Product([Formula(T, 2 + stats.tanh(3 * T)), model])

    def compute_density(t):
        acceptance = 2 + np.tanh(3 * t) * has_acceptance
        return acceptance * reference.convolve(source, t, 0.12, 0.02, cuts)

    assert_density(model, compute_density, 0.1, device)


@pytest.mark.parametrize("spelling", ["sum", "formula", "bounded"])
def test_sum_of_gaussians_in_any_spelling(spelling, device):
    x = Observable("shift", -5, 5) if spelling == "bounded" else T
    resolution = stats.Sum([Gaussian(x, 0, ERROR), Gaussian(x, 0.1, 0.3)], fractions=[0.8])
    if spelling == "formula":
        text = "8 / error * exp(-t * t / (2 * error**2)) + 2 / (0.3 * exp((t - 0.1)**2 / 0.18))"
        resolution = Formula(T, stats.parse(text, **NAMES))
    source = SOURCES["mixing"][1]

    def compute_density(t):
        return 4 * reference.convolve(source, t, 0.1) + reference.convolve(source, t, 0.3, 0.1)

    assert_density(convolve_source("mixing", resolution), compute_density, 0.1, device)


def test_truncated_gaussian_equals_quadrature(device):
    model = convolve_source("mixing", Gaussian(Observable("shift", -0.2, 0.2), 0, ERROR))

    def compute_density(t):
        return reference.convolve(SOURCES["mixing"][1], t, 0.1, reach=2)

    assert_density(model, compute_density, 0.1, device)


@pytest.mark.parametrize("name", ["polynomial", "moving_edges"])
def test_derivatives_of_closed_form_equal_those_of_table(name, device):
    resolution = Gaussian(T, Parameter("bias", 0.05), Parameter("sigma", 0.3))
    closed_form = convolve_source(name, resolution)
    table = stats.make_shape("Convolution", closed_form.arguments | {"panels": 12})
    actual, expected = (
        stats.Likelihood(model, {"t": TIMES[:5]}, device=device) for model in (closed_form, table)
    )
    np.testing.assert_allclose(actual.grad(actual.start), expected.grad(actual.start), 1e-6)
    np.testing.assert_allclose(actual.hess(actual.start), expected.hess(actual.start), 1e-5, 1e-7)


@pytest.mark.parametrize("resolution_kind", ["gaussian", "logistic", "logistic_per_event"])
def test_tags_of_the_first_shape_are_summed(resolution_kind, device):
    width = ERROR if resolution_kind == "logistic_per_event" else 0.1
    resolution = Formula(T, 1 / stats.cosh(T / width) ** 2)
    kernel = lambda shift: 1 / np.cosh(shift / 0.1) ** 2  # noqa: E731
    if resolution_kind == "gaussian":
        resolution, kernel = Gaussian(T, 0, 0.1), lambda shift: np.exp(-50 * shift**2)
    source = Formula([TAG, T], stats.parse(SOURCES["mixing"][0], **NAMES))
    model = stats.Product([Convolution(source, resolution, support=(0, 20)), Formula(T, 2 + T)])

    def compute_density(t, source):
        integrand = lambda u: source(u) * kernel(t - u)  # noqa: E731
        return (2 + t) * scipy.integrate.quad_vec(integrand, 0, 8, epsrel=1e-10)[0]

    norm = reference.integrate(lambda t: compute_density(t, lambda u: 2 * np.exp(-u / 1.5)), -1, 5)
    points = {"t": TIMES, "q": np.full(6, -1), "error": np.full(6, 0.1)}
    expected = compute_density(TIMES, SOURCES["mixing"][1]) / norm
    np.testing.assert_allclose(model.density(points, device=device), expected, 1e-7)


def test_sum_of_decays_times_acceptance_has_derivatives_at_a_limit(device):
    fraction = Parameter("fraction", 1, 0, 1)
    components = [convolve_source("mixing", Gaussian(T, 0, ERROR)), stats.Decay(T, 0.5, [ERROR])]
    components.append(Gaussian(T, 0, 2 * ERROR))
    mixture = stats.Sum(components, fractions=[fraction, 0.5 * (1 - fraction)])
    model = stats.Product([mixture, Formula(T, 2 + T)])
    functions = [
        lambda t: reference.convolve(SOURCES["mixing"][1], t, 0.1),
        lambda t: reference.convolve(lambda u: np.exp(-2 * u), t, 0.1),
        lambda t: np.exp(-0.5 * (t / 0.2) ** 2),
    ]
    norms = np.array([reference.integrate(f, -1, 5) for f in functions])
    values = np.array([f(TIMES) for f in functions]).T / norms
    accepted = [
        reference.integrate(lambda t, f=f: (2 + t) * f(t), -1, 5) for f in functions
    ] / norms
    slopes = np.array([1, -0.5, -0.5])
    expected = (accepted @ slopes / accepted[0] - values @ slopes / values[:, 0]).sum()
    points = {"t": TIMES, "q": np.full(6, -1), "error": np.full(6, 0.1)}
    likelihood = stats.Likelihood(model, points, device=device)
    index = [parameter.name for parameter in model.parameters].index("fraction")
    assert likelihood.grad(likelihood.start)[index] == pytest.approx(expected, 1e-8)


@pytest.mark.parametrize("kind", [stats.HistogramShape, stats.InterpolatedHistogram])
@pytest.mark.parametrize("width", [0.1, ERROR], ids=["fixed", "per_event"])
def test_histogram_with_gaussian_equals_quadrature(kind, width, device):
    edges, heights = np.array([0, 0.5, 1.5, 2, 4]), np.array([1, 3, 0, 0.5])
    contents = [Parameter("first", 0.5), *(heights * np.diff(edges))[1:]]
    model = Convolution(kind(T, edges, contents), Gaussian(T, Parameter("bias", 0.02), width))
    centres = (edges[1:] + edges[:-1]) / 2

    def compute_source(u):
        if kind is stats.InterpolatedHistogram:
            return np.interp(u, centres, heights)
        return heights[np.searchsorted(edges, u).clip(1, 4) - 1]

    def compute_density(t):
        return reference.convolve(compute_source, t, 0.1, 0.02, np.union1d(edges, centres), 14)

    assert_density(model, compute_density, 0.1, device, 1e-7)
