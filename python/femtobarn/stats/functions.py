"""The mathematical functions of formulas."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from femtobarn._native import ArgumentError
from femtobarn.stats.arguments import require_float, require_float_list, require_list
from femtobarn.stats.complex_expression import AnyValue, ComplexExpr, call_any
from femtobarn.stats.expression import Expr, Value, make_flat_piecewise, require_condition


class _RealOrComplexFunction(Protocol):
    @overload
    def __call__(self, value: Value) -> Expr: ...
    @overload
    def __call__(self, value: ComplexExpr) -> ComplexExpr: ...


def _accept_complex(function: Callable[[Value], Expr]) -> _RealOrComplexFunction:
    """Declare that `function` returns a complex formula for a complex argument."""
    return cast("_RealOrComplexFunction", function)


def _call(symbol: str, *arguments: AnyValue) -> Expr:
    return cast("Expr", call_any(symbol, *arguments))


def piecewise(
    argument: Expr | Sequence[Expr], edges: ArrayLike | Sequence[ArrayLike], values: Any
) -> Expr:
    """Create a function that is `values[k]` in bin k and 0 outside `edges`, such as an acceptance.

    Unlike a `HistogramShape`, it is neither divided by the bin widths nor normalised.

    Args:
        argument: An observable or a formula of observables, or a list of them.
        edges: The ascending bin edges in the unit of `argument`, or a list of them for each
            argument. A bin includes its lower edge, and the last bin also its upper edge.
        values: Numbers or formulas, with one axis for each argument.

    Returns:
        The piecewise constant function.
    """
    is_single = isinstance(argument, Expr)
    arguments: list[Any] = (
        [argument] if is_single else require_list(argument, "piecewise's argument")
    )
    axes: list[Any] = [edges] if is_single else require_list(edges, "piecewise's edges")
    edge_lists = [require_float_list(axis, "each argument's edges") for axis in axes]
    grid = np.array(values, dtype=object)
    expected_shape = tuple(len(axis) - 1 for axis in edge_lists)
    if grid.shape != expected_shape:
        raise ArgumentError(
            f"piecewise's values have the shape {grid.shape}, but its edges make {expected_shape}"
        )
    flat_values = [
        value if isinstance(value, Expr) else require_float(value, "a value of piecewise")
        for value in grid.flat
    ]
    return make_flat_piecewise(arguments, edge_lists, flat_values)


@overload
def where(condition: Value, yes: Value, no: Value) -> Expr: ...
@overload
def where(condition: Value, yes: AnyValue, no: AnyValue) -> ComplexExpr | Expr: ...
def where(condition: Value, yes: AnyValue, no: AnyValue) -> ComplexExpr | Expr:
    """Select between two branches. The branch that is not selected may be NaN.

    Args:
        condition: A formula that is true where it is not 0.
        yes: The value where `condition` is true.
        no: The value elsewhere.

    Returns:
        The formula of the selection.
    """
    return _call("where", require_condition(condition), yes, no)


def minimum(a: Value, b: Value) -> Expr:
    """Select the smaller of two formulas.

    Args:
        a: A formula or a number.
        b: A formula or a number in the same unit.

    Returns:
        The formula min(a, b), which is NaN if either argument is NaN.
    """
    return _call("min", a, b)


def maximum(a: Value, b: Value) -> Expr:
    """Select the larger of two formulas.

    Args:
        a: A formula or a number.
        b: A formula or a number in the same unit.

    Returns:
        The formula max(a, b), which is NaN if either argument is NaN.
    """
    return _call("max", a, b)


@_accept_complex
def sqrt(value: Value) -> Expr:
    """Compute the square root.

    Args:
        value: A non-negative formula or number, or a complex value.

    Returns:
        The formula sqrt(value).
    """
    return _call("sqrt", value)


@_accept_complex
def exp(value: Value) -> Expr:
    """Compute the exponential.

    Args:
        value: A dimensionless formula or number, or a complex value.

    Returns:
        The formula exp(value).
    """
    return _call("exp", value)


def expm1(value: Value) -> Expr:
    """Compute exp(value) - 1, which is accurate near 0.

    Args:
        value: A dimensionless formula or number.

    Returns:
        The formula expm1(value).
    """
    return _call("expm1", value)


@_accept_complex
def log(value: Value) -> Expr:
    """Compute the natural logarithm.

    Args:
        value: A positive formula or number, or a complex value.

    Returns:
        The formula log(value).
    """
    return _call("log", value)


def log1p(value: Value) -> Expr:
    """Compute log(1 + value), which is accurate near 0.

    Args:
        value: A formula or a number above -1.

    Returns:
        The formula log1p(value).
    """
    return _call("log1p", value)


@_accept_complex
def sin(value: Value) -> Expr:
    """Compute the sine.

    Args:
        value: An angle in radians, or a complex value.

    Returns:
        The formula sin(value).
    """
    return _call("sin", value)


@_accept_complex
def cos(value: Value) -> Expr:
    """Compute the cosine.

    Args:
        value: An angle in radians, or a complex value.

    Returns:
        The formula cos(value).
    """
    return _call("cos", value)


@_accept_complex
def tan(value: Value) -> Expr:
    """Compute the tangent.

    Args:
        value: An angle in radians, or a complex value.

    Returns:
        The formula tan(value).
    """
    return _call("tan", value)


@_accept_complex
def atan(value: Value) -> Expr:
    """Compute the inverse tangent, in radians.

    Args:
        value: A dimensionless formula or number, or a complex value.

    Returns:
        The formula atan(value).
    """
    return _call("atan", value)


@_accept_complex
def sinh(value: Value) -> Expr:
    """Compute the hyperbolic sine.

    Args:
        value: A dimensionless formula or number, or a complex value.

    Returns:
        The formula sinh(value).
    """
    return _call("sinh", value)


@_accept_complex
def cosh(value: Value) -> Expr:
    """Compute the hyperbolic cosine.

    Args:
        value: A dimensionless formula or number, or a complex value.

    Returns:
        The formula cosh(value).
    """
    return _call("cosh", value)


@_accept_complex
def tanh(value: Value) -> Expr:
    """Compute the hyperbolic tangent.

    Args:
        value: A dimensionless formula or number, or a complex value.

    Returns:
        The formula tanh(value).
    """
    return _call("tanh", value)


def asinh(value: Value) -> Expr:
    """Compute the inverse hyperbolic sine.

    Args:
        value: A dimensionless formula or number.

    Returns:
        The formula asinh(value).
    """
    return _call("asinh", value)


def erf(value: Value) -> Expr:
    """Compute the error function.

    Args:
        value: A dimensionless formula or number.

    Returns:
        The formula erf(value).
    """
    return _call("erf", value)


def erfc(value: Value) -> Expr:
    """Compute the complementary error function.

    Args:
        value: A dimensionless formula or number.

    Returns:
        The formula erfc(value).
    """
    return _call("erfc", value)


def floor(value: Value) -> Expr:
    """Compute the greatest integer that is not above `value`.

    Args:
        value: A dimensionless formula or number.

    Returns:
        The formula floor(value).
    """
    return _call("floor", value)


def ceil(value: Value) -> Expr:
    """Compute the least integer that is not below `value`.

    Args:
        value: A dimensionless formula or number.

    Returns:
        The formula ceil(value).
    """
    return _call("ceil", value)


def isfinite(value: Value) -> Expr:
    """Compute a condition that is 0 for infinity and NaN, and 1 otherwise.

    Args:
        value: A formula or a number.

    Returns:
        The formula isfinite(value).
    """
    return _call("isfinite", value)


def asin(value: Value) -> Expr:
    """Compute the inverse sine, in radians.

    Args:
        value: A formula or a number from -1 to 1.

    Returns:
        The formula asin(value).
    """
    return _call("asin", value)


def acos(value: Value) -> Expr:
    """Compute the inverse cosine, in radians.

    Args:
        value: A formula or a number from -1 to 1.

    Returns:
        The formula acos(value).
    """
    return _call("acos", value)


def log10(value: Value) -> Expr:
    """Compute the decimal logarithm.

    Args:
        value: A positive formula or number.

    Returns:
        The formula log10(value).
    """
    return _call("log10", value)


def lgamma(value: Value) -> Expr:
    """Compute the logarithm of the absolute value of the gamma function.

    Args:
        value: A dimensionless formula or number.

    Returns:
        The formula lgamma(value).
    """
    return _call("lgamma", value)


def atan2(y: Value, x: Value) -> Expr:
    """Compute the polar angle of a point, in radians from -pi to pi.

    Args:
        y: The ordinate.
        x: The abscissa, in the same unit.

    Returns:
        The formula atan2(y, x).
    """
    return _call("atan2", y, x)


def hypot(a: Value, b: Value) -> Expr:
    """Compute the square root of the sum of two squares.

    Args:
        a: A formula or a number.
        b: A formula or a number in the same unit.

    Returns:
        The formula hypot(a, b).
    """
    return _call("hypot", a, b)


def legendre(degree: int, x: Value) -> Expr:
    """Compute a Legendre polynomial, which is 1 at x = 1.

    Args:
        degree: An integer from 0 to 100.
        x: A formula or a number, such as the cosine of an angle.

    Returns:
        The formula legendre(degree, x).
    """
    return _call("legendre", degree, x)


def assoc_legendre(degree: int, order: int, x: Value) -> Expr:
    """Compute an associated Legendre function, without the Condon-Shortley factor (-1)^order.

    Args:
        degree: An integer from 0 to 100.
        order: An integer from 0 to `degree`.
        x: A formula or a number, from -1 to 1.

    Returns:
        The formula assoc_legendre(degree, order, x).
    """
    return _call("assoc_legendre", degree, order, x)


def fmod(dividend: Value, divisor: Value) -> Expr:
    """Compute the remainder that has the sign of the dividend, as `%` does in formula text.

    Args:
        dividend: A formula or a number.
        divisor: A formula or a number in the same unit.

    Returns:
        The formula fmod(dividend, divisor).
    """
    return _call("fmod", dividend, divisor)


def arg(value: AnyValue) -> Expr:
    """Compute the phase of a complex value, in radians from -pi to pi.

    Args:
        value: A complex formula or number.

    Returns:
        The formula arg(value).
    """
    return _call("arg", value)


def polar(magnitude: Value, phase: Value) -> ComplexExpr:
    """Create a complex formula from polar coordinates.

    Args:
        magnitude: A formula or a number.
        phase: An angle in radians.

    Returns:
        The formula magnitude exp(i phase).
    """
    return cast("ComplexExpr", call_any("polar", magnitude, phase))
