"""The negative log-likelihood of a model and its data."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from femtobarn._arrays import is_on_gpu, to_numpy
from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import (
    Ranges,
    require_float,
    require_float_mapping,
    require_float_or_list,
    require_list,
    require_named_items,
)
from femtobarn.stats.combinators import CombinedModel, Simultaneous
from femtobarn.stats.constrained_model import unwrap_constraints, unwrap_weights
from femtobarn.stats.constraints import Constraint
from femtobarn.stats.data import UnknownLabels, as_float_column, format_category_names, read_events
from femtobarn.stats.distributed import DistributedEvents
from femtobarn.stats.expression import Parameter, Value, to_native, wrap_parameters
from femtobarn.stats.histograms import (
    Histogram,
    as_histogram,
    as_template,
    get_axis_names,
    is_histogram,
    match_axes,
)
from femtobarn.stats.options import (
    LikelihoodOptions,
    Statistic,
    validate_likelihood_options,
)
from femtobarn.stats.shape import Shape
from femtobarn.stats.weight_sources import WeightSource, get_source

Templates: TypeAlias = Sequence[tuple[Any, Value]]

Fixed: TypeAlias = Mapping[str, float | bool | None] | Sequence[str]

_Result = TypeVar("_Result")


class _Channel(NamedTuple):
    """The events in range of one category."""

    labels: tuple[object, ...]  # of the nested categories, outermost first
    events: dict[str, NDArray[np.float64]]
    weights: NDArray[np.float64]  # empty for unweighted events


class _Events(NamedTuple):
    """The data of an unbinned likelihood, before they are copied to the device."""

    columns: dict[str, Any]
    weights: Any
    excluded: tuple[int, int] = (0, 0)  # rows that were removed already, by range and by category
    source: WeightSource | None = None  # of sWeights

    def map_arrays(self, convert: Callable[[Any], Any]) -> "_Events":
        """Return weighted events in which `convert` has been applied to each array."""
        columns = {name: convert(column) for name, column in self.columns.items()}
        return self._replace(columns=columns, weights=convert(self.weights))


def _copy_templates(model: Any, data: Any) -> tuple[list[tuple[Histogram, Value]], Histogram]:
    """Return copies of a template fit's histograms, whose axes all have the same names."""
    names = [name or f"axis{i}" for i, name in enumerate(get_axis_names(data))]
    pairs = [
        require_list(pair, "a template with its yield") for pair in require_list(model, "the model")
    ]
    if any(len(pair) != 2 for pair in pairs):
        raise ArgumentError("templates must be pairs of a histogram and its yield")
    templates = [
        (as_template(simulated, data, names), yield_value) for simulated, yield_value in pairs
    ]
    return templates, as_histogram(data, names, {})


def _has_category_data(model: Any, data: Any) -> bool:
    """Return whether `data` has a data set for each category, rather than columns."""
    if isinstance(model, CombinedModel):
        return True
    return (
        isinstance(model, Simultaneous)
        and isinstance(data, Mapping)
        and model.category not in data
        and any(label in data and label not in model._column_names for label in model.shapes)
    )


class _Dispatcher(type):
    """Lets `Likelihood(model, data)` return another kind of likelihood, where the data need one."""

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        likelihood = super().__call__(*arguments, **options)
        return vars(likelihood).get("_replacement", likelihood)


class Likelihood(metaclass=_Dispatcher):
    """A negative log-likelihood (NLL), with its own copy of the data, which stays on the device.

    Call it with the values of the free parameters: as separate arguments, as one array, or as a
    mapping by name. It works as a cost function for iminuit and, with `grad`, `hess`, `start` and
    `bounds`, for scipy.optimize. With unequal weights or a blinded parameter, minimise it with
    `fit`.

    Likelihoods of independent data sets add: `a + b` shares the parameters that both use, and may
    be followed by a `Constraint`.

    Args:
        model: A shape (PDF), a `TemplateModel` or, for a template fit, pairs of a simulated
            histogram and its yield.
        data: A table with a column for each observable, `Files`, a `Histogram` or any UHI
            histogram. Events outside the range are excluded. For a `Simultaneous` model, also a
            dict with a data set for each category.
        weights: A weight for each event, or the name of their column. Weights may be negative.
        ranges: Intervals by observable name, in its unit, on which to fit and to normalise.
        constraints: External measurements: Gaussian, Poisson or log-normal.
        statistic: The function of a binned fit: "poisson" or "chi_square".
        device: "auto", "cpu", "cuda" or "cuda:N".
        client: A Dask client, whose workers then hold the events in partitions. `data` must be
            `Files`, a Dask data frame, Dask arrays by name, or a list of futures of tables.

    Raises:
        ArgumentError: If a column is missing or holds NaN, if the sum of the weights is not
            positive, or if no event is in range and the model is not extended.
    """

    _sweighted_events: _Events | None = None  # all rows, to which the source of sWeights refers

    def __init__(
        self,
        model: Shape | Templates | Any,
        data: Any,
        *,
        weights: Any = None,
        ranges: Ranges | None = None,
        constraints: Sequence[Constraint] = (),
        statistic: Statistic = "poisson",
        device: str = "auto",
        client: Any = None,
    ) -> None:
        model, constraints = unwrap_constraints(model, constraints)
        data, weights = unwrap_weights(data, weights)
        self._options = validate_likelihood_options(device, ranges, constraints, statistic)
        self._histogram: Histogram | None = None
        self._partitions: DistributedEvents | None = None
        self._is_weighted = weights is not None
        self._model: Any = model
        # After unpickling, this holds the events until the native likelihood is first needed.
        self._backing: _native.Likelihood | _Events
        self._unknown_labels: UnknownLabels = {}
        self._dataset: Any = None  # the data of a model that builds its own native likelihood
        self._fixed: dict[str, float | None] = {}
        if _has_category_data(model, data) or hasattr(data, "_make_likelihood"):
            self._replacement = self._make_replacement(data, weights, client)
        elif hasattr(model, "_copy_data"):
            if client is not None:
                raise ArgumentError("client distributes events, but this model has a histogram")
            self._dataset = model._copy_data(data)
            self._backing = self._make_native(_Events({}, weights))
        elif is_histogram(data) and client is None:
            if isinstance(model, Shape):
                axes = {x.name: (x.lower, x.upper) for x in (*model.observables, *model.conditions)}
                self._histogram = as_histogram(
                    data, match_axes(data, axes), model._categories, self._unknown_labels
                )
            else:
                self._model, self._histogram = _copy_templates(model, data)
            self._backing = self._make_native(_Events({}, weights))
        elif not isinstance(model, Shape):
            raise ArgumentError("the model must be a shape, or templates for a Histogram")
        elif client is None:
            self._backing = self._make_native(self._read_events(data, weights))
        else:
            self._partitions = DistributedEvents(
                client, Likelihood._make_partition, model, data, weights, self._options
            )
            self._backing = self._partitions.make_native_likelihood()

    def _make_replacement(self, data: Any, weights: Any, client: Any) -> "Likelihood":
        from femtobarn.stats.derived_likelihood import make_category_sum

        if client is not None:
            raise ArgumentError("client needs one table of events, with a column for any category")
        if not hasattr(data, "_make_likelihood"):
            return make_category_sum(self._model, data, weights, self._options)
        if weights is not None:
            raise ArgumentError("these data have their own weights; omit weights")
        likelihood: Likelihood = data._make_likelihood(self._model, self._options)
        return likelihood

    @staticmethod
    def _make_partition(
        model: Shape, data: Any, weights: Any, options: LikelihoodOptions
    ) -> tuple["Likelihood", list[Any]]:
        """Return the likelihood of one partition, and the columns that it has read."""
        partition = object.__new__(Likelihood)
        partition.__setstate__(
            (model, options._replace(is_partition=True), None, _Events({}, weights), None, {})
        )
        events = partition._read_events(data, weights)
        partition._backing = partition._make_native(events)
        return partition, [*events.columns.values(), events.weights]

    def _read_events(self, data: Any, weights: Any) -> _Events:
        names, categories = self._model._column_names, self._model._categories
        table = {} if data is None else data
        events = _Events(*read_events(table, names, categories, weights, self._unknown_labels))
        if weights is None:
            return events
        is_named = isinstance(weights, str) and isinstance(table, Mapping)
        return events._replace(source=get_source(table[weights] if is_named else weights))

    def _make_native(self, events: _Events) -> _native.Likelihood:
        categories = self._model._categories if isinstance(self._model, Shape) else {}
        category_names = format_category_names(categories, self._unknown_labels)
        options = self._options.to_native(events.weights, events.excluded, category_names)
        if events.source is not None:
            events.source.attach(options)
            self._sweighted_events = events.map_arrays(lambda x: x if is_on_gpu(x) else np.array(x))
        if self._dataset is not None:
            native: _native.Likelihood = self._model._make_native_likelihood(self._dataset, options)
            return native
        if self._histogram is None:
            # The columns are validated again because they may come from a pickle.
            columns = {
                name: as_float_column(values, name) for name, values in events.columns.items()
            }
            return _native.make_unbinned_likelihood(self._model._handle, columns, options)
        if isinstance(self._model, Shape):
            return _native.make_binned_likelihood(
                self._model._handle, self._histogram._to_native(), options
            )
        templates = [
            (simulated._to_native(), to_native(yield_value))
            for simulated, yield_value in self._model
        ]
        return _native.make_template_likelihood(templates, self._histogram._to_native(), options)

    @property
    def _handle(self) -> _native.Likelihood:
        # Construction is deferred, since a pickled result must be readable where its device is
        # absent.
        if isinstance(backing := self._backing, _Events):
            backing = self._backing = self._make_native(backing).with_fixed(self._fixed)
        return backing

    def with_fixed(self, fixed: Fixed) -> "Likelihood":
        """Return a likelihood with other parameters fixed, which shares the data and compiled code.

        Args:
            fixed: By name, the value at which to fix a parameter, True to fix it at its initial
                value, or False or None to release it. A list of names fixes each of them.

        Returns:
            The likelihood with those changes.

        Raises:
            ArgumentError: If a name is unknown, or if a value is outside the parameter's limits.
        """
        return self._fix_parameters(fixed, {})

    def _fix_parameters(self, fixed: Fixed, start: Mapping[str, float]) -> "Likelihood":
        """Return `with_fixed(fixed)`, where `start` replaces the parameters' initial values."""
        if not isinstance(fixed, Mapping):
            fixed = dict.fromkeys(require_list(fixed, "fixed"), True)
        changes: dict[str, float | None] = {}
        parameters = None
        for name, value in require_named_items(fixed, "fixed"):
            if not (value is None or isinstance(value, bool | np.bool_)):
                changes[name] = require_float(value, f"fixed[{name!r}]")
            elif not value:
                changes[name] = None
            elif name in start:
                changes[name] = start[name]
            else:
                parameters = parameters or {p.name: p for p in self._handle.parameters}
                if name in parameters and parameters[name].blind:
                    raise ArgumentError(f"parameter '{name}' is blinded, so fixed needs its value")
                changes[name] = parameters[name].start if name in parameters else None
        handle = self._handle.with_fixed(changes)
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), _backing=handle, _fixed=self._fixed | changes)
        return copy

    def __repr__(self) -> str:
        # The number of events may be blinded, and an unpickled likelihood's device may be absent.
        if isinstance(self._backing, _Events):
            return f"<{type(self).__name__}>"
        return f"<{type(self).__name__} of {len(self._backing.free_parameters)} free parameters>"

    def __add__(self, other: "Likelihood | Constraint") -> "Likelihood":
        from femtobarn.stats.derived_likelihood import add_summands

        if not isinstance(other, Likelihood | Constraint):
            return NotImplemented
        return add_summands((self, other))

    def __radd__(self, other: "int | Constraint") -> "Likelihood":
        if isinstance(other, Constraint):
            return self + other
        return self if isinstance(other, int) and other == 0 else NotImplemented  # as sum() starts

    def _copy_channels(self) -> list[_Channel]:
        """Return a copy of the data in range, on the host, in the order of the model's branches."""
        channels = {}
        for branch, events, weights in self._handle.copy_channel_data():
            indices, labels, _ = self._resolve_branch(branch)
            channels[indices] = _Channel(labels, events, weights)
        return [channels[indices] for indices in sorted(channels)]

    def _resolve_branch(
        self, branch: Sequence[float]
    ) -> tuple[tuple[int, ...], tuple[object, ...], Shape]:
        """Return the indices, labels and shape to which a channel's selector values lead."""
        indices, labels, shape = [], [], self._model
        for selector_value in branch:
            index, label, shape = shape._find_branch(self._renumber_label(shape, selector_value))
            indices.append(index)
            labels.append(label)
        return tuple(indices), tuple(labels), shape

    def _renumber_label(self, shape: Shape, number: float) -> float:
        """Convert a named category's number in the whole model to that in the nested `shape`."""
        column = shape.category if isinstance(shape, Simultaneous) else None
        if column is None or column not in shape._categories:
            return number
        return shape._categories[column].index(self._model._categories[column][int(number)])

    @property
    def _is_distributed(self) -> bool:
        return self._partitions is not None

    def _map_partitions(self, function: Callable[["Likelihood"], _Result]) -> list[_Result]:
        """Call `function` where the events are: on each partition, or else on this likelihood."""
        return (
            [function(self)]
            if self._partitions is None
            else self._partitions.map_likelihoods(function)
        )

    def _export_events(self) -> _Events:
        """Return the data from which an equal likelihood can be constructed."""
        if isinstance(backing := self._backing, _Events):
            return backing
        if self._histogram is not None or self._dataset is not None:
            return _Events({}, None)
        if self._sweighted_events is not None:
            return self._sweighted_events.map_arrays(to_numpy)
        channels = self._copy_channels()
        zero_columns = [np.broadcast_to(0.0, next(iter(c.events.values())).shape) for c in channels]
        columns = {
            name: np.concatenate(
                [c.events.get(name, zeros) for c, zeros in zip(channels, zero_columns, strict=True)]
            )
            for name in self._model._column_names
        }
        weights = np.concatenate([c.weights for c in channels]) if self._is_weighted else None
        return _Events(columns, weights, (self.excluded, self.excluded_by_category))

    def __getstate__(self) -> tuple[Any, ...]:
        if self._partitions is not None:
            raise ArgumentError("a Likelihood whose events are on workers cannot be pickled")
        events = self._export_events()
        return self._model, self._options, self._histogram, events, self._dataset, self._fixed

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._model, self._options, self._histogram, events, self._dataset, self._fixed = state
        self._backing = events
        self._is_weighted, self._partitions = events.weights is not None, None
        self._unknown_labels = {}

    def __sizeof__(self) -> int:  # Dask uses this to estimate the cost of a transfer
        if any(part is not None for part in (self._histogram, self._dataset, self._partitions)):
            return object.__sizeof__(self)
        backing = self._backing
        row_count = (
            max(map(len, backing.columns.values())) if isinstance(backing, _Events) else self.events
        )
        return 8 * row_count * (len(self._model._column_names) + self._is_weighted)

    @property
    def parameters(self) -> list[Parameter]:
        """The free parameters, in the order of the arguments."""
        return wrap_parameters(self._handle.free_parameters)

    @property
    def start(self) -> NDArray[np.float64]:
        """The free parameters' initial values. Raises `ArgumentError` if one is blinded."""
        return np.array(self._handle.start({}))

    @property
    def bounds(self) -> list[tuple[float, float]]:
        """The free parameters' limits. Raises `ArgumentError` if one is blinded."""
        return list(_native.get_limits(self._handle, False))

    @property
    def errordef(self) -> float:
        """The rise of the NLL at one standard deviation: 0.5 times the weight of an event.

        iminuit reads this property. For templates the value is determined by a fit.

        Raises:
            ArgumentError: If no single number gives the errors: for unequal weights, for weights
                with constraints, and for templates unless it gives every error within 10%.
        """
        return self._handle.errordef()

    @property
    def events(self) -> int:
        """The number of events in range."""
        return self._handle.events

    @property
    def excluded(self) -> int:
        """The number of events outside the range."""
        return self._handle.excluded

    @property
    def excluded_by_category(self) -> int:
        """The number of rows whose category the model lacks."""
        return self._handle.excluded_by_category

    @property
    def device(self) -> str:
        """The name of the device, or a description of the partitions, that evaluates the NLL."""
        return self._handle.device_description

    @property
    def has_grad(self) -> bool:
        """Whether the derivatives are reliable: False if a parameter moves a jump or a kink."""
        return self._handle.is_smooth

    @property
    def _parameters(self) -> dict[str, tuple[float, float]]:  # iminuit reads this
        names = [parameter.name for parameter in self.parameters]
        return dict(zip(names, _native.get_limits(self._handle, True), strict=True))

    def _order_values(self, arguments: tuple[Any, ...]) -> list[float]:
        """Return a value for each free parameter, from the arguments of a call."""
        values = arguments[0] if len(arguments) == 1 else arguments
        if isinstance(values, Mapping):
            values = require_float_mapping(values)
            if unknown := set(values) - {parameter.name for parameter in self._handle.parameters}:
                raise ArgumentError(f"the model has no parameter '{min(unknown)}'")
            for name, fixed_value in self._handle.fixed_values.items():
                if values.get(name, fixed_value) != fixed_value:
                    raise ArgumentError(
                        f"parameter '{name}' is fixed at {fixed_value}, "
                        f"so it cannot be {values[name]}"
                    )
            blinded = {parameter.name for parameter in self.parameters if parameter._handle.blind}
            if missing := blinded - set(values):
                raise ArgumentError(f"parameter '{min(missing)}' is blinded, so it needs a value")
            values = [values.get(parameter.name, parameter.start) for parameter in self.parameters]
        return require_float_or_list(values, "the parameters' values")

    def __call__(self, *values: Any) -> float:
        """Evaluate the NLL.

        Args:
            *values: The free parameters' values: separate numbers or one array, in the order of
                `parameters`, or a mapping by name, in which omitted ones take their initial values.

        Returns:
            The NLL, which is infinite if the PDF is not positive at some event.
        """
        return self._handle.compute_value(self._order_values(values))

    def grad(self, *values: Any) -> NDArray[np.float64]:
        """Evaluate the exact gradient of the NLL.

        Args:
            *values: The free parameters' values, as for a call of the likelihood.

        Returns:
            The derivative with respect to each of `parameters`.
        """
        return self._handle.compute_gradient(self._order_values(values))

    def hess(self, *values: Any) -> NDArray[np.float64]:
        """Evaluate the exact Hessian of the NLL.

        Args:
            *values: The free parameters' values, as for a call of the likelihood.

        Returns:
            The symmetric matrix of second derivatives, in the order of `parameters`.
        """
        return self._handle.compute_hessian(self._order_values(values))
