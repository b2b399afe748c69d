"""What the results of all calculations that consist of many fits have in common."""

import html
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from femtobarn._native import ArgumentError

ProgressCallback: TypeAlias = Callable[[float], object]

_Record = TypeVar("_Record")


@dataclass(frozen=True, eq=False, repr=False)
class InferenceStatus:
    """The validity of a test, a limit, an interval or a table of impacts.

    Attributes:
        valid: Whether the numbers can be used.
        problem: Why they cannot; empty if `valid`.
        notes: Remarks that do not affect `valid`.
        fit_count: The number of inner fits, including those of toys.
        failed_fit_count: The number of inner fits that found no minimum.
        minimum_improvement: The delta NLL by which an inner fit found a lower minimum than the
            `Result`; otherwise 0. All numbers refer to the lower minimum.
    """

    valid: bool
    problem: str
    notes: Sequence[str]
    fit_count: int
    failed_fit_count: int
    minimum_improvement: float
    _table: str = field(kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as dicts, lists, strings and numbers."""
        plain: dict[str, Any] = _to_plain_data(self)
        return plain

    def __repr__(self) -> str:
        return self._table

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def _to_plain_data(value: Any) -> Any:
    if is_dataclass(value):
        names = [entry.name for entry in fields(value) if not entry.name.startswith("_")]
        return {name: _to_plain_data(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple):
        return [_to_plain_data(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


def copy_native_fields(record_type: type[_Record], native: Any, **converted: Any) -> _Record:
    """Return the dataclass `record_type` with the attributes of `native`, except `converted`."""
    assert is_dataclass(record_type)
    names = [entry.name for entry in fields(record_type) if entry.name not in converted]
    return record_type(**{name: getattr(native, name.lstrip("_")) for name in names}, **converted)


def require_progress_callback(progress: Any) -> Callable[[float], None] | None:
    """Return `progress`, which must be callable or None."""
    if progress is not None and not callable(progress):
        raise ArgumentError(f"progress must be a function, not {type(progress).__name__}")
    callback: Callable[[float], None] | None = progress
    return callback
