"""A file's feature columns as a DataFrame of numbers and categories."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from keras_gibbs_core.tables import kinds
from keras_gibbs_core.tables.cells import Cells
from keras_gibbs_core.tables.meaning import Meaning, word
from keras_gibbs_core.tables.numbers import LARGEST, MARKS, Numbers, check_units, stands_for_missing
from keras_gibbs_core.tables.options import Options, key, listed, option


def as_numbers(columns: Iterable[Cells], options: Options) -> dict[str, Numbers]:
    """The columns that may hold numbers, by name."""
    categorical = set(map(key, options.categorical)) - set(map(key, options.numeric))
    missing = options.meaning().missing
    return {c.name: Numbers(c, missing) for c in columns if key(c.name) not in categorical}


def fitting_marks(numbers: dict[str, Numbers], options: Options) -> dict[str, set[str]]:
    """The decimal marks under which each column holds only numbers."""
    marks = options.decimal or MARKS
    return {name: set(filter(column.fits, marks)) for name, column in numbers.items()}


def decimal_mark(marks: dict[str, set[str]], options: Options) -> str | None:
    """The file's mark, if every column that can be read only one way agrees on it."""
    certain = {mark for fitting in marks.values() if len(fitting) == 1 for mark in fitting}
    return options.decimal or (certain.pop() if len(certain) == 1 else None)


def numbers_of(cells: Cells, options: Options, commas_separate: bool) -> np.ndarray:
    """A column that must hold numbers, in float64 with NaN for missing."""
    numbers = Numbers(cells, options.meaning().missing)
    marks = fitting_marks({cells.name: numbers}, options)
    mark = decimal_mark(marks, options)
    try:
        values = _values(numbers, marks[cells.name], mark, options.meaning(mark), commas_separate)
    except ValueError as error:
        raise ValueError(f"Column {cells.name!r} {error}") from None
    return numbers.cells.by_row(values, np.nan)


def features(
    columns: Sequence[Cells],
    numbers: dict[str, Numbers],
    marks: dict[str, set[str]],
    options: Options,
    commas_separate: bool,
    notes: list[str],
) -> pd.DataFrame:
    """Float columns with NaN, and text columns with None, for missing. One error names every problem."""
    mark = decimal_mark(marks, options)
    meaning = options.meaning(mark)
    numeric = set(map(key, options.numeric))
    floats, categories, problems = {}, {}, []
    # Between commas, a point is the decimal mark, unless the model's own rows had another.
    prefers_point = commas_separate and options.known_decimal != ","
    for cells in columns:
        name, is_forced = cells.name, key(cells.name) in numeric
        try:
            if is_forced or (name in numbers and kinds.holds_numbers(cells, numbers[name], mark)):
                present = numbers[name].cells
                values = _values(numbers[name], marks[name], mark, meaning, prefers_point)
                if not is_forced:
                    kinds.check_numbers(present, values[~np.isnan(values)])
                floats[name] = present.by_row(values, np.nan)
                _note_lost_digits(present, values, notes)
            else:
                categories[name] = _categories(cells.distinct(), meaning)
                kinds.check_categories(categories[name], is_forced=name not in numbers)
        except ValueError as error:
            problems.append(f"Column {name!r} {error}")
    if problems:
        raise ValueError(" ".join(problems[:20]))
    if not options.columns:
        _refuse_mixed_marks({name: marks[name] for name in floats})
    notes += ["Numbers have a decimal comma."] if mark == "," else []
    notes += _describe(floats, categories)
    texts = {name: cells.text_by_row() for name, cells in categories.items()}
    blocks = [
        pd.DataFrame(np.array([*block.values()]).T, columns[0].rows, list(block), dtype, copy=False)
        for block, dtype in ((floats, float), (texts, object))
        if block
    ]
    return pd.concat(blocks, axis=1)[[cells.name for cells in columns]]


def _refuse_mixed_marks(marks: dict[str, set[str]]) -> None:
    """A model stores one mark, by which it would misread the other columns of new rows."""
    examples = {min(fitting): name for name, fitting in marks.items() if len(fitting) == 1}
    if len(examples) > 1:
        raise ValueError(
            f"Column {examples['.']!r} has a decimal point, and {examples[',']!r} a decimal comma. "
            "Write them alike."
        )


def _describe(floats: dict[str, np.ndarray], categories: dict[str, Cells]) -> list[str]:
    gaps = {name: np.isnan(values).sum() for name, values in floats.items()}
    gaps |= {name: np.sum(cells.codes < 0) for name, cells in categories.items()}
    parts = {
        "Numbers": list(floats),
        "Categories": [f"{name} ({len(cells.values)})" for name, cells in categories.items()],
        "Missing values": [f"{name} ({count:,})" for name, count in gaps.items() if count],
    }
    return [f"{title}: {listed(items)}." for title, items in parts.items() if items]


def check_missing(
    columns: Sequence[Cells],
    missing_labels: Sequence[str],
    mark: str | None,
    options: Options,
    notes: list[str],
) -> None:
    """Look at each spelling of a missing value that is new to the model."""
    labels = set(map(word, missing_labels))
    for text in sorted(set(options.missing) - set(options.known_missing)):
        meaning = Meaning(missing=(text,), decimal="," if mark == "," else ".")
        is_used = any(
            (cells.is_text and cells.is_one_of([text]).any())
            or stands_for_missing(Numbers(cells).read(meaning.decimal), meaning).any()
            for cells in columns
        )
        if not is_used and word(text) not in {"", *labels}:
            notes.append(f"No cell matches {option('missing', text)}.")
        elif is_used and options.columns:
            raise ValueError(
                f"the model does not store {option('missing', text)}, so its files would read those "
                "cells otherwise than they were counted. Leave it out, or train again with it."
            )


def _categories(cells: Cells, meaning: Meaning) -> Cells:
    if not meaning.missing:
        return cells
    missing = set(map(word, meaning.missing))
    return cells.without(
        np.array([word(text) in missing for text in cells.texts.to_pylist()], bool)
    )


def _values(
    numbers: Numbers, fitting: set[str], mark: str | None, meaning: Meaning, prefers_point: bool
) -> np.ndarray:
    """The number of each value, with NaN for those that stand for missing."""
    cells = numbers.cells
    values = numbers.read(min(fitting) if len(fitting) == 1 else meaning.decimal)
    if np.isnan(values).any():
        wrong = min((np.isnan(numbers.read(m)) for m in mark or MARKS), key=np.sum)
        wrong = wrong if wrong.any() else np.isnan(values)
        raise ValueError(
            f"should hold numbers, but {cells.example(wrong)}. Correct it, read it as missing with "
            f"{option('missing', cells.first(wrong))}, or keep the column as text with "
            f"{option('categorical', cells.name)}."
        )
    if mark is None and len(fitting) == 2:
        differs = values != numbers.read(",")
        if differs.any() and (not prefers_point or cells.holds(",").any()):
            raise ValueError(
                f"is ambiguous: {cells.example(differs)}. Name the decimal mark, with "
                f"{option('decimal', '.')} or ','."
            )
    if (is_missing := stands_for_missing(values, meaning)).any():
        values = np.where(is_missing, np.nan, values)
    if (too_large := (values > LARGEST) | (values < -LARGEST)).any():
        raise ValueError(f"must be finite and below 1e30, but {cells.example(too_large)}.")
    if cells.holds("%").any():
        check_units(numbers.units(meaning))
    return values


def _note_lost_digits(cells: Cells, values: np.ndarray, notes: list[str]) -> None:
    is_long = np.abs(values) > 1 << 24
    if is_long.any() and len(pd.unique(values.astype("f"))) < 0.9 * len(pd.unique(values)):
        notes.append(
            f"Column {cells.name!r} loses its differences in float32, which keeps about 7 digits. "
            "A model learns more from it once a base value is subtracted."
        )
