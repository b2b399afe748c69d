"""Conversion of a call's arguments to one floating-point type and one memory space."""

from collections.abc import Sequence
from enum import Enum
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from femtobarn._arrays import as_array, as_column, is_on_gpu, to_device, to_numpy
from femtobarn._columns import FlatColumn, flatten_column, require_matching_lists
from femtobarn._native import ArgumentError
from femtobarn._streams import make_stream_wait

VECTOR_COMPONENTS = ("x", "y", "z")
SYMMETRIC_COMPONENTS = ("xx", "xy", "yy", "xz", "yz", "zz")

_Member = TypeVar("_Member", bound=Enum)


class ArrayConverter:
    """Converts arrays to the type and the memory space of `template`, which has a row per hit.

    With a `stream`, the work that the arrays' libraries have queued on them is ordered before it.

    Attributes:
        dtype: float32 or float64.
        offsets: If set, an argument with lists of hits must have its lists at these offsets.
    """

    def __init__(self, template: Any, stream: int | None = None) -> None:
        self._device = f"cuda:{template.__dlpack_device__()[1]}" if is_on_gpu(template) else None
        self._stream = stream
        self._hit_count = len(template)
        self.dtype = np.dtype(np.float32 if template.dtype.itemsize == 4 else np.float64)
        self.offsets: Any = None
        make_stream_wait(template, stream)

    def convert_column(
        self, value: Any, name: str, length: int | None = None, dtype: DTypeLike | None = None
    ) -> Any:
        """Return a one-dimensional array, or None for None."""
        if value is None:
            return None
        return self._move_to_device(as_column(value, name, dtype or self.dtype, length=length))

    def convert_per_hit(self, value: Any, name: str, components: Sequence[str] = ()) -> Any:
        """Return an array with a number, or a vector of `components`, per hit; None for None."""
        if value is None:
            return None
        values, offsets = flatten_column(value, name, components)
        if offsets is not None and self.offsets is not None:
            require_matching_lists(name, offsets, "position", to_numpy(self.offsets))
        shape = (self._hit_count, len(components)) if components else (self._hit_count,)
        return self._move_to_device(as_array(values, name, self.dtype, shape=shape))

    def convert_scalar_or_array(self, value: Any, name: str, length: int | None = None) -> Any:
        """Return a float, or an array of `length` numbers; by default, of one number per hit."""
        if isinstance(value, float):
            return float(value)
        if value is None or np.isscalar(value) or getattr(value, "ndim", None) == 0:
            return require_scalar(to_numpy(value), name)
        if length is None:
            return self.convert_per_hit(value, name)
        return self.convert_column(value, name, length)

    def convert_points(self, value: Any, name: str, length: int) -> Any:
        """Return an array (length, 3)."""
        values, _ = flatten_column(value, name, VECTOR_COMPONENTS)
        return self._move_to_device(as_array(values, name, self.dtype, shape=(length, 3)))

    def _move_to_device(self, array: Any) -> Any:
        if self._device and not is_on_gpu(array):
            return to_device(array, self._device)
        make_stream_wait(array, self._stream)
        return array


def convert_vectors(value: Any, name: str) -> FlatColumn:
    """Return an array (n, 3) of float32 or float64, and the offsets of its lists if it had any."""
    values, offsets = flatten_column(value, name, VECTOR_COMPONENTS)
    return FlatColumn(as_array(values, name, np.float64, np.float32, shape=(None, 3)), offsets)


def require_scalar(value: Any, name: str, scalar_type: type = float) -> Any:
    """Return `value` as one float, 32-bit int or bool."""
    if type(value) is scalar_type and (scalar_type is not int or abs(value) < 2**31):  # type: ignore[arg-type]
        return value
    return as_array(value, name, np.int32 if scalar_type is int else scalar_type, shape=()).item()


def parse_enum(value: str, name: str, enumeration: type[_Member]) -> _Member:
    """Return the member of `enumeration` that the argument `name` names."""
    if str(value) not in enumeration.__members__:
        choices = " or ".join(map(repr, enumeration.__members__))
        raise ArgumentError(f"{name} {value!r} is unknown; use {choices}")
    return enumeration[value]
