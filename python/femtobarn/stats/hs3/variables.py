"""The ranges and values of an HS3 document's variables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from femtobarn._native import ArgumentError
from femtobarn.stats.hs3.analyses import Analysis
from femtobarn.stats.hs3.document import Document, get_entry, get_flag
from femtobarn.stats.hs3.schema import DEFAULT_DOMAIN, DEFAULT_POINT

_ROOT_INFINITY = 1e30

_Item = TypeVar("_Item")


class Axis(NamedTuple):
    """A range, whose absent ends are None, or a fixed value."""

    lower: float | None = None
    upper: float | None = None
    fixed_value: float | None = None


class Variable(NamedTuple):
    """A variable's range and value. `is_unlisted` is true if it is free outside the domains."""

    lower: float | None
    upper: float | None
    value: float | None
    is_constant: bool
    is_unlisted: bool


def read_range(stored: Any) -> Axis:
    """Return the range of a continuous or binned axis."""
    if "categories" in stored:
        raise ArgumentError(f"variable '{stored['name']}' is categorical")
    edges = stored.get("edges") or [None]
    ends = stored.get("min", edges[0]), stored.get("max", edges[-1])
    return Axis(*(None if end is None or abs(end) >= _ROOT_INFINITY else end for end in ends))


def _read_axis(stored: Any) -> Axis:
    axis = read_range(stored)
    if axis == Axis() and "value" in stored:
        return Axis(fixed_value=stored["value"])
    if "value" in stored:
        raise ArgumentError(f"axis '{stored['name']}' has both a value and a range")
    return axis


def _require_agreement(candidates: Mapping[str, _Item], subject: str) -> _Item | None:
    """Return the item on which all sources in `candidates` agree, or None if there is none."""
    items = iter(candidates.items())
    first_source, first = next(items, ("", None))
    for source, item in items:
        if item != first:
            raise ArgumentError(f"'{first_source}' and '{source}' give different {subject}")
    return first


class Variables:
    """Resolves names under `analyses`, which must agree on each requested name.

    Settings that an analysis lacks come from `default_domain` and `default_values`. A variable that
    those lack may be in any other domain or point, if all that have it agree.
    """

    def __init__(self, document: Document, analyses: Sequence[Analysis]) -> None:
        self._document, self._analyses = document, analyses or [Analysis()]
        self._axes, self._data_axes = document.domain_axes, document.data_axes
        self._values = document.point_values

    def __contains__(self, name: str) -> bool:
        return name in self._document.variable_names

    def get_paired_axes(self) -> set[str]:
        """Return the axes of the data sets that the analyses fit the model to."""
        data_sets = [name for analysis in self._analyses for name in _list_data_sets(analysis)]
        return {axis for name in data_sets for axis in self._data_axes[name]}

    def get_unpaired_axes(self, variates: set[str]) -> set[str]:
        """Return the axes of the data sets with any of `variates`, or of all if it is empty."""
        related = [axes for axes in self._data_axes.values() if variates & axes.keys()]
        return {
            name for axes in (related if variates else self._data_axes.values()) for name in axes
        }

    def get_range(self, name: str) -> tuple[float | None, float | None]:
        """Return the range of an observable."""
        ranges = {
            analysis.name: self._resolve_range(name, analysis)[:2] for analysis in self._analyses
        }
        subject = f"ranges for '{name}'; choose one with analysis="
        return _require_agreement(ranges, subject) or (None, None)

    def get_parameter(self, name: str) -> Variable:
        """Return the limits and the start of a parameter."""
        variables = {
            analysis.name: self._resolve_parameter(name, analysis) for analysis in self._analyses
        }
        subject = f"settings for '{name}'; choose one with analysis="
        return _require_agreement(variables, subject) or Variable(None, None, None, False, False)

    def is_constant(self, name: str) -> bool:
        """Return whether a fixed axis or a parameter point makes `name` a constant."""
        for analysis in self._analyses:
            points = [analysis.initial_point or "", DEFAULT_POINT]
            entries = [
                self._values[key][name] for key in points if name in self._values.get(key, ())
            ]
            entries = entries[:1] or [
                point[name] for point in self._values.values() if name in point
            ]
            if any(get_flag(entry, "const", False) for entry in entries):
                return True
            if self._resolve_range(name, analysis).fixed_value is not None:
                return True
        return False

    def _find_axis(self, name: str, domains: Iterable[str]) -> dict[str, Axis]:
        """Return the axis `name` of each of `domains` that has it."""
        axes = {}
        for domain in domains:
            stored = get_entry(self._document.domains, domain, "domain")
            domain_type = stored.get("type", "product_domain")
            if domain_type != "product_domain":
                raise ArgumentError(f"domain '{domain}' has the unknown type {domain_type}")
            if name in self._axes[domain]:
                axes[domain] = _read_axis(self._axes[domain][name])
        return axes

    def _resolve_range(self, name: str, analysis: Analysis) -> Axis:
        def find_data_axis(data_sets: Iterable[str]) -> dict[str, Axis]:
            axes = {key: self._data_axes[key].get(name) for key in data_sets}
            return {key: read_range(axis) for key, axis in axes.items() if axis}

        axes = (
            find_data_axis(_list_data_sets(analysis))
            | self._find_axis(name, analysis.domains or [])
            or self._find_axis(name, self._axes.keys() & {DEFAULT_DOMAIN})
            or self._find_axis(name, self._axes)
            or find_data_axis(self._data_axes)
            or self._find_point_range(name)
        )
        return _require_agreement(axes, f"ranges for '{name}'") or Axis()

    def _find_point_range(self, name: str) -> dict[str, Axis]:
        """Return the limits that some versions of ROOT write beside a default value."""
        stored = self._values.get(DEFAULT_POINT, {}).get(name)
        return {DEFAULT_POINT: read_range(stored)} if stored else {}

    def _resolve_parameter(self, name: str, analysis: Analysis) -> Variable:
        def find_values(points: Iterable[str]) -> dict[str, tuple[float, bool]]:
            entries = {point: self._values[point].get(name) for point in points}
            return {
                point: (entry["value"], get_flag(entry, "const", False))
                for point, entry in entries.items()
                if entry
            }

        lower, upper, fixed_value = self._resolve_range(name, analysis)
        initial = {}
        if analysis.initial_point is not None:
            get_entry(self._values, analysis.initial_point, "parameter point")
            initial = find_values([analysis.initial_point])
        is_listed = bool(self._find_axis(name, analysis.domains or []))
        if fixed_value is not None:
            # An analysis that fixes a parameter need not agree with the defaults.
            defaults = {} if is_listed else find_values(self._values.keys() & {DEFAULT_POINT})
            for point, (value, _) in (initial or defaults).items():
                if value != fixed_value:
                    raise ArgumentError(
                        f"'{name}' has a fixed axis at {fixed_value}, but is {value} in '{point}'"
                    )
            return Variable(None, None, fixed_value, True, False)
        if lower is not None and lower == upper:
            return Variable(None, None, lower, True, False)
        values = (
            initial
            or find_values(self._values.keys() & {DEFAULT_POINT})
            or find_values(self._values)
        )
        start, is_constant = _require_agreement(values, f"values for '{name}'") or (None, False)
        # ROOT's analyses list only the parameters that were given a role; the others are free too.
        lists_all_parameters = analysis.domains is not None and not self._document.has_model_configs
        return Variable(
            lower,
            upper,
            start,
            is_constant,
            lists_all_parameters and not (is_listed or is_constant),
        )


def _list_data_sets(analysis: Analysis) -> list[str]:
    return [data_set["name"] for _, data_set in analysis.data_terms if data_set]
