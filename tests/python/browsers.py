"""Runs a script in a web page, in Chromium or Firefox, with no network."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import pytest

# Appended to the page: hands what `steps` returns to the frame's parent, and to Firefox's `dump`.
DRIVER = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((node) => node.textContent);
const type = (words) => {
  all("#filter")[0].value = words;
  all("#filter")[0].dispatchEvent(new Event("input"));
};
const press = (key) => document.activeElement.dispatchEvent(
  new KeyboardEvent("keydown", {key, bubbles: true}));
const inView = (node) => {
  const box = node.getBoundingClientRect();
  return box.width > 0 && box.top >= 0 && box.left >= 0
    && box.top < innerHeight && box.right <= innerWidth;
};
const output = parent.document.querySelector("output");
output.textContent = JSON.stringify({errors: parent.errors, result: (() => { %s })()});
globalThis.dump?.(output.outerHTML);
</script>"""
LISTENER = "<script>addEventListener('error', ({message}) => parent.errors.push(message))</script>"
FRAME = """<!doctype html><meta charset="utf-8"><output></output><script>var errors = []</script>
<iframe style="width: {width}px; height: 700px; border: 0" srcdoc="{page}"></iframe>"""
FIREFOX_SETTINGS = {
    "browser.dom.window.dump.enabled": True,
    "focusmanager.testmode": True,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


def chromium_flags(profile: Path) -> list[str]:
    return [
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        f"--user-data-dir={profile}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        "--dump-dom",
    ]


def firefox_flags(profile: Path) -> list[str]:
    (profile / "user.js").write_text(
        "".join(f'user_pref("{k}", {json.dumps(v)});\n' for k, v in FIREFOX_SETTINGS.items())
    )
    # Asked for a screenshot, it exits once the page has loaded.
    return ["--no-remote", "--profile", str(profile), "--screenshot", str(profile / "page.png")]


BROWSERS = {
    "chromium": (["chromium", "chromium-browser"], chromium_flags),
    "firefox": (["firefox-esr", "firefox"], firefox_flags),
}


class Browser:
    def __init__(self, name: str, profile: Path) -> None:
        programs, flags = BROWSERS[name]
        program = next(filter(None, map(shutil.which, programs)), None)
        if not program:
            pytest.skip(f"{name} is not on PATH")
        self.command = [program, "--headless", *flags(profile)]
        # The environment's libraries and fonts are not those that the system's browser needs.
        self.environment = {"PATH": os.defpath, "HOME": str(profile)}

    def __call__(self, page: Path, steps: str, width: int = 1280) -> Any:
        """Runs the script `steps` in the loaded page, and gives what it returns."""
        driven = page.with_name("driven.html")
        # A window has a least width, so the page lies in a frame of the one wanted.
        framed = page.read_text().replace("<head>", "<head>" + LISTENER, 1) + DRIVER % steps
        driven.write_text(FRAME.format(width=width, page=html.escape(framed)))
        process = subprocess.run(
            [*self.command, driven.as_uri()],
            env=self.environment,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
            check=True,
        )
        seen = json.loads(html.unescape(re.findall("<output>(.*?)</output>", process.stdout)[0]))
        assert seen["errors"] == []
        return seen["result"]
