"""Image folders, against pipelines written with Pillow and NumPy.

Every comparison allows one level in 255, which is rounding.
"""

import math
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import onnxq
from models import parse
from PIL import Image, ImageOps

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
SIZES = [(333, 251), (97, 410), (1301, 90), (20, 17)]
ORIENTATION_TAG = 0x112
RECOGNIZER_CONFIG = """Global:
  model_name: PP-OCRv5_mobile_rec
PreProcess:
  transform_ops:
  - DecodeImage:
      channel_first: false
      img_mode: BGR
  - MultiLabelEncode:
      gtc_encode: NRTRLabelEncode
  - RecResizeImg:
      image_shape:
      - 3
      - 48
      - 320
  - KeepKeys:
      keep_keys: [image, label_ctc]
PostProcess:
  character_dict: ['!', '"', 　, 一]
"""


def noise(width: int, height: int, mode: str = "RGB") -> Image.Image:
    """The hardest picture to agree on: a shift by one pixel changes everything."""
    bands = Image.getmodebands(mode)
    pixels = np.random.default_rng(width).integers(0, 256, (height, width, bands), np.uint8)
    return Image.frombytes(mode, (width, height), pixels.tobytes())


def fed(folder: Path, *flags: object) -> list[np.ndarray]:
    """Each image as height, width and channels."""
    out = folder.with_name("fed")
    onnxq("samples", folder, "-o", out, *flags)
    return [np.load(path)[0].transpose(1, 2, 0) for path in sorted(out.iterdir())]


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    (tmp_path / "images").mkdir()
    return tmp_path / "images"


def inter_linear(image: Image.Image, width: int, height: int) -> np.ndarray:
    """OpenCV's default resize: the two nearest pixels along each axis, without smoothing."""
    pixels = np.asarray(image, np.float64)
    for axis, count in enumerate((height, width)):
        size = pixels.shape[axis]
        position = np.clip((np.arange(count) + 0.5) * size / count - 0.5, 0, size - 1)
        low = position.astype(int)
        share = np.expand_dims(position - low, (1 - axis, 2))
        before, after = (pixels.take(i, axis, mode="clip") for i in (low, low + 1))
        pixels = before * (1 - share) + after * share
    return pixels


def imagenet(image: Image.Image, resample: int = Image.Resampling.BILINEAR) -> np.ndarray:
    image = image.resize([int(256 * side / min(image.size)) for side in image.size], resample)
    left, top = (round((side - 224) / 2) for side in image.size)
    return (np.asarray(image.crop((left, top, left + 224, top + 224))) / 255 - MEAN) / STD


def yolo(image: Image.Image) -> np.ndarray:
    width, height = (round(side * 640 / max(image.size)) for side in image.size)
    left, top = (round((640 - side) / 2 - 0.1) for side in (width, height))
    canvas = np.full((640, 640, 3), 114.0)
    canvas[top : top + height, left : left + width] = inter_linear(image, width, height)
    return canvas / 255


def detector(image: Image.Image) -> np.ndarray:
    ratio = min(1, 960 / max(image.size))
    size = [max(32, 32 * round(int(side * ratio) / 32)) for side in image.size]
    return (inter_linear(image, *size)[..., ::-1] / 255 - MEAN) / STD


def recognizer(image: Image.Image) -> np.ndarray:
    ratio = image.width / image.height
    canvas = np.zeros((48, min(3200, int(48 * max(320 / 48, ratio))), 3))
    width = min(canvas.shape[1], math.ceil(48 * ratio))
    canvas[:, :width] = inter_linear(image, width, 48)[..., ::-1] / 127.5 - 1
    return canvas


@pytest.mark.parametrize(
    ("flags", "reference", "level"),
    [
        (["imagenet"], imagenet, 1 / 255 / STD.min()),
        (["yolo"], yolo, 1 / 255),
        (["ppocr-det"], detector, 1 / 255 / STD.min()),
        (["ppocr-rec"], recognizer, 2 / 255),
        (
            ["imagenet", "--interpolation", "bicubic"],
            lambda image: imagenet(image, Image.Resampling.BICUBIC),
            1 / 255 / STD.min(),
        ),
    ],
)
def test_presets_agree_with_the_pipelines_they_stand_for(folder, flags, reference, level):
    images = [noise(*size) for size in SIZES]
    for index, image in enumerate(images):
        image.save(folder / f"{index}.bmp")
    for image, actual in zip(images, fed(folder, "--preprocess", *flags), strict=True):
        np.testing.assert_allclose(actual, reference(image), rtol=0, atol=1.001 * level)


def as_viewed(path: Path) -> np.ndarray:
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode == "I;16":
        return np.repeat(np.asarray(image)[..., None] / 257, 3, axis=2)
    page = Image.new("RGBA", image.size, "white")
    return np.asarray(Image.alpha_composite(page, image.convert("RGBA")))[..., :3]


def in_mode(mode: str) -> Image.Image:
    if mode == "I;16":
        return Image.fromarray(np.asarray(noise(21, 13, "L")).astype(np.uint16) * 257)
    return noise(21, 13).convert(mode) if mode in ("1", "P") else noise(21, 13, mode)


def assert_shown_as_in_a_viewer(folder: Path, size: str) -> None:
    actual = fed(folder, "--scale", 1, "--size", size)
    for path, pixels in zip(sorted(folder.iterdir()), actual, strict=True):
        np.testing.assert_allclose(pixels, as_viewed(path), rtol=0, atol=1, err_msg=path.name)


def test_every_format_and_colour_mode(folder):
    for suffix, modes in {
        "JPG": "L RGB CMYK",
        "png": "1 L LA P RGB RGBA I;16",
        "Bmp": "1 L P RGB",
        "webp": "RGB RGBA",
        "tiff": "1 L LA P RGB RGBA CMYK I;16",
    }.items():
        for mode in modes.split():
            in_mode(mode).save(folder / f"{mode}.{suffix}")
    in_mode("RGB").save(folder / "progressive.jpeg", progressive=True)
    in_mode("RGB").save(folder / "lzw.tif", compression="tiff_lzw")
    in_mode("RGB").save(folder / "really-png.jpg", "PNG")
    in_mode("P").save(folder / "transparent-entry.png", transparency=in_mode("P").getpixel((0, 0)))
    assert_shown_as_in_a_viewer(folder, "13x21")


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_every_orientation(folder, suffix):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[ORIENTATION_TAG] = orientation
        stored = noise(21, 13) if orientation < 5 else noise(13, 21)
        stored.save(folder / f"{orientation}.{suffix}", exif=exif)
    assert_shown_as_in_a_viewer(folder, "13x21")


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "webp", "tif"])
def test_half_a_file_stops_the_run_unless_skipped(folder, tmp_path, suffix):
    noise(64, 64).save(whole := folder / f"a.{suffix}")
    (folder / f"cut.{suffix}").write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    arguments = ["samples", folder, "-o", tmp_path / "out", "--preprocess", "imagenet"]
    assert f"cut.{suffix}" in onnxq(*arguments, code=1).stderr
    assert "skipped 1 unreadable" in onnxq(*arguments, "--skip-bad").stderr


def quantize(model: Path, samples: Path, output: Path, *flags: object, code: int = 0) -> str:
    return onnxq("quantize", model, "-c", samples, "-o", output, *flags, code=code).stderr


def test_quantizing_from_images_equals_quantizing_from_their_tensors(folder, tmp_path):
    model = tmp_path / "model.onnx"
    text = (
        "(float[n,12,16,3] x) => (y) { t = Transpose<perm=[0,3,1,2]>(x) y = Conv(t, w[8,3,3,3]) }"
    )
    onnx.save(parse(text), model)
    for index in range(6):
        (folder / f"class {index % 2}").mkdir(exist_ok=True)
        noise(30 + index, 20).save(folder / f"class {index % 2}/é{index}.jpg")
    (folder / "labels.txt").touch()
    direct, indirect = tmp_path / "a.onnx", tmp_path / "b.onnx"
    assert "nothing says how" in quantize(model, folder, direct, code=2)
    said = quantize(model, folder, direct, "--preprocess", "imagenet")
    assert "centre crop to 12x16" in said
    assert "nhwc" in said
    assert "skipped 1 other file" in said
    onnxq("samples", folder, "--model", model, "-o", tmp_path / "npy", "--preprocess", "imagenet")
    quantize(model, tmp_path / "npy", indirect)
    assert direct.read_bytes() == indirect.read_bytes()


def test_a_paddle_folder_stands_for_the_model(folder, tmp_path):
    (source := tmp_path / "rec").mkdir()
    model = source / "inference.onnx"
    onnx.save(parse("(float[n,3,48,width] x) => (y) { y = Conv(x, w[8,3,3,3]) }"), model)
    (source / "inference.yml").write_text(RECOGNIZER_CONFIG, encoding="utf-8")
    for index in range(5):
        noise(100 + 60 * index, 30).save(folder / f"{index}.png")

    assert "lines of text" not in quantize(source, folder, tmp_path / "out")
    assert (tmp_path / "out/inference.yml").read_text(encoding="utf-8") == RECOGNIZER_CONFIG
    quantize(model, folder, tmp_path / "preset.onnx", "--preprocess", "ppocr-rec")
    assert (tmp_path / "out/inference.onnx").read_bytes() == (tmp_path / "preset.onnx").read_bytes()

    (source / "inference.yml").write_text(RECOGNIZER_CONFIG.replace("KeepKeys", "Warp"), "utf-8")
    assert "`Warp`" in quantize(source, folder, tmp_path / "failed", code=1)
    assert not list(tmp_path.glob("failed/*"))


@pytest.mark.parametrize(
    ("settings", "resize"),
    [
        ("", inter_linear),
        (
            ", backend: pil, interpolation: bicubic",
            lambda image, *size: np.asarray(image.resize(size, Image.Resampling.BICUBIC)),
        ),
    ],
)
def test_a_paddle_classifier_rounds_the_size_and_floors_the_crop(folder, settings, resize):
    config = folder.with_name("inference.yml")
    config.write_text(f"""PreProcess:
  transform_ops:
  - ResizeImage: {{resize_short: 256{settings}}}
  - CropImage: {{size: 224}}
  - NormalizeImage: {{scale: 1, mean: [0, 0, 0], std: [1, 1, 1]}}
""")
    # The long sides become 339.6, which rounds up, and 263, which leaves 19.5 on either side.
    images = [noise(333, 251), noise(512, 526)]
    for index, image in enumerate(images):
        image.save(folder / f"{index}.png")
    for image, actual in zip(images, fed(folder, "--paddle-config", config), strict=True):
        width, height = (round(side * 256 / min(image.size)) for side in image.size)
        left, top = (width - 224) // 2, (height - 224) // 2
        expected = resize(image, width, height)[top : top + 224, left : left + 224]
        assert np.abs(actual - expected).max() <= 1.01
