"""The operators of cuts, in three-valued logic: a comparison with NaN is neither true nor false."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from femtobarn._native import ArgumentError
from femtobarn._native import graph as _native
from femtobarn.files.tables import TEXT_KINDS, Array


class Operand(NamedTuple):
    """The value of a subexpression for each row.

    Attributes:
        values: Numbers, text or booleans. Where `unknown`, a boolean is False and a float is NaN.
        unknown: The mask of the rows without a value, or None if there are none.
        is_bit_mask: Whether a bitwise operator produced `values`, which are then true if not 0.
    """

    values: Array
    unknown: Array | None = None
    is_bit_mask: bool = False


def _merge_masks(masks: Iterable[Array | None]) -> Array | None:
    nonempty_masks = [mask for mask in masks if mask is not None and mask.any()]
    return functools.reduce(np.logical_or, nonempty_masks) if nonempty_masks else None


def _make_condition(values: Array, unknown: Array | None) -> Operand:
    return Operand(values if unknown is None else values & ~unknown, unknown)


def _find_unknown(operands: Iterable[Operand]) -> Array | None:
    """Return the rows in which any operand is unknown or NaN."""
    return _merge_masks(
        np.isnan(operand.values) if operand.values.dtype.kind == "f" else operand.unknown
        for operand in operands
    )


def _require_number(operand: Operand) -> None:
    if operand.values.dtype.kind in TEXT_KINDS:
        raise ArgumentError(
            "uses text as a number; text can only be compared with text, and a column's name is "
            "quoted with backticks"
        )


def convert_to_float(operand: Operand) -> Array:
    """Widen to double precision, so that neither integers overflow nor floats lose digits."""
    _require_number(operand)
    values = operand.values.astype(np.float64, copy=False)
    return values if operand.unknown is None else np.where(operand.unknown, np.nan, values)


def convert_to_condition(operand: Operand) -> Operand:
    """Return a boolean operand, or raise ArgumentError if it is not a condition."""
    if operand.is_bit_mask:
        return _make_condition(operand.values != 0, operand.unknown)
    if operand.values.dtype != bool:
        raise ArgumentError(
            "uses a number as a condition; compare it, as in x > 0 or (flags & 4) != 0"
        )
    return operand


def _convert_to_integers(*operands: Operand) -> list[Array]:
    """Return the operands as int64 or, if one of them is uint64, as that type."""
    integers = []
    for operand in operands:
        _require_number(operand)
        values = operand.values
        if values.dtype.kind == "f":  # pandas stores integers with missing values as floats
            values = np.where(np.isnan(values), 0, values)
            exact_integer_limit = 2.0 ** (np.finfo(operand.values.dtype).nmant + 1)
            if ((values != np.rint(values)) | (np.abs(values) >= exact_integer_limit)).any():
                raise ArgumentError("applies a bitwise operator to a number that is not an integer")
        integers.append(values)
    dtype = np.uint64 if any(values.dtype == np.uint64 for values in integers) else np.int64
    return [
        (values.astype(np.int64) if values.dtype.kind == "f" else values).astype(dtype, copy=False)
        for values in integers
    ]


def apply_arithmetic(operator: np.ufunc, *operands: Operand) -> Operand:
    """Apply an arithmetic operator, in double precision."""
    return Operand(operator(*map(convert_to_float, operands)))


def apply_function(function: _native.FunctionEntry, *operands: Operand) -> Operand:
    """Apply a function of the C++ function table, in double precision."""
    if function.name == "where":
        operands = (convert_to_condition(operands[0]), *operands[1:])
    arrays = [convert_to_float(operand) for operand in operands]
    shape = np.broadcast(*arrays).shape
    arguments = [
        np.ascontiguousarray(array if array.shape in (shape, ()) else np.broadcast_to(array, shape))
        for array in arrays
    ]
    results = np.empty(shape, bool if function.is_predicate else np.float64)
    (function.test if function.is_predicate else function.evaluate)(arguments, results)
    return Operand(results)


def apply_bitwise(function: np.ufunc, *operands: Operand) -> Operand:
    """Apply a binary bitwise operator to 64-bit integers, from left to right."""
    values = functools.reduce(function, _convert_to_integers(*operands))
    return Operand(values, _find_unknown(operands), is_bit_mask=True)


def compute_remainder(dividend: Operand, divisor: Operand) -> Operand:
    """Return the remainder with the dividend's sign, which is exact for integers."""
    operands = (dividend, divisor)
    if any(operand.values.dtype.kind not in "iu" for operand in operands):
        return apply_arithmetic(np.fmod, *operands)
    integers = _convert_to_integers(dividend, divisor._replace(values=np.abs(divisor.values)))
    unknown = _merge_masks([dividend.unknown, divisor.unknown, divisor.values == 0])
    return Operand(np.fmod(*integers), unknown)


def _compare_pair(marks_nan: bool, comparison: np.ufunc, left: Operand, right: Operand) -> Operand:
    """Compare text with text, integers exactly, and all other numbers in double precision.

    Without `marks_nan`, a comparison with NaN is false instead of unknown, which saves a pass.
    """
    kinds = {left.values.dtype.kind, right.values.dtype.kind}
    options: dict[str, Any] = {}
    if not kinds <= set(TEXT_KINDS):
        _require_number(left)
        _require_number(right)
        options = {"signature": "dd->?"} if "f" in kinds else {}
    values = comparison(left.values, right.values, **options)
    if marks_nan or comparison is np.not_equal:
        return _make_condition(values, _find_unknown([left, right]))
    return _make_condition(values, _merge_masks([left.unknown, right.unknown]))


def compare_chain(marks_nan: bool, comparisons: Sequence[np.ufunc], *operands: Operand) -> Operand:
    """Return the conjunction of `comparisons`, each between two consecutive `operands`."""
    compare_pair = functools.partial(_compare_pair, marks_nan)
    return join_conditions(True, *map(compare_pair, comparisons, operands, operands[1:]))


def negate_condition(operand: Operand) -> Operand:
    """Return the logical negation, which is unknown where the operand is."""
    condition = convert_to_condition(operand)
    return _make_condition(~condition.values, condition.unknown)


def join_conditions(is_conjunction: bool, *operands: Operand) -> Operand:
    """Return `and` or `or`. The result is unknown unless the known operands decide it."""
    conditions = [convert_to_condition(operand) for operand in operands]
    combine_values = np.logical_and if is_conjunction else np.logical_or
    values = functools.reduce(combine_values, (condition.values for condition in conditions))
    if (unknown := _merge_masks(condition.unknown for condition in conditions)) is None:
        return Operand(values)
    if not is_conjunction:
        return Operand(values, unknown & ~values)
    is_false = functools.reduce(
        np.logical_or, (negate_condition(each).values for each in conditions)
    )
    return Operand(values, unknown & ~is_false)


def join_bits_or_conditions(is_conjunction: bool, *operands: Operand) -> Operand:
    """Return `&` or `|`: bitwise between numbers, and logical if any operand is boolean."""
    if any(operand.values.dtype == bool for operand in operands):
        return join_conditions(is_conjunction, *operands)
    return apply_bitwise(np.bitwise_and if is_conjunction else np.bitwise_or, *operands)
