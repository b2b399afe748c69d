"""The toys of hypothesis tests, fitted in this process or by Dask workers."""

import functools
from typing import Any

from femtobarn._dask import submit_job, submit_tasks
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import require_str
from femtobarn.stats.likelihood import Likelihood
from femtobarn.stats.tasks import count_shards, gather_results, select_shard


def _fit_shard(
    likelihood: Likelihood, generator: Likelihood, device: str, request: Any, toy_indices: range
) -> Any:
    runner = _native.ToyRunner.make_local(likelihood._handle, generator._handle, device)
    return runner.run(request, toy_indices.start, len(toy_indices))


def make_toy_runner(
    likelihood: Likelihood, device: str, client: Any, generator: Likelihood | None = None
) -> _native.ToyRunner:
    """Return the object through which a native search has its toys fitted.

    With a Dask `client`, each worker receives the likelihood once, and then a part of each request.
    `generator` draws the toys, and is `likelihood` by default.
    """
    generator = likelihood if generator is None else generator
    device = require_str(device, "device")
    if client is None:
        return _native.ToyRunner.make_local(likelihood._handle, generator._handle, device)
    job = submit_job(client, functools.partial(_fit_shard, likelihood, generator, device))

    def map_request(request: Any, first_toy: int, n_toys: int) -> list[Any]:
        toy_indices, shard_count = (
            range(first_toy, first_toy + n_toys),
            count_shards(client, n_toys),
        )
        shards = [(request, select_shard(toy_indices, k, shard_count)) for k in range(shard_count)]
        return gather_results(client, submit_tasks(client, "toys", job, shards))

    return _native.ToyRunner.make_distributed(map_request)
