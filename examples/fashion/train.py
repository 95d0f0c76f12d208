"""Train the example classifier on Fashion-MNIST and write it, with samples, beside this script."""

import argparse
import gzip
import math
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray
from torch import nn

SEED = 0
EPOCHS = 2
BATCH_SIZE = 128
LABELS = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"
SAMPLE_FILES = {"calibration": 16, "eval": 32}
IMAGES_PER_FILE = 8

Bytes = NDArray[np.uint8]


def read_idx(path: Path) -> Bytes:
    """Read a gzipped IDX file of bytes: its fourth byte is the rank, and the sizes follow."""
    data = gzip.decompress(path.read_bytes())
    rank = data[3]
    shape = np.frombuffer(data, ">u4", count=rank, offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + 4 * rank).reshape(shape).copy()


def read_split(dataset: Path, split: str) -> tuple[Bytes, Bytes]:
    images = read_idx(dataset / f"{split}-images-idx3-ubyte.gz")
    return images[:, None], read_idx(dataset / f"{split}-labels-idx1-ubyte.gz")


def conv_bn(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class InvertedResidual(nn.Module):
    """MobileNetV2's block: widen, filter each channel, narrow."""

    def __init__(self, inputs: int, hidden: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.expand = conv_bn(inputs, hidden, 1)
        self.depthwise = conv_bn(hidden, hidden, 3, stride, groups=hidden)
        self.project = conv_bn(hidden, outputs, 1)
        self.relu6 = nn.ReLU6()
        self.has_shortcut = stride == 1 and inputs == outputs

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.project(self.relu6(self.depthwise(self.relu6(self.expand(x)))))
        return x + y if self.has_shortcut else y


class Classifier(nn.Module):
    """Takes pixels from 0 to 255, so that samples can be stored as bytes."""

    def __init__(self) -> None:
        super().__init__()
        # Widths are multiples of 16 because integer kernels are slow on thin or ragged layers.
        self.stem = nn.Sequential(conv_bn(1, 32, 3, stride=2), nn.ReLU6())
        self.blocks = nn.Sequential(
            InvertedResidual(32, 96, 32),
            InvertedResidual(32, 128, 64, stride=2),
            InvertedResidual(64, 256, 64),
            InvertedResidual(64, 256, 96),
        )
        self.head = nn.Sequential(conv_bn(96, 256, 1), nn.ReLU6(), nn.AdaptiveAvgPool2d(1))
        self.classify = nn.Linear(256, len(LABELS.split(",")))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.classify(self.head(self.blocks(self.stem(pixels / 255))).flatten(1))


def train(images: Bytes, labels: Bytes) -> nn.Module:
    torch.manual_seed(SEED)
    model = Classifier().to(memory_format=torch.channels_last)
    pixels, targets = torch.from_numpy(images), torch.from_numpy(labels).long()
    steps_per_epoch = math.ceil(len(images) / BATCH_SIZE)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, EPOCHS * steps_per_epoch)
    for epoch in range(1, EPOCHS + 1):
        total_loss = 0.0
        for batch in torch.randperm(len(images)).split(BATCH_SIZE):
            loss = nn.functional.cross_entropy(model(pixels[batch].float()), targets[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total_loss += loss.item()
        print(f"epoch {epoch}: loss {total_loss / steps_per_epoch:.3f}", flush=True)
    return model.eval().to(memory_format=torch.contiguous_format)


def export(model: nn.Module, path: Path) -> None:
    torch.onnx.export(
        model,
        (torch.zeros(1, 1, 28, 28),),
        path,
        input_names=["pixels"],
        output_names=["logits"],
        dynamic_axes={"pixels": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=13,
        do_constant_folding=False,  # Keeps BatchNorm, for onnxq to fold.
        dynamo=False,
    )
    exported = onnx.load(path)
    onnx.helper.set_model_props(exported, {"labels": LABELS})
    onnx.save(exported, path)


def write_samples(images: Bytes, output: Path) -> None:
    batches = iter(images.reshape(-1, IMAGES_PER_FILE, *images.shape[1:]))
    for name, file_count in SAMPLE_FILES.items():
        shutil.rmtree(output / name, ignore_errors=True)
        (output / name).mkdir()
        for index in range(file_count):
            np.save(output / name / f"{index:02d}.npy", next(batches))


def count_correct(model: Path, images: Bytes, labels: Bytes) -> int:
    session = onnxruntime.InferenceSession(model)
    batches = np.array_split(images.astype(np.float32), len(images) // BATCH_SIZE)
    logits = np.concatenate([session.run(None, {"pixels": batch})[0] for batch in batches])
    return int(np.sum(logits.argmax(axis=1) == labels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--dataset",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        help="folder of the four IDX files (default: that of Debian's dataset-fashion-mnist)",
    )
    dataset = parser.parse_args().dataset
    output = Path(__file__).parent
    torch.set_num_threads(1)  # Sums, and so the weights, would depend on the number of cores.

    export(train(*read_split(dataset, "train")), output / "model.onnx")
    images, labels = read_split(dataset, "t10k")
    write_samples(images, output)
    correct = count_correct(output / "model.onnx", images, labels)
    print(f"{correct} of {len(labels)} test images are classified correctly")


if __name__ == "__main__":
    main()
