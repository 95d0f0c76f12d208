from collections.abc import Callable
from pathlib import Path

version: str

def quantize(
    model: Path,
    output: Path,
    keywords: dict[str, object],
    metric: Callable[[Path], float] | None,
    max_drop: float,
    listener: object,
    /,
) -> tuple[str, str]: ...
def calibrate(
    model: Path, output: Path, keywords: dict[str, object], listener: object, /
) -> tuple[str, str]: ...
def debug(
    float_model: Path, qdq_model: Path, keywords: dict[str, object], listener: object, /
) -> tuple[str, str, str]: ...
def inspect(model: Path, keywords: dict[str, object], listener: object, /) -> tuple[str, str]: ...
def keywords() -> dict[str, list[tuple[str, str, str]]]: ...
