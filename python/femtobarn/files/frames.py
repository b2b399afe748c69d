"""Conversion of tables to Arrow, pandas and Awkward. Each library is imported on first use."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from femtobarn.files.tables import Array, Table, split_vector_columns


def from_arrow(column: Any) -> Array:
    """Convert an Arrow column to NumPy, avoiding the slow import of pandas in `to_numpy`."""
    import pyarrow as pa

    chunks = getattr(column, "chunks", [column])
    is_numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if column.null_count or not is_numeric or len(column) == 0:
        return np.asarray(column.to_numpy(zero_copy_only=False))
    arrays = [np.from_dlpack(chunk) for chunk in chunks if len(chunk)]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def to_arrow(table: Table, metadata: Mapping[str, str] | None = None) -> Any:
    """Return an Arrow table, in which a column with several values per row has fixed-size lists."""
    import pyarrow as pa

    def convert_column(values: Array) -> Any:
        if values.ndim == 1:
            return pa.array(values)
        width = int(np.prod(values.shape[1:]))
        return pa.FixedSizeListArray.from_arrays(values.reshape(-1), width)

    return pa.table(
        {name: convert_column(values) for name, values in table.items()}, metadata=metadata
    )


def to_pandas(table: Table) -> Any:
    """Return a data frame, whose columns are split by `split_vector_columns`."""
    try:
        import pandas as pd
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("to_pandas needs pandas: pip install pandas") from error

    return pd.DataFrame(split_vector_columns(table))


def to_awkward(
    table: Table,
    groups: Array | None = None,
    lists: Mapping[str, tuple[Array, Array]] | None = None,
) -> Any:
    """Return an Awkward array with a record for each row.

    Args:
        table: The columns, which become fields.
        groups: Row offsets at which the records are grouped into lists, such as events.
        lists: Further fields of variable length, each as its values and offsets.
    """
    import awkward as ak

    def make_lists(values: Any, offsets: Array) -> Any:
        index = ak.index.Index64(offsets.astype(np.int64))
        return ak.Array(ak.contents.ListOffsetArray(index, ak.to_layout(values)))

    fields = {**table, **{name: make_lists(*pair) for name, pair in (lists or {}).items()}}
    records = ak.zip(fields, depth_limit=1)
    return records if groups is None else make_lists(records, groups)
