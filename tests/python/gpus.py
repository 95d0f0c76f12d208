"""Fixtures for the runtimes of `--target webgpu` and `cuda`, none of which needs a GPU.

PYTEST_DONT_REWRITE: tests import this before they name it as a plugin.
"""

import pytest

from bench.consumers import browser, idle_cuda, lavapipe, providers

DEFAULT_IMPORT, WEBGPU_IMPORT = browser.MODULES


def require(path):
    if not path.exists():
        pytest.skip(f"./dev test installs {path.name} on Linux x86-64")


@pytest.fixture(scope="module")
def webgpu():
    require(lavapipe.PREFIX)
    with providers.start("webgpu", lavapipe.environment()) as provider:
        yield provider


@pytest.fixture(scope="module")
def cuda_environment(tmp_path_factory):
    require(idle_cuda.PREFIX)
    return idle_cuda.environment(tmp_path_factory.mktemp("cuda"))


@pytest.fixture(scope="module")
def cuda(cuda_environment):
    with providers.start("cuda", cuda_environment) as provider:
        yield provider


@pytest.fixture(scope="module")
def node():
    require(lavapipe.PREFIX)
    with browser.start("node") as page:
        yield page


@pytest.fixture(scope="module")
def chromium():
    require(browser.DIST)
    if not browser.CHROMIUM:
        pytest.skip("chromium is not on PATH")
    with browser.start("chromium") as page:
        yield page
