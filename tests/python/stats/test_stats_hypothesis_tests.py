"""Asymptotic CLs, upper limits and significances."""

import json
import math
import pickle

import numpy as np
import pytest
from inference_reference import (
    ReferenceProfile,
    compute_poisson_nll,
    compute_reference_cls,
    fit_one_bin,
    make_one_bin_model,
)
from scipy.stats import norm, truncexpon

from femtobarn import ArgumentError, stats


def fit_workspace(reference_data, name):
    directory = reference_data / "templates"
    workspace = stats.read_pyhf(directory / f"{name}.json.gz")
    expected = json.loads((directory / f"{name}.expected.json").read_text())
    return stats.fit(workspace.model, workspace.data), workspace.poi, expected


@pytest.mark.parametrize("name", ["sbottom", "four_top", "vh_ww"])
def test_published_workspaces_match_references(reference_data, name):
    result, poi, expected = fit_workspace(reference_data, name)
    test, reference = stats.compute_cls(result, poi, 1.0), expected["cls_at_1"]
    assert test.valid
    assert test.observed == pytest.approx(reference["observed"], rel=1e-4)
    assert test.expected == pytest.approx(reference["expected"], rel=1e-4)
    assert test.statistic == pytest.approx(reference["q"], rel=1e-4)
    assert test.asimov_statistic == pytest.approx(reference["q_asimov"], rel=1e-4)
    significance = stats.compute_significance(result, poi)
    assert significance.valid
    assert significance.statistic == pytest.approx(expected["q0"], rel=1e-4)
    if "upper_limit" in expected:
        limit = stats.compute_upper_limit(result, poi)
        assert limit.valid
        assert limit.observed == pytest.approx(expected["upper_limit"]["observed"], rel=1e-4)
        assert limit.expected == pytest.approx(expected["upper_limit"]["expected"], rel=1e-4)


@pytest.mark.parametrize("empty_bins", [0, 1])
@pytest.mark.parametrize(("level", "expected"), [(0.95, 2.2826), (0.9, 1.8893)])
def test_limit_follows_level_and_ignores_empty_bins(level, expected, empty_bins):
    result = fit_one_bin(5, 20, 3, 20, empty_bins=empty_bins)
    limit = stats.compute_upper_limit(result, "mu", level)
    assert (limit.valid, limit.notes) == (True, [])
    assert limit.observed == pytest.approx(expected, abs=1e-4)
    assert stats.compute_cls(result, "mu", limit.observed).observed == pytest.approx(1 - level)


def test_limit_beyond_bound_has_no_number():
    limit = stats.compute_upper_limit(fit_one_bin(0.05, 20, 3, 20), "mu")
    assert not limit.valid
    assert "observed limit is beyond the upper bound of 'mu', 10" in limit.problem
    assert np.isnan([limit.observed, *limit.expected]).all()
    limit = stats.compute_upper_limit(fit_one_bin(0.05, 20, 3, 20, (0, 1000)), "mu")
    assert limit.observed == pytest.approx(228.26, abs=0.01)
    limit = stats.compute_upper_limit(fit_one_bin(0.05, 20, 3, 20, (0, 300)), "mu")
    assert "expected limit at +1 sigma is beyond" in limit.problem
    assert np.isnan(limit.expected).tolist() == [False, False, False, True, True]


@pytest.mark.parametrize("signal", [5e-6, 5e5])
def test_limit_scales_with_signal(signal):
    model = make_one_bin_model(signal, 20, 3, (0, math.inf))
    limit = stats.compute_upper_limit(stats.fit(model, {"region": [20]}), "mu")
    assert limit.valid
    assert limit.observed * signal / 5 == pytest.approx(2.2826, abs=1e-4)


def test_cls_without_sensitivity_is_one():
    result = fit_one_bin(0.005, 28, 5, 28)
    test = stats.compute_cls(result, "mu", 1.0)
    assert test.valid
    assert test.observed == pytest.approx(0.99945, abs=1e-5)
    test = stats.compute_cls(result, "mu", 0)
    assert [test.observed, *test.expected] == [1] * 6


def test_cls_of_large_deficit_does_not_underflow():
    test = stats.compute_cls(fit_one_bin(10, 10_000, 0, 5000), "mu", 1.0)
    assert test.clb == 0
    q, a = test.statistic, math.sqrt(test.asimov_statistic)
    log_cls = norm.logsf((q + a * a) / (2 * a)) - norm.logsf((q - a * a) / (2 * a))
    assert test.observed == pytest.approx(math.exp(log_cls), rel=1e-9)


@pytest.mark.parametrize(
    ("count", "background", "error"), [(0, 3, 1), (3, 9, 2), (31, 20, 3), (2000, 1000, 30)]
)
def test_one_bin_matches_scipy(count, background, error):
    tau = (background / error) ** 2

    def make_profile(count, auxiliary):
        def compute_nll(mu, values):
            means = np.array([5 * mu + values[0] * background, values[0] * tau])
            return compute_poisson_nll([count, auxiliary], means)

        return ReferenceProfile(compute_nll, [1.0], 300)

    def make_asimov_profile(mu):
        gamma = observed.fit(mu).x[0]
        return make_profile(5 * mu + gamma * background, gamma * tau)

    observed = make_profile(count, tau)
    result = fit_one_bin(5, background, error, count, (-1, 300))
    assert_matches_reference(result, observed, make_asimov_profile)


def assert_matches_reference(result, observed, make_asimov_profile):
    limit = stats.compute_upper_limit(result, "mu")
    assert limit.valid, limit.problem
    asimov = make_asimov_profile(0)
    statistics = observed.compute_q(limit.observed), asimov.compute_q(limit.observed)
    assert compute_reference_cls(*statistics) == pytest.approx(0.05, rel=2e-4)
    for sigmas, value in zip(range(-2, 3), limit.expected, strict=True):
        cls = norm.cdf(sigmas - math.sqrt(asimov.compute_q(value))) / norm.cdf(sigmas)
        assert cls == pytest.approx(0.05, rel=2e-4)
    significance = stats.compute_significance(result, "mu")
    assert significance.valid, significance.problem
    assert significance.statistic == pytest.approx(observed.compute_q0(), rel=1e-4, abs=1e-7)
    assert significance.p_value == pytest.approx(norm.sf(significance.observed))
    assert significance.expected**2 == pytest.approx(make_asimov_profile(1).compute_q0(), rel=1e-4)


@pytest.mark.parametrize("background", [0, 3])
def test_zero_events_without_nuisance_parameters(background):
    result = fit_one_bin(1, background, 0, 0, (0, 50))
    limit = stats.compute_upper_limit(result, "mu")
    assert limit.valid, limit.problem
    assert "far from Gaussian" in limit.notes[0]
    mu = limit.observed
    asimov_q = 2 * (mu - background * math.log1p(mu / background) if background else mu)
    assert compute_reference_cls(2 * mu, asimov_q) == pytest.approx(0.05, rel=1e-5)
    assert stats.compute_significance(result, "mu").observed == 0


def test_events_without_background_are_infinitely_significant():
    result = fit_one_bin(1, 0, 0, 3, (0, 50))
    significance = stats.compute_significance(result, "mu")
    assert (significance.valid, significance.observed, significance.p_value) == (True, math.inf, 0)
    limit = stats.compute_upper_limit(result, "mu")
    assert limit.valid, limit.problem
    q = 2 * (limit.observed - 3 - 3 * math.log(limit.observed / 3))
    assert compute_reference_cls(q, 2 * limit.observed) == pytest.approx(0.05, rel=1e-5)


@pytest.mark.parametrize("has_templates", [False, True])
@pytest.mark.parametrize("width", [0.4, 0.01])
def test_unbinned_and_mixed_models_match_scipy(device, width, has_templates):
    """A peak of 12 mu events on 200 k events of slope -0.3 s, and a counting channel."""
    x = stats.Observable("x", 0, 10)
    mu = stats.Parameter("mu", 1, 0, 20)
    k, s = stats.Parameter("k", 1, 0.01, 10), stats.Parameter("s", 1, 0.01, 10)
    shapes = [stats.Gaussian(x, 4, width), stats.Exponential(x, -0.3 * s)]
    generator = np.random.default_rng(1)
    events = truncexpon.rvs(3, scale=1 / 0.3, size=190, random_state=generator)
    events = np.append(events, generator.normal(4, width, 8))
    likelihood = stats.Likelihood(
        stats.Sum(shapes, yields=[12 * mu, 200 * k]),
        {"x": events},
        constraints=[stats.Constraint(s, 1.05, 0.1)],
        device=device,
    )
    signal, background, counts = np.array([[4.0, 1], [10, 30], [15, 26]]) * has_templates
    if has_templates:
        samples = [
            stats.Sample("signal", signal, modifiers=[stats.NormFactor(mu)]),
            stats.Sample("background", background, modifiers=[stats.NormFactor(k)]),
        ]
        likelihood += stats.Likelihood(stats.TemplateModel({"bins": samples}), {"bins": counts})

    def compute_intensity(points, mu, values):
        slope = 0.3 * values[1]
        peak = np.exp(-0.5 * ((points - 4) / width) ** 2) / (width * math.sqrt(2 * math.pi))
        continuum = slope * np.exp(-slope * points) / -math.expm1(-10 * slope)
        return 12 * mu * peak + 200 * values[0] * continuum

    def make_profile(points, weights, counts, measurement):
        def compute_nll(mu, values):
            nll = 12 * mu + 200 * values[0] + 0.5 * ((values[1] - measurement) / 0.1) ** 2
            nll -= np.sum(weights * np.log(compute_intensity(points, mu, values)))
            return nll + compute_poisson_nll(counts, mu * signal + values[0] * background)

        return ReferenceProfile(compute_nll, [1.0, 1.0], 20)

    def make_asimov_profile(mu):
        values = observed.fit(mu).x
        edges = np.array([0, 4 - 8 * width, 4, 4 + 8 * width, 10])
        nodes, weights = np.polynomial.legendre.leggauss(40)
        half_widths = np.diff(edges)[:, None] / 2
        points = (edges[:-1, None] + half_widths * (1 + nodes)).ravel()
        weights = (half_widths * weights).ravel() * compute_intensity(points, mu, values)
        return make_profile(points, weights, mu * signal + values[0] * background, values[1])

    observed = make_profile(events, 1, counts, 1.05)
    assert_matches_reference(stats.fit(likelihood), observed, make_asimov_profile)


def test_curve_interpolates_tested_points():
    result = fit_one_bin(5, 20, 3, 27)
    limit = stats.compute_upper_limit(result, "mu")
    for curve, tolerance in ((limit.points, 1e-7), (limit.curve, 5e-3)):
        for index in range(0, len(curve.values), 1 + len(curve.values) // 12):
            test = stats.compute_cls(result, "mu", curve.values[index])
            assert curve.observed[index] == pytest.approx(test.observed, abs=tolerance)
            assert curve.expected[:, index] == pytest.approx(test.expected, abs=tolerance)


def make_two_minimum_likelihood():
    """Bin 0 gives `k` the minima -2 and 2, and bin 1 prefers the negative one."""
    mu, k = stats.Parameter("mu", 1, 0, 50), stats.Parameter("k", -2, -5, 5)
    samples = [
        stats.Sample("signal", [0, 0, 10], modifiers=[stats.NormFactor(mu)]),
        stats.Sample("even", [1, 0, 0], modifiers=[stats.NormFactor(2 + k * k)]),
        stats.Sample("odd", [0, 1, 4], modifiers=[stats.NormFactor(10 + k)]),
    ]
    return stats.Likelihood(stats.TemplateModel({"bins": samples}), {"bins": [6, 9, 62]})


def test_lower_minimum_replaces_that_of_result():
    likelihood = make_two_minimum_likelihood()
    best, local = (stats.fit(likelihood, start={"k": start}) for start in (-2, 2))
    assert local.valid
    assert local.nll > best.nll + 0.1
    for compute, argument in ((stats.compute_upper_limit, 0.95), (stats.compute_cls, 3.1)):
        answer, expected = (compute(result, "mu", argument) for result in (local, best))
        assert answer.valid
        assert answer.observed == pytest.approx(expected.observed, rel=1e-5)
    answer = stats.compute_upper_limit(local, "mu")
    assert answer.minimum_improvement == pytest.approx(local.nll - best.nll, abs=1e-5)
    assert "lower than the result's" in repr(answer)


def test_invalid_fit_gives_invalid_answer():
    result = stats.fit(make_one_bin_model(5, 20, 3), {"region": [60]}, max_evaluations=1, retries=0)
    assert not result.converged
    for compute in (stats.compute_cls, stats.compute_significance, stats.compute_impacts):
        assert compute(result, "mu").problem.startswith("the fit is not valid")


def test_significance_restricted_by_bound_is_not_valid():
    assert (
        "upper limit 2"
        in stats.compute_significance(fit_one_bin(5, 20, 3, 60, (0, 2)), "mu").problem
    )


def test_fixed_parameters_stay_fixed():
    result = stats.fit(make_one_bin_model(5, 20, 3), {"region": [22]}, fixed={"gamma[0]": 1.2})
    expected = stats.compute_upper_limit(fit_one_bin(5, 24, 0, 22), "mu")
    limit = stats.compute_upper_limit(result, "mu")
    assert [limit.observed, *limit.expected] == pytest.approx(
        [expected.observed, *expected.expected]
    )


@pytest.mark.parametrize(
    "compute",
    [
        stats.compute_cls,
        stats.compute_upper_limit,
        stats.compute_significance,
        stats.compute_impacts,
    ],
)
def test_answers_pickle_print_and_report_progress(compute):
    result = pickle.loads(pickle.dumps(fit_one_bin(5, 20, 3, 27)))
    fractions = []
    answer = compute(result, "mu", progress=fractions.append)
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    assert (answer.valid, answer.problem, answer.failed_fit_count) == (True, "", 0)
    copy = pickle.loads(pickle.dumps(answer))
    assert "Valid" in repr(copy)
    assert json.dumps(copy.to_dict()) == json.dumps(answer.to_dict())
    with pytest.raises(ZeroDivisionError):
        compute(result, "mu", progress=lambda fraction: 1 / 0)


def test_blinded_parameters():
    x = stats.Observable("x", 0, 10)
    mu, k = stats.Parameter("mu", 1, 0, 20), stats.Parameter("k", 1, 0.1, 10)

    def fit_model(mu, k):
        shapes = [stats.Gaussian(x, 4, 0.3), stats.Exponential(x, -0.3)]
        model = stats.Sum(shapes, yields=[10 * mu, 100 * k])
        events = {"x": np.append(np.linspace(0, 3, 100) ** 2, [4.0] * 9)}
        return stats.fit(model, events, constraints=[stats.Constraint(k, 1.1, 0.2)])

    expected = stats.compute_upper_limit(fit_model(mu, k), "mu")
    limit = stats.compute_upper_limit(fit_model(mu, k.blinded("key", 3)), "mu")
    assert [limit.observed, *limit.expected] == pytest.approx(
        [expected.observed, *expected.expected]
    )
    result = fit_model(mu.blinded("key", 3), k)
    for name in ("cls", "upper_limit", "significance", "interval"):
        with pytest.raises(ArgumentError, match="blinded"):
            getattr(stats, f"compute_{name}")(result, "mu")


def test_bad_arguments_are_named(tmp_path):
    result = fit_one_bin(5, 20, 3, 20)
    result.save(tmp_path / "result.fit")
    x = stats.Observable("x", 0, 1)
    slope = stats.Exponential(x, -stats.Parameter("mu", 1, 0, 9))
    weighted = stats.fit(slope, {"x": [0.1, 0.2, 0.6]}, weights=[1, 2, 1])
    fixed = stats.fit(result.likelihood, fixed={"mu": 1})
    for call, message in [
        (lambda: stats.compute_cls(result, "nu"), "poi is 'nu'"),
        (lambda: stats.compute_cls(result, "mu", -1), "value is -1"),
        (lambda: stats.compute_cls(result, "mu", math.nan), "value is nan"),
        (lambda: stats.compute_cls(result, "mu", n_toys=0), "n_toys is 0"),
        (lambda: stats.compute_cls(result, "mu", progress=3), "progress must be a function"),
        (lambda: stats.compute_cls("result", "mu"), "result must be of type Result"),
        (lambda: stats.compute_cls(fixed, "mu"), "which is fixed"),
        (lambda: stats.compute_cls(weighted, "mu"), "weighted"),
        (lambda: stats.compute_cls(stats.Result.load(tmp_path / "result.fit"), "mu"), "loaded"),
        (lambda: stats.compute_cls(fit_one_bin(5, 20, 3, 20, (0.5, 9)), "mu"), "must include 0"),
        (lambda: stats.compute_upper_limit(result, "mu", 95), "level is 95"),
        (lambda: stats.compute_upper_limit(result, "mu", n_toys=10), "cannot resolve"),
        (lambda: stats.compute_significance(result, "mu", alternative=11), "alternative is 11"),
        (lambda: stats.compute_interval(result, "mu", n_toys=None), "n_toys must be a number"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            call()


@pytest.mark.parametrize("seed", [25, 37, 56, 79])
def test_limits_agree_with_cls_for_one_sided_variations(seed):
    """A variation that lowers a background in both directions gives the fits two minima."""
    generator = np.random.default_rng(seed)
    counts = generator.uniform(100, 1000, (3, 4)) * [[0.05], [1], [1]]
    mu = stats.NormFactor(stats.Parameter("mu", 1, 0, 1000))
    samples = [stats.Sample("signal", counts[0], modifiers=[mu])]
    for index in (1, 2):
        factors = generator.lognormal(0, 0.15, (2, 2))
        modifiers = [stats.NormSys(f"scale_{k}", *pair) for k, pair in enumerate(factors)]
        samples.append(stats.Sample(f"background_{index}", counts[index], modifiers=modifiers))
    data = {"region": generator.poisson(counts.sum(axis=0))}
    result = stats.fit(stats.TemplateModel({"region": samples}), data)
    limit = stats.compute_upper_limit(result, "mu")
    assert limit.valid, limit.problem
    assert stats.compute_cls(result, "mu", limit.observed).observed == pytest.approx(0.05, rel=1e-4)
    for band, value in enumerate(limit.expected):
        cls = stats.compute_cls(result, "mu", value).expected[band]
        assert cls == pytest.approx(0.05, rel=1e-4)
