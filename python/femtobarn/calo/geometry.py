"""A calorimeter's cells and neighbours."""

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn import files
from femtobarn._arrays import as_array, as_column, as_ids, is_scalar, to_numpy
from femtobarn._native import ArgumentError
from femtobarn._native import calo as native
from femtobarn.calo.geometry_table import read_geometry_table
from femtobarn.calo.layers import Layer, from_native, to_native
from femtobarn.calo.nested_lists import convert_neighbours
from femtobarn.files.computed_columns import ColumnDefinitions
from femtobarn.files.formats import get_input_format
from femtobarn.files.paths import split_tree_suffix


class Geometry:
    """A calorimeter: its cells, their neighbours and the roles of its layers.

    A geometry is immutable, and any number of threads and streams can use it concurrently. Each
    array has one entry for each cell, and a scalar applies to all cells. Sizes are full widths.

    Args:
        x: The x coordinate of the cell's centre, in mm.
        y: The y coordinate of the centre, in mm.
        z: The z coordinate of the centre, in mm.
        layer: The index of the cell's layer, from 0 to 1023.
        noise: The standard deviation of the noise, in `energy_unit`. Unless it is finite and
            positive, the cell can only be a boundary cell. At least one cell needs such a noise.
        energy_unit: "keV", "MeV", "GeV" or "TeV", for the noise, events, options and results.
        layers: The roles of each layer. By default each layer is primary, and is followed by the
            next layer that has cells.
        neighbours: `(offsets, cells, kinds)`, where cell i lists `cells[offsets[i]:offsets[i + 1]]`
            and the kinds are flags of `Kind`; or `(cells, kinds)` with one list for each cell; or
            only the lists of cells, whose kinds are then inferred from the layers. By default the
            neighbours are built from `distance`, else from the cells' sizes, else from the
            positions alone, which suits cells of any shape and orientation.
        distance: Two cells are neighbours if their centres are at most the larger of their two
            distances apart, in mm.
        eta: The pseudorapidity; by default that of the centre.
        phi: The azimuth, in radians; by default that of the centre.
        volume: The volume in mm^3, for the density moments.
        deta: The width of an eta-phi cell in eta.
        dphi: The width of an eta-phi cell in phi, in radians.
        dx: The width of an x-y cell in x, in mm; 0 for an eta-phi cell.
        dy: The width of an x-y cell in y, in mm.
        dr: The thickness of a barrel cell in mm, for `center_lambda`.
        dz: The thickness of any other cell in mm, for `center_lambda`.
        ids: The detector's 64-bit identifiers, for sparse events.
        noise_sigma1: The width of the first Gaussian of the two-Gaussian noise model, in
            `energy_unit`. The model also needs the next three arguments.
        noise_sigma2: The width of the second Gaussian, in `energy_unit`.
        noise_ratio: The height of the second Gaussian relative to the first.
        noise_pileup: The pile-up noise in `energy_unit`, which is added in quadrature.

    Raises:
        ArgumentError: An argument is invalid, or the cells' sizes contradict their positions.
    """

    _is_restored = False  # set by `_restore`
    _source_path: str | None = None  # set by `load`, so that no job's output replaces the file

    def __init__(
        self,
        *,
        x: ArrayLike,
        y: ArrayLike,
        z: ArrayLike,
        layer: ArrayLike,
        noise: ArrayLike,
        energy_unit: str,
        layers: Sequence[Layer] | None = None,
        neighbours: Sequence[ArrayLike] | None = None,
        distance: ArrayLike | None = None,
        eta: ArrayLike | None = None,
        phi: ArrayLike | None = None,
        volume: ArrayLike | None = None,
        deta: ArrayLike | None = None,
        dphi: ArrayLike | None = None,
        dx: ArrayLike | None = None,
        dy: ArrayLike | None = None,
        dr: ArrayLike | None = None,
        dz: ArrayLike | None = None,
        ids: ArrayLike | None = None,
        noise_sigma1: ArrayLike | None = None,
        noise_sigma2: ArrayLike | None = None,
        noise_ratio: ArrayLike | None = None,
        noise_pileup: ArrayLike | None = None,
    ) -> None:
        float_columns = {
            "x": x,
            "y": y,
            "z": z,
            "eta": eta,
            "phi": phi,
            "noise": noise,
            "volume": volume,
            "deta": deta,
            "dphi": dphi,
            "dx": dx,
            "dy": dy,
            "dr": dr,
            "dz": dz,
            "distance": distance,
            "noise_sigma1": noise_sigma1,
            "noise_sigma2": noise_sigma2,
            "noise_ratio": noise_ratio,
            "noise_pileup": noise_pileup,
        }
        cell_count = _count_cells(x, y, z)
        columns = {
            name: _convert_cell_column(values, name, np.float32, cell_count)
            for name, values in float_columns.items()
            if values is not None or name in ("x", "y", "z", "noise")
        }
        columns["layer"] = _convert_cell_column(layer, "layer", np.uint16, cell_count)
        if ids is not None:
            columns["ids"] = to_numpy(as_ids(ids, "ids")).view(np.uint64)
        native_layers = list(map(to_native, layers or ()))
        neighbour_arrays = (
            None if neighbours is None else convert_neighbours(neighbours, cell_count)
        )
        self._native = native.Geometry(
            columns, native_layers, str(energy_unit), neighbour_arrays, self._is_restored
        )

    @classmethod
    def _restore(cls, **arguments: Any) -> "Geometry":
        """Return a geometry that was pickled; see `Geometry::restore` in C++."""
        geometry = cls.__new__(cls)
        geometry._is_restored = True
        cls.__init__(geometry, **arguments)
        return geometry

    @classmethod
    def _from_native(cls, native_geometry: native.Geometry) -> "Geometry":
        geometry = cls.__new__(cls)
        geometry._native = native_geometry
        return geometry

    @property
    def n_cells(self) -> int:
        """The number of cells."""
        return self._native.n_cells

    @property
    def energy_unit(self) -> str:
        """The unit of the noise, the events and the results."""
        return self._native.energy_unit

    @property
    def layers(self) -> tuple[Layer, ...]:
        """The roles of each layer, with every field resolved."""
        return tuple(map(from_native, self._native.layers))

    @property
    def cells(self) -> dict[str, NDArray[Any]]:
        """The cells' read-only arrays, keyed by the constructor's argument names."""
        return self._native.get_cell_columns()

    @property
    def neighbours(self) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.uint16]]:
        """A copy of the neighbour lists, as `(offsets, cells, kinds)`."""
        return self._native.copy_neighbours()

    def locate(self, layer: int, eta: float, phi: float) -> int:
        """Find the cell that a ray from the origin crosses. Requires the cells' sizes.

        Args:
            layer: The index of the layer to search.
            eta: The pseudorapidity of the ray.
            phi: The azimuth of the ray, in radians.

        Returns:
            The index of the cell, or -1 if there is none.
        """
        return self._native.locate(layer, eta, phi)

    def release_scratch(self) -> None:
        """Free the scratch memory that the geometry keeps from one call to the next."""
        self._native.release_scratch()

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the geometry to a versioned npz file, which C++ programs can also load.

        Args:
            path: The file, whose name must end in ".npz".
            force: Whether to replace an existing file.

        Raises:
            FileError: The file exists without `force`, or cannot be written.
        """
        files.check_output(path, force=force, extensions=[".npz"])
        with files.write_atomically(path, force=force) as temporary_path:
            self._native.save(os.fsencode(temporary_path))

    @staticmethod
    def load(
        path: str | os.PathLike[str],
        *,
        layers: Sequence[Layer] | None = None,
        energy_unit: str | None = None,
        columns: ColumnDefinitions | None = None,
        unit: str = "mm",
        cut: str | None = None,
    ) -> "Geometry":
        """Read a file that `save` wrote, or a table whose columns are the constructor's arrays.

        Args:
            path: The file, in any format that `files.read` accepts.
            layers: The roles of the layers, which replace those in the file.
            energy_unit: The unit, for a file that states none. A stated unit must agree.
            columns: Maps the constructor's arguments to the table's columns, to expressions of
                them, or to numbers, as in `{"layer": "(id >> 19) & 511", "noise": 0.002}`.
            unit: The unit of the table's lengths: "mm", "cm" or "m".
            cut: A condition that selects the table's cells.

        Returns:
            The stored geometry.

        Raises:
            ArgumentError: The file is not a valid geometry, or has a later format version.
            FileError: The file cannot be opened.
        """
        file = split_tree_suffix(path)[0]
        source_path = os.path.realpath(file)  # also rejects a path that contains a null byte
        is_table = bool(columns) or unit != "mm" or cut is not None or not _is_archive(file)
        if is_table and not file.is_dir():
            arrays = read_geometry_table(path, columns, unit, cut)
            try:
                if energy_unit is None:
                    raise ArgumentError("the file states no energy unit; give `energy_unit=`")
                geometry = Geometry(**arrays, layers=layers, energy_unit=energy_unit)
            except ArgumentError as error:
                raise ArgumentError(f"{os.fspath(path)}: {error}") from error
            geometry._source_path = source_path
            return geometry
        native_layers = None if layers is None else list(map(to_native, layers))
        try:
            with files.convert_os_errors():
                loaded = native.Geometry.load(
                    os.fsencode(path), native_layers, str(energy_unit or "")
                )
        except ArgumentError as error:
            raise ArgumentError(f"{os.fspath(path)}: {error}") from error
        geometry = Geometry._from_native(loaded)
        geometry._source_path = source_path
        return geometry

    def __getstate__(self) -> dict[str, Any]:
        structure = {"layers": self.layers, "neighbours": self.neighbours}
        return {**self.cells, **structure, "energy_unit": self.energy_unit}

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        self._native = Geometry._restore(**arguments)._native

    def __repr__(self) -> str:
        return (
            f"<Geometry: {self.n_cells:,} cells in {len(self.layers)} layers, {self.energy_unit}>"
        )


def _is_archive(path: Path) -> bool:
    """Return whether `path` is an npz file, by its name or else by its content."""
    return get_input_format(path) == "npz" or (path.is_file() and zipfile.is_zipfile(path))


def _count_cells(*positions: Any) -> int:
    """Return the length of the first of x, y and z that is not a scalar, or 1 if all are."""
    for name, values in zip("xyz", positions, strict=True):
        if not is_scalar(values):
            if isinstance(values, np.ndarray):  # before any array is converted
                native.check_geometry_size(values.size)
            return len(as_column(values, name, np.float32))
    return 1


def _convert_cell_column(values: Any, name: str, dtype: type, cell_count: int) -> Any:
    """Return a column of the geometry. A scalar is broadcast to `cell_count` cells."""
    if is_scalar(values):
        return np.full(cell_count, as_array(to_numpy(values), name, dtype, shape=()))
    return as_column(values, name, dtype)


def atlas_geometry(*, pileup: bool = True) -> Geometry:
    """Build a calorimeter with the layers, granularity and typical noise of ATLAS.

    Args:
        pileup: Whether the noise includes pile-up, or is only the electronic noise.

    Returns:
        The geometry, in MeV.
    """
    return Geometry._from_native(native.atlas_geometry(pileup))


def regular_geometry(
    n_layers: int = 4,
    n_eta: int = 64,
    n_phi: int = 64,
    *,
    max_eta: float = 1.5,
    inner_radius: float = 1500.0,
    layer_depth: float = 120.0,
    noise: float = 50.0,
    energy_unit: str = "MeV",
) -> Geometry:
    """Build a barrel of equally thick layers, each with the same eta-phi cells.

    Args:
        n_layers: The number of layers.
        n_eta: The number of cells along eta.
        n_phi: The number of cells along phi.
        max_eta: The barrel covers abs(eta) up to this value.
        inner_radius: The radius of the first layer's front face, in mm.
        layer_depth: The thickness of each layer, in mm.
        noise: The noise of each cell, in `energy_unit`.
        energy_unit: "keV", "MeV", "GeV" or "TeV".

    Returns:
        A geometry whose cells are indexed like a flattened array `(n_layers, n_eta, n_phi)`.
    """
    return Geometry._from_native(
        native.regular_geometry(
            n_layers, n_eta, n_phi, max_eta, inner_radius, layer_depth, noise, energy_unit
        )
    )
