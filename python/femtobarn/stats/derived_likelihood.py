"""Likelihoods that are made from other likelihoods, such as sums."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import require_instance
from femtobarn.stats.combinators import CombinedModel, Simultaneous
from femtobarn.stats.constraints import Constraint
from femtobarn.stats.histograms import is_histogram
from femtobarn.stats.likelihood import Likelihood, _Events
from femtobarn.stats.options import LikelihoodOptions, validate_likelihood_options
from femtobarn.stats.shape import Shape


class DerivedLikelihood(Likelihood):
    """A likelihood whose native object is `build(*arguments)`, which is called on first use.

    It is pickled as `build` and `arguments`.
    """

    def __init__(self, build: Callable[..., _native.Likelihood], *arguments: Any) -> None:
        super().__setstate__(
            (None, validate_likelihood_options("auto"), None, _Events({}, None), None, {})
        )
        self._recipe = build, arguments

    def _make_native(self, events: _Events) -> _native.Likelihood:
        build, arguments = self._recipe
        return build(*arguments)

    def __getstate__(self) -> Any:
        return {**vars(self), "_backing": _Events({}, None)}

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state)

    def __sizeof__(self) -> int:
        return sum(argument.__sizeof__() for argument in self._recipe[1])


def _add_natives(constraints: list[Constraint], *parts: Likelihood) -> _native.Likelihood:
    return _native.add_likelihoods(
        [part._handle for part in parts], [constraint._handle for constraint in constraints]
    )


class LikelihoodSum(DerivedLikelihood):
    """The sum of the likelihoods of independent data sets.

    It is the result of `a + b`, and of a `Simultaneous` model with a data set for each category.
    The summands keep their data and their devices.

    Args:
        parts: The summands, by category or else by their position from 0. They remain available
            as the attribute `parts`.
        constraints: Further constraints to add.
    """

    def __init__(
        self, parts: Mapping[Any, Likelihood], constraints: Sequence[Constraint] = ()
    ) -> None:
        self.parts = dict(parts)
        self._constraints = list(constraints)
        super().__init__(_add_natives, self._constraints, *self.parts.values())

    @property
    def _is_distributed(self) -> bool:
        return any(part._is_distributed for part in self.parts.values())

    def _list_leaves(self) -> list[tuple[Any, Likelihood]]:
        """Return the labelled parts that are not sums, in the order of the native parts."""
        return [
            leaf
            for label, part in self.parts.items()
            for leaf in (
                part._list_leaves() if isinstance(part, LikelihoodSum) else [(label, part)]
            )
        ]

    def _select_part(self, category: Any, observable: str | None) -> tuple[int, Likelihood]:
        """Return the one part that has the label `category` and `observable`, with its index."""
        leaves = self._list_leaves()
        matches = [
            (index, part)
            for index, (label, part) in enumerate(leaves)
            if category in (None, label)
            and (observable is None or observable in getattr(part._model, "_column_names", ()))
        ]
        if len(matches) != 1:
            raise ArgumentError(
                f"the fit has separate data sets, of which {len(matches)} match "
                f"category={category!r} and observable={observable!r}; "
                f"give category, one of {[label for label, _ in leaves]}"
            )
        return matches[0]


def add_summands(summands: Iterable[Any]) -> LikelihoodSum:
    """Return the sum of likelihoods and constraints. The parts of nested sums become its own."""
    labelled_parts: list[tuple[Any, Likelihood]] = []
    constraints: dict[int, Constraint] = {}
    fixed: dict[str, float | None] = {}
    for summand in summands:
        if isinstance(summand, Constraint):
            constraints[id(summand)] = summand
        elif isinstance(summand, LikelihoodSum):
            labelled_parts += summand.parts.items()
            constraints |= {id(constraint): constraint for constraint in summand._constraints}
            fixed |= summand._fixed
        else:
            labelled_parts.append((None, summand))
    parts: dict[Any, Likelihood] = {}
    for position, (label, part) in enumerate(labelled_parts):
        parts[label if isinstance(label, str) and label not in parts else position] = part
    total = LikelihoodSum(parts, list(constraints.values()))
    total._fixed = fixed
    return total


def _select_entry(option: Any, label: Any) -> Any:
    """Return the entry of an option that is given by category, or else the option itself."""
    return option.get(label) if isinstance(option, Mapping) else option


def make_category_sum(
    model: Simultaneous | CombinedModel, data: Any, weights: Any, options: LikelihoodOptions
) -> LikelihoodSum:
    """Return the likelihood of `model` for `data`, which has a data set for each category."""
    require_instance(data, Mapping, "data, with a data set for each category,")  # type: ignore[type-abstract]
    for name, labels in (("data", data), ("weights", weights)):
        for label in labels if isinstance(labels, Mapping) else ():
            if label not in model.shapes:
                raise ArgumentError(
                    f"{name} has the category {label!r}, but the model has {list(model.shapes)}"
                )
    if not (weights is None or isinstance(weights, str | Mapping)):
        raise ArgumentError("give weights as a column name, or as a dict by category, like data")
    parts, used_ranges = {}, set()
    for label, part in model.shapes.items():
        if label not in data:
            raise ArgumentError(f"data has no data set for the category {label!r}")
        is_shape = isinstance(part, Shape)
        is_binned = is_histogram(data[label])
        names = part._column_names if is_shape else ()
        ranges = {name: ends for name, ends in options.ranges.items() if name in names}
        used_ranges |= set(ranges)
        takes_weights = isinstance(weights, Mapping) or (is_shape and not is_binned)
        try:
            parts[label] = Likelihood(
                part,
                data[label],
                weights=_select_entry(weights, label) if takes_weights else None,
                ranges=ranges,
                statistic=options.statistic,
                device=options.device,
            )
        except ArgumentError as error:
            raise ArgumentError(f"category {label!r}: {error}") from None
    if unused := set(options.ranges) - used_ranges:
        raise ArgumentError(f"ranges has '{min(unused)}', which is no observable of the model")
    return LikelihoodSum(parts, options.constraints)
