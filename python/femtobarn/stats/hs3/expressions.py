"""Builds the parameters, observables and functions of an HS3 document."""

from collections.abc import Collection, Iterable, Mapping
from functools import reduce
from operator import add, mul
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn.stats.category import Category
from femtobarn.stats.expression import (
    Expr,
    Observable,
    Parameter,
    Value,
    from_native,
    make_flat_piecewise,
    to_native,
)
from femtobarn.stats.formula_text import find_symbols, parse_hs3
from femtobarn.stats.hs3 import schema
from femtobarn.stats.hs3.document import Document
from femtobarn.stats.hs3.interpolations import build_interpolation
from femtobarn.stats.hs3.step_functions import STEP_TYPES, build_step_function
from femtobarn.stats.hs3.variables import Variables

Defaults = tuple[float, float | None, float | None]
"""The start and the limits of a parameter that the file does not describe."""


def as_expression(value: Value) -> Expr:
    """Return `value` as a formula, whose arithmetic gives infinity or NaN instead of raising."""
    return from_native(to_native(value))


class ExpressionReader:
    """Builds each name once, so that what is shared in the file is shared in the model.

    Args:
        document: The file.
        variables: Its ranges and values.
        parameters: The parameters by name, to which new ones are added. Readers may share it.
        observables: The names of the variables that are data.
        constants: Numbers that replace variables.
    """

    def __init__(
        self,
        document: Document,
        variables: Variables,
        parameters: dict[str, Parameter],
        observables: Collection[str] = (),
        constants: Mapping[str, Value] | None = None,
    ) -> None:
        self.document, self.variables, self.parameters = document, variables, parameters
        self._observables = observables
        self._values: dict[str, Value] = dict(constants or {})

    def bind(self, constants: Mapping[str, Value]) -> "ExpressionReader":
        """Return a reader with the same parameters, in which `constants` replace variables."""
        return ExpressionReader(self.document, self.variables, self.parameters, (), constants)

    def read(self, stored: Any) -> Value:
        """Return a number or a name as a value. A list is refused, since `*` would repeat it."""
        if not isinstance(stored, str):
            return float(stored)
        if stored not in self._values:
            self._values[stored] = self._build_value(stored)
        return self._values[stored]

    def read_list(self, stored: Iterable[Any]) -> list[Value]:
        """Return the value of each number or name."""
        return [self.read(item) for item in stored]

    def get_parameter(self, name: str, defaults: Defaults | None = None) -> Parameter:
        """Return the parameter `name`. `defaults` apply where the file gives no value."""
        if name in self.parameters:
            return self.parameters[name]
        lower, upper, start, is_constant, is_unlisted = self.variables.get_parameter(name)
        if defaults is not None and name not in self.variables:
            start, lower, upper = defaults
        elif defaults is not None and start is None:
            start = defaults[0]
        if start is None:
            raise ArgumentError(f"no parameter point gives a value for '{name}'")
        if is_unlisted:
            raise ArgumentError(f"'{name}' is neither constant nor in the domains of the analysis")
        is_outside = (lower is not None and start < lower) or (upper is not None and start > upper)
        if is_constant and is_outside:
            lower = upper = None
        parameter = self.parameters[name] = Parameter(name, start, lower, upper, is_constant)
        return parameter

    def parse_formula(self, formula: str) -> Expr:
        """Parse the text of a generic function or distribution."""
        # The names are resolved first, so that a chain of functions does not nest the parser.
        operands = {
            name: self.read(name)
            for name in sorted(find_symbols(formula))
            if name in self.variables
            or name in self.document.functions
            or name not in schema.CONSTANT_NAMES
        }
        return parse_hs3(formula, operands.get)

    def make_weighted_sum(self, stored: Iterable[Any], terms: list[Value]) -> Value:
        """Return the sum of `terms` times the coefficients. A missing last one completes 1."""
        coefficients = self.read_list(stored)
        if len(coefficients) == len(terms) - 1:
            coefficients.append(1 - sum(coefficients))
        total: Value = reduce(add, [a * b for a, b in zip(coefficients, terms, strict=True)])
        return total

    def _build_value(self, name: str) -> Value:
        if name in self.document.functions:
            return self._build_function(self.document.functions[name])
        if name not in self.variables and name not in self.parameters:
            try:
                return float(name)
            except ValueError:
                raise ArgumentError(f"the file uses '{name}' without defining it") from None
        if name not in self._observables:
            return self.get_parameter(name)
        if states := self.document.extension.get("categories", {}).get(name):
            return Category(name, states)
        lower, upper = self.variables.get_range(name)
        if lower is None or upper is None:
            raise ArgumentError(f"observable '{name}' has no range")
        return Observable(name, lower, upper)

    def _build_function(self, entry: Any) -> Value:
        result: Value
        match entry.get("type"):
            case "generic" | schema.EXTENSION_FUNCTION:
                result = self.parse_formula(entry["expression"])
            case "sum":
                result = reduce(add, self.read_list(entry["summands"]))
            case "product":
                result = reduce(mul, self.read_list(entry["factors"]))
            case "weighted_sum":
                terms = self.read_list(entry["samples"])
                result = self.make_weighted_sum(entry["coefficients"], terms)
            case schema.EXTENSION_PIECEWISE:
                arguments, values = map(self.read_list, (entry["arguments"], entry["values"]))
                result = make_flat_piecewise(arguments, entry["edges"], values)
            case "polynomial":
                x, coefficients = self.read(entry["x"]), self.read_list(entry["coefficients"])
                result = reduce(lambda total, term: total * x + term, reversed(coefficients))
            case "interpolation0d" | "interpolation":
                result = build_interpolation(self, entry)
            case type_name if type_name in STEP_TYPES:
                result = build_step_function(self, entry)
            case type_name:
                raise ArgumentError(f"function '{entry['name']}' has the unknown type {type_name}")
        return result
