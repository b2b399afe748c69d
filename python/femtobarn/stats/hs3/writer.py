"""Writes models and whole analyses as HS3 JSON."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from femtobarn._native import ArgumentError
from femtobarn.stats.arguments import Values, require_float_mapping
from femtobarn.stats.category import Category
from femtobarn.stats.combinators import Simultaneous
from femtobarn.stats.constrained_model import unwrap_constraints
from femtobarn.stats.constraints import Constraint
from femtobarn.stats.expression import Observable, Parameter
from femtobarn.stats.hs3 import schema
from femtobarn.stats.hs3.downgrade import downgrade_document
from femtobarn.stats.hs3.likelihood_writer import LikelihoodWriter, list_parts, list_variables
from femtobarn.stats.hs3.names import choose_identifiers, make_identifier, replace_names
from femtobarn.stats.hs3.shape_writer import ShapeWriter
from femtobarn.stats.json_documents import write_json_text
from femtobarn.stats.likelihood import Likelihood
from femtobarn.stats.shape import Shape
from femtobarn.stats.workspace import Workspace


def _encode_variables(
    variables: Mapping[str, Parameter | Observable], values: Values
) -> tuple[list[Any], list[Any]]:
    """Return the axes of the domain, and the entries of the parameter point."""
    if unknown := set(values) - set(variables):
        raise ArgumentError(f"values: the model has no parameter '{min(unknown)}'")
    axes, point = [], []
    for name, variable in variables.items():
        lower, upper = variable.lower, variable.upper
        if isinstance(variable, Parameter):
            # The constructor validates the value against the limits.
            start = Parameter(name, values.get(name, variable.start), lower, upper, variable.fixed)
            flags = {"const": True} if variable.fixed else {}
            point.append({"name": name, "value": start.start, **flags})
        else:
            point.append({"name": name, "value": (lower + upper) / 2})
        limits = {key: end for key, end in (("min", lower), ("max", upper)) if math.isfinite(end)}
        axes.append({"name": name, **limits})
    return axes, point


def _make_domain(name: str, axes: list[Any]) -> dict[str, Any]:
    return {"name": name, "type": "product_domain", "axes": axes}


def _make_document(shapes: ShapeWriter, values: Values, has_data: bool) -> dict[str, Any]:
    """Return the document of the entries of `shapes`, without a likelihood."""
    if shapes.ambiguous_observables and not has_data:
        raise ArgumentError(
            f"two different variables are named '{min(shapes.ambiguous_observables)}'; "
            "names in HS3 must be unique"
        )
    axes, point = _encode_variables(shapes.variables, values)
    extension: dict[str, Any] = {
        "format_version": schema.FORMAT_VERSION,
        "formulas": shapes.formula_observables,
        "observables": [x.name for x in shapes.variables.values() if isinstance(x, Observable)],
    }
    if categories := [x for x in shapes.variables.values() if isinstance(x, Category)]:
        extension["format_version"] = schema.CATEGORY_FORMAT_VERSION
        extension["categories"] = {x.name: x.states or x.values for x in categories}
    return {
        "metadata": {"hs3_version": "0.3"},
        "distributions": shapes.distributions,
        "functions": shapes.functions,
        "domains": [_make_domain(schema.DEFAULT_DOMAIN, axes)],
        "parameter_points": [{"name": schema.DEFAULT_POINT, "parameters": point}],
        "misc": {"femtobarn": extension},
    }


def _add_categories(
    document: dict[str, Any], name: str, category: str, distributions: Mapping[Any, str]
) -> dict[str, Any]:
    """Add a simultaneous model as ROOT stores it, and return its category.

    Unlike the components of a `combined_dist`, its components may share observables.
    """
    labels = list(distributions)
    is_numbered = all(isinstance(label, int) for label in labels)
    document["misc"]["femtobarn"] |= {"model": name, "numbered_categories": is_numbered}
    categories = {
        "index_cat": category,
        "labels": list(map(str, labels)),
        "indices": labels if is_numbered else list(range(len(labels))),
    }
    combined = {**categories, "distributions": list(distributions.values())}
    document["misc"]["ROOT_internal"] = {"combined_distributions": {name: combined}}
    return categories


def _apply_identifiers(document: dict[str, Any], identifiers: Mapping[str, str]) -> dict[str, Any]:
    if identifiers:
        document = replace_names(document, identifiers)
        document["misc"]["femtobarn"]["names"] = {new: old for old, new in identifiers.items()}
    return document


def _build_shape_document(model: Shape, values: Values) -> dict[str, Any]:
    shapes = ShapeWriter([*model.parameters, *model.observables, *model.conditions])
    if isinstance(model, Simultaneous):
        distributions = {label: shapes.add_shape(shape) for label, shape in model.shapes.items()}
        if not isinstance(shapes.variables[model.category], Category):
            del shapes.variables[model.category]
        document = _make_document(shapes, values, False)
        name = shapes.make_unique_name("simultaneous")
        _add_categories(document, name, model.category, distributions)
    else:
        name = shapes.add_shape(model)
        document = _make_document(shapes, values, False)
        document["misc"]["femtobarn"]["model"] = name
    return _apply_identifiers(document, choose_identifiers(shapes.variables, shapes.used_names))


def _add_analysis(
    document: dict[str, Any], shapes: ShapeWriter, writer: LikelihoodWriter, poi: str | None
) -> None:
    """Add the global observables, and the analysis of the only likelihood."""
    axes = document["domains"][0]["axes"]
    free_axes = [
        axis
        for axis in axes
        if isinstance(variable := shapes.variables[axis["name"]], Parameter)
        and (not variable.fixed or variable.name == poi)
    ]
    if poi is not None and all(axis["name"] != poi for axis in free_axes):
        raise ArgumentError(f"poi is {poi!r}, but the model has no such parameter")
    global_axes = [
        {"name": name, "min": 0.0} if name in writer.count_names else {"name": name}
        for name in writer.global_observables
    ]
    axes += global_axes + writer.template_axes
    document["parameter_points"][0]["parameters"] += [
        {"name": name, "value": value, "const": True}
        for name, value in writer.global_observables.items()
    ]
    roles = {  # ROOT recognises them by the ends of their names
        "analysis_parameters_of_interest": [axis for axis in free_axes if axis["name"] == poi],
        "analysis_nuisance_parameters": [axis for axis in free_axes if axis["name"] != poi],
        "analysis_global_observables": global_axes,
    }
    domains = [_make_domain(name, role_axes) for name, role_axes in roles.items() if role_axes]
    document["domains"] += domains
    analysis = {
        "name": "analysis",
        "likelihood": document["likelihoods"][0]["name"],
        "domains": [domain["name"] for domain in domains],
        "init": schema.DEFAULT_POINT,
    }
    document["analyses"] = [analysis | ({"parameters_of_interest": [poi]} if poi else {})]


def _build_workspace_document(workspace: Workspace, values: Values) -> dict[str, Any]:
    constraints: dict[int, Constraint] = {}
    has_data = workspace.data is not None
    if hasattr(workspace.data, "_make_likelihood"):
        raise ArgumentError("HS3 cannot store these data; give events, histograms or counts")
    if has_data:  # validates the data
        Likelihood(workspace.model, workspace.data, device="cpu")
    parts = list_parts(workspace.model, workspace.data, constraints)
    shapes = ShapeWriter(list_variables(parts, list(constraints.values())))
    writer = LikelihoodWriter(shapes)
    for part in parts:
        writer.add_part(part)
    for constraint in constraints.values():
        writer.add_constraint(constraint)
    document = _make_document(shapes, values, has_data)

    channels, used_names = writer.channels, shapes.used_names
    category = getattr(unwrap_constraints(workspace.model, ())[0], "category", "channel")
    category += "_" * (category in shapes.variables)
    labels = [str(channel.label) for channel in channels if channel.label != ""]
    used_names.update([*labels, *writer.sample_names, category])
    names = [*shapes.variables, *writer.global_observables, *writer.sample_names, *labels, category]
    identifiers = choose_identifiers(dict.fromkeys(names), used_names)
    data_name = make_identifier("observed", used_names)
    data_names = [f"{data_name}_{identifiers.get(label, label)}" for label in labels] or [data_name]
    if labels:
        distributions = {channel.label: channel.distribution for channel in channels}
        name = shapes.make_unique_name("simultaneous")
        categories = _add_categories(document, name, category, distributions)
        root_settings = document["misc"]["ROOT_internal"]
        root_settings["ModelConfigs"] = {"analysis": {"pdfName": name, "mcName": "analysis"}}
        if has_data:
            root_settings["combined_datasets"] = {data_name: categories}
    else:
        document["misc"]["femtobarn"]["model"] = channels[0].distribution
    likelihood = {
        "name": make_identifier("likelihood", used_names),
        "distributions": [channel.distribution for channel in channels],
        "data": data_names if has_data else None,
    }
    if writer.auxiliary_terms:
        likelihood["aux_distributions"] = writer.auxiliary_terms
    document["likelihoods"] = [likelihood]
    if has_data:
        document["data"] = [
            {"name": name, **(channel.data_set or {})}
            for name, channel in zip(data_names, channels, strict=True)
        ]
    _add_analysis(document, shapes, writer, workspace.poi)
    return _apply_identifiers(document, identifiers)


def write_hs3(
    path: str | Path,
    model: Any,
    values: Values | None = None,
    *,
    version: Literal["0.3", "0.2"] = "0.3",
    force: bool = False,
) -> None:
    """Write a model, or a whole analysis, as HS3 JSON.

    Shapes and functions that the standard lacks get types whose names begin with `femtobarn_`.

    Args:
        path: The file to write. It is compressed if its name ends in ".gz".
        model: A shape, a `TemplateModel`, a `ConstrainedModel` or a combination of them. Or a
            `Workspace` of such a model, whose data and parameter of interest are written too.
        values: Parameter values by name, such as those of a fit, to store as the start values.
        version: "0.3", or "0.2" for ROOT up to 6.40.
        force: Whether to replace an existing file.

    Raises:
        ArgumentError: The model has a blinded parameter, `values` has an unknown name, the file
            would exceed 32 MB for a shape or else 256 MB, or it exists and `force` is false.
    """
    if not isinstance(version, str) or version not in ("0.3", "0.2"):
        raise ArgumentError(f"version is {version!r}; give '0.3' or '0.2'")
    start_values = require_float_mapping(values)
    try:
        if isinstance(model, Shape):
            document = _build_shape_document(model, start_values)
        else:
            workspace = model if isinstance(model, Workspace) else Workspace(model, None)
            document = _build_workspace_document(workspace, start_values)
        if version == "0.2":
            downgrade_document(document)
        # Only the encoder without indentation is fast enough for data.
        text = json.dumps(document, indent=1 if isinstance(model, Shape) else None, allow_nan=False)
    except RecursionError:
        raise ArgumentError("the model is nested too deeply to be written as HS3") from None
    max_bytes = schema.MAX_FILE_BYTES if isinstance(model, Shape) else schema.MAX_WORKSPACE_BYTES
    if len(text) >= max_bytes:
        raise ArgumentError(f"the model is larger than {max_bytes >> 20} MB, the limit for a file")
    write_json_text(path, text, force=force)
