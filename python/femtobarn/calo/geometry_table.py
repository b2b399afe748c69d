"""Reading of a geometry's arrays from a table with a row for each cell."""

import os
from typing import Any

import numpy as np

from femtobarn._native import ArgumentError
from femtobarn.calo.events import CELL_ID_COLUMNS
from femtobarn.files.computed_columns import ColumnDefinitions, check_definitions
from femtobarn.files.input_file import InputFile
from femtobarn.files.tables import Array, concatenate_tables
from femtobarn.files.units import get_mm_per_unit

_REQUIRED_COLUMNS = ("x", "y", "z", "layer", "noise")
_LENGTH_DIMENSIONS = dict.fromkeys(("x", "y", "z", "dx", "dy", "dr", "dz", "distance"), 1)
_LENGTH_DIMENSIONS["volume"] = 3
_NOISE_MODEL_COLUMNS = ("noise_sigma1", "noise_sigma2", "noise_ratio", "noise_pileup")
_ARRAY_COLUMNS = tuple(
    dict.fromkeys(
        (
            *_REQUIRED_COLUMNS,
            *_LENGTH_DIMENSIONS,
            "eta",
            "phi",
            "deta",
            "dphi",
            "ids",
            *_NOISE_MODEL_COLUMNS,
        )
    )
)
#: The other names under which a table may store a column, in order of preference.
_SYNONYMS = {
    "layer": ("sampling",),
    "noise": ("noise_total",),
    "ids": CELL_ID_COLUMNS,
    "neighbours": ("neighbors",),
}


def read_geometry_table(
    path: str | os.PathLike[str], columns: ColumnDefinitions | None, unit: str, cut: str | None
) -> dict[str, Any]:
    """Return the arguments of `Geometry` that a table has, with lengths in mm."""
    mm_per_unit = get_mm_per_unit(unit)
    definitions = check_definitions(columns, (*_ARRAY_COLUMNS, "id", "neighbours"))
    if "id" in definitions:
        definitions["ids"] = definitions.pop("id")
    file = InputFile(path, definitions)
    stored_names = {
        name: matches[0]
        for name in (*_ARRAY_COLUMNS, "neighbours")
        if (matches := file.find_columns([name, *_SYNONYMS.get(name, ())]))
    }
    if missing := [name for name in _REQUIRED_COLUMNS if name not in stored_names]:
        raise ArgumentError(
            f"{file.path}: no column {missing[0]!r}; the file has {', '.join(file.names[:40])}; "
            "give a name, an expression or a number in `columns=`"
        )
    neighbour_column = stored_names.pop("neighbours", None)
    if file.is_archive and file.find_columns(
        ["neighbour_offsets", "neighbours_offsets", "offsets"]
    ):
        raise ArgumentError(
            f"{file.path} has neighbour lists, so it cannot be changed; omit columns, unit and cut"
        )
    integers = [stored_names[name] for name in ("layer", "ids") if name in stored_names]
    chunks = file.iter_chunks(list(stored_names.values()), integers=integers, cut=cut)
    table = concatenate_tables([chunk.columns for chunk in chunks])
    arrays: dict[str, Any] = {name: table[stored] for name, stored in stored_names.items()}
    for name in arrays.keys() & _LENGTH_DIMENSIONS:
        arrays[name] = arrays[name] * mm_per_unit ** _LENGTH_DIMENSIONS[name]
    if neighbour_column is not None:
        if cut is not None:
            raise ArgumentError(
                f"{file.path}: a cut would renumber the cells of {neighbour_column}"
            )
        arrays["neighbours"] = _read_neighbours(file, neighbour_column, len(arrays["x"]))
    return arrays


def _read_neighbours(file: InputFile, name: str, cell_count: int) -> tuple[Array, Array, list[int]]:
    """Return the lists of a column that holds the row numbers of each cell's neighbours."""
    sources, targets = [], []
    for chunk in file.iter_chunks([name], integers=[name]):
        if name not in chunk.list_columns:
            raise ArgumentError(
                f"{file.path}: {name} must hold a list of row numbers for each cell"
            )
        targets.append(chunk.columns[name])
        sources.append(chunk.get_row_numbers(np.arange(len(targets[-1]))))
    offsets = np.searchsorted(np.concatenate(sources), np.arange(cell_count + 1))
    return offsets, np.concatenate(targets), []
