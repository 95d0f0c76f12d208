"""The README's examples run, and the manual's links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from command import BARE_ENVIRONMENT, BINARY, ROOT
from models import cnn

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture
def in_a_clone(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    paths = {**BARE_ENVIRONMENT, "PATH": f"{BINARY.parent}:{sys.prefix}/bin:{os.defpath}"}
    return lambda *command: subprocess.run(command, cwd=tmp_path, env=paths, check=True)


def test_the_readmes_commands_run(in_a_clone, tmp_path):
    for script in blocks(PAGES[0], "sh"):
        if "onnxq quantize" in script:
            in_a_clone("bash", "-e", "-c", script)
    assert (tmp_path / "examples/fashion/out/model.onnx").stat().st_size < 250_000
    assert (tmp_path / "examples/fashion/report.html").stat().st_size > 10_000


def test_the_readmes_python_runs(in_a_clone, tmp_path):
    [script] = blocks(PAGES[0], "python")
    in_a_clone(sys.executable, "-c", script)
    assert (tmp_path / "int8.onnx").stat().st_size < 250_000


def test_the_example_overrides_are_read(job):
    work = job(cnn())
    (work.folder / "example.json").write_text(*blocks(ROOT / "docs/forms.md", "json"))
    assert "`attention_out`" in work.quantize("--overrides", work.folder / "example.json").stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
