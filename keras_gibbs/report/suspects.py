"""The rows that a model disagrees with most, which are where to look for label errors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs.report import scores
from keras_gibbs.report.answers import Answers
from keras_gibbs.report.blocks import Block, Example, Paragraph, Section, note

_LISTED_ROWS = 12
_LISTED_CELLS = 40
_CELL_LENGTH = 300


def section(splits: Mapping[str, Answers], show_rows: bool) -> Section:
    """`splits` are named as an array of their rows would be, such as "x_train"."""
    found = pd.concat({name: _wrong_answers(answers) for name, answers in splits.items()})
    listed = found.sort_values(kind="stable").head(_LISTED_ROWS).index
    if listed.empty:
        return Section("", [])
    order = "The surest mistakes come first. " if found.notna().any() else ""
    blocks: list[Block] = [
        note(
            f"The model disagrees with these rows' labels, so some labels may be wrong. {order}"
            "Correcting only such rows, and certifying on them again, would void the guarantee."
        )
    ]
    if any(isinstance(each.x, pd.DataFrame | pd.Series) for each in splits.values()):
        blocks.append(note("Rows are numbered from 1 below the header, without the empty ones."))
    if show_rows:
        blocks += [_example(name, splits[name], at) for name, at in listed]
    else:
        places = ", ".join(_place(name, splits[name], at) for name, at in listed)
        blocks.append(Paragraph(f"See {places}. With --show-rows, the report shows their values."))
    return Section("Rows to look at (indicators)", blocks)


def _wrong_answers(answers: Answers) -> pd.Series:
    """The probability of the label, if there is one, where the model surely answers another class."""
    found = scores.by_row(answers)
    of_label = pd.Series(np.nan, range(len(answers.rows))) if found is None else found["label"]
    return of_label[answers.wrong & (answers.given >= 0)]


def _place(split: str, answers: Answers, at: int) -> str:
    """A table that was read from a file has its row numbers as its index."""
    position = answers.rows[at]
    if isinstance(answers.x, pd.DataFrame | pd.Series):
        return f"row {answers.x.index[position]}"
    return f"{split}[{position}]"


def _example(split: str, answers: Answers, at: int) -> Example:
    """Only what the model takes is shown, so a dropped column never is."""
    x, position = answers.x, answers.rows[at]
    label, answer = answers.name(answers.labels[at]), answers.name(answers.given[at])
    lines = [f"Labelled {label!r}, and answered {answer!r}."]
    pixels = None
    if isinstance(x, pd.DataFrame) and not answers.model.is_recorded:
        row = x.iloc[[position]].astype(object).iloc[0]
        cells = [f"{name}: {_cell(value)}" for name, value in row.head(_LISTED_CELLS).items()]
        more = [f"and {len(row) - len(cells):,} more columns"] if len(row) > len(cells) else []
        lines.append("; ".join(cells + more))
    elif isinstance(x, np.ndarray) and (x.ndim == 3 or (x.ndim == 4 and x.shape[3] in (1, 3))):
        image = x[position].astype(float)
        pixels = image[..., 0] if image.shape[2:] == (1,) else image
    place = _place(split, answers, at)
    return Example(place.replace("row", "Row", 1), lines, pixels)


def _cell(value: Any) -> str:
    if pd.isna(value) is True:
        return "(blank)"
    text = f"{value:.15g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _CELL_LENGTH else f"{text[:_CELL_LENGTH]}… (cut short)"
