"""Builds the distributions of HS3 that are convolutions."""

import math
from functools import reduce
from operator import add
from typing import Any, NamedTuple

from femtobarn._native import ArgumentError
from femtobarn.stats.combinators import Composition, Convolution, Formula, Sum
from femtobarn.stats.expression import Observable, Value
from femtobarn.stats.functions import exp, where
from femtobarn.stats.hs3.document import Document, get_entry
from femtobarn.stats.hs3.expressions import ExpressionReader, as_expression
from femtobarn.stats.shape import Shape
from femtobarn.stats.shapes import Decay, Gaussian

_SINGLE_SIDED, _DOUBLE_SIDED, _FLIPPED = range(3)
# The defaults of ROOT's RooFFTConvPdf, which a file does not store.
_MIN_FFT_BINS, _FFT_BUFFER_FRACTION = 930, 0.1


class _Resolution(NamedTuple):
    """One Gaussian of a resolution model. A delta function has no `sigma`."""

    fraction: Value
    mean: Value
    sigma: Value | None


def list_fractions(coefficients: list[Value], component_count: int) -> list[Value]:
    """Return the fraction of each component of a mixture that is not extended."""
    total = as_expression(reduce(add, coefficients) if coefficients else 0.0)
    if len(coefficients) == component_count:
        return [coefficient / total for coefficient in coefficients]
    return [*coefficients, 1 - total]


def _list_resolutions(values: ExpressionReader, name: str) -> list[_Resolution]:
    entry = get_entry(values.document.distributions, name, "resolution model")
    if entry["type"] == "truth_model_function":
        return [_Resolution(1.0, 0.0, None)]
    if entry["type"] == "gaussian_dist":
        return [_Resolution(1.0, values.read(entry["mean"]), values.read(entry["sigma"]))]
    if entry["type"] != "mixture_dist":
        raise ArgumentError(f"resolution model '{name}' has the unknown type {entry['type']}")
    fractions = list_fractions(values.read_list(entry["coefficients"]), len(entry["summands"]))
    return [
        resolution._replace(fraction=fraction * resolution.fraction)
        for fraction, summand in zip(fractions, entry["summands"], strict=True)
        for resolution in _list_resolutions(values, summand)
    ]


def build_decay(values: ExpressionReader, entry: Any) -> Shape:
    """Build a `decay_dist`."""
    t: Any = values.read(entry["t"])
    lifetime, decay_type = values.read(entry["tau"]), entry["decayType"]
    if decay_type not in (_SINGLE_SIDED, _DOUBLE_SIDED, _FLIPPED):
        raise ArgumentError(f"decayType of '{entry['name']}' is {decay_type}; expected 0, 1 or 2")
    resolutions = _list_resolutions(values, entry["resolutionModel"])
    sigmas = [resolution.sigma for resolution in resolutions if resolution.sigma is not None]
    if 0 < len(sigmas) < len(resolutions):
        raise ArgumentError(
            f"the resolution of '{entry['name']}' mixes a truth model with Gaussians, "
            "which is not supported"
        )
    fractions = [resolution.fraction for resolution in resolutions[:-1]]
    means = [resolution.mean for resolution in resolutions]
    if sigmas and decay_type == _SINGLE_SIDED:
        return Decay(t, lifetime, sigmas, fractions, means)
    density = exp(-abs(t) / lifetime)
    if decay_type != _DOUBLE_SIDED:
        density = where(t >= 0 if decay_type == _SINGLE_SIDED else t <= 0, density, 0)
    if not sigmas:
        return Formula(t, density)
    gaussians = [Gaussian(t, mean, sigma) for mean, sigma in zip(means, sigmas, strict=True)]
    kernel = Sum(gaussians, fractions=fractions) if fractions else gaussians[0]
    return Convolution(Formula(t, density), kernel, (-math.inf, math.inf))


def _contains_convolution(shape: Shape) -> bool:
    return shape.kind == "Convolution" or any(map(_contains_convolution, shape.children))


def build_cyclic_convolution(document: Document, source: Shape, kernel: Shape) -> Shape:
    """Build an `fft_convolution_dist`: the integral that ROOT's discrete convolution approximates.

    ROOT samples both shapes on the range with a buffer on each side. The result is periodic on that
    interval, and is displaced by the rounding of the kernel's origin to a bin. The observable of
    `kernel` has a range of the same width around 0.
    """
    if _contains_convolution(kernel):  # whose table is not defined beyond its range
        difference = kernel.observables[0]
        bounded = Observable(f"{difference.name} difference", difference.lower, difference.upper)
        return Convolution(source, Composition(bounded, kernel, bounded))
    x = source.observables[0]
    cache_axis, default_axis = (
        document.domain_axes.get(domain, {}).get(x.name, {})
        for domain in ("cache", "default_domain")
    )
    bin_count = cache_axis.get("nbins") or max(default_axis.get("nbins", 0), _MIN_FFT_BINS)
    buffer_bins = int(bin_count * _FFT_BUFFER_FRACTION / 2 + 0.5)
    total_bins = bin_count + 2 * buffer_bins
    buffer_width = buffer_bins * ((x.upper - x.lower) / bin_count)
    lower, upper = x.lower - buffer_width, x.upper + buffer_width
    period, centre = upper - lower, (x.lower + x.upper) / 2
    bin_width = period / total_bins
    # The truncations are ROOT's, in its order of operations.
    if lower <= 0 <= upper:
        origin_bin = int(-lower * (1 / bin_width))
    else:
        origin_bin = int(-(upper if upper < 0 else lower) / bin_width)
    origin_bin += int(total_bins * centre / period)
    difference = Observable(f"{x.name} difference", -period, period)
    position = difference + (lower - centre + (-origin_bin % total_bins + 0.5) * bin_width)
    wrapped = position + period * ((position < -period / 2) - (position > period / 2))
    return Convolution(source, Composition(difference, kernel, wrapped), (lower, upper))
