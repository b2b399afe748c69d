"""The pulls of nuisance parameters, their impacts, and grouped uncertainties."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, overload

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn._progress import hide_bar_if_callback
from femtobarn.stats.arguments import (
    require_bool,
    require_instance,
    require_list,
    require_named_items,
    require_str,
)
from femtobarn.stats.expression import Parameter
from femtobarn.stats.hypothesis_tests import require_poi
from femtobarn.stats.inference_status import (
    InferenceStatus,
    ProgressCallback,
    copy_native_fields,
    require_progress_callback,
)
from femtobarn.stats.result import Result

ImpactMethod: TypeAlias = Literal["refit", "linear", "auxiliary"]
NamePatterns: TypeAlias = str | Sequence[str]


@dataclass(frozen=True)
class Pull:
    """A fitted parameter beside its constraint. Without one, the last four attributes are NaN.

    Attributes:
        name: The name of the parameter.
        value: The fitted value, in the parameter's unit.
        error: The post-fit standard deviation.
        nominal: The value that the constraint alone prefers.
        prefit_error: The standard deviation of the constraint.
        pull: (value - nominal) / prefit_error; NaN if the parameter is blinded.
        pull_error: error / prefit_error.
    """

    name: str
    value: float
    error: float
    nominal: float
    prefit_error: float
    pull: float
    pull_error: float


@dataclass(frozen=True)
class Impact(Pull):
    """The changes of the POI, in its unit, when one parameter moves from its fitted value.

    A change is NaN if it is not defined or not requested, or if its fit has failed.

    Attributes:
        up: The change for a shift by `error`.
        down: The change for a shift by -`error`.
        prefit_up: The change for a shift by `prefit_error`.
        prefit_down: The change for a shift by -`prefit_error`.
        linear: The impact by the method "linear", whatever the method.
        up_at_limit: Whether the parameter's limit has shortened an upward shift, or the POI's limit
            its effect.
        down_at_limit: The same for the downward shifts.
    """

    up: float
    down: float
    prefit_up: float
    prefit_down: float
    linear: float
    up_at_limit: bool
    down_at_limit: bool


@dataclass(frozen=True, eq=False, repr=False)
class Impacts(InferenceStatus):
    """The impacts on a parameter of interest. See `InferenceStatus` for `valid` and `problem`.

    Index it by a parameter's name or by rank, or iterate over it, to get an `Impact`.

    Attributes:
        poi: The name of the parameter of interest.
        method: The method of the impacts and the uncertainties.
        value: The fitted value of the POI.
        error: Its total standard deviation.
        statistical_error: The error with all constrained parameters fixed. By the method
            "auxiliary", it is what remains of `error` in quadrature beside all impacts.
        systematic_error: What `error` has in quadrature beyond `statistical_error`.
        rows: The impacts, in descending order of the larger of abs(up) and abs(down).
        groups: The uncertainty from each group: what `error` loses in quadrature if the group is
            fixed. By the method "auxiliary" it is the members' sum in quadrature, so that disjoint
            groups add up.
    """

    poi: str
    method: ImpactMethod
    value: float
    error: float
    statistical_error: float
    systematic_error: float
    rows: Sequence[Impact]
    groups: Mapping[str, float]

    @property
    def names(self) -> list[str]:
        """The names of the parameters, in the order of `rows`."""
        return [row.name for row in self.rows]

    @overload
    def __getitem__(self, key: str | int) -> Impact: ...
    @overload
    def __getitem__(self, key: slice) -> Sequence[Impact]: ...
    def __getitem__(self, key: str | int | slice) -> Impact | Sequence[Impact]:
        if isinstance(key, str):
            return dict(zip(self.names, self.rows, strict=True))[key]
        return self.rows[key]

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[Impact]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)


def _require_patterns(patterns: Any, name: str) -> list[str]:
    items = [patterns] if isinstance(patterns, str) else require_list(patterns, name)
    if not items:
        raise ArgumentError(f"{name} is empty; give at least one pattern")
    return [require_str(item, f"a pattern of {name}") for item in items]


def compute_pulls(result: Result, parameters: NamePatterns = "*") -> list[Pull]:
    """Compare the free parameters that have a constraint of their own with those constraints.

    Args:
        result: A fit, which holds the likelihood.
        parameters: Patterns of the names to list; see `compute_impacts`.

    Returns:
        The pulls, in the order of `Result.names`.

    Raises:
        ArgumentError: If a pattern matches no parameter.
    """
    pulls = _native.compute_pulls(
        require_instance(result, Result, "result")._bind_likelihood(),
        _require_patterns(parameters, "parameters"),
    )
    return [copy_native_fields(Pull, pull) for pull in pulls]


@hide_bar_if_callback
def compute_impacts(
    result: Result,
    poi: str | Parameter,
    method: ImpactMethod = "refit",
    *,
    groups: Mapping[str, NamePatterns] | None = None,
    parameters: NamePatterns = "*",
    prefit: bool = True,
    progress: ProgressCallback | None = None,
) -> Impacts:
    """Compute the impact of each other free parameter on a parameter of interest (POI).

    Args:
        result: A fit, which holds the likelihood.
        poi: A free parameter, or its name.
        method: "refit" fixes each parameter one standard deviation from its fitted value and fits
            again. "linear" predicts that from the covariance. "auxiliary" gives the effect of a
            shift of each auxiliary measurement, and those impacts add in quadrature.
        groups: Patterns of parameter names, by the name of a group. In a pattern, `*` matches any
            text and `?` one character. Brackets are literal, unless nothing then matches.
        parameters: Patterns of the parameters whose impacts to compute.
        prefit: Whether to compute the impacts of shifts by the pre-fit errors too.
        progress: A function that receives the fraction of the work that is done. It replaces
            the progress bar.

    Returns:
        The ranked impacts with the pulls, and the uncertainty from each group. Check `valid`.

    Raises:
        ArgumentError: If a pattern matches no parameter, or if a blinded parameter reaches a limit,
            which would reveal its value.
    """
    if require_str(method, "method") not in _native.ImpactMethod.__members__:
        raise ArgumentError(f"method is {method!r}; use 'refit', 'linear' or 'auxiliary'")
    native = _native.compute_impacts(
        require_instance(result, Result, "result")._bind_likelihood(),
        require_poi(poi),
        _native.ImpactMethod[method],
        [
            (name, _require_patterns(patterns, f"the group {name!r}"))
            for name, patterns in require_named_items(groups, "groups")
        ],
        _require_patterns(parameters, "parameters"),
        require_bool(prefit, "prefit"),
        require_progress_callback(progress),
    )
    rows = tuple(copy_native_fields(Impact, row) for row in native.rows)
    return copy_native_fields(Impacts, native, method=method, rows=rows, groups=dict(native.groups))
