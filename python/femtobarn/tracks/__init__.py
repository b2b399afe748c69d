"""Helix fits of tracker hits in a field along z. Units are mm, GeV, tesla and radians."""

from femtobarn.tracks.derived import (
    CONVENTIONS,
    compute_chi2_probability,
    compute_pulls,
    compute_sensor_residuals,
    convert,
    find_opposite_charge_pairs,
    momentum,
    pair_mass,
)
from femtobarn.tracks.file_fits import fit_files
from femtobarn.tracks.fitting import (
    MAX_HITS,
    MIN_HITS,
    MUON_MASS,
    PION_MASS,
    BeamSpot,
    ThinLayers,
    UniformMaterial,
    fit,
    prefit,
)
from femtobarn.tracks.reading import HitReader
from femtobarn.tracks.result import PARAMETERS, Method, Status, Tracks, Workspace
from femtobarn.tracks.table import Hits, global_covariance, group_hits
from femtobarn.tracks.trackml import read_trackml

__all__ = [
    "CONVENTIONS",
    "MAX_HITS",
    "MIN_HITS",
    "MUON_MASS",
    "PARAMETERS",
    "PION_MASS",
    "BeamSpot",
    "HitReader",
    "Hits",
    "Method",
    "Status",
    "ThinLayers",
    "Tracks",
    "UniformMaterial",
    "Workspace",
    "compute_chi2_probability",
    "compute_pulls",
    "compute_sensor_residuals",
    "convert",
    "find_opposite_charge_pairs",
    "fit",
    "fit_files",
    "global_covariance",
    "group_hits",
    "momentum",
    "pair_mass",
    "prefit",
    "read_trackml",
]
