"""The events of one likelihood, held in partitions by Dask workers.

Each partition is the result of a task, so the scheduler recomputes a lost one. Each evaluation of
the likelihood submits one more task for each partition.
"""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from femtobarn._arrays import to_numpy
from femtobarn._dask import (
    find_modules,
    import_distributed,
    list_worker_slots,
    make_task_keys,
    require_modules,
    run_task,
    serialize_task,
)
from femtobarn._native import ArgumentError, Error
from femtobarn._native import stats as _native
from femtobarn.stats.data import UnknownLabels, format_category_names
from femtobarn.stats.options import LikelihoodOptions
from femtobarn.stats.partitions import split_into_partitions
from femtobarn.stats.shape import Shape
from femtobarn.stats.tasks import gather_results

if TYPE_CHECKING:
    from femtobarn.stats.likelihood import Likelihood

_Result = TypeVar("_Result")

_Request: TypeAlias = tuple[int, Sequence[float], int]
"""The fields of the C++ `EvaluationRequest`."""

_PartitionFactory: TypeAlias = Callable[
    [Shape, Any, Any, LikelihoodOptions], tuple["Likelihood", list[Any]]
]


class _PartitionSummary(NamedTuple):
    """The counts of a partition's rows, including the excluded ones, and its device."""

    events: int
    excluded: int
    excluded_by_category: int
    category_counts: list[tuple[list[float], int]]
    unknown_labels: UnknownLabels
    device: str


class _Partition(NamedTuple):
    """The state that a worker holds."""

    likelihood: "Likelihood"
    checksum: int  # independent of the event order; detects a recomputation with other events
    summary: _PartitionSummary


def _load_partition(
    factory: _PartitionFactory,
    model: Shape,
    options: LikelihoodOptions,
    name: str,
    data: Any,
    weights: Any,
) -> _Partition:
    try:
        likelihood, columns = factory(model, data, weights, options)
    except ArgumentError as error:
        raise ArgumentError(f"{name}: {error}") from error
    arrays = (to_numpy(column) for column in columns if column is not None)
    bit_sums = (int(array.view(f"u{array.itemsize}").sum(dtype=np.uint64)) for array in arrays)
    summary = _PartitionSummary(
        likelihood.events,
        likelihood.excluded,
        likelihood.excluded_by_category,
        likelihood._handle.category_counts,
        likelihood._unknown_labels,
        likelihood.device,
    )
    return _Partition(likelihood, hash(tuple(bit_sums)), summary)


def _apply_to_likelihood(
    function: Callable[["Likelihood"], _Result], partition: _Partition
) -> tuple[int, _Result]:
    return partition.checksum, function(partition.likelihood)


def _get_summary(partition: _Partition) -> tuple[int, _PartitionSummary]:
    return partition.checksum, partition.summary


def _evaluate_partition(request: _Request, likelihood: "Likelihood") -> NDArray[np.float64]:
    return _native.evaluate_partition(likelihood._handle, request)


class DistributedEvents:
    """The partitions of one likelihood. The workers keep them as long as this object lives.

    Args:
        client: the Dask client.
        factory: takes the model, a partition's data and weights, and the options; returns the
            partition's likelihood and the columns that it has read.
        model: the PDF.
        data: files, a Dask collection or futures; see `split_into_partitions`.
        weights: None, a column name or a Dask collection.
        options: those of the whole likelihood.
    """

    def __init__(
        self,
        client: Any,
        factory: _PartitionFactory,
        model: Shape,
        data: Any,
        weights: Any,
        options: LikelihoodOptions,
    ) -> None:
        list_worker_slots(client)  # raises unless `client` is a connected Dask client
        import dask

        self._client, self._model, self._options = client, model, options
        self._is_weighted = weights is not None
        inputs = split_into_partitions(data, model._column_names, weights)
        if not inputs:
            raise ArgumentError("there are no events: the list of parts is empty")
        self._names = [name for name, _, _ in inputs]
        require_modules(client, find_modules(inputs))  # Dask itself unpickles the user's graph
        payload = serialize_task(_load_partition, factory, model, options)
        load = dask.delayed(functools.partial(run_task, payload), name="load")
        keyed_inputs = zip(make_task_keys("part", len(inputs)), inputs, strict=True)
        self._futures = client.compute(
            [load(*arguments, dask_key_name=key) for key, arguments in keyed_inputs]
        )
        self._checksums: list[int] = []

    def map_likelihoods(
        self, function: Callable[["Likelihood"], _Result], key_prefix: str = "visit"
    ) -> list[_Result]:
        """Return function(likelihood) for each partition, in order."""
        return self._run_on_partitions(
            functools.partial(_apply_to_likelihood, function), key_prefix
        )

    def _run_on_partitions(
        self, function: Callable[[_Partition], tuple[int, _Result]], key_prefix: str
    ) -> list[_Result]:
        """Run `function`, which returns a checksum and a result, and verify the checksums."""
        if self._client.status != "running":
            raise ConnectionError("the events are on workers, and their client is not connected")
        task = functools.partial(run_task, serialize_task(function))
        cancelled_error = import_distributed().client.FutureCancelledError
        try:
            futures = self._client.map(
                task, self._futures, key=make_task_keys(key_prefix, len(self._futures))
            )
            checksums, results = zip(*gather_results(self._client, futures), strict=True)
        except cancelled_error as error:
            raise Error(
                "a part of the events is lost and cannot be recomputed: it was scattered to a "
                "worker that has exited, or its task was cancelled"
            ) from error
        self._checksums = self._checksums or list(checksums)
        for name, expected, actual in zip(self._names, self._checksums, checksums, strict=True):
            if actual != expected:
                raise Error(f"{name} was read again after a worker's loss, and holds other events")
        return list(results)

    def _evaluate_all(self, request: _Request) -> list[list[float]]:
        evaluate = functools.partial(_evaluate_partition, request)
        return [sums.tolist() for sums in self.map_likelihoods(evaluate, "pass")]

    def make_native_likelihood(self) -> _native.Likelihood:
        """Wait for the partitions to load, and return the native likelihood that sums them."""
        summaries = self._run_on_partitions(_get_summary, "visit")
        events, by_range, by_category, category_counts, _, devices = zip(*summaries, strict=True)
        device_description = (
            f"{', '.join(sorted(set(devices)))} in {len(events)} part{'s' * (len(events) > 1)}"
        )
        categories = self._model._categories
        unknown_labels = {
            column: {label for summary in summaries for label in summary.unknown_labels[column]}
            for column in categories
        }
        options = self._options._replace(device="cpu").to_native(
            excluded=(sum(by_range), sum(by_category)),
            category_names=format_category_names(categories, unknown_labels),
        )
        return _native.make_distributed_likelihood(
            self._model._handle,
            self._evaluate_all,
            events,
            self._is_weighted,
            device_description,
            category_counts,
            options,
        )
