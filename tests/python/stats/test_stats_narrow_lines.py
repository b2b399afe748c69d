"""Convolutions of lines (peaks) that are far narrower than the other shape, and of decays."""

import numpy as np
import pytest
import scipy.stats as ss
import stats_reference as reference
from scipy.special import voigt_profile

import femtobarn
from femtobarn import stats
from femtobarn.stats import Convolution, Formula, Gaussian, Observable, Parameter

LINES = {
    "breit-wigner": stats.BreitWigner,
    "relativistic": stats.RelativisticBreitWigner,
    "two-body": lambda x, m, w: stats.TwoBodyBreitWigner(x, m, w, 0.494, 0.14),
    "gaussian": Gaussian,
    "voigtian": lambda x, m, w: stats.Voigtian(x, m, w, w),
    "crystal ball": lambda x, m, w: stats.CrystalBall(x, m, w, 1.5, 4),
    "bifurcated": lambda x, m, w: stats.BifurcatedGaussian(x, m, w, 2 * w),
    "johnson": lambda x, m, w: stats.JohnsonSU(x, m, w, 0.5, 1.5),
    "novosibirsk": lambda x, m, w: stats.Novosibirsk(x, m, w, 0.2),
    "student": lambda x, m, w: stats.StudentT(x, m, w, 5),
    "landau": stats.Landau,
    "gamma": lambda x, m, w: stats.Gamma(x, 3, w, m),
    "log-normal": lambda x, m, w: stats.LogNormal(x, stats.log(m), w),
    "decay": lambda x, m, w: stats.Decay(x, w, [w], means=[m]),
    "box": lambda x, m, w: stats.Uniform(x, m - w, m + w),
    "two widths": lambda x, m, w: stats.Sum(
        [Gaussian(x, m, w), Gaussian(x, m, 3 * w)], fractions=[0.6]
    ),
    "formula": lambda x, m, w: Formula(x, 1 / ((x - m) ** 2 + w * w)),
    "relativistic formula": lambda x, m, w: Formula(x, 1 / ((x * x - m * m) ** 2 + (m * w) ** 2)),
    "formula of a logarithm": lambda x, m, w: Formula(
        x, stats.exp(-((stats.log(x / m) / (10 * w)) ** 2))
    ),
    "width that varies": lambda x, m, w: Gaussian(x, m, w * x),
}
X = Observable("x", 5.1, 5.5)
POINTS = np.array([5.235, 5.26, 5.283, 5.3, 5.33])


def assert_matches_limit(model, compute_density, device, data=None):
    """Compare with `compute_density(mean, sigma)`, at mean = 5.28 and sigma = 0.02."""
    data = data or {"x": POINTS}
    np.testing.assert_allclose(
        model.density(data, device=device), compute_density(5.28, 0.02), 3e-6
    )
    order = [["mean", "sigma"].index(parameter.name) for parameter in model.parameters]
    gradient, hessian = reference.differentiate(
        lambda p: -np.log(compute_density(*p)).sum(), [5.28, 0.02], [1e-4, 1e-4]
    )
    likelihood = stats.Likelihood(model, data, device=device)
    assert likelihood.has_grad
    np.testing.assert_allclose(likelihood.grad(likelihood.start), gradient[order], atol=1e-2)
    np.testing.assert_allclose(likelihood.hess(likelihood.start), hessian[order][:, order], atol=2)


@pytest.mark.parametrize("width", [1e-10, 3e-13])
@pytest.mark.parametrize("is_resolution", [False, True])
@pytest.mark.parametrize("name", LINES)
def test_narrow_line_acts_as_delta_function(name, is_resolution, width):
    mean, sigma = Parameter("mean", 5.28, 5.2, 5.4), Parameter("sigma", 0.02, 0.001, 0.1)
    if is_resolution:
        shift = Observable("shift", 5, 5.6)
        model = Convolution(Gaussian(X, 0, sigma), LINES[name](shift, mean, width))
    else:
        model = Convolution(LINES[name](X, mean, width), Gaussian(X, 0, sigma))
    assert_matches_limit(model, lambda m, s: ss.norm.pdf(POINTS, m, s), "cpu")


def test_doublet_beside_broad_line(device):
    mean, sigma = Parameter("mean", 5.28), Parameter("sigma", 0.02)
    lines = [
        stats.BreitWigner(X, mean, 1e-12),
        Gaussian(X, mean + 0.03, 1e-16),
        Gaussian(X, 5.3, 0.01),
    ]
    model = Convolution(stats.Sum(lines, fractions=[0.5, 0.3]), Gaussian(X, 0, sigma))

    def compute_density(m, s):
        components = [(0.5, m, s), (0.3, m + 0.03, s), (0.2, 5.3, np.hypot(s, 0.01))]
        return sum(weight * ss.norm.pdf(POINTS, *normal) for weight, *normal in components)

    assert_matches_limit(model, compute_density, device)


def test_narrow_line_with_per_event_resolution(device):
    error, errors = Observable("error", 0.5, 2), np.linspace(0.9, 1.3, 5)
    line = stats.BreitWigner(X, Parameter("mean", 5.28), 4e-13)
    model = Convolution(line, Gaussian(X, 0, Parameter("sigma", 0.02) * error))
    data = {"x": POINTS, "error": errors}
    assert_matches_limit(model, lambda m, s: ss.norm.pdf(POINTS, m, s * errors), device, data)


def test_narrow_line_with_histogram_as_resolution():
    edges = np.linspace(-0.1, 0.1, 41)
    centres = (edges[1:] + edges[:-1]) / 2
    heights = np.maximum(ss.norm.pdf(centres, 0, 0.02) - 0.01, 0)
    resolution = stats.InterpolatedHistogram(X, edges, heights)
    model = Convolution(Gaussian(X, Parameter("mean", 5.28), 1e-6), resolution)
    points = POINTS[2:] + 3e-4

    def compute_nll(p):
        return -np.log(np.interp(points - p[0], centres, heights)).sum()

    derivatives = reference.differentiate(compute_nll, [5.28], [1e-5])
    reference.assert_derivatives(
        stats.Likelihood(model, {"x": points}), [5.28], [0.02], *derivatives
    )


@pytest.mark.parametrize("width", [1e-9, 1e-12])
def test_narrow_resolution_keeps_edges(width):
    points = np.array([5.21, 5.3, 5.39])
    argus = Convolution(stats.Argus(X, 5.4, -5), Gaussian(X, 0, width))
    norm = reference.integrate(lambda x: reference.argus(x, 5.4, -5), 5.1, 5.4)
    np.testing.assert_allclose(
        argus.density({"x": points}), reference.argus(points, 5.4, -5) / norm, 1e-7
    )
    box = Convolution(stats.Uniform(X, 5.2, 5.4), Gaussian(X, 0, width))
    np.testing.assert_allclose(box.density({"x": points}), 5, 1e-7)


@pytest.mark.parametrize(("lower", "lifetime"), [(0.1, 1e-12), (2000, 2)])
def test_decay_that_begins_below_range(lower, lifetime):
    t, points = Observable("t", lower, lower + 1), lower + np.array([0.01, 0.5])
    model = Convolution(stats.Exponential(t, -1 / lifetime), Gaussian(t, 0, 0.2), (0, np.inf))
    half_normal = ss.truncnorm(lower / 0.2, (lower + 1) / 0.2, scale=0.2)
    expected = half_normal if lifetime < 1 else ss.truncexpon(1 / lifetime, lower, lifetime)
    np.testing.assert_allclose(model.density({"t": points}), expected.pdf(points), 1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_free_width_of_unresolved_line(seed):
    mean, width = Parameter("mean", 5.27, 5.2, 5.4), Parameter("width", 0.01, 1e-12, 0.1)
    events = {"x": np.random.default_rng(seed).normal(5.28, 0.02, 1000)}
    model = Convolution(stats.BreitWigner(X, mean, width), Gaussian(X, 0, 0.02))
    result = stats.fit(model, events)
    expected = stats.fit(stats.Voigtian(X, mean, width, 0.02), events)
    assert result.valid
    assert result.nll == pytest.approx(expected.nll, abs=1e-4)
    assert result.errors["mean"] == pytest.approx(0.02 / np.sqrt(1000), rel=0.02)


DECAYS = {
    "exponential": lambda t, tau: stats.Exponential(t, -1 / tau),
    "formula": lambda t, tau: Formula(t, stats.exp(-t / tau) * (1 + 0.8 * stats.cos(3 * t))),
    "half-life": lambda t, tau: Formula(t, 2 ** (-t / tau)),
    "polynomial": lambda t, tau: stats.ExponentialPolynomial(t, [-1 / tau, -1e-3]),
    "sum": lambda t, tau: stats.Sum(
        [stats.Exponential(t, -1 / tau), Gaussian(t, 0, 0.01)], fractions=[0.4]
    ),
    "product": lambda t, tau: stats.Product([stats.Exponential(t, -1 / tau), stats.Uniform(t)]),
}


@pytest.mark.parametrize("lower", [-2, 0, 0.3])
@pytest.mark.parametrize("name", DECAYS)
def test_decay_without_support_raises(name, lower):
    t, error = Observable("t", lower, 12), Observable("error", 0.05, 0.3)
    decay = DECAYS[name](t, Parameter("tau", 1.5, 0.1, 10))
    for operands in (
        (decay, Gaussian(t, 0, 0.2)),
        (decay, Gaussian(t, 0, error)),
        (Gaussian(t, 0, 0.2), decay),
    ):
        with pytest.raises(femtobarn.ArgumentError, match=r"support=.*Decay"):
            Convolution(*operands)


@pytest.mark.parametrize(
    ("lower", "make_shape", "support"),
    [
        (-1, lambda t: Formula(t, stats.where(t > 0, stats.exp(-t / 1.5), 0)), None),
        (-1, lambda t: stats.Product([stats.Step(t, 0), stats.Exponential(t, -1 / 1.5)]), None),
        (-1, lambda t: stats.Exponential(t, -1 / 1.5), (0, np.inf)),
        (2, lambda t: stats.Exponential(t, -1 / 1.5), None),
    ],
)
def test_decay_with_unambiguous_start(lower, make_shape, support, device):
    t, points = Observable("t", lower, 12), np.linspace(lower, 12, 14)
    model = Convolution(make_shape(t), Gaussian(t, 0, 0.2), support=support)
    expected = ss.exponnorm(1.5 / 0.2, scale=0.2)
    norm = expected.cdf(12) - expected.cdf(lower)
    np.testing.assert_allclose(
        model.density({"t": points}, device=device), expected.pdf(points) / norm, 1e-7
    )


def test_table_is_not_negative_where_it_underflows():
    x = Observable("x", 0, 10)
    model = Convolution(stats.Uniform(x, 3, 6), Gaussian(x, 0, 0.1))
    assert model.density({"x": np.linspace(0, 10, 20_001)}).min() == 0


def test_peak_formula_at_zero_is_not_detected_as_decay():
    x, points = Observable("x", -6, 6), np.linspace(-3, 3, 7)
    model = Convolution(Formula(x, stats.exp(-0.5 * (x / 0.6) ** 2)), Gaussian(x, 0, 0.8))
    np.testing.assert_allclose(model.density({"x": points}), ss.norm.pdf(points), 1e-7)


EXPANDED_DENOMINATORS = {
    "quadratic": lambda x, m, w: x * x - 2 * m * x + m * m + w * w,
    "scaled": lambda x, m, w: 4 * (x * (x - 2 * m) + m * m) + 4 * w * w,
    "quartic": lambda x, m, w: x**4 - 2 * m * m * x * x + m**4 + (2 * m * w) ** 2,
}


@pytest.mark.parametrize("name", EXPANDED_DENOMINATORS)
def test_expanded_square_raises_if_rounding_dominates_width(name):
    width = Parameter("width", 1e-3, 0, 1)

    def make_model(half_width):
        line = Formula(X, 1 / EXPANDED_DENOMINATORS[name](X, Parameter("m", 5.28), half_width))
        return Convolution(line, Gaussian(X, 0, 0.02))

    with pytest.raises(femtobarn.ArgumentError, match="width is lost to rounding"):
        stats.fit(make_model(1e-13), {"x": POINTS})
    model = make_model(width)
    assert np.isnan(model.density({"x": POINTS}, {"width": 1e-13})).all()
    if name != "quartic":
        grid = np.linspace(X.lower, X.upper, 20_001)
        integral = np.trapezoid(voigt_profile(grid - 5.28, 0.02, 1e-3), grid)
        expected = voigt_profile(POINTS - 5.28, 0.02, 1e-3) / integral
        assert model.density({"x": POINTS}) == pytest.approx(expected, rel=1e-5)
