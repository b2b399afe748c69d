"""Splits files, Dask collections and futures into the partitions of a distributed likelihood."""

from collections.abc import Mapping
from typing import Any

from femtobarn._dask import import_distributed
from femtobarn._native import ArgumentError
from femtobarn.stats.data import Files, find_columns


def _align_partitions(collections: Mapping[Any, Any]) -> list[dict[Any, Any]]:
    """Return the matching partitions of Dask collections, as delayed values under the same keys."""
    arrays = [value for value in collections.values() if hasattr(value, "rechunk")]
    delayed = {}
    for key, value in collections.items():
        name = "the weights" if key is None else f"column '{key}'"
        if not hasattr(value, "to_delayed"):
            raise ArgumentError(f"with a client, {name} must be a Dask collection")
        if hasattr(value, "rechunk"):
            if value.ndim != 1:
                raise ArgumentError(f"{name} has shape {value.shape}; it must have shape (n)")
            if value.shape[0] == arrays[0].shape[0]:  # false for an unknown length, which is NaN
                value = value.rechunk(arrays[0].chunks)
        delayed[key] = list(value.to_delayed())
    if len(counts := {len(partitions) for partitions in delayed.values()}) > 1:
        raise ArgumentError(f"the columns have {min(counts)} and {max(counts)} partitions")
    return [dict(zip(delayed, row, strict=True)) for row in zip(*delayed.values(), strict=True)]


def split_into_partitions(data: Any, names: list[str], weights: Any) -> list[tuple[str, Any, Any]]:
    """Return a description for error messages, the data and the weights of each partition."""
    from dask.delayed import Delayed

    has_no_weight_array = weights is None or isinstance(weights, str)
    is_future_list = isinstance(data, list | tuple) and all(
        isinstance(partition, Delayed | import_distributed().Future) for partition in data
    )
    if isinstance(data, Files) or is_future_list:
        if not has_no_weight_array:
            raise ArgumentError("with files or futures, give weights as the name of their column")
        if is_future_list:
            return [(f"part {k}", partition, weights) for k, partition in enumerate(data)]
        return [
            (", ".join(partition.paths), partition, weights) for partition in data._split_files()
        ]
    if not (isinstance(data, Mapping) or hasattr(data, "to_delayed")):
        raise ArgumentError(
            "with a client, the data must be stats.Files, a Dask data frame, Dask arrays by name, "
            "or a list of futures of tables"
        )
    required_names = list(dict.fromkeys([*names, weights] if isinstance(weights, str) else names))
    table = find_columns(data, required_names)
    if missing := [name for name in required_names if name not in table]:
        raise ArgumentError(f"the data have no column '{missing[0]}'")
    if hasattr(data, "columns"):  # so that a partition is read once, not once for each column
        table = {"": data[required_names]}
    aligned = _align_partitions(table if has_no_weight_array else {**table, None: weights})
    partition_weights = [partition.pop(None, weights) for partition in aligned]
    return [
        (f"partition {k}", partition.get("", partition), weight_column)
        for k, (partition, weight_column) in enumerate(zip(aligned, partition_weights, strict=True))
    ]
