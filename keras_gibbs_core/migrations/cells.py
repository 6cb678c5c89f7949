"""What a cell means to the table models of earlier releases. They keep what they learned with."""

import dataclasses
import string
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from keras_gibbs_core.tables.meaning import USUAL_MISSING, Meaning, text_of, word
from keras_gibbs_core.tables.rules import CellRules

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class SecondRules(CellRules):
    """Release 0.2.0 kept every category, "NA" and "None" too, and each column's exact median."""

    LEAST_UNITS = 1
    REFUSES_MIXED_UNITS = False
    SHORTENS_CATEGORICALS = False
    STORES_GAPS = False
    READS_RESPELT_NUMBERS = False

    def stored(self) -> dict[str, Any] | None:
        return self.meaning.fields() | {"version": 2}

    @cached_property
    def missing_words(self) -> frozenset[str]:
        return frozenset(map(word, self.meaning.missing))

    def location(self, centre: float, spread: float) -> tuple[float, float]:
        return centre, spread


@dataclasses.dataclass(frozen=True)
class FirstRules(SecondRules):
    """In release 0.1.0 the usual words were missing in every column, and `1.0` was not `1`."""

    FOLDS_UNICODE = False
    MISSING_UNLESS_KNOWN = frozenset()

    meaning: Meaning = dataclasses.field(default_factory=Meaning)

    def stored(self) -> dict[str, Any] | None:
        """That release stored nothing. A run that it began stores its `missing` when it ends."""
        return self.meaning.fields() | {"version": 1} if self.meaning.missing else None

    @cached_property
    def missing_words(self) -> frozenset[str]:
        return USUAL_MISSING | frozenset(map(self.word, self.meaning.missing))

    def word(self, value: object) -> str:
        return text_of(value).strip(self.SPACES).translate(_ASCII_LOWER)


class _FirstRulesWithoutReader(FirstRules):
    """The reader of release 0.1.0 applied part of its rules, and these rows never went through it."""

    SPACES = string.whitespace

    @cached_property
    def missing_words(self) -> frozenset[str]:
        return frozenset()


def rules_of(
    stored: Mapping[str, Any] | None, vocabularies: Sequence[Sequence[str] | None]
) -> CellRules:
    """The rules of a model, from what it stores."""
    if stored is not None:
        meaning = Meaning.parse(dict(stored))
        return {1: FirstRules, 2: SecondRules, 3: CellRules}[meaning.version](meaning)
    words = [entry for vocabulary in vocabularies for entry in vocabulary or ()]
    if any(entry in USUAL_MISSING or entry != entry.strip() for entry in words):
        return _FirstRulesWithoutReader()
    return FirstRules()
