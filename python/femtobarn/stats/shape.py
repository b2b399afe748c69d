"""The base class of shapes (PDFs): a Python handle to a node of the C++ model tree."""

import html
import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from femtobarn._arrays import to_numpy
from femtobarn._native import ArgumentError
from femtobarn._native import graph as _graph
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import (
    Ranges,
    Values,
    require_bool,
    require_float,
    require_float_mapping,
    require_host_array,
    require_int32,
    require_integer,
    require_list,
    require_named_items,
    require_ranges,
    require_seed,
    require_str,
)
from femtobarn.stats.category import CategoryNames
from femtobarn.stats.data import convert_like_columns, read_events
from femtobarn.stats.expression import (
    Observable,
    Parameter,
    to_native,
    wrap_observables,
    wrap_parameters,
)
from femtobarn.stats.records import convert_field, convert_record, wrap_field

# The built-in class of each kind.
_CLASSES: dict[str, type["Shape"]] = {}
# The live Python object of each C++ node, by the node's address. Object identity therefore means
# node identity, on which `is` and pickle's memo rely.
_WRAPPERS: "WeakValueDictionary[int, Shape]" = WeakValueDictionary()


class Shape:
    """An immutable probability density function (PDF), normalised on the fit range.

    A shape is normalised over its `observables`. Any other observable in its arguments is a
    condition (a conditional observable), which is read from the data but not modelled.

    A shape consists of its `kind` and its `arguments`, from which `make_shape` rebuilds it.
    Construct one with a subclass such as `Gaussian` or `Sum`.

    Args:
        kind: The name of the subclass, such as "Gaussian".
        **arguments: The arguments of that subclass, by name.
    """

    _handle: _native.Shape
    # Keeps instances of users' subclasses alive, since their native nodes cannot recreate them.
    _user_descendants: tuple["Shape", ...] = ()

    def __init_subclass__(cls) -> None:
        """Register a built-in class as the wrapper of the kind with its name."""
        if cls.__module__.startswith("femtobarn."):
            _CLASSES[cls.__name__] = cls

    def __init__(self, kind: str, /, **arguments: Any) -> None:
        native_arguments = dict(arguments)
        for name, spec in _get_argument_specs(kind).items():
            if name in arguments and not (spec.is_optional and arguments[name] is None):
                native_arguments[name] = _CONVERTERS[spec.type](arguments[name], f"{kind}'s {name}")
        self._handle = _native.make_shape(kind, native_arguments)
        _WRAPPERS[self._handle.address] = self
        self._user_descendants = tuple(
            child for child in self.children if child._user_descendants or not child._is_built_in()
        )

    def _is_built_in(self) -> bool:
        return type(self) is _CLASSES[self.kind]

    def __reduce__(self) -> tuple[Any, ...]:
        user_state = {
            name: value
            for name, value in vars(self).items()
            if name not in ("_handle", "_user_descendants")
            and not isinstance(getattr(_CLASSES[self.kind], name, None), cached_property)
        }
        return _restore_shape, (type(self), self.kind, self.arguments), user_state

    @property
    def kind(self) -> str:
        """The name of the built-in class of the shape, such as "Gaussian" or "Sum"."""
        return self._handle.kind

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments of the constructor by name, including those that took their default.

        A constant is a float, an omitted optional argument is None, and an array of numbers is a
        NumPy array. Changing the result does not change the shape.
        """
        specs = _get_argument_specs(self.kind)
        return {
            name: dict(_wrap_argument(value))
            if specs[name].type is _native.ArgumentType.category_shapes
            else _wrap_argument(value)
            for name, value in self._handle.arguments.items()
        }

    @property
    def argument_roles(self) -> dict[str, str]:
        """What each of the `arguments` controls.

        A role is "observable", "component", "location", "width", "tail", "slope", "coefficient",
        "yield", "fraction", "edge" or "other".
        """
        specs = _get_argument_specs(self.kind)
        return {name: spec.role.name.removesuffix("_") for name, spec in specs.items()}

    @property
    def children(self) -> tuple["Shape", ...]:
        """The shapes among the `arguments`, in order."""
        return tuple(map(wrap_shape, self._handle.children))

    @property
    def parameters(self) -> list[Parameter]:
        """The parameters of the shape and its descendants, including the fixed ones."""
        return wrap_parameters(self._handle.parameters)

    @property
    def observables(self) -> list[Observable]:
        """The observables over which the shape is normalised."""
        return wrap_observables(self._handle.observables)

    @property
    def conditions(self) -> list[Observable]:
        """The conditional observables, which are read from the data but not modelled."""
        return wrap_observables(self._handle.conditions)

    @property
    def extended(self) -> bool:
        """Whether the shape has yields, and therefore predicts the number of events."""
        return self._handle.total_yield is not None

    def expected_events(self, values: Values | None = None) -> float:
        """Compute the expected number of events of an extended model.

        Args:
            values: Parameter values by name. Missing parameters take their start value.

        Returns:
            The sum of the yields.

        Raises:
            ArgumentError: The model has no yields.
        """
        total_yield = self._handle.total_yield
        if total_yield is None:
            raise ArgumentError("the model has no yields; use Sum(shapes, yields=...) to extend it")
        return total_yield.evaluate(require_float_mapping(values))

    @cached_property
    def _categories(self) -> Mapping[str, Sequence[str]]:
        """The names of each column's named categories, in the order of their numbers."""
        return CategoryNames(self._handle.category_names, self.observables + self.conditions)

    @property
    def _column_names(self) -> list[str]:
        return [x.name for x in self._handle.observables + self._handle.conditions]

    def _read_columns(self, data: Any, weights: Any = None) -> tuple[dict[str, Any], Any]:
        """Return the columns of `data` that the shape uses, and the weights; see `read_events`."""
        return read_events(
            {} if data is None else data, self._column_names, self._categories, weights
        )

    def _find_branch(self, selector: float) -> tuple[int, object, "Shape"]:
        """Return the index, the label and the shape of the branch for a value of the selector."""
        raise NotImplementedError

    def density(
        self,
        points: Any,
        values: Values | None = None,
        *,
        ranges: Ranges | None = None,
        device: str = "auto",
    ) -> Any:
        """Evaluate the normalised density.

        Args:
            points: A table with a column for each condition and for one or more observables.
                Observables without a column are integrated out.
            values: Parameter values by name. Missing parameters take their start value.
            ranges: One or more intervals by observable name, on which to normalise instead of the
                observable's own range.
            device: The device that evaluates the density, such as "cpu" or "cuda".

        Returns:
            An array of the density at each point, per unit of each observable in `points`. It is in
            the same memory as `points`.

        Raises:
            ArgumentError: `points` lacks a condition or has none of the observables.
        """
        columns, _ = self._read_columns(points)
        result = self._handle.density(
            columns,
            require_float_mapping(values),
            require_ranges(ranges),
            require_str(device, "device"),
        )
        return convert_like_columns(result, columns)

    def integral(
        self, part: Ranges, values: Values | None = None, *, ranges: Ranges | None = None
    ) -> float:
        """Integrate the normalised density.

        Args:
            part: One or more intervals by observable name, to integrate over. They may extend
                beyond `ranges`, to extrapolate a fit of sidebands.
            values: Parameter values by name. Missing parameters take their start value.
            ranges: One or more intervals by observable name, on which to normalise instead of the
                observable's own range.

        Returns:
            The probability of `part`.

        Raises:
            ArgumentError: The shape has conditions, or an interval is outside its observable's
                range.
        """
        arguments = require_ranges(part), require_float_mapping(values), require_ranges(ranges)
        return self._handle.integral(*arguments)

    def generate(
        self,
        n_events: int | None = None,
        values: Values | None = None,
        *,
        seed: int | None = None,
        conditions: Any = None,
        ranges: Ranges | None = None,
        device: str = "auto",
    ) -> dict[str, Any]:
        """Sample random events (a toy data set) from the shape.

        Args:
            n_events: The number of events. For an extended model, the default is drawn from a
                Poisson distribution.
            values: Parameter values by name. Missing parameters take their start value.
            seed: The seed of the random numbers. By default each call uses a new one.
            conditions: A table with a column for each condition, whose rows are used cyclically.
                The category of an extended `Simultaneous` model is sampled if it is not given.
            ranges: One or more intervals by observable name, to which the events are restricted.
            device: The device that samples the events and holds the result.

        Returns:
            A column for each observable and each condition, by name.

        Raises:
            ArgumentError: `n_events` or a condition is required but missing, or the density is
                negative.
        """
        columns, _ = self._read_columns(conditions)
        events = _native.generate(
            self._handle,
            None if n_events is None else require_integer(n_events, "n_events"),
            require_float_mapping(values),
            require_seed(seed),
            columns,
            require_ranges(ranges),
            require_str(device, "device"),
        )
        return {
            name: np.array(self._categories[name])[to_numpy(column).astype(int)]
            if name in self._categories
            else convert_like_columns(column, columns)
            for name, column in events.items()
        }

    def __repr__(self) -> str:
        names = ", ".join(x.name for x in self.observables)
        return f"<{type(self).__name__} in {names}, with {len(self.parameters)} parameters>"

    def __str__(self) -> str:
        from femtobarn.stats.model_format import format_model  # it imports this module

        return format_model(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(str(self))


def make_shape(kind: str, arguments: Mapping[str, Any]) -> Shape:
    """Build a shape from its kind and its arguments.

    `make_shape(shape.kind, shape.arguments)` is equivalent to `shape`.

    Args:
        kind: The name of a built-in class, such as "Gaussian".
        arguments: The arguments of that class by name. Those with a default may be omitted.

    Returns:
        An instance of the class `kind`.

    Raises:
        ArgumentError: The kind is unknown, or an argument is unknown, missing or invalid.
    """
    specs = _get_argument_specs(require_str(kind, "kind"))
    defaults = {
        name: parameter.default
        for name, parameter in inspect.signature(_get_class(kind)).parameters.items()
        if name in specs and parameter.default is not parameter.empty
    }
    return _restore_shape(
        _get_class(kind), kind, defaults | dict(require_named_items(arguments, "arguments"))
    )


def _get_class(kind: str) -> type[Shape]:
    """Return the built-in class of `kind`. Those of amplitude models are imported on first use."""
    if kind not in _CLASSES:
        importlib.import_module("femtobarn.amplitudes")
    return _CLASSES[kind]


def _restore_shape(shape_class: type[Shape], kind: str, arguments: dict[str, Any]) -> Shape:
    """Create a `shape_class`, which may be a user's subclass, without calling its constructor."""
    shape = object.__new__(shape_class)
    Shape.__init__(shape, kind, **arguments)
    return shape


def wrap_shape(native: _native.Shape) -> Shape:
    """Return the Python object of a native shape. A node has one such object at a time."""
    shape = _WRAPPERS.get(native.address)
    if shape is None:
        shape = object.__new__(_CLASSES[native.kind])
        shape._handle = native
        shape = _WRAPPERS.setdefault(native.address, shape)
    return shape


@cache
def _get_argument_specs(kind: str) -> dict[str, _native.ArgumentSpec]:
    return {spec.name: spec for spec in _native.list_argument_specs(kind)}


def _wrap_argument(value: Any) -> Any:
    """Replace the native handles in an argument of a native shape by their Python objects."""
    if isinstance(value, _native.Shape):
        return wrap_shape(value)
    if isinstance(value, list | tuple):
        return list(map(_wrap_argument, value))
    return wrap_field(value)


def _convert_observable(value: Any, name: str) -> _graph.Expr:
    if not isinstance(value, Observable):
        raise ArgumentError(f"{name} must be an Observable, not {type(value).__name__}")
    return value._handle


def _convert_expression(value: Any, name: str) -> _graph.Expr:
    try:
        return to_native(value)
    except ArgumentError as error:
        raise ArgumentError(f"{name}: {error}") from None


def _convert_shape(value: Any, name: str) -> _native.Shape:
    if not isinstance(value, Shape):
        raise ArgumentError(f"{name} must be a shape, not {type(value).__name__}")
    return value._handle


def _convert_category_shapes(value: Any, name: str) -> list[tuple[int | str, _native.Shape]]:
    if not isinstance(value, Mapping):
        raise ArgumentError(f"{name} must map categories to shapes, not {type(value).__name__}")
    return [
        (
            (require_str if isinstance(label, str) else require_int32)(
                label, f"a category in {name}"
            ),
            _convert_shape(shape, f"each of {name}"),
        )
        for label, shape in value.items()
    ]


_Converter = Callable[[Any, str], Any]


def _make_list_converter(convert: _Converter) -> _Converter:
    return lambda value, name: [
        convert(item, f"each of {name}") for item in require_list(value, name)
    ]


# Each converter validates an argument and returns its native form. It takes a name for messages.
_CONVERTERS: dict[_native.ArgumentType, _Converter] = {
    _native.ArgumentType.none: convert_field,
    _native.ArgumentType.boolean: require_bool,
    _native.ArgumentType.integer: require_int32,
    _native.ArgumentType.real: require_float,
    _native.ArgumentType.string: require_str,
    _native.ArgumentType.real_list: require_host_array,
    _native.ArgumentType.expression: _convert_expression,
    _native.ArgumentType.expression_list: _make_list_converter(_convert_expression),
    _native.ArgumentType.observable: _convert_observable,
    _native.ArgumentType.observable_list: _make_list_converter(_convert_observable),
    _native.ArgumentType.shape: _convert_shape,
    _native.ArgumentType.shape_list: _make_list_converter(_convert_shape),
    _native.ArgumentType.category_shapes: _convert_category_shapes,
    _native.ArgumentType.record: convert_record,
    _native.ArgumentType.record_list: _make_list_converter(convert_record),
}
