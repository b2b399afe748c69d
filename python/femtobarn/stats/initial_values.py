"""Peak finding, and initial values for the parameters of any model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import Ranges, require_float, require_int32
from femtobarn.stats.data import read_events
from femtobarn.stats.expression import Observable, to_native
from femtobarn.stats.histograms import as_histogram, is_histogram, match_axes
from femtobarn.stats.likelihood import Likelihood, Templates
from femtobarn.stats.options import Constraint, validate_likelihood_options
from femtobarn.stats.shape import Shape


@dataclass(frozen=True)
class Peak:
    """A peak that `find_peaks` has found. Lengths are in the unit of the observable.

    Attributes:
        position: The position of the maximum above the background.
        width: The full width at half maximum, without the effect of rounding or binning.
        sigma: The standard deviation of a Gaussian of that width, which is `width / 2.355`.
        event_count: The number of events, or the sum of their weights, above the background.
        significance: The local significance in standard deviations: the square root of twice the
            increase of the negative log-likelihood if the peak is removed.
    """

    position: float
    width: float
    sigma: float
    event_count: float
    significance: float


def find_peaks(
    data: Any,
    observable: Observable,
    *,
    weights: Any = None,
    ranges: Ranges | None = None,
    min_significance: float = 5.0,
    max_peaks: int = 10,
) -> list[Peak]:
    """Find the peaks on a smooth background, allowing for values that are rounded.

    Args:
        data: A table or `Files` with a column for `observable`, an array of its values, or a
            histogram. Other axes of a histogram are summed over.
        observable: The column or axis to search, and its range.
        weights: One weight for each event, or the name of their column. They may be negative.
        ranges: The intervals to search, by observable name. The default is the observable's range.
        min_significance: The local significance that a peak needs, in standard deviations.
        max_peaks: The maximum number of Gaussians that are fitted, from 1 to 100. A peak with
            long tails takes several.

    Returns:
        The peaks in ascending order of position; an empty list if there is none.

    Raises:
        ArgumentError: If the data lack the observable or contain NaN, if every event is
            outside the range, or if an option is invalid.
    """
    if not isinstance(observable, Observable):
        raise ArgumentError(
            f"observable must be an Observable, not {type(observable).__name__}; pass "
            "stats.Observable(name, lower, upper) with the column's name and the range to search"
        )
    name = observable.name
    options = validate_likelihood_options("cpu", ranges)
    thresholds = (
        require_float(min_significance, "min_significance"),
        require_int32(max_peaks, "max_peaks"),
    )
    if is_histogram(data):
        axis_names = match_axes(data, {name: (observable.lower, observable.upper)})
        histogram = as_histogram(data, axis_names, {})._to_native()
        peaks = _native.find_histogram_peaks(
            histogram, observable._handle, options.to_native(weights), *thresholds
        )
    else:
        table = {name: data} if _is_column(data) else data
        columns, weights = read_events(table, [name], {}, weights)
        peaks = _native.find_peaks(
            columns, observable._handle, options.to_native(weights), *thresholds
        )
    return [Peak(*fields) for fields in peaks]


def _is_column(data: Any) -> bool:
    """Return whether `data` is a sequence of numbers, as opposed to a table with named columns."""
    if isinstance(data, list | tuple):
        return True
    return hasattr(data, "dtype") and getattr(data.dtype, "names", None) is None


def estimate_start(
    model: Shape | Templates,
    data: Any,
    *,
    weights: Any = None,
    ranges: Ranges | None = None,
    constraints: Sequence[Constraint] = (),
) -> dict[str, float]:
    """Estimate initial values from the data, to pass to `fit` as `start`.

    Every value is within its parameter's limits. A parameter that is fixed, or on which the data
    have no information, keeps its own start. A blinded parameter has its offset added, as in a
    `Result`, and is omitted unless the data determine it.

    Args:
        model: Any shape or, for a template fit, pairs of a simulated histogram and its yield.
        data: A table with a column for each observable, `Files`, or a histogram.
        weights: One weight for each event, or the name of their column. They may be negative.
        ranges: The intervals of the fit, by observable name.
        constraints: The constraints of the fit. A parameter that is itself constrained starts at
            its measured value.

    Returns:
        The initial values by parameter name.

    Raises:
        ArgumentError: If `fit` would refuse the model or the data.
    """
    options = validate_likelihood_options("cpu", ranges, constraints)
    if isinstance(model, Shape) and not is_histogram(data):
        columns, weights = model._read_columns(data, weights)
        start = _native.estimate_start(model._handle, columns, options.to_native(weights))
        return _order_values(start, model)
    # A likelihood matches the axes of the histograms to the observables, and rejects other data.
    likelihood = Likelihood(model, data, weights=weights, ranges=ranges, device="cpu")
    assert likelihood._histogram is not None
    histogram = likelihood._histogram._to_native()
    if isinstance(model, Shape):
        start = _native.estimate_binned_start(model._handle, histogram, options.to_native())
        return _order_values(start, model)
    templates = [
        (simulated._to_native(), to_native(count)) for simulated, count in likelihood._model
    ]
    return _native.estimate_template_start(templates, histogram, options.to_native())


def _order_values(values: dict[str, float], model: Shape) -> dict[str, float]:
    """Return `values` in the order of the parameters of `model`."""
    names = [parameter.name for parameter in model.parameters]
    return {name: values[name] for name in names if name in values}
