"""Collections of podio, the storage layer of EDM4hep and EDM4eic, and the relations between them.

A collection `C` stores each member as a list for each event, in a column `C.member`. A relation
`r` has the members `r_begin` and `r_end`, which delimit a range of the references `_C_r`. A
reference is the id of a collection and an index in it. A subset collection is only a list of
references, `C_objIdx`.
"""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from femtobarn._native import ArgumentError
from femtobarn.files.input_file import InputFile
from femtobarn.files.source import WHOLE_FILE, Chunk, FileRange, Source
from femtobarn.files.tables import Array

_MEMBER_NAME = re.compile(r"(?:.*/)?([^./]+)\.([^/\[]+)(?:\[\d+\])*")
_HEADER_MEMBERS = {"event": "eventNumber", "run": "runNumber"}
_SCAN_BYTES = 1 << 24


def parse_collection_names(collections: str | Sequence[str] | None) -> tuple[str, ...]:
    """Return the names in a list, or in text with commas between them. Refuse a repeated name."""
    items = [collections] if isinstance(collections, str) else list(collections or ())
    if not all(isinstance(item, str) for item in items):
        raise ArgumentError(f"collections is {collections!r}; give names of collections")
    names = [name.strip() for item in items for name in item.split(",") if name.strip()]
    if repeated_names := [name for name in names if names.count(name) > 1]:
        raise ArgumentError(f"collections holds {repeated_names[0]} twice; give each name once")
    return tuple(names)


def compute_collection_id(name: str) -> int:
    """Return the id that podio 0.17 and later give a collection: the 32-bit MurmurHash3."""
    mask = 2**32 - 1

    def rotate_left(value: int, shift: int) -> int:
        return (value << shift | (value & mask) >> (32 - shift)) & mask

    data, state = name.encode(), 0
    for start in range(0, len(data), 4):
        word = int.from_bytes(data[start : start + 4], "little")
        state ^= rotate_left(word * 0xCC9E2D51, 15) * 0x1B873593 & mask
        if start + 4 <= len(data):
            state = (rotate_left(state, 13) * 5 + 0xE6546B64) & mask
    state ^= len(data)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> shift) * factor & mask
    return state


def _index_members(names: Sequence[str]) -> dict[str, dict[str, str]]:
    members: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        if match := _MEMBER_NAME.fullmatch(name):
            members[match[1]][match[2]] = name
    return dict(members)


@dataclass(frozen=True)
class _IdColumn:
    """A column of collection ids, which compares equal while its file is unchanged."""

    file_identity: tuple[object, ...]
    name: str
    source: Source = field(compare=False)


@lru_cache(maxsize=16)  # each task of a worker opens its file again
def _scan_ids(column: _IdColumn) -> list[int]:
    ids: set[int] = set()
    for chunk in column.source.iter_chunks([column.name], WHOLE_FILE, _SCAN_BYTES, ()):
        ids.update(np.unique(chunk.columns[column.name].astype(np.uint32)).tolist())
    return sorted(ids)


class Catalogue:
    """The collections of one file.

    Attributes:
        members: For each collection or list of references, the stored name of each member.
    """

    def __init__(self, source: Source, path: Path) -> None:
        self.source, self._path = source, path
        self.members = _index_members(source.names)

    @cached_property
    def _names_by_id(self) -> dict[int, str]:
        from femtobarn.files import root

        is_root = isinstance(self.source, root.Source)
        stored_ids = root.read_podio_collection_ids(self._path) if is_root else {}
        return stored_ids or {compute_collection_id(name): name for name in self.members}

    def add_value_list(self, name: str) -> bool:
        """Give the numbers of a vector member the member "value"; return whether they exist."""
        if is_stored := name in self.source.names:
            self.members[name] = {"value": name}
        return is_stored

    def list_collections(self, required_members: Collection[str]) -> list[str]:
        """Return the collections that have all of `required_members`."""
        return [
            name
            for name, members in self.members.items()
            if members.keys() >= set(required_members) and not name.startswith("_")
        ]

    def find_owners(self, name: str, candidates: Sequence[str]) -> dict[int, str]:
        """Return the collections that own the objects of `name`, by id if `name` is a subset.

        `candidates` are the collections that an error for an unknown name suggests.
        """
        if name in self.members:
            return {-1: name}
        if (references := f"{name}_objIdx") in self.members:
            return self.find_targets(references, name)
        matches = difflib.get_close_matches(name, candidates, n=8, cutoff=0)
        hint = f"the file has {', '.join(matches)}" if matches else "the file has none of this kind"
        raise ValueError(f"no collection {name!r}; {hint}")

    def find_references(self, collection: str, relation: str, is_first: bool = False) -> str | None:
        """Return the list of references of a relation. Old files only number their relations."""
        names = [f"_{collection}_{relation}", *([f"{collection}#0"] if is_first else [])]
        return next((name for name in names if "index" in self.members.get(name, ())), None)

    def find_targets(self, references: str, description: str) -> dict[int, str]:
        """Return, by id, the collections to which a list of references points in any event."""
        status = self._path.stat()
        identity = (self._path, status.st_size, status.st_mtime_ns, tuple(self.source.names))
        ids = _scan_ids(_IdColumn(identity, self.members[references]["collectionID"], self.source))
        targets = {id_: self._names_by_id.get(id_, f"with the id {id_}") for id_ in ids}
        if missing := [target for target in targets.values() if target not in self.members]:
            raise ValueError(
                f"{description} refers to the collection {', '.join(missing)}, which the file does "
                "not store; write the file with the hits"
            )
        return targets

    def list_common_members(self, collections: Collection[str]) -> list[str]:
        """Return the members that each of `collections` has."""
        all_members = [self.members[name] for name in collections] or [{}]
        return [name for name in all_members[0] if all(name in item for item in all_members)]


def require_no_collections(file: InputFile, *member_sets: Collection[str]) -> None:
    """Refuse a file that lacks an engine's columns, if a collection has one of `member_sets`."""
    if matches := [
        name
        for name, members in _index_members(file.names).items()
        if any(members.keys() >= set(member_set) for member_set in member_sets)
    ]:
        raise ArgumentError(
            f"{file.path} holds collections; select some with `collections=`: {', '.join(matches)}"
        )


class Objects(NamedTuple):
    """Objects of the events of a chunk, grouped by event.

    Attributes:
        entries: The chunk's entry of each object.
        rows: For each collection, the positions of its objects in `entries`, and their rows in
            its flattened members.
    """

    entries: Array
    rows: dict[str, tuple[Array, Array]]


@dataclass(frozen=True)
class EventChunk:
    """The stored members of consecutive events."""

    catalogue: Catalogue
    chunk: Chunk

    def get_member(self, collection: str, member: str) -> Array:
        """Return a member's values in all events."""
        return self.chunk.columns[self.catalogue.members[collection][member]]

    def get_lengths(self, collection: str) -> Array:
        """Return the number of objects of `collection` in each event."""
        names = self.catalogue.members[collection].values()
        return next(lengths[0] for name in names if (lengths := self.chunk.list_lengths.get(name)))

    def gather(self, objects: Objects, get_values: Callable[[str], Array]) -> Array:
        """Return a value for each of `objects`, given `get_values(collection)` for all rows."""
        parts = {name: get_values(name) for name in objects.rows}
        if not parts:
            return np.zeros(0)
        row_shape = next(iter(parts.values())).shape[1:]
        values = np.empty((len(objects.entries), *row_shape), np.result_type(*parts.values()))
        for name, (positions, rows) in objects.rows.items():
            values[positions] = parts[name][rows]
        return values

    def gather_member(self, objects: Objects, member: str) -> Array:
        """Return a member of each of `objects`."""
        return self.gather(objects, lambda collection: self.get_member(collection, member))

    def list_objects(self, name: str, owners: Mapping[int, str]) -> Objects:
        """Return the objects of the collection `name`, whose `owners` the catalogue has found."""
        stored_name = name if name in self.catalogue.members else f"{name}_objIdx"
        lengths = self.get_lengths(stored_name)
        entries = np.repeat(np.arange(len(lengths)), lengths)
        objects = Objects(entries, {stored_name: (np.arange(len(entries)),) * 2})
        return objects if stored_name == name else self.resolve_references(objects, owners)

    def resolve_references(self, references: Objects, targets: Mapping[int, str]) -> Objects:
        """Return the objects to which `references` point, among the collections `targets`."""
        ids = self.gather_member(references, "collectionID").astype(np.uint32)
        indices = self.gather_member(references, "index").astype(np.int64)
        rows = {}
        for id_, name in targets.items():
            positions = np.flatnonzero(ids == id_)
            rows[name] = (
                positions,
                self.find_rows(name, references.entries[positions], indices[positions]),
            )
        return Objects(references.entries, rows)

    def expand_relation(
        self, objects: Objects, relation: str, references: Mapping[str, str]
    ) -> tuple[Objects, Array]:
        """Return the references of a relation of `objects`, and the index of each one's object.

        `references` names the list of references of each collection of `objects`.
        """
        begin = self.gather_member(objects, f"{relation}_begin").astype(np.int64)
        counts = self.gather_member(objects, f"{relation}_end").astype(np.int64) - begin
        if (counts < 0).any():
            raise ValueError(f"a range of the relation {relation} ends before it begins")
        parents = np.repeat(np.arange(len(counts)), counts)
        indices = np.arange(len(parents)) + (begin - np.cumsum(counts) + counts)[parents]
        entries, rows = objects.entries[parents], {}
        for collection, (parent_positions, _) in objects.rows.items():
            positions = np.flatnonzero(np.isin(parents, parent_positions))
            name = references[collection]
            rows[name] = positions, self.find_rows(name, entries[positions], indices[positions])
        return Objects(entries, rows), parents

    def find_rows(self, collection: str, entries: Array, indices: Array) -> Array:
        """Return the rows of `collection` that have `indices` within the events `entries`."""
        lengths = self.get_lengths(collection)
        if len(invalid := np.flatnonzero((indices < 0) | (indices >= lengths[entries]))):
            raise ValueError(
                f"{self.chunk.describe_row(int(entries[invalid[0]]))}: a reference has the index "
                f"{indices[invalid[0]]}, but {collection} has "
                f"{lengths[entries[invalid[0]]]} objects"
            )
        rows: Array = (np.cumsum(lengths) - lengths)[entries] + indices
        return rows


def merge_objects(parts: Sequence[Objects]) -> tuple[Objects, Array]:
    """Return all `parts`, in their order within each event, and the part of each object."""
    entries = np.concatenate([part.entries for part in parts])
    order = np.argsort(entries, kind="stable")
    new_positions = np.empty_like(order)
    new_positions[order] = np.arange(len(order))
    sizes = [len(part.entries) for part in parts]
    part_rows = defaultdict(list)
    for part, start in zip(parts, np.cumsum([0, *sizes]), strict=False):
        for name, (positions, rows) in part.rows.items():
            part_rows[name].append(np.stack([new_positions[start + positions], rows]))
    merged_rows = {name: tuple(np.concatenate(items, axis=1)) for name, items in part_rows.items()}
    return Objects(entries[order], merged_rows), np.repeat(np.arange(len(parts)), sizes)[order]


class CollectionSource:
    """A `Source` with a list of objects for each event, from one or more collections.

    The columns are the members that all collections have, `x`, `y` and `z` for the position,
    `collection` for the index among the requested collections, and `event` and `run`.
    """

    def __init__(
        self, catalogue: Catalogue, collections: Sequence[str], candidates: Sequence[str]
    ) -> None:
        """Resolve `collections`. An error for an unknown name suggests some of `candidates`."""
        self._catalogue = catalogue
        self._owners = {name: catalogue.find_owners(name, candidates) for name in collections}
        #: The collections that own the objects.
        self._collections = list(
            dict.fromkeys(name for owners in self._owners.values() for name in owners.values())
        )
        header = catalogue.members.get("EventHeader", {})
        self._header = {
            role: header[name] for role, name in _HEADER_MEMBERS.items() if name in header
        }
        self._member_by_column: dict[str, str] = {}
        self._derived_columns = ["collection"]

    def _expose_members(self, collections: Collection[str]) -> None:
        """Make the common members of `collections` readable."""
        members = self._catalogue.list_common_members(collections)
        self._member_by_column = {member: member for member in members}
        self._member_by_column |= {axis: f"position.{axis}" for axis in "xyz"}

    @property
    def names(self) -> list[str]:
        """The columns."""
        return list(dict.fromkeys([*self._member_by_column, *self._derived_columns, *self._header]))

    def iter_chunks(
        self,
        names: Sequence[str],
        file_range: FileRange,
        chunk_bytes: int,
        text_names: Collection[str],
    ) -> Iterator[Chunk]:
        """Yield the columns. All are lists, except `event` and `run`."""
        list_names = [name for name in names if name not in self._header]
        stored_names = [self._header[name] for name in names if name in self._header]
        if list_names:
            members = self._catalogue.members
            for name in self._owners.keys() - members.keys():
                stored_names += members[f"{name}_objIdx"].values()
            stored_names += [next(iter(members[name].values())) for name in self._collections]
            stored_names += self._list_stored_names(list_names)
        for chunk in self._catalogue.source.iter_chunks(
            sorted(set(stored_names)), file_range, chunk_bytes, ()
        ):
            columns = {
                name: self._read_header(chunk, name) for name in names if name in self._header
            }
            list_lengths = {}
            if list_names:
                events = EventChunk(self._catalogue, chunk)
                parts = [events.list_objects(*item) for item in self._owners.items()]
                entries, table = self._make_columns(events, *merge_objects(parts), list_names)
                lengths = np.bincount(entries, minlength=chunk.count_entries(stored_names[0]))
                columns |= table
                list_lengths = dict.fromkeys(table, (lengths,))
            yield replace(chunk, columns=columns, list_lengths=list_lengths)

    def _read_header(self, chunk: Chunk, role: str) -> Array:
        """Return each entry's event or run. Without a header, an event has its entry's number."""
        name = self._header[role]
        values = chunk.columns[name].astype(np.int64)
        if not (list_lengths := chunk.list_lengths.get(name)):
            return values
        lengths = list_lengths[0]
        numbers = chunk.get_row_numbers(np.arange(len(lengths))) * (role == "event")
        numbers[lengths > 0] = values[(np.cumsum(lengths) - lengths)[lengths > 0]]
        return numbers

    def _list_stored_names(self, names: Sequence[str]) -> list[str]:
        """Return the stored columns from which the columns `names` are made."""
        members = [self._member_by_column[name] for name in names if name in self._member_by_column]
        return [
            self._catalogue.members[collection][member]
            for collection in self._collections
            for member in members
        ]

    def _make_columns(
        self, events: EventChunk, objects: Objects, part_indices: Array, names: Sequence[str]
    ) -> tuple[Array, dict[str, Array]]:
        """Return the entry of each row, and the columns `names`."""
        return objects.entries, {
            name: part_indices
            if name == "collection"
            else events.gather_member(objects, self._member_by_column[name])
            for name in names
        }


class CalorimeterSource(CollectionSource):
    """Calorimeter hits or clusters of either data model. `id` is the `cellID`."""

    REQUIRED_MEMBERS = ("energy", "position.x", "position.y", "position.z")

    def __init__(
        self, source: Source, path: Path, collections: Sequence[str], units_per_gev: float = 1.0
    ) -> None:
        catalogue = Catalogue(source, path)
        candidates = catalogue.list_collections(self.REQUIRED_MEMBERS)
        super().__init__(catalogue, collections, candidates)
        if invalid_names := [name for name in self._collections if name not in candidates]:
            raise ValueError(
                f"the collection {invalid_names[0]} has no energy and position; the file has "
                + (", ".join(candidates) or "no calorimeter hits")
            )
        self._units_per_gev = units_per_gev
        self._expose_members(self._collections)
        self._member_by_column["energy"] = "energy"
        if "cellID" in self._member_by_column or not self._collections:
            self._member_by_column["id"] = "cellID"

    def _make_columns(
        self, events: EventChunk, objects: Objects, part_indices: Array, names: Sequence[str]
    ) -> tuple[Array, dict[str, Array]]:
        entries, table = super()._make_columns(events, objects, part_indices, names)
        for name in table.keys() & {"energy", "energyError"}:
            table[name] *= self._units_per_gev
        return entries, table
