"""Converts the distributions of auxiliary measurements to constraints."""

import json
import math
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from femtobarn._native import ArgumentError
from femtobarn.stats.constraints import Constraint, LogNormalConstraint, PoissonConstraint
from femtobarn.stats.expression import Expr, Observable, Parameter, Value
from femtobarn.stats.hs3.document import get_variate_key
from femtobarn.stats.hs3.expressions import ExpressionReader, as_expression
from femtobarn.stats.hs3.shape_reader import build_basic_shape
from femtobarn.stats.shape import Shape
from femtobarn.stats.templates import ConstraintTerm

# A range that ends this many standard deviations from a measurement does not truncate it.
_MIN_UNTRUNCATED_SIGMAS = 5 * (1 - 1e-9)
_UNBOUNDED_RANGE = 1e4  # in units of the measured value, or of 1
_SYMMETRIC_TYPES = ("gaussian_dist", "generalized_normal_dist")
_POSITIVE_TYPES = ("lognormal_dist", "gamma_dist")

Range = tuple[float | None, float | None]


@dataclass(frozen=True)
class Measurement:
    """A distribution that is evaluated at one point.

    Attributes:
        entry: The distribution, which is not a product.
        observed: The values that a data set supplies, by variable.
        ranges: The ranges that the data set supplies, by variable.
    """

    entry: Any
    observed: Mapping[str, float] = field(default_factory=dict)
    ranges: Mapping[str, Range] = field(default_factory=dict)

    def get_identity(self) -> str:
        """Return a key that is equal for factors that differ only in their names."""
        return json.dumps({**self.entry, "name": ""}, sort_keys=True)


class MeasurementReader:
    """Interprets one measurement.

    Args:
        values: The reader of the analysis's parameters.
        measurement: The measurement.
        modelled: The names of the parameters of the channels. Any other fixed one is a constant.
    """

    def __init__(
        self, values: ExpressionReader, measurement: Measurement, modelled: Set[str]
    ) -> None:
        self._values = values.bind(measurement.observed)
        self._measurement, self._entry, self._modelled = measurement, measurement.entry, modelled

    def _read(self, key: str) -> Expr:
        return as_expression(self._values.read(self._entry[key]))

    def _is_constant(self, *operands: Value) -> bool:
        return all(
            parameter.fixed and parameter.name not in self._modelled
            for operand in operands
            for parameter in as_expression(operand).parameters
        )

    def _get_range(self, variate: Any) -> Range:
        if variate in self._measurement.ranges:
            return self._measurement.ranges[variate]
        variables = self._values.variables
        return variables.get_range(variate) if variate in variables else (None, None)

    def _is_truncated(self, variate: Any, sigma: float, support_start: float = -math.inf) -> bool:
        """Return whether the range of a constant variate cuts into its distribution."""
        value = as_expression(self._values.read(variate)).evaluate()
        ends = [end for end in self._get_range(variate) if end is not None and end > support_start]
        return any(abs(end - value) < _MIN_UNTRUNCATED_SIGMAS * sigma for end in ends)

    def _split_factor(self, quantity: Expr) -> tuple[str, float] | None:
        """Return the name and the factor of a constant multiple of one parameter."""
        if isinstance(quantity, Parameter):
            return quantity.name, 1.0
        if quantity.symbol != "*":
            return None
        for factor, rest in (quantity.arguments, quantity.arguments[::-1]):
            if self._is_constant(factor) and (split := self._split_factor(rest)):
                return split[0], split[1] * factor.evaluate()
        return None

    def _read_count(self) -> float:
        count = self._read("x").evaluate()
        return math.floor(count) if self._entry.get("integer") else count

    def make_template_term(self) -> ConstraintTerm | None:
        """Return the measurement as the term of a template model, if it has that form."""
        if self._entry["type"] == "gaussian_dist":
            x, mean, sigma = map(self._read, ("x", "mean", "sigma"))
            for parameter, auxiliary in ((mean, x), (x, mean)):
                if isinstance(parameter, Parameter) and self._is_constant(auxiliary, sigma):
                    numbers = auxiliary.evaluate(), sigma.evaluate()
                    return ConstraintTerm(parameter.name, "gaussian", *numbers)
        elif self._entry["type"] == "poisson_dist" and self._is_constant(self._read("x")):
            split = self._split_factor(self._read("mean"))
            if split and split[1] > 0:
                return ConstraintTerm(split[0], "poisson", self._read_count(), tau=split[1])
        return None

    def make_constraints(self) -> list[Constraint] | None:
        """Return the constraints, which are none if the term is constant; None if there is no form.

        The normalisation of a distribution over a free parameter must not depend on parameters.
        """
        document = self._values.document
        operands = self._values.read_list(document.get_references(self._entry["name"]))
        if self._entry["type"] == "uniform_dist" or self._is_constant(*operands):
            return []
        constraint: Constraint | None = None
        match self._entry["type"]:
            case "gaussian_dist":
                x, mean, sigma = self._entry["x"], self._entry["mean"], self._read("sigma")
                constraint = self._make_normal([x], [mean], [[sigma * sigma]])
            case "multivariate_normal_dist":
                covariance = list(map(self._values.read_list, self._entry["covariances"]))
                constraint = self._make_normal(self._entry["x"], self._entry["mean"], covariance)
            case "lognormal_dist":
                constraint = self._make_log_normal()
            case "poisson_dist":
                constraint = PoissonConstraint(*self.read_poisson())
            case "gamma_dist":
                x, shape, scale, location = map(self._read, ("x", "gamma", "beta", "mu"))
                if self._is_constant(shape, scale, location) and shape.evaluate() >= 1:
                    quantity = (x - location.evaluate()) / scale.evaluate()
                    constraint = PoissonConstraint(quantity, shape.evaluate() - 1)
        return None if constraint is None else [constraint]

    def read_poisson(self) -> tuple[Expr, float]:
        """Return the mean and the count of a Poisson distribution."""
        if not self._is_constant(self._read("x")):
            raise ArgumentError("its count x is a free parameter; make it constant")
        count = self._read_count()
        if self._is_truncated(self._entry["x"], math.sqrt(count + 1), 0):
            raise ArgumentError(f"the range of '{self._entry['x']}' truncates it; widen that range")
        return self._read("mean"), count

    def _make_normal(
        self, variates: list[Any], stored_means: list[Any], entries: list[list[Any]]
    ) -> Constraint | None:
        if not self._is_constant(*(entry for row in entries for entry in row)):
            return None
        covariance = np.array([[as_expression(x).evaluate() for x in row] for row in entries])
        quantities, means = [], []
        for variate, stored_mean, variance in zip(
            variates, stored_means, covariance.diagonal(), strict=True
        ):
            x, mean = map(as_expression, self._values.read_list([variate, stored_mean]))
            if self._is_constant(x) and self._is_truncated(variate, math.sqrt(abs(variance))):
                return None
            quantity, measured = (mean, x) if self._is_constant(x) else (x, mean)
            if not self._is_constant(measured):
                quantity, measured = x - mean, as_expression(0.0)
            quantities.append(quantity)
            means.append(measured.evaluate())
        # Exchanging a variate with its mean changes the sign of its residual.
        signs = [1 if self._is_constant(self._values.read(x)) else -1 for x in variates]
        if len(quantities) == 1:
            return Constraint(quantities, means, np.sqrt(covariance[0]))
        return Constraint(quantities, means, covariance=covariance * np.outer(signs, signs))

    def _make_log_normal(self) -> Constraint | None:
        x, mu, sigma = map(self._read, ("x", "mu", "sigma"))
        if not self._is_constant(sigma):
            return None
        width = abs(sigma.evaluate())
        if self._is_constant(mu):  # the density's factor 1/x moves its maximum
            return LogNormalConstraint(x, math.exp(mu.evaluate() - width**2), math.exp(width))
        if not self._is_constant(x):
            return None
        median = x.evaluate()
        ends = [end for end in self._get_range(self._entry["x"]) if end is not None and end > 0]
        if any(abs(math.log(end / median)) < _MIN_UNTRUNCATED_SIGMAS * width for end in ends):
            return None
        if mu.symbol == "log":
            return LogNormalConstraint(mu.arguments[0], median, math.exp(width))
        return Constraint(mu, math.log(median), width)

    def make_channel(self) -> tuple[Shape, dict[str, Any]]:
        """Return the measurement as a shape with one event, which is exact for any distribution."""
        entry = dict(self._entry)
        key = get_variate_key(entry)
        # A symmetric density of a parameter is also one of its mean, on the whole line.
        is_reversed = entry["type"] in _SYMMETRIC_TYPES and not self._is_constant(self._read("x"))
        if is_reversed:
            entry |= {"x": entry["mean"], "mean": entry["x"]}
        is_list = isinstance(entry.get(key), list)
        observables: dict[str, Value] = {}
        data = {}
        for index, variate in enumerate(entry[key] if is_list else [entry.get(key)]):
            if variate is None or not self._is_constant(self._values.read(variate)):
                raise ArgumentError(
                    f"a {entry['type']} of parameters is not supported as a constraint"
                )
            value = as_expression(self._values.read(variate)).evaluate()
            lower, upper = (None, None) if is_reversed else self._get_range(variate)
            reach = _UNBOUNDED_RANGE * max(abs(value), 1)
            if lower is None:
                lower = 0 if entry["type"] in _POSITIVE_TYPES else value - reach
            name = variate if isinstance(variate, str) else f"{entry['name']} x{index}"
            observables[name] = Observable(name, lower, value + reach if upper is None else upper)
            data[name] = np.array([value])
        entry[key] = list(observables) if is_list else next(iter(observables))
        values = self._values.bind({**self._measurement.observed, **observables})
        if (shape := build_basic_shape(values, entry)) is None:
            raise ArgumentError(f"a {entry['type']} is not supported as a constraint")
        return shape, data
