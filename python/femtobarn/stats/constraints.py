"""Constraints: external measurements that a fit includes in its likelihood."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import (
    require_float,
    require_float_or_list,
    require_host_array,
    require_instance,
    require_list,
)
from femtobarn.stats.expression import Expr, to_native


class Constraint:
    """A Gaussian constraint: an external measurement of parameters or of functions of them.

    The constraint adds half its chi-square to the negative log-likelihood. A sum of likelihoods
    counts each `Constraint` object once.

    Args:
        quantity: A parameter or an expression of parameters, or a list of them.
        mean: The measured value of each quantity, in that quantity's unit.
        sigma: The standard deviation of each of independent measurements, in the same unit.
        covariance: The covariance matrix of correlated measurements, instead of `sigma`.

    Raises:
        ArgumentError: Unless exactly one of `sigma` and `covariance` is given, if the covariance is
            not positive definite, or if a quantity depends on an observable.
    """

    _state: tuple[Any, ...]

    def __init__(
        self,
        quantity: Expr | Sequence[Expr],
        mean: ArrayLike,
        sigma: ArrayLike | None = None,
        *,
        covariance: ArrayLike | None = None,
    ) -> None:
        quantities = (
            [quantity] if isinstance(quantity, Expr) else require_list(quantity, "quantity")
        )
        n = len(quantities)
        if sigma is not None and covariance is None:
            spread = np.array(require_float_or_list(sigma, "sigma", n))
        elif covariance is not None and sigma is None:
            spread = np.array(require_host_array(covariance, "covariance", (n, n)))
        else:
            raise ArgumentError("a Constraint needs either sigma or covariance")
        self.__setstate__((quantities, require_float_or_list(mean, "mean", n), spread))

    def __getstate__(self) -> tuple[Any, ...]:
        return self._state

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._state = state
        self._handle = self._make_native()

    def _make_native(self) -> _native.Constraint:
        quantities, means, spread = self._state
        make = _native.Constraint.make_independent if spread.ndim == 1 else _native.Constraint
        return make([to_native(q) for q in quantities], means, spread.ravel().tolist())

    @property
    def quantities(self) -> list[Expr]:
        """The constrained expressions."""
        return list(self._state[0])

    @property
    def means(self) -> list[float]:
        """The measured values."""
        return list(self._state[1])

    @property
    def covariance(self) -> NDArray[np.float64]:
        """The covariance matrix of a Gaussian constraint."""
        spread: NDArray[np.float64] = self._state[2]
        return np.diag(spread**2) if spread.ndim == 1 else spread.copy()

    def __repr__(self) -> str:
        quantities, means, spread = self._state
        keyword = "sigma" if spread.ndim == 1 else "covariance"
        return f"Constraint({quantities}, {means}, {keyword}={spread.tolist()})"


class PoissonConstraint(Constraint):
    """A Poisson constraint: an event count whose mean is a function of parameters.

    It adds the Poisson negative log-likelihood, relative to its minimum. Toys draw a new count.

    Args:
        quantity: The mean of the count, such as `tau * background` for a control region.
        count: The observed number of events. It need not be whole.

    Raises:
        ArgumentError: If `count` is negative, or if `quantity` depends on an observable.
    """

    def __init__(self, quantity: Expr, count: float) -> None:
        count = require_float(count, "count")
        self.__setstate__(
            ([require_instance(quantity, Expr, "quantity")], [count], np.array([[count]]))
        )

    def _make_native(self) -> _native.Constraint:
        return _native.Constraint.make_poisson(to_native(self.quantity), self.count)

    @property
    def quantity(self) -> Expr:
        """The mean of the count."""
        return self.quantities[0]

    @property
    def count(self) -> float:
        """The observed number of events."""
        return self.means[0]

    def __repr__(self) -> str:
        return f"PoissonConstraint({self.quantity!r}, {self.count})"


class LogNormalConstraint(Constraint):
    """A log-normal constraint: a Gaussian constraint on the logarithm of a positive quantity.

    It adds (ln(quantity / median) / ln(kappa))^2 / 2 to the negative log-likelihood.

    Args:
        quantity: A parameter or an expression of parameters.
        median: The measured value, in the unit of `quantity`.
        kappa: The factor of one standard deviation, such as 1.2 for 20%.

    Raises:
        ArgumentError: Unless `median` is positive and `kappa` is above 1, or if `quantity` depends
            on an observable.
    """

    def __init__(self, quantity: Expr, median: float, kappa: float) -> None:
        quantities = [require_instance(quantity, Expr, "quantity")]
        self.__setstate__(
            (quantities, [require_float(median, "median")], require_float(kappa, "kappa"))
        )

    def _make_native(self) -> _native.Constraint:
        return _native.Constraint.make_log_normal(to_native(self.quantity), self.median, self.kappa)

    @property
    def quantity(self) -> Expr:
        """The constrained expression."""
        return self.quantities[0]

    @property
    def median(self) -> float:
        """The measured value."""
        return self.means[0]

    @property
    def kappa(self) -> float:
        """The factor of one standard deviation."""
        return float(self._state[2])

    @property
    def covariance(self) -> NDArray[np.float64]:
        """The variance of the quantity's logarithm, as a 1 x 1 matrix."""
        return np.array([[np.log(self.kappa) ** 2]])

    def __repr__(self) -> str:
        return f"LogNormalConstraint({self.quantity!r}, {self.median}, {self.kappa})"
