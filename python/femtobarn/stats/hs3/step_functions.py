"""Builds ROOT's functions that are constant within the bins of a grid."""

import itertools
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from femtobarn._native import ArgumentError
from femtobarn.stats.expression import Expr, Value, make_flat_piecewise
from femtobarn.stats.hs3.datasets import read_contents, read_edges
from femtobarn.stats.hs3.document import get_entry

if TYPE_CHECKING:
    from femtobarn.stats.hs3.expressions import ExpressionReader

STEP_TYPES = ("step", "histogram", "binvolume", "inverse_binvolume", "binwidth")

Grid = dict[str, NDArray[np.float64]]
"""The edges of each axis, by name."""


def read_grid(stored: Any) -> Grid:
    """Return the axes of a histogram, or of an entry that has one as its `data`."""
    return {axis["name"]: read_edges(axis) for axis in stored.get("data", stored)["axes"]}


def compute_bin_volumes(grid: Grid) -> NDArray[np.float64]:
    """Return the volume of each bin, in row-major order."""
    return np.ravel(reduce(np.multiply.outer, map(np.diff, grid.values())))


def make_step_function(values: "ExpressionReader", grid: Grid, contents: list[Any]) -> Value:
    """Return the function with row-major `contents`. At constant coordinates it is one of them."""
    arguments = values.read_list(grid)
    if any(isinstance(argument, Expr) for argument in arguments):
        return make_flat_piecewise(arguments, [edges.tolist() for edges in grid.values()], contents)
    indicator, _ = np.histogramdd(np.array([arguments], float), list(grid.values()))
    content: Value = contents[indicator.argmax()] if indicator.any() else 0.0
    return content


def build_step_function(values: "ExpressionReader", entry: Any) -> Value:
    """Build a function of one of `STEP_TYPES`."""
    if "histogram" in entry:
        grid = read_grid(get_entry(values.document.functions, entry["histogram"], "function"))
        is_inverse = entry.get("divideByBinWidth", entry["type"] == "inverse_binvolume")
        contents = compute_bin_volumes(grid) ** (-1 if is_inverse else 1)
    elif "parameters" in entry:  # whose first axis varies fastest
        grid = read_grid(entry)
        bin_counts = [len(edges) - 1 for edges in grid.values()]
        contents = np.reshape(np.array(entry["parameters"], object), bin_counts, order="F").ravel()
    else:
        grid, contents = read_grid(entry), read_contents(entry["data"])
    return make_step_function(values, grid, values.read_list(contents.tolist()))


def integrate_step_function(
    values: "ExpressionReader", name: str, ranges: dict[str, tuple[float, float]]
) -> Value:
    """Return the integral of the function `name`, which reads `ranges` only through steps."""
    document = values.document
    cuts = {axis: [np.array(ends)] for axis, ends in ranges.items()}
    for used in sorted(document.find_dependencies(name) & document.functions.keys()):
        entry = document.functions[used]
        if entry["type"] not in STEP_TYPES:
            if not document.get_references(used).isdisjoint(ranges):
                raise ArgumentError(f"the integral of '{used}' is not supported as a yield")
        elif "histogram" not in entry:
            for axis, edges in read_grid(entry).items():
                if axis in ranges:
                    cuts[axis].append(np.clip(edges, *ranges[axis]))
    if name not in document.functions and name in ranges:
        raise ArgumentError(f"the integral of '{name}' is not supported as a yield")
    grid = {axis: np.unique(np.concatenate(parts)) for axis, parts in cuts.items()}
    centres = itertools.product(*(((x[1:] + x[:-1]) / 2).tolist() for x in grid.values()))
    terms = [
        volume * values.bind(dict(zip(grid, centre, strict=True))).read(name)
        for volume, centre in zip(compute_bin_volumes(grid).tolist(), centres, strict=True)
    ]
    integral: Value = reduce(add, terms)
    return integral
