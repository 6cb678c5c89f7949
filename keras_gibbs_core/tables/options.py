"""How to read a table, and how messages name each option."""

import re
import shlex
import unicodedata
from collections.abc import Sequence
from typing import Any

import msgspec

from keras_gibbs_core.records import Strict
from keras_gibbs_core.tables.meaning import Meaning

MAX_COLUMNS, MAX_CATEGORIES, MAX_CLASSES = 10_000, 100_000, 10_000
MAX_TEXT_BYTES = 2 << 30
CELLS_AT_ONCE = 1 << 18
_LISTS = ("drop", "categorical", "numeric", "missing", "keep_labels")
_OF_A_MODEL = ("columns", "class_names", "known_missing")


class Options(Strict, frozen=True):
    """The keyword arguments of `load` for a file. `load` documents them."""

    label: str | None = None
    drop: tuple[str, ...] = ()
    group: str | None = None
    test_size: float = 0.2
    seed: int = 0
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool = True
    sheet: str | None = None
    columns: tuple[str, ...] = ()
    class_names: tuple[str, ...] = ()
    keep_labels: tuple[str, ...] = ()
    known_missing: tuple[str, ...] = ()
    known_decimal: str | None = None
    id: str | None = None
    draft: bool = True

    @classmethod
    def of(cls, **given: Any) -> "Options":
        """Options as users give them, where one value stands for a list of one."""
        for name in set(given).intersection(_LISTS + _OF_A_MODEL):
            value = () if given[name] is None else given[name]
            values = (value,) if isinstance(value, str | int | float) else value
            given[name] = tuple(map(str, values))
        if given.get("separator") in ("\\t", "tab"):
            given["separator"] = "\t"
        return cls(**given)

    def updated(self, **given: Any) -> "Options":
        return self.of(**msgspec.structs.asdict(self) | given)

    def __post_init__(self) -> None:
        if not 0 <= self.test_size < 1:
            raise ValueError(
                f"`test_size` must be at least 0 and below 1. Received: {self.test_size}."
            )
        if self.decimal not in (None, ".", ","):
            raise ValueError(f'`decimal` must be "." or ",". Received: {self.decimal!r}.')
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"`encoding` is not a text encoding: {self.encoding!r}.") from None
        if self.separator is not None and len(self.separator) != 1:
            raise ValueError(
                f"`separator` must be one character, or `tab`. Received: {self.separator!r}."
            )

    def meaning(self, decimal: str | None = None) -> Meaning:
        missing = tuple(dict.fromkeys([*self.known_missing, *self.missing]))
        return Meaning(missing=missing, decimal="," if decimal == "," else ".")


def option(name: str, value: str) -> str:
    """An option as Python and as the command line spell it."""
    flag = "keep-label" if name == "keep_labels" else name
    joint = "=" if re.fullmatch(r"-[^0-9].*", value) else " "  # or it would pass for a flag
    in_python = [value] if name in _LISTS else value
    return f"{name}={in_python!r} (--{flag}{joint}{shlex.quote(value)})"


def key(text: object) -> str:
    """Headers match whatever their letter case, spacing and form of accents."""
    return unicodedata.normalize("NFC", re.sub(r"[\s_]+", "_", str(text).strip().casefold()))


def rows_at_once(columns: int) -> int:
    """How many rows a part of a file has, when it is read in parts."""
    return max(100, CELLS_AT_ONCE // max(1, columns))


def listed(items: Sequence[str], most: int = 30) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
