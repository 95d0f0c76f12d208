"""A model's tokenizer, its chat template and the settings that go with them."""

import json
from collections.abc import Callable
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from passage_types import BadRow, Json, Refusal

CONTEXT_KEYS = ["max_position_embeddings", "n_positions", "model_max_length"]
# Some templates write the date into the prompt, and the same text must always give the same model.
TODAY = datetime(2025, 1, 1)
# Far more than any token spans. A line of many megabytes is cut before it is tokenized.
MOST_LETTERS_OF_A_TOKEN = 200


def read_setting_file(path: Path) -> str:
    content = path.read_bytes()
    if content.startswith(b"version https://git-lfs"):
        raise Refusal(f"`{path}` is a Git LFS pointer, not the file itself; run `git lfs pull`")
    try:
        # A template has the encodings that a JSON file has.
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise Refusal(f"`{path}` is not UTF-8 text; copy it from the model again") from error


def read_settings(path: Path) -> Json:
    if not path.is_file():
        return {}
    try:
        return dict(json.loads(read_setting_file(path)))
    except (ValueError, TypeError) as error:
        raise Refusal(f"`{path}` is not a JSON object; copy it from the model again") from error


def setting(path: Path, settings: Json, key: str, kind: type) -> Any:
    """An empty value of `kind` if there is none."""
    value = settings.get(key)
    if not isinstance(value, kind | None):
        raise Refusal(
            f"`{path}`: `{key}` has a value of the wrong kind; copy the file from the model again"
        )
    return value or kind()


def special_tokens(folder: Path) -> dict[str, str]:
    settings = read_settings(folder / "special_tokens_map.json")
    settings |= {k: v for k, v in read_settings(folder / "tokenizer_config.json").items() if v}
    tokens = {k: v.get("content") if isinstance(v, dict) else v for k, v in settings.items()}
    return {k: v for k, v in tokens.items() if k.endswith("_token") and isinstance(v, str)}


def find_template(folder: Path, has_tools: bool) -> str:
    """As in transformers, a chat with tools gets the template `tool_use` if there is one."""
    if has_tools and (file := folder / "additional_chat_templates/tool_use.jinja").is_file():
        return read_setting_file(file)
    if (file := folder / "chat_template.jinja").is_file():
        return read_setting_file(file)
    template = read_settings(folder / "tokenizer_config.json").get("chat_template")
    if isinstance(template, list):
        template = {e.get("name"): e.get("template") for e in template if isinstance(e, dict)}
    if isinstance(template, dict):
        template = template.get("tool_use" if has_tools and "tool_use" in template else "default")
    if not isinstance(template, str):
        raise Refusal(
            f"`messages` need a chat template, and `{folder}` has none in chat_template.jinja or "
            "tokenizer_config.json; copy it there from the model, or give each line as `text`"
        )
    return template


@cache
def load_template(folder: Path, has_tools: bool) -> Callable[[Json], str]:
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
        return json.dumps(value, **{"ensure_ascii": False, **options})  # Keys keep their order.

    sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols, Generation]
    )
    sandbox.filters["tojson"] = to_json
    names: Json = {"raise_exception": refuse, "strftime_now": TODAY.strftime}
    try:
        template = sandbox.from_string(
            find_template(folder, has_tools), names | special_tokens(folder)
        )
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


def encode(path: Path, limits: Json, passage: Json) -> Json:
    most_tokens, vocabulary = limits["most_tokens"], limits["vocabulary"]
    whole = load_tokenizer(path, None)
    has_tools = passage.get("tools") is not None
    render = load_template(path.parent, has_tools) if "messages" in passage else None
    try:
        texts = [render(passage)] if render else passage["texts"]
        starts = tuple(text[: most_tokens * MOST_LETTERS_OF_A_TOKEN] for text in texts)
        batch = [starts if len(starts) > 1 else starts[0]]
        # A template writes the special tokens itself.
        [tokens] = whole.encode_batch(batch, add_special_tokens=not render)
        if is_cut := len(tokens.ids) > most_tokens:
            cutting = load_tokenizer(path, most_tokens)
            [tokens] = cutting.encode_batch(batch, add_special_tokens=not render)
    except MemoryError:
        raise
    except Exception as error:  # Neither `tokenizers` nor a template raises anything narrower.
        raise BadRow(
            f"{'the chat template' if render else 'the tokenizer'} says: {error}"
        ) from error
    ids = list(tokens.ids)
    if not ids:
        raise BadRow("it gives no tokens; remove the line or pass --skip-bad")
    if len(ids) > most_tokens:
        raise BadRow(f"the special tokens alone are more than {most_tokens}; raise --max-tokens")
    if 0 < vocabulary <= max(ids):
        raise BadRow(
            f"it gives token {max(ids)}, but the model knows only {vocabulary}; give --tokenizer "
            "the model's own"
        )
    return {"ids": ids, "types": list(tokens.type_ids), "cut": is_cut or starts != tuple(texts)}


def read_limits(path: Path, config: Path, most_tokens: int) -> Json:
    """How long a passage may be, what pads it, and how many tokens the model knows."""
    tokenizer = load_tokenizer(path, None)
    model = read_settings(config)
    model |= setting(config, model, "text_config", dict)
    limits = read_settings(path.parent / "tokenizer_config.json") | model
    contexts = [limits[key] for key in CONTEXT_KEYS if isinstance(limits.get(key), int)]
    padding = special_tokens(path.parent).get("pad_token")
    return {
        "most_tokens": min([most_tokens, *(size for size in contexts if size > 0)]),
        "padding": (padding and tokenizer.token_to_id(padding)) or 0,
        "vocabulary": int(setting(config, model, "vocab_size", int)),
    }
