"""An independent HistFactory likelihood, differentiated by second-order dual numbers.

It reads only the plain fields of samples and modifiers, whose parameters must be given by name.
"""

import math

import numpy as np
from scipy.special import gammaln

from femtobarn import stats


class Jet:
    """A value with its gradient and Hessian."""

    __array_ufunc__ = None

    def __init__(self, value, gradient=0.0, hessian=0.0):
        self.value, self.gradient, self.hessian = value, gradient, hessian

    def apply(self, value, first, second):
        outer = np.multiply.outer(self.gradient, self.gradient)
        return Jet(value, first * self.gradient, first * self.hessian + second * outer)

    def __add__(self, other):
        other = other if isinstance(other, Jet) else Jet(other)
        return Jet(
            self.value + other.value, self.gradient + other.gradient, self.hessian + other.hessian
        )

    def __mul__(self, other):
        if not isinstance(other, Jet):
            return Jet(self.value * other, self.gradient * other, self.hessian * other)
        outer = np.multiply.outer(self.gradient, other.gradient)
        return Jet(
            self.value * other.value,
            self.gradient * other.value + other.gradient * self.value,
            self.hessian * other.value + other.hessian * self.value + outer + outer.T,
        )

    __radd__, __rmul__ = __add__, __mul__


def make_jets(values):
    size = len(values)
    return {
        name: Jet(value, unit, np.zeros((size, size)))
        for (name, value), unit in zip(values.items(), np.eye(size), strict=True)
    }


def apply_polynomial(x, coefficients):
    polynomial = np.polynomial.Polynomial(coefficients)
    return x.apply(*(polynomial.deriv(order)(x.value) for order in range(3)))


def solve_joining_polynomial(centre, at_minus_one, at_plus_one):
    """Return the polynomial of degree 6 with a value at 0, and two derivatives at -1 and +1."""
    powers = [np.polynomial.Polynomial.basis(k) for k in range(7)]
    rows = [[p(0.0) for p in powers]]
    rows += [[p.deriv(order)(x) for p in powers] for x in (-1, 1) for order in range(3)]
    return np.linalg.solve(rows, [centre, *at_minus_one, *at_plus_one])


def interpolate(code, alpha, down, nominal, up):
    """Return the value that is `down`, `nominal` and `up` at -1, 0 and 1."""
    x = alpha.value
    if code in ("code1", "code4"):
        rates = [-math.log(down / nominal), math.log(up / nominal)]
        if code == "code1" or abs(x) >= 1:
            rate = rates[x >= 0]
            return alpha.apply(*(nominal * math.exp(rate * x) * rate**k for k in range(3)))
        ends = [
            [end * rate**k for k in range(3)] for end, rate in zip((down, up), rates, strict=True)
        ]
        return apply_polynomial(alpha, solve_joining_polynomial(nominal, *ends))
    if code == "code2":
        parabola = np.polynomial.Polynomial(np.polyfit([-1, 0, 1], [down, nominal, up], 2)[::-1])
        if abs(x) <= 1:
            return apply_polynomial(alpha, parabola.coef)
        end = math.copysign(1, x)
        return (alpha + -end) * parabola.deriv()(end) + parabola(end)
    if code == "code0" or abs(x) >= 1:
        return alpha * (up - nominal if x >= 0 else nominal - down) + nominal
    ends = [down, nominal - down, 0], [up, up - nominal, 0]
    return apply_polynomial(alpha, solve_joining_polynomial(nominal, *ends))


def compute_cell(sample, index, x):
    """Return the count of `sample` in bin `index`, for the jets `x` by name."""
    nominal = sample.counts[index]
    zero = next(iter(x.values())) * 0.0
    factor, additive_factor, count = zero + 1.0, zero + 1.0, zero + nominal
    for modifier in sample.modifiers:
        if isinstance(modifier, stats.NormSys | stats.HistoSys):
            code, alpha = modifier.interpolation, x[modifier.parameter]
            is_additive = code in ("code0", "code2", "code4p")
            if isinstance(modifier, stats.NormSys):
                value = interpolate(code, alpha, modifier.down, 1, modifier.up)
                additive_factor += (value + -1) * float(is_additive)
                factor *= 1.0 if is_additive else value
            else:
                value = interpolate(code, alpha, modifier.down[index], nominal, modifier.up[index])
                count += (value + -nominal) * float(is_additive)
                factor *= 1.0 if is_additive else value * (1 / nominal)
        elif isinstance(modifier, stats.NormFactor):
            factor *= x[modifier.factor]
        elif isinstance(modifier, stats.Lumi):
            factor *= x[modifier.parameter]
        else:
            factor *= x[f"{modifier.name}[{index}]"]
    return factor * additive_factor * count


def compute_poisson_nll(count, mean):
    logarithm = mean.apply(math.log(mean.value), 1 / mean.value, -1 / mean.value**2)
    return mean + logarithm * -count + gammaln(count + 1)


def list_constraints(channels):
    """Return the kind, the centre and the width of each constraint, by parameter name."""
    constraints, sums = {}, {}
    for sample in (sample for samples in channels.values() for sample in samples):
        for modifier in sample.modifiers:
            if isinstance(modifier, stats.NormSys | stats.HistoSys):
                constraints[modifier.parameter] = "gaussian", 0, 1
            elif isinstance(modifier, stats.Lumi):
                constraints[modifier.parameter] = "gaussian", 1, modifier.sigma
            elif isinstance(modifier, stats.StatError | stats.ShapeSys):
                for index, error in enumerate(modifier.errors):
                    name = f"{modifier.name}[{index}]"
                    sums[name] = sums.get(name, 0) + np.array([sample.counts[index], error**2])
                    constraints[name] = modifier.constraint, 1, sums[name][1] ** 0.5 / sums[name][0]
    return constraints


def compute_nll(channels, counts, x):
    """Return the NLL as a jet."""
    nll = 0.0
    for name, samples in channels.items():
        for index, count in enumerate(counts[name]):
            nll += compute_poisson_nll(count, sum(compute_cell(s, index, x) for s in samples))
    for name, (kind, centre, width) in list_constraints(channels).items():
        if kind == "poisson":
            nll += compute_poisson_nll(width**-2, x[name] * width**-2)
        else:
            pull = (x[name] + -centre) * (1 / width)
            nll += pull * pull * 0.5 + math.log(width * math.sqrt(2 * math.pi))
    return nll
