"""Reads the data sets of an HS3 document."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtobarn._native import ArgumentError
from femtobarn.stats.histograms import Histogram


def read_numbers(stored: Any, count: int, description: str) -> NDArray[np.float64]:
    """Return a list of `count` finite numbers. `description` is for the error message."""
    try:
        numbers = np.array(stored, float)
    except (TypeError, ValueError):
        raise ArgumentError(f"{description} must be a list of numbers") from None
    if numbers.shape != (count,):
        raise ArgumentError(f"{description} has {numbers.size} values; expected {count}")
    if not np.isfinite(numbers).all():
        raise ArgumentError(f"{description} has a value that is null, NaN or infinite")
    return numbers


def count_bins(axes: Any) -> int:
    """Return the number of bins of a grid."""

    def count_axis_bins(axis: Any) -> int:
        if "categories" in axis:
            return len(axis["categories"])
        return len(axis["edges"]) - 1 if "edges" in axis else int(axis["nbins"])

    return math.prod(map(count_axis_bins, axes))


def read_edges(axis: Any) -> NDArray[np.float64]:
    """Return the edges of a binned axis."""
    if "categories" in axis:
        raise ArgumentError(f"axis '{axis['name']}' of a histogram is categorical")
    if "edges" in axis:
        return np.array(axis["edges"], float)
    return np.linspace(axis["min"], axis["max"], axis["nbins"] + 1)


def read_contents(data_set: Any) -> NDArray[np.float64]:
    """Return the flat contents of a binned data set."""
    description = f"'contents' of data set '{data_set.get('name', '')}'"
    return read_numbers(data_set["contents"], count_bins(data_set["axes"]), description)


def read_histogram(data_set: Any) -> Histogram:
    """Return a binned data set. Its uncertainties are the errors of sums of weights."""
    contents = read_contents(data_set)
    edges = {axis["name"]: read_edges(axis) for axis in data_set["axes"]}
    shape = [len(axis) - 1 for axis in edges.values()]
    uncertainty = data_set.get("uncertainty", {})
    correlation = uncertainty.get("correlation", 0)
    if correlation != 0 and not np.array_equal(correlation, np.identity(len(contents))):
        raise ArgumentError(
            f"the bins of data set '{data_set['name']}' are correlated, which is not supported"
        )
    errors = uncertainty.get("sigma", data_set.get("errors"))
    if errors is None:
        return Histogram(contents.reshape(shape), edges)
    variances = read_numbers(errors, len(contents), f"the errors of '{data_set.get('name')}'") ** 2
    is_poisson = np.allclose(variances, contents, rtol=1e-12, atol=0)
    return Histogram(
        contents.reshape(shape), edges, None if is_poisson else variances.reshape(shape)
    )


def read_events(data_set: Any) -> tuple[dict[str, NDArray[Any]], NDArray[np.float64] | None]:
    """Return the columns of an unbinned or a point data set, and its weights unless all are 1."""
    name, axes = data_set["name"], data_set["axes"]
    if data_set["type"] not in ("unbinned", "point"):
        raise ArgumentError(f"data set '{name}' has the unknown type {data_set['type']}")
    entries = [[data_set["value"]]] if data_set["type"] == "point" else data_set["entries"]
    if lengths := set(map(len, entries)) - {len(axes)}:
        raise ArgumentError(
            f"data set '{name}' has {len(axes)} axes, but an entry with {min(lengths)} values"
        )
    columns: dict[str, NDArray[Any]] = {}
    for index, axis in enumerate(axes):
        column = [entry[index] for entry in entries]
        description = f"column '{axis['name']}' of data set '{name}'"
        columns[axis["name"]] = (
            np.array(column, str)
            if "categories" in axis
            else read_numbers(column, len(entries), description)
        )
    if data_set.get("weights") is None:
        return columns, None
    weights = read_numbers(data_set["weights"], len(entries), f"'weights' of data set '{name}'")
    return columns, None if (weights == 1).all() else weights
