"""Conversion of pandas, Arrow and Awkward columns and tables to NumPy. Nulls are refused."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from femtobarn._native import ArgumentError


class FlatColumn(NamedTuple):
    """A column whose lists are flattened.

    Attributes:
        values: The list elements, or the column itself if it has no lists.
        offsets: The start of each innermost list, followed by `len(values)`; None without lists.
    """

    values: Any
    offsets: NDArray[np.int64] | None = None


def _get_library_name(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def _convert_to_arrow(series: Any, name: str) -> Any:
    import pyarrow as pa

    try:
        return pa.array(series)
    except (pa.ArrowException, OverflowError) as error:
        raise ArgumentError(f"{name} must hold numbers, or lists of them: {error}") from None


def _normalize_column(value: Any, name: str) -> Any:
    """Return a column as a NumPy array or, if it has lists or records, as an Awkward one."""
    if _get_library_name(value) == "pandas" and not hasattr(value, "columns"):
        if isinstance(value.dtype, np.dtype) and value.dtype.kind != "O":
            return np.asarray(value)
        value = _convert_to_arrow(value, name)
    if _get_library_name(value) != "pyarrow" or not hasattr(value, "null_count"):
        return value
    if hasattr(value.type, "index_type"):  # dictionary-encoded
        value = value.cast(value.type.value_type)
    if value.type.num_fields == 0 and value.null_count == 0:
        return np.asarray(value)
    import awkward as ak

    return ak.from_arrow(value)


def _require_no_nulls(array: Any, name: str) -> None:
    import awkward as ak

    if "?" not in (type_name := str(array.type)) and "option" not in type_name:
        return
    for axis in range(array.ndim):
        if ak.any(is_null := ak.is_none(array, axis=axis)):
            while is_null.ndim > 1:
                is_null = ak.any(is_null, axis=-1)
            row = ak.argmax(is_null)
            raise ArgumentError(f"{name} has a null in row {row}; fill or remove the nulls")


def as_table(value: Any, name: str = "the table") -> Mapping[Any, Any] | None:
    """Map names to columns for a table or an array of records. Return None for anything else."""
    if isinstance(value, np.ndarray):
        return {key: value[key] for key in value.dtype.names} if value.dtype.names else None
    if isinstance(value, Mapping):
        return value
    value = _normalize_column(value, name)
    library = _get_library_name(value)
    if library == "pyarrow" and hasattr(value, "column_names"):
        return dict(zip(value.column_names, value.columns, strict=True))
    if library == "pandas" and hasattr(value, "columns"):
        return value  # type: ignore[no-any-return]  # a data frame serves as a mapping
    if library == "awkward":
        return {key: value[key] for key in value.fields} or None
    return None


def convert_without_nulls(value: Any, name: str) -> Any:
    """Return `value` in a form that NumPy accepts. Refuse nulls, which it would turn into NaN."""
    if _get_library_name(value) not in ("pandas", "pyarrow", "awkward"):
        return value
    if (table := as_table(value := _normalize_column(value, name))) is not None:
        return _stack_columns(table, name, ()).values
    if _get_library_name(value) == "awkward":
        _require_no_nulls(value, name)
    return value


def flatten_column(value: Any, name: str, components: Sequence[str] = ()) -> FlatColumn:
    """Flatten the outer lists of a column of numbers, or of vectors with the named `components`.

    The vectors may be lists, records or a table's rows. Other libraries' arrays are not converted.
    """
    if type(value) is np.ndarray and value.dtype.names is None:
        return FlatColumn(value)
    value = _normalize_column(value, name)
    if (table := as_table(value)) is not None:
        return _stack_columns(table, name, components)
    if _get_library_name(value) != "awkward":
        return FlatColumn(value)
    import awkward as ak

    _require_no_nulls(value, name)
    offsets = None
    try:
        while value.ndim > 1 + bool(components):
            offsets = np.r_[0, np.cumsum(ak.to_numpy(ak.num(value), allow_missing=False))]
            value = ak.flatten(value)
        values = ak.to_numpy(value, allow_missing=False)
    except ValueError:
        expected = f"{len(components)} numbers in each row" if components else "numbers"
        raise ArgumentError(f"{name} must hold {expected}, but its type is {value.type}") from None
    if components and not len(values):
        values = values.reshape(0, len(components))
    return FlatColumn(values, offsets)


def _stack_columns(table: Mapping[Any, Any], name: str, components: Sequence[str]) -> FlatColumn:
    """Stack the columns named `components` or, if no name matches, all columns in their order."""
    if not components and _get_library_name(table) == "pandas":  # fast path for wide frames
        frame: Any = table
        if all(isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in set(frame.dtypes)):
            return FlatColumn(np.asarray(frame))
    names = list(table)
    for prefix in ("", "cov_"):
        if not set(names).isdisjoint(expected := [prefix + component for component in components]):
            if absent := [component for component in expected if component not in names]:
                raise ArgumentError(f"{name} lacks the column {absent[0]!r}")
            names = expected
            break
    if not names or (components and len(names) != len(components)):
        expected_text = ", ".join(components) or "at least one"
        raise ArgumentError(f"{name} has {len(names)} columns; give {expected_text}")
    columns, offsets = flatten_table(table, names)
    stacked = np.stack([np.asarray(values) for values in columns.values()], axis=-1)
    return FlatColumn(stacked, offsets)


def flatten_table(
    table: Mapping[Any, Any], names: Iterable[Any]
) -> tuple[dict[Any, Any], NDArray[np.int64] | None]:
    """Return those of the named columns that the table has, and the offsets of their lists.

    If some columns have lists, a column with one value per list is repeated for each element.
    """
    flat_columns = {name: flatten_column(table[name], str(name)) for name in names if name in table}
    list_offsets = [
        (name, flat.offsets) for name, flat in flat_columns.items() if flat.offsets is not None
    ]
    if not list_offsets:
        return {name: flat.values for name, flat in flat_columns.items()}, None
    first_name, offsets = list_offsets[0]
    for name, other_offsets in list_offsets[1:]:
        require_matching_lists(str(name), other_offsets, str(first_name), offsets)
    columns = {}
    for name, (values, column_offsets) in flat_columns.items():
        is_per_list = column_offsets is None and np.shape(values) == (len(offsets) - 1,)
        columns[name] = np.repeat(values, np.diff(offsets)) if is_per_list else values
    return columns, offsets


def require_matching_lists(
    name: str, offsets: NDArray[Any], reference_name: str, reference_offsets: NDArray[Any]
) -> None:
    """Refuse two columns whose lists differ in number or length."""
    if len(offsets) != len(reference_offsets):
        counts = f"{len(offsets) - 1} lists, but {reference_name} has {len(reference_offsets) - 1}"
        raise ArgumentError(f"{name} has {counts}")
    if (mismatches := np.flatnonzero(offsets != reference_offsets)).size:
        raise ArgumentError(
            f"{name} and {reference_name} differ in the length of list {mismatches[0] - 1}"
        )
