"""The uncertainty of sWeights in a second fit."""

import pickle

import numpy as np
import pytest
import scipy.optimize
import scipy.stats as ss

import femtobarn
from femtobarn import stats
from femtobarn.stats import Observable, Parameter, Sum

M, T = Observable("m", 0, 10), Observable("t", 0, 8)
SIGMA = Parameter("sigma", 1.2, 0.3, 4)
MASS_MODEL = Sum(
    [
        stats.Gaussian(M, Parameter("mean", 5, 3, 7), SIGMA),
        stats.Exponential(M, Parameter("slope", -0.1)),
    ],
    yields=[Parameter("s", 1500), Parameter("b", 3000)],
)
# The second fit reuses the names of two parameters, which are nevertheless its own.
TIME_MODEL = Sum([stats.Exponential(T, Parameter("slope", -0.5))], yields=[Parameter("s", 1500)])


def generate_events(seed):
    """A broad peak on a background whose times differ from the signal's."""
    rng = np.random.default_rng(seed)
    signal_count, background_count = rng.poisson([1500, 3000])
    signal = ss.truncnorm.rvs(-5 / 1.2, 5 / 1.2, 5, 1.2, signal_count, random_state=rng)
    background = ss.truncexpon.rvs(1, 0, 10, background_count, random_state=rng)
    times = (
        ss.truncexpon.rvs(4, 0, 2, signal_count, random_state=rng),
        rng.uniform(0, 8, background_count),
    )
    return {"m": np.r_[signal, background], "t": np.concatenate(times)}


DATA = generate_events(0)


@pytest.fixture(scope="module")
def mass_fit():
    return stats.fit(MASS_MODEL, DATA)


@pytest.fixture(scope="module")
def weights(mass_fit):
    return stats.sweights(MASS_MODEL, DATA, mass_fit)[0]


def fit_times(weights, data=DATA, **options):
    return stats.fit(TIME_MODEL, data, weights=weights, **options)


def compute_reference_covariance(mass_values, time_values, factors):
    """The sandwich of all estimating equations of arXiv:2112.04574, by finite differences."""

    def compute_densities(mean, sigma, slope):
        peak = ss.truncnorm.pdf(DATA["m"], -mean / sigma, (10 - mean) / sigma, mean, sigma)
        return np.array([peak, slope * np.exp(slope * DATA["m"]) / np.expm1(10 * slope)])

    def compute_terms(point):
        """Return each event's term of each equation, and the parts that are not sums."""
        yields, shape, (w00, w01, w11), (slope, count) = np.split(point, [2, 5, 8])
        total = yields @ compute_densities(*shape)
        ratios = compute_densities(*shape) / total
        shape_scores = [
            yields
            @ (compute_densities(*shape + step) - compute_densities(*shape - step))
            / (2e-4 * total)
            for step in 1e-4 * np.identity(3)
        ]
        weights = factors * np.linalg.solve([[w00, w01], [w01, w11]], ratios)[0]
        time_score = DATA["t"] + 1 / slope - 8 / -np.expm1(-8 * slope)
        products = [ratios[0] ** 2, ratios[0] * ratios[1], ratios[1] ** 2]
        terms = np.array([*ratios, *shape_scores, *products, weights * time_score, weights])
        return terms, np.array([1, 1, 0, 0, 0, w00, w01, w11, 0, count])

    def compute_equations(point):
        terms, constants = compute_terms(point)
        return terms.sum(axis=1) - constants

    point = np.array([*(mass_values[name] for name in ("s", "b", "mean", "sigma", "slope"))])
    point = np.r_[point, 2, 1, 2, time_values["slope"], time_values["s"]]
    point[5:8] = compute_terms(point)[0][5:8].sum(axis=1)
    jacobian = scipy.optimize.approx_fprime(point, compute_equations, 1e-5 * np.abs(point))
    influence = np.linalg.solve(jacobian, compute_terms(point)[0])[-2:]
    return influence @ influence.T


@pytest.mark.parametrize("is_corrected", [False, True])
def test_covariance_matches_the_estimating_equations(mass_fit, is_corrected, device):
    factors = (DATA["t"] < 8) / (0.5 + 0.03 * DATA["m"]) if is_corrected else 1.0
    for values in (mass_fit, mass_fit.values):
        weights = stats.sweights(MASS_MODEL, DATA, values, device=device)[0] * factors
        result = fit_times(weights, device=device)
        assert result.valid
        assert result.names == ["slope", "s"]
        # The reference's sandwich of the mass fit equals its covariance only asymptotically.
        expected = compute_reference_covariance(mass_fit.values, result.values, factors)
        np.testing.assert_allclose(np.diag(result.covariance), np.diag(expected), rtol=0.05)
        correlation = expected[0, 1] / np.sqrt(np.diag(expected).prod())
        assert result.correlation[0, 1] == pytest.approx(correlation, abs=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fixed": {"sigma": 1.2, "mean": 5}},
        {"constraints": [stats.Constraint(SIGMA, 1.2, 0.03)]},
    ],
    ids=["free", "fixed", "constrained"],
)
def test_weighted_yield_has_the_error_of_the_mass_fit(options):
    mass_fit = stats.fit(MASS_MODEL, DATA, **options)
    result = fit_times(stats.sweights(MASS_MODEL, DATA, mass_fit)[0])
    assert result.values["s"] == pytest.approx(mass_fit.values["s"], rel=1e-5)
    assert result.errors["s"] == pytest.approx(mass_fit.errors["s"], rel=0.01)
    lower, upper = result.minos("s")
    assert (upper - lower) / 2 == pytest.approx(result.errors["s"], rel=0.01)


def test_pulls_have_unit_width():
    pulls = []
    for seed in range(1, 301):
        data = generate_events(seed)
        weights = stats.sweights(MASS_MODEL, data, stats.fit(MASS_MODEL, data).values)[0]
        for result in (fit_times(weights, data), fit_times(np.asarray(weights), data)):
            truth = {"slope": -0.5, "s": 1500}
            pulls.append([(result.values[k] - x) / result.errors[k] for k, x in truth.items()])
    np.testing.assert_allclose(np.std(pulls[::2], axis=0), 1, atol=0.12)
    np.testing.assert_allclose(np.mean(pulls[::2], axis=0), 0, atol=0.2)
    assert np.std(pulls[1::2], axis=0)[1] > 1.3  # of fixed weights


def test_selections_and_copies_keep_the_uncertainty(weights):
    mask = DATA["t"] < 4
    expected = fit_times(weights, ranges={"t": (0, 4)}).errors
    order = np.argsort(DATA["t"])
    zeroed = weights.copy()
    zeroed[~mask] = 0
    for variant, times in (
        (weights[mask], DATA["t"][mask]),
        (weights[order][::-1], DATA["t"][order][::-1]),
        (pickle.loads(pickle.dumps(weights[mask])), DATA["t"][mask]),
        (weights.astype(np.float32), DATA["t"]),
        (zeroed, DATA["t"]),
    ):
        result = fit_times("w", {"t": times, "w": variant}, ranges={"t": (0, 4)})
        assert result.errors == pytest.approx(expected, rel=1e-5)
    assert fit_times(np.asarray(weights), ranges={"t": (0, 4)}).errors["s"] < 0.9 * expected["s"]
    assert type(weights**2) is np.ndarray
    assert np.isscalar(weights.sum())


def test_categories_and_sums_share_the_uncertainty(weights):
    is_odd = np.arange(len(weights)) % 2
    half = Sum(TIME_MODEL.components, yields=[TIME_MODEL.parameters[1] / 2])
    expected = fit_times(weights).errors
    model = stats.Simultaneous("k", {0: half, 1: half})
    by_column = stats.Likelihood(model, DATA | {"k": is_odd}, weights=weights)
    parts = {k: stats.WeightedEvents({"t": DATA["t"][k::2]}, weights[k::2]) for k in (0, 1)}
    for likelihood in (by_column, stats.Likelihood(model, parts)):
        assert stats.fit(likelihood).errors == pytest.approx(expected, rel=1e-5)
        restored = pickle.loads(pickle.dumps(likelihood))
        assert stats.fit(restored).errors == pytest.approx(expected, rel=1e-5)


def test_sum_of_all_components_has_the_errors_of_unit_weights(mass_fit):
    signal, background = stats.sweights(MASS_MODEL, DATA, mass_fit)
    expected = fit_times(np.ones(len(signal))).errors
    assert fit_times(signal + background).errors == pytest.approx(expected, rel=1e-4)


def test_blinded_shape_gives_the_same_errors(weights):
    peak = stats.Gaussian(M, Parameter("mean", 5, 3, 7).blinded("phrase", 1), SIGMA)
    model = Sum([peak, MASS_MODEL.components[1]], yields=MASS_MODEL.arguments["yields"])
    blinded = stats.sweights(model, DATA, stats.fit(model, DATA))[0]
    assert fit_times(blinded).errors == pytest.approx(fit_times(weights).errors, rel=1e-4)


def test_weights_on_a_gpu_keep_the_uncertainty(mass_fit, weights, gpu):
    data = {name: femtobarn.to_device(column, gpu) for name, column in DATA.items()}
    result = fit_times(stats.sweights(MASS_MODEL, data, mass_fit)[0], data)
    assert result.errors == pytest.approx(fit_times(weights).errors, rel=1e-5)


def test_result_must_be_a_valid_fit_of_the_model(weights):
    with pytest.raises(femtobarn.ArgumentError, match="parameter 'mean', but the result does not"):
        stats.sweights(MASS_MODEL, DATA, fit_times(weights))
    unfinished = stats.fit(MASS_MODEL, DATA, start={"s": 10}, max_evaluations=1, retries=0)
    with pytest.raises(femtobarn.ArgumentError, match="not valid"):
        stats.sweights(MASS_MODEL, DATA, unfinished)
