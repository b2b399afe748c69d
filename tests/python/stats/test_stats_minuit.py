"""Weights, distant limits and the evaluation limit with Migrad."""

import numpy as np
import pytest
import scipy.optimize

from femtobarn import ArgumentError, stats
from femtobarn.stats import Gaussian, Observable, Parameter

iminuit = pytest.importorskip("iminuit")

X = Observable("x", -30, 30)
VALUES = np.random.default_rng(6).normal(0.4, 1.5, 900)
MODEL = Gaussian(X, Parameter("mean", 1, -9, 9), Parameter("sigma", 2, 0.1, 9))


@pytest.mark.parametrize("weight", [1e-6, 0.3, 1, 2e4])
def test_iminuit_errors_do_not_depend_on_the_scale_of_equal_weights(weight, device):
    weights = np.where(np.arange(900) < 400, weight, 0)
    likelihood = stats.Likelihood(MODEL, {"x": VALUES}, weights=weights, device=device)
    minuit = iminuit.Minuit(likelihood, *likelihood.start).migrad().hesse().minos()
    sigma = VALUES[:400].std()
    assert list(minuit.values) == pytest.approx([VALUES[:400].mean(), sigma], abs=2e-3)
    assert list(minuit.errors) == pytest.approx([sigma / 20, sigma / np.sqrt(800)], rel=0.01)
    assert minuit.merrors["mean"].upper == pytest.approx(sigma / 20, rel=0.01)


def test_iminuit_errors_are_correct_for_scaled_histogram():
    counts, edges = np.histogram(VALUES, 60, (-30, 30))
    model = stats.Sum([Gaussian(X, 0.4, 1.5)], yields=[Parameter("n", 50, 0)])
    likelihood = stats.Likelihood(model, stats.Histogram(counts / 10, {"x": edges}, counts / 100))
    minuit = iminuit.Minuit(likelihood, *likelihood.start).migrad().hesse()
    assert minuit.errors["n"] == pytest.approx(np.sqrt(900) / 10, rel=0.01)


@pytest.mark.parametrize(
    "options",
    [
        {"weights": np.abs(VALUES)},
        {"weights": np.where(VALUES > 3, -1, 1)},
        {"weights": np.r_[2, np.ones(899)]},
        {"weights": np.full(900, 2), "constraints": [stats.Constraint(MODEL.parameters[0], 0, 1)]},
    ],
)
def test_errordef_raises_for_unequal_weights_or_weighted_constraints(options):
    likelihood = stats.Likelihood(MODEL, {"x": VALUES}, **options)
    with pytest.raises(ArgumentError, match=r"errordef .* weights"):
        iminuit.Minuit(likelihood, *likelihood.start)


@pytest.mark.parametrize("scale", [1e-8, 1, 1e6])
def test_migrad_with_unequal_weights_gives_the_sandwich_error(scale):
    weights = scale * (1 + VALUES**2)
    result = stats.fit(MODEL, {"x": VALUES}, weights=weights, minimizer="minuit")
    mean = np.average(VALUES, weights=weights)
    error = np.linalg.norm(weights * (VALUES - mean)) / weights.sum()
    assert result.valid
    assert result.values["mean"] == pytest.approx(mean, abs=0.01 * error)
    assert result.errors["mean"] == pytest.approx(error, rel=1e-3)


@pytest.mark.parametrize("limit", [1e2, 1e4, 1e5, 1e6, 1e8, 1e15, 1e300])
@pytest.mark.parametrize("unit", [1e-3, 1, 1e4])
def test_distant_limits_do_not_move_the_minimum(limit, unit):
    mean = Parameter("mean", unit, -limit * unit, limit * unit)
    sigma = Parameter("sigma", 2 * unit, 0.01 * unit, limit * unit)
    model = Gaussian(Observable("x", -30 * unit, 30 * unit), mean, sigma)
    likelihood = stats.Likelihood(model, {"x": unit * VALUES})
    expected = pytest.approx([VALUES.mean(), VALUES.std()], abs=2e-3)
    result = stats.fit(likelihood, minimizer="minuit")
    assert result.valid
    assert np.array(list(result.values.values())) / unit == expected
    minuit = iminuit.Minuit(likelihood, *likelihood.start).migrad().hesse()
    assert np.array(minuit.values) / unit == expected
    assert minuit.errors["mean"] / unit == pytest.approx(VALUES.std() / 30, rel=0.02)


def test_distant_limit_is_enforced():
    model = stats.Sum([stats.Uniform(X)], yields=[Parameter("n", 1e-3, 0, 500)])
    result = stats.fit(model, {"x": VALUES}, minimizer="minuit")
    assert result.valid
    assert result.values["n"] == pytest.approx(500)


@pytest.mark.parametrize("max_evaluations", [1, 2, 7])
def test_migrad_stops_at_max_evaluations(max_evaluations):
    likelihood = stats.Likelihood(MODEL, {"x": VALUES})
    result = stats.fit(likelihood, minimizer="minuit", max_evaluations=max_evaluations)
    assert (result.evaluations, result.valid) == (max_evaluations, False)
    assert result.nll <= likelihood(likelihood.start) + 1e-9
    assert stats.fit(likelihood, minimizer="minuit", max_evaluations=1000).valid


def test_changing_fixed_parameter_raises():
    model = Gaussian(X, Parameter("mean", 1), Parameter("sigma", 2, fixed=True))
    likelihood = stats.Likelihood(model, {"x": VALUES})
    assert likelihood({"mean": 0, "sigma": 2}) == likelihood(0)
    with pytest.raises(ArgumentError, match="'sigma' is fixed at 2"):
        likelihood({"mean": 0, "sigma": 3})


def test_scipy_finds_the_weighted_mean():
    weights = 1 + VALUES**2
    likelihood = stats.Likelihood(MODEL, {"x": VALUES}, weights=weights)
    solution = scipy.optimize.minimize(
        likelihood, likelihood.start, jac=likelihood.grad, bounds=likelihood.bounds
    )
    assert solution.x[0] == pytest.approx(np.average(VALUES, weights=weights), abs=1e-3)
