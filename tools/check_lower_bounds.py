"""Runs the tests with the oldest versions of the dependencies that pyproject.toml allows.

usage: check_lower_bounds.py DIRECTORY [PYTEST_ARGUMENT...]

DIRECTORY becomes a virtual environment. It gets a copy of the checkout's Python package and of the
compiled module of the running interpreter, so nothing is compiled again.
"""

import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

from femtobarn import _native

CHECKOUT = Path(__file__).resolve().parents[1]
# The tests of the code that calls the dependencies.
TEST_PATTERNS = [
    "app/test_files_*.py",
    "app/test_cli_files.py",
    "app/test_cli_fit.py",
    "app/test_cli_frame.py",
    "app/test_plots.py",
    "app/test_stored_outputs.py",
    "*/test_*frames.py",
    "dask/test_dask_jobs.py",
    "dask/test_dask_workers.py",
    "stats/test_stats_binned.py",
    "stats/test_stats_tables.py",
]


def list_requirements() -> list[str]:
    """Return the dependencies and extras, pinned to their lower bounds, and the tests' packages."""
    settings = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    project = settings["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    pins = [requirement.replace(">=", "==") for group in groups for requirement in group]
    return [*pins, *settings["dependency-groups"]["test"]]


def create_environment(directory: Path) -> Path:
    """Install the requirements and femtobarn in a new environment, and return its interpreter."""
    venv.create(directory, clear=True, symlinks=True, with_pip=True)
    python = directory / "bin" / "python"
    options = ["--quiet", "--disable-pip-version-check", "--no-compile"]
    subprocess.run([python, "-m", "pip", "install", *options, *list_requirements()], check=True)
    site_packages = sysconfig.get_path("purelib", "venv", {"base": str(directory)})
    package = shutil.copytree(CHECKOUT / "python" / "femtobarn", Path(site_packages, "femtobarn"))
    shutil.copy(_native.__file__, package)
    return python


def main(directory: str, *pytest_arguments: str) -> int:
    """Return pytest's exit status."""
    python = create_environment(Path(directory).absolute())
    tests = CHECKOUT / "tests" / "python"
    selection = sorted(path for pattern in TEST_PATTERNS for path in tests.glob(pattern))
    command = [str(python), "-m", "pytest", *(pytest_arguments or map(str, selection))]
    return subprocess.run(command, cwd=CHECKOUT, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
