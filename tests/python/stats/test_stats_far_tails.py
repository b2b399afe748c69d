"""Ranges so far in a shape's tail that its unscaled density underflows."""

import numpy as np
import pytest
import scipy.special
import scipy.stats as ss
import stats_reference as reference

from femtobarn import stats
from femtobarn.stats import Convolution, Formula, Gaussian, Observable, Parameter


def log_gaussian(x, mean, sigma):
    return -0.5 * ((x - mean) / sigma) ** 2


def log_crystal_ball(t, alpha, n):
    excess = np.maximum(-t - alpha, 0)
    return np.where(t > -alpha, -t * t / 2, -alpha * alpha / 2 - n * np.log1p(alpha / n * excess))


def log_decay(x, mean, sigma, rate):
    return -rate * (x - mean) + scipy.special.log_ndtr((x - mean) / sigma - rate * sigma)


def log_novosibirsk(x, mean, sigma, tail):
    width = np.arcsinh(tail * np.sqrt(np.log(4))) / np.sqrt(np.log(4))
    return -(np.log(1 - tail * (x - mean) / sigma) ** 2) / (2 * width**2)


# The shape and its logarithm, as functions of x, a position m and a width s.
PEAKS = {
    "gaussian": (Gaussian, log_gaussian),
    "bifurcated": (
        lambda x, m, s: stats.BifurcatedGaussian(x, m, s, 1.2 * s),
        lambda x, m, s: log_gaussian(x, m, np.where(x < m, s, 1.2 * s)),
    ),
    "crystal ball": (
        lambda x, m, s: stats.CrystalBall(x, m, s, 30, 5000),
        lambda x, m, s: log_crystal_ball((x - m) / s, 30, 5000),
    ),
    "double crystal ball": (
        lambda x, m, s: stats.DoubleCrystalBall(x, m, s, 20, 3000, 25, 4000),
        lambda x, m, s: np.where(
            x < m, log_crystal_ball((x - m) / s, 20, 3000), log_crystal_ball((m - x) / s, 25, 4000)
        ),
    ),
    "johnson": (
        lambda x, m, s: stats.JohnsonSU(x, m, 100 * s, 0.3, 100),
        lambda x, m, s: (
            ss.norm.logpdf(0.3 + 100 * np.arcsinh((x - m) / (100 * s)))
            - 0.5 * np.log1p(((x - m) / (100 * s)) ** 2)
        ),
    ),
    "novosibirsk": (
        lambda x, m, s: stats.Novosibirsk(x, m, s, 0.003),
        lambda x, m, s: log_novosibirsk(x, m, s, 0.003),
    ),
    "student": (
        lambda x, m, s: stats.StudentT(x, m, s, 1e4),
        lambda x, m, s: ss.t.logpdf(x, 1e4, m, s),
    ),
    "log-normal": (
        lambda x, m, s: stats.LogNormal(x, stats.log(m), s / 500),
        lambda x, m, s: ss.lognorm.logpdf(x, s / 500, scale=m),
    ),
    "gamma": (
        lambda x, m, s: stats.Gamma(x, 4e4, s / 200, m - 200 * s),
        lambda x, m, s: ss.gamma.logpdf(x, 4e4, m - 200 * s, s / 200),
    ),
    "exponential gaussian": (
        lambda x, m, s: stats.ExponentialGaussian(x, m, s, 30),
        lambda x, m, s: log_decay(x, m, s, 30),
    ),
    "decay": (
        lambda x, m, s: stats.Decay(x, 0.04, [s, 0.9 * s], [0.3], [m]),
        lambda x, m, s: np.logaddexp(
            np.log(0.3) + (25 * s) ** 2 / 2 + log_decay(x, m, s, 25),
            np.log(0.7) + (22.5 * s) ** 2 / 2 + log_decay(x, m, 0.9 * s, 25),
        ),
    ),
    "exponential polynomial": (
        lambda x, m, s: stats.ExponentialPolynomial(x, [m / s**2, -0.5 / s**2]),
        log_gaussian,
    ),
    "formula": (lambda x, m, s: Formula(x, stats.exp(-0.5 * ((x - m) / s) ** 2)), log_gaussian),
    "formula with erfc": (
        lambda x, m, s: Formula(x, stats.erfc(abs(x - 500) / s) * stats.exp((m - 500) * x)),
        lambda x, m, s: scipy.special.log_ndtr(-np.sqrt(2) * abs(x - 500) / s) + (m - 500) * x,
    ),
    "width that varies": (
        lambda x, m, s: Gaussian(x, m, s * x / 500),
        lambda x, m, s: log_gaussian(x, m, s * x / 500),
    ),
    "product": (
        lambda x, m, s: stats.Product([Gaussian(x, m, s), stats.Exponential(x, -0.5)]),
        lambda x, m, s: log_gaussian(x, m, s) - 0.5 * x,
    ),
    "composition": (
        lambda x, m, s: stats.Composition(
            x, Gaussian(Observable("y", 0, 1e6), m * m, 1000 * s), x * x
        ),
        lambda x, m, s: log_gaussian(x * x, m * m, 1000 * s),
    ),
    "convolution": (
        lambda x, m, s: Convolution(Gaussian(x, m, 0.6 * s), Gaussian(x, 0, 0.8 * s)),
        log_gaussian,
    ),
}
RANGES = {"below": [(435, 440)], "above": [(555, 600)], "sidebands": [(400, 450), (550.1, 600)]}


def compute_log_density(log_shape, points, intervals):
    """Return the log of the normalised density, by quadrature relative to the maximum."""
    peak = max(log_shape(np.linspace(*interval, 1001)).max() for interval in intervals)
    norm = sum(
        reference.integrate(lambda x: np.exp(log_shape(x) - peak), *interval)
        for interval in intervals
    )
    return log_shape(points) - peak - np.log(norm)


@pytest.mark.parametrize("range_name", RANGES)
@pytest.mark.parametrize("shape_name", PEAKS)
def test_density_and_derivatives_in_far_tail(shape_name, range_name):
    make_shape, log_shape = PEAKS[shape_name]
    intervals = RANGES[range_name]
    model = make_shape(Observable("x", 400, 600), Parameter("m", 500), Parameter("s", 1))
    candidates = np.array([end + step for i in intervals for end in i for step in (-0.01, 0.03)])
    points = candidates[[any(a < x < b for a, b in intervals) for x in candidates]]

    def compute_reference(coordinates, m, s):
        return compute_log_density(lambda x: log_shape(x, m, s), coordinates, intervals)

    points = points[compute_reference(points, 500, 1) > -100]
    density = model.density({"x": points}, ranges={"x": intervals})
    np.testing.assert_allclose(np.log(density), compute_reference(points, 500, 1), atol=1e-7)

    likelihood = stats.Likelihood(model, {"x": points}, ranges={"x": intervals})
    order = [["m", "s"].index(parameter.name) for parameter in model.parameters]
    expected, _ = reference.differentiate(
        lambda p: -compute_reference(points, *p).sum(), [500, 1], [1e-4, 1e-5]
    )
    np.testing.assert_allclose(
        likelihood.grad(likelihood.start), expected[order], rtol=1e-4, atol=1e-4
    )


def test_fit_of_events_and_bins_in_tail(device):
    x = Observable("x", 90, 90.2)
    events = ss.truncnorm.rvs(45, 45.1, scale=2, size=4000, random_state=3)
    model = Gaussian(x, 0, Parameter("sigma", 2.2, 1, 4))
    result = stats.fit(model, {"x": events}, device=device)
    sigma = result.values["sigma"]
    gradient, hessian = reference.differentiate(
        lambda p: -ss.truncnorm.logpdf(events, 90 / p[0], 90.2 / p[0], scale=p[0]).sum(),
        [sigma],
        [1e-3],
    )
    assert result.valid
    assert abs(gradient[0] * result.errors["sigma"]) < 1e-3
    assert result.errors["sigma"] == pytest.approx(hessian[0, 0] ** -0.5, rel=1e-3)

    counts, edges = np.histogram(events, 40, (90, 90.2))
    binned = stats.fit(model, stats.Histogram(counts, {"x": edges}), device=device)
    assert binned.valid
    assert binned.values["sigma"] == pytest.approx(sigma, abs=0.3 * result.errors["sigma"])


def test_toys_in_tail_have_unit_pulls(device):
    model = Gaussian(Observable("x", -52, -50), 0, Parameter("sigma", 1, 0.5, 2))
    study = stats.toys(model, n_toys=200, n_events=300, seed=2, device=device)
    assert study.valid.all()
    assert np.std(study.pulls("sigma")) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("signal_yield", [0, Parameter("signal", 0, fixed=True)])
def test_sideband_fit_extrapolates_with_zero_signal_yield(signal_yield, device):
    x, sidebands = Observable("x", 0, 100), {"x": [(0, 30), (70, 100)]}
    shapes = [Gaussian(x, 50, 0.1), stats.Uniform(x, 45, 55), stats.Uniform(x)]
    model = stats.Sum(shapes, yields=[signal_yield, signal_yield, Parameter("n", 100, 0)])
    result = stats.fit(model, {"x": np.arange(100) + 0.5}, ranges=sidebands, device=device)
    assert result.valid
    assert result.values["n"] == pytest.approx(60, abs=0.01)
    assert model.integral({"x": (45, 55)}, result.values, ranges=sidebands) == pytest.approx(1 / 6)


def test_per_event_width_in_tail(device):
    x, error = Observable("x", 60, 61), Observable("error", 0.5, 1.5)
    points = {"x": np.array([60.001, 60.01, 60.02]), "error": np.array([0.6, 1.0, 1.4])}
    widths = points["error"]
    expected = ss.truncnorm.pdf(points["x"], 60 / widths, 61 / widths, scale=widths)
    for model in (Gaussian(x, 0, error), Formula(x, stats.exp(-0.5 * (x / error) ** 2))):
        np.testing.assert_allclose(model.density(points, device=device), expected, 1e-8)


def test_left_tail_of_landau():
    """The reference is the inverse Laplace transform, along a line through its saddle point."""

    def compute_logarithm(x):
        saddle = np.exp(-1 - x)
        s = saddle + 1j * np.sqrt(saddle) * np.linspace(-12, 12, 97)
        return np.log(np.sqrt(saddle) * np.exp(s * (np.log(s) + x) + saddle).real.sum()) - saddle

    points = np.array([-7.51, -7.499, -7.491])
    density = stats.Landau(Observable("x", -7.6, -7.49), 0, 1).density({"x": points})
    expected = compute_log_density(np.vectorize(compute_logarithm), points, [(-7.6, -7.49)])
    np.testing.assert_allclose(np.log(density), expected, atol=1e-8)
    points = np.array([-9.0005, -9.0001])
    density = stats.Landau(Observable("x", -9.02, -9), 0, 1).density({"x": points})
    expected = compute_log_density(np.vectorize(compute_logarithm), points, [(-9.02, -9)])
    np.testing.assert_allclose(np.log(density), expected, atol=1e-8)


def test_voigtian_of_tiny_width_in_tail(device):
    points = np.array([7.5, 8.0, 10.0, 12.0, 16.0])
    density = stats.Voigtian(Observable("x", -20, 20), 0, 1e-12, 0.7).density(
        {"x": points}, device=device
    )
    np.testing.assert_allclose(density, scipy.special.voigt_profile(points, 0.7, 5e-13), 1e-9)


@pytest.mark.parametrize("rho", [-0.6, 0.0, 0.8])
def test_correlated_gaussian_in_tail(rho):
    x, y = Observable("x", 50, 51), Observable("y", -3, 4)
    points = {
        "x": np.array([50.001, 50.02]),
        "y": np.array([3.9, 3.99] if rho > 0 else [-2.9, -2.99]),
    }
    width = np.sqrt(1 - rho**2)

    def log_marginal(coordinates):
        lower, upper = (-3 - rho * coordinates) / width, (4 - rho * coordinates) / width
        middle = 0.5 * (lower + upper)
        return (
            -(coordinates**2) / 2
            + ss.norm.logpdf(middle)
            - ss.truncnorm.logpdf(middle, lower, upper)
        )

    centre = rho * points["x"]
    expected = compute_log_density(log_marginal, points["x"], [(50, 51)]) + ss.truncnorm.logpdf(
        points["y"], (-3 - centre) / width, (4 - centre) / width, centre, width
    )
    density = stats.CorrelatedGaussian(x, y, 0, 0, 1, 1, rho).density(points)
    np.testing.assert_allclose(np.log(density), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("make_shape", "log_shape"),
    [
        (lambda x: Formula(x, stats.exp(-3 * x)), lambda x: -3 * x),
        (lambda x: Formula(x, x**2 * stats.exp(3 * x)), lambda x: 2 * np.log(x) + 3 * x),
        (lambda x: Formula(x, x**-150.5), lambda x: -150.5 * np.log(x)),
        (
            lambda x: Formula(x, stats.exp(-3 * x) + 1e9 * stats.exp(-3.05 * x)),
            lambda x: np.logaddexp(-3 * x, np.log(1e9) - 3.05 * x),
        ),
        (
            lambda x: stats.Argus(x, 1000, -2000),
            lambda x: np.log(x) + 0.5 * np.log1p(-x * x / 1e6) + 2e-3 * x * x,
        ),
        (
            lambda x: stats.RelativisticBreitWigner(x, 0.2, 0.1),
            lambda x: np.log(reference.relativistic_breit_wigner(x, 0.2, 0.1)),
        ),
    ],
)
def test_steep_background_far_from_origin(make_shape, log_shape, device):
    points = np.array([400.5, 403.0, 409.0])
    density = make_shape(Observable("x", 400, 410)).density({"x": points}, device=device)
    expected = compute_log_density(log_shape, points, [(400, 410)])
    np.testing.assert_allclose(np.log(density), expected, atol=1e-8)
