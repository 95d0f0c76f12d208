"""Runs the code of docs/guides.md as it is written, in the current folder."""

import json
import re
from pathlib import Path
from typing import Any

from command import ROOT
from scripts import node, run

_SECTIONS = dict(
    re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/guides.md").read_text(), re.M | re.S)
)
TITLES = list(_SECTIONS)


def code_of(title: str, language: str) -> str:
    [block] = re.findall(rf"```{language}\n(.*?)```", _SECTIONS[title], re.S)
    return str(block)


def quantize(title: str) -> str:
    """Returns the summary, and the notes and warnings."""
    return run("bash", "-e", "-c", "exec 2>&1\n" + code_of(title, "sh"), cwd=Path.cwd())


def load(title: str) -> dict[str, Any]:
    """Returns the variables that the Python lines leave."""
    variables: dict[str, Any] = {}
    exec(code_of(title, "python"), variables)
    return variables


def load_in_node(title: str, expression: str) -> Any:
    """Returns the value of `expression` after the JavaScript lines."""
    code = f"{code_of(title, 'js')}\nconsole.log(JSON.stringify({expression}));"
    return json.loads(node(code, cwd=Path.cwd()).splitlines()[-1])
