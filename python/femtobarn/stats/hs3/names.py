"""Replaces the names of variables that are not HS3 identifiers, and restores them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

_RESERVED_NAMES = frozenset(
    [
        "PI",
        "EULER",
        "TRUE",
        "FALSE",
        "ifelse",
        "exp",
        "log",
        "sqrt",
        "abs",
        "floor",
        "ceil",
        "pow",
        "min",
        "max",
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "erf",
    ]
)
# The values of these keys are numbers, formulas or keywords, and never the name of a variable.
_KEYS_WITHOUT_NAMES = frozenset(
    [
        "contents",
        "errors",
        "entries",
        "weights",
        "edges",
        "expression",
        "type",
        "in",
        "out",
        "metadata",
    ]
)


def is_identifier(name: str) -> bool:
    """Return whether the standard allows `name` for a variable."""
    return name.isascii() and name.isidentifier() and name not in _RESERVED_NAMES


def make_identifier(name: str, used_names: set[str]) -> str:
    """Return an identifier that resembles `name`, and add it to `used_names`, which lacks it."""
    identifier = (
        name if is_identifier(name) else re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
    )
    if not identifier[:1].isalpha():
        identifier = "v_" + identifier
    while identifier in used_names or identifier in _RESERVED_NAMES:
        identifier += "_"
    used_names.add(identifier)
    return identifier


def choose_identifiers(names: Iterable[str], used_names: set[str]) -> dict[str, str]:
    """Return a new identifier for each of `names` that is none."""
    return {name: make_identifier(name, used_names) for name in names if not is_identifier(name)}


def replace_names(stored: Any, replacements: Mapping[str, str]) -> Any:
    """Return a copy of a JSON value in which each string of `replacements` is replaced."""
    if isinstance(stored, str):
        return replacements.get(stored, stored)
    if isinstance(stored, list):
        return [replace_names(item, replacements) for item in stored]
    if isinstance(stored, dict):
        return {
            key: item if key in _KEYS_WITHOUT_NAMES else replace_names(item, replacements)
            for key, item in stored.items()
        }
    return stored
