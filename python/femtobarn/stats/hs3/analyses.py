"""The analyses and likelihoods of an HS3 document that concern one model."""

from dataclasses import dataclass, field, replace
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn.stats.hs3.document import Document, format_key, get_entry, iter_strings


@dataclass(frozen=True)
class Analysis:
    """The settings of an analysis, or of a likelihood that has no analysis.

    Attributes:
        name: The name of the analysis or the likelihood.
        domains: The names of its domains; None if it has no such key.
        initial_point: The name of its parameter point.
        data_terms: Each distribution of events, with its data set or None.
        constraint_terms: The distributions of auxiliary measurements.
        pairs: Each distribution of the likelihood with its data set, a number or None.
        auxiliary_terms: The distributions of the likelihood that have no data.
        parameters_of_interest: Their names.
    """

    name: str = ""
    domains: list[str] | None = None
    initial_point: str | None = None
    data_terms: list[tuple[str, Any]] = field(default_factory=list)
    constraint_terms: list[str] = field(default_factory=list)
    pairs: list[tuple[str, Any]] = field(default_factory=list)
    auxiliary_terms: list[str] = field(default_factory=list)
    parameters_of_interest: list[str] = field(default_factory=list)


def _read_analysis(document: Document, stored: Any) -> Analysis:
    likelihood = get_entry(document.likelihoods, stored["likelihood"], "likelihood")
    distributions, data = likelihood["distributions"], likelihood.get("data")
    if data is None or (data in ([0], ["0"]) and document.version < (0, 3)):  # a model without data
        data = [None] * len(distributions)
    if len(data) != len(distributions):
        raise ArgumentError(
            f"likelihood '{likelihood['name']}' has {len(distributions)} distributions, "
            f"but {len(data)} data sets"
        )
    pairs = [
        (distribution, document.data.get(reference, reference))
        for distribution, reference in zip(distributions, data, strict=True)
    ]
    auxiliary_terms = [
        *iter_strings([likelihood.get("aux_distributions"), stored.get("aux_likelihood_terms")])
    ]
    data_terms: list[tuple[str, Any]] = []
    constraint_terms = list(auxiliary_terms)
    for distribution, data_set in pairs:
        if isinstance(data_set, dict) and data_set.get("type") != "point":
            data_terms.append((distribution, data_set))
        elif data_set is None or isinstance(data_set, str):
            data_terms.append((distribution, None))
        else:
            constraint_terms.append(distribution)
    if not data_terms:  # a single measurement is then the data
        data_terms = [(name, None) for name in distributions]
        constraint_terms = [name for name in constraint_terms if name not in distributions]
    domains = stored.get("domains", stored.get("domain"))  # version 0.2 has both spellings
    domain_names = None if domains is None else list(iter_strings(domains))
    return Analysis(
        stored["name"],
        domain_names,
        stored.get("init"),
        data_terms,
        constraint_terms,
        pairs,
        auxiliary_terms,
        [*iter_strings(stored.get("parameters_of_interest"))],
    )


def split_combined(
    document: Document, distribution: str, data_set: Any, label: Any = ""
) -> list[tuple[Any, str, Any]]:
    """Return the label, the distribution and the data of each component that has data.

    A pair that is not combined is its own component. `data_set` is None for a model without data.
    """
    is_data_combined = isinstance(data_set, dict) and data_set.get("type") == "combined"
    if distribution not in document.combined:
        if is_data_combined:
            raise ArgumentError(
                f"data set '{data_set['name']}' is combined, but '{distribution}' is not"
            )
        return [(label, distribution, data_set)]
    combined = document.combined[distribution]
    components = dict(zip(combined["labels"], combined["distributions"], strict=True))
    if data_set is None:
        data_sets = dict.fromkeys(components)
    elif is_data_combined:
        data_sets = {
            format_key(item["key"]): get_entry(document.data, item["dataset"], "data set")
            for item in data_set["components"]
        }
    else:
        raise ArgumentError(f"'{distribution}' is combined, so it needs a combined data set")
    if unknown := data_sets.keys() - components.keys():
        raise ArgumentError(f"'{distribution}' has no component for the key '{min(unknown)}'")
    return [
        component
        for key, name in components.items()
        if key in data_sets
        for component in split_combined(
            document, name, data_sets[key], key if label == "" else f"{label}/{key}"
        )
    ]


def read_analyses(document: Document, name: str | None) -> list[Analysis]:
    """Return the analysis `name`; or all analyses, and the likelihoods that none of them uses."""
    if name is not None:
        return [_read_analysis(document, get_entry(document.analyses, name, "analysis"))]
    used = {stored["likelihood"] for stored in document.analyses.values()}
    without_analysis = [
        {"name": key, "likelihood": key} for key in document.likelihoods if key not in used
    ]
    return [
        _read_analysis(document, stored)
        for stored in [*document.analyses.values(), *without_analysis]
    ]


def _split_data_terms(document: Document, analysis: Analysis) -> Analysis:
    """Replace each data term that has a combined data set by its components."""
    terms = []
    for name, data_set in analysis.data_terms:
        if (data_set or {}).get("type") == "combined":
            terms += [component[1:] for component in split_combined(document, name, data_set)]
        else:
            terms.append((name, data_set))
    return replace(analysis, data_terms=terms)


def select_analyses(document: Document, analyses: list[Analysis], model: str) -> list[Analysis]:
    """Return the analyses that fit `model`, with only the data terms that concern it.

    If there is none, return those that fit a distribution of which `model` is a part.
    """
    analyses = [_split_data_terms(document, analysis) for analysis in analyses]
    channels = {model, *document.combined.get(model, {}).get("distributions", [])}
    fitted = {name for analysis in analyses for name, _ in analysis.data_terms}
    related = fitted & channels or {
        name for name in fitted if model in document.find_dependencies(name)
    }
    return [
        replace(analysis, data_terms=terms)
        for analysis in analyses
        if (terms := [term for term in analysis.data_terms if term[0] in related])
    ]
