"""Input columns that the user defines: by another name, by an expression, or as a constant."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from numbers import Real
from typing import TypeAlias

import numpy as np

from femtobarn._native import ArgumentError
from femtobarn.files import npz
from femtobarn.files.column_index import ColumnIndex
from femtobarn.files.expressions import Expression, Reference, evaluate_constant
from femtobarn.files.lists import Column, explode_lists
from femtobarn.files.query import has_expression_syntax, resolve_reference, to_operand
from femtobarn.files.source import Chunk, FileRange, Source
from femtobarn.files.tables import Array, Table, count_rows

#: Maps an engine's input columns to stored names, to expressions of them, or to numbers.
ColumnDefinitions: TypeAlias = Mapping[str, str | float]


def check_definitions(
    definitions: ColumnDefinitions | None, input_names: Collection[str]
) -> dict[str, str | float]:
    """Return a copy of `definitions`. Refuse one that defines none of `input_names`."""
    if not isinstance(definitions, Mapping | None):
        raise ArgumentError(f"columns is {definitions!r}; give a dict such as {{'x': 'posX'}}")
    for name, definition in (definitions or {}).items():
        if name not in input_names:
            raise ArgumentError(
                f"columns holds {name!r}, which is not an input; give one of "
                + ", ".join(input_names)
            )
        if not isinstance(definition, str | Real):
            raise ArgumentError(
                f"columns holds {definition!r} for {name}; give a name, an expression or a number"
            )
    return dict(definitions or {})


def parse_constant(definition: str | float) -> int | float | None:
    """Return the finite number that `definition` is, spells or computes, or None."""
    for number_type in (int, float):
        with suppress(ValueError):
            if math.isfinite(value := number_type(str(definition))):
                return value
    if not isinstance(definition, str):
        return float(definition)
    constant = evaluate_constant(definition) if has_expression_syntax(definition) else None
    return constant if constant is not None and math.isfinite(constant) else None


class _Definition:
    """One computed column, resolved against a file's names.

    Attributes:
        stored_names: The stored name of each name that the definition uses.
        constant: The value of a definition that is a number, else None.
    """

    def __init__(self, name: str, definition: str | float, index: ColumnIndex) -> None:
        self._name = name
        text = str(definition)
        is_stored = isinstance(definition, str) and index.find_name(text) is not None
        self.constant = None if is_stored else parse_constant(definition)
        is_formula = not is_stored and self.constant is None and has_expression_syntax(text)
        self._expression = Expression(text) if is_formula else None
        self._references = [] if self.constant is not None else [Reference(text)]
        if self._expression:
            self._references = self._expression.references
        self.stored_names = {
            reference.name: index.require_name(reference.name) for reference in self._references
        }

    def list_text_names(self, is_text: bool) -> list[str]:
        """Return the stored columns that are read as text, given whether the result is."""
        if self._expression:
            return [self.stored_names[item.name] for item in self._expression.text_references]
        return list(self.stored_names.values()) if is_text else []

    def evaluate(
        self, get_column: Callable[[str], Column], describe_entry: Callable[[int], str] = str
    ) -> Column:
        """Return the column, which has the lists of the most deeply nested operand."""
        if self.constant is not None:
            return Column(self._name, np.asarray(self.constant))
        operands = {
            reference: resolve_reference(get_column(self.stored_names[reference.name]), reference)
            for reference in self._references
        }
        if self._expression is None:
            return operands[self._references[0]]
        inputs, _ = explode_lists(operands, describe_entry)
        values = self._expression.evaluate(lambda reference: to_operand(inputs[reference]))
        for column in inputs.values():  # a list lacks the selected element
            if column.missing is not None:
                values = values.astype(np.float64)
                values[column.missing] = np.nan
        return Column(
            self._name, values, max((item.lengths for item in operands.values()), key=len)
        )


class _ComputedArray:
    """The `npz.RowReader` of a definition."""

    def __init__(self, definition: _Definition, arrays: Mapping[str, npz.ArrayReader]) -> None:
        self._definition, self._arrays = definition, arrays
        lengths = {array.shape[0] for array in arrays.values() if array.shape}
        if len(lengths) > 1:
            raise ValueError(f"the arrays {', '.join(arrays)} differ in length")
        prototype = self.read_rows(0, 0)
        self.shape: tuple[int, ...] = (*lengths, *prototype.shape[1:])
        self.dtype = prototype.dtype
        self.row_bytes = sum(array.row_bytes for array in arrays.values())
        self.is_compressed = any(array.is_compressed for array in arrays.values())

    def read_all(self) -> Array:
        return self.read_rows(0, self.shape[0] if self.shape else 0)

    def read_rows(self, start: int, stop: int) -> Array:
        columns = {
            name: Column(name, array.read_rows(start, stop)) for name, array in self._arrays.items()
        }
        return self._definition.evaluate(columns.__getitem__).values


class ComputedSource:
    """A `Source` with further columns. Their definitions refer to the stored columns only."""

    def __init__(self, source: Source, definitions: ColumnDefinitions) -> None:
        self._source = source
        index = ColumnIndex(source.names)
        self._definitions = {
            name: _Definition(name, definition, index) for name, definition in definitions.items()
        }
        self.names = list(dict.fromkeys([*source.names, *definitions]))

    def iter_chunks(
        self,
        names: Sequence[str],
        file_range: FileRange,
        chunk_bytes: int,
        text_names: Collection[str],
    ) -> Iterator[Chunk]:
        """Yield the stored and the computed columns among `names`."""
        definitions = {name: self._definitions[name] for name in names if name in self._definitions}
        stored_names = [name for name in names if name not in definitions]
        stored_text_names = set(text_names).difference(definitions)
        for name, definition in definitions.items():
            stored_names += definition.stored_names.values()
            stored_text_names.update(definition.list_text_names(name in text_names))
        if not stored_names:  # only constants are requested: read a column for its length
            stored_text_names = set(stored_names := self.names[:1])
        stored_names = list(dict.fromkeys(stored_names))
        for chunk in self._source.iter_chunks(
            stored_names, file_range, chunk_bytes, stored_text_names
        ):
            yield _add_columns(chunk, definitions)

    @contextmanager
    def open_arrays(
        self, archive: npz.Source, names: Sequence[str]
    ) -> Iterator[dict[str, npz.RowReader]]:
        """Yield a reader for each of the stored and computed arrays `names`."""
        with ExitStack() as stack:
            stored_names = [name for name in names if name not in self._definitions]
            arrays: dict[str, npz.RowReader] = {
                **stack.enter_context(archive.open_arrays(stored_names))
            }
            for name in self._definitions.keys() & names:
                operand_names = list(self._definitions[name].stored_names.values())
                operands = stack.enter_context(archive.open_arrays(operand_names))
                arrays[name] = _ComputedArray(self._definitions[name], operands)
            yield arrays


def compute_columns(table: Table, definitions: ColumnDefinitions) -> Table:
    """Return the columns that `definitions` describe, from a table of flat columns in memory."""
    index, columns = ColumnIndex(list(table)), {}
    for name, definition in definitions.items():
        column = _Definition(name, definition, index).evaluate(lambda key: Column(key, table[key]))
        columns[name] = (
            column.values if column.values.ndim else np.full(count_rows(table), column.values)
        )
    return columns


def _add_columns(chunk: Chunk, definitions: Mapping[str, _Definition]) -> Chunk:
    def get_column(name: str) -> Column:
        return Column(name, chunk.columns[name], chunk.list_lengths.get(name, ()))

    columns, list_lengths = dict(chunk.columns), dict(chunk.list_lengths)
    entry_counts = [chunk.count_entries(name) for name in columns if columns[name].ndim]
    for name, definition in definitions.items():
        _, columns[name], list_lengths[name], _ = definition.evaluate(
            get_column, chunk.describe_row
        )
        if definition.constant is not None:
            columns[name] = np.full(entry_counts[:1], definition.constant)
    return replace(chunk, columns=columns, list_lengths=list_lengths)
