"""Turns passages into tokens with Hugging Face's `tokenizers`, which has no C interface.

This file is compiled into onnxq, which runs it with the paths of four JSON files: the tokenizer,
the model's configuration, a request and the answer. tokenizer.cpp is the other side.
"""

import json
import sys
from collections.abc import Callable
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

Json = dict[str, Any]
CONTEXT_KEYS = ["max_position_embeddings", "n_positions", "model_max_length"]
# Some templates write the date into the prompt, and the same text must always give the same model.
TODAY = datetime(2025, 1, 1)


class Refusal(Exception):
    """Nothing can be tokenized. The message is for the user."""


def read_settings(path: Path) -> Json:
    if not path.is_file():
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise Refusal(f"`{path}` is not a JSON object; copy it from the model again") from error


def special_tokens(folder: Path) -> dict[str, str]:
    settings = read_settings(folder / "special_tokens_map.json")
    settings |= {k: v for k, v in read_settings(folder / "tokenizer_config.json").items() if v}
    tokens = {k: v.get("content") if isinstance(v, dict) else v for k, v in settings.items()}
    return {k: v for k, v in tokens.items() if k.endswith("_token") and isinstance(v, str)}


def find_template(folder: Path) -> str:
    if (file := folder / "chat_template.jinja").is_file():
        return file.read_text(encoding="utf-8-sig")
    template = read_settings(folder / "tokenizer_config.json").get("chat_template")
    if isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}.get("default")
    if not isinstance(template, str):
        raise Refusal(
            f"`messages` need a chat template, and `{folder}` has none in chat_template.jinja or "
            "tokenizer_config.json; copy it there from the model, or give each line as `text`"
        )
    return template


@cache
def load_template(folder: Path) -> Callable[[Json], str]:
    """A model's template is written for the settings and functions that transformers gives it."""
    import jinja2.ext
    import jinja2.nodes
    import jinja2.parser
    import jinja2.sandbox

    class Generation(jinja2.ext.Extension):
        """`{% generation %}` marks the assistant's words for training, and changes no text."""

        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
            next(parser.stream)
            return parser.parse_statements(("name:endgeneration",), drop_needle=True)

    def refuse(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    def to_json(value: object, **options: Any) -> str:
        return json.dumps(value, **{"ensure_ascii": False, **options})

    sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols, Generation]
    )
    sandbox.filters["tojson"] = to_json
    names: Json = {"raise_exception": refuse, "strftime_now": TODAY.strftime}
    try:
        template = sandbox.from_string(find_template(folder), names | special_tokens(folder))
    except jinja2.TemplateError as error:
        raise Refusal(f"the chat template in `{folder}` is damaged: {error}") from error
    return lambda chat: template.render(chat, add_generation_prompt=False)


@cache
def load_tokenizer(path: Path, most_tokens: int | None) -> Any:
    import tokenizers

    # A saved tokenizer pads and cuts as its last user did.
    cutting = {"max_length": most_tokens, "strategy": "LongestFirst", "direction": "Right"}
    changes = {"padding": None, "truncation": most_tokens and cutting | {"stride": 0}}
    definition = json.dumps(read_settings(path) | changes)
    try:
        tokenizer = tokenizers.Tokenizer.from_str(definition)
        # From release 1 on, it is compiled before use.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:
        raise Refusal(
            f"`{path}` is not a tokenizer that tokenizers {tokenizers.__version__} reads: {error}; "
            "give the model's tokenizer.json, or upgrade the package"
        ) from error


def encode(path: Path, most_tokens: int, passage: Json) -> Json:
    whole = load_tokenizer(path, None)
    render = load_template(path.parent) if "messages" in passage else None
    try:
        text = render(passage) if render else passage["text"]
        batch = [(text, passage["text_pair"]) if passage.get("text_pair") else text]
        # A template writes the special tokens itself.
        [tokens] = whole.encode_batch(batch, add_special_tokens=not render)
        if is_cut := len(tokens.ids) > most_tokens:
            cutting = load_tokenizer(path, most_tokens)
            [tokens] = cutting.encode_batch(batch, add_special_tokens=not render)
    except Exception as error:  # Neither `tokenizers` nor a template raises anything narrower.
        return {"error": f"{'the chat template' if render else 'the tokenizer'} says: {error}"}
    return {"ids": list(tokens.ids), "types": list(tokens.type_ids), "cut": is_cut}


def answer(path: Path, config: Path, request: Json) -> Json:
    tokenizer = load_tokenizer(path, None)
    model = read_settings(config)
    model |= model.get("text_config") or {}
    limits = read_settings(path.parent / "tokenizer_config.json") | model
    contexts = [limits[key] for key in CONTEXT_KEYS if isinstance(limits.get(key), int)]
    most = min([request["most_tokens"], *(size for size in contexts if size > 0)])
    padding = special_tokens(path.parent).get("pad_token")
    return {
        "most_tokens": most,
        "padding": (padding and tokenizer.token_to_id(padding)) or 0,
        "vocabulary": model.get("vocab_size") or 0,
        "passages": [encode(path, most, passage) for passage in request["passages"]],
    }


def main() -> None:
    tokenizer, config, request, output = map(Path, sys.argv[1:])
    try:
        result = answer(tokenizer, config, json.loads(request.read_bytes()))
    except Refusal as refusal:
        result = {"error": str(refusal)}
    except ImportError as error:
        result = {
            "error": f"text needs the Python package `{error.name}`; run "
            f"`{sys.executable} -m pip install tokenizers jinja2`"
        }
    output.write_bytes(json.dumps(result, ensure_ascii=False).encode(errors="replace"))


if __name__ == "__main__":
    main()
