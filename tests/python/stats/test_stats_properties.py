"""Invariants of fits, tested on seeded random models."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import femtobarn
from femtobarn import stats

SETTINGS = settings(max_examples=20, derandomize=True, deadline=None, database=None)

PEAKS = {
    "Gaussian": stats.Gaussian,
    "BreitWigner": stats.BreitWigner,
    "CrystalBall": lambda x, mean, width: stats.CrystalBall(x, mean, width, 1.2, 3),
    "StudentT": lambda x, mean, width: stats.StudentT(x, mean, width, 4),
    "Landau": lambda x, mean, width: stats.Landau(x, mean, width / 2),
    "Formula": lambda x, mean, width: stats.Formula(x, 1 / stats.cosh((x - mean) / width)),
}


class Case(NamedTuple):
    peak: str
    mean: float
    width: float
    slope: float
    fraction: float
    event_count: int
    seed: int

    def make_model(self, shift=0.0, scale=1.0, extended=False):
        """Return a peak on an exponential, in shift + scale * x, where x runs from 0 to 1."""
        x = stats.Observable("x", shift, shift + scale)
        mean = stats.Parameter("mean", shift + scale * self.mean, x.lower, x.upper)
        width = stats.Parameter("width", scale * self.width, scale * 0.005, scale * 0.5)
        slope = stats.Parameter("slope", self.slope / scale)
        shapes = [PEAKS[self.peak](x, mean, width), stats.Exponential(x, slope)]
        if extended:
            fractions = {"s": self.fraction, "b": 1 - self.fraction}
            yields = [
                stats.Parameter(name, f * self.event_count, 0) for name, f in fractions.items()
            ]
            return stats.Sum(shapes, yields=yields)
        return stats.Sum(shapes, fractions=[stats.Parameter("fraction", self.fraction, 0, 1)])

    def generate_sample(self):
        return self.make_model().generate(self.event_count, seed=self.seed)["x"]


CASES = st.builds(
    Case,
    st.sampled_from(list(PEAKS)),
    st.floats(0.3, 0.7),
    st.floats(0.02, 0.06),
    st.floats(-2, 2),
    st.floats(0.3, 0.7),
    st.integers(600, 3000),
    st.integers(0, 2**64 - 1),
)


def assert_close(result, values, errors):
    assert result.valid
    for name, error in errors.items():
        assert result.values[name] == pytest.approx(values[name], abs=1e-5 * error, rel=0)
        assert result.errors[name] == pytest.approx(error, rel=1e-3)


@SETTINGS
@given(CASES)
def test_fit_is_invariant_to_order_and_out_of_range_events(case):
    x = case.generate_sample()
    baseline = stats.fit(case.make_model(), {"x": x})
    shuffled = np.random.default_rng(case.seed).permutation(np.r_[x, -0.1, 1.5, np.inf])
    other = stats.fit(case.make_model(), {"x": shuffled})
    assert_close(other, baseline.values, baseline.errors)
    assert (other.nll, other.excluded) == (pytest.approx(baseline.nll, abs=1e-8), 3)


@SETTINGS
@given(CASES, st.booleans())
def test_integer_weights_equal_repeated_events(case, extended):
    x, model = case.generate_sample(), case.make_model(extended=extended)
    weights = np.random.default_rng(case.seed).integers(0, 4, len(x))
    weighted = stats.Likelihood(model, {"x": x}, weights=weights)
    repeated = stats.Likelihood(model, {"x": x.repeat(weights)})
    start = repeated.start
    assert weighted(start) == pytest.approx(repeated(start), abs=1e-8)
    assert weighted.hess(start) == pytest.approx(repeated.hess(start), rel=1e-8, abs=1e-8)
    expected, actual = stats.fit(repeated), stats.fit(weighted)
    for name, error in expected.errors.items():
        assert actual.values[name] == pytest.approx(expected.values[name], abs=1e-5 * error)


@SETTINGS
@given(CASES)
def test_errors_shrink_with_duplicated_events_but_not_with_weights(case):
    x, model = case.generate_sample(), case.make_model()
    baseline = stats.fit(model, {"x": x})
    reduced_errors = {name: error / 2**0.5 for name, error in baseline.errors.items()}
    assert_close(stats.fit(model, {"x": np.r_[x, x]}), baseline.values, reduced_errors)
    ones, twos = (stats.fit(model, {"x": x}, weights=np.full(len(x), w)) for w in (1, 2))
    assert_close(twos, baseline.values, ones.errors)
    assert twos.nll == pytest.approx(2 * baseline.nll, abs=1e-8)


@SETTINGS
@given(CASES, st.floats(-1000, 1000), st.floats(-6, 6))
def test_fit_is_equivariant_under_affine_transform(case, offset, decades):
    x, scale = case.generate_sample(), 10**decades
    shift = offset * scale
    baseline = stats.fit(case.make_model(), {"x": x})
    transformed = stats.fit(case.make_model(shift, scale), {"x": shift + scale * x})
    factors = {"mean": scale, "width": scale, "slope": 1 / scale, "fraction": 1}
    values = {name: factor * baseline.values[name] for name, factor in factors.items()}
    values["mean"] += shift
    assert_close(
        transformed, values, {name: f * baseline.errors[name] for name, f in factors.items()}
    )
    assert transformed.nll == pytest.approx(baseline.nll + len(x) * np.log(scale), abs=1e-5)


@SETTINGS
@given(CASES)
def test_yields_match_event_count_fraction_and_sweights(case):
    data, model = {"x": case.generate_sample()}, case.make_model(extended=True)
    baseline, extended = stats.fit(case.make_model(), data), stats.fit(model, data)
    fraction = baseline.values["fraction"]
    expected = pytest.approx(
        [fraction * case.event_count, (1 - fraction) * case.event_count], abs=1e-3
    )
    assert [extended.values["s"], extended.values["b"]] == expected
    assert [w.sum() for w in stats.sweights(model, data, extended.values)] == expected
    shape = ("mean", "width", "slope")
    assert_close(extended, baseline.values, {name: baseline.errors[name] for name in shape})


@SETTINGS
@given(CASES)
def test_fit_is_invariant_to_splitting_by_category_and_range(case):
    x, model = case.generate_sample(), case.make_model()
    baseline = stats.fit(model, {"x": x})
    simultaneous = stats.Simultaneous("k", {0: model, 1: model})
    ranges = {"x": [(0, case.mean), (case.mean, 1)]}
    split = stats.fit(simultaneous, {"x": x, "k": x > case.fraction}, ranges=ranges)
    assert_close(split, baseline.values, baseline.errors)


@SETTINGS
@given(CASES, st.lists(st.floats(-4, 12), min_size=1, max_size=4))
def test_scan_point_equals_fit_with_fixed_parameter(case, sigmas):
    data = {"x": case.generate_sample()}
    result = stats.fit(case.make_model(), data)
    points = result.values["slope"] + result.errors["slope"] * np.array(sigmas)
    delta_nll = result.scan("slope", points)
    assert delta_nll.tolist() == [result.scan("slope", [point])[0] for point in points]
    peak, background = case.make_model().components
    fixed_shapes = [peak, stats.Exponential(*background.observables, points[0])]
    other = stats.fit(stats.Sum(fixed_shapes, fractions=[stats.Parameter("f", 0.5, 0, 1)]), data)
    assert delta_nll[0] == pytest.approx(other.nll - result.nll, abs=1e-5)


@pytest.mark.parametrize("n_events", [None, 700])
def test_toys_are_independent_of_sharding_and_threads_when_envelope_grows(n_events, device):
    x, error = stats.Observable("x", -5, 5), stats.Observable("error", 0.01, 1)
    shape = stats.Gaussian(x, stats.Parameter("mean", 0), error)
    model = stats.Sum([shape], yields=[stats.Parameter("n", 700, 0)])
    errors = np.ones(200_001)
    errors[[40_000, 100_000]] = 0.1, 0.01  # rows that the sampler's pilot run misses
    options = {"conditions": {"error": errors}, "device": device, "seed": 0}
    small_sample, large_sample = (model.generate(n, **options)["x"] for n in (1000, 50_000))
    assert not np.array_equal(
        femtobarn.to_numpy(small_sample), femtobarn.to_numpy(large_sample)[:1000]
    )

    def fit_toy_means(first, end):
        study = stats.toys(model, n_events=n_events, first_toy=first, n_toys=end - first, **options)
        return study.values["mean"].tolist()

    all_means, thread_count = fit_toy_means(0, 200), femtobarn.thread_count()
    assert len(set(all_means)) == 200
    assert (
        fit_toy_means(0, 1)
        + fit_toy_means(1, 58)
        + fit_toy_means(58, 141)
        + fit_toy_means(141, 200)
        == all_means
    )
    try:
        femtobarn.set_thread_count(thread_count + 2)
        assert fit_toy_means(0, 200) == all_means
        repeated = model.generate(50_000, **options)["x"]
        assert np.array_equal(femtobarn.to_numpy(repeated), femtobarn.to_numpy(large_sample))
    finally:
        femtobarn.set_thread_count(thread_count)
