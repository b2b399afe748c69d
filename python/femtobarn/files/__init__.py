"""Tables in files: one reader and one writer for all formats."""

from femtobarn.files.atomic_write import write_atomically
from femtobarn.files.errors import FileError, convert_os_errors
from femtobarn.files.input_protection import require_distinct_files
from femtobarn.files.output import Writer, check_output, write, writer
from femtobarn.files.paths import expand_paths
from femtobarn.files.reading import column_names, has_columns, read, read_chunks
from femtobarn.files.tables import Table

__all__ = [
    "FileError",
    "Table",
    "Writer",
    "check_output",
    "column_names",
    "convert_os_errors",
    "expand_paths",
    "has_columns",
    "read",
    "read_chunks",
    "require_distinct_files",
    "write",
    "write_atomically",
    "writer",
]
