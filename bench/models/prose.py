"""English that every Python installation has: the language reference that help() shows."""

import functools
import re
from pydoc_data.topics import topics


@functools.cache
def text() -> str:
    return " ".join(" ".join(topics[name].split()) for name in sorted(topics))


@functools.cache
def words() -> list[str]:
    return sorted(set(re.findall(r"(?<= )[a-z]{4,8}(?=[ ,.])", text())))


@functools.cache
def sentences() -> list[str]:
    """Distinct sentences without code in them."""
    return sorted(set(re.findall(r"(?<=\. )[A-Z][a-z ,;-]{20,300}\.(?= )", text())))
