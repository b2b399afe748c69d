"""Formulas of observables, parameters and constants: Python handles to the C++ expression tree."""

import dis
import math
import numbers
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, cast

import numpy as np

from femtobarn._native import ArgumentError
from femtobarn._native import graph as _native
from femtobarn._notebook import find_running_cell
from femtobarn.stats.arguments import (
    Values,
    require_bool,
    require_float,
    require_float_mapping,
    require_str,
)

_ExprOrNumber: TypeAlias = "Expr | float"

_PICKLE_DEPTH_INTERVAL = 32  # see _list_descendants_for_pickle


class _WrapperRegistry:
    """The live Python object of each C++ node, by the node's address.

    Object identity therefore means node identity, on which `is`, containers and pickle's memo rely.
    Expired entries are removed in bulk, because the callbacks of a `WeakValueDictionary` would
    double the time of an arithmetic operation.
    """

    def __init__(self) -> None:
        self._references: dict[int, weakref.ref[Expr]] = {}
        self._cleanup_size = 0

    def find_wrapper(self, native: _native.Expr) -> "Expr | None":
        """Return the object of the node `native`, if it has one."""
        reference = self._references.get(native.address)
        return None if reference is None else reference()

    def bind_handle(self, wrapper: "Expr", native: _native.Expr) -> Any:
        """Make `wrapper` the object of the node `native`, which must have none, and return it."""
        wrapper._handle = native
        references = self._references
        references[native.address] = weakref.ref(wrapper)
        if len(references) > self._cleanup_size:
            for address, reference in references.copy().items():
                # Another thread may have reused the address since the copy.
                if reference() is None and references.get(address) is reference:
                    references.pop(address, None)
            self._cleanup_size = 2 * len(references) + 1000
        return wrapper


_WRAPPERS = _WrapperRegistry()


def _is_number(value: Any) -> bool:
    return isinstance(value, (float, int, numbers.Real)) or getattr(value, "shape", None) == ()


def is_complex(value: Any) -> bool:
    """Return whether `value` is a complex formula or a complex number."""
    return isinstance(value, complex | np.complexfloating) or isinstance(
        getattr(value, "_handle", None), _native.ComplexExpr
    )


def require_condition(value: _ExprOrNumber) -> _ExprOrNumber:
    """Return `value`, which must not be a Python bool."""
    if isinstance(value, bool | np.bool_):
        raise ArgumentError(
            f"the condition is the Python bool {value}, which is the same for all events; "
            "compare observables or parameters with < <= > >= == !=, and combine with & | ~"
        )
    return value


def to_native(value: _ExprOrNumber) -> _native.Expr:
    """Return the native handle of a formula, or a new native constant for a number."""
    if isinstance(value, Expr):
        return value._handle
    if isinstance(value, float):
        return _native.Expr(value)
    if is_complex(value):
        raise ArgumentError(
            "expected a real number or formula, not a complex one; take abs(z)**2, z.real or z.imag"
        )
    if _is_number(value):
        return _native.Expr(require_float(value, "a constant"))
    raise ArgumentError(f"expected a number, a parameter or a formula, not {type(value).__name__}")


def _get_wrapper(native: _native.Expr) -> Any:
    if (wrapper := _WRAPPERS.find_wrapper(native)) is not None:
        return wrapper
    kind = native.kind
    if kind is _native.ExprKind.parameter:
        return _WRAPPERS.bind_handle(object.__new__(Parameter), _native.Parameter(native))
    if kind is _native.ExprKind.observable:
        return _wrap_observable(native)
    return _WRAPPERS.bind_handle(object.__new__(Expr), native)


def _wrap_observable(native: _native.Expr) -> Any:
    if not _native.is_category(native):
        return _WRAPPERS.bind_handle(object.__new__(Observable), _native.Observable(native))
    from femtobarn.stats.category import Category  # it imports this module

    return _WRAPPERS.bind_handle(object.__new__(Category), _native.Category(native))


def from_native(native: _native.Expr) -> "Expr":
    """Return the Python object of a native handle. A node has one such object at a time."""
    wrapper: Expr = _get_wrapper(native)
    return wrapper


def wrap_parameters(natives: Sequence[_native.Parameter]) -> list["Parameter"]:
    """Return the Python objects of native parameters."""
    return [_get_wrapper(native) for native in natives]


def wrap_observables(natives: Sequence[_native.Observable]) -> list["Observable"]:
    """Return Python observables with the names and ranges of native ones, or their categories."""
    return [
        _get_wrapper(native)
        if _native.is_category(native)
        else Observable(native.name, native.lower, native.upper)
        for native in natives
    ]


class Expr:
    """An immutable formula, built with operators and with the functions of `femtobarn.stats`.

    Any argument of a shape may be a formula. The operators are `+ - * / **`; `%`, whose result has
    the sign of the divisor, as for Python's numbers; the comparisons, which are 1 where they hold
    and 0 elsewhere; and the logical `& | ~`, which take any value but 0 as true. Containers compare
    formulas by identity. Arithmetic with a complex number gives a `ComplexExpr`. NumPy's
    functions, such as `np.exp`, build formulas too.
    """

    __slots__ = ("__weakref__", "_handle")
    _handle: _native.Expr

    def __init__(self) -> None:
        raise ArgumentError("a formula is made from parameters and observables, or by stats.parse")

    @property
    def kind(self) -> str:
        """The kind of the root of the tree.

        It is "constant", "parameter", "observable", "operation", "function" or "piecewise".
        Operations on constants are folded into one constant.
        """
        return self._handle.kind.name

    @property
    def symbol(self) -> str:
        """The operator or function of the root, such as "-", "<=" or "exp"; empty for a leaf."""
        return self._handle.symbol

    @property
    def arguments(self) -> list["Expr"]:
        """The arguments of `symbol`; for `piecewise`, one for each axis and then the values."""
        return [from_native(argument) for argument in self._handle.arguments]

    @property
    def edges(self) -> list[list[float]]:
        """The bin edges of each axis of a piecewise function; empty for the other kinds."""
        return self._handle.edges

    @property
    def value(self) -> float:
        """The value of a constant. The other kinds raise `ArgumentError`."""
        return self._handle.value

    @property
    def parameters(self) -> list["Parameter"]:
        """The parameters of the formula, in order of first use."""
        return wrap_parameters(self._handle.parameters)

    @property
    def observables(self) -> list["Observable"]:
        """The observables of the formula, in order of first use."""
        return wrap_observables(self._handle.observables)

    def evaluate(self, values: Values | None = None) -> float:
        """Evaluate a formula without observables.

        Args:
            values: Parameter values by name. Missing parameters take their start value.

        Returns:
            The value of the formula.

        Raises:
            ArgumentError: The formula has an observable, or `values` has one of its blinded
                parameters.
        """
        return self._handle.evaluate(require_float_mapping(values))

    def format(
        self,
        syntax: Literal["standard", "hs3"] = "standard",
        rename: Callable[["Expr", str], str | None] | None = None,
    ) -> str:
        """Print the formula as text that `parse` accepts.

        Args:
            syntax: "standard", or "hs3" for the subset that HS3 and ROOT's TFormula share.
            rename: Called with each distinct subexpression that is not a constant and with its
                text, in post-order. It returns a name to print instead, or None.

        Returns:
            The formula text.

        Raises:
            ArgumentError: The text exceeds 100,000 characters, or `syntax` cannot express it.
        """
        if syntax not in ("standard", "hs3"):
            raise ArgumentError(f"syntax is {syntax!r}; it must be 'standard' or 'hs3'")
        if rename is None:
            return _native.format_formula(self._handle, _native.Syntax[syntax], None)

        def rename_native(native: _native.Expr, formula: str) -> str | None:
            name = rename(from_native(native), formula)
            return None if name is None else require_str(name, "the result of rename")

        return _native.format_formula(self._handle, _native.Syntax[syntax], rename_native)

    def __repr__(self) -> str:
        try:
            return f"Expr({self.format()!r})"
        except ArgumentError:
            return f"<Expr of kind {self.kind!r} with symbol {self.symbol!r}>"

    def _repr_latex_(self) -> str | None:
        from femtobarn.stats.model_format import format_latex  # it imports this module

        return None if isinstance(self, _Variable) else format_latex(self)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        from femtobarn.stats.ufuncs import apply_ufunc  # it imports this module

        if ufunc in (np.equal, np.not_equal) and all(map(_is_comparable, inputs)):
            return _Equality(self, "==" if ufunc is np.equal else "!=", inputs[inputs[0] is self])
        return apply_ufunc(ufunc, method, inputs, options)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.kind == "constant":
            return _restore_constant, (self.value,)
        descendants = _list_descendants_for_pickle(self._handle)
        if self.kind != "piecewise":
            return _restore_call, (descendants, self.symbol, self.arguments)
        arguments = [
            native.value if native.kind is _native.ExprKind.constant else from_native(native)
            for native in self._handle.arguments
        ]
        return _restore_piecewise, (descendants, arguments, self.edges)

    def __bool__(self) -> bool:
        raise ArgumentError(
            "a formula has no truth value; use & | ~ in place of and, or, not and a < x < b, and "
            "stats.where, minimum or maximum in place of if, min and max"
        )

    __hash__ = object.__hash__

    def __neg__(self) -> "Expr":
        return _call("-", self)

    def __pos__(self) -> "Expr":
        return self

    def __abs__(self) -> "Expr":
        return _call("abs", self)

    def __add__(self, other: _ExprOrNumber) -> "Expr":
        return _apply_arithmetic("+", self, other)

    def __sub__(self, other: _ExprOrNumber) -> "Expr":
        return _apply_arithmetic("-", self, other)

    def __mul__(self, other: _ExprOrNumber) -> "Expr":
        return _apply_arithmetic("*", self, other)

    def __truediv__(self, other: _ExprOrNumber) -> "Expr":
        return _apply_arithmetic("/", self, other)

    def __pow__(self, other: _ExprOrNumber) -> "Expr":
        return _call("pow", self, other)

    def __mod__(self, other: _ExprOrNumber) -> "Expr":
        return _call("mod", self, other)

    def __rmod__(self, other: float) -> "Expr":
        return _call("mod", other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> "Expr":
        return _call("-", other, self)

    def __rtruediv__(self, other: float) -> "Expr":
        return _call("/", other, self)

    def __rpow__(self, other: float) -> "Expr":
        return _call("pow", other, self)

    def __lt__(self, other: _ExprOrNumber) -> "Expr":
        return _call("<", self, other)

    def __le__(self, other: _ExprOrNumber) -> "Expr":
        return _call("<=", self, other)

    def __gt__(self, other: _ExprOrNumber) -> "Expr":
        return _call(">", self, other)

    def __ge__(self, other: _ExprOrNumber) -> "Expr":
        return _call(">=", self, other)

    def __eq__(self, other: object) -> "Expr":  # type: ignore[override]
        return _Equality(self, "==", other) if _is_comparable(other) else NotImplemented

    def __ne__(self, other: object) -> "Expr":  # type: ignore[override]
        return _Equality(self, "!=", other) if _is_comparable(other) else NotImplemented

    def __and__(self, other: _ExprOrNumber) -> "Expr":
        return _call("&", self, require_condition(other))

    def __or__(self, other: _ExprOrNumber) -> "Expr":
        return _call("|", self, require_condition(other))

    __rand__ = __and__
    __ror__ = __or__

    def __invert__(self) -> "Expr":
        return _call("~", self)


def _is_comparable(value: Any) -> bool:
    return isinstance(value, Expr) or (_is_number(value) and not isinstance(value, str | bytes))


class _Equality(Expr):
    """The formula `a == b` or `a != b`.

    `in`, `list.index` and similar lookups take its truth value, which tells whether `a is b`. They
    do so in the bytecode instruction that created the formula, whereas `and`, `or`, `not` and `if`
    do so in a later instruction and are refused. Between two parameters, identity is the only
    useful meaning, so the truth value is always available.
    """

    __slots__ = ("_call_site", "_compares_formulas", "_is_identity_test", "_truth_value")

    def __init__(self, a: Expr, operator: str, b: Any) -> None:
        _WRAPPERS.bind_handle(self, _native.call(operator, [a._handle, to_native(b)]))
        self._truth_value = (a is b) == (operator == "==")
        self._compares_formulas = isinstance(b, Expr)
        self._is_identity_test = a is b or (isinstance(a, Parameter) and isinstance(b, Parameter))
        caller = sys._getframe(2)
        self._call_site = id(caller), caller.f_lasti

    def __bool__(self) -> bool:
        caller = sys._getframe(1)
        # From Python 3.13 on, `if a == b` is one instruction. So is a comparison of two lists.
        is_operator = dis.opname[caller.f_code.co_code[caller.f_lasti]] == "COMPARE_OP"
        is_container_lookup = self._call_site == (id(caller), caller.f_lasti) and (
            self._compares_formulas or not is_operator
        )
        if is_container_lookup or self._is_identity_test:
            return self._truth_value
        return super().__bool__()


Value: TypeAlias = Expr | float


class _Variable(Expr):
    __slots__ = ()
    _handle: _native.Parameter | _native.Observable

    @property
    def name(self) -> str:
        """The name."""
        return self._handle.name

    @property
    def lower(self) -> float:
        """The lower limit, without a blinding offset."""
        return self._handle.lower

    @property
    def upper(self) -> float:
        """The upper limit, without a blinding offset."""
        return self._handle.upper


class _ParameterType(type):
    """Makes a notebook's cell that is run again return the parameters of its earlier run.

    Shapes from other cells still hold those, and a model cannot have two parameters of one name.
    """

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        parameter = super().__call__(*arguments, **options)
        if (cell := find_running_cell()) is None:
            return parameter
        return cell.reuse_object((cls, repr(parameter)), parameter)


class Parameter(_Variable, metaclass=_ParameterType):
    """An unknown of a fit. To share a parameter between shapes, use the same object in each.

    Args:
        name: The name in results and in `values` arguments.
        start: The initial value of a fit, in the unit of the parameter.
        lower: The lower limit in the same unit, or None for no limit.
        upper: The upper limit in the same unit, or None for no limit.
        fixed: Whether fits keep the parameter at `start`.

    Raises:
        ArgumentError: `start` is outside the limits, or `lower` is not below `upper`.
    """

    __slots__ = ()
    _handle: _native.Parameter

    def __init__(
        self,
        name: str,
        start: float,
        lower: float | None = None,
        upper: float | None = None,
        fixed: bool = False,
    ) -> None:
        native = _native.Parameter(
            require_str(name, "a parameter's name"),
            require_float(start, f"the start of '{name}'"),
            -math.inf if lower is None else require_float(lower, f"the lower limit of '{name}'"),
            math.inf if upper is None else require_float(upper, f"the upper limit of '{name}'"),
            require_bool(fixed, "fixed"),
        )
        _WRAPPERS.bind_handle(self, native)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_parameter, (self._handle.save_state(),)

    @property
    def start(self) -> float:
        """The initial value of a fit, without a blinding offset."""
        return self._handle.start

    @property
    def fixed(self) -> bool:
        """Whether fits keep the parameter at `start`."""
        return self._handle.fixed

    def blinded(self, key: str, scale: float) -> "Parameter":
        """Create a parameter whose value is reported and accepted with a hidden offset.

        Args:
            key: The phrase that seeds the offset.
            scale: The standard deviation of the normally distributed offset, in the unit of the
                parameter.

        Returns:
            A new parameter of the same name.

        Raises:
            ArgumentError: The parameter is fixed, or `scale` is not positive.
        """
        (parameter,) = wrap_parameters(
            [self._handle.blinded(require_str(key, "the key"), require_float(scale, "scale"))]
        )
        cell = find_running_cell()
        definition = self.name, self.start, self.lower, self.upper, key, float(scale)
        return (
            parameter
            if cell is None or self._handle.blind
            else cell.reuse_object(definition, parameter)
        )

    def __repr__(self) -> str:
        if self._handle.blind:
            return f"Parameter({self.name!r}, blinded)"
        fixed = ", fixed=True" if self.fixed else ""
        return f"Parameter({self.name!r}, {self.start}, {self.lower}, {self.upper}{fixed})"


class Observable(_Variable):
    """A column of the data, with the range on which shapes are normalised.

    Args:
        name: The name of the column. Observables with the same name are the same observable.
        lower: The finite lower end of the range, in the unit of the column.
        upper: The finite upper end of the range, in the same unit.
    """

    __slots__ = ()
    _handle: _native.Observable

    def __init__(self, name: str, lower: float, upper: float) -> None:
        native = _native.Observable(
            require_str(name, "an observable's name"),
            require_float(lower, f"the lower end of '{name}'"),
            require_float(upper, f"the upper end of '{name}'"),
        )
        _WRAPPERS.bind_handle(self, native)

    def __reduce__(self) -> tuple[Any, ...]:
        return Observable, (self.name, self.lower, self.upper)

    def __repr__(self) -> str:
        return f"Observable({self.name!r}, {self.lower}, {self.upper})"


def _list_descendants_for_pickle(root: _native.Expr) -> list[Expr]:
    """Return the subexpressions to pickle before the arguments of `root`, in topological order.

    To stay under pickle's recursion limit, a node lists all its inner descendants if a multiple of
    `_PICKLE_DEPTH_INTERVAL` lies between its depth and that of its deepest argument.
    """
    pending = root.arguments
    argument_depth = max((argument.depth for argument in pending), default=0)
    if root.depth // _PICKLE_DEPTH_INTERVAL == argument_depth // _PICKLE_DEPTH_INTERVAL:
        return []
    descendants: dict[int, _native.Expr] = {}
    while pending:
        native = pending.pop()
        if native.depth > 0 and descendants.setdefault(native.address, native) is native:
            pending += native.arguments
    return [from_native(native) for native in sorted(descendants.values(), key=lambda n: n.depth)]


def _restore_constant(value: float) -> Expr:
    return from_native(_native.Expr(value))


def _restore_parameter(state: Any) -> Expr:
    return from_native(_native.Parameter.restore_state(state))


def _restore_call(_descendants: list[Expr], symbol: str, arguments: list[Expr]) -> Expr:
    return _call(symbol, *arguments)


def _restore_piecewise(
    _descendants: list[Expr], arguments: list[Value], edges: list[list[float]]
) -> Expr:
    return make_flat_piecewise(arguments[: len(edges)], edges, arguments[len(edges) :])


def _call(symbol: str, *arguments: Value) -> Expr:
    if any(map(is_complex, arguments)):
        from femtobarn.stats.complex_expression import call_any  # it imports this module

        return cast("Expr", call_any(symbol, *arguments))
    return from_native(_native.call(symbol, [to_native(argument) for argument in arguments]))


def _apply_arithmetic(symbol: str, a: Expr, b: Value) -> Expr:
    """Like `_call`, but faster, for the operators whose result is always a new node."""
    if not isinstance(b, Expr | float):
        return _call(symbol, a, b)
    native = _native.call(symbol, [a._handle, to_native(b)])
    result: Expr = _WRAPPERS.bind_handle(object.__new__(Expr), native)
    return result


def make_flat_piecewise(
    arguments: Sequence[Value], edges: Sequence[Sequence[float]], values: Sequence[Value]
) -> Expr:
    """Return `piecewise` for one argument and edge list for each axis, and row-major `values`."""
    return from_native(
        _native.piecewise(list(map(to_native, arguments)), edges, list(map(to_native, values)))
    )
