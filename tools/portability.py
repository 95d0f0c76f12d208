"""`./dev portability`: check each source with Clang and libc++, which macOS builds with."""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tidy import BUILD, units


def clang_commands(compilers: Path) -> list[list[str]]:
    wanted = units()
    libcxx = ["-nostdinc++", f"-isystem{compilers}/include/c++/v1", f"-isystem{sys.prefix}/include"]
    commands = []
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        if Path(entry["file"]) in wanted:
            flags = shlex.split(entry["command"])[1:]
            commands.append([f"{compilers}/bin/clang++", *libcxx, *flags, "-fsyntax-only", "-w"])
    return commands


if __name__ == "__main__":
    environment = Path(sys.argv[1]).resolve()
    checks = clang_commands(environment)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(lambda command: subprocess.call(command, cwd=BUILD), checks))
    sys.exit(any(failures))
