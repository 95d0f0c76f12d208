"""What the command line tells the suites."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import zoo
from bench.entry import Entry
from bench.errors import ModelUnavailable
from bench.models import language
from bench.models.images import GeneratedImages, Images
from bench.table import Table
from bench.tools import Tool


@dataclass(frozen=True)
class Settings:
    onnxq: Path
    cache: Path
    images: Images
    models: list[str]
    tools: dict[str, Tool]
    reuse_peers: bool
    yolox: Path | None

    def fetch(self, model: str) -> Entry:
        return zoo.fetch(model, self.cache, self.images, self.yolox)

    def available(self, names: Iterable[str], table: Table) -> Iterator[str]:
        """Those that were asked for and can be scored. The table notes why any other cannot."""
        for name in filter(self.models.__contains__, names):
            needs_photos = zoo.MODELS[name].image_use is zoo.ImageUse.SUBJECT
            try:
                if needs_photos and isinstance(self.images, GeneratedImages):
                    raise ModelUnavailable("it needs photos (--photos DIR)")
                self.fetch(name)
            except ModelUnavailable as error:
                table.notes.append(f"Skipped {name}: {error}.")
            else:
                yield name

    def exported(self, names: Iterable[str], table: Table) -> Iterator[tuple[str, Path]]:
        """Language and speech models with their folders. The table notes any that is missing."""
        for name in names:
            try:
                folder = language.export(name, self.cache)
            except ModelUnavailable as error:
                table.notes.append(f"Skipped {name}: {error}.")
            else:
                yield name, folder
