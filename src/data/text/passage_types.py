"""What the readers of text share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]
# Joining files leaves byte-order marks on later lines too, and DOS ends a file with Ctrl-Z.
PADDING = " \t\n\f\v\x1a\ufeff"
# These also show as nothing: Unicode's spaces, and the characters without a width.
BLANKS = (
    PADDING
    + "\r\x85\xa0\u1680\u180e\u2028\u2029\u202f\u205f\u2060\u3000"
    + "".join(map(chr, range(0x2000, 0x2010)))
)


class Refusal(Exception):
    """Nothing can be tokenized. The message is for the user."""


class BadRow(Exception):
    """One line or row cannot be used. The message is for the user."""


@dataclass
class Source:
    """One file, and what reading it found out."""

    path: Path
    name: str
    """What the user calls it. `path` may be a copy in UTF-8."""
    unit: str = "line"
    columns: set[tuple[str, ...]] = field(default_factory=set)
    rows_without_text: int = 0


# A file, a line's or row's number, its content, and the function that makes a passage of that. Most
# rows of a large file are never drawn, so they are not parsed. A passage has `texts`, which are one
# or a pair, or `messages` and `tools`.
Row = tuple[Source, int, Any, Callable[[Any], Json]]


def is_blank(text: str) -> bool:
    return not text.strip(BLANKS)
