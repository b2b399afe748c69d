"""Computes reference values in ROOT's Python: `root_workspace_reference.py DIRECTORY`.

ROOT reads each workspace in DIRECTORY and exports it again, and exports models of its own. For each
file, references.out gets a point and the change of the NLL from the initial values to that point.
"""

import json
import sys
from pathlib import Path

import ROOT

CONVOLUTIONS = {
    "fft_positive": [
        "x[60,120]",
        "Landau::line(x,m[80,70,110],2)",
        "SUM::blur(f[0.7,0,1]*Gaussian::core(x,0,s[1.5,0.1,5]), Gaussian::tail(x,-1,4))",
    ],
    "fft_negative": [
        "x[-9,-2]",
        "Exponential::line(x,c[-0.3,-2,2])",
        "Gaussian::blur(x,0,s[1,0.1,5])",
    ],
}


def compute_change(nll, parameters):
    initial_nll = nll.getVal()
    start = {p: p.getVal() for p in parameters if not p.isConstant()}
    for index, (parameter, value) in enumerate(start.items()):
        parameter.setVal(value * 1.02 + 0.01 * index)
    change = {p.GetName(): p.getVal() for p in start}, nll.getVal() - initial_nll
    for parameter, value in start.items():
        parameter.setVal(value)
    return change


def add_workspace(path, references):
    workspace = ROOT.RooWorkspace()
    ROOT.RooJSONFactoryWSTool(workspace).importJSON(str(path))
    config, data = workspace["analysis"], workspace["observed"]
    probe, change = compute_change(config.createNLL(data), config.GetPdf().getParameters(data))
    names = json.loads(path.read_text())["misc"]["femtobarn"].get("names", {})
    references[path.name] = {names.get(name, name): value for name, value in probe.items()}, change
    # ROOT 6.40 cannot export an analysis without categories, or a shapefactor.
    if path.stem == "categories":
        ROOT.RooJSONFactoryWSTool(workspace).exportJSON(str(path.with_name("root_" + path.name)))
        references["root_" + path.name] = probe, change


def add_convolution(path, commands, references):
    workspace = ROOT.RooWorkspace()
    for command in (*commands, "FCONV::model(x,line,blur)"):
        workspace.factory(command)
    model = workspace["model"]
    data = model.generate({workspace["x"]}, 200)
    workspace.Import(data)
    ROOT.RooJSONFactoryWSTool(workspace).exportJSON(str(path))
    references[path.name] = compute_change(model.createNLL(data), model.getParameters(data))


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    ROOT.RooAbsReal.defaultIntegratorConfig().setEpsRel(1e-10)
    ROOT.RooAbsReal.defaultIntegratorConfig().setEpsAbs(1e-10)
    all_references = {}
    for file in sorted(directory.glob("*.json")):
        add_workspace(file, all_references)
    for name, model_commands in CONVOLUTIONS.items():
        add_convolution(directory / f"{name}.json", model_commands, all_references)
    (directory / "references.out").write_text(json.dumps(all_references))
