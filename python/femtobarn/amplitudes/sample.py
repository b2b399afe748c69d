"""Normalisation on simulated events, and the error that their finite number adds to a fit."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from femtobarn._arrays import to_numpy
from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import require_instance
from femtobarn.stats.data import as_float_column
from femtobarn.stats.named_matrix import NamedMatrix
from femtobarn.stats.records import Record
from femtobarn.stats.result import Result


def _list_column_names(events: Any) -> list[str]:
    """Return the names of the columns of a mapping, a data frame, a table or a record array."""
    for attribute in ("column_names", "columns", "fields"):
        if (names := getattr(events, attribute, None)) is not None and hasattr(
            events, "__getitem__"
        ):
            return list(names)
    if hasattr(events, "keys"):
        return list(events.keys())
    if names := getattr(getattr(events, "dtype", None), "names", None):
        return list(names)
    raise ArgumentError(
        f"Sample's events is a {type(events).__name__}; give a table with a column for each "
        "observable, such as {'s12': ..., 's13': ...} or the result of files.read"
    )


def _copy_column(values: Any, name: str) -> Any:
    return to_numpy(as_float_column(values, f"Sample's {name}")).astype(np.float64, copy=False)


class Sample(Record):
    """Simulated events that were generated uniformly in phase space and passed the selection.

    As the `efficiency` of a model they replace its integrals, and the density then lacks the factor
    of the efficiency. Events outside the boundary or in a veto are left out.

    Args:
        events: A table with a column for each observable of phase space. All of its columns that
            are arrays of numbers are copied.
        weights: A weight of either sign for each event, or the name of their column. Their scale
            does not matter.
    """

    def __init__(self, events: Any, weights: Any = None) -> None:
        names = _list_column_names(events)
        if isinstance(weights, str):
            if weights not in names:
                raise ArgumentError(f"Sample's events have no column '{weights}' for the weights")
            weights = events[weights]
        columns = {}
        for name in names:
            try:
                columns[str(name)] = _copy_column(events[name], f"column '{name}'")
            except ArgumentError:
                continue  # A model that needs this column reports it as missing.
        super().__init__(
            "Sample",
            events=Record("Events", **columns),
            weights=None if weights is None else _copy_column(weights, "weights"),
        )


class SampleErrors(NamedTuple):
    """The uncertainty of fitted parameters that is due to Monte Carlo normalisation.

    It is independent of the errors of the result, and adds to them in quadrature.

    Attributes:
        errors: The standard deviations by name, in the unit of each parameter.
        covariance: The covariance matrix, which can be indexed by name.
    """

    errors: Mapping[str, float]
    covariance: NamedMatrix


def compute_sample_errors(result: Result) -> SampleErrors:
    """Estimate how much the fitted parameters would vary with other simulated events.

    The estimate comes from the spread between independent parts of each `Sample` and of the Monte
    Carlo points of a four-body model. It has a precision of 10% to 20%.

    Args:
        result: A converged fit.

    Returns:
        The errors, which are 0 if all integrals are quadratures.

    Raises:
        ArgumentError: If `result` was loaded, has not converged or is distributed.
    """
    native = require_instance(result, Result, "result")._bind_likelihood()
    errors, covariance = _native.compute_sample_errors(native)
    names = result.names
    return SampleErrors(
        {name: errors[name] for name in names},
        NamedMatrix(np.reshape(covariance, (len(names), len(names))), names),
    )
