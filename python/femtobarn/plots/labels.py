"""The text of plots. A caller's label may contain LaTeX, whereas a name from data is plain text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn.stats.arguments import require_named_items, require_str

Labels = Mapping[str, str]


class Latex(str):
    """Text in which matplotlib typesets what is between dollar signs. Any other `str` is plain."""

    __slots__ = ()


def require_label(text: Any, name: str) -> str:
    """Return the caller's label `text`, as `Latex` if it has a dollar sign.

    Invalid LaTeX is refused here, since matplotlib would raise only when the figure is saved.
    """
    if "$" not in require_str(text, name):
        return str(text)
    from matplotlib import cbook, mathtext, rcParams

    if cbook.is_math_text(text) and not rcParams["text.usetex"]:
        try:
            mathtext.MathTextParser("path").parse(text.replace("\n", " "))
        except (ValueError, RecursionError) as error:
            reason = str(error).strip().splitlines()[-1]
            raise ArgumentError(
                f"{name} is {text!r}, which is not valid LaTeX ({reason}); correct it, or write "
                "\\$ for a dollar sign"
            ) from None
    return Latex(text)


def require_labels(labels: Labels | None, name: str = "labels") -> dict[str, str]:
    """Return the caller's label for each name."""
    return {
        key: require_label(text, f"{name}[{key!r}]")
        for key, text in require_named_items(labels, name)
    }


def join_text(*pieces: str) -> str:
    """Concatenate `pieces`, of which the plain ones stay plain."""
    if not any(isinstance(piece, Latex) for piece in pieces):
        return "".join(pieces)
    return Latex(
        "".join(item if isinstance(item, Latex) else item.replace("$", r"\$") for item in pieces)
    )


def get_text_options(text: str) -> dict[str, Any]:
    """Return the matplotlib properties with which `text` is drawn as LaTeX or as plain text."""
    return (
        {"parse_math": True} if isinstance(text, Latex) else {"parse_math": False, "usetex": False}
    )


def make_axis_label(default: str, label: Any, unit: Any, name: str = "xlabel") -> tuple[str, str]:
    """Return an axis label that ends with its unit, and that unit.

    `label` is the caller's, or None for `default`. A unit in brackets at its end serves as `unit`.
    """
    unit = require_label(unit, "unit")
    text = default if label is None else require_label(label, name)
    match = None if label is None else re.search(r"\[([^\[\]]+)\]$", text)
    if match and match[1].count("$") % 2 == 0:
        return text, unit or require_label(match[1], name)
    has_unit = not unit or not text or text.endswith(f"({unit})")
    return text if has_unit else join_text(text, " [", unit, "]"), unit


def select_axis_label(labels: str | Labels | None, variable: str) -> str | None:
    """Return the label of `variable`, given one label for all variables or one for each."""
    return labels.get(variable) if isinstance(labels, Mapping) else labels


def describe_phase_space_variable(name: str) -> tuple[str, str]:
    """Return the label and the unit of a variable such as "s12", "m12" or "cos_theta12"."""
    if not (match := re.fullmatch(r"(s|m|cos_theta)(\d+)", name)):
        return name, ""
    symbol, unit = {"s": ("s", "GeV²"), "m": ("m", "GeV")}.get(match[1], (r"\cos\,\theta", ""))
    return Latex(f"${symbol}_{{{match[2]}}}$"), unit
