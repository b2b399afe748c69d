"""The expected numbers of events of a fit, by channel, sample and bin."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtobarn._native import stats as _native
from femtobarn.stats.arguments import require_bool, require_instance
from femtobarn.stats.result import Result


@dataclass(frozen=True, eq=False)
class ChannelYields:
    """The yields of a channel of a `TemplateModel`, or of a category of another model, in events.

    The samples of a category are the components of its `Sum` or its templates, and it has one bin:
    its fit range.

    Attributes:
        name: The name of the channel or the category.
        samples: The names of the samples.
        yields: The expected counts, with a row for each sample and a column for each bin.
        errors: The errors of `yields`.
        sample_totals: Each sample's sum over the bins.
        sample_total_errors: The errors of `sample_totals`.
        bin_totals: Each bin's sum over the samples.
        bin_total_errors: The errors of `bin_totals`.
        total: The sum over samples and bins.
        total_error: The error of `total`.
        observed: The count, or the sum of weights, of each bin.
        is_blinded: Whether a yield depends on a blinded parameter. Such yields, their sums and
            `observed` are NaN.
    """

    name: str
    samples: list[str]
    yields: NDArray[np.float64]
    errors: NDArray[np.float64]
    sample_totals: NDArray[np.float64]
    sample_total_errors: NDArray[np.float64]
    bin_totals: NDArray[np.float64]
    bin_total_errors: NDArray[np.float64]
    total: float
    total_error: float
    observed: NDArray[np.float64]
    is_blinded: bool


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, ChannelYields | YieldTable):
        value = {f.name: getattr(value, f.name) for f in fields(value) if f.repr}
    if isinstance(value, dict):
        return {key: _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list | np.ndarray):
        return [_convert_to_json(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value


@dataclass(frozen=True, eq=False, repr=False)
class YieldTable:
    """The yields of all channels of a likelihood, in events. It prints as a table.

    Each error is propagated linearly for that very sum, so it includes the correlations.

    Attributes:
        valid: Whether the fit is valid; always true before the fit.
        problem: Why the table is not valid; empty if it is.
        is_prefit: Whether the yields are those before the fit.
        channels: The yields of each channel, by its name.
        sample_totals: The sums over all channels, by the samples' names.
        sample_total_errors: The errors of `sample_totals`.
        total: The sum over all channels.
        total_error: The error of `total`.
    """

    valid: bool
    problem: str
    is_prefit: bool
    channels: dict[str, ChannelYields]
    sample_totals: dict[str, float]
    sample_total_errors: dict[str, float]
    total: float
    total_error: float
    _text: str = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Convert the table for JSON.

        Returns:
            The attributes as dicts, lists and numbers, with None for NaN.
        """
        result: dict[str, Any] = _convert_to_json(self)
        return result

    def __repr__(self) -> str:
        return self._text


def _convert_channel(native: _native.ChannelYields) -> ChannelYields:
    samples = native.samples
    return ChannelYields(
        native.name,
        samples,
        np.reshape(native.yields, (len(samples), -1)),
        np.reshape(native.errors, (len(samples), -1)),
        np.array(native.sample_totals),
        np.array(native.sample_total_errors),
        np.array(native.bin_totals),
        np.array(native.bin_total_errors),
        native.total,
        native.total_error,
        np.array(native.observed),
        native.is_blinded,
    )


def _list_part_names(likelihood: Any) -> list[str]:
    """Return the labels of the summands of a sum, which may be nested; none for any other."""
    return [
        name
        for label, part in getattr(likelihood, "parts", {}).items()
        for name in [f"{label}/{inner}" for inner in _list_part_names(part)] or [str(label)]
    ]


def compute_yields(result: Result, prefit: bool = False) -> YieldTable:
    """Compute the expected numbers of events of a fit, with their sums and errors.

    A category that is not extended is scaled to its observed count, which is taken as exact.

    Args:
        result: The result of a fit of any model or sum of likelihoods.
        prefit: Whether to take the parameters before the fit. A constrained one then has the value
            and the width of its constraint, and any other its initial value and no error.

    Returns:
        The yields by channel, sample and bin.

    Raises:
        ArgumentError: If `result` was loaded from a file, and so has no model.
    """
    require_instance(result, Result, "result")
    native = _native.compute_yields(
        result._bind_likelihood(),
        require_bool(prefit, "prefit"),
        _list_part_names(result.likelihood),
    )
    return YieldTable(
        native.valid,
        native.problem,
        native.is_prefit,
        {channel.name: _convert_channel(channel) for channel in native.channels},
        native.sample_totals,
        native.sample_total_errors,
        native.total,
        native.total_error,
        native.format_table().rstrip("\n"),
    )
