"""Tracks and tracker hits of EDM4hep and EDM4eic, as a table with a row for each hit."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from femtobarn.files.podio import Catalogue, CollectionSource, EventChunk, Objects
from femtobarn.files.source import Source
from femtobarn.files.tables import Array
from femtobarn.tracks.table import (
    COVARIANCE_COLUMNS,
    POSITION_COLUMNS,
    U_AXIS_COLUMNS,
    V_AXIS_COLUMNS,
    global_covariance,
)

HIT_MEMBERS = ("cellID", "position.x", "position.y", "position.z")

# The relations that lead from a track, a trajectory or a seed to its hits or measurements.
_TRACK_RELATIONS = ("trackerHits", "measurements", "measurements_deprecated", "hits")
_PARTICLE_RELATIONS = ("particle", "MCParticle")
_AXIS_COLUMNS = U_AXIS_COLUMNS + V_AXIS_COLUMNS
_SIGMA_COLUMNS = ("sigma_u", "sigma_v")

# The members that describe the errors of each type of hit. A plane also has an unused covMatrix.
_ERROR_MEMBERS = {
    "plane": ("du", "dv", "u.a", "u.b", "v.a", "v.b"),
    "wire": (
        "distanceToWire",
        "distanceToWireError",
        "positionAlongWireError",
        "wireStereoAngle",
        "wireAzimuthalAngle",
    ),
    "point": ("covMatrix.values",),
    "legacy point": ("covMatrix",),
    "local": ("positionError.xx", "positionError.yy"),
    "measurement": ("covariance.xx", "covariance.yy"),
}


class _Relation(NamedTuple):
    """One step from objects to those that they list.

    Attributes:
        name: The relation.
        references: The list of references of each source collection.
        targets: The target collections, by id.
    """

    name: str
    references: dict[str, str]
    targets: dict[int, str]


def _to_unit_vectors(theta: Array, phi: Array) -> Array:
    theta, phi = theta.astype(np.float64), phi.astype(np.float64)
    return np.stack([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)], -1)


def _name_components(names: Sequence[str], vectors: Array) -> dict[str, Array]:
    return dict(zip(names, vectors.T, strict=True))


class TrackerSource(CollectionSource):
    """The hits of collections of tracks, or collections of hits themselves.

    Tracks give `track_id`, their index in the event, and `hit_index`, a hit's index in its track.
    Simulated hits give the index of their particle as `track_id`.
    """

    def __init__(self, source: Source, path: Path, collections: Sequence[str]) -> None:
        catalogue = Catalogue(source, path)
        relation_names = {
            name: relation
            for relation in reversed(_TRACK_RELATIONS)
            for name in catalogue.list_collections([f"{relation}_begin"])
            if catalogue.members[name].keys().isdisjoint(("energy", "loc.a"))
        }
        hit_names = catalogue.list_collections(HIT_MEMBERS)
        candidates = [name for name in hit_names if "energy" not in catalogue.members[name]]
        candidates += relation_names
        super().__init__(catalogue, collections, candidates)
        if invalid_names := [name for name in self._collections if name not in candidates]:
            raise ValueError(
                f"the collection {invalid_names[0]} holds neither tracks nor tracker hits; "
                f"the file has {', '.join(candidates) or 'none'}"
            )
        if len(relations := {relation_names.get(name) for name in self._collections}) > 1:
            raise ValueError(
                f"the collections {', '.join(collections)} differ in type; give one type"
            )

        self._relations: list[_Relation] = []
        self._error_collections = self._hit_collections = self._collections
        if relation := next(iter(relations), None):
            self._error_collections = self._add_relation(relation)
            if relation.startswith("measurements"):
                self._add_relation("hits")
        self._weights = {
            name: f"_{name}_weights"
            for name in self._error_collections
            if catalogue.add_value_list(f"_{name}_weights")
        }
        self._particles = {
            name: references
            for name in self._collections
            for relation in _PARTICLE_RELATIONS
            if "pathLength" in catalogue.members[name]
            and (references := catalogue.find_references(name, relation, is_first=True))
        }
        if self._relations or len(self._particles) == len(self._collections):
            self._derived_columns.append("track_id")
        if self._relations:
            self._derived_columns.append("hit_index")
        self._error_types = {name: self._find_error_type(name) for name in self._error_collections}
        self._error_columns = self._list_error_columns()
        self._derived_columns += self._error_columns
        self._expose_members(self._hit_collections)

    def _add_relation(self, name: str) -> list[str]:
        """Follow the relation `name` from the current hit collections; return its targets."""
        catalogue, references = self._catalogue, {}
        targets: dict[int, str] = {}
        for collection in self._hit_collections:
            stored = catalogue.find_references(collection, name, is_first=name == "trackerHits")
            if stored is None:
                raise ValueError(f"the file lacks _{collection}_{name}, which lists the hits")
            references[collection] = stored
            targets |= catalogue.find_targets(stored, collection)
        self._relations.append(_Relation(name, references, targets))
        self._hit_collections = list(targets.values())
        return self._hit_collections

    def _find_error_type(self, collection: str) -> str | None:
        members = self._catalogue.members[collection].keys()
        return next((key for key, names in _ERROR_MEMBERS.items() if members >= {*names}), None)

    def _list_error_columns(self) -> tuple[str, ...]:
        """Return the columns that can express the errors of all types of hit."""
        types = set(self._error_types.values())
        if types <= {"local", "measurement"}:  # EDM4eic has local errors, but no axes
            return _SIGMA_COLUMNS
        if types == {"plane"}:
            return _SIGMA_COLUMNS + _AXIS_COLUMNS
        if not types.isdisjoint((None, "local", "measurement")):
            return ()
        wire_columns = (*_AXIS_COLUMNS, "strip_length", "drift_radius")
        return COVARIANCE_COLUMNS + (wire_columns if "wire" in types else ())

    def _list_stored_names(self, names: Sequence[str]) -> list[str]:
        members = self._catalogue.members
        hit_members = [self._member_by_column.get(name) for name in (*names, *POSITION_COLUMNS)]
        stored_names = [
            members[collection][member]
            for collection in self._hit_collections
            for member in filter(None, hit_members)
        ]
        lists = [(relation.name, relation.references) for relation in self._relations]
        for relation, references in [*lists, ("weights", self._weights)]:
            for collection, list_name in references.items():
                stored_names += [
                    members[collection][f"{relation}_{end}"] for end in ("begin", "end")
                ]
                stored_names += members[list_name].values()
        stored_names += [members[references]["index"] for references in self._particles.values()]
        if not set(names).isdisjoint(self._error_columns):
            for collection, error_type in self._error_types.items():
                stored_names += map(
                    members[collection].__getitem__, _ERROR_MEMBERS[error_type or ""]
                )
        return stored_names

    def _make_columns(
        self, events: EventChunk, objects: Objects, part_indices: Array, names: Sequence[str]
    ) -> tuple[Array, dict[str, Array]]:
        table = {"collection": part_indices}
        if self._relations:
            entries = objects.entries
            objects, tracks = self._follow_relation(events, objects, self._relations[0])
            table = {
                "collection": part_indices[tracks],
                "track_id": tracks - np.searchsorted(entries, entries)[tracks],
                "hit_index": np.arange(len(tracks)) - np.searchsorted(tracks, tracks),
            }
        elif "track_id" in names:
            table["track_id"] = events.gather(
                objects, lambda name: events.get_member(self._particles[name], "index")
            )
        members = {
            name: self._member_by_column[name] for name in {*names} & {*self._member_by_column}
        }
        if len(self._relations) > 1:
            table |= self._read_measurements(events, objects, members)
        else:
            table |= {
                name: events.gather_member(objects, member) for name, member in members.items()
            }
        if error_names := [name for name in names if name in self._error_columns]:
            errors = {name: self._convert_errors(events, name) for name in self._error_collections}
            for name in error_names:
                values = {collection: columns[name] for collection, columns in errors.items()}
                table[name] = events.gather(objects, values.__getitem__)
        return objects.entries, {name: table[name] for name in names}

    @staticmethod
    def _follow_relation(
        events: EventChunk, objects: Objects, relation: _Relation
    ) -> tuple[Objects, Array]:
        """Return the objects that `objects` list, and the index of the one that lists each."""
        references, parents = events.expand_relation(objects, relation.name, relation.references)
        return events.resolve_references(references, relation.targets), parents

    def _read_measurements(
        self, events: EventChunk, measurements: Objects, members: Mapping[str, str]
    ) -> dict[str, Array]:
        """Return the weighted mean position of each measurement's hits, and its first's members."""
        hits, parents = self._follow_relation(events, measurements, self._relations[1])
        count = len(measurements.entries)
        weights = np.ones(len(parents))
        if len(self._weights) == len(self._error_collections):
            stored, owners = events.expand_relation(measurements, "weights", self._weights)
            if np.array_equal(owners, parents):
                weights = events.gather_member(stored, "value").astype(np.float64)
        if not ((totals := np.bincount(parents, weights, count)) > 0).all():
            raise ValueError("a measurement lists no hit of positive weight, so it has no position")
        first_hits = np.searchsorted(parents, np.arange(count))
        table = {}
        for name, member in members.items():
            values = events.gather_member(hits, member)
            is_mean = member.startswith("position.")
            table[name] = (
                np.bincount(parents, weights * values, count) / totals
                if is_mean
                else values[first_hits]
            )
        return table

    def _convert_errors(self, events: EventChunk, collection: str) -> dict[str, Array]:
        """Return at least the error columns, for all hits of one collection."""
        error_type = self._error_types[collection] or ""
        values = [events.get_member(collection, name) for name in _ERROR_MEMBERS[error_type]]
        if error_type in ("local", "measurement"):
            with np.errstate(invalid="ignore"):  # the fit gives a NaN error a status
                return dict(zip(_SIGMA_COLUMNS, np.sqrt(values), strict=True))
        zeros = np.zeros(len(values[0]))
        columns = {"strip_length": zeros, "drift_radius": zeros}
        if error_type == "plane":
            columns |= zip(_SIGMA_COLUMNS, values, strict=False)
            u, v = _to_unit_vectors(*values[2:4]), _to_unit_vectors(*values[4:])
            covariance = global_covariance(u, v, *values[:2])
        elif error_type == "wire":  # the z axis, rotated about x by the stereo angle, then about z
            radius, sigma, sigma_along, stereo_angle, azimuth = values
            v = _to_unit_vectors(stereo_angle, azimuth - np.float64(np.pi / 2))
            u = np.cross(v, _to_unit_vectors(zeros + np.pi / 2, azimuth))
            covariance = np.outer(np.square(sigma, dtype=np.float64), [1, 0, 1, 0, 0, 1])
            columns = {"strip_length": np.sqrt(12) * sigma_along, "drift_radius": radius}
        else:  # the lower triangle, row by row; the axes are those of a barrel
            x, y = (events.get_member(collection, f"position.{axis}") for axis in "xy")
            u, v = np.stack([-y, x, zeros], -1), np.stack([zeros, zeros, zeros + 1], -1)
            covariance = values[0].reshape(-1, len(COVARIANCE_COLUMNS))
        columns |= _name_components(_AXIS_COLUMNS, np.hstack([u, v]))
        return columns | _name_components(COVARIANCE_COLUMNS, covariance)
