"""Prints where Silero VAD's package finds speech in each clip, in seconds."""

import sys
from pathlib import Path

import soundfile
import torch
from silero_vad import get_speech_timestamps, load_silero_vad

model = load_silero_vad(onnx=True)
for clip in sorted(Path(sys.argv[1]).glob("*.wav")):
    wave = torch.from_numpy(soundfile.read(clip, dtype="float32")[0])
    for span in get_speech_timestamps(wave, model, return_seconds=True):
        print(span["start"], span["end"])
