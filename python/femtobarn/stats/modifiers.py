"""The modifiers of a sample in a HistFactory model.

A modifier only holds its arguments. `TemplateModel` validates and copies them, so that an error
can name the channel and the sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from femtobarn._native import ArgumentError
from femtobarn._native import graph as _native
from femtobarn.stats.arguments import require_float, require_float_list, require_list, require_str
from femtobarn.stats.expression import Parameter, Value, from_native, to_native
from femtobarn.stats.histograms import is_histogram

# Each list is in the order of the native enumeration.
Interpolation: TypeAlias = Literal["code0", "code1", "code2", "code4", "code4p", "code6"]
ConstraintKind: TypeAlias = Literal["none", "gaussian", "poisson"]
INTERPOLATIONS: tuple[Interpolation, ...] = get_args(Interpolation)
CONSTRAINT_KINDS: tuple[ConstraintKind, ...] = get_args(ConstraintKind)

#: The native fields: kind, name, parameters, down, up, errors, interpolation and constraint.
ModifierFields: TypeAlias = tuple[
    int, str, list[_native.Expr], list[float], list[float], list[float], int, int
]


@dataclass(frozen=True, slots=True, eq=False)
class NormFactor:
    """An unconstrained factor on all bins of a sample.

    Attributes:
        factor: A number, a parameter, any formula of parameters, or the name of a parameter, which
            by default starts at 1 within [0, 10].
    """

    factor: Value | str


@dataclass(frozen=True, slots=True, eq=False)
class Lumi:
    """A factor on all bins of a sample, with a Gaussian constraint around 1.

    Attributes:
        parameter: The luminosity relative to its nominal value, or the name of that parameter,
            which by default starts at 1 and stays within 5 `sigma`.
        sigma: The relative uncertainty of the luminosity.
    """

    parameter: Parameter | str
    sigma: float


@dataclass(frozen=True, slots=True, eq=False)
class NormSys:
    """An uncertainty of a sample's normalisation. Its parameter has a standard normal constraint.

    Attributes:
        parameter: A parameter in standard deviations, or the name of one, which by default starts
            at 0 within [-5, 5].
        down: The factor at -1.
        up: The factor at +1.
        interpolation: pyhf's name of the interpolation, or "code6" for ROOT's code 6. With "code1"
            and "code4" the factors must be positive. With "code0", "code2" and "code4p", the
            modifiers of a sample form one factor: 1 plus their shifts.
    """

    parameter: Parameter | str
    down: float
    up: float
    interpolation: Interpolation = "code4"


@dataclass(frozen=True, slots=True, eq=False)
class HistoSys:
    """An uncertainty of a sample's shape. Its parameter has a standard normal constraint.

    Attributes:
        parameter: A parameter in standard deviations, or the name of one, which by default starts
            at 0 within [-5, 5].
        down: The count of each bin at -1, in events.
        up: The count of each bin at +1, in events.
        interpolation: "code0", "code2" and "code4p" shift each bin; "code1", "code4" and "code6"
            multiply it.
    """

    parameter: Parameter | str
    down: ArrayLike
    up: ArrayLike
    interpolation: Interpolation = "code4p"


@dataclass(frozen=True, slots=True, eq=False)
class StatError:
    """The statistical uncertainty of simulated samples: a constrained factor for each bin.

    The samples that have a `StatError` of one name share its factors, whose relative width is the
    error of their sum. A factor whose sum or error is not positive is fixed at 1.

    Attributes:
        name: The parameters are `name[0]`, `name[1]` and so on. By default it is `staterror_` and
            the channel's name. If several channels use it, their bins are numbered consecutively.
        errors: The error of each bin, in events; by default the sample's `errors`.
        constraint: "gaussian", "poisson" or "none".
        parameters: A parameter for each bin. By default they start at 1 within [1e-10, 10].
    """

    name: str | None = None
    errors: ArrayLike | None = None
    constraint: ConstraintKind = "gaussian"
    parameters: Sequence[Parameter] | None = None


@dataclass(frozen=True, slots=True, eq=False)
class ShapeSys:
    """An uncertainty of one sample that is independent in each bin: a factor for each bin.

    A factor whose nominal count or error is not positive is fixed at 1.

    Attributes:
        name: The parameters are `name[0]`, `name[1]` and so on.
        errors: The error of each bin, in events.
        constraint: "poisson", "gaussian" or "none".
        parameters: A parameter for each bin. By default they start at 1 within [1e-10, 10].
    """

    name: str
    errors: ArrayLike | None
    constraint: ConstraintKind = "poisson"
    parameters: Sequence[Parameter] | None = None


@dataclass(frozen=True, slots=True, eq=False)
class ShapeFactor:
    """An unconstrained factor for each bin. Samples share it by name, also across channels.

    Attributes:
        name: The parameters are `name[0]`, `name[1]` and so on.
        parameters: A parameter or a formula of parameters for each bin. By default they are
            parameters that start at 1 within [0, 10], and are fixed if their bins are empty.
    """

    name: str
    parameters: Sequence[Value] | None = None


Modifier: TypeAlias = NormFactor | Lumi | NormSys | HistoSys | StatError | ShapeSys | ShapeFactor

_TYPES = get_args(Modifier)
_KINDS = {modifier_type: kind for kind, modifier_type in enumerate(_TYPES)}
_NONE, _GAUSSIAN = CONSTRAINT_KINDS.index("none"), CONSTRAINT_KINDS.index("gaussian")


def require_bin_values(values: Any, name: str) -> list[float]:
    """Return a number for each bin. A histogram gives its contents, with the last axis fastest."""
    if type(values) is list and set(map(type, values)) == {float}:
        return values
    if values is None:
        return []
    if is_histogram(values):
        values = np.ravel(values.values() if hasattr(values, "values") else values.counts)
    return require_float_list(values, name)


def find_choice(value: Any, choices: tuple[str, ...], name: str) -> int:
    """Return the index of `value` among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{name} is {value!r}; it must be one of {', '.join(choices)}")
    return choices.index(value)


def describe_modifier(modifier: Any) -> str:
    """Return a modifier's name and kind, as the native error messages give them."""
    name = next(
        (getattr(modifier, a) for a in ("name", "parameter", "factor") if hasattr(modifier, a)),
        None,
    )
    name = name.name if isinstance(name, Parameter) else name
    kind = type(modifier).__name__.lower()
    return f"modifier {name!r} ({kind})" if isinstance(name, str) else f"modifier ({kind})"


def _split_parameter(parameter: Any) -> tuple[str, list[_native.Expr]]:
    """Return the name and the list of parameters, of which one is empty."""
    if isinstance(parameter, str):
        return require_str(parameter, "the name"), []
    return "", [to_native(parameter)]


def convert_modifier(modifier: Modifier) -> ModifierFields:
    """Return the native fields of a modifier."""
    if (kind := _KINDS.get(type(modifier))) is None:
        raise ArgumentError(f"it must be one of {', '.join(t.__name__ for t in _TYPES)}")
    if isinstance(modifier, NormSys | HistoSys):
        code = find_choice(modifier.interpolation, INTERPOLATIONS, "interpolation")
        if isinstance(modifier, NormSys):
            down = [require_float(modifier.down, "the factor at -1")]
            up = [require_float(modifier.up, "the factor at +1")]
        else:
            down = require_bin_values(modifier.down, "the variation at -1")
            up = require_bin_values(modifier.up, "the variation at +1")
        return kind, *_split_parameter(modifier.parameter), down, up, [], code, _GAUSSIAN
    if isinstance(modifier, NormFactor):
        return kind, *_split_parameter(modifier.factor), [], [], [], 0, _NONE
    if isinstance(modifier, Lumi):
        sigma = require_float(modifier.sigma, "sigma")
        return kind, *_split_parameter(modifier.parameter), [], [], [sigma], 0, _GAUSSIAN
    name = "" if modifier.name is None else require_str(modifier.name, "the name")
    given = [] if modifier.parameters is None else require_list(modifier.parameters, "parameters")
    parameters = [to_native(parameter) for parameter in given]
    if isinstance(modifier, ShapeFactor):
        return kind, name, parameters, [], [], [], 0, _NONE
    errors = require_bin_values(modifier.errors, "the list of errors")
    constraint = find_choice(modifier.constraint, CONSTRAINT_KINDS, "constraint")
    return kind, name, parameters, [], [], errors, 0, constraint


def restore_modifier(fields: ModifierFields) -> Modifier:
    """Return the modifier that has the native `fields`, which include its parameters."""
    kind, name, natives, down, up, errors, code, constraint = fields
    parameters: list[Any] = [from_native(native) for native in natives]
    modifier_type = _TYPES[kind]
    if modifier_type is NormSys:
        return NormSys(parameters[0], down[0], up[0], INTERPOLATIONS[code])
    if modifier_type is HistoSys:
        return HistoSys(parameters[0], np.array(down), np.array(up), INTERPOLATIONS[code])
    if modifier_type is NormFactor:
        return NormFactor(parameters[0])
    if modifier_type is Lumi:
        return Lumi(parameters[0], errors[0])
    if modifier_type is ShapeFactor:
        return ShapeFactor(name, tuple(parameters))
    modifier: Modifier = modifier_type(
        name, np.array(errors) if errors else None, CONSTRAINT_KINDS[constraint], tuple(parameters)
    )
    return modifier
