"""PyPI's CUDA provider over libraries that compute nothing, so that it needs no GPU.

It places nodes and checks their inputs as it would on a GPU. Its outputs mean nothing.
`./dev test` and `./dev bench` install it in .deps/cuda.
"""

import re
import subprocess
from collections import defaultdict
from pathlib import Path

PREFIX = Path(__file__).resolve().parents[2] / ".deps/cuda"
PROVIDER = PREFIX / "onnxruntime/capi/libonnxruntime_providers_cuda.so"
ALLOCATE = "(void** to, size_t size) { *to = calloc(size + 1, 1); return 0; }"
COPY = "(void* to, void* from, size_t size) { memmove(to, from, size); return 0; }"
CREATE = "(void** handle) { *handle = handle; return 0; }"
FREE = "(void* memory) { free(memory); return 0; }"
# Any other function only reports success.
BODIES = {
    **dict.fromkeys(["cudaMalloc", "cudaMallocHost", "cudaHostAlloc"], ALLOCATE),
    **dict.fromkeys(["cudaFree", "cudaFreeHost"], FREE),
    **dict.fromkeys(["cudaMemcpy", "cudaMemcpyAsync"], COPY),
    **dict.fromkeys(["cudaStreamCreate", "cudaStreamCreateWithFlags"], CREATE),
    **dict.fromkeys(["cudaEventCreateWithFlags", "cublasCreate_v2", "cublasLtCreate"], CREATE),
    "cudaGetDevice": "(int* device) { *device = 0; return 0; }",
    "cudaGetDeviceCount": "(int* count) { *count = 1; return 0; }",
    "cudaMemGetInfo": "(size_t* unused, size_t* all) { *unused = *all = 1ul << 33; return 0; }",
    # The ints of CUDA 13's cudaDeviceProp, for a card of compute capability 8.0.
    "cudaGetDeviceProperties": """(int* fields) {
        enum { shared = 74, warp = 77, threads = 80, grid = 84, major = 90, processors = 96 };
        memset(fields, 0, 700);
        fields[shared] = 49152, fields[warp] = 32, fields[major] = 8, fields[processors] = 64;
        for (int i = 0; i < 3; ++i) fields[threads + i] = 1024, fields[grid + i] = 65535;
        return 0; }""",
}


def _output(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def environment(folder: Path) -> dict[str, str]:
    """Builds the libraries in `folder`, and returns what a process needs from its start."""
    functions = defaultdict(list)
    wanted = _output("nm", "--dynamic", "--undefined-only", PROVIDER)
    for name, library in re.findall(r" (_*cu\w+)@?(\S*)", wanted):
        functions[library or "libcuda.so.1"].append(name)
    for library in re.findall(r"\[(libcu\S+)\]", _output("readelf", "--dynamic", PROVIDER)):
        source = "#include <stdlib.h>\n#include <string.h>\n" + "\n".join(
            f"long {name}{BODIES.get(name, '() { return 0; }')}" for name in functions[library]
        )
        flags = ["-shared", "-fPIC", f"-Wl,-soname,{library},--default-symver"]
        subprocess.run(
            ["cc", *flags, "-xc", "-", "-o", folder / library], input=source, text=True, check=True
        )
    return {"LD_LIBRARY_PATH": str(folder), "PYTHONPATH": str(PREFIX)}
