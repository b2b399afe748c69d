"""Two-dimensional histograms and kernel estimates against SciPy."""

import pickle

import numpy as np
import pytest
from scipy import integrate, interpolate
from scipy.stats import norm

from femtobarn import ArgumentError, stats

X, Y = stats.Observable("x", -1, 2), stats.Observable("y", 10, 30)
X_EDGES, Y_EDGES = np.array([-1, 0, 0.2, 1.5, 2]), np.array([10, 14, 21, 30])
CONTENTS = np.array([[1, 5, 2], [0, 3, 1], [9, 4, 7], [2, 0, 6]])
HEIGHTS = CONTENTS / np.outer(np.diff(X_EDGES), np.diff(Y_EDGES))
POINTS = {"x": np.linspace(-1, 2, 41), "y": np.random.default_rng(1).uniform(10, 30, 41)}


def test_histogram_density_and_integral(device):
    shape = stats.HistogramShape2D(X, Y, X_EDGES, Y_EDGES, CONTENTS)
    rows = np.digitize(POINTS["x"], X_EDGES[1:-1])
    expected = HEIGHTS[rows, np.digitize(POINTS["y"], Y_EDGES[1:-1])] / CONTENTS.sum()
    assert shape.density(POINTS, device=device) == pytest.approx(expected, rel=1e-13)
    expected_integral = (0.5 * 5 + 3 + 0.5 * 1 / 4 + 0 / 4) / 40
    assert shape.integral({"x": (-0.5, 0.2), "y": (13, 21)}) == pytest.approx(expected_integral)


def test_interpolated_histogram_agrees_with_scipy(device):
    shape = stats.HistogramShape2D(X, Y, X_EDGES, Y_EDGES, CONTENTS, interpolate=True)
    nodes = [np.r_[e[0], (e[1:] + e[:-1]) / 2, e[-1]] for e in (X_EDGES, Y_EDGES)]
    grid = np.pad(HEIGHTS, 1, mode="edge")
    total = integrate.trapezoid(integrate.trapezoid(grid, nodes[1]), nodes[0])
    expected = interpolate.interpn(nodes, grid, (POINTS["x"], POINTS["y"])) / total
    restored = pickle.loads(pickle.dumps(shape))
    assert restored.density(POINTS, device=device) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("mirror", [False, True])
def test_kernel_estimate_agrees_with_sum_of_gaussians(device, mirror):
    rng = np.random.default_rng(2)
    x, y, weights = rng.uniform(-1, 2, 300), rng.triangular(10, 11, 30, 300), rng.uniform(0, 2, 300)
    shape = stats.KernelEstimate2D(X, Y, x, y, (0.3, 1.5), mirror=mirror, weights=weights)

    def sum_images(function, at, sample, variable, width):
        images = [sample, 2 * variable.lower - sample, 2 * variable.upper - sample]
        return sum(function(np.c_[at], image, width) for image in images[: 3 if mirror else 1])

    def integrate_box(x_range, y_range):
        along_x = np.diff(sum_images(norm.cdf, x_range, x, X, 0.3), axis=0)
        return (along_x * np.diff(sum_images(norm.cdf, y_range, y, Y, 1.5), axis=0) * weights).sum()

    kernels = sum_images(norm.pdf, POINTS["x"], x, X, 0.3) * sum_images(
        norm.pdf, POINTS["y"], y, Y, 1.5
    )
    total = integrate_box([-1, 2], [10, 30])
    assert shape.density(POINTS, device=device) == pytest.approx(
        kernels @ weights / total, rel=2e-4
    )
    expected_integral = integrate_box([0.1, 0.7], [12, 15]) / total
    assert shape.integral({"x": (0.1, 0.7), "y": (12, 15)}) == pytest.approx(
        expected_integral, rel=1e-5
    )


def test_fit_of_generated_mixture_recovers_fraction():
    rng = np.random.default_rng(3)
    x = rng.normal(0.5, 0.3, 2000)
    peak = stats.KernelEstimate2D(X, Y, x, 18 + 4 * x + rng.normal(0, 1, 2000))
    background = stats.HistogramShape2D(X, Y, X_EDGES, Y_EDGES, CONTENTS)
    model = stats.Sum([peak, background], fractions=[stats.Parameter("fraction", 0.3, 0, 1)])
    result = stats.fit(model, model.generate(20_000, seed=1))
    assert result.valid
    assert abs(result.values["fraction"] - 0.3) < 3.5 * result.errors["fraction"] < 0.03


def test_invalid_arguments_are_named():
    for arguments, message in [
        ((X, Y, X_EDGES, Y_EDGES, CONTENTS.T), r"shape \(4, 3\)"),
        ((X, Y, X_EDGES, Y_EDGES, -CONTENTS), r"content \(0, 0\) is -1"),
        ((X, Y, X_EDGES, Y_EDGES, 0 * CONTENTS), "0 everywhere"),
        ((X, X, X_EDGES, Y_EDGES, CONTENTS), "must differ"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            stats.HistogramShape2D(*arguments)
    for arguments, message in [
        (([0, 1], [15]), "another length"),
        (([0, np.nan], [15, 16]), "point 1 is NaN"),
        (([5], [15]), "0 points"),
        (([0], [15], (1e-4, 1)), "bandwidth in 'x'"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            stats.KernelEstimate2D(X, Y, *arguments)
