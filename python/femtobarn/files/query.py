"""Evaluation of the requested columns, expressions and cut on the chunks of one file."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from femtobarn.files.column_index import ColumnIndex
from femtobarn.files.expression_operators import Operand
from femtobarn.files.expressions import Expression, Reference
from femtobarn.files.lists import Column, explode_lists, select_element
from femtobarn.files.source import UNNAMED_COLUMN, Chunk
from femtobarn.files.tables import TEXT_KINDS, Array, convert_to_labels, count_rows, take_rows

_EXPRESSION_SYNTAX = re.compile(r"[-+*/^%(<>=&|`!~]|\[\s*\d+\s*\]|\b(not|and|or)\s")


def has_expression_syntax(text: str) -> bool:
    """Return whether `text`, which names no column, is to be parsed as an expression."""
    return _EXPRESSION_SYNTAX.search(text) is not None


def require_numbers(values: Array, name: str) -> Array:
    """Return real numbers in native byte order, and refuse any other values."""
    if values.dtype.kind not in "biuf":
        raise ValueError(f"column {name!r} does not hold real numbers")
    return values.astype(values.dtype.newbyteorder("="), copy=False)


class Query:
    """Columns and a cut, resolved against a file's names.

    Attributes:
        stored_names: The file's columns that must be read.
        text_names: Those of `stored_names` that are labels, or are compared with text.
    """

    def __init__(
        self,
        names: Sequence[str],
        columns: Sequence[str],
        cut: Expression | None,
        aliases: Mapping[str, str],
        label_columns: Collection[str] = (),
    ) -> None:
        """Resolve the names that `columns` and `cut` use.

        Args:
            names: The file's column names.
            columns: The requested names or expressions.
            cut: The condition that a row must meet, or None.
            aliases: Maps items of `columns` to `names`. Not applied inside expressions.
            label_columns: Those of `columns` that are returned as text.
        """
        self._label_columns = label_columns
        index = ColumnIndex(names)
        self._cut = cut
        self._columns: dict[str, Expression | Reference] = {}
        for text in columns:
            is_formula = index.find_name(name := aliases.get(text, text)) is None
            is_formula = is_formula and has_expression_syntax(name)
            self._columns[text] = Expression(name) if is_formula else Reference(name)
        requests = [*self._columns.values(), *([cut] if cut else [])]
        references = [reference for request in requests for reference in _list_references(request)]
        if not references:
            raise ValueError("no column was requested")
        used_names = dict.fromkeys(reference.name for reference in references)
        # A file's only column, if it has no name, takes the one name that the caller uses.
        is_unnamed = list(names) == [UNNAMED_COLUMN] and len(used_names) == 1
        self._stored_name_by_name = {
            name: UNNAMED_COLUMN if is_unnamed else index.require_name(name) for name in used_names
        }
        self._references = list(dict.fromkeys(references))
        self._has_formulas = any(isinstance(request, Expression) for request in requests)
        self.stored_names = list(dict.fromkeys(self._stored_name_by_name.values()))
        self.text_names = {
            self._stored_name_by_name[reference.name]
            for request in requests
            if isinstance(request, Expression)
            for reference in request.text_references
        }
        self.text_names |= {
            self._stored_name_by_name[aliases.get(text, text)]
            for text in columns
            if text in label_columns and isinstance(self._columns[text], Reference)
        }

    def evaluate(self, chunk: Chunk) -> Chunk:
        """Return the requested columns, for those rows of a source's chunk that pass the cut."""
        selected = {
            reference: self._select_column(chunk, reference) for reference in self._references
        }
        list_columns = frozenset(
            text
            for text, request in self._columns.items()
            if any(selected[reference].lengths for reference in _list_references(request))
        )
        inputs, entries = explode_lists(selected, chunk.describe_row)
        if self._has_formulas:
            count_rows(
                {column.name: column.values for column in inputs.values() if column.values.ndim}
            )

        def look_up_operand(reference: Reference) -> Operand:
            return to_operand(inputs[reference])

        table, masks = {}, []
        for text, request in self._columns.items():
            if isinstance(request, Expression):
                table[text] = require_numbers(request.evaluate(look_up_operand), text)
            elif text in self._label_columns:
                table[text] = convert_to_labels(inputs[request].values)
            else:
                table[text] = require_numbers(inputs[request].values, inputs[request].name)
            # Like an empty list, a list without the requested element gives no row.
            missing = (inputs[reference].missing for reference in _list_references(request))
            masks += [~mask for mask in missing if mask is not None]
        result = replace(chunk, columns=table, list_columns=list_columns, list_lengths={})
        if entries is not None:
            result = result.replace_rows(table, entries)
        if self._cut is not None:
            masks.append(self._cut.evaluate(look_up_operand, as_condition=True))
            if len(shape := masks[-1].shape) != 1:
                raise ValueError(
                    f"a cut must give one value per row, but this one has the shape {shape}"
                )
        if not masks:
            return result
        rows = np.flatnonzero(masks[0] if len(masks) == 1 else np.logical_and.reduce(masks))
        return result.replace_rows(take_rows(table, rows), rows)

    def _select_column(self, chunk: Chunk, reference: Reference) -> Column:
        name = self._stored_name_by_name[reference.name]
        column = Column(name, chunk.columns[name], chunk.list_lengths.get(name, ()))
        return resolve_reference(column, reference)


def resolve_reference(column: Column, reference: Reference) -> Column:
    """Return the numbers or the text that `reference` selects from its stored `column`."""
    if column.values.dtype.kind == "S":
        column = column._replace(values=np.strings.decode(column.values, "utf-8", "replace"))
    elif column.values.dtype.kind not in TEXT_KINDS:
        column = column._replace(values=require_numbers(column.values, column.name))
    for index in reference.indices:
        column = select_element(column, index)
    return column


def to_operand(column: Column) -> Operand:
    """Return a column without lists as the operand of an expression."""
    _, values, _, missing = column
    if missing is not None:
        missing = missing.reshape(-1, *[1] * (values.ndim - 1))
    return Operand(values, missing)


def _list_references(request: Expression | Reference) -> list[Reference]:
    return request.references if isinstance(request, Expression) else [request]
