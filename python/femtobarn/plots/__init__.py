"""Plots of results, as matplotlib figures that are made without pyplot and its global state."""

from femtobarn.plots.amplitudes import argand, dalitz, waves
from femtobarn.plots.calorimeter import clusters
from femtobarn.plots.efficiency import track_efficiency
from femtobarn.plots.event_display import event
from femtobarn.plots.figures import FILE_EXTENSIONS, create_figure, save
from femtobarn.plots.fits import asymmetry, fit
from femtobarn.plots.hypothesis_tests import limit, toy_statistics
from femtobarn.plots.inference import contour, scan, toy_pulls
from femtobarn.plots.nuisance_parameters import impacts, pulls
from femtobarn.plots.styles import use_style
from femtobarn.plots.template_yields import yields
from femtobarn.plots.tracking import track_pulls, tracks

__all__ = [
    "FILE_EXTENSIONS",
    "argand",
    "asymmetry",
    "clusters",
    "contour",
    "create_figure",
    "dalitz",
    "event",
    "fit",
    "impacts",
    "limit",
    "pulls",
    "save",
    "scan",
    "toy_pulls",
    "toy_statistics",
    "track_efficiency",
    "track_pulls",
    "tracks",
    "use_style",
    "waves",
    "yields",
]
