"""No output reveals a blinded value, its offset, or the event count in a blind window."""

import pickle
import re

import numpy as np
import pytest

from femtobarn import ArgumentError, stats

X = stats.Observable("x", -50, 50)
EVENTS = {"x": np.random.default_rng(3).normal(1.37, 1, 400)}
MEAN = stats.Parameter("mean", 1.25, -4, 6).blinded("secret", 2)
MODEL = stats.Gaussian(X, MEAN, 1)


def find_numbers(text):
    return np.array(re.findall(r"-?\d+\.?\d*(?:e[-+]?\d+)?", text), float)


@pytest.fixture(scope="module")
def result():
    return stats.fit(MODEL, EVENTS)


def test_start_and_limits_are_unshifted():
    assert (MEAN.start, MEAN.lower, MEAN.upper) == (1.25, -4, 6)
    assert (2 * MEAN).evaluate() == 2.5


@pytest.mark.parametrize(
    "call",
    [
        lambda result: MEAN.evaluate(result.values),
        lambda result: stats.exp(MEAN).evaluate({"mean": 0}),
        lambda result: result.likelihood.start,
        lambda result: result.likelihood.bounds,
        lambda result: result.likelihood({}),
        lambda result: pytest.importorskip("iminuit").Minuit(result.likelihood, 1.0),
        lambda result: result.scan("mean", [99]),
        lambda result: result.minos("mean", 99),
        lambda result: stats.fit(MODEL, EVENTS, start={"mean": -99}),
        lambda result: stats.fit(MODEL, EVENTS, start={"mean": 99}, minimizer="minuit"),
        lambda result: stats.fit_many(MODEL, EVENTS, [0, 400], start={"mean": 99}),
        lambda result: stats.toys(MODEL, n_toys=1, n_events=9, start={"mean": 99}),
        lambda result: stats.Parameter("mean", 1.25, fixed=True).blinded("secret", 2),
    ],
)
def test_unblinding_call_raises_without_leaking_numbers(call, result):
    with pytest.raises(ArgumentError, match="blinded") as exception_info:
        call(result)
    assert set(np.abs(find_numbers(str(exception_info.value)))) <= {99}


@pytest.mark.parametrize("minimizer", ["newton", "minuit"])
def test_limits_apply_to_true_value_and_are_not_flagged(minimizer, result, device):
    offset = result.values["mean"] - EVENTS["x"].mean()
    assert abs(offset) > 0.1
    for upper, expected in ((1.5, EVENTS["x"].mean()), (1.3, 1.3)):
        model = stats.Gaussian(X, stats.Parameter("mean", 1.25, 1.2, upper).blinded("secret", 2), 1)
        limited = stats.fit(model, EVENTS, minimizer=minimizer, device=device)
        assert limited.values["mean"] - offset == pytest.approx(expected, abs=1e-3)
        assert (limited.valid, limited.at_limit, limited.parameters_at_limit) == (True, False, [])


def test_toys_match_unblinded_parameter(device):
    unblinded = stats.Gaussian(X, stats.Parameter("mean", 1.25, -4, 6), 1)
    for truth in ({}, {"mean": 2}):
        options = {"n_toys": 5, "n_events": 30, "seed": 1, "device": device}
        actual, expected = (stats.toys(model, truth, **options) for model in (MODEL, unblinded))
        assert actual.truth == expected.truth
        assert actual.values["mean"] == pytest.approx(expected.values["mean"], abs=1e-6)


def assert_count_is_hidden(result, count, tmp_path):
    result.save(tmp_path / "fit", force=True)
    restored = pickle.loads(pickle.dumps(result))
    assert (restored.events, restored.excluded) == (result.events, result.excluded)
    loaded = stats.Result.load(tmp_path / "fit")
    assert str(loaded) == str(restored) == str(result)
    for text in (str(result), result._repr_html_(), (tmp_path / "fit").read_text()):
        assert count not in find_numbers(text)


def test_blinded_yield_hides_event_count(tmp_path):
    rng = np.random.default_rng(4)
    values = np.r_[rng.normal(0, 1, 234), rng.uniform(-50, 50, 1000)]
    strength = stats.Parameter("strength", 1, -9, 9).blinded("secret", 1)
    yields = [200 * strength, stats.Parameter("nb", 900, 0)]
    shapes = [stats.Gaussian(X, 0, 1), stats.Uniform(X)]
    model = stats.Sum(shapes, yields=yields)
    counts, edges = np.histogram(values, 50, (-50, 50))
    histogram = stats.Histogram(counts, {"x": edges})
    templates = [
        (
            stats.Histogram(
                np.histogram(shape.generate(9000, seed=1)["x"], edges)[0], {"x": edges}
            ),
            n,
        )
        for shape, n in zip(shapes, yields, strict=True)
    ]
    for fitted in (
        stats.fit(model, {"x": values}),
        stats.fit(stats.Simultaneous("kind", {0: model}), {"x": values, "kind": 0 * values}),
        stats.fit(model, histogram),
        stats.fit(templates, histogram),
    ):
        assert_count_is_hidden(fitted, 1234, tmp_path)
    for call in (model.expected_events, model.weights):
        with pytest.raises(ArgumentError, match="blinded"):
            call(fitted.values)


@pytest.mark.parametrize("ranges", [[(-50, -10), (10, 50)], [(-50, 10)]])
def test_sideband_fit_hides_count_in_blind_window(ranges, tmp_path):
    values = np.random.default_rng(5).uniform(-50, 50, 3000)
    window_count = 3000 - sum(np.sum((a <= values) & (values <= b)) for a, b in ranges)
    counts, edges = np.histogram(values, 10, (-50, 50))
    model = stats.Exponential(X, stats.Parameter("slope", 0.001))
    for data in ({"x": values}, stats.Histogram(counts, {"x": edges})):
        assert_count_is_hidden(stats.fit(model, data, ranges={"x": ranges}), window_count, tmp_path)
