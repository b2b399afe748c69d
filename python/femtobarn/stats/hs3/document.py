"""An HS3 document: its version, its entries by name, and the references between them."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn.stats.formula_text import find_symbols
from femtobarn.stats.hs3 import schema
from femtobarn.stats.hs3.names import replace_names

_OLDEST_VERSION, _NEWEST_VERSION = (0, 1), (0, 3)

# Alternative type names of the standard or of ROOT, and the names that the reader uses.
_TYPE_ALIASES = {
    "argus_dist": "ARGUS_dist",
    "binsampling": "binsampling_dist",
    "normal_dist": "gaussian_dist",
    "generic_function": "generic",
    "rate_extended_dist": "extend_pdf",
    "bincounts_extended_dist": "extend_pdf",
    "poisson_continuous_dist": "poisson_dist",
    "mixture_model": "mixture_dist",
    "mixture_resolution_model": "mixture_dist",
    "gauss_model_function": "gaussian_dist",
    "gauss_resolution_model": "gaussian_dist",
    "delta_resolution_model": "truth_model_function",
}
# For each type, the alternative spelling of each key that the reader uses.
_KEY_ALIASES = {
    "landau_dist": {"mu": "mean"},
    "crystalball_doublesided_dist": {"sigma_L": "sigma", "sigma_R": "sigma"},
    "crystalball_dist": {"sigma": "sigma_L", "alpha": "alpha_L", "n": "n_L"},
    "extend_pdf": {"pdf": "dist", "norm": "rate"},
}
# The key of the variate, for the types that have no shape of their own and do not call it x.
_VARIATE_KEYS = {"decay_dist": "t", "relativistic_breit_wigner_dist": "mass"}
_RESOLUTION_TYPES = ("gaussian_dist", "truth_model_function")
_KEYS_WITHOUT_REFERENCES = ("name", "type", "shape", "constraint_type")


def iter_strings(stored: Any) -> Iterator[str]:
    """Yield every string in a JSON value, except the keys."""
    if isinstance(stored, str):
        yield stored
    elif isinstance(stored, list | dict):
        for item in stored.values() if isinstance(stored, dict) else stored:
            yield from iter_strings(item)


def index_by_name(entries: Iterable[Any] | None, section: str) -> dict[str, Any]:
    """Return `entries` by their names, which must differ. `section` is for the error message."""
    indexed: dict[str, Any] = {}
    for entry in entries or []:
        if indexed.setdefault(entry["name"], entry) != entry:
            raise ArgumentError(f"the file defines '{entry['name']}' twice in {section}")
    return indexed


def get_entry(section: dict[str, Any], name: str, description: str) -> Any:
    """Return the entry `name` of a section. `description` is for the error message."""
    if name not in section:
        raise ArgumentError(f"the file has no {description} '{name}'")
    return section[name]


def get_flag(entry: Any, key: str, default: bool) -> bool:
    """Return the Boolean `key` of an entry."""
    if (flag := entry.get(key, default)) not in (False, True):
        raise ArgumentError(f"'{key}' of '{entry['name']}' is {flag!r}; expected true or false")
    return bool(flag)


def get_variate_key(entry: Any) -> str:
    """Return the key under which a distribution declares its variates."""
    standard_type = schema.STANDARD_TYPES.get(entry.get("type"))
    return standard_type.keys["x"] if standard_type else _VARIATE_KEYS.get(entry.get("type"), "x")


def _parse_version(stored: Any) -> tuple[int, int]:
    if stored is None:  # as ROOT wrote before 6.28.04
        return _OLDEST_VERSION
    text = str(stored)
    match = re.fullmatch(r"([0-9]{1,9})\.([0-9]{1,9})(\.[0-9]+)?", text)
    version = (int(match[1]), int(match[2])) if match else None
    if version is None or not _OLDEST_VERSION <= version <= _NEWEST_VERSION:
        raise ArgumentError(f"hs3_version is {text}; this femtobarn reads versions 0.1 to 0.3")
    return version


def _normalize_entry(stored: Any) -> dict[str, Any]:
    """Return a distribution or function with the type and the keys that the reader uses."""
    type_name = _TYPE_ALIASES.get(stored.get("type"), stored.get("type"))
    if type_name == "crystalball_dist" and {"alpha_L", "alpha_R", "sigma_L"} & stored.keys():
        type_name = "crystalball_doublesided_dist"  # as before version 0.3
    if type_name == "crystalball_doublesided_dist" and not {"alpha_R", "n_R"} & stored.keys():
        type_name = "crystalball_dist"  # ROOT's RooCrystalBall with one tail
    aliases = _KEY_ALIASES.get(type_name, {})
    renamed = {key: stored[alias] for key, alias in aliases.items() if alias in stored}
    return {**renamed, **stored, "type": type_name}


def _expand_array(entry: Any) -> dict[str, Any]:
    """Return an `array_dist` as a product, and each of its components, by name."""
    defaults = {"type": entry["component_type"], **entry.get("default_parameters", {})}
    factors = {
        (name := f"{entry['name']}[{index}]"): _normalize_entry(
            {**defaults, **component, "name": name}
        )
        for index, component in enumerate(entry["components"])
    }
    product = {"name": entry["name"], "type": "product_dist", "factors": list(factors)}
    return {entry["name"]: product, **factors}


def format_key(key: Iterable[str]) -> str:
    """Return the columns or a key of a combined distribution or data set as one label."""
    return "/".join(iter_strings(key))


def _convert_combined(entry: Any) -> dict[str, Any]:
    """Return a `combined_dist` in the form of ROOT's `combined_distributions`."""
    labels = [format_key(component["key"]) for component in entry["components"]]
    if len(set(labels)) < len(labels):
        raise ArgumentError(f"two components of '{entry['name']}' have the same key")
    return {
        "index_cat": format_key(entry["columns"]),
        "labels": labels,
        "distributions": [component["dist"] for component in entry["components"]],
    }


class Document:
    """The sections of a parsed file.

    Attributes:
        version: The major and minor number of `hs3_version`.
        is_from_root: Whether ROOT wrote the file.
        extension: The content of `misc.femtobarn`.
        combined: The simultaneous models by name, which `distributions` does not list.
        has_model_configs: Whether the analyses are ROOT's ModelConfig objects.
        domain_axes: The axes of each domain, by name.
        data_axes: The axes of each data set, by name.
        point_values: The entries of each parameter point, by name.
        variable_names: The names in all domains, data sets and parameter points.
    """

    def __init__(self, stored: Any) -> None:
        def index_section(section: str) -> dict[str, Any]:
            return index_by_name(stored.get(section), section)

        def index_items(section: dict[str, Any], key: str, noun: str) -> dict[str, dict[str, Any]]:
            return {
                name: index_by_name(entry.get(key), f"{noun} '{name}'")
                for name, entry in section.items()
            }

        if original_names := stored.get("misc", {}).get("femtobarn", {}).get("names"):
            stored = replace_names(stored, original_names)
        metadata = stored.get("metadata", {})
        self.stored_version = metadata.get("hs3_version")
        self.version = _parse_version(self.stored_version)
        self.is_from_root = "ROOT" in iter_strings(metadata.get("packages"))
        misc = stored.get("misc", {})
        self.extension = misc.get("femtobarn", {})
        format_version = self.extension.get("format_version", schema.FORMAT_VERSION)
        if format_version not in (schema.FORMAT_VERSION, schema.CATEGORY_FORMAT_VERSION):
            raise ArgumentError(
                f"the file has format version {format_version}; "
                f"this femtobarn reads {schema.FORMAT_VERSION} and {schema.CATEGORY_FORMAT_VERSION}"
            )
        self.combined = dict(misc.get("ROOT_internal", {}).get("combined_distributions", {}))
        self.has_model_configs = "ModelConfigs" in misc.get("ROOT_internal", {})
        self.distributions: dict[str, Any] = {}
        self.functions: dict[str, Any] = {}
        for name, entry in index_section("distributions").items():
            if entry.get("type") == "combined_dist":
                self.combined[name] = _convert_combined(entry)
            elif entry.get("type") == "array_dist":
                self.distributions |= _expand_array(entry)
            else:
                self.distributions[name] = _normalize_entry(entry)
        for name, entry in index_section("functions").items():
            function = _normalize_entry(entry)
            is_resolution = function["type"] in _RESOLUTION_TYPES
            (self.distributions if is_resolution else self.functions)[name] = function
        self.domains = index_section("domains")
        self.data = index_section("data")
        for name, entry in misc.get("ROOT_internal", {}).get("combined_datasets", {}).items():
            components = [
                {"key": [label], "dataset": f"{name}_{label}"}
                for label in entry["labels"]
                if f"{name}_{label}" in self.data
            ]
            self.data.setdefault(name, {"name": name, "type": "combined", "components": components})
        self.likelihoods = index_section("likelihoods")
        self.analyses = index_section("analyses")
        self.domain_axes = index_items(self.domains, "axes", "domain")
        self.data_axes = index_items(self.data, "axes", "data set")
        self.point_values = index_items(
            index_section("parameter_points"), "parameters", "parameter point"
        )
        self.variable_names = {
            name
            for section in (self.domain_axes, self.data_axes, self.point_values)
            for items in section.values()
            for name in items
        }

    def get_references(self, name: str) -> set[str]:
        """Return the names that the distribution or function `name` uses directly."""
        if name in self.combined:
            return set(self.combined[name]["distributions"])
        entry = self.distributions.get(name) or self.functions.get(name, {})
        if "expression" in entry:
            return find_symbols(entry["expression"])
        if entry.get("type") == "histfactory_dist":
            modifiers = [
                item for sample in entry["samples"] for item in sample.get("modifiers", [])
            ]
            keys = ("parameter", "parameters", "constraint", "constraint_name", "constraints")
            return set(iter_strings([item.get(key) for item in modifiers for key in keys]))
        arguments = [item for key, item in entry.items() if key not in _KEYS_WITHOUT_REFERENCES]
        return set(iter_strings(arguments))

    def find_dependencies(self, name: str, omitted: Iterable[str] = ()) -> set[str]:
        """Return `name` and all that it uses, without following the names in `omitted`."""
        found, pending, skipped = {name}, [name], set(omitted)
        while pending:
            references = self.get_references(pending.pop()) - found - skipped
            found |= references
            pending += references
        return found

    def get_variates(self, name: str) -> list[Any]:
        """Return the variates that the entry `name` declares: names or numbers."""
        entry = self.distributions.get(name, {})
        type_name = entry.get("type", "")
        if "conv_func" in entry:
            used = self.find_dependencies(entry["conv_func"])
            return [x for axes in self.data_axes.values() for x in axes if x in used]
        if type_name in ("histfactory_dist", "histogram_dist"):
            return [axis["name"] for axis in entry.get("data", entry)["axes"]]
        variates = entry.get(get_variate_key(entry), [])
        return variates if isinstance(variates, list) else [variates]

    def list_factors(self, name: str) -> list[str]:
        """Return the factors of `name` and of nested products, or `name` if it is no product."""
        entry = get_entry(self.distributions, name, "distribution")
        if entry["type"] != "product_dist":
            return [name]
        return [leaf for factor in entry["factors"] for leaf in self.list_factors(factor)]
