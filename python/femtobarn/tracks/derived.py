"""Quantities that are derived from fitted tracks, with their errors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtobarn._arrays import as_array, as_column, as_ids, to_numpy
from femtobarn._columns import flatten_column
from femtobarn._native import ArgumentError
from femtobarn._native import tracks as native
from femtobarn.tracks._arguments import VECTOR_COMPONENTS, ArrayConverter, parse_enum
from femtobarn.tracks.field import FieldMap
from femtobarn.tracks.fitting import PION_MASS
from femtobarn.tracks.result import PARAMETERS, Tracks

#: The parameters of each convention, in their order, with their units.
CONVENTIONS = {
    "acts": {"d0": "mm", "z0": "mm", "phi": "", "theta": "", "q_over_p": "1/GeV"},
    "cms": {"qoverp": "1/GeV", "lambda": "", "phi": "", "dxy": "cm", "dsz": "cm"},
    "edm4hep": {"D0": "mm", "phi": "", "omega": "1/mm", "Z0": "mm", "tanLambda": ""},
}


def _convert_outputs(tracks: Tracks, arrays: tuple[Any, Any]) -> tuple[Any, Any]:
    return tracks._convert_output(arrays[0]), tracks._convert_output(arrays[1])


def convert(tracks: Tracks, convention: str) -> tuple[Any, Any]:
    """Convert tracks to the parametrisation of another framework.

    Positions stay relative to the fit's reference point. CMS's covariance is curvilinear, and
    EDM4hep's omega has the sign of charge times field. In a field map, it takes Bz at the perigee.

    Args:
        tracks: The result of a fit.
        convention: "acts", "cms" or "edm4hep". `CONVENTIONS` lists their parameters and units.

    Returns:
        The parameters (n, 5) and their covariances (n, 5, 5). The rows of a failed track are 0.
    """
    member = parse_enum(convention, "convention", native.Convention)
    field = 0.0 if isinstance(tracks._field, FieldMap) else tracks._field  # the result has its map
    return _convert_outputs(tracks, tracks.wait()._native.convert(member, field))


def momentum(tracks: Tracks) -> tuple[Any, Any]:
    """Compute the Cartesian momenta at the perigee, for a unit charge.

    Args:
        tracks: The result of a fit.

    Returns:
        The momenta (n, 3) in GeV, and their covariances (n, 6) in GeV^2, as xx, xy, yy, xz, yz and
        zz. The rows of a failed track are 0.
    """
    return _convert_outputs(tracks, tracks.wait()._native.compute_momenta())


def find_opposite_charge_pairs(
    tracks: Tracks, event: Any = None, *, max_pairs: int = native.default_max_pairs
) -> tuple[Any, Any]:
    """List each pair of a positive and a negative track of one event.

    Args:
        tracks: The result of a fit. Failed tracks are in no pair.
        event: An integer for each track that identifies its event, in any order, such as
            `Hits.event_index`. By default all tracks are in one event.
        max_pairs: The largest number of pairs that is returned.

    Returns:
        The indices of the positive and of the negative track of each pair, in lexicographic order,
        as `pair_mass` takes them.

    Raises:
        ArgumentError: There are more than `max_pairs` pairs.
    """
    max_pairs = as_array(max_pairs, "max_pairs", np.int64, shape=()).item()
    if event is not None:  # only equality matters, so unsigned ids can be reinterpreted
        event_ids = to_numpy(as_ids(event, "event")).view(np.int64)
        event = as_column(event_ids, "event", np.int64, length=len(tracks))
    pairs = tracks.wait()._native.find_opposite_charge_pairs(event, max_pairs)
    return _convert_outputs(tracks, pairs)


def convert_track_indices(value: Any, name: str) -> Any:
    """Return `value` as int64 indices. A boolean mask, which would be cast to 0 and 1, raises."""
    indices = as_column(value, name, np.int64, bool)
    if str(indices.dtype).endswith("bool"):
        raise ArgumentError(
            f"{name} is a boolean mask; give track indices, such as numpy.flatnonzero(mask) or the "
            "result of find_opposite_charge_pairs"
        )
    return indices


def convert_mass_pair(mass: Any) -> list[float]:
    """Return the two masses of an argument that is one mass or two."""
    masses = as_array([mass, mass] if np.ndim(mass) == 0 else mass, "mass", float, shape=(2,))
    return list(masses.tolist())


def fit_pairs(tracks: Tracks, first: Any, second: Any, mass: Any, at: str) -> dict[str, Any]:
    """Return the columns of `pair_mass`, and with `at="vertex"` those of the vertices."""
    first, second = convert_track_indices(first, "first"), convert_track_indices(second, "second")
    converter = ArrayConverter(tracks.wait()._native.d0)
    first = converter.convert_column(first, "first", None, np.int64)
    second = converter.convert_column(second, "second", len(first), np.int64)
    point = parse_enum(at, "at", native.PairPoint)
    function = tracks._get_native_function("fit_pairs")
    return dict(function(tracks._native, first, second, convert_mass_pair(mass), point))


def pair_mass(
    tracks: Tracks,
    first: Any,
    second: Any,
    mass: float | tuple[float, float] = PION_MASS,
    *,
    at: str = "auto",
) -> tuple[Any, Any]:
    """Compute the invariant masses of pairs of tracks.

    Args:
        tracks: The result of a fit.
        first: The index of one track of each pair.
        second: The index of the other track.
        mass: The mass of both particles in GeV, or one mass for `first` and one for `second`.
        at: Where the momenta are taken. "vertex" fits each pair's vertex; tracks without a common
            one, whose fit fails or has a chi2 above 100, are taken at their perigees. "auto" skips
            that fit if both d0 are within 5 sigma of 0. "perigee" is right only for a decay at the
            reference point.

    Returns:
        The masses and their errors, in GeV. Both are NaN if either fit failed, and the error is NaN
        after a pre-fit.

    Raises:
        ArgumentError: An index is out of range, or `first` or `second` is a boolean mask.
    """
    columns = fit_pairs(tracks, first, second, mass, at)
    return _convert_outputs(tracks, (columns["mass"], columns["mass_error"]))


def compute_chi2_probability(tracks: Tracks) -> Any:
    """Compute each fit's p-value.

    Args:
        tracks: The result of a fit other than the pre-fit.

    Returns:
        The probability of a larger chi2, or NaN if the fit failed or its ndf is 0.
    """
    return tracks._convert_output(tracks.wait()._native.compute_chi2_probability())


def compute_pulls(tracks: Tracks, truth: Any) -> NDArray[np.float64]:
    """Compute (fitted - true) / error for each parameter, with phi's difference modulo 2 pi.

    Args:
        tracks: The result of a fit other than the pre-fit.
        truth: The true `PARAMETERS`, as an array (n, 5) or as a table with these columns.

    Returns:
        A NumPy array (n, 5). The row of a failed track is NaN.
    """
    shape = (len(tracks), len(PARAMETERS))
    true_values = flatten_column(truth, "truth", PARAMETERS).values
    true_values = to_numpy(as_array(true_values, "truth", np.float64, shape=shape))
    return tracks.wait()._native.compute_pulls(true_values).reshape(shape)


def compute_sensor_residuals(tracks: Tracks, u: Any, v: Any) -> Any:
    """Compute each hit minus the scattered track's intersection with its sensor.

    Args:
        tracks: The result of a fit with `residuals=True`.
        u: The first axis of each hit's sensor, (n_hits, 3), of any norm.
        v: The second axis.

    Returns:
        The components (n_hits, 2) along `u` and `v`, in mm. The rows of a failed track are 0.
    """
    if "direction" not in tracks:
        raise ArgumentError("the tracks have no residuals; fit them with `residuals=True`")
    converter = ArrayConverter(tracks.wait()._native.direction)
    u = converter.convert_per_hit(u, "u", VECTOR_COMPONENTS)
    v = converter.convert_per_hit(v, "v", VECTOR_COMPONENTS)
    return tracks._convert_output(tracks._native.compute_sensor_residuals(u, v))
