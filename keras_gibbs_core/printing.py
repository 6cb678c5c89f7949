"""Text for people. Whatever comes from a user's file stays text."""

import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

_WIDTH = 100
_LISTED = 8


def printable(text: str) -> str:
    """The text with its escape codes, line breaks and marks of direction spelt out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def for_stdout(text: str) -> str:
    """The text with whatever a narrow code page, such as cp1252, lacks spelt another way."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if not encoding.lower().startswith("utf"):
        text = text.replace("δ", "delta")
    return text.encode(encoding, "backslashreplace").decode(encoding)


def quoted(values: Iterable[Any]) -> str:
    """The first few values, as Python writes them."""
    shown = [repr(value) for value in values]
    more = f" and {len(shown) - _LISTED:,} more" if len(shown) > _LISTED else ""
    return ", ".join(shown[:_LISTED]) + more


def bullets(title: str, items: Sequence[str]) -> list[str]:
    """The lines of a titled list, or none if there are no items."""
    wrapper = textwrap.TextWrapper(
        _WIDTH, "  - ", "    ", break_long_words=False, break_on_hyphens=False
    )
    return [title, *(wrapper.fill(printable(item)) for item in items)] if items else []
