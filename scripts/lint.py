"""Runs each linter over the files that it understands."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import include_order

ROOT = Path(__file__).resolve().parent.parent
C_FAMILY = (".c", ".h", ".cpp", ".hpp", ".cu", ".cuh")
SCRIPTS = ("run", "check-install")
TOP_FOLDERS = ".ci bench decode examples gst lib python scripts tests tools"

Command = list[str]


def files_under(paths: list[Path]) -> list[Path]:
    found = [file for path in paths for file in (path.rglob("*") if path.is_dir() else [path])]
    return sorted({file.resolve() for file in found if file.is_file()})


def named(files: list[Path], *suffixes: str) -> list[str]:
    return [os.path.relpath(file, ROOT) for file in files if file.suffix in suffixes]


def translation_units(files: list[Path], build: Path) -> list[str]:
    """Writes a database with one command a file. A header is checked through its own source."""
    entries = {
        Path(entry["directory"], entry["file"]).resolve(): entry
        for entry in json.loads((build / "compile_commands.json").read_text())
    }
    for entry in entries.values():
        # Only other people's headers have absolute paths; their macros are not ours to judge.
        entry["command"] = entry["command"].replace(" -I/", " -isystem/")
    (build / "meson-lint").mkdir(exist_ok=True)
    (build / "meson-lint/compile_commands.json").write_text(json.dumps(list(entries.values())))
    wanted = {file.with_suffix(".cpp") if file.suffix == ".hpp" else file for file in files}
    return named(sorted(wanted & entries.keys()), ".c", ".cpp")


def commands(files: list[Path], build: Path, linters: Path, fix: bool) -> list[Command]:
    python = named(files, ".py", ".pyi")
    typed = [name for name in python if not name.startswith("tests/")]
    shell = named(files, ".sh") + [str(file) for file in files if file.name in SCRIPTS]
    checks = [
        (
            ["clang-format", *(["-i"] if fix else ["--dry-run", "--Werror"])],
            named(files, *C_FAMILY),
        ),
        (["ruff", "format", "--quiet", *([] if fix else ["--diff"])], python),
        (["ruff", "check", "--quiet"], python),
        (["mypy", "--no-error-summary", "--python-executable", sys.executable], typed),
        (["shellcheck", "--external-sources"], shell),
    ]
    tidy = ["clang-tidy", "--quiet", "-p", str(build / "meson-lint")]
    if fix:
        checks = checks[:2]
    else:
        checks += [(tidy, [name]) for name in translation_units(files, build)]
        if named(files, ".cu", ".cuh", ".inc"):
            nvrtc = linters.parent / "lib/libnvrtc.so.12"
            checks.append(([sys.executable, "scripts/kernels.py", f"--nvrtc={nvrtc}"], ["--check"]))
    return [command + names for command, names in checks if names]


def passes(command: Command, linters: Path) -> bool:
    result = subprocess.run(
        [linters / command[0], *command[1:]],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        print(f"== {command[0]}\n{result.stdout}", flush=True)
    return result.returncode == 0


def follows_include_order(files: list[Path]) -> bool:
    found = list(include_order.violations(ROOT, files))
    if found:
        print("== include order", *found, sep="\n", flush=True)
    return not found


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run lint", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--linters", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--format", action="store_true", help="reformat instead of checking")
    parser.add_argument("paths", type=Path, nargs="*", help="files or folders; default: all")
    arguments = parser.parse_args()
    for path in arguments.paths:
        if not path.exists():
            parser.error(f"{path} does not exist")

    files = files_under(arguments.paths or [ROOT / name for name in ("run", *TOP_FOLDERS.split())])
    work = commands(files, arguments.build, arguments.linters, arguments.format)
    results = [] if arguments.format else [follows_include_order(files)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results += pool.map(lambda command: passes(command, arguments.linters), work)
    print(f"lint: {sum(results)} of {len(results)} checks passed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
