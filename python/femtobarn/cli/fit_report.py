"""The results of `femtobarn fit`, as the keys of its JSON output."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from femtobarn import stats
from femtobarn._native import stats as _native
from femtobarn.cli.model_fit import POWERS_REMEDY, ModelFit
from femtobarn.cli.printing import show_progress_bar
from femtobarn.cli.workspace_input import WorkspaceFit


def make_report(fitted: ModelFit, row_count: int, has_minos: bool) -> dict[str, Any]:
    """Return the fit's state, its covariance and a record for each parameter.

    `row_count` is the number of values that were read, inside and outside the range.
    """
    result = fitted.result
    declared = {parameter.name: parameter for parameter in fitted.shape.parameters}
    parameters, covariance = _convert_polynomials(fitted, _make_records(result, declared))
    if has_minos:
        converted_names = {name for names in fitted.polynomials for name in names}
        power_result = fitted.refit_in_powers() if converted_names and not fitted.problem else None
        for name, record in parameters.items():
            source = power_result if name in converted_names else result
            has_interval = not (fitted.problem or record["fixed"])
            record |= _compute_minos(source if has_interval else None, name)
            if (
                has_interval
                and not np.isfinite(record["minos"]).all()
                and name in fitted.power_names
            ):
                raise ValueError(
                    f"--minos finds no interval for the coefficient {name} of polynomial(N) from "
                    f"{fitted.fit_range[0]:g} to {fitted.fit_range[1]:g}; {POWERS_REMEDY}"
                )
    return {
        "range": fitted.fit_range,
        "binned": fitted.is_binned,
        "valid": not fitted.problem,
        "converged": result.converged,
        "at_limit": result.at_limit,
        "positive_definite": result.positive_definite,
        "problem": fitted.problem,
        "nll": fitted.nll,
        "edm": result.edm,
        "events": result.events,
        "excluded": row_count - result.events,
        "device": result.device,
        "covariance": covariance,
        "parameters": parameters,
    }


def make_workspace_report(fitted: WorkspaceFit, has_minos: bool) -> dict[str, Any]:
    """Return the state of a workspace's fit, its covariance and a record for each parameter."""
    result = fitted.result
    parameters = _make_records(result, fitted.parameters)
    if has_minos:
        with show_progress_bar("Minos") as progress:
            for count, (name, record) in enumerate(parameters.items(), 1):
                has_interval = result.valid and not record["fixed"]
                record |= _compute_minos(result if has_interval else None, name)
                if progress:
                    progress(count / len(parameters))
    keys = ("valid", "converged", "at_limit", "positive_definite", "problem", "nll", "edm")
    return {key: getattr(result, key) for key in (*keys, "device", "covariance")} | {
        "poi": fitted.poi,
        "parameters": parameters,
    }


def _make_records(
    result: stats.Result, declared: Mapping[str, stats.Parameter]
) -> dict[str, dict[str, Any]]:
    return {
        name: {
            "value": value,
            "error": result.errors[name],
            "fixed": name in result.fixed,
            "at_limit": name in result.parameters_at_limit,
            "limits": (declared[name].lower, declared[name].upper),
        }
        for name, value in result.values.items()
    }


def _compute_minos(result: stats.Result | None, name: str) -> dict[str, Any]:
    if result is None:
        return {"minos": (math.nan, math.nan), "minos_at_limit": (False, False)}
    interval = result.minos(name)
    flags = interval.lower_at_limit, interval.upper_at_limit
    return {"minos": tuple(interval), "minos_at_limit": flags}


def _convert_polynomials(
    fitted: ModelFit, parameters: dict[str, dict[str, Any]]
) -> tuple[dict[str, dict[str, Any]], Any]:
    """Return `parameters` and their covariance, with powers of x in place of Chebyshev series."""
    order, covariance = list(parameters), np.array(fitted.result.covariance)
    x = fitted.shape.observables[0]
    unlimited = {"limits": (-math.inf, math.inf)}
    for constant_name, *names in fitted.polynomials:
        series = [parameters[name]["value"] for name in names]
        powers = _native.convert_to_powers(series, (x.lower, x.upper))
        indices = [order.index(name) for name in names]
        covariance.flat[:] = _native.convert_covariance_to_powers(
            series, (x.lower, x.upper), covariance.ravel().tolist(), indices
        )
        for name, index, value in zip(names, indices, powers[1:], strict=True):
            error = math.sqrt(abs(covariance[index, index]))
            parameters[name] |= {"value": value, "error": error} | unlimited
        fixed = {"value": powers[0], "error": 0.0, "fixed": True, "at_limit": False}
        parameters[constant_name] = fixed | unlimited
        constant_index = min(indices, default=len(order))
        order.insert(constant_index, constant_name)
        covariance = np.insert(
            np.insert(covariance, constant_index, 0, axis=0), constant_index, 0, axis=1
        )
    return {name: parameters[name] for name in order}, covariance
