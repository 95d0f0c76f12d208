"""Lists or downloads a Hugging Face repository's files. onnxq compiles this in, and runs it.

The one argument is a JSON file with `repository`, `revision` and, to download, `files`. The answer
replaces it: `files`, or the `folder` that now holds them, or an `error`.
"""

import json
import sys
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub.errors import CacheNotFound, HfHubHTTPError


def cached_files(repository: str, revision: str) -> list[str]:
    try:
        cached = hub.scan_cache_dir().repos
    except CacheNotFound:
        return []
    return [
        file.file_path.relative_to(snapshot.snapshot_path).as_posix()
        for entry in cached
        if (entry.repo_id, entry.repo_type) == (repository, "model")
        for snapshot in entry.revisions
        if revision in {*snapshot.refs, snapshot.commit_hash}
        for file in snapshot.files
    ]


def list_files(repository: str, revision: str) -> list[str]:
    try:
        return list(hub.list_repo_files(repository, revision=revision))
    except HfHubHTTPError:
        raise
    except Exception:
        # Offline, an earlier download will do.
        files = cached_files(repository, revision)
        if not any(name.endswith(".onnx") for name in files):
            raise
        return files


def download(repository: str, revision: str, files: list[str]) -> str:
    folders = set()
    for name in files:
        path = Path(hub.hf_hub_download(repository, name, revision=revision))
        folders.add(path.parents[name.count("/")])
    if len(folders) > 1:
        raise RuntimeError("the repository changed during the download")
    return str(folders.pop())


def answer(repository: str, revision: str, files: list[str] | None = None) -> dict[str, Any]:
    try:
        if files:
            return {"folder": download(repository, revision, files)}
        return {"files": sorted(list_files(repository, revision))}
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        return {"error": f"{type(error).__name__}: {first_line}"}


if __name__ == "__main__":
    message = Path(sys.argv[1])
    message.write_text(json.dumps(answer(**json.loads(message.read_bytes()))))
