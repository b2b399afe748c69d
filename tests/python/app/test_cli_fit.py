"""The options, the models and the output of `femtobarn fit`."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats as scipy_stats

import femtobarn
from femtobarn import files, plots, stats
from femtobarn.cli import main, model_text

MODEL_OPTIONS = ["--column", "M", "--range", 5, 7, "--model", "gaussian + exponential"]


@pytest.fixture
def spectrum_path(tmp_path):
    """A file of 3,000 Gaussian events at 5.6, 7,000 with the slope -1, and 2 outliers."""
    random = np.random.default_rng(1)
    background = scipy_stats.truncexpon(2, loc=5).rvs(7000, random)
    mass = np.concatenate([random.normal(5.6, 0.06, 3000), background, [1, 9]])
    files.write(tmp_path / "data.csv", {"M": mass, "n": np.arange(len(mass))})
    return tmp_path / "data.csv"


@pytest.fixture
def run_fit(cli):
    return lambda *arguments: json.loads(cli("fit", *arguments, "--json"))


@pytest.fixture
def fit_values(run_fit, tmp_path):
    def run(values, model, *options):
        np.savez(tmp_path / "values.npz", x=values)
        return run_fit(tmp_path / "values.npz", "--column", "x", "--model", model, *options)

    return run


def assert_recovers(report, **expected):
    assert report["valid"]
    for name, value in expected.items():
        actual = report["parameters"][name]
        assert abs(actual["value"] - value) < 3.5 * actual["error"], (name, actual)


@pytest.mark.parametrize("minimizer", ["newton", "minuit"])
def test_peak_on_a_background(run_fit, spectrum_path, minimizer):
    report = run_fit(spectrum_path, *MODEL_OPTIONS, "--minimizer", minimizer)
    assert_recovers(report, mean=5.6, sigma=0.06, slope=-1, n_gaussian=3000, n_exponential=7000)
    assert (report["events"], report["excluded"]) == (10_000, 2)


def test_single_gaussian_matches_the_sample_moments(fit_values):
    values = np.random.default_rng(2).normal(-3e4, 20, 4000)
    report = fit_values(values, "Gauss", "--range", -30300, -29700)
    mean, sigma = (report["parameters"][name] for name in ("mean", "sigma"))
    assert mean["value"] == pytest.approx(values.mean(), abs=0.02 * mean["error"])
    assert sigma["value"] == pytest.approx(values.std(), abs=0.02 * sigma["error"])
    assert mean["error"] == pytest.approx(values.std() / 4000**0.5, rel=1e-3)
    nll = -scipy_stats.norm.logpdf(values, values.mean(), values.std()).sum()
    assert report["nll"] == pytest.approx(nll, abs=1e-3)


def test_three_peaks_are_found_from_left_to_right(fit_values):
    random = np.random.default_rng(3)
    peaks = [
        random.normal(mean, 0.08, count)
        for mean, count in [(9.46, 6000), (10.02, 2000), (10.36, 999)]
    ]
    values = np.concatenate([*peaks, random.uniform(8.5, 11.5, 15_000)])
    report = fit_values(values, "gaussian + gaussian + gaussian + chebyshev(1)")
    assert_recovers(report, mean=9.46, mean_2=10.02, mean_3=10.36, n_gaussian_3=999, c1=0)


def test_double_gaussian_shares_one_peak(fit_values):
    random = np.random.default_rng(4)
    values = np.concatenate([random.normal(0, 1, 6000), random.normal(0, 3, 4000)])
    report = fit_values(values, "gaussian + gaussian", "--range", -15, 15)
    assert_recovers(report, sigma=1, sigma_2=3, n_gaussian=6000)


def test_two_exponentials(fit_values):
    random = np.random.default_rng(10)
    values = np.concatenate([random.exponential(2, 6000), random.exponential(0.2, 4000)])
    assert_recovers(fit_values(values, "exp + exp"), slope=-0.5, slope_2=-5, n_exponential=6000)


def test_narrow_peak_in_a_wide_range(fit_values):
    random = np.random.default_rng(5)
    values = np.concatenate([random.normal(3.1, 0.03, 500), random.exponential(15, 20_000)])
    report = fit_values(values, "gaussian + exponential", "--range", 0, 120)
    assert_recovers(report, mean=3.1, sigma=0.03, slope=-1 / 15, n_gaussian=500)


def test_polynomial_that_is_negative_at_zero(fit_values):
    values = 50 + 70 * np.sqrt(np.random.default_rng(6).uniform(size=20_000))  # density x - 50
    assert_recovers(fit_values(values, "polynomial(1)", "--range", 60, 120), c1=1 / 50)


def test_negative_alpha_moves_the_tail_to_the_right(fit_values):
    values = -scipy_stats.crystalball(1.2, 4).rvs(10_000, np.random.default_rng(7))
    report = fit_values(values, "crystalball", "--range", -5, 12, "--set", "alpha=-1.5")
    assert_recovers(report, mean=0, sigma=1, alpha=-1.2, n=4)


def test_product_of_gaussian_and_exponential(fit_values):
    values = np.random.default_rng(8).normal(0.5, 1, 10_000)  # exp(-x^2 / 2) exp(x / 2)
    report = fit_values(values, "gaussian * exponential", "--fix", "mean=0", "--range", -6, 6)
    assert_recovers(report, sigma=1, slope=0.5)


def test_convolution_matches_its_closed_form(fit_values):
    random = np.random.default_rng(9)
    values = 90 + 1.25 * random.standard_cauchy(10_000) + random.normal(0, 2, 10_000)
    closed_form, numerical = (
        fit_values(values, model, "--range", 60, 120)
        for model in ["voigt", "convolve(breit_wigner, gaussian)"]
    )
    assert_recovers(numerical, mean=90, width=2.5, sigma=2)
    for name, expected in closed_form["parameters"].items():
        actual = numerical["parameters"][name]["value"]
        assert actual == pytest.approx(expected["value"], abs=0.02 * expected["error"])


def test_fix_limit_and_cut(run_fit, spectrum_path):
    options = ["--fix", "sigma=0.07", "--limit", "mean=5.61:", "--cut", "n % 2 == 0"]
    report = run_fit(spectrum_path, *MODEL_OPTIONS, *options)
    mean, sigma = (report["parameters"][name] for name in ("mean", "sigma"))
    assert (sigma["value"], sigma["error"], sigma["fixed"]) == (0.07, 0, True)
    assert (mean["value"], mean["at_limit"]) == (pytest.approx(5.61), True)
    assert mean["limits"] == [5.61, None]
    assert report["events"] == 5000


def test_minos_interval_flags_the_end_at_a_limit(cli, run_fit, spectrum_path, tmp_path):
    unlimited = run_fit(spectrum_path, *MODEL_OPTIONS)["parameters"]["mean"]
    upper = unlimited["value"] + 0.5 * unlimited["error"]
    options = [*MODEL_OPTIONS, "--minos", "--limit", f"mean=5:{upper}"]
    mean = run_fit(spectrum_path, *options)["parameters"]["mean"]
    assert mean["minos"] == pytest.approx([-unlimited["error"], 0.5 * unlimited["error"]], rel=0.02)
    assert mean["minos_at_limit"] == [False, True]
    assert "minos + ends at a limit" in cli(
        "fit", spectrum_path, *options, "-o", tmp_path / "fit.csv"
    )
    flags = files.read(tmp_path / "fit.csv", ["minos_upper_at_limit"])["minos_upper_at_limit"]
    assert flags.tolist() == [1, 0, 0, 0, 0]


def test_table_output_and_plot(cli, run_fit, spectrum_path, tmp_path):
    output, plot = tmp_path / "fit.csv", tmp_path / "fit.png"
    text = cli("fit", spectrum_path, *MODEL_OPTIONS, "--minos", "--output", output, "--plot", plot)
    parameters = run_fit(spectrum_path, *MODEL_OPTIONS, "--minos")["parameters"]
    mean = parameters["mean"]
    cells = next(line for line in text.splitlines() if line.startswith("mean")).split()
    numbers = [f"{mean['value']:.4f}", f"{mean['error']:.4f}"]
    assert cells == ["mean", *numbers, *(f"{end:+.4f}" for end in mean["minos"])]
    assert "10,000 events (2 more lie outside)" in text
    table = files.read(output, ["value", "minos_lower", "valid"])
    assert table["value"].tolist() == [record["value"] for record in parameters.values()]
    assert table["minos_lower"].tolist() == [record["minos"][0] for record in parameters.values()]
    assert table["valid"].all()
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_column_name_is_not_parsed_as_markup(cli, spectrum_path, tmp_path):
    name = "[/bold] $x^{$ :smile:"
    files.write(tmp_path / "markup.csv", {name: files.read(spectrum_path, ["M"])["M"]})
    options = ["--column", name, *MODEL_OPTIONS[2:], "--plot", tmp_path / "markup.svg"]
    assert name in cli("fit", tmp_path / "markup.csv", *options)


def test_invalid_fit_exits_with_status_3(spectrum_path, capsys):
    model = ["--model", "exponential * exponential"]  # only the sum of the slopes matters
    status = main(["fit", str(spectrum_path), "--column", "M", *model, "--json"])
    output, errors = capsys.readouterr()
    assert status == 3
    assert json.loads(output)["valid"] is False
    assert "the fit is not valid" in errors


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--column", "mass"], "no column 'mass'; the file has M, n"),
        (["--column", "sqrt(M - 2)"], "line 10002: column 'sqrt(M - 2)' holds NaN"),
        (["--model", "gaussian + landua"], "'landua' is no shape"),
        (["--model", "gaussian +"], "cannot read the model"),
        (["--model", "chebyshev(99)"], "at most 12"),
        (["--model", "convolve(gaussian, relbreitwigner)"], "cannot be a resolution"),
        (["--range", 7, 5], "7"),
        (["--range", 20, 30], "no events in the range 20 to 30; 'M' runs from 1 to 9"),
        (["--range", 5, "inf"], "inf"),
        (["--cut", "M > 100"], "no row passes the cut"),
        (["--set", "mean=8"], "mean starts at 8, outside its limits 5 to 7"),
        (["--set", "sigma=2", "--limit", "sigma=0.01:1"], "outside its limits 0.01 to 1"),
        (["--set", "sigma"], "not of the form NAME=VALUE"),
        (["--limit", "sigma=1"], "not of the form NAME=LOW:HIGH"),
        (["--limit", "sigma=2:1"], "2 is not below 1"),
        (["--fix", "width=2"], "no parameter 'width'; the model has mean, sigma, slope"),
        (["--fix", "sigma=-1"], "sigma"),
        (["--minimizer", "simplex"], "simplex"),
        (["--plot", "fit.doc"], "must end in one of .png"),
        (["--device", f"cuda:{len(femtobarn.gpus())}"], "GPU"),
    ],
    ids=lambda value: " ".join(map(str, value)) if isinstance(value, list) else "",
)
def test_invalid_options_are_rejected(cli_error, spectrum_path, tmp_path, options, message):
    outputs = ["--output", tmp_path / "out.csv", "--plot", tmp_path / "out.png"]
    assert message in cli_error("fit", spectrum_path, *MODEL_OPTIONS, *outputs, *options)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([5.5, np.nan], "index 1: column 'M' holds NaN"),
        (np.ones((4, 3)), "'M' has the shape (4, 3)"),
        (5.5, "'M' has the shape ()"),
        ([], "no rows"),
        (["5.5"], "does not hold real numbers"),
    ],
)
def test_invalid_data_are_rejected(cli_error, tmp_path, values, message):
    np.savez(tmp_path / "bad.npz", M=values)
    assert message in cli_error(
        "fit", tmp_path / "bad.npz", *MODEL_OPTIONS, "-o", tmp_path / "out.csv"
    )


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from([*model_text.SHAPES, "convolve", *"()+*,2-. \0"])).map("".join))
def test_any_model_text_parses_or_raises_value_error(text):
    try:
        term = model_text.parse(text)
    except ValueError:
        return
    assert term.kind in (*model_text.SHAPES, "sum", "product", "convolve")


DIMUON_FILES = {
    "fits/Zmumu_Run2011A_masses.csv": (91.19, 0.6),
    "fits/psi2s.csv.gz": (3.686, 0.01),
    "fits/upsilon1s.csv.gz": (9.460, 0.02),
    "root/uproot-Zmumu.root": (91.19, 0.6),
}


@pytest.mark.parametrize("name", DIMUON_FILES)
@pytest.mark.parametrize("background", ["exponential", "chebyshev(2)", "polynomial(1)"])
@pytest.mark.parametrize(
    "peak",
    [
        "gaussian",
        "breitwigner",
        "voigt",
        "crystalball",
        "doublecrystalball",
        "convolve(breitwigner, gaussian)",
    ],
)
def test_recorded_dimuons_need_no_start_values(run_fit, reference_data, name, peak, background):
    model = f"{peak} + {background}"
    report = run_fit(reference_data / name, "--column", "M", "--model", model)
    mass, tolerance = DIMUON_FILES[name]  # the known mass; radiation and the scale shift the peak
    assert report["valid"]
    assert report["parameters"]["mean"]["value"] == pytest.approx(mass, abs=tolerance)


@pytest.mark.parametrize(
    ("name", "options", "names"),
    [
        (
            "psi2s",
            "--model gaussian+exponential",
            {"mu": "mean", "lam": "slope", "ns": "n_gaussian", "nb": "n_exponential"},
        ),
        (
            "zmumu",
            "--model convolve(relbreitwigner,crystalball)+exponential --support 30 150"
            " --fix width=2.4952 --fix n=3",
            {"M": "mass", "lam": "slope", "ns": "n_relbreitwigner", "nb": "n_exponential"},
        ),
    ],
    ids=["psi2s", "zmumu"],
)
def test_command_reproduces_the_reference_fit(
    run_fit, reference_data, device, name, options, names
):
    reference = json.loads((reference_data / "fits" / f"{name}.fit.json").read_text())
    report = run_fit(
        reference_data / "fits" / reference["file"],
        *["--column", "M", "--range", *reference["range"], "--cut", "Q1*Q2 < 0"],
        *["--minos", "--device", device, *options.split()],
    )
    assert report["events"] == reference["events"]
    assert report["nll"] == pytest.approx(reference["iminuit"]["nll"], abs=0.01)
    for reference_name, expected in reference["iminuit"]["parameters"].items():
        actual = report["parameters"][names.get(reference_name, reference_name)]
        assert actual["value"] == pytest.approx(expected["value"], abs=0.02 * expected["hesse"])
        assert actual["error"] == pytest.approx(expected["hesse"], rel=0.01)
        assert actual["minos"] == pytest.approx(expected["minos"], rel=0.01)


@pytest.mark.parametrize("extended", [True, False])
def test_plot_shows_the_fitted_event_counts(spectrum_path, extended):
    data = files.read(spectrum_path, ["M"])
    x = stats.Observable("M", 5, 7)
    shapes = [stats.Gaussian(x, 5.6, 0.06), stats.Exponential(x, -1)]
    yields = [stats.Parameter(name, 5000, 0, 20_000) for name in "sb"]
    fractions = [stats.Parameter("f", 0.5, 0, 1)]
    model = stats.Sum(shapes, yields=yields) if extended else stats.Sum(shapes, fractions=fractions)
    result = stats.fit(model, data)
    main_axes, pull_axes = plots.fit(result, bins=50).axes
    points, total, peak, _ = (line.get_ydata() for line in main_axes.lines)
    signal = result.values["s"] if extended else 10_000 * result.values["f"]
    assert sum(points) == 10_000
    assert 50 * np.mean(total) == pytest.approx(10_000, rel=1e-3)
    assert 50 * np.mean(peak) == pytest.approx(signal, rel=1e-3)
    assert 0.7 < np.std([bar.get_height() for bar in pull_axes.containers[0]]) < 1.3


@pytest.mark.parametrize(
    ("cut", "is_rejected"),
    [
        ("M < 5.4 or M > 5.8", True),
        ("n % 2 == 0 && abs(M - 5.6) > 0.2", True),
        ("M > 5.2 and n > 10", True),
        ("M > 4 and M < 8", False),
        ("M > 5.2 or n % 2 == 0", False),
        ("M > 5.2 or isfinite(n)", False),
    ],
)
def test_cut_that_removes_part_of_the_range_is_rejected(
    cli, cli_error, spectrum_path, cut, is_rejected
):
    text = (cli_error if is_rejected else cli)("fit", spectrum_path, *MODEL_OPTIONS, "--cut", cut)
    assert ("the cut rejects values of 'M'" in text) == is_rejected


def test_start_of_a_yield_may_be_set(run_fit, spectrum_path):
    report = run_fit(spectrum_path, *MODEL_OPTIONS, "--set", "n_gaussian=2500")
    assert_recovers(report, n_gaussian=3000)
