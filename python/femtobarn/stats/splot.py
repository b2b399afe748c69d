"""sWeights (sPlot)."""

from typing import Any

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import Ranges, Values, require_float_mapping, require_ranges
from femtobarn.stats.combinators import Sum
from femtobarn.stats.data import convert_like_columns
from femtobarn.stats.options import validate_likelihood_options
from femtobarn.stats.result import Result, from_native
from femtobarn.stats.weight_sources import SWeightFit, WeightSource, attach_source


def compute_native_sweights(
    columns: dict[str, Any], model: Sum, values: Any, ranges: Ranges, *, device: str
) -> tuple[list[Any], _native.SWeightFit]:
    """Return the weights of each component, and their fit. The arguments must be validated."""
    options = validate_likelihood_options(device, ranges).to_native()
    native_values = values._handle if isinstance(values, Result) else values
    return _native.sweights(model._handle, columns, native_values, options)


def sweights(
    model: Sum,
    data: Any,
    values: Values | Result,
    *,
    ranges: Ranges | None = None,
    device: str = "auto",
) -> list[Any]:
    """Compute the sWeights (sPlot) that project each component of a sum out of the data.

    The yields are refitted, with the shapes at `values`. A fit that takes one of the arrays as its
    `weights` includes the uncertainty of the yields and the shapes in its errors.

    Args:
        model: A `Sum` with yields.
        data: A table with a column for each observable of `model`.
        values: The result of the fit of `model` to `data`, which may have had constraints, fixed
            parameters and further data. Or the parameters of the shapes by name, of which each that
            is not fixed counts as fitted to `data`.
        ranges: Intervals by observable name, in its unit. Events outside them get the weight 0.
        device: "auto", "cpu", "cuda" or "cuda:N".

    Returns:
        An array for each component, with a weight for each event. On the host it is `SWeights`.

    Raises:
        ArgumentError: If a yield is blinded, if the components cannot be distinguished, or if the
            result is not valid.
    """
    if not isinstance(model, Sum):
        raise ArgumentError("sWeights need a Sum with yields")
    columns, _ = model._read_columns(data)
    if isinstance(values, Result):  # a copy without the likelihood and its data
        values = from_native(_native.Result.deserialize(values._handle.serialize()), None)
    else:
        values = require_float_mapping(values)
    arguments = model, values, require_ranges(ranges)
    arrays, handle = compute_native_sweights(columns, *arguments, device=device)
    fit = SWeightFit(handle, arguments)
    return [
        attach_source(
            convert_like_columns(weights, columns),
            WeightSource(fit, tuple(float(k == component) for k in range(len(arrays)))),
        )
        for component, weights in enumerate(arrays)
    ]
