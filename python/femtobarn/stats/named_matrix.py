"""A matrix over parameters that can be indexed by their names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from femtobarn.stats.expression import Parameter


class NamedMatrix(np.ndarray[Any, np.dtype[np.float64]]):
    """A square NumPy array whose rows and columns can also be selected by parameter.

    `matrix["a", "b"]` and `matrix["a"]["b"]` are one element, and `matrix["a"]` is a row as a dict.
    A `Parameter` may stand for its name. Any other index, and any arithmetic, gives a plain array.

    Args:
        elements: The matrix.
        names: The name of each row.
    """

    _indices: dict[str, int]

    def __new__(cls, elements: ArrayLike, names: Sequence[str]) -> "NamedMatrix":
        """Create a view of `elements`."""
        matrix = np.asarray(elements).view(cls)
        matrix._indices = dict(zip(names, range(len(names)), strict=True))
        return matrix

    def __array_finalize__(self, source: Any) -> None:
        has_same_shape = isinstance(source, NamedMatrix) and source.shape == self.shape
        self._indices = source._indices if has_same_shape else {}

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        return plain[()] if plain.ndim == 0 else plain

    def _find_index(self, key: Any) -> Any:
        name = key.name if isinstance(key, Parameter) else key
        if not isinstance(name, str):
            return key
        if name not in self._indices:
            raise KeyError(f"the result has no parameter {name!r}")
        return self._indices[name]

    def __getitem__(self, key: Any) -> Any:
        elements = np.asarray(self)
        if isinstance(key, str | Parameter):
            return dict(zip(self._indices, elements[self._find_index(key)].tolist(), strict=True))
        return elements[tuple(map(self._find_index, key)) if isinstance(key, tuple) else key]

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._indices:
            return np.asarray, (np.asarray(self),)
        return NamedMatrix, (np.asarray(self), list(self._indices))

    def __repr__(self) -> str:
        return repr(np.asarray(self))
