"""The tables that `fit_files` writes."""

import itertools
from typing import Any

import numpy as np

from femtobarn._native import ArgumentError
from femtobarn.files.event_columns import ID_COLUMNS
from femtobarn.files.groups import find_run_offsets
from femtobarn.files.tables import Array, Table, concatenate_tables, take_rows
from femtobarn.tracks import derived
from femtobarn.tracks.diagnostics import compute_unbiased_residuals
from femtobarn.tracks.reading import HitBatch
from femtobarn.tracks.result import END_STATE_COLUMNS, HIT_COLUMNS, PARAMETERS, Tracks

_STATE_UNITS = {"x": "mm", "y": "mm", "z": "mm", "tx": "", "ty": "", "tz": "", "q_over_p": "1/GeV"}
_UNBIASED_COLUMNS = ("unbiased_residual_u", "unbiased_residual_v")


COLUMN_UNITS = {"d0": "mm", "z0": "mm", "q_over_pt": "1/GeV", "pt": "GeV", "phi": "rad"}
COLUMN_UNITS |= dict.fromkeys(_UNBIASED_COLUMNS, "mm")
COLUMN_UNITS |= {f"{name}_error": unit for name, unit in COLUMN_UNITS.items()}
COLUMN_UNITS |= dict.fromkeys(("residual_u", "residual_v", "residual_left", "residual_z"), "mm")
COLUMN_UNITS |= dict.fromkeys(("px", "py", "pz", "mass", "mass_error"), "GeV")
COLUMN_UNITS |= {f"{point}_{axis}": "mm" for point in ("reference", "vertex") for axis in "xyz"}
COLUMN_UNITS |= {
    f"{end}_{name}": unit
    for end in ("first", "last")
    for name, unit in _STATE_UNITS.items()
    if unit
}


def _get_event_ids(batch: HitBatch) -> Table:
    return {name: ids for name in ID_COLUMNS if (ids := getattr(batch.hits, name)) is not None}


def make_track_table(
    batch: HitBatch,
    result: Tracks,
    convention: str | None,
    include_momenta: bool,
    include_end_states: bool,
) -> Table:
    """Return a row for each track."""
    columns = _get_event_ids(batch)
    columns |= {"track_id": batch.hits.track_id, "n_hits": np.diff(batch.hits.offsets)}
    columns |= {
        name: result[name] for name in result if name not in HIT_COLUMNS + END_STATE_COLUMNS
    }
    if np.ndim(result._reference) == 2:  # the parameters mean nothing without their points
        columns |= zip((f"reference_{axis}" for axis in "xyz"), result._reference.T, strict=True)
    for end in ("first", "last") if include_end_states else ():
        columns |= zip(
            (f"{end}_{name}" for name in _STATE_UNITS), result[f"{end}_state"].T, strict=True
        )
        columns[f"{end}_covariance"] = result[f"{end}_covariance"]
    if convention:
        parameters, covariance = derived.convert(result, convention)
        for name, values in zip(derived.CONVENTIONS[convention], parameters.T, strict=True):
            columns[f"{convention}_{name}"] = values
        if "covariance" in columns:
            upper_triangle = (slice(None), *np.triu_indices(len(PARAMETERS)))
            columns[f"{convention}_covariance"] = covariance[upper_triangle]
    if include_momenta:
        momenta, covariance = derived.momentum(result)
        columns |= zip(("px", "py", "pz"), momenta.T, strict=True)
        if "covariance" in columns:
            columns["momentum_covariance"] = covariance
    return columns


def make_residual_table(batch: HitBatch, result: Tracks, track_table: Table) -> Table:
    """Return a row for each hit, in the file's order."""
    hits = batch.hits
    id_names = [name for name in (*ID_COLUMNS, "track_id") if name in track_table]
    columns: Table = {
        "row": hits.rows + batch.source.first_row,
        **{name: track_table[name].repeat(track_table["n_hits"]) for name in id_names},
    }
    if hits.u is not None:
        sensor_residuals = derived.compute_sensor_residuals(result, hits.u, hits.v)
        columns |= zip(("residual_u", "residual_v"), sensor_residuals.T, strict=True)
    if "unbiased_residual" in result:
        if hits.u is None:
            raise ArgumentError(
                "unbiased residuals need the sensors' axes; give the columns ux to vz or "
                "`layout=`, or in a file of arrays u and v"
            )
        residuals, errors = compute_unbiased_residuals(result, hits.u, hits.v)
        columns |= zip(_UNBIASED_COLUMNS, residuals.T, strict=True)
        columns |= zip((f"{name}_error" for name in _UNBIASED_COLUMNS), errors.T, strict=True)
    if "drift_side" in result:
        columns["drift_side"] = result["drift_side"]
    columns |= {"hit_chi2": result["hit_chi2"], "outlier": result["outlier"]}
    columns |= zip(("residual_left", "residual_z"), result["residual"].T, strict=True)
    is_reordered = (hits.rows[1:] < hits.rows[:-1]).any()
    return take_rows(columns, np.argsort(hits.rows)) if is_reordered else columns


def make_pair_table(batch: HitBatch, result: Tracks, mass: Any, at: str) -> Table:
    """Return a row for each pair of fitted tracks of opposite charge in one event.

    `mass` is one number, or one for each track. `at` is the argument of `pair_mass`.
    """
    positive, negative = derived.find_opposite_charge_pairs(result, batch.hits.event_index)
    columns = take_rows(_get_event_ids(batch), positive)
    columns["positive_id"] = batch.hits.track_id[positive]
    columns["negative_id"] = batch.hits.track_id[negative]
    has_errors = "covariance" in result
    if at == "vertex" and (not has_errors or (result.model and result.model.beam_spot)):
        at = "auto"  # such tracks have no vertex fit
    pairs = _fit_pairs(result, positive, negative, mass, at)
    columns["mass"] = pairs["mass"]
    if has_errors:
        columns["mass_error"] = pairs["mass_error"]
    if at == "vertex":
        columns |= zip((f"vertex_{axis}" for axis in "xyz"), pairs["position"].T, strict=True)
        columns |= {"vertex_chi2": pairs["chi2"], "vertex_status": pairs["status"]}
    return columns


def _fit_pairs(result: Tracks, first: Array, second: Array, mass: Any, at: str) -> Table:
    """Return `derived.fit_pairs` for one `mass`, or for one for each track."""
    if np.ndim(mass) == 0 or len(first) == 0:
        return derived.fit_pairs(result, first, second, 0 if np.ndim(mass) else mass, at)
    distinct_masses, species = np.unique(mass, return_inverse=True)
    keys = species[first] * len(distinct_masses) + species[second]
    order = np.argsort(keys, kind="stable")
    tables = []
    for start, stop in itertools.pairwise(find_run_offsets(keys[order])):
        rows = order[start:stop]
        masses = float(mass[first[rows[0]]]), float(mass[second[rows[0]]])
        tables.append(derived.fit_pairs(result, first[rows], second[rows], masses, at))
    return take_rows(concatenate_tables(tables), np.argsort(order))
