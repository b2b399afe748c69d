"""The decay time of a meson that mixes, and a spline for its acceptance."""

from collections.abc import Sequence
from typing import Literal

from numpy.typing import ArrayLike

from femtobarn.stats.expression import Observable, Value
from femtobarn.stats.shape import Shape


class OscillatingDecay(Shape):
    """A decay with mixing, convolved with Gaussians in closed form, times an acceptance.

    The rate in the true time is exp(-abs(t) / lifetime) times the sum of the four terms below.
    Their coefficients are any formulas without `t`, such as of tags and CP parameters.

    Args:
        t: The observable: the measured decay time.
        lifetime: The inverse of the mean decay width, in the unit of `t`; positive.
        delta_m: The mass difference, in radians per unit of `t`.
        delta_gamma: The width difference, per unit of `t`.
        cosh: The coefficient of cosh(delta_gamma t / 2).
        sinh: The coefficient of sinh(delta_gamma t / 2).
        cos: The coefficient of cos(delta_m t).
        sin: The coefficient of sin(delta_m t).
        sigmas: The standard deviation of each Gaussian of the resolution, in the unit of `t`, such
            as a scale factor times each event's error; positive. Without any, the decay is not
            smeared.
        fractions: The fraction of each Gaussian but the last, before the restriction to the range.
        means: One mean for all Gaussians or one for each, in the unit of `t`. The default is 0.
        acceptance: The efficiency as a function of the measured time: a formula, or a shape in `t`
            such as `BSpline`.
        observables: Further observables over which the shape is normalised, and which it generates:
            tags (each a `Category`) or angles. All others are conditions.
        sides: The signs of the true time: "positive", "negative", or "both" for a difference of two
            decay times.
    """

    def __init__(
        self,
        t: Observable,
        lifetime: Value,
        delta_m: Value = 0.0,
        delta_gamma: Value = 0.0,
        *,
        cosh: Value = 1.0,
        sinh: Value = 0.0,
        cos: Value = 0.0,
        sin: Value = 0.0,
        sigmas: Sequence[Value] = (),
        fractions: Sequence[Value] = (),
        means: Sequence[Value] = (),
        acceptance: Value | Shape = 1.0,
        observables: Sequence[Observable] = (),
        sides: Literal["positive", "negative", "both"] = "positive",
    ) -> None:
        super().__init__(
            "OscillatingDecay",
            t=t,
            lifetime=lifetime,
            delta_m=delta_m,
            delta_gamma=delta_gamma,
            cosh=cosh,
            sinh=sinh,
            cos=cos,
            sin=sin,
            sigmas=sigmas,
            fractions=fractions,
            means=means,
            acceptance=acceptance,
            observables=observables,
            sides=sides,
        )


class BSpline(Shape):
    """A sum of B-splines, such as an acceptance with free coefficients.

    It takes the value of the first coefficient at and below the first knot, and that of the last at
    and above the last knot.

    Args:
        x: The observable.
        knots: From 2 to 200 ascending knots, in the unit of `x`.
        coefficients: As many as the knots, plus `degree` - 1. Their scale is arbitrary, so at least
            one must be fixed in a fit.
        degree: The degree of the polynomials, from 1 to 5.
    """

    def __init__(
        self, x: Observable, knots: ArrayLike, coefficients: Sequence[Value], degree: int = 3
    ) -> None:
        super().__init__("BSpline", x=x, knots=knots, coefficients=coefficients, degree=degree)
