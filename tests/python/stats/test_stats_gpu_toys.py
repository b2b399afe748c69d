"""Toys and `fit_many` give the same results on a GPU as on the CPU, for every kind of model."""

import numpy as np
import pytest
from scipy import optimize

import femtobarn
from femtobarn import stats
from femtobarn.stats import Exponential, Gaussian, Observable, Parameter, Sum

pytestmark = pytest.mark.usefixtures("gpu")

x = Observable("x", 0, 10)
error = Observable("error", 0.2, 0.6)
mean, width = Parameter("mean", 5, 3, 7), Parameter("width", 0.8, 0.05, 3)
scale, slope = Parameter("scale", 1, 0.2, 3), Parameter("slope", -0.2, -2, 2)
fraction = Parameter("fraction", 0.7, 0, 1)
ERRORS = {"error": np.linspace(0.2, 0.6, 101)}


def add_background(signal):
    return Sum([signal, Exponential(x, slope)], fractions=[fraction])


def make_category(index, signal):
    yields = [Parameter(f"signal{index}", 400, 0, 5000), Parameter(f"rest{index}", 300, 0, 5000)]
    return Sum([signal, Exponential(x, slope)], yields=yields)


def make_categories(count):
    shapes = {k: make_category(k, Gaussian(x, mean, width)) for k in range(count)}
    return stats.Simultaneous("category", shapes)


PEAK = add_background(Gaussian(x, mean, width))
VOIGTIAN = add_background(stats.Voigtian(x, mean, width, 0.3))
LINE = stats.BreitWigner(x, mean, width)
EDGES = np.linspace(0, 10, 11)
SIMULTANEOUS = stats.Simultaneous(
    "category",
    {
        0: make_category(0, Gaussian(x, mean, width)),
        3: make_category(3, stats.Voigtian(x, mean, 0.4, width)),
    },
)
# The model, and the options of its toys.
MODELS = {
    "integral": (VOIGTIAN, {"n_events": 800}),
    "large": (PEAK, {"n_events": 40_000}),
    "table": (
        add_background(
            stats.Convolution(LINE, stats.CrystalBall(x, 0, 0.3, 1.5, 3), support=(-5, 15))
        ),
        {"n_events": 800},
    ),
    "constant_table": (
        add_background(stats.InterpolatedHistogram(x, EDGES, [1, 2, 5, 9, 20, 9, 5, 2, 1, 1])),
        {"n_events": 800},
    ),
    "constant_integral": (add_background(stats.Voigtian(x, 5, 0.5, 0.3)), {"n_events": 800}),
    "bin_contents": (
        stats.HistogramShape(x, [0, 2, 5, 10], [1, scale, width]),
        {"n_events": 800},
    ),
    "search": (
        stats.Formula(x, stats.exp(-((x * x - mean * mean) ** 2) / (50 * width)) + 0.1),
        {"n_events": 800},
    ),
    "conditional": (
        add_background(stats.Voigtian(x, mean, 0.5, scale * error)),
        {"n_events": 800, "conditions": ERRORS},
    ),
    "simultaneous": (SIMULTANEOUS, {}),
    "17_parameters": (make_categories(7), {}),
    "25_parameters": (make_categories(11), {}),
    "constrained": (
        VOIGTIAN,
        {"n_events": 800, "constraints": [stats.Constraint(width, 0.8, 0.05)]},
    ),
    "sidebands": (PEAK, {"n_events": 800, "ranges": {"x": [(0, 4.5), (5, 10)]}}),
    "at_limit": (VOIGTIAN, {"n_events": 100, "truth": {"fraction": 0.97}}),
}


def assert_same_study(actual, expected):
    assert actual.device.startswith("cuda")
    assert expected.valid.mean() > 0.7
    for field in ("valid", "at_limit", "events"):
        np.testing.assert_array_equal(getattr(actual, field), getattr(expected, field))
    valid = expected.valid
    np.testing.assert_allclose(actual.nll[valid], expected.nll[valid], rtol=0, atol=1e-3)
    for name, errors in expected.errors.items():
        pulls = (actual.values[name] - expected.values[name])[valid] / errors[valid]
        np.testing.assert_allclose(pulls, 0, atol=0.01)
        np.testing.assert_allclose(actual.errors[name][valid], errors[valid], rtol=0.01)


def compare_devices(function, *arguments, **options):
    study = function(*arguments, **options, device="cuda")
    assert_same_study(study, function(*arguments, **options, device="cpu"))
    return study


@pytest.mark.parametrize("name", MODELS)
def test_toys_of_a_shape_match_the_cpu(name):
    model, options = MODELS[name]
    study = compare_devices(stats.toys, model, n_toys=40, seed=1, **options)
    shard = stats.toys(model, n_toys=3, first_toy=17, seed=1, device="cuda", **options)
    np.testing.assert_array_equal(shard.nll, study.nll[17:20])


def make_likelihood(kind):
    events = VOIGTIAN.generate(2000, seed=2)
    edges = np.linspace(0, 10, 41)
    counts = np.histogram(events["x"], edges)[0]
    if kind == "binned":
        return stats.Likelihood(VOIGTIAN, stats.Histogram(counts, {"x": edges}))
    if kind == "variances":
        return stats.Likelihood(PEAK, stats.Histogram(counts, {"x": edges}, variances=2.0 * counts))
    if kind == "sum":
        binned = stats.Likelihood(PEAK, stats.Histogram(counts, {"x": edges}))
        return stats.Likelihood(VOIGTIAN, events) + binned
    model, options = MODELS[kind]
    conditions = options.get("conditions")
    data = model.generate(options.get("n_events"), seed=2, conditions=conditions)
    return stats.Likelihood(model, data, constraints=options.get("constraints", ()))


@pytest.mark.parametrize(
    "kind", ["constrained", "simultaneous", "conditional", "binned", "variances", "sum"]
)
def test_toys_of_a_likelihood_match_the_cpu(kind):
    compare_devices(stats.toys, make_likelihood(kind), n_toys=40, seed=3)


def test_hypothesis_toys_match_the_cpu():
    signal = Parameter("signal", 20, 0, 200)
    shapes = [stats.Voigtian(x, 5, 0.3, 0.3), Exponential(x, slope)]
    model = Sum(shapes, yields=[signal, Parameter("rest", 300, 0, 2000)])
    result = stats.fit(model, model.generate(values={"signal": 5}, seed=4))
    tests = [
        stats.compute_cls(result, "signal", 25, n_toys=300, seed=5, device=device)
        for device in ("cuda", "cpu")
    ]
    for field in ("signal_statistics", "background_statistics"):
        np.testing.assert_allclose(getattr(tests[0], field), getattr(tests[1], field), atol=1e-3)


@pytest.mark.parametrize("name", ["integral", "table", "simultaneous"])
def test_weighted_fit_many_matches_the_cpu(name):
    model = MODELS[name][0]
    sizes = [900, 0, 300, 20_000, 700]
    events = model.generate(sum(sizes), seed=6)
    events["x"] = events["x"].astype(np.float32)
    events["x"][::50] = 11  # out of range
    weights = np.random.default_rng(6).uniform(-0.02, 0.2, sum(sizes))
    compare_devices(stats.fit_many, model, events, np.cumsum([0, *sizes]), weights=weights)


def test_weighted_errors_are_sandwich_errors():
    random = np.random.default_rng(7)
    values, weights = random.exponential(1, (5, 500)) % 10, random.uniform(-0.3, 3, (5, 500))
    model = Exponential(x, Parameter("slope", -1.2, -3, -0.1))
    offsets = np.arange(6) * 500
    study = stats.fit_many(
        model, {"x": values.ravel()}, offsets, weights=weights.ravel(), device="cuda"
    )

    def compute_mean(slope):
        return 10 / (1 - np.exp(-10 * slope)) - 1 / slope

    for k, (rows, w) in enumerate(zip(values, weights, strict=True)):
        average = np.average(rows, weights=w)
        expected = optimize.brentq(lambda s, a=average: compute_mean(s) - a, -3, -0.1)
        variance = (compute_mean(expected + 1e-5) - compute_mean(expected - 1e-5)) / 2e-5
        expected_error = np.linalg.norm(w * (rows - average)) / (w.sum() * variance)
        assert study.values["slope"][k] == pytest.approx(expected, abs=1e-3 * expected_error)
        assert study.errors["slope"][k] == pytest.approx(expected_error, rel=2e-3)


def test_nan_in_a_later_data_set_names_its_row():
    events = PEAK.generate(3000, seed=8)
    events["x"][2345] = np.nan
    with pytest.raises(femtobarn.ArgumentError, match="'x' is NaN at index 2345"):
        stats.fit_many(PEAK, events, np.arange(4) * 1000, device="cuda")


def test_per_event_convolution_matches_the_cpu():
    resolution = stats.CrystalBall(x, 0, scale * error, 1.5, 3)
    model = stats.Convolution(stats.BreitWigner(x, mean, 0.5), resolution, support=(-5, 15))
    events = MODELS["conditional"][0].generate(600, {"fraction": 1}, conditions=ERRORS, seed=9)
    compare_devices(stats.fit_many, model, events, np.arange(4) * 200)
