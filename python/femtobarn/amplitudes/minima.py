"""The search for the distinct local minima of an amplitude fit."""

from dataclasses import dataclass, field, fields
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.amplitudes.fit_fractions import FitFractions, wrap_fractions
from femtobarn.stats.arguments import (
    Values,
    require_float_mapping,
    require_instance,
    require_int32,
    require_seed,
)
from femtobarn.stats.likelihood import Fixed, Likelihood
from femtobarn.stats.result import Result, from_native
from femtobarn.stats.shape import Shape


@dataclass(frozen=True, eq=False, repr=False)
class LocalMinimum(Result):
    """The result of a fit at one local minimum.

    Attributes:
        start_count: The number of starts that have ended at this minimum.
        fractions: The fit fractions, without their sample errors. None if a wave is blinded, or if
            the model has several amplitude models that are not one `ChargePair`.
    """

    start_count: int = field(kw_only=True)
    fractions: FitFractions | None = field(kw_only=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_minimum, (super().__reduce__(), self.start_count, self.fractions)

    def __repr__(self) -> str:
        total = (
            ""
            if self.fractions is None
            else f", fractions add up to {self.fractions.total.value:.1%}"
        )
        return f"Minimum of {self.start_count} start(s){total}\n{super().__repr__()}"


def _extend_result(
    result: Result, start_count: int, fractions: FitFractions | None
) -> LocalMinimum:
    attributes = {entry.name: getattr(result, entry.name) for entry in fields(Result)}
    return LocalMinimum(**attributes, start_count=start_count, fractions=fractions)


def _restore_minimum(
    reduced_result: tuple[Any, ...], start_count: int, fractions: FitFractions | None
) -> LocalMinimum:
    constructor, arguments = reduced_result
    return _extend_result(constructor(*arguments), start_count, fractions)


def find_minima(
    model: Shape,
    data: Any,
    start_count: int = 100,
    seed: int | None = None,
    *,
    start: Values | None = None,
    fixed: Fixed | None = None,
    **options: Any,
) -> list[LocalMinimum]:
    """Search the distinct local minima of an amplitude fit, from random coefficients.

    The parameters of the line shapes and of the efficiency are fixed at first, so that all starts
    share the cached integrals. Each distinct minimum is then refitted with all parameters free. The
    result does not depend on the number of threads.

    Args:
        model: A shape that contains at least one amplitude model.
        data: The events, as for `stats.fit`, or a `stats.Likelihood` that has the model.
        start_count: The number of starts. The first is at the initial values.
        seed: The seed of the random starts. By default each call uses a new one.
        start: Initial values by name, which replace those of the parameters.
        fixed: The parameters to fix or to release, as for `stats.fit`.
        **options: The arguments of `stats.Likelihood`, such as `weights`, `ranges`, `constraints`,
            `device` and `client`.

    Returns:
        The results at the distinct minima, in ascending order of the NLL. If no start has
        converged, the one entry is the best attempt, which is not valid.

    Raises:
        ArgumentError: If `model` has no amplitude model, or the data or the options are unusable.
    """
    require_instance(model, Shape, "model")
    arguments = require_int32(start_count, "start_count"), require_seed(seed)
    initial_values = require_float_mapping(start)
    if isinstance(data, Likelihood) and options:
        raise ArgumentError(f"a Likelihood has its options already; give {min(options)} to it")
    likelihood = data if isinstance(data, Likelihood) else Likelihood(model, data, **options)
    if fixed is not None:
        likelihood = likelihood._fix_parameters(fixed, initial_values)
    return [
        _extend_result(
            from_native(result, likelihood),
            count,
            None if fractions is None else wrap_fractions(fractions),
        )
        for result, count, fractions in _native.find_minima(
            model._handle, likelihood._handle, *arguments, initial_values
        )
    ]
