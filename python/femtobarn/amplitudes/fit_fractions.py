"""Fit fractions, interference fractions and CP asymmetries of the waves of an amplitude model."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import (
    Values,
    require_bool,
    require_float_mapping,
    require_instance,
    require_int32,
    require_list,
    require_named_items,
    require_seed,
    require_str,
)
from femtobarn.stats.named_matrix import NamedMatrix
from femtobarn.stats.result import Estimate, Result
from femtobarn.stats.shape import Shape

Groups: TypeAlias = Mapping[str, Sequence[str]]


class PairMatrix(NamedMatrix):
    """An upper triangular matrix in which two names select their element in either order."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return {name: float(self[key, name]) for name in self._indices}
        if isinstance(key, tuple) and all(isinstance(name, str) for name in key):
            key = tuple(sorted(map(self._find_index, key)))
        return super().__getitem__(key)

    def __reduce__(self) -> tuple[Any, ...]:
        constructor, arguments = super().__reduce__()
        return (PairMatrix if constructor is NamedMatrix else constructor), arguments


@dataclass(frozen=True, eq=False, repr=False)
class FitFractions:
    """The fractions of the integrated intensity, without the efficiency and the vetoes.

    They are pure numbers, not percentages. Errors are standard deviations, propagated with exact
    derivatives from the fit's covariance. For a `ChargePair`, the intensities of both charges are
    added.

    Attributes:
        values: The fit fraction of each wave or group, by name.
        errors: Their errors; 0 without a fit.
        covariance: The covariance matrix of the fit fractions, which can be indexed by name.
        interference: The interference fractions above the diagonal of a matrix, which is 0
            elsewhere. `interference["a", "b"]` takes two names in either order. Together with
            `values`, the elements add up to 1.
        interference_errors: Their errors, in the same layout.
        total: The sum of `values`, with its error.
        sample_errors: The further error of each of `values` that is due to Monte Carlo integration.
            It is NaN if it was not requested, or if it needs the data and the result is loaded or
            distributed.
        asymmetries: For a `ChargePair`, (I- - I+) / (I- + I+) of the integrated intensities I of
            each wave. Otherwise empty.
        asymmetry_errors: Their errors.
        total_asymmetry: The same for the whole intensity, or None.
        draws: By name, the fit fraction for each drawn parameter set.
    """

    values: Mapping[str, float]
    errors: Mapping[str, float]
    covariance: NamedMatrix
    interference: PairMatrix
    interference_errors: PairMatrix
    total: Estimate
    sample_errors: Mapping[str, float]
    asymmetries: Mapping[str, float]
    asymmetry_errors: Mapping[str, float]
    total_asymmetry: Estimate | None
    draws: Mapping[str, NDArray[np.float64]]
    _table: str = field(kw_only=True)

    @property
    def names(self) -> list[str]:
        """The names of the waves or groups, in the order of the matrices."""
        return list(self.values)

    def __repr__(self) -> str:
        return self._table

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self._table)}</pre>"


def wrap_fractions(native: _native.FitFractions) -> FitFractions:
    """Return the Python form of native fit fractions."""
    names, asymmetry = native.names, native.total_asymmetry
    shape = (len(names), len(names))

    def order_by_wave(entries: Mapping[str, Any]) -> dict[str, Any]:
        return {name: entries[name] for name in names if name in entries}

    return FitFractions(
        values=order_by_wave(native.values),
        errors=order_by_wave(native.errors),
        covariance=NamedMatrix(np.reshape(native.covariance, shape), names),
        interference=PairMatrix(np.reshape(native.interference, shape), names),
        interference_errors=PairMatrix(np.reshape(native.interference_errors, shape), names),
        total=Estimate(*native.total),
        sample_errors=order_by_wave(native.sample_errors),
        asymmetries=order_by_wave(native.asymmetries),
        asymmetry_errors=order_by_wave(native.asymmetry_errors),
        total_asymmetry=None if asymmetry is None else Estimate(*asymmetry),
        draws={name: np.array(draws) for name, draws in order_by_wave(native.draws).items()},
        _table=native.format_table().rstrip("\n"),
    )


def convert_groups(groups: Groups | None) -> list[tuple[str, list[str]]]:
    """Return the argument `groups` as pairs of a name and the names of its waves."""
    converted = []
    for name, members in require_named_items(groups, "groups"):
        description = f"the group '{name}'"
        waves = [members] if isinstance(members, str) else require_list(members, description)
        converted.append((name, [require_str(wave, f"each of {description}") for wave in waves]))
    return converted


def compute_fit_fractions(
    model: Shape,
    result: Result | Values | None = None,
    groups: Groups | None = None,
    *,
    draw_count: int = 0,
    seed: int | None = None,
    include_sample_errors: bool = True,
) -> FitFractions:
    """Compute the fit fractions, the interference fractions and their errors.

    Args:
        model: An amplitude model, a `ChargePair`, or a shape that contains exactly one of them.
        result: A fit that has the model's free parameters, or exact parameter values by name. By
            default the parameters take their start values.
        groups: By name of a new group, the waves that are summed before they are squared. Other
            waves keep their default groups.
        draw_count: The number of parameter sets to draw from the fit's covariance, within the
            parameters' limits. Their spread describes a fraction near 0 better than its error.
        seed: The seed of the draws. By default each call uses a new one.
        include_sample_errors: Whether to compute `sample_errors`, which for a model with Monte
            Carlo integrals evaluates the likelihood up to 65 times.

    Returns:
        The fractions.

    Raises:
        ArgumentError: If a wave depends on a blinded parameter, or a group names an unknown wave.
    """
    if not (result is None or isinstance(result, Result | Mapping)):
        raise ArgumentError(
            f"result is a {type(result).__name__}; give a Result, or parameter values by name"
        )
    return wrap_fractions(
        _native.compute_fit_fractions(
            require_instance(model, Shape, "model")._handle,
            result._bind_likelihood() if isinstance(result, Result) else None,
            {} if isinstance(result, Result) else require_float_mapping(result),
            convert_groups(groups),
            require_int32(draw_count, "draw_count"),
            require_seed(seed),
            require_bool(include_sample_errors, "include_sample_errors"),
        )
    )
