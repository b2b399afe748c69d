"""The workloads in RooFit, with its vectorised back end. Its data set is built outside the time."""

from typing import Any

import numpy as np
import ROOT
from task import run_peer_task

F1 = ["Gaussian::s(x[5,7], mu, sigma)", "Exponential::b(x, lam)", "SUM::model(f*s, b)"]
FACTORY = {
    "F1": F1,
    "F4": F1,
    "binned": F1,
    "F2": [
        "CrystalBall::s(x[5,5.6], mu, sigma, aL, nL, aR, nR)",
        "Chebychev::b(x, {c1, c2})",
        "SUM::model(ns*s, nb*b)",
    ],
    "F3": [
        "EXPR::line('1/((x*x-M*M)*(x*x-M*M)+M*M*G*G)', x[60,120], M, G)",
        "FFTConvPdf::s(x, line, CBShape::r(x, 0, sigma, a, 3))",
        "SUM::model(f*s, Exponential::b(x, lam))",
    ],
    "S60": [
        "x[5,7]",
        *(
            f"SUM::m{k}(ns{k}*Gaussian::s{k}(x, mu, sigma{k % 2}),"
            f" nb{k}*Exponential::b{k}(x, lam{k}))"
            for k in range(19)
        ),
        "k[" + ",".join(f"c{k}={k}" for k in range(19)) + "]",
        "SIMUL::model(k, " + ",".join(f"c{k}=m{k}" for k in range(19)) + ")",
    ],
    "2-D": [
        *F1[:2],
        "PROD::st(s, Exponential::ts(t[0,10], fast))",
        "PROD::bt(b, Exponential::tb(t, slow))",
        "SUM::model(f*st, bt)",
    ],
    "formula": ["EXPR::model('exp(-x/tau)*(1+a*cos(w*x))', x[0,10], tau, a, w)"],
}


def prepare_call(name: str, parameters: dict[str, Any], truth: dict[str, float], data: Any) -> Any:
    """Return the call to time."""
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    workspace = ROOT.RooWorkspace()
    for key, (start, lower, upper) in parameters.items():
        workspace.factory(f"{key}[{start},{lower},{upper}]")
    for line in FACTORY[name]:
        workspace.factory(line)
    model, x = workspace["model"], workspace["x"]
    options: dict[str, Any] = {"PrintLevel": -1, "PrintEvalErrors": -1, "Offset": True}
    if name == "F3":
        x.setBins(2000, "cache")
        workspace["s"].setBufferFraction(1.0)
    if name == "binned":
        x.setBins(200)
        events = ROOT.RooDataHist.from_numpy(
            data["counts"].astype(float), [x], bins=[200], ranges=[(5, 7)]
        )
        options["IntegrateBins"] = 0.0
    else:
        columns = {
            key: column.astype(np.int32) if key == "k" else column for key, column in data.items()
        }
        events = ROOT.RooDataSet.from_numpy(columns, [workspace[key] for key in data])

    def fit(sample: Any = events) -> dict[str, float]:
        for key, (start, _, _) in parameters.items():
            workspace[key].setVal(start)
            workspace[key].removeError()
        model.fitTo(sample, **options)
        return {key: workspace[key].getVal() for key in parameters}

    def run_toys() -> dict[str, float]:
        for _ in range(1000):
            for key, value in truth.items():
                workspace[key].setVal(value)
            fit(model.generate({x}, 1000))
        return {}

    return run_toys if name == "F4" else fit


if __name__ == "__main__":
    run_peer_task(prepare_call)
