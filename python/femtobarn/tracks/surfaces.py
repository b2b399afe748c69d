"""The surfaces that tracks are extrapolated to."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._arrays import as_array, is_on_gpu, to_numpy
from femtobarn._columns import flatten_column
from femtobarn._native import ArgumentError
from femtobarn._native import tracks as native
from femtobarn.tracks._arguments import VECTOR_COMPONENTS, require_scalar

_UNLIMITED = (-math.inf, math.inf)
_ORIGIN = (0.0, 0.0, 0.0)
_Z_AXIS = (0.0, 0.0, 1.0)

_Vectors = NDArray[np.float64]
_NativeSurface = tuple[native.SurfaceKind, _Vectors, _Vectors, _Vectors, float, list[float]]


def convert_host_vectors(value: Any, name: str) -> _Vectors:
    """Return one vector (3,), or an array (n, 3), in host memory."""
    values = flatten_column(value, name, VECTOR_COMPONENTS).values
    array = as_array(to_numpy(values) if is_on_gpu(values) else values, name, np.float64)
    if array.ndim not in (1, 2) or array.shape[-1] != 3:
        raise ArgumentError(f"{name} has shape {array.shape}; it must have shape (3,) or (n, 3)")
    return np.asarray(array)


def convert_range(value: Any, name: str) -> list[float]:
    """Return a lower and an upper limit."""
    return list(as_array(value, name, np.float64, shape=(2,)).tolist())


@dataclass(frozen=True)
class Cylinder:
    """A cylinder, on which u is the arc around the axis, from the x axis, and v is along the axis.

    Attributes:
        radius: In mm.
        z_range: The limits of v, in mm.
        center: The point on the axis at which v is 0, in mm; (3,), or (n_tracks, 3).
        axis: The axis's direction. Unless that is z, u is measured from z x axis.
    """

    radius: float
    z_range: tuple[float, float] = _UNLIMITED
    _: KW_ONLY
    center: ArrayLike = _ORIGIN
    axis: ArrayLike = _Z_AXIS

    def _convert(self) -> _NativeSurface:
        return (
            native.SurfaceKind.cylinder,
            convert_host_vectors(self.center, "center"),
            convert_host_vectors(self.axis, "axis"),
            np.zeros(3),
            require_scalar(self.radius, "radius"),
            convert_range(self.z_range, "z_range"),
        )


@dataclass(frozen=True)
class Plane:
    """An unbounded plane, on which v is along normal x u. Each vector is (3,), or (n_tracks, 3).

    Attributes:
        point: The origin of u and v, in mm.
        normal: The normal, of any norm.
        u: The direction of the first coordinate, which is projected onto the plane. By default it
            is z x normal, or x for a normal along z.
    """

    point: ArrayLike
    normal: ArrayLike
    u: ArrayLike | None = None

    def _convert(self) -> _NativeSurface:
        return (
            native.SurfaceKind.plane,
            convert_host_vectors(self.point, "point"),
            convert_host_vectors(self.normal, "normal"),
            np.zeros(3) if self.u is None else convert_host_vectors(self.u, "u"),
            0.0,
            list(_UNLIMITED),
        )


@dataclass(frozen=True)
class Disc:
    """A disc or a ring across the z axis, on which u and v are x and y.

    Attributes:
        z: In mm.
        r_range: The inner and outer radius, in mm.
    """

    z: float
    r_range: tuple[float, float] = (0.0, math.inf)

    def _convert(self) -> _NativeSurface:
        plane = Plane((0.0, 0.0, require_scalar(self.z, "z")), _Z_AXIS)._convert()
        return (*plane[:5], convert_range(self.r_range, "r_range"))


@dataclass(frozen=True)
class Point:
    """The closest approach to a point in space.

    The coordinates are the track's offsets from the point: u along z x direction, and v along
    direction x u.

    Attributes:
        position: In mm; (3,), or (n_tracks, 3).
    """

    position: ArrayLike

    def _convert(self) -> _NativeSurface:
        line = Line(convert_host_vectors(self.position, "position"))._convert()
        return (native.SurfaceKind.point, *line[1:])


@dataclass(frozen=True)
class Line:
    """The closest approach to a line, such as the beam or a wire.

    The coordinates are the track's offsets from `point`: u along axis x direction, and v along the
    axis. For a line along z, they are d0 and z0.

    Attributes:
        point: A point on the line, in mm; (3,), or (n_tracks, 3).
        axis: The line's direction; (3,), or (n_tracks, 3).
    """

    point: ArrayLike = _ORIGIN
    axis: ArrayLike = _Z_AXIS

    def _convert(self) -> _NativeSurface:
        return (
            native.SurfaceKind.line,
            convert_host_vectors(self.point, "point"),
            convert_host_vectors(self.axis, "axis"),
            np.zeros(3),
            0.0,
            list(_UNLIMITED),
        )


Surface = Cylinder | Plane | Disc | Point | Line


def convert_surfaces(value: Any) -> list[_NativeSurface]:
    """Return the native form of the argument `surface`, which is one surface or a list of them."""
    surfaces = list(value) if isinstance(value, list | tuple) else [value]
    for surface in surfaces:
        if not isinstance(surface, Surface):
            raise ArgumentError(
                f"surface is or contains {surface!r}; give a tracks.Cylinder, Plane, Disc, Point "
                "or Line"
            )
    return [surface._convert() for surface in surfaces]
