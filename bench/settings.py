"""What the command line tells the suites."""

from dataclasses import dataclass
from pathlib import Path

from bench import zoo
from bench.entry import Entry
from bench.models.images import Images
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
