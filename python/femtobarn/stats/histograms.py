"""The `Histogram` class, and conversion from histograms of the UHI protocol."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import Interval, require_host_array, require_named_items
from femtobarn.stats.data import Categories, encode_labels

_MAX_CATEGORY_SPAN = 10_000
_MAX_UNNAMED_AXES = 7  # every permutation of them is tried


class Histogram:
    """Bin contents on a rectangular grid, as the data of a binned fit or as a template.

    Args:
        counts: The number of events, or the sum of weights, in each bin: an array with one
            dimension for each observable.
        edges: The ascending bin edges by observable name, in that observable's unit, in the order
            of the dimensions.
        variances: The sum of squared weights in each bin, for weighted events.

    Attributes:
        counts: A float64 copy of the argument.
        edges: A float64 copy of the argument.
        variances: A float64 copy of the argument, or None.
    """

    def __init__(
        self, counts: ArrayLike, edges: Mapping[str, ArrayLike], variances: ArrayLike | None = None
    ) -> None:
        self.edges = {
            name: require_host_array(axis, f"the edges of '{name}'").copy()
            for name, axis in require_named_items(edges, "edges")
        }
        shape = tuple(len(axis) - 1 for axis in self.edges.values())
        self.counts = require_host_array(counts, "counts", shape).copy()
        self.variances = (
            None if variances is None else require_host_array(variances, "variances", shape).copy()
        )

    def _to_native(self) -> _native.Histogram:
        axes = [(name, axis.tolist()) for name, axis in self.edges.items()]
        variances = np.empty(0) if self.variances is None else self.variances
        return _native.Histogram(axes, self.counts, variances)


def is_histogram(data: Any) -> bool:
    """Return whether `data` is a `Histogram`, or follows the UHI protocol."""
    return isinstance(data, Histogram) or (
        callable(getattr(data, "variances", None))
        and callable(getattr(data, "values", None))
        and hasattr(data, "axes")
    )


def get_axis_names(histogram: Any) -> list[str]:
    """Return the name of each axis: an empty one if it has none, or only ROOT's default."""
    if isinstance(histogram, Histogram):
        return list(histogram.edges)
    names = [getattr(axis, "name", "") or "" for axis in histogram.axes]
    return ["" if name in ("xaxis", "yaxis", "zaxis") else name for name in names]


def match_axes(histogram: Any, ranges: Mapping[str, Interval]) -> list[str]:
    """Return the observable of each axis, given those of a model with their ranges.

    Unnamed axes take the remaining observables in order, provided that more range ends coincide
    with bin edges in that order than in any other.
    """
    names = get_axis_names(histogram)
    unnamed = [i for i, name in enumerate(names) if not name]
    if not unnamed:
        return names
    unmatched = [name for name in ranges if name not in names]

    def count_ends_on_edges(order: Sequence[str]) -> int:
        return sum(
            int(np.isclose(list(histogram.axes[i]), end).any())
            for i, name in zip(unnamed, order, strict=True)
            for end in ranges[name]
            if not histogram.axes[i].traits.discrete
        )

    scores = map(count_ends_on_edges, itertools.permutations(unmatched))
    if (
        len(unmatched) != len(unnamed)
        or len(unmatched) > _MAX_UNNAMED_AXES
        or next(scores) <= max(scores, default=-1)
    ):
        raise ArgumentError(
            f"cannot match the histogram's {len(unnamed)} unnamed axes to "
            f"{', '.join(map(repr, unmatched)) or 'no observable'}; name them, "
            "or give stats.Histogram(counts, {name: edges, ...})"
        )
    return [name or unmatched.pop(0) for name in names]


def _read_contents(histogram: Any, label_axes: Sequence[int]) -> NDArray[np.float64]:
    """Return the values and the variances of a UHI histogram, stacked along a first dimension.

    The axes with the indices `label_axes` keep their overflow bin, which holds unlisted labels.
    """
    if not any(getattr(histogram.axes[k].traits, "overflow", False) for k in label_axes):
        return np.array([histogram.values(), histogram.variances()], float)
    bins = [
        slice(None)
        if k in label_axes
        else slice(first := int(axis.traits.underflow), first + len(axis))
        for k, axis in enumerate(histogram.axes)
    ]
    return np.array([histogram.values(flow=True), histogram.variances(flow=True)], float)[:, *bins]


def as_histogram(
    histogram: Any,
    names: Sequence[str],
    categories: Categories,
    unknown_labels: dict[str, set[str]] | None = None,
) -> Histogram:
    """Return a copy as a `Histogram`. A UHI histogram loses its flow bins, and gets axis `names`.

    `unknown_labels` receives, by axis, the labels of filled bins that `categories` lacks.
    """
    if isinstance(histogram, Histogram):
        return Histogram(
            histogram.counts, histogram.edges, histogram.variances
        )  # a copy, since the user may modify the original
    if getattr(histogram, "kind", "COUNT") != "COUNT":
        raise ArgumentError("the histogram holds means, like a profile; a fit needs counts")
    if histogram.variances() is None:
        raise ArgumentError(
            "the histogram was weighted or scaled and has no variances; give it Weight storage"
        )
    label_axes = [
        k
        for k, name in enumerate(names)
        if name in categories and histogram.axes[k].traits.discrete
    ]
    contents = _read_contents(histogram, label_axes)
    edges = {}
    for dimension, (name, axis) in enumerate(zip(names, histogram.axes, strict=True), 1):
        bins = np.array(list(axis))
        if not axis.traits.discrete:
            edges[name] = np.r_[bins[:, 0], bins[-1, 1]]
            continue
        rows = np.moveaxis(contents, dimension, 0)
        if name in categories:
            labels = np.array([*map(str, bins), "(the axis's overflow bin)"][: len(rows)], str)
            bins = encode_labels(labels, categories[name], f"the axis '{name}'")
            is_unknown = (bins < 0) & rows.any(axis=tuple(range(1, rows.ndim)))
            if unknown_labels is not None:
                unknown_labels.setdefault(name, set()).update(labels[is_unknown].tolist())
        if bins.dtype.kind not in "biu":
            raise ArgumentError(f"the axis '{name}' has labels, but the model has none for it")
        # Each integer from the lowest to the highest label gets a bin that is centred on it. A
        # named category that the axis lacks has no events.
        numbers = [*bins.tolist(), *range(len(categories.get(name, ())))]
        lowest, highest = int(min(numbers, default=0)), int(max(numbers, default=0))
        if highest - lowest > max(_MAX_CATEGORY_SPAN, len(numbers)):
            raise ArgumentError(f"the categories of '{name}' span more than {_MAX_CATEGORY_SPAN}")
        edges[name] = np.arange(lowest, highest + 2) - 0.5
        dense_contents = np.zeros((highest - lowest + 1, *rows.shape[1:]))
        np.add.at(dense_contents, bins - lowest, rows)
        contents = np.moveaxis(dense_contents, 0, dimension)
    counts, variances = contents
    return Histogram(counts, edges, None if np.array_equal(counts, variances) else variances)


def as_template(simulated: Any, data: Any, names: Sequence[str]) -> Histogram:
    """Return a template whose axes are those of `data`, which have `names`, by position."""
    if not is_histogram(simulated):
        raise ArgumentError(f"a template must be a histogram, not {type(simulated).__name__}")
    template_names, data_names = get_axis_names(simulated), get_axis_names(data)
    if len(template_names) != len(data_names) or any(
        a and a != b and a in data_names for a, b in zip(template_names, data_names, strict=True)
    ):
        raise ArgumentError(
            f"a template has the axes {template_names}, but the data have {data_names}"
        )
    return as_histogram(simulated, names, {})
