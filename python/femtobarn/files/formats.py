"""The mapping from file extensions to the modules that implement the formats.

A format's module defines a class `Source` if it can be read, and a class `Sink` if it can be
written. Both follow the protocols in `femtobarn.files.source`.
"""

import importlib
import re
from pathlib import Path
from types import ModuleType

OUTPUT_FORMATS = {
    ".csv": "csv_format",
    ".csv.gz": "csv_format",
    ".npz": "npz",
    ".parquet": "parquet",
    ".root": "root",
    ".json": "json_format",
}
_READ_ONLY_FORMATS = {
    **dict.fromkeys((".csv.bz2", ".csv.xz"), "csv_format"),
    ".npy": "npy",
    **dict.fromkeys((".parq", ".pq"), "parquet"),
    **dict.fromkeys((".feather", ".arrow"), "feather"),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), "hdf5"),
}
KNOWN_INPUT_FORMATS = (
    "CSV (also .gz, .bz2, .xz), NumPy (.npz, .npy), Parquet (.parquet), Feather (.feather, "
    ".arrow), HDF5 (.h5, .hdf5) and ROOT (.root)"
)


def get_output_extension(path: Path) -> str:
    """Return the key of `OUTPUT_FORMATS` that `path` ends with in any letter case, or ""."""
    return next(filter(path.name.lower().endswith, OUTPUT_FORMATS), "")


def get_output_format(path: Path) -> str | None:
    """Return the name of the module that writes `path`, or None for an unknown extension."""
    return OUTPUT_FORMATS.get(get_output_extension(path))


def get_input_format(path: Path) -> str:
    """Return the name of the module that reads `path`."""
    name = re.sub(r"(?<=\.root)\.\d+$", "", path.name.lower())  # grid storage: `data.root.1`
    formats = OUTPUT_FORMATS | _READ_ONLY_FORMATS
    # CSV is the default: text tables are also named .txt or .dat, and a pipe has no extension.
    return formats[next(filter(name.endswith, formats), ".csv")]


def import_format(module_name: str) -> ModuleType:
    """Import a format's module on first use, because pyarrow and uproot are slow to import."""
    return importlib.import_module(f".{module_name}", __package__)
