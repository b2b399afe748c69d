"""The validated options of likelihoods and fits."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import (
    Ranges,
    Values,
    require_float_mapping,
    require_instance,
    require_int32,
    require_list,
    require_ranges,
    require_str,
)
from femtobarn.stats.constraints import Constraint as Constraint
from femtobarn.stats.data import as_float_column

Statistic: TypeAlias = Literal["poisson", "chi_square"]

DEFAULT_RETRIES: int = _native.default_retries
DEFAULT_MAX_EVALUATIONS: int = _native.default_max_evaluations


class LikelihoodOptions(NamedTuple):
    """The validated options of a likelihood. Unlike their native form, they can be pickled."""

    device: str
    ranges: dict[str, Any]
    constraints: list[Constraint]
    statistic: Statistic
    is_partition: bool = False

    def to_native(
        self,
        weights: Any = None,
        excluded: tuple[int, int] = (0, 0),
        category_names: dict[str, dict[int, str]] | None = None,
    ) -> _native.LikelihoodOptions:
        """Return the native form of the options.

        `excluded` counts the rows that were removed already, by range and by category.
        `category_names` is the result of `format_category_names`.
        """
        return _native.LikelihoodOptions(
            self.device,
            None if weights is None else as_float_column(weights, "weights"),
            self.ranges,
            [constraint._handle for constraint in self.constraints],
            self.statistic == "chi_square",
            self.is_partition,
            *excluded,
            category_names or {},
        )


def validate_likelihood_options(
    device: str,
    ranges: Ranges | None = None,
    constraints: Sequence[Constraint] = (),
    statistic: Statistic = "poisson",
) -> LikelihoodOptions:
    """Validate and copy the user's options for a likelihood."""
    if require_str(statistic, "statistic") not in ("poisson", "chi_square"):
        raise ArgumentError(f"statistic {statistic!r} is unknown; use 'poisson' or 'chi_square'")
    if type(constraints) not in (tuple, list):
        constraints = require_list(constraints, "constraints")
    constraint_list = [require_instance(c, Constraint, "a constraint") for c in constraints]
    return LikelihoodOptions(
        require_str(device, "device"), require_ranges(ranges), constraint_list, statistic
    )


def validate_fit_options(
    start: Values | None, retries: int, max_evaluations: int = DEFAULT_MAX_EVALUATIONS
) -> tuple[dict[str, float], int, int]:
    """Validate the minimiser's options, and return the arguments of the native `FitOptions`."""
    if start is None and retries is DEFAULT_RETRIES and max_evaluations is DEFAULT_MAX_EVALUATIONS:
        return {}, retries, max_evaluations
    return (
        require_float_mapping(start, "start"),
        require_int32(retries, "retries"),
        require_int32(max_evaluations, "max_evaluations"),
    )
