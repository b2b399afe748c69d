"""Converts a document that femtobarn has built to version 0.2, as ROOT reads it up to 6.40."""

from typing import Any

from femtobarn._native import ArgumentError
from femtobarn.stats.hs3 import schema

_REMEDY = "which version 0.2 cannot store; write version 0.3"


def _find_interpolation_number(modifier: Any, default: Any) -> int:
    description = tuple(modifier.get("interpolation", default).values())
    for number, code in schema.INTERPOLATION_NUMBERS[modifier["type"]].items():
        if schema.INTERPOLATIONS[code] == description:
            return number
    raise ArgumentError(f"modifier '{modifier['name']}' has an interpolation {_REMEDY}")


class _Downgrade:
    def __init__(self, document: dict[str, Any]) -> None:
        self._entries = {
            entry["name"]: entry for entry in document["distributions"] + document["functions"]
        }
        self.named_terms: set[str] = set()  # which the modifiers add to the likelihood
        self.implied_terms: set[str] = set()  # which the modifiers' keywords replace

    def convert_modifier(self, modifier: Any, default_interpolation: Any) -> None:
        if modifier["type"] == "custom":
            return
        terms = modifier.pop("constraints", [None] * len(modifier["parameters"]))
        if modifier["type"] in ("staterror", "shapefactor"):
            self._convert_bin_modifier(modifier, terms)
            return
        (modifier["parameter"],) = modifier.pop("parameters")
        if terms[0] is not None:
            modifier["constraint_name"] = terms[0]
            self.named_terms.add(terms[0])
        if modifier["type"] == "normfactor":
            modifier["name"] = modifier["parameter"]
            return
        if terms[0] is None:
            raise ArgumentError(f"modifier '{modifier['name']}' has no constraint, {_REMEDY}")
        modifier["interpolation"] = _find_interpolation_number(modifier, default_interpolation)

    def _convert_bin_modifier(self, modifier: Any, terms: list[str | None]) -> None:
        """Make a shapesys, whose relative errors give the constraints exactly."""
        entries = [self._entries[term] for term in terms if term is not None]
        keywords = {"Gauss" if "sigma" in entry else "Poisson" for entry in entries} or {"Const"}
        if len(keywords) > 1:
            raise ArgumentError(f"modifier '{modifier['name']}' mixes constraints, {_REMEDY}")
        widths = {
            entry["name"]: entry.get("sigma") or self._entries[entry["mean"]]["factors"][1] ** -0.5
            for entry in entries
        }
        self.implied_terms |= widths.keys()
        modifier["type"], (modifier["constraint_type"],) = "shapesys", keywords
        modifier["data"] = {"vals": [widths.get(term, 0.0) for term in terms]}


def downgrade_document(document: dict[str, Any]) -> None:
    """Convert `document` in place."""
    downgrade = _Downgrade(document)
    document["metadata"]["hs3_version"] = "0.2"
    for entry in document["functions"]:
        if entry["type"] == "generic":
            entry["type"] = "generic_function"
    for entry in document["distributions"]:
        if entry["type"] == "landau_dist":
            entry["mean"] = entry.pop("mu")
        elif entry["type"] == "poisson_continuous_dist":
            entry |= {"type": "poisson_dist", "integer": False}
        elif entry["type"] == "histfactory_dist":
            default_interpolation = entry.pop("default_interpolation")
            for sample in entry["samples"]:
                for modifier in sample["modifiers"]:
                    downgrade.convert_modifier(modifier, default_interpolation)
    document["distributions"] = [
        entry for entry in document["distributions"] if entry["name"] not in downgrade.implied_terms
    ]
    for likelihood in document.get("likelihoods", []):
        likelihood["data"] = likelihood["data"] or [0]
        modifier_terms = downgrade.named_terms | downgrade.implied_terms
        if terms := [x for x in likelihood.pop("aux_distributions", []) if x not in modifier_terms]:
            likelihood["aux_distributions"] = terms
