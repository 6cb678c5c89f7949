"""What a report is made of. Every string is plain text, which each format escapes in its own way."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True)
class Paragraph:
    """`lead` comes first, in bold."""

    text: str
    lead: str = ""
    tone: Literal["plain", "note", "verdict", "caution"] = "plain"


@dataclasses.dataclass(frozen=True)
class Subheading:
    text: str


@dataclasses.dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclasses.dataclass(frozen=True)
class Table:
    """`numeric` holds the positions of the columns of numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()


@dataclasses.dataclass(frozen=True)
class Chart:
    """A figure, which is drawn only for a format that can hold it."""

    draw: Callable[[], Figure]
    caption: str


@dataclasses.dataclass(frozen=True)
class Example:
    """One row of the user's data, with its pixels if it is an image."""

    name: str
    lines: Sequence[str]
    pixels: np.ndarray | None = None


Block = Paragraph | Subheading | Bullets | Table | Chart | Example


@dataclasses.dataclass(frozen=True)
class Section:
    """A section without blocks is left out. The opening one has no title."""

    title: str
    blocks: Sequence[Block]


def titled(title: str, items: Sequence[str]) -> list[Block]:
    """A list under a heading, or nothing if there are no items."""
    return [Subheading(title), Bullets(items)] if items else []


def note(text: str) -> Paragraph:
    return Paragraph(text, tone="note")
