"""Data whose identical particles are ordered by mass, so that they cover half of the plot."""

import isobar_reference as reference
import numpy as np
import pytest
from isobar_reference import D0, K0, PION

from femtobarn import ArgumentError, stats
from femtobarn import amplitudes as amp

PLOT = amp.DalitzPlot(D0, [PION, PION, K0], identical=(1, 2))
IS_ORDERED = PLOT.s13 < PLOT.s23


def make_signal(efficiency=None):
    waves = [
        amp.Wave("K*", amp.BreitWigner(0.8955, 0.047), (1, 3), 1),
        amp.Wave("flat", amp.NonResonant(), coefficient=amp.Cartesian("flat", 5)),
    ]
    return amp.Isobar(PLOT, waves, efficiency=efficiency)


def order_events(events):
    s23 = D0**2 + 2 * PION**2 + K0**2 - events["s12"] - events["s13"]
    return {"s12": events["s12"], "s13": np.minimum(events["s13"], s23)}


def make_mixture(signal, background):
    return stats.Sum([signal, background], fractions=[stats.Parameter("purity", 0.7, 0, 1)])


@pytest.mark.parametrize("kind", ["formula", "map", "kernel"])
def test_ordered_background_needs_an_ordered_efficiency(kind):
    signal = make_signal()
    sideband = order_events(amp.Background(signal).generate(1000, seed=1))
    if kind == "kernel":
        background = stats.KernelEstimate2D(PLOT.s12, PLOT.s13, sideband["s12"], sideband["s13"])
    elif kind == "map":
        counts, *edges = np.histogram2d(sideband["s12"], sideband["s13"], 6)
        background = amp.Background(
            signal, amp.DalitzMap(counts, {"s12": edges[0], "s13": edges[1]})
        )
    else:
        background = amp.Background(signal, IS_ORDERED)
    with pytest.raises(ArgumentError, match=r"covers both halves, but .* only s13 < s23"):
        stats.fit(make_mixture(signal, background), sideband)


@pytest.mark.parametrize(("identical", "half"), [((1, 3), "s12 < s23"), ((2, 3), "s12 < s13")])
def test_ordered_efficiency_needs_an_ordered_background(identical, half):
    masses = [PION if particle in identical else K0 for particle in (1, 2, 3)]
    plot = amp.DalitzPlot(D0, masses, identical=identical)
    signal = amp.Isobar(plot, [amp.Wave("flat", amp.NonResonant())], efficiency=half)
    points = reference.draw_points(D0, masses, 10).columns
    with pytest.raises(ArgumentError, match=f"covers only {half}, but .* both halves"):
        make_mixture(signal, amp.Background(signal)).density(points)


def test_fit_of_ordered_events_equals_that_of_unordered_events():
    signal = make_signal()
    model = make_mixture(signal, amp.Background(signal))
    events = model.generate(5000, seed=1)
    expected = stats.fit(model, events)
    signal = make_signal(IS_ORDERED)
    model = make_mixture(signal, amp.Background(signal, IS_ORDERED))
    result = stats.fit(model, order_events(events))
    assert result.valid
    assert result.values == pytest.approx(expected.values, abs=1e-3)
    assert result.goodness_of_fit().p_value > 1e-3


def test_asymmetric_background_on_both_halves_is_accepted():
    signal = make_signal()
    model = make_mixture(signal, amp.Background(signal, stats.exp(-2 * PLOT.s13)))
    assert stats.fit(model, model.generate(2000, seed=1)).valid
