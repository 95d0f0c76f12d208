"""These tests run other projects' exporters and loaders, which `./dev toolchains` installs."""

import os
import sys
from pathlib import Path

import pytest

# No tool may fetch a model, install a package or report its use.
os.environ.update(
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    ORT_DISABLE_TELEMETRY="1",
    YOLO_AUTOINSTALL="false",
    YOLO_OFFLINE="true",
    YOLO_CONFIG_DIR=sys.prefix,
)
# The other tests' helpers serve here too.
sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))
pytest.register_assert_rewrite("command", "judge", "preprocessing", "scripts")


@pytest.fixture
def here(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty current folder, for the guides' relative paths."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
