"""The built-in shapes (PDFs).

Each docstring gives the density up to its normalisation. An argument of type `Value` may be a
number, a parameter, or a formula of parameters and observables.
"""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from femtobarn.stats.expression import Observable, Value
from femtobarn.stats.shape import Shape


class Gaussian(Shape):
    """The normal distribution: exp(-t^2 / 2), with t = (x - mean) / sigma.

    Args:
        x: The observable.
        mean: The position of the peak, in the unit of `x`.
        sigma: The standard deviation, in the unit of `x`; positive.
    """

    def __init__(self, x: Observable, mean: Value, sigma: Value) -> None:
        super().__init__("Gaussian", x=x, mean=mean, sigma=sigma)


class BifurcatedGaussian(Shape):
    """A Gaussian with a different width on each side of its peak.

    Args:
        x: The observable.
        mean: The position of the peak, in the unit of `x`.
        sigma_left: The width below the peak, in the unit of `x`; positive.
        sigma_right: The width above the peak, in the unit of `x`; positive.
    """

    def __init__(self, x: Observable, mean: Value, sigma_left: Value, sigma_right: Value) -> None:
        super().__init__(
            "BifurcatedGaussian", x=x, mean=mean, sigma_left=sigma_left, sigma_right=sigma_right
        )


class CorrelatedGaussian(Shape):
    """The bivariate normal distribution.

    Args:
        x: The first observable.
        y: The second observable.
        mean_x: The mean of `x`, in its unit.
        mean_y: The mean of `y`, in its unit.
        sigma_x: The standard deviation of `x`, in its unit; positive.
        sigma_y: The standard deviation of `y`, in its unit; positive.
        rho: The correlation coefficient, strictly between -1 and 1.
    """

    def __init__(
        self,
        x: Observable,
        y: Observable,
        mean_x: Value,
        mean_y: Value,
        sigma_x: Value,
        sigma_y: Value,
        rho: Value,
    ) -> None:
        super().__init__(
            "CorrelatedGaussian",
            x=x,
            y=y,
            mean_x=mean_x,
            mean_y=mean_y,
            sigma_x=sigma_x,
            sigma_y=sigma_y,
            rho=rho,
        )


class CrystalBall(Shape):
    """A Gaussian core with a power-law tail on one side.

    The tail begins at t = -alpha, where t = (x - mean) / sigma.

    Args:
        x: The observable.
        mean: The position of the peak, in the unit of `x`.
        sigma: The standard deviation of the core, in the unit of `x`; positive.
        alpha: The start of the tail, in units of `sigma`; not 0. The tail is on the left if it is
            positive, and on the right if it is negative.
        n: The exponent of the power law; positive.
    """

    def __init__(self, x: Observable, mean: Value, sigma: Value, alpha: Value, n: Value) -> None:
        super().__init__("CrystalBall", x=x, mean=mean, sigma=sigma, alpha=alpha, n=n)


class DoubleCrystalBall(Shape):
    """A Gaussian core with a power-law tail on each side.

    Args:
        x: The observable.
        mean: The position of the peak, in the unit of `x`.
        sigma: The standard deviation of the core, in the unit of `x`; positive.
        alpha_left: The start of the left tail, in units of `sigma`; positive.
        n_left: The exponent of the left tail; positive.
        alpha_right: The start of the right tail, in units of `sigma`; positive.
        n_right: The exponent of the right tail; positive.
    """

    def __init__(
        self,
        x: Observable,
        mean: Value,
        sigma: Value,
        alpha_left: Value,
        n_left: Value,
        alpha_right: Value,
        n_right: Value,
    ) -> None:
        super().__init__(
            "DoubleCrystalBall",
            x=x,
            mean=mean,
            sigma=sigma,
            alpha_left=alpha_left,
            n_left=n_left,
            alpha_right=alpha_right,
            n_right=n_right,
        )


class JohnsonSU(Shape):
    """Johnson's SU distribution, for which gamma + delta asinh(t) is normally distributed.

    The density is exp(-(gamma + delta asinh t)^2 / 2) / sqrt(1 + t^2), with t = (x - mean) / sigma.

    Args:
        x: The observable.
        mean: The location, in the unit of `x`.
        sigma: The scale, in the unit of `x`; positive.
        gamma: The skewness parameter; dimensionless.
        delta: The tail parameter; positive. Smaller values give heavier tails.
    """

    def __init__(
        self, x: Observable, mean: Value, sigma: Value, gamma: Value, delta: Value
    ) -> None:
        super().__init__("JohnsonSU", x=x, mean=mean, sigma=sigma, gamma=gamma, delta=delta)


class Novosibirsk(Shape):
    """A skewed peak: exp(-ln^2(1 - tail t) / (2 w^2)).

    Here t = (x - mean) / sigma, w = asinh(tail c) / c and c = sqrt(ln 4).

    Args:
        x: The observable.
        mean: The position of the peak, in the unit of `x`.
        sigma: The standard deviation of a Gaussian of equal full width at half maximum, in the unit
            of `x`; positive.
        tail: The asymmetry; dimensionless. The tail is on the left if it is positive.
    """

    def __init__(self, x: Observable, mean: Value, sigma: Value, tail: Value) -> None:
        super().__init__("Novosibirsk", x=x, mean=mean, sigma=sigma, tail=tail)


class StudentT(Shape):
    """Student's t distribution: (1 + t^2 / nu)^(-(nu + 1) / 2), with t = (x - mean) / sigma.

    Args:
        x: The observable.
        mean: The position of the peak, in the unit of `x`.
        sigma: The scale, in the unit of `x`; positive.
        nu: The number of degrees of freedom; positive.
    """

    def __init__(self, x: Observable, mean: Value, sigma: Value, nu: Value) -> None:
        super().__init__("StudentT", x=x, mean=mean, sigma=sigma, nu=nu)


class Landau(Shape):
    """The Landau distribution of t = (x - location) / scale, which peaks at t = -0.22278.

    Args:
        x: The observable.
        location: The location, in the unit of `x`.
        scale: The scale, in the unit of `x`; positive.
    """

    def __init__(self, x: Observable, location: Value, scale: Value) -> None:
        super().__init__("Landau", x=x, location=location, scale=scale)


class BreitWigner(Shape):
    """The non-relativistic Breit-Wigner (Cauchy) distribution: 1 / ((x - mean)^2 + width^2 / 4).

    Args:
        x: The observable.
        mean: The position of the peak, in the unit of `x`.
        width: The full width at half maximum, in the unit of `x`; positive.
    """

    def __init__(self, x: Observable, mean: Value, width: Value) -> None:
        super().__init__("BreitWigner", x=x, mean=mean, width=width)


class RelativisticBreitWigner(Shape):
    """A relativistic resonance of constant width: 1 / ((x^2 - mass^2)^2 + mass^2 width^2).

    Args:
        x: The observable.
        mass: The pole mass, in the unit of `x`; positive.
        width: The full width at half maximum, in the unit of `x`; positive.
    """

    def __init__(self, x: Observable, mass: Value, width: Value) -> None:
        super().__init__("RelativisticBreitWigner", x=x, mass=mass, width=width)


class TwoBodyBreitWigner(Shape):
    """A relativistic resonance with a mass-dependent width, which decays to two particles.

    The density is x G / ((x^2 - mass^2)^2 + mass^2 G^2) above m1 + m2, and 0 below. Here G = width
    (q / q0)^(2 spin + 1) mass / x, q is the momentum of the decay products, and q0 is its value at
    the pole.

    Args:
        x: The observable.
        mass: The pole mass, in the unit of `x`; greater than m1 + m2.
        width: The width at the pole, in the unit of `x`; positive.
        m1: The mass of the first decay product, in the unit of `x`.
        m2: The mass of the second decay product, in the unit of `x`.
        spin: The orbital angular momentum of the decay, from 0 to 8.
    """

    def __init__(
        self, x: Observable, mass: Value, width: Value, m1: float, m2: float, spin: int = 0
    ) -> None:
        super().__init__("TwoBodyBreitWigner", x=x, mass=mass, width=width, m1=m1, m2=m2, spin=spin)


class Voigtian(Shape):
    """A Breit-Wigner distribution convolved with a Gaussian.

    Args:
        x: The observable.
        mean: The position of the peak, in the unit of `x`.
        width: The full width at half maximum of the Breit-Wigner, in the unit of `x`; positive.
        sigma: The standard deviation of the Gaussian, in the unit of `x`; positive.
    """

    def __init__(self, x: Observable, mean: Value, width: Value, sigma: Value) -> None:
        super().__init__("Voigtian", x=x, mean=mean, width=width, sigma=sigma)


class Exponential(Shape):
    """An exponential: exp(slope x).

    Args:
        x: The observable.
        slope: The slope, per unit of `x`. It is negative for a falling distribution.
    """

    def __init__(self, x: Observable, slope: Value) -> None:
        super().__init__("Exponential", x=x, slope=slope)


class ExponentialPolynomial(Shape):
    """The exponential of a polynomial: exp(c1 x + c2 x^2 + ...).

    Args:
        x: The observable.
        coefficients: 1 to 256 coefficients, from c1. The unit of ck is that of x^-k.
    """

    def __init__(self, x: Observable, coefficients: Sequence[Value]) -> None:
        super().__init__("ExponentialPolynomial", x=x, coefficients=coefficients)


class Polynomial(Shape):
    """A power series: c0 + c1 x + c2 x^2 + ...

    Args:
        x: The observable.
        coefficients: 1 to 256 coefficients, from c0. The unit of ck is that of x^-k. One must be
            constant, since the normalisation removes a common factor.
    """

    def __init__(self, x: Observable, coefficients: Sequence[Value]) -> None:
        super().__init__("Polynomial", x=x, coefficients=coefficients)


class Chebyshev(Shape):
    """A Chebyshev series: 1 + c1 T1(u) + c2 T2(u) + ...

    The variable u runs from -1 to 1 over the range of `x`.

    Args:
        x: The observable.
        coefficients: Up to 255 dimensionless coefficients, from c1.
    """

    def __init__(self, x: Observable, coefficients: Sequence[Value]) -> None:
        super().__init__("Chebyshev", x=x, coefficients=coefficients)


class Legendre(Shape):
    """A Legendre series: 1 + c1 P1(u) + c2 P2(u) + ...

    The variable u runs from -1 to 1 over the range of `x`.

    Args:
        x: The observable.
        coefficients: Up to 255 dimensionless coefficients, from c1.
    """

    def __init__(self, x: Observable, coefficients: Sequence[Value]) -> None:
        super().__init__("Legendre", x=x, coefficients=coefficients)


class Bernstein(Shape):
    """A linear combination of the Bernstein basis polynomials on the range of `x`.

    Args:
        x: The observable.
        coefficients: 1 to 256 dimensionless coefficients, one more than the degree. One must be
            constant, since the normalisation removes a common factor.
    """

    def __init__(self, x: Observable, coefficients: Sequence[Value]) -> None:
        super().__init__("Bernstein", x=x, coefficients=coefficients)


class Gamma(Shape):
    """The gamma distribution: t^(shape - 1) exp(-t) for t > 0, with t = (x - location) / scale.

    Args:
        x: The observable.
        shape: The dimensionless shape parameter; positive.
        scale: The scale, in the unit of `x`; positive.
        location: The lower end of the support, in the unit of `x`.
    """

    def __init__(self, x: Observable, shape: Value, scale: Value, location: Value = 0) -> None:
        super().__init__("Gamma", x=x, shape=shape, scale=scale, location=location)


class LogNormal(Shape):
    """The log-normal distribution: exp(-(ln x - mu)^2 / (2 sigma^2)) / x.

    Args:
        x: The observable.
        mu: The mean of ln x.
        sigma: The standard deviation of ln x; positive.
    """

    def __init__(self, x: Observable, mu: Value, sigma: Value) -> None:
        super().__init__("LogNormal", x=x, mu=mu, sigma=sigma)


class Uniform(Shape):
    """A constant density, over the whole range or between two edges.

    Args:
        x: The observable.
        lower: The lower edge, in the unit of `x`. The default is the lower end of the range.
        upper: The upper edge, in the unit of `x`. The default is the upper end of the range.
    """

    def __init__(
        self, x: Observable, lower: Value | None = None, upper: Value | None = None
    ) -> None:
        super().__init__("Uniform", x=x, lower=lower, upper=upper)


class Step(Shape):
    """A step function: 0 below `edge`, and 1 from there on.

    Args:
        x: The observable.
        edge: The position of the step, in the unit of `x`.
    """

    def __init__(self, x: Observable, edge: Value) -> None:
        super().__init__("Step", x=x, edge=edge)


class Argus(Shape):
    """The ARGUS distribution: x u^power exp(c u) below m0, with u = 1 - (x / m0)^2.

    Args:
        x: The observable.
        m0: The kinematic end point, in the unit of `x`; positive.
        c: The dimensionless slope.
        power: The exponent; greater than -1.
    """

    def __init__(self, x: Observable, m0: Value, c: Value, power: Value = 0.5) -> None:
        super().__init__("Argus", x=x, m0=m0, c=c, power=power)


class DstD0Background(Shape):
    """The background in the mass difference of D* and D0.

    The density is (1 - exp(-(x - threshold) / c)) (x / threshold)^a + b (x / threshold - 1) where x
    is above the threshold and this is positive, and 0 elsewhere.

    Args:
        x: The observable.
        threshold: The kinematic threshold, in the unit of `x`; positive.
        c: The scale of the rise, in the unit of `x`; positive.
        a: The exponent of the power law.
        b: The dimensionless coefficient of the linear term.
    """

    def __init__(self, x: Observable, threshold: Value, c: Value, a: Value, b: Value) -> None:
        super().__init__("DstD0Background", x=x, threshold=threshold, c=c, a=a, b=b)


class TriggerThreshold(Shape):
    """A turn-on curve that rises from `floor` to 1 as a quarter period of a sine.

    The value is floor + (1 - floor) sin(pi / 2 (x - threshold) / width) between threshold and
    threshold + width, and constant on both sides.

    Args:
        x: The observable.
        threshold: The start of the rise, in the unit of `x`.
        width: The length of the rise, in the unit of `x`; not 0. With a negative width the curve
            falls.
        floor: The efficiency before the threshold.
    """

    def __init__(self, x: Observable, threshold: Value, width: Value, floor: Value = 0) -> None:
        super().__init__("TriggerThreshold", x=x, threshold=threshold, width=width, floor=floor)


class ExponentialGaussian(Shape):
    """An exponential decay, exp(-rate x) for x > 0, convolved with a Gaussian.

    Args:
        x: The observable.
        mean: The mean of the Gaussian, in the unit of `x`.
        sigma: The standard deviation of the Gaussian, in the unit of `x`; positive.
        rate: The decay rate, per unit of `x`; positive.
    """

    def __init__(self, x: Observable, mean: Value, sigma: Value, rate: Value) -> None:
        super().__init__("ExponentialGaussian", x=x, mean=mean, sigma=sigma, rate=rate)


class Decay(Shape):
    """An exponential decay, exp(-t / lifetime) for t > 0, convolved with a sum of Gaussians.

    Args:
        t: The observable: the measured decay time.
        lifetime: The mean lifetime, in the unit of `t`; positive.
        sigmas: The standard deviation of each Gaussian, in the unit of `t`; positive.
        fractions: The fraction of each Gaussian but the last, before the restriction to the range.
        means: One mean for all Gaussians or one for each, in the unit of `t`. The default is 0.
    """

    def __init__(
        self,
        t: Observable,
        lifetime: Value,
        sigmas: Sequence[Value],
        fractions: Sequence[Value] = (),
        means: Sequence[Value] = (),
    ) -> None:
        super().__init__(
            "Decay", t=t, lifetime=lifetime, sigmas=sigmas, fractions=fractions, means=means
        )


class HistogramShape(Shape):
    """A histogram as a density: the content of each bin divided by its width.

    For an acceptance or an efficiency, use `piecewise` instead.

    Args:
        x: The observable.
        edges: The ascending bin edges, in the unit of `x`; one more than the contents.
        contents: The non-negative content of each bin, in any unit. At most 1000 may contain
            observables.
    """

    def __init__(self, x: Observable, edges: ArrayLike, contents: Sequence[Value]) -> None:
        super().__init__("HistogramShape", x=x, edges=edges, contents=contents)


class InterpolatedHistogram(Shape):
    """A histogram as a density that is linear between the bin centres.

    The density is constant between the outermost centres and the outermost edges.

    Args:
        x: The observable.
        edges: The ascending bin edges, in the unit of `x`; one more than the contents.
        contents: The non-negative content of each bin, in any unit. At most 1000 may contain
            observables.
    """

    def __init__(self, x: Observable, edges: ArrayLike, contents: Sequence[Value]) -> None:
        super().__init__("InterpolatedHistogram", x=x, edges=edges, contents=contents)


class SmoothedHistogram(Shape):
    """An interpolated histogram whose heights are mixed with those of the adjacent bins.

    Args:
        x: The observable.
        edges: The ascending bin edges, in the unit of `x`; one more than the contents.
        contents: The non-negative content of each bin, in any unit.
        smoothing: The weight of the mean of the two adjacent heights, from 0 to 1.
    """

    def __init__(
        self, x: Observable, edges: ArrayLike, contents: ArrayLike, smoothing: Value
    ) -> None:
        super().__init__(
            "SmoothedHistogram", x=x, edges=edges, contents=contents, smoothing=smoothing
        )


class KernelEstimate(Shape):
    """A kernel density estimate (KDE): a sum of Gaussians at the points of a sample.

    Args:
        x: The observable.
        sample: The points, in the unit of `x`. Those outside the range are ignored.
        bandwidth: The standard deviation of each Gaussian, in the unit of `x`; at least 0.001 of
            the range. 0 selects Silverman's rule.
        mirror: Whether to reflect the sample at the ends of the range, which removes the boundary
            bias.
        weights: The weight of each point. Weights may be negative if their sum is positive; the
            density is 0 where the sum of the Gaussians is negative.
        adaptive: Whether each Gaussian's width is inversely proportional to the square root of the
            density at its point. `bandwidth` is then the geometric mean of the widths.
    """

    def __init__(
        self,
        x: Observable,
        sample: ArrayLike,
        bandwidth: float = 0,
        *,
        mirror: bool = True,
        weights: ArrayLike | None = None,
        adaptive: bool = False,
    ) -> None:
        super().__init__(
            "KernelEstimate",
            x=x,
            sample=sample,
            bandwidth=bandwidth,
            mirror=mirror,
            weights=weights,
            adaptive=None if adaptive is False else adaptive,
        )
