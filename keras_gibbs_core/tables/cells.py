"""One column as a list of values, so that a value that repeats is examined once."""

import dataclasses
import decimal
import sys
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keras_gibbs_core.tables.codes import counts_of, looked_up, narrow
from keras_gibbs_core.tables.meaning import SPACES, text_of

# Old DOS programs end a file with Ctrl-Z.
BLANKS = SPACES + "\x1a"
_SAMPLE = 1000
# Impala and Hive store text as bytes.
_TEXTS = (pa.string(), pa.binary(), pa.large_binary())
CODED_TEXT = pa.dictionary(pa.int32(), pa.string())


@dataclasses.dataclass(frozen=True, eq=False)
class Cells:
    """A column as `codes` into its `values`, with −1 for an empty cell.

    `values` are all numbers or all text. `stored` holds each that its file stored as a number,
    which no decimal mark can change, and NaN for the others. `rows` names the rows in messages.
    `places` holds the codes, or None if the values are those of the rows, in order.
    """

    name: str
    rows: pd.Index
    places: np.ndarray | None
    values: pa.Array
    stored: np.ndarray

    @classmethod
    def of(cls, name: str, rows: pd.Index, column: Any) -> "Cells":
        """`column` is an array of Arrow or NumPy, or a Series."""
        try:
            return cls._of(name, rows, column)
        except TypeError:
            raise ValueError(
                f"column {name!r} holds lists or records. Drop it, or flatten it."
            ) from None
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            raise ValueError(f"column {name!r} holds neither text nor numbers: {error}") from None

    @classmethod
    def _of(cls, name: str, rows: pd.Index, column: Any) -> "Cells":
        """Raises TypeError for cells that are not single values, as pandas does."""
        is_arrow = isinstance(column, pa.Array | pa.ChunkedArray)
        if is_arrow and pa.types.is_nested(column.type):
            raise TypeError
        if is_arrow and column.type == pa.float16():
            column = column.to_pandas().astype(np.float32)
            is_arrow = False
        if is_arrow and column.type in _TEXTS:
            column = column.cast(pa.large_string())
        if is_arrow and column.type == pa.large_string():
            column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
            column = column.fill_null("") if column.null_count else column
            # Finding equal values is slow, and saves nothing where there are next to none.
            is_varied = len(column) < _SAMPLE or len(column[:_SAMPLE].unique()) > 0.9 * _SAMPLE
            if is_varied:
                return cls._of_texts(name, rows, None, column, None)
            encoded = column.dictionary_encode()
            codes = narrow(encoded.indices.to_numpy(), len(encoded.dictionary))
            return cls._of_texts(name, rows, codes, encoded.dictionary, None)
        if is_arrow and column.type == CODED_TEXT:
            coded = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
            texts = coded.dictionary.cast(pa.large_string()).fill_null("")
            # Values are listed as they first appear, which is mostly how a file has them.
            if coded.indices[:_SAMPLE].drop_null().unique().to_pylist() == [*range(len(texts))]:
                codes = narrow(coded.indices.fill_null(-1).to_numpy(), len(texts))
                return cls._of_texts(name, rows, codes, texts, None)
        if is_arrow:
            column = column.to_pandas(integer_object_nulls=True)
        if (
            column.dtype.kind == "f"
            and len(pd.unique(column.take(range(min(_SAMPLE, len(column)))))) > 0.9 * _SAMPLE
        ):
            numbers = pd.Series(column).to_numpy(f"f{column.dtype.itemsize}", na_value=np.nan)
            stored = numbers.astype(float, copy=False)
            cells = cls(name, rows, None, pa.array(numbers), stored)
            return cells.without(np.isnan(numbers))
        codes, distinct = factorized(column)
        codes = narrow(codes, len(distinct))
        if distinct.dtype.kind in "iuf":
            numbers = np.asarray(distinct)
            return cls(name, rows, codes, pa.array(numbers), numbers.astype(float))
        distinct = distinct.tolist()
        stored = np.array(list(map(_stored_number, distinct)), float)
        texts = pa.array(map(text_of, distinct), pa.large_string(), size=len(distinct))
        return cls._of_texts(name, rows, codes, texts, stored)

    @classmethod
    def _of_texts(
        cls, name: str, rows: pd.Index, codes: np.ndarray | None, texts: pa.Array, stored: Any
    ) -> "Cells":
        texts = trimmed(texts)
        stored = np.full(len(texts), np.nan) if stored is None else stored
        cells = cls(name, rows, codes, texts, stored)
        return cells.without(pc.binary_length(texts).to_numpy() == 0)

    @cached_property
    def codes(self) -> np.ndarray:
        return np.arange(len(self.values)) if self.places is None else self.places

    @cached_property
    def is_text(self) -> bool:
        return bool(pa.types.is_large_string(self.values.type))

    @cached_property
    def texts(self) -> pa.Array:
        if not pa.types.is_floating(self.values.type):
            return self.values if self.is_text else self.values.cast(pa.large_string())
        return pa.array([text_of(value) for value in self.values.to_numpy()], pa.large_string())

    @cached_property
    def counts(self) -> np.ndarray:
        """How many rows hold each value."""
        return counts_of(self.codes, len(self.values))

    def without(self, unwanted: np.ndarray) -> "Cells":
        """The column with the flagged values made empty."""
        if not unwanted.any():
            return self
        codes = self.by_row(np.where(unwanted, -1, np.cumsum(~unwanted) - 1), -1)
        values = self.values.filter(~unwanted)
        return Cells(self.name, self.rows, codes, values, self.stored[~unwanted])

    def distinct(self) -> "Cells":
        """The column with no value listed twice."""
        if self.is_text and not np.isnan(self.stored).all():
            return self  # `of` has merged them
        encoded = self.values.dictionary_encode()
        if len(encoded.dictionary) == len(self.values):
            return self
        codes = self.by_row(encoded.indices.to_numpy(), -1)
        stored = self.stored[: len(encoded.dictionary)]
        if not self.is_text:
            stored = encoded.dictionary.to_numpy().astype(float)
        return Cells(self.name, self.rows, codes, encoded.dictionary, stored)

    def take(self, chosen: np.ndarray, rows: pd.Index) -> "Cells":
        """The flagged rows, under the names `rows`."""
        cells = dataclasses.replace(self, rows=rows, places=self.codes[chosen])
        return cells.without(cells.counts == 0)

    def by_row(self, by_value: np.ndarray, empty: object) -> np.ndarray:
        """Each row's entry of `by_value`, which may be that array itself."""
        if self.places is None:
            return by_value
        return looked_up(np.append(by_value, np.array([empty], by_value.dtype)), self.places)

    def in_rows(self, by_value: pa.Array) -> pa.Array:
        """As `by_row` for an array of Arrow, with null for an empty cell."""
        if self.places is None:
            return by_value
        is_empty = self.places < 0
        return by_value.take(pa.array(self.places, mask=is_empty if is_empty.any() else None))

    def text_by_row(self) -> np.ndarray:
        return self.by_row(self.texts.to_numpy(zero_copy_only=False), None)

    def to_series(self) -> pd.Series:
        """The cells as the file holds them, without a Python object for each."""
        values = self.in_rows(self.values)
        return pd.Series(pd.arrays.ArrowExtensionArray(values), self.rows, name=self.name)

    def to_categorical(self) -> pd.Categorical:
        cells = self.distinct()
        return pd.Categorical.from_codes(cells.codes, pd.Index(cells.values.to_pylist(), object))

    def matches(self, pattern: str) -> np.ndarray:
        return matches(self.texts, pattern)

    def holds(self, sign: str) -> np.ndarray:
        """Flag the texts with this character in them."""
        if not self.is_text or sign.encode() not in self.values.buffers()[2].to_pybytes():
            return np.zeros(len(self.values), bool)
        return pc.match_substring(self.values, sign).to_numpy(zero_copy_only=False)

    def is_one_of(self, words: Iterable[str]) -> np.ndarray:
        """Flag the values that are among these words, whatever their letter case."""
        lower = pc.utf8_lower(self.texts)
        return pc.is_in(lower, _lower_case(tuple(words))).to_numpy(zero_copy_only=False)

    def first(self, flagged: np.ndarray) -> str:
        return str(self.texts[int(np.argmax(flagged))].as_py()[:60])

    def example(self, flagged: np.ndarray) -> str:
        row = self.rows[np.argmax(self.codes == np.argmax(flagged))]
        return f"row {row} has {self.first(flagged)!r}"


def factorized(column: pd.Series) -> tuple[np.ndarray, Any]:
    """As `pd.factorize`, which takes True and 1 for one value and keeps whichever comes first."""
    codes, distinct = pd.factorize(column)
    if column.dtype != object or not any(
        isinstance(each, int | float | np.generic) for each in distinct
    ):
        return codes, distinct
    is_truth = np.array([isinstance(cell, bool | np.bool_) for cell in column], bool)
    if not is_truth.any() or is_truth[codes >= 0].all():
        return codes, distinct
    cells = np.array(column, object)
    cells[is_truth] = list(map(str, cells[is_truth]))
    return pd.factorize(cells)


def _stored_number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | decimal.Decimal):
        return np.nan
    return float(value) if type(value) is not int or abs(value) < sys.float_info.max else np.nan


def trimmed(texts: pa.Array) -> pa.Array:
    """The texts without blanks at their ends. As a signed number, no byte of a blank is above 32."""
    content = np.frombuffer(texts.buffers()[2] or b"", np.int8)
    return texts if content.size and content.min() > ord(" ") else pc.utf8_trim(texts, BLANKS)


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Flag the texts that the pattern matches whole."""
    return pc.match_substring_regex(texts, f"(?s)^(?:{pattern})$").to_numpy(zero_copy_only=False)


@lru_cache
def _lower_case(words: tuple[str, ...]) -> pa.Array:
    return pa.array([text.strip().lower() for text in words], pa.large_string())
