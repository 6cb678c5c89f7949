"""Ids and cells that survive a trip through a spreadsheet, which rewrites whatever looks like a value."""

import contextlib
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from keras_gibbs_core.tables.meaning import LOST_BY_PANDAS

# A spreadsheet shows a longer number as 1.2E+11, and saves it so.
_PLAIN_NUMBER = re.compile(r"0|[1-9][0-9]{0,10}")
_MONTH = r"(?:jan|feb|m[aä]r|apr|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
_REWRITTEN = re.compile(
    r"[=@+\-'\"#].*|true|false"
    rf"|(?=.*\d)(?:[\d\s.,:/%$€£()+-]|(?<=[\d.])[et](?=[\d+-])|[ap]m\Z|{_MONTH})+",
    re.IGNORECASE | re.DOTALL,
)


def protected(text: str) -> str:
    """The id, behind an apostrophe if it could be taken for a formula, a number or a date."""
    is_at_risk = text.lower() in LOST_BY_PANDAS or _REWRITTEN.fullmatch(text)
    return f"'{text}" if is_at_risk and not _PLAIN_NUMBER.fullmatch(text) else text


def places(returned: pd.Index, ids: Sequence[str]) -> list[int]:
    """Where each returned id is among `ids`, or −1.

    Some programs keep the apostrophes and some drop them, so the whole file is read in the way that
    knows more of its ids. An id that this does not know may have been typed in the other way.
    """
    spellings = (pd.Index(list(map(protected, ids)), object), pd.Index(ids, object))
    readings = [each.get_indexer(returned) for each in spellings]
    usual, other = sorted(readings, key=lambda at: (at < 0).sum())
    return np.where(usual < 0, other, usual).tolist()


def moved(sent: np.ndarray, returned: np.ndarray, rows: np.ndarray, at: list[int]) -> np.ndarray:
    """Flag the `rows` of a returned column that hold another's cell, and not the one sent `at` theirs.

    A cell that a spreadsheet has rewritten may equal another by chance, but is then gone from the
    whole column. One that was moved is still there.
    """
    before, after = (pd.Index(list(map(_content, each)), object) for each in (sent, returned))
    own, found = before[at], after[rows]
    return np.asarray((found != own) & (found != "") & found.isin(before) & own.isin(after))


def _content(cell: str | None) -> str:
    text = " ".join((cell or "").removeprefix("'").casefold().split())
    with contextlib.suppress(ValueError):
        return f"{float(text):.10g}"
    return text
