"""The track fit and its options."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from femtobarn._arrays import as_array
from femtobarn._native import ArgumentError
from femtobarn._native import tracks as native
from femtobarn._streams import get_stream_handle
from femtobarn.tracks._arguments import (
    SYMMETRIC_COMPONENTS,
    VECTOR_COMPONENTS,
    ArrayConverter,
    convert_vectors,
    parse_enum,
    require_scalar,
)
from femtobarn.tracks.field import FieldMap, convert_field
from femtobarn.tracks.material import (
    SILICON,
    PassiveLayer,
    Substance,
    convert_passive,
    convert_substance,
    resolve_passive,
    resolve_substance,
)
from femtobarn.tracks.result import FitModel, Tracks, Workspace, get_native_type, list_columns

MIN_HITS: int = native.min_hits
MAX_HITS: int = native.max_hits
MAX_HITS_WITH_DEFAULT_MATERIAL: int = native.max_hits_with_default_material
PION_MASS: float = native.pion_mass
MUON_MASS: float = native.muon_mass
_NATIVE_SILICON = convert_substance(SILICON)


@dataclass(frozen=True)
class ThinLayers:
    """A thin scatterer at each hit, the first included.

    Attributes:
        thickness: In radiation lengths at normal incidence; one number, or one for each hit.
        normals: The layers' normals (n_hits, 3). By default a normal is the null vector of its
            hit's covariance, perpendicular to its strip. For a covariance of rank 3 it is the
            eigenvector whose eigenvalue is clearly the smallest; without one it is radial, or along
            z at abs(eta) > 2.8.
    """

    thickness: Any = native.default_thickness
    normals: Any = None


@dataclass(frozen=True)
class DefaultLayers(ThinLayers):
    """The material of a fit that was given none, which suits only tracks of at most 32 hits."""


@dataclass(frozen=True)
class UniformMaterial:
    """A uniform medium, which a track crosses from its perigee to its last hit.

    Attributes:
        radiation_length: The medium's radiation length, in mm.
    """

    radiation_length: float


@dataclass(frozen=True)
class BeamSpot:
    """A point that constrains every track like an additional hit.

    Attributes:
        position: Its x, y and z, in mm.
        sigma: Its size along x, y and z, in mm. An infinite size along z leaves z0 free.
    """

    position: ArrayLike
    sigma: ArrayLike


def _convert_point(value: ArrayLike, name: str) -> list[float]:
    return list(as_array(value, name, np.float64, shape=(3,)).tolist())


def _convert_material(material: Any, converter: ArrayConverter) -> dict[str, Any]:
    """Return the arguments of the native fit that describe `material`."""
    material = DefaultLayers() if material is None else material
    if isinstance(material, UniformMaterial):
        radiation_length = require_scalar(material.radiation_length, "radiation_length")
        return {
            "thickness": 0.0,
            "normals": None,
            "is_default_material": False,
            "radiation_length": radiation_length,
        }
    if not isinstance(material, ThinLayers):
        raise ArgumentError(f"material is {material!r}; give ThinLayers or UniformMaterial")
    return {
        "thickness": converter.convert_scalar_or_array(material.thickness, "thickness"),
        "normals": converter.convert_per_hit(material.normals, "normals", VECTOR_COMPONENTS),
        "is_default_material": isinstance(material, DefaultLayers),
        "radiation_length": None,
    }


def _convert_beam_spot(beam_spot: BeamSpot) -> tuple[list[float], list[float]]:
    return (
        _convert_point(beam_spot.position, "the beam spot's position"),
        _convert_point(beam_spot.sigma, "the beam spot's sigma"),
    )


def _require_optional_type(value: Any, name: str, expected_type: type) -> None:
    if value is not None and not isinstance(value, expected_type):
        raise ArgumentError(
            f"{name} is a {type(value).__name__}; give a tracks.{expected_type.__name__}"
        )


def _convert_reference(value: Any, converter: ArrayConverter, track_count: int) -> dict[str, Any]:
    """Return the arguments of the native fit for one reference point, or for one for each track."""
    is_sequence = isinstance(value, list | tuple)
    if is_sequence:
        is_per_track = len(value) == 0 or hasattr(value[0], "__len__")
    else:
        is_per_track = getattr(value, "ndim", 1) == 2
    if is_per_track and (track_count > 0 or not is_sequence):
        points = converter.convert_points(value, "reference", track_count)
        return {"reference": [0.0, 0.0, 0.0], "references": points}
    return {"reference": _convert_point(value, "reference"), "references": None}


def convert_fit_arguments(options: Mapping[str, Any]) -> tuple[dict[str, Any], FitModel]:
    """Return the native form of all arguments of `fit` except `workspace` and `out`."""
    beam_spot, field = options["beam_spot"], convert_field(options["field"])
    _require_optional_type(beam_spot, "beam_spot", BeamSpot)
    if field is None:
        raise ArgumentError("the field is missing; give it in tesla, as in `field=3.8`")
    position, list_offsets = convert_vectors(options["position"], "position")
    if (list_offsets is None) == (options["offsets"] is None):
        raise ArgumentError("give either offsets, or a position that has a list for each track")
    stream = None if options["stream"] is None else get_stream_handle(options["stream"])
    converter = ArrayConverter(position, stream)
    offsets = options["offsets"] if list_offsets is None else list_offsets
    converter.offsets = converter.convert_column(offsets, "offsets", None, np.int64)
    track_count = max(len(converter.offsets) - 1, 0)

    if isinstance(field, list | tuple) and len(field) == 3 != track_count:
        raise ArgumentError(
            f"field has shape (3,) for {track_count} tracks; give a value for each track, or "
            f"`tracks.FieldMap.uniform({field})` for Bx, By and Bz"
        )
    if isinstance(options["mass"], str):
        raise ArgumentError(
            f"mass must hold numbers, but is {options['mass']!r}; give GeV, as in tracks.KAON_MASS"
        )
    field_map = None
    if isinstance(field, FieldMap):
        solenoid_field = field._native.get_solenoid_field()
        field_map, field = (field, 0.0) if solenoid_field is None else (None, solenoid_field)
    substance = resolve_substance(options["energy_loss"])
    passive = resolve_passive(options["passive"])
    outlier_chi2 = math.inf if options["outlier_chi2"] is None else options["outlier_chi2"]
    arguments = {
        "position": position,
        "covariance": converter.convert_per_hit(
            options["covariance"], "covariance", SYMMETRIC_COMPONENTS
        ),
        "offsets": converter.offsets,
        "strips": converter.convert_per_hit(options["strips"], "strips", VECTOR_COMPONENTS),
        "drift_radius": converter.convert_per_hit(options["drift_radius"], "drift_radius"),
        "field": converter.convert_scalar_or_array(field, "field", track_count),
        "field_map": None if field_map is None else field_map._native,
        "momentum": converter.convert_scalar_or_array(options["momentum"], "momentum", track_count),
        "method": parse_enum(options["method"], "method", native.Method),
        "mass": converter.convert_scalar_or_array(options["mass"], "mass", track_count),
        **_convert_reference(options["reference"], converter, track_count),
        **{
            name: require_scalar(options[name], name, bool)
            for name in (
                "residuals",
                "unbiased_residuals",
                "end_states",
                "hit_states",
                "straggling",
            )
        },
        "outlier_chi2": require_scalar(outlier_chi2, "outlier_chi2"),
        "max_outliers": require_scalar(options["max_outliers"], "max_outliers", int),
        "device": str(options["device"]),
        **_convert_material(options["material"], converter),
        "energy_loss": _NATIVE_SILICON if substance is SILICON else convert_substance(substance),
        "passive": convert_passive(passive) if passive else [],
        "unknown_direction": converter.convert_column(
            options["unknown_direction"], "unknown_direction", track_count, bool
        ),
        "beam_spot": None if beam_spot is None else _convert_beam_spot(beam_spot),
        "stream": stream,
    }
    model = FitModel(
        arguments["field"] if field_map is None else field_map,
        substance,
        arguments["straggling"],
        passive,
        math.inf if arguments["radiation_length"] is None else arguments["radiation_length"],
        arguments["mass"],
        arguments["beam_spot"],
    )
    return arguments, model


def fit(
    position: Any,
    covariance: Any,
    offsets: Any = None,
    field: Any = None,
    *,
    method: str = "broken_line",
    material: ThinLayers | UniformMaterial | None = None,
    energy_loss: Substance | str | None = SILICON,
    straggling: bool = False,
    passive: PassiveLayer | Sequence[PassiveLayer] | None = (),
    mass: Any = PION_MASS,
    strips: Any = None,
    drift_radius: Any = None,
    unknown_direction: Any = None,
    momentum: Any = 0.0,
    reference: Any = (0.0, 0.0, 0.0),
    beam_spot: BeamSpot | None = None,
    residuals: bool = False,
    unbiased_residuals: bool = False,
    end_states: bool = False,
    hit_states: bool = False,
    outlier_chi2: float | None = None,
    max_outliers: int = 2,
    device: str = "auto",
    workspace: Workspace | None = None,
    stream: Any = None,
    out: Tracks | None = None,
) -> Tracks:
    """Fit each track. A track that cannot be fitted gets a status, and affects no other.

    Besides plain arrays, a per-hit vector may be given as a table or an array of records, whose
    columns are matched by name. Awkward, Arrow and pandas arrays with a list of hits for each track
    need no offsets.

    Args:
        position: The hits (n_hits, 3) in mm, track by track, in the order of flight. The result has
            this array's type, float32 or float64, and its memory space, the host or a GPU.
        covariance: The hits' covariances (n_hits, 6) in mm^2, as xx, xy, yy, xz, yz and zz.
        offsets: Track i has the hits from `offsets[i]` to below `offsets[i + 1]`; 3 to 1,024.
        field: The magnetic field: along +z in tesla, as one number or one for each track; or a
            `FieldMap`, or the path of one.
        method: "broken_line", "riemann" or "prefit". Only the first takes a field that is not
            uniform along z, `straggling`, `passive`, `drift_radius`, `unbiased_residuals` and
            `end_states`.
        material: The source of multiple scattering and energy loss. The default is
            `ThinLayers(0.015)`, and there is none for a track of more than 32 hits.
        energy_loss: The substance of `material`, or its name, for the mean ionisation loss. With
            None, no energy is lost anywhere.
        straggling: Whether the fluctuation of the loss enters the errors.
        passive: Material without hits, such as a beam pipe.
        mass: The particles' mass in GeV; one number, or one for each track.
        strips: The vector (n_hits, 3) in mm from the centre of a strip to its end, or 0 for a
            pixel. A strip measures nothing along this direction.
        drift_radius: For each hit, the track's measured distance in mm from a wire, on an unknown
            side, or 0 for any other hit. The wire passes through `position` along `strips`, and
            `covariance` is the radius's variance times the identity.
        unknown_direction: For each track, whether it is unknown which of its ends comes first, as
            `group_hits` reports it. Such a track gets the status of this name.
        momentum: Momentum times charge in GeV, for tracks with a field of 0; one number, or one for
            each track.
        reference: The point in mm that the parameters are relative to; (3,), or (n_tracks, 3).
        beam_spot: A constraint on every track.
        residuals: Whether to add the columns that have a row for each hit.
        unbiased_residuals: Whether to add what `compute_unbiased_residuals` needs. It implies
            `residuals`.
        end_states: Whether to add the states at the first and the last hit, from which tracks
            are extrapolated.
        hit_states: Whether to add the state at every hit, which `extrapolate` needs for a surface
            between two hits. It implies `end_states`.
        outlier_chi2: While a hit adds more than this to chi2, the worst hit is removed and the
            track is refitted. It implies `residuals`.
        max_outliers: The most hits that are removed from one track.
        device: "auto", "cpu", "cuda" or "cuda:N".
        workspace: The scratch memory for a GPU; by default it is taken from a pool.
        stream: A CUDA stream on which to queue the fit of GPU arrays, without waiting for it. Give
            `workspace` and `out` too, because freeing the memory of either waits for the GPU.
        out: An earlier result, whose memory is overwritten if it is large enough.

    Returns:
        The parameters, covariance, chi2 and status of each track.

    Raises:
        ArgumentError: An option, a shape or the offsets are invalid, or a track has more than 32
            hits and no `material` is given.
    """
    _require_optional_type(workspace, "workspace", Workspace)
    _require_optional_type(out, "out", Tracks)
    arguments, model = convert_fit_arguments(locals())
    native_type = get_native_type(arguments["position"].dtype)
    if out is not None and not isinstance(out._native, native_type):
        dtype = "float32" if native_type is native.Tracks32 else "float64"
        raise ArgumentError(f"out is not a result of {dtype}, as position is")
    if workspace is None and (stream is not None or out is not None):
        workspace = Workspace() if out is None or out._workspace is None else out._workspace
    arguments["workspace"] = None if workspace is None else workspace._native
    arguments["out"] = None if out is None else out._native
    result = native_type.fit(**arguments)
    names = list_columns(arguments)
    return Tracks(result, names, model, arguments, arguments["position"], workspace)


def prefit(position: Any, offsets: Any = None, field: Any = None, **options: Any) -> Tracks:
    """Compute the helix through three hits of each track: a fast estimate, without errors.

    Args:
        position: The hits (n_hits, 3) in mm, as for `fit`.
        offsets: The first hit of each track, followed by the number of hits.
        field: The magnetic field along +z in tesla; one number, or one for each track.
        **options: Further arguments of `fit`, such as `reference` and `device`.

    Returns:
        The parameters and the status of each track.
    """
    return fit(position, None, offsets, field, method="prefit", **options)
