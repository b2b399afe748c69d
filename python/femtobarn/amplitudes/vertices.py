"""Particles with spin, and the vertices and form factors of their decays."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, TypeAlias

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import (
    require_bool,
    require_float,
    require_instance,
    require_int32,
    require_list,
    require_str,
)
from femtobarn.stats.expression import Value
from femtobarn.stats.records import Record, wrap_field

HalfInteger: TypeAlias = float | Fraction | str
"""A multiple of 1/2, such as 1, -0.5 or "3/2"."""


def require_half_integer(value: Any, name: str) -> Fraction:
    """Return a multiple of 1/2 that is given as a number or as text."""
    try:
        number = Fraction(value[:20] if isinstance(value, str) else require_float(value, name))
        if number.denominator <= 2 and abs(number) < 1000:
            return number
    except (ValueError, ZeroDivisionError, OverflowError):
        pass
    raise ArgumentError(f"{name} is {value!r}; it must be a multiple of 1/2, such as 1 or '3/2'")


def convert_spin(value: Any, name: str) -> str:
    """Return a spin with its optional parity as text, such as "3/2-"."""
    text = value.replace(" ", "").replace("^", "") if isinstance(value, str) else ""
    parity = text[-1] if text.endswith(("+", "-")) else ""
    return f"{require_half_integer(text.removesuffix(parity) if text else value, name)}{parity}"


class Particle(Record):
    """The spin and, optionally, the parity of an external particle.

    Args:
        spin: The spin, followed by the sign of the parity if it matters: 1, "0-" or "3/2+".
        name: A label for files.
        longitudinal: Whether a massless particle has all 2j + 1 helicities, as it has in the
            amplitude-serialization format. Otherwise it has only +j and -j.
    """

    def __init__(self, spin: HalfInteger, name: str = "", *, longitudinal: bool = False) -> None:
        super().__init__(
            "Particle",
            spin=convert_spin(spin, "a particle's spin"),
            name=require_str(name, "a particle's name"),
            longitudinal=require_bool(longitudinal, "longitudinal"),
        )


def convert_particle(value: Any) -> Particle:
    """Return a `Particle`, which may be given by its spin alone."""
    return value if isinstance(value, Particle) else Particle(value)


class FormFactor(Record):
    """A function of the momentum q of the children of a vertex, in their parent's rest frame."""


class BlattWeisskopf(FormFactor):
    """The form factor `sqrt(z^l / D_l(z))`, with `z = (radius * q)^2`.

    It is not divided by its value at the pole.

    Args:
        l: The orbital angular momentum.
        radius: The radius, in 1/GeV.
    """

    def __init__(self, l: int, radius: Value) -> None:  # noqa: E741
        super().__init__("BlattWeisskopf", l=require_int32(l, "l"), radius=radius)


class MomentumPower(FormFactor):
    """The form factor `q^l`, with q in GeV. `MomentumPower(0)` is 1.

    Args:
        l: The exponent.
    """

    def __init__(self, l: int) -> None:  # noqa: E741
        super().__init__("MomentumPower", l=require_int32(l, "l"))


class Vertex(Record):
    """The dependence of a two-body decay on the helicities of its ordered children.

    Without a form factor, a vertex has the `BlattWeisskopf` factor of its lowest orbital angular
    momentum, with the model's radius.

    Args:
        kind: The name of the subclass.
        form_factor: The barrier factor, or None for that default.
        **fields: The other arguments of the subclass.
    """

    def __init__(self, kind: str, form_factor: FormFactor | None, /, **fields: Any) -> None:
        if form_factor is not None:
            require_instance(form_factor, FormFactor, "form_factor")
        super().__init__(kind, **fields, form_factor=form_factor)


def _convert_helicities(helicities: Any) -> list[float]:
    return [
        float(require_half_integer(helicity, "a helicity"))
        for helicity in require_list(helicities, "helicities")
    ]


class LsVertex(Vertex):
    """A vertex with a definite orbital angular momentum and total spin of the children.

    Args:
        l: The orbital angular momentum.
        s: The total spin of the children.
        form_factor: Replaces the default form factor.
    """

    def __init__(
        self,
        l: int,  # noqa: E741
        s: HalfInteger,
        form_factor: FormFactor | None = None,
    ) -> None:
        total_spin = float(require_half_integer(s, "s"))
        super().__init__("LsVertex", form_factor, l=require_int32(l, "l"), s=total_spin)

    @property
    def l(self) -> int:  # noqa: E743
        """The orbital angular momentum."""
        return int(self.arguments["l"])

    @property
    def s(self) -> float:
        """The total spin of the children."""
        return float(self.arguments["s"])


class HelicityVertex(Vertex):
    """A vertex that is 1 for one pair of helicities, and 0 for all others.

    Args:
        helicities: Those of the first and of the second child.
        form_factor: Replaces the default form factor.
    """

    def __init__(
        self, helicities: Sequence[HalfInteger], form_factor: FormFactor | None = None
    ) -> None:
        super().__init__("HelicityVertex", form_factor, helicities=_convert_helicities(helicities))


class ParityVertex(Vertex):
    """A vertex that is 1 for the helicities (a, b), and +1 or -1 for (-a, -b).

    The pair (0, 0) counts once.

    Args:
        helicities: The helicities a and b of the first and of the second child.
        parity_factor: The value for (-a, -b). By default it follows from the parities.
        form_factor: Replaces the default form factor.
    """

    def __init__(
        self,
        helicities: Sequence[HalfInteger],
        parity_factor: int | None = None,
        form_factor: FormFactor | None = None,
    ) -> None:
        if parity_factor is not None:
            parity_factor = require_int32(parity_factor, "parity_factor")
        super().__init__(
            "ParityVertex",
            form_factor,
            helicities=_convert_helicities(helicities),
            parity_factor=parity_factor,
        )


def list_ls_vertices(
    parent: Particle | HalfInteger,
    first: Particle | HalfInteger,
    second: Particle | HalfInteger,
    *,
    conserve_parity: bool = False,
) -> list[LsVertex]:
    """List the LS couplings of a two-body decay.

    Args:
        parent: The spin of the decaying particle, such as "3/2-".
        first: The spin of the first child.
        second: The spin of the second child.
        conserve_parity: Whether to omit the couplings that violate parity. All three particles
            then need a parity.

    Returns:
        The allowed vertices, by ascending l and then s. There are none if the decay is forbidden.
    """
    spins = [convert_particle(particle).arguments["spin"] for particle in (parent, first, second)]
    is_conserved = require_bool(conserve_parity, "conserve_parity")
    vertices: list[LsVertex] = wrap_field(
        _native.list_ls_vertices(spins[0], spins[1], spins[2], is_conserved)
    )
    return vertices
