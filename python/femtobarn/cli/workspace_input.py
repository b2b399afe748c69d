"""Reads and fits the workspace of `femtobarn fit`, `limit` and `impacts`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from femtobarn import ArgumentError, stats
from femtobarn.cli.flags import OptionError
from femtobarn.cli.model_fit import Minimizer
from femtobarn.cli.parameter_options import ParameterOptions
from femtobarn.cli.printing import show_progress_bar
from femtobarn.stats.expression import wrap_parameters
from femtobarn.stats.json_documents import read_json_document

WORKSPACE_SUFFIXES = (".json", ".json.gz", ".hs3", ".hs3.gz")

WorkspacePath = Annotated[
    str, typer.Argument(metavar="WORKSPACE", help="A pyhf JSON or HS3 file; also .gz.")
]
Patches = Annotated[
    list[str] | None,
    typer.Option(
        "--patch",
        "-p",
        metavar="FILE[:NAME]",
        help="Apply a JSON patch, or one patch of a patch set, to a pyhf workspace.",
    ),
]
Measurement = Annotated[
    str | None,
    typer.Option(
        "--measurement",
        "--analysis",
        metavar="NAME",
        help="A workspace's measurement (pyhf) or analysis (HS3), if it has several.",
    ),
]
Poi = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The parameter of interest; by default the workspace's."),
]
Starts = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Set an initial value.")
]
Limits = Annotated[
    list[str] | None, typer.Option("--limit", metavar="NAME=LOW:HIGH", help="Limit a parameter.")
]
Fixed = Annotated[
    list[str] | None, typer.Option("--fix", metavar="NAME[=VALUE]", help="Fix a parameter.")
]


@dataclass(frozen=True)
class WorkspaceFit:
    """The fit of a workspace.

    Attributes:
        result: The result of the fit.
        poi: The workspace's parameter of interest, if it names one.
        parameters: All parameters by name, with their limits.
    """

    result: stats.Result
    poi: str | None
    parameters: dict[str, stats.Parameter]

    def select_poi(self, requested: str | None) -> str:
        """Return the parameter of interest, which `requested` overrides."""
        if (poi := requested or self.poi) is None:
            raise ValueError(
                "the workspace has no parameter of interest; give --poi NAME, or its signal with "
                "--patch FILE"
            )
        if poi not in self.parameters:
            raise ValueError(f"--poi is {poi!r}, but the workspace has no such parameter")
        return poi


@dataclass(frozen=True)
class WorkspaceInput:
    """A workspace file, and the options that modify it.

    Attributes:
        path: The pyhf JSON or HS3 file.
        patches: The texts of --patch: a file, or a patch set and the name of one of its patches.
        measurement: The name of the measurement or the analysis.
        options: The settings for parameters.
    """

    path: str
    patches: Sequence[str]
    measurement: str | None
    options: ParameterOptions

    def list_files(self) -> list[str]:
        """Return the paths of all files that are read."""
        patches = map(_split_patch, self.patches)
        return [self.path, *(patch if isinstance(patch, str) else patch[0] for patch in patches)]

    def describe(self) -> dict[str, Any]:
        """Return the keys of a JSON report that record the input."""
        return {
            "workspace": self.path,
            "patches": list(self.patches),
            "measurement": self.measurement,
        }

    def fit(self, device: str, minimizer: Minimizer = "newton") -> WorkspaceFit:
        """Read the workspace and fit it, with a progress bar."""
        with show_progress_bar("Reading and fitting") as callback:
            progress = callback or (lambda fraction: None)
            document = read_json_document(self.path)
            progress(0.2)
            workspace, likelihood = self._build_likelihood(document, device)
            parameters = _index_parameters(likelihood)
            if unknown := self.options.names - parameters.keys():
                raise ValueError(f"{self.path} has no parameter {min(unknown)!r}")
            if replacements := [self._limit(parameters[name]) for name in self.options.limits]:
                workspace, likelihood = self._build_likelihood(document, device, replacements)
                parameters = _index_parameters(likelihood)
            progress(0.6)
            starts = self.options.starts
            fixed = {
                name: starts.get(name, parameter.start)
                for name, parameter in parameters.items()
                if name in self.options.fixed_names or (parameter.fixed and name in starts)
            }
            start = {name: value for name, value in starts.items() if name not in fixed}
            result = stats.fit(likelihood, fixed=fixed, start=start, minimizer=minimizer)
            progress(1)
        return WorkspaceFit(result, workspace.poi, parameters)

    def _limit(self, parameter: stats.Parameter) -> stats.Parameter:
        """Return `parameter` with the limits of --limit, and its initial value within them."""
        lower, upper = self.options.limits[parameter.name]
        start = self.options.starts.get(parameter.name, min(max(parameter.start, lower), upper))
        return stats.Parameter(parameter.name, start, lower, upper, fixed=parameter.fixed)

    def _build_likelihood(
        self, document: Any, device: str, parameters: Sequence[stats.Parameter] = ()
    ) -> tuple[stats.Workspace, stats.Likelihood]:
        keys = document.keys() if isinstance(document, dict) else set()
        is_hs3 = "distributions" in keys
        if not is_hs3 and keys.isdisjoint({"channels", "observations", "measurements"}):
            raise ValueError(
                f"{self.path} is no workspace: it has neither the 'channels' of pyhf JSON nor the "
                "'distributions' of HS3"
            )
        if is_hs3 and self.patches:
            raise OptionError(f"--patch applies to pyhf workspaces, but {self.path} is an HS3 file")
        try:
            if is_hs3:
                workspace = stats.read_hs3_workspace(
                    document, self.measurement, parameters=parameters
                )
            else:
                patches = list(map(_split_patch, self.patches))
                workspace = stats.read_pyhf(
                    document, patches, measurement=self.measurement, parameters=parameters
                )
            if workspace.data is None:
                raise ArgumentError("it has a model but no data to fit")
            return workspace, stats.Likelihood(workspace.model, workspace.data, device=device)
        except ArgumentError as error:
            raise ArgumentError(f"{self.path}: {error}") from error


def _split_patch(text: str) -> str | tuple[str, str]:
    """Split FILE:NAME after the file's suffix, since both parts may contain colons."""
    for suffix in (".json:", ".gz:"):
        stem, separator, name = text.partition(suffix)
        if separator:
            return stem + suffix[:-1], name
    return text


def _index_parameters(likelihood: stats.Likelihood) -> dict[str, stats.Parameter]:
    return {item.name: item for item in wrap_parameters(likelihood._handle.parameters)}
