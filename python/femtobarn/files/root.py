"""ROOT files, with a TTree or an RNTuple, through uproot."""

import itertools
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import awkward as ak
import uproot

from femtobarn.files.source import Chunk, FileRange, make_row_numbering
from femtobarn.files.tables import Array, Table

_TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
# The tree and the two branches that list the collections, in successive versions of podio.
_PODIO_ID_TABLES = (
    (
        "podio_metadata",
        "events___CollectionTypeInfo.collectionID",
        "events___CollectionTypeInfo.name",
    ),
    ("podio_metadata", "events___idTable/m_collectionIDs", "events___idTable/m_names"),
    ("metadata", "CollectionIDs/m_collectionIDs", "CollectionIDs/m_names"),
)


class Source:
    """Reads the tree named `tree` of a ROOT file, or its only tree if that is None."""

    def __init__(self, path: Path, tree: str | None = None) -> None:
        self._path = path
        self._tree_name = tree and tree.strip("/")
        with self._open_tree() as tree_object:
            self._columns = _list_columns(tree_object)
        self.names = list(self._columns)

    def iter_chunks(
        self,
        names: Sequence[str],
        file_range: FileRange,
        chunk_bytes: int,
        text_names: Collection[str],
    ) -> Iterator[Chunk]:
        """Yield the branches. A leaf of a leaf list is named `branch/leaf`."""
        with self._open_tree() as tree:
            branches = {key: tree[key] for key, _ in map(self._columns.__getitem__, names)}
            entry_count = _count_entries(tree, branches)
            for start, stop in _plan_entry_ranges(tree, list(branches), file_range, chunk_bytes):
                arrays = {
                    key: branch.array(entry_start=start, entry_stop=stop)
                    for key, branch in branches.items()
                }
                columns, list_lengths = {}, {}
                for name in names:
                    key, leaf = self._columns[name]
                    array = arrays[key] if leaf is None else arrays[key][leaf]
                    columns[name], list_lengths[name] = _flatten_lists(array, name)
                progress = stop / max(1, entry_count)
                yield Chunk(
                    columns, progress, make_row_numbering(start), "entry", list_lengths=list_lengths
                )

    @contextmanager
    def _open_tree(self) -> Iterator[Any]:
        # Pass a stream, so that uproot does not interpret the path as a URL or `file:object`.
        with self._path.open("rb") as stream, uproot.open(stream, array_cache=None) as file:
            has_cycle = ";" in (self._tree_name or "")
            tree_names = file.keys(filter_classname=_TREE_CLASSES, cycle=has_cycle)
            if self._tree_name is None and len(tree_names) == 1:
                yield file[tree_names[0]]
            elif self._tree_name is None and _is_podio_file(tree_names):
                yield file["events"]
            elif self._tree_name in tree_names:
                yield file[self._tree_name]
            else:
                message = "name a tree, as in file.root:tree"
                if self._tree_name is not None:
                    message = f"no tree {self._tree_name!r}"
                raise ValueError(f"{message}; the file has {', '.join(tree_names) or 'none'}")


def _is_podio_file(tree_names: Sequence[str]) -> bool:
    """Return whether these are the trees of podio, the storage layer of EDM4hep and EDM4eic."""
    return "events" in tree_names and not {"podio_metadata", "metadata"}.isdisjoint(tree_names)


def read_podio_collection_ids(path: Path) -> dict[int, str]:
    """Return the name of each collection id of the events; empty if the file has no such table."""
    with path.open("rb") as stream, uproot.open(stream, array_cache=None) as file:
        for tree_name, id_key, name_key in _PODIO_ID_TABLES:
            with suppress(KeyError):
                tree = file[tree_name]
                ids, names = (tree[key].array()[0].tolist() for key in (id_key, name_key))
                return {id_ % 2**32: name for id_, name in zip(ids, names, strict=True)}
    return {}


def _list_columns(tree: Any) -> dict[str, tuple[str, str | None]]:
    """Map each column's name to its branch and, in a leaf list, its leaf.

    A split object is not a column itself; each of its members is one.
    """
    if not isinstance(tree, uproot.TTree):
        keys = tree.keys()
        parents = {key.rpartition(".")[0] for key in keys}
        return {key: (key, None) for key in keys if key not in parents}
    columns: dict[str, tuple[str, str | None]] = {}
    for key, branch in tree.iteritems():
        if len(leaves := branch.member("fLeaves")) > 1:
            leaf_names = (leaf.member("fName") for leaf in leaves)
            columns |= {f"{key}/{leaf}": (key, leaf) for leaf in leaf_names}
        elif not branch.branches:
            columns[key] = (key, None)
    return columns


def _count_entries(tree: Any, branches: Mapping[str, Any]) -> int:
    """Return the number of entries in the branches. Refuse branches of unequal length."""
    if not isinstance(tree, uproot.TTree):
        return int(tree.num_entries)
    counts = {key: int(branch.num_entries) for key, branch in branches.items()}
    shortest, longest = min(counts, key=counts.__getitem__), max(counts, key=counts.__getitem__)
    if counts[shortest] != counts[longest]:
        raise ValueError(
            f"branch {longest!r} has {counts[longest]:,} entries, but {shortest!r} has "
            f"{counts[shortest]:,}"
        )
    return counts[longest]


def _flatten_lists(array: Any, name: str) -> tuple[Array, tuple[Array, ...]]:
    """Return an Awkward array's values, and the lengths of its lists at each level."""
    if array.fields:
        raise ValueError(f"column {name!r} holds objects; read a member: {', '.join(array.fields)}")
    lengths = []
    while isinstance(array.type.content, ak.types.ListType) and array.ndim > 1:
        lengths.append(ak.to_numpy(ak.num(array)))
        array = ak.flatten(array)
    return ak.to_numpy(array, allow_missing=False), tuple(lengths)


def _plan_entry_ranges(
    tree: Any, names: Sequence[str], file_range: FileRange, chunk_bytes: int
) -> list[tuple[int, int]]:
    """Return each chunk's (start, stop) entries, aligned to baskets or RNTuple clusters."""
    if isinstance(tree, uproot.TTree):
        entry_offsets = min((tree[name].entry_offsets for name in names), key=len)
        total_bytes = sum(tree[name].uncompressed_bytes for name in names)
        min_entries = chunk_bytes * entry_offsets[-1] // max(1, total_bytes)
    else:
        entry_offsets = [
            *(cluster.num_first_entry for cluster in tree.cluster_summaries),
            tree.num_entries,
        ]
        min_entries = 1
    basket_indices = file_range.select_indices(len(entry_offsets) - 1)
    boundaries = [int(entry_offsets[basket_indices.start])]
    for index in basket_indices:
        if entry_offsets[index + 1] - boundaries[-1] >= min_entries or index == basket_indices[-1]:
            boundaries.append(int(entry_offsets[index + 1]))
    return list(itertools.pairwise(boundaries)) or [(boundaries[0], boundaries[0])]


class Sink:
    """Writes the TTree "table", and the metadata as JSON in the string "femtobarn"."""

    def __init__(self, path: Path, metadata: Mapping[str, Any]) -> None:
        self._stream = path.open("w+b")
        self._file = uproot.recreate(self._stream, compression=uproot.ZSTD(1))
        self._file["femtobarn"] = json.dumps(metadata)
        self._tree: Any = None

    def append(self, table: Table) -> None:
        """Write `table` as one basket of each branch."""
        columns = {
            name: ak.from_numpy(values) if values.dtype.kind == "U" else values
            for name, values in table.items()
        }
        if self._tree is None:
            self._tree = self._file.mktree("table", columns)
        else:
            self._tree.extend(columns)

    def finish(self) -> None:
        """Write the directory and close the file."""
        self._file.close()

    def close(self) -> None:
        """Release the file handle."""
        self._stream.close()
