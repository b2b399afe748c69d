"""Line shapes R(s) of waves. Their formulas are in docs/amplitudes-line-shapes.md."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.amplitudes.arguments import (
    require_complex,
    require_complex_list,
    require_optional_value,
    require_value,
    require_values,
)
from femtobarn.stats.arguments import (
    require_bool,
    require_float,
    require_host_array,
    require_instance,
    require_list,
    require_str,
)
from femtobarn.stats.complex_expression import AnyValue
from femtobarn.stats.expression import Expr, Observable, Parameter, Value, from_native
from femtobarn.stats.formula_text import parse
from femtobarn.stats.functions import sqrt
from femtobarn.stats.records import Record


class LineShape(Record):
    """The dependence of a wave on the squared mass s of its pair: the base of all line shapes.

    The wave supplies the spin, the radius and the daughters' masses, so one line shape can serve
    several waves. Its values are validated when a model is built.
    """


def _require_named_values(kind: str, **values: Any) -> dict[str, Value]:
    return {name: require_value(value, f"{kind}'s {name}") for name, value in values.items()}


class BreitWigner(LineShape):
    """The relativistic Breit-Wigner function 1 / (m0^2 - s - i m0 Gamma(s)).

    Args:
        mass: The pole mass m0, in GeV.
        width: The width at the pole mass, in GeV.
        running_width: Whether the width depends on s. Otherwise it is constant.
    """

    def __init__(self, mass: Value, width: Value, running_width: bool = True) -> None:
        super().__init__(
            "BreitWigner",
            **_require_named_values("BreitWigner", mass=mass, width=width),
            running_width=require_bool(running_width, "running_width"),
        )


class GounarisSakurai(LineShape):
    """The Gounaris-Sakurai function, for a resonance of spin 1 that decays to two pions.

    Args:
        mass: The pole mass, in GeV.
        width: The width at the pole mass, in GeV.
    """

    def __init__(self, mass: Value, width: Value) -> None:
        kind = "GounarisSakurai"
        super().__init__(kind, **_require_named_values(kind, mass=mass, width=width))


class FlatteChannel(Record):
    """A decay channel of a `Flatte`, which also takes the tuple of these arguments in its place.

    Args:
        coupling: The coupling g, in GeV^2.
        mass_a: The mass of the first particle, in GeV.
        mass_b: The mass of the second particle, in GeV.
    """

    def __init__(self, coupling: Value, mass_a: float, mass_b: float) -> None:
        super().__init__(
            "FlatteChannel",
            coupling=require_value(coupling, "a channel's coupling"),
            mass_a=require_float(mass_a, "a channel's mass_a"),
            mass_b=require_float(mass_b, "a channel's mass_b"),
        )


def _convert_channel(channel: Any) -> FlatteChannel:
    if isinstance(channel, FlatteChannel):
        return channel
    items = require_list(channel, "each of channels")
    if len(items) != 3:
        raise ArgumentError(f"a channel has {len(items)} items; give (coupling, mass_a, mass_b)")
    return FlatteChannel(*items)


class Flatte(LineShape):
    """The Flatte function 1 / (m0^2 - s - i sum of g rho(s)).

    The two couplings describe the f0(980), with the isospin average of charged and neutral pions
    and kaons. Any other resonance takes `channels` instead.

    Args:
        mass: The mass m0, in GeV.
        pion_coupling: The coupling to two pions, in GeV^2.
        kaon_coupling: The coupling to two kaons, in GeV^2.
        channels: For each channel, its coupling in GeV^2 and the masses of its particles in GeV.
    """

    def __init__(
        self,
        mass: Value,
        pion_coupling: Value | None = None,
        kaon_coupling: Value | None = None,
        *,
        channels: Sequence[FlatteChannel | tuple[Value, float, float]] | None = None,
    ) -> None:
        if channels is not None:
            channels = list(map(_convert_channel, require_list(channels, "channels")))
        super().__init__(
            "Flatte",
            mass=require_value(mass, "Flatte's mass"),
            pion_coupling=require_optional_value(pion_coupling, "Flatte's pion_coupling"),
            kaon_coupling=require_optional_value(kaon_coupling, "Flatte's kaon_coupling"),
            channels=channels,
        )


class Lass(LineShape):
    """The LASS form of the K pi S-wave: an effective-range term and a resonance.

    Args:
        mass: The mass of the resonance, in GeV.
        width: Its width, in GeV.
        scattering_length: The length a, in 1/GeV.
        effective_range: The range r, in 1/GeV.
        cutoff: The mass above which the effective-range term is 0, in GeV; or None.
    """

    def __init__(
        self,
        mass: Value,
        width: Value,
        scattering_length: Value = 2.07,
        effective_range: Value = 3.32,
        cutoff: float | None = 1.8,
    ) -> None:
        values = _require_named_values(
            "Lass",
            mass=mass,
            width=width,
            scattering_length=scattering_length,
            effective_range=effective_range,
        )
        super().__init__(
            "Lass", **values, cutoff=None if cutoff is None else require_float(cutoff, "cutoff")
        )


class GeneralisedLass(LineShape):
    """The LASS form with a magnitude and a phase for each of its two terms.

    Args:
        mass: The mass of the resonance, in GeV.
        width: Its width, in GeV.
        scattering_length: The length a, in 1/GeV.
        effective_range: The range r, in 1/GeV.
        background_magnitude: The factor F of the effective-range term.
        background_phase: Its phase, in radians.
        resonance_magnitude: The factor R of the resonant term.
        resonance_phase: Its phase, in radians.
    """

    def __init__(
        self,
        mass: Value,
        width: Value,
        scattering_length: Value = 2.07,
        effective_range: Value = 3.32,
        background_magnitude: Value = 1.0,
        background_phase: Value = 0.0,
        resonance_magnitude: Value = 1.0,
        resonance_phase: Value = 0.0,
    ) -> None:
        values = _require_named_values(
            "GeneralisedLass",
            mass=mass,
            width=width,
            scattering_length=scattering_length,
            effective_range=effective_range,
            background_magnitude=background_magnitude,
            background_phase=background_phase,
            resonance_magnitude=resonance_magnitude,
            resonance_phase=resonance_phase,
        )
        super().__init__("GeneralisedLass", **values)


class RhoOmega(LineShape):
    """The rho with its electromagnetic mixing with the omega.

    Args:
        rho: The line shape of the rho: a `BreitWigner` or a `GounarisSakurai`.
        omega_mass: The mass of the omega, in GeV.
        omega_width: Its constant width, in GeV.
        mixing: The complex production amplitude b of the omega relative to the rho.
        delta: The electromagnetic mixing parameter, in GeV.
        denominator: Whether to include the term of second order in `delta`.
    """

    def __init__(
        self,
        rho: LineShape,
        omega_mass: Value = 0.78265,
        omega_width: Value = 0.00849,
        mixing: AnyValue = 1.0,
        delta: Value = 0.00215,
        denominator: bool = True,
    ) -> None:
        super().__init__(
            "RhoOmega",
            rho=require_instance(rho, LineShape, "RhoOmega's rho"),
            **_require_named_values("RhoOmega", omega_mass=omega_mass, omega_width=omega_width),
            mixing=require_complex(mixing, "RhoOmega's mixing"),
            delta=require_value(delta, "RhoOmega's delta"),
            denominator=require_bool(denominator, "denominator"),
        )


class Pole(LineShape):
    """A pole 1 / ((a - i b)^2 - s) in the complex mass plane.

    Args:
        mass: The real part a, in GeV.
        half_width: The magnitude b of the imaginary part, in GeV. Laura++ calls it the width.
    """

    def __init__(self, mass: Value, half_width: Value) -> None:
        super().__init__("Pole", **_require_named_values("Pole", mass=mass, half_width=half_width))


class NonResonant(LineShape):
    """A non-resonant term, which is the constant 1 without `alpha`.

    Args:
        alpha: The slope in 1/GeV^2, or the dimensionless exponent.
        form: "exponential" for exp(-alpha s), or "power" for s^(-alpha). For the identical
            particles 1 and 2, "exponential_sum" is exp(-alpha s13) + exp(-alpha s23), and
            "exponential_min" is exp(-alpha min(s13, s23)); these two need no pair.
    """

    def __init__(self, alpha: Value | None = None, form: str = "exponential") -> None:
        super().__init__(
            "NonResonant",
            alpha=require_optional_value(alpha, "NonResonant's alpha"),
            form=require_str(form, "form"),
        )


class Spline(LineShape):
    """A model-independent wave: complex values at knots, interpolated. It is 0 outside the knots.

    Args:
        knots: The ascending positions, in GeV, or in GeV^2 if `variable` is "s".
        values: The complex value at each knot; for constant interpolation, between each two knots.
            The real and the imaginary part are interpolated.
        magnitudes: In place of `values`, the magnitude at each knot, which is interpolated.
        phases: With `magnitudes`, the phase at each knot in radians, without jumps of 2 pi.
        variable: The variable of the knots and the polynomials: "m" as in Laura++, or "s" as in
            GooFit.
        interpolation: "cubic", "linear" or "constant".
        ends: The end condition of a cubic: "not-a-knot" or "natural".
    """

    def __init__(
        self,
        knots: ArrayLike,
        values: Sequence[AnyValue] | None = None,
        *,
        magnitudes: Sequence[Value] | None = None,
        phases: Sequence[Value] | None = None,
        variable: str = "m",
        interpolation: str = "cubic",
        ends: str = "not-a-knot",
    ) -> None:
        super().__init__(
            "Spline",
            knots=require_host_array(knots, "knots"),
            values=None if values is None else require_complex_list(values, "values"),
            magnitudes=None if magnitudes is None else require_values(magnitudes, "magnitudes"),
            phases=None if phases is None else require_values(phases, "phases"),
            variable=require_str(variable, "variable"),
            interpolation=require_str(interpolation, "interpolation"),
            ends=require_str(ends, "ends"),
        )


class KMatrix(LineShape):
    """The pi pi S-wave as a K-matrix with a production vector.

    The channels are pi pi, K K, 4 pi, eta eta and eta eta'. The default constants are those of
    Anisovich and Sarantsev, with five poles.

    Args:
        beta: The complex production coupling of each pole, in GeV. Omitted ones are 0.
        phi: The complex smooth production term of each channel. Omitted ones are 0.
        production_pole: The pole sP of the smooth production term, in GeV^2.
        scattering_pole: The pole s0 of the smooth scattering term, in GeV^2.
        adler_pole: The pole sA of the Adler factor, in GeV^2.
        pole_masses: The bare masses, in GeV.
        couplings: For each pole, its couplings to the five channels, in GeV.
        scattering: The first row of the smooth scattering term, with five entries.
    """

    def __init__(
        self,
        beta: Sequence[AnyValue] = (),
        phi: Sequence[AnyValue] = (),
        production_pole: Value = -0.07,
        *,
        scattering_pole: Value = -3.92637,
        adler_pole: Value = -0.15,
        pole_masses: Sequence[Value] = (),
        couplings: Sequence[Sequence[Value]] = (),
        scattering: Sequence[Value] = (),
    ) -> None:
        rows = [row if np.iterable(row) else [row] for row in require_list(couplings, "couplings")]
        super().__init__(
            "KMatrix",
            beta=require_complex_list(beta, "beta"),
            phi=require_complex_list(phi, "phi"),
            **_require_named_values(
                "KMatrix",
                production_pole=production_pole,
                scattering_pole=scattering_pole,
                adler_pole=adler_pole,
            ),
            pole_masses=require_values(pole_masses, "pole_masses"),
            couplings=[value for row in rows for value in require_values(row, "couplings")],
            scattering=require_values(scattering, "scattering"),
        )


class FormulaLine(LineShape):
    """A user-defined line shape, with the same derivatives and speed as the others.

    Args:
        formula: Complex formula text, such as "1 / (m0^2 - s - 1j * m0 * g)". It may use the pair's
            squared mass `s` and mass `m`, and the daughters' momentum `q`, in GeV. Or a function
            that takes the formula s and returns a real or complex formula. Or a formula of the
            plot's observables, for a wave without a pair.
        *variables: Parameters and observables that the text uses by their own names.
        mass: The mass at which the wave's barrier factors are 1, in GeV. The text may use it by
            this name. Without it, the wave has no barrier factors.
        **names: Numbers or formulas that the text uses by these names.
    """

    def __init__(
        self,
        formula: "str | Callable[[Expr], AnyValue] | AnyValue",
        /,
        *variables: Parameter | Observable,
        mass: Value | None = None,
        **names: AnyValue,
    ) -> None:
        s = from_native(_native.get_line_squared_mass())
        mass = require_optional_value(mass, "FormulaLine's mass")
        if isinstance(formula, str):
            defaults: dict[str, AnyValue] = {"s": s, "m": sqrt(s)}
            defaults["q"] = from_native(_native.get_line_momentum())
            if mass is not None:
                defaults["mass"] = mass
            for variable in variables:
                defaults.pop(getattr(variable, "name", ""), None)
            formula = parse(formula, *variables, **(defaults | names))
        elif variables or names:
            raise ArgumentError("FormulaLine takes variables and names only with formula text")
        elif callable(formula):
            formula = formula(s)
        super().__init__(
            "FormulaLine", formula=require_complex(formula, "FormulaLine's formula"), mass=mass
        )
