"""The statistics of a job's fits, in a form that adds over batches.

They are a `Counter` whose keys are "quantity=value", so that a worker's checkpoint can store them.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from femtobarn._native import tracks as native
from femtobarn.tracks.field import FieldMap
from femtobarn.tracks.result import Method, Status, Tracks

MIN_CHI2_PROBABILITY: float = native.min_chi2_probability


@dataclass(frozen=True)
class FitStatistics:
    """A summary of the fitted tracks of a job.

    Attributes:
        chi2: The goodness of fit; None if no track has a degree of freedom.
        field_range: The smallest and largest field, in tesla; None without tracks, or in a map.
        thickness_range: The smallest and largest thickness, in radiation lengths; None without
            thin layers.
        method_counts: The number of fitted tracks whose result each method produced.
    """

    chi2: native.Chi2Summary | None
    field_range: tuple[float, float] | None
    thickness_range: tuple[float, float] | None
    method_counts: dict[Method, int]


def _count_extremes(quantity: str, values: Any) -> Counter[str]:
    finite_values = np.asarray(values, float)[np.isfinite(values)]
    extremes = (finite_values.min(), finite_values.max()) if finite_values.size else ()
    return Counter(f"{quantity}={value:.4g}" for value in extremes)


def fill_histograms(result: Tracks, field: Any, thickness: Any) -> Counter[str]:
    """Return the statistics of a batch. `thickness` is None for a fit without thin layers."""
    histograms = _count_extremes("field", [] if isinstance(field, FieldMap) else field)
    histograms.update(_count_extremes("thickness", [] if thickness is None else thickness))
    method_counts = np.bincount(result["method"][result["status"] == Status.ok]).tolist()
    histograms.update({f"method={i}": count for i, count in enumerate(method_counts) if count})
    chi2 = result._native.fill_chi2_histogram()
    histograms.update({f"chi2_bin={index}": count for index, count in chi2.counts.items()})
    histograms["improbable=1"] = chi2.improbable_count
    return histograms


def summarize_histograms(histograms: Counter[str]) -> FitStatistics:
    """Return the summary of a sum of results of `fill_histograms`."""

    def get_bins(quantity: str) -> dict[float, int]:
        entries = ((key.partition("="), count) for key, count in histograms.items())
        return {float(value): count for (name, _, value), count in entries if name == quantity}

    def get_range(quantity: str) -> tuple[float, float] | None:
        return (min(bins), max(bins)) if (bins := get_bins(quantity)) else None

    chi2_counts = {int(index): count for index, count in get_bins("chi2_bin").items()}
    chi2 = native.Chi2Histogram(chi2_counts, histograms["improbable=1"]).summarize()
    method_counts = {Method(int(code)): count for code, count in get_bins("method").items()}
    return FitStatistics(chi2, get_range("field"), get_range("thickness"), method_counts)
