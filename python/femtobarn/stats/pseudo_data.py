"""Pseudo-data for any model: Asimov data, which equal their expectations, and single toys."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from femtobarn._arrays import to_numpy
from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import (
    Ranges,
    Values,
    require_float,
    require_float_mapping,
    require_instance,
    require_integer,
    require_list,
    require_seed,
)
from femtobarn.stats.combinators import CombinedModel
from femtobarn.stats.constrained_model import ConstrainedModel, unwrap_constraints
from femtobarn.stats.constraints import Constraint
from femtobarn.stats.data import read_events
from femtobarn.stats.derived_likelihood import DerivedLikelihood
from femtobarn.stats.histograms import Histogram, as_histogram, get_axis_names, is_histogram
from femtobarn.stats.likelihood import Likelihood, Templates
from femtobarn.stats.options import LikelihoodOptions, validate_likelihood_options
from femtobarn.stats.shape import Shape
from femtobarn.stats.templates import TemplateDataset, TemplateModel

Model: TypeAlias = Shape | TemplateModel | CombinedModel | ConstrainedModel | Templates


@dataclass(frozen=True, eq=False, repr=False)
class AsimovEvents:
    """The Asimov data of a shape: quadrature nodes, each of which stands for some events.

    `fit` and `Likelihood` take them as data. They count the weights as Poisson expectations, so
    the errors have no correction for weights, and they include the constraints.

    Attributes:
        events: A column for each observable and condition, by name, in its unit.
        weights: The expected number of events of each node.
        ranges: The intervals that the nodes cover, where they are not the observables' own.
        constraints: The constraints that were given to `make_asimov`.
        measurements: For each of them, the expectations that replace its measured values. That of
            a log-normal constraint is the logarithm of its median.
    """

    events: Mapping[str, NDArray[Any]]
    weights: NDArray[np.float64]
    ranges: Mapping[str, Any]
    constraints: Sequence[Constraint]
    measurements: Sequence[Sequence[float]]

    def _make_likelihood(self, model: Any, options: LikelihoodOptions) -> Likelihood:
        require_instance(model, Shape, "the model of AsimovEvents")
        # The text identifies a constraint that has been pickled apart from these data.
        moved = set(map(repr, self.constraints))
        options = options._replace(
            ranges={**self.ranges, **options.ranges},
            constraints=[entry for entry in options.constraints if repr(entry) not in moved],
        )
        likelihood = DerivedLikelihood(_make_node_likelihood, model, self, options)
        likelihood._model, likelihood._options = model, options
        return _build_now(likelihood)

    def __repr__(self) -> str:
        return f"<AsimovEvents of {len(self.weights)} nodes in {', '.join(self.events)}>"


def _make_node_likelihood(
    model: Shape, data: AsimovEvents, options: LikelihoodOptions
) -> _native.Likelihood:
    columns, weights = read_events(
        data.events, model._column_names, model._categories, data.weights
    )
    moved = zip(data.constraints, data.measurements, strict=True)
    return _native.make_node_likelihood(
        model._handle,
        columns,
        weights,
        [(constraint._handle, measurements) for constraint, measurements in moved],
        options.to_native(),
    )


def _build_now(likelihood: Likelihood) -> Likelihood:
    """Return `likelihood` with its native object built, which raises for unusable arguments."""
    _ = likelihood._handle
    return likelihood


def _make_native_asimov(likelihood: Likelihood, values: Values) -> _native.Likelihood:
    return _native.make_asimov_likelihood(likelihood._handle, values)


def _generate_native(
    likelihood: Likelihood, values: Values, seed: int, toy: int
) -> _native.Likelihood:
    return _native.generate_likelihood(likelihood._handle, values, seed, toy)


def _replace_data(
    build: Callable[..., _native.Likelihood], original: Likelihood, *arguments: Any
) -> Likelihood:
    """Return the likelihood of the model of `original` whose native object `build` makes."""
    likelihood = DerivedLikelihood(build, original, *arguments)
    likelihood._model, likelihood._options = original._model, original._options
    return _build_now(likelihood)


def refuse_shape_options(**options: Any) -> None:
    """Raise `ArgumentError` if one of `options`, which apply only to shapes, is not None."""
    for name, value in options.items():
        if value is not None:
            raise ArgumentError(
                f"{name} applies only to a shape; a likelihood or a template model determines it, "
                "so omit it"
            )


def _refuse_constrained_model(model: Any) -> None:
    if isinstance(model, ConstrainedModel):
        raise ArgumentError(
            "model is a ConstrainedModel, whose measurements a data set cannot hold; give "
            "Likelihood(model, data), which returns a likelihood of the pseudo-data"
        )


def _make_empty_data(model: Any, name: str) -> Any:
    """Return data without counts for templates, or the nodes of an extended shape."""
    if isinstance(model, ConstrainedModel):
        return _make_empty_data(model.model, name)
    if isinstance(model, TemplateModel):
        channels = model.channels.items()
        return {channel: np.zeros_like(samples[0].counts) for channel, samples in channels}
    if isinstance(model, CombinedModel):
        return {label: _make_empty_data(part, name) for label, part in model.shapes.items()}
    if isinstance(model, Shape):
        return make_asimov(model)
    first = model[0] if isinstance(model, list | tuple) and model else None
    if not (isinstance(first, list | tuple) and first and is_histogram(first[0])):
        raise ArgumentError(
            f"{name} must be a shape, a TemplateModel, a list of (histogram, yield) templates or a "
            f"Likelihood, not {type(model).__name__}"
        )
    names = [axis or f"axis{i}" for i, axis in enumerate(get_axis_names(first[0]))]
    simulated = as_histogram(first[0], names, {})
    return Histogram(np.zeros_like(simulated.counts), simulated.edges)


def as_likelihood(model: Any, name: str) -> Likelihood:
    """Return `model` if it is a likelihood, or else a likelihood of it whose data do not matter."""
    if isinstance(model, Likelihood):
        return model
    return Likelihood(model, _make_empty_data(model, name), device="cpu")


def _extract_histogram(likelihood: Likelihood, original: Likelihood) -> Histogram:
    """Return the data of `likelihood`, which has the templates and the bins of `original`."""
    histogram = original._histogram
    assert histogram is not None
    counts = _native.copy_histogram_counts(likelihood._handle)
    return Histogram(counts.reshape(histogram.counts.shape), histogram.edges)


def _map_categories(
    model: CombinedModel, values: Values, make_data: Callable[[Any, Values], Any]
) -> dict[Any, Any]:
    """Return `make_data(part, its_values)` by category. Shared auxiliary data are equal."""
    data, unused_names = {}, set(values)
    auxiliary: dict[str, float] = {}
    for label, part in model.shapes.items():
        owner = part if isinstance(part, Shape) else as_likelihood(part, "model")
        names = {parameter.name for parameter in owner._handle.parameters}
        unused_names -= names
        entry = make_data(part, {name: values[name] for name in names & set(values)})
        if isinstance(entry, TemplateDataset):
            shared = {name: auxiliary.setdefault(name, x) for name, x in entry.auxiliary.items()}
            entry = TemplateDataset(entry.counts, shared)
        data[label] = entry
    if unused_names:
        raise ArgumentError(f"the model has no parameter '{min(unused_names)}'")
    return data


def make_asimov(
    model: Model | Likelihood,
    values: Values | None = None,
    *,
    n_events: float | None = None,
    conditions: Any = None,
    ranges: Ranges | None = None,
    constraints: Sequence[Constraint] = (),
) -> Any:
    """Make the Asimov data: the data and the auxiliary data that equal their expectations.

    A fit of them returns `values`, with the expected errors.

    Args:
        model: A shape (PDF), a `TemplateModel`, a list of (histogram, yield) templates, or any
            `Likelihood`. A likelihood's data supply what its model does not predict: the bins, the
            conditional observables, and the number of events where there is no yield.
        values: The parameter values by name, such as `Result.values`. Other parameters take their
            initial or fixed values, but a blinded one must be given.
        n_events: The expected number of events of a shape; by default its yield, or else the
            number of rows of `conditions`.
        conditions: A table with a sample of a shape's conditional observables.
        ranges: Intervals by observable name, in its unit, to which a shape's events are restricted.
        constraints: External measurements for a shape, which are moved to their expectations. For
            any other model, give them to a `Likelihood` and pass that.

    Returns:
        Data for `fit(model, data)`: `AsimovEvents` for a shape, a `TemplateDataset` for a
        `TemplateModel`, a `Histogram` for templates, and a dict of those for a `CombinedModel`. For
        a `Likelihood`, a likelihood of the same model, constraints and fixed parameters.

    Raises:
        ArgumentError: If an expectation is negative, or if the likelihood's events are weighted or
            on Dask workers.
    """
    values = require_float_mapping(values)
    if isinstance(model, ConstrainedModel) and isinstance(model.model, Shape):
        model, constraints = unwrap_constraints(model, constraints)
    _refuse_constrained_model(model)
    if isinstance(model, Shape):
        options = validate_likelihood_options("cpu", ranges, constraints)
        events, weights, measurements = _native.make_asimov_events(
            model._handle,
            values,
            None if n_events is None else require_float(n_events, "n_events"),
            model._read_columns(conditions)[0],
            options.to_native(),
        )
        for name, labels in model._categories.items():
            events[name] = np.array(labels)[to_numpy(events[name]).astype(int)]
        return AsimovEvents(events, weights, options.ranges, options.constraints, measurements)
    refuse_shape_options(
        n_events=n_events,
        conditions=conditions,
        ranges=ranges,
        constraints=require_list(constraints, "constraints") or None,
    )
    if isinstance(model, CombinedModel):
        return _map_categories(model, values, make_asimov)
    if isinstance(model, TemplateModel):
        return TemplateDataset._from_native(_native.make_asimov_dataset(model._handle, values))
    original = as_likelihood(model, "model")
    asimov = _replace_data(_make_native_asimov, original, values)
    return asimov if original is model else _extract_histogram(asimov, original)


def generate(
    model: Model | Likelihood,
    values: Values | None = None,
    *,
    seed: int | None = None,
    toy: int = 0,
    n_events: int | None = None,
    conditions: Any = None,
    ranges: Ranges | None = None,
) -> Any:
    """Draw one pseudo-experiment (toy), with its auxiliary data.

    Args:
        model: A shape (PDF), a `TemplateModel`, a list of (histogram, yield) templates, or any
            `Likelihood`. A likelihood's data supply what its model does not predict: the bins, the
            conditional observables, and the number of events where there is no yield.
        values: The parameter values by name, such as `Result.values`. Other parameters take their
            initial or fixed values, but a blinded one must be given.
        seed: The random seed; by default a new one for each call.
        toy: For a `TemplateModel` or a `Likelihood`, the index of the toy among those that `toys`
            draws with this seed.
        n_events: For a shape; see `Shape.generate`.
        conditions: For a shape; see `Shape.generate`.
        ranges: For a shape; see `Shape.generate`.

    Returns:
        Data for `fit(model, data)`: columns by name for a shape, a `TemplateDataset` for a
        `TemplateModel`, a `Histogram` for templates, and a dict of those for a `CombinedModel`. For
        a `Likelihood`, a likelihood of the toy that shares the compiled model.

    Raises:
        ArgumentError: If an expectation is negative, or if the likelihood's events are weighted or
            on Dask workers.
    """
    _refuse_constrained_model(model)
    values = require_float_mapping(values)
    seed = _native.resolve_seed(require_seed(seed))
    toy = require_integer(toy, "toy", highest=_native.max_toys - 1)
    if isinstance(model, Shape | CombinedModel) and toy != 0:
        raise ArgumentError(f"toy is {toy}, but this model takes none; give a Likelihood of it")
    if isinstance(model, Shape):
        return model.generate(n_events, values, seed=seed, conditions=conditions, ranges=ranges)
    refuse_shape_options(n_events=n_events, conditions=conditions, ranges=ranges)
    if isinstance(model, CombinedModel):
        seeds = iter(np.random.SeedSequence(seed).generate_state(len(model.shapes), np.uint64))
        return _map_categories(
            model, values, lambda part, subset: generate(part, subset, seed=int(next(seeds)))
        )
    if isinstance(model, TemplateModel):
        dataset = _native.generate_dataset(model._handle, values, seed, toy)
        return TemplateDataset._from_native(dataset)
    original = as_likelihood(model, "model")
    sample = _replace_data(_generate_native, original, values, seed, toy)
    return sample if original is model else _extract_histogram(sample, original)
