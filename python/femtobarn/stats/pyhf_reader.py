"""Reads HistFactory workspaces in pyhf's JSON format."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from femtobarn._native import ArgumentError
from femtobarn.stats.arguments import (
    Interval,
    require_bool,
    require_float_list,
    require_host_array,
    require_instance,
    require_list,
    require_named_items,
)
from femtobarn.stats.expression import Parameter
from femtobarn.stats.json_documents import PathArgument, pause_garbage_collection
from femtobarn.stats.modifiers import (
    INTERPOLATIONS,
    HistoSys,
    Interpolation,
    Lumi,
    Modifier,
    NormFactor,
    NormSys,
    ShapeFactor,
    ShapeSys,
    StatError,
    find_choice,
)
from femtobarn.stats.pyhf_patches import apply_patches
from femtobarn.stats.templates import (
    ConstraintTerm,
    Sample,
    TemplateDataset,
    TemplateModel,
    convert_channels,
)
from femtobarn.stats.workspace import Workspace

_MODIFIER_TYPES = (
    "normfactor",
    "lumi",
    "normsys",
    "histosys",
    "staterror",
    "shapesys",
    "shapefactor",
)
#: The field of a `ConstraintTerm` that each of a measurement's settings gives.
_CONSTRAINT_SETTINGS = {"auxdata": "auxiliary", "sigmas": "sigma", "factors": "tau"}
_SETTINGS = ("name", "inits", "bounds", "fixed", *_CONSTRAINT_SETTINGS)
_JSON_TYPE_NAMES: dict[type, str] = {str: "a string", list: "a list", dict: "an object"}


def _get_field(owner: Any, key: str, expected_type: type = object) -> Any:
    """Return the field `key` of a JSON object."""
    if type(owner) is not dict and not isinstance(owner, Mapping):
        raise ArgumentError(f"expected an object with '{key}', not {type(owner).__name__}")
    if (value := owner.get(key)) is None:
        raise ArgumentError(f"'{key}' is missing")
    if not isinstance(value, expected_type):
        raise ArgumentError(
            f"'{key}' must be {_JSON_TYPE_NAMES[expected_type]}, not {type(value).__name__}"
        )
    return value


def _locate_error(error: ArgumentError, kind: str, item: Any, index: int) -> ArgumentError:
    """Return `error`, preceded by the name, or else the index, of the item in which it occurred."""
    name = item.get("name") if isinstance(item, Mapping) else None
    separator = ", " if str(error).startswith(("sample ", "modifier ", "parameter ")) else ": "
    return ArgumentError(
        f"{kind} {repr(name) if isinstance(name, str) else index}{separator}{error}"
    )


def _index_by_name(items: list[Any], kind: str) -> dict[str, Any]:
    items_by_name = {}
    for index, item in enumerate(items):
        try:
            name = _get_field(item, "name", str)
            if name in items_by_name:
                raise ArgumentError("it is listed twice; remove or rename one")
        except ArgumentError as error:
            raise _locate_error(error, kind, item, index) from None
        items_by_name[name] = item
    return items_by_name


def _select_measurement(document: Any, name: str | None) -> tuple[str, Any, dict[str, Any]]:
    """Return the measurement's name, its parameter of interest and its settings by name."""
    measurements = _index_by_name(_get_field(document, "measurements", list), "measurement")
    if not measurements:
        raise ArgumentError("'measurements' is empty; it must have at least one")
    name = next(iter(measurements)) if name is None else require_instance(name, str, "measurement")
    if name not in measurements:
        raise ArgumentError(f"there is no measurement {name!r}; use one of {list(measurements)}")
    try:
        config = _get_field(measurements[name], "config", dict)
        settings = _get_field(config, "parameters", list) if "parameters" in config else []
        poi = _get_field(config, "poi", str) if config.get("poi") is not None else ""
        return name, poi, _index_by_name(settings, "parameter")
    except ArgumentError as error:
        raise _locate_error(error, "measurement", measurements[name], 0) from None


class _ChannelReader(NamedTuple):
    """Converts channels. `staterror_channels` collects the channels in which each name occurs."""

    settings: dict[str, Any]
    normsys_interpolation: Interpolation
    histosys_interpolation: Interpolation
    staterror_channels: dict[str, set[str]]

    def read_modifier(self, modifier: Any) -> Modifier:
        name, kind = _get_field(modifier, "name", str), _get_field(modifier, "type", str)
        if kind == "normsys":
            data = _get_field(modifier, "data", dict)
            down, up = _get_field(data, "lo"), _get_field(data, "hi")
            return NormSys(name, down, up, self.normsys_interpolation)
        if kind == "histosys":
            data = _get_field(modifier, "data", dict)
            down, up = _get_field(data, "lo_data"), _get_field(data, "hi_data")
            return HistoSys(name, down, up, self.histosys_interpolation)
        if kind == "staterror":
            return StatError(name, _get_field(modifier, "data"))
        if kind == "shapesys":
            return ShapeSys(name, _get_field(modifier, "data"))
        if kind == "lumi":
            if (sigmas := self.settings.get(name, {}).get("sigmas")) is None:
                raise ArgumentError("the measurement gives it no 'sigmas'; add its uncertainty")
            (sigma,) = require_float_list(sigmas, "'sigmas' of the measurement", 1)
            return Lumi(name, sigma) if sigma != 0 else NormFactor(name)
        find_choice(kind, _MODIFIER_TYPES, "the type")
        return NormFactor(name) if kind == "normfactor" else ShapeFactor(name)

    def read_sample(self, sample: Any, channel: str) -> Sample:
        counts, modifiers = _get_field(sample, "data", list), []
        for index, modifier in enumerate(_get_field(sample, "modifiers", list)):
            try:
                modifiers.append(self.read_modifier(modifier))
            except ArgumentError as error:
                raise _locate_error(error, "modifier", modifier, index) from None
            if modifier["type"] == "staterror":
                self.staterror_channels.setdefault(modifier["name"], set()).add(channel)
        return Sample(_get_field(sample, "name", str), counts, None, modifiers)

    def read_channel(self, channel: Any) -> list[Sample]:
        samples = []
        try:
            for index, sample in enumerate(_get_field(channel, "samples", list)):
                try:
                    samples.append(self.read_sample(sample, channel["name"]))
                except ArgumentError as error:
                    raise _locate_error(error, "sample", sample, index) from None
        except ArgumentError as error:
            raise _locate_error(error, "channel", channel, 0) from None
        return samples


def list_set_members(name: str, parameters: Mapping[str, Parameter]) -> list[Parameter]:
    """Return the parameter `name`, or else those of the bins: `name[0]`, `name[1]` and so on."""
    if name in parameters:
        return [parameters[name]]
    members: list[Parameter] = []
    while (member := parameters.get(f"{name}[{len(members)}]")) is not None:
        members.append(member)
    return members


def _make_parameter(name: str, start: float, limits: Sequence[float], fixed: bool) -> Parameter:
    lower, upper = limits
    if fixed and lower <= upper:  # the limits of a fixed parameter have no effect
        lower, upper = min(lower, start), max(upper, start)
    return Parameter(name, start, lower, upper, fixed or lower == upper)


def _apply_settings(
    settings: Mapping[str, Any], members: list[Parameter], default_model: TemplateModel
) -> tuple[list[Parameter], list[ConstraintTerm]]:
    """Return `members` and their constraint terms, as a measurement's `settings` change them."""
    if unknown := [key for key in settings if key not in _SETTINGS]:
        raise ArgumentError(f"{unknown[0]!r} is unknown; use {', '.join(_SETTINGS)}")
    count = len(members)
    columns = {
        key: require_float_list(settings[key], f"'{key}'", count)
        for key in ("inits", *_CONSTRAINT_SETTINGS)
        if key in settings
    }
    starts = columns.pop("inits", [member.start for member in members])
    limits = [[member.lower, member.upper] for member in members]
    if "bounds" in settings:
        limits = require_host_array(settings["bounds"], "'bounds'", (count, 2)).tolist()
    flags = settings.get("fixed", False)
    flags = flags if isinstance(flags, list) and len(flags) == count else [flags] * count
    if columns.get("sigmas") == [0]:  # an exact luminosity
        flags, columns = [True], {}
    parameters = [
        _make_parameter(member.name, start, ends, require_bool(flag, "'fixed'") or member.fixed)
        for member, start, ends, flag in zip(members, starts, limits, flags, strict=True)
    ]
    if "factors" in columns and "auxdata" not in columns:  # pyhf keeps (count / error)^2
        default_terms = default_model.constraints
        if all(member.name in default_terms for member in members):
            columns["auxdata"] = [default_terms[m.name].auxiliary or 0.0 for m in members]
    terms = []
    for k, member in enumerate(members if columns else ()):
        fields: dict[str, Any] = {_CONSTRAINT_SETTINGS[key]: columns[key][k] for key in columns}
        terms.append(ConstraintTerm(member.name, **fields))
    return parameters, terms


def _report_unused_settings(names: list[str], parameters: Iterable[str], measurement: str) -> None:
    """Refuse a name that differs from a parameter's only in case, and warn of the other `names`.

    Valid workspaces keep the settings of samples and channels that were removed from them.
    """
    if not names:
        return
    stems = (name.partition("[")[0] for name in parameters)
    spellings = {stem.casefold(): stem for stem in stems}
    for name in names:
        if (spelling := spellings.get(name.casefold())) is not None:
            raise ArgumentError(
                f"measurement {measurement!r}, parameter {name!r}: no modifier has that name; "
                f"write {spelling!r}, or remove the entry"
            )
    warnings.warn(
        f"measurement {measurement!r}: the settings of {', '.join(map(repr, names))} are ignored, "
        "since no modifier has such a name; correct or remove them",
        stacklevel=5,  # the caller of read_pyhf
    )


def _apply_bounds(parameters: dict[str, Parameter], bounds: Any) -> None:
    for name, interval in require_named_items(bounds, "bounds"):
        if (parameter := parameters.get(name)) is None:
            raise ArgumentError(f"bounds has {name!r}, which is no parameter of the workspace")
        lower, upper = require_float_list(interval, f"the bounds of {name!r}", 2)
        start = parameter.start if parameter.fixed else min(max(parameter.start, lower), upper)
        parameters[name] = _make_parameter(name, start, (lower, upper), parameter.fixed)


def _read_counts(document: Any, channels: Mapping[str, Sequence[Sample]]) -> dict[str, Any]:
    observations = _index_by_name(_get_field(document, "observations", list), "observation")
    counts = {}
    for name in channels:
        if name not in observations:
            raise ArgumentError(f"channel {name!r} has no entry in 'observations'; add its counts")
        try:
            counts[name] = _get_field(observations[name], "data", list)
        except ArgumentError as error:
            raise _locate_error(
                error, "the observation of channel", observations[name], 0
            ) from None
    return counts


def _read_workspace(
    document: Any,
    measurement: str | None,
    given_parameters: Sequence[Parameter],
    bounds: Mapping[str, Interval] | None,
    interpolations: tuple[Interpolation, Interpolation],
) -> Workspace:
    if isinstance(document, Mapping) and "distributions" in document:
        raise ArgumentError("this is an HS3 file; read it with read_hs3_workspace")
    specifications = _index_by_name(_get_field(document, "channels", list), "channel")
    measurement, poi, settings = _select_measurement(document, measurement)
    reader = _ChannelReader(settings, *interpolations, {})
    channels = {name: reader.read_channel(channel) for name, channel in specifications.items()}
    if any(len(names) > 1 for names in reader.staterror_channels.values()):
        channels = dict(sorted(channels.items()))  # the order in which pyhf numbers their bins

    # The settings change the defaults, which only a first model can tell.
    converted_channels = convert_channels(channels)
    default_model = TemplateModel._from_converted(converted_channels, (), ())
    parameters = {parameter.name: parameter for parameter in default_model.parameters}
    terms, unused_names = [], []
    for name, entry in settings.items():
        if not (members := list_set_members(name, parameters)):
            # A background-only workspace keeps the POI's settings, and pyhf's converter always
            # writes those of the luminosity.
            if name not in (poi, "lumi"):
                unused_names.append(name)
            continue
        try:
            changed_parameters, changed_terms = _apply_settings(entry, members, default_model)
        except ArgumentError as error:
            raise ArgumentError(
                f"measurement {measurement!r}, parameter {name!r}: {error}"
            ) from None
        parameters |= {parameter.name: parameter for parameter in changed_parameters}
        terms += changed_terms
    _report_unused_settings(unused_names, parameters, measurement)
    _apply_bounds(parameters, bounds)
    for parameter in require_list(given_parameters, "parameters"):
        parameters[require_instance(parameter, Parameter, "each entry of parameters").name] = (
            parameter
        )
    model = TemplateModel._from_converted(converted_channels, list(parameters.values()), terms)

    auxiliary = {name: term.auxiliary or 0.0 for name, term in model.constraints.items()}
    data = TemplateDataset(_read_counts(document, channels), auxiliary)
    model._handle.validate_data(data._handle)
    poi_members = list_set_members(poi, parameters)
    if len(poi_members) > 1:
        raise ArgumentError(
            f"the parameter of interest {poi!r} has {len(poi_members)} bins; name one of them"
        )
    return Workspace(model, data, poi_members[0].name if poi_members else None)


@pause_garbage_collection()
def read_pyhf(
    source: PathArgument | Mapping[str, Any],
    patches: Any = (),
    *,
    measurement: str | None = None,
    parameters: Sequence[Parameter] = (),
    bounds: Mapping[str, Interval] | None = None,
    normsys_interpolation: Interpolation = "code4",
    histosys_interpolation: Interpolation = "code4p",
) -> Workspace:
    """Read a HistFactory workspace in pyhf's JSON format.

    Args:
        source: The path of a file, which may be compressed with gzip, or the parsed content.
        patches: JSON patches to apply in order. Each is a path or a list of operations. A patch of
            a patch set is a tuple of the set's path or content, and the patch's name or values.
        measurement: The name of the measurement that configures the parameters; by default the
            first.
        parameters: Parameters that replace those of the same names, for instance to blind one or
            to share it with another model.
        bounds: Limits by parameter name, in its unit, that replace those of the workspace.
        normsys_interpolation: The interpolation of every normsys, which the format does not store.
        histosys_interpolation: The interpolation of every histosys.

    Returns:
        The model, its observed data, and the measurement's parameter of interest. That is None if
        no sample has it, as in a workspace without its signal patch.

    Raises:
        ArgumentError: If the workspace or a patch is invalid. The message is one line, which names
            the channel, sample and modifier.
        FileError: If a file cannot be opened.

    Warns:
        UserWarning: If the measurement has settings for a name that no modifier has.
    """
    find_choice(normsys_interpolation, INTERPOLATIONS, "normsys_interpolation")
    find_choice(histosys_interpolation, INTERPOLATIONS, "histosys_interpolation")
    document = apply_patches(source, patches)
    interpolations = (normsys_interpolation, histosys_interpolation)
    try:
        return _read_workspace(document, measurement, parameters, bounds, interpolations)
    except ArgumentError as error:
        prefix = f"{source}: " if isinstance(source, str | os.PathLike) else ""
        raise ArgumentError(prefix + "\\n".join(str(error).splitlines())) from None
