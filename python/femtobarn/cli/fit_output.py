"""The table and the text in which `femtobarn fit` reports its results."""

import math
from typing import Any

from femtobarn.cli.printing import print_rows
from femtobarn.cli.report_output import print_text


def make_table(report: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return columns with a row for each parameter, and the metadata.

    The fit's validity is a column, since CSV has no metadata.
    """
    parameters = report["parameters"]
    rows = list(parameters.values())
    table = {"name": list(parameters)}
    table |= {key: [row[key] for row in rows] for key in ("value", "error")}
    if "minos" in rows[0]:
        table["minos_lower"] = [row["minos"][0] for row in rows]
        table["minos_upper"] = [row["minos"][1] for row in rows]
    flags = {key: [int(row[key]) for row in rows] for key in ("fixed", "at_limit")}
    for index, end in enumerate(("lower", "upper") if "minos" in rows[0] else ()):
        flags[f"minos_{end}_at_limit"] = [int(row["minos_at_limit"][index]) for row in rows]
    flags["valid"] = [int(report["valid"])] * len(rows)
    settings = {
        key: item for key, item in report.items() if key not in ("parameters", "covariance")
    }
    return table | flags | {"covariance": report["covariance"]}, settings


def _format_parameter(name: str, record: dict[str, Any]) -> list[str]:
    """Return the cells of a parameter's row. The error has two significant digits."""
    error, is_fixed = record["error"], record["fixed"]
    has_error = 0 < error < math.inf
    format_spec = f".{max(0, 1 - math.floor(math.log10(error)))}f" if has_error else ".6g"
    cells = [name, format(record["value"], format_spec)]
    cells.append("" if is_fixed else format(error, format_spec))
    for offset in record.get("minos", ()):
        cells.append("" if math.isnan(offset) else format(offset, f"+{format_spec}"))
    notes = ["fixed"] if is_fixed else ["at a limit"] if record["at_limit"] else []
    ends = zip("-+", record.get("minos_at_limit", ()), strict=False)
    notes += [f"minos {sign} ends at a limit" for sign, is_at_limit in ends if is_at_limit]
    return [*cells, ", ".join(notes)]


def print_column_report(report: dict[str, Any]) -> None:
    """Print the fit of a column."""
    lower, upper = report["range"]
    excluded_note = f" ({report['excluded']:,} more lie outside)" if report["excluded"] else ""
    print(f"{report['model']}, fitted to {report['column']} from {lower:g} to {upper:g}")
    binned_note = ", counted in their rounding intervals" if report["binned"] else ""
    print(f"{report['events']:,} events{excluded_note}{binned_note}, on {report['device']}\n")
    _print_parameters(report)


def print_workspace_report(report: dict[str, Any]) -> None:
    """Print the fit of a workspace. The parameter of interest is repeated after the others."""
    parameters = report["parameters"]
    free_count = sum(not record["fixed"] for record in parameters.values())
    heading = f"{report['workspace']}: {free_count:,} free parameters, on {report['device']}\n"
    print_text(heading, "fit")
    _print_parameters(report)
    if report["poi"] in parameters:
        name, value, error, *_, notes = _format_parameter(report["poi"], parameters[report["poi"]])
        estimate = f"{value} +- {error}" if error else value
        print_text(f"Parameter of interest: {name} = {estimate}{notes and f' ({notes})'}", "fit")


def _print_parameters(report: dict[str, Any]) -> None:
    """Print the parameters and the status of the fit."""
    rows = [_format_parameter(name, record) for name, record in report["parameters"].items()]
    headings = ["parameter", "value", "error", "minos -", "minos +"][: len(rows[0]) - 1]
    print_rows([*headings, ""], rows, align="l" + "r" * (len(headings) - 1) + "l")

    status_notes = [
        "converged" if report["converged"] else "not converged",
        "a parameter at a limit" if report["at_limit"] else "no parameter at a limit",
        f"covariance {'' if report['positive_definite'] else 'not '}positive definite",
    ]
    print(f"\n{'Valid' if report['valid'] else 'NOT VALID'}: {', '.join(status_notes)}")
    print(f"Negative log-likelihood {report['nll']:.3f}")
