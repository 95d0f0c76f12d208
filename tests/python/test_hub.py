"""A Hugging Face id as the model, fetched by the real client from a small Hub on this machine."""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

import language
import onnx
import pytest
from command import onnxq

COMMIT = "a" * 40
EXTRAS = ["model.safetensors", "onnx/model_q4.onnx", "onnx/model_q4.onnx_data", "notes/config.json"]


class Handler(BaseHTTPRequestHandler):
    """Serves the folder `owner/name` under the server's root as that repository."""

    def do_GET(self):
        words = unquote(urlparse(self.path).path).split("/")[1:]
        is_listing = words[0] == "api"
        words = words[2:] if is_listing else words
        folder = self.server.root.joinpath(*words[:2])
        if not folder.is_dir():
            return self.answer(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        if is_listing:
            names = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
            files = [{"type": "file", "path": str(name), "size": 1, "oid": "0"} for name in names]
            return self.answer(200, json.dumps(files).encode(), {})
        name = "/".join(words[4:])
        self.server.asked.add((words[3], name))
        content = (folder / name).read_bytes()
        tag = hashlib.sha256(content).hexdigest()
        return self.answer(200, content, {"X-Repo-Commit": COMMIT, "ETag": tag})

    do_HEAD = do_GET

    def answer(self, code, content, headers):
        self.send_response(code)
        for key, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.root, server.asked = tmp_path / "hub", set()
    (server.root / "owner").mkdir(parents=True)
    (tmp_path / "here").mkdir()
    settings = {key: value for key, value in os.environ.items() if not key.startswith("HF_")} | {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HOME": str(tmp_path / "cache"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "NO_PROXY": "127.0.0.1",
    }

    def quantize(model, *flags, code=0, **more):
        where = {"cwd": tmp_path / "here", "env": settings | more}
        return onnxq("quantize", model, "-o", "out", *flags, code=code, **where).stderr

    server.quantize, server.output = quantize, tmp_path / "here/out"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def publish(hub):
    folder = language.save_folder(hub.root / "owner/name", {"onnx/model": language.encoder()})
    stored = {"save_as_external_data": True, "location": "model.onnx_data"}
    onnx.save(language.encoder(), folder / "onnx/model.onnx", **stored)
    for name in [*EXTRAS, "2_Dense/model.safetensors"]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(name)
    return folder


def names_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_only_the_float_model_and_its_settings_are_fetched(hub, tmp_path):
    folder = publish(hub)
    text = language.write_text(tmp_path / "text.txt")
    assert "fetching `onnx/model.onnx`" in hub.quantize("owner/name", "-c", text)
    fetched = {name for _, name in hub.asked}
    assert fetched == names_in(folder) - set(EXTRAS)
    assert names_in(hub.output) == fetched - {"onnx/model.onnx_data"}
    onnxq("quantize", folder / "onnx/model.onnx", "-c", text, "-o", tmp_path / "local.onnx")
    assert (hub.output / "onnx/model.onnx").read_bytes() == (tmp_path / "local.onnx").read_bytes()


def test_offline_an_earlier_download_serves(hub):
    publish(hub)
    assert "Offline" in hub.quantize("owner/name", code=1, HF_HUB_OFFLINE="1")
    hub.quantize("owner/name")
    (hub.output / "onnx/model.onnx").unlink()
    hub.asked.clear()
    hub.quantize("owner/name", HF_HUB_OFFLINE="1")
    assert (hub.output / "onnx/model.onnx").exists()
    assert not hub.asked


def test_a_revision_can_be_named(hub):
    publish(hub)
    hub.quantize("owner/name@v2")
    assert {revision for revision, _ in hub.asked} <= {"v2", COMMIT}
    assert ("v2", "config.json") in hub.asked


def test_a_local_path_wins_even_if_it_is_mistyped(hub, tmp_path):
    publish(hub)
    (tmp_path / "here/owner").mkdir()
    assert "Hugging Face" not in hub.quantize("owner/name", code=1)
    assert "Hugging Face" not in hub.quantize("other/name.onnx", code=1)
    language.save_folder(tmp_path / "here/owner/name", {"local": language.encoder()})
    hub.quantize("owner/name")
    assert (hub.output / "local.onnx").exists()
    assert not hub.asked


@pytest.mark.parametrize(
    ("file", "advice"),
    [
        ("model.safetensors", "`optimum-cli export onnx -m owner/name name/`"),
        ("model_int8.onnx", "`hf download owner/name FILE --local-dir name/`"),
        (None, "is no file or folder here, and fetching it from the Hugging Face Hub failed"),
    ],
)
def test_without_a_float_model_the_error_says_what_to_do(hub, file, advice):
    if file:
        (hub.root / "owner/name").mkdir()
        (hub.root / "owner/name" / file).write_text("weights")
    assert advice in hub.quantize("owner/name", code=1)
    assert not hub.asked
    assert not hub.output.exists()


def test_a_python_that_cannot_run_is_named(hub):
    assert "has `huggingface_hub`" in hub.quantize("owner/name", "--python", "absent", code=1)
