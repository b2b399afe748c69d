"""The base of results that are named columns with a row for each track."""

from collections.abc import Iterable, Iterator
from typing import Any

from numpy.typing import NDArray

from femtobarn._arrays import convert_like, to_numpy
from femtobarn.files import frames


class ColumnSet:
    """Columns by name, as arrays of the library that `source` came from.

    `len` counts the tracks. A pickled or copied result is in host memory.
    """

    def __init__(self, columns: Iterable[tuple[str, Any]], source: Any = None) -> None:
        self._columns = dict(columns)
        self._source = source

    def keys(self) -> tuple[str, ...]:
        """List the columns.

        Returns:
            Their names.
        """
        return tuple(self._columns)

    def to_dict(self) -> dict[str, NDArray[Any]]:
        """Convert the columns.

        Returns:
            NumPy arrays by name.
        """
        return {name: to_numpy(column) for name, column in self._columns.items()}

    def to_arrow(self) -> Any:
        """Convert the columns, in host memory.

        Returns:
            An Arrow table with a row for each track.
        """
        return frames.to_arrow(self.to_dict())

    def to_pandas(self) -> Any:
        """Convert the columns, in host memory.

        Returns:
            A data frame with a row for each track, and a column for each component.
        """
        return frames.to_pandas(self.to_dict())

    def to_awkward(self) -> Any:
        """Convert the columns, in host memory.

        Returns:
            An Awkward array with a record for each track.
        """
        return frames.to_awkward(self.to_dict())

    def __getitem__(self, name: str) -> Any:
        if name not in self._columns:
            raise KeyError(f"no column {name!r}; this result has {', '.join(self._columns)}")
        return convert_like(self._columns[name], self._source)

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __getstate__(self) -> dict[str, Any]:
        return {"version": 1, "columns": self.to_dict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._columns, self._source = state["columns"], None
