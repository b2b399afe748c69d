"""The columns of Arrow record batches, with their structs and lists flattened."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from femtobarn.files.frames import from_arrow
from femtobarn.files.source import Chunk, make_row_numbering
from femtobarn.files.tables import Array

Leaf = tuple[str, ...]  # a column name, followed by a field name for each level of structs

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())


def list_leaves(schema: Any) -> list[Leaf]:
    """Return the schema's leaves depth first, which is the order of a Parquet file's columns."""

    def iter_leaves(data_type: Any, path: Leaf) -> Iterator[Leaf]:
        data_type = getattr(data_type, "storage_type", data_type)
        if data_type.num_fields == 0:
            yield path
        for index in range(data_type.num_fields):
            field = data_type.field(index)
            is_struct = pa.types.is_struct(data_type)
            yield from iter_leaves(field.type, (*path, field.name) if is_struct else path)

    return [leaf for field in schema for leaf in iter_leaves(field.type, (field.name,))]


def convert_batch(batch: Any, leaves: Sequence[Leaf], first_row: int, progress: float) -> Chunk:
    """Return a batch's `leaves` as a chunk whose rows are numbered from `first_row`."""
    columns, list_lengths = {}, {}
    for leaf in leaves:
        name = ".".join(leaf)
        columns[name], list_lengths[name] = _flatten_leaf(batch[leaf[0]], leaf[1:], name)
    return Chunk(
        columns, progress, make_row_numbering(first_row), "index", list_lengths=list_lengths
    )


def _flatten_leaf(column: Any, fields: Leaf, name: str) -> tuple[Array, tuple[Array, ...]]:
    """Return the values below the struct `fields`, and the list lengths at each level."""
    data_type = column.type
    if isinstance(data_type, pa.BaseExtensionType):
        return _flatten_leaf(column.storage, fields, name)
    if pa.types.is_dictionary(data_type):
        return _flatten_leaf(column.dictionary_decode(), fields, name)
    if pa.types.is_struct(data_type):
        return _flatten_leaf(
            column.flatten()[data_type.get_field_index(fields[0])], fields[1:], name
        )
    if data_type in _TEXT_TYPES:
        return from_arrow(column.cast(pa.large_string()).fill_null("")).astype("T"), ()
    if column.null_count and not pa.types.is_floating(data_type):  # pandas saves NaN as null
        raise ValueError(f"column {name!r} has missing values (nulls); fill or remove them")
    if pa.types.is_fixed_size_list(data_type):
        values, lengths = _flatten_leaf(column.flatten(), fields, name)
        if not lengths:
            return values.reshape(len(column), data_type.list_size, *values.shape[1:]), ()
    elif pa.types.is_list(data_type) or pa.types.is_large_list(data_type):
        values, lengths = _flatten_leaf(column.flatten(), fields, name)
    else:
        return from_arrow(column), ()
    return values, (from_arrow(column.value_lengths()), *lengths)
