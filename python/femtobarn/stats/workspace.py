"""A model with its data, as a file holds them."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Workspace:
    """An analysis: `fit(workspace.model, workspace.data)` fits it.

    Attributes:
        model: A `TemplateModel`, or any other model that `fit` takes.
        data: The observed data of `model`.
        poi: The name of the parameter of interest, or None if the model has none.
    """

    model: Any
    data: Any
    poi: str | None = None
