"""The numbers behind the plots of an amplitude fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._native import stats as _native
from femtobarn.amplitudes.fit_fractions import Groups, convert_groups
from femtobarn.amplitudes.isobar import ChargePair
from femtobarn.amplitudes.model import list_amplitude_models
from femtobarn.stats.arguments import (
    Ranges,
    require_float_list,
    require_instance,
    require_list,
    require_str,
)
from femtobarn.stats.projection import (
    Projection,
    ProjectionComponent,
    select_projection,
    wrap_projection,
)
from femtobarn.stats.result import Result
from femtobarn.stats.shape import Shape


@dataclass(frozen=True, eq=False)
class WaveProjection:
    """A projection, with the contribution of each wave.

    Attributes:
        total: The data, the whole model and the pulls.
        waves: For each wave or group, the events that it would give without interference, with the
            efficiency. Empty if the model has a blinded parameter.
        background: The part of the model that is no amplitude model. None if there is none, or if
            the model has a blinded parameter.
    """

    total: Projection
    waves: tuple[ProjectionComponent, ...]
    background: ProjectionComponent | None


@dataclass(frozen=True, eq=False)
class BinnedPulls:
    """The comparison of data and model in rectangular bins of about equal expected contents.

    Attributes:
        observables: The names of the observables of phase space.
        limits: The lower and upper limits, with the shape (bins, observables, 2).
        counts: The events in each bin, or the sum of their weights. Empty if the model is blinded.
        expected: The fitted model in each bin, in events. Empty if the model is blinded.
        pulls: The signed root of each bin's deviance, in standard deviations.
        histogram: The data in equal bins over the ranges of the first two observables, for display.
            Empty if the model is blinded.
    """

    observables: list[str]
    limits: NDArray[np.float64]
    counts: NDArray[np.float64]
    expected: NDArray[np.float64]
    pulls: NDArray[np.float64]
    histogram: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class ArgandCurve:
    """The line shape of a wave in the complex plane.

    Attributes:
        masses: The masses, in GeV.
        values: The coefficient times the line shape at each mass.
        covariances: The 2 x 2 covariance of the real and the imaginary part at each mass; 0 without
            a fit.
    """

    masses: NDArray[np.float64]
    values: NDArray[np.complex128]
    covariances: NDArray[np.float64]


def list_default_variables(model: Any, *, is_phase_space_only: bool = False) -> list[str]:
    """Return the variables in which a shape is drawn, or none if it has no amplitude model."""
    models = list_amplitude_models(model) if isinstance(model, Shape) else []
    if not models:
        return []
    names = [x.name for x in models[0].observables]
    if len(names) == 2:
        names.append("s23")
    if is_phase_space_only:
        return names
    excluded = {*names, *_list_charges(model)}
    return names + [x.name for x in model.observables if x.name not in excluded]


def _list_charges(shape: Shape) -> list[str]:
    if isinstance(shape, ChargePair):
        return [shape.charge.name]
    return [name for child in shape.children for name in _list_charges(child)]


def _wrap_component(label: str, native: _native.ProjectionComponent) -> ProjectionComponent:
    return ProjectionComponent(label, np.array(native.curve), np.array(native.expected))


def project_waves(
    result: Result,
    observable: str,
    groups: Groups | None = None,
    *,
    category: int | str | None = None,
    bins: ArrayLike | None = None,
    ranges: Ranges | None = None,
    band: bool = False,
) -> WaveProjection:
    """Project an unbinned fit onto a variable of phase space, wave by wave.

    Args:
        result: The result of a fit with an amplitude model.
        observable: On a Dalitz plot "s12", "m12" or "cos_theta12", or the same for the pair 13 or
            23. Otherwise an observable or a variable of phase space.
        groups: By name of a new group, the waves that are summed before they are squared.
        category: The label of one category or part, as for `stats.project`.
        bins: The number of bins or their edges, as for `stats.project`.
        ranges: The region to project, such as a band of another mass; see `stats.project`.
        band: Whether to compute the `curve_errors` of the total.

    Returns:
        The projection.

    Raises:
        ArgumentError: If the fit has no amplitude model, or is loaded, binned or distributed.
    """
    likelihood, options = select_projection(result, observable, category, bins, ranges, band)
    total, names, waves, background = _native.project_waves(
        result._bind_likelihood(), options, convert_groups(groups)
    )
    return WaveProjection(
        wrap_projection(total, likelihood),
        tuple(map(_wrap_component, names, waves)),
        None if background is None else _wrap_component("background", background),
    )


def compute_pulls(
    result: Result, *, category: int | str | None = None, bins: int | None = None
) -> BinnedPulls:
    """Compare an unbinned fit with its data in adaptive bins of phase space.

    `Result.goodness_of_fit` gives the chi-square test.

    Args:
        result: The result of a fit with an amplitude model.
        category: The label of one category or part, if the fit has several.
        bins: The number of bins along each observable. By default it grows with the number of
            events.

    Returns:
        The bins and their pulls.

    Raises:
        ArgumentError: If the fit has no amplitude model, or is loaded, binned or distributed.
    """
    _, options = select_projection(result, None, category, bins)
    observables, limits, counts, expected, pulls, histogram = _native.compute_pulls(
        result._bind_likelihood(), options
    )
    return BinnedPulls(
        observables,
        np.reshape(limits, (len(pulls), len(observables), 2)),
        np.array(counts),
        np.array(expected),
        np.array(pulls),
        np.reshape(histogram, 2 * (math.isqrt(len(histogram)),)),
    )


def compute_argand_curve(
    model: Shape,
    waves: str | Sequence[str],
    result: Result | None = None,
    *,
    masses: ArrayLike | None = None,
) -> ArgandCurve:
    """Evaluate the coefficient times the line shape of a wave, without spin and barrier factors.

    Args:
        model: An amplitude model, or a shape that contains exactly one.
        waves: The name of a wave, or the names of several to add up.
        result: The fit whose values and covariance are used. By default the parameters take their
            start values.
        masses: The masses, in GeV. By default 1000 that span the kinematic range.

    Returns:
        The curve.

    Raises:
        ArgumentError: If a wave is unknown, has no line shape, or is blinded.
    """
    names = [waves] if isinstance(waves, str) else require_list(waves, "waves")
    grid, values, moments = _native.compute_argand_curve(
        require_instance(model, Shape, "model")._handle,
        [require_str(name, "each of waves") for name in names],
        [] if masses is None else require_float_list(masses, "masses"),
        None if result is None else require_instance(result, Result, "result")._handle,
    )
    return ArgandCurve(np.array(grid), np.array(values), np.array(moments)[:, [[0, 1], [1, 2]]])
