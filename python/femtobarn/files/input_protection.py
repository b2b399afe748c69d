"""The check that no output replaces an input or another output."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from femtobarn._native import ArgumentError
from femtobarn.files.errors import convert_os_errors
from femtobarn.files.paths import iter_input_paths, split_tree_suffix

OptionalPaths = Iterable[str | os.PathLike[str] | None]


@convert_os_errors()
def require_distinct_files(*, inputs: OptionalPaths, outputs: OptionalPaths) -> None:
    """Refuse an output that is an input, a directory that contains one, or another output.

    Files are compared by identity, so symbolic links, hard links and other spellings count.

    Args:
        inputs: Files, globs or directories. None and names without a match are skipped.
        outputs: Files or directories. None is skipped.

    Raises:
        ArgumentError: Writing the outputs would destroy an input or one of the outputs.
    """
    output_paths = [Path(path) for path in outputs if path is not None]
    for first, second in combinations(output_paths, 2):
        if os.path.realpath(first) == os.path.realpath(second):
            raise ArgumentError(
                f"the outputs {first} and {second} are the same file; give distinct paths"
            )
    existing_outputs = [path for path in output_paths if path.exists()]
    input_files: list[Path] = []
    for pattern in filter(None, inputs) if existing_outputs else ():
        with suppress(FileNotFoundError):
            input_files += (split_tree_suffix(path)[0] for path in iter_input_paths(pattern))
    for output in existing_outputs:
        for file in filter(Path.exists, input_files):
            parents = (*file.resolve().parents, *file.parents) if output.is_dir() else ()
            if any(map(output.samefile, (file, *parents))):
                raise ArgumentError(
                    f"the output {output} would replace the input {file}; give another output"
                )
