"""The default labels of the components of a projected model."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from femtobarn.stats.expression import Parameter
from femtobarn.stats.shape import Shape

_MAX_DESCRIPTION_LENGTH = 32


def _describe_shape(shape: Shape, observable: str) -> str:
    """Return the classes of the shapes that determine `shape` along `observable`."""
    children = [
        child for child in shape.children if any(x.name == observable for x in child.observables)
    ]
    name = type(shape).__name__
    if name == "Convolution":
        return f"Smeared {type(shape.children[0]).__name__}"
    if name in ("Sum", "Product") and children:
        separator = " + " if name == "Sum" else " \N{MULTIPLICATION SIGN} "
        text = separator.join(_describe_shape(child, observable) for child in children)
        return text if len(text) <= _MAX_DESCRIPTION_LENGTH or len(children) == 1 else name
    return name


def _name_own_parameters(terms: Sequence[Any]) -> list[str]:
    """Return for each shape or formula a parameter that no other has, or an empty name."""
    names = [[parameter.name for parameter in getattr(term, "parameters", ())] for term in terms]
    counts = Counter(name for own_names in names for name in own_names)
    return [next((name for name in own if counts[name] == 1), "") for own in names]


def _name_yields(yields: Sequence[Any]) -> list[str]:
    own_names = _name_own_parameters(yields)
    return [
        y.name if isinstance(y, Parameter) else n for y, n in zip(yields, own_names, strict=True)
    ]


def _number_duplicates(labels: Sequence[str]) -> list[str]:
    counts, numbers = Counter(labels), Counter[str]()
    unique_labels = []
    for label in labels:
        numbers[label] += 1
        unique_labels.append(label if counts[label] == 1 else f"{label} {numbers[label]}")
    return unique_labels


def label_shape_components(shape: Shape, observable: str) -> list[str]:
    """Return a label for each term of a `Sum`, or for any other `shape` as a whole.

    A label names the term's shape along `observable`, and its yield. Equal shapes without yields
    are told apart by a parameter.
    """
    if shape.kind != "Sum":
        return [_describe_shape(shape, observable)]
    terms, yields = shape.children, shape.arguments["yields"]
    descriptions = [_describe_shape(term, observable) for term in terms]
    yield_names = _name_yields(yields) if yields else [""] * len(terms)
    labels = []
    for text, name, parameter in zip(
        descriptions, yield_names, _name_own_parameters(terms), strict=True
    ):
        detail = name or (parameter if descriptions.count(text) > 1 else "")
        labels.append(f"{text} ({detail})" if detail else text)
    return _number_duplicates(labels)


def label_templates(templates: Sequence[tuple[Any, Any]]) -> list[str]:
    """Return a label for each (histogram, yield) pair: the name of its yield."""
    names = _name_yields([template_yield for _, template_yield in templates])
    return _number_duplicates([name or "Template" for name in names])
