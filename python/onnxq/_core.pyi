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
def prepare(
    model: Path, output: Path, keywords: dict[str, object], listener: object, /
) -> None: ...
def tensor_ranges(
    model: Path, keywords: dict[str, object], listener: object, /
) -> dict[str, tuple[float, float]]: ...
def write_tensorrt_tables(ranges: dict[str, tuple[float, float]], folder: Path, /) -> None: ...
def keywords() -> dict[str, list[tuple[str, str, str]]]: ...
