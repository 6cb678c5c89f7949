"""Labels from a second file, matched to a table's rows by an id."""

import dataclasses

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from keras_gibbs_core.tables.cells import Cells


def ids_of(cells: Cells) -> pd.Index:
    """Each row's id. Letter case counts, as it does in base 64, but `7.0` is `7`."""
    texts = pc.replace_substring_regex(cells.texts, r"^(-?[0-9]+)\.0+$", r"\1")
    ids = pd.Index(cells.by_row(texts.to_numpy(zero_copy_only=False), None), object)
    if (cells.codes < 0).any():
        row = cells.rows[np.argmin(cells.codes)]
        raise ValueError(f"the id {cells.name!r} is missing in row {row}.")
    if not ids.is_unique:
        place = int(np.argmax(ids.duplicated()))
        raise ValueError(
            f"row {cells.rows[place]} repeats the id {ids[place][:60]!r} in {cells.name!r}. To "
            "match labels to rows, each id must appear once."
        )
    return ids


def refuse_lost(ids: pd.Index, label_ids: pd.Index, labels: Cells) -> None:
    is_lost = ~label_ids.isin(ids) & (labels.codes >= 0)
    if is_lost.any():
        raise ValueError(
            f"{np.count_nonzero(is_lost):,} labelled id(s), such as {label_ids[is_lost][0][:60]!r}, "
            "are not among the rows. Add their rows, or spell the ids alike: leaving them out "
            "would hide them."
        )


def onto(ids: pd.Index, rows: pd.Index, label_ids: pd.Index, columns: list[Cells]) -> list[Cells]:
    """The second file's columns, in the order of `ids`, and empty for an id that it lacks."""
    places = label_ids.get_indexer(ids)
    return [
        dataclasses.replace(each, rows=rows, places=np.append(each.codes, -1)[places])
        for each in columns
    ]
