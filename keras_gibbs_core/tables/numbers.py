"""The numbers that a column's cells spell."""

import functools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keras_gibbs_core.tables.cells import Cells, matches
from keras_gibbs_core.tables.meaning import SPACES, USUAL_MISSING, Meaning

LARGEST = 1e30
MARKS = (".", ",")
_DIGIT = re.compile(rb"[0-9]")
_CURRENCIES = "$€£¥₹"
# For each decimal mark: a letter, or the other mark where it cannot separate thousands.
_NO_NUMBER = {
    mark: re.compile(
        rf"[a-df-zA-DF-Z]|[{other}](?!\d\d\d\b|\d\d[{other}]|\d\d\d[eE])|^-?0[{other}]", re.M
    )
    for mark, other in (MARKS, MARKS[::-1])
}


class Numbers:
    """A column read as numbers. `cells` is the column without its words for missing."""

    def __init__(self, cells: Cells, missing: tuple[str, ...] = ()) -> None:
        self._readings: dict[str, np.ndarray] = {}
        if cells.is_text and not missing and (plain := _plain(cells.texts)) is not None:
            self._readings["."] = plain
        elif cells.is_text:
            cells = cells.without(cells.is_one_of((*USUAL_MISSING, *missing)))
        self.cells = cells

    def read(self, mark: str) -> np.ndarray:
        """Each value's number under this decimal mark, or NaN if it is none."""
        if mark not in self._readings and self._readings and not self._has_marks():
            return next(iter(self._readings.values()))
        if mark not in self._readings:
            stored = self.cells.stored
            is_text = np.isnan(stored)
            if is_text.any():
                stored = np.where(is_text, _parse(self.cells.texts, mark), stored)
            self._readings[mark] = stored
        return self._readings[mark]

    def units(self, meaning: Meaning) -> dict[str, str]:
        """An example of each percent or currency sign, and under "" of a bare number but 0."""
        cells = self.cells
        flags = {sign: cells.holds(sign) for sign in "%" + _CURRENCIES}
        values = self.read(meaning.decimal)
        is_neutral = (values == 0) | stands_for_missing(values, meaning)
        flags[""] = ~np.any([is_neutral, *flags.values()], axis=0)
        return {sign: cells.example(flagged) for sign, flagged in flags.items() if flagged.any()}

    def _has_marks(self) -> bool:
        return any(self.cells.holds(mark).any() for mark in MARKS)

    def fits(self, mark: str) -> bool:
        """Whether every cell is a number under this decimal mark."""
        if mark not in self._readings and np.isnan(self.cells.stored[:5]).all():
            first = "\n".join(self.cells.texts[:5].to_pylist())
            if _NO_NUMBER[mark].search(first):  # far quicker than reading the whole column
                return False
        return not np.isnan(self.read(mark)).any()


def check_units(units: dict[str, str], subject: str = "") -> None:
    """Refuse `5%` beside `5`, which may mean 5% or 500%, and `$5` beside `€5`."""
    signs = [sign for sign in units if sign or "%" in units]
    if len(signs) > 1:
        mixed = "percentages with other numbers" if "%" in signs else "currencies"
        raise ValueError(
            f"{subject}mixes {mixed}: {units[signs[0]]} and {units[signs[1]]}. Write them all "
            "one way."
        )


def stands_for_missing(values: np.ndarray, meaning: Meaning) -> np.ndarray:
    """Flag the numbers that the user named as missing. An export sees float32, so that decides."""
    if not len(missing_numbers(meaning)):
        return np.zeros(len(values), bool)
    with np.errstate(over="ignore"):
        return np.isin(values.astype(np.float32), missing_numbers(meaning))


@functools.lru_cache
def missing_numbers(meaning: Meaning) -> np.ndarray:
    """The user's spellings of missing that are numbers, in float32."""
    numbers = []
    for text in map(str.strip, meaning.missing):
        marks = sorted(MARKS, key=lambda mark: mark != meaning.decimal)
        readings = [_parse(pa.array([text], pa.large_string()), mark)[0] for mark in marks]
        readings += [float(text)] if text.lower().lstrip("+-") in ("inf", "infinity") else []
        numbers += [number for number in readings if not np.isnan(number)][:1]
    with np.errstate(over="ignore"):
        return np.array(numbers, np.float32)


def _plain(texts: pa.Array) -> np.ndarray | None:
    """The texts' numbers if all are finite and spelt as programs do, as most columns are."""
    try:
        if len(texts) > 1000:  # a failure takes as long as the column
            texts[:100].cast(pa.float64())
        numbers = texts.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    return numbers if np.isfinite(numbers).all() else None


def _parse(texts: pa.Array, mark: str) -> np.ndarray:
    if not _DIGIT.search(texts.buffers()[2]):
        return np.full(len(texts), np.nan)
    if mark == "." and (plain := _plain(texts)) is not None:
        return plain
    numbers = np.full(len(texts), np.nan)
    divisor = np.ones(len(texts))
    if not matches(texts, r"[-+.,\deE]*[.,\d]").all():
        texts, divisor = _without_units(texts)
    other = "," if mark == "." else "."
    # Groups of three, or Indian groups of two before the last three.
    whole = rf"\d+|[1-9]\d{{0,2}}([{other}']\d{{3}})+|[1-9]\d?([{other}]\d\d)+[{other}]\d{{3}}"
    valid = matches(texts, rf"[+-]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?")
    bare = texts.filter(valid)
    for old, new in ((other, ""), ("'", ""), (mark, ".")):
        bare = pc.replace_substring(bare, old, new)
    numbers[valid] = bare.cast(pa.float64()).to_numpy()
    # No float holds `12e3456`, so it is a code.
    return np.where(np.isinf(numbers), np.nan, numbers / divisor)


def _without_units(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The texts with plain signs and no currency or percent sign, and what to divide them by."""
    texts = pc.replace_substring_regex(texts, "[−–]", "-")
    texts = pc.replace_substring_regex(texts, f"[{SPACES}’]", "'")
    signs = [sign for sign in _CURRENCIES if pc.any(pc.match_substring(texts, sign)).as_py()]
    if len(signs) == 1:  # amounts in several currencies are not one quantity
        sign = f"'?[{signs[0]}]'?"
        either_end = rf"^([-+(]?){sign}([^%]*)$|^([^%]*?){sign}([-)]?)$"
        texts = pc.replace_substring_regex(texts, either_end, r"\1\2\3\4")
    divisor = np.where(matches(texts, r".*%|\(.*%\)"), 100, 1)
    texts = pc.replace_substring_regex(texts, r"'?%(\)?)$", r"\1")
    # Accounts write -2.5 as (2.5) or as 2.5-, but 2- may be a grade.
    return pc.replace_substring_regex(texts, r"^\((.+)\)$|^(.*[.,].*)-$", r"-\1\2"), divisor
