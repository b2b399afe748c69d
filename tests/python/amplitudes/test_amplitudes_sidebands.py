"""Backgrounds from a sideband on the plain Dalitz plot, whose boundary cuts bins and kernels."""

import numpy as np
import pytest

from femtobarn import amplitudes as amp
from femtobarn import stats

PLOT = amp.DalitzPlot(1.86484, [0.1349766, 0.13957018, 0.13957018])


@pytest.mark.parametrize("is_wrapped", [False, True])
@pytest.mark.parametrize("kind", ["histogram", "kernel"])
def test_estimate_of_flat_sideband_is_flat_at_the_boundary(kind, is_wrapped):
    flat_wave = amp.Wave("flat", amp.NonResonant(), coefficient=1)
    signal = amp.Isobar(PLOT, [flat_wave], convention="goofit", vetoes=[((2, 3), 0.45, 0.55)])
    sideband = signal.generate(200_000, seed=1)
    x, y = sideband["s12"], sideband["s13"]
    if kind == "kernel":
        shape = stats.KernelEstimate2D(PLOT.s12, PLOT.s13, x, y, (0.15, 0.15))
    else:
        counts, x_edges, y_edges = np.histogram2d(x, y, 10)
        shape = stats.HistogramShape2D(PLOT.s12, PLOT.s13, x_edges, y_edges, counts)
    background = amp.Background(signal, shape) if is_wrapped else shape
    mixture = stats.Sum([background, signal], fractions=[stats.Parameter("fraction", 1, 0, 1)])
    points = {"s12": x[:2000], "s13": y[:2000]}
    ratios = mixture.density(points) / signal.density(points)
    assert np.quantile(np.abs(ratios - 1), 0.99) < 0.08
