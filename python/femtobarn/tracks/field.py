"""Magnetic fields: uniform in any direction, or interpolated in a grid."""

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._arrays import as_array, is_on_gpu, is_scalar, to_numpy
from femtobarn._native import ArgumentError
from femtobarn._native import tracks as native
from femtobarn.tracks._field_files import read_grid

_AXIS_NAMES = {0: "", 2: "rz", 3: "xyz"}
_KINDS = {0: "uniform", 2: "cylindrical", 3: "cartesian"}


def _convert_host_array(
    value: Any, name: str, shape: tuple[int | None, ...] | None = None
) -> NDArray[np.float64]:
    array = as_array(to_numpy(value) if is_on_gpu(value) else value, name, np.float64, shape=shape)
    return np.asarray(array)


class FieldMap:
    """An immutable magnetic field on a grid in x, y and z, or in r and z.

    The grid is interpolated linearly, in single precision, and is copied to each GPU once. Its axes
    must ascend strictly; equidistant nodes are faster. Beyond an edge, the field is that of the
    edge, and a track that goes there gets a status.

    Args:
        x: The nodes' x in mm, for a Cartesian grid.
        y: The nodes' y in mm, for a Cartesian grid.
        z: The nodes' z, in mm.
        r: The nodes' radii in mm, for a field that is symmetric about the z axis. If the first is
            at most one spacing from the axis, the map covers the axis by symmetry.
        values: The field in tesla: Bx, By and Bz with the shape (nx, ny, nz, 3), or Br and Bz with
            the shape (nr, nz, 2).

    Raises:
        ArgumentError: An axis is unordered, a shape is wrong, or a number is not finite.
    """

    def __init__(
        self,
        *,
        x: ArrayLike | None = None,
        y: ArrayLike | None = None,
        z: ArrayLike | None = None,
        r: ArrayLike | None = None,
        values: ArrayLike,
    ) -> None:
        given = {"r": r, "x": x, "y": y, "z": z}
        names = "".join(name for name, axis in given.items() if axis is not None)
        if names not in ("rz", "xyz"):
            raise ArgumentError(
                f"the field map has the axes ({', '.join(names)}); give x, y and z, or r and z, or "
                "use FieldMap.uniform"
            )
        axes = [_convert_host_array(given[n], f"the field map's axis {n}", (None,)) for n in names]
        shape = (*map(len, axes), len(axes))
        grid = _convert_host_array(values, "the field map's `values`", shape)
        if names == "rz":
            self._native = native.FieldMap.cylindrical(axes[0], axes[1], grid)
        else:
            self._native = native.FieldMap.cartesian(axes[0], axes[1], axes[2], grid)

    @classmethod
    def uniform(cls, value: ArrayLike) -> "FieldMap":
        """Make a uniform field of any direction.

        Args:
            value: Bx, By and Bz, in tesla.

        Returns:
            The field.
        """
        field = cls.__new__(cls)
        components = _convert_host_array(value, "the uniform field", (3,))
        field._native = native.FieldMap.uniform(components.tolist())
        return field

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        *,
        columns: Mapping[str, str] | None = None,
        length_unit: str = "mm",
        field_unit: str = "T",
    ) -> "FieldMap":
        """Read a grid from a file.

        A table of any supported format has a row for each node, in any order, with the columns x,
        y, z, Bx, By and Bz, or r, z, Br and Bz, in any letter case. An npz file may instead have
        the axes, and the grid as one array `field` or `values` or as one for each component.

        Args:
            path: The file.
            columns: Other names or expressions for those columns, as in `{"Bz": "-b3"}`.
            length_unit: The file's unit of length: "mm", "cm" or "m".
            field_unit: The file's unit of field: "T", "mT", "kG" or "G".

        Returns:
            The field.

        Raises:
            FileError: The file is missing or cannot be opened.
            ArgumentError: The file holds no complete and finite grid. The message names the file.
        """
        arrays = read_grid(path, columns or {}, length_unit, field_unit)
        try:
            return cls(**arrays)
        except ArgumentError as error:
            raise ArgumentError(f"{os.fspath(path)}: {error}") from None

    @property
    def kind(self) -> str:
        """The representation: "uniform", "cylindrical" or "cartesian"."""
        return _KINDS[len(self.axes)]

    @property
    def axes(self) -> dict[str, NDArray[np.float64]]:
        """A copy of each axis in mm, by name. A uniform field has none."""
        axes = self._native.get_axes()
        return dict(zip(_AXIS_NAMES[len(axes)], map(np.array, axes), strict=True))

    @property
    def values(self) -> NDArray[np.float64]:
        """A copy of the field at the nodes in tesla, with the components along the last axis."""
        return self._native.copy_values().reshape(*map(len, self.axes.values()), -1)

    def evaluate(self, position: ArrayLike) -> NDArray[np.float64]:
        """Interpolate the field.

        Args:
            position: Points in mm, with the shape (..., 3).

        Returns:
            Bx, By and Bz in tesla, as a NumPy array of that shape; NaN for a point with a NaN.
        """
        points = _convert_points(position)
        return self._native.evaluate(points).reshape(points.shape)

    def contains(self, position: ArrayLike) -> NDArray[np.bool_]:
        """Test whether the grid covers points. Its edges are included.

        Args:
            position: Points in mm, with the shape (..., 3).

        Returns:
            A NumPy array with a flag for each point.
        """
        points = _convert_points(position)
        return self._native.contains(points).view(bool).reshape(points.shape[:-1])

    def __getstate__(self) -> dict[str, Any]:
        return {"version": 1, "axes": self.axes, "values": self.values}

    def __setstate__(self, state: dict[str, Any]) -> None:
        axes, values = state["axes"], state["values"]
        field = FieldMap(**axes, values=values) if axes else FieldMap.uniform(values)
        self._native = field._native

    def __repr__(self) -> str:
        if not self.axes:
            return f"FieldMap.uniform({tuple(self.values.tolist())})"
        ranges = [
            f"{name} from {nodes[0]:g} to {nodes[-1]:g} mm in {len(nodes)} nodes"
            for name, nodes in self.axes.items()
        ]
        max_magnitude = np.linalg.norm(self.values, axis=-1).max()
        return f"<FieldMap: {', '.join(ranges)}; up to {max_magnitude:.4g} T>"


def _convert_points(position: ArrayLike) -> NDArray[np.float64]:
    points = _convert_host_array(position, "position")
    if points.shape[-1:] != (3,):
        raise ArgumentError(f"position has shape {points.shape}; it must have shape (..., 3)")
    return points


def convert_field(value: Any) -> Any:
    """Return the `FieldMap` in the file that `value` names, or any other `value` unchanged."""
    if isinstance(value, str) and re.fullmatch(r"[-+]?[0-9.]+", value):
        raise ArgumentError(f"field must hold numbers, but is the text {value!r}; omit the quotes")
    return FieldMap.read(value) if isinstance(value, str | os.PathLike) else value


def require_field_map(value: Any) -> FieldMap:
    """Return the argument `field`, which is a map, its file or one number along z, as a map."""
    field = convert_field(value)
    if isinstance(field, FieldMap):
        return field
    if not is_scalar(field):
        raise ArgumentError(
            "field is no single number; give the field along z in tesla, or a tracks.FieldMap, "
            "such as FieldMap.uniform((bx, by, bz))"
        )
    return FieldMap.uniform([0.0, 0.0, _convert_host_array(field, "field", ()).item()])
