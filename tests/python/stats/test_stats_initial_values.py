"""`find_peaks` and `estimate_start` recover the values with which NumPy and SciPy drew the data."""

import math

import numpy as np
import pytest
from scipy import stats as scipy_stats

import femtobarn
from femtobarn import stats
from femtobarn.stats import Parameter

X = stats.Observable("x", 0, 100)
Y = stats.Observable("y", 0, 10)


def draw_spectrum(seed, *lines, background_count=8000):
    """Return Gaussian `lines` (mean, sigma, count) on an exponential with the slope -1/40."""
    random = np.random.default_rng(seed)
    background = scipy_stats.truncexpon(2.5, scale=40).rvs(background_count, random)
    return np.concatenate([*(random.normal(*line) for line in lines), background])


def make_yields(*names):
    return [Parameter(name, 1, 0, 1e9) for name in names]


def make_peak_model(mean=None, sigma=None, suffix=""):
    """Return a Gaussian on an exponential, with starts that are far from every test's data."""
    mean = Parameter("mean", 3, 0, 100) if mean is None else mean
    sigma = Parameter("sigma", 20, 0.01, 50) if sigma is None else sigma
    shapes = [stats.Gaussian(X, mean, sigma), stats.Exponential(X, Parameter(f"slope{suffix}", 0))]
    return stats.Sum(shapes, yields=make_yields(f"signal{suffix}", f"background{suffix}"))


def assert_close(values, relative_tolerance=0.2, **expected):
    actual = {name: values[name] for name in expected}
    assert actual == pytest.approx(expected, rel=relative_tolerance)


def test_find_peaks_measures_each_line():
    lines = [(20, 0.3, 300), (55, 2, 1500), (80, 0.05, 60)]
    peaks = stats.find_peaks({"x": draw_spectrum(1, *lines)}, X)
    assert len(peaks) == len(lines)
    for peak, (mean, sigma, count) in zip(peaks, lines, strict=True):
        assert peak.position == pytest.approx(mean, abs=0.5 * sigma)
        assert (peak.sigma, peak.event_count) == pytest.approx((sigma, count), rel=0.3)
        assert peak.width == pytest.approx(2.3548 * peak.sigma, rel=1e-4)


def test_significance_matches_the_expected_likelihood_ratio():
    grid, step = np.linspace(0, 100, 10_001, retstep=True)
    background = 8000 * scipy_stats.truncexpon(2.5, scale=40).pdf(grid)
    signal = 500 * scipy_stats.norm(50, 0.5).pdf(grid)
    expected = math.sqrt(
        2 * step * np.sum((signal + background) * np.log1p(signal / background) - signal)
    )
    (peak,) = stats.find_peaks(draw_spectrum(2, (50, 0.5, 500)), X)
    assert peak.significance == pytest.approx(expected, abs=2.5)


@pytest.mark.parametrize(
    ("distribution", "lower"),
    [
        (scipy_stats.uniform(0, 100), 0),
        (scipy_stats.expon(scale=5), 0),
        (scipy_stats.halfnorm(scale=30), 0),
        (scipy_stats.pareto(1.5), 1),
    ],
    ids=["flat", "steep", "half Gaussian", "power law"],
)
def test_smooth_background_has_no_peaks(distribution, lower):
    values = distribution.rvs(5000, np.random.default_rng(3))
    assert stats.find_peaks(values, stats.Observable("x", lower, 100)) == []


@pytest.mark.parametrize(
    ("distribution", "width"),
    [(scipy_stats.norm(40, 8), 8 * 2.355), (scipy_stats.cauchy(40, 1.5), 3)],
    ids=["Gaussian", "Breit-Wigner"],
)
def test_peak_without_background_is_reported_once(distribution, width):
    (peak,) = stats.find_peaks(distribution.rvs(4000, np.random.default_rng(4)), X)
    assert peak.position == pytest.approx(40, abs=0.1 * width)
    assert (peak.width, peak.event_count) == pytest.approx((width, 4000), rel=0.15)


@pytest.mark.parametrize(
    ("distribution_name", "gaussian_count"), [("moyal", 0), ("landau", 0), ("landau", 3000)]
)
def test_skewed_peak_without_background_is_reported_once(distribution_name, gaussian_count):
    random = np.random.default_rng(38)
    if distribution_name == "moyal":
        values, mode = scipy_stats.moyal(40, 3).rvs(4000, random), 40
    else:
        values, mode = scipy_stats.levy_stable(1, 1, 40, 4).rvs(4000, random), 41.8
    peaks = stats.find_peaks(np.r_[values, random.normal(8, 1, gaussian_count)], X)
    expected = [8, mode] if gaussian_count else [mode]
    assert [peak.position for peak in peaks] == pytest.approx(expected, abs=1.5)


def test_line_on_the_tail_of_a_broad_peak_keeps_its_own_events():
    random = np.random.default_rng(5)
    _, line = stats.find_peaks(np.r_[random.gamma(3, 12, 30_000), random.normal(60, 1, 400)], X)
    assert (line.sigma, line.event_count) == pytest.approx((1, 400), rel=0.3)


def test_significance_is_finite_without_background():
    random = np.random.default_rng(1)
    peaks = stats.find_peaks(np.r_[random.normal(8, 1, 3000), random.normal(40, 4, 4000)], X)
    assert [peak.position for peak in peaks] == pytest.approx([8, 40], abs=0.3)
    assert all(30 < peak.significance < 200 for peak in peaks)


def test_observable_name_is_rejected_with_the_remedy():
    with pytest.raises(femtobarn.ArgumentError, match=r"Observable\(name, lower, upper\)"):
        stats.find_peaks({"x": [1.0]}, "x")


@pytest.mark.parametrize("is_histogram", [False, True])
def test_width_excludes_rounding_and_single_channel_is_no_peak(is_histogram):
    values = np.r_[np.round(draw_spectrum(5, (60.3, 0.8, 20_000))), np.full(400, 20)]
    edges = np.arange(0.5, 100)
    data = stats.Histogram(np.histogram(values, edges)[0], {"x": edges}) if is_histogram else values
    (peak,) = stats.find_peaks(data, stats.Observable("x", 0.5, 99.5))
    assert (peak.position, peak.sigma) == pytest.approx((60.3, 0.8), abs=0.03)


def test_coarse_bins_are_no_peaks():
    edges = np.linspace(0, 100, 21)
    counts = np.random.default_rng(33).poisson(2e6 * np.diff(scipy_stats.expon(0, 15).cdf(edges)))
    assert stats.find_peaks(stats.Histogram(counts, {"x": edges}), X) == []


def test_cut_inside_the_range_is_no_peak():
    assert stats.find_peaks(np.random.default_rng(34).uniform(20, 60, 3000), X) == []


def test_find_peaks_applies_weights_and_ranges():
    values = np.r_[
        draw_spectrum(6, (30, 1, 900), (70, 1, 600)),
        draw_spectrum(7, (30, 1, 900), background_count=0),
    ]
    weights = np.r_[np.full(len(values) - 900, 0.01), np.full(900, -0.01)]
    (peak,) = stats.find_peaks({"x": values, "w": weights}, X, weights="w")
    assert (peak.position, peak.event_count) == pytest.approx((70, 6), rel=0.1)
    (peak,) = stats.find_peaks(values, X, ranges={"x": [(0, 60), (80, 100)]})
    assert peak.position == pytest.approx(30, abs=0.2)


def test_find_peaks_sums_over_other_axes():
    values = draw_spectrum(8, (45, 2, 900))
    counts, y_edges, x_edges = np.histogram2d(values % 1, values, [3, 100], [(0, 1), (0, 100)])
    (peak,) = stats.find_peaks(stats.Histogram(counts, {"y": y_edges, "x": x_edges}), X)
    assert (peak.position, peak.event_count) == pytest.approx((45, 900), rel=0.1)


@pytest.mark.parametrize("values", [[], [5.0], [5.0] * 100, [200.0]], ids=len)
def test_degenerate_data_have_no_peaks_and_starts_within_limits(values):
    if values == [200.0]:
        with pytest.raises(femtobarn.ArgumentError, match=r"no events in range.*'x'.*\[0, 100\]"):
            stats.find_peaks(np.array(values), X)
    else:
        assert stats.find_peaks(np.array(values), X) == []
    model = make_peak_model()
    start = stats.estimate_start(model, {"x": np.array(values)})
    assert all(p.lower <= start[p.name] <= p.upper for p in model.parameters)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"y": [1.0]}, {}, "'x'"),
        ([1.0, math.nan], {}, "NaN"),
        ([1.0], {"weights": [1.0, 2.0]}, "weights"),
        ([1.0], {"min_significance": math.nan}, "min_significance"),
        ([1.0], {"max_peaks": 0}, "max_peaks is 0"),
    ],
)
def test_find_peaks_rejects_invalid_arguments(data, options, message):
    with pytest.raises(femtobarn.ArgumentError, match=message):
        stats.find_peaks(data, X, **options)


@pytest.mark.parametrize("data_kind", ["events", "weights", "histogram", "sidebands"])
def test_start_leads_the_fit_to_a_narrow_peak(data_kind):
    values, options, scale = draw_spectrum(9, (72, 0.4, 200)), {}, 1
    data = {"x": values}
    if data_kind == "weights":
        scale = 1e-3
        options = {"weights": np.random.default_rng(10).normal(scale, 0.6 * scale, len(values))}
    elif data_kind == "histogram":
        counts, edges = np.histogram(values, 400, (0, 100))
        data = stats.Histogram(counts, {"x": edges})
    elif data_kind == "sidebands":
        options = {"ranges": {"x": [(5, 30), (50, 95)]}}
    model = make_peak_model()
    start = stats.estimate_start(model, data, **options)
    assert list(start) == [parameter.name for parameter in model.parameters]
    assert_close(start, mean=72, sigma=0.4, slope=-1 / 40, signal=200 * scale)
    result = stats.fit(model, data, start=start, retries=0, **options)
    assert result.valid
    assert result.values["mean"] == pytest.approx(72, abs=0.15)


@pytest.mark.parametrize(
    "make_shape",
    [
        lambda mean, width: stats.BifurcatedGaussian(X, mean, width, Parameter("right", 9)),
        lambda mean, width: stats.CrystalBall(X, mean, width, Parameter("alpha", -2, -5, -0.1), 3),
        lambda mean, width: stats.JohnsonSU(X, mean, width, 0, Parameter("delta", 1, 0.3, 3)),
        lambda mean, width: stats.Novosibirsk(X, mean, width, Parameter("tail", 0.1, -1, 1)),
        lambda mean, width: stats.StudentT(X, mean, width, Parameter("nu", 5, 1, 50)),
        lambda mean, width: stats.Landau(X, mean, width),
        lambda mean, width: stats.TwoBodyBreitWigner(X, mean, width, 0.1, 0.1),
        lambda mean, width: stats.ExponentialGaussian(
            X, mean, width, Parameter("rate", 50, 0.1, 99)
        ),
        lambda mean, width: stats.Convolution(
            stats.BreitWigner(X, mean, 0.2), stats.Gaussian(X, 0, width)
        ),
    ],
    ids=lambda make_shape: make_shape(3, 1).kind,
)
def test_each_peak_shape_is_placed(make_shape):
    peak = make_shape(Parameter("mean", 3, 1, 100), Parameter("width", 20))
    model = stats.Sum(
        [peak, stats.Exponential(X, Parameter("slope", 0))], fractions=[Parameter("f", 0.9, 0, 1)]
    )
    data = {"x": draw_spectrum(11, (64, 0.5, 300), background_count=2000)}
    assert stats.estimate_start(model, data)["mean"] == pytest.approx(64, abs=0.6)


@pytest.mark.parametrize("is_extended", [False, True])
def test_start_finds_a_deficit_if_the_weight_may_be_negative(is_extended):
    values = draw_spectrum(36, background_count=20_000)
    removal_probability = 0.6 * np.exp(-(((values - 40) / 2) ** 2) / 2)
    is_kept = np.random.default_rng(37).random(len(values)) > removal_probability
    expected, shapes = -np.count_nonzero(~is_kept), make_peak_model().components
    if is_extended:
        model = stats.Sum(shapes, yields=[Parameter("signal", 1), *make_yields("background")])
    else:
        model = stats.Sum(shapes, fractions=[Parameter("signal", 0.1, -1, 1)])
        expected /= np.count_nonzero(is_kept)
    start = stats.estimate_start(model, {"x": values[is_kept]})
    assert start["mean"] == pytest.approx(40, abs=0.5)
    assert_close(start, sigma=2, signal=expected)


def test_limits_select_the_peak_and_fixed_values_stay():
    data = {"x": draw_spectrum(12, (20, 1, 3000), (70, 1, 300))}
    model = make_peak_model(Parameter("mean", 51, 50, 90), Parameter("sigma", 1.1, fixed=True))
    start = stats.estimate_start(model, data)
    assert (start["mean"], start["sigma"]) == (pytest.approx(70, abs=0.4), 1.1)
    start = stats.estimate_start(make_peak_model(sigma=Parameter("sigma", 9, 3, 10)), data)
    assert start["sigma"] == pytest.approx(3)


def test_peaks_are_assigned_in_the_order_of_their_starts():
    shapes = [
        stats.Gaussian(X, Parameter("high", 52, 10, 90), Parameter("sigma_high", 5)),
        stats.Gaussian(X, Parameter("low", 50, 10, 90), Parameter("sigma_low", 5)),
        stats.Exponential(X, Parameter("slope", 0)),
    ]
    model = stats.Sum(shapes, fractions=[Parameter(name, 0.3, 0, 1) for name in ("f", "g")])
    start = stats.estimate_start(model, {"x": draw_spectrum(13, (25, 1, 1500), (80, 2, 500))})
    assert_close(start, 0.1, low=25, high=80, sigma_low=1, sigma_high=2, f=0.05, g=0.15)


def test_linked_peaks_are_placed_together():
    mean, sigma = Parameter("mean", 3, 0, 100), Parameter("sigma", 9, 0.01, 20)
    shapes = [stats.Gaussian(X, mean + shift, sigma) for shift in (0, 12, 19)]
    model = stats.Sum(
        [*shapes, stats.Exponential(X, Parameter("slope", 0))], yields=make_yields(*"abcd")
    )
    data = {"x": draw_spectrum(14, (40, 0.5, 40), (52, 0.5, 2000), (59, 0.5, 400))}
    assert_close(stats.estimate_start(model, data), 0.1, mean=40, sigma=0.5, b=2000, c=400)


def test_formulas_are_solved_for_their_parameters():
    scale, log_sigma = Parameter("scale", 1, 0, 2), Parameter("log_sigma", 3)
    mean, sigma = 50 * scale, stats.exp(log_sigma)
    total, fraction = Parameter("total", 1, 0, 1e9), Parameter("fraction", 0.5, 0, 1)
    core_and_tail = [
        stats.Gaussian(X, mean, sigma),
        stats.Gaussian(X, mean, sigma * Parameter("ratio", 1.2, 1, 10)),
    ]
    signal = stats.Sum(core_and_tail, fractions=[Parameter("core", 0.5, 0, 1)])
    background = stats.Exponential(X, -1 / Parameter("tau", 1, 0.1, 1000))
    model = stats.Sum([signal, background], yields=[total * fraction, total * (1 - fraction)])
    start = stats.estimate_start(model, {"x": draw_spectrum(15, (65, 0.4, 2500), (65, 1.6, 1500))})
    assert_close(start, 0.01, scale=1.3, total=12_000)
    assert_close(start, log_sigma=math.log(0.4), ratio=4, core=0.625, tau=40, fraction=1 / 3)


def test_simultaneous_model_takes_shared_parameters_from_the_strong_category():
    mean, sigma = Parameter("mean", 3, 0, 100), Parameter("sigma", 9, 0.01, 20)
    categories = ("weak", "strong", "empty")
    model = stats.Simultaneous(
        "sample", {name: make_peak_model(mean, sigma, f"_{name}") for name in categories}
    )
    weak, strong = draw_spectrum(16, (62, 0.7, 15)), draw_spectrum(17, (62, 0.7, 900))
    data = {"x": np.r_[weak, strong], "sample": ["weak"] * len(weak) + ["strong"] * len(strong)}
    start = stats.estimate_start(model, data)
    assert_close(start, 0.1, mean=62, sigma=0.7, signal_strong=900, background_weak=8000)
    assert start["signal_weak"] < 60
    assert start["slope_empty"] == 0


def test_yields_that_categories_share_are_solved_together():
    total, efficiency = Parameter("total", 1, 0, 1e9), Parameter("efficiency", 0.5, 0, 1)
    peak = stats.Gaussian(X, Parameter("mean", 3, 0, 100), Parameter("sigma", 9, 0.01, 20))
    flat = stats.Exponential(X, Parameter("slope", 0))
    shapes = {
        label: stats.Sum([peak, flat], yields=[total * fraction, *make_yields(f"b{label}")])
        for label, fraction in enumerate([1 - efficiency, efficiency])
    }
    failed, passed = draw_spectrum(18, (80, 1, 1000)), draw_spectrum(19, (80, 1, 9000))
    data = {"x": np.r_[failed, passed], "passed": np.repeat([0, 1], [len(failed), len(passed)])}
    start = stats.estimate_start(stats.Simultaneous("passed", shapes), data)
    assert_close(start, 0.02, total=10_000, efficiency=0.9)


def test_categories_inside_a_sum():
    peaks = {k: stats.Gaussian(X, Parameter(f"mean{k}", 3, 0, 100), 1) for k in (0, 1)}
    shapes = [stats.Simultaneous("side", peaks), stats.Exponential(X, Parameter("slope", 0))]
    model = stats.Sum(shapes, yields=make_yields("signal", "background"))
    values = np.r_[draw_spectrum(20, (30, 1, 1000)), draw_spectrum(21, (75, 1, 1000))]
    start = stats.estimate_start(model, {"x": values, "side": np.repeat([0, 1], 9000)})
    assert_close(start, 0.1, mean0=30, mean1=75, signal=2000, background=16_000)


def test_product_of_a_mass_and_a_decay_time_with_a_conditional_resolution():
    random = np.random.default_rng(22)
    time, error = stats.Observable("t", -3, 15), stats.Observable("error", 0.05, 0.5)
    errors = random.uniform(0.1, 0.3, 10_000)
    times = random.exponential(np.repeat([1.5, 0.3], [2000, 8000])) + random.normal(0, 1.3 * errors)
    data = {"x": draw_spectrum(23, (52, 0.8, 2000)), "t": times, "error": errors}
    resolution = [Parameter("scale", 5, 0.1, 10) * error]
    mass_shapes = make_peak_model().components
    shapes = [
        stats.Product([shape, stats.Decay(time, Parameter(name, 8, 0.01, 20), resolution)])
        for shape, name in zip(mass_shapes, ("tau", "tau_background"), strict=True)
    ]
    model = stats.Sum(shapes, yields=make_yields("signal", "background"))
    start = stats.estimate_start(model, data)
    assert_close(start, mean=52, sigma=0.8, signal=2000, scale=1.3, tau=1.5, tau_background=0.3)


def test_correlated_gaussian():
    points = scipy_stats.multivariate_normal([70, 4], [[4, -0.6], [-0.6, 0.25]]).rvs(3000, 24)
    arguments = [Parameter(name, 1) for name in ("mean_x", "mean_y", "sigma_x", "sigma_y")]
    model = stats.CorrelatedGaussian(X, Y, *arguments, Parameter("rho", 0, -0.99, 0.99))
    start = stats.estimate_start(model, {"x": points[:, 0], "y": points[:, 1]})
    assert_close(start, 0.06, mean_x=70, mean_y=4, sigma_x=2, sigma_y=0.5, rho=-0.6)


@pytest.mark.parametrize(
    ("shape_type", "distribution", "expected"),
    [
        (stats.LogNormal, scipy_stats.lognorm(0.3, scale=20), {"mu": math.log(20), "sigma": 0.3}),
        (stats.Gamma, scipy_stats.gamma(5, scale=3), {"shape": 5, "scale": 3}),
        (stats.Argus, scipy_stats.argus(2, scale=80), {"m0": 80, "c": -2}),
        (stats.Uniform, scipy_stats.uniform(20, 30), {"lower": 20, "upper": 50}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_background_shapes(shape_type, distribution, expected):
    model = shape_type(X, *(Parameter(name, 1 + k) for k, name in enumerate(expected)))
    data = {"x": distribution.rvs(5000, np.random.default_rng(25))}
    assert_close(stats.estimate_start(model, data), 0.1, **expected)


def test_formula_of_two_observables_keeps_its_own_start():
    background = stats.Formula([X, Y], 1 + Parameter("a", 0.001, 0, 1) * X * Y)
    signal = stats.Product([make_peak_model().components[0], stats.Uniform(Y)])
    model = stats.Sum([signal, background], yields=make_yields("signal", "background"))
    random = np.random.default_rng(26)
    values = np.r_[random.normal(33, 1, 500), random.uniform(0, 100, 2000)]
    start = stats.estimate_start(model, {"x": values, "y": random.uniform(0, 10, 2500)})
    assert (start["a"], start["mean"]) == (0.001, pytest.approx(33, abs=0.3))


def test_constrained_parameter_starts_at_its_measurement():
    sigma = Parameter("sigma", 20, 0.01, 50)
    start = stats.estimate_start(
        make_peak_model(sigma=sigma),
        {"x": draw_spectrum(27, (72, 0.5, 300))},
        constraints=[stats.Constraint(sigma, 0.55, 0.01)],
    )
    assert (start["sigma"], start["mean"]) == (0.55, pytest.approx(72, abs=0.2))


def test_template_yields():
    samples = draw_spectrum(28, (50, 5, 50_000), background_count=0), draw_spectrum(29)
    edges = np.linspace(0, 100, 21)
    signal, background, data = (
        stats.Histogram(np.histogram(values, edges)[0], {"x": edges})
        for values in (*samples, draw_spectrum(30, (50, 5, 3000)))
    )
    templates = list(zip((signal, background), make_yields("signal", "background"), strict=True))
    assert_close(stats.estimate_start(templates, data), 0.06, signal=3000, background=8000)


def test_blinded_start_has_the_offset_of_the_result():
    data = {"x": draw_spectrum(31, (72, 0.5, 600))}
    model = make_peak_model(Parameter("mean", 3, 0, 100).blinded("a phrase", 5))
    start = stats.estimate_start(model, data)
    result = stats.fit(model, data, start=start, retries=0)
    assert abs(start["mean"] - 72) > 0.3
    assert start["mean"] == pytest.approx(result.values["mean"], abs=0.01)
    assert_close(result.values, sigma=0.5, signal=600)


def test_blinded_parameter_at_a_known_value_is_omitted():
    model = make_peak_model(sigma=Parameter("sigma", 9, 3, 10).blinded("a phrase", 1))
    assert "sigma" not in stats.estimate_start(model, {"x": draw_spectrum(32, (72, 0.5, 600))})
    assert "sigma" not in stats.estimate_start(model, {"x": np.empty(0)})
