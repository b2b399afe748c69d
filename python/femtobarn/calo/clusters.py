"""The result of clustering."""

import enum
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from femtobarn._arrays import convert_to_library, get_array_library, is_on_gpu, to_numpy
from femtobarn._native import calo as native
from femtobarn.files import frames

MOMENTS: tuple[str, ...] = tuple(native.all_moments())
STANDARD_MOMENTS: tuple[str, ...] = tuple(native.standard_moments())
_PICKLED_ARRAYS = (
    "event_offsets",
    "cell_offsets",
    "cells",
    "weights",
    "status",
    "non_finite_cells",
    "late_cells",
)


class Status(enum.IntFlag):
    """The flags of an event's status. With any flag but the first, the event has no clusters.

    Attributes:
        NON_FINITE_CELLS: Some energies are NaN or infinite. Those cells join no cluster.
        UNKNOWN_CELL: A sparse event names a cell that the geometry does not have, or a hit's
            layer is not among `layers`.
        REPEATED_CELL: A cell occurs twice in a sparse event, or in the clusters to split.
        BAD_OFFSETS: The offsets of a sparse event in GPU memory are invalid.
        TOO_MANY_NEIGHBOURS: A hit has more than 8,190 neighbours, or an event's hits have more than
            1,024 on average.
    """

    NON_FINITE_CELLS = 1
    UNKNOWN_CELL = 2
    REPEATED_CELL = 4
    BAD_OFFSETS = 8
    TOO_MANY_NEIGHBOURS = 16


class HitRows(NamedTuple):
    """The rows that the events of `cluster_hits` have in its input.

    Attributes:
        offsets: The first hit of each event, followed by the number of hits.
        order: The input row of each hit, if the rows had to be sorted by event.
    """

    offsets: NDArray[np.int64]
    order: NDArray[np.int64] | None = None


class InputInfo(NamedTuple):
    """The properties of the input events that a result retains."""

    library: Any  # the module of the events' GPU arrays, or None
    energy_unit: str
    event_ids: dict[str, NDArray[Any]]

    @staticmethod
    def from_energy(
        energy: Any, energy_unit: str, event_ids: dict[str, NDArray[Any]]
    ) -> "InputInfo":
        """Return the properties of the events whose energies are the array `energy`."""
        return InputInfo(
            get_array_library(energy) if is_on_gpu(energy) else None, energy_unit, event_ids
        )


class Clusters:
    """The clusters of a batch of events, in the same memory as the events.

    An event's clusters are sorted by descending signed ET, and a cluster's cells by index.
    `clusters["energy"]` returns a moment, with one value for each cluster. A moment whose name ends
    in `_sampling`, except `cell_sig_sampling`, has the shape `(n_clusters, n_layers)`. `len` counts
    the clusters. A pickled or copied result is in host memory.

    Attributes:
        energy_unit: The unit of all energies, which is that of the geometry.
    """

    _hit_rows: HitRows | None = None

    def __init__(
        self,
        native_clusters: native.Clusters,
        input_info: InputInfo,
        hit_rows: HitRows | None = None,
    ) -> None:
        self._hit_rows = hit_rows
        self._native = native_clusters
        self._library, self.energy_unit, self._event_ids = input_info
        self._device = native_clusters.device()
        self._seconds = dict(native_clusters.seconds())

    def _to_input_library(self, array: Any) -> Any:
        return convert_to_library(array, self._library)

    @property
    def event_offsets(self) -> Any:
        """Each event's first cluster index, followed by the number of clusters."""
        return self._to_input_library(self._native.event_offsets())

    @property
    def event_numbers(self) -> NDArray[Any]:
        """Each event's value in the input table's column `event`; without one, 0, 1, 2, ..."""
        return self._event_ids.get("event", np.arange(self.n_events))

    @property
    def cell_offsets(self) -> Any:
        """Each cluster's first index in `cells` and `weights`, followed by their length."""
        return self._to_input_library(self._native.cell_offsets())

    @property
    def cells(self) -> Any:
        """The cell of each entry, as an index into the geometry's arrays or its event's hits."""
        return self._to_input_library(self._native.cells())

    @property
    def rows(self) -> NDArray[np.int64]:
        """For `cluster_hits`: the input row of each entry of `cells`, in host memory."""
        offsets, order = self._require_hit_rows("rows")
        entry_counts = np.diff(to_numpy(self.cell_offsets)[to_numpy(self.event_offsets)])
        rows: NDArray[np.int64] = to_numpy(self.cells) + np.repeat(offsets[:-1], entry_counts)
        return rows if order is None else order[rows]

    @property
    def labels(self) -> NDArray[np.int64]:
        """For `cluster_hits`: each input row's cluster of largest weight, or -1; in host memory."""
        labels = np.full(self._require_hit_rows("labels").offsets[-1], -1)
        rows, is_majority = self.rows, to_numpy(self.weights) > 0.5
        indices = np.repeat(np.arange(len(self)), np.diff(to_numpy(self.cell_offsets)))
        np.maximum.at(labels, rows, indices)  # decides between equal weights
        labels[rows[is_majority]] = indices[is_majority]
        return labels

    def _require_hit_rows(self, attribute: str) -> HitRows:
        if self._hit_rows is None:
            raise AttributeError(f"only a result of cluster_hits has {attribute}; use cells")
        return self._hit_rows

    @property
    def weights(self) -> Any:
        """The fraction of each entry's cell that belongs to its cluster."""
        return self._to_input_library(self._native.weights())

    @property
    def status(self) -> Any:
        """For each event, the flags of `Status`; 0 for a normal event."""
        return self._to_input_library(self._native.status())

    @property
    def non_finite_cells(self) -> Any:
        """For each event, how many energies are NaN or infinite. Such cells join no cluster."""
        return self._to_input_library(self._native.non_finite_cells())

    @property
    def late_cells(self) -> Any:
        """For each event, how many cells passed the seed threshold but failed the time cut."""
        return self._to_input_library(self._native.late_cells())

    @property
    def device(self) -> str:
        """The device that computed the result, such as "cpu:avx2" or "cuda:0"."""
        return self._device

    @property
    def n_events(self) -> int:
        """The number of events."""
        return self._native.n_events()

    @property
    def seconds(self) -> dict[str, float]:
        """The seconds in each stage, summed over the CPU's threads; 0 without `timings=True`."""
        return dict(self._seconds)

    def keys(self) -> list[str]:
        """List the computed moments.

        Returns:
            The moments' names, starting with "energy", "et", "eta" and "phi".
        """
        return self._native.moments()

    def to_arrow(self) -> Any:
        """Convert the clusters to an Arrow table in host memory.

        Returns:
            A table with a row for each cluster: `event`, `cluster`, `n_cells` and the moments.
        """
        return frames.to_arrow(self._make_table())

    def to_pandas(self) -> Any:
        """Convert the clusters to a pandas data frame.

        Returns:
            The columns of `to_arrow`. A per-layer moment becomes one column for each layer.
        """
        return frames.to_pandas(self._make_table())

    def to_awkward(self) -> Any:
        """Convert the clusters to an Awkward array in host memory.

        Returns:
            A list for each event, of records with the moments, `cells` and `weights`.
        """
        offsets = to_numpy(self.cell_offsets)
        list_columns = {
            name: (to_numpy(getattr(self, name)), offsets) for name in ("cells", "weights")
        }
        moments = {name: to_numpy(self[name]) for name in self}
        return frames.to_awkward(moments, to_numpy(self.event_offsets), list_columns)

    def to_four_vectors(self, min_energy: float = 0.0) -> Any:
        """Convert the clusters to massless four-vectors towards their centroids, as for fastjet.

        Args:
            min_energy: Only clusters with more energy are converted, in `energy_unit`. The default
                omits those of negative energy, which a jet algorithm must not be given.

        Returns:
            An Awkward array in host memory with a list for each event, of `Momentum4D` records with
            `px`, `py`, `pz` and `E` in `energy_unit`, and the index `cluster` within the event.

        Raises:
            ArgumentError: `moments=` omitted `center_x`, `center_y` or `center_z`.
        """
        import awkward as ak

        components = dict(
            zip(("px", "py", "pz", "E"), self._native.compute_four_vectors(), strict=True)
        )
        is_kept = components["E"] > min_energy
        offsets = to_numpy(self.event_offsets)
        components["cluster"] = np.arange(len(self)) - np.repeat(offsets[:-1], np.diff(offsets))
        vectors = frames.to_awkward(
            {name: values[is_kept] for name, values in components.items()},
            np.r_[0, np.cumsum(is_kept)][offsets],
        )
        return ak.with_name(vectors, "Momentum4D")

    def _make_table(self, event_ids: dict[str, NDArray[Any]] | None = None) -> dict[str, Any]:
        event_ids = event_ids or self._event_ids or {"event": self.event_numbers}
        offsets = to_numpy(self.event_offsets)
        event_index = np.repeat(np.arange(self.n_events), np.diff(offsets))
        return {
            **{name: values[event_index] for name, values in event_ids.items()},
            "cluster": np.arange(len(self)) - offsets[event_index],
            "n_cells": np.diff(to_numpy(self.cell_offsets)),
            **{name: to_numpy(self[name]) for name in self},
        }

    def __getstate__(self) -> dict[str, Any]:
        arrays = {name: to_numpy(getattr(self, name)) for name in _PICKLED_ARRAYS}
        moments = {name: to_numpy(self[name]) for name in self}
        return vars(self) | {"_native": (arrays, moments), "_library": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _native=native.Clusters(*state["_native"]))

    def __getitem__(self, moment: str) -> Any:
        return self._to_input_library(self._native.get_moment(moment))

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return self._native.size()

    def __repr__(self) -> str:
        return f"<Clusters: {len(self):,} in {self.n_events:,} events, {self.energy_unit}>"
