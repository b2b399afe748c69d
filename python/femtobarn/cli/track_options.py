"""The text forms of the fields, substances, layers and surfaces of `femtobarn tracks`."""

import ast
import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from femtobarn import ArgumentError, files, tracks
from femtobarn.cli.flags import OptionError, convert_option_errors
from femtobarn.tracks.material import require_substance

PARTICLE_MASSES = {
    "electron": tracks.ELECTRON_MASS,
    "muon": tracks.MUON_MASS,
    "pion": tracks.PION_MASS,
    "kaon": tracks.KAON_MASS,
    "proton": tracks.PROTON_MASS,
}


def parse_numbers(text: str) -> list[float] | None:
    """Return the numbers that `text` lists with commas or spaces between them, or None."""
    try:
        return [float(item) for item in text.strip("()[] ").replace(",", " ").split()] or None
    except ValueError:
        return None


def load_fields(
    texts: Sequence[str | None], map_options: Mapping[str, Any], outputs: Sequence[Path | None]
) -> list[float | tracks.FieldMap | None]:
    """Return the field that each text states: "BZ", "BX,BY,BZ" or the file of a map.

    `map_options` are the arguments of `FieldMap.read`. No map may be among `outputs`.
    """
    paths = [text for text in texts if text is not None and parse_numbers(text) is None]
    if map_options and not paths:
        raise OptionError(
            "--field-column, --field-unit and --field-length-unit apply only to the file of a map"
        )
    files.require_distinct_files(inputs=dict.fromkeys(paths), outputs=outputs)
    return [None if text is None else _load_field(text, map_options) for text in texts]


def _load_field(text: str, map_options: Mapping[str, Any]) -> float | tracks.FieldMap:
    numbers = parse_numbers(text)
    if numbers is None:
        try:
            return tracks.FieldMap.read(text, **map_options)
        except ArgumentError as error:
            message = str(error).replace("FieldMap.read(columns=...)", "--field-column")
            raise ArgumentError(message) from error
    if len(numbers) not in (1, 3):
        raise OptionError(
            f"the field is {text}; give BZ or BX,BY,BZ in tesla, or the file of a map"
        )
    with convert_option_errors("tracks"):
        return numbers[0] if len(numbers) == 1 else tracks.FieldMap.uniform(numbers)


def parse_mass(text: str) -> float | str:
    """Return the mass in GeV that `text` states or names, or else `text` as an expression."""
    numbers = parse_numbers(text) or []
    return numbers[0] if len(numbers) == 1 else PARTICLE_MASSES.get(text.lower(), text)


def parse_material_options(
    thickness: float | None,
    radiation_length: float | None,
    energy_loss: str | None,
    no_energy_loss: bool,
    passive: Sequence[str],
) -> dict[str, Any]:
    """Return the arguments `material`, `energy_loss` and `passive` of the fit, from those flags."""
    if thickness is not None and radiation_length is not None:
        raise OptionError("--thickness and --radiation-length exclude each other; give one")
    if no_energy_loss and energy_loss is not None:
        raise OptionError("--energy-loss and --no-energy-loss exclude each other; give one")
    material: tracks.ThinLayers | tracks.UniformMaterial | None = None
    if thickness is not None:
        material = tracks.ThinLayers(thickness)
    elif radiation_length is not None:
        material = tracks.UniformMaterial(radiation_length)
    substance = "none" if no_energy_loss else energy_loss or "silicon"
    constructors = {"cylinder": tracks.PassiveLayer.cylinder, "disc": tracks.PassiveLayer.disc}
    return {
        "material": material,
        "energy_loss": parse_substance(substance, "--energy-loss"),
        "passive": [parse_call(text, "--passive", constructors) for text in passive],
    }


def parse_medium(text: str) -> tracks.Substance | str:
    """Return the `medium` of --extrapolate-medium: a substance, or "vacuum"."""
    substance = None if text == "vacuum" else parse_substance(text, "--extrapolate-medium")
    return substance or "vacuum"


def parse_substance(text: str, flag: str) -> tracks.Substance | None:
    """Return the substance of `flag`: a name, a call such as "mix(argon=1)", or "none"."""
    if text.lower() in ("none", "off"):
        return None
    if "(" in text:
        constructors: dict[str, Callable[..., Any]] = {
            "mix": _mix_substances,
            "substance": tracks.Substance,
        }
        substance: tracks.Substance = parse_call(text, flag, constructors)
        return substance
    try:
        return require_substance(text)
    except ArgumentError:
        raise OptionError(
            f'{flag} is {text!r}; give none, "mix(NAME=FRACTION, ...)" or one of '
            + ", ".join(tracks.SUBSTANCES)
        ) from None


def make_cluster_file(path: str | None, options: Mapping[str, Any]) -> tracks.ClusterFile | None:
    """Return the clusters of --match-clusters. `options` are further arguments of `ClusterFile`."""
    if path is None and options:
        raise OptionError("the options --match-... apply only with --match-clusters")
    if path is not None and "max_distance" not in options:
        raise OptionError(
            "--match-clusters needs the largest distance in mm; give --match-distance"
        )
    return None if path is None else tracks.ClusterFile(path, **options)


def parse_surfaces(texts: list[str]) -> dict[str, list[Any]]:
    """Return the surfaces of --extrapolate by name. A text is "[NAME=]SURFACE[ or SURFACE...]"."""
    constructors = {
        constructor.__name__.lower(): constructor
        for constructor in (tracks.Cylinder, tracks.Disc, tracks.Plane, tracks.Point, tracks.Line)
    }
    surfaces: dict[str, list[Any]] = {}
    for text in texts:
        prefix = re.match(r"\s*([A-Za-z_]\w*)\s*=", text)
        calls = re.split(r"\bor\b", text[prefix.end() :] if prefix else text)
        alternatives = [parse_call(call, "--extrapolate", constructors) for call in calls]
        name = prefix[1] if prefix else type(alternatives[0]).__name__.lower()
        if name in surfaces:
            raise OptionError(
                f"--extrapolate has two surfaces named {name}; name each, as in "
                '"ecal=cylinder(1500)"'
            )
        surfaces[name] = alternatives
    return surfaces


def _mix_substances(**volume_fractions: float) -> tracks.Substance:
    return tracks.mix_substances(dict(volume_fractions.items()))


def parse_call(text: str, flag: str, constructors: Mapping[str, Callable[..., Any]]) -> Any:
    """Return the result of one of `constructors`, for the arguments that `text` gives it.

    The text is parsed, never executed. An argument is a number, a word, or a tuple of those.
    """
    try:
        call = ast.parse(text.strip(), mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            raise SyntaxError
        constructor = constructors[call.func.id.lower()]
        arguments = inspect.signature(constructor).bind(
            *map(_convert_argument, call.args),
            **{str(keyword.arg): _convert_argument(keyword.value) for keyword in call.keywords},
        )
    except (SyntaxError, KeyError, TypeError, ValueError, RecursionError, MemoryError):
        usages = (_format_usage(*item) for item in constructors.items())
        raise OptionError(f"{flag} is {text!r}; give {' or '.join(usages)}") from None
    try:
        return constructor(*arguments.args, **arguments.kwargs)
    except ValueError as error:
        raise OptionError(f"{flag} {text}: {error}") from error


def _convert_argument(node: ast.expr) -> Any:
    match node:
        case ast.Name(id=word):
            return math.inf if word == "inf" else word
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return tuple(map(_convert_argument, items))
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_convert_argument(operand)
    return ast.literal_eval(node)


def _format_usage(name: str, constructor: Callable[..., Any]) -> str:
    """Return a signature such as "disc(Z, THICKNESS, substance=...)"."""
    parameters = [
        "NAME=FRACTION, ..."
        if parameter.kind is parameter.VAR_KEYWORD
        else parameter.name.upper()
        if parameter.default is parameter.empty
        else f"{parameter.name}=..."
        for parameter in inspect.signature(constructor).parameters.values()
    ]
    return f"{name}({', '.join(parameters)})"
