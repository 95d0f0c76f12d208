"""A language model, and a generated stack of MatMuls as large as one."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from bench.entry import Entry, Sample
from bench.models import hub, prose
from bench.models.images import Images

TOKENS = 256


def build_distilgpt2(entry: Entry, _: Images) -> None:
    import torch
    import transformers

    repository = "distilbert/distilgpt2"
    with hub.downloading(repository):
        tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
        model = transformers.AutoModelForCausalLM.from_pretrained(
            repository, attn_implementation="eager", use_cache=False
        )
    tokens = np.array(tokenizer(prose.text(), verbose=False)["input_ids"], np.int64)
    starts = np.random.default_rng(0).permutation(len(tokens) // TOKENS) * TOKENS

    def sample(index: int) -> Sample:
        return Sample({"input_ids": tokens[None, starts[index] : starts[index] + TOKENS]})

    def logits(input_ids: Any) -> Any:
        # Without a mask it looks for packed sequences, with an operator that ONNX lacks.
        return model(input_ids=input_ids, attention_mask=torch.ones_like(input_ids)).logits

    entry.write_samples(sample, calibration=32, evaluation=48)
    wrapper = torch.nn.Module()
    wrapper.add_module("model", model)
    wrapper.forward = logits
    hub.export_classifier(wrapper, sample(0).feed, {}, entry.model)


def build_stack(path: Path, gigabytes: int) -> None:
    """Weights go straight to their file, so that making them takes little memory."""
    width = 4096
    graph = onnx.GraphProto(name="stack")
    generator = np.random.default_rng(0)
    data = path.with_suffix(".weights")
    with data.open("wb") as file:
        while file.tell() < gigabytes * 10**9:
            index = len(graph.node)
            weight = graph.initializer.add(name=f"w{index}", dims=[width, width])
            weight.data_type, weight.data_location = weight.FLOAT, weight.EXTERNAL
            place = {"location": data.name, "offset": file.tell(), "length": 4 * width * width}
            for key, value in place.items():
                weight.external_data.add(key=key, value=str(value))
            file.write((generator.standard_normal((width, width), np.float32) / 64).tobytes())
            graph.node.append(
                helper.make_node("MatMul", [f"h{index}", weight.name], [f"h{index + 1}"])
            )
    for ports, name in ((graph.input, "h0"), (graph.output, graph.node[-1].output[0])):
        ports.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, width]))
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
