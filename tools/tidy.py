"""Run clang-tidy on every C++ file, or on the folders of the files given: tidy.py [FILE...]

Nearly all of clang-tidy's time goes to the headers that the files of a folder share, so each folder
is checked as one unit. Its files are pasted together rather than included, because some checks only
look at the main file.
"""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build/lint"


def units() -> dict[Path, list[Path]]:
    """The project's source files in each unit of the compilation database."""
    subprocess.run(["cmake", "--preset", "lint"], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    found = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        unit = Path(entry["file"])
        if unit.parent.name == "Unity":
            found[unit] = [Path(name) for name in re.findall(r'#include "(.*)"', unit.read_text())]
        elif not unit.is_relative_to(BUILD) and ".deps" not in unit.parts:
            found[unit] = [unit]
    return found


def paste(sources: list[Path], unit: Path) -> list[str]:
    """Overwrites `unit`, which CMake restores. Returns where each line came from."""
    lines: list[str] = []
    origins = []
    for source in sources:
        earlier = {line for line in lines if line.startswith("#include")}
        for number, line in enumerate(source.read_text().splitlines(), start=1):
            # An include that an earlier file has too would be reported as a duplicate.
            lines.append("" if line in earlier else line)
            origins.append(f"{source}:{number}")
    unit.write_text("\n".join(lines) + "\n")
    return origins


def check(unit: Path, sources: list[Path]) -> bool:
    origins = [] if sources == [unit] else paste(sources, unit)
    # GCC finds the environment's headers by itself, so the compilation database leaves them out.
    includes = [f"-isystem{sys.prefix}/include", f"-iquote{sources[0].parent}"]
    result = subprocess.run(
        ["clang-tidy", "--quiet", "-p", BUILD, *(f"--extra-arg={flag}" for flag in includes), unit],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    text = result.stdout
    if origins:
        text = re.sub(rf"{re.escape(str(unit))}:(\d+)", lambda at: origins[int(at[1]) - 1], text)
    print(text, end="", flush=True)
    return result.returncode == 0


def main(files: list[str]) -> int:
    folders = {Path(file).resolve().parent for file in files}
    chosen = {
        unit: sources
        for unit, sources in units().items()
        if not folders or sources[0].parent in folders
    }
    if not chosen:
        sys.exit("tidy.py: no C++ source is in the folder of any file given")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(check, chosen, chosen.values()))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
