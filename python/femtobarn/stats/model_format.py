"""The printed forms of models and formulas: a tree for shapes, and LaTeX for notebooks."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn.stats.expression import Expr, Observable, Parameter
from femtobarn.stats.records import Record
from femtobarn.stats.shape import Shape

_MAX_LISTED_ITEMS = 6
_MAX_ARGUMENT_LENGTH = 100
_MAX_LINE_COUNT = 60
_MAX_LATEX_LENGTH = 400  # of a formula's plain text

_SUM, _PRODUCT, _POWER, _ATOM = range(3, 7)  # precedences
_OPERATORS = {
    "|": (r"\lor", 0),
    "&": (r"\land", 1),
    "<": ("<", 2),
    "<=": (r"\le", 2),
    ">": (">", 2),
    ">=": (r"\ge", 2),
    "==": ("=", 2),
    "!=": (r"\ne", 2),
    "+": ("+", _SUM),
    "-": ("-", _SUM),
    "*": (r"\cdot", _PRODUCT),
}
_GREEK_NAME = re.compile(
    "[GD](amma|elta)|(alpha|beta|gamma|delta|epsilon|eta|theta|kappa|lambda|mu|nu|xi|pi|rho|sigma"
    "|tau|phi|chi|psi|omega)"
)


def _format_argument(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, Expr):
        try:
            text = value.format()
        except ArgumentError:
            text = "<formula>"
    elif isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
        if len(value) > _MAX_LISTED_ITEMS:
            return f"<{len(value)} values>"
        text = f"[{', '.join(map(_format_argument, value))}]"
    else:
        text = getattr(value, "name", None) or repr(value)
    return _shorten_text(text, _MAX_ARGUMENT_LENGTH)


def _shorten_text(text: str, max_length: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= max_length else f"{line[:max_length]} ..."


def _list_branches(shape: Shape, arguments: dict[str, Any]) -> list[tuple[str, Shape]]:
    """Remove the shapes from `arguments`, and return them with the text that precedes each."""
    branches: list[tuple[str, Shape]] = []
    for name, value in list(arguments.items()):
        if isinstance(value, Shape):
            branches.append((f"{name}: ", value))
        elif isinstance(value, Mapping) and any(isinstance(v, Shape) for v in value.values()):
            branches += [(f"{label}: ", child) for label, child in value.items()]
        elif isinstance(value, list) and value and isinstance(value[0], Shape):
            branches += [("", child) for child in value]
        else:
            continue
        del arguments[name]
    if shape.kind == "Sum" and not arguments["recursive"]:
        factors = arguments.pop("yields") or [*arguments.pop("fractions"), None]
        arguments.clear()
        for index, factor in enumerate(factors):
            text = "the rest" if factor is None else _format_argument(factor)
            branches[index] = f"{text}: ", branches[index][1]
    return branches


def _iter_tree_lines(shape: Shape, first_prefix: str, prefix: str) -> Iterator[str]:
    arguments = shape.arguments
    branches = _list_branches(shape, arguments)
    # A list of named records, such as waves, has a line for each.
    record_lists = [
        name
        for name, value in arguments.items()
        if isinstance(value, list) and any(isinstance(item, Record) for item in value)
    ]
    records = [record for name in record_lists for record in arguments.pop(name)]
    texts = [
        _format_argument(value)
        if index == 0 and shape.argument_roles[name] == "observable"
        else f"{name}={_format_argument(value)}"
        for index, (name, value) in enumerate(arguments.items())
        if value is not None and value is not False
    ]
    yield f"{first_prefix}{type(shape).__name__}" + (f"({', '.join(texts)})" if texts else "")
    for index, record in enumerate(records, 1 - len(records) - len(branches)):
        yield (
            prefix
            + ("├─ " if index else "└─ ")
            + _shorten_text(repr(record), 2 * _MAX_ARGUMENT_LENGTH)
        )
    for index, (label, child) in enumerate(branches):
        connector, indent = ("└─ ", "   ") if index == len(branches) - 1 else ("├─ ", "│  ")
        yield from _iter_tree_lines(child, prefix + connector + label, prefix + indent)


def _describe_variable(variable: Parameter | Observable) -> str:
    if isinstance(variable, Parameter) and variable._handle.blind:
        return f"{variable.name} (blinded)"
    is_bounded = math.isfinite(variable.lower) or math.isfinite(variable.upper)
    limits = f" in [{variable.lower:g}, {variable.upper:g}]" * is_bounded
    if not isinstance(variable, Parameter):
        return variable.name + limits
    return f"{variable.name} = {variable.start:g}" + (" (fixed)" if variable.fixed else limits)


def _limit_lines(lines: Iterator[str]) -> list[str]:
    kept_lines = [line for _, line in zip(range(_MAX_LINE_COUNT), lines, strict=False)]
    return kept_lines + ["  ..."] * (next(lines, None) is not None)


def format_model(shape: Shape) -> str:
    """Return the tree of `shape`, followed by its observables, conditions and parameters."""
    lines = _limit_lines(_iter_tree_lines(shape, "", ""))
    for heading, variables in (
        ("Observables", shape.observables),
        ("Conditions", shape.conditions),
    ):
        if variables:
            lines.append(f"{heading}: {', '.join(map(_describe_variable, variables))}")
    if parameters := shape.parameters:
        lines += ["Parameters:", *_limit_lines(f"  {_describe_variable(p)}" for p in parameters)]
    return "\n".join(lines)


def _typeset_name(name: str) -> str:
    """Return a Greek letter as such, and any other name as text. An underscore starts an index."""
    stem, index = re.fullmatch(r"(.+?)(?:_(.+)|(\d+))?", name, re.DOTALL).group(1, 0)  # type: ignore[union-attr]
    index = index[len(stem) :].removeprefix("_")
    if _GREEK_NAME.fullmatch(stem):
        stem = f"\\{stem}"
    elif len(stem) > 1:
        stem = f"\\mathrm{{{stem}}}"
    return stem + "_{\\mathrm{" + index.replace("_", r"\_") + "}}" if index else stem


def _typeset(formula: Expr, min_precedence: int = 0) -> str:
    """Return `formula` as LaTeX, in parentheses if it binds less tightly than `min_precedence`."""
    symbol, arguments, precedence = formula.symbol, formula.arguments, _ATOM
    if isinstance(formula, Parameter | Observable):
        text = _typeset_name(formula.name)
    elif formula.kind == "constant":
        mantissa, _, exponent = f"{formula.value:.6g}".partition("e")
        text = (
            rf"{mantissa} \times 10^{{{int(exponent)}}}"
            if exponent
            else mantissa.replace("inf", r"\infty")
        )
        precedence = _SUM if formula.value < 0 else _PRODUCT if exponent else _ATOM
    elif symbol == "/":
        text, precedence = rf"\frac{{{_typeset(arguments[0])}}}{{{_typeset(arguments[1])}}}", _POWER
    elif symbol in ("-", "~") and len(arguments) == 1:
        text, precedence = (
            ("-" if symbol == "-" else r"\lnot ") + _typeset(arguments[0], _PRODUCT),
            _SUM,
        )
    elif symbol in _OPERATORS:
        operator, precedence = _OPERATORS[symbol]
        left = _typeset(arguments[0], precedence + (precedence == 2))
        text = f"{left} {operator} {_typeset(arguments[1], precedence + 1)}"
    elif symbol in ("pow", "**"):
        text, precedence = (
            f"{{{_typeset(arguments[0], _ATOM)}}}^{{{_typeset(arguments[1])}}}",
            _POWER,
        )
    elif symbol == "sqrt":
        text, precedence = rf"\sqrt{{{_typeset(arguments[0])}}}", _POWER
    elif symbol == "abs":
        text = rf"\left|{_typeset(arguments[0])}\right|"
    else:
        name = (symbol or formula.kind).replace("_", r"\_")
        text = rf"\operatorname{{{name}}}\left({', '.join(map(_typeset, arguments))}\right)"
    return text if precedence >= min_precedence else rf"\left({text}\right)"


def format_latex(formula: Expr) -> str | None:
    """Return `formula` as LaTeX, or None if it is long or piecewise, or has unusual names."""
    try:
        text = formula.format()
        names = [variable.name for variable in (*formula.parameters, *formula.observables)]
    except ArgumentError:
        return None
    has_simple_names = all(re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) for name in names)
    if len(text) > _MAX_LATEX_LENGTH or "piecewise" in text or not has_simple_names:
        return None
    return f"${_typeset(formula)}$"
