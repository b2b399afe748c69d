"""Unbiased residuals for alignment, and the estimate of a detector's material."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

from femtobarn._arrays import to_numpy
from femtobarn._native import ArgumentError
from femtobarn.tracks._arguments import VECTOR_COMPONENTS, ArrayConverter
from femtobarn.tracks.fitting import ThinLayers, UniformMaterial, convert_fit_arguments, fit
from femtobarn.tracks.result import Tracks, get_native_type


def compute_unbiased_residuals(tracks: Tracks, u: Any, v: Any) -> tuple[Any, Any]:
    """Compute each hit's residual from the fit of its track's other hits, in the sensor's frame.

    Args:
        tracks: The result of a fit with `unbiased_residuals=True`.
        u: The first axis of each hit's sensor, (n_hits, 3), of any norm.
        v: The second axis.

    Returns:
        The hit minus that track's intersection with the sensor, and its error, which includes the
        hit's and the track's. Both are (n_hits, 2) in mm, along `u` and `v`. The rows of a failed
        track are 0. An error is over 1,000 times the hit's own where the other hits do not fix the
        track.
    """
    if "unbiased_residual" not in tracks:
        raise ArgumentError(
            "the tracks have no unbiased residuals; fit them with `unbiased_residuals=True`"
        )
    converter = ArrayConverter(tracks.wait()._native.direction)
    u = converter.convert_per_hit(u, "u", VECTOR_COMPONENTS)
    v = converter.convert_per_hit(v, "v", VECTOR_COMPONENTS)
    residual, error = tracks._native.compute_unbiased_residuals(u, v)
    return tracks._convert_output(residual), tracks._convert_output(error)


@dataclass(frozen=True)
class MaterialEstimate:
    """The result of `estimate_material`.

    Attributes:
        scale: The factor on the given material: it multiplies a thickness, and divides a radiation
            length.
        error: The statistical standard deviation of `scale`.
        material: The scaled material, as `fit` takes it.
        track_count: The fitted tracks with a degree of freedom.
    """

    scale: float
    error: float
    material: ThinLayers | UniformMaterial
    track_count: int


def estimate_material(
    position: Any, covariance: Any, offsets: Any = None, field: Any = None, **options: Any
) -> MaterialEstimate:
    """Estimate the amount of material from the scattering of a batch of tracks.

    The result makes the tracks' chi2 probabilities average 1/2, with each track weighted by its
    sensitivity. It assumes that the hit errors and the masses are correct, and takes ten fits.

    Args:
        position: The hits (n_hits, 3) in mm, as for `fit`.
        covariance: The hits' covariances (n_hits, 6) in mm^2.
        offsets: The first hit of each track, followed by the number of hits.
        field: The magnetic field, as for `fit`.
        **options: Further arguments of `fit`, except `stream`, `workspace` and `out`. `material` is
            scaled, and `passive` is kept.

    Returns:
        The scale with its error, and the scaled material.

    Raises:
        ArgumentError: An argument is invalid, or no scale from 1e-4 to 1e4 describes the tracks.
    """
    for name in ("stream", "workspace", "out"):
        if name in options:
            raise ArgumentError(f"estimate_material takes no `{name}`; omit it")
    call = inspect.signature(fit).bind(position, covariance, offsets, field, **options)
    call.apply_defaults()
    arguments, _ = convert_fit_arguments(call.arguments)
    native_type = get_native_type(arguments["position"].dtype)
    estimate = native_type.estimate_material(**arguments, workspace=None, out=None)

    material = options.get("material") or ThinLayers()
    if isinstance(material, UniformMaterial):
        material = UniformMaterial(arguments["radiation_length"] / estimate.scale)
    else:
        thickness = arguments["thickness"]
        thickness = thickness if isinstance(thickness, float) else to_numpy(thickness)
        material = replace(material, thickness=estimate.scale * thickness)
    return MaterialEstimate(estimate.scale, estimate.error, material, estimate.track_count)
