"""The cells of one event's clusters, with the coordinates and the energies that a display needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtobarn._arrays import to_numpy
from femtobarn._native import ArgumentError
from femtobarn.stats.arguments import require_instance, require_int32, require_integer

_MIN_ENERGY_FRACTION = 0.05  # of a main cluster, relative to the largest one
_GEV_PER_UNIT = {"keV": 1e-6, "MeV": 1e-3, "GeV": 1.0, "TeV": 1e3}


class ClusterCells:
    """The entries (cells or hits) of the drawn clusters. A shared cell has one in each cluster.

    Attributes:
        rank: For each entry, the index of its cluster within the event.
        weight: For each entry, the fraction of its cell that belongs to its cluster.
        layer: For each entry, its layer.
        energy: For each entry, its weighted energy if `has_cell_energies`, and else its cluster's.
        layer_names: The title of each layer; empty if the layers are unknown.
        main_ranks: The clusters with a significant energy, by descending energy.
        is_on_axis: Whether the most energetic cluster surrounds the z axis, as in a test beam.
    """

    def __init__(
        self,
        result: Any,
        geometry: Any,
        event: int,
        leading: int | None,
        energy: Any,
        event_arrays: Mapping[str, Any],
    ) -> None:
        from femtobarn import calo

        event = require_int32(event, "event")
        leading = None if leading is None else require_integer(leading, "leading", 1)
        if not 0 <= event < require_instance(result, calo.Clusters, "result").n_events:
            raise ArgumentError(f"there is no event {event}; the batch has {result.n_events}")
        if unknown := set(event_arrays) - {"offsets", "cells", "ids"}:
            raise TypeError(f"clusters() got an unexpected keyword argument {min(unknown)!r}")
        indices = range(*to_numpy(result.event_offsets)[event : event + 2])[:leading]
        if not indices:
            raise ArgumentError(f"event {event} has no clusters to draw")
        offsets = to_numpy(result.cell_offsets)[indices.start : indices.stop + 1]
        entries = slice(offsets[0], offsets[-1])
        self.rank = np.repeat(np.arange(len(indices)), np.diff(offsets))
        self.weight = to_numpy(result.weights)[entries]
        self._energy_unit = result.energy_unit
        self._cluster_columns = {name: to_numpy(result[name])[indices] for name in result}

        if result._hit_rows is None:
            require_instance(geometry, calo.Geometry, "geometry")
            rows = to_numpy(result.cells)[entries]
            self._columns = dict(geometry.cells)
            self.layer_names = [
                f"{k}: {layer.name}" if layer.name else f"Layer {k}"
                for k, layer in enumerate(geometry.layers)
            ]
        else:
            rows, self._columns = result.rows[entries], _read_hit_columns(geometry, energy)
            layer_count = self._columns["layer"].max() + 1 if "layer" in self._columns else 0
            self.layer_names = [f"Layer {k}" for k in range(layer_count)]
        if rows.max() >= len(self._columns["x"]):
            raise ArgumentError(
                f"the clusters contain cell {rows.max()}, but the geometry has "
                f"{len(self._columns['x'])} cells; give the geometry that they were found in"
            )
        self._rows = rows
        self.layer = self._columns["layer"][rows] if self.layer_names else np.zeros_like(rows)

        cluster_energies = self._cluster_columns["energy"]
        self.has_cell_energies = energy is not None or "energy" in self._columns
        if "energy" in self._columns:
            self.energy = self.weight * self._columns["energy"][rows]
        elif energy is not None:
            self.energy = self.weight * _look_up_energies(
                geometry, energy, event_arrays, rows, event, result.n_events
            )
        else:
            self.energy = cluster_energies[self.rank]
        order = np.argsort(-cluster_energies, kind="stable")
        transverse = np.column_stack([self._columns[name][rows] for name in "xy"])
        transverse = transverse[self.rank == order[0]]
        self.is_on_axis = bool(
            np.hypot(*transverse.mean(axis=0)) < 0.7 * np.hypot(*transverse.std(axis=0))
        )
        # Noise has much energy in the forward direction, but little transverse energy.
        scores = cluster_energies if self.is_on_axis else self._cluster_columns["et"]
        self.main_ranks = order[
            scores[order] >= min(_MIN_ENERGY_FRACTION * scores.max(), scores.max())
        ]
        self._min_phi = -np.pi
        self._min_phi = _find_azimuth_cut(
            self.get_centres(["phi"])[np.isin(self.rank, self.main_ranks), 0]
        )

    def _compute_coordinate(self, name: str, rows: Any) -> NDArray[np.float64]:
        x, y, z = (self._columns[axis][rows].astype(float) for axis in "xyz")
        if name in self._columns:
            values = self._columns[name][rows].astype(float)
        elif name == "phi":
            values = np.arctan2(y, x)
        else:
            values = np.hypot(x, y)
            values = values if name == "r" else np.arcsinh(z / values.clip(min=1e-6))
        return np.asarray(self._wrap_azimuth(values) if name == "phi" else values)

    def _wrap_azimuth(self, phi: Any) -> Any:
        return np.where(phi < self._min_phi, phi + 2 * np.pi, phi)

    def get_centres(self, names: Sequence[str]) -> NDArray[np.float64]:
        """Return the coordinates `names` of each entry, among x, y, z, r, eta and phi."""
        return np.column_stack([self._compute_coordinate(name, self._rows) for name in names])

    def get_sizes(self, names: Sequence[str]) -> NDArray[np.float64]:
        """Return each entry's full width along the coordinates `names`, or 0 if it is unknown."""
        columns = [self._columns.get(f"d{name}") for name in names]
        return np.column_stack(
            [np.zeros(len(self._rows)) if item is None else item[self._rows] for item in columns]
        )

    def get_detector_extent(self, names: Sequence[str]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the lowest and the highest coordinates `names` of all cells or hits."""
        centres = np.column_stack([self._compute_coordinate(name, slice(None)) for name in names])
        return np.nanmin(centres, axis=0), np.nanmax(centres, axis=0)

    def compute_cluster_centre(self, rank: int, names: Sequence[str]) -> NDArray[np.float64]:
        """Return the coordinates `names` of a cluster, from its moments or else from its cells."""
        moments = {name: values[rank] for name, values in self._cluster_columns.items()}
        known = {"eta": moments["eta"], "phi": self._wrap_azimuth(moments["phi"])}
        if all(f"center_{axis}" in moments for axis in "xyz"):
            known |= {axis: moments[f"center_{axis}"] for axis in "xyz"}
            known["r"] = np.hypot(known["x"], known["y"])
        if all(name in known for name in names):
            return np.array([known[name] for name in names], float)
        is_member = self.rank == rank
        weights = self.energy[is_member].clip(min=1e-30)
        centre: NDArray[np.float64] = np.average(self.get_centres(names)[is_member], 0, weights)
        return centre

    def format_cluster_energy(self, rank: int) -> str:
        """Return the energy of a cluster with its unit, in GeV if it is at least 1 GeV."""
        energy, unit = float(self._cluster_columns["energy"][rank]), self._energy_unit
        if abs(energy_in_gev := energy * _GEV_PER_UNIT[unit]) >= 1:
            energy, unit = energy_in_gev, "GeV"
        return f"{float(f'{energy:.3g}'):g} {unit}"


def _find_azimuth_cut(phi: NDArray[Any]) -> float:
    """Return the azimuth below which to add 2 pi, so that clusters across pi stay in one piece."""
    ordered = np.sort(phi)
    gaps = np.diff(ordered, prepend=ordered[-1] - 2 * np.pi)
    index = gaps.argmax()
    return -np.inf if index == 0 or gaps[0] > 0.5 else float(ordered[index] - gaps[index] / 2)


def _read_hit_columns(hits: Any, energy: Any) -> dict[str, NDArray[Any]]:
    """Return x, y, z, energy and, if they have it, the layer of the `hits` of `cluster_hits`."""
    from femtobarn.calo.hits import read_hit_arrays

    arrays = {name: to_numpy(values) for name, values in read_hit_arrays(hits, energy).items()}
    return dict(zip("xyz", arrays.pop("position").T, strict=True)) | arrays


def _look_up_energies(
    geometry: Any,
    energy: Any,
    event_arrays: Mapping[str, Any],
    cells: NDArray[Any],
    event: int,
    event_count: int,
) -> NDArray[Any]:
    """Return the energy of `cells` in `event`, as that of clusters with one cell each."""
    from femtobarn import calo

    distinct_cells, inverse = np.unique(cells, return_inverse=True)
    event_offsets = len(distinct_cells) * (np.arange(event_count + 1) > event)
    singles = (event_offsets, np.arange(len(distinct_cells) + 1), distinct_cells)
    return to_numpy(calo.moments(geometry, energy, singles, moments=[], **event_arrays)["energy"])[
        inverse
    ]
