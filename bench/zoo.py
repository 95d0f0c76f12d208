"""The table of models, and the cache that holds them once built."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from pathlib import Path

from bench import metrics
from bench.entry import Entry
from bench.models import detectors, example, ocr, text, vision
from bench.models.images import GeneratedImages, Images

# Raise it when a model or its samples change, so that cached entries are rebuilt.
RECIPE_VERSION = 1


class ImageUse(Enum):
    NONE = auto()
    BACKGROUND = auto()  # Generated images do as well as photos.
    SUBJECT = auto()  # Accuracy means nothing without photos.


@dataclass(frozen=True)
class Model:
    build: Callable[[Entry, Images], None]
    metric: metrics.Metric
    image_use: ImageUse = ImageUse.NONE
    is_transformer: bool = False


def _timm(name: str) -> Model:
    return Model(partial(vision.build_timm, name), metrics.TOP1_AGREEMENT, ImageUse.SUBJECT)


MODELS = {
    "example": Model(example.build, metrics.TOP1_AGREEMENT),
    "ocr_det": Model(ocr.build_detector, metrics.MASK_IOU, ImageUse.BACKGROUND),
    "ocr_rec": Model(ocr.build_recognizer, metrics.EXACT_LINES),
    "ocr_cls": Model(ocr.build_classifier, metrics.ACCURACY),
    "resnet18": _timm("resnet18.a1_in1k"),
    "resnet50": _timm("resnet50.a1_in1k"),
    "mobilenetv3": _timm("mobilenetv3_large_100.ra_in1k"),
    "vit": Model(vision.build_vit, metrics.TOP1_AGREEMENT, ImageUse.SUBJECT, is_transformer=True),
    "dinov2": Model(
        vision.build_dinov2, metrics.EMBEDDING_COSINE, ImageUse.SUBJECT, is_transformer=True
    ),
    "yolox": Model(partial(detectors.build_yolox, None), metrics.YOLOX_F1, ImageUse.SUBJECT),
    "detr": Model(detectors.build_detr, metrics.DETR_F1, ImageUse.SUBJECT, is_transformer=True),
    "minilm": Model(text.build_minilm, metrics.EMBEDDING_COSINE, is_transformer=True),
    "sst2": Model(text.build_sst2, metrics.TOP1_AGREEMENT, is_transformer=True),
}


def fetch(name: str, cache: Path, images: Images, yolox: Path | None) -> Entry:
    """Return the model's entry, building it unless the cache has it from the same images."""
    model = MODELS[name]
    uses_images = model.image_use is not ImageUse.NONE
    # A folder apart, so that a run without photos does not discard the entries made with them.
    is_stand_in = uses_images and isinstance(images, GeneratedImages)
    folder = cache / (f"{name}-generated" if is_stand_in else name)
    build = partial(detectors.build_yolox, yolox) if name == "yolox" else model.build
    return fetch_built(folder, build, images, images.fingerprint() if uses_images else "none")


def fetch_built(
    folder: Path, build: Callable[[Entry, Images], None], images: Images, fingerprint: str = "none"
) -> Entry:
    entry = Entry(folder)
    stamp = entry.folder / "built-from.txt"
    source = f"recipe {RECIPE_VERSION}, images {fingerprint}\n"
    if stamp.exists() and stamp.read_text() == source:
        return entry

    print(f"bench: building {entry.folder}", file=sys.stderr)
    staged = Entry(entry.folder.with_suffix(".partial"))
    shutil.rmtree(staged.folder, ignore_errors=True)
    staged.folder.mkdir(parents=True)
    try:
        build(staged, images)
        (staged.folder / stamp.name).write_text(source)
        shutil.rmtree(entry.folder, ignore_errors=True)
        staged.folder.rename(entry.folder)
    finally:
        shutil.rmtree(staged.folder, ignore_errors=True)
    return entry
