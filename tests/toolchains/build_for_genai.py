"""build_for_genai.py FAMILY SETTINGS CHECKPOINT FOLDER: a random model through genai's builder."""

import json
import runpy
import sys

from random_decoders import random_model, save_tokenizer

family, settings, checkpoint, folder = sys.argv[1:]
random_model(family, **json.loads(settings)).save_pretrained(checkpoint)
save_tokenizer(checkpoint)
sys.argv[1:] = ["-i", checkpoint, "-o", folder, "-c", checkpoint, "-e", "cpu", "-p", "fp32"]
sys.argv += ["--extra_options", "hf_token=false"]
runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
