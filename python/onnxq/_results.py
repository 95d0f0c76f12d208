"""What the functions return."""

import html
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any


@dataclass(frozen=True, repr=False)
class Result:
    """What the command would print, and its `--json-report`. `result[key]` reads the latter."""

    _text: str
    _json: str

    def __repr__(self) -> str:
        return self._text.rstrip()

    def __getitem__(self, key: str) -> Any:
        return self._content[key]

    def to_json(self) -> str:
        return self._json

    @property
    def warnings(self) -> list[str]:
        return list(self._content.get("warnings", []))

    @cached_property
    def _content(self) -> dict[str, Any]:
        return dict(json.loads(self._json))

    def _repr_html_(self) -> str:
        warnings = "".join(f"<p><b>Warning:</b> {html.escape(text)}</p>" for text in self.warnings)
        return f"<pre>{html.escape(self._text)}</pre>{warnings}"


@dataclass(frozen=True, repr=False)
class QuantizeResult(Result):
    """It can stand for its model in `debug` and `inspect`."""

    _stored: Path | bytes

    @property
    def path(self) -> Path | None:
        """Where the model was written, if anywhere."""
        return self._stored if isinstance(self._stored, Path) else None

    @property
    def model(self) -> bytes:
        """The serialized model, for `onnxruntime.InferenceSession` or `onnx.load_from_string`."""
        return self._stored.read_bytes() if isinstance(self._stored, Path) else self._stored

    @property
    def sqnr_db(self) -> float | None:
        """That of the worst output, if the model was verified."""
        value: float | None = self._verification.get("worst_sqnr_db")
        return value

    @property
    def speedup(self) -> float | None:
        """Over the float model on one thread, if that was measured."""
        value: float | None = self._verification.get("speed", {}).get("speedup")
        return value

    @property
    def _verification(self) -> dict[str, Any]:
        """A folder of several models has none of its own: each is in `result["models"]`."""
        return self._content.get("verification") or {}


@dataclass(frozen=True, repr=False)
class DebugResult(Result):
    """A notebook shows it as the whole web page."""

    _page: str

    def to_html(self) -> str:
        """For a folder of several models, this holds only the text."""
        return self._page or super()._repr_html_()

    def _repr_html_(self) -> str:
        return (
            f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(self.to_html())}" '
            'style="width: 100%; height: 720px; border: 0"></iframe>'
        )
