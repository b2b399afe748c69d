"""Comparison of a track finder's result with the truth of a simulation."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._arrays import as_array, as_column, as_ids, to_numpy
from femtobarn._native import ArgumentError
from femtobarn._native import tracks as native
from femtobarn.tracks._arguments import require_scalar
from femtobarn.tracks.fitting import MAX_HITS


@dataclass(frozen=True, eq=False, repr=False)
class TrackScore:
    """The quality of found tracks. A rate whose denominator is 0 is NaN.

    A particle owns a track if it made more than half of the track's hits. It is found if it owns a
    track that has more than half of its own hits.

    Attributes:
        track_count: The number of tracks with at least `min_hits` hits.
        fake_rate: The fraction of those tracks that have no owner.
        duplicate_rate: The fraction of owned tracks that are not their owner's first.
        score: The TrackML score: the fraction of the weight that is on such matches of any length.
        particles: Columns with a row for each particle that has hits: "event", "particle",
            "hit_count", "track_count" (those that it owns), "label" (of its match, or -1), "found"
            and "tight" (it also made 75% of that track's hits).
        selected: Whether each of those particles counts in the efficiencies.
    """

    track_count: int
    fake_rate: float
    duplicate_rate: float
    score: float
    particles: dict[str, NDArray[Any]]
    selected: NDArray[np.bool_]

    @property
    def efficiency(self) -> float:
        """The fraction of the selected particles that are found."""
        return self._compute_selected_fraction("found")

    @property
    def tight_efficiency(self) -> float:
        """The fraction of the selected particles that are found and made 75% of their track."""
        return self._compute_selected_fraction("tight")

    def select(self, particles: ArrayLike) -> "TrackScore":
        """Restrict the efficiencies to some of the selected particles.

        Args:
            particles: Their ids, or a boolean array that is indexed by id.

        Returns:
            A score with the narrower selection. The other rates still cover all tracks.
        """
        ids = self.particles["particle"]
        requested = to_numpy(particles)
        if requested.dtype != bool:
            is_requested = np.isin(ids, as_ids(requested, "particles").astype(ids.dtype))
        elif requested.ndim == 1 and (ids < len(requested)).all():
            is_requested = requested[ids]
        else:
            raise ArgumentError(
                f"the mask of particles has the shape {requested.shape}, but must have an entry "
                f"for each id up to {ids.max(initial=0)}; or give the ids themselves"
            )
        return replace(self, selected=self.selected & is_requested)

    def _compute_selected_fraction(self, column: str) -> float:
        values = self.particles[column][self.selected]
        return float(values.mean()) if len(values) else math.nan

    def __repr__(self) -> str:
        return (
            f"<TrackScore: {self.track_count} tracks, score {self.score:.4f}, efficiency "
            f"{self.efficiency:.4f} of {self.selected.sum()} particles, fake rate "
            f"{self.fake_rate:.4f}, duplicate rate {self.duplicate_rate:.4f}>"
        )


def score_tracks(
    label: Any,
    particle: Any,
    weight: Any = None,
    *,
    event_offsets: Any = None,
    noise: int | None = None,
    min_hits: int = 3,
    min_particle_hits: int = 4,
) -> TrackScore:
    """Match found tracks to true particles by their shared hits.

    Args:
        label: The found track of each hit; negative for none.
        particle: The id of each hit's true particle; negative for noise.
        weight: The weight of each hit in the score. By default it is 1, and 0 for noise.
        event_offsets: The first hit of each event, and then the number of hits. Labels and ids
            then need to be unique only within their event.
        noise: A further id that marks noise, such as the 0 of TrackML's files.
        min_hits: The fewest hits of a track that counts in the rates.
        min_particle_hits: The fewest hits of a particle that counts in the efficiencies.

    Returns:
        The rates, and the match of each particle.

    Raises:
        ArgumentError: The arrays differ in length, or one id has more hits than any particle can.
    """
    ids = to_numpy(as_ids(particle, "particle"))
    is_noise = ids < 0 if noise is None else (ids < 0) | (ids == noise)
    distinct_ids, id_indices = None, ids.astype(np.int64, copy=False)
    if ids.dtype == np.uint64 and ids.max(initial=0) >= 2**63:
        distinct_ids, id_indices = np.unique(ids, return_inverse=True)
    result = native.score_tracks(
        to_numpy(as_column(label, "label", np.int64)),
        np.where(is_noise, -1, id_indices),
        np.empty(0)
        if weight is None
        else to_numpy(as_column(weight, "weight", np.float64, length=len(ids))),
        to_numpy(
            as_array(
                [0, len(ids)] if event_offsets is None else event_offsets,
                "event_offsets",
                np.int64,
                shape=(None,),
            )
        ),
        require_scalar(min_hits, "min_hits", int),
    )
    names = ("event", "particle", "hit_count", "track_count", "label", "tight")
    columns = dict(zip(names, result.copy_particles().reshape(-1, len(names)).T, strict=True))
    particles = columns["particle"]
    columns["particle"] = (
        particles.astype(ids.dtype) if distinct_ids is None else distinct_ids[particles]
    )
    columns |= {"found": columns["label"] >= 0, "tight": columns["tight"] > 0}
    if columns["hit_count"].max(initial=0) > MAX_HITS:
        row = columns["hit_count"].argmax()
        raise ArgumentError(
            f"particle {columns['particle'][row]} has {columns['hit_count'][row]} hits; if that id "
            "marks noise, give it as `noise`, and if the hits are of several events, give "
            "`event_offsets`"
        )
    selected = columns["hit_count"] >= require_scalar(min_particle_hits, "min_particle_hits", int)
    return TrackScore(
        result.track_count, result.fake_rate, result.duplicate_rate, result.score, columns, selected
    )
