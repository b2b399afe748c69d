"""Reads the `histfactory_dist` channels of an HS3 document."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtobarn._native import ArgumentError
from femtobarn.stats.expression import Parameter, Value
from femtobarn.stats.hs3.datasets import (
    count_bins,
    read_contents,
    read_edges,
    read_events,
    read_numbers,
)
from femtobarn.stats.hs3.expressions import Defaults, ExpressionReader, as_expression
from femtobarn.stats.hs3.interpolations import read_interpolation_code
from femtobarn.stats.modifiers import (
    HistoSys,
    Modifier,
    NormFactor,
    NormSys,
    ShapeFactor,
    StatError,
)
from femtobarn.stats.templates import ConstraintTerm, Sample, TemplateModel

_NORM_FACTOR_DEFAULTS: Defaults = (1.0, 0.0, 10.0)
_ALPHA_DEFAULTS: Defaults = (0.0, -5.0, 5.0)
_GAMMA_DEFAULTS: Defaults = (1.0, 1e-10, 10.0)
_CONSTRAINT_KEYS = ("constraint_name", "constraint", "constraint_type")  # of version 0.2
_CONSTRAINT_TYPES = ("Gauss", "Poisson", "Const", "Lognormal")


def read_counts(entry: Any, data_set: Any) -> NDArray[np.float64]:
    """Return the observed counts of the channel `entry`."""
    if not isinstance(data_set, dict):
        raise ArgumentError(f"the data of '{entry['name']}' are {data_set!r}; expected a data set")
    if data_set["type"] != "binned":
        columns, weights = read_events(data_set)
        points = [columns[axis["name"]] for axis in entry["axes"]]
        counts, _ = np.histogramdd(points, list(map(read_edges, entry["axes"])), weights=weights)
        return counts.ravel()

    def is_same_axis(first: Any, second: Any) -> bool:
        if first["name"] != second["name"] or count_bins([first]) != count_bins([second]):
            return False
        if "categories" in first or "categories" in second:
            return bool(first.get("categories") == second.get("categories"))
        edges = read_edges(first)
        return np.allclose(edges, read_edges(second), rtol=0, atol=1e-6 * np.ptp(edges))

    axes = entry["axes"], data_set["axes"]
    if len(axes[0]) != len(axes[1]) or not all(map(is_same_axis, *axes)):
        raise ArgumentError(f"'{entry['name']}' and data set '{data_set['name']}' differ in axes")
    return read_contents(data_set)


class HistFactoryReader:
    """Collects channels, and builds their model.

    Attributes:
        channels: The samples of each channel, by label.
        parameter_names: The names of the parameters of all modifiers.
        required_constraints: The names of the distributions to which the modifiers refer.
    """

    def __init__(self, values: ExpressionReader) -> None:
        self._values, self._document = values, values.document
        self._is_legacy = self._document.version < (0, 3)
        self._implied_terms: dict[str, ConstraintTerm] = {}  # by the keywords of version 0.2
        self._operands: dict[str, Any] = {}
        self.channels: dict[str, list[Sample]] = {}
        self.parameter_names: set[str] = set()
        self.required_constraints: dict[str, None] = {}

    def add_channel(self, label: str, entry: Any) -> None:
        """Read the channel `entry`."""
        bin_count = count_bins(entry["axes"])
        samples: list[Sample] = []
        stat_errors: list[tuple[Sample, Any]] = []
        sample_label, modifier_label = "", None
        try:
            for index, stored in enumerate(entry["samples"]):
                sample_label, modifier_label = stored.get("name", f"sample {index}"), None
                contents = stored["data"]["contents"]
                counts = read_numbers(contents, bin_count, "'contents'")
                errors = read_numbers(
                    stored["data"].get("errors", 0 * counts), bin_count, "'errors'"
                )
                modifiers: list[Modifier] = []
                samples.append(Sample(sample_label, contents, None, modifiers))
                for modifier in stored.get("modifiers", []):
                    modifier_label = modifier
                    if modifier["type"] == "staterror":
                        stat_errors.append((Sample("", counts, errors, modifiers), modifier))
                    else:
                        modifiers.append(self._read_modifier(entry, modifier, bin_count))
            if stat_errors:
                modifier_label = stat_errors[0][1]
                self._add_stat_errors(label, entry, stat_errors)
        except (ArgumentError, KeyError) as error:
            location = f"channel '{label}', sample '{sample_label}'"
            if modifier_label is not None:
                location += f", modifier '{_get_modifier_name(modifier_label)}'"
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ArgumentError(f"{location}: {cause}") from None
        self.channels[label] = samples

    def build_model(self, terms: Mapping[str, ConstraintTerm]) -> TemplateModel:
        """Return the model. A parameter has its entry of `terms`, its keyword's term, or none."""
        complete_terms = [
            terms.get(name) or self._implied_terms.get(name) or ConstraintTerm(name, "none")
            for name in sorted(self.parameter_names)
        ]
        return TemplateModel(self.channels, constraints=complete_terms)

    def _get_operand(self, name: str, defaults: Defaults) -> Any:
        """Return the parameter or the function `name`."""
        if (operand := self._operands.get(name)) is None:
            is_function = name in self._document.functions
            operand = self._operands[name] = self._register(
                self._values.read(name)
                if is_function
                else self._values.get_parameter(name, defaults)
            )
        return operand

    def _register(self, operand: Value) -> Value:
        self.parameter_names.update(p.name for p in as_expression(operand).parameters)
        return operand

    def _read_modifier(self, entry: Any, modifier: Any, bin_count: int) -> Modifier:
        match kind := modifier["type"]:
            case "normsys":
                parameter, data = self._read_scalar(modifier, True), modifier["data"]
                return NormSys(parameter, data["lo"], data["hi"], self._read_code(entry, modifier))
            case "histosys":
                parameter, data = self._read_scalar(modifier, True), modifier["data"]
                down, up = data["lo"]["contents"], data["hi"]["contents"]
                return HistoSys(parameter, down, up, self._read_code(entry, modifier))
            case "normfactor":
                return NormFactor(self._read_scalar(modifier, False))
            case "shapesys" | "shapefactor":
                name = _get_modifier_name(modifier)
                parameters = self._read_bin_parameters(modifier, name, bin_count)
                if "vals" in modifier.get("data", {}) and "constraints" not in modifier:
                    widths = read_numbers(modifier["data"]["vals"], bin_count, "'vals'")
                    parameters = self._imply_bin_terms(parameters, widths, _get_keyword(modifier))
                return ShapeFactor(name, parameters)
            case "custom":
                return self._read_custom(entry, modifier["name"])
        raise ArgumentError(f"the type {kind} is unknown")

    def _read_scalar(self, modifier: Any, is_interpolated: bool) -> Any:
        """Return the only parameter of a modifier, and record its constraint."""
        if "parameters" in modifier:
            if len(names := modifier["parameters"]) != 1:
                raise ArgumentError(f"it has {len(names)} parameters; expected 1")
            name = names[0]
        else:
            name = modifier.get("parameter") or ("alpha_" * is_interpolated + modifier["name"])
        operand = self._get_operand(
            name, _ALPHA_DEFAULTS if is_interpolated else _NORM_FACTOR_DEFAULTS
        )
        self._require_constraints(modifier)
        keyword = _get_keyword(modifier)
        if (
            keyword is None
            and is_interpolated
            and self._is_legacy
            and "constraints" not in modifier
        ):
            keyword = "Gauss"
        if keyword in self._document.distributions:
            self.required_constraints[keyword] = None
        elif keyword not in (None, "Gauss", "Const"):
            raise ArgumentError(f"its constraint is '{keyword}'; expected Gauss or a distribution")
        elif keyword == "Gauss" and name not in self._implied_terms:
            auxiliary = self._read_auxiliary(name, 0.0 if is_interpolated else 1.0)
            self._implied_terms[name] = ConstraintTerm(name, "gaussian", auxiliary, 1.0)
        return operand

    def _require_constraints(self, modifier: Any) -> None:
        for name in modifier.get("constraints") or ():
            if name is not None:
                self.required_constraints[name] = None

    def _read_auxiliary(self, name: str, default: float) -> float:
        """Return the value of the global observable that ROOT pairs with the parameter `name`."""
        variables = self._values.variables
        value = variables.get_parameter("nom_" + name).value if "nom_" + name in variables else None
        return default if value is None else value

    def _read_code(self, entry: Any, modifier: Any) -> Any:
        stored = modifier.get("interpolation", entry.get("default_interpolation"))
        if stored is None and not self._is_legacy:
            raise ArgumentError("it has no interpolation, and its channel no default_interpolation")
        return read_interpolation_code(4 if stored is None else stored, modifier["type"])

    def _read_bin_parameters(self, modifier: Any, name: str, bin_count: int) -> list[Any]:
        names = modifier.get("parameters") or [f"gamma_{name}_bin_{k}" for k in range(bin_count)]
        if len(names) != bin_count:
            raise ArgumentError(f"it has {len(names)} parameters for {bin_count} bins")
        self._require_constraints(modifier)
        return [self._get_operand(name, _GAMMA_DEFAULTS) for name in names]

    def _imply_bin_terms(
        self, parameters: list[Any], widths: NDArray[np.float64], keyword: str | None
    ) -> list[Any]:
        """Record the terms of version 0.2, and return `parameters`, fixed if without a width."""
        if keyword not in _CONSTRAINT_TYPES[:3]:
            raise ArgumentError(f"its constraint is {keyword!r}; expected Gauss, Poisson or Const")
        if keyword == "Const":
            return parameters
        for index, (parameter, width) in enumerate(zip(parameters, widths.tolist(), strict=True)):
            name = parameter.name
            if not width > 0:
                if not parameter.fixed:
                    fixed = Parameter(name, parameter.start, parameter.lower, parameter.upper, True)
                    parameters[index] = self._operands[name] = self._values.parameters[name] = fixed
            elif keyword == "Gauss":
                auxiliary = self._read_auxiliary(name, 1.0)
                self._implied_terms[name] = ConstraintTerm(name, "gaussian", auxiliary, width)
            else:
                tau = width**-2
                auxiliary = self._read_auxiliary(name, tau)
                self._implied_terms[name] = ConstraintTerm(name, "poisson", auxiliary, tau=tau)
        return parameters

    def _add_stat_errors(
        self, label: str, entry: Any, stat_errors: Sequence[tuple[Any, Any]]
    ) -> None:
        """Append a modifier to each of the samples, which share its parameters."""
        first = stat_errors[0][1]
        if any(other.get("parameters") != first.get("parameters") for _, other in stat_errors):
            raise ArgumentError("the staterror modifiers of the channel differ in their parameters")
        totals = np.sum([sample.counts for sample, _ in stat_errors], axis=0)
        errors = np.sqrt(sum(sample.errors**2 for sample, _ in stat_errors))
        has_width = (totals > 0) & (errors > 0)
        name = "stat_" + entry["name"].removeprefix("model_")
        parameters = self._read_bin_parameters(first, name, len(totals))
        settings = entry.get("staterror", {})
        if "constraints" not in first and self._is_legacy:
            widths = np.divide(errors, totals, out=np.zeros_like(totals), where=has_width)
            widths[widths < settings.get("relThreshold", 0)] = 0
            keyword = _get_keyword(first) or _get_keyword(settings) or "Poisson"
            parameters = self._imply_bin_terms(parameters, widths, keyword)
        # A StatError would fix a factor without a width, which only the file may do.
        is_stat_error = all(
            isinstance(parameter, Parameter)
            and (flag or (parameter.fixed and parameter.start == 1))
            for parameter, flag in zip(parameters, has_width, strict=True)
        )
        for sample, _ in stat_errors:
            sample.modifiers.append(
                StatError(f"staterror_{label}", sample.errors.tolist(), parameters=parameters)
                if is_stat_error
                else ShapeFactor(f"staterror_{label}", parameters)
            )

    def _read_custom(self, entry: Any, name: str) -> Modifier:
        """Return a function as a factor. One of the observables is evaluated at the bin centres."""
        axis_names = [axis["name"] for axis in entry["axes"]]
        if self._document.find_dependencies(name).isdisjoint(axis_names):
            return NormFactor(self._register(self._values.read(name)))
        centres = [(edges[1:] + edges[:-1]) / 2 for edges in map(read_edges, entry["axes"])]
        factors = [
            self._register(self._values.bind(dict(zip(axis_names, point, strict=True))).read(name))
            for point in itertools.product(*(axis.tolist() for axis in centres))
        ]
        return ShapeFactor(name, factors)


def _get_keyword(modifier: Any) -> Any:
    """Return the name or the type of a modifier's constraint in version 0.2, or None."""
    for key in _CONSTRAINT_KEYS:
        if key in modifier:
            return modifier[key]
    return None


def _get_modifier_name(modifier: Any) -> str:
    names = modifier.get("parameters") or [modifier.get("parameter", modifier.get("type"))]
    return str(modifier.get("name", names[0]))
