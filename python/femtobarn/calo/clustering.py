"""The clustering functions for arrays and tables in memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from femtobarn._arrays import as_column
from femtobarn._native import ArgumentError
from femtobarn._native import calo as native
from femtobarn._streams import get_stream_handle, make_stream_wait
from femtobarn.calo.clusters import Clusters, InputInfo
from femtobarn.calo.events import convert_events
from femtobarn.calo.geometry import Geometry
from femtobarn.calo.keywords import Keywords, make_native_options

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Result = TypeVar("_Result")

_CLUSTER_ARRAY_DTYPES = {
    "event_offsets": np.int64,
    "cell_offsets": np.int64,
    "cells": np.int32,
    "weights": np.float32,
}


def cluster(
    geometry: Geometry,
    energy: Any,
    *,
    device: str = "auto",
    stream: Any = None,
    **keywords: Unpack[Keywords],
) -> Clusters:
    """Find topological clusters: grow them, split them and compute their moments.

    The defaults are those of ATLAS's 4-2-0 clustering.

    Args:
        geometry: The calorimeter.
        energy: The cell energies, in the geometry's unit. Dense events are an array
            `(n_events, n_cells)`. Sparse events are a flat array with `offsets` and either `cells`
            or `ids`; arrays with one list for each event need no offsets. A table or an array of
            records has the columns `energy`, `cell` or `id`, and `event` unless it has such lists.
        device: "auto", "cpu", "cuda" or "cuda:N".
        stream: A CUDA stream of CuPy or PyTorch, or its handle.
        **keywords: The events' other arrays and the clustering options; see `Keywords`.

    Returns:
        The clusters, in the same memory as the events.

    Raises:
        ArgumentError: An array or an option is invalid, or a moment lacks its input.
        DeviceError: The device is absent, or is out of memory.
    """
    return PendingClusters(geometry, energy, device=device, stream=stream, **keywords).wait()


class PendingClusters:
    """The asynchronous form of `cluster`.

    For events on a GPU, the constructor only queues the work on the stream. The events must not
    change until `wait` returns.

    Args:
        geometry: The calorimeter.
        energy: The cell energies in the geometry's unit, in any form that `cluster` accepts.
        device: "auto", "cpu", "cuda" or "cuda:N".
        stream: A CUDA stream of CuPy or PyTorch, or its handle.
        **keywords: The events' other arrays and the options, as for `cluster`.
    """

    def __init__(
        self,
        geometry: Geometry,
        energy: Any,
        *,
        device: str = "auto",
        stream: Any = None,
        **keywords: Unpack[Keywords],
    ) -> None:
        self._native, self._input_info = _call_native(
            native.start_clustering, geometry, energy, {}, device, stream, keywords
        )

    def wait(self) -> Clusters:
        """Complete the work.

        Returns:
            The clusters, in the same memory as the events.

        Raises:
            ArgumentError: `wait` has already been called.
        """
        return Clusters(self._native.wait(), self._input_info)


def split(
    geometry: Geometry,
    energy: Any,
    parents: Clusters | Sequence[Any],
    *,
    device: str = "auto",
    stream: Any = None,
    **keywords: Unpack[Keywords],
) -> Clusters:
    """Split existing clusters at their local maxima, and compute the moments of the results.

    Args:
        geometry: The calorimeter.
        energy: The cell energies in the geometry's unit, in any form that `cluster` accepts.
        parents: The clusters to split, which must not share cells: a `Clusters`, or the arrays
            `(event_offsets, cell_offsets, cells)`.
        device: "auto", "cpu", "cuda" or "cuda:N".
        stream: A CUDA stream of CuPy or PyTorch, or its handle.
        **keywords: The events' other arrays and the options, as for `cluster`.

    Returns:
        The split clusters, in the same memory as the events.
    """
    cluster_arrays = _convert_clusters(parents)
    return Clusters(
        *_call_native(native.split, geometry, energy, cluster_arrays, device, stream, keywords)
    )


def moments(
    geometry: Geometry,
    energy: Any,
    clusters: Clusters | Sequence[Any],
    *,
    device: str = "auto",
    stream: Any = None,
    **keywords: Unpack[Keywords],
) -> Clusters:
    """Compute the moments of existing clusters.

    Args:
        geometry: The calorimeter.
        energy: The cell energies in the geometry's unit, in any form that `cluster` accepts.
        clusters: A `Clusters`, or the arrays `(event_offsets, cell_offsets, cells)`, optionally
            followed by `weights`.
        device: "auto", "cpu", "cuda" or "cuda:N".
        stream: A CUDA stream of CuPy or PyTorch, or its handle.
        **keywords: The events' other arrays and the options, as for `cluster`.

    Returns:
        The clusters in the given order, with their moments, in the same memory as the events.
    """
    cluster_arrays = _convert_clusters(clusters)
    return Clusters(
        *_call_native(native.moments, geometry, energy, cluster_arrays, device, stream, keywords)
    )


def _convert_clusters(clusters: Clusters | Sequence[Any]) -> dict[str, Any]:
    if isinstance(clusters, Clusters):
        clusters = [getattr(clusters, name) for name in _CLUSTER_ARRAY_DTYPES]
    if len(clusters) not in (3, 4):
        raise ArgumentError(
            f"the clusters are given as {len(clusters)} arrays; give event_offsets, cell_offsets, "
            "cells and, optionally, weights"
        )
    return {
        f"clusters.{name}": as_column(values, name, dtype)
        for values, (name, dtype) in zip(clusters, _CLUSTER_ARRAY_DTYPES.items(), strict=False)
    }


def _call_native(
    function: Callable[[native.Geometry, dict[str, Any], native.Options, str, int], _Result],
    geometry: Geometry,
    energy: Any,
    cluster_arrays: dict[str, Any],
    device: str,
    stream: Any,
    keywords: Mapping[str, Any],
) -> tuple[_Result, InputInfo]:
    if not isinstance(geometry, Geometry):
        raise ArgumentError(f"geometry is a {type(geometry).__name__}; give a calo.Geometry")
    options = make_native_options(keywords)
    arrays, event_ids = convert_events(geometry.n_cells, energy, keywords)
    arrays |= cluster_arrays
    handle = 0 if stream is None else get_stream_handle(stream)
    for array in arrays.values():
        make_stream_wait(array, handle)
    input_info = InputInfo.from_energy(arrays["energy"], geometry.energy_unit, event_ids)
    return function(geometry._native, arrays, options, str(device), handle), input_info
