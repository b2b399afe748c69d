"""Asimov data, against closed forms and SciPy's quadrature."""

import pickle

import numpy as np
import pytest
import scipy.stats as ss
from scipy.integrate import quad

from femtobarn import ArgumentError, stats
from femtobarn.stats import Exponential, Gaussian, Likelihood, Observable, Parameter, Sum

X, Y = Observable("x", 0, 10), Observable("y", -8, 8)
MEAN, SIGMA = Parameter("mean", 5, 1, 9), Parameter("sigma", 0.5, 0.001, 3)
SIGNAL, BACKGROUND = Parameter("ns", 50, -100, 1e4), Parameter("nb", 500, 0, 1e7)
PEAK = Sum([Gaussian(X, MEAN, SIGMA), Exponential(X, -0.2)], yields=[SIGNAL, BACKGROUND])
TRUTH = {"mean": 4.5, "sigma": 0.4, "ns": 120.5, "nb": 700.25}
EDGES = np.linspace(0, 10, 21)


def assert_fit_returns(result, truth):
    assert result.valid
    for name, value in truth.items():
        assert result.values[name] == pytest.approx(value, abs=1e-4 * result.errors[name])


def make_counting_model():
    signal = stats.Sample("signal", [5.0, 1.0], modifiers=[stats.NormFactor("mu")])
    modifiers = [stats.ShapeSys("gamma", [3.0, 2.0]), stats.NormSys("alpha", 0.9, 1.2)]
    background = stats.Sample("background", [20.0, 10.0], modifiers=modifiers)
    return stats.TemplateModel({"region": [signal, background]})


def test_errors_of_gaussian_are_the_textbook_ones(device):
    model = Gaussian(X, MEAN, SIGMA)
    data = stats.make_asimov(model, {"mean": 4.0, "sigma": 0.3}, n_events=400)
    result = stats.fit(model, pickle.loads(pickle.dumps(data)), device=device)
    assert_fit_returns(result, {"mean": 4, "sigma": 0.3})
    assert (result.events, result.weighted) == (400, False)
    assert result.errors["mean"] == pytest.approx(0.3 / np.sqrt(400), rel=1e-6)
    assert result.errors["sigma"] == pytest.approx(0.3 / np.sqrt(800), rel=1e-6)
    assert "nodes in x" in repr(data)


@pytest.mark.parametrize("width", [0.5, 0.002])
def test_nodes_resolve_a_signal_that_is_absent(width, device):
    model = Sum([Gaussian(X, 3.3, width), stats.Uniform(X)], yields=[SIGNAL, BACKGROUND])
    likelihood = Likelihood(model, stats.make_asimov(model, {"ns": 0}), device=device)
    integral = quad(lambda x: np.log1p(ss.norm.pdf(x, 3.3, width)), 0, 10, points=[3.28, 3.3, 3.32])
    expected = 50 - 50 * integral[0]  # of 50 signal events on a density of 50
    assert likelihood(50, 500) - likelihood(0, 500) == pytest.approx(expected, rel=1e-6)


def test_ranges_categories_conditions_and_several_observables():
    error = Observable("error", 0.1, 2)
    correlation = Parameter("rho", 0.1, -0.9, 0.9)
    conditional = Sum([Gaussian(X, MEAN, SIGMA * error)], yields=[SIGNAL])
    plane = Sum([stats.CorrelatedGaussian(X, Y, MEAN, 0, 1, 2, correlation)], yields=[BACKGROUND])
    model = stats.Simultaneous("kind", {"line": conditional, "plane": plane})
    truth = {**TRUTH, "rho": 0.6}
    errors = np.array([0.5, 0.5, 1.0, 1.5])
    data = stats.make_asimov(model, truth, conditions={"error": errors}, ranges={"y": (-1, 8)})
    assert data.weights[data.events["kind"] == "line"].sum() == pytest.approx(120.5)
    assert data.events["y"].min() >= -1
    assert_fit_returns(stats.fit(model, data), truth)
    alone = stats.fit(
        conditional,
        stats.make_asimov(conditional, {"sigma": 0.4}, conditions={"error": errors}),
    )
    assert alone.errors["mean"] == pytest.approx(0.4 / np.sqrt(50 * np.mean(errors**-2)), rel=1e-3)


def test_constraints_of_each_kind_move_and_count_once():
    constraints = [
        stats.Constraint([MEAN, SIGMA], [5, 0.5], covariance=[[0.01, 0.002], [0.002, 0.01]]),
        stats.PoissonConstraint(2 * BACKGROUND, 900),
        stats.LogNormalConstraint(SIGNAL, 80, 1.2),
    ]
    data = stats.make_asimov(PEAK, TRUTH, constraints=constraints)
    result = stats.fit(PEAK, data)
    assert_fit_returns(result, TRUTH)
    again = stats.fit(PEAK, pickle.loads(pickle.dumps(data)), constraints=constraints)
    assert again.errors == pytest.approx(result.errors, rel=1e-9)
    observed = Likelihood(PEAK, PEAK.generate(seed=1), constraints=constraints)
    assert stats.fit(stats.make_asimov(observed, TRUTH)).errors == pytest.approx(result.errors)


def test_template_model_has_expected_counts_and_auxiliary_data():
    model = make_counting_model()
    truth = {"mu": 2.0, "alpha": 1.0, "gamma[0]": 0.9}
    data = stats.make_asimov(model, truth)
    assert data.counts["region"] == pytest.approx([10 + 20 * 1.2 * 0.9, 2 + 10 * 1.2])
    expected = {"alpha": 1, "gamma[0]": 0.9 * (20 / 3) ** 2, "gamma[1]": 25}
    assert dict(data.auxiliary) == pytest.approx(expected)
    assert_fit_returns(stats.fit(model, data), truth)


@pytest.mark.parametrize("statistic", ["poisson", "chi_square"])
@pytest.mark.parametrize("weight", [None, 0.25])
def test_binned_likelihood_keeps_ranges_and_fixed_parameters(statistic, weight, device):
    counts = np.histogram(PEAK.generate(seed=2)["x"], EDGES)[0]
    histogram = stats.Histogram(
        counts * (weight or 1), {"x": EDGES}, counts * weight**2 if weight else None
    )
    options = {"ranges": {"x": (1, 9)}, "statistic": statistic, "device": device}
    likelihood = Likelihood(PEAK, histogram, **options).with_fixed({"sigma": 0.4})
    truth = {name: TRUTH[name] for name in ("mean", "ns", "nb")}
    asimov = stats.make_asimov(likelihood, truth)
    result = stats.fit(pickle.loads(pickle.dumps(asimov)))
    assert_fit_returns(result, truth)
    assert (list(result.fixed), result.values["sigma"]) == (["sigma"], 0.4)
    assert result.nll == pytest.approx(0, abs=1e-8)


def test_weights_of_histogram_scale_the_expected_error():
    model = Sum([stats.Uniform(X)], yields=[BACKGROUND])
    histogram = stats.Histogram(np.full(20, 25.0), {"x": EDGES}, np.full(20, 25 / 4))
    result = stats.fit(stats.make_asimov(Likelihood(model, histogram), {"nb": 900}))
    assert result.errors["nb"] == pytest.approx(np.sqrt(900 / 4), rel=1e-3)


def test_sum_of_all_kinds(device):
    templates = [
        (stats.Histogram([900, 100, 0], {"t": [0, 1, 2, 3]}), SIGNAL),
        (stats.Histogram([2000, 3000, 5000], {"t": [0, 1, 2, 3]}), BACKGROUND),
    ]
    histogram = stats.make_asimov(templates, {"ns": 10, "nb": 100})
    assert histogram.counts == pytest.approx([29, 31, 50])
    shape = Gaussian(X, MEAN, SIGMA)
    total = (
        Likelihood(shape, shape.generate(300, seed=1), device=device)
        + Likelihood(PEAK, stats.Histogram(np.ones(20), {"x": EDGES}))
        + Likelihood(templates, histogram)
        + Likelihood(make_counting_model(), {"region": [30, 7]})
        + stats.Constraint(MEAN, 5, 0.1)
    )
    truth = {**TRUTH, "mu": 1.5, "alpha": -0.7, "gamma[1]": 1.1}
    result = stats.fit(stats.make_asimov(total, truth))
    assert_fit_returns(result, truth)
    assert result.events == pytest.approx(300 + 2 * 820.75 + 9 + 31 * 0.92, abs=3)
    combined = stats.Simultaneous("part", {"peak": PEAK, "counts": make_counting_model()})
    assert_fit_returns(stats.fit(combined, stats.make_asimov(combined, truth)), truth)


def test_no_expected_events():
    model = Sum([Gaussian(X, 5, 1)], yields=[Parameter("n", 3, 0, 20)])
    likelihood = stats.make_asimov(Likelihood(model, {"x": np.array([4.0])}), {"n": 0})
    assert (likelihood.events, likelihood(2.5)) == (0, 2.5)


def test_unusable_arguments_are_refused():
    events = PEAK.generate(seed=1)
    blinded = Gaussian(X, MEAN.blinded("phrase", scale=0.5), 1)
    for arguments, options, message in [
        ((Gaussian(X, MEAN, 1),), {}, "n_events"),
        ((PEAK, {"mass": 1}), {}, "no parameter 'mass'"),
        ((PEAK, {"ns": -90, "nb": 100}), {}, "the PDF is -"),
        ((PEAK,), {"n_events": -1}, "n_events is -1"),
        ((blinded,), {"n_events": 5}, "'mean' is blinded"),
        ((Gaussian(X, MEAN, 1 + Y * Y),), {"n_events": 5}, "conditional on 'y'"),
        ((Likelihood(PEAK, events, weights=events["x"]),), {}, "weighted events"),
        ((Likelihood(PEAK, events),), {"n_events": 5}, "n_events applies only to a shape"),
        ((make_counting_model(), {"mu": -9}), {}, "bin 0 of channel 'region' is -25"),
        (("model",), {}, "model must be a shape"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            stats.make_asimov(*arguments, **options)
