"""Convolutions against closed forms and against plain quadrature."""

import numpy as np
import pytest
import scipy.special
import scipy.stats as ss
import stats_reference as reference
from scipy.interpolate import CubicSpline, make_interp_spline
from stats_reference import argus, crystal_ball, relativistic_breit_wigner

from femtobarn import stats
from femtobarn.bench.stats import make_f3
from femtobarn.stats import Convolution, Gaussian, Observable, Parameter


def assert_same_model(model, equivalent, data, scales, device):
    """Compare densities and derivatives. The models must have the same order of parameters."""
    actual, expected = (stats.Likelihood(m, data, device=device) for m in (model, equivalent))
    np.testing.assert_allclose(
        model.density(data, device=device), equivalent.density(data), rtol=1e-7
    )
    start = expected.start
    reference.assert_derivatives(actual, start, scales, expected.grad(start), expected.hess(start))


@pytest.mark.parametrize(
    ("width", "sigma"), [(2.5, 1.5), (1e-4, 1.5), (1e-5, 1), (2.5, 1e-4), (40, 20)]
)
def test_breit_wigner_with_gaussian_equals_voigtian(width, sigma, device):
    x = Observable("x", 60, 120)
    p = Parameter("mean", 91), Parameter("width", width), Parameter("sigma", sigma)
    model = Convolution(stats.BreitWigner(x, *p[:2]), Gaussian(x, 0, p[2]))
    scales = [max(width, sigma), width, sigma]
    assert_same_model(model, stats.Voigtian(x, *p), {"x": np.linspace(60, 120, 41)}, scales, device)


def test_breit_wigner_widths_add(device):
    x = Observable("x", -5, 5)
    a, b = Parameter("a", 1), Parameter("b", 2)
    model = Convolution(stats.BreitWigner(x, 1, a), stats.BreitWigner(x, -0.5, b))
    assert_same_model(
        model, stats.BreitWigner(x, 0.5, a + b), {"x": np.linspace(-5, 5, 21)}, [1, 1], device
    )


def test_nested_gaussians_are_accurate_at_twenty_sigma(device):
    x = Observable("x", -30, 30)
    a, b, c = Parameter("a", 1), Parameter("b", 0.8), Parameter("c", 0.5)
    model = Convolution(Convolution(Gaussian(x, 2, a), Gaussian(x, 0, b)), Gaussian(x, -1, c))
    equivalent = Gaussian(x, 1, stats.sqrt(a * a + b * b + c * c))
    assert_same_model(model, equivalent, {"x": np.linspace(-26, 28, 19)}, [0.1] * 3, device)


def test_exponential_with_double_gaussian_equals_decay(device):
    t = Observable("t", -2, 10)
    tau, a, b, f = (
        Parameter("tau", 1.5),
        Parameter("a", 0.1),
        Parameter("b", 0.4),
        Parameter("f", 0.7),
    )
    resolution = stats.Sum([Gaussian(t, 0, a), Gaussian(t, 0, b)], fractions=[f])
    model = Convolution(stats.Exponential(t, -1 / tau), resolution, support=(0, np.inf))
    equivalent = stats.Decay(t, tau, [a, b], [f])
    data = {"t": np.linspace(-2, 10, 37)}
    np.testing.assert_allclose(
        model.density(data, device=device), equivalent.density(data), rtol=1e-7
    )


def test_exponential_background_is_unchanged(device):
    for lower, support in ((5, None), (0, (-np.inf, np.inf))):
        x = Observable("x", lower, lower + 1)
        background = stats.Exponential(x, Parameter("slope", -3))
        model = Convolution(background, Gaussian(x, 0.3, 0.5), support=support)
        assert_same_model(model, background, {"x": lower + np.linspace(0, 1, 11)}, [1], device)


def test_per_event_resolution(device):
    """GooFit's issue 25."""
    x, error = Observable("x", 80, 100), Observable("error", 0.1, 3)
    mean, width, scale = Parameter("mean", 91), Parameter("width", 2.5), Parameter("scale", 1.1)
    model = Convolution(stats.BreitWigner(x, mean, width), Gaussian(x, 0, scale * error))
    data = {"x": np.linspace(81, 99, 9), "error": np.linspace(0.2, 2.9, 9)}
    assert_same_model(model, stats.Voigtian(x, mean, width, scale * error), data, [1] * 3, device)
    profile = lambda x, e: scipy.special.voigt_profile(x - 91, 1.1 * e, 1.25)  # noqa: E731
    norm = reference.integrate(lambda x: profile(x, 0.2), 80, 100, [91])
    assert model.density(data)[0] == pytest.approx(profile(81, 0.2) / norm, rel=1e-8)


def assert_matches_quadrature(model, convolved, x, values, scales, device, breakpoints=()):
    """`convolved(x, *values)` is the reference at one point."""
    lower, upper = model.observables[0].lower, model.observables[0].upper
    panel_edges = np.union1d(np.linspace(lower, upper, 9), breakpoints)
    nodes, weights = np.polynomial.legendre.leggauss(16)
    half_widths = np.diff(panel_edges)[:, None] / 2

    def density(p):
        evaluate = np.vectorize(lambda point: convolved(point, *p))
        return evaluate(x) / np.sum(
            half_widths * weights * evaluate(panel_edges[:-1, None] + half_widths * (1 + nodes))
        )

    np.testing.assert_allclose(model.density({"x": x}, device=device), density(values), rtol=1e-7)
    derivatives = reference.differentiate(
        lambda p: -np.log(density(p)).sum(), values, 4e-3 * np.array(scales)
    )
    reference.assert_derivatives(
        stats.Likelihood(model, {"x": x}, device=device), values, scales, *derivatives
    )


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def cpu_or_gpu(request):
    """Like `device`, but with only one CPU instruction set, for tests with a slow reference."""
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


def test_asymmetric_resolution_is_not_mirrored(cpu_or_gpu):
    x = Observable("x", 80, 100)
    resolution = stats.CrystalBall(x, 0, Parameter("sigma", 1.5), Parameter("alpha", 1.2), 3)
    model = Convolution(stats.RelativisticBreitWigner(x, 91, 2.5), resolution, support=(30, 150))

    def convolved(x, sigma, alpha):
        def integrand(m):
            return relativistic_breit_wigner(m, 91, 2.5) * crystal_ball(x - m, 0, sigma, alpha, 3)

        return reference.integrate(integrand, 30, 150, [91, x, x + alpha * sigma])

    assert_matches_quadrature(
        model, convolved, np.linspace(80, 100, 9), [1.5, 1.2], [1, 1], cpu_or_gpu
    )


def test_argus_with_free_end_point(cpu_or_gpu):
    x = Observable("x", 5500, 5700)
    model = Convolution(
        stats.Argus(x, Parameter("m0", 5665), -55), Gaussian(x, 0, Parameter("sigma", 8.1))
    )

    def convolved(x, m0, sigma):
        integrand = lambda m: argus(m, m0, -55) * np.exp(-0.5 * ((x - m) / sigma) ** 2)  # noqa: E731
        return reference.integrate(integrand, 5300, m0, [x])

    assert stats.Likelihood(model, {"x": [5600]}).has_grad
    assert_matches_quadrature(
        model, convolved, np.linspace(5500, 5700, 11), [5665, 8.1], [8, 5], cpu_or_gpu
    )


def test_fit_of_argus_and_peak_with_shared_resolution(device):
    """ROOT's issue 21159."""
    x = Observable("x", 5500, 6100)
    sigma = Parameter("sigma", 10, 1, 30)
    shoulder = Convolution(
        stats.Argus(x, Parameter("m0", 5650, 5600, 5750), -55), Gaussian(x, 0, sigma)
    )
    model = stats.Sum([shoulder, Gaussian(x, 5800, sigma)], fractions=[Parameter("f", 0.5, 0, 1)])
    truth = {"m0": 5665, "sigma": 8.1, "f": 0.7}
    rng = np.random.default_rng(3)
    masses = ss.argus.rvs(110**0.5, scale=5665, size=60_000, random_state=rng)
    smeared = masses + rng.normal(0, 8.1, len(masses))
    data = np.concatenate([smeared[smeared > 5500][:14_000], rng.normal(5800, 8.1, 6000)])
    result = stats.fit(model, {"x": data}, device=device)
    assert result.valid
    assert all(abs(result.values[k] - v) < 3 * result.errors[k] for k, v in truth.items())


def test_product_as_operand(device):
    """ROOT's issue 7157. A Gaussian times an exponential is a shifted Gaussian."""
    x = Observable("x", -5, 5)
    slope, sigma = Parameter("slope", 0.4), Parameter("sigma", 0.5)
    model = Convolution(
        stats.Product([Gaussian(x, 0, 1), stats.Exponential(x, slope)]), Gaussian(x, 0, sigma)
    )
    equivalent = Gaussian(x, slope, stats.sqrt(1 + sigma**2))
    assert_same_model(model, equivalent, {"x": np.linspace(-5, 5, 11)}, [1, 0.5], device)


def test_two_uniform_shapes_give_trapezoid(device):
    """zfit's issue 291."""
    x = Observable("x", -4, 9)
    model = Convolution(stats.Uniform(x, 1, 5), stats.Uniform(Observable("shift", -0.5, 1.5)))
    points = np.linspace(-4, 9, 51) + 1e-3
    expected = ss.trapezoid.pdf(points, 1 / 3, 2 / 3, 0.5, 6)
    np.testing.assert_allclose(model.density({"x": points}, device=device), expected, atol=1e-12)


def test_sum_of_two_convolutions(device):
    x = Observable("x", 0, 20)
    sigma, f = Parameter("sigma", 0.7), Parameter("f", 0.3)
    peaks = [(6, 1), (13, 0.2)]
    model = stats.Sum(
        [Convolution(stats.BreitWigner(x, *p), Gaussian(x, 0, sigma)) for p in peaks], fractions=[f]
    )
    equivalent = stats.Sum([stats.Voigtian(x, *p, sigma) for p in peaks], fractions=[f])
    assert_same_model(model, equivalent, {"x": np.linspace(0, 20, 21)}, [0.5, 0.3], device)


def test_tolerance_and_panels_control_accuracy():
    x = Observable("x", 60, 120)
    operands = stats.BreitWigner(x, 91, 2.5), Gaussian(x, 0, 1.5)
    points = {"x": np.linspace(60, 120, 301)}
    exact = stats.Voigtian(x, 91, 2.5, 1.5).density(points)

    def measure_error(**options):
        return np.abs(Convolution(*operands, **options).density(points) / exact - 1).max()

    assert measure_error(tolerance=1e-11) < 1e-10 < measure_error(tolerance=1e-3) < 1e-3
    assert measure_error(panels=40) < 1e-8 < 1e-4 < measure_error(panels=2)


def test_results_do_not_depend_on_earlier_calls(device):
    model, truth = make_f3()
    data = model.generate(500, truth, seed=0)
    reused, fresh = (stats.Likelihood(model, data, device=device) for _ in range(2))
    for earlier_values in (
        {"sigma": 0.3},
        truth | {"f": 0.5},
        truth | {"G": 3},
        truth | {"lam": -0.1},
    ):
        reused.hess(earlier_values)
    np.testing.assert_array_equal(reused.hess(truth), fresh.hess(truth))


def test_table_bias_is_negligible_at_ten_million_events():
    """The bias is the Newton step that the gradient of the reference NLL would cause."""
    model, truth = make_f3()
    x = model.generate(10**7, truth, seed=5)["x"]
    likelihood = stats.Likelihood(model, {"x": x})
    result = stats.fit(likelihood)
    grid = np.linspace(60, 120, 601)
    # Three moments in each of many bins represent the events, to third order in the bin width.
    edges = np.linspace(60, 120, 20_001)
    centres = (edges[1:] + edges[:-1]) / 2
    index = np.minimum(((x - 60) / 0.003).astype(int), len(centres) - 1)
    moments = [np.bincount(index, (x - centres[index]) ** k, len(centres)) for k in range(3)]

    def nll(mass, width, sigma, alpha, slope, f):
        def signal(position):
            def integrand(m):
                return relativistic_breit_wigner(m, mass, width) * crystal_ball(
                    position - m, 0, sigma, alpha, 3
                )

            return reference.integrate(
                integrand, 30, 150, [mass, position, position + alpha * sigma]
            )

        peak = make_interp_spline(grid, [signal(position) for position in grid], k=7)
        background = slope * np.exp(slope * centres) / (np.exp(120 * slope) - np.exp(60 * slope))
        log = CubicSpline(
            centres, np.log(f * peak(centres) / peak.integrate(60, 120) + (1 - f) * background)
        )
        return -sum(moments[k] @ log(centres, k) / max(k, 1) for k in range(3))

    values, errors = (np.array(list(d.values())) for d in (result.values, result.errors))
    gradient = [
        (nll(*(values + step)) - nll(*(values - step))) / (2 * step.sum())
        for step in np.diag(0.02 * errors)
    ]
    assert np.abs(result.covariance @ gradient / errors).max() < 0.002
    assert result.nll == pytest.approx(nll(*values), abs=0.01)


def test_gradient_is_right_where_an_oscillating_term_vanishes(device):
    x, a = stats.Observable("x", 0, 10), stats.Parameter("a", 0)
    shape = stats.Formula(x, stats.exp(-x / 3 + a * stats.cos(30 * x)))
    model = stats.Convolution(shape, stats.CrystalBall(x, 0, 0.03, 1.5, 3), (0, 20))
    likelihood = stats.Likelihood(model, {"x": np.linspace(1, 9, 50)}, device=device)
    expected = (likelihood([1e-3]) - likelihood([-1e-3])) / 2e-3
    assert likelihood.grad([0.0])[0] == pytest.approx(expected, rel=1e-4)
