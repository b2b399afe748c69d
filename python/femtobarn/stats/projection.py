"""The projection of a fit onto one observable: the numbers behind its plot."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import (
    Ranges,
    require_bool,
    require_float_list,
    require_instance,
    require_int32,
    require_ranges,
    require_str,
)
from femtobarn.stats.combinators import Simultaneous
from femtobarn.stats.component_labels import label_shape_components, label_templates
from femtobarn.stats.derived_likelihood import LikelihoodSum
from femtobarn.stats.likelihood import Likelihood
from femtobarn.stats.result import Result
from femtobarn.stats.shape import Shape

_Record = TypeVar("_Record")
_PartialProjection: TypeAlias = tuple[str, list[list[list[float]]]]


class ProjectionOptions(NamedTuple):
    """The fields of the native options, in their order."""

    observable: str | None
    category: float | None
    bins: int | None
    part: int | None
    edges: Sequence[float]
    ranges: dict[str, Any]
    band: bool
    has_round_width: bool = False


@dataclass(frozen=True, eq=False)
class ProjectionComponent:
    """One term of a projected model: a shape of a `Sum`, a template, or a category.

    Attributes:
        label: The shape and its yield, such as "Gaussian (n_signal)", or the category.
        curve: Events per unit of the observable, at each point of `Projection.grid`.
        expected: The integral of `curve` over each bin, in events.
    """

    label: str
    curve: NDArray[np.float64]
    expected: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Projection:
    """The binned data and the fitted model along one observable.

    Arrays have one entry for each bin unless stated otherwise.

    Attributes:
        observable: The name of the observable.
        edges: The bin edges, in the observable's unit; one more than there are bins.
        is_fitted: Whether the bin took part in the fit. Other bins lie between the fit's ranges,
            or are empty in all templates. Their counts and errors are 0, and their pulls are NaN.
        reference_width: The median width of the fitted bins, in the observable's unit.
        bin_scales: The factors that scale the contents of unequal bins to `reference_width`.
        is_weighted: Whether `counts` are sums of weights.
        counts: The data, in events.
        lower_errors: The length of each error bar below `counts`: from Garwood's central 68.27%
            interval, or with weights the square root of the sum of their squares.
        upper_errors: The length of each error bar above `counts`.
        grid: The points of the curves, in the observable's unit. Each bin has equally many.
        curve: The model's events per unit of the observable, at each point of `grid`.
        expected: The integral of `curve` over each bin, in events.
        curve_errors: The standard deviation of `curve`, propagated linearly from the covariance of
            the fit. Empty without `band=True`.
        components: The terms that add up to `curve` and `expected`. Empty if any of them depends
            on a blinded parameter.
        pulls: The signed square root of the deviance of `counts` from `expected`, in standard
            deviations.
        is_blinded: Whether the model's total depends on a blinded parameter. If so, `counts`, the
            errors, `curve`, `expected` and `components` are empty.
    """

    observable: str
    edges: NDArray[np.float64]
    is_fitted: NDArray[np.bool_]
    reference_width: float
    bin_scales: NDArray[np.float64]
    is_weighted: bool
    counts: NDArray[np.float64]
    lower_errors: NDArray[np.float64]
    upper_errors: NDArray[np.float64]
    grid: NDArray[np.float64]
    curve: NDArray[np.float64]
    expected: NDArray[np.float64]
    curve_errors: NDArray[np.float64]
    components: tuple[ProjectionComponent, ...]
    pulls: NDArray[np.float64]
    is_blinded: bool

    def __repr__(self) -> str:
        labels = [component.label for component in self.components]
        contents = "blinded" if self.is_blinded else f"with the components {labels}"
        return f"<Projection in {len(self.pulls)} bins of {self.observable}, {contents}>"


def project(
    result: Result,
    *,
    observable: str | None = None,
    category: int | str | None = None,
    bins: ArrayLike | None = None,
    ranges: Ranges | None = None,
    band: bool = False,
) -> Projection:
    """Project a fit onto one observable.

    The other observables are integrated out over the fit's ranges, and the conditional observables
    are averaged over the data. Events on Dask workers stay there.

    Args:
        result: The result of an unbinned, binned or template fit.
        observable: The name of the observable. It may be left out if the model has only one. An
            amplitude model also has variables such as "s23", "m12" and "cos_theta13".
        category: The label of one category of a `Simultaneous` model, or of one of the `parts` of
            a sum of likelihoods. By default, all categories of one data set
            that have the observable are added up, and are the components.
        bins: The approximate number of bins for an unbinned fit, from 1 to 10,000. By default it
            grows with the number of events, from about 20 to 100, and the width is 1, 2, 2.5 or 5
            times a power of 10. Or the edges in the observable's unit, which for a binned fit must
            be among the histogram's. Bins are cut at the ends of the fit's ranges.
        ranges: A region within the fit's ranges, such as a signal region: one or more closed
            intervals by the name of an observable, a conditional observable, a category column or
            a variable of phase space. Only its events and the model's integral over it are
            projected. An end may be infinite.
        band: Whether to compute `curve_errors`.

    Returns:
        The data, the model at the fitted values, and the pulls.

    Raises:
        ArgumentError: If an argument does not suit the fit, or if `result` was loaded from a file
            and so has no data.
    """
    likelihood, options = select_projection(result, observable, category, bins, ranges, band)
    native = _native.project(result._bind_likelihood(), options, make_transport(result, likelihood))
    return wrap_projection(native, likelihood)


def select_projection(
    result: Result,
    observable: str | None,
    category: int | str | None,
    bins: Any,
    ranges: Ranges | None = None,
    band: bool = False,
) -> tuple[Likelihood, ProjectionOptions]:
    """Return the part of the likelihood that the arguments of `project` select, and the options."""
    likelihood = require_instance(result, Result, "result").likelihood
    if likelihood is None:
        raise ArgumentError(
            "result has no likelihood, so it has no data to project; "
            "a loaded result must be fitted again"
        )
    part_index = None
    if isinstance(likelihood, LikelihoodSum):
        part_index, likelihood = likelihood._select_part(category, observable)
        category = None
    has_edges = np.iterable(bins) and not isinstance(bins, str | Iterator)
    if has_edges and len(bins) < 2:
        raise ArgumentError(f"bins has {len(bins)} edges; give at least 2, or the number of bins")
    return likelihood, ProjectionOptions(
        None if observable is None else require_str(observable, "observable"),
        None if category is None else _encode_category(likelihood, category),
        None if bins is None or has_edges else require_int32(bins, "bins"),
        part_index,
        require_float_list(bins, "bins") if has_edges else [],
        require_ranges(ranges),
        require_bool(band, "band"),
    )


def copy_projection_fields(record_type: type[_Record], native: Any, **replacements: Any) -> _Record:
    """Return the dataclass `record_type` with the fields of `native`, whose lists become arrays."""
    dataclass_type: Any = record_type
    names = [entry.name for entry in fields(dataclass_type) if entry.name not in replacements]
    values = {name: getattr(native, name) for name in names}
    arrays = {name: np.array(value) for name, value in values.items() if isinstance(value, list)}
    return record_type(**values | arrays | replacements)


def wrap_projection(native: _native.Projection, likelihood: Likelihood) -> Projection:
    """Return the Python form of a native projection of `likelihood`."""
    components = _wrap_components(likelihood, native.observable, native.components)
    return copy_projection_fields(Projection, native, components=components)


def make_transport(result: Result, part: Likelihood) -> Callable[..., Any] | None:
    """Return the function that projects on Dask workers, or None if `part` is local."""
    if part._partitions is None:
        return None

    def project_on_workers(options: Any, values: Mapping[str, float]) -> list[_PartialProjection]:
        whole, index, likelihood = result.likelihood, ProjectionOptions(*options).part, part
        if isinstance(whole, LikelihoodSum) and index is not None:
            likelihood = whole._list_leaves()[index][1]
        return likelihood._map_partitions(functools.partial(_project_partition, options, values))

    return project_on_workers


def _encode_category(likelihood: Likelihood, category: int | str) -> float:
    """Return the number by which the native model identifies the label `category`."""
    if not isinstance(likelihood._model, Shape):
        raise ArgumentError(f"category is {category!r}, but a template fit has no categories")
    label = category if isinstance(category, str) else require_int32(category, "category")
    for branch in _native.list_branches(likelihood._model._handle):
        if likelihood._resolve_branch(branch)[1][:1] == (label,):
            return branch[0]
    raise ArgumentError(f"the model has no category {category!r}")


def _label_category(likelihood: Likelihood, branch: Sequence[float]) -> str:
    """Return the labels that lead to a channel. A number is preceded by the name of its column."""
    texts = []
    for depth, label in enumerate(likelihood._resolve_branch(branch)[1]):
        shape = likelihood._resolve_branch(branch[:depth])[2]
        is_number = isinstance(shape, Simultaneous) and not isinstance(label, str)
        texts.append(f"{shape.arguments['category']} = {label}" if is_number else str(label))
    return ", ".join(texts)


def _wrap_components(
    likelihood: Likelihood, observable: str, components: Sequence[_native.ProjectionComponent]
) -> tuple[ProjectionComponent, ...]:
    """Return labelled components. Categories are in the order in which the model lists them."""
    ordered = sorted(components, key=lambda item: likelihood._resolve_branch(item.branch)[0])
    if not ordered:
        return ()
    if not isinstance(likelihood._model, Shape):
        labels = label_templates(likelihood._model)
    elif len({tuple(component.branch) for component in ordered}) > 1:
        labels = [_label_category(likelihood, component.branch) for component in ordered]
    else:
        labels = label_shape_components(
            likelihood._resolve_branch(ordered[0].branch)[2], observable
        )
    return tuple(
        ProjectionComponent(label, np.array(component.curve), np.array(component.expected))
        for label, component in zip(labels, ordered, strict=True)
    )


def _project_partition(
    options: Any, values: Mapping[str, float], partition: Likelihood
) -> _PartialProjection:
    return _native.project_partition(partition._handle, options, values)
