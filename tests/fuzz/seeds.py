"""Writes a few valid inputs for each fuzz target to start from: seeds.py FOLDER."""

import io
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image


def saved(save: Callable[..., None], *args: Any, **options: Any) -> bytes:
    save(file := io.BytesIO(), *args, **options)
    return file.getvalue()


def seeds() -> dict[str, list[bytes]]:
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    lines = (
        '# a\r\n{"x": {"shape": [1, 2], "values": [NaN, -1e3]}, "ids": [[1, 2.0]], "id": "é"}\n'
        '{"shape": [2], "values": [true, 9007199254740993]}\n'
    )
    exif = Image.Exif()
    exif[0x112] = 6
    picture = Image.radial_gradient("L").resize((9, 6))
    modes = {
        "bmp": "1 P RGB RGBA",
        "jpeg": "L CMYK",
        "png": "P LA",
        "webp": "RGBA",
        "tiff": "LA RGB",
    }
    pictures = [
        saved(picture.convert(mode).save, kind, exif=exif)
        for kind in modes
        for mode in modes[kind].split()
    ]
    run_length_bitmap = pictures[1][:30] + b"\1" + pictures[1][31:]
    steps = [
        "DecodeImage: {img_mode: BGR}, RecResizeImg: {image_shape: [3, 48, 320]}",
        "DetResizeForTest: {resize_long: 960, limit_type: max}, NormalizeImage: {scale: 1./255.}",
        "ResizeImage: {resize_short: 9}, CropImage: {size: 8}, NormalizeImage: {std: [1, 1, 2]}",
    ]
    tensor = {
        **dict.fromkeys(["runs", "count", "mask_values", "invalid_values", "zeros"], 1),
        "range": [-1, 2],
        "channel_axis": 1,
        "channels": [[0, 2]],
        "histogram": {"127": [1] * 128},
    }
    header = {"format": "onnxq-statistics", "version": 1, "model": "0", "samples": 1}
    return {
        "npy": [saved(np.save, array) for array in (x, x.astype(">i2").T, x > 1)],
        "npz": [saved(save, x=x, ids=x.astype(int)) for save in (np.savez, np.savez_compressed)],
        "jsonl": [(lines + end).encode(code) for code in ("utf-8", "utf-16") for end in ("", " ")],
        "streams": [b"a=x.jsonl,b=.,c=y=1"],
        "image": [*pictures, run_length_bitmap],
        "exif": [exif.tobytes()],
        "yaml": [f"PreProcess:\n  transform_ops: [{text}]".encode() for text in steps],
        "statistics": [json.dumps(header | {"tensors": {"x": tensor}}).encode()],
    }


if __name__ == "__main__":
    for target, files in seeds().items():
        (folder := Path(sys.argv[1], target)).mkdir(parents=True, exist_ok=True)
        for index, content in enumerate(files):
            (folder / f"seed{index}").write_bytes(content)
