"""The asymmetry between two samples of a fit, such as two flavour tags, along one observable."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import Ranges, require_instance, require_list, require_str
from femtobarn.stats.combinators import Simultaneous
from femtobarn.stats.derived_likelihood import LikelihoodSum
from femtobarn.stats.likelihood import Likelihood
from femtobarn.stats.projection import (
    ProjectionOptions,
    copy_projection_fields,
    make_transport,
    select_projection,
)
from femtobarn.stats.result import Result
from femtobarn.stats.shape import Shape

Label: TypeAlias = float | str


@dataclass(frozen=True, eq=False)
class Asymmetry:
    """(N+ - N-) / (N+ + N-) for the data and for the fitted model, along one observable.

    Arrays have one entry for each bin unless stated otherwise.

    Attributes:
        observable: The name of the observable.
        edges: The bin edges, in the observable's unit; one more than there are bins.
        is_fitted: Whether the bin took part in the fit.
        values: The asymmetry of the data; NaN unless N+ + N- is positive.
        lower_errors: The length of each error bar below `values`: from Wilson's 68.27% interval,
            or with weights propagated from the sums of their squares.
        upper_errors: The length of each error bar above `values`.
        grid: The points of the curve, in the observable's unit.
        curve: The asymmetry of the model, at each point of `grid`.
        expected: The asymmetry of the model's integrals over each bin.
        curve_errors: The standard deviation of `curve`. Empty without `band=True`.
        pulls: The deviation of `values` from `expected`, in standard deviations.
        is_blinded: Whether a sample's model depends on a blinded parameter. If so, `values`, the
            errors, `curve` and `expected` are empty.
    """

    observable: str
    edges: NDArray[np.float64]
    is_fitted: NDArray[np.bool_]
    values: NDArray[np.float64]
    lower_errors: NDArray[np.float64]
    upper_errors: NDArray[np.float64]
    grid: NDArray[np.float64]
    curve: NDArray[np.float64]
    expected: NDArray[np.float64]
    curve_errors: NDArray[np.float64]
    pulls: NDArray[np.float64]
    is_blinded: bool

    def __repr__(self) -> str:
        state = ", blinded" if self.is_blinded else ""
        return f"<Asymmetry in {len(self.pulls)} bins of {self.observable}{state}>"


def project_asymmetry(
    result: Result,
    tag: str | Sequence[str] | None = None,
    *,
    between: tuple[Label, Label] | None = None,
    observable: str | None = None,
    category: int | str | None = None,
    bins: ArrayLike | None = None,
    ranges: Ranges | None = None,
    band: bool = False,
) -> Asymmetry:
    """Compute the asymmetry between two samples of a fit, each projected as by `project`.

    Args:
        result: The result of an unbinned or binned fit.
        tag: The name of an observable, a conditional observable or a category column, whose sign
            divides the events. Events at which it is 0 are left out. With up to four names, the
            sign of their product divides the events, as for a mixing asymmetry. By default the two
            categories of a `Simultaneous` model are compared, or the two parts of a sum.
        between: The two values of `tag`, or the two categories, that count as + and as -. For
            categories without opposite signs, the default is their order in the model.
        observable: The name of the observable. It may be left out if there is only one other.
        category: The label of one category or part, within which `tag` divides the events.
        bins: The number of bins, or their edges in the observable's unit. By default an unbinned
            fit has half as many as in `project`.
        ranges: The region to project, such as a signal region; see `project`.
        band: Whether to compute `curve_errors`.

    Returns:
        The asymmetries of the data and of the model, and the pulls.

    Raises:
        ArgumentError: If an argument does not suit the fit, or if `result` has no data.
    """
    whole = require_instance(result, Result, "result").likelihood
    tags = [] if tag is None else [tag] if isinstance(tag, str) else require_list(tag, "tag")
    tags = [require_str(name, "tag") for name in tags]
    pair = None if between is None else require_list(between, "between")
    if pair is not None and (len(pair) != 2 or pair[0] == pair[1] or len(tags) > 1):
        raise ArgumentError(f"between is {between!r}; give two different values of one tag")

    def select_sample(label: Any) -> tuple[Likelihood, ProjectionOptions]:
        return select_projection(result, observable, label, bins, ranges, band)

    positive: Sequence[Any]
    negative: Sequence[Any]
    if isinstance(whole, LikelihoodSum) and category is None and not _has_column(whole, tags):
        labels = pair or _order_two_labels([label for label, _ in whole._list_leaves()])
        (likelihood, first), (_, second) = map(select_sample, labels)
        positive, negative = [first], [second]
    else:
        likelihood, options = select_sample(category)
        model = require_instance(likelihood._model, Shape, "the model of an asymmetry")
        if not tags and not isinstance(model, Simultaneous):
            raise ArgumentError(f"tag is missing; give one of {model._column_names}")
        tags = tags or [model.arguments["category"]]
        names = [x.name for x in model.observables if x.name not in tags]
        if options.observable is None and len(names) == 1:
            options = options._replace(observable=names[0])
        if pair is None and len(tags) == 1:
            pair = _choose_tag_values(model, tags[0])
        if pair is None:
            positive, negative = _native.split_by_sign(options, tags)
        else:
            positive, negative = (
                [options._replace(ranges=options.ranges | {tags[0]: [(value, value)]})]
                for value in (_encode_tag_value(model, tags[0], label) for label in pair)
            )
    native = _native.project_asymmetry(
        result._bind_likelihood(), positive, negative, make_transport(result, likelihood)
    )
    return copy_projection_fields(Asymmetry, native)


def _has_column(likelihood: LikelihoodSum, names: Sequence[str]) -> bool:
    """Return whether a part of `likelihood` has one of the columns `names`."""
    models = [part._model for _, part in likelihood._list_leaves()]
    return any(name in getattr(model, "_column_names", ()) for model in models for name in names)


def _order_two_labels(labels: Sequence[Any]) -> list[Any]:
    """Return the positive and the negative one of two `labels`: by their signs, or in order."""
    if len(labels) != 2:
        raise ArgumentError(f"the categories are {list(labels)}; select two with `between=`")
    is_reversed = not any(isinstance(label, str) for label in labels) and labels[0] < 0 < labels[1]
    return list(reversed(labels) if is_reversed else labels)


def _choose_tag_values(model: Shape, tag: str) -> list[Any] | None:
    """Return the two categories of the column `tag`, or None if its sign divides the events."""
    variables = [x for x in model.observables + model.conditions if x.name == tag]
    if not variables or variables[0].lower <= -1 <= 1 <= variables[0].upper:
        return None
    if isinstance(model, Simultaneous) and model.category == tag:
        return _order_two_labels(list(model.shapes))
    if names := model._categories.get(tag):
        return _order_two_labels(names)
    if not variables[0].lower < 0 < variables[0].upper:
        raise ArgumentError(
            f"the tag {tag!r} does not take both signs; give two of its values as `between=`"
        )
    return None


def _encode_tag_value(model: Shape, tag: str, label: Any) -> float:
    """Return the number that stands for `label` in the column `tag`."""
    if not isinstance(label, str):
        return float(label)
    variables = [x for x in model.observables + model.conditions if x.name == tag]
    states = getattr(variables[0], "states", None) if variables else None
    states = states or {name: k for k, name in enumerate(model._categories.get(tag, ()))}
    if label not in states:
        raise ArgumentError(f"between has {label!r}, but {tag!r} has the names {list(states)}")
    return float(states[label])
