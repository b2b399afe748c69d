"""Run the formatters and linters on the whole project, or on the files and directories given."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from check_includes import list_violations

ROOT = Path(__file__).resolve().parents[1]
TOOL_DIRECTORY = Path(sys.executable).parent
OPTIONAL_DIRECTORIES = {"cuda", "minuit2"}  # built only where their library is found
GCC_ONLY_FLAGS = re.compile(
    r" -fno-gnu-unique|-m(?:move|store)-max=\d+| -Wno-subobject-linkage| -Werror\b"
)


def run_tool(tool: str, *arguments: str | Path) -> bool:
    """Run a tool of this Python's environment, and print its output if it fails."""
    process = subprocess.run(
        [TOOL_DIRECTORY / tool, *arguments], cwd=ROOT, capture_output=True, text=True, check=False
    )
    if process.returncode != 0:
        print(process.stdout + process.stderr, flush=True)
    return process.returncode == 0


def read_compile_commands(build_directory: Path) -> dict[Path, dict[str, str]]:
    """Return one command for each translation unit: of those for each instruction set, AVX2's."""
    commands: dict[Path, dict[str, str]] = {}
    for entry in json.loads((build_directory / "compile_commands.json").read_text()):
        unit = Path(entry["file"])
        if unit.suffix != ".cu" and (unit not in commands or "x86-64-v3" in entry["command"]):
            commands[unit] = entry | {"command": GCC_ONLY_FLAGS.sub("", entry["command"])}
    return commands


def run_clang_tidy(sources: list[Path], build_directory: Path) -> bool:
    """Check the translation units that contain `sources`."""
    commands = read_compile_commands(build_directory)
    unit_by_source = {unit: unit for unit in commands} | {
        Path(source): unit
        for unit in commands
        if unit.suffix == ".cxx"  # a list of sources that CMake generates
        for source in re.findall(r'#include "(.*)"', unit.read_text())
    }
    units = set()
    for source in sources:
        if source in unit_by_source or OPTIONAL_DIRECTORIES.isdisjoint(
            source.relative_to(ROOT).parts
        ):
            # clang-tidy infers the flags of a source that is not in the build.
            units.add(unit_by_source.get(source, source))
        else:
            print(f"clang-tidy: {source.relative_to(ROOT)} is skipped, as in the build")
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(os.cpu_count()) as pool:
        Path(directory, "compile_commands.json").write_text(json.dumps(list(commands.values())))
        # The wheel has no omp.h, so it gets the compiler's, without an attribute that only GCC has.
        omp_path = subprocess.getoutput("c++ -print-file-name=include/omp.h")
        Path(directory, "omp.h").write_text(
            f'#define __malloc__(...) __malloc__\n#include "{omp_path}"\n#undef __malloc__\n'
        )
        options = ["--quiet", "-p", directory, f"--config-file={ROOT / '.clang-tidy'}"]
        options.append(f"--extra-arg=-isystem{directory}")
        options.append(f"--extra-arg=-idirafter{sys.prefix}/system/usr/include")  # GoogleTest
        return all(
            list(pool.map(lambda unit: run_tool("clang-tidy", *options, unit), sorted(units)))
        )


def check_layers(files: list[Path]) -> bool:
    """Print each #include in `files` that points to a higher layer."""
    violations = [v for v in list_violations(ROOT) if ROOT / v.partition(":")[0] in files]
    for violation in violations:
        print(violation)
    return not violations


def main() -> int:
    """Return 0 if nothing was found."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT])
    parser.add_argument("--build", type=Path, default=ROOT / "build/make", help="a CMake build")
    parser.add_argument("--fix", action="store_true", help="reformat the files")
    parser.add_argument("--no-tidy", action="store_true", help="skip clang-tidy, the slowest")
    options = parser.parse_args()

    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]
    names = subprocess.check_output([*listing, *(p.resolve() for p in options.paths)], cwd=ROOT)
    files = [path for name in names.split(b"\0") if (path := ROOT / os.fsdecode(name)).is_file()]
    python = [path for path in files if path.suffix in (".py", ".pyi")]
    typed = [path for path in python if not path.is_relative_to(ROOT / "tests")]
    cpp = [path for path in files if path.suffix in (".cpp", ".hpp", ".cu", ".cuh")]

    passed = {}
    if python:
        passed["ruff format"] = run_tool(
            "ruff", "format", *([] if options.fix else ["--diff"]), *python
        )
        passed["ruff check"] = run_tool(
            "ruff", "check", "--fix" if options.fix else "--no-fix", *python
        )
    if typed:
        passed["mypy"] = run_tool("mypy", "--follow-imports=silent", *typed)
    if cpp:
        mode = "-i" if options.fix else "--dry-run"
        passed["clang-format"] = run_tool("clang-format", mode, "--Werror", *cpp)
        passed["layers"] = check_layers(cpp)
    if cpp and not options.no_tidy:
        passed["clang-tidy"] = run_clang_tidy([p for p in cpp if p.suffix == ".cpp"], options.build)
    for tool, is_clean in passed.items():
        print(f"{tool}: {'clean' if is_clean else 'FAILED'}")
    return 0 if all(passed.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
