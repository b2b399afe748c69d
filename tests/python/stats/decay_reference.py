"""Smeared decays by plain Gauss-Legendre quadrature."""

import itertools

import numpy as np

NODES, WEIGHTS = np.polynomial.legendre.leggauss(24)


def make_rule(edges):
    """Return the points and weights on the panels between `edges`, along their last axis."""
    edges = np.asarray(edges, float)
    half_widths = np.diff(edges)[..., None] / 2
    points = edges[..., :-1, None] + half_widths * (1 + NODES)
    return tuple(a.reshape(*edges.shape[:-1], -1) for a in (points, half_widths * WEIGHTS))


def convolve(source, t, sigma, mean=0.0, cuts=(0, np.inf), reach=12):
    """Convolve `source`, which is smooth between `cuts` and 0 outside, with a Gaussian."""
    t = np.asarray(t, float)[..., None] - mean
    total = 0
    for lower, upper in itertools.pairwise(cuts):
        first, last = (np.clip(t + sign * reach * sigma, lower, upper) for sign in (-1, 1))
        u, weights = make_rule(first + (last - first) * np.linspace(0, 1, 7))
        gaussian = np.exp(-0.5 * ((t - u) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
        total = total + (source(u) * gaussian * weights).sum(-1)
    return total


def integrate(function, lower, upper, cuts=(), panel_count=24):
    """Integrate `function`, with finer panels around 0 and panel edges at `cuts`."""
    edges = np.r_[np.linspace(lower, upper, panel_count + 1), np.linspace(-0.3, 0.3, 7), cuts]
    points, weights = make_rule(np.unique(edges.clip(lower, upper)))
    return (function(points) * weights).sum()


def differentiate(function, start, steps):
    """Return the gradient and the Hessian of `function`, by central differences."""
    offsets = np.diag(steps)
    gradient = [
        (8 * (function(start + h) - function(start - h))
         - (function(start + 2 * h) - function(start - 2 * h))) / (12 * step)
        for h, step in zip(offsets, steps, strict=True)
    ]  # fmt: skip
    hessian = np.zeros((len(start), len(start)))
    for i, j in itertools.combinations_with_replacement(range(len(start)), 2):
        corners = itertools.product((1, -1), repeat=2)
        total = sum(a * b * function(start + a * offsets[i] + b * offsets[j]) for a, b in corners)
        hessian[i, j] = hessian[j, i] = total / (4 * steps[i] * steps[j])
    return np.array(gradient), hessian
