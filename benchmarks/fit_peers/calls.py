"""The calls that sweep.py times in femtobarn, and the numbers that each returns."""

import itertools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from task import (
    FELDMAN_COUSINS_TOYS,
    INTEGRAL_MEANS,
    KERNEL_GRID_SIZE,
    SCAN_POINT_COUNT,
    TOY_SIZE,
    count_bins,
)

from femtobarn import stats


class Feature(NamedTuple):
    """A model and a call on it.

    Attributes:
        model: The model of the call.
        roofit: Statements of RooFit's factory language, separated by ";", that define `model`.
        call: A key of CALLS.
        text: The same model for `femtobarn fit --model`, if that can name it.
        generator: The shape from which the events are drawn, if that is not `model`.
        truth: The values at which the events are drawn. Other parameters take their start.
        histograms: The histograms that `roofit` names.
        poi: The parameter of a scan or an interval.
        alternatives: For an envelope, the models that RooFit knows as `model`, `model1`, ...
    """

    model: stats.Shape
    roofit: str = ""
    call: str = "fit"
    text: str = ""
    generator: stats.Shape | None = None
    truth: Mapping[str, float] = {}
    histograms: Mapping[str, stats.Histogram] = {}
    poi: str = "f"
    alternatives: tuple[stats.Shape, ...] = ()


class Job(NamedTuple):
    """A feature with its events, its device, and a directory for files."""

    feature: Feature
    model: stats.Shape
    data: dict[str, Any]
    device: str
    directory: Path

    @property
    def event_count(self) -> int:
        """The number of rows of `data`."""
        return len(next(iter(self.data.values())))

    def fit(self, data: Any = None, **options: Any) -> stats.Result:
        """Fit the model to `data`, which defaults to the job's events."""
        data = self.data if data is None else data
        return stats.fit(self.model, data, device=self.device, **options)


# Each number by name, with the scale on which its difference from a peer's is measured.
Answers = dict[str, tuple[float, float]]


class Call(NamedTuple):
    """The function to time, and the function that extracts the numbers from its result."""

    run: Callable[[], Any]
    get_answers: Callable[[Any], Answers] = lambda _: {}


def generate_events(feature: Feature, count: int) -> dict[str, Any]:
    """Return the events that a feature is timed on."""
    random = np.random.default_rng(1)
    shape = feature.generator or feature.model
    conditions = {"e": random.uniform(0.2, 0.9, count), "k": random.integers(0, 2, count)}
    truth = {p.name: feature.truth[p.name] for p in shape.parameters if p.name in feature.truth}
    return shape.generate(count, truth, seed=1, conditions=conditions)


def make_histogram(x: stats.Observable, values: Any, bin_count: int) -> stats.Histogram:
    """Return a histogram with equal bins over the range of `x`."""
    counts, edges = np.histogram(values, bin_count, (x.lower, x.upper))
    return stats.Histogram(counts, {x.name: edges})


def _get_fitted_values(result: stats.Result) -> Answers:
    return {name: (result.values[name], error) for name, error in result.errors.items() if error}


def _label_values(values: Any, scale: Any) -> Answers:
    pairs = np.broadcast(values, scale)
    return {str(index): (float(value), float(unit)) for index, (value, unit) in enumerate(pairs)}


def _prepare_fit(job: Job, **options: Any) -> Call:
    return Call(lambda: job.fit(**options), _get_fitted_values)


def _prepare_binned_fit(job: Job, **options: Any) -> Call:
    x = job.model.observables[0]
    histogram = make_histogram(x, job.data[x.name], count_bins(job.event_count))
    return _prepare_fit(job, data=histogram, **options)


def _prepare_constrained_fit(job: Job) -> Call:
    sigma = next(p for p in job.model.parameters if p.name == "sigma")
    return _prepare_fit(job, constraints=[stats.Constraint(sigma, 0.6, 0.01)])


def _prepare_likelihood_sum(job: Job) -> Call:
    def run() -> stats.Result:
        parts = np.array_split(job.data["x"], 3)
        a, b, c = (stats.Likelihood(job.model, {"x": x}, device=job.device) for x in parts)
        return stats.fit(a + b + c)

    return Call(run, _get_fitted_values)


def _prepare_template_fit(job: Job) -> Call:
    x, count = job.model.observables[0], job.event_count
    bin_count = count_bins(count)
    templates = [
        (
            make_histogram(x, shape.generate(3 * count, seed=0)["x"], bin_count),
            stats.Parameter(name, count / 2, 0, 2 * count),
        )
        for name, shape in zip(("ns", "nb"), job.model.children, strict=True)
    ]
    np.save(job.directory / "templates.npy", [histogram.counts for histogram, _ in templates])
    counts = make_histogram(x, job.data["x"], bin_count)
    return Call(lambda: stats.fit(templates, counts, device=job.device), _get_fitted_values)


def _prepare_minos(job: Job) -> Call:
    result, poi = job.fit(), job.feature.poi
    return Call(lambda: result.minos(poi), lambda ends: _label_values(ends, result.errors[poi]))


def _prepare_scan(job: Job) -> Call:
    result, points = job.fit(), np.linspace(0.35, 0.45, SCAN_POINT_COUNT)
    return Call(lambda: result.scan("f", points), lambda deltas: _label_values(deltas, 1))


def _prepare_contour(job: Job) -> Call:
    result = job.fit()
    return Call(
        lambda: result.contour("f", "sigma", points=20),
        lambda points: _label_values(np.max(points, axis=0)[0], result.errors["f"]),
    )


def _prepare_significance(job: Job) -> Call:
    result = job.fit()
    return Call(lambda: result.significance("f", 0.3), lambda z: _label_values(abs(z), 1))


def _prepare_projection(job: Job) -> Call:
    result, name = job.fit(), job.model.observables[0].name

    def get_height(projection: stats.Projection) -> Answers:
        height = max(projection.curve) * projection.reference_width
        return _label_values(height, 0.1 * height)

    return Call(lambda: stats.project(result, observable=name, bins=40), get_height)


def _prepare_envelope(job: Job) -> Call:
    models, poi = [job.model, *job.feature.alternatives], job.feature.poi
    parameter = next(p for p in job.model.parameters if p.name == poi)
    points = parameter.start + np.linspace(-1, 1, SCAN_POINT_COUNT)
    return Call(
        lambda: stats.fit_envelope(models, job.data, device=job.device).scan(poi, points),
        lambda deltas: _label_values(deltas - min(deltas), 1),
    )


def _prepare_sweights(job: Job) -> Call:
    yields = [0.4 * job.event_count, 0.6 * job.event_count]
    model = stats.Sum(job.model.children, yields=yields)
    return Call(
        lambda: stats.sweights(model, job.data, {}, device=job.device),
        lambda weights: _label_values(weights[0][:5], 0.1),
    )


def _prepare_kernel_estimate(job: Job) -> Call:
    observables = job.model.observables
    axes = [np.linspace(x.lower, x.upper, KERNEL_GRID_SIZE) for x in observables]
    points = {x.name: grid.ravel() for x, grid in zip(observables, np.meshgrid(*axes), strict=True)}
    kind: Any = stats.KernelEstimate if len(axes) == 1 else stats.KernelEstimate2D
    samples = [job.data[x.name] for x in observables]
    return Call(lambda: kind(*observables, *samples).density(points, device=job.device))


def _prepare_marginal(job: Job) -> Call:
    x = job.model.observables[0]
    points = {x.name: np.linspace(x.lower, x.upper, 102)[1:-1]}
    return Call(
        lambda: job.model.density(points, device=job.device),
        lambda values: _label_values(values, 0.01 * max(values)),
    )


def _prepare_integral(job: Job) -> Call:
    means = itertools.cycle(INTEGRAL_MEANS)
    return Call(
        lambda: job.model.integral({"x": (4, 6)}, {"mu": next(means)}),
        lambda value: _label_values(value, 0.01),
    )


def _prepare_generation(job: Job) -> Call:
    def get_means(events: dict[str, Any]) -> Answers:
        if not job.device.startswith("cpu"):
            return {}
        # The scale is 10 standard deviations of the difference between two samples.
        columns = {x.name: events[x.name] for x in job.model.observables}
        return {k: (v.mean(), 10 * v.std() * np.sqrt(2 / len(v))) for k, v in columns.items()}

    return Call(
        lambda: job.model.generate(job.event_count, seed=0, conditions=job.data, device=job.device),
        get_means,
    )


def _prepare_toys(job: Job) -> Call:
    count = job.event_count // TOY_SIZE
    return Call(
        lambda: stats.toys(job.model, n_toys=count, n_events=TOY_SIZE, seed=0, device=job.device)
    )


def _prepare_fit_many(job: Job) -> Call:
    offsets = np.arange(0, job.event_count + 1, TOY_SIZE)
    data = {"x": job.data["x"][: offsets[-1]]}
    return Call(
        lambda: stats.fit_many(job.model, data, offsets, device=job.device),
        lambda study: {k: (study.values[k][-1], study.errors[k][-1]) for k in study.values},
    )


def _prepare_hs3_reading(job: Job) -> Call:
    stats.write_hs3(path := job.directory / "read.json", job.model, force=True)
    return Call(lambda: stats.read_hs3(path))


def _prepare_feldman_cousins(job: Job) -> Call:
    return Call(
        lambda: stats.compute_interval(
            job.fit(), "ns", n_toys=FELDMAN_COUSINS_TOYS, seed=0, device=job.device
        )
    )


CALLS: dict[str, Callable[[Job], Call]] = {
    "fit": _prepare_fit,
    "weights": lambda job: _prepare_fit(job, weights=np.resize([0.5, 1.5], job.event_count)),
    "ranges": lambda job: _prepare_fit(job, ranges={"x": [(1, 3), (4, 10)]}),
    "constraint": _prepare_constrained_fit,
    "minuit": lambda job: _prepare_fit(job, minimizer="minuit"),
    "binned": _prepare_binned_fit,
    "chi-square": lambda job: _prepare_binned_fit(job, statistic="chi_square"),
    "likelihood_sum": _prepare_likelihood_sum,
    "templates": _prepare_template_fit,
    "minos": _prepare_minos,
    "scan": _prepare_scan,
    "contour": _prepare_contour,
    "significance": _prepare_significance,
    "goodness": lambda job: Call(job.fit().goodness_of_fit),
    "project": _prepare_projection,
    "envelope": _prepare_envelope,
    "sweights": _prepare_sweights,
    "kernel": _prepare_kernel_estimate,
    "kernel_2d": _prepare_kernel_estimate,
    "density": lambda job: Call(
        lambda: job.model.density(job.data, device=job.device),
        lambda values: _label_values(values[:5], 1e-6),
    ),
    "marginal": _prepare_marginal,
    "integral": _prepare_integral,
    "generate": _prepare_generation,
    "toys": _prepare_toys,
    "fit_many": _prepare_fit_many,
    "estimate_start": lambda job: Call(lambda: stats.estimate_start(job.model, job.data)),
    "find_peaks": lambda job: Call(lambda: stats.find_peaks(job.data, job.model.observables[0])),
    "write_hs3": lambda job: Call(
        lambda: stats.write_hs3(job.directory / "written.json", job.model, force=True)
    ),
    "read_hs3": _prepare_hs3_reading,
    "limit": lambda job: Call(
        lambda: stats.compute_upper_limit(job.fit(), "ns"),
        lambda limit: _label_values(limit.observed, 0.1 * limit.observed),
    ),
    "discovery": lambda job: Call(
        lambda: stats.compute_significance(job.fit(), "ns", alternative=20),
        lambda significance: _label_values(significance.observed, 1),
    ),
    "feldman_cousins": _prepare_feldman_cousins,
}
