"""Event generation, toy studies, and batches of fits."""

import numpy as np
import pytest
import scipy.stats as ss

import femtobarn
from femtobarn import stats, to_numpy
from femtobarn.bench.stats import make_f1, make_f3
from femtobarn.stats import Exponential, Gaussian, Observable, Parameter, Sum

X = Observable("x", 0, 10)
DISTRIBUTIONS = {
    "gaussian": (Gaussian(X, 3, 2), ss.norm(3, 2)),
    "narrow": (stats.BreitWigner(X, 7, 2e-5), ss.cauchy(7, 1e-5)),
    "singular": (stats.Gamma(X, 0.6, 2), ss.gamma(0.6, scale=2)),
    "box": (stats.Uniform(X, 2, 2.5), ss.uniform(2, 0.5)),
    "convolution": (
        stats.Convolution(Exponential(X, -0.5), Gaussian(X, 2, 0.4), (0, 99)),
        ss.exponnorm(5, 2, 0.4),
    ),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_generated_events_follow_reference_distribution(name, device):
    shape, distribution = DISTRIBUTIONS[name]
    x = to_numpy(shape.generate(200_000, seed=1, device=device)["x"])
    low, high = distribution.cdf([0, 10])
    quantiles = (distribution.cdf(x) - low) / (high - low)
    assert ss.kstest(quantiles, "uniform").pvalue > 1e-3
    assert ss.chisquare(np.histogram(quantiles, 2000, (0, 1))[0]).pvalue > 1e-3


def test_seed_gives_same_events_on_every_device(device):
    model, truth = make_f3()
    events = to_numpy(model.generate(50_000, truth, seed=7, device=device)["x"])
    np.testing.assert_allclose(
        events[:999], model.generate(999, truth, seed=7, device="cpu:baseline")["x"], rtol=1e-9
    )
    assert len(np.intersect1d(events, model.generate(50_000, truth, seed=8)["x"])) == 0


def test_generated_events_have_model_covariance(device):
    model = stats.CorrelatedGaussian(
        Observable("x", -9, 9), Observable("y", -20, 20), 1, -2, 1, 2, 0.8
    )
    events = np.array(
        [to_numpy(column) for column in model.generate(100_000, device=device, seed=0).values()]
    )
    np.testing.assert_allclose(events.mean(axis=1), [1, -2], atol=0.02)
    np.testing.assert_allclose(np.cov(events), [[1, 1.6], [1.6, 4]], rtol=0.02)


@pytest.mark.parametrize("use_formula", [False, True])
def test_condition_rows_are_used_cyclically(use_formula, device):
    x, error = Observable("x", -20, 20), Observable("error", 0, 3)
    model = (
        stats.Formula(x, stats.exp(-0.5 * (x / error) ** 2))
        if use_formula
        else Gaussian(x, 0, error)
    )
    errors = np.linspace(0.1, 2.5, 50)
    events = {
        k: to_numpy(v)
        for k, v in model.generate(
            5000, conditions={"error": errors}, device=device, seed=0
        ).items()
    }
    np.testing.assert_array_equal(events["error"], np.resize(errors, 5000))
    assert ss.kstest(events["x"] / events["error"], "norm").pvalue > 1e-3


def test_generation_respects_ranges_and_category_yields(device):
    shapes = {
        "a": Sum([Gaussian(X, 2, 1)], yields=[3000]),
        "b": Sum([stats.Uniform(X)], yields=[9000]),
    }
    events = stats.Simultaneous("kind", shapes).generate(
        ranges={"x": [(0, 3), (8, 10)]}, device=device, seed=0
    )
    x, is_a = to_numpy(events["x"]), events["kind"] == "a"
    assert (is_a.sum(), (~is_a).sum()) == pytest.approx((3000, 9000), abs=300)
    assert not np.any((x > 3) & (x < 8))
    assert np.mean(x[~is_a] > 8) == pytest.approx(0.4, abs=0.02)
    assert np.all(x[is_a] < 3)


def test_toys_have_unit_pulls(device):
    model, truth = make_f1()
    study = stats.toys(model, truth, n_toys=2000, n_events=1000, seed=1, device=device)
    assert study.valid.all()
    assert study.device == device
    bias = {"mu": 0, "sigma": -0.10, "lam": 0.03, "f": 0.04}  # maximum likelihood, 1000 events
    for name in truth:
        assert study.pulls(name).mean() == pytest.approx(bias[name], abs=0.08)
        assert study.pulls(name).std() == pytest.approx(1, abs=0.06)
        assert study.coverage(name) == pytest.approx(0.683, abs=0.035)
    short_study = stats.toys(model, truth, n_toys=70, n_events=1000, seed=1, device=device)
    np.testing.assert_array_equal(short_study.values["mu"], study.values["mu"][:70])
    baseline_study = stats.toys(
        model, truth, n_toys=70, n_events=1000, seed=1, device="cpu:baseline"
    )
    np.testing.assert_allclose(short_study.values["mu"], baseline_study.values["mu"], rtol=1e-8)


def test_extended_toys_randomise_event_count_and_constraints(device):
    efficiency = Parameter("efficiency", 0.5, 0.01, 1)
    model = Sum([Gaussian(X, 5, 1)], yields=[efficiency * Parameter("n", 800, 0, 1e4)])
    study = stats.toys(
        model,
        n_toys=1500,
        constraints=[stats.Constraint(efficiency, 0.5, 0.02)],
        device=device,
        seed=0,
    )
    assert (study.events.mean(), study.events.std()) == pytest.approx((400, 20), abs=1.6)
    assert study.values["efficiency"].std() == pytest.approx(0.02, rel=0.06)
    assert study.pulls("n").std() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("workload", [make_f1, make_f3])
def test_fit_many_matches_individual_fits(workload, device):
    model, truth = workload()
    offsets = np.cumsum([0, 900, 0, 1501, 6, 120_000])
    x = model.generate(offsets[-1], truth, seed=2)["x"]
    study = stats.fit_many(model, {"x": femtobarn.to_device(x, device)}, offsets, device=device)
    assert study.events.tolist() == np.diff(offsets).tolist()
    assert not study.valid[1]
    for k in (0, 2, 3, 4):
        single_result = stats.fit(model, {"x": x[offsets[k] : offsets[k + 1]]}, device=device)
        assert (study.valid[k], study.at_limit[k]) == (single_result.valid, single_result.at_limit)
        assert study.nll[k] == pytest.approx(single_result.nll, abs=1e-5)
        if single_result.valid:
            assert {name: study.errors[name][k] for name in truth} == pytest.approx(
                single_result.errors, rel=2e-3
            )
