"""Deciding whether a column holds numbers or categories, or should not be a feature."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keras_gibbs_core.tables.cells import Cells
from keras_gibbs_core.tables.meaning import USUAL_MISSING
from keras_gibbs_core.tables.numbers import MARKS, Numbers
from keras_gibbs_core.tables.options import MAX_CATEGORIES, key, option

_PEOPLE = "customer|cust|client|user|patient|person|account|member|subject|household|participant"
_PERSON_NAME = re.compile(rf"(.*_)?({_PEOPLE}|speaker|student|employee)_?(id|number|no|nr|nbr)?")
_ID_NAME = re.compile(
    r"(.*_)?(id|uuid|guid|key)|id_.*|index|unnamed:_0|row_?(number|no)?|order(_?(id|number|no|nr))?"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?i:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|\d{4}[-/]\d\d|\d\d?:\d\d(?::\d\d)?"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH}[- ](?:\d\d?,? )?\d{{2,4}})(?:[ tT,.].*)?"
)


def holds_numbers(cells: Cells, numbers: Numbers, mark: str | None) -> bool:
    """A column that is mostly numbers counts too, so that its other cells are named as errors."""
    present = numbers.cells
    if not len(present.values):  # only words for missing, which may differ in meaning
        return len(np.unique(cells.distinct().codes)) < 2
    readings = numbers.read(mark or ".")
    is_number = ~np.isnan(readings)
    if is_number.all():  # but digits with a leading zero are codes
        may_be_codes = present.is_text and not present.holds(".").any()
        return not (may_be_codes and _are_codes(present.texts))
    if present.counts[is_number].sum() > present.counts.sum() / 2:
        return True
    return not np.isnan(np.fmax(*map(numbers.read, MARKS))).any()


def _are_codes(texts: pa.Array) -> bool:
    has_zero = pc.and_(pc.starts_with(texts, "0"), pc.greater(pc.binary_length(texts), 1))
    return bool(pc.any(has_zero).as_py() and pc.all(pc.ascii_is_decimal(texts)).as_py())


def check_numbers(cells: Cells, values: np.ndarray) -> None:
    """Refuse a column of numbers that is an id. `values` are those that it holds."""
    if _is_id(cells.name, values, len(cells.codes)):
        keep = option("numeric", cells.name)
        raise ValueError(f"looks like an id. {_id_remedies(cells)}, or keep it with {keep}.")


def _is_id(name: str, values: np.ndarray, rows: int) -> bool:
    if (values != np.floor(values)).any():
        return False
    distinct = len(pd.unique(values))
    if distinct < 2:
        return False
    if is_id_name(name):
        return distinct > 20 or distinct == rows
    # Serial numbers leave next to no gaps; measurements with this many values have thin tails.
    is_dense = distinct > 0.98 * (np.ptp(values) + 1)
    return bool(is_dense and (distinct == rows >= 20 or distinct > max(1000, rows / 20)))


def check_categories(cells: Cells, is_forced: bool) -> None:
    """Refuse a column of categories that holds dates, free text or an id."""
    drop, keep = option("drop", cells.name), option("categorical", cells.name)
    distinct, present = len(cells.values), int(cells.counts.sum())
    if distinct > MAX_CATEGORIES:
        raise ValueError(
            f"has {distinct:,} categories, and the limit is {MAX_CATEGORIES:,}. Drop it with {drop}."
        )
    if is_forced or not distinct:
        return
    sample = [text for text in cells.texts[:200].to_pylist() if text.lower() not in USUAL_MISSING]
    if len(dates := list(filter(_DATE.fullmatch, sample))) > 0.8 * len(sample):
        raise ValueError(
            f"holds dates or times, such as {dates[0][:60]!r}. Drop it with {drop}, or turn it "
            "into numbers."
        )
    is_varied = distinct > max(20, present / 2) or distinct > max(200, present / 20)
    if is_varied and pc.mean(pc.count_substring_regex(cells.texts, r"\s")).as_py() >= 1:
        raise ValueError(
            f"holds free text ({distinct:,} different values). Drop it with {drop}, or keep it "
            f"with {keep}."
        )
    if is_varied or (distinct > 20 and is_id_name(cells.name)):
        raise ValueError(
            f"looks like an id ({distinct:,} different values). {_id_remedies(cells)}, or keep it "
            f"with {keep}."
        )


def is_id_name(name: str) -> bool:
    return names_people(name) or bool(_ID_NAME.fullmatch(_words(name)))


def names_people(name: str) -> bool:
    """Whether a column's name says that it tells people apart, as `patient` or `user_id` does."""
    found = _PERSON_NAME.fullmatch(_words(name))
    # `income_per_person` and `is_member` are about a person, and name nobody.
    return bool(found and (found[3] or not found[1]))


def _words(name: str) -> str:
    return key(re.sub(r"(?<=[a-z])(?=I[Dd]$)|[-.]", "_", name))


def _id_remedies(cells: Cells) -> str:
    return (
        f"Drop it with {option('drop', cells.name)}, name it as {option('group', cells.name)} "
        "if its rows belong together"
    )
