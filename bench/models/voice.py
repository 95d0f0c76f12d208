"""Speech from Piper's LJSpeech voice, with espeak-ng for the phonemes."""

import json
import subprocess
from dataclasses import dataclass

import numpy as np
import onnxruntime

from bench.entry import Array
from bench.models import hub

REPOSITORY = "rhasspy/piper-voices"
FILE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


@dataclass(frozen=True)
class Voice:
    session: onnxruntime.InferenceSession
    phoneme_ids: dict[str, list[int]]
    rate: int


def load() -> Voice:
    from huggingface_hub import hf_hub_download

    with hub.downloading(REPOSITORY):
        model, config = (hf_hub_download(REPOSITORY, FILE + end) for end in ("", ".json"))
    with open(config, encoding="utf-8") as file:
        settings = json.load(file)
    session = onnxruntime.InferenceSession(model)
    return Voice(session, settings["phoneme_id_map"], settings["audio"]["sample_rate"])


def speak(voice: Voice, sentence: str) -> Array:
    command = ["espeak-ng", "-q", "--ipa", "-v", "en-us", sentence]
    clauses = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout
    phonemes = ", ".join(clause.strip() for clause in clauses.strip().splitlines()) + "."
    # Piper was trained with a start mark, an end mark, and a pad after every symbol.
    symbols = "_".join(["^", *(p for p in phonemes if p in voice.phoneme_ids), "$"])
    ids = np.array([[voice.phoneme_ids[symbol][0] for symbol in symbols]])
    # Without noise, at the usual pace, every run gives the same clip.
    scales = np.array([0, 1, 0], np.float32)
    feed = {"input": ids, "input_lengths": np.array([ids.size]), "scales": scales}
    return np.ravel(voice.session.run(None, feed)[0])
