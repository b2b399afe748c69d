"""Fits of many data sets, and pseudo-experiments (toys)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from femtobarn._arrays import as_array, to_numpy
from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import (
    Ranges,
    Values,
    require_float,
    require_float_mapping,
    require_instance,
    require_integer,
    require_list,
    require_named_items,
    require_seed,
    require_str,
)
from femtobarn.stats.constrained_model import unwrap_constraints, unwrap_weights
from femtobarn.stats.data import UnknownLabels, format_category_names, read_events
from femtobarn.stats.expression import to_native
from femtobarn.stats.likelihood import Fixed, Likelihood
from femtobarn.stats.options import (
    DEFAULT_RETRIES,
    Constraint,
    LikelihoodOptions,
    validate_fit_options,
    validate_likelihood_options,
)
from femtobarn.stats.pseudo_data import Model, as_likelihood, refuse_shape_options
from femtobarn.stats.shape import Shape
from femtobarn.stats.tasks import map_shards, select_shard


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The fits of many data sets. Each array has an entry for each data set.

    Attributes:
        values: The fitted values of the free parameters, by name.
        errors: Their standard deviations, by name.
        nll: The negative log-likelihood at each minimum.
        valid: Whether each fit is valid; see `Result.valid`.
        at_limit: Whether each fit has a parameter at a limit.
        events: The number of events in range.
        truth: The true values of toys, by name; otherwise empty.
        device: Where the data sets were fitted.
        seed: The seed that reproduces a study of toys; otherwise None.
    """

    values: Mapping[str, NDArray[np.float64]]
    errors: Mapping[str, NDArray[np.float64]]
    nll: NDArray[np.float64]
    valid: NDArray[np.bool_]
    at_limit: NDArray[np.bool_]
    events: NDArray[np.int64]
    truth: Mapping[str, float]
    device: str
    seed: int | None = None

    def _to_native(self, name: str) -> _native.Study:
        """Return the native form of the study, with the columns of parameter `name` alone."""
        names = [name] if require_str(name, "name") in self.values else []
        return _native.Study(
            {key: self.values[key] for key in names},
            {key: self.errors[key] for key in names},
            self.valid,
            dict(self.truth),
        )

    def pulls(self, name: str) -> NDArray[np.float64]:
        """Compute the pulls of a parameter in toys.

        Args:
            name: A free parameter.

        Returns:
            (value - truth) / error for each toy, with NaN where the fit is not valid.

        Raises:
            ArgumentError: If the study has no true values.
        """
        return self._to_native(name).pulls(name)

    def coverage(self, name: str, sigmas: float = 1) -> float:
        """Compute the coverage of a parameter's error in toys.

        Args:
            name: A free parameter.
            sigmas: The half-width of the interval, in standard deviations.

        Returns:
            The fraction of the valid fits whose interval contains the truth; NaN if none is valid.
        """
        return self._to_native(name).coverage(name, require_float(sigmas, "sigmas"))

    def __len__(self) -> int:
        return len(self.nll)

    def __repr__(self) -> str:
        lines = [f"{len(self)} fits on {self.device}, {self.valid.sum()} of them valid"]
        if self.seed is not None:
            lines[0] += f", seed {self.seed}"
        names = [name for name in self.values if name in self.truth]
        if names and self.valid.any():
            width = max(map(len, ["parameter", *names]))
            lines += ["", f"{'parameter':{width}}  pull mean  pull width  coverage"]
            for name in names:
                pulls = self.pulls(name)[self.valid]
                statistics = f"{pulls.mean():9.3f}  {pulls.std():10.3f}  {self.coverage(name):8.3f}"
                lines.append(f"{name:{width}}  {statistics}")
        return "\n".join(lines)


def _from_native(study: _native.Study) -> Study:
    return Study(
        values=study.release_values(),
        errors=study.release_errors(),
        nll=study.nll,
        valid=study.valid.view(bool),
        at_limit=study.at_limit.view(bool),
        events=study.events,
        truth=study.truth,
        device=study.device,
        seed=study.seed,
    )


def _concatenate_studies(shards: Sequence[Study]) -> Study:
    names = shards[0].values
    return Study(
        values={name: np.concatenate([shard.values[name] for shard in shards]) for name in names},
        errors={name: np.concatenate([shard.errors[name] for shard in shards]) for name in names},
        nll=np.concatenate([shard.nll for shard in shards]),
        valid=np.concatenate([shard.valid for shard in shards]),
        at_limit=np.concatenate([shard.at_limit for shard in shards]),
        events=np.concatenate([shard.events for shard in shards]),
        truth=shards[0].truth,
        device=", ".join(sorted({shard.device for shard in shards})),
        seed=shards[0].seed,
    )


def fit_many(
    model: Shape,
    data: Any,
    offsets: Any,
    *,
    weights: Any = None,
    ranges: Ranges | None = None,
    constraints: Sequence[Constraint] = (),
    device: str = "auto",
    start: Values | None = None,
    retries: int = DEFAULT_RETRIES,
) -> Study:
    """Fit one model to each of many data sets.

    A data set that cannot be fitted is marked as not valid, and does not affect the others.

    Args:
        model: The shape (PDF).
        data: A table of the concatenated data sets.
        offsets: Data set k has the rows from offsets[k] up to, but excluding, offsets[k + 1].
        weights: A weight for each row, or the name of their column.
        ranges: Intervals by observable name, in its unit, on which to fit and to normalise.
        constraints: External measurements, which apply to every data set.
        device: "auto", "cpu", "cuda" or "cuda:N".
        start: Initial values by name, which replace those of the parameters.
        retries: The maximum number of restarts of each fit; see `fit`.

    Returns:
        The results of all fits.
    """
    model, constraints = unwrap_constraints(model, constraints)
    data, weights = unwrap_weights(data, weights)
    categories = require_instance(model, Shape, "model")._categories
    unknown_labels: UnknownLabels = {}
    columns, weights = read_events(data, model._column_names, categories, weights, unknown_labels)
    category_names = format_category_names(categories, unknown_labels)
    return _from_native(
        _native.fit_many(
            model._handle,
            columns,
            as_array(offsets, "offsets", np.int64, shape=(None,)),
            validate_likelihood_options(device, ranges, constraints).to_native(
                weights, category_names=category_names
            ),
            _native.FitOptions(*validate_fit_options(start, retries)),
        )
    )


class _ToyJob(NamedTuple):
    """The validated arguments of `toys`, which can be sent to a Dask worker."""

    model: Shape | Likelihood
    generator: Shape | Likelihood
    truth: dict[str, float]
    toy_indices: range
    n_events: int | None
    seed: int
    conditions: dict[str, Any]
    options: LikelihoodOptions
    fit: tuple[dict[str, float], int, int]
    fixed: dict[str, float | None]

    def run_shard(self, shard_index: int, shard_count: int) -> Study:
        """Generate and fit one of `shard_count` slices of the toys."""
        indices = select_shard(self.toy_indices, shard_index, shard_count)
        options = _native.ToyOptions(
            self.truth,
            indices.start,
            len(indices),
            self.n_events,
            self.seed,
            self.options.to_native(),
            _native.FitOptions(*self.fit),
            self.fixed,
        )
        model: Any = self.model._handle
        generator: Any = self.generator._handle
        return _from_native(
            _native.run_shape_toys(model, generator, self.conditions, options)
            if isinstance(self.model, Shape)
            else _native.run_likelihood_toys(model, generator, options)
        )


def _resolve_fixed(
    fixed: Fixed, start: Values, model: Shape | Likelihood, constraints: Sequence[Constraint]
) -> dict[str, float | None]:
    """Return the value at which to fix each parameter, or None to release it."""
    if not isinstance(fixed, Mapping):
        fixed = dict.fromkeys(require_list(fixed, "fixed"), True)
    changes: dict[str, float | None] = {}
    initial_values: dict[str, float] = {}
    for name, value in require_named_items(fixed, "fixed"):
        if not (value is None or isinstance(value, bool | np.bool_)):
            changes[name] = require_float(value, f"fixed[{name!r}]")
            continue
        if not initial_values:
            handles: list[Any] = [model._handle]
            handles += [to_native(q) for constraint in constraints for q in constraint.quantities]
            initial_values = {p.name: p.start for h in handles for p in h.parameters} | dict(start)
        changes[name] = initial_values.get(name) if value else None
    return changes


def toys(
    model: Model | Likelihood,
    truth: Values | None = None,
    *,
    n_toys: int = 1000,
    n_events: int | None = None,
    seed: int | None = None,
    first_toy: int = 0,
    generator: Model | Likelihood | None = None,
    conditions: Any = None,
    ranges: Ranges | None = None,
    constraints: Sequence[Constraint] = (),
    device: str = "auto",
    client: Any = None,
    start: Values | None = None,
    fixed: Fixed | None = None,
    retries: int = DEFAULT_RETRIES,
) -> Study:
    """Generate pseudo-experiments (toys), and fit each from the parameters' initial values.

    Toys are not blinded: `truth`, `start`, `fixed` and the fitted values have no blinding offset.

    Args:
        model: A shape (PDF), a `TemplateModel`, a list of (histogram, yield) templates, or any
            `Likelihood`, such as a binned one or a sum. A likelihood's toys have its bins, ranges,
            constraints and fixed parameters; see `generate`.
        truth: The true values by name; by default the parameters' initial or fixed values.
        n_toys: The number of toys.
        n_events: The number of events in each toy of a shape; by default a Poisson number around
            the yield.
        seed: The random seed; by default a new one, which `Study.seed` records.
        first_toy: The index of the first toy. A toy depends only on its index and on the seed.
        generator: The model that generates the toys, if it is not `model`. It must be of the same
            kind, and `truth` refers to its parameters.
        conditions: A table of a shape's conditional observables, whose rows are used cyclically.
        ranges: Intervals by observable name, in its unit, in which to generate and to fit a shape.
        constraints: External measurements. Each toy draws its own around the truth.
        device: "auto", "cpu", "cuda" or "cuda:N". `Study.device` tells where the toys were fitted.
        client: A Dask client, whose workers divide the toys.
        start: Initial values by name, which replace those of the parameters.
        fixed: The parameters to fix or to release in each fit; see `fit`.
        retries: The maximum number of restarts of each fit; see `fit`.

    Returns:
        The results of all fits.
    """
    first = require_integer(first_toy, "first_toy", highest=_native.max_toys)
    toy_indices = range(
        first, first + require_integer(n_toys, "n_toys", highest=_native.max_toys - first)
    )
    model, constraints = unwrap_constraints(model, constraints)
    generator, _ = unwrap_constraints(generator, ())
    fitted = model if isinstance(model, Shape) else as_likelihood(model, "model")
    source = fitted
    if generator is not None:
        source = (
            generator if isinstance(generator, Shape) else as_likelihood(generator, "generator")
        )
    if isinstance(fitted, Shape) != isinstance(source, Shape):
        raise ArgumentError(
            "only one of model and generator is a shape; give a Likelihood of the shape instead"
        )
    columns: dict[str, Any] = {}
    if isinstance(source, Shape):
        columns, _ = source._read_columns(conditions)
    else:
        refuse_shape_options(n_events=n_events, conditions=conditions, ranges=ranges)
    if client is not None:
        columns = {name: to_numpy(column) for name, column in columns.items()}
    options = validate_likelihood_options(device, ranges, constraints)
    fit_options = validate_fit_options(start, retries)
    job = _ToyJob(
        fitted,
        source,
        require_float_mapping(truth, "truth"),
        toy_indices,
        None if n_events is None else require_integer(n_events, "n_events"),
        _native.resolve_seed(require_seed(seed)),
        columns,
        options,
        fit_options,
        _resolve_fixed({} if fixed is None else fixed, fit_options[0], fitted, options.constraints),
    )
    if client is None:
        return job.run_shard(0, 1)
    return _concatenate_studies(map_shards(client, "toys", job.run_shard, len(toy_indices)))
