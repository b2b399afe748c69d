"""Computes reference values for test_stats_hs3.py in ROOT's Python: `root_reference.py DIRECTORY`.

The script exports ROOT's own models to DIRECTORY. It writes the negative log-likelihood that ROOT
gives for each model in DIRECTORY to nll.json.
"""

import json
import sys
from pathlib import Path

import numpy as np
import ROOT

VARIABLES = (
    "x[5,7] y[0,3] m[5.8,5,7] s[0.2,0.01,1] a[1.2,0.1,5] n[3,1,9] c[-1,-9,9] f[0.3,0,1] k[9]"
)
MODELS = [
    "SUM::model(f*CBShape::p(x,m,s,a,n), Exponential::b(x,c))",
    "SUM::model(k*CrystalBall::p(x,m,s,a,n,2,4), n*Chebychev::b(x,{f,0.1}))",
    "PROD::model(Gaussian::p(x,expr::mean('m+0.1*a',m,a),prod::width(s,a)), Polynomial::b(y,{f}))",
    "SUM::model(f*BifurGauss::p(x,m,s,f), s*Bernstein::b(x,{a,n,f}), ArgusBG::r(x,7.2,c,0.5))",
    "SUM::model(f*Lognormal::p(x,m,a), s*Gamma::b(x,n,a,4), Uniform::r(x))",
    "EXPR::model('TMath::Exp(-x/a)*(1+f*cos(n*x*TMath::Pi()))+TMath::Power(x,-2)', x, a, f, n)",
    "ExtendPdf::model(Gaussian::p(x,sum::mean(m,f),0.3), k)",
]


def compute_nll(workspace, name, points):
    model = workspace[name]
    observed = [
        workspace[key] for key in points if workspace.var(key) and model.dependsOn(workspace[key])
    ]
    data = ROOT.RooDataSet.from_numpy(
        {v.GetName(): points[v.GetName()] for v in observed}, observed
    )
    return model.createNLL(data).getVal()


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    points = dict(np.load(directory / "points.npz"))
    ROOT.RooAbsReal.defaultIntegratorConfig().setEpsRel(1e-10)
    ROOT.RooAbsReal.defaultIntegratorConfig().setEpsAbs(1e-10)
    nll_by_file = {}
    for path in directory.glob("femtobarn*.json"):
        workspace = ROOT.RooWorkspace()
        ROOT.RooJSONFactoryWSTool(workspace).importJSON(str(path))
        nll_by_file[path.name] = compute_nll(
            workspace, json.loads(path.read_text())["misc"]["femtobarn"]["model"], points
        )
    for k, model_command in enumerate(MODELS):
        workspace = ROOT.RooWorkspace()
        for command in (*VARIABLES.split(), model_command):
            workspace.factory(command)
        ROOT.RooJSONFactoryWSTool(workspace).exportJSON(str(directory / f"root{k}.json"))
        nll_by_file[f"root{k}.json"] = compute_nll(workspace, "model", points)
    (directory / "nll.json").write_text(json.dumps(nll_by_file))
