"""Track finding: from the hits of events to the hits of each track."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtobarn._arrays import as_array, convert_like, is_on_gpu, to_numpy
from femtobarn._native import ArgumentError
from femtobarn._native import tracks as native
from femtobarn._streams import get_stream_handle
from femtobarn.tracks._arguments import (
    SYMMETRIC_COMPONENTS,
    VECTOR_COMPONENTS,
    ArrayConverter,
    convert_vectors,
    require_scalar,
)
from femtobarn.tracks._column_set import ColumnSet
from femtobarn.tracks.detector import Detector, Layer, infer_detector
from femtobarn.tracks.field import FieldMap, require_field_map
from femtobarn.tracks.fitting import (
    BeamSpot,
    ThinLayers,
    _convert_beam_spot,
    _require_optional_type,
    fit,
)
from femtobarn.tracks.result import Tracks, Workspace

_TRACK_COLUMNS = ("score", "holes", "pass_index")
_COUNT_NAMES = ("free_hits", "doublets", "triplets", "seeds", "candidates", "layer_steps", "tracks")


class EventStatus(IntEnum):
    """The outcome of the search in one event.

    Attributes:
        ok: The search was complete.
        capped: A region was too dense for a complete search, so tracks may be missing there.
        outside_detector: Most hits lie in no layer, so the detector or the units may be wrong.
        bad_covariance: Most hits have a covariance that is 0 or indefinite.
        not_finite: Most hits contain NaN or infinity.
        beam_off_axis: No beam spot was given, and over a fifth of the tracks miss the z axis, so
            tracks may be missing.
    """

    ok = 0
    capped = 1
    outside_detector = 2
    bad_covariance = 3
    not_finite = 4
    beam_off_axis = 5


@dataclass(frozen=True)
class FindingPass:
    """One search among the hits that earlier passes have left.

    Attributes:
        min_pt: The lowest transverse momentum of a seed, in GeV.
        d0_sigma: The spread of d0 in mm, in addition to the beam's width. Seeds are sought within
            three times this. Infinity removes the beam constraint, along z too.
        seed_layer_count: Seeds lie in the first so many layers along a line from the beam; 0 means
            all layers.
        skip_layers: Whether a seed may skip a layer.
        seeds_per_hit: The most seeds that share their middle hit, from 1 to 16.
        min_score: The least log odds of a track against a chance alignment.
        max_doublets: Where a middle hit would have more doublets, the windows shrink towards
            straighter tracks that point to the beam. By default this is 60 for displaced tracks,
            and infinite for prompt ones.
    """

    min_pt: float
    d0_sigma: float = 0.0
    seed_layer_count: int = 0
    skip_layers: bool = False
    seeds_per_hit: int = 2
    min_score: float = 4.0
    max_doublets: float | None = None

    def __post_init__(self) -> None:
        types = {"seed_layer_count": int, "skip_layers": bool, "seeds_per_hit": int}
        for name, value in vars(self).items():
            if value is not None or name != "max_doublets":
                vars(self)[name] = require_scalar(value, name, types.get(name, float))


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


class FoundTracks(ColumnSet):
    """The tracks of a batch of events, as arrays of the library that the hits came from.

    The columns have a row for each track: `score`, its log odds against a chance alignment;
    `holes`, the layers without a hit between its first and last hit; and `pass_index`, the pass
    that found it. The result refers to the input's arrays, which `fit` reads. A pickled or copied
    result is in host memory.

    Attributes:
        detector: The detector, as given or inferred.
        field: The magnetic field.
        passes: The passes that were run.
        device: The name of the device on which the search ran.
    """

    def __init__(
        self,
        _arrays: dict[str, Any],
        _inputs: dict[str, Any],
        detector: Detector,
        field: FieldMap,
        passes: tuple[FindingPass, ...],
        device: str,
    ) -> None:
        source = _inputs["position"] if is_on_gpu(_inputs["position"]) else None
        super().__init__(((name, _arrays[name]) for name in _TRACK_COLUMNS), source)
        self._arrays, self._inputs = _arrays, _inputs
        self.detector, self.field, self.passes, self.device = detector, field, passes, device

    @property
    def label(self) -> Any:
        """For each hit, the index of its track in this batch, or -1."""
        return convert_like(self._arrays["label"], self._source)

    @property
    def hits(self) -> Any:
        """The rows of the input, track by track, in the order of flight."""
        return convert_like(self._arrays["hits"], self._source)

    @property
    def hit_layers(self) -> Any:
        """For each element of `hits`, the index of its layer in `detector.layers`."""
        return convert_like(self._arrays["hit_layers"], self._source)

    @property
    def offsets(self) -> Any:
        """Track i has the elements of `hits` from `offsets[i]` to below `offsets[i + 1]`."""
        return convert_like(self._arrays["offsets"], self._source)

    @property
    def event_offsets(self) -> NDArray[np.int64]:
        """Event i has the tracks from `event_offsets[i]` to below `event_offsets[i + 1]`."""
        return np.asarray(self._arrays["event_offsets"])

    @property
    def hit_event_offsets(self) -> NDArray[np.int64]:
        """Event i has the input's rows from `hit_event_offsets[i]` to below the next element."""
        return np.asarray(self._arrays["hit_event_offsets"])

    @property
    def status(self) -> NDArray[np.uint8]:
        """An `EventStatus` for each event."""
        return np.asarray(self._arrays["status"])

    @property
    def ignored_hits(self) -> NDArray[np.int64]:
        """For each event, the hits that were left out.

        These have a number that is not finite or an invalid covariance, lie in no layer, or are
        exact copies of another hit.
        """
        return np.asarray(self._arrays["ignored_hits"])

    @property
    def counts(self) -> dict[str, NDArray[np.int64]]:
        """What each step kept, as arrays (n_events, n_passes).

        The keys are `free_hits`, `doublets`, `triplets`, `seeds`, `candidates` (the seeds that were
        followed), `layer_steps` and `tracks`.
        """
        return {name: self._arrays["counts"][:, :, i] for i, name in enumerate(_COUNT_NAMES)}

    def fit(self, **options: Any) -> Tracks:
        """Fit the tracks, with the field of the search and the material of its detector.

        Args:
            **options: Arguments of `tracks.fit`, which replace those defaults. `end_states` is on
                for the broken-line fit, and there is no beam constraint. A per-hit array has a row
                for each element of `hits`.

        Returns:
            A row for each track, with this result's `event_offsets`.
        """
        is_single = self._inputs["position"].dtype.itemsize == 4
        gather = native.gather_track_hits32 if is_single else native.gather_track_hits64
        gathered = gather(
            **self._inputs,
            detector=self.detector._native,
            rows=self._arrays["hits"],
            hit_layers=self._arrays["hit_layers"],
        )
        columns = {name: convert_like(column, self._source) for name, column in gathered}
        defaults: dict[str, Any] = {
            "field": self.field,
            "material": ThinLayers(columns["thickness"]),
            "strips": None if self._inputs["strips"] is None else columns["strips"],
        }
        if options.get("method", "broken_line") == "broken_line":
            defaults |= {"passive": self.detector.passive_layers, "end_states": True}
        result = fit(columns["position"], columns["covariance"], self.offsets, **defaults | options)
        result.event_offsets = self.event_offsets
        return result

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": 1,
            "_arrays": {name: to_numpy(array) for name, array in self._arrays.items()},
            "_inputs": {k: v if v is None else to_numpy(v) for k, v in self._inputs.items()},
            **{name: getattr(self, name) for name in ("detector", "field", "passes", "device")},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        FoundTracks.__init__(self, **{k: v for k, v in state.items() if k != "version"})

    def __repr__(self) -> str:
        parts = [_format_count(len(self), "track"), _format_count(len(self.status), "event")]
        parts.append(f"{len(self._arrays['hits'])} of {len(self._arrays['label'])} hits used")
        if ignored_count := int(self.ignored_hits.sum()):
            parts.append(f"{_format_count(ignored_count, 'hit')} ignored")
        for status in list(EventStatus)[1:]:
            if count := int(np.count_nonzero(self.status == status)):
                parts.append(f"{_format_count(count, 'event')} {status.name}")
        return f"<FoundTracks: {', '.join(parts)}>"

    def __str__(self) -> str:
        rows = [repr(self), "min_pt d0_sigma" + "".join(f"{name:>12}" for name in _COUNT_NAMES)]
        for settings, totals in zip(self.passes, self._arrays["counts"].sum(axis=0), strict=True):
            numbers = "".join(f"{total:>12,}" for total in totals)
            rows.append(f"{settings.min_pt:6.3g} {settings.d0_sigma:8.3g}{numbers}")
        return "\n".join(rows)


def _convert_passes(passes: Any) -> list[tuple[Any, ...]]:
    if passes is None:
        return []
    items = list(passes) if isinstance(passes, Iterable) else []
    if not items or not all(isinstance(item, FindingPass) for item in items):
        raise ArgumentError(
            f"passes is {passes!r}; give a list of at least one tracks.FindingPass, or None"
        )
    return [astuple(item) for item in items]


def find_tracks(
    position: Any,
    covariance: Any,
    field: Any = None,
    *,
    detector: Detector | None = None,
    layer: Any = None,
    strips: Any = None,
    beam_spot: BeamSpot | None = None,
    min_pt: float = 0.1,
    max_d0: float = 60.0,
    min_hits: int = 4,
    event_offsets: Any = None,
    passes: Iterable[FindingPass] | None = None,
    max_group_hits: int | None = None,
    device: str = "auto",
    stream: Any = None,
    workspace: Workspace | None = None,
) -> FoundTracks:
    """Find the tracks of one event, or of each event of a batch.

    Every search window follows from the field, the beam, the material and the hit errors. For one
    detector and device, the tracks do not depend on the order of the hits, the thread count or the
    other events.

    Args:
        position: The hits (n_hits, 3) in mm, in any order within an event; float32 or float64, on
            the host or on a GPU. An Awkward, Arrow or pandas array may have a list for each event.
        covariance: The hits' covariances (n_hits, 6) in mm^2, as xx, xy, yy, xz, yz and zz.
        field: The magnetic field: along +z in tesla, or a `FieldMap`, or the path of one.
        detector: The layers and their material. By default `infer_detector` derives them from all
            hits of this call, which must then cover the detector.
        layer: The `Layer.id` of each hit; a negative id leaves the hit out. By default a hit
            belongs to the layer that contains it.
        strips: The vector (n_hits, 3) in mm from the centre of a strip to its end, or 0 for a
            pixel. A strip must be crossed within its length, and is part of no seed.
        beam_spot: The luminous region. By default it lies on the z axis, within the central half of
            the innermost cylinder.
        min_pt: The lowest transverse momentum that is sought, in GeV.
        max_d0: The largest distance from the beam in mm for the passes with a beam constraint; a
            last pass has none. With 0, no pass seeks displaced tracks.
        min_hits: The fewest hits of a track; at least 3.
        event_offsets: Event i has the hits from `event_offsets[i]` to below `event_offsets[i + 1]`.
            By default all hits form one event.
        passes: Replaces the passes that follow from `min_pt` and `max_d0`.
        max_group_hits: Events are processed in groups of at most so many hits, or singly. This
            bounds the scratch memory, and does not change the result.
        device: "auto", "cpu", "cuda" or "cuda:N".
        stream: A CUDA stream for the work on a GPU. The call waits for that work.
        workspace: Retains the scratch memory between calls; by default a shared pool does.

    Returns:
        The hits of each track, a label for each hit, and a status for each event.

    Raises:
        ArgumentError: An option, a shape or the offsets are invalid, the field is 0, a layer id is
            unknown, or no line from the beam crosses three layers of the detector.
    """
    _require_optional_type(detector, "detector", Detector)
    _require_optional_type(beam_spot, "beam_spot", BeamSpot)
    _require_optional_type(workspace, "workspace", Workspace)
    if field is None:
        raise ArgumentError("the field is missing; give it in tesla, as in `field=3.8`")
    if covariance is None:
        raise ArgumentError("covariance is None; give the hits' covariances (n_hits, 6) in mm^2")
    field_map = require_field_map(field)
    points, list_offsets = convert_vectors(position, "position")
    if event_offsets is None:
        event_offsets = list_offsets
    elif list_offsets is not None:
        raise ArgumentError("give either event_offsets, or a position with a list for each event")
    if event_offsets is not None:
        event_offsets = as_array(event_offsets, "event_offsets", np.int64, shape=(None,))
        if len(event_offsets) == 0:
            raise ArgumentError("event_offsets is empty; it must start at 0")
    stream_handle = None if stream is None else get_stream_handle(stream)
    converter = ArrayConverter(points, stream_handle)
    converter.offsets = list_offsets
    inputs = {
        "position": points,
        "covariance": converter.convert_per_hit(covariance, "covariance", SYMMETRIC_COMPONENTS),
        "strips": converter.convert_per_hit(strips, "strips", VECTOR_COMPONENTS),
    }
    layer_ids = converter.convert_column(layer, "layer", len(points), np.int64)
    if detector is None and len(points) == 0:
        # No detector can be inferred, and any detector gives the same empty result.
        detector = Detector(Layer("cylinder", 50.0 * i, (-500.0, 500.0)) for i in (1, 2, 3, 4))
    elif detector is None:
        detector = infer_detector(points, inputs["covariance"], layer_ids)
    search = native.find_tracks32 if points.dtype.itemsize == 4 else native.find_tracks64
    arrays, pass_fields, device_name = search(
        **inputs,
        layer=layer_ids,
        event_offsets=event_offsets,
        detector=detector._native,
        field=field_map._native,
        beam_spot=None if beam_spot is None else _convert_beam_spot(beam_spot),
        min_pt=require_scalar(min_pt, "min_pt"),
        max_d0=require_scalar(max_d0, "max_d0"),
        min_hits=require_scalar(min_hits, "min_hits", int),
        passes=_convert_passes(passes),
        max_group_hits=require_scalar(max_group_hits or 0, "max_group_hits", int),
        device=str(device),
        stream=stream_handle or 0,
        workspace=None if workspace is None else workspace._native,
    )
    run_passes = tuple(FindingPass(*fields) for fields in pass_fields)
    hit_offsets = np.array([0, len(points)] if event_offsets is None else to_numpy(event_offsets))
    columns = dict(arrays, hit_event_offsets=hit_offsets)
    return FoundTracks(columns, inputs, detector, field_map, run_passes, device_name)
