"""The conversion of the arguments of `Tracks.from_parameters`."""

import math
from typing import Any

import numpy as np

from femtobarn._arrays import as_array, to_numpy
from femtobarn._columns import flatten_column
from femtobarn._native import ArgumentError
from femtobarn._native import tracks as native
from femtobarn.tracks._arguments import ArrayConverter
from femtobarn.tracks.field import FieldMap, convert_field
from femtobarn.tracks.fitting import PION_MASS, _convert_reference
from femtobarn.tracks.result import EXTERNAL_COLUMNS, PARAMETERS, FitModel, Tracks

_UPPER_TRIANGLE = np.triu_indices(len(PARAMETERS))


def _convert_covariance(covariance: Any, converter: ArrayConverter, track_count: int) -> Any:
    size = len(PARAMETERS)
    matrices = as_array(covariance, "covariance", converter.dtype)
    if tuple(matrices.shape) == (track_count, size, size):
        matrices = to_numpy(matrices)[(slice(None), *_UPPER_TRIANGLE)]
    shape = (track_count, len(_UPPER_TRIANGLE[0]))
    return converter._move_to_device(as_array(matrices, "covariance", converter.dtype, shape=shape))


def import_tracks(parameters: Any, covariance: Any, field: Any, reference: Any) -> Tracks:
    """Return the result of `Tracks.from_parameters`."""
    values, list_offsets = flatten_column(parameters, "parameters", PARAMETERS)
    values = as_array(values, "parameters", np.float64, np.float32, shape=(None, len(PARAMETERS)))
    converter, field, field_map = ArrayConverter(values), convert_field(field), None
    if field is None:
        raise ArgumentError("the field is missing; give it in tesla, as in `field=3.8`")
    if isinstance(field, FieldMap):
        solenoid_field = field._native.get_solenoid_field()
        field_map, field = (field, 0.0) if solenoid_field is None else (None, solenoid_field)
    field = converter.convert_scalar_or_array(field, "field", len(values))
    points = _convert_reference(reference, converter, len(values))
    function: Any = getattr(native, f"from_parameters{8 * converter.dtype.itemsize}")
    native_result = function(
        values,
        _convert_covariance(covariance, converter, len(values)),
        field,
        None if field_map is None else field_map._native,
        **points,
    )
    model = FitModel(
        field if field_map is None else field_map, None, False, (), math.inf, PION_MASS
    )
    result = Tracks(native_result, EXTERNAL_COLUMNS, model, points, values)
    result.event_offsets = None if list_offsets is None else to_numpy(list_offsets)
    return result
