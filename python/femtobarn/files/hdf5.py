"""HDF5 files, through h5py, which is an optional extra."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from femtobarn.files.array_slices import iter_array_chunks
from femtobarn.files.source import Chunk, FileRange

try:
    import h5py
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("reading HDF5 needs h5py: pip install h5py") from error


class Source:
    """Reads the datasets below `group`, named by path. A compound's field is `dataset/field`."""

    def __init__(self, path: Path, group: str = "/") -> None:
        self._path = path
        self._columns: dict[str, tuple[str, str | None]] = {}
        with h5py.File(path, "r") as file:
            if group not in file:
                raise ValueError(f"no group {group!r}; the file has {', '.join(file) or 'none'}")
            if isinstance(node := file[group], h5py.Group):
                node.visititems(self._add_columns)
            else:
                self._add_columns(node.name.rpartition("/")[2], node)
        self.names = list(self._columns)

    def _add_columns(self, name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset):
            for field in node.dtype.names or [None]:
                self._columns[name if field is None else f"{name}/{field}"] = (node.name, field)

    def iter_chunks(
        self,
        names: Sequence[str],
        file_range: FileRange,
        chunk_bytes: int,
        text_names: Collection[str],
    ) -> Iterator[Chunk]:
        """Yield slices of the datasets."""
        locations = {name: self._columns[name] for name in names}
        with h5py.File(self._path, "r") as file:
            datasets = {key: file[key] for key, _ in locations.values()}
            columns = {name: (datasets[key], field) for name, (key, field) in locations.items()}
            yield from iter_array_chunks(columns, file_range, chunk_bytes)
