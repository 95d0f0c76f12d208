"""Fixtures for the tests that drive the built command."""

import itertools
import os
from collections.abc import Callable
from pathlib import Path

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
pytest.register_assert_rewrite("command", "judge")

from command import BINARY, EFFORTS, Job  # noqa: E402


def pytest_collection_finish(session: pytest.Session) -> None:
    if session.items and not BINARY.is_file():
        pytest.exit(f"{BINARY} is missing; run ./dev build, or set ONNXQ_BINARY", returncode=1)


@pytest.fixture
def job(tmp_path: Path) -> Callable[..., Job]:
    """`job(model, draw, count)` makes a `Job` in a fresh folder."""
    numbers = itertools.count()
    return lambda *args, **kwargs: Job(tmp_path / f"job{next(numbers)}", *args, **kwargs)


@pytest.fixture(params=EFFORTS)
def effort(request: pytest.FixtureRequest) -> str:
    return request.param
