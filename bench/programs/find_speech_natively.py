"""Prints where sherpa-onnx finds speech in each clip. Its C++ code calls ONNX Runtime itself."""

import importlib.metadata
import sys
from pathlib import Path

import sherpa_onnx
import soundfile

RATE, WINDOW = 16000, 512
model = importlib.metadata.distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
config = sherpa_onnx.VadModelConfig(sample_rate=RATE)
config.silero_vad.model = str(model)
detector = sherpa_onnx.VoiceActivityDetector(config)
for clip in sorted(Path(sys.argv[1]).glob("*.wav")):
    wave = soundfile.read(clip, dtype="float32")[0]
    detector.reset()
    for start in range(0, len(wave), WINDOW):
        detector.accept_waveform(wave[start : start + WINDOW])
    detector.flush()
    while not detector.empty():
        span = detector.front
        print(f"{span.start / RATE:.1f} {(span.start + len(span.samples)) / RATE:.1f}")
        detector.pop()
