"""Numerical normalisations of narrow peaks, for many equivalent formulas."""

import numpy as np
import pytest
import scipy.special
import scipy.stats as ss
import stats_reference as reference

from femtobarn import stats
from femtobarn.stats import Formula, Gaussian, Observable, Parameter

SQRT_TWO_PI = np.sqrt(2 * np.pi)

# Peaks at m with the width s: the formula, and its area in units of s where s is small.
PEAK_AREAS = {
    "exp(-(x*x - 2*m*x + m*m) / (2*s*s))": SQRT_TWO_PI,
    "exp(-0.5 * ((x*x - m*m) / (2*m*s))^2)": SQRT_TWO_PI,
    "exp(-0.5 * ((sqrt(x) - sqrt(m)) * 2*sqrt(m) / s)^2)": SQRT_TWO_PI,
    "exp(-0.5 * (log(x/m) * m/s)^2)": SQRT_TWO_PI,
    "exp((m/s)^2 * (log(x/m) + 1 - x/m))": SQRT_TWO_PI,
    "(2*m*x / (x*x + m*m))^((m/s)^2)": SQRT_TWO_PI,
    "exp(-abs(x*x - m*m) / (2*m*s))": 2,
    "(s*s / (x*x - 2*m*x + m*m + s*s))^3": 3 * np.pi / 8,
    "1 / cosh((x*x - m*m) / (2*m*s))": np.pi,
    "1 - tanh((x^3 - m^3) / (3*m*m*s))^2": 2,
    "erfc(abs(log(x/m)) * m/s)": 2 / np.sqrt(np.pi),
    "x*x - 2*m*x + m*m < s*s": 2,
    "abs(log(x/m)) < s/m": 2,
    "sqrt(max(1 - ((x*x - m*m) / (2*m*s))^2, 0))": np.pi / 2,
}


@pytest.mark.parametrize("text", PEAK_AREAS)
def test_peak_on_background_is_integrated(text):
    rng = np.random.default_rng(len(text))
    for upper in (1, 10, 3000):
        position, width = rng.uniform(0.1, 0.9) * upper, 1e-4 * upper
        x = Observable("x", 1e-3 * upper, upper)
        peak = stats.parse(text, x, m=position, s=width)
        model = Formula(x, 1 / (x.upper - x.lower) + peak / (PEAK_AREAS[text] * width))
        background = model.density({"x": [x.upper]})[0] * (x.upper - x.lower)
        assert background == pytest.approx(0.5, rel=5e-6)


@pytest.mark.parametrize("width", [1e-5, 1e-8, 1e-10])
@pytest.mark.parametrize(
    ("text", "area"),
    [
        ("exp(-0.5 * ((x - m) / s)^2)", SQRT_TWO_PI),
        ("exp(-0.5 * (log(x / m) * m / s)^2)", SQRT_TWO_PI),
        ("exp(-abs(x - m) / s)", 2),
        ("exp(-(x - 1) / s)", 1),
    ],
)
def test_peak_narrower_than_a_millionth_of_range(text, area, width):
    x = Observable("x", 1, 11)
    model = Formula(x, 0.1 + stats.parse(text, x, m=4.4321, s=width) / (area * width))
    assert model.density({"x": [9.0]})[0] == pytest.approx(0.05, rel=1e-8 + 1e-15 / width)


def test_many_peaks_and_edges():
    x = Observable("x", 0, 2 * np.pi)
    comb = Formula(x, stats.exp(1e5 * (stats.cos(30 * x + 1) - 1)) + 1e-3)
    expected = 1e-3 / (2 * np.pi * (scipy.special.i0e(1e5) + 1e-3))
    assert comb.density({"x": [0.05]})[0] == pytest.approx(expected, rel=1e-8)
    stripes = Formula(x, stats.sin(70 * x) > 0.5)
    assert stripes.density({"x": [np.pi / 140]})[0] == pytest.approx(3 / (2 * np.pi), rel=1e-10)


def compute_width(x):
    return 0.2 + 3e-4 * x


def compute_t(x):
    return (x - 1461) / compute_width(x)


@pytest.mark.parametrize(
    ("make_shape", "function"),
    [
        (lambda x: Gaussian(x, 1461, compute_width(x)), lambda x: ss.norm.pdf(compute_t(x))),
        (
            lambda x: Gaussian(x, 1461, 0.01 * stats.sqrt(x)),
            lambda x: ss.norm.pdf((x - 1461) / (0.01 * np.sqrt(x))),
        ),
        (
            lambda x: Gaussian(x, 1461 + 0.3 * stats.log(x / 1461), 0.05),
            lambda x: ss.norm.pdf(x, 1461 + 0.3 * np.log(x / 1461), 0.05),
        ),
        (
            lambda x: stats.CrystalBall(x, 1461, compute_width(x), 1.5, 4),
            lambda x: reference.crystal_ball(x, 1461, compute_width(x), 1.5, 4),
        ),
        (
            lambda x: stats.BifurcatedGaussian(x, 1461, compute_width(x), 0.1),
            lambda x: np.exp(-0.5 * np.where(x < 1461, compute_t(x), (x - 1461) / 0.1) ** 2),
        ),
        (
            lambda x: stats.StudentT(x, 1461, compute_width(x), 50),
            lambda x: ss.t.pdf(compute_t(x), 50),
        ),
        (
            lambda x: stats.RelativisticBreitWigner(x, 1461, 1e-5 * x),
            lambda x: reference.relativistic_breit_wigner(x, 1461, 1e-5 * x),
        ),
        (
            lambda x: stats.Exponential(x, 2922 - x),
            lambda x: np.exp(-((x - 1461) ** 2)),
        ),
        (
            lambda x: stats.ExponentialPolynomial(x, [2922, -1]),
            lambda x: np.exp(-((x - 1461) ** 2)),
        ),
        (
            lambda x: stats.Gamma(x, 2 + x / 3000, 300 + 0.1 * x),
            lambda x: x ** (1 + x / 3000) * np.exp(-x / (300 + 0.1 * x)),
        ),
    ],
)
def test_argument_depends_on_modelled_observable(make_shape, function, device):
    points = np.array([1460.9, 1461.0, 1461.05])
    tail_start = (1461 - 1.5 * 0.2) / (1 + 1.5 * 3e-4)
    norm = reference.integrate(function, 1, 4000, [1400, tail_start, 1461, 1500])
    density = make_shape(Observable("x", 1, 4000)).density({"x": points}, device=device)
    np.testing.assert_allclose(density, function(points) / norm, rtol=1e-8)


def test_fit_with_width_proportional_to_observable(device):
    x = Observable("x", 0, 5000)
    model = Gaussian(x, Parameter("mean", 2614.3, 2600, 2630), Parameter("k", 3e-4, 1e-5, 1) * x)
    events = np.random.default_rng(4).normal(2614.5, 0.7, 3000)
    result = stats.fit(model, {"x": events}, device=device)
    assert result.valid
    assert result.values["mean"] == pytest.approx(events.mean(), abs=2e-3)
    assert result.errors["mean"] == pytest.approx(events.std() / np.sqrt(3000), rel=1e-2)


def test_peaks_and_ridges_in_two_observables():
    x, y = Observable("x", 0, 10), Observable("y", 0, 10)
    corner = {"x": [0.5], "y": [9.5]}
    spot = stats.exp(-(x * x + y * y + x * y - 10 * x - 11 * y + 37) / 1e-5)
    area = 2 * np.pi * 1e-5 / np.sqrt(3)
    assert Formula([x, y], 0.01 + spot / area).density(corner)[0] == pytest.approx(0.005, rel=1e-7)
    ring = stats.exp(-0.5 * ((stats.sqrt((x - 6) ** 2 + (y - 4) ** 2) - 2) / 1e-3) ** 2)
    area = 4 * np.pi * SQRT_TWO_PI * 1e-3
    assert Formula([x, y], 0.01 + ring / area).density(corner)[0] == pytest.approx(0.005, rel=1e-7)


def test_marginal_of_narrow_conditional_shape():
    x, y = Observable("x", 1, 3), Observable("y", 0, 10)
    model = stats.Product([Gaussian(y, x * x, 1e-5), stats.Uniform(x)])
    points = np.array([1.7, 4.4, 8.3])
    np.testing.assert_allclose(model.density({"y": points}), 0.25 / np.sqrt(points), rtol=1e-8)
    assert model.integral({"y": (4.4, 4.41)}) == pytest.approx((4.41**0.5 - 4.4**0.5) / 2, rel=1e-7)


@pytest.mark.parametrize("is_conditional", [False, True])
def test_fit_with_missed_peak_is_not_valid(is_conditional, device):
    """A high power of a polynomial has a peak that breakpoint detection cannot find."""
    x, scale = Observable("x", 0, 10), Observable("scale", 0.9, 1.1)
    peak = 1 - (x * x - 7.4 * x + 13.69) / 50
    for _ in range(24):
        peak = peak * peak
    width = np.sqrt(25 / 2**24)
    height = Parameter("height", 500, 0, 1e4)
    model = Formula(x, (scale if is_conditional else 1) + height * peak)
    rng = np.random.default_rng(6)
    events = np.concatenate([rng.uniform(0, 10, 900), rng.normal(3.7, width, 100)])
    result = stats.fit(model, {"x": events, "scale": np.ones(1000)}, device=device)
    assert not result.valid
    assert "numerical integral" in result.problem


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_integrable_singularity_passes_check(is_mirrored, device):
    x, power = Observable("x", 0, 10), Parameter("power", -0.1, -0.6, 1)
    distances = 10 * np.random.default_rng(7).power(0.7, 500)
    model = Formula(x, (10 - x if is_mirrored else x) ** power)
    result = stats.fit(model, {"x": 10 - distances if is_mirrored else distances}, device=device)
    assert result.valid
    assert result.values["power"] == pytest.approx(-1 / np.log(distances / 10).mean() - 1, abs=1e-4)
