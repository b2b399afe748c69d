"""Toys, scans and contours on Dask workers are bit-identical to local ones."""

import dataclasses

import numpy as np
import pytest

from femtobarn import ArgumentError, stats
from femtobarn.stats.toy_runner import make_toy_runner

T, ERROR = stats.Observable("t", -1, 8), stats.Observable("error", 0.05, 0.5)
TAU, SCALE = stats.Parameter("tau", 1.5, 0.1, 9), stats.Parameter("scale", 1, 0.2, 5)
MODEL = stats.Sum(
    [stats.Decay(T, TAU, [SCALE * ERROR]), stats.Gaussian(T, 0, 2 * ERROR)],
    yields=[stats.Parameter("ns", 700, 0), stats.Parameter("nb", 300, 0)],
)
CONDITIONS = {"error": np.random.default_rng(1).uniform(0.05, 0.5, 777)}
OPTIONS = {"conditions": CONDITIONS, "constraints": [stats.Constraint(SCALE, 1, 0.1)], "seed": 5}


def assert_studies_equal(a, b):
    np.testing.assert_equal(dataclasses.asdict(a), dataclasses.asdict(b))


def test_distributed_toys_match_local_toys(client, one_worker, device):
    for n_toys in (0, 3, 100):
        options = {"n_toys": n_toys, "first_toy": 20, "device": device, **OPTIONS}
        expected = stats.toys(MODEL, {"tau": 1.4}, **options)
        assert expected.valid.sum() == n_toys
        for workers in (one_worker, client):
            assert_studies_equal(
                stats.toys(MODEL, {"tau": 1.4}, **options, client=workers), expected
            )


def test_distributed_scans_and_contours_match_local_ones(client, one_worker, device):
    data = MODEL.generate(conditions=CONDITIONS, seed=0)
    result = stats.fit(MODEL, data, weights=1 + data["error"], device=device)
    points = np.random.default_rng(1).uniform(0.3, 5, 21)
    expected_scan, expected_contour = (
        result.scan("tau", points),
        result.contour("tau", "nb", points=19),
    )
    for workers in (one_worker, client):
        assert result.scan("tau", points, client=workers).tolist() == expected_scan.tolist()
        assert (
            result.contour("tau", "nb", points=19, client=workers).tolist()
            == expected_contour.tolist()
        )
    assert result.scan("tau", [], client=client).shape == (0,)


def test_toys_of_killed_worker_are_recomputed(client, kill_a_worker):
    options = {"n_toys": 300, "device": "cpu", **OPTIONS}
    kill_a_worker(after=3)
    assert_studies_equal(stats.toys(MODEL, **options, client=client), stats.toys(MODEL, **options))


def test_scan_points_of_killed_worker_are_recomputed(client, kill_a_worker):
    result = stats.fit(MODEL, MODEL.generate(20_000, conditions=CONDITIONS, seed=0), device="cpu")
    points = np.linspace(1.4, 1.6, 32)
    kill_a_worker(after=3)
    assert result.scan("tau", points, client=client).tolist() == result.scan("tau", points).tolist()


def test_worker_exceptions_propagate_unchanged(client):
    result = stats.fit(MODEL, MODEL.generate(conditions=CONDITIONS, seed=0))
    with pytest.raises(ArgumentError, match="outside the limits of 'tau'"):
        result.scan("tau", [1, 2, 10], client=client)
    with pytest.raises(ArgumentError, match="the contour has 2 points"):
        result.contour("tau", "nb", points=2, client=client)
    with pytest.raises(ArgumentError, match="no parameter 'tua'"):
        stats.toys(MODEL, {"tua": 1}, **OPTIONS, client=client)


def test_distributed_toys_of_likelihoods_match_local_ones(client, device):
    modifiers = [stats.NormFactor("mu"), stats.NormSys("alpha", 0.8, 1.1)]
    model = stats.TemplateModel({"region": [stats.Sample("all", [9, 4], [1, 1], modifiers)]})
    counts = stats.Likelihood(model, {"region": [8, 5]})
    events = stats.Likelihood(MODEL, MODEL.generate(conditions=CONDITIONS, seed=0), device=device)
    request = ({"mu": 0.5}, 7, [({"mu": (0, np.inf)}, {}), ({"mu": (1, 1)}, {})], ["mu"])
    for likelihood, n_toys in [(counts, 100), (counts + events, 5)]:
        options = {"n_toys": n_toys, "seed": 1, "fixed": {"alpha": 0.2}, "device": device}
        assert_studies_equal(
            stats.toys(likelihood, **options, client=client), stats.toys(likelihood, **options)
        )
        distributed, local = (make_toy_runner(likelihood, device, c) for c in (client, None))
        assert distributed.run(request, 3, n_toys) == local.run(request, 3, n_toys)


def test_distributed_toys_of_an_envelope_match_local_ones(client):
    signal = stats.Sample("signal", [1, 5, 1], modifiers=[stats.NormFactor("mu")])
    models = [
        stats.TemplateModel({"region": [signal, stats.Sample("background", counts)]})
        for counts in ([20, 15, 10], [21, 13, 11])
    ]
    envelope = stats.fit_envelope(models, {"region": [19, 17, 11]})
    distributed, local = (
        stats.compute_cls(envelope, "mu", n_toys=100, seed=1, client=c) for c in (client, None)
    )
    np.testing.assert_array_equal(distributed.signal_statistics, local.signal_statistics)
    assert distributed.observed == local.observed
