"""Builds the distributions of HS3 that have no built-in shape, as formulas."""

import math
from functools import reduce
from operator import add
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn.stats.combinators import Formula
from femtobarn.stats.expression import Expr
from femtobarn.stats.functions import exp, sqrt, where
from femtobarn.stats.hs3.expressions import ExpressionReader, as_expression
from femtobarn.stats.shape import Shape

_DEFAULT_RADIUS = 3.0  # 1/GeV
_MAX_ANGULAR_MOMENTUM = 10


def build_generalized_normal(values: ExpressionReader, entry: Any) -> Shape:
    """Build a `generalized_normal_dist`."""
    x, mean, alpha, beta = (values.read(entry[key]) for key in ("x", "mean", "alpha", "beta"))
    observable: Any = x
    distance = abs(as_expression(x) - mean) / alpha
    return Formula(observable, exp(-where(distance > 0, distance**beta, 0)))


def build_power_sum(values: ExpressionReader, entry: Any) -> Shape:
    """Build a `power_sum_dist`."""
    x: Any = values.read(entry["x"])
    powers: list[Any] = [x**exponent for exponent in values.read_list(entry["exponents"])]
    return Formula(x, values.make_weighted_sum(entry["coefficients"], powers))


def build_exponential_polynomial(values: ExpressionReader, entry: Any) -> Shape:
    """Build a `legacy_exp_poly_dist`, whose constant coefficient cancels."""
    x: Any = values.read(entry["x"])
    coefficients = values.read_list(entry["coefficients"][1:])
    exponent = reduce(lambda total, term: (total + term) * x, reversed(coefficients), 0 * x)
    return Formula(x, exp(exponent))


def build_multivariate_normal(values: ExpressionReader, entry: Any) -> Shape:
    """Build a `multivariate_normal_dist`, by eliminating one variate after another."""
    observables: list[Any] = values.read_list(entry["x"])
    residuals = [
        x - mean for x, mean in zip(observables, values.read_list(entry["mean"]), strict=True)
    ]
    covariance = [list(map(as_expression, values.read_list(row))) for row in entry["covariances"]]
    terms = []
    for k, residual in enumerate(residuals):
        terms.append(residual * residual / covariance[k][k])
        for i in range(k + 1, len(residuals)):
            slope = covariance[i][k] / covariance[k][k]
            residuals[i] = residuals[i] - slope * residual
            covariance[i] = [
                a - slope * b for a, b in zip(covariance[i], covariance[k], strict=True)
            ]
    return Formula(observables, exp(-0.5 * reduce(add, terms)))


def _make_barrier_factor(squared_z: Expr, angular_momentum: int) -> Expr:
    """Return z^2l h_l(z)^2, with the Blatt-Weisskopf factor h_l."""
    denominator = as_expression(0.0)
    for k in range(angular_momentum + 1):  # the coefficient of z^(2l - 2k)
        coefficient = math.comb(angular_momentum + k, 2 * k) * math.prod(range(1, 2 * k, 2)) ** 2
        denominator = denominator * squared_z + coefficient
    return squared_z**angular_momentum / denominator


def _make_partial_width(values: ExpressionReader, channel: Any, mass: Expr) -> tuple[Expr, Expr]:
    """Return the real and the imaginary part of a channel's width, continued below threshold."""
    angular_momentum = channel.get("l", 0)
    if angular_momentum not in range(_MAX_ANGULAR_MOMENTUM + 1):
        raise ArgumentError(f"l is {angular_momentum}; expected 0 to {_MAX_ANGULAR_MOMENTUM}")
    m1, m2 = (values.read(channel.get(key, 0)) for key in ("m1", "m2"))
    radius = values.read(channel.get("R", _DEFAULT_RADIUS))
    above_threshold, above_pseudothreshold = (mass**2 - m * m for m in (m1 + m2, m1 - m2))
    squared_momentum = above_threshold * above_pseudothreshold / (4 * mass**2)
    barrier = _make_barrier_factor(squared_momentum * radius**2, int(angular_momentum))
    modulus = values.read(channel["Gamma"]) * barrier * 2 * sqrt(abs(squared_momentum)) / mass
    real = where(above_threshold > 0, modulus, where(above_pseudothreshold < 0, -modulus, 0))
    return real, where(squared_momentum < 0, modulus, 0)


def build_relativistic_breit_wigner(values: ExpressionReader, entry: Any) -> Shape:
    """Build a `relativistic_breit_wigner_dist`."""
    mass: Any = values.read(entry["mass"])
    resonance, observed = values.read(entry["resonance"]), entry["channels"][0]
    widths = [_make_partial_width(values, channel, mass) for channel in entry["channels"]]
    real, imaginary = (reduce(add, parts) for parts in zip(*widths, strict=True))
    denominator = (resonance**2 - mass**2 + resonance * imaginary) ** 2 + (resonance * real) ** 2
    threshold = values.read(observed.get("m1", 0)) + values.read(observed.get("m2", 0))
    return Formula(mass, where(mass > threshold, mass * widths[0][0] / denominator, 0))
