"""Unbinned fits: their results, their flags, and bugs that were reported for other fitters."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.optimize
import scipy.stats as ss

import femtobarn
from femtobarn import stats
from femtobarn.bench.stats import WORKLOADS, make_f1, make_f2
from femtobarn.stats import Exponential, Gaussian, Observable, Parameter, Sum


def assert_recovers(result, truth, sigmas=3.5):
    assert result.valid
    for name, value in truth.items():
        assert result.values[name] == pytest.approx(value, abs=sigmas * result.errors[name]), name


def make_free_gaussian(x, mean=0.5, sigma=2.0):
    return Gaussian(x, Parameter("mean", mean), Parameter("sigma", sigma, 1e-3, 50))


@pytest.mark.parametrize("n", [7, 1000, 300_001])
def test_gaussian_fit_gives_sample_mean_and_standard_deviation(n, device):
    x = np.random.default_rng(n).normal(1, 3, n)
    result = stats.fit(make_free_gaussian(Observable("x", -1e3, 1e3)), {"x": x}, device=device)
    errors = x.std() / np.sqrt([n, 2 * n])
    np.testing.assert_allclose(
        list(result.values.values()), [x.mean(), x.std()], atol=1e-5 * errors[0]
    )
    np.testing.assert_allclose(list(result.errors.values()), errors, rtol=1e-3)
    assert result.nll == pytest.approx(-ss.norm.logpdf(x, x.mean(), x.std()).sum(), abs=1e-6)
    exact = x.std() * np.sqrt(np.expm1(1 / n))
    assert result.minos("mean") == pytest.approx((-exact, exact), rel=1e-4)
    assert result.device == device


def test_fit_converges_from_start_where_all_densities_underflow(device):
    x = np.random.default_rng(1).normal(80, 1, 500)
    result = stats.fit(
        make_free_gaussian(Observable("x", 0, 100), 10, 0.1), {"x": x}, device=device
    )
    assert_recovers(result, {"mean": 80, "sigma": 1})


def test_extended_fit_excludes_events_outside_range(device):
    values = np.append(np.random.default_rng(2).exponential(2, 3000), [np.inf, -1])
    inside = values[(values >= 0) & (values <= 5)]
    model = Sum([Exponential(Observable("t", 0, 5), -0.5)], yields=[Parameter("n", 1000, 0, 1e4)])
    result = stats.fit(model, {"t": femtobarn.to_device(values, device)}, device=device)
    n = len(inside)
    assert (result.events, result.excluded) == (n, len(values) - n)
    assert (result.values["n"], result.errors["n"]) == pytest.approx((n, n**0.5), rel=1e-4)
    assert result.nll == pytest.approx(n - np.log(n * ss.truncexpon.pdf(inside, 2.5, 0, 2)).sum())


@pytest.mark.parametrize("lower", [-50, 0])
@pytest.mark.parametrize("resident", [False, True])
def test_float32_columns_match_their_float64_values(lower, resident, device):
    x, w = np.random.default_rng(15).normal(2, 1, (2, 100_001)).astype(np.float32)
    model = make_free_gaussian(Observable("x", lower, 50))
    expected = stats.fit(model, {"x": x.astype(float)}, weights=w.astype(float), device=device)
    density = model.density({"x": x.astype(float)}, device=device)
    if resident:
        x, w = (femtobarn.to_device(column, device) for column in (x, w))
    assert stats.fit(model, {"x": x}, weights=w, device=device).values == expected.values
    np.testing.assert_array_equal(
        femtobarn.to_numpy(model.density({"x": x}, device=device)), density
    )


def test_fixed_and_derived_parameters_give_expected_covariance(device):
    x = np.random.default_rng(3).normal(0, 2, 1000)
    variance, mean = Parameter("variance", 1, 0.1, 20), Parameter("mean", 0, fixed=True)
    result = stats.fit(
        Gaussian(Observable("x", -99, 99), mean, variance**0.5), {"x": x}, device=device
    )
    assert result.values == pytest.approx({"mean": 0, "variance": np.mean(x * x)})
    np.testing.assert_allclose(
        result.covariance, np.diag([0, 2 * np.mean(x * x) ** 2 / 1000]), rtol=1e-3
    )
    assert result.fixed == ["mean"]


def test_model_without_free_parameters_is_valid(device):
    result = stats.fit(Gaussian(Observable("x", -50, 50), 0, 1), {"x": [1.0]}, device=device)
    assert result.valid
    assert result.nll == pytest.approx(-ss.norm.logpdf(1))


@pytest.mark.parametrize("minimizer", ["newton", "minuit"])
def test_parameter_at_limit_is_flagged_and_has_profile_error(minimizer, device):
    """iminuit's issue 1142."""
    if minimizer == "minuit":
        pytest.importorskip("iminuit")
    x = np.random.default_rng(4).normal(-0.3, 1, 400)
    model = Gaussian(
        Observable("x", -50, 50), Parameter("mean", 1, 0, 5), Parameter("sigma", 2, 0.1, 9)
    )
    result = stats.fit(model, {"x": x}, device=device, minimizer=minimizer)
    assert (result.converged, result.at_limit, result.parameters_at_limit) == (True, True, ["mean"])
    assert result.values["mean"] == pytest.approx(0, abs=1e-5)
    # With sigma profiled out, the nll is n/2 ln(mean of (x - mean)^2).
    expected = x.mean() + np.sqrt(np.mean(x**2) * np.exp(1 / len(x)) - x.var())
    assert result.errors["mean"] == pytest.approx(expected, rel=0.01)
    assert result.minos("mean")[0] == pytest.approx(0, abs=1e-5)


def test_redundant_parameters_are_not_valid(device):
    model = Gaussian(Observable("x", -9, 9), Parameter("a", 0.3) + Parameter("b", 0.1), 1)
    result = stats.fit(model, {"x": np.random.default_rng(5).normal(size=100)}, device=device)
    assert (result.valid, result.converged, result.positive_definite) == (False, True, False)
    assert "'b'" in result.problem
    assert np.isnan(result.errors["b"])


def test_fit_at_evaluation_limit_is_invalid():
    model, truth = make_f1()
    result = stats.fit(model, model.generate(1000, truth, seed=0), max_evaluations=1, retries=0)
    assert (result.valid, result.converged) == (False, False)
    assert str(result).startswith("INVALID")


def test_polynomial_fit_converges_despite_negative_trial_densities(device):
    """ROOT's issue 12452."""
    x = Observable("x", 0.47, 0.53)
    model = stats.Chebyshev(x, [Parameter("c1", 0, -2, 2), Parameter("c2", 0, -2, 2)])
    u = np.random.default_rng(6).uniform(-1, 1, 20_000)
    is_accepted = np.random.default_rng(7).uniform(0, 1.7, len(u)) < 1 - 0.5 * u - 0.55 * (
        2 * u * u - 1
    )
    data = {"x": 0.5 + 0.03 * u[is_accepted]}
    likelihood = stats.Likelihood(model, data, device=device)
    assert likelihood(-1, -1) == np.inf
    for start in ({}, {"c1": 1.9, "c2": 1.9}):
        assert_recovers(stats.fit(likelihood, start=start), {"c1": -0.5, "c2": -0.55})


def test_unbounded_yield_converges_to_negative_value(device):
    """ROOT's issue 8011."""
    x = Observable("x", 0, 10)
    model = Sum(
        [Gaussian(x, 5, 0.5), stats.Uniform(x)], yields=[Parameter("s", 500), Parameter("b", 10)]
    )
    values = np.random.default_rng(8).uniform(0, 10, 400)
    values = values[(abs(values - 5) > 0.5) | (np.arange(400) % 2 == 0)]
    likelihood = stats.Likelihood(model, {"x": values}, device=device)
    assert likelihood(-50, -100) == np.inf
    result = stats.fit(likelihood)
    assert result.valid
    assert result.values["s"] < 0
    assert sum(result.values.values()) == pytest.approx(len(values))


def test_three_gaussians_agree_on_all_devices(device):
    """ROOT's issue 13603."""
    x = Observable("x", 0, 15)
    peaks = [
        Gaussian(x, Parameter(f"m{k}", m + 0.2), Parameter(f"s{k}", 1.2, 0.1, 5))
        for k, m in enumerate([2.5, 7.5, 12.5])
    ]
    model = Sum(peaks, fractions=[Parameter("f0", 0.3, 0, 1), Parameter("f1", 0.3, 0, 1)])
    rng = np.random.default_rng(9)
    data = {"x": rng.normal(rng.choice([2.5, 7.5, 12.5], 10**6))}
    result, baseline = (stats.fit(model, data, device=d) for d in (device, "cpu:baseline"))
    assert_recovers(result, {"m0": 2.5, "m1": 7.5, "m2": 12.5, "s0": 1, "s1": 1, "f0": 1 / 3})
    for name, error in baseline.errors.items():
        assert result.values[name] == pytest.approx(baseline.values[name], abs=1e-6 * error)
    assert result.nll == pytest.approx(baseline.nll, abs=1e-6)


def test_subsampling_is_robust_to_sorted_events_and_small_peak(device):
    x = Observable("x", 0, 10)
    peak = Gaussian(x, Parameter("mean", 5.02, 1, 9), 0.05)
    model = Sum(
        [peak, Exponential(x, Parameter("slope", -0.2))], fractions=[Parameter("f", 1e-3, 0, 1)]
    )
    truth = {"mean": 5, "f": 6e-4, "slope": -0.1}
    values = model.generate(4_000_000, truth, seed=1)["x"]
    shuffled, ordered = (
        stats.fit(model, {"x": v}, device=device) for v in (values, np.sort(values))
    )
    assert_recovers(shuffled, truth)
    assert ordered.nll == pytest.approx(shuffled.nll, abs=1e-5)


@pytest.mark.parametrize("start", [{}, {"aR": 4.9}, {"aR": 5}])
def test_double_crystal_ball_converges_from_plateau(start):
    model, truth = make_f2(10**6)
    assert_recovers(stats.fit(model, model.generate(10**6, truth, seed=2), start=start), truth)


def test_double_crystal_ball_errors_match_profile(device):
    """Errors from Minuit's numerical Hessian were up to 23% too small on this fit."""
    model, truth = make_f2(10**6)
    result = stats.fit(model, model.generate(10**6, truth, seed=2), device=device)
    for name in ("nL", "nR", "ns"):
        assert np.ptp(result.minos(name)) / 2 == pytest.approx(result.errors[name], rel=0.03)


@pytest.mark.parametrize("name", WORKLOADS)
def test_random_starts_succeed_at_least_as_often_as_with_migrad(name):
    iminuit = pytest.importorskip("iminuit")
    model, truth = WORKLOADS[name](10_000)
    likelihood = stats.Likelihood(model, model.generate(10_000, truth, seed=3), device="cpu")
    newton_nlls, migrad_nlls = [], []
    for start in np.random.default_rng(10).uniform(
        *np.transpose(likelihood.bounds), (200, len(truth))
    ):
        result = stats.fit(likelihood, start=dict(zip(likelihood._parameters, start, strict=True)))
        newton_nlls.append(result.nll)
        if result.valid and not result.at_limit:
            slope = likelihood.grad(result.values)
            assert slope @ result.covariance @ slope < 1e-4
        migrad_nlls.append(iminuit.Minuit(likelihood, *start).migrad().fval)
    best = np.nanmin(newton_nlls + migrad_nlls)
    counts = [int(np.sum(np.array(values) < best + 0.01)) for values in (newton_nlls, migrad_nlls)]
    print(f"{name}: the best minimum is reached {counts[0]} times, and by Migrad {counts[1]} times")
    assert counts[0] >= counts[1]


def test_scipy_minimises_the_likelihood():
    model, truth = make_f1()
    nll = stats.Likelihood(model, model.generate(2000, truth, seed=0))
    solution = scipy.optimize.minimize(
        nll, nll.start, jac=nll.grad, hess=nll.hess, bounds=nll.bounds, method="trust-constr"
    )
    assert solution.fun == pytest.approx(stats.fit(nll).nll, abs=1e-3)


def test_errors_match_iminuit():
    iminuit = pytest.importorskip("iminuit")
    model, truth = make_f1()
    nll = stats.Likelihood(model, model.generate(2000, truth, seed=0))
    minuit = iminuit.Minuit(nll, *nll.start).migrad().hesse().minos()
    result = stats.fit(nll)
    assert minuit.errors.to_dict() == pytest.approx(result.errors, rel=0.01)
    for name, interval in minuit.merrors.items():
        assert result.minos(name) == pytest.approx((interval.lower, interval.upper), rel=0.01)


def test_fitted_step_edge_is_lowest_event(device):
    x = np.random.default_rng(11).uniform(3, 10, 1000)
    model = stats.Step(Observable("x", 0, 10), Parameter("edge", 5, 0, 9))
    result = stats.fit(model, {"x": x}, device=device)
    assert result.valid
    error = (10 - x.min()) * np.expm1(0.5 / 1000)
    assert result.values["edge"] == pytest.approx(x.min(), abs=0.01 * error)
    assert result.errors["edge"] == pytest.approx(error, rel=0.02)
    assert result.minos("edge") == pytest.approx((-error, 0), abs=0.02 * error)


def test_step_on_background_reaches_global_minimum(device):
    x = Observable("x", 0, 10)
    model = Sum(
        [stats.Step(x, Parameter("edge", 2, 1, 9)), stats.Uniform(x)],
        fractions=[Parameter("f", 0.3, 0, 1)],
    )
    values = np.sort(model.generate(2000, {"edge": 6, "f": 0.4}, seed=4)["x"])
    below = np.flatnonzero((values > 1) & (values < 9))
    edge, above = values[below], 2000 - below
    profile = -below * np.log(below / 2000 / edge) - above * np.log(above / 2000 / (10 - edge))
    result = stats.fit(model, {"x": values}, device=device)
    assert result.valid
    assert result.nll == pytest.approx(profile.min(), abs=0.01)


def test_uniform_with_free_centre_and_width_fits_event_range():
    x = np.random.default_rng(12).uniform(3, 7, 300)
    centre, half_width = Parameter("centre", 4.5, 0, 10), Parameter("half", 4, 0.1, 5)
    result = stats.fit(
        stats.Uniform(Observable("x", 0, 10), centre - half_width, centre + half_width), {"x": x}
    )
    assert result.valid
    assert result.nll == pytest.approx(300 * np.log(np.ptp(x)), abs=0.01)


def test_laplace_fit_gives_median():
    x = np.random.default_rng(13).laplace(1, 2, 2001)
    model = stats.Formula(
        Observable("x", -99, 99),
        "exp(-abs(x - m) / b)",
        Parameter("m", 0.5),
        Parameter("b", 1, 0.1, 9),
    )
    result = stats.fit(model, {"x": x})
    assert result.valid
    assert result.values["m"] == pytest.approx(np.median(x), abs=0.005)
    assert result.errors["m"] == pytest.approx(2 / 2001**0.5, rel=0.4)


def test_argus_with_free_endpoint_recovers_truth():
    x = Observable("x", 5.2, 5.3)
    model = stats.Argus(x, Parameter("m0", 5.295, 5.28, 5.3), Parameter("c", -10, -80, 0))
    truth = {"m0": 5.289, "c": -25}
    assert_recovers(stats.fit(model, model.generate(5000, truth, seed=5)), truth)


def test_blinding_shifts_only_the_value(device):
    x, data = Observable("x", -9, 9), {"x": np.random.default_rng(14).normal(size=500)}
    mean = Parameter("mean", 0.1, -3, 3)
    baseline, first, repeated, other = (
        stats.fit(Gaussian(x, p, 1), data, device=device)
        for p in (mean, mean.blinded("ours", 1), mean.blinded("ours", 1), mean.blinded("theirs", 1))
    )
    assert len({round(r.values["mean"], 4) for r in (baseline, first, other)}) == 3
    assert repeated.values == first.values
    assert (first.nll, first.errors["mean"]) == pytest.approx(
        (baseline.nll, baseline.errors["mean"])
    )
    assert first.minos("mean") == pytest.approx(baseline.minos("mean"))
    assert "blinded" in str(first)


def test_results_are_identical_for_any_thread_count(device):
    model, truth = WORKLOADS["F3"](0)
    data = model.generate(100_000, truth, seed=0)

    def compute_covariance_bytes(threads):
        femtobarn.set_thread_count(threads)  # of this thread alone
        return stats.fit(model, data, device=device).covariance.tobytes()

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(compute_covariance_bytes, [1, 2, 3]))) == 1


def test_undefined_likelihood_error_names_the_event(device):
    x = Observable("x", 0, 10)
    shapes = {0: stats.Uniform(x), 1: stats.Uniform(x, 0, Parameter("end", 3, 1, 4))}
    data = {"x": [9, 1, 2, 7.5, 1.5, 8], "kind": [0, 1, 1, 1, 1, 1]}
    with pytest.raises(femtobarn.ArgumentError, match=r"NaN for the event with x = 7\.5 at"):
        stats.fit(stats.Simultaneous("kind", shapes), data, device=device)
