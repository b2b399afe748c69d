"""The values and the `functions` section of the amplitude-serialization format."""

import cmath
import difflib
import json
import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn.amplitudes.line_shapes import LineShape
from femtobarn.amplitudes.spin import ChannelBreitWigner, MultichannelBreitWigner, WidthChannel
from femtobarn.amplitudes.vertices import (
    BlattWeisskopf,
    FormFactor,
    MomentumPower,
    require_half_integer,
)
from femtobarn.stats.expression import Value

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NAME = r"[^\W\d]\w*"
# Julia reads a number before a name as a product that binds more tightly than division.
_TOKEN = re.compile(
    rf"(?P<function>{_NAME}(?=\s*\())|(?P<name>{_NAME})"
    rf"|(?P<number>{_NUMBER})(?:(?P<factor>{_NAME}\b)(?!\s*\()(?P<power>\s*\^\s*{_NUMBER})?)?"
)
_CONSTANTS = {"i": "1j", "im": "1j", "pi": "pi", "π": "pi"}
_JSON_TYPES: dict[type, str] = {dict: "an object", list: "a list", str: "text"}


def get_entry(container: Any, key: str, expected_type: type | None = None) -> Any:
    """Return a required entry of a JSON object."""
    if not isinstance(container, Mapping):
        raise ArgumentError(f"expected an object with '{key}', but found {container!r:.60}")
    if key not in container:
        raise ArgumentError(f"'{key}' is missing")
    value = container[key]
    if expected_type is not None and not isinstance(value, expected_type):
        raise ArgumentError(f"'{key}' is {value!r:.60}; it must be {_JSON_TYPES[expected_type]}")
    return value


def check_key_spelling(container: Mapping[str, Any], optional_key: str) -> None:
    """Raise if `container` has a misspelling of `optional_key` in place of its value."""
    if container.get(optional_key):
        return
    for key in container:
        similarity = difflib.SequenceMatcher(a=str(key).lower(), b=optional_key).ratio()
        if key != optional_key and similarity > 0.85:
            raise ArgumentError(f"the key {key!r} is unknown; write '{optional_key}'")


def get_complex(container: Any, key: str) -> complex:
    """Return a finite number, or text such as "1.5 - 2i"."""
    value = get_entry(container, key)
    try:
        if isinstance(value, str):
            text = re.sub(r"\s*([-+])\s*", r"\1", value).replace("+-", "-")
            number = complex(re.sub(r"\s*\*?\s*im?\b", "j", text))
        else:
            number = complex(value)
        if cmath.isfinite(number) and not isinstance(value, bool):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise ArgumentError(f"'{key}' is {value!r:.60}; it must be a finite number, such as '1.5 - 2i'")


def get_real(container: Any, key: str) -> float:
    """Return a finite real number."""
    number = get_complex(container, key)
    if number.imag != 0:
        raise ArgumentError(f"'{key}' is {container[key]!r}; it must be real")
    return number.real


def get_half_integer(container: Any, key: str) -> Fraction:
    """Return a multiple of 1/2."""
    return require_half_integer(get_entry(container, key), f"'{key}'")


def get_orbital_momentum(container: Any) -> int:
    """Return the entry "l"."""
    number = get_half_integer(container, "l")
    if number.denominator != 1 or number < 0:
        raise ArgumentError(f"'l' is {number}; it must be a whole number of at least 0")
    return int(number)


def format_complex(number: complex) -> str:
    """Return the text of a complex number, with all its digits."""
    return f"{number.real!r} {'-' if number.imag < 0 else '+'} {abs(number.imag)!r}i"


def translate_expression(expression: str) -> str:
    """Convert the text of a generic function, in one variable of any name, to a formula in s."""
    variables: set[str] = set()

    def translate_name(name: str) -> str:
        if name not in _CONSTANTS:
            variables.add(name)
        return _CONSTANTS.get(name, "s")

    def translate_token(token: re.Match[str]) -> str:
        if token["name"]:
            return translate_name(token["name"])
        if token["factor"]:
            return f"({token['number']} * {translate_name(token['factor'])}{token['power'] or ''})"
        return token[0]

    formula = _TOKEN.sub(translate_token, expression)
    if len(variables) > 1:
        raise ArgumentError(
            f"the expression has the names {sorted(variables)}; it may have only one variable, the "
            "squared mass"
        )
    return formula


class SerializedFunction(LineShape):
    """A line shape that was read from a file, with its name there.

    Args:
        definition: An entry of the file's `functions`.
        resolve: Receives a name such as "rho_mass" and its value in the file, and returns the
            number or the parameter to use.
    """

    def __init__(
        self, definition: Mapping[str, Any], resolve: Callable[[str, float], Value]
    ) -> None:
        name, kind = definition["name"], get_entry(definition, "type", str)

        def read_value(container: Any, key: str, suffix: str = "") -> Value:
            return resolve(f"{name}_{key}{suffix}", get_real(container, key))

        def read_channel(container: Any, suffix: str = "") -> tuple[float, float, int, Value]:
            masses = get_real(container, "ma"), get_real(container, "mb")
            return *masses, get_orbital_momentum(container), read_value(container, "d", suffix)

        fields: dict[str, Any] = {}
        if kind == "BreitWigner":
            mass, width = read_value(definition, "mass"), read_value(definition, "width")
            fields["line"] = ChannelBreitWigner(mass, width, *read_channel(definition))
        elif kind == "MultichannelBreitWigner":
            channels = [
                WidthChannel(read_value(entry, "gsq", str(index)), *read_channel(entry, str(index)))
                for index, entry in enumerate(get_entry(definition, "channels", list), 1)
            ]
            fields["line"] = MultichannelBreitWigner(read_value(definition, "mass"), channels)
        elif kind == "Polynomial":
            coefficients = [
                get_complex({"coefficients": value}, "coefficients")
                for value in get_entry(definition, "coefficients", list)
            ]
            fields["formula"] = " + ".join(
                f"({value.real!r} + {value.imag!r} * 1j) * s^{power}"
                for power, value in enumerate(coefficients)
            )
        elif kind in ("generic_function", "custom"):
            fields["formula"] = translate_expression(get_entry(definition, "expression", str))
        else:
            raise ArgumentError(
                f"its type is {kind!r}; a line shape must be a BreitWigner, a "
                "MultichannelBreitWigner, a Polynomial or a generic_function"
            )
        super().__init__(
            "SerializedFunction", name=name, definition=json.dumps(definition), **fields
        )


def read_form_factor(
    definition: Mapping[str, Any], resolve: Callable[[str, float], Value]
) -> FormFactor:
    """Convert an entry of `functions` to a form factor; see `SerializedFunction`."""
    kind = get_entry(definition, "type", str)
    if kind == "BlattWeisskopf":
        radius = resolve(f"{definition['name']}_radius", get_real(definition, "radius"))
        return BlattWeisskopf(get_orbital_momentum(definition), radius)
    if kind == "MomentumPower":
        return MomentumPower(get_orbital_momentum(definition))
    raise ArgumentError(
        f"its type is {kind!r}; a form factor must be a BlattWeisskopf or a MomentumPower"
    )
