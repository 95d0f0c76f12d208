"""onnxruntime-web's two WebGPU backends, on a software adapter and with files from localhost.

Chromium accepts no such adapter but SwiftShader, which lacks float16. So float16 models run under
Node, in Dawn, which is Chromium's implementation of WebGPU, on lavapipe.
"""

import json
import os
import queue
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from bench.consumers import exchange, lavapipe, web
from bench.entry import Array, Feed
from bench.errors import BenchError

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# What each import resolves to in a browser.
MODULES = {
    "onnxruntime-web": {
        "bundle": "ort.bundle.min.mjs",
        "binary": "ort-wasm-simd-threaded.jsep.wasm",
    },
    "onnxruntime-web/webgpu": {
        "bundle": "ort.webgpu.bundle.min.mjs",
        "binary": "ort-wasm-simd-threaded.asyncify.wasm",
    },
}
SCRIPT = Path(__file__).with_suffix(".mjs")
DIST = web.PREFIX / "node_modules/onnxruntime-web/dist"
CHROMIUM_FLAGS = [
    "--headless",
    "--enable-unsafe-webgpu",
    "--use-webgpu-adapter=swiftshader",
    "--disable-gpu-watchdog",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_SECONDS = 900


class Page(ThreadingHTTPServer):
    daemon_threads = True
    process: subprocess.Popen[bytes]

    def __init__(self, root: Path) -> None:
        super().__init__(("127.0.0.1", 0), lambda *args: _Handler(*args, directory=str(root)))
        self.root = root
        self.jobs: queue.Queue[dict[str, Any]] = queue.Queue()
        self.errors: queue.Queue[str] = queue.Queue()

    def run(self, module: str, model: Path, feeds: list[Feed]) -> list[Array]:
        """The first output of each run, flat. Raises BenchError with what the page threw."""
        folder = self.root / "job"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        (folder / "model").symlink_to(model.resolve())
        data = list(model.parent.glob(f"{model.name}?data*"))
        for file in data:
            (folder / file.name).symlink_to(file.resolve())
        exchange.write_inputs(model, feeds, folder)
        self.jobs.put(MODULES[module] | {"samples": len(feeds), "data": [f.name for f in data]})
        if error := self.outcome():
            raise BenchError(error)
        return exchange.read_outputs(folder, len(feeds))

    def outcome(self) -> str:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(queue.Empty):
                return self.errors.get(timeout=1)
        raise BenchError("the program that runs onnxruntime-web has ended, or hangs")

    def handle_error(self, *_: object) -> None:
        """The page's last request is still open when the browser ends."""


class _Handler(SimpleHTTPRequestHandler):
    server: Page

    def _body(self) -> bytes:
        return self.rfile.read(int(self.headers["Content-Length"]))

    def _answer(self, body: bytes) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def do_PUT(self) -> None:
        (self.server.root / "job" / Path(self.path).name).write_bytes(self._body())
        self._answer(b"")

    def do_POST(self) -> None:
        self.server.errors.put(self._body().decode())
        self._answer(json.dumps(self.server.jobs.get()).encode())

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-store")
        super().end_headers()

    def log_message(self, *_: object) -> None:
        """Requests are not logged."""


def _chromium(origin: str, home: Path) -> tuple[list[str], dict[str, str]]:
    assert CHROMIUM
    flags = [*CHROMIUM_FLAGS, f"--user-data-dir={home}/profile"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    # The environment's libraries are not those that the system's browser needs.
    return [CHROMIUM, *flags, origin], {"PATH": os.defpath, "HOME": str(home)}


def _node(origin: str, _: Path) -> tuple[list[str], dict[str, str]]:
    dawn = lavapipe.PREFIX / "node_modules/webgpu/index.js"
    command = [
        web.PREFIX / "bin/node",
        "--js-float16array",
        "--liftoff-only",
        SCRIPT,
        origin,
        DIST,
        dawn,
    ]
    return list(map(str, command)), os.environ | lavapipe.environment()


HOSTS = {"chromium": _chromium, "node": _node}


@contextmanager
def start(host: str) -> Iterator[Page]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        root = Path(scratch, "site")
        root.mkdir()
        (root / "index.html").write_text(f'<script type="module" src="{SCRIPT.name}"></script>')
        (root / SCRIPT.name).symlink_to(SCRIPT)
        (root / "dist").symlink_to(DIST)
        with Page(root) as page:
            threading.Thread(target=page.serve_forever, daemon=True).start()
            origin = f"http://127.0.0.1:{page.server_port}"
            command, environment = HOSTS[host](origin, Path(scratch))
            with subprocess.Popen(
                command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as page.process:
                try:
                    page.outcome()
                    yield page
                finally:
                    page.process.terminate()
                    page.shutdown()
