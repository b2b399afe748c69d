"""File errors that are both a `femtobarn.Error` and the matching built-in `OSError`."""

from collections.abc import Iterator
from contextlib import contextmanager

from femtobarn._native import Error


class FileError(Error, OSError):
    """A file cannot be opened, read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A file or directory does not exist."""


class ExistingFileError(FileError, FileExistsError):
    """An output exists and may not be replaced."""


class FilePermissionError(FileError, PermissionError):
    """Access to a file or directory is denied."""


class DirectoryPathError(FileError, IsADirectoryError):
    """A path names a directory where a file is required."""


_ERROR_TYPES: dict[type[OSError], type[FileError]] = {
    FileNotFoundError: MissingFileError,
    FileExistsError: ExistingFileError,
    PermissionError: FilePermissionError,
    IsADirectoryError: DirectoryPathError,
    OSError: FileError,
    NotADirectoryError: FileError,
}


@contextmanager
def convert_os_errors() -> Iterator[None]:
    """Re-raise the file system's errors as `FileError`. Also usable as a decorator."""
    try:
        yield
    except OSError as error:
        if (error_type := _ERROR_TYPES.get(type(error))) is None:
            raise
        filename = () if error.filename is None else (error.filename,)
        raise error_type(*error.args, *filename) from error
