"""Serialises shapes and formulas as entries of an HS3 document."""

import itertools
import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from femtobarn._native import ArgumentError
from femtobarn.stats.category import Category
from femtobarn.stats.combinators import Product
from femtobarn.stats.expression import Expr, Observable, Parameter, Value, from_native, to_native
from femtobarn.stats.hs3 import schema
from femtobarn.stats.hs3.names import is_identifier, make_identifier
from femtobarn.stats.shape import Shape

# A longer subexpression becomes a function of its own, so that shared ones are written once.
_MAX_INLINE_CHARACTERS = 200
_TYPE_NAMES = {standard.kind: name for name, standard in schema.STANDARD_TYPES.items()}


def _get_coefficients(arguments: Mapping[str, Any]) -> list[Value]:
    """Return the yields or the plain fractions of a Sum. HS3 has no recursive fractions."""
    if arguments["yields"] is not None:
        return list(arguments["yields"])
    fractions = list(arguments["fractions"])
    if not arguments["recursive"]:
        return fractions
    remainders = itertools.accumulate((1 - fraction for fraction in fractions), operator.mul)
    return fractions[:1] + list(map(operator.mul, remainders, fractions[1:]))


def _needs_extension(formula: str) -> bool:
    """Return whether `formula` calls `where`, which other programs do not know."""
    return "where(" in formula


class ShapeWriter:
    """Collects the entries of shapes and formulas of `variables`.

    Attributes:
        distributions: The entries of the shapes, children first.
        functions: The entries of the formulas that are arguments of shapes.
        formula_observables: The names of the observables of each Formula, by the name of its entry.
        variables: The parameters and observables by name.
        ambiguous_observables: The names that have several ranges, which `variables` covers.
        used_names: The names of all variables and entries.
    """

    def __init__(self, variables: Iterable[Parameter | Observable]) -> None:
        self.distributions: list[dict[str, Any]] = []
        self.functions: list[dict[str, Any]] = []
        self.formula_observables: dict[str, list[str]] = {}
        self.variables: dict[str, Parameter | Observable] = {}
        self.ambiguous_observables: set[str] = set()
        self.used_names: set[str] = set()
        for variable in variables:
            self._declare_variable(variable)
        # The keys are id(expr); each value keeps its expression alive, so that no id is reused.
        self._function_names: dict[int, tuple[Expr, str | None]] = {}
        self._shape_names: dict[Shape, str] = {}

    def _declare_variable(self, variable: Parameter | Observable) -> None:
        if isinstance(variable, Parameter) and variable._handle.blind:
            raise ArgumentError(
                f"parameter '{variable.name}' is blinded; a file would reveal its value"
            )
        declared = self.variables.setdefault(variable.name, variable)
        self.used_names.add(variable.name)
        kinds = {type(variable), type(declared)}
        if kinds == {Category, Observable}:  # a column is discrete if any of its uses is
            self.variables[variable.name] = variable if type(variable) is Category else declared
        elif kinds == {Observable}:
            if repr(declared) != repr(variable):
                self.ambiguous_observables.add(variable.name)
            ends = min(declared.lower, variable.lower), max(declared.upper, variable.upper)
            self.variables[variable.name] = Observable(variable.name, *ends)
        elif repr(declared) != repr(variable):
            raise ArgumentError(
                f"two different variables are named '{variable.name}'; names in HS3 must be unique"
            )

    def make_unique_name(self, prefix: str) -> str:
        """Return and reserve an unused identifier that begins with `prefix` and a number."""
        return make_identifier(f"{prefix}_{len(self.used_names)}", self.used_names)

    def add_function(self, **entry: Any) -> str:
        """Add the entry of a function, and return its new name."""
        self.functions.append({"name": (name := self.make_unique_name("function")), **entry})
        return name

    def _add_generic_function(self, formula: str) -> str:
        type_name = schema.EXTENSION_FUNCTION if _needs_extension(formula) else "generic"
        return self.add_function(type=type_name, expression=formula)

    def _format_formula(self, value: Value) -> str:
        return from_native(to_native(value)).format("hs3", self._get_function_name)

    def _get_function_name(self, expr: Expr, formula: str) -> str | None:
        """Return the name of the function for the subexpression `expr`, or None to inline it."""
        if id(expr) not in self._function_names:
            self._function_names[id(expr)] = expr, self._add_function_if_needed(expr, formula)
        return self._function_names[id(expr)][1]

    def _add_function_if_needed(self, expr: Expr, formula: str) -> str | None:
        if isinstance(expr, Parameter | Observable):
            if is_identifier(expr.name) and expr.name not in schema.CONSTANT_NAMES | {"not"}:
                return None
            return self.add_function(type="sum", summands=[expr.name])
        if expr.kind == "piecewise":
            operands = [item.value if item.kind == "constant" else item for item in expr.arguments]
            return self.add_function(
                type=schema.EXTENSION_PIECEWISE,
                arguments=self.encode_value(operands[: len(expr.edges)]),
                edges=expr.edges,
                values=self.encode_value(operands[len(expr.edges) :]),
            )
        is_long = len(formula) > _MAX_INLINE_CHARACTERS
        return self._add_generic_function(formula) if is_long else None

    def encode_value(self, value: Any) -> Any:
        """Return an argument of a standard type as a number, a name, or a list of those."""
        if isinstance(value, Parameter | Observable):
            return value.name
        if isinstance(value, Expr):
            return self._add_generic_function(self._format_formula(value))
        return list(map(self.encode_value, value)) if np.iterable(value) else float(value)

    def _encode_extension_argument(self, value: Any) -> Any:
        """Return any argument of a shape in the encoding of the extension."""
        encode = self._encode_extension_argument
        if isinstance(value, Shape):
            return {"distribution": self.add_shape(value)}
        if isinstance(value, str):
            return {"text": value}
        if isinstance(value, Mapping):
            return {"items": [[encode(key), encode(item)] for key, item in value.items()]}
        if value is None or isinstance(value, int):
            return value
        if isinstance(value, list | np.ndarray):
            return list(map(encode, value))
        stored = self.encode_value(value)
        return {"infinity": int(np.sign(stored))} if stored in (math.inf, -math.inf) else stored

    def add_shape(self, shape: Shape) -> str:
        """Add the entries of `shape` and its descendants once, and return the name of its entry."""
        if shape not in self._shape_names:
            if type(shape).__module__.startswith("femtobarn.amplitudes"):
                raise ArgumentError(
                    f"HS3 has no amplitude models, so it cannot store the {shape.kind}; "
                    "save the model with pickle"
                )
            if not shape._is_built_in():
                raise ArgumentError(
                    f"{type(shape).__name__} is a user-defined class, which HS3 cannot store; "
                    "convert the shape with make_shape(shape.kind, shape.arguments)"
                )
            for x in shape.observables:  # a child may have observables that the model lacks
                self._declare_variable(x)
            name = self._shape_names[shape] = self.make_unique_name(shape.kind.lower())
            entry = self._make_standard_entry(shape, name) or self._make_extension_entry(shape)
            self.distributions.append({"name": name, **entry})
        return self._shape_names[shape]

    def _make_extension_entry(self, shape: Shape) -> dict[str, Any]:
        arguments = {
            name: self._encode_extension_argument(value) for name, value in shape.arguments.items()
        }
        return {"type": schema.EXTENSION_SHAPE, "shape": shape.kind, "arguments": arguments}

    def _make_standard_entry(self, shape: Shape, name: str) -> dict[str, Any] | None:
        """Return the entry of `shape`, or None if the standard has no type of the same meaning."""
        if not shape.children and any(isinstance(x, Category) for x in shape.observables):
            return None
        arguments = shape.arguments
        if type_name := _TYPE_NAMES.get(shape.kind):
            if shape.kind == "Exponential":
                arguments["slope"] = -arguments["slope"]
            keys = schema.STANDARD_TYPES[type_name].keys
            entry = {key: self.encode_value(arguments[argument]) for argument, key in keys.items()}
            if "sigma_L" in entry:
                entry["sigma_R"] = entry["sigma_L"]
            return {"type": type_name, **entry}
        if shape.kind == "Uniform" and arguments["lower"] is None and arguments["upper"] is None:
            return {"type": "uniform_dist", "x": [arguments["x"].name]}
        if shape.kind == "Sum":
            return {
                "type": "mixture_dist",
                "summands": list(map(self.add_shape, shape.children)),
                "coefficients": self.encode_value(_get_coefficients(arguments)),
                "extended": shape.extended,
            }
        if isinstance(shape, Product) and not shape._has_conditional_factors():
            return {"type": "product_dist", "factors": list(map(self.add_shape, shape.children))}
        if shape.kind == "Formula":
            self.formula_observables[name] = [x.name for x in shape.observables]
            formula = self._format_formula(arguments["density"])
            type_name = schema.EXTENSION_FORMULA if _needs_extension(formula) else "generic_dist"
            return {"type": type_name, "expression": formula}
        return None
