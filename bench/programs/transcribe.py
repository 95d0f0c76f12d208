"""Prints what a Whisper pipeline in optimum hears in each clip. The model's folder comes second."""

import sys
from pathlib import Path

import soundfile
from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
from transformers import AutoProcessor, pipeline

processor = AutoProcessor.from_pretrained(sys.argv[2])
recognize = pipeline(
    "automatic-speech-recognition",
    model=ORTModelForSpeechSeq2Seq.from_pretrained(sys.argv[2]),
    tokenizer=processor.tokenizer,
    feature_extractor=processor.feature_extractor,
)
for clip in sorted(Path(sys.argv[1]).glob("*.wav")):
    wave = soundfile.read(clip, dtype="float32")[0]
    print(recognize(wave, generate_kwargs={"num_beams": 1, "max_new_tokens": 48})["text"])
