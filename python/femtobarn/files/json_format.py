"""JSON output."""

import dataclasses
import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from femtobarn.files.spool import SpoolingSink
from femtobarn.files.tables import Array


def to_json(value: Any, indent: int | None = None) -> str:
    """Return `value` as strict JSON: arrays become lists, and NaN and infinities become null."""
    return json.dumps(_convert_to_builtins(value), indent=indent, allow_nan=False)


def _convert_to_builtins(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        return {key: _convert_to_builtins(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_convert_to_builtins(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _format_items(values: Array) -> str:
    """Return an array's JSON without the outer brackets. Arrow formats numbers faster than json."""
    if values.dtype.kind not in "iuf" or values.size == 0:
        return to_json(values)[1:-1]
    import pyarrow as pa
    import pyarrow.compute as pc

    numbers = values.ravel()
    text = pa.array(numbers, mask=~np.isfinite(numbers)).cast(pa.large_string()).fill_null("null")
    comma, left_bracket, right_bracket, empty = pa.array([",", "[", "]", ""], pa.large_string())
    for axis in reversed(range(values.ndim)):
        lists = pa.LargeListArray.from_arrays(np.arange(0, len(text) + 1, values.shape[axis]), text)
        text = pc.binary_join(lists, comma)
        if axis:
            text = pc.binary_join_element_wise(left_bracket, text, right_bracket, empty)
    return str(text[0].as_py())


class Sink(SpoolingSink):
    """Writes one JSON object with the keys "metadata" and "columns"."""

    def finish(self) -> None:
        """Write the file from the spooled columns."""
        with self.path.open("w", encoding="utf-8") as stream:
            stream.write(f'{{"metadata": {to_json(self.metadata)}, "columns": {{')
            for column_index, name in enumerate(self.last_table):
                stream.write(f"{', ' * (column_index > 0)}{to_json(name)}: [")
                for chunk_index, chunk in enumerate(filter(len, self.drain_column(name))):
                    stream.write(", " * (chunk_index > 0) + _format_items(chunk))
                stream.write("]")
            stream.write("}}\n")
