"""Plain NumPy references: quadrature, and derivatives by finite differences."""

from itertools import pairwise

import numpy as np

_STEP = 1 / 48
_T = np.arange(-3.6, 3.6, _STEP)
_ABSCISSAE = 1 / (1 + np.exp(-np.pi * np.sinh(_T)))
_WEIGHTS = _STEP * np.pi * np.cosh(_T) / (4 * np.cosh(np.pi / 2 * np.sinh(_T)) ** 2)


def integrate(function, lower, upper, breakpoints=()):
    """Integrate by tanh-sinh quadrature between `breakpoints`: peaks, kinks or singular edges."""
    panel_edges = sorted({lower, upper, *(b for b in breakpoints if lower < b < upper)})
    total = 0.0
    for a, b in pairwise(panel_edges):
        x = a + (b - a) * _ABSCISSAE
        is_inside = (x > a) & (x < b)
        total += (b - a) * np.sum(_WEIGHTS[is_inside] * function(x[is_inside]))
    return total


def differentiate(function, point, steps):
    """Return the gradient and the Hessian, by central differences with Richardson extrapolation."""
    point = np.array(point, float)
    central_value = function(point)

    def estimate_derivatives(scale):
        displacements = np.diag(np.array(steps) * scale)
        values_above = np.array([function(point + displacement) for displacement in displacements])
        values_below = np.array([function(point - displacement) for displacement in displacements])
        second_differences = values_above + values_below - 2 * central_value
        hessian = np.diag(second_differences)
        for i in range(len(point)):
            for j in range(i):
                displacement = displacements[i] + displacements[j]
                joint_difference = (
                    function(point + displacement)
                    + function(point - displacement)
                    - 2 * central_value
                )
                hessian[i, j] = hessian[j, i] = (
                    joint_difference - second_differences[i] - second_differences[j]
                ) / 2
        step_sizes = np.diag(displacements)
        return (values_above - values_below) / (2 * step_sizes), hessian / np.outer(
            step_sizes, step_sizes
        )

    return [
        (4 * fine - coarse) / 3
        for fine, coarse in zip(estimate_derivatives(1), estimate_derivatives(2), strict=True)
    ]


def assert_derivatives(likelihood, point, scales, gradient, hessian):
    """Compare the derivatives in units of `scales`, the characteristic scale of each parameter."""
    scales = np.array(scales)
    scale_products = np.outer(scales, scales)
    magnitude = np.abs(hessian * scale_products).max() + np.abs(gradient * scales).max()
    np.testing.assert_allclose(
        likelihood.grad(point) * scales, gradient * scales, atol=2e-7 * magnitude
    )
    np.testing.assert_allclose(
        likelihood.hess(point) * scale_products, hessian * scale_products, atol=1e-5 * magnitude
    )


def crystal_ball(x, mean, sigma, alpha, n):
    t = np.sign(alpha) * (x - mean) / sigma
    a = abs(alpha)
    tail = -a * a / 2 - n * np.log1p(a / n * np.maximum(-t - a, 0))
    return np.exp(np.where(t > -a, -t * t / 2, tail))


def relativistic_breit_wigner(x, mass, width):
    return 1 / ((x * x - mass * mass) ** 2 + (mass * width) ** 2)


def argus(x, m0, c, power=0.5):
    u = np.maximum((m0 - x) * (m0 + x) / m0**2, 0)
    return x * u**power * np.exp(c * u)
