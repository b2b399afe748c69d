"""Complex-valued formulas: pairs of real formulas, with the arithmetic of the C++ library."""

from typing import Any, TypeAlias

from femtobarn._native import ArgumentError
from femtobarn._native import graph as _native
from femtobarn.stats.arguments import Values
from femtobarn.stats.expression import Expr, Parameter, Value, from_native, is_complex, to_native

AnyValue: TypeAlias = "ComplexExpr | Expr | complex"
AnyNative: TypeAlias = _native.Expr | _native.ComplexExpr


class ComplexExpr:
    """An immutable complex formula, such as `1 / (m**2 - s - 1j * m * width)`.

    Arithmetic of a formula with a complex number gives one. It has the operators `+ - * / **`, and
    `abs` gives its magnitude. A shape takes only real formulas, such as `abs(z)**2` or `z.real`.

    Args:
        real: The real part, as a number or a formula.
        imag: The imaginary part, in the same unit.
    """

    __slots__ = ("_handle",)

    def __init__(self, real: Value = 0.0, imag: Value = 0.0) -> None:
        self._handle = _native.ComplexExpr(to_native(real), to_native(imag))

    @property
    def real(self) -> Expr:
        """The real part."""
        return from_native(self._handle.real)

    @property
    def imag(self) -> Expr:
        """The imaginary part."""
        return from_native(self._handle.imag)

    @property
    def parameters(self) -> list[Parameter]:
        """The parameters of the formula, in order of first use."""
        return (self.real + self.imag).parameters

    def conjugate(self) -> "ComplexExpr":
        """Return the complex conjugate."""
        return _call_complex("conj", self)

    def evaluate(self, values: Values | None = None) -> complex:
        """Evaluate a formula without observables.

        Args:
            values: Parameter values by name. Missing parameters take their start value.

        Returns:
            The value of the formula.
        """
        return complex(self.real.evaluate(values), self.imag.evaluate(values))

    def __repr__(self) -> str:
        return f"ComplexExpr({self.real!r}, {self.imag!r})"

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        from femtobarn.stats.ufuncs import apply_ufunc  # it imports this module

        return apply_ufunc(ufunc, method, inputs, options)

    def __reduce__(self) -> tuple[Any, ...]:
        return ComplexExpr, (self.real, self.imag)

    def __bool__(self) -> bool:
        raise ArgumentError("a formula has no truth value; use stats.where in place of if")

    def __abs__(self) -> Expr:
        magnitude: Expr = call_any("abs", self)
        return magnitude

    def __pos__(self) -> "ComplexExpr":
        return self

    def __neg__(self) -> "ComplexExpr":
        return _call_complex("-", self)

    def __add__(self, other: AnyValue) -> "ComplexExpr":
        return _call_complex("+", self, other)

    def __mul__(self, other: AnyValue) -> "ComplexExpr":
        return _call_complex("*", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: AnyValue) -> "ComplexExpr":
        return _call_complex("-", self, other)

    def __rsub__(self, other: AnyValue) -> "ComplexExpr":
        return _call_complex("-", other, self)

    def __truediv__(self, other: AnyValue) -> "ComplexExpr":
        return _call_complex("/", self, other)

    def __rtruediv__(self, other: AnyValue) -> "ComplexExpr":
        return _call_complex("/", other, self)

    def __pow__(self, other: AnyValue) -> "ComplexExpr":
        return _call_complex("pow", self, other)

    def __rpow__(self, other: AnyValue) -> "ComplexExpr":
        return _call_complex("pow", other, self)


def to_any_native(value: Any) -> AnyNative:
    """Return the native handle of a real or complex formula or number."""
    if isinstance(value, ComplexExpr):
        return value._handle
    return ComplexExpr(value.real, value.imag)._handle if is_complex(value) else to_native(value)


def to_complex_native(value: AnyValue) -> _native.ComplexExpr:
    """Return the native complex handle of a real or complex formula or number."""
    native = to_any_native(value)
    return native if isinstance(native, _native.ComplexExpr) else _native.ComplexExpr(native)


def from_any_native(native: AnyNative) -> Any:
    """Return the `Expr` or the `ComplexExpr` of a native handle."""
    if isinstance(native, _native.Expr):
        return from_native(native)
    wrapper = object.__new__(ComplexExpr)
    wrapper._handle = native
    return wrapper


def call_any(symbol: str, *arguments: AnyValue) -> Any:
    """Apply an operator or a function to real or complex arguments."""
    return from_any_native(_native.call_any(symbol, list(map(to_any_native, arguments))))


def _call_complex(symbol: str, *arguments: AnyValue) -> ComplexExpr:
    result: ComplexExpr = call_any(symbol, *arguments)
    return result
