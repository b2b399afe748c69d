"""The options --set, --limit and --fix of `femtobarn fit`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from femtobarn.cli.flags import OptionError


@dataclass
class ParameterOptions:
    """The user's settings for parameters.

    Attributes:
        starts: The initial values by parameter name, from --set and from --fix NAME=VALUE.
        limits: The lower and upper limits by parameter name, from --limit.
        fixed_names: The parameters that --fix names.
    """

    starts: dict[str, float] = field(default_factory=dict)
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)
    fixed_names: set[str] = field(default_factory=set)

    @classmethod
    def parse(cls, starts: Sequence[str], limits: Sequence[str], fixed: Sequence[str]) -> Self:
        """Parse the texts of --set (NAME=VALUE), --limit (NAME=LOW:HIGH) and --fix."""
        options = cls()
        for flag, texts in {"--set": starts, "--limit": limits, "--fix": fixed}.items():
            for text in texts:
                name, separator, value = (part.strip() for part in text.partition("="))
                try:
                    if flag == "--limit":
                        lower, upper = value.split(":")
                        options.limits[name] = float(lower or "-inf"), float(upper or "inf")
                    elif separator or flag == "--set":
                        options.starts[name] = float(value)
                except ValueError:
                    syntax = "NAME=LOW:HIGH" if flag == "--limit" else "NAME=VALUE"
                    raise OptionError(f"{flag} {text!r} is not of the form {syntax}") from None
                if flag == "--fix":
                    options.fixed_names.add(name)
        return options

    @property
    def names(self) -> set[str]:
        """The parameters that any option mentions."""
        return {*self.starts, *self.limits, *self.fixed_names}
