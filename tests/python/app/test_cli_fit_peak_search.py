"""`femtobarn fit` finds the peaks that the data were drawn with, and the best background."""

import json

import numpy as np
import pytest
from scipy import optimize
from scipy import stats as scipy_stats

from femtobarn import stats
from femtobarn.cli import main


@pytest.fixture
def run_fit(tmp_path, capsys):
    def run(values, model, *options, expected_status=0):
        np.savez(tmp_path / "values.npz", x=values)
        arguments = [tmp_path / "values.npz", "--column", "x", "--model", model, *options]
        status = main(["fit", *map(str, arguments), "--device", "cpu", "--json"])
        output, errors = capsys.readouterr()
        assert status == expected_status, errors
        return json.loads(output)

    return run


def get_values(report, *prefixes):
    return [
        record["value"]
        for name, record in report["parameters"].items()
        if name.startswith(prefixes)
    ]


def draw_spectrum(random, lines, event_count, decay_exponent, lower, upper):
    """Draw Gaussians (mean, sigma, significance) on a background that falls by e^decay_exponent."""
    background = scipy_stats.truncexpon(decay_exponent, lower, (upper - lower) / decay_exponent)
    parts = [background.rvs(event_count, random)]
    for mean, sigma, significance in lines:
        background_count = event_count * background.pdf(mean) * 2 * np.sqrt(np.pi) * sigma
        count = significance * np.sqrt(background_count) + significance**2 / 4
        parts.append(random.normal(mean, sigma, round(count)))
    return random.permutation(np.concatenate(parts))


def round_to_digits(values):
    return np.array([float(f"{value:.3g}") for value in values])


SPECTRUM_CASES = {
    # sigma, significances, e-foldings of the background, rounding
    "weak on flat": (8, [8], 0.1, None),
    "weak on steep": (4, [8], 9, None),
    "narrow in a wide range": (0.02, [9], 3, None),
    "rounded": (6, [8], 3, lambda values: 5 * np.round(values / 5)),
    "significant digits": (9, [9], 2, round_to_digits),
    "calibrated channels": (3, [9], 2, lambda values: np.round(20 * values**0.5) ** 2 / 400),
    "lines in channels": (1.1, [60, 9], 1, np.round),
    "three lines": (3, [9, 120, 15], 4, None),
}


@pytest.mark.parametrize("case", SPECTRUM_CASES)
def test_finds_the_generated_lines(run_fit, case):
    sigma, significances, decay_exponent, rounding = SPECTRUM_CASES[case]
    random = np.random.default_rng(list(SPECTRUM_CASES).index(case))
    for _ in range(5):
        means = np.sort(random.choice(np.arange(675, 1150, 50), len(significances), replace=False))
        means = means + random.uniform(-5, 5, len(means))
        lines = zip(means, [sigma] * 3, random.permutation(significances), strict=False)
        values = draw_spectrum(random, lines, 20_000, decay_exponent, 600, 1400)
        model = "gaussian + " * len(means) + "exponential"
        report = run_fit(rounding(values) if rounding else values, model, "--range", 600, 1400)
        assert get_values(report, "mean") == pytest.approx(means, abs=0.8 * sigma)
        assert get_values(report, "sigma") == pytest.approx([sigma] * len(means), rel=0.6)


@pytest.mark.parametrize(
    ("model", "line"),
    [
        ("breitwigner", scipy_stats.cauchy()),
        ("relbreitwigner", scipy_stats.cauchy()),
        ("voigt", scipy_stats.t(2)),
        ("crystalball", scipy_stats.crystalball(0.8, 3)),
        ("doublecrystalball", scipy_stats.t(2)),
        ("convolve(breitwigner, gaussian)", scipy_stats.t(2)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_finds_each_shape_beside_a_strong_gaussian(run_fit, model, line):
    random = np.random.default_rng(11)
    values = draw_spectrum(random, [(260, 2, 100)], 8000, 3, 100, 300)
    values = np.r_[values, 140 + 1.5 * line.rvs(1500, random)]
    report = run_fit(values, f"{model} + gaussian + exponential", "--range", 100, 300)
    assert get_values(report, "mean", "mass") == pytest.approx([140, 260], abs=0.6)


def test_finds_a_peak_that_a_subsample_lacks(run_fit):
    random = np.random.default_rng(12)
    values = draw_spectrum(random, [(0.7, 0.002, 7)], 1_600_000, 2, 0, 1)
    report = run_fit(values, "gaussian + exponential", "--range", 0, 1)
    assert get_values(report, "mean") == pytest.approx([0.7], abs=0.002)


def test_separate_line_precedes_the_tail_of_a_strong_one(run_fit):
    random = np.random.default_rng(13)
    strong = 3.1 + 0.03 * scipy_stats.crystalball(1.2, 3).rvs(60_000, random)
    values = np.r_[strong, random.normal(3.69, 0.035, 400), random.uniform(2.5, 4.2, 5000)]
    report = run_fit(values, "gaussian + gaussian + exponential", "--range", 2.5, 4.2)
    assert get_values(report, "mean") == pytest.approx([3.1, 3.69], abs=0.02)


@pytest.mark.parametrize(
    "options", [["--set", "mean=71"], ["--limit", "mean=50:90"], ["--fix", "mean=70"]]
)
def test_option_for_the_mean_selects_the_peak(run_fit, options):
    values = draw_spectrum(np.random.default_rng(14), [(20, 0.1, 40), (70, 2, 25)], 9000, 1, 0, 100)
    report = run_fit(values, "gaussian + exponential", "--range", 0, 100, *options)
    assert get_values(report, "mean", "sigma") == pytest.approx([70, 2], abs=0.5)


def test_excess_on_one_channel_is_no_peak(run_fit):
    random = np.random.default_rng(15)
    background = np.round(draw_spectrum(random, [], 30_000, 1, -0.5, 255.5))
    values = np.r_[background, np.full(900, 40)]
    values_with_line = np.r_[values, np.round(random.normal(180, 2, 300))]
    report = run_fit(values_with_line, "gaussian + exponential")
    assert get_values(report, "mean") == pytest.approx([180], abs=1)
    assert report["range"] == [-0.5, 255.5]
    report = run_fit(values, "gaussian + exponential", expected_status=3)
    assert not report["valid"]
    assert "only the value 40" in report["problem"]


@pytest.mark.parametrize("mean", [12, 12.2])
def test_peak_of_half_a_step_is_fitted_in_the_rounding_intervals(run_fit, mean):
    random = np.random.default_rng(19)
    values = np.round(np.r_[random.normal(mean, 0.5, 3000), random.uniform(-0.5, 30.5, 60_000)])
    report = run_fit(values, "gaussian + chebyshev(0)", "--range", 0.2, 29.9)
    interior_values = values[(values > 0) & (values < 30)]

    def compute_nll(point):
        centre, sigma, signal, background = point
        upper, lower = (
            scipy_stats.norm.cdf(np.arange(1, 30) + offset, centre, sigma) for offset in (0.5, -0.5)
        )
        expected = signal * (upper - lower) + background / 29
        return expected.sum() - np.bincount(interior_values.astype(int))[1:] @ np.log(expected)

    expected = optimize.minimize(compute_nll, [mean, 0.5, 3000, 56_000], method="Nelder-Mead")
    assert (report["binned"], report["range"]) == (True, [0.5, 29.5])
    assert (report["events"], report["excluded"]) == (
        len(interior_values),
        len(values) - len(interior_values),
    )
    assert report["nll"] == pytest.approx(expected.fun, abs=1e-3)
    assert get_values(report, "") == pytest.approx(expected.x, rel=1e-3)


def test_default_range_omits_the_intervals_in_which_the_data_were_cut(run_fit):
    values = np.round(np.random.default_rng(16).uniform(10, 30, 20_000))
    assert run_fit(values, "exponential")["range"] == [10.5, 29.5]


def assert_recovers(report, **expected):
    for name, value in expected.items():
        parameter = report["parameters"][name]
        assert parameter["value"] == pytest.approx(value, abs=3.5 * parameter["error"])


@pytest.mark.parametrize(
    ("rounding", "requested", "options", "expected"),
    [
        (np.round, (90, 110), [], (89.5, 110.5)),
        (np.round, (90.2, 109.1), [], (90.5, 109.5)),
        (np.round, (89.5, 110.5), [], (89.5, 110.5)),
        (np.round, (90, 110), ["--cut", "90 <= x <= 110"], (89.5, 110.5)),
        (np.round, (90, 110), ["--cut", "90 < x < 110"], (90.5, 109.5)),
        (lambda x: np.round(10 * x) * 0.1, (96.1, 99.1), [], (96.05, 99.15)),
        (round_to_digits, (90, 100), [], (89.95, 100.5)),
        (lambda x: np.r_[np.round(x[x > 90]), [-999] * 50], (90, 110), [], (90.5, 110.5)),
        (np.float32, (90, 110), [], (90, 110)),
    ],
)
def test_range_is_aligned_to_rounding_intervals(run_fit, rounding, requested, options, expected):
    values = rounding(np.random.default_rng(20).uniform(80, 120, 100_000))
    report = run_fit(values, "chebyshev(2)", "--range", *requested, *options)
    assert report["range"] == pytest.approx(expected, abs=1e-9)
    assert report["events"] == np.count_nonzero((values >= expected[0]) & (values <= expected[1]))
    if rounding is not round_to_digits:  # whose last interval is not centred on its value
        assert_recovers(report, c1=0, c2=0)


def test_stored_model_range_is_aligned_to_rounding_intervals(run_fit, tmp_path):
    x, slope = stats.Observable("x", 10, 30), stats.Parameter("slope", -0.1, -1, 1)
    stats.write_hs3(tmp_path / "model.json", stats.Exponential(x, slope))
    values = np.round(np.random.default_rng(21).exponential(20, 200_000))
    report = run_fit(values, tmp_path / "model.json", "--plot", tmp_path / "fit.png")
    assert report["range"] == [10.5, 29.5]
    assert report["events"] == np.count_nonzero((values > 10) & (values < 30))
    assert_recovers(report, slope=-0.05)


@pytest.mark.parametrize(("step", "sigma"), [(1, 0.8), (1, 1.5), (0.25, 0.3)])
def test_width_of_about_one_step_excludes_the_rounding(run_fit, step, sigma):
    random = np.random.default_rng(22)
    exact = np.r_[random.normal(100.3, sigma, 200_000), random.uniform(70, 130, 50_000)]
    report = run_fit(step * np.round(exact / step), "gaussian + exponential", "--range", 80, 120)
    assert_recovers(report, mean=100.3, sigma=sigma)


def test_rounded_peak_on_a_sparse_background_excludes_the_rounding(run_fit):
    random = np.random.default_rng(23)
    exact = np.r_[random.normal(5000.3, 0.8, 8000), random.uniform(0, 20_000, 12_000)]
    assert_recovers(run_fit(np.round(exact), "gaussian + exponential"), mean=5000.3, sigma=0.8)


def test_stored_model_width_excludes_the_rounding(run_fit, tmp_path):
    x, sigma = stats.Observable("x", -10.5, 10.5), stats.Parameter("sigma", 1.5, 0.1, 5)
    stats.write_hs3(tmp_path / "model.json", stats.Gaussian(x, 0, sigma))
    values = np.round(np.random.default_rng(24).normal(0, 1, 50_000))
    assert_recovers(run_fit(values, tmp_path / "model.json"), sigma=1)


def minimize_quadratic_nll(values, lower, upper):
    """Return the minimum negative log-likelihood of a quadratic, by SciPy in Legendre's basis."""

    def compute_nll(coefficients):
        density = np.polynomial.Legendre([1, *coefficients], [lower, upper])(values)
        return -np.log(np.maximum(density, 1e-300) / (upper - lower)).sum()

    options = {"xatol": 1e-8, "fatol": 1e-8}
    return optimize.minimize(compute_nll, [0.1, 0.1], method="Nelder-Mead", options=options).fun


@pytest.mark.parametrize(("lower", "upper"), [(-1, 2), (60, 120), (5279, 5281), (-9e-4, -8e-4)])
@pytest.mark.parametrize("beta", [(2, 2), (0.8, 0.7)], ids=["concave", "convex"])
def test_polynomial_reaches_the_minimum_on_any_range(run_fit, lower, upper, beta):
    random = np.random.default_rng(17)
    values = lower + (upper - lower) * np.r_[random.beta(*beta, 2000), random.uniform(size=2000)]
    report = run_fit(values, "polynomial(2)", "--range", lower, upper)
    expected = minimize_quadratic_nll(values, lower, upper)
    assert report["nll"] == pytest.approx(expected, abs=1e-3)
    polynomial = np.polynomial.Polynomial(get_values(report, "c"))
    assert abs(polynomial.coef[0]) == 1
    shifted = polynomial(np.polynomial.Polynomial([lower, 1]))
    density = shifted(values - lower) / shifted.integ()(upper - lower)
    assert -np.log(density).sum() == pytest.approx(expected, abs=1e-3)


def test_polynomial_errors_and_fixed_coefficients(run_fit):
    random = np.random.default_rng(18)
    values = 2 + 3 * np.r_[random.beta(2, 2, 30_000), random.uniform(size=10_000)]
    report = run_fit(values, "polynomial(2)", "--range", 2, 5, "--minos")
    c0, c1, c2 = get_values(report, "c")
    assert c0 == -1
    powers, integrals = values ** np.c_[[1, 2]], np.array([21 / 2, 117 / 3])
    scores = powers / (c0 + [c1, c2] @ powers) - np.c_[integrals / (3 * c0 + integrals @ [c1, c2])]
    expected = np.linalg.inv(scores @ scores.T)
    np.testing.assert_allclose(np.array(report["covariance"])[1:, 1:], expected, rtol=0.01)
    error = report["parameters"]["c2"]["error"]
    assert report["parameters"]["c2"]["minos"] == pytest.approx([-error, error], rel=0.1)
    cubic = run_fit(values, "polynomial(3)", "--range", 2, 5, "--fix", "c3=0")
    assert get_values(cubic, "c") == pytest.approx([c0, c1, c2, 0], rel=1e-3)


def draw_far_from_zero():
    random = np.random.default_rng(22)
    return 5279 + 2 * np.r_[random.beta(2, 3, 1000), random.uniform(size=1000)]


def test_polynomial_starts_do_not_change_the_minimum(run_fit):
    values = draw_far_from_zero()
    report = run_fit(values, "polynomial(2)", "--range", 5279, 5281, "--set", "c1=0")
    assert report["nll"] == pytest.approx(minimize_quadratic_nll(values, 5279, 5281), abs=1e-3)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--minos"], "no interval for the coefficient c1"),
        (["--fix", "c1=0"], "the options for c1"),
        (["--limit", "c2=0:"], "the options for c2"),
    ],
)
def test_ill_conditioned_powers_raise_an_error_that_names_the_coefficient(
    cli_error, tmp_path, options, expected
):
    np.savez(path := tmp_path / "values.npz", x=draw_far_from_zero())
    message = cli_error("fit", path, "--column", "x", "--model", "polynomial(4)", *options)
    assert expected in message
    assert "use chebyshev(N)" in message


@pytest.mark.parametrize("kind", ["input", "link", "model"])
def test_force_never_replaces_an_input(cli_error, tmp_path, kind):
    data, model, link = tmp_path / "data.csv", tmp_path / "model.json", tmp_path / "plot.png"
    data.write_text("x\n1\n2\n4\n")
    model.write_text("{}")
    link.symlink_to(data)
    option = {"input": ["-o", data], "link": ["--plot", link], "model": ["-o", model]}[kind]
    message = cli_error("fit", data, "--column", "x", "--model", model, *option, "--force")
    assert "input" in message
    assert (data.read_text(), model.read_text()) == ("x\n1\n2\n4\n", "{}")


def test_product_of_two_peak_shapes_is_fitted(run_fit):
    random = np.random.default_rng(5)
    candidates = scipy_stats.cauchy(50, 2).rvs(6000, random)
    is_accepted = random.random(6000) < np.exp(-0.5 * ((candidates - 53) / 6) ** 2)
    values = np.r_[candidates[is_accepted], random.uniform(0, 100, 2000)]
    report = run_fit(values, "breitwigner * gaussian + chebyshev(1)", "--range", 0, 100)
    for name, expected in {"mean": 50, "width": 4, "mean_2": 53, "sigma": 6}.items():
        fitted = report["parameters"][name]
        assert abs(fitted["value"] - expected) < 4 * fitted["error"] < 0.8 * expected


@pytest.mark.parametrize("seed", range(3))
def test_product_of_backgrounds_reaches_the_lower_minimum(run_fit, seed):
    random = np.random.default_rng(seed)
    candidates = random.exponential(3, 60_000)
    values = candidates[random.random(len(candidates)) < (1 + 0.5 * candidates) / 6]
    report = run_fit(values, "exponential * polynomial(1)", "--range", 0, 10)
    assert_recovers(report, slope=-1 / 3, c1=0.5)


@pytest.mark.parametrize("unrounded_count", [1, 100, 4000])
def test_unrounded_minority_does_not_hide_the_rounding(run_fit, unrounded_count):
    exact = np.random.default_rng(2).normal(50, 2, 20_000)
    values = np.r_[exact[:unrounded_count], 2 * np.round(exact[unrounded_count:] / 2)]
    report = run_fit(values, "gaussian")
    assert report["binned"]
    assert_recovers(report, mean=50, sigma=2)


def test_unrounded_minority_does_not_move_the_default_range(run_fit):
    exact = np.random.default_rng(25).uniform(9.5, 30.5, 20_000)
    assert run_fit(np.r_[exact[:200], np.round(exact[200:])], "exponential")["range"] == [9.5, 30.5]
