"""The overlays hold the versions that the other tests take them for."""

from scripts import python


def version_of(package: str, overlay: str | None) -> tuple[int, ...]:
    code = f"import importlib.metadata as m; print(m.version({package!r}))"
    return tuple(map(int, python("-c", code, overlay=overlay).split(".")[:2]))


def test_an_overlay_replaces_the_environments_package() -> None:
    assert version_of("transformers", "transformers5") >= (5, 3)
    assert version_of("sherpa-onnx", "old-sherpa") == (1, 10) < version_of("sherpa-onnx", None)
