"""Prints the class of each image in a folder of .npy files. It stands for your own application."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(Path(__file__).with_name("model.onnx"))
for file in sorted(Path(sys.argv[1]).glob("*.npy")):
    [scores] = session.run(None, {"pixels": np.load(file).astype(np.float32)})
    print(file.name, *scores.argmax(-1))
