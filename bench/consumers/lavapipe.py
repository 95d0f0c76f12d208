"""Mesa's Vulkan driver for CPUs, which `./dev test` and `./dev bench` install in .deps/vulkan."""

import platform
from pathlib import Path

PREFIX = Path(__file__).resolve().parents[2] / ".deps/vulkan"


def environment(has_subgroups: bool = True) -> dict[str, str]:
    """What a process needs from its start, to find the driver and to accept it.

    Without subgroups, ONNX Runtime takes the attention shader that it uses on Apple's and NVIDIA's
    GPUs. Vectors of two floats are too short to be one, and slower.
    """
    return {
        "LD_LIBRARY_PATH": str(PREFIX / "lib"),
        "VK_ICD_FILENAMES": str(PREFIX / f"share/vulkan/icd.d/lvp_icd.{platform.machine()}.json"),
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
    } | ({} if has_subgroups else {"LP_NATIVE_VECTOR_WIDTH": "64"})
