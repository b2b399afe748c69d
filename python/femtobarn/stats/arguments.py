"""Validators that convert user arguments to the types that the native module takes.

Each takes the value and `name`, the argument's description in the `ArgumentError` that it raises.
"""

import numbers
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._arrays import as_array, to_numpy
from femtobarn._native import ArgumentError

Interval: TypeAlias = tuple[float, float]
Ranges: TypeAlias = Mapping[str, Interval | Sequence[Interval]]
Values: TypeAlias = Mapping[str, float]

_Type = TypeVar("_Type")


def require_instance(value: Any, expected_type: type[_Type], name: str) -> _Type:
    """Return `value`, which must be a `expected_type`."""
    if not isinstance(value, expected_type):
        raise ArgumentError(
            f"{name} must be of type {expected_type.__name__}, not {type(value).__name__}"
        )
    return value


def require_str(value: Any, name: str) -> str:
    """Return `value`, which must be a string that can be encoded as UTF-8."""
    if type(value) is str and value.isascii():
        return value
    try:
        require_instance(value, str, name).encode()
    except UnicodeError:
        raise ArgumentError(f"{name} is {value!r}, which is not valid Unicode") from None
    return str.__str__(value)


def require_bool(value: Any, name: str) -> bool:
    """Return `value`, which must be a boolean or an integer. A string such as "no" is rejected."""
    return bool(value if isinstance(value, int | np.bool_) else require_instance(value, bool, name))


def require_float(value: Any, name: str) -> float:
    """Return a number of any library as a float."""
    if isinstance(value, float | numbers.Real):
        try:
            return float(value)
        except OverflowError:
            raise ArgumentError(f"{name} is too large for a floating-point number") from None
    if getattr(value, "shape", None) == ():
        return float(require_host_array(value, name, ()))
    raise ArgumentError(f"{name} must be a number, not {type(value).__name__}")


def require_integer(value: Any, name: str, lowest: int = 0, highest: int = 2**64 - 1) -> int:
    """Return an integer within the given range. A float with an integral value is accepted."""
    number = (
        operator.index(value) if isinstance(value, int | np.integer) else require_float(value, name)
    )
    if not (lowest <= number <= highest and number == int(number)):
        raise ArgumentError(
            f"{name} is {number}; it must be a whole number from {lowest} to {highest}"
        )
    return int(number)


def require_seed(value: Any) -> int | None:
    """Return a seed as an integer, or None, which requests a new seed."""
    return None if value is None else require_integer(value, "seed")


def require_int32(value: Any, name: str) -> int:
    """Return an integer that fits 32 bits. The native module validates its range further."""
    return require_integer(value, name, -(2**31), 2**31 - 1)


def require_list(value: Any, name: str) -> list[Any]:
    """Return the items of a list, a tuple or an array."""
    if isinstance(value, str | Iterator | Mapping) or not np.iterable(value):
        raise ArgumentError(f"{name} must be a list, not {type(value).__name__}")
    return list(value)


def require_named_items(mapping: Any, name: str) -> Iterable[tuple[str, Any]]:
    """Return the entries of a mapping whose keys are strings. None counts as empty."""
    if mapping is None:
        return ()
    if not hasattr(mapping, "items"):
        raise ArgumentError(f"{name} must map names to values; it is a {type(mapping).__name__}")
    return [(require_str(key, f"a name in {name}"), value) for key, value in mapping.items()]


def require_float_mapping(values: Values | None, name: str = "values") -> dict[str, float]:
    """Return parameters' values as a dict of floats."""
    return {
        key: value if type(value) is float else require_float(value, f"the value of '{key}'")
        for key, value in require_named_items(values, name)
    }


def require_host_array(
    value: ArrayLike, name: str, shape: tuple[int | None, ...] = (None,)
) -> NDArray[Any]:
    """Return `value` as a float64 array on the host."""
    return to_numpy(as_array(value, name, np.float64, shape=shape))


def require_float_list(value: ArrayLike, name: str, length: int | None = None) -> list[float]:
    """Return a one-dimensional array as a list."""
    result: list[float] = require_host_array(value, name, (length,)).tolist()
    return result


def require_float_or_list(value: Any, name: str, length: int | None = None) -> list[float]:
    """Return a number, or a one-dimensional array, as a list."""
    sequence: Any = value if np.iterable(value) else [value]
    return require_float_list(sequence, name, length)


def require_ranges(ranges: Ranges | None) -> dict[str, Any]:
    """Return each observable's intervals as a list; a single interval is accepted too."""
    result = {}
    for key, intervals_or_one in require_named_items(ranges, "ranges"):
        name = f"the ranges of '{key}'"
        if type(intervals_or_one) is tuple and len(intervals_or_one) == 2:
            lower, upper = intervals_or_one
            if type(lower) in (int, float) and type(upper) in (int, float):  # needs no array
                result[key] = [[require_float(lower, name), require_float(upper, name)]]
                continue
        entries = require_list(intervals_or_one, name)
        intervals = [entries] if entries and not np.iterable(entries[0]) else entries
        result[key] = require_host_array(intervals, name, (None, 2)).tolist()
    return result
