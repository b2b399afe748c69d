"""The envelope of several models of the same data (discrete profiling)."""

import html
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import (
    Ranges,
    Values,
    require_float,
    require_float_list,
    require_instance,
    require_list,
    require_named_items,
    require_str,
)
from femtobarn.stats.constraints import Constraint
from femtobarn.stats.likelihood import Fixed, Likelihood
from femtobarn.stats.options import (
    DEFAULT_MAX_EVALUATIONS,
    DEFAULT_RETRIES,
    Statistic,
    validate_fit_options,
    validate_likelihood_options,
)
from femtobarn.stats.result import MinosInterval, Result, from_native


@dataclass(frozen=True, eq=False, repr=False)
class EnvelopeResult:
    """The fits of all models of an envelope. Its methods minimise over the choice of the model.

    `compute_cls`, `compute_upper_limit`, `compute_significance`, `compute_interval` and
    `plots.scan` take it in place of a `Result`. Values and offsets are in the unit in which the
    models use each parameter.

    Attributes:
        valid: Whether the minimum of each model was found. A singular covariance is no fault.
        problem: Why the envelope is not valid; empty if it is.
        results: The fit of each model alone, by name.
        penalties: The delta NLL that is added for each model's free parameters, by name.
        nlls: The minimum of each model's NLL with its penalty, by name.
        best: The name of the model that has the lowest of `nlls`.
    """

    valid: bool
    problem: str
    results: Mapping[str, Result]
    penalties: Mapping[str, float]
    nlls: Mapping[str, float]
    best: str
    _table: str = field(kw_only=True)

    @property
    def best_result(self) -> Result:
        """The fit of the best model. Its errors omit the choice of the model; see `minos`."""
        return self.results[self.best]

    @property
    def values(self) -> Mapping[str, float]:
        """The fitted values of the best model, by name."""
        return self.best_result.values

    def _bind_likelihood(self) -> _native.EnvelopeResult:
        """Return the native envelope, whose results are bound to their likelihoods."""
        alternatives = [
            _native.EnvelopeAlternative(name, result._bind_likelihood(), self.penalties[name])
            for name, result in self.results.items()
        ]
        return _native.EnvelopeResult(self.valid, self.problem, alternatives)

    def minos(self, name: str, sigmas: float = 1) -> MinosInterval:
        """Compute the profile-likelihood interval of the envelope.

        Args:
            name: A parameter that is free in all models.
            sigmas: The size of the interval in standard deviations: it ends at a delta NLL of
                sigmas^2 / 2.

        Returns:
            The offsets of the outer ends from `values[name]`. An end at a limit is flagged.

        Raises:
            Error: If the envelope is not valid, or if a profile finds a lower minimum.
        """
        arguments = require_str(name, "name"), require_float(sigmas, "sigmas")
        return MinosInterval(*self._bind_likelihood().minos(*arguments))

    def scan(self, name: str, points: ArrayLike) -> NDArray[np.float64]:
        """Scan the envelope along one parameter.

        Args:
            name: A parameter that is free in all models.
            points: The values at which to fix that parameter.

        Returns:
            The delta NLL at each point, minimised over all other parameters and over the models.

        Raises:
            Error: If the envelope is not valid, or if a profile finds a lower minimum.
        """
        arguments = require_str(name, "name"), require_float_list(points, "points")
        return np.array(self._bind_likelihood().scan(*arguments))

    def significance(self, name: str, null: float = 0) -> float:
        """Compute a likelihood-ratio significance from the envelope.

        Args:
            name: A parameter that is free in all models, and not blinded.
            null: Its value under the null hypothesis.

        Returns:
            sqrt(2 delta NLL) in standard deviations; negative if the fitted value is below `null`.
        """
        arguments = require_str(name, "name"), require_float(null, "null")
        return self._bind_likelihood().significance(*arguments)

    def __repr__(self) -> str:
        return self._table

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def _convert_envelope(native: _native.EnvelopeResult, results: dict[str, Result]) -> EnvelopeResult:
    return EnvelopeResult(
        native.valid,
        native.problem,
        results,
        {alternative.name: alternative.penalty for alternative in native.alternatives},
        {alternative.name: alternative.get_penalised_nll() for alternative in native.alternatives},
        native.get_best().name,
        _table=native.format_table(),
    )


def _name_alternatives(alternatives: Any, argument: str) -> dict[str, Any]:
    if isinstance(alternatives, Mapping):
        return dict(require_named_items(alternatives, argument))
    return {str(index): item for index, item in enumerate(require_list(alternatives, argument))}


@contextmanager
def _prefix_errors(name: str) -> Iterator[None]:
    try:
        yield
    except ArgumentError as error:
        raise ArgumentError(f"alternative '{name}': {error}") from None


def _fix_where_present(
    likelihoods: dict[str, Likelihood], fixed: Fixed, start: Values
) -> dict[str, Likelihood]:
    """Apply each entry of `fixed` to the likelihoods that have its parameter."""
    if not isinstance(fixed, Mapping):
        fixed = dict.fromkeys(require_list(fixed, "fixed"), True)
    unused = dict(require_named_items(fixed, "fixed"))
    changed = {}
    for name, likelihood in likelihoods.items():
        own = {p.name: fixed[p.name] for p in likelihood._handle.parameters if p.name in fixed}
        unused = {key: value for key, value in unused.items() if key not in own}
        with _prefix_errors(name):
            changed[name] = likelihood._fix_parameters(own, start)
    if unused:
        raise ArgumentError(f"fixed has '{min(unused)}', but no alternative has that parameter")
    return changed


def fit_envelope(
    models: Mapping[str, Any] | Sequence[Any],
    data: Any = None,
    *,
    penalty: float = _native.default_envelope_penalty,
    ranges: Ranges | None = None,
    constraints: Sequence[Constraint] = (),
    statistic: Statistic = "poisson",
    device: str = "auto",
    start: Values | None = None,
    fixed: Fixed | None = None,
    retries: int = DEFAULT_RETRIES,
    max_evaluations: int = DEFAULT_MAX_EVALUATIONS,
) -> EnvelopeResult:
    """Fit several models to the same data, and treat the choice among them as a nuisance parameter.

    This is discrete profiling (Dauncey, Kenzie, Wardle and Davies, arXiv:1408.6865).

    Args:
        models: The whole models by name, which usually share the signal and differ in the
            background. Each is any model that `fit` takes, or a `Likelihood`. The members of a list
            are named "0", "1" and so on.
        data: The unweighted data. With likelihoods, omit it and the arguments from `ranges` to
            `device`.
        penalty: The delta NLL that is added for each free parameter; 1 gives Akaike's criterion.
        ranges: Intervals by observable name, in its unit, on which to fit and to normalise.
        constraints: External measurements, which each model gets.
        statistic: The function that a binned fit minimises: "poisson" or "chi_square".
        device: "auto", "cpu", "cuda" or "cuda:N".
        start: Initial values by name, for the models that have those parameters.
        fixed: Parameters to fix or release, as for `fit`, in the models that have them.
        retries: The maximum number of restarts of each fit.
        max_evaluations: The limit on evaluations for each run of Newton's method.

    Returns:
        The envelope. A fit that fails to converge does not raise; check `valid`.

    Raises:
        ArgumentError: If the NLLs cannot be compared: the data are weighted, the models differ in
            their data or constraints, or only some are extended.
    """
    penalty = require_float(penalty, "penalty")
    options = validate_fit_options(start, retries, max_evaluations)
    has_options = validate_likelihood_options(
        device, ranges, constraints, statistic
    ) != validate_likelihood_options("auto")
    likelihoods = {}
    for name, model in _name_alternatives(models, "models").items():
        with _prefix_errors(name):
            if not isinstance(model, Likelihood):
                likelihoods[name] = Likelihood(
                    model,
                    data,
                    ranges=ranges,
                    constraints=constraints,
                    statistic=statistic,
                    device=device,
                )
            elif data is not None or has_options:
                raise ArgumentError("a Likelihood has its data and options; give them to it")
            else:
                likelihoods[name] = model
    if fixed is not None:
        likelihoods = _fix_where_present(likelihoods, fixed, options[0])
    native = _native.fit_envelope(
        [(name, likelihood._handle) for name, likelihood in likelihoods.items()],
        penalty,
        _native.FitOptions(*options),
    )
    results = {
        alternative.name: from_native(alternative.result, likelihoods[alternative.name])
        for alternative in native.alternatives
    }
    return _convert_envelope(native, results)


def make_envelope(
    results: Mapping[str, Result] | Sequence[Result],
    *,
    penalty: float = _native.default_envelope_penalty,
) -> EnvelopeResult:
    """Form the envelope of existing fits of the same data; see `fit_envelope`.

    Args:
        results: The fits by name. The members of a list are named "0", "1" and so on.
        penalty: The delta NLL that is added for each free parameter.

    Returns:
        The envelope. Check `valid`.

    Raises:
        ArgumentError: If the NLLs cannot be compared, or if a result was loaded from a file.
    """
    named = _name_alternatives(results, "results")
    pairs = [
        (name, require_instance(result, Result, f"results[{name!r}]")._bind_likelihood())
        for name, result in named.items()
    ]
    return _convert_envelope(_native.make_envelope(pairs, require_float(penalty, "penalty")), named)
