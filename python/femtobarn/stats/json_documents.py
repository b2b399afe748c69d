"""JSON files that hold models, plain or compressed with gzip."""

import contextlib
import gc
import gzip
import json
import os
import zlib
from collections.abc import Iterator
from typing import Any, TypeAlias

from femtobarn._native import ArgumentError
from femtobarn.files.atomic_write import write_atomically
from femtobarn.files.errors import convert_os_errors

PathArgument: TypeAlias = str | os.PathLike[str]

_MAX_DOCUMENT_BYTES = 2**30
_GZIP_MAGIC = b"\x1f\x8b"


@contextlib.contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Suspend the cycle collector, whose passes double the time to read a large document."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def read_json_bytes(path: PathArgument, max_bytes: int) -> bytearray:
    """Return a file's content, or a start of it that exceeds `max_bytes`.

    gzip is recognised by content, not by the suffix. A damaged stream raises `ValueError`.
    """
    content = bytearray()
    with convert_os_errors(), open(path, "rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
        try:
            while len(content) <= max_bytes and (chunk := stream.read(2**22)):
                content += chunk
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(error) from None
    return content


def read_json_document(path: PathArgument) -> Any:
    """Return the parsed content of a file."""
    try:
        content = read_json_bytes(path, _MAX_DOCUMENT_BYTES)
        if len(content) > _MAX_DOCUMENT_BYTES:
            raise ValueError(f"it exceeds the limit of {_MAX_DOCUMENT_BYTES} bytes")
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ArgumentError(f"{path} cannot be read as JSON: {error}") from None


def write_json_text(path: PathArgument, text: str, *, force: bool = False) -> None:
    """Write `text` and a newline atomically, with gzip if `path` ends in ".gz"."""
    content = (text + "\n").encode()
    with write_atomically(path, force=force) as temporary_path:
        is_compressed = temporary_path.suffix == ".gz"
        temporary_path.write_bytes(gzip.compress(content, 6, mtime=0) if is_compressed else content)


def write_json_document(path: PathArgument, document: Any, *, force: bool = False) -> None:
    """Write `document` as `write_json_text` does."""
    write_json_text(path, json.dumps(document, allow_nan=False), force=force)
