"""The calls of sweep.py in RooFit and RooStats. Data sets are built outside the timed call."""

import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import ROOT
from task import (
    FELDMAN_COUSINS_TOYS,
    INTEGRAL_MEANS,
    KERNEL_GRID_SIZE,
    SCAN_POINT_COUNT,
    TOY_SIZE,
    count_bins,
)

# The function to time, and the function that extracts the numbers from its result.
Call = tuple[Callable[[], Any], Callable[[Any], dict[str, float]]]


def label_values(values: Any) -> dict[str, float]:
    """Return numbers by their index."""
    return {str(index): float(value) for index, value in enumerate(np.ravel(values))}


def make_workspace(task: dict[str, Any]) -> Any:
    """Return a workspace that holds `model`. The statement "a >= b" sets the lower limit of a."""
    workspace = ROOT.RooWorkspace("workspace")
    for name, (lower, upper) in (task["observables"] | task["conditions"]).items():
        if name not in ("k", "cut"):  # the categories
            workspace.factory(f"{name}[{lower},{upper}]").setBins(
                1000 if name == "x" else 20, "cache"
            )
    for name, (start, lower, upper) in task["parameters"].items():
        workspace.factory(f"{name}[{start},{lower},{upper}]")
    for name, (counts, axes) in task["histograms"].items():
        variables, ranges = [workspace[axis] for axis in axes], list(axes.values())
        workspace.Import(
            ROOT.RooDataHist.from_numpy(counts.ravel(), variables, counts.shape, ranges, name=name)
        )
    for statement in filter(None, map(str.strip, task["factory"].split(";"))):
        if statement.count(" ") == 2 and " >= " in statement:
            variable, limit = (workspace[name] for name in statement.split(" >= "))
            limit.setVal(limit.getMin())  # a data set drops the events outside the current range
            variable.setRange(limit, ROOT.RooFit.RooConst(variable.getMax()))
        elif isinstance(model := workspace.factory(statement), ROOT.RooFFTConvPdf):
            model.setBufferFraction(0.0 if "sin" in statement else 1.0)  # a periodic shape wraps
            if task["conditions"]:  # a table in both observables is its quick way
                model.setCacheObservables({workspace["x"], workspace["e"]})
    return workspace


class Analysis:
    """A task's workspace and data, with a `prepare_` method for each kind of call."""

    def __init__(self, task: dict[str, Any]) -> None:
        self.task, self.workspace = task, make_workspace(task)
        self.model = self.workspace.pdf("model")
        self.columns = {
            name: (values > 0).astype(np.int32) if name in ("k", "cut") else values
            for name, values in task["columns"].items()
            if self.workspace.arg(name)
        }
        self.size = len(next(iter(self.columns.values())))
        self.data = ROOT.RooDataSet.from_numpy(self.columns, self.get_variables(self.columns))
        self.observables = self.get_variables(task["observables"])
        self.x = self.observables[0]
        self.conditions = set(self.get_variables(set(task["conditions"]) - {"k"}))
        self.options: dict[str, Any] = {"Offset": True}
        if self.conditions:
            self.options["ConditionalObservables"] = self.conditions
        if "ASUM" in task["factory"]:
            self.options["Extended"] = False

    def get_variables(self, names: Any) -> list[Any]:
        """Return the workspace's variables of these names."""
        return [self.workspace[name] for name in names]

    def get_values(self, _: Any = None) -> dict[str, float]:
        """Return the current values of the parameters."""
        return {name: self.workspace[name].getVal() for name in self.task["parameters"]}

    def reset_parameters(self) -> None:
        """Set the parameters to their initial values."""
        for name, (start, _, _) in self.task["parameters"].items():
            self.workspace[name].setVal(start)
            self.workspace[name].removeError()

    def fit(self, data: Any = None, **options: Any) -> None:
        """Fit `data`, which defaults to the task's events, from the initial values."""
        self.reset_parameters()
        data = self.data if data is None else data
        self.model.fitTo(data, PrintLevel=-1, PrintEvalErrors=-1, **self.options, **options)

    def minimize(self, nll: Any = None) -> Any:
        """Return a minimiser at the minimum of `nll`, which defaults to that of the events."""
        self.nll = nll or self.model.createNLL(self.data, **self.options)
        minuit = ROOT.RooMinimizer(self.nll)
        minuit.setPrintLevel(-1)
        minuit.migrad()
        minuit.hesse()
        return minuit

    def make_histogram(self, bin_count: int) -> Any:
        """Return the histogram of the first observable."""
        limits = self.x.getMin(), self.x.getMax()
        counts = np.histogram(self.columns[self.x.GetName()], bin_count, limits)[0]
        self.x.setBins(bin_count)
        return ROOT.RooDataHist.from_numpy(counts.astype(float), [self.x], [bin_count], [limits])

    def make_hypotheses(self) -> list[Any]:
        """Return the models with a signal and without."""
        configs = []
        for value in (20, 0):
            config = ROOT.RooStats.ModelConfig(f"signal_{value}", self.workspace)
            config.SetPdf(self.model)
            config.SetObservables("x")
            config.SetParametersOfInterest("ns")
            config.SetNuisanceParameters(",".join(set(self.task["parameters"]) - {"ns"}))
            self.workspace["ns"].setVal(value)
            config.SetSnapshot({self.workspace["ns"]})
            configs.append(config)
        return configs

    def make_frame(self) -> Any:
        """Return a frame with the data and the model's curve."""
        frame = self.x.frame(40)
        self.data.plotOn(frame)
        options = {"ProjWData": (self.conditions, self.data, True)} if self.conditions else {}
        self.model.plotOn(frame, Normalization=(self.size, ROOT.RooAbsReal.NumEvent), **options)
        return frame


def prepare_fit(analysis: Analysis) -> Call:
    """Prepare one of the fits."""
    call, workspace, model = analysis.task["call"], analysis.workspace, analysis.model
    data = analysis.data
    options: dict[str, Any] = {}
    if call == "weights":
        columns = analysis.columns | {"w": np.resize([0.5, 1.5], analysis.size)}
        variables = [analysis.x, workspace.factory("w[1,0,9]")]
        data = ROOT.RooDataSet.from_numpy(columns, variables, weight_name="w")
        options = {"SumW2Error": True}
    elif call == "ranges":
        analysis.x.setRange("low", 1, 3)
        analysis.x.setRange("high", 4, 10)
        options = {"Range": "low,high"}
    elif call == "constraint":
        options = {"ExternalConstraints": {workspace.factory("Gaussian::known(0.6, sigma, 0.01)")}}
    elif call in ("binned", "chi-square"):
        data, options = analysis.make_histogram(count_bins(analysis.size)), {"IntegrateBins": 0.0}

    def fit_chi_square() -> None:
        analysis.reset_parameters()
        model.chi2FitTo(data, PrintLevel=-1, DataError=ROOT.RooAbsData.Expected, **options)

    def get_values(_: Any) -> dict[str, float]:
        # RooFit's fractions refer to the whole range.
        return {k: v for k, v in analysis.get_values().items() if (call, k) != ("ranges", "f")}

    run = fit_chi_square if call == "chi-square" else lambda: analysis.fit(data, **options)
    return run, get_values


def prepare_many_fits(analysis: Analysis) -> Call:
    """Prepare the fits of toys or of parts of the events, or one fit of the parts' sum."""
    call, model, x = analysis.task["call"], analysis.model, analysis.x
    count, values = analysis.size // TOY_SIZE, analysis.columns["x"]
    parts = np.array_split(values, 3) if call == "likelihood_sum" else []
    if call == "fit_many":
        parts = np.split(values[: count * TOY_SIZE], count)
    sets = [ROOT.RooDataSet.from_numpy({"x": part}, [x]) for part in parts]

    def run_toys() -> None:
        for _ in range(count):
            analysis.reset_parameters()
            analysis.fit(model.generate({x}, TOY_SIZE))

    def fit_sum() -> None:
        analysis.reset_parameters()
        terms = [model.createNLL(part, Offset=True) for part in sets]
        analysis.minimize(ROOT.RooAddition("sum", "", terms))

    def fit_parts() -> None:
        for part in sets:
            analysis.fit(part)

    return {"toys": run_toys, "likelihood_sum": fit_sum}.get(call, fit_parts), analysis.get_values


def prepare_profile(analysis: Analysis) -> Call:
    """Prepare a Minos interval, a contour, a scan or a significance."""
    call, minuit = analysis.task["call"], analysis.minimize()
    poi = analysis.workspace[analysis.task["poi"]]
    if call == "minos":
        return (
            lambda: minuit.minos(ROOT.RooArgSet(poi)),
            lambda _: label_values([poi.getErrorLo(), poi.getErrorHi()]),
        )
    if call == "contour":
        return (
            lambda: minuit.contour(poi, analysis.workspace["sigma"], 1.515, 0, 0, 0, 0, 0, 20),
            lambda frame: label_values(max(frame.getObject(1).GetX())),
        )
    profile = analysis.nll.createProfile({poi})
    profile.getVal()
    points = np.linspace(0.35, 0.45, SCAN_POINT_COUNT) if call == "scan" else [0.3]

    def scan() -> list[float]:
        poi.setVal(0.5)
        return [(poi.setVal(point), profile.getVal())[1] for point in points]

    return scan, label_values if call == "scan" else lambda v: label_values(math.sqrt(2 * v[0]))


def prepare_envelope(analysis: Analysis) -> Call:
    """Prepare the fits of two models, and the scan of their envelope."""
    poi = analysis.workspace[analysis.task["poi"]]
    points = poi.getVal() + np.linspace(-1, 1, SCAN_POINT_COUNT)

    def scan_model(model: Any) -> list[float]:
        analysis.reset_parameters()
        minuit = analysis.minimize(nll := model.createNLL(analysis.data))
        penalty = 0.5 * len(model.getParameters(analysis.data))
        poi.setConstant(True)
        values = [(poi.setVal(v), minuit.migrad(), nll.getVal() + penalty)[2] for v in points]
        poi.setConstant(False)
        return values

    models = analysis.get_variables(["model", "model1"])
    return (
        lambda: np.min([scan_model(model) for model in models], axis=0),
        lambda values: label_values(values - min(values)),
    )


def prepare_test(analysis: Analysis) -> Call:
    """Prepare a limit, a significance or a Feldman-Cousins interval of the yield `ns`."""
    call, data, poi = analysis.task["call"], analysis.data, analysis.workspace["ns"]
    signal, background = analysis.make_hypotheses()
    ROOT.RooStats.AsymptoticCalculator.SetPrintLevel(-1)
    analysis.fit()
    lower, upper = max(poi.getVal() - 3 * poi.getError(), 0), poi.getVal() + 3 * poi.getError()

    def compute_significance() -> float:
        analysis.reset_parameters()
        calculator = ROOT.RooStats.AsymptoticCalculator(data, signal, background)
        calculator.SetOneSidedDiscovery(True)
        return float(calculator.GetHypoTest().Significance())

    def compute_limit() -> float:
        analysis.reset_parameters()
        calculator = ROOT.RooStats.AsymptoticCalculator(data, background, signal)
        calculator.SetOneSided(True)
        inverter = ROOT.RooStats.HypoTestInverter(calculator)
        inverter.UseCLs(True)
        inverter.SetConfidenceLevel(0.95)
        inverter.SetFixedScan(15, lower, upper)
        return float(inverter.GetInterval().UpperLimit())

    def compute_interval() -> float:
        calculator = ROOT.RooStats.FrequentistCalculator(data, background, signal)
        calculator.SetToys(FELDMAN_COUSINS_TOYS, 1)
        statistic = ROOT.RooStats.ProfileLikelihoodTestStat(analysis.model)
        calculator.GetTestStatSampler().SetTestStatistic(statistic)
        inverter = ROOT.RooStats.HypoTestInverter(calculator)
        inverter.SetConfidenceLevel(0.9)
        inverter.SetFixedScan(10, lower, upper)
        return float(inverter.GetInterval().UpperLimit())

    runs = {"discovery": compute_significance, "limit": compute_limit}
    return runs.get(call, compute_interval), label_values


def prepare_plot(analysis: Analysis) -> Call:
    """Prepare a projection of the fit, or its chi-square."""
    analysis.fit()
    if analysis.task["call"] == "goodness":
        return lambda: analysis.make_frame().chiSquare(), lambda _: {}
    return analysis.make_frame, lambda frame: label_values(max(frame.getObject(1).GetY()))


def prepare_sweights(analysis: Analysis) -> Call:
    """Prepare the sWeights of the mixture's components."""
    size, workspace = analysis.size, analysis.workspace
    model = workspace.factory(f"SUM::both(ns[{0.4 * size},0,1e9]*g, nb[{0.6 * size},0,1e9]*b)")
    for parameter in analysis.get_variables(analysis.task["parameters"]):
        parameter.setConstant()
    yields = ROOT.RooArgList(workspace["ns"], workspace["nb"])

    def compute_weights() -> Any:
        data = ROOT.RooDataSet(analysis.data)
        return ROOT.RooStats.SPlot("s", "", data, model, yields), data

    return compute_weights, lambda pair: label_values(pair[1].to_numpy()["ns_sw"][:5])


def prepare_density(analysis: Analysis) -> Call:
    """Prepare the values of a marginal density or of a kernel estimate."""
    call, x, variables = analysis.task["call"], analysis.x, analysis.observables
    if call == "marginal":
        points = np.linspace(x.getMin(), x.getMax(), 102)[1:-1]

        def evaluate_marginal() -> list[float]:
            marginal, norm = analysis.model.createProjection(variables[1:]), ROOT.RooArgSet(x)
            return [(x.setVal(point), marginal.getVal(norm))[1] for point in points]

        return evaluate_marginal, label_values

    def evaluate_kernels() -> Any:
        if call == "kernel":
            shape = ROOT.RooKeysPdf("k", "", x, analysis.data, ROOT.RooKeysPdf.MirrorBoth)
            return shape.createHistogram("x", KERNEL_GRID_SIZE)
        shape = ROOT.RooNDKeysPdf("k", "", variables, analysis.data, "m")
        return shape.createHistogram("x,y", KERNEL_GRID_SIZE, KERNEL_GRID_SIZE)

    return evaluate_kernels, lambda _: {}


def prepare_integral(analysis: Analysis) -> Call:
    """Prepare the integral over a part of the range."""
    analysis.x.setRange("part", 4, 6)
    variables, mean = ROOT.RooArgSet(analysis.x), analysis.workspace["mu"]
    means = itertools.cycle(INTEGRAL_MEANS)

    def integrate() -> float:
        mean.setVal(next(means))
        return float(analysis.model.createIntegral(variables, variables, "part").getVal())

    return integrate, label_values


def prepare_generation(analysis: Analysis) -> Call:
    """Prepare the generation of as many events as the task has."""
    variables, model = set(analysis.observables), analysis.model
    prototype = analysis.data.reduce(analysis.conditions) if analysis.conditions else None
    return (
        lambda: model.generate(variables, prototype or analysis.size),
        lambda events: {str(name): values.mean() for name, values in events.to_numpy().items()},
    )


def prepare_hs3(analysis: Analysis) -> Call:
    """Prepare writing or reading an HS3 file."""
    path = str(Path(analysis.task["directory"], "root.json"))

    def write() -> None:
        ROOT.RooJSONFactoryWSTool(analysis.workspace).exportJSON(path)

    def read() -> None:
        workspace = ROOT.RooWorkspace()
        ROOT.RooJSONFactoryWSTool(workspace).importJSON(path)

    write()
    return write if analysis.task["call"] == "write_hs3" else read, lambda _: {}


PREPARERS = {
    prepare_fit: "fit minuit weights ranges constraint binned chi-square",
    prepare_many_fits: "toys fit_many likelihood_sum",
    prepare_profile: "minos contour scan significance",
    prepare_envelope: "envelope",
    prepare_test: "limit discovery feldman_cousins",
    prepare_plot: "project goodness",
    prepare_sweights: "sweights",
    prepare_density: "marginal kernel kernel_2d",
    prepare_integral: "integral",
    prepare_generation: "generate",
    prepare_hs3: "write_hs3 read_hs3",
}
_analyses: list[Analysis] = []  # keeps the workspaces, which own the models


def prepare_call(task: dict[str, Any]) -> Call | None:
    """Return the call to time and the function that extracts its answers, or None."""
    if not task["factory"] and "kernel" not in task["call"]:
        return None
    for prepare, calls in PREPARERS.items():
        if task["call"] in calls.split():
            _analyses.append(Analysis(task))
            return prepare(_analyses[-1])
    return None


def warm_up() -> None:
    """Compile the bindings of the common calls once, before the processes of the tasks fork."""
    ROOT.gROOT.SetBatch()
    ROOT.gErrorIgnoreLevel = ROOT.kFatal
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    task = {
        "factory": "EXPR::model('exp(slope*x)', x, slope)",
        "observables": {"x": (0, 1)},
        "conditions": {},
        "parameters": {"slope": (0, -1, 1)},
        "histograms": {"h": (np.ones(2), {"x": (0, 1)})},
        "columns": {"x": np.linspace(0.1, 0.9, 9)},
    }
    for call in ("fit", "binned", "project", "generate"):
        if prepared := prepare_call(task | {"call": call}):
            prepared[1](prepared[0]())
