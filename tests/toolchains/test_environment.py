"""The overlays hold the versions that the other tests take them for, and no guide is left out."""

from pathlib import Path

import guides
from scripts import python


def version_of(package: str, overlay: str | None) -> tuple[int, ...]:
    code = f"import importlib.metadata as m; print(m.version({package!r}))"
    return tuple(map(int, python("-c", code, overlay=overlay).split(".")[:2]))


def test_an_overlay_replaces_the_environments_package() -> None:
    assert version_of("transformers", "transformers5") >= (5, 3)
    assert version_of("sherpa-onnx", "old-sherpa") == (1, 10) < version_of("sherpa-onnx", None)


def test_every_guide_is_run():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    assert [title for title in guides.TITLES if f'"{title}"' not in tests] == []
