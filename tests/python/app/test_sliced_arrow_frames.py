"""Nulls in sliced Arrow columns, which awkward misplaces before version 2.16."""

import pyarrow as pa
import pytest

from femtobarn import ArgumentError
from femtobarn._columns import flatten_column


@pytest.mark.parametrize("start", [1, 3, 8, 11])
@pytest.mark.parametrize("make_cell", [float, lambda value: [float(value)]], ids=["flat", "lists"])
def test_null_is_reported_at_its_row_of_the_slice(start, make_cell):
    column = pa.array([None if index == 12 else make_cell(index) for index in range(30)])
    with pytest.raises(ArgumentError, match=f"null in row {12 - start};"):
        flatten_column(column[start:], "x")
    assert flatten_column(column[12 + start :], "x").values.tolist() == list(range(12 + start, 30))
