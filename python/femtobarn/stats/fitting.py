"""Single maximum-likelihood fits."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal

from femtobarn._native import ArgumentError, core
from femtobarn._native import stats as _native
from femtobarn._progress import ProgressBar
from femtobarn.stats.arguments import Ranges, Values, require_str
from femtobarn.stats.likelihood import Fixed, Likelihood, Templates
from femtobarn.stats.options import (
    DEFAULT_MAX_EVALUATIONS,
    DEFAULT_RETRIES,
    Constraint,
    Statistic,
    validate_fit_options,
    validate_likelihood_options,
)
from femtobarn.stats.result import Result, from_native
from femtobarn.stats.shape import Shape


def _run_migrad(problem: _native.MigradProblem) -> list[float]:
    """Minimise `problem` with iminuit's Migrad, and return the final point."""
    import iminuit

    progress = ProgressBar("Migrad", "evaluations", total=0)
    evaluation_counter = itertools.count(1)

    def compute_value(values: Any) -> float:
        progress.update(next(evaluation_counter))
        return problem.compute_value(values.tolist())

    def compute_gradient(values: Any) -> list[float]:
        return problem.compute_gradient(values.tolist())

    with progress:
        gradient = compute_gradient if problem.has_gradient else None
        minuit = iminuit.Minuit(compute_value, problem.start, grad=gradient)
        minuit.errordef, minuit.limits = problem.errordef, problem.limits
        minuit.tol = problem.tolerance
        minuit.migrad(problem.max_calls or None)
    return list(minuit.values)


def fit(
    model: Shape | Templates | Likelihood | Any,
    data: Any = None,
    *,
    weights: Any = None,
    ranges: Ranges | None = None,
    constraints: Sequence[Constraint] = (),
    statistic: Statistic = "poisson",
    device: str = "auto",
    client: Any = None,
    minimizer: Literal["newton", "minuit"] = "newton",
    start: Values | None = None,
    fixed: Fixed | None = None,
    retries: int = DEFAULT_RETRIES,
    max_evaluations: int | None = None,
) -> Result:
    """Fit a model to data by maximum likelihood, or minimise a `Likelihood`.

    The errors come from the exact Hessian.

    Args:
        model: A shape (PDF), a `TemplateModel`, a list of (histogram, yield) templates, or a
            `Likelihood`. With a `Likelihood`, omit the arguments from `data` to `client`.
        data: A table of events, `Files` or a histogram; see `Likelihood`.
        weights: A weight for each event, or the name of their column. The errors are corrected
            for the weights by the sandwich estimate.
        ranges: Intervals by observable name, in its unit, on which to fit and to normalise.
        constraints: External measurements: Gaussian, Poisson or log-normal.
        statistic: The function that a binned fit minimises: "poisson" or "chi_square".
        device: "auto", "cpu", "cuda" or "cuda:N".
        client: A Dask client, whose workers then hold the events; see `Likelihood`.
        minimizer: "newton" (a trust-region method with bounds) or "minuit" (iminuit's Migrad).
        start: Initial values by name, which replace those of the parameters.
        fixed: By name, the value at which to fix a parameter in this fit, True to fix it at its
            initial value, or False or None to release it. A list of names fixes each of them.
        retries: The maximum number of restarts of Newton's method from other points, while the best
            minimum is not converged, has a parameter at a limit or has no covariance.
        max_evaluations: The limit on evaluations for each run of Newton's method (by default 400),
            or for all of Migrad (by default Migrad's own limit).

    Returns:
        The result. A fit that fails to converge does not raise; check `Result.valid`.

    Raises:
        ArgumentError: If the data or the options are unusable, if the PDF is not positive for some
            event at every point tried, or if a free parameter has no effect.
    """
    if require_str(minimizer, "minimizer") not in ("newton", "minuit"):
        raise ArgumentError(f"minimizer {minimizer!r} is unknown; use 'newton' or 'minuit'")
    options = validate_fit_options(
        start, retries, DEFAULT_MAX_EVALUATIONS if max_evaluations is None else max_evaluations
    )
    if not isinstance(model, Likelihood):
        model = Likelihood(
            model,
            data,
            weights=weights,
            ranges=ranges,
            constraints=constraints,
            statistic=statistic,
            device=device,
            client=client,
        )
    elif any(
        option is not None for option in (data, weights, client)
    ) or validate_likelihood_options(
        "auto", ranges, constraints, statistic
    ) != validate_likelihood_options("auto"):
        raise ArgumentError("a Likelihood has its data and options already; give them to it")
    elif require_str(device, "device") not in ("auto", model._options.device) and (
        core.get_device_name(device) != model.device
    ):
        raise ArgumentError(f"the Likelihood is on {model.device}; give device={device!r} to it")
    if fixed is not None:
        model = model._fix_parameters(fixed, options[0])
    if minimizer == "minuit":
        evaluation_limit = None if max_evaluations is None else options[2]
        return from_native(
            _native.fit_with_migrad(model._handle, _run_migrad, options[0], evaluation_limit), model
        )
    return from_native(_native.fit(model._handle, _native.FitOptions(*options)), model)
