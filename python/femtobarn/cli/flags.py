"""Option errors, and translation of the Python argument names in library messages to flags.

A library message writes an argument in backticks with an equals sign: `max_rows=`, `field=3.8` or
`force=True`. The equals sign distinguishes it from a column name that a user's cut quotes.
"""

import importlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

_ARGUMENT = re.compile(r"`(\w+)=([^`=]*)`")
_SUBJECT = re.compile(r"\w+(?= (is|holds) )")
# Arguments whose option has neither the same parameter name nor the same flag name.
_RENAMED_ARGUMENTS = {
    "client": ("workers", "scheduler"),
    "material": ("thickness", "radiation_length"),
}
_MATERIAL_EXAMPLES = re.compile(r"(?<=`material=`), such as .*")  # they name Python classes


class OptionError(ValueError):
    """An option is invalid, regardless of the input files. The command exits with status 2."""


@contextmanager
def convert_option_errors(command: str) -> Iterator[None]:
    """Re-raise a `ValueError` from the validation of the options of `command` as `OptionError`.

    An argument that is the message's subject, as in "max_outliers is -1", is replaced by its flag.
    """
    try:
        yield
    except ValueError as error:
        message = str(error)
        if (subject := _SUBJECT.match(message)) and (
            option := _index_options(command).get(subject[0])
        ):
            message = option.opts[0] + message[subject.end() :]
        raise OptionError(message) from error


def import_command(command: str) -> Callable[..., None]:
    """Return the function that implements the subcommand named `command`."""
    module = importlib.import_module(f"femtobarn.cli.{command}")
    function: Callable[..., None] = module.run_command
    return function


def translate_arguments(message: str, command: str) -> str:
    """Replace each Python argument in `message` with the matching flag of a subcommand.

    Args:
        message: Text from the library, such as an error message.
        command: The name of the subcommand. An argument for which it has no option is unchanged.

    Returns:
        The message with, for example, `--field 3.8` for `field=3.8` and `--no-merge` for
        `merge=False`.
    """
    options = _index_options(command) if _ARGUMENT.search(message) else {}

    def replace_argument(match: re.Match[str]) -> str:
        name, value = match.groups()
        names = _RENAMED_ARGUMENTS.get(name, [name])
        flags = [_format_flag(options[name], value) for name in names if name in options]
        return " or ".join(flags) or match[0]

    return _ARGUMENT.sub(replace_argument, _MATERIAL_EXAMPLES.sub("", message))


def _index_options(command: str) -> dict[str, Any]:
    """Map the parameter name and the long flag name of each option of `command` to the option."""
    application = typer.Typer(add_completion=False)
    application.command()(import_command(command))
    parameters = typer.main.get_command(application).params
    options = [option for option in parameters if option.param_type_name == "option"]
    by_flag = {option.opts[0].lstrip("-").replace("-", "_"): option for option in options}
    return by_flag | {str(option.name): option for option in options}


def _format_flag(option: Any, value: str) -> str:
    """Return the command-line spelling of `option` set to the Python literal `value`."""
    if not option.is_flag:
        return f"{option.opts[0]} {value}".rstrip()
    if value != "False":
        return str(option.opts[0])
    return str(option.secondary_opts[0]) if option.secondary_opts else f"no {option.opts[0]}"
