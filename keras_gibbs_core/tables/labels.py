"""Which cells of a file's label column are labels."""

import re
import warnings

import numpy as np

from keras_gibbs_core.tables.cells import Cells
from keras_gibbs_core.tables.meaning import USUAL_MISSING, spelling
from keras_gibbs_core.tables.options import MAX_CLASSES, Options, option

_YES_OR_NO = {"yes", "no", "y", "n", "true", "false"}


def labelled(column: Cells, options: Options, notes: list[str]) -> tuple[Cells, tuple[str, ...]]:
    """The column with its words for missing made empty, and those words. An empty cell's is ""."""
    column = column.distinct()
    rows, count = len(column.codes), len(column.values)
    if count > min(2 * MAX_CLASSES, max(20, rows / 2)) and not options.class_names:
        raise ValueError(
            f"the label {column.name!r} has {count:,} different values in {rows:,} rows, so it is "
            f"not a set of classes. The limit is {MAX_CLASSES:,}, and half the rows."
        )
    is_missing = _is_missing(column, options)
    cells = column.without(is_missing)
    if not len(cells.values):
        raise ValueError(f"no row has a label in {column.name!r}.")
    _check_last_label(cells, options)
    words = column.texts.filter(is_missing).to_pylist()
    for text, size in zip(words, column.counts[is_missing], strict=True):
        warnings.warn(
            f"{size:,} of {rows:,} rows are left out, because their label {text!r} was read as "
            f"missing. If it is a class, pass {option('keep_labels', text)}.",
            stacklevel=2,
        )
    if left_out := np.count_nonzero(cells.codes < 0):
        notes.append(f"Left out {left_out:,} row(s) without a label.")
    blank = [""] if (column.codes < 0).any() else []
    return cells, tuple(sorted({*blank, *words}))


def _is_missing(cells: Cells, options: Options) -> np.ndarray:
    """Beside "mild" and "severe", "none" is a class, and so is "-" beside "+"."""
    texts = list(map(spelling, cells.texts.to_pylist()))
    words = set(texts) - USUAL_MISSING
    meant = {"-"} if "+" in words else set()
    if any(text not in _YES_OR_NO and not re.fullmatch(r"[+-]?\d+", text) for text in words):
        meant |= {"none", "nil", "missing"}
    meant |= set(map(spelling, options.class_names))
    missing = (USUAL_MISSING - meant) | set(map(spelling, options.meaning().missing))
    missing -= set(map(spelling, options.keep_labels))
    return np.array([text in missing for text in texts], bool)


def _check_last_label(cells: Cells, options: Options) -> None:
    """A label that only the last row has is a row of totals, or a row that was cut short."""
    code = cells.codes[-1]
    if code < 0 or cells.counts[code] > 1:
        return
    texts = cells.texts.to_pylist()
    last = texts[code]
    if spelling(last) in map(spelling, (*options.class_names, *options.keep_labels)):
        return
    is_a_start = not last.isdigit() and any(t != last and t.startswith(last) for t in texts)
    is_alone = np.count_nonzero(cells.counts == 1) == 1 and len(cells.codes) >= 5 * len(texts)
    if is_a_start or is_alone:
        raise ValueError(
            f"only its last row has the label {last!r}, so that row seems to hold totals, or to be "
            f"cut short. Remove it, or if that is a class pass {option('keep_labels', last)}."
        )
