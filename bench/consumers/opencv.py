"""OpenCV's DNN module."""

from pathlib import Path

import cv2
import numpy as np

from bench.entry import Array, Feed


def run(model: Path, feeds: list[Feed]) -> list[Array]:
    network = cv2.dnn.readNetFromONNX(str(model))
    outputs = []
    for feed in feeds:
        for name, array in feed.items():
            network.setInput(array, name)
        outputs.append(np.array(network.forward()))
    return outputs
