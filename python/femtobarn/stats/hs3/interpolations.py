"""Reads HistFactory's interpolation codes, and builds ROOT's functions that interpolate."""

from typing import TYPE_CHECKING, Any

from femtobarn._native import ArgumentError
from femtobarn.stats.expression import Expr, Value, to_native
from femtobarn.stats.expression import from_native as wrap_expression
from femtobarn.stats.functions import exp, log, maximum, where
from femtobarn.stats.hs3 import schema

if TYPE_CHECKING:
    from femtobarn.stats.hs3.expressions import ExpressionReader

_CODES: dict[tuple[Any, ...], str] = {
    **{description: code for code, description in schema.INTERPOLATIONS.items()},
    ("add", "poly1", "poly1"): "code0",
    ("mult", "exp", "exp"): "code1",
}
_ADDITIVE_CODES = ("code0", "code2", "code4p")


def read_interpolation_code(stored: Any, modifier_type: str) -> Any:
    """Return the code of a description of version 0.3, or of ROOT's number for `modifier_type`."""
    if isinstance(stored, dict):
        code = _CODES.get((stored["type"], stored["in"], stored.get("out")))
    else:
        code = schema.INTERPOLATION_NUMBERS[modifier_type].get(stored)
    if code is None:
        raise ArgumentError(f"the interpolation {stored} is not supported")
    return code


def _make_shift(code: str, alpha: Expr, down: Expr, up: Expr) -> Expr:
    """Return the additive interpolation that is `down`, 0 and `up` at -1, 0 and 1."""
    square, distance = alpha * alpha, abs(alpha)
    if code == "code0":
        weight = distance
    elif code == "code2":
        weight = where(distance < 1, square, 2 * distance - 1)
    else:
        weight = where(distance < 1, square * (15 + square * (3 * square - 10)) / 8, distance)
    return (alpha * (up - down) + weight * (up + down)) / 2


def _make_exponential_factor(code: str, alpha: Expr, down: Expr, up: Expr) -> Expr:
    """Return the exponential interpolation that is `down`, 1 and `up` at -1, 0 and 1."""
    log_down, log_up = log(down), log(up)
    exponential = exp(alpha * where(alpha >= 0, log_up, -log_down))
    if code == "code1":
        return exponential
    # The odd and the even part match the value, the slope and the curvature at 1. Each is a
    # power of alpha times a Taylor series in alpha^2 - 1.
    offset, polynomial = alpha * alpha - 1, 0 * alpha + 1
    for sign, power in ((-1, 1), (1, 2)):
        value, slope, curvature = (
            (up * log_up**order + sign * down * log_down**order) / 2 for order in range(3)
        )
        value = value - (power - 1)
        linear = (slope - power * value) / 2
        quadratic = (curvature - power * (power - 1) * value - (4 * power + 2) * linear) / 8
        polynomial = polynomial + alpha**power * (value + offset * (linear + offset * quadratic))
    return where(abs(alpha) < 1, polynomial, exponential)


def build_interpolation(values: "ExpressionReader", entry: Any) -> Value:
    """Build an `interpolation0d` (FlexibleInterpVar) or an `interpolation`."""

    def read_expressions(stored: Any) -> list[Expr]:
        return [wrap_expression(to_native(value)) for value in values.read_list(stored)]

    is_scalar = entry["type"] == "interpolation0d"
    alphas, lows, highs = (read_expressions(entry[key]) for key in ("vars", "low", "high"))
    stored_codes = entry.get("interpolations", entry.get("interpolationCodes", [0]))
    codes = [
        read_interpolation_code(x, "normsys" if is_scalar else "histosys") for x in stored_codes
    ]
    (nominal,) = read_expressions([entry["nom"]])
    total = nominal
    for code, alpha, low, high in zip(
        codes * len(alphas) if len(codes) == 1 else codes, alphas, lows, highs, strict=True
    ):
        if code in _ADDITIVE_CODES:
            total = total + _make_shift(code, alpha, low - nominal, high - nominal)
        elif code == "code6":
            total = total * (1 + _make_shift(code, alpha, low / nominal - 1, high / nominal - 1))
        else:
            total = total * _make_exponential_factor(code, alpha, low / nominal, high / nominal)
    is_clipped = is_scalar or entry.get("positiveDefinite")
    return maximum(total, 0) if is_clipped and {*codes} - {"code1", "code4"} else total
