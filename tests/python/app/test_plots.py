"""The contents of the plots, compared with closed forms and with SciPy."""

import awkward as ak
import hist
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import chi2, norm, poisson, power_divergence
from scipy.stats.mstats import mquantiles

from femtobarn import ArgumentError, calo, plots, stats, tracks
from femtobarn.sim.tracker import Tracker, particle_gun

X, Y = stats.Observable("x", -10, 10), stats.Observable("y", -2, 2)
MEAN, SIGMA = stats.Parameter("mean", 0.2, -3, 3), stats.Parameter("sigma", 1, 0.2, 3)


def fit_and_read_plot(model, data, fit_options=None, bins=20, **options):
    """Return the fitted values, and the plot's counts, grid and curves in events per unit."""
    result = stats.fit(model, data, **fit_options or {})
    points, *curves = plots.fit(result, bins=bins, **options).axes[0].lines
    width = np.diff(points.get_xdata())[0]
    heights = [curve.get_ydata() / width for curve in curves]
    return result.values, points.get_ydata(), curves[0].get_xdata(), heights


def test_projection_marginalises_other_observable_and_applies_its_range():
    peak = stats.Product([stats.Gaussian(X, MEAN + Y, 1), stats.Gaussian(Y, 0, 0.3)])
    flat = stats.Product([stats.Exponential(X, 0), stats.Exponential(Y, 0)])
    model = stats.Sum([peak, flat], yields=[stats.Parameter(n, 500, 0) for n in "sb"])
    data = model.generate(seed=1)
    data["y"][:50] = 3
    data["y"][50:52] = -2, 2  # the ends are inside
    values, counts, x, (total, signal, background) = fit_and_read_plot(model, data, observable="x")
    assert counts.tolist() == np.histogram(data["x"][50:], 20, (-10, 10))[0].tolist()
    assert signal == pytest.approx(values["s"] * norm.pdf(x, values["mean"], 1.09**0.5), abs=1e-4)
    assert background == pytest.approx(values["b"] / 20)
    assert total == pytest.approx(signal + background)
    values, _, y, (_, signal, _) = fit_and_read_plot(model, data, observable="y")
    assert signal == pytest.approx(values["s"] * norm.pdf(y, 0, 0.3), abs=1e-4)
    with pytest.raises(ArgumentError, match="observable= as one of"):
        fit_and_read_plot(model, data)


@pytest.mark.parametrize(("decimals", "tolerance"), [(1, 1e-6), (12, 1e-3)])
def test_conditions_are_averaged_over_data(decimals, tolerance):
    y = (4 * np.random.default_rng(1).beta(1, 3, 3000) - 2).round(decimals)
    model = stats.Gaussian(X, MEAN + Y, 1)
    values, _, x, (total,) = fit_and_read_plot(
        model, model.generate(3000, conditions={"y": y}, seed=0)
    )
    expected = norm.pdf(x[:, None], values["mean"] + y).sum(axis=1)
    assert total == pytest.approx(expected, abs=tolerance * expected.max())


def test_conditional_fractions_are_averaged():
    y = np.repeat([-1.0, 1.0], [300, 100])
    shapes = [stats.Gaussian(X, MEAN, 1), stats.Exponential(X, 0)]
    model = stats.Sum(shapes, fractions=[0.5 + Y / 4])
    values, _, x, (total, peak, flat) = fit_and_read_plot(
        model, model.generate(400, conditions={"y": y}, seed=0)
    )
    assert peak == pytest.approx(150 * norm.pdf(x, values["mean"]))
    assert flat == pytest.approx(250 / 20)
    assert total == pytest.approx(peak + flat)


@pytest.mark.parametrize("labels", [("a", "b", "c", "other"), (7, 2, 4, 3)])
def test_categories_are_drawn_summed_or_individually(labels):
    shapes = [stats.Gaussian(X, MEAN, 1), stats.Gaussian(X, -MEAN, 0.5), stats.Gaussian(Y, 0, 0.3)]
    model = stats.Simultaneous("kind", dict(zip(labels, shapes, strict=False)))
    x, y = np.random.default_rng(2).normal(0, 0.3, (2, 650))
    data = {"x": x, "y": y, "kind": np.repeat(labels, [300, 200, 100, 50])}
    values, counts, x, (total, first, second) = fit_and_read_plot(model, data, observable="x")
    assert counts.sum() == 500
    assert first == pytest.approx(300 * norm.pdf(x, values["mean"]))
    assert second == pytest.approx(200 * norm.pdf(x, -values["mean"], 0.5))
    assert total == pytest.approx(first + second)
    _, counts, y, (total,) = fit_and_read_plot(model, data, category=labels[2])
    assert counts.sum() == 100
    assert total == pytest.approx(100 * norm.pdf(y, 0, 0.3))
    with pytest.raises(ArgumentError, match="no category"):
        fit_and_read_plot(model, data, category=labels[3])


@pytest.fixture(scope="module")
def gaussian_fit():
    model = stats.Gaussian(X, MEAN, SIGMA)
    data = model.generate(100, seed=3)
    return model, data, stats.fit(model, data)


def read_error_bars(figure):
    """Return each point's height, the lengths of its error bar, and its pull."""
    heights = figure.axes[0].lines[0].get_ydata().astype(float)
    ends = np.array(figure.axes[0].collections[-1].get_segments())[:, :, 1]
    return heights, np.abs(ends.T - heights), figure.axes[1].containers[0].datavalues


def test_sideband_fit_is_normalised_on_ranges_and_hides_gap():
    model = stats.Product([stats.Gaussian(X, MEAN + Y, 3), stats.Exponential(Y, 0)])
    data = model.generate(5000, seed=1)
    x, y = data["x"], data["y"]
    data["x"][:2], data["y"][:2] = (-2, 8), 1  # the upper ends are inside
    ranges = {"x": [(-8, -2), (3, 8)], "y": (0, 2)}
    values, counts, grid, (inside, between) = fit_and_read_plot(
        model, data, {"ranges": ranges}, 16, observable="x"
    )
    expected_counts = [np.histogram(x[y >= 0], b - a, (a, b))[0] for a, b in ranges["x"]]
    assert counts.tolist() == np.concatenate(expected_counts).tolist()
    means = values["mean"] + (np.arange(2000) + 0.5) / 1000
    range_probability = sum(norm.cdf(b, means, 3) - norm.cdf(a, means, 3) for a, b in ranges["x"])
    expected = counts.sum() * (norm.pdf(grid[:, None], means, 3) / range_probability).mean(axis=1)
    is_in_gap = (grid > -2) & (grid < 3)
    assert inside == pytest.approx(np.where(is_in_gap, np.nan, expected), nan_ok=True)
    assert between == pytest.approx(np.where(is_in_gap, expected, np.nan), nan_ok=True)


def test_weights_enter_counts_errors_and_condition_average():
    y = np.repeat([-1.0, 1.0], 1000)
    model = stats.Gaussian(X, MEAN + Y, 1)
    data = model.generate(2000, conditions={"y": y}, seed=0)
    weights = np.random.default_rng(1).normal(2 + y, 2)
    values, _, x, (total,) = fit_and_read_plot(model, data, {"weights": weights})
    curve = norm.pdf(x[:, None], values["mean"] + y) @ weights
    assert total == pytest.approx(curve)
    heights, errors, pulls = read_error_bars(
        plots.fit(stats.fit(model, data, weights=weights), bins=20)
    )
    sums, squares = (np.histogram(data["x"], 20, (-10, 10), weights=weights**k)[0] for k in (1, 2))
    assert heights == pytest.approx(sums)
    assert errors == pytest.approx(np.sqrt([squares, squares]))
    expected = np.diff(norm.cdf(np.arange(-10, 11)[:, None], values["mean"] + y) @ weights)
    assert np.sign(pulls[squares > 0]).tolist() == np.sign(sums - expected)[squares > 0].tolist()
    assert np.abs(pulls[squares == 0]).max() < 1


@pytest.mark.parametrize("weight", [None, 3.0])
def test_histogram_keeps_its_bins_scaled_to_median_width(weight):
    model = stats.Sum([stats.Gaussian(X, MEAN, SIGMA)], yields=[stats.Parameter("n", 900, 0)])
    edges = np.array([-4, -2, -1, 0, 1, 2, 5.0])
    histogram = hist.Hist.new.Var([-12, *edges], name="x").Weight()
    histogram.fill(model.generate(seed=1)["x"], weight=weight)
    result = stats.fit(model, histogram, ranges={"x": (-4, 5)})
    figure = plots.fit(result)
    heights, errors, pulls = read_error_bars(figure)
    counts, widths = histogram.values()[1:], np.diff(edges)
    assert heights == pytest.approx(counts / widths)
    shape = norm(result.values["mean"], result.values["sigma"])
    scale = result.values["n"] / np.diff(shape.cdf([-4, 5]))
    x, curve = figure.axes[0].lines[1].get_data()
    assert curve == pytest.approx(scale * shape.pdf(x))
    if weight:
        assert errors[0] == pytest.approx(np.sqrt(3 * counts) / widths)
    entries, means = counts / (weight or 1), scale * np.diff(shape.cdf(edges)) / (weight or 1)
    entries = entries.round()
    deviances = 2 * (poisson.logpmf(entries, entries) - poisson.logpmf(entries, means))
    assert pulls == pytest.approx(np.sign(entries - means) * np.sqrt(deviances), abs=1e-5)
    with pytest.raises(ArgumentError, match="its own bins"):
        plots.fit(result, bins=3)


def test_histogram_with_categories_and_two_observables_is_projected():
    first = stats.Product([stats.Gaussian(X, MEAN, 1), stats.Gaussian(Y, 0, 1)])
    second = stats.Product([stats.Gaussian(X, -MEAN, 2), stats.Exponential(Y, 0)])
    model = stats.Simultaneous("kind", {"a": first, "b": second})
    data = model.generate(900, conditions={"kind": ["a", "b", "b"]}, seed=0)
    axes = hist.Hist.new.Reg(4, -2, 2, name="y").StrCat(["b", "a"], name="kind")
    histogram = axes.Reg(20, -10, 10, name="x").Double().fill(**data)
    values, counts, x, (_, a, b) = fit_and_read_plot(model, histogram, bins=None, observable="x")
    assert counts.tolist() == np.histogram(data["x"], 20, (-10, 10))[0].tolist()
    assert a == pytest.approx(300 * norm.pdf(x, values["mean"]))
    assert b == pytest.approx(600 * norm.pdf(x, -values["mean"], 2), rel=1e-5)


def test_template_curves_are_steps_and_pulls_include_template_variance():
    edges = {"x": np.arange(6.0)}
    simulated = np.array([[10, 40, 10, 0, 0], [30, 20, 20, 10, 0]])
    yields = [stats.Parameter(name, 100, 0) for name in "sb"]
    templates = [(stats.Histogram(c, edges), n) for c, n in zip(simulated, yields, strict=True)]
    counts = np.array([50, 110, 35, 17, 4])
    result = stats.fit(templates, stats.Histogram(counts, edges))
    figure = plots.fit(result)
    heights, _, pulls = read_error_bars(figure)
    assert heights.tolist() == counts[:4].tolist()  # no template reaches the last bin
    scales = np.array([result.values["s"] / 60, result.values["b"] / 80])
    for line, scale, template in zip(figure.axes[0].lines[2:], scales, simulated, strict=True):
        assert line.get_ydata() == pytest.approx(scale * template[line.get_xdata().astype(int)])
    # A likelihood-ratio test of one rate for the data and the effective simulated count.
    expected, variance = (scales @ simulated)[:4], (scales**2 @ simulated)[:4]
    observed = np.array([counts[:4], expected**2 / variance])
    exposures = np.array([np.ones(4), expected / variance])
    means = exposures * observed.sum(axis=0) / exposures.sum(axis=0)
    statistic = power_divergence(observed, means, lambda_="log-likelihood").statistic
    assert pulls == pytest.approx(np.sign(counts[:4] - expected) * np.sqrt(statistic))


def test_mapping_bins_are_components():
    shapes = [stats.Sum([stats.Gaussian(X, MEAN, k)], yields=[100 * k]) for k in (1, 2)]
    model = stats.Mapping(Y, [-2, 0, 2], shapes)
    data = model.generate(400, conditions={"y": [-1, 1]}, seed=0)
    values, _, x, (_, first, second) = fit_and_read_plot(model, data)
    assert first == pytest.approx(100 * norm.pdf(x, values["mean"]))
    assert second == pytest.approx(200 * norm.pdf(x, values["mean"], 2), rel=1e-5)


def test_categories_inside_product_are_averaged_as_condition():
    simultaneous = stats.Simultaneous(
        "kind", {"a": stats.Gaussian(X, MEAN, 1), "b": stats.Uniform(X)}
    )
    model = stats.Product([simultaneous, stats.Uniform(Y)])
    data = model.generate(300, conditions={"kind": ["a", "a", "b"]}, seed=0)
    values, _, x, (total,) = fit_and_read_plot(model, data, observable="x")
    assert total == pytest.approx(200 * norm.pdf(x, values["mean"]) + 100 / 20)


def test_plot_uses_likelihood_copy_of_data(tmp_path):
    model = stats.Gaussian(X, MEAN, SIGMA)
    data = model.generate(100, seed=0)
    histogram = stats.Histogram(np.histogram(data["x"], 20, (-10, 10))[0], {"x": range(-10, 11)})
    expected = histogram.counts.tolist()
    unbinned, binned = stats.fit(model, data), stats.fit(model, histogram)
    data["x"][:], histogram.counts[:], histogram.edges["x"][:] = 0, 0, 0
    assert read_error_bars(plots.fit(unbinned, bins=20))[0].tolist() == expected
    assert read_error_bars(plots.fit(binned))[0].tolist() == expected
    unbinned.save(tmp_path / "result")
    with pytest.raises(ArgumentError, match="no data to project"):
        plots.fit(stats.Result.load(tmp_path / "result"))


def test_projection_has_labelled_components_with_bin_integrals():
    shapes = {7: stats.Gaussian(X, MEAN, 1), 2: stats.Uniform(X)}
    model = stats.Simultaneous("kind", shapes)
    result = stats.fit(model, model.generate(300, conditions={"kind": [7, 7, 2]}, seed=0))
    projection = stats.project(result, bins=10)
    peak, flat = projection.components
    assert (peak.label, flat.label) == ("kind = 7", "kind = 2")
    probabilities = np.diff(norm.cdf(np.linspace(-10, 10, 11), result.values["mean"]))
    assert peak.expected == pytest.approx(200 * probabilities, abs=1e-9)
    assert flat.expected == pytest.approx(10)
    assert projection.expected == pytest.approx(peak.expected + flat.expected)
    assert [item.label for item in stats.project(result, category=2).components] == ["Uniform"]


@pytest.mark.parametrize("observable", ["x", "y"])
def test_two_dimensional_templates_are_marginalised(observable):
    edges = {"x": np.arange(3.0), "y": np.arange(4.0)}
    simulated, counts = np.array([[90, 0, 30], [20, 50, 10]]), np.array([[40, 7, 20], [9, 30, 4]])
    templates = [(stats.Histogram(simulated, edges), stats.Parameter("n", 100, 0))]
    result = stats.fit(templates, stats.Histogram(counts, edges))
    projection, other_axis = stats.project(result, observable=observable), int(observable == "x")
    assert projection.counts.tolist() == counts.sum(other_axis, where=simulated > 0).tolist()
    expected = result.values["n"] * simulated.sum(other_axis) / simulated.sum()
    assert projection.expected == pytest.approx(expected)


def test_scan_matches_analytic_profile(gaussian_fit):
    _, data, result = gaussian_fit
    mean, rise = plots.scan(result, "mean").axes[0].lines[0].get_data()
    expected = 100 * np.log1p((mean - data["x"].mean()) ** 2 / data["x"].var())
    assert rise == pytest.approx(expected, abs=2e-4)
    assert rise[[0, -1]] == pytest.approx(9, abs=0.02)


def test_scan_ends_at_parameter_limit(gaussian_fit):
    _, data, result = gaussian_fit
    limit = result.values["mean"] - 0.07
    result = stats.fit(stats.Gaussian(X, stats.Parameter("mean", 1, limit, 3), 1), data)
    assert plots.scan(result, "mean").axes[0].lines[0].get_xdata()[0] == pytest.approx(limit)


def test_contours_are_closed_and_match_confidence_levels(gaussian_fit):
    _, data, result = gaussian_fit
    x = data["x"]
    *outlines, best_fit = plots.contour(result, "mean", "sigma", [0.5, 0.9]).axes[0].lines
    assert best_fit.get_xydata()[0] == pytest.approx([x.mean(), x.std()], abs=1e-3)
    for outline, level in zip(outlines, [0.5, 0.9], strict=True):
        mean, sigma = outline.get_data()
        delta_nll = (
            norm.logpdf(x, x.mean(), x.std())[:, None] - norm.logpdf(x[:, None], mean, sigma)
        ).sum(0)
        assert 2 * delta_nll == pytest.approx(chi2.ppf(level, 2), abs=0.01)
        assert (mean[0], sigma[0]) == (mean[-1], sigma[-1])


def assert_pull_panel(axes, pulls):
    counts, edges, _ = axes.patches[0].get_data()
    assert counts.tolist() == np.histogram(pulls, edges)[0].tolist()
    x, height = axes.lines[0].get_data()
    assert height == pytest.approx(len(pulls) * np.diff(edges)[0] * norm.pdf(x))
    lower, median, upper = mquantiles(pulls, norm.cdf([-1, 0, 1]), 1, 1)
    assert (
        axes.texts[0].get_text() == f"median {median:.2f}\nrobust width {(upper - lower) / 2:.2f}"
    )
    assert f"mean {pulls.mean():.2f}\nstd. dev. {pulls.std():.2f}" in axes.texts[1].get_text()


def test_toy_pull_panels_match_study(gaussian_fit):
    study = stats.toys(gaussian_fit[0], n_events=100, n_toys=200, seed=0)
    truth = {"sigma": 1, "mean": 0.2}
    for axes, name in zip(plots.toy_pulls(study, list(truth)).axes, truth, strict=True):
        assert_pull_panel(axes, (study.values[name] - truth[name]) / study.errors[name])


def compute_distances(points, line):
    """Return the distance from each of `points` to the nearest segment of the polyline `line`."""
    offset, step = points[:, None] - line[:-1], np.diff(line, axis=0)
    fraction = np.clip((offset * step).sum(-1) / (step**2).sum(-1), 0, 1)
    return np.linalg.norm(offset - fraction[..., None] * step, axis=-1).min(axis=1)


@pytest.mark.parametrize(
    ("field", "pt", "turns"), [(3.8, (0.7, 1000), 0.5), (-2, (1, 5), 0.5), (3.8, (0.1, 0.2), 1.4)]
)
def test_tracks_pass_through_their_hits(field, pt, turns):
    layers = Tracker.barrel(thickness=0, sigma_u=1e-3, sigma_v=1e-3).layers
    hits = particle_gun(
        Tracker(layers, field, turns), 8, pt=pt, eta=(0.3, 1), vertex_sigma=2, seed=0
    )
    reference = (3, -2, 10)
    options = {"material": tracks.ThinLayers(0), "reference": reference}
    fitted = tracks.fit(hits.position, hits.covariance, hits.offsets, field, **options)
    figure = plots.tracks(fitted, hits.position, hits.offsets, reference=reference)
    x, y, z = hits.position.T
    for axes, view in zip(figure.axes, (np.c_[x, y], np.c_[z, np.hypot(x, y)]), strict=True):
        points_by_track = np.split(view, hits.offsets[1:-1])
        for line, markers, points in zip(
            axes.lines[::2], axes.lines[1::2], points_by_track, strict=True
        ):
            assert markers.get_xydata() == pytest.approx(points)
            assert compute_distances(points, line.get_xydata()).max() < 0.3
            assert line.get_xydata()[-1] == pytest.approx(points[-1], abs=0.05)


def test_failed_track_is_drawn_as_hits_only():
    position = particle_gun(Tracker.barrel(), 1, pt=(5, 6), seed=0).position
    offsets = [0, 2, len(position)]
    fitted = tracks.prefit(position, offsets, 3.8)
    (crosses,) = plots.tracks(fitted, position, offsets, which=[0]).axes[0].lines
    assert crosses.get_linestyle() == "None"
    assert crosses.get_xydata() == pytest.approx(position[:2, :2])
    with pytest.raises(ArgumentError, match="pre-fit"):
        plots.track_pulls(fitted, np.zeros((2, 5)))


def test_track_pulls_skip_failed_tracks_and_wrap_phi():
    hits = particle_gun(Tracker.barrel(), 300, pt=(1, 10), seed=0)
    hits.position[0] = np.nan
    fitted = tracks.fit(hits.position, hits.covariance, hits.offsets, 3.8)
    figure = plots.track_pulls(fitted, np.add(hits.truth, [0, 0, 2 * np.pi, 0, 0]))
    for i, (name, diagonal) in enumerate(zip(tracks.PARAMETERS, [0, 5, 9, 12, 14], strict=True)):
        residuals = (fitted[name] - hits.truth[:, i])[1:]
        assert_pull_panel(figure.axes[i], residuals / np.sqrt(fitted["covariance"][1:, diagonal]))


def test_track_plots_accept_tables_and_lists():
    hits = particle_gun(Tracker.barrel(), 4, pt=(1, 10), seed=0)
    fitted = tracks.fit(hits.position, hits.covariance, hits.offsets, 3.8)

    def read_lines(*arguments):
        return [line.get_xydata() for line in plots.tracks(fitted, *arguments).axes[1].lines]

    columns = dict(zip("zyx", hits.position.T[::-1].copy(), strict=True))
    expected = read_lines(hits.position, hits.offsets)
    np.testing.assert_equal(read_lines(pd.DataFrame(columns), pd.Series(hits.offsets)), expected)
    np.testing.assert_equal(read_lines(pa.table(columns), pa.array(hits.offsets)), expected)
    np.testing.assert_equal(
        read_lines(ak.unflatten(ak.Array(columns), np.diff(hits.offsets))), expected
    )
    truth = pd.DataFrame(hits.truth, columns=tracks.PARAMETERS).iloc[:, ::-1]
    texts = [[axes.texts[0].get_text() for axes in plots.track_pulls(fitted, t).axes]
             for t in (truth, hits.truth)]  # fmt: skip
    assert texts[0] == texts[1]
    for arguments, options in [
        ((None, hits.position, hits.offsets), {}),
        ((fitted, hits.position), {}),
        ((fitted, hits.position, hits.offsets[::-1]), {}),
        ((fitted, hits.position, hits.offsets), {"which": [4]}),
    ]:
        with pytest.raises(ArgumentError):
            plots.tracks(*arguments, **options)


def test_clusters_are_drawn_in_their_cells_and_layers():
    geometry = calo.regular_geometry(3, 10, 16, max_eta=1)
    energy = np.zeros((2, 3, 10, 16))
    energy[0, 1, 5, 5], energy[1, 0, 2, 3], energy[1, 2, 7, 12] = 5000, 9000, 4000
    clusters = calo.cluster(geometry, energy.reshape(2, -1))
    figure = plots.clusters(clusters, geometry, 1, layers="all")
    assert [axes.get_title().split(":")[0] for axes in figure.axes[:-1]] == ["0", "2"]
    for axes, (eta, phi) in zip(figure.axes[:-1], [(2, 3), (7, 12)], strict=True):
        centre = np.array([-1 + 0.2 * (eta + 0.5), -np.pi + np.pi / 8 * (phi + 0.5)])
        half_sizes = np.array([0.1, np.pi / 16])
        (box,) = axes.collections[0].get_paths()
        assert box.vertices.min(axis=0) == pytest.approx(centre - half_sizes, abs=1e-5)
        assert box.vertices.max(axis=0) == pytest.approx(centre + half_sizes, abs=1e-5)
        assert axes.lines[0].get_xydata()[0] == pytest.approx(centre, abs=1e-5)
    assert (
        len(plots.clusters(clusters, geometry, 1, leading=1, layers="all").axes) == 2
    )  # with the colour bar
    with pytest.raises(ArgumentError, match="no event 2"):
        plots.clusters(clusters, geometry, 2)
    for invalid_options in ({"event": 0.5}, {"leading": -1}, {"layers": "0"}, {"layers": [0.5]}):
        with pytest.raises(ArgumentError):
            plots.clusters(clusters, geometry, **invalid_options)
    with pytest.raises(ArgumentError, match="must be of type"):
        plots.clusters(geometry, clusters)


def test_cells_without_sizes_are_drawn_as_markers():
    grid = calo.regular_geometry(1, 8, 8)
    cell_columns = {name: grid.cells[name] for name in ("x", "y", "z", "layer", "noise")}
    geometry = calo.Geometry(**cell_columns, neighbours=grid.neighbours, energy_unit="MeV")
    clusters = calo.cluster(geometry, [900, 400], offsets=[0, 2], cells=[8, 9])
    markers = plots.clusters(clusters, geometry).axes[0].collections[1].get_offsets()
    x, y, z = (cell_columns[name][8:10] for name in "xyz")
    expected = np.c_[np.arcsinh(z / np.hypot(x, y)), np.arctan2(y, x)]
    assert np.asarray(markers) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("form", ["dense", "sparse", "hits"])
def test_cluster_views_show_summed_energies_and_zoom_across_pi(form):
    geometry = calo.regular_geometry(2, 10, 64, max_eta=1)
    cells = np.ravel_multi_index(([0, 0, 1], [5, 5, 5], [0, 63, 63]), (2, 10, 64))
    energies, dense = np.array([1000.0, 6000, 3000]), np.zeros((2, geometry.n_cells))
    dense[1, cells] = energies
    x, y, z = (geometry.cells[name][cells] for name in "xyz")
    options = (
        {"energy": dense}
        if form == "dense"
        else {"energy": energies, "offsets": [0, 0, 3], "cells": cells}
    )
    if form == "hits":
        geometry, options = np.c_[x, y, z], {"energy": energies}
        clusters = calo.cluster_hits(
            geometry, energies, offsets=[0, 0, 3], distance=2000, energy_unit="MeV"
        )
    else:
        clusters = calo.cluster(geometry, **options)
    figure = plots.clusters(clusters, geometry, 1, **options)
    angles, transverse, side, colour_bar = figure.axes
    assert colour_bar.get_ylim() == pytest.approx((900, 9000))
    assert angles.get_xlim()[1] - angles.get_xlim()[0] < 0.3
    assert angles.get_ylim()[0] < np.pi < angles.get_ylim()[1] < 3.4
    assert np.asarray(transverse.collections[1].get_offsets()) == pytest.approx(
        np.c_[x, y][[0, 2, 1]]
    )
    assert np.asarray(side.collections[1].get_offsets()) == pytest.approx(
        np.c_[z, np.hypot(x, y)][[2, 0]]
    )
    assert [text.get_text() for text in figure.legends[0].texts] == ["10 GeV"]


def test_crowded_tracks_are_rasterised_along_their_hits():
    hits = particle_gun(Tracker.barrel(thickness=0), 1, pt=(1, 2), eta=(0.5, 0.6), seed=0)
    position, offsets = np.tile(hits.position, (1001, 1)), len(hits.position) * np.arange(1002)
    figure = plots.tracks(tracks.prefit(position, offsets, 3.8), position, offsets)
    for axes in figure.axes:
        axes.lines[0].set_visible(False)
    figure.canvas.draw()
    is_coloured = np.ptp(np.asarray(figure.canvas.buffer_rgba())[::-1, :, :3], axis=2) > 20
    for axes in figure.axes:
        for column, row in axes.transData.transform(axes.lines[0].get_xydata()[2:10]).astype(int):
            assert is_coloured[row - 3 : row + 4, column - 3 : column + 4].any()
    assert is_coloured.mean() < 0.005


def test_many_tracks_share_few_lines():
    hits = particle_gun(Tracker.barrel(), 300, pt=(1, 10), seed=0)
    fitted = tracks.fit(hits.position, hits.covariance, hits.offsets, 3.8)
    lines = plots.tracks(fitted, hits.position, hits.offsets).axes[0].lines
    assert len(lines) <= 24
    assert sum(np.isnan(line.get_xdata()).sum() + 1 for line in lines[::2]) == 300
    drawn_x = np.concatenate([line.get_xdata() for line in lines[1::2]])
    assert np.sort(drawn_x) == pytest.approx(np.sort(hits.position[:, 0]))
