"""One fit over events that workers hold, against the same fit on one machine."""

import gc
import pickle
import sys
import time
import types

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import femtobarn
from femtobarn import ArgumentError, files, plots, stats

M = stats.Observable("M", 60, 120)
MASS, SIGMA = stats.Parameter("mass", 90, 85, 97), stats.Parameter("sigma", 2, 0.3, 9)
SLOPE, EXTERNAL = stats.Parameter("slope", -0.03), stats.Parameter("outside", 0)
YIELDS = [stats.Parameter(name, 10_000, 0) for name in ("ns", "nb")]
MODEL = stats.Sum([stats.Gaussian(M, MASS, SIGMA), stats.Exponential(M, SLOPE)], yields=YIELDS)
CONSTRAINTS = [stats.Constraint([SIGMA, EXTERNAL], [2.4, 1], covariance=[[4e-4, 0.01], [0.01, 1]])]
TRUTH = {"mass": 91.2, "sigma": 2.5}


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(1)
    table = MODEL.generate(30_000, TRUTH, seed=0) | {"w": rng.normal(1, 0.8, 30_000)}
    table["M"][::100] = 130
    return table | {"charge": rng.choice([-1, 1], 30_000, p=[0.8, 0.2])}


@pytest.fixture
def paths(events, tmp_path):
    """Files of unequal sizes, in MeV. The second has no event in range."""
    offsets = [0, 9000, 9001, 14_000, 21_000, 30_000]
    suffixes = ["parquet", "csv", "root", "npz", "parquet"]
    file_paths = [tmp_path / f"run{k}.{suffix}" for k, suffix in enumerate(suffixes)]
    for k, path in enumerate(file_paths):
        rows = {name: column[offsets[k] : offsets[k + 1]] for name, column in events.items()}
        files.write(path, {"mev": 1024 * rows.pop("M"), **rows})
    return file_paths


def make_files(paths, **options):
    return stats.Files(paths, columns={"M": "mev / 1024"}, **options)


def assert_results_close(actual, expected):
    assert actual.valid
    assert (actual.events, actual.excluded) == (expected.events, expected.excluded)
    assert actual.nll == pytest.approx(expected.nll, abs=1e-7, rel=1e-13)
    for name, error in expected.errors.items():
        assert actual.values[name] == pytest.approx(expected.values[name], abs=1e-6 * error, rel=0)
        assert actual.errors[name] == pytest.approx(error, rel=1e-5)
    assert actual.correlation == pytest.approx(expected.correlation, abs=1e-5)


def assert_results_identical(a, b):
    np.testing.assert_equal([a.values, a.covariance, a.nll], [b.values, b.covariance, b.nll])


@pytest.mark.parametrize("weights", [None, "w"])
def test_distributed_fit_of_files_matches_local_fit(client, events, paths, weights):
    selected = {name: column[events["charge"] < 0] for name, column in events.items()}
    options = {"weights": weights, "constraints": CONSTRAINTS, "device": "cpu"}
    expected = stats.fit(MODEL, selected, **options)
    data = make_files(paths, cut="charge < 0")
    assert_results_identical(stats.fit(MODEL, data, **options), expected)
    actual = stats.fit(MODEL, data, **options, client=client)
    assert_results_close(actual, expected)
    assert actual.weighted == bool(weights)
    assert actual.device.endswith(" in 5 parts")
    assert actual.minos("ns") == pytest.approx(expected.minos("ns"), rel=1e-6)
    assert actual.scan("outside", [0, 9]) == pytest.approx(
        expected.scan("outside", [0, 9]), abs=1e-6
    )
    start = expected.likelihood.start
    assert actual.likelihood(start) == pytest.approx(expected.likelihood(start), rel=1e-13)
    assert actual.likelihood.grad(start) == pytest.approx(expected.likelihood.grad(start), rel=1e-9)
    plotted_lines = [plots.fit(result).axes[0].lines for result in (actual, expected)]
    for a, b in zip(*plotted_lines, strict=True):
        assert a.get_xydata() == pytest.approx(b.get_xydata())
    options = {"ranges": {"M": (85, 95)}, "bins": 4, "band": True}
    remote, local = (stats.project(result, **options) for result in (actual, expected))
    assert remote.counts == pytest.approx(local.counts)
    assert remote.curve_errors == pytest.approx(local.curve_errors, rel=1e-3)


@pytest.mark.parametrize("weights", [None, "w"])
def test_sum_with_distributed_part_matches_local_sum(client, events, paths, weights):
    width = stats.Parameter("width", 3, 0.3, 9)
    control_model = stats.Gaussian(M, MASS + stats.Parameter("shift", 0.1), width + 0.2 * SIGMA)
    masses = {"M": np.random.default_rng(2).normal(91, 3, 2000)}
    control_weights = np.random.default_rng(3).uniform(0.5, 1.5, 2000)
    for control_options in ({}, {"weights": control_weights}):
        control = stats.Likelihood(control_model, masses, **control_options)
        options = {"weights": weights, "constraints": CONSTRAINTS, "device": "cpu"}
        remote = stats.Likelihood(MODEL, make_files(paths), **options, client=client)
        actual = stats.fit(control + remote)
        expected = stats.fit(stats.Likelihood(MODEL, events, **options) + control)
        assert_results_close(actual, expected)
    assert pickle.loads(pickle.dumps(actual)).values == actual.values
    with pytest.raises(ArgumentError, match="only one distributed"):
        stats.fit(remote + remote)


def test_results_are_identical_for_any_worker_count(client, one_worker, paths, device, monkeypatch):
    monkeypatch.chdir(paths[0].parent)  # which differs from the workers' working directory
    data = make_files("run*", per_part=2)
    one_worker_result, two_worker_result = (
        stats.fit(MODEL, data, device=device, client=c) for c in (one_worker, client)
    )
    assert_results_identical(one_worker_result, two_worker_result)
    assert one_worker_result.device == f"{device} in 3 parts"
    assert_results_close(one_worker_result, stats.fit(MODEL, data, device=device))


def test_gpu_partitions_stay_on_gpu(client, events, gpu):
    def copy_to_gpu(rows):
        return {name: femtobarn.to_device(events[name][rows], gpu) for name in ("M", "w")}

    tables = [client.submit(copy_to_gpu, rows) for rows in (slice(9000), slice(9000, None))]
    actual = stats.fit(MODEL, tables, weights="w", client=client)
    assert actual.device == f"{gpu} in 2 parts"
    assert_results_close(actual, stats.fit(MODEL, events, weights="w", device="cpu"))


def test_dask_collections_and_futures_match_local_fit(client, events):
    expected = stats.fit(MODEL, events, weights="w")
    frame = dd.from_pandas(pd.DataFrame(events), 3)
    arrays = {"M": da.from_array(events["M"], 11_000), "w": da.from_array(events["w"], 7000)}
    table = pa.table(events)
    futures = [client.submit(table.slice, first, 15_000) for first in (0, 15_000)]
    cases = [(frame, "w"), (frame, frame["w"]), (arrays, arrays["w"]), (futures, "w")]
    for data, weights in cases:
        assert_results_close(stats.fit(MODEL, data, weights=weights, client=client), expected)


def test_large_partitions_with_categories_and_convolution_match_local_fit(client):
    """Each partition lacks a category, and is large enough to be fitted on a subsample first."""
    peak = stats.Convolution(stats.BreitWigner(M, MASS, 2.5), stats.Gaussian(M, 0, SIGMA))
    model = stats.Simultaneous("region", {"a": MODEL, "b": peak})
    data = {
        "M": np.r_[
            MODEL.generate(2_000_000, TRUTH, seed=0)["M"], peak.generate(5000, TRUTH, seed=0)["M"]
        ],
        "region": np.repeat(["a", "b"], [2_000_000, 5000]),
    }
    partitions = [{name: column[rows] for name, column in data.items()}
             for rows in (slice(2_000_000), slice(2_000_000, None))]  # fmt: skip
    ranges = {"M": [(60, 70), (72, 120)]}
    actual = stats.fit(model, client.scatter(partitions), ranges=ranges, client=client)
    assert_results_close(actual, stats.fit(model, data, ranges=ranges))


def test_partitions_can_be_moved_and_are_freed_with_result(client, paths):
    def list_held_keys():
        return [key for key in client.who_has() if key[0].startswith("femtobarn-")]

    def list_other_workers(future):
        return list(set(client.nthreads()) - set(client.who_has([future])[future.key])) or None

    client.wait_for_workers(2, timeout=60)
    result = stats.fit(MODEL, make_files(paths), weights="w", client=client)
    value = result.likelihood(result.values)
    futures = result.likelihood._partitions._futures
    assert (
        sum(client.nbytes([f.key for f in futures], summary=False).values()) >= 16 * result.events
    )
    moved = [
        client.submit(lambda partition: partition, f, workers=list_other_workers(f))
        for f in futures
    ]
    result.likelihood._partitions._futures = moved
    assert result.likelihood(result.values) == value

    assert pickle.loads(pickle.dumps(result)).likelihood is None
    with pytest.raises(ArgumentError, match="cannot be pickled"):
        pickle.dumps(result.likelihood)
    with pytest.raises(ArgumentError, match="no goodness of fit"):
        result.goodness_of_fit()
    del result, futures, moved
    gc.collect()
    deadline = time.monotonic() + 30
    while list_held_keys() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert list_held_keys() == []


def test_partitions_of_killed_worker_are_recomputed(client, kill_a_worker, paths):
    likelihood = stats.Likelihood(
        MODEL, make_files(paths), weights="w", device="cpu", client=client
    )
    expected = stats.fit(likelihood)
    kill_a_worker(after=3)
    assert_results_identical(stats.fit(likelihood), expected)


def test_unrecoverable_partition_raises(client, events, paths):
    changed = stats.Likelihood(MODEL, make_files(paths), client=client)
    files.write(paths[0], {"mev": 1024 * events["M"][9000:18_000]}, force=True)
    first = changed._partitions._futures[0]
    holders = client.who_has([first])[first.key]
    scattered = stats.Likelihood(MODEL, client.scatter([events], holders), client=client)
    client.restart_workers(holders)
    with pytest.raises(femtobarn.Error, match=r"run0.parquet was read again .* other events"):
        stats.fit(changed)
    with pytest.raises(femtobarn.Error, match="cannot be recomputed"):
        stats.fit(scattered)


def test_profile_raises_after_client_is_closed(client, paths):
    with distributed.Client(client.cluster, set_as_default=False) as temporary_client:
        result = stats.fit(MODEL, make_files(paths), client=temporary_client)
    assert "Valid fit" in repr(result)
    with pytest.raises(ConnectionError, match="client is not connected"):
        result.minos("mass")


def test_errors_name_their_file(client, events, paths):
    files.write(paths[3], {"mev": [9e4, np.nan]}, force=True)
    with pytest.raises(ArgumentError, match=r"run3\.npz: 'M' is NaN at index 1"):
        stats.fit(MODEL, make_files(paths), client=client)
    paths[4].write_bytes(paths[4].read_bytes()[:-100])
    with pytest.raises(ValueError, match=r"run4\.parquet"):
        stats.fit(MODEL, make_files([paths[0], paths[4]]), client=client)
    with pytest.raises(ArgumentError, match="no events in range: none of the 1 has"):
        stats.fit(MODEL.components[0], make_files(paths[1]), client=client)


def test_unsupported_distributed_data_raise(client, events):
    array = da.from_array(events["M"], 10_000)
    for data, weights, message in [
        (events, None, "column 'M' must be a Dask collection"),
        (pd.DataFrame(events), None, "must be stats.Files"),
        ({"m": array}, None, "no column 'M'"),
        ({"M": array}, events["w"], "the weights must be a Dask collection"),
        ({"M": array}, array[:15_000], "2 and 3 partitions"),
        (stats.Files("x.csv"), events["w"], "name of their column"),
        ([], None, "no events"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            stats.fit(MODEL, data, weights=weights, client=client)
    with pytest.raises(ArgumentError, match="client is a str"):
        stats.fit(MODEL, {"M": array}, client="localhost")


def test_module_missing_on_worker_raises_import_error(client, paths, monkeypatch):
    module = types.ModuleType("client_only")
    exec("def get_value(*arguments): return 1", module.__dict__)
    monkeypatch.setitem(sys.modules, module.__name__, module)
    message = "Dask worker cannot import.*client_only"
    with pytest.raises(ImportError, match=message):
        stats.fit(MODEL, [dask.delayed(module.get_value)()], client=client)
    likelihood = stats.Likelihood(MODEL, make_files(paths), device="cpu", client=client)
    with pytest.raises(ImportError, match=message):
        likelihood._partitions.map_likelihoods(module.get_value)
    assert len(client.nthreads()) == 2
