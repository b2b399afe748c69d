"""Asymmetric peaks for invariant masses."""

from femtobarn.stats.expression import Observable, Value
from femtobarn.stats.shape import Shape


class Hypatia(Shape):
    """The two-sided Hypatia distribution: a generalised hyperbolic core with power-law tails.

    With t = (x - mean) / sigma, the core is exp(beta (x - mean)) s^nu K_nu(zeta s), where
    nu = lambda - 1/2, s^2 = 1 + (t / A)^2 and A^2 = zeta K_lambda(zeta) / K_(lambda + 1)(zeta).
    For zeta = 0 it is exp(beta (x - mean)) (1 + t^2)^nu.

    Args:
        x: The observable.
        mean: The location, in the unit of `x`.
        sigma: The scale, in the unit of `x`; positive.
        lambda_: The order of the core; dimensionless. It must be negative if `zeta` is 0.
        zeta: The similarity of the core to a Gaussian; positive, or fixed at 0.
        beta: The asymmetry, in the inverse unit of `x`.
        alpha_left: The start of the left tail, in units of `sigma` from `mean`; positive.
        n_left: The exponent of the left tail; positive.
        alpha_right: The start of the right tail, in units of `sigma` from `mean`; positive.
        n_right: The exponent of the right tail; positive.
    """

    def __init__(
        self,
        x: Observable,
        mean: Value,
        sigma: Value,
        lambda_: Value,
        zeta: Value,
        beta: Value,
        alpha_left: Value,
        n_left: Value,
        alpha_right: Value,
        n_right: Value,
    ) -> None:
        super().__init__(
            "Hypatia",
            x=x,
            mean=mean,
            sigma=sigma,
            lambda_=lambda_,
            zeta=zeta,
            beta=beta,
            alpha_left=alpha_left,
            n_left=n_left,
            alpha_right=alpha_right,
            n_right=n_right,
        )


class Bukin(Shape):
    """Bukin's peak: a log-normal core between the half-maximum points, with Gaussian tails.

    Args:
        x: The observable.
        mean: The position of the peak, in the unit of `x`.
        sigma: The full width at half maximum over 2.3548, in the unit of `x`; positive.
        xi: The asymmetry; dimensionless. The peak is wider on the right if it is positive.
        rho_left: The quadratic coefficient of the left tail's logarithm; dimensionless.
        rho_right: The same for the right tail. A tail rises again if its value is positive.
    """

    def __init__(
        self, x: Observable, mean: Value, sigma: Value, xi: Value, rho_left: Value, rho_right: Value
    ) -> None:
        super().__init__(
            "Bukin", x=x, mean=mean, sigma=sigma, xi=xi, rho_left=rho_left, rho_right=rho_right
        )
