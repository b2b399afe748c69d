"""The results of `find_vertices`, `fit_vertices` and `find_decays`."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from femtobarn._arrays import convert_like, to_numpy
from femtobarn.tracks._column_set import ColumnSet


class VertexStatus(IntEnum):
    """The outcome of a vertex fit.

    Unless it is `ok` or `beyond_first_hit`, a secondary vertex has zeros in all other columns.

    Attributes:
        ok: The fit succeeded.
        too_few_tracks: The vertex has fewer than two tracks, or an adaptive fit kept fewer.
        too_many_tracks: The vertex has more than 10,000 tracks.
        bad_track: The fit of one of the tracks had failed.
        repeated_track: A track is listed twice.
        underdetermined: The tracks are parallel, so that they do not fix all three coordinates.
        not_converged: The iteration found no minimum of chi2.
        outside_field_map: A track leaves the field map on its way to the vertex.
        beyond_first_hit: A track has a hit before the vertex, by more than 5 sigma and 1 mm.
    """

    ok = 0
    too_few_tracks = 1
    too_many_tracks = 2
    bad_track = 3
    repeated_track = 4
    underdetermined = 5
    not_converged = 6
    outside_field_map = 7
    beyond_first_hit = 8


class _VertexColumns(ColumnSet):
    """Columns with a row for each vertex, and the arrays `_ARRAY_NAMES`, which have other rows."""

    _ARRAY_NAMES: ClassVar[tuple[str, ...]]

    def __init__(self, columns: Mapping[str, Any], source: Any = None) -> None:
        super().__init__(item for item in columns.items() if item[0] not in self._ARRAY_NAMES)
        self._arrays = {name: columns[name] for name in self._ARRAY_NAMES}
        self._source = source

    def _get_native_array(self, name: str) -> Any:
        return self._arrays[name] if name in self._arrays else self._columns[name]

    def _get_array(self, name: str) -> Any:
        return convert_like(self._arrays[name], self._source)

    def __getitem__(self, name: str) -> Any:
        return self._get_array(name) if name in self._arrays else super().__getitem__(name)

    def __getstate__(self) -> dict[str, Any]:
        arrays = {name: to_numpy(array) for name, array in self._arrays.items()}
        return super().__getstate__() | {"arrays": arrays}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._arrays = state["arrays"]

    def __repr__(self) -> str:
        values, counts = np.unique(to_numpy(self._columns["status"]), return_counts=True)
        outcomes = [f"{n} {VertexStatus(v).name}" for v, n in zip(values, counts, strict=True)]
        return f"<{type(self).__name__}: {', '.join(outcomes) or 'none'}; {', '.join(self)}>"


class PrimaryVertices(_VertexColumns):
    """The primary vertices of a batch of events: columns by name, in the memory of the tracks.

    `position` is in mm, and `covariance` has xx, xy, yy, xz, yz and zz in mm^2. `chi2` is the
    weighted sum over the tracks with the prior's term, and `ndf` twice the sum of the weights, less
    3 without a beam spot. `n_tracks` and `sum_pt2` (GeV^2) cover the assigned tracks. `status` is
    `VertexStatus.ok`, or `not_converged` with the values of the last step. `len` counts vertices.
    """

    _ARRAY_NAMES = ("label", "weight", "event_offsets", "track_offsets", "beam_spot")

    @property
    def label(self) -> Any:
        """For each track, the row of its most probable vertex, or -1."""
        return self._get_array("label")

    @property
    def weight(self) -> Any:
        """For each track, its weight in that vertex, from 0 to 1; 0 without a vertex."""
        return self._get_array("weight")

    @property
    def event_offsets(self) -> NDArray[np.int64]:
        """The first vertex of each event, followed by the number of vertices."""
        return to_numpy(self._arrays["event_offsets"])

    @property
    def track_offsets(self) -> NDArray[np.int64]:
        """The first track of each event, followed by the number of tracks."""
        return to_numpy(self._arrays["track_offsets"])

    @property
    def beam_spot(self) -> NDArray[np.float64]:
        """For each event, the given or estimated x, y, z and three widths of the beam, in mm."""
        return to_numpy(self._arrays["beam_spot"])


class SecondaryVertices(_VertexColumns):
    """Fitted vertices: columns by name, in the memory of the tracks. `len` counts vertices.

    `status` is a `VertexStatus`. `position` (mm) has a `covariance` as xx, xy, yy, xz, yz and zz.
    `chi2` is the weighted sum over the tracks, and `ndf` twice the sum of the weights, less 3.
    `ambiguity` is the probability that two tracks come from their other crossing; above 0.02, the
    covariances of the position and the momentum include that possibility.

    `charge`, `momentum`, `momentum_covariance`, `mass` and `mass_error` (GeV) are those of the sum
    of the tracks whose weight exceeds 0.5. `momentum_position_covariance` is a 3 x 3 matrix, row by
    row, with a row for each component of the momentum.
    """

    _ARRAY_NAMES: ClassVar[tuple[str, ...]] = (
        "members",
        "offsets",
        "track_weight",
        "track_momentum",
        "track_momentum_covariance",
        "track_momentum_position_covariance",
    )

    @property
    def members(self) -> NDArray[np.int64]:
        """The track indices, vertex by vertex."""
        return to_numpy(self._arrays["members"])

    @property
    def offsets(self) -> NDArray[np.int64]:
        """The first member of each vertex, followed by the number of members."""
        return to_numpy(self._arrays["offsets"])

    @property
    def track_weight(self) -> Any:
        """For each member, its weight; 1 unless the fit is adaptive."""
        return self._get_array("track_weight")

    @property
    def track_momentum(self) -> Any:
        """For each member of a weight above 0.5, its refitted momentum at the vertex, in GeV."""
        return self._get_array("track_momentum")

    @property
    def track_momentum_covariance(self) -> Any:
        """For each member, xx, xy, yy, xz, yz and zz of `track_momentum`, in GeV^2."""
        return self._get_array("track_momentum_covariance")

    @property
    def track_momentum_position_covariance(self) -> Any:
        """For each member, the nine covariances of its momentum p and the position x, in GeV mm.

        Two members are correlated only through the vertex: cov(p1, p2) is the matrix product of
        cov(p1, x), the inverse of cov(x, x), and cov(x, p2).
        """
        return self._get_array("track_momentum_position_covariance")


class Decays(SecondaryVertices):
    """Candidates for two-body decays, with the columns of `SecondaryVertices` and the following.

    `positive` and `negative` are track indices, in host memory. `primary` is the row of the primary
    vertex that the momentum points back to best; in an event without one it is -1, and the beam
    line takes its place. `pointing_chi2` is the distance of that vertex from the line of flight,
    with two degrees of freedom. `decay_length` (mm) is measured from it, and has a
    `decay_length_error`. `significance` is the square root of the rise in chi2 if the tracks are
    forced to meet on the line along z through it.
    """

    _ARRAY_NAMES = (*SecondaryVertices._ARRAY_NAMES, "event_offsets")

    @property
    def event_offsets(self) -> NDArray[np.int64]:
        """The first candidate of each event, followed by the number of candidates."""
        return to_numpy(self._arrays["event_offsets"])
