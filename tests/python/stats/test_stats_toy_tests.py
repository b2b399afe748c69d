"""CLs, limits, significances and Feldman-Cousins intervals from toys."""

import math
import pickle

import numpy as np
import pytest
from inference_reference import compute_counting_limit, fit_one_bin
from scipy.stats import norm, poisson

import femtobarn
from femtobarn import stats

QUANTILES = norm.cdf(np.arange(-2, 3))


@pytest.mark.parametrize("count", [0, 4])
def test_cls_of_counting_experiment_is_exact(device, count):
    result = fit_one_bin(3, 3.3, 0, count)
    test = stats.compute_cls(result, "mu", 1.5, n_toys=8000, seed=1, device=device)
    assert (test.valid, test.failed_fit_count, test.seed) == (True, 0, 1)
    assert test.clsb == pytest.approx(poisson.cdf(count, 7.8), abs=4 * test.clsb_error)
    assert test.clb == pytest.approx(poisson.cdf(count, 3.3), abs=4 * test.clb_error)
    assert test.clb_error == pytest.approx(math.sqrt(test.clb * (1 - test.clb) / 8000))
    counts = poisson.ppf(QUANTILES[1:4], 3.3)
    expected = poisson.cdf(counts, 7.8) / poisson.cdf(counts, 3.3)
    assert test.expected[1:4] == pytest.approx(expected, abs=0.015)
    assert stats.compute_cls(result, "mu", 0, n_toys=100, device=device).observed == 1


@pytest.mark.parametrize(("count", "background"), [(0, 0), (0, 1.5), (3, 0), (9, 5.4)])
def test_limit_of_counting_experiment_is_exact(count, background):
    result = fit_one_bin(1, background, 0, count, (0, 50))
    limit = stats.compute_upper_limit(result, "mu", n_toys=4000, seed=2)
    assert limit.valid, limit.problem
    exact = compute_counting_limit(count, background, 0.95)
    assert abs(limit.observed - exact) < 4 * limit.error < 0.25 * exact
    median = compute_counting_limit(
        poisson.median(background) if background else 0, background, 0.95
    )
    assert limit.expected[2] == pytest.approx(median, abs=4 * limit.expected_errors[2])


def test_toys_approach_asymptotics_with_nuisance_parameter():
    result = fit_one_bin(50, 1000, 30, 1030)
    for compute, attribute in (
        (stats.compute_cls, "clsb"),
        (stats.compute_significance, "p_value"),
    ):
        asymptotic, toys = compute(result, "mu"), compute(result, "mu", n_toys=5000, seed=3)
        tolerance = 4 * getattr(toys, f"{attribute}_error")
        assert getattr(toys, attribute) == pytest.approx(
            getattr(asymptotic, attribute), abs=tolerance
        )
    assert toys.expected == pytest.approx(asymptotic.expected, abs=0.1)


def test_significance_of_counting_experiment_is_exact():
    answer = stats.compute_significance(fit_one_bin(4, 2.5, 0, 7), "mu", n_toys=10_000, seed=4)
    assert answer.valid
    assert answer.p_value == pytest.approx(poisson.sf(6, 2.5), abs=4 * answer.p_value_error)
    assert answer.observed == pytest.approx(norm.isf(answer.p_value))
    assert answer.expected == pytest.approx(norm.isf(poisson.sf(5, 2.5)), abs=0.1)
    deficit = stats.compute_significance(fit_one_bin(4, 2.5, 0, 1), "mu", n_toys=100, seed=4)
    assert (deficit.observed, deficit.p_value) == (0, 1)


def test_unresolved_tail_has_no_number():
    answer = stats.compute_significance(fit_one_bin(4, 2.5, 0, 20), "mu", n_toys=500, seed=5)
    assert "exceeds what 500 toys resolve" in answer.problem
    assert math.isnan(answer.observed)
    result = fit_one_bin(4, 30, 0, 2)
    assert "undefined" in stats.compute_cls(result, "mu", n_toys=500, seed=5).problem
    assert "raise `n_toys=`" in stats.compute_upper_limit(result, "mu", n_toys=500, seed=5).problem
    limit = stats.compute_upper_limit(fit_one_bin(0.05, 20, 0, 20), "mu", n_toys=500, seed=5)
    assert "beyond the upper bound" in limit.problem


@pytest.mark.parametrize(
    ("count", "background", "lower", "upper"),
    [(0, 0, 0, 2.44), (6, 3, 0.15, 8.47), (0, 3, 0, 0.95), (2, 0, 0.53, 5.91)],
)
def test_feldman_cousins_matches_published_table(count, background, lower, upper):
    result = fit_one_bin(1, background, 0, count, (0, 50))
    interval = stats.compute_interval(result, "mu", 0.9, seed=6)
    assert interval.valid, interval.problem
    assert (interval.lower, interval.upper) == pytest.approx((lower, upper), abs=0.05)
    assert interval.lower_at_limit == (lower == 0)
    assert "Feldman-Cousins" in repr(pickle.loads(pickle.dumps(interval)))


def fit_gaussian_mean(value, bounds):
    x = stats.Observable("x", -50, 50)
    return stats.fit(stats.Gaussian(x, stats.Parameter("mean", 0.5, *bounds), 1), {"x": [value]})


def test_feldman_cousins_of_gaussian_mean():
    """Table X of Feldman and Cousins gives [0, 0.81] for the measurement -1."""
    result = fit_gaussian_mean(-1.0, (-20, 20))
    interval = stats.compute_interval(result, "mean", n_toys=1500, seed=7)
    assert (interval.valid, interval.lower) == (True, 0)
    assert interval.upper == pytest.approx(0.81, abs=4 * interval.upper_error)
    interval = stats.compute_interval(result, "mean", n_toys=500, seed=7, physical_limits=True)
    assert (interval.lower, interval.upper) == pytest.approx((-2.645, 0.645), abs=0.3)


def test_interval_that_reaches_arbitrary_bound_is_not_valid():
    result = fit_one_bin(1, 3, 0, 6, (0, 5))
    interval = stats.compute_interval(result, "mu", n_toys=500, seed=8)
    assert "reaches the bound 5" in interval.problem
    interval = stats.compute_interval(result, "mu", n_toys=500, seed=8, physical_limits=True)
    assert (interval.valid, interval.upper, interval.upper_at_limit) == (True, 5, True)


def test_numbers_do_not_depend_on_threads_or_progress():
    result = fit_one_bin(5, 20, 3, 24)
    initial_thread_count = femtobarn.thread_count()
    tests = []
    try:
        for thread_count, progress in ((1, None), (3, lambda fraction: None)):
            femtobarn.set_thread_count(thread_count)
            tests.append(stats.compute_cls(result, "mu", n_toys=4000, seed=9, progress=progress))
    finally:
        femtobarn.set_thread_count(initial_thread_count)
    assert np.array_equal(tests[0].signal_statistics, tests[1].signal_statistics)
    assert np.array_equal(tests[0].background_statistics, tests[1].background_statistics)


def test_second_minima_do_not_inflate_statistic(reference_data, device):
    """In this workspace, 0.4% of toys have nuisance parameters with two minima."""
    workspace = stats.read_pyhf(reference_data / "templates" / "sbottom.json.gz")
    result = stats.fit(workspace.model, workspace.data)
    test = stats.compute_cls(result, workspace.poi, 0.3, n_toys=300, seed=1, device=device)
    # Even a toy without events gives only about twice the signal, which is 0.7 events.
    assert max(*test.signal_statistics, *test.background_statistics) < 2


def test_free_signal_position_invalidates_toy_significance():
    x = stats.Observable("x", 100, 160)
    peak = stats.Gaussian(x, stats.Parameter("position", 125, 105, 155), 1)
    model = stats.Sum([peak, stats.Uniform(x)], yields=[stats.Parameter("s", 5, 0, 100), 60])
    events = {"x": np.append(np.linspace(100, 160, 60), [124.2, 125, 125.3, 126])}
    result = stats.fit(model, events)
    asymptotic = stats.compute_significance(result, "s")
    assert asymptotic.valid
    assert "look-elsewhere" in asymptotic.notes[0]
    toys = stats.compute_significance(result, "s", n_toys=100, seed=1)
    assert "'position' is free" in toys.problem
    fixed = stats.fit(model, events, fixed={"position": 125})
    assert stats.compute_significance(fixed, "s").notes == []


def test_cls_below_resolution_has_note():
    test = stats.compute_cls(fit_one_bin(30, 20, 0, 20), "mu", n_toys=100, seed=1)
    assert test.observed == 0
    assert "a CLs of 0 means" in test.notes[0]
