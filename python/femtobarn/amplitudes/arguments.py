"""Validators of the arguments of amplitude models. See `femtobarn.stats.arguments`."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from femtobarn._native import ArgumentError
from femtobarn.stats.arguments import require_float, require_int32, require_list
from femtobarn.stats.complex_expression import ComplexExpr
from femtobarn.stats.expression import Expr, Value, is_complex

Pair: TypeAlias = Sequence[int]


def require_value(value: Any, name: str) -> Value:
    """Return a real formula, or a real number as a float."""
    return value if isinstance(value, Expr) else require_float(value, name)


def require_optional_value(value: Any, name: str) -> Value | None:
    """Return None, or the result of `require_value`."""
    return None if value is None else require_value(value, name)


def require_values(values: Any, name: str) -> list[Value]:
    """Return a list of real formulas and floats."""
    return [require_value(value, f"each of {name}") for value in require_list(values, name)]


def require_complex_number(value: Any, name: str) -> complex:
    """Return a real or complex number of any library as a complex."""
    if is_complex(value) and not isinstance(value, ComplexExpr):
        return complex(value)
    return complex(require_float(value, name))


def require_complex(value: Any, name: str) -> ComplexExpr | complex:
    """Return a real or complex formula as a complex formula, and a number as a complex."""
    if isinstance(value, ComplexExpr):
        return value
    return ComplexExpr(value) if isinstance(value, Expr) else require_complex_number(value, name)


def require_complex_list(values: Any, name: str) -> list[ComplexExpr | complex]:
    """Return a list of complex formulas and numbers."""
    return [require_complex(value, f"each of {name}") for value in require_list(values, name)]


def require_particles(particles: Any, name: str) -> list[int]:
    """Return the numbers of particles. The native module validates their range."""
    return [require_int32(number, f"each of {name}") for number in require_list(particles, name)]


def require_pair(pair: Any, name: str = "pair") -> tuple[int, int]:
    """Return the numbers of two particles."""
    particles = require_particles(pair, name)
    if len(particles) != 2:
        raise ArgumentError(
            f"{name} is {tuple(particles)}; it must be two particles such as (1, 2)"
        )
    return particles[0], particles[1]
