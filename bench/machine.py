"""What a reader needs to know about where figures were measured."""

import platform
import re
from importlib import metadata
from pathlib import Path

import onnxruntime

from bench.inference import core_count

# These decide how fast integer kernels are, and whether they can saturate.
INTEGER_FEATURES = ["avx2", "avx512bw", "avx_vnni", "avx512_vnni", "amx_int8", "asimddp", "i8mm"]


def describe() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    details = cpuinfo.read_text() if cpuinfo.exists() else ""
    name = re.search(r"^model name\s*: (.*)$", details, re.MULTILINE)
    words = set(details.split())
    return {
        "cpu": name[1] if name else platform.machine(),
        "features": " ".join(flag for flag in INTEGER_FEATURES if flag in words) or "unknown",
        "cores": str(core_count()),
        "onnxruntime": onnxruntime.__version__,
        "nncf": metadata.version("nncf"),
    }
