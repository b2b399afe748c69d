"""An amplitude fit over events that workers hold, against the same fit on one machine."""

import dask.array as da
import numpy as np
import pytest

from femtobarn import amplitudes as amp
from femtobarn import stats


def test_workers_follow_a_narrow_peak(client):
    plot = amp.DalitzPlot(1.9683, [0.13957018, 0.493677, 0.493677])
    phi = amp.BreitWigner(stats.Parameter("mass", 1.026, 1.0, 1.05), 0.004249)
    waves = [
        amp.Wave("phi", phi, (2, 3), 1),
        amp.Wave("flat", amp.NonResonant(), coefficient=amp.Cartesian("flat", 3 + 2j)),
    ]
    signal = amp.Isobar(plot, waves, vetoes=[((1, 2), 0.9, 0.95)])
    model = stats.Sum([signal, amp.Background(signal)], fractions=[0.9])
    events = model.generate(4000, {"mass": 1.019461}, seed=1)
    events = {name: np.append(column, column.max()) for name, column in events.items()}
    expected = stats.fit(model, events, device="cpu")
    partitions = {name: da.from_array(column, chunks=1500) for name, column in events.items()}
    actual = stats.fit(model, partitions, client=client)
    assert actual.valid
    assert (actual.events, actual.excluded) == (4000, 1)
    assert actual.nll == pytest.approx(expected.nll, abs=4000e-6)
    for name, error in expected.errors.items():
        assert actual.values[name] == pytest.approx(expected.values[name], abs=0.01 * error)
    assert amp.compute_fit_fractions(model, actual).errors == pytest.approx(
        amp.compute_fit_fractions(model, expected).errors, rel=1e-3
    )
    projections = [stats.project(fit, observable="m23", bins=10) for fit in (actual, expected)]
    assert projections[0].expected == pytest.approx(projections[1].expected, rel=1e-3)


def test_four_body_fit_and_toys_match_local_ones(client):
    space = amp.FourBodyPhaseSpace(1.86484, [0.493677, 0.13957, 0.13957, 0.13957], identical=(2, 4))
    lines = amp.BreitWigner(0.8955, 0.0473), amp.BreitWigner(0.775, 0.149)
    waves = [
        amp.FourBodyWave("S", "VV_S", lines),
        amp.FourBodyWave("P", "VV_P", lines, coefficient=amp.Cartesian("P", 1 - 1j)),
    ]
    model = amp.FourBody(space, waves, sample_size=2**12)
    events = model.generate(1000, seed=1, device="cpu")
    expected = stats.fit(model, events, device="cpu")
    partitions = {name: da.from_array(column, chunks=400) for name, column in events.items()}
    actual = stats.fit(model, partitions, client=client, device="cpu")
    assert actual.valid
    for name, error in expected.errors.items():
        assert actual.values[name] == pytest.approx(expected.values[name], abs=1e-4 * error)
    local, distributed = (
        stats.toys(model, n_toys=2, n_events=300, seed=1, client=executor, device="cpu")
        for executor in (None, client)
    )
    np.testing.assert_array_equal(distributed.values["P_re"], local.values["P_re"])
