"""The `femtobarn` command. Each subcommand is `run_command` in the module of the same name."""

import os
import sys
from collections.abc import Sequence

import typer

import femtobarn
from femtobarn.cli.flags import OptionError, import_command, translate_arguments
from femtobarn.files.termination import exit_on_termination_signals

COMMANDS = ("fit", "limit", "impacts", "find", "tracks", "clusters", "demo", "bench", "info")
_INVALID_OPTION_STATUS = 2
_INTERRUPTED_STATUS = 130  # 128 + SIGINT


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line. An error is printed as one line on standard error.

    Args:
        arguments: The arguments after the program name; `sys.argv[1:]` by default.

    Returns:
        The exit status.
    """
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if arguments == ["--version"]:
        print(f"femtobarn {femtobarn.__version__}")
        return 0
    command = arguments[0] if arguments[0] in COMMANDS else None
    try:
        exit_status = _build_application(command)(arguments, "femtobarn", standalone_mode=False)
        sys.stdout.flush()
    except typer.TyperException as error:
        return _report_error(error.format_message(), error.exit_code)
    except BrokenPipeError:  # the reading process, such as `head`, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (femtobarn.Error, ValueError, OSError, ModuleNotFoundError) as error:
        message = translate_arguments(str(error), command) if command else str(error)
        is_option_error = isinstance(error, OptionError)
        return _report_error(message, _INVALID_OPTION_STATUS if is_option_error else 1)
    except MemoryError:
        return _report_error("out of memory")
    except (KeyboardInterrupt, typer.Abort):
        return _INTERRUPTED_STATUS
    return exit_status or 0


def run_program() -> int:
    """Run `main` as the `femtobarn` process, which removes its temporary files on SIGTERM."""
    with exit_on_termination_signals():
        return main()


def _build_application(command: str | None) -> typer.Typer:
    """Register only `command`, which shortens the start-up, or all subcommands if it is None."""
    application = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    application.callback(help=femtobarn.__doc__)(lambda: None)
    for name in [command] if command else COMMANDS:
        application.command(name)(import_command(name))
    return application


def _report_error(message: str, exit_status: int = 1) -> int:
    """Print `message` as one line without control characters, and return `exit_status`."""
    line = " ".join(message.split())
    line = "".join(character if character.isprintable() else "?" for character in line)
    print(f"femtobarn: error: {line}", file=sys.stderr)
    return exit_status
