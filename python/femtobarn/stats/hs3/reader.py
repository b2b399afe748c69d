"""Reads models and whole analyses from HS3 JSON. Formulas are parsed, never executed."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from femtobarn._native import ArgumentError
from femtobarn.stats.arguments import require_instance, require_list, require_str
from femtobarn.stats.expression import Parameter
from femtobarn.stats.hs3 import schema
from femtobarn.stats.hs3.analyses import Analysis, read_analyses, select_analyses
from femtobarn.stats.hs3.document import Document, get_entry
from femtobarn.stats.hs3.shape_reader import ShapeReader
from femtobarn.stats.hs3.workspace_reader import WorkspaceReader
from femtobarn.stats.json_documents import read_json_bytes
from femtobarn.stats.shape import Shape
from femtobarn.stats.workspace import Workspace

_MAX_MESSAGE_CHARACTERS = 400
_CONSTRAINT_REMEDY = (
    "a shape cannot contain one, so use read_hs3_workspace, or pass ignore_constraints=True"
)

_Result = TypeVar("_Result")


def _find_model(
    document: Document, analyses: list[Analysis], is_analysis_named: bool, argument: str = "name"
) -> str:
    """Return the name of the only distribution of events that is not part of another."""
    if "model" in document.extension:
        return str(document.extension["model"])
    entries = [*document.distributions, *document.combined]
    excluded = {used for name in entries for used in document.get_references(name) - {name}}
    excluded |= {name for analysis in analyses for name in analysis.constraint_terms}
    excluded |= {analysis.get("prior") for analysis in document.analyses.values()}
    models = [name for name in entries if name not in excluded]
    if is_analysis_named:
        fitted = [name for name, _ in analyses[0].data_terms]
        combined = [
            name for name in document.combined if document.get_references(name) == {*fitted}
        ]
        models = combined or fitted
    if len(models) != 1:
        raise ArgumentError(
            f"the file has {len(models)} models ({', '.join(models)}); select one with {argument}="
        )
    return str(models[0])


def _require_named_conditions(
    document: Document, reader: ShapeReader, model: str, observables: Sequence[str]
) -> None:
    """Raise ArgumentError if only a data set's axis makes a variable a condition of `model`.

    ROOT normalises over every axis of the data. The standard normalises over a distribution's own
    variates only.
    """
    axes = reader.variables.get_unpaired_axes(set())
    axes -= {entry["index_cat"] for entry in document.combined.values()}
    axes -= set(document.extension.get("observables", []))
    if document.version >= (0, 3):
        axes -= reader.variables.get_paired_axes()
    for name in sorted(axes & {x.name for x in reader.get_shape(model).conditions}):
        cause = f"'{name}' is a data axis, but not a variate of '{model}'"
        if document.version >= (0, 3):
            raise ArgumentError(
                f"{cause}; it is ambiguous whether to normalise over '{name}', so pass "
                f"conditions=['{name}'] or conditions=[]"
            )
        if name not in observables:
            raise ArgumentError(f"{cause}; name it in observables= to make it a condition")


def _require_no_constraints(
    document: Document, reader: ShapeReader, model: str, analyses: list[Analysis]
) -> None:
    """Raise ArgumentError if a constraint term depends on a free parameter of `model`."""
    used = document.find_dependencies(model, reader.constraint_factors)
    terms = {name for analysis in analyses for name in analysis.constraint_terms}
    for term in sorted(reader.constraint_factors | terms - {model}):
        for name in sorted(used & document.find_dependencies(term) - reader.observables):
            if name in reader.variables and not reader.variables.is_constant(name):
                raise ArgumentError(f"'{term}' is a constraint on '{name}'; {_CONSTRAINT_REMEDY}")


def _select_analysis(document: Document, name: str | None) -> Analysis:
    """Return the analysis or likelihood `name`, or else the only one of observed data."""
    if name in document.likelihoods and name not in document.analyses:
        document.analyses[name] = {"name": name, "likelihood": name}
    analyses = read_analyses(document, name)
    observed = [analysis for analysis in analyses if "asimov" not in analysis.name.lower()]
    if len(observed or analyses) > 1:
        names = ", ".join(analysis.name for analysis in analyses)
        raise ArgumentError(f"the file has the analyses {names}; select one with analysis=")
    return (observed or analyses)[0]


def _pair_distribution(document: Document, distribution: str | None, data: str | None) -> Analysis:
    """Return the analysis of one distribution and its data, for a file without likelihoods."""
    distribution = distribution or _find_model(document, [], False, "distribution")
    if data is None and document.data:
        used = document.find_dependencies(distribution)
        is_combined = distribution in document.combined
        candidates = [
            name
            for name, data_set in document.data.items()
            if (
                data_set["type"] == "combined"
                if is_combined
                else used & document.data_axes[name].keys()
            )
        ]
        if len(candidates) != 1:
            raise ArgumentError(
                f"the file has {len(candidates)} data sets for '{distribution}' "
                f"({', '.join(candidates)}); select one with data="
            )
        data = candidates[0]
    data_set = None if data is None else get_entry(document.data, data, "data set")
    return Analysis(distribution, pairs=[(distribution, data_set)])


def _read_file(
    path: str | Path | dict[str, Any],
    max_bytes: int,
    noun: str,
    read: Callable[[Document], _Result],
) -> _Result:
    """Return `read` of the file's document. Any fault of the file becomes one line."""
    try:
        if isinstance(path, dict):
            return read(Document(path))
        stored = read_json_bytes(path, max_bytes)
        if len(stored) > max_bytes:
            raise ArgumentError(f"it is larger than {max_bytes >> 20} MB, the limit for {noun}")
        return read(Document(json.loads(stored)))
    except RecursionError:
        cause = "the references between the entries form a cycle, or nest too deeply"
    except KeyError as error:
        cause = f"an entry lacks {error}"
    except ArgumentError as error:
        cause = str(error)
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError) as error:
        cause = f"the file is not HS3 JSON ({str(error).partition(chr(10))[0]})"
    # The cause quotes the file, which may contain unprintable characters.
    escaped = "".join(
        character if character.isprintable() else ascii(character)[1:-1]
        for character in cause[:_MAX_MESSAGE_CHARACTERS]
    )
    raise ArgumentError(escaped if isinstance(path, dict) else f"{path}: {escaped}")


def _require_names(names: Any, argument: str) -> list[str]:
    return [require_str(name, f"each of {argument}") for name in require_list(names, argument)]


def _require_parameters(parameters: Any) -> list[Parameter]:
    given = require_list(parameters, "parameters")
    return [require_instance(item, Parameter, "each of parameters") for item in given]


def read_hs3(
    path: str | Path,
    name: str | None = None,
    *,
    observables: Sequence[str] = (),
    conditions: Sequence[str] | None = None,
    parameters: Sequence[Parameter] = (),
    analysis: str | None = None,
    ignore_constraints: bool = False,
) -> Shape:
    """Read a model from HS3 JSON, version 0.1 to 0.3. Formulas are parsed, never executed.

    Args:
        path: The file, which may be compressed with gzip, of at most 32 MB.
        name: The distribution to read. The default is the only one that is not part of another.
        observables: The names of variables that are data, where the file does not show it: a
            conditional observable, or an observable that only a formula uses.
        conditions: The axes of the file's data that are conditional observables. The model is
            normalised over the other axes that it reads. For a file of version 0.3 from ROOT, the
            default is none.
        parameters: Parameters that replace those of the same names in the file.
        analysis: The analysis whose domains and initial values apply. By default all analyses of
            the distribution apply, and must agree.
        ignore_constraints: Whether to omit the file's constraint terms, which are otherwise an
            error.

    Returns:
        The model, without the file's data; see `read_hs3_workspace` for those.

    Raises:
        ArgumentError: The file is invalid or ambiguous, or uses an unsupported type.
    """
    given_conditions = None if conditions is None else _require_names(conditions, "conditions")
    given_parameters = {parameter.name: parameter for parameter in _require_parameters(parameters)}

    def read_shape(document: Document) -> Shape:
        analyses = read_analyses(document, analysis)
        model = name or _find_model(document, analyses, analysis is not None)
        analyses = select_analyses(document, analyses, model)
        if analysis is not None and not analyses:
            raise ArgumentError(f"analysis '{analysis}' does not use '{model}'")
        is_joint = given_conditions is None and document.is_from_root and document.version >= (0, 3)
        axes = [] if is_joint else given_conditions
        reader = ShapeReader(document, model, analyses, given_parameters, observables, axes)
        shape = reader.get_shape(model)
        if axes is None:
            _require_named_conditions(document, reader, model, observables)
        if not ignore_constraints:
            _require_no_constraints(document, reader, model, analyses)
        return shape

    return _read_file(path, schema.MAX_FILE_BYTES, "a model", read_shape)


def read_hs3_workspace(
    path: str | Path | dict[str, Any],
    analysis: str | None = None,
    *,
    distribution: str | None = None,
    data: str | None = None,
    conditions: Sequence[str] | None = None,
    parameters: Sequence[Parameter] = (),
) -> Workspace:
    """Read a whole analysis from HS3 JSON: its model with all constraints, and its data.

    Args:
        path: The file, which may be compressed with gzip, of at most 256 MB; or its parsed JSON.
        analysis: The name of an analysis or a likelihood. The default is the only one, or else the
            only one without "asimov" in its name.
        distribution: For a file without likelihoods, the name of the model. The default is the only
            distribution that is not part of another.
        data: For such a file, the name of the data set. The default is the only one of the model.
        conditions: The data axes that are conditional observables. A distribution is normalised
            over the other axes that it reads. The default is none for a file from ROOT, and
            otherwise each axis that is not one of the distribution's variates.
        parameters: Parameters that replace those of the same names in the file.

    Returns:
        The workspace, which `fit(workspace.model, workspace.data)` fits. Its data are None if the
        file has none, and its `poi` is the first free parameter of interest.

    Raises:
        ArgumentError: The file is invalid or ambiguous, or uses an unsupported type.
    """
    for argument, value in (("analysis", analysis), ("distribution", distribution), ("data", data)):
        if value is not None:
            require_str(value, argument)
    given_conditions = None if conditions is None else _require_names(conditions, "conditions")
    given_parameters = _require_parameters(parameters)

    def read_workspace(document: Document) -> Workspace:
        has_likelihood = bool(document.likelihoods) or analysis is not None
        if has_likelihood and (distribution or data):
            raise ArgumentError(
                "distribution= and data= are for a file without likelihoods; use analysis="
            )
        selected = (
            _select_analysis(document, analysis)
            if has_likelihood
            else _pair_distribution(document, distribution, data)
        )
        return WorkspaceReader(
            document, selected, given_parameters, given_conditions, has_likelihood
        ).read()

    return _read_file(path, schema.MAX_WORKSPACE_BYTES, "a workspace", read_workspace)
