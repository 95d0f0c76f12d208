"""Language models as optimum exports them, and their text."""

import subprocess
from pathlib import Path

import numpy as np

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
