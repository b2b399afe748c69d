"""The options that `femtobarn find` and `femtobarn tracks` share."""

from typing import Annotated, Any, Literal

import typer


def make_option(help_text: str, panel: str, metavar: str | None = None) -> Any:
    """Return an option that the help lists under `panel`."""
    return typer.Option(help=help_text, rich_help_panel=panel, metavar=metavar)


def make_flag(flag: str, help_text: str, panel: str) -> Any:
    """Return an option without a value, which the help lists under `panel`."""
    return typer.Option(flag, help=help_text, rich_help_panel=panel)


def drop_unset(**options: Any) -> dict[str, Any]:
    """Return those of `options` that are not None."""
    return {name: value for name, value in options.items() if value is not None}


FieldUnit = Annotated[
    Literal["T", "mT", "kG", "G"] | None, make_option("The map's unit; by default T.", "Field")
]
FieldLengthUnit = Annotated[
    Literal["mm", "cm", "m"] | None,
    make_option("The unit of the map's axes; by default mm.", "Field"),
]
FieldColumns = Annotated[
    list[str] | None,
    make_option("Define a column of the map; repeatable.", "Field", "NAME=EXPRESSION"),
]
EnergyLoss = Annotated[
    str | None,
    make_option(
        "The material's substance: silicon (the default), argon, "
        '"mix(neon=0.9, carbon_dioxide=0.1)" and so on, or none.',
        "Material",
        "SUBSTANCE",
    ),
]
SigmaU = Annotated[float | None, make_option("Every hit's error along u or phi, in mm.", "Input")]
SigmaV = Annotated[float | None, make_option("Every hit's error along v, z or r, in mm.", "Input")]
Layout = Annotated[
    Literal["barrel", "disc"] | None,
    make_option("The layout of sensors without axes; by default it is inferred.", "Input"),
]
LengthUnit = Annotated[
    Literal["mm", "cm", "m"], make_option("The unit of the file's lengths.", "Input")
]
