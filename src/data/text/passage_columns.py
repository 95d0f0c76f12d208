"""Which columns hold the text, and the passage that their values make."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from passage_types import BLANKS, BadRow, Json, is_blank

CHAT = "messages"
MOST_LEVELS = 32


def plain(name: str) -> str:
    return name.strip(BLANKS).lower()


@dataclass
class Columns:
    named: list[str]
    """From --text-columns."""
    usual: list[list[str]]
    """Single names and pairs. The first that a table has is taken."""

    @property
    def positions(self) -> list[int]:
        """Empty unless the user gave numbers."""
        is_numbered = all(name.isdecimal() for name in self.named)
        return [int(name) - 1 for name in self.named] if is_numbered else []

    def find(self, header: Sequence[str]) -> list[int]:
        """Empty if `header` lacks them."""
        names = [plain(name) for name in header]
        for wanted in [self.named] if self.named else self.usual:
            if all(name in header for name in wanted):
                return [header.index(name) for name in wanted]
            if all(plain(name) in names for name in wanted):
                return [names.index(plain(name)) for name in wanted]
        return []

    def complaint(self, header: Iterable[str]) -> str:
        found = ", ".join(f"`{name[:40]}`" for name in list(header)[:12]) or "nothing"
        if self.named:
            wanted = " and ".join(f"`{name}`" for name in self.named)
            return f"--text-columns asks for {wanted}, but it has {found}; give it those names"
        return (
            f"it has {found}, and no usual name for text, such as `text`, or `query` and "
            "`passage`; give --text-columns the name of one column, or of two for pairs"
        )


def is_missing(value: object) -> bool:
    """pandas writes NaN for a missing value of any type."""
    if isinstance(value, str):
        return is_blank(value)
    return value is None or (isinstance(value, float) and math.isnan(value))


def require_unicode(text: str) -> None:
    """Files are decoded so that a byte that is not UTF-8 becomes half a surrogate pair."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadRow("it is not UTF-8 text; save the file again as UTF-8") from None
    if "\0" in text:
        raise BadRow("it holds a NUL character; remove that, or save the file again as UTF-8")


def is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    members = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(is_deeper(member, levels - 1) for member in members)


def is_message(message: object) -> bool:
    return (
        isinstance(message, dict)
        and isinstance(message.get("role"), str)
        and ("content" in message or "tool_calls" in message)
    )


def passage_of(names: Sequence[str], values: Sequence[object], tools: object = None) -> Json:
    """`values` are those of the columns `names`. A pair without its second half is one text."""
    if is_deeper([*values, tools], MOST_LEVELS):
        raise BadRow(f"it nests more than {MOST_LEVELS} levels deep")
    first = values[0]
    is_list = isinstance(first, list) and any(map(is_message, first))
    if len(values) == 1 and (plain(names[0]) == CHAT or is_list):
        if not (isinstance(first, list) and first and all(map(is_message, first))):
            raise BadRow(
                f"`{names[0]}` must be a list of objects that each have a `role` and a `content`"
            )
        require_unicode(json.dumps(first, ensure_ascii=False, default=str))
        return {CHAT: first, "tools": tools}
    if is_missing(first):
        raise BadRow(f"`{names[0]}` is empty; remove the line or pass --skip-bad")
    texts = []
    for name, value in zip(names, values, strict=True):
        if is_missing(value):
            continue
        if not isinstance(value, str):
            raise BadRow(f"it needs a string `{name}`; or give --text-columns another column")
        require_unicode(value)
        texts.append(value)
    return {"texts": texts}
