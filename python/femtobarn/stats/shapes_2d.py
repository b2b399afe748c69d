"""Shapes of two observables that are made from data."""

import numpy as np
from numpy.typing import ArrayLike

from femtobarn._arrays import as_array
from femtobarn.stats.arguments import require_float_list
from femtobarn.stats.expression import Observable
from femtobarn.stats.shape import Shape


class HistogramShape2D(Shape):
    """A two-dimensional histogram as a density: the content of each bin divided by its area.

    For an acceptance or an efficiency, use `piecewise` instead.

    Args:
        x: The first observable.
        y: The second observable.
        x_edges: The ascending bin edges, in the unit of `x`.
        y_edges: The ascending bin edges, in the unit of `y`.
        contents: The non-negative contents, with the shape (bins in x, bins in y) or flattened.
        interpolate: Whether the density is bilinear between the bin centres.
    """

    def __init__(
        self,
        x: Observable,
        y: Observable,
        x_edges: ArrayLike,
        y_edges: ArrayLike,
        contents: ArrayLike,
        interpolate: bool = False,
    ) -> None:
        x_edges = require_float_list(x_edges, "HistogramShape2D's x_edges")
        y_edges = require_float_list(y_edges, "HistogramShape2D's y_edges")
        name = "HistogramShape2D's contents"
        grid = as_array(contents, name, np.float64)
        if grid.ndim != 1:
            grid = as_array(grid, name, np.float64, shape=(len(x_edges) - 1, len(y_edges) - 1))
        super().__init__(
            "HistogramShape2D",
            x=x,
            y=y,
            x_edges=x_edges,
            y_edges=y_edges,
            contents=grid.ravel(),
            interpolate=interpolate,
        )


class KernelEstimate2D(Shape):
    """A two-dimensional kernel density estimate: a sum of Gaussians at the points of a sample.

    Args:
        x: The first observable.
        y: The second observable.
        x_sample: The points' first coordinates. Points outside the ranges are ignored.
        y_sample: The points' second coordinates.
        bandwidth: The standard deviations of each Gaussian, in the units of `x` and `y`; at least
            0.005 of their ranges. 0 selects Scott's rule.
        mirror: Whether to reflect the sample at the ends of the ranges, which removes the boundary
            bias.
        weights: The weight of each point. Weights may be negative if their sum is positive.
    """

    def __init__(
        self,
        x: Observable,
        y: Observable,
        x_sample: ArrayLike,
        y_sample: ArrayLike,
        bandwidth: ArrayLike = (0, 0),
        *,
        mirror: bool = True,
        weights: ArrayLike | None = None,
    ) -> None:
        super().__init__(
            "KernelEstimate2D",
            x=x,
            y=y,
            x_sample=x_sample,
            y_sample=y_sample,
            bandwidth=bandwidth,
            mirror=mirror,
            weights=weights,
        )
