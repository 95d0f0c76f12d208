"""Qualcomm's HTP emulator, from the package onnxruntime-qnn."""

import functools
from pathlib import Path
from typing import Any

import onnxruntime
import onnxruntime_qnn

from bench.inference import ERRORS_ONLY


@functools.cache
def _devices() -> list[Any]:
    name = onnxruntime_qnn.get_ep_name()
    onnxruntime.register_execution_provider_library(name, onnxruntime_qnn.get_library_path())
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == name]


def open_session(model: Path, may_fall_back: bool = False) -> onnxruntime.InferenceSession:
    """Unless it may fall back, this fails if any node would run on the CPU."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = ERRORS_ONLY
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(not may_fall_back)))
    settings = {
        "backend_path": onnxruntime_qnn.get_qnn_htp_path(),
        "offload_graph_io_quantization": "0",
    }
    options.add_provider_for_devices(_devices(), settings)
    return onnxruntime.InferenceSession(model, options, enable_fallback=0)


def placement(session: onnxruntime.InferenceSession) -> tuple[int, int]:
    """The partitions on the HTP, and the nodes on the CPU."""
    parts = session.get_provider_graph_assignment_info()
    on_cpu = [part for part in parts if part.ep_name == "CPUExecutionProvider"]
    return len(parts) - len(on_cpu), sum(len(part.get_nodes()) for part in on_cpu)
