"""`meaning.word` in TensorFlow ops, with the same result under any locale."""

import functools
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from keras_gibbs_core.tables.meaning import RESPELLINGS
from keras_gibbs_core.tables.rules import CellRules

_SIGMA = "Σ"
_COMBINING_CLASSES = 256
_LAST_LETTER = 0x2FFFF  # no character beyond has a case or a decomposition


class Words(tf.Module):
    """Normalizes a vector of cells as `word` does, so that `table` finds those among `known`.

    TensorFlow lowers letters by the server's locale, where the `I` of Turkish becomes `ı`, and has
    no op that normalizes accents. So the graph holds Python's own table of letters, and compares
    words fully decomposed (NFD). The rules of a model in format 1 lower only ASCII letters.
    """

    def __init__(self, rules: CellRules, known: Iterable[str]) -> None:
        super().__init__()
        self._spaces = f"[{rules.SPACES}]+"
        self._folds_unicode = rules.FOLDS_UNICODE
        # The space keeps the alphabet from being empty, which a table may not be.
        alphabet = {" ", *unicodedata.normalize("NFD", "".join(known))}
        # Any other letter leaves its word unknown, whether it is decomposed or not.
        letters = {
            letter: parts
            for letter, parts in _changed_letters().items()
            if letter != letter.lower() or alphabet.issuperset(parts)
        }
        self.letters = _table(letters, "")
        self.classes = _table({ord(each): unicodedata.combining(each) for each in alphabet}, 0)

    def table(self, codes: Mapping[str, int], default: int) -> Any:
        """A lookup table from what this object spells to the words' codes."""
        if self._folds_unicode:
            codes = {unicodedata.normalize("NFD", text): code for text, code in codes.items()}
        return _table(codes, default)

    def __call__(self, texts: Any) -> Any:
        texts = tf.strings.regex_replace(texts, f"^{self._spaces}|{self._spaces}$", "")
        if not self._folds_unicode:
            return tf.strings.lower(texts)  # of ASCII letters alone
        texts = self._lowered(tf.strings.regex_replace(texts, self._spaces, " "))
        for pattern, replacement in RESPELLINGS:
            texts = tf.strings.regex_replace(texts, pattern, replacement)
        return self._with_accents_in_order(texts)

    def _lowered(self, texts: Any) -> Any:
        letters = tf.strings.unicode_split(texts, "UTF-8")
        found = self.letters.lookup(letters.values)
        letters = letters.with_values(tf.where(found == "", letters.values, found))
        # Only Σ is left, whose small form depends on its place in the word, and on no locale.
        return tf.strings.lower(tf.strings.reduce_join(letters, axis=1), "utf-8")

    def _with_accents_in_order(self, texts: Any) -> Any:
        """Sort the accents of each letter by their class, as Unicode's normal forms do."""
        points = tf.strings.unicode_decode(texts, "UTF-8")
        classes = self.classes.lookup(tf.cast(points.values, tf.int64))
        letter_numbers = tf.cumsum(tf.cast(classes == 0, tf.int64)) + points.value_rowids()
        order = tf.argsort(letter_numbers * _COMBINING_CLASSES + classes, stable=True)
        return tf.strings.unicode_encode(
            points.with_values(tf.gather(points.values, order)), "UTF-8"
        )


@functools.cache
def _changed_letters() -> dict[str, str]:
    """Each character that lowering or decomposing changes, and what it becomes."""
    characters = (each for each in map(chr, range(_LAST_LETTER + 1)) if each != _SIGMA)
    pairs = ((each, unicodedata.normalize("NFD", each.lower())) for each in characters)
    return {letter: parts for letter, parts in pairs if parts != letter}


def _table(values: Mapping[Any, Any], default: str | int) -> Any:
    def tensor(items: list[Any]) -> Any:
        is_text = any(isinstance(item, str) for item in items)
        return tf.constant(items, tf.string if is_text else tf.int64)

    keys = sorted(values)
    pairs = tf.lookup.KeyValueTensorInitializer(tensor(keys), tensor([values[key] for key in keys]))
    return tf.lookup.StaticHashTable(pairs, default)
