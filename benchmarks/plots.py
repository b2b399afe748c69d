"""Time each plot on a large input, including the saving of its PNG file.

Usage: python benchmarks/plots.py SHARED_DATA_DIRECTORY [NAME ...]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from femtobarn import calo, plots, stats, tracks
from femtobarn.sim.calorimeter import simulate

PlotCalls = dict[str, Callable[[], Any]]


def prepare_tracks(directory: Path) -> PlotCalls:
    """Return the displays of one TrackML event."""
    event = np.load(directory / "finding" / "trackml_21000.npz")
    position, covariance, particle = event["position"], event["covariance"], event["particle"]
    order = np.lexsort((np.linalg.norm(position, axis=1), particle))
    order = order[particle[order] >= 0]
    offsets = np.r_[0, np.cumsum(np.unique(particle[order], return_counts=True)[1])]
    fitted = tracks.fit(position[order], covariance[order], offsets, field=2.0)
    return {"tracks": lambda: plots.tracks(fitted, position[order], offsets)}


def prepare_event(directory: Path) -> PlotCalls:
    """Return the display of the tracks that are found in one TrackML event."""
    event = np.load(directory / "finding" / "trackml_21000.npz")
    found = tracks.find_tracks(
        event["position"], event["covariance"], field=2.0, layer=event["layer"]
    )
    fitted = found.fit()
    return {"event": lambda: plots.event(found, fitted)}


def prepare_fits(_: Path) -> PlotCalls:
    """Return the plots of a fit of a million events."""
    x = stats.Observable("x", 0, 10)
    peak = stats.Gaussian(x, stats.Parameter("mean", 5), stats.Parameter("sigma", 0.5, 0.1))
    background = stats.Exponential(x, stats.Parameter("slope", -0.2))
    model = stats.Sum([peak, background], fractions=[stats.Parameter("f", 0.2, 0, 1)])
    result = stats.fit(model, model.generate(1_000_000, seed=1))
    return {
        "fit": lambda: plots.fit(result, band=True),
        "fit, 10,000 bins": lambda: plots.fit(result, bins=10_000),
    }


def prepare_clusters(_: Path) -> PlotCalls:
    """Return the displays of an ATLAS event with 500 showers."""
    geometry, rng = calo.atlas_geometry(), np.random.default_rng(1)
    showers = rng.uniform([5, -2.5, -np.pi], [50, 2.5, np.pi], (500, 3)).T.copy()
    energy = simulate(geometry, [0, 500], *showers, seed=1)
    clusters = calo.cluster(geometry, energy)
    return {
        "clusters": lambda: plots.clusters(clusters, geometry, energy=energy),
        "clusters, all layers": lambda: plots.clusters(clusters, geometry, layers="all"),
    }


def prepare_templates(directory: Path) -> PlotCalls:
    """Return the plots of a published workspace."""
    workspace = stats.read_pyhf(directory / "templates" / "four_top.json.gz")
    result = stats.fit(workspace.model, workspace.data)
    return {"yields": lambda: plots.yields(result), "pulls": lambda: plots.pulls(result)}


PREPARERS = {
    "tracks": prepare_tracks,
    "event": prepare_event,
    "fits": prepare_fits,
    "clusters": prepare_clusters,
    "templates": prepare_templates,
}


def main() -> None:
    """Print the CPU time of each plot. The first includes the import of matplotlib."""
    with tempfile.TemporaryDirectory() as output_directory:
        for name in sys.argv[2:] or PREPARERS:
            for label, make_plot in PREPARERS[name](Path(sys.argv[1])).items():
                start = time.process_time()
                plots.save(make_plot(), Path(output_directory, f"{label}.png"))
                print(f"{label:24}{time.process_time() - start:6.2f} s", flush=True)


if __name__ == "__main__":
    main()
