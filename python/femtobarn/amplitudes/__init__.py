"""Amplitude analysis: Dalitz plots, waves and mixing. A model is a `femtobarn.stats.Shape`."""

from femtobarn.amplitudes.background import Background
from femtobarn.amplitudes.coefficients import Cartesian, CpCartesian, CpCoefficient, Polar
from femtobarn.amplitudes.dalitz_plot import DalitzMap, DalitzPlot, Veto
from femtobarn.amplitudes.distributions import (
    ArgandCurve,
    BinnedPulls,
    WaveProjection,
    compute_argand_curve,
    compute_pulls,
    project_waves,
)
from femtobarn.amplitudes.fit_fractions import FitFractions, compute_fit_fractions
from femtobarn.amplitudes.four_body import (
    FourBody,
    FourBodyPhaseSpace,
    FourBodyWave,
    TabulatedBreitWigner,
    compute_running_width,
)
from femtobarn.amplitudes.isobar import ChargePair, Isobar, Wave
from femtobarn.amplitudes.line_shapes import (
    BreitWigner,
    Flatte,
    FlatteChannel,
    FormulaLine,
    GeneralisedLass,
    GounarisSakurai,
    KMatrix,
    Lass,
    LineShape,
    NonResonant,
    Pole,
    RhoOmega,
    Spline,
)
from femtobarn.amplitudes.minima import LocalMinimum, find_minima
from femtobarn.amplitudes.mixing import Mixing
from femtobarn.amplitudes.model import AmplitudeModel, compute_amplitudes, compute_intensity
from femtobarn.amplitudes.model_reader import list_model_names, read_model
from femtobarn.amplitudes.model_writer import write_model
from femtobarn.amplitudes.momenta import compute_invariants
from femtobarn.amplitudes.sample import Sample, SampleErrors, compute_sample_errors
from femtobarn.amplitudes.spin import (
    Chain,
    ChannelBreitWigner,
    HelicityModel,
    MultichannelBreitWigner,
    WidthChannel,
    find_redundant_parameters,
)
from femtobarn.amplitudes.vertices import (
    BlattWeisskopf,
    FormFactor,
    HelicityVertex,
    LsVertex,
    MomentumPower,
    ParityVertex,
    Particle,
    Vertex,
    list_ls_vertices,
)

__all__ = [
    "AmplitudeModel",
    "ArgandCurve",
    "Background",
    "BinnedPulls",
    "BlattWeisskopf",
    "BreitWigner",
    "Cartesian",
    "Chain",
    "ChannelBreitWigner",
    "ChargePair",
    "CpCartesian",
    "CpCoefficient",
    "DalitzMap",
    "DalitzPlot",
    "FitFractions",
    "Flatte",
    "FlatteChannel",
    "FormFactor",
    "FormulaLine",
    "FourBody",
    "FourBodyPhaseSpace",
    "FourBodyWave",
    "GeneralisedLass",
    "GounarisSakurai",
    "HelicityModel",
    "HelicityVertex",
    "Isobar",
    "KMatrix",
    "Lass",
    "LineShape",
    "LocalMinimum",
    "LsVertex",
    "Mixing",
    "MomentumPower",
    "MultichannelBreitWigner",
    "NonResonant",
    "ParityVertex",
    "Particle",
    "Polar",
    "Pole",
    "RhoOmega",
    "Sample",
    "SampleErrors",
    "Spline",
    "TabulatedBreitWigner",
    "Vertex",
    "Veto",
    "Wave",
    "WaveProjection",
    "WidthChannel",
    "compute_amplitudes",
    "compute_argand_curve",
    "compute_fit_fractions",
    "compute_intensity",
    "compute_invariants",
    "compute_pulls",
    "compute_running_width",
    "compute_sample_errors",
    "find_minima",
    "find_redundant_parameters",
    "list_ls_vertices",
    "list_model_names",
    "project_waves",
    "read_model",
    "write_model",
]
