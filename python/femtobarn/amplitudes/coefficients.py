"""Complex coefficients of waves."""

import cmath

from femtobarn._native import stats as _native
from femtobarn.amplitudes.arguments import require_complex, require_complex_number
from femtobarn.stats.arguments import require_bool, require_float, require_str
from femtobarn.stats.complex_expression import AnyValue, ComplexExpr
from femtobarn.stats.expression import Expr, from_native
from femtobarn.stats.records import Record


class Cartesian(ComplexExpr):
    """A complex coefficient with the two parameters `{name}_re` and `{name}_im`.

    For limits, blinding or shared parts, use `stats.ComplexExpr(real, imag)` with any formulas.

    Args:
        name: The prefix of the parameters' names.
        start: The initial value.
        fixed: Whether fits keep both parameters at `start`.
    """

    __slots__ = ()

    def __init__(self, name: str, start: complex, *, fixed: bool = False) -> None:
        self._handle = _native.make_cartesian(
            require_str(name, "name"),
            require_complex_number(start, f"the start of '{name}'"),
            require_bool(fixed, "fixed"),
        )


class Polar(ComplexExpr):
    """A complex coefficient with the parameters `{name}_magnitude` and `{name}_phase`, in radians.

    Prefer `Cartesian` for a coefficient that may be near 0, where the phase is undetermined. For
    limits, blinding or shared parts, use `stats.polar(magnitude, phase)` with any formulas.

    Args:
        name: The prefix of the parameters' names.
        start: The initial value, as a complex number; or with `phase`, its magnitude.
        phase: The initial phase, in radians.
        fixed: Whether fits keep both parameters at their initial values.
    """

    __slots__ = ()

    def __init__(
        self, name: str, start: complex, phase: float | None = None, *, fixed: bool = False
    ) -> None:
        if phase is not None:
            start = cmath.rect(require_float(start, "the magnitude"), require_float(phase, "phase"))
        self._handle = _native.make_polar(
            require_str(name, "name"),
            require_complex_number(start, f"the start of '{name}'"),
            require_bool(fixed, "fixed"),
        )


class CpCoefficient(Record):
    """The coefficients of one wave in a decay and in its CP conjugate.

    A model uses `plus`, and the model that `Isobar.conjugate` returns uses `minus`.

    Args:
        plus: The coefficient in the model itself: a complex number or formula.
        minus: The coefficient in the conjugate model.
    """

    def __init__(self, plus: AnyValue, minus: AnyValue) -> None:
        super().__init__(
            "CpCoefficient",
            plus=require_complex(plus, "plus"),
            minus=require_complex(minus, "minus"),
        )

    @property
    def plus(self) -> ComplexExpr:
        """The coefficient in the model itself."""
        return ComplexExpr(self.arguments["plus"].real, self.arguments["plus"].imag)

    @property
    def minus(self) -> ComplexExpr:
        """The coefficient in the conjugate model."""
        return ComplexExpr(self.arguments["minus"].real, self.arguments["minus"].imag)

    @property
    def asymmetry(self) -> Expr:
        """The CP asymmetry of the squared magnitudes, `(minus - plus) / (minus + plus)`."""
        return from_native(_native.make_cp_asymmetry(self._handle))


class CpCartesian(CpCoefficient):
    """The coefficients (x + dx) + i (y + dy) and (x - dx) + i (y - dy) of the two charges.

    The parameters are `{name}_re`, `{name}_im`, `{name}_delta_re` and `{name}_delta_im`.

    Args:
        name: The prefix of the parameters' names.
        start: The initial value of x + i y.
        delta: The initial value of dx + i dy.
        fixed: Whether the wave is the reference. Then x, y and dy are fixed, and dx is free.
    """

    def __init__(
        self, name: str, start: complex, delta: complex = 0, *, fixed: bool = False
    ) -> None:
        self._handle = _native.make_cp_cartesian(
            require_str(name, "name"),
            require_complex_number(start, f"the start of '{name}'"),
            require_complex_number(delta, f"the delta of '{name}'"),
            require_bool(fixed, "fixed"),
        )
