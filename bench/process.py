"""Whole-process cost of a command."""

import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_megabytes: float


def measure(command: Command, writes: Path | None = None) -> Cost | None:
    """Run a command. If it fails, show its last words and return None, for the suite to go on."""
    arguments = [str(argument) for argument in command]
    print(f"bench: {shlex.join(arguments)}", file=sys.stderr)
    if writes:
        writes.unlink(missing_ok=True)
    result = subprocess.run(
        [sys.executable, "-I", "-S", Path(__file__).with_name("stopwatch.py"), *arguments],
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode != 0:
        print("bench: failed:", *result.stderr.splitlines()[-5:], sep="\n  ", file=sys.stderr)
        return None
    if writes and not writes.exists():
        print(f"bench: failed: {writes} was not written", file=sys.stderr)
        return None
    seconds, peak_bytes = result.stdout.split()
    return Cost(float(seconds), int(peak_bytes) / 1e6)
