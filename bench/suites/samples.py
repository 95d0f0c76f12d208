"""What reading JPEG and JSONL samples costs."""

import json
import subprocess
from pathlib import Path

import numpy as np

from bench.process import Cost, measure
from bench.settings import Settings
from bench.table import Column, Table, ratio
from bench.tools import Job, Onnxq

IMAGES = 1000
DISTINCT_IMAGES = 250
IMAGE_SIZE = (500, 375)  # The commonest in ImageNet.
LINES = 300
COLUMNS = {
    "source": Column("Run"),
    "seconds": Column("Time", "{:.1f} s"),
    "peak_megabytes": Column("Peak memory", "{:.0f} MB"),
    "time_over_npy": Column("Time over .npy", "{:.2f}x"),
    "megabytes_per_second": Column("Read at", "{:.0f} MB/s"),
}


def write_jpegs(settings: Settings, folder: Path) -> Path:
    folder.mkdir()
    for index in range(IMAGES):
        path = folder / f"{index:04d}.jpg"
        if index < DISTINCT_IMAGES:
            settings.images.load(index).resize(IMAGE_SIZE).save(path, quality=90)
        else:
            path.symlink_to(f"{index % DISTINCT_IMAGES:04d}.jpg")
    return folder


def write_jsonl(arrays: Path, path: Path) -> Path:
    with path.open("w") as file:
        for source in sorted(arrays.iterdir())[:LINES]:
            array = np.load(source)
            tensor = {"shape": array.shape, "values": array.ravel().tolist()}
            print(json.dumps({"input": tensor}), file=file)
    return path


def run(settings: Settings, scratch: Path) -> Table:
    model = settings.fetch("resnet50").model
    preset = ("--preprocess", "imagenet")
    jpegs, arrays = write_jpegs(settings, scratch / "jpeg"), scratch / "npy"
    subprocess.run([settings.onnxq, "samples", jpegs, "-o", arrays, "--quiet", *preset], check=True)
    table = Table("Cost of reading samples, whole process", COLUMNS)

    def add_row(name: str, cost: Cost | None, **cells: float | None) -> None:
        if cost is None:
            table.failures.append(name)
        else:
            table.add(
                source=name, seconds=cost.seconds, peak_megabytes=cost.peak_megabytes, **cells
            )

    def quantize(samples: Path, *options: str) -> Cost | None:
        tool = Onnxq(settings.onnxq, ("--effort", "plain", "--no-verify", *options))
        job = Job(model, samples, scratch / "int8.onnx")
        return measure(tool.command(job), writes=job.output)

    from_npy, from_jpeg = quantize(arrays), quantize(jpegs, *preset)
    add_row(f"quantize ResNet-50 from {IMAGES} .npy files", from_npy)
    add_row(
        f"quantize ResNet-50 from {IMAGES} JPEG files",
        from_jpeg,
        time_over_npy=from_jpeg.seconds / from_npy.seconds if from_jpeg and from_npy else None,
    )

    lines = write_jsonl(arrays, scratch / "samples.jsonl")
    megabytes = lines.stat().st_size / 1e6
    cost = measure([settings.onnxq, "samples", lines, "-o", scratch / "out", "--threads", "1"])
    add_row(
        f"convert {megabytes:.0f} MB of JSONL to .npy, one thread",
        cost,
        megabytes_per_second=ratio(megabytes, cost.seconds if cost else None),
    )
    table.notes.append(
        f"The JPEG files are {IMAGE_SIZE[0]} by {IMAGE_SIZE[1]} pixels. Quantizing is "
        "--effort plain --no-verify. The JSONL figure includes writing the .npy files."
    )
    return table
