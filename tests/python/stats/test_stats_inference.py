"""Weights, profiles, goodness of fit, and results as text and as files."""

import resource
from pathlib import Path

import numpy as np
import pytest
import scipy.stats as ss

import femtobarn
from femtobarn import stats
from femtobarn.bench.stats import make_f1
from femtobarn.stats import Exponential, Gaussian, Observable, Parameter, Sum

X = Observable("x", -50, 50)
VALUES = np.random.default_rng(1).normal(1, 2, 400)
MODEL = Gaussian(X, Parameter("mean", 0), Parameter("sigma", 1, 0.1, 9))


def compute_delta_nll(mean, sigma):
    best = ss.norm.logpdf(VALUES, VALUES.mean(), VALUES.std()).sum()
    return best - ss.norm.logpdf(VALUES, mean, sigma).sum()


@pytest.mark.parametrize("scale", [1e-6, 1, 300])
def test_weighted_errors_match_weighted_sums(scale, device):
    """ROOT's issue 11660 and zfit's issue 606, with some weights negative."""
    w = scale * np.random.default_rng(2).normal(1, 1, len(VALUES))
    model = Sum([MODEL], yields=[Parameter("n", 100 * scale)])
    result = stats.fit(model, {"x": VALUES}, weights=w, device=device)
    mean = np.average(VALUES, weights=w)
    error = np.sqrt(np.sum((w * (VALUES - mean)) ** 2)) / w.sum()
    assert result.valid
    assert (result.values["n"], result.values["mean"]) == pytest.approx((w.sum(), mean), rel=1e-6)
    assert (result.errors["n"], result.errors["mean"]) == pytest.approx(
        (np.sqrt(w @ w), error), rel=1e-3
    )
    assert result.minos("mean") == pytest.approx((-error, error), rel=0.01)


def test_unit_weights_match_unweighted_errors(device):
    """ROOT's issue 11112."""
    model, truth = make_f1()
    data = model.generate(50_000, truth, seed=0)
    unweighted, weighted = (
        stats.fit(model, data, weights=w, device=device) for w in (None, np.ones(50_000))
    )
    assert weighted.values == pytest.approx(unweighted.values, rel=1e-8)
    assert weighted.errors == pytest.approx(unweighted.errors, rel=0.02)


def test_weighted_pulls_have_unit_width():
    rng = np.random.default_rng(3)
    t = rng.exponential(2, 400_000)
    model = Exponential(Observable("t", 0, 99), Parameter("slope", -1, -9, 0))
    study = stats.fit_many(model, {"t": t}, np.arange(0, 400_001, 400), weights=np.exp(-t / 2))
    assert np.std((study.values["slope"] + 1) / study.errors["slope"]) == pytest.approx(1, abs=0.07)


def test_sweights_match_reference(device):
    x = Observable("x", 0, 10)
    peak, flat = Gaussian(x, 5, Parameter("sigma", 0.5, 0.1, 2)), stats.Uniform(x)
    model = Sum([peak, flat], yields=[Parameter("s", 1000), Parameter("b", 3000)])
    data = {"x": np.append(model.generate(seed=1)["x"], 11)}
    result = stats.fit(model, data, device=device)
    weights = np.array(stats.sweights(model, data, result.values, device=device))

    shapes = np.array([peak.density(data, {"sigma": result.values["sigma"]}), flat.density(data)])[
        :, :-1
    ]
    ratios = shapes / (model.weights(result.values) @ shapes)
    np.testing.assert_allclose(
        weights[:, :-1], np.linalg.solve(ratios @ ratios.T, ratios), atol=1e-9
    )
    np.testing.assert_allclose(weights.sum(axis=1), model.weights(result.values), rtol=1e-6)
    assert not weights[:, -1].any()


def test_scan_and_significance_match_closed_form(device):
    result = stats.fit(MODEL, {"x": VALUES}, device=device)
    points = np.array([1.4, 0, 0.9, 3, 1.1])
    expected = [
        compute_delta_nll(point, np.sqrt(np.mean((VALUES - point) ** 2))) for point in points
    ]
    np.testing.assert_allclose(result.scan("mean", points), expected, atol=1e-6)
    assert result.significance("mean") == pytest.approx(np.sqrt(2 * expected[1]))
    assert result.significance("mean", 3) == pytest.approx(-np.sqrt(2 * expected[3]))
    for offset in result.minos("sigma", 2):
        assert compute_delta_nll(VALUES.mean(), VALUES.std() + offset) == pytest.approx(2, abs=1e-3)


def test_contour_matches_closed_form(device):
    result = stats.fit(MODEL, {"x": VALUES}, device=device)
    points = result.contour("mean", "sigma", level=0.95, points=12)
    np.testing.assert_allclose(
        [2 * compute_delta_nll(*point) for point in points], ss.chi2.ppf(0.95, 2), rtol=1e-3
    )
    offsets = points - list(result.values.values())
    assert np.all(np.diff(np.unwrap(np.arctan2(offsets[:, 1], offsets[:, 0]))) > 0)


def test_p_value_is_uniform_for_true_model_and_small_for_wrong_model(device):
    model, truth = make_f1()
    test_results = [
        stats.fit(model, model.generate(3000, truth, seed=k), device=device).goodness_of_fit()
        for k in range(60)
    ]
    assert ss.kstest([test_result.p_value for test_result in test_results], "uniform").pvalue > 0.01
    assert [test_result.p_value for test_result in test_results] == pytest.approx(
        [ss.chi2.sf(*test_result[:2]) for test_result in test_results]
    )
    wrong = Exponential(model.observables[0], Parameter("slope", -1))
    assert (
        stats.fit(wrong, model.generate(3000, truth, seed=0), device=device)
        .goodness_of_fit()
        .p_value
        < 1e-20
    )


def test_goodness_of_fit_handles_conditional_and_two_dimensional_models():
    x, y = Observable("x", -5, 5), Observable("y", 0.5, 2)
    conditional = Gaussian(x, 0, Parameter("scale", 1, 0.1, 5) * y)
    joint = stats.Product([conditional, Exponential(y, Parameter("slope", -1))])
    data = joint.generate(20_000, seed=2)
    for model in (conditional, joint):
        assert stats.fit(model, data).goodness_of_fit().p_value > 0.01
    assert stats.fit(Gaussian(x, 0, Parameter("s", 1)), data).goodness_of_fit().p_value < 1e-6


STORED_1 = (Path(__file__).parent / "stored" / "result_1.fit").read_text()
STORED_2 = (Path(__file__).parent / "stored" / "result_2.fit").read_text()

EXPECTED_TABLE = """Valid fit
nll -12.5000, 400 weighted events (3 more are outside the range), 6 evaluations on cpu:avx2

parameter    value   error
mean "<b>"  0.8712  0.0912  blinded
n            12346     111  at limit
width       2.4952   fixed"""


def test_format_1_file_loads_and_prints_as_table(tmp_path):
    (tmp_path / "old").write_text(STORED_1)
    result = stats.Result.load(tmp_path / "old")
    assert str(result) == EXPECTED_TABLE
    assert "&lt;b&gt;" in result._repr_html_()
    result.save(tmp_path / "new")
    assert (tmp_path / "new").read_text() == STORED_2.replace("counts 7", "counts 0")
    with pytest.raises(femtobarn.ArgumentError, match="no data"):
        result.minos("n")


def test_format_2_file_round_trips(tmp_path):
    (tmp_path / "old").write_text(STORED_2)
    result = stats.Result.load(tmp_path / "old")
    assert (result.events, result.excluded, result.excluded_by_category) == (400, 3, 7)
    result.save(tmp_path / "new")
    assert (tmp_path / "new").read_text() == STORED_2


def test_save_is_lossless_and_does_not_overwrite(tmp_path):
    result = stats.fit(MODEL, {"x": VALUES})
    result.save(tmp_path / "fit")
    loaded = stats.Result.load(tmp_path / "fit")
    assert (loaded.values, loaded.errors, loaded.nll) == (result.values, result.errors, result.nll)
    np.testing.assert_array_equal(loaded.covariance, result.covariance)
    with pytest.raises((OSError, ValueError), match="exists"):
        result.save(tmp_path / "fit")


def test_failed_write_raises_and_preserves_existing_file(tmp_path):
    result = stats.fit(MODEL, {"x": VALUES})
    (path := tmp_path / "file").write_text("old")
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (50, original_limits[1])
    )  # a longer write fails, as on a full disk
    try:
        with pytest.raises(OSError, match="too large"):
            result.save(path, force=True)
        with pytest.raises(OSError, match="too large"):
            stats.write_hs3(path, MODEL, force=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (STORED_1[:-30], "ends too early"),
        (STORED_1.replace("result 1", "result 3"), "format version 3"),
        (STORED_1.replace("-12.5", "-12,5"), "malformed"),
        (STORED_1.replace("parameters 3", "parameters 99999999"), "the limit is"),
        ("x,y\n1,2\n", "not a stored fit result"),
    ],
    ids=["cut", "newer", "comma", "huge", "other"],
)
def test_corrupt_result_file_raises(text, cause, tmp_path):
    (tmp_path / "fit").write_text(text)
    with pytest.raises(femtobarn.ArgumentError, match=cause):
        stats.Result.load(tmp_path / "fit")
