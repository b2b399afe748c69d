"""Atomic writes: output goes to a temporary path, which is renamed to the target on success."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from femtobarn._notebook import find_notebook_shell
from femtobarn.files.errors import (
    ExistingFileError,
    FilePermissionError,
    MissingFileError,
    convert_os_errors,
)
from femtobarn.files.termination import exit_on_termination_signals

_DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

# The outputs that a notebook's kernel has written, as `_get_file_signature` describes them.
_notebook_outputs: set[tuple[Path, int, int, int]] = set()


def _get_file_signature(path: Path) -> tuple[Path, int, int, int]:
    status = path.stat()
    return path.resolve(), status.st_ino, status.st_size, status.st_mtime_ns


@convert_os_errors()
def require_writable(path: Path, *, force: bool, is_directory: bool = False) -> None:
    """Raise `FileError` if `write_atomically` could not write `path` with these arguments."""
    if not path.parent.is_dir():
        raise MissingFileError(f"{path}: the directory {path.parent} does not exist")
    if path.exists() and not (path.is_file() or (is_directory and path.is_dir())):
        raise ExistingFileError(f"{path} exists and is not a regular file")
    if path.exists() and not force and _get_file_signature(path) not in _notebook_outputs:
        raise ExistingFileError(f"{path} exists; replace it with `force=True`")
    if not os.access(directory := path.resolve().parent, os.W_OK):
        raise FilePermissionError(f"{path}: the directory {directory} is not writable")


@contextmanager
def write_atomically(
    path: str | os.PathLike[str], *, force: bool = False, is_directory: bool = False
) -> Iterator[Path]:
    """Create a file or directory that appears complete or not at all.

    The block writes to a temporary path, which is renamed to `path` when the block ends. An
    exception, SIGHUP or SIGTERM removes the temporary path and leaves `path` unchanged.

    Args:
        path: The target. A symbolic link is followed, and a replaced file keeps its permissions.
        force: Whether to replace an existing target. A notebook replaces one that it has written
            itself anyway, if that is unchanged, so that a cell can be run again.
        is_directory: Whether the block creates a directory instead of a file.

    Yields:
        The temporary path, which has the same file name as `path` and does not exist yet.

    Raises:
        FileError: The target exists without `force`, its directory is missing or not writable, or
            the disk is full.
    """
    path = Path(path)
    require_writable(path, force=force, is_directory=is_directory)
    target = path.resolve()
    with (
        convert_os_errors(),
        exit_on_termination_signals(),
        tempfile.TemporaryDirectory(prefix=".femtobarn-", dir=target.parent) as directory,
    ):
        temporary_path = Path(directory, path.name)
        try:
            yield temporary_path
        except OSError as error:
            if error.errno in _DISK_FULL_ERRORS:  # name the target, not the temporary path
                raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
            raise
        require_writable(path, force=force, is_directory=is_directory)
        if target.exists():
            if is_directory:  # rename() cannot replace a file or a non-empty directory with one
                target.rename(Path(tempfile.mkdtemp(dir=directory), "replaced"))
            else:
                temporary_path.chmod(target.stat().st_mode)
        temporary_path.replace(target)
        if find_notebook_shell():
            _notebook_outputs.add(_get_file_signature(target))
