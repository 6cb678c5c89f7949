"""The encoding of a table's raw columns, which is saved as part of its model."""

import re
import shlex
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from keras_gibbs_core.features.scaling import asinh, centre_and_spread
from keras_gibbs_core.features.transform import constant
from keras_gibbs_core.migrations.cells import rules_of
from keras_gibbs_core.tables.meaning import LOST_BY_PANDAS, word
from keras_gibbs_core.tables.options import key
from keras_gibbs_core.tables.rules import CellRules, select_columns

# Codes of a category column. Its vocabulary follows.
MISSING, UNKNOWN, FIRST_WORD = 0, 1, 2
MAX_WORDS = 500
_KEYS = ({"name", "vocabulary"}, {"name", "centre", "spread"})
_LEAST_ROWS_TO_REFUSE = 100
_NUMBER = re.compile(r"-?(0?\.[0-9]+|[0-9]+e-?[0-9][0-9]?)")
_FAR = 30  # spreads from the centre
_SHRUNK = 0.1
_NEARLY_ALL, _ENOUGH_ROWS = 0.9, 10
_MORE_GAPS, _LEAST_ROWS_FOR_GAPS = 0.2, 200
_UNUSABLE = "is missing, or holds a value unlike those that the model knows,"
NEARLY_ALL_UNUSABLE = f"{_UNUSABLE} in nearly all of these rows"


class TableEncoding:
    """From `to_matrix` of a table to the inputs of a dense layer.

    A number becomes asinh((x − centre) / spread), which tames long tails, and a flag for missing.
    A category becomes one-hot over missing, unknown and its vocabulary.

    Args:
        columns: for each, a `name` and either `centre` and `spread`, or `vocabulary`. `sparse`
            marks one that was mostly missing or unknown when fitted, and `gaps` is about that share
            of its rows. They change no answer.
        class_names: what an export calls the classes.
        meaning: the fields of a `Meaning`.

    Raises:
        ValueError: if a column or the meaning has a key that is not listed here.
    """

    KIND: ClassVar[str] = "TableEncoder"

    def __init__(
        self,
        columns: Sequence[Mapping[str, Any]],
        class_names: Sequence[str],
        meaning: Mapping[str, Any] | None = None,
    ) -> None:
        for column in columns:
            if set(column) - {"sparse", "gaps"} not in _KEYS:
                raise ValueError(
                    "A column of a table's encoding has a name, and either a vocabulary or a "
                    f"centre and a spread. Received: {sorted(column)}."
                )
        self.names = tuple(str(column["name"]) for column in columns)
        self.class_names = tuple(map(str, class_names))
        self.vocabularies = tuple(
            tuple(c["vocabulary"]) if "vocabulary" in c else None for c in columns
        )
        self.centres = np.array([column.get("centre", 0) for column in columns], np.float32)
        self.spreads = np.array([column.get("spread", 1) for column in columns], np.float32)
        self.is_sparse = np.array([column.get("sparse", False) for column in columns], bool)
        self.gaps = np.array([column.get("gaps", 1) for column in columns], float)
        self.rules = rules_of(meaning, self.vocabularies)
        self._sizes = np.array(
            [0 if words is None else FIRST_WORD + len(words) for words in self.vocabularies]
        )

    @classmethod
    def fit(
        cls,
        table: Any,
        is_category: Mapping[str, bool],
        class_names: Sequence[str],
        rules: CellRules,
        groups: np.ndarray | None = None,
    ) -> "TableEncoding":
        """Take centres, spreads and the `MAX_WORDS` commonest words from these rows."""
        stored = rules.stored()
        columns: list[dict[str, Any]] = []
        for name, column in zip(is_category, select_columns(table, list(is_category)), strict=True):
            if is_category[name]:
                statistics, known = _vocabulary(column, rules, groups)
            else:
                statistics, known = _location(rules.numbers(column, name), rules)
            is_sparse = stored is not None and known < len(column) / 2
            columns.append({"name": name, **statistics} | ({"sparse": True} if is_sparse else {}))
        encoding = cls(columns, class_names, stored)
        if not rules.STORES_GAPS:
            return encoding
        matrix = encoding.to_matrix(table)
        if len(matrix) < _LEAST_ROWS_FOR_GAPS:
            return encoding
        gaps = np.round(20 * encoding.count_unusable(matrix) / len(matrix)) / 20
        columns = [
            each | {"gaps": share} for each, share in zip(columns, gaps.tolist(), strict=True)
        ]
        return cls(columns, class_names, stored)

    def refit(self, table: Any, groups: np.ndarray | None) -> "TableEncoding":
        """The same columns, classes and meaning, with the statistics of these rows."""
        return self.fit(table, self.is_category, self.class_names, self.rules, groups)

    @property
    def is_category(self) -> dict[str, bool]:
        return {
            name: words is not None
            for name, words in zip(self.names, self.vocabularies, strict=True)
        }

    @property
    def width(self) -> int:
        """The number of columns that `transform` gives."""
        return int(self._sizes.sum() + 2 * np.sum(self._sizes == 0))

    def reading(self) -> dict[str, Any]:
        """The options with which `load` reads new rows as this model's columns and classes."""
        kinds = self.is_category
        return {
            "columns": list(kinds),
            "class_names": list(self.class_names),
            "categorical": [name for name in kinds if kinds[name]],
            "numeric": [name for name in kinds if not kinds[name]],
            "known_missing": list(self.rules.meaning.missing),
            "known_decimal": "," if self.rules.meaning.decimal == "," else None,
        }

    def codes(self, index: int) -> dict[str, int]:
        """The code of each word of a category column; any other word is `UNKNOWN`."""
        words = enumerate(self.vocabularies[index] or (), FIRST_WORD)
        missing = dict.fromkeys(["", *self.rules.MISSING_UNLESS_KNOWN], MISSING)
        own = {entry: code for code, entry in words}
        return missing | (_respelt(own) if self.rules.READS_RESPELT_NUMBERS else {}) | own

    def cells(self, table: Any) -> dict[str, np.ndarray]:
        """Each column's values, which no fitted statistic affects.

        Numbers are float32, with NaN for missing. Categories are words, with "" for missing.
        """
        cells = {}
        columns = select_columns(table, self.names)
        for name, vocabulary, column in zip(self.names, self.vocabularies, columns, strict=True):
            if vocabulary is None:
                cells[name] = self.rules.numbers(column, name)
            else:
                rows, words = self.rules.words(column)
                cells[name] = np.array(words, object)[rows]
        return cells

    def to_matrix(self, table: Any) -> np.ndarray:
        """A float32 column for each of the table's: its numbers, NaN if missing, or its codes."""
        columns = select_columns(table, self.names)
        matrix = np.empty((len(columns[0]), len(columns)), np.float32)
        for index, (name, column) in enumerate(zip(self.names, columns, strict=True)):
            if self.vocabularies[index] is None:
                matrix[:, index] = self.rules.numbers(column, name)
            else:
                rows, words = self.rules.words(column)
                known = self.codes(index)
                matrix[:, index] = np.array([known.get(entry, UNKNOWN) for entry in words])[rows]
        return matrix

    def checked_matrix(self, table: Any) -> np.ndarray:
        """`to_matrix` for a user's rows. It names each column that the model answers without."""
        matrix = self.to_matrix(table)
        self._refuse_lost_words(table, matrix)
        if len(matrix) >= _ENOUGH_ROWS:
            for name in self.lost_columns(self.count_unusable(matrix), len(matrix)):
                warnings.warn(
                    f"Column {name!r} {NEARLY_ALL_UNUSABLE}, so the answers may be far worse.",
                    stacklevel=2,
                )
        return matrix

    def count_unusable(self, matrix: np.ndarray) -> np.ndarray:
        """For each column of `to_matrix`, the number of its cells that are missing or unknown.

        A number is unknown if it lies as far off as one in another unit does.
        """
        is_near = np.abs(matrix - self.centres) <= _FAR * self.spreads
        is_unknown = ~is_near | self._is_shrunk(matrix)
        return np.where(self._sizes > 0, matrix < FIRST_WORD, is_unknown).sum(axis=0)

    def _is_shrunk(self, matrix: np.ndarray) -> np.ndarray:
        """A larger unit moves numbers towards 0, which may be only a few spreads from the centre."""
        # A column that mostly holds one value has its whole range as its spread.
        is_usual = matrix == pd.DataFrame(matrix).median().to_numpy()
        size = np.maximum(np.abs(self.centres), np.where(is_usual, 0, self.spreads))
        return (matrix != 0) & (np.abs(matrix) < _SHRUNK * size)

    def lost_columns(self, unusable: np.ndarray, rows: int) -> list[str]:
        """The columns that are unusable in nearly all rows, and are not marked as `sparse`."""
        is_lost = (unusable > _NEARLY_ALL * rows) & ~self.is_sparse
        return [self.names[index] for index in np.flatnonzero(is_lost)]

    def changed_columns(self, unusable: np.ndarray, rows: int) -> list[str]:
        """The columns that many rows show to be unusable far more often than in training."""
        # An encoding that stores no meaning does not say which columns were sparse in training either.
        if rows < _LEAST_ROWS_TO_REFUSE or self.rules.stored() is None:
            return []
        lost = self.lost_columns(unusable, rows)
        has_more = unusable / rows > self.gaps + _MORE_GAPS
        return [name for at, name in enumerate(self.names) if has_more[at] or name in lost]

    def refuse_lost_columns(self, unusable: np.ndarray, rows: int, allowed: Sequence[str]) -> None:
        """Raise for any of the `changed_columns` that is not `allowed`."""
        for name in self.changed_columns(unusable, rows):
            if key(name) not in map(key, allowed):
                share = unusable[self.names.index(name)] / rows
                raise ValueError(
                    f"Column {name!r} {_UNUSABLE} in {share:.0%} of these rows, far more than in "
                    "training, so the guarantee is not about such rows. Fill it in as it was spelt in "
                    f"training, or pass it in `allow_unknown=` (--allow-unknown {shlex.quote(name)}) to "
                    "answer anyway."
                )

    def _refuse_lost_words(self, table: Any, matrix: np.ndarray) -> None:
        """An older model may know a category that pandas reads as NaN. `load` gives None instead."""
        for index, vocabulary in enumerate(self.vocabularies):
            words = sorted(LOST_BY_PANDAS.intersection(vocabulary or ()))
            if not words:
                continue
            name, codes = self.names[index], self.codes(index)
            (column,) = select_columns(table, [name])
            has_nan = any(cell is not None for cell in column[column.isna()])
            if has_nan and not np.isin(matrix[:, index], [codes[entry] for entry in words]).any():
                raise ValueError(
                    f"Column {name!r} holds NaN, and the model knows its category {words[0]!r}, "
                    "which pandas reads as NaN. Read the rows with keep_default_na=False. If the "
                    "cells are truly missing, make them empty with `fillna('')`."
                )

    def transform(self, x: Any, xp: Any) -> Any:
        numeric = np.flatnonzero(self._sizes == 0).astype(np.int32)
        parts = []
        if len(numeric):
            values = xp.take(x, numeric, axis=1)
            centred = values - constant(self.centres[numeric], xp)
            scaled = centred / constant(self.spreads[numeric], xp)
            scaled = xp.where(xp.isnan(values), 0.0, xp.clip(scaled, -1e15, 1e15))
            parts += [asinh(scaled, xp), xp.where(xp.isnan(values), 1.0, 0.0)]
        if self._sizes.any():
            if xp is np:
                return self._with_one_hot(x, parts)
            sources = np.repeat(np.arange(len(self._sizes), dtype=np.int32), self._sizes)
            slots = np.concatenate([np.arange(size) for size in self._sizes])
            is_set = xp.equal(xp.take(x, sources, axis=1), constant(slots, xp))
            parts.append(xp.where(is_set, 1.0, 0.0))
        return xp.concatenate(parts, axis=1)

    def _with_one_hot(self, x: np.ndarray, parts: list[np.ndarray]) -> np.ndarray:
        """NumPy can set the ones in place, which needs no array but the result."""
        result = np.zeros((len(x), self.width))
        start = sum(part.shape[1] for part in parts)
        if parts:
            result[:, :start] = np.concatenate(parts, axis=1)
        sizes = self._sizes[self._sizes > 0]
        codes = x[:, self._sizes > 0]
        rows, columns = np.nonzero((codes >= 0) & (codes < sizes) & (codes == np.floor(codes)))
        offsets = start + np.cumsum(sizes) - sizes
        result[rows, offsets[columns] + codes[rows, columns].astype(int)] = 1
        return result

    def arguments(self) -> dict[str, Any]:
        columns = []
        for index, (name, words) in enumerate(zip(self.names, self.vocabularies, strict=True)):
            column: dict[str, Any] = {"name": name}
            if words is None:
                column["centre"] = float(self.centres[index])
                column["spread"] = float(self.spreads[index])
            else:
                column["vocabulary"] = list(words)
            if self.gaps[index] < 1:
                column["gaps"] = float(self.gaps[index])
            columns.append(column | ({"sparse": True} if self.is_sparse[index] else {}))
        arguments: dict[str, Any] = {"columns": columns, "class_names": list(self.class_names)}
        if stored := self.rules.stored():
            arguments["meaning"] = stored
        return arguments


def _respelt(codes: dict[str, int]) -> dict[str, int]:
    """The same codes for the words that pandas makes of `.5` or `1e5`, and for `.5` beside `0.5`."""
    numbers = {entry: code for entry, code in codes.items() if _NUMBER.fullmatch(entry)}
    found = {word(float(entry)): code for entry, code in numbers.items()}
    return found | {re.sub(r"^(-?)0\.", r"\1.", entry): code for entry, code in found.items()}


def _vocabulary(
    column: pd.Series, rules: CellRules, groups: np.ndarray | None
) -> tuple[dict[str, Any], int]:
    """A category column's statistics, and the number of rows that they cover."""
    rows, words = rules.words(column)
    places, distinct = pd.factorize(np.array(words, object))
    codes = places[rows]
    counts = units = np.bincount(codes, minlength=len(distinct))
    if groups is not None:
        pairs = pd.unique(groups.astype(np.int64) * len(distinct) + codes)
        units = np.bincount(pairs % len(distinct), minlength=len(distinct))
    known = np.flatnonzero((units >= rules.LEAST_UNITS) & (distinct != ""))
    common = sorted(known, key=lambda code: (-counts[code], distinct[code]))[:MAX_WORDS]
    return {"vocabulary": [distinct[code] for code in common]}, int(counts[common].sum())


def _location(values: np.ndarray, rules: CellRules) -> tuple[dict[str, Any], int]:
    """A numeric column's statistics, and the number of rows that they cover."""
    present = values[~np.isnan(values)]
    found = centre_and_spread(present if len(present) >= rules.LEAST_UNITS else np.zeros(1))
    centre, spread = rules.location(*map(float, found))
    return {"centre": centre, "spread": spread}, len(present)
