"""PaddleOCR's models as RapidOCR's package holds them, loaded by RapidOCR.

PaddleOCR's exporter is in no package, so the inference.yml files are written here.
"""

import shutil
from pathlib import Path

import cv2
import guides
import rapidocr
from made_up import sentences
from PIL import Image, ImageDraw, ImageFont
from preprocessing import check_pixels

MODELS = Path(rapidocr.__file__).parent / "models"
SETTINGS = {
    "det": """
PreProcess:
  transform_ops:
  - DecodeImage: {img_mode: BGR}
  - DetResizeForTest: {resize_long: 960}
  - NormalizeImage: {scale: 1./255., mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5]}
PostProcess: {name: DBPostProcess, thresh: 0.3}
""",
    "rec": """
PreProcess:
  transform_ops:
  - DecodeImage: {img_mode: BGR}
  - RecResizeImg: {image_shape: [3, 48, 320]}
PostProcess: {name: CTCLabelDecode}
""",
}
LINES = [" ".join(text.split()[:3]) for text in sentences(60)[::5]]


def write_text(folder, groups, size):
    folder.mkdir()
    for index, lines in enumerate(groups):
        image = Image.new("RGB", size, "white")
        font = ImageFont.load_default(20)
        ImageDraw.Draw(image).multiline_text((8, 6), "\n".join(lines), "black", font, spacing=24)
        image.save(folder / f"{index}.png")


def test_the_guide(here):
    for part, settings in SETTINGS.items():
        (here / part).mkdir()
        shutil.copy(next(MODELS.glob(f"*_{part}_*.onnx")), here / part / "inference.onnx")
        (here / part / "inference.yml").write_text(settings)
    write_text(here / "pages", [LINES[i : i + 2] for i in range(0, 10, 2)], (320, 96))
    write_text(here / "lines", [[line] for line in LINES[:5]], (320, 36))
    said = guides.quantize("A PaddleOCR pipeline")
    assert "segmentation, inferred from `inference.yml`" in said
    assert guides.load("A PaddleOCR pipeline")["lines"] == tuple(LINES[:2])


def test_a_recognizer_of_rapidocrs_needs_no_flag(here):
    write_text(here / "lines", [[line] for line in LINES[:4]], (200, 36))
    reader = rapidocr.RapidOCR()
    reader(here / "lines/0.png", use_det=False, use_cls=False)  # This loads the recognizer.

    def theirs(path):
        return reader.text_rec.resize_norm_img(cv2.imread(str(path)), 320 / 48)[None]

    notes = check_pixels(next(MODELS.glob("*_rec_*.onnx")), here / "lines", theirs, 2 / 255)
    assert "inferred from RapidOCR's metadata" in notes
