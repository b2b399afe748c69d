"""Parsing of formula text."""

from collections.abc import Callable
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn._native import graph as _native
from femtobarn.stats.arguments import require_float, require_str
from femtobarn.stats.complex_expression import (
    AnyNative,
    AnyValue,
    from_any_native,
    to_any_native,
)
from femtobarn.stats.expression import (
    Expr,
    Observable,
    Parameter,
    Value,
    from_native,
    is_complex,
    to_native,
)


def parse(formula: str, /, *variables: Parameter | Observable, **names: AnyValue) -> Any:
    """Parse formula text, such as "exp(-x / tau)". The text is never executed.

    Args:
        formula: The text, in the grammar of docs/formulas.md.
        *variables: Parameters and observables that the text uses by their own names.
        **names: Numbers or formulas that the text uses by these names.

    Returns:
        The formula: a `ComplexExpr` if its value is complex, and otherwise an `Expr`.

    Raises:
        ArgumentError: The text has a syntax error, or an unknown name or function.
    """
    natives: dict[str, AnyNative] = {}
    for variable in variables:
        if not isinstance(variable, Parameter | Observable):
            raise ArgumentError(f"a {type(variable).__name__} has no name; give it as name=value")
        natives[variable.name] = to_native(variable)
    for name, value in names.items():
        natives[require_str(name, "a name")] = to_any_native(
            value
            if isinstance(value, Expr) or is_complex(value)
            else require_float(value, f"the value of {name!r}")
        )
    return from_any_native(_native.parse_any(require_str(formula, "the formula"), natives.get))


def parse_hs3(formula: str, resolve: Callable[[str], Value | None]) -> Expr:
    """Parse the text of an HS3 formula.

    Args:
        formula: The text. It is never executed.
        resolve: Returns the value of a name. None selects the constant of that name, such as PI.

    Returns:
        The formula.
    """

    def resolve_native(name: str) -> _native.Expr | None:
        value = resolve(name)
        return None if value is None else to_native(value)

    source = require_str(formula, "the formula")
    return from_native(_native.parse(source, _native.Syntax.hs3, resolve_native))


def find_symbols(formula: str) -> set[str]:
    """Return the names in `formula` that are not called as functions, even if it is invalid."""
    return set(_native.list_variable_names(require_str(formula, "the formula")))
