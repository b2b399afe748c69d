"""Writes HistFactory workspaces in pyhf's JSON format.

The channels are written first. Reading them back gives pyhf's defaults, and the measurement then
lists whatever differs from those.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from femtobarn._native import ArgumentError
from femtobarn.stats.arguments import require_bool, require_instance, require_str
from femtobarn.stats.expression import Expr, Parameter
from femtobarn.stats.json_documents import PathArgument, write_json_document
from femtobarn.stats.modifiers import (
    HistoSys,
    Interpolation,
    Lumi,
    NormFactor,
    NormSys,
    ShapeFactor,
    describe_modifier,
)
from femtobarn.stats.pyhf_reader import list_set_members, read_pyhf
from femtobarn.stats.templates import ConstraintTerm, Sample, TemplateModel, as_template_dataset
from femtobarn.stats.workspace import Workspace

_UNBOUNDED_LIMIT = 1e10  # JSON has no infinity


def _list_factors(factor: Expr) -> Iterator[Expr]:
    """Yield the parameters and constants whose product is `factor`."""
    if factor.symbol == "*":
        for argument in factor.arguments:
            yield from _list_factors(argument)
    elif factor.kind in ("parameter", "constant"):
        yield factor
    else:
        raise ArgumentError("pyhf has no formulas, only products of parameters; write HS3 instead")


def _is_close(values: list[Any], defaults: list[Any]) -> bool:
    return all(math.isclose(a, b, rel_tol=1e-13) for a, b in zip(values, defaults, strict=True))


class _ChannelWriter:
    """Converts channels, and records which parameters each of pyhf's names stands for."""

    def __init__(self, model: TemplateModel, interpolations: dict[type, Interpolation]) -> None:
        self.terms = model.constraints
        self.sets: dict[str, list[Parameter]] = {}
        self.types: dict[str, str] = {}
        self._names = {parameter.name for parameter in model.parameters}
        self._interpolations = interpolations
        self._staterror_sets: dict[tuple[str, str], list[Parameter]] = {}

    def _record_set(self, kind: str, name: str, parameters: list[Any]) -> None:
        if not all(isinstance(parameter, Parameter) for parameter in parameters):
            raise ArgumentError("pyhf has no formulas, only parameters; write HS3 instead")
        known = self.sets.setdefault(name, parameters)
        if list(map(id, known)) != list(map(id, parameters)):
            raise ArgumentError(f"pyhf would give other parameters the same name {name!r}")
        self.types[name] = kind

    def _find_constraint_kind(self, parameters: list[Any]) -> str | None:
        terms = [self.terms.get(getattr(parameter, "name", "")) for parameter in parameters]
        kinds = {term.kind if term else None for term in terms}
        if len(kinds) > 1:
            raise ArgumentError("pyhf needs one kind of constraint term for all its bins")
        return kinds.pop()

    def _convert_factor(self, factor: Any) -> dict[str, Any]:
        if factor.kind == "constant":
            name = next(
                name
                for k in range(len(self._names) + 1)
                if (name := f"constant_{k}") not in self._names
            )
            self._names.add(name)
            factor = Parameter(name, factor.value, factor.value - 1, factor.value + 1, True)
        constraint = self._find_constraint_kind([factor])
        if constraint == "poisson":
            raise ArgumentError("pyhf has no Poisson constraint on a normalisation factor")
        kind, name = ("lumi", "lumi") if constraint else ("normfactor", factor.name)
        self._record_set(kind, name, [factor])
        return {"name": name, "type": kind, "data": None}

    def _convert_variation(self, modifier: Any) -> dict[str, Any]:
        kind, name = type(modifier).__name__.lower(), modifier.parameter.name
        if modifier.interpolation != self._interpolations[type(modifier)]:
            raise ArgumentError(
                f"the format does not store its interpolation, {modifier.interpolation}; if the "
                f"reader will select that for every {kind}, give it as {kind}_interpolation"
            )
        term = self.terms.get(name)
        if term is None or term.kind != "gaussian" or term.sigma != 1:
            raise ArgumentError("pyhf needs a Gaussian constraint of width 1 on its parameter")
        self._record_set(kind, name, [modifier.parameter])
        if isinstance(modifier, NormSys):
            return {"name": name, "type": kind, "data": {"hi": modifier.up, "lo": modifier.down}}
        data = {"hi_data": modifier.up.tolist(), "lo_data": modifier.down.tolist()}
        return {"name": name, "type": kind, "data": data}

    def _convert_bin_factors(self, modifier: Any, channel: str, sample: Sample) -> dict[str, Any]:
        name, parameters = modifier.name, list(modifier.parameters)
        constraint = self._find_constraint_kind(parameters)
        if constraint is None:
            self._record_set("shapefactor", name, parameters)
            return {"name": name, "type": "shapefactor", "data": None}
        if constraint == "poisson":
            if name in self.sets:
                raise ArgumentError("in pyhf, samples cannot share a Poisson constraint")
            self._record_set("shapesys", name, parameters)
        else:
            # The bins of a staterror continue from channel to channel.
            earlier_sets = {c: s for (n, c), s in self._staterror_sets.items() if n == name}
            if channel not in earlier_sets:
                self._staterror_sets[name, channel] = earlier_sets[channel] = parameters
                self.sets.pop(name, None)
            earlier_sets[channel] = parameters
            members = [p for key in sorted(earlier_sets) for p in earlier_sets[key]]
            self._record_set("staterror", name, members)
        errors = None if isinstance(modifier, ShapeFactor) else modifier.errors
        if errors is None:
            widths = [self.terms[parameter.name].sigma or 0.0 for parameter in parameters]
            errors = np.abs(sample.counts) * widths
        return {"name": name, "type": self.types[name], "data": errors.tolist()}

    def _convert_modifier(
        self, modifier: Any, channel: str, sample: Sample
    ) -> list[dict[str, Any]]:
        if isinstance(modifier, NormFactor | Lumi):
            factor: Any = modifier.parameter if isinstance(modifier, Lumi) else modifier.factor
            return [self._convert_factor(part) for part in _list_factors(factor)]
        if isinstance(modifier, NormSys | HistoSys):
            return [self._convert_variation(modifier)]
        return [self._convert_bin_factors(modifier, channel, sample)]

    def convert_sample(self, channel: str, sample: Sample) -> dict[str, Any]:
        """Return the JSON object of a sample of `TemplateModel.channels`."""
        modifiers: dict[tuple[str, str], dict[str, Any]] = {}
        for modifier in sample.modifiers:
            try:
                for entry in self._convert_modifier(modifier, channel, sample):
                    if modifiers.setdefault((entry["type"], entry["name"]), entry) is not entry:
                        raise ArgumentError("the sample has it twice, and pyhf would apply one")
            except ArgumentError as error:
                raise ArgumentError(
                    f"channel {channel!r}, sample {sample.name!r}, {describe_modifier(modifier)}: "
                    f"{error}"
                ) from None
        counts = np.asarray(sample.counts).tolist()
        return {"name": sample.name, "data": counts, "modifiers": list(modifiers.values())}


def _make_settings(
    kind: str, members: list[Parameter], defaults: list[Parameter]
) -> dict[str, Any]:
    """Return the initial values, limits and flag of `members`, where they differ from pyhf's."""
    settings: dict[str, Any] = {}
    starts = [member.start for member in members]
    if kind == "lumi" or starts != [default.start for default in defaults]:
        settings["inits"] = starts
    limits = [[max(m.lower, -_UNBOUNDED_LIMIT), min(m.upper, _UNBOUNDED_LIMIT)] for m in members]
    if kind == "lumi" or limits != [[default.lower, default.upper] for default in defaults]:
        settings["bounds"] = limits
    flags = [member.fixed for member in members]
    if flags != [default.fixed for default in defaults]:
        if not all(flags):
            raise ArgumentError(
                f"pyhf fixes all bins of {members[0].name!r} or none, except those without an "
                "error; write HS3 instead"
            )
        settings["fixed"] = True
    return settings


def _make_constraint_settings(
    kind: str, terms: list[ConstraintTerm], auxiliary: list[Any], defaults: list[ConstraintTerm]
) -> dict[str, Any]:
    """Return the auxiliary data and the widths of `terms`, where they differ from pyhf's."""
    settings: dict[str, Any] = {}
    if kind == "lumi" or not _is_close(auxiliary, [default.auxiliary for default in defaults]):
        settings["auxdata"] = auxiliary
    sigmas = [term.sigma for term in terms]
    if kind == "lumi" or not _is_close(sigmas, [default.sigma for default in defaults]):
        settings["auxdata"] = auxiliary
        settings |= (
            {"factors": [t.tau for t in terms]} if kind == "shapesys" else {"sigmas": sigmas}
        )
    return settings


def _make_document(
    workspace: Workspace, measurement: str, interpolations: dict[type, Interpolation]
) -> dict[str, Any]:
    model = require_instance(workspace.model, TemplateModel, "the workspace's model")
    data = as_template_dataset(workspace.data)
    model._handle.validate_data(data._handle)
    if blinded := [parameter.name for parameter in model.parameters if parameter._handle.blind]:
        raise ArgumentError(f"parameter {blinded[0]!r} is blinded, which the file would not be")
    writer = _ChannelWriter(model, interpolations)
    channels = [
        {"name": name, "samples": [writer.convert_sample(name, sample) for sample in samples]}
        for name, samples in model.channels.items()
    ]
    config: dict[str, Any] = {"poi": "", "parameters": [{"name": "lumi", "sigmas": [1.0]}]}
    if writer.types.get("lumi") != "lumi":
        config["parameters"] = []
    document = {
        "channels": channels,
        "observations": [
            {"name": c["name"], "data": data.counts[str(c["name"])].tolist()} for c in channels
        ],
        "measurements": [{"name": measurement, "config": config}],
        "version": "1.0.0",
    }
    default_model = read_pyhf(
        document,
        normsys_interpolation=interpolations[NormSys],
        histosys_interpolation=interpolations[HistoSys],
    ).model
    default_parameters = {parameter.name: parameter for parameter in default_model.parameters}
    default_terms = default_model.constraints
    set_names: dict[str, str] = {}
    config["parameters"] = []
    for name, members in writer.sets.items():
        kind, defaults = writer.types[name], list_set_members(name, default_parameters)
        for member in members:
            if member.name in set_names:
                raise ArgumentError(
                    f"parameter {member.name!r} belongs to {set_names[member.name]!r} and to "
                    f"{name!r}, which pyhf would make independent; write HS3 instead"
                )
            set_names[member.name] = name
        settings = _make_settings(kind, members, defaults)
        if terms := [writer.terms[m.name] for m in members if m.name in writer.terms]:
            auxiliary = [data.auxiliary.get(term.parameter, term.auxiliary) for term in terms]
            settings |= _make_constraint_settings(
                kind, terms, auxiliary, [default_terms[default.name] for default in defaults]
            )
        if settings:
            config["parameters"].append({"name": name, **settings})
    if workspace.poi is not None:
        config["poi"] = set_names[model.get_parameter(workspace.poi).name]
        if len(writer.sets[config["poi"]]) > 1:
            raise ArgumentError(f"in pyhf, the bin {workspace.poi!r} cannot be the POI")
    return document


def write_pyhf(
    path: PathArgument | None,
    workspace: Workspace,
    *,
    force: bool = False,
    measurement: str = "measurement",
    normsys_interpolation: Interpolation = "code4",
    histosys_interpolation: Interpolation = "code4p",
) -> dict[str, Any]:
    """Write a template model and its data in pyhf's JSON format, with the same likelihood.

    pyhf names the parameters of bins after their modifier, and a constrained factor "lumi". An
    infinite limit is written as 1e10, and a constant factor as a fixed parameter.

    Args:
        path: The file, which is compressed if it ends in ".gz", or None to write no file.
        workspace: The `TemplateModel`, its data and its parameter of interest.
        force: Whether to replace an existing file.
        measurement: The name of the workspace's one measurement.
        normsys_interpolation: The interpolation that every `NormSys` must have. The format does not
            store it, so a reader must select any but the default.
        histosys_interpolation: The same for every `HistoSys`.

    Returns:
        The content of the file, which `pyhf.Workspace` accepts.

    Raises:
        ArgumentError: If the format cannot express the model exactly, or a parameter is blinded.
        FileError: If the file exists without `force`, or cannot be written.
    """
    document = _make_document(
        require_instance(workspace, Workspace, "workspace"),
        require_str(measurement, "measurement"),
        {NormSys: normsys_interpolation, HistoSys: histosys_interpolation},
    )
    if path is not None:
        write_json_document(path, document, force=require_bool(force, "force"))
    return document
