"""Arrays of sWeights that remember the fit from which they came."""

import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from femtobarn._native import stats as _native


class SWeightFit:
    """The fit behind the sWeights of all components of a sum. It is pickled as its input."""

    def __init__(self, handle: _native.SWeightFit, arguments: tuple[Any, ...]) -> None:
        self.handle = handle
        self._arguments = arguments  # those of `sweights` other than the data

    def __getstate__(self) -> tuple[Any, ...]:
        return self._arguments, self.handle.copy_columns()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        from femtobarn.stats.splot import compute_native_sweights

        self._arguments, columns = state
        _, self.handle = compute_native_sweights(columns, *self._arguments, device="cpu")


class WeightSource(NamedTuple):
    """The origin of an array of sWeights.

    Attributes:
        fit: The fit that gave them.
        selection: The factor of each component.
        rows: The row of the fit's data for each weight; None if the weights have all rows.
        is_scaled: Whether the weights have been multiplied by further factors.
    """

    fit: SWeightFit
    selection: tuple[float, ...]
    rows: range | NDArray[np.intp] | None = None
    is_scaled: bool = False

    def attach(self, options: _native.LikelihoodOptions) -> None:
        """Make the weights of `options` carry the uncertainty of this source."""
        rows = None if self.rows is None else _as_index_array(self.rows).astype(np.uint64)
        self.fit.handle.attach_source(options, list(self.selection), rows)


def _as_index_array(rows: range | NDArray[np.intp]) -> NDArray[np.intp]:
    return np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows


def _combine_sources(ufunc: np.ufunc, operands: tuple[Any, ...]) -> WeightSource | None:
    """Return the source of the result of `ufunc`, if that is still a multiple of sWeights."""
    sources = [operand._source if isinstance(operand, SWeights) else None for operand in operands]
    match ufunc, sources:
        case np.multiply | np.divide, [WeightSource() as source, None]:
            return source._replace(is_scaled=True)
        case np.multiply, [None, WeightSource() as source]:
            return source._replace(is_scaled=True)
        case np.add, [WeightSource() as first, WeightSource() as second]:
            has_same_rows = first.rows is second.rows or np.array_equal(first.rows, second.rows)  # type: ignore[arg-type]
            if (
                first.fit is second.fit
                and has_same_rows
                and not (first.is_scaled or second.is_scaled)
            ):
                return first._replace(selection=tuple(np.add(first.selection, second.selection)))
    return None


class SWeights(np.ndarray[Any, np.dtype[np.float64]]):
    """A NumPy array of sWeights, whose uncertainty `fit` includes in its errors.

    A selection of rows, a copy, a product or quotient with other numbers, and the sum of the
    weights of several components keep the uncertainty. `np.asarray` gives fixed weights.
    """

    _source: WeightSource | None = None

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        def unwrap(value: Any) -> Any:
            return value.view(np.ndarray) if isinstance(value, SWeights) else value

        source = _combine_sources(ufunc, inputs) if method == "__call__" else None
        outputs = options.get("out", ())
        if outputs:
            options["out"] = tuple(map(unwrap, outputs))
        result = getattr(ufunc, method)(*map(unwrap, inputs), **options)
        if outputs and isinstance(outputs[0], SWeights):
            outputs[0]._source = source
            return outputs[0]
        has_same_rows = all(x.shape == np.shape(result) for x in inputs if isinstance(x, SWeights))
        return attach_source(result, source) if source and has_same_rows else result

    def __getitem__(self, key: Any) -> Any:
        result = self.view(np.ndarray)[key]
        if self._source is None or np.ndim(result) != 1:
            return result
        rows = range(len(self)) if self._source.rows is None else self._source.rows
        rows = rows[key] if isinstance(key, slice) else _as_index_array(rows)[key]
        return attach_source(result, self._source._replace(rows=rows))

    def copy(self, *arguments: Any, **options: Any) -> Any:
        """Return a copy with the same uncertainty.

        Args:
            *arguments: Those of `numpy.ndarray.copy`.
            **options: Likewise.
        """
        return attach_source(np.asarray(self).copy(*arguments, **options), self._source)

    def astype(self, *arguments: Any, **options: Any) -> Any:
        """Return the weights in another type.

        Args:
            *arguments: Those of `numpy.ndarray.astype`.
            **options: Likewise.
        """
        result = np.asarray(self).astype(*arguments, **options)
        return attach_source(result, self._source if result.dtype.kind == "f" else None)

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return attach_source, (np.asarray(self), self._source)


# GPU arrays have no subclass, so their sources are kept by id() for as long as they exist.
_GPU_SOURCES: dict[int, WeightSource] = {}


def attach_source(weights: Any, source: WeightSource | None) -> Any:
    """Return `weights`, or a view of them, for which `get_source` returns `source`."""
    if source is None:
        return weights
    if isinstance(weights, np.ndarray):
        view = weights.view(SWeights)
        view._source = source
        return view
    weakref.finalize(weights, _GPU_SOURCES.pop, id(weights), None)
    _GPU_SOURCES[id(weights)] = source
    return weights


def get_source(weights: Any) -> WeightSource | None:
    """Return the source of sWeights, and None for any other weights."""
    return weights._source if isinstance(weights, SWeights) else _GPU_SOURCES.get(id(weights))
