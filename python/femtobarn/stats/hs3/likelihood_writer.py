"""Serialises the channels, the data and the constraints of an analysis."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from femtobarn._arrays import to_numpy
from femtobarn._native import ArgumentError
from femtobarn.stats.combinators import CombinedModel, Simultaneous
from femtobarn.stats.constrained_model import unwrap_constraints, unwrap_weights
from femtobarn.stats.constraints import Constraint, LogNormalConstraint, PoissonConstraint
from femtobarn.stats.expression import Expr, Observable, Parameter
from femtobarn.stats.functions import log
from femtobarn.stats.histograms import as_histogram, is_histogram, match_axes
from femtobarn.stats.hs3 import schema
from femtobarn.stats.hs3.names import make_identifier
from femtobarn.stats.hs3.shape_writer import ShapeWriter
from femtobarn.stats.likelihood import _has_category_data
from femtobarn.stats.modifiers import HistoSys, Lumi, Modifier, NormFactor, NormSys, StatError
from femtobarn.stats.shape import Shape
from femtobarn.stats.templates import ConstraintTerm, Sample, TemplateModel, as_template_dataset


class Part(NamedTuple):
    """A model without categories, with its data, which may be None."""

    label: Any
    model: Shape | TemplateModel
    data: Any
    weights: Any


class Channel(NamedTuple):
    """The label of a channel, the name of its distribution, and its unnamed data set or None."""

    label: Any
    distribution: str
    data_set: dict[str, Any] | None


def _split_rows(model: Simultaneous, data: Any, weights: Any) -> dict[Any, tuple[Any, Any]]:
    """Return the columns and the weights of each category of a table."""
    if is_histogram(data):
        raise ArgumentError("to write binned categories, give a dict with a histogram for each")
    columns, weights = model._read_columns(data, weights)
    table = {name: to_numpy(column) for name, column in columns.items()}
    for name, labels in model._categories.items():  # the number -1 selects the last entry
        table[name] = np.array([*labels, ""])[table[name].astype(int)]
    masks = {label: table[model.category] == label for label in model.shapes}
    return {
        label: (
            {name: column[mask] for name, column in table.items()},
            None if weights is None else to_numpy(weights)[mask],
        )
        for label, mask in masks.items()
    }


def list_parts(
    model: Any, data: Any, constraints: dict[int, Constraint], label: Any = "", weights: Any = None
) -> list[Part]:
    """Return the parts of a model. `constraints` receives its constraints, by id()."""
    model, own_constraints = unwrap_constraints(model, ())
    constraints |= {id(constraint): constraint for constraint in own_constraints}
    data, weights = unwrap_weights(data, weights)
    if not isinstance(model, Simultaneous | CombinedModel):
        if isinstance(model, Shape | TemplateModel):
            return [Part(label, model, data, weights)]
        raise ArgumentError(
            f"model is a {type(model).__name__}; HS3 stores shapes, a TemplateModel, a Workspace "
            "and their combinations"
        )
    if data is None:
        pairs = dict.fromkeys(model.shapes, (None, None))
    elif _has_category_data(model, data):
        pairs = {key: (data[key], weights) for key in model.shapes}
    else:
        assert isinstance(model, Simultaneous)
        pairs = _split_rows(model, data, weights)
    return [
        part
        for key, (child_data, child_weights) in pairs.items()
        for part in list_parts(
            model.shapes[key],
            child_data,
            constraints,
            key if label == "" else f"{label}/{key}",
            child_weights,
        )
    ]


def list_variables(
    parts: list[Part], constraints: list[Constraint]
) -> list[Parameter | Observable]:
    """Return the parameters and the observables of an analysis, with repetitions."""
    variables: list[Parameter | Observable] = []
    for part in parts:
        variables += part.model.parameters
        if isinstance(part.model, Shape):
            variables += part.model.observables + part.model.conditions
    return variables + [p for c in constraints for q in c.quantities for p in q.parameters]


def _encode_binned_axis(name: str, edges: Any) -> dict[str, Any]:
    if np.array_equal(edges, np.linspace(edges[0], edges[-1], len(edges))):
        return {"name": name, "min": edges[0], "max": edges[-1], "nbins": len(edges) - 1}
    return {"name": name, "edges": edges.tolist()}


def _encode_histogram(shape: Shape, data: Any) -> dict[str, Any]:
    """Return the bins within the ranges of the observables, which the file's axes define."""
    ranges = {x.name: (x.lower, x.upper) for x in shape.observables + shape.conditions}
    histogram = as_histogram(data, match_axes(data, ranges), shape._categories)
    axes, window = [], []
    for name, edges in histogram.edges.items():
        first, last = (int(np.abs(edges - end).argmin()) for end in ranges[name])
        if not np.allclose(edges[[first, last]], ranges[name], rtol=0, atol=1e-9 * np.ptp(edges)):
            raise ArgumentError(
                f"the range {ranges[name]} of '{name}' does not end at edges of the histogram; "
                "HS3 needs them to agree"
            )
        axes.append(_encode_binned_axis(name, edges[first : last + 1]))
        window.append(slice(first, last))
    data_set = {
        "type": "binned",
        "axes": axes,
        "contents": histogram.counts[*window].ravel().tolist(),
    }
    if histogram.variances is not None:
        errors = np.sqrt(histogram.variances[*window]).ravel().tolist()
        data_set["uncertainty"] = {"type": "gaussian_uncertainty", "sigma": errors}
    return data_set


def _encode_events(shape: Shape, data: Any, weights: Any) -> dict[str, Any]:
    """Return the events within the ranges of the observables."""
    if shape._categories:
        raise ArgumentError("HS3 cannot store the data of named categories inside another shape")
    observables = shape.observables + shape.conditions
    columns, weights = shape._read_columns(data, weights)
    rows = np.column_stack([to_numpy(columns[x.name]).astype(float) for x in observables])
    lower, upper = np.array([(x.lower, x.upper) for x in observables]).T
    is_inside = ((rows >= lower) & (rows <= upper)).all(axis=1)
    data_set = {
        "type": "unbinned",
        "axes": [{"name": x.name, "min": x.lower, "max": x.upper} for x in observables],
        "entries": rows[is_inside].tolist(),
    }
    if weights is not None:
        data_set["weights"] = to_numpy(weights)[is_inside].tolist()
    return data_set


class LikelihoodWriter:
    """Adds the channels and the constraints of an analysis to the entries of `shapes`.

    Attributes:
        channels: The channels, in order.
        auxiliary_terms: The names of the distributions of the constraints.
        global_observables: The measured value of each of their variates, by name.
        count_names: The names of those variates that are counts.
        template_axes: The axes of the template channels.
        sample_names: The names of their samples.
    """

    def __init__(self, shapes: ShapeWriter) -> None:
        self._shapes = shapes
        self._term_names: dict[str, str] = {}  # by the name of the constrained parameter
        self.channels: list[Channel] = []
        self.auxiliary_terms: list[str] = []
        self.global_observables: dict[str, float] = {}
        self.count_names: set[str] = set()
        self.template_axes: list[dict[str, Any]] = []
        self.sample_names: dict[str, None] = {}

    def add_part(self, part: Part) -> None:
        """Add the channels of a model, with their data."""
        if isinstance(part.model, TemplateModel):
            self._add_template_model(part.model, part.data)
            return
        if part.data is None:
            data_set = None
        elif is_histogram(part.data):
            data_set = _encode_histogram(part.model, part.data)
        else:
            data_set = _encode_events(part.model, part.data, part.weights)
        self._add_channel(part.label, self._shapes.add_shape(part.model), data_set)

    def _add_channel(self, label: Any, distribution: str, data_set: Any) -> None:
        if any(str(label) == str(channel.label) for channel in self.channels):
            raise ArgumentError(f"two channels are named '{label}'; names in HS3 must be unique")
        self.channels.append(Channel(label, distribution, data_set))

    def _add_global_observable(self, quantity: Expr, value: float) -> str:
        name = "nom_" + quantity.name if isinstance(quantity, Parameter) else "nom"
        if name in self._shapes.used_names or name == "nom":
            name = self._shapes.make_unique_name(name)
        self._shapes.used_names.add(name)
        self.global_observables[name] = value
        return name

    def _add_term(self, quantity: Expr, **entry: Any) -> str:
        prefix = quantity.name if isinstance(quantity, Parameter) else "function"
        name = make_identifier(prefix + "Constraint", self._shapes.used_names)
        self._shapes.distributions.append({"name": name, **entry})
        self.auxiliary_terms.append(name)
        return name

    def _add_gaussian_term(self, quantity: Expr, measured: float, sigma: float) -> str:
        x, mean = (
            self._add_global_observable(quantity, measured),
            self._shapes.encode_value(quantity),
        )
        return self._add_term(quantity, type="gaussian_dist", x=x, mean=mean, sigma=sigma)

    def _add_poisson_term(self, quantity: Expr, count: float, mean: str) -> str:
        self.count_names.add(x := self._add_global_observable(quantity, count))
        return self._add_term(quantity, type="poisson_continuous_dist", x=x, mean=mean)

    def add_constraint(self, constraint: Constraint) -> None:
        """Add the distributions of a constraint."""
        encode, quantities = self._shapes.encode_value, constraint.quantities
        if isinstance(constraint, PoissonConstraint):
            self._add_poisson_term(quantities[0], constraint.count, encode(quantities[0]))
        elif isinstance(constraint, LogNormalConstraint):
            x = self._add_global_observable(quantities[0], constraint.median)
            mu, sigma = encode(log(quantities[0])), math.log(constraint.kappa)
            self._add_term(quantities[0], type="lognormal_dist", x=x, mu=mu, sigma=sigma)
        elif np.count_nonzero(covariance := constraint.covariance) == len(quantities):
            sigmas = np.sqrt(covariance.diagonal()).tolist()
            for arguments in zip(quantities, constraint.means, sigmas, strict=True):
                self._add_gaussian_term(*arguments)
        else:
            self._add_term(
                quantities[0],
                type="multivariate_normal_dist",
                x=list(map(self._add_global_observable, quantities, constraint.means)),
                mean=list(map(encode, quantities)),
                covariances=covariance.tolist(),
            )

    def _add_template_term(self, term: ConstraintTerm, auxiliary: Any) -> str:
        parameter = self._shapes.variables[term.parameter]
        if term.kind == "gaussian" and term.sigma is not None:
            return self._add_gaussian_term(parameter, auxiliary, term.sigma)
        mean = self._shapes.add_function(type="product", factors=[term.parameter, term.tau])
        return self._add_poisson_term(parameter, auxiliary, mean)

    def _add_template_model(self, model: TemplateModel, data: Any) -> None:
        dataset = None if data is None else as_template_dataset(data)
        auxiliary = {} if dataset is None else dataset.auxiliary
        for name, term in model.constraints.items():
            if name not in self._term_names:  # several models count a shared term once
                measured = auxiliary.get(name, term.auxiliary)
                self._term_names[name] = self._add_template_term(term, measured)
        for label, samples in model.channels.items():
            name, axis_name = (
                make_identifier(prefix + label, self._shapes.used_names)
                for prefix in ("model_", "obs_x_")
            )
            bin_count = np.size(samples[0].counts)
            axes = [{"name": axis_name, "min": 0.0, "max": float(bin_count), "nbins": bin_count}]
            self.template_axes += axes
            stat_parameters: list[str] = []
            self._shapes.distributions.append(
                {
                    "name": name,
                    "type": "histfactory_dist",
                    "axes": axes,
                    "default_interpolation": _encode_interpolation("code4"),
                    "samples": [self._encode_sample(item, stat_parameters) for item in samples],
                }
            )
            data_set = None
            if dataset is not None:
                data_set = {
                    "type": "binned",
                    "axes": axes,
                    "contents": dataset.counts[label].tolist(),
                }
            self._add_channel(label, name, data_set)

    def _encode_sample(self, sample: Sample, stat_parameters: list[str]) -> dict[str, Any]:
        """Return a sample. `stat_parameters` are those of its channel's only staterror."""
        self.sample_names[sample.name] = None
        data = {"contents": np.asarray(sample.counts).tolist()}
        modifiers, names = [], set()
        for modifier in sample.modifiers:
            stored = self._encode_modifier(modifier)
            if isinstance(modifier, StatError) and "errors" not in data:
                stat_parameters += [] if stat_parameters else stored["parameters"]
                if stat_parameters == stored["parameters"] and modifier.errors is not None:
                    stored["type"], data["errors"] = (
                        "staterror",
                        np.asarray(modifier.errors).tolist(),
                    )
            if stored["type"] != "custom":
                is_name_kept = stored["type"] == "normfactor" and stored["name"] not in names
                names.add(stored["name"] if is_name_kept else "")
                if not is_name_kept:
                    stored["name"] = make_identifier(stored["name"], names)
            modifiers.append(stored)
        return {"name": sample.name, "data": data, "modifiers": modifiers}

    def _encode_modifier(self, modifier: Modifier) -> dict[str, Any]:
        stored: dict[str, Any]
        operands: Any
        if isinstance(modifier, NormSys):
            operands = [modifier.parameter]
            stored = {"type": "normsys", "data": {"hi": modifier.up, "lo": modifier.down}}
        elif isinstance(modifier, HistoSys):
            operands = [modifier.parameter]
            up, down = ({"contents": np.asarray(x).tolist()} for x in (modifier.up, modifier.down))
            stored = {"type": "histosys", "data": {"hi": up, "lo": down}}
        elif isinstance(modifier, NormFactor | Lumi):
            operands = [modifier.parameter if isinstance(modifier, Lumi) else modifier.factor]
            if not isinstance(operands[0], Parameter):
                return {"name": self._shapes.encode_value(operands[0]), "type": "custom"}
            stored = {"type": "normfactor"}
        else:
            operands = modifier.parameters
            stored = {"name": modifier.name, "type": "shapefactor"}
        if isinstance(modifier, NormSys | HistoSys) and modifier.interpolation != "code4":
            stored["interpolation"] = _encode_interpolation(modifier.interpolation)
        names = [self._shapes.encode_value(operand) for operand in operands]
        constraints = [self._term_names.get(name) for name in names]
        if any(constraints):
            stored["constraints"] = constraints
        return {"name": names[0], **stored, "parameters": names}


def _encode_interpolation(code: str) -> Mapping[str, str | None]:
    return dict(zip(("type", "in", "out"), schema.INTERPOLATIONS[code], strict=True))
