"""The pulls and error bars in the plot of a fit, and its blinding."""

import numpy as np
import pytest
import scipy.stats as ss

from femtobarn import plots, stats
from femtobarn.stats import Exponential, Gaussian, Histogram, Observable, Parameter, Sum

X, Y = Observable("x", 0, 8), Observable("y", -3, 3)
EDGES = np.linspace(0, 8, 41)
MEAN = Parameter("mean", 4, 1, 7)
DECAY = Exponential(X, Parameter("slope", -0.6, -9, 9))


def get_drawn_pulls(figure):
    return figure.axes[1].containers[0].datavalues


def compute_pulls(result, bins=None):
    """Return the pulls of the plot, without the cost of drawing it."""
    return stats.project(result, bins=bins).pulls


def draw_weighted_decays(kind, rng):
    x = ss.truncexpon.rvs(8 / 1.6, scale=1.6, size=rng.poisson(5000), random_state=rng)
    if kind == "efficiency":
        efficiency = 1 - 0.11 * x
        is_detected = rng.random(len(x)) < efficiency
        return x[is_detected], 1 / efficiency[is_detected]
    if kind == "subtracted":
        sizes = rng.poisson(2000, 2)
        return np.r_[x, rng.uniform(0, 8, sizes.sum())], np.repeat([1, 1, -1], [len(x), *sizes])
    return x, rng.exponential(1, len(x)) if kind == "exponential" else rng.normal(1, 1.5, len(x))


@pytest.mark.parametrize("is_binned", [False, True])
@pytest.mark.parametrize("kind", ["efficiency", "subtracted", "exponential", "normal"])
def test_weighted_pulls_have_unit_width(kind, is_binned):
    rng, pulls = np.random.default_rng(1), []
    for _ in range(60):
        x, weights = draw_weighted_decays(kind, rng)
        weights = weights * 10 ** rng.uniform(-4, 4)
        if is_binned:
            counts, variances = (np.histogram(x, EDGES, weights=weights**k)[0] for k in (1, 2))
            result = stats.fit(DECAY, Histogram(counts, {"x": EDGES}, variances))
        else:
            result = stats.fit(DECAY, {"x": x}, weights=weights)
        pulls.append(compute_pulls(result, None if is_binned else 40))
    assert np.std(pulls) == pytest.approx(np.sqrt(38 / 40), abs=0.06)
    assert np.abs(pulls).max() < 5
    figure = plots.fit(result, bins=None if is_binned else 40)
    assert get_drawn_pulls(figure) == pytest.approx(pulls[-1])


def test_chi_square_pulls_use_measurement_errors():
    rng = np.random.default_rng(6)
    errors = rng.uniform(0.5, 2, 40)
    points = rng.normal(10, errors)
    model = Sum([stats.Uniform(X)], yields=[Parameter("n", 300, 0)])
    result = stats.fit(model, Histogram(points, {"x": EDGES}, errors**2), statistic="chi_square")
    expected = (points - np.average(points, weights=errors**-2)) / errors
    assert get_drawn_pulls(plots.fit(result)) == pytest.approx(expected, abs=1e-4)


def test_pulls_have_unit_width_when_condition_predicts_bin():
    rng, pulls = np.random.default_rng(2), []
    for _ in range(12):
        y = rng.uniform(-3, 3, 20_000)
        result = stats.fit(Gaussian(X, MEAN + Y, 0.05), {"x": rng.normal(4 + y, 0.05), "y": y})
        pulls.append(compute_pulls(result, 40)[6:-6])
    assert np.std(pulls) == pytest.approx(1, abs=0.15)


def test_peak_narrower_than_curve_grid_has_zero_pull():
    yields = [Parameter("signal", 400, 0), Parameter("background", 3000, 0)]
    model = Sum([Gaussian(X, 3.1234, 1e-4), stats.Uniform(X)], yields=yields)
    counts = np.full(40, 100)
    counts[15] += 500
    figure = plots.fit(stats.fit(model, Histogram(counts, {"x": EDGES})))
    assert get_drawn_pulls(figure) == pytest.approx(0, abs=1e-3)


def test_error_bars_are_central_poisson_intervals():
    counts = np.array([0, 1, 2, 7, 60, 999, 10_001, 250_000])
    figure = plots.fit(stats.fit(DECAY, Histogram(counts, {"x": np.arange(9.0)})))
    lower, upper = np.array(figure.axes[0].collections[-1].get_segments())[:, :, 1].T
    assert lower[0] == 0
    assert ss.poisson.sf(counts - 1, lower)[1:] == pytest.approx(ss.norm.sf(1), rel=1e-5)
    assert ss.poisson.cdf(counts, upper) == pytest.approx(ss.norm.sf(1), rel=1e-5)


def assert_only_pulls_are_drawn(figure):
    main_axes = figure.axes[0]
    assert not [
        *main_axes.lines,
        *main_axes.collections,
        *main_axes.patches,
        *main_axes.get_yticks(),
    ]
    assert np.abs(get_drawn_pulls(figure)).max() < 4


def test_blinded_position_or_yield_hides_all_but_pulls():
    rng = np.random.default_rng(3)
    peak, flat = rng.normal(4, 0.3, 300), rng.uniform(0, 8, 900)
    signal, background = Parameter("signal", 250, 0), Parameter("background", 800, 0)
    blinded_signal = signal.blinded("phrase", 50)
    for mean, signal_yield in ((MEAN.blinded("phrase", 0.2), signal), (MEAN, blinded_signal)):
        model = Sum([Gaussian(X, mean, 0.3), stats.Uniform(X)], yields=[signal_yield, background])
        assert_only_pulls_are_drawn(plots.fit(stats.fit(model, {"x": np.r_[peak, flat]})))
    data, *templates = (
        Histogram(np.histogram(x, EDGES)[0], {"x": EDGES}) for x in (np.r_[peak, flat], peak, flat)
    )
    result = stats.fit(list(zip(templates, (blinded_signal, background), strict=True)), data)
    assert_only_pulls_are_drawn(plots.fit(result))


def test_curves_independent_of_blinded_parameter_are_drawn():
    rng = np.random.default_rng(4)
    asymmetry = Parameter("asymmetry", 0, -1, 1).blinded("phrase", 0.1)
    total = Parameter("n", 900, 0)
    shapes = {
        charge: Sum([Gaussian(X, MEAN, 0.5)], yields=[total * (1 + charge * asymmetry) / 2])
        for charge in (-1, 1)
    }
    data = {"x": rng.normal(4, 0.5, 1000), "charge": rng.choice([-1, 1], 1000, p=[0.4, 0.6])}
    result = stats.fit(stats.Simultaneous("charge", shapes), data)
    _, curve = plots.fit(result, bins=8).axes[0].lines
    expected = 1000 * ss.norm.pdf(curve.get_xdata(), data["x"].mean(), 0.5)
    assert curve.get_ydata() == pytest.approx(expected, abs=0.01)
    assert_only_pulls_are_drawn(plots.fit(result, category=1))


@pytest.mark.parametrize("is_binned", [False, True])
def test_outputs_are_independent_of_events_in_blind_window(is_binned):
    def list_outputs(x):
        data = Histogram(np.histogram(x, EDGES)[0], {"x": EDGES}) if is_binned else {"x": x}
        result = stats.fit(DECAY, data, ranges={"x": [(0, 3), (5, 8)]})
        main_axes, pull_axes = plots.fit(result).axes
        curves = [line.get_xydata() for line in main_axes.lines]
        return [
            *curves,
            main_axes.get_ylim(),
            pull_axes.containers[0].datavalues,
            result.goodness_of_fit(),
        ]

    rng = np.random.default_rng(5)
    background = rng.exponential(1.6, 2000)
    with_signal = np.r_[background, rng.uniform(3.1, 4.9, 50_000)]
    np.testing.assert_equal(list_outputs(with_signal), list_outputs(background))
