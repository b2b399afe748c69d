"""The dialect of a CSV file: its separator, header line and decimal mark.

CleverCSV detects the separator. Neither it nor pyarrow finds a header below a title or detects
decimal commas, so this module does. docs/design.md compares the libraries.
"""

import csv
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

import clevercsv

from femtobarn.files.csv_cells import unescape_formula
from femtobarn.files.formats import KNOWN_INPUT_FORMATS

WHITESPACE = " "  # as a separator, stands for any run of spaces and tabs

_SEPARATORS = ",;\t|"
_SAMPLE_LINE_COUNT = 100

_NUMBER = re.compile(r"[-+]?([.,]?\d[\d.,]*([eE][-+]?\d+)?|nan|inf)")
_DECIMAL_FRACTION = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_GROUPED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_INTEGER_BELOW_THOUSAND = re.compile(r"[-+]?\d{1,3}")

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Dialect:
    """The layout of a CSV file.

    Attributes:
        separator: The field separator, or `WHITESPACE`.
        decimal_mark: "." or ",".
        header_line: The line number of the header, counted from 1; 0 if there is no header.
        names: The column names.
    """

    separator: str
    decimal_mark: str
    header_line: int
    names: list[str]


def is_blank(line: str) -> bool:
    """Test whether `line` has no content. Spreadsheets save an empty row as bare separators."""
    return not line.strip(_SEPARATORS + " \r\n")


def detect_dialect(lines: Sequence[str]) -> Dialect:
    """Detect the dialect from a file's first `lines`. Raise `ValueError` if it is ambiguous."""
    numbered = ((number, line) for number, line in enumerate(lines, 1) if not is_blank(line))
    if not (sample := dict(itertools.islice(numbered, _SAMPLE_LINE_COUNT))):
        raise ValueError("the file is empty")
    line_numbers, lines = list(sample), list(sample.values())
    separator = _detect_separator(lines)
    rows = [_split_fields(line, separator) for line in lines]
    header_index = _find_header(rows)
    if header_index is None:
        _require_unambiguous_first_row(rows[0], line_numbers[0], separator)
        names = [f"f{index}" for index in range(len(rows[0]))]
        return Dialect(separator, _detect_decimal_mark(rows, separator), 0, names)
    header_line = line_numbers[header_index]
    if len(rows[header_index]) == 1:  # a single column, in which a comma is a decimal mark
        if separator == ",":
            _require_single_column(lines[header_index], header_line, rows[header_index + 1 :])
        separator = ";"
        rows = [_split_fields(line, separator) for line in lines]
    names = rows[header_index]
    names[0] = names[0].lstrip("# ")  # the comment prefix of numpy.savetxt
    decimal_mark = _detect_decimal_mark(rows[header_index + 1 :], separator)
    return Dialect(separator, decimal_mark, header_line, list(map(unescape_formula, names)))


def _detect_separator(lines: Sequence[str]) -> str:
    if "\0" in (text := "".join(lines)):
        raise ValueError(
            "the file is not UTF-8 text, and its extension names no other format; save text as "
            f"'CSV UTF-8'. The known formats are {KNOWN_INPUT_FORMATS}"
        )
    dialect = clevercsv.Detector().detect(text, delimiters=list(_SEPARATORS))
    separator = (dialect and dialect.delimiter) or ","
    if separator not in "".join(lines[-2:]) and len(lines[-1].split()) > 1:
        return WHITESPACE  # the default of numpy.savetxt; CleverCSV cannot merge runs of spaces
    return separator


def _split_fields(line: str, separator: str) -> list[str]:
    line = " ".join(line.lstrip("# ").split()) if separator == WHITESPACE else line
    fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [field.strip() for field in fields]


def _find_header(rows: Rows) -> int | None:
    """Return the index of the row with the most names above the first mostly numeric row."""
    number_counts = [len(list(filter(_NUMBER.fullmatch, row))) for row in rows]
    is_data = [
        2 * count > sum(map(bool, row)) for count, row in zip(number_counts, rows, strict=True)
    ]
    first_data_index = is_data.index(True) if any(is_data) else len(rows)
    field_count = len(rows[min(first_data_index, len(rows) - 1)])

    def score_row(i: int) -> tuple[bool, int, bool]:
        name_count = len(set(rows[i]) - {""}) - number_counts[i]
        return len(rows[i]) == field_count, name_count, any(number_counts[i + 1 : i + 2])

    return max(range(first_data_index), key=score_row, default=None)


def _detect_decimal_mark(rows: Rows, separator: str) -> str:
    """Return "," or ".". A cell such as 1,234 is inconclusive, except between semicolons."""
    matches = [
        match for row in rows for cell in row if (match := _DECIMAL_FRACTION.fullmatch(cell))
    ]
    marks = {match[1] for match in matches if not _GROUPED_THOUSANDS.fullmatch(match[0])}
    if not marks and separator == ";":
        columns = list(itertools.zip_longest(*rows, fillvalue=""))
        if len(columns) > 1 and any(map(_may_have_thousands_points, columns)):
            return ","  # a cell with a point is then refused
        marks = {match[1] for match in matches}
    return "," if marks == {","} else "."


def _may_have_thousands_points(column: Sequence[str]) -> bool:
    """Test whether `column` has both a cell such as 1.234 and a cell such as 987."""
    has_point = any("." in cell for cell in filter(_GROUPED_THOUSANDS.fullmatch, column))
    return has_point and any(map(_INTEGER_BELOW_THOUSAND.fullmatch, column))


def _require_unambiguous_first_row(row: Sequence[str], line_number: int, separator: str) -> None:
    """Refuse a numeric first `row` that could be a header, or could hold decimal commas."""
    numbers = list(filter(_NUMBER.fullmatch, row))  # skips the label of a pandas index
    if numbers == [str(index) for index in range(len(numbers))]:
        raise ValueError(
            f"line {line_number} could be data or pandas's default header; replace it with "
            "column names if it is a header, or add a line of names above it if it is data"
        )
    if separator == "," and len(row) > 1:
        raise ValueError(f"line {line_number} holds numbers; add a header with column names")


def _require_single_column(header: str, line_number: int, rows: Rows) -> None:
    """Refuse a header without commas if the commas of the `rows` below could separate fields.

    That is the case if all rows have equally many fields, and the header has a word for each field
    or is a comment. `numpy.savetxt` writes any text as a comment, and never a decimal comma.
    """
    field_count, *other_counts = {len(row) for row in rows} or {1}
    word_count = sum(not word.startswith(("[", "(")) for word in header.split())  # without units
    has_name_per_field = word_count == field_count and '"' not in header
    if field_count > 1 and not other_counts and (has_name_per_field or header.startswith("#")):
        raise ValueError(
            f"the commas below the header {header.strip()[:40]!r} (line {line_number}) could be "
            f"separators or decimal marks; write {field_count} column names with commas between "
            "them or, for one column with decimal commas, its name in double quotes"
        )
