"""Conversion between the text cells of a CSV file and NumPy arrays.

`pyarrow.compute` is slow to import and clean files do not need it, so each function imports it.
"""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from femtobarn.files.frames import from_arrow
from femtobarn.files.source import RowNumbering
from femtobarn.files.tables import MAX_EXACT_FLOAT_INTEGER, Array

_PADDING = ' \t"'

# A spreadsheet evaluates a text cell that matches _FORMULA, unless an apostrophe precedes it.
_FORMULA = r"^([\t\r]|\s*[-+=@])"
_ESCAPED_FORMULA = "^'" + _FORMULA[1:]


def escape_formulas(table: Any) -> Any:
    """Prefix an apostrophe to each name and text cell that a spreadsheet would evaluate."""
    columns = table.columns
    for index, column in enumerate(columns):
        if pa.types.is_string(column.type) or pa.types.is_binary(column.type):
            import pyarrow.compute as pc

            columns[index] = pc.replace_substring_regex(column, _FORMULA, r"'\1")
    return pa.table(columns, [re.sub(_FORMULA, r"'\1", name) for name in table.column_names])


def unescape_formula(name: str) -> str:
    """Remove the apostrophe that `escape_formulas` prefixed to a column name."""
    return re.sub(_ESCAPED_FORMULA, r"\1", name)


def convert_text(cells: Any) -> Array:
    """Return Arrow strings as NumPy text, without padding and with `escape_formulas` undone."""
    import pyarrow.compute as pc

    text = pc.replace_substring_regex(pc.utf8_trim(cells, _PADDING), _ESCAPED_FORMULA, r"\1")
    return from_arrow(text).astype("T")


def convert_numbers(
    cells: Any, name: str, decimal_mark: str, get_line_numbers: RowNumbering
) -> Array:
    """Return Arrow strings as exact 64-bit integers, floats or booleans. An empty cell is NaN.

    Raises:
        ValueError: A cell is not a number, or is an integer that a float would round.
    """
    import pyarrow.compute as pc

    def make_error(row: int, cause: str) -> ValueError:
        cell = cells[row].as_py().strip()[:40]
        line_number = get_line_numbers(np.array(row))
        return ValueError(f"line {line_number}: column {name!r} holds {cell!r}; {cause}")

    text = pc.utf8_trim(cells, _PADDING)
    if pc.any(pc.starts_with(text, "+")).as_py():  # pyarrow accepts a plus sign only for floats
        text = pc.replace_substring_regex(text, r"^\+(\d)", r"\1")
    if decimal_mark == ",":  # a point would be a thousands separator, so make it a parse error
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    # As int64, pyarrow reads a hexadecimal number of 2^63 or more as a negative one.
    has_hexadecimal = any(pc.any(pc.starts_with(text, prefix)).as_py() for prefix in ("0x", "0X"))
    for integer_type in [pa.uint64()] if has_hexadecimal else [pa.int64(), pa.uint64()]:
        if (values := _try_cast(text, integer_type)) is not None:
            return values
    if pc.any(is_empty := pc.equal(text, "")).as_py():
        text = pc.if_else(is_empty, "nan", text)
    if (values := _try_cast(text, pa.float64())) is not None:
        for row in np.flatnonzero(np.abs(values) >= MAX_EXACT_FLOAT_INTEGER).tolist():
            cell = text[row].as_py()
            if cell.lstrip("-").isdigit() and int(cell) != float(values[row]):
                cause = "a float would round it, and the column fits no 64-bit integer type"
                non_integer_row = pc.index(pc.match_substring_regex(text, r"^-?\d+$"), False)
                if non_integer_row.as_py() >= 0:
                    line_number = get_line_numbers(np.array(non_integer_row.as_py()))
                    cause += f": the cell in line {line_number} is not an exact integer"
                raise make_error(row, cause)
        return values
    if (values := _try_cast(text, pa.bool_())) is not None:
        return values
    mark_name = "comma" if decimal_mark == "," else "point"
    raise make_error(
        _find_first_invalid_row(text),
        f"expected a plain number with a decimal {mark_name} and no thousands separator",
    )


def _try_cast(text: Any, data_type: Any) -> Array | None:
    """Return the Arrow strings `text` as `data_type`, or None if a cell cannot be parsed."""
    with suppress(pa.ArrowInvalid):
        text[:1].cast(data_type)  # a failing cast is slow, so try one cell first
        return from_arrow(text.cast(data_type))
    return None


def _find_first_invalid_row(text: Any) -> int:
    """Bisect for the first cell that is not a float, because pyarrow's error names no row."""
    low, high = 0, len(text)
    while high - low > 1:
        middle = (low + high) // 2
        is_valid = _try_cast(text[low:middle], pa.float64()) is not None
        low, high = (middle, high) if is_valid else (low, middle)
    return low
