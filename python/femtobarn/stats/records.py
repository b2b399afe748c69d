"""Structured arguments of shapes: Python handles to records of the C++ model tree."""

import numbers
from typing import Any, TypeVar

import numpy as np

from femtobarn._native import ArgumentError
from femtobarn._native import graph as _graph
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import (
    require_float,
    require_host_array,
    require_int32,
    require_list,
    require_str,
)
from femtobarn.stats.complex_expression import ComplexExpr
from femtobarn.stats.expression import Expr, Observable, from_native, is_complex, to_native

_Type = _native.ArgumentType
_RecordType = TypeVar("_RecordType", bound="Record")

# The built-in class of each kind.
_RECORD_CLASSES: dict[str, type["Record"]] = {}
# Longer lists are printed as their length.
_MAX_PRINTED_ITEMS = 8


class Record:
    """An immutable structured argument of a shape, such as a wave of an amplitude model.

    Args:
        kind: The name of the subclass, such as "Wave".
        **fields: The arguments of that subclass, by name.
    """

    _handle: _native.Record

    def __init_subclass__(cls) -> None:
        """Register a built-in class as the wrapper of the kind with its name."""
        if cls.__module__.startswith("femtobarn."):
            _RECORD_CLASSES[cls.__name__] = cls

    def __init__(self, kind: str, /, **fields: Any) -> None:
        typed = [(name, convert_field(value, f"{kind}'s {name}")) for name, value in fields.items()]
        self._handle = _native.Record(kind, typed)

    @property
    def kind(self) -> str:
        """The name of the built-in class of the record."""
        return self._handle.kind

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments of the constructor by name. A list of numbers is a NumPy array."""
        return {name: wrap_field(value) for name, value in self._handle.fields.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_record, (type(self), self.kind, self.arguments)

    def __repr__(self) -> str:
        fields = [
            f"{name}={_format_field(value)}"
            for name, value in self.arguments.items()
            if value is not None
        ]
        return f"{self.kind}({', '.join(fields)})"


def _format_field(value: Any) -> str:
    if not isinstance(value, list | np.ndarray):
        return repr(value)
    if len(value) > _MAX_PRINTED_ITEMS:
        return f"<{len(value)} items>"
    if isinstance(value, np.ndarray):
        return repr([int(number) if number.is_integer() else number for number in value.tolist()])
    return repr(value)


def _restore_record(
    record_class: type[_RecordType], kind: str, fields: dict[str, Any]
) -> _RecordType:
    record = object.__new__(record_class)
    Record.__init__(record, kind, **fields)
    return record


def _wrap_record(native: _native.Record) -> Record | ComplexExpr | complex:
    if native.kind == "Complex":
        real, imag = (wrap_field(native.fields[part]) for part in ("real", "imag"))
        is_formula = isinstance(real, Expr) or isinstance(imag, Expr)
        return ComplexExpr(real, imag) if is_formula else complex(real, imag)
    record = object.__new__(_RECORD_CLASSES.get(native.kind, Record))
    record._handle = native
    return record


def wrap_field(value: Any) -> Any:
    """Replace the native expressions and records in `value` by their Python objects."""
    if isinstance(value, _native.Record):
        return _wrap_record(value)
    if isinstance(value, _graph.Expr):
        return value.value if value.kind is _graph.ExprKind.constant else from_native(value)
    return list(map(wrap_field, value)) if isinstance(value, list | tuple) else value


def convert_record(value: Any, name: str) -> _native.Record:
    """Return the native form of a record. A number or a formula becomes a record "Complex"."""
    if isinstance(value, Record):
        return value._handle
    if is_complex(value):
        return Record("Complex", real=value.real, imag=value.imag)._handle
    if isinstance(value, Expr | numbers.Real):
        return Record("Complex", real=value, imag=0.0)._handle
    raise ArgumentError(f"{name} cannot be of type {type(value).__name__}")


def convert_field(value: Any, name: str) -> tuple[_native.ArgumentType, Any]:
    """Return the native type and form of a value whose type is not declared."""
    if value is None:
        return _Type.none, False
    if isinstance(value, bool | np.bool_):
        return _Type.boolean, bool(value)
    if isinstance(value, str):
        return _Type.string, require_str(value, name)
    if isinstance(value, int | np.integer) and abs(int(value)) < 2**31:
        return _Type.integer, require_int32(value, name)
    if isinstance(value, Expr):
        return (_Type.observable if isinstance(value, Observable) else _Type.expression), to_native(
            value
        )
    if isinstance(value, Record) or is_complex(value):
        return _Type.record, convert_record(value, name)
    if isinstance(shape := getattr(value, "_handle", None), _native.Shape):
        return _Type.shape, shape
    if not np.iterable(value):
        return _Type.real, require_float(value, name)
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
        return _Type.real_list, require_host_array(value, name)
    return _convert_list(require_list(value, name), name)


def _convert_list(items: list[Any], name: str) -> tuple[_native.ArgumentType, Any]:
    item_name = f"each of {name}"
    if any(isinstance(item, Record) or is_complex(item) for item in items):
        return _Type.record_list, [convert_record(item, item_name) for item in items]
    if not any(isinstance(item, Expr) for item in items):
        return _Type.real_list, np.array([require_float(item, item_name) for item in items])
    are_observables = all(isinstance(item, Observable) for item in items)
    return _Type.observable_list if are_observables else _Type.expression_list, [
        to_native(item if isinstance(item, Expr) else require_float(item, item_name))
        for item in items
    ]
