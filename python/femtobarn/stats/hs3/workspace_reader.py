"""Builds the model and the data of a whole HS3 analysis."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn.stats.combinators import CombinedModel, Simultaneous
from femtobarn.stats.constrained_model import ConstrainedModel, WeightedEvents
from femtobarn.stats.constraints import Constraint
from femtobarn.stats.expression import Parameter
from femtobarn.stats.hs3.analyses import Analysis, split_combined
from femtobarn.stats.hs3.constraints import Measurement, MeasurementReader
from femtobarn.stats.hs3.datasets import read_events, read_histogram
from femtobarn.stats.hs3.document import Document, iter_strings
from femtobarn.stats.hs3.expressions import ExpressionReader
from femtobarn.stats.hs3.histfactory_reader import HistFactoryReader, read_counts
from femtobarn.stats.hs3.shape_reader import ShapeReader
from femtobarn.stats.hs3.variables import Variables, read_range
from femtobarn.stats.modifiers import NormFactor
from femtobarn.stats.templates import ConstraintTerm, Sample, TemplateDataset, TemplateModel
from femtobarn.stats.workspace import Workspace

_CONSTRAINT_TYPES = {"gaussian_dist", "multivariate_normal_dist", "lognormal_dist", "poisson_dist"}
_TEMPLATES_LABEL = "templates"


class WorkspaceReader:
    """Reads one analysis.

    Args:
        document: The file.
        analysis: The analysis.
        parameters: Parameters that replace those of the same names in the file.
        conditions: The data axes that are conditional observables, or None for the file's default.
        has_likelihood: Whether the file lists the terms of `analysis`.
    """

    def __init__(
        self,
        document: Document,
        analysis: Analysis,
        parameters: Sequence[Parameter],
        conditions: Collection[str] | None,
        has_likelihood: bool,
    ) -> None:
        self._document, self._has_likelihood = document, has_likelihood
        for entry in document.distributions.values():
            if entry["type"] == "fft_conv_pdf":  # which only `read_hs3` makes non-cyclic
                entry["type"] = "fft_convolution_dist"
        self._analysis = replace(analysis, data_terms=[])
        self._conditions = () if conditions is None and document.is_from_root else conditions
        self._values = ExpressionReader(
            document, Variables(document, [self._analysis]), {p.name: p for p in parameters}
        )
        self._templates = HistFactoryReader(self._values)
        self._counts: dict[str, Any] = {}
        self._models: dict[Any, Any] = {}
        self._data: dict[Any, Any] = {}
        self._measurements: dict[tuple[Any, ...], Measurement] = {}
        self._listed_names: set[str] = set()
        self._category, self._labels = self._find_labels()

    def _find_labels(self) -> tuple[str, list[Any]]:
        """Return the name of the category, and the label of each pair of the analysis."""
        names = [name for name, _ in self._analysis.pairs]
        if len(names) == 1 and names[0] in self._document.combined:
            return self._document.combined[names[0]]["index_cat"], [""]
        for combined in self._document.combined.values():
            if sorted(combined["distributions"]) != sorted(names):
                continue
            is_numbered = self._document.extension.get("numbered_categories")
            labels = combined["indices" if is_numbered else "labels"]
            if combined["distributions"] != names:
                labels = [labels[combined["distributions"].index(name)] for name in names]
            return combined["index_cat"], labels
        return "channel", [""] * len(names)

    def read(self) -> Workspace:
        """Return the analysis."""
        for term, ((name, data), prefix) in enumerate(
            zip(self._analysis.pairs, self._labels, strict=True)
        ):
            if isinstance(data, str):
                raise ArgumentError(f"the file has no data set '{data}'")
            for label, component, data_set in split_combined(self._document, name, data, prefix):
                self._add_pair(term, component if label == "" else label, component, data_set)
        for term, name in enumerate(self._analysis.auxiliary_terms, len(self._labels)):
            self._add_measurement(term, name)
        for name in self._templates.required_constraints:
            if self._listed_names.issuperset(self._document.list_factors(name)):
                continue
            if self._has_likelihood and self._document.version >= (0, 3):
                raise ArgumentError(
                    f"a modifier has the constraint '{name}', but the likelihood does not list it"
                )
            self._add_measurement(0, name)
        if not self._models and not self._templates.channels:
            return self._make_workspace(self._convert_to_channels())
        return self._make_workspace(self._convert_to_constraints())

    def _make_unique_label(self, label: Any) -> Any:
        number, unique = 1, label
        while unique in self._models or unique in self._templates.channels:
            number += 1
            unique = f"{label} {number}"
        return unique

    def _add_pair(self, term: int, label: Any, name: str, data_set: Any) -> None:
        factors = [self._document.distributions[x] for x in self._document.list_factors(name)]
        channels = [factor for factor in factors if factor["type"] == "histfactory_dist"]
        if len(channels) > 1:
            raise ArgumentError(f"'{name}' is a product of several HistFactory channels")
        if channels:
            label = self._make_unique_label(str(label))
            self._templates.add_channel(label, channels[0])
            if data_set is not None:
                self._counts[label] = read_counts(channels[0], data_set)
            for factor in factors:
                if factor is not channels[0]:
                    self._add_measurement(term, factor["name"])
        elif _is_measurement({factor["type"] for factor in factors}, data_set):
            for row, (observed, ranges) in enumerate(self._iter_points(name, data_set)):
                self._add_measurement(term, name, observed, ranges, (term, row))
        else:
            self._add_shape(term, self._make_unique_label(label), name, data_set)

    def _iter_points(self, name: str, data_set: Any) -> Iterator[tuple[Any, Any]]:
        """Yield the values and the ranges of each entry of the data of a measurement."""
        if isinstance(data_set, dict) and "axes" in data_set:
            columns, weights = read_events(data_set)
            if weights is not None:
                raise ArgumentError(f"the data of '{name}' have weights, which are not supported")
            ranges = {axis["name"]: read_range(axis)[:2] for axis in data_set["axes"]}
            for row in zip(*(column.tolist() for column in columns.values()), strict=True):
                yield dict(zip(columns, row, strict=True)), ranges
            return
        variates = self._document.get_variates(name)
        if len(variates) != 1:
            raise ArgumentError(f"'{name}' has a number as its data, but not one variate")
        yield (
            {variates[0]: float(data_set["value"] if isinstance(data_set, dict) else data_set)},
            {},
        )

    def _add_measurement(
        self,
        term: int,
        name: str,
        observed: Any = None,
        ranges: Any = None,
        data_index: tuple[int, int] | None = None,
    ) -> None:
        """Record the factors of `name`. Those that are identical count once in each `term`."""
        # ROOT multiplies each channel by the constraints that it needs, and counts each once.
        if data_index is None and (self._document.is_from_root or self._document.version < (0, 3)):
            term = 0
        for factor in self._document.list_factors(name):
            measurement = Measurement(
                self._document.distributions[factor], observed or {}, ranges or {}
            )
            key = term, measurement.get_identity(), data_index[1] if data_index else -1
            previous = self._measurements.setdefault(key, measurement)
            shared = previous.observed.keys() & measurement.observed.keys()
            if any(previous.observed[x] != measurement.observed[x] for x in shared):
                raise ArgumentError(f"two data sets give different values for '{factor}'")
            self._listed_names.add(factor)

    def _add_shape(self, term: int, label: Any, name: str, data_set: Any) -> None:
        analysis = replace(self._analysis, data_terms=[(name, data_set)])
        reader = ShapeReader(
            self._document, name, [analysis], self._values.parameters, (), self._conditions
        )
        shape = self._models[label] = reader.get_shape(name)
        for factor in sorted(reader.constraint_factors):
            self._add_measurement(term, factor)
        if data_set is None:
            return
        axes = self._document.data_axes[data_set["name"]]
        if missing := set(shape._column_names) - axes.keys():
            raise ArgumentError(
                f"'{name}' has the observable '{min(missing)}', "
                f"but data set '{data_set['name']}' has no such axis"
            )
        if data_set["type"] == "binned":
            self._data[label] = read_histogram(data_set)
            return
        columns, weights = read_events(data_set)
        self._data[label] = columns if weights is None else WeightedEvents(columns, weights)

    def _list_model_parameters(self) -> set[str]:
        shape_parameters = {p.name for model in self._models.values() for p in model.parameters}
        return shape_parameters | self._templates.parameter_names

    def _add_channel(self, name: str, reader: MeasurementReader) -> None:
        label = self._make_unique_label(name)
        self._models[label], self._data[label] = reader.make_channel()

    def _convert_to_constraints(self) -> list[Constraint]:
        """Build the template model with its own terms, and return the other constraints."""
        modelled = self._list_model_parameters()
        terms: dict[str, ConstraintTerm] = {}
        unconstrained = set(self._templates.parameter_names)
        constraints: list[Constraint] = []
        for measurement in self._measurements.values():
            name = measurement.entry["name"]
            reader = MeasurementReader(self._values, measurement, modelled)
            try:
                term = reader.make_template_term() if self._templates.channels else None
                # In femtobarn's own files, the modifiers name all terms of the template model.
                if self._document.extension and name not in self._templates.required_constraints:
                    term = None
                if term and term.parameter in unconstrained:
                    unconstrained.remove(term.parameter)
                    terms[term.parameter] = term
                elif (converted := reader.make_constraints()) is not None:
                    constraints += converted
                else:
                    self._add_channel(name, reader)
            except ArgumentError as error:
                raise ArgumentError(f"constraint '{name}': {error}") from None
        if self._templates.channels:
            self._add_templates(self._templates.build_model(terms), self._counts)
        return constraints

    def _convert_to_channels(self) -> list[Constraint]:
        """Make a channel of each count, or else of the first measurement, since a fit needs one."""
        samples, counts = {}, {}
        for key, measurement in list(self._measurements.items()):
            if measurement.entry["type"] == "poisson_dist" and measurement.observed:
                label = measurement.entry["name"] + (f" {key[2]}" if key[2] > 0 else "")
                label += f" of term {key[0]}" if label in samples else ""
                mean, count = MeasurementReader(self._values, measurement, set()).read_poisson()
                samples[label] = [Sample("total", [1.0], modifiers=[NormFactor(mean)])]
                counts[label] = [count]
                del self._measurements[key]
        if samples:
            self._add_templates(TemplateModel(samples), counts)
        elif self._measurements:
            measurement = self._measurements.pop(next(iter(self._measurements)))
            reader = MeasurementReader(self._values, measurement, set())
            self._add_channel(measurement.entry["name"], reader)
        else:
            raise ArgumentError(f"the likelihood of '{self._analysis.name}' has no terms")
        return self._convert_to_constraints()

    def _add_templates(self, model: TemplateModel, counts: dict[str, Any]) -> None:
        label = _TEMPLATES_LABEL
        while label in self._models:
            label += "_"
        self._models[label] = model
        if counts:
            self._data[label] = TemplateDataset(counts)

    def _combine_models(self, models: dict[Any, Any]) -> Any:
        try:
            return Simultaneous(self._category, models)
        except ArgumentError:  # one shape cannot have, for example, two ranges of an observable
            return CombinedModel(self._category, models)

    def _make_workspace(self, constraints: list[Constraint]) -> Workspace:
        if len(self._models) == 1:
            (model,), data = self._models.values(), next(iter(self._data.values()), None)
        elif all(isinstance(label, int) for label in self._models):
            model, data = self._combine_models(self._models), self._data or None
        else:
            model = self._combine_models({str(k): v for k, v in self._models.items()})
            data = {str(label): item for label, item in self._data.items()} or None
        parameters = [
            self._values.parameters[name]
            for name in iter_strings(self._analysis.parameters_of_interest)
            if name in self._values.parameters
        ]
        poi = min(parameters, key=lambda parameter: parameter.fixed).name if parameters else None
        return Workspace(ConstrainedModel(model, constraints) if constraints else model, data, poi)


def _is_measurement(types: set[str], data_set: Any) -> bool:
    """Return whether distributions of `types` with these data are measurements, not of events."""
    if not isinstance(data_set, dict):
        return data_set is not None
    if data_set["type"] != "unbinned":
        return bool(data_set["type"] == "point")
    has_one_entry = len(data_set["entries"]) == 1 and "weights" not in data_set
    return types == {"poisson_dist"} or (has_one_entry and types <= _CONSTRAINT_TYPES)
