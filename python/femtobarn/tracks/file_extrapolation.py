"""The extrapolations and the matching that `fit_files` adds to its tracks."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from femtobarn._native import ArgumentError
from femtobarn.files.tables import Table
from femtobarn.tracks.cluster_file import ClusterFile, ClusterMatcher
from femtobarn.tracks.extrapolation import ExtrapolatedTracks, extrapolate
from femtobarn.tracks.result import Status, Tracks
from femtobarn.tracks.table import Hits

#: The key of `Summary.statistics` that counts the tracks with a cluster.
MATCHED_KEY = "matched=1"

_PARAMETER_UNITS = {"u": "mm", "v": "mm", "phi": "rad", "theta": "rad", "q_over_p": "1/GeV"}
_STATE_UNITS = dict.fromkeys(("x", "y", "z", "path_length"), "mm")
_STATE_UNITS |= dict.fromkeys(("px", "py", "pz"), "GeV") | _PARAMETER_UNITS
_STATE_UNITS |= {f"{name}_error": unit for name, unit in _PARAMETER_UNITS.items()}


def make_status_key(surface_name: str, status: Status) -> str:
    """Return the key of `Summary.statistics` that counts one outcome of an extrapolation."""
    return f"status at {surface_name}={status.value}"


@dataclass(frozen=True)
class FileExtrapolation:
    """The arguments `surfaces`, `extrapolation_options` and `clusters` of `fit_files`."""

    surfaces: Mapping[str, Any]
    options: Mapping[str, Any]
    clusters: ClusterFile | None

    def __post_init__(self) -> None:
        surfaces = self.surfaces
        if not isinstance(surfaces, Mapping) or not all(
            str(key).isidentifier() for key in surfaces
        ):
            raise ArgumentError(
                f"surfaces is {surfaces!r}; give a dict by name, such as {{'ecal': Cylinder(1500)}}"
            )
        if not isinstance(self.clusters, ClusterFile | None):
            raise ArgumentError(f"clusters is {self.clusters!r}; give a tracks.ClusterFile")
        if not surfaces and (self.clusters or self.options):
            raise ArgumentError(
                "matching and the options of extrapolation need a surface, such as the "
                "calorimeter's front; give it with `surfaces=`"
            )

    @property
    def units(self) -> dict[str, str]:
        """The unit of each added column that has one."""
        return dict.fromkeys(("cluster_distance", "cluster_depth"), "mm") | {
            f"{prefix}_{name}": unit
            for prefix in self.surfaces
            for name, unit in _STATE_UNITS.items()
        }

    def extrapolate_tracks(
        self, result: Tracks, fit_with_hit_states: Callable[[], Tracks], device: str
    ) -> dict[str, ExtrapolatedTracks]:
        """Return the states on each surface. The slower fit runs only for one between two hits."""
        get_hit_states, states = cache(fit_with_hit_states), {}
        for name, surface in self.surfaces.items():
            states[name] = extrapolate(result, surface, device=device, **self.options)
            if (states[name]["status"] == Status.between_hits).any():
                states[name] = extrapolate(get_hit_states(), surface, device=device, **self.options)
        return states


def add_extrapolation_columns(
    table: Table,
    hits: Hits,
    states: Mapping[str, ExtrapolatedTracks],
    matcher: ClusterMatcher | None,
) -> Counter[str]:
    """Add the columns of `states` and of the matches to `table`, and return their counts."""
    counts: Counter[str] = Counter()
    is_fitted = table["status"] == Status.ok
    for name, surface_states in states.items():
        columns = _make_state_columns(name, surface_states)
        if conflicts := sorted(columns.keys() & table.keys()):
            raise ArgumentError(
                f"the surface {name!r} would replace the column {conflicts[0]}; rename it"
            )
        table |= columns
        for code, count in enumerate(np.bincount(surface_states["status"][is_fitted]).tolist()):
            counts[make_status_key(name, Status(code))] = count
    if matcher is not None:
        table |= matcher.match_tracks(hits, next(iter(states.values())))
        counts[MATCHED_KEY] = int((table["cluster"] >= 0).sum())
    return counts


def _make_state_columns(prefix: str, states: ExtrapolatedTracks) -> Table:
    columns = {name: states[name] for name in ("status", "surface")}
    columns |= zip("xyz", states["position"].T, strict=True)
    columns |= zip(("px", "py", "pz"), states["momentum"].T, strict=True)
    columns |= {name: states[name] for name in _STATE_UNITS if name not in columns}
    columns |= {name: states[name] for name in ("covariance", "position_covariance")}
    return {f"{prefix}_{name}": values for name, values in columns.items()}
