"""The summary that `femtobarn tracks` and `femtobarn find` print."""

from collections.abc import Iterable, Mapping
from typing import Any

from femtobarn import tracks
from femtobarn.cli.printing import print_head
from femtobarn.jobs import Summary
from femtobarn.tracks.file_extrapolation import MATCHED_KEY, make_status_key
from femtobarn.tracks.file_fits import PER_TRACK_MASS_KEY
from femtobarn.tracks.output_tables import COLUMN_UNITS
from femtobarn.tracks.statistics import MIN_CHI2_PROBABILITY, summarize_histograms

_ID_COLUMNS = ("file_index", "run", "event", "track_id")
_PRINTED_COLUMNS = (*_ID_COLUMNS, "n_hits", "charge", "pt", "eta", "phi", "d0", "z0", "chi2", "ndf")
_REMEDIES = {
    tracks.Status.unknown_direction: " (give --order, --time or --direction)",
    tracks.Status.stopped: " (check --mass and the material)",
    tracks.Status.outside_field_map: " (check the extent of the map, and --field-length-unit)",
}


def print_material_estimate(estimate: tracks.MaterialEstimate) -> None:
    """Print the factor on the given material."""
    print(
        f"material scale: {estimate.scale:.4g} +- {estimate.error:.2g}, from "
        f"{estimate.track_count:,} tracks"
    )


def print_tracks(summary: Summary, method: str) -> None:
    """Print the first tracks, and the count of each status."""
    head, counts = summary.head, summary.counts
    printed_columns: dict[str, Any] = {
        name: head[name] for name in _PRINTED_COLUMNS if name in head
    }
    printed_columns["status"] = [tracks.Status(code).name for code in head["status"]]
    print_head(printed_columns, COLUMN_UNITS, counts.total())
    devices = " and ".join(sorted(summary.devices))
    print(f"{counts['ok']:,} of {counts.total():,} tracks fitted ({method}, on {devices})")
    for status in list(tracks.Status)[1:]:
        if counts[status.name]:
            remedy = _REMEDIES.get(status, "")
            print(f"  {status.name}: {counts[status.name]:,}{remedy}")


def print_extrapolations(summary: Summary, surface_names: Iterable[str]) -> None:
    """Print the outcomes of the fitted tracks' extrapolations, and the number of matches."""
    for name in surface_names:
        counts = {
            status: summary.statistics[make_status_key(name, status)] for status in tracks.Status
        }
        outcomes = [f"{count:,} {status.name}" for status, count in counts.items() if count]
        print(f"extrapolation to {name}: {', '.join(outcomes) or 'no tracks'}")
    if MATCHED_KEY in summary.statistics:
        print(f"{summary.statistics[MATCHED_KEY]:,} tracks matched to a cluster")


def print_statistics(summary: Summary, options: Mapping[str, Any], unit: str) -> None:
    """Print the field and the material in `options` or in the files, and the goodness of fit."""
    statistics, method = summarize_histograms(summary.statistics), options["method"]
    if method == "riemann" and (count := statistics.method_counts.get(tracks.Method.broken_line)):
        print(f"{count:,} of the fitted tracks needed the broken line")
    if isinstance(options["field"], tracks.FieldMap):
        print(f"field: {options['field']}; the file's lengths in {unit}")
    elif statistics.field_range:
        print(f"field: {format_range(statistics.field_range)} T; the file's lengths in {unit}")
    if method != "prefit":
        _print_material(summary, options, statistics.thickness_range)
    print_chi2(summary)


def print_chi2(summary: Summary) -> None:
    """Print the goodness of fit, if any track has a degree of freedom."""
    if chi2 := summarize_histograms(summary.statistics).chi2:
        print(
            f"median chi2/ndf: {chi2.median_reduced_chi2:.3g}; "
            f"chi2 probability below {MIN_CHI2_PROBABILITY:g}: {chi2.improbable_fraction:.1%} "
            f"of the fits (expected {MIN_CHI2_PROBABILITY:.0%})"
        )


def _print_material(
    summary: Summary, options: Mapping[str, Any], thickness_range: tuple[float, float] | None
) -> None:
    mass = "each track's mass from the file"
    if not summary.statistics[PER_TRACK_MASS_KEY] and not isinstance(options.get("mass"), str):
        mass = f"mass {options.get('mass', tracks.PION_MASS):.4g} GeV"
    if isinstance(material := options["material"], tracks.UniformMaterial):
        radiation_length = material.radiation_length / options.get("material_scale", 1)
        print(f"material: uniform, radiation length {radiation_length:g} mm; {mass}")
    elif thickness_range:
        print(f"material: {format_range(thickness_range)} radiation lengths at each hit; {mass}")
    substance = options["energy_loss"]
    parts = ["none" if substance is None else f"in {substance.name or 'the given substance'}"]
    parts += ["with straggling"] if options["straggling"] else []
    parts += [f"passive layers: {len(options['passive'])}"] if options["passive"] else []
    print(f"energy loss: {'; '.join(parts)}")


def format_range(limits: tuple[float, float]) -> str:
    """Return "LOWER to UPPER", or one number if the limits agree."""
    return " to ".join(dict.fromkeys(f"{limit:g}" for limit in limits))
