"""Language models as optimum exports them, their text, and a generated one of any size."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from bench.errors import ModelUnavailable
from bench.models import prose

# Each model's repository, and the task that it is exported for.
EXPORTS = {
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past"),
    "gpt2": ("openai-community/gpt2", "text-generation-with-past"),
    "flan-t5-small": ("google/flan-t5-small", "text2text-generation-with-past"),
    "whisper-tiny": ("openai/whisper-tiny", "auto"),
    "wav2vec2-base": ("facebook/wav2vec2-base-960h", "auto"),
}


def export(name: str, cache: Path) -> Path:
    """Of a decoder's three forms only the merged one is kept, which is what optimum loads."""
    folder = cache / name
    if not folder.exists():
        repository, task = EXPORTS[name]
        staged = folder.with_suffix(".partial")
        command = ["optimum-cli", "export", "onnx", "-m", repository, "--task", task, str(staged)]
        if subprocess.run(command, capture_output=True).returncode != 0:
            raise ModelUnavailable(f"cannot export {repository}")
        for unused in ("decoder_model.onnx", "decoder_with_past_model.onnx"):
            (staged / unused).unlink(missing_ok=True)
        staged.rename(folder)
    return folder


def passages(count: int) -> list[str]:
    """Stretches of 130 words that do not overlap, and have at least 128 tokens each."""
    words = prose.text().split()
    starts = np.random.default_rng(0).permutation(len(words) // 130)[:count] * 130
    return [" ".join(words[start : start + 130]) for start in starts]


def build_decoder(path: Path, gigabytes: float) -> None:
    """Gated feed-forward blocks in float16, between a token table and a head.

    Weights go straight to their file, so that making them takes little memory.
    """
    width, hidden, vocabulary = 2048, 8192, 8192
    graph = onnx.GraphProto(name="decoder")
    noise = np.random.default_rng(0).standard_normal(width * hidden + 1000, np.float32)
    data = path.with_suffix(".weights")

    def add(op: str, *inputs: str) -> str:
        graph.node.append(helper.make_node(op, inputs, [f"t{len(graph.node)}"]))
        return str(graph.node[-1].output[0])

    with data.open("wb") as file:

        def weight(rows: int, columns: int, gain: float = 1) -> str:
            index = len(graph.initializer)
            tensor = graph.initializer.add(name=f"w{index}", dims=[rows, columns])
            tensor.data_type, tensor.data_location = tensor.FLOAT16, tensor.EXTERNAL
            place = {"location": data.name, "offset": file.tell(), "length": 2 * rows * columns}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            values = noise[index : index + rows * columns] * np.float32(gain / rows**0.5)
            file.write(values.astype(np.float16).tobytes())
            return str(tensor.name)

        stream = add("Gather", weight(vocabulary, width, vocabulary**0.5), "input_ids")
        while file.tell() < gigabytes * 1e9:
            gate = add("Sigmoid", add("MatMul", stream, weight(width, hidden)))
            inner = add("Mul", gate, add("MatMul", stream, weight(width, hidden)))
            stream = add("Add", stream, add("MatMul", inner, weight(hidden, width, 0.2)))
        add("MatMul", stream, weight(width, vocabulary))
    graph.node[-1].output[0] = "logits"
    graph.input.append(helper.make_tensor_value_info("input_ids", onnx.TensorProto.INT64, [1, "n"]))
    graph.output.append(
        helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT16, [1, "n", vocabulary])
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
