"""Shapes that combine other shapes, and user-defined shapes."""

import bisect
from collections import abc
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import ArrayLike

from femtobarn.stats.arguments import Interval, Values, require_float_mapping, require_str
from femtobarn.stats.constrained_model import ConstrainedModel
from femtobarn.stats.expression import Expr, Observable, Parameter, Value
from femtobarn.stats.formula_text import parse
from femtobarn.stats.shape import Shape


class Sum(Shape):
    """A mixture of shapes in the same observables. Give either `fractions` or `yields`.

    Args:
        shapes: The components.
        fractions: The fraction of each component but the last, which takes the remainder. Fractions
            that depend on a condition weight the components event by event.
        yields: The expected number of events of each component. Yields make the fit extended.
        recursive: Whether each fraction applies to the remainder of the earlier components, which
            then have the weights f1, (1 - f1) f2, and so on.

    Raises:
        ArgumentError: The number of coefficients is wrong, or the components have different
            observables.
    """

    def __init__(
        self,
        shapes: Sequence[Shape],
        *,
        fractions: Sequence[Value] | None = None,
        yields: Sequence[Value] | None = None,
        recursive: bool = False,
    ) -> None:
        super().__init__(
            "Sum", shapes=shapes, fractions=fractions, yields=yields, recursive=recursive
        )

    @cached_property
    def components(self) -> tuple[Shape, ...]:
        """The components, in order."""
        return self.children

    def weights(self, values: Values | None = None) -> list[float]:
        """Evaluate the coefficients of the components.

        Args:
            values: Parameter values by name. Missing parameters take their start value.

        Returns:
            The yield, in events, or the fraction of each component.

        Raises:
            ArgumentError: A fraction depends on a condition.
        """
        parameter_values = require_float_mapping(values)
        return [coefficient.evaluate(parameter_values) for coefficient in self._handle.coefficients]


class Product(Shape):
    """A product of shapes.

    Factors in different observables are normalised separately, and may be conditional on each
    other. Factors that share an observable are normalised together.

    Args:
        shapes: The factors. At most one may have yields.

    Raises:
        ArgumentError: The conditional observables of the factors form a cycle.
    """

    def __init__(self, shapes: Sequence[Shape]) -> None:
        super().__init__("Product", shapes=shapes)

    @cached_property
    def factors(self) -> tuple[Shape, ...]:
        """The factors, in order."""
        return self.children

    def _has_conditional_factors(self) -> bool:
        """Return whether a factor is conditional on an observable of the product."""
        modelled = {x.name for x in self.observables}
        return any(x.name in modelled for factor in self.factors for x in factor.conditions)


class Convolution(Shape):
    """The integral over m of shape(m) * resolution(x - m).

    Args:
        shape: The shape before smearing, in one observable x.
        resolution: The distribution of x - m: a shape in x, or in an observable of its own, whose
            range then bounds it.
        support: The interval on which `shape` is defined, in the unit of x. By default a shape with
            falling tails has unbounded support. The support of any other is the range, extended on
            each side by the width of the range or the reach of the resolution, whichever is
            greater.
        tolerance: The error of the table over x, relative to the density at each point.
        panels: If positive, the table has this many equal panels of 16 points instead.

    Raises:
        ArgumentError: An operand has yields or several observables, or `shape` is an exponential
            whose support is ambiguous.
    """

    def __init__(
        self,
        shape: Shape,
        resolution: Shape,
        support: Interval | None = None,
        *,
        tolerance: float = 1e-8,
        panels: int = 0,
    ) -> None:
        super().__init__(
            "Convolution",
            shape=shape,
            resolution=resolution,
            support=support,
            tolerance=tolerance,
            panels=panels,
        )


class Composition(Shape):
    """The function outer(inner), as a shape in x. No Jacobian is applied.

    Args:
        x: The observable.
        outer: A shape in one observable.
        inner: The formula of `x` that replaces the observable of `outer`.
    """

    def __init__(self, x: Observable, outer: Shape, inner: Expr) -> None:
        super().__init__("Composition", x=x, outer=outer, inner=inner)


class Mapping(Shape):
    """One shape for each bin of an observable: shapes[k] where edges[k] <= selector < edges[k + 1].

    If the selector is an observable of the shapes, each shape is normalised on the whole range and
    restricted to its bin, and the pieces are normalised together. Otherwise the selector is a
    condition.

    Args:
        selector: The observable that selects the shape.
        edges: The ascending bin edges, in the unit of `selector`; one more than the shapes.
        shapes: The shape of each bin.
    """

    def __init__(self, selector: Observable, edges: ArrayLike, shapes: Sequence[Shape]) -> None:
        super().__init__("Mapping", selector=selector, edges=edges, shapes=shapes)

    @cached_property
    def _cached_arguments(self) -> dict[str, Any]:
        return self.arguments

    def _find_branch(self, selector: float) -> tuple[int, object, Shape]:
        observable, edges, shapes = self._cached_arguments.values()
        index = bisect.bisect_right(edges, selector) - 1
        return index, f"{edges[index]:g} ≤ {observable.name} < {edges[index + 1]:g}", shapes[index]


@dataclass(frozen=True)
class CombinedModel:
    """A `Simultaneous` model that has template models. Fit it to a dict of data sets by label.

    Attributes:
        category: The name of the category.
        shapes: The model of each category, by its label.
    """

    category: str
    shapes: dict[Any, Any]


def _is_other_model(model: Any) -> bool:
    """Return whether `model` can be fitted, but is not a shape."""
    is_templates = isinstance(model, list) and all(isinstance(pair, tuple) for pair in model)
    is_composite = isinstance(model, CombinedModel | ConstrainedModel)
    return is_templates or is_composite or hasattr(model, "_copy_data")


class Simultaneous(Shape):
    """One shape for each category of events, for a simultaneous fit.

    Args:
        category: The name of the data's category column.
        shapes: The shape of each category. The labels must be all integers or all names. A shape
            may itself be a `Simultaneous` model, and those may have different sets of categories.
            If a category has a `TemplateModel` or templates instead, the result is a
            `CombinedModel`.

    The data are one table with the category column, or a dict with a data set for each label:
    events for some categories and histograms for others, in any observables and binnings.
    """

    def __new__(cls, category: Any = None, shapes: Any = None) -> Any:
        """Create the shape, or a `CombinedModel` if a category's model is not a shape."""
        models = shapes.values() if isinstance(shapes, abc.Mapping) else ()
        if cls is Simultaneous and any(map(_is_other_model, models)):
            return CombinedModel(require_str(category, "category"), dict(shapes))
        return super().__new__(cls)

    def __init__(
        self, category: str, shapes: abc.Mapping[int, Shape] | abc.Mapping[str, Shape]
    ) -> None:
        super().__init__("Simultaneous", category=category, shapes=shapes)

    @cached_property
    def category(self) -> str:
        """The name of the data's category column."""
        return str(self._handle.arguments["category"])

    @cached_property
    def shapes(self) -> dict[Any, Shape]:
        """The shape of each category, by its label."""
        return dict(self.arguments["shapes"])

    def _find_branch(self, selector: float) -> tuple[int, object, Shape]:
        labels = list(self.shapes)
        index = int(selector) if isinstance(labels[0], str) else labels.index(selector)
        return index, labels[index], self.shapes[labels[index]]


class Formula(Shape):
    """A user-defined shape: any formula that is non-negative on the range.

    Args:
        observables: The observable, or the observables, over which the formula is normalised.
        density: The density, which need not be normalised. A string is parsed and never executed;
            it may use `observables` by their names.
        *variables: Further parameters and observables that a string uses by their names.
        **names: Formulas or numbers that a string uses by these names.

    Raises:
        ArgumentError: The string has a syntax error or an unknown name.
    """

    def __init__(
        self,
        observables: Observable | Sequence[Observable],
        density: Value | str,
        /,
        *variables: Parameter | Observable,
        **names: Value,
    ) -> None:
        modelled = list(observables) if isinstance(observables, Sequence) else [observables]
        if isinstance(density, str):
            density = parse(density, *modelled, *variables, **names)
        super().__init__("Formula", observables=modelled, density=density)

    @cached_property
    def formula(self) -> Value:
        """The density before normalisation."""
        density: Value = self.arguments["density"]
        return density
