"""A model that carries its constraints, and events that carry their weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn.stats.arguments import require_instance, require_list
from femtobarn.stats.constraints import Constraint


@dataclass(frozen=True, eq=False)
class ConstrainedModel:
    """A model together with external measurements, which every fit of it includes.

    Attributes:
        model: Any model that `fit` takes. The data are those of this model.
        constraints: The measurements.
    """

    model: Any
    constraints: Sequence[Constraint]

    def __post_init__(self) -> None:
        given = require_list(self.constraints, "constraints")
        model, constraints = unwrap_constraints(
            self.model, [require_instance(item, Constraint, "a constraint") for item in given]
        )
        object.__setattr__(self, "model", model)
        object.__setattr__(self, "constraints", tuple(constraints))


@dataclass(frozen=True, eq=False, repr=False)
class WeightedEvents:
    """Events together with their weights, as the data of a fit or of one of its categories.

    Attributes:
        table: A table with a column for each observable.
        weights: A weight for each event, or the name of their column.
    """

    table: Any
    weights: Any

    def __repr__(self) -> str:
        weights = repr(self.weights) if isinstance(self.weights, str) else len(self.weights)
        return f"<WeightedEvents with {weights} weights>"


def unwrap_constraints(
    model: Any, constraints: Sequence[Constraint]
) -> tuple[Any, Sequence[Constraint]]:
    """Return the model inside a `ConstrainedModel`, and its constraints with `constraints`."""
    if not isinstance(model, ConstrainedModel):
        return model, constraints
    further = require_list(constraints, "constraints")
    return model.model, [
        *model.constraints,
        *(item for item in further if not any(item is own for own in model.constraints)),
    ]


def unwrap_weights(data: Any, weights: Any) -> tuple[Any, Any]:
    """Return the table inside `WeightedEvents` and its weights, or else the arguments."""
    if not isinstance(data, WeightedEvents):
        return data, weights
    if weights is not None:
        raise ArgumentError("the data are WeightedEvents, which have their weights; omit weights")
    return data.table, data.weights
