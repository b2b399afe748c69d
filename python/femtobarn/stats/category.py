"""Discrete observables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn._native import graph as _native
from femtobarn.stats.arguments import require_int32, require_list, require_str
from femtobarn.stats.expression import _WRAPPERS, Expr, Observable


class Category(Observable):
    """A discrete observable, such as a flavour tag.

    In a formula it stands for its integer value, and `category == "name"` tests for a named state.
    A shape that has it among its observables is normalised by a sum over its values, and generates
    them. In any other shape it is a condition. Its range is from its least to its greatest value.

    Args:
        name: The name of the column, which holds the values or the names of the states.
        states: At least two distinct integers; or a mapping from names to such integers; or names,
            which get the values 0, 1, 2 and so on.
    """

    __slots__ = ()
    _handle: _native.Category

    def __init__(
        self, name: str, states: Sequence[int] | Sequence[str] | Mapping[str, int]
    ) -> None:
        name = require_str(name, "a category's name")
        description = f"the states of '{name}'"
        items = list(states) if isinstance(states, Mapping) else require_list(states, description)
        if not isinstance(states, Mapping) and not any(isinstance(item, str) for item in items):
            values = [require_int32(item, f"each of {description}") for item in items]
            _WRAPPERS.bind_handle(self, _native.Category(name, values=values))
            return
        names = [require_str(item, f"each of {description}") for item in items]
        if len(set(names)) < len(names):
            raise ArgumentError(f"{description} are {names}; give each name once")
        numbers = states.values() if isinstance(states, Mapping) else range(len(names))
        values = [require_int32(number, f"each value of {description}") for number in numbers]
        native = _native.Category(name, states=dict(zip(names, values, strict=True)))
        _WRAPPERS.bind_handle(self, native)

    @property
    def values(self) -> list[int]:
        """The values, in ascending order."""
        return self._handle.values

    @property
    def states(self) -> dict[str, int]:
        """The value of each name, in ascending order; empty if the states have no names."""
        return dict(sorted(self._handle.states.items(), key=lambda item: item[1]))

    def _convert_state(self, other: object) -> object:
        """Return the value of `other` if it is the name of a state, and else `other` itself."""
        if not isinstance(other, str):
            return other
        if other not in self.states:
            raise ArgumentError(
                f"category '{self.name}' has no state {other!r}; "
                f"its states are {self.states or self.values}"
            )
        return self.states[other]

    def __eq__(self, other: object) -> Expr:  # type: ignore[override]
        return super().__eq__(self._convert_state(other))

    def __ne__(self, other: object) -> Expr:  # type: ignore[override]
        return super().__ne__(self._convert_state(other))

    __hash__ = Observable.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return Category, (self.name, self.states or self.values)

    def __repr__(self) -> str:
        return f"Category({self.name!r}, {self.states or self.values})"


class CategoryNames(dict[str, Sequence[str]]):
    """The names of the categories of each column of a Simultaneous model, in the order of number.

    Attributes:
        states: The value of each name, for each `Category` of `observables` with named states.
    """

    def __init__(
        self, names: Mapping[str, Sequence[str]], observables: Iterable[Observable] = ()
    ) -> None:
        super().__init__(names)
        self.states = {
            x.name: x.states for x in observables if isinstance(x, Category) and x.states
        }
