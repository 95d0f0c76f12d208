"""`./dev portability`: compile for the toolchains of macOS and Windows, where nothing is run.

Every source is checked by Clang with libc++, and the platform layer is linked by mingw-w64.
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tidy import BUILD, ROOT, units


def clang_commands(compilers: Path) -> list[list[str]]:
    wanted = units()
    libcxx = ["-nostdinc++", f"-isystem{compilers}/include/c++/v1", f"-isystem{sys.prefix}/include"]
    commands = []
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        if Path(entry["file"]) in wanted:
            flags = shlex.split(entry["command"])[1:]
            commands.append([f"{compilers}/bin/clang++", *libcxx, *flags, "-fsyntax-only", "-w"])
    return commands


def mingw_command(compilers: Path) -> list[str]:
    flags = ["-std=c++23", "-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers"]
    sources = [f"-I{ROOT}/src", *map(str, ROOT.glob("src/platform/*.cpp"))]
    return [
        f"{compilers}/bin/x86_64-w64-mingw32-g++",
        *flags,
        *sources,
        "-shared",
        "-oplatform.dll",
    ]


if __name__ == "__main__":
    environment = Path(sys.argv[1]).resolve()
    checks = [mingw_command(environment), *clang_commands(environment)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(lambda command: subprocess.call(command, cwd=BUILD), checks))
    sys.exit(any(failures))
