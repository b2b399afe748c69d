"""Piecewise constant functions, and kernel estimates with negative weights."""

import pickle

import numpy as np
import pytest
import scipy.optimize
import scipy.stats as ss
import stats_reference as reference

import femtobarn
from femtobarn import stats
from femtobarn.stats import Formula, Observable, Parameter

EDGES = np.array([0, 0.3, 0.7, 1.5, 4, 10])
EFFICIENCIES = np.array([0.1, 0.35, 0.6, 0.8, 0.9])


def test_acceptance_with_unequal_bins_gives_lifetime(device):
    rng = np.random.default_rng(1)
    times = ss.truncexpon.rvs(10 / 1.5, scale=1.5, size=6000, random_state=rng)
    times = times[rng.random(6000) < EFFICIENCIES[np.digitize(times, EDGES) - 1]]

    def compute_nll(tau):
        norm = tau * EFFICIENCIES @ -np.diff(np.exp(-EDGES / tau))
        return times.sum() / tau + len(times) * np.log(norm)

    expected = scipy.optimize.minimize_scalar(compute_nll, bounds=(1, 2), method="bounded").x
    t = Observable("t", 0, 10)
    acceptance = Formula(t, stats.piecewise(t, EDGES, EFFICIENCIES))
    model = stats.Product([stats.Exponential(t, -1 / Parameter("tau", 1, 0.1, 9)), acceptance])
    result = stats.fit(pickle.loads(pickle.dumps(model)), {"t": times}, device=device)
    assert result.valid
    assert result.values["tau"] == pytest.approx(expected, abs=1e-4)


def test_edges_belong_to_bin_above_and_outside_is_zero(device):
    t = Observable("t", -1, 11)
    model = Formula(t, stats.piecewise(t, EDGES, EFFICIENCIES))
    density = model.density({"t": [-0.5, *EDGES, 10.5]}, device=device)
    expected = np.array([0, *EFFICIENCIES, EFFICIENCIES[-1], 0]) / (EFFICIENCIES @ np.diff(EDGES))
    np.testing.assert_allclose(density, expected, rtol=1e-12)


def test_two_dimensional_grid(device):
    pt, eta = Observable("pt", 0, 10), Observable("eta", -2.5, 2.5)
    eta_edges = np.array([0, 0.8, 1.4, 2.5])
    rng = np.random.default_rng(2)
    values = rng.uniform(0.1, 1, (5, 3))
    acceptance = stats.piecewise([pt, abs(eta)], [EDGES, eta_edges], values)
    model = Formula([pt, eta], pickle.loads(pickle.dumps(2 * acceptance)) * stats.exp(-pt))
    points = {"pt": rng.uniform(0, 10, 40), "eta": rng.uniform(-2.5, 2.5, 40)}
    bins = np.digitize(points["pt"], EDGES) - 1, np.digitize(abs(points["eta"]), eta_edges) - 1
    norm = -np.diff(np.exp(-EDGES)) @ values @ (2 * np.diff(eta_edges))
    expected = values[bins] * np.exp(-points["pt"]) / norm
    np.testing.assert_allclose(model.density(points, device=device), expected, rtol=1e-9)


def test_values_may_be_parameters(device):
    x = Observable("x", 0, 7)
    values = [1, Parameter("a", 1, 0, 9), Parameter("b", 1, 0, 9)]
    model = Formula(x, stats.piecewise(x, [0, 1, 3, 7], values))
    result = stats.fit(model, {"x": np.repeat([0.5, 2, 5], [100, 500, 200])}, device=device)
    assert result.valid
    assert list(result.values.values()) == pytest.approx([2.5, 0.5], rel=1e-4)
    assert result.errors["a"] == pytest.approx(2.5 * np.sqrt(1 / 100 + 1 / 500), rel=1e-3)


@pytest.mark.parametrize(
    ("make_arguments", "message"),
    [
        (lambda x: (x, [0, 1, 2], [1]), "shape"),
        (lambda x: ([x, x * x], [[0, 1, 2], [0, 1]], [[1, 2]]), "shape"),
        (lambda x: ([x, x * x], [[0, 1]], [1]), "2 arguments and 1 lists"),
        (lambda x: (x, [0, 2, 1], [1, 2]), "ascend"),
        (lambda x: (x, [0, 1], [np.nan]), "finite"),
        (lambda x: (x, [0, 1], ["1"]), "a value of piecewise"),
        (lambda _: (Parameter("p", 1), [0, 1], [1]), "no observable"),
    ],
)
def test_invalid_grid_raises(make_arguments, message):
    with pytest.raises(femtobarn.ArgumentError, match=message):
        stats.piecewise(*make_arguments(Observable("x", 0, 2)))


@pytest.mark.parametrize("event_count", [300, 20_000])
def test_kernel_estimate_subtracts_negative_weights(event_count, device):
    """A background subtraction, whose sum of kernels falls below 0 in the tails."""
    rng = np.random.default_rng(event_count)
    sample = np.concatenate([rng.normal(0, 0.7, event_count), rng.uniform(-4, 4, 2 * event_count)])
    weights = np.repeat([1, 1, -1], event_count)
    shape = stats.KernelEstimate(Observable("x", -4, 4), sample, 0.3, mirror=False, weights=weights)

    def sum_kernels(points):
        return np.array([weights @ np.exp(-0.5 * ((x - sample) / 0.3) ** 2) for x in points])

    points = np.linspace(-4, 4, 81)
    sums = sum_kernels(points)
    assert sums.min() < 0
    density = shape.density({"x": points}, device=device)
    np.testing.assert_allclose(density / density[40], np.maximum(sums, 0) / sums[40], atol=1e-7)
    total = reference.integrate(lambda x: shape.density({"x": x}), -4, 4, points[::4])
    assert total == pytest.approx(1, abs=1e-6)


def test_default_bandwidth_ignores_cancelling_weights():
    rng = np.random.default_rng(3)
    signal, background = rng.normal(0, 1, 3000), rng.uniform(-5, 5, 1000)
    sample, weights = (
        np.r_[signal, background, background],
        np.repeat([1, 1, -1], [3000, 1000, 1000]),
    )
    x, points = Observable("x", -5, 5), {"x": np.linspace(-2, 2, 9)}
    robust_width = min(signal.std(), ss.iqr(signal) / 1.349)
    bandwidth = 0.9 * robust_width * (3000**2 / 5000) ** -0.2
    expected = ss.norm.pdf(points["x"][:, None], signal, bandwidth).mean(axis=1)
    np.testing.assert_allclose(
        stats.KernelEstimate(x, sample, weights=weights).density(points), expected, 1e-3
    )


def test_kernel_estimate_needs_positive_sum_of_weights():
    with pytest.raises(femtobarn.ArgumentError, match="add up to -1"):
        stats.KernelEstimate(Observable("x", 0, 3), [1, 2], 0.3, weights=[1, -2])
