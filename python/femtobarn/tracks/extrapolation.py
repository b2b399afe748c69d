"""The transport of fitted tracks to surfaces, with their covariance."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from femtobarn._arrays import to_numpy
from femtobarn._native import ArgumentError
from femtobarn._native import tracks as native
from femtobarn.tracks._arguments import parse_enum, require_scalar
from femtobarn.tracks._column_set import ColumnSet
from femtobarn.tracks.field import require_field_map
from femtobarn.tracks.fitting import UniformMaterial
from femtobarn.tracks.material import PassiveLayer, Substance, convert_passive, require_substance
from femtobarn.tracks.result import Status, Tracks
from femtobarn.tracks.surfaces import Surface, convert_surfaces


class ExtrapolatedTracks(ColumnSet):
    """The states of tracks on surfaces: columns by name, in the same memory as the tracks.

    `status` is that of a failed fit, or else the outcome of the extrapolation. Unless it is `ok`,
    `surface`, the index of the surface that was reached, is -1, and all other columns are 0.

    `position` (mm), `direction` and `momentum` (GeV) are Cartesian. `path_length` (mm) is counted
    from the hit of the start, and is negative against the flight. The parameters are `u` and `v`
    (mm; see the surface's class), `phi`, `theta` and `q_over_p` (1/GeV). Each has a standard
    deviation, such as `u_error`, and `covariance` is their upper triangle, row by row.

    `position_covariance` and `momentum_covariance` hold xx, xy, yy, xz, yz and zz.
    `curvilinear_covariance` is in the frame of the fit's `first_covariance`.
    """

    def __repr__(self) -> str:
        values, counts = np.unique(to_numpy(self._columns["status"]), return_counts=True)
        outcomes = [f"{n} {Status(value).name}" for value, n in zip(values, counts, strict=True)]
        return f"<ExtrapolatedTracks: {', '.join(outcomes) or 'none'}; {', '.join(self)}>"


def _convert_medium(medium: Any) -> tuple[float | None, native.Substance | None]:
    """Return the radiation length in mm and the substance; None stands for those of the fit."""
    if medium is None:
        return None, None
    if isinstance(medium, UniformMaterial):
        return require_scalar(medium.radiation_length, "the medium's radiation_length"), None
    if isinstance(medium, str) and medium == "vacuum":
        return np.inf, None
    substance = require_substance(medium, "medium")
    return substance.radiation_length, substance._convert()


def extrapolate(
    tracks: Tracks,
    surface: Surface | Sequence[Surface],
    *,
    direction: str = "auto",
    passive: PassiveLayer | Sequence[PassiveLayer] = (),
    medium: Substance | UniformMaterial | str | None = None,
    field: Any = None,
    max_turns: float = 1.0,
    max_path_length: float = 1e6,
    device: str = "auto",
) -> ExtrapolatedTracks:
    """Carry tracks to a surface, with the energy loss and the scattering on the way.

    The field, the masses and the material are those of the fit. A track that does not get there has
    the status `not_reached`, `stopped` or `outside_field_map`.

    Args:
        tracks: The result of a fit with `end_states=True`. A surface between a track's first and
            last hit needs `hit_states=True`, and otherwise gives the status `between_hits`.
        surface: A `Cylinder`, `Plane`, `Disc`, `Point` or `Line`. Of a list of cylinders, planes
            and discs, each track stops at the first that it crosses.
        direction: "forward" from the last hit, "backward" from the first, or "auto": between the
            hits, or else on the nearer side. With "auto", the search for a cylinder or plane goes
            back at most twice as far as the fit's reference point, unless the track is straight.
        passive: Layers outside the hits, such as a coil, in addition to those of the fit.
        medium: What fills the space outside the hits: a substance or its name, a
            `UniformMaterial` of the fit's substance, or "vacuum". By default the fit's
            `UniformMaterial` continues, and there is vacuum around thin layers.
        field: The field outside the hits, if it is not the fit's: a number in tesla along z, a
            `FieldMap`, or its file.
        max_turns: The most turns that are followed; at most 100.
        max_path_length: The longest path that is followed, in mm.
        device: "auto", "cpu", "cuda" or "cuda:N".

    Returns:
        A row for each track.

    Raises:
        ArgumentError: The tracks have no end states, or a surface or an option is invalid.
    """
    if not isinstance(tracks, Tracks):
        raise ArgumentError(f"tracks is a {type(tracks).__name__}; give the result of tracks.fit")
    fitted = tracks.wait()._native
    function: Any = (
        native.extrapolate32 if isinstance(fitted, native.Tracks32) else native.extrapolate64
    )
    columns = function(
        fitted,
        convert_surfaces(surface),
        parse_enum(direction, "direction", native.SearchDirection),
        convert_passive(passive),
        *_convert_medium(medium),
        None if field is None else require_field_map(field)._native,
        require_scalar(max_turns, "max_turns"),
        require_scalar(max_path_length, "max_path_length"),
        str(device),
    )
    return ExtrapolatedTracks(columns, tracks._source)
