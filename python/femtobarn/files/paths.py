"""Expansion of file names, globs and directories into input files."""

import glob
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TypeAlias
from urllib.parse import unquote

from femtobarn._native import ArgumentError
from femtobarn.files.errors import MissingFileError, convert_os_errors

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_TREE_SUFFIX = re.compile(r"(.*\.(?:root(?:\.\d+)?|h5|hdf5?)):([^:]+)", re.IGNORECASE)


def split_tree_suffix(path: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """Return the file and the tree of "file.root:tree", or the group of "file.h5:group"."""
    match = _TREE_SUFFIX.fullmatch(os.fspath(path))
    return (Path(match[1]), match[2]) if match else (Path(path), None)


class InputPath(str):
    """The path of one input file, optionally followed by ":tree".

    Attributes:
        directory: The input directory that contains the file; None if the file was named directly.
        partition_keys: The `key=value` directories between that directory and the file.
    """

    directory: Path | None = None
    partition_keys: Mapping[str, str] = MappingProxyType({})

    def make_absolute(self) -> "InputPath":
        """Return a path that is valid in any working directory."""
        path = InputPath(os.path.join(os.getcwd(), self))
        path.directory, path.partition_keys = self.directory, dict(self.partition_keys)
        return path

    @cached_property
    def seekable_file(self) -> Path:
        """The file or, for a pipe, a temporary copy that lives as long as this object."""
        file = split_tree_suffix(self)[0]
        if not file.is_fifo():
            return file
        descriptor, copy_path = tempfile.mkstemp(prefix="femtobarn-", suffix=f"-{file.name}")
        weakref.finalize(self, os.unlink, copy_path)
        with open(descriptor, "wb") as destination, file.open("rb") as pipe:
            shutil.copyfileobj(pipe, destination)
        return Path(copy_path)


@convert_os_errors()
def expand_paths(paths: Paths) -> list[InputPath]:
    """Expand globs and directories to a list of files.

    Args:
        paths: A file, directory, pipe or glob, or a list of them. Each may end in `:tree`.

    Returns:
        The files in the given order, as strings that `read` accepts. The files of a glob or a
        directory are sorted by name.

    Raises:
        FileError: A path matches no file.
        ArgumentError: `paths` is empty, or includes a file twice.
    """
    paths_by_identity: dict[tuple[int, int, str | None], InputPath] = {}
    for argument in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for path in [argument] if isinstance(argument, InputPath) else iter_input_paths(argument):
            file, tree = split_tree_suffix(path)
            file_stat = file.stat()
            if (key := (file_stat.st_dev, file_stat.st_ino, tree)) in paths_by_identity:
                raise ArgumentError(f"{file} is given twice; its rows would count twice")
            paths_by_identity[key] = path
    if not paths_by_identity:
        raise ArgumentError("no input file was given")
    return list(paths_by_identity.values())


def iter_input_paths(argument: str | os.PathLike[str]) -> Iterator[InputPath]:
    """Yield the files of one name, glob or directory, sorted by name."""
    pattern, tree = split_tree_suffix(os.path.expanduser(argument))
    matches = [pattern] if pattern.exists() else glob.glob(str(pattern), recursive=True)
    if not matches:
        raise MissingFileError(f"{pattern}: no such file")
    suffix = f":{tree}" if tree else ""
    for match in map(Path, sorted(map(os.fspath, matches))):
        if not match.is_dir():
            yield InputPath(f"{match}{suffix}")
            continue
        if not (members := list(_iter_directory(match))):
            raise MissingFileError(f"{match}: the directory contains no data files")
        for member in members:
            pairs = [name.split("=", 1) for name in member.relative_to(match).parent.parts]
            path = InputPath(f"{member}{suffix}")
            path.directory = match
            path.partition_keys = {unquote(pair[0]): unquote(pair[1]) for pair in pairs if pair[1:]}
            yield path


def _iter_directory(directory: Path) -> Iterator[Path]:
    """Yield all files recursively, except hidden ones and markers such as Spark's `_SUCCESS`."""
    for entry in sorted(directory.iterdir()):
        if not re.match(r"\.|_[^=]*$", entry.name):
            yield from _iter_directory(entry) if entry.is_dir() else [entry]
