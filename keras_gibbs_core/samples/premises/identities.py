"""The ids by which a model knows the people or things that it was trained on."""

import dataclasses
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.samples import batches, containers, hashing
from keras_gibbs_core.samples.groups import Groups
from keras_gibbs_core.samples.labels import Labels
from keras_gibbs_core.samples.premises import ids, names
from keras_gibbs_core.samples.premises.traits import is_time_name
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.samples.seen import Filter, Seen
from keras_gibbs_core.samples.selection import Selection

_ID_WORD = re.compile(r"^id|(id|key|number|num|nbr|no|nr)$")
_OF_A_ROW = re.compile(r"|index|unnamed0|row|line|record|sample")
# A sample may hold as little as one in this many of its file's rows.
_SPARSEST = 100
# A code has a digit, and is no date, decimal, file name or sentence.
_CODE = re.compile(r"(?!\d{1,4}-\d\d?-\d\d?)(?=.*\d)[\w+-]{1,64}")
_HEAD = 200
_LEAST_ROWS = 100


def columns_of(sample: Sample) -> Iterator[tuple[str, Groups]]:
    """The columns that are named like ids, or that tell all rows apart, or by which labels were joined."""
    columns = dict(ids.id_columns(sample)) | dict(
        sample.named_columns(lambda n: n == sample.id_name)
    )
    for name, column in columns.items():
        yield name, Groups.of(column, may_be_blank=True)
    for name, column in sample.named_columns(lambda n: n not in columns and not is_time_name(n)):
        if _tells_rows_apart(column):
            found = Groups.of(column, may_be_blank=True)
            if not _counts(found):
                yield name, found


def _tells_rows_apart(column: pd.Series, least_rows: int = _LEAST_ROWS) -> bool:
    """Whole numbers or codes that never repeat would seldom recur in other rows by chance."""
    head = column.iloc[:_HEAD]
    is_code = column.dtype.kind in "iu" or all(
        isinstance(each, str) and _CODE.fullmatch(each) for each in head.dropna()
    )
    present = column.dropna() if is_code and head.dropna().is_unique else ()
    return len(present) >= least_rows and pd.Series(present).is_unique


def hashes_of(name: str, column: Groups) -> np.ndarray:
    """A hash of each row's id. A number is hashed with its kind, as store 7 is not customer 7."""
    assert column.names is not None
    kind = _kind(name)
    return hashing.text_hashes(f"{kind} {id_}" if id_.isdecimal() else id_ for id_ in column.names)


def file_hashes(selection: Selection) -> np.ndarray:
    """A file is known by its path and size, however its image is then decoded or augmented."""
    paths = (Path(each).resolve() for each in selection.files)
    return hashing.text_hashes(f"{path} {path.stat().st_size}" for path in paths if path.exists())


def record_of_files(dataset: Any) -> Seen:
    hashes = file_hashes(Selection.of(dataset))
    return Seen(filters=(Filter.of(hashes),)) if len(hashes) else Seen()


def record_of(given: Any, labels: np.ndarray | None = None) -> Seen:
    """The groups and other ids of a sample, of a dataset, or of a table of any kind.

    Of a table, only as many rows are read as there are `labels`. No id is left out as noise, since
    a group must be known to be new before it is counted.
    """
    if isinstance(given, Sample):
        return _record(given, ties=())
    sample = _dataset_rows(given) if batches.is_dataset(given) else _table_rows(given, labels)
    if sample is None:
        return record_of_files(given) if batches.is_dataset(given) else Seen()
    # Nobody has checked these rows, so an id that ties them has not made them into groups.
    ties = [name for name, column in ids.id_columns(sample) if ids.dependence(name, column, sample)]
    return _record(sample, ties)


def _record(sample: Sample, ties: Collection[str]) -> Seen:
    groups = sample.groups
    found = [] if groups is None or groups.ids is None else [groups.ids]
    units = groups.count if groups else len(sample)
    for name, column in columns_of(sample):
        is_shared = (groups.joined(column) if groups else column).count < units
        # An id that independent rows share is a category.
        is_category = is_shared and name not in ties
        if not (is_category or _numbers_rows(name, column)):
            found.append(hashes_of(name, column)[column.names != ""])
    return Seen(filters=(Filter.of(np.concatenate(found)),)) if any(map(len, found)) else Seen()


def _table_rows(given: Any, labels: np.ndarray | None) -> Sample | None:
    has_fields = isinstance(given, np.ndarray) and bool(given.dtype.names)
    if not (containers.is_frame(given) or isinstance(given, Mapping) or has_fields):
        return None
    sample = Sample.of(given, np.zeros(containers.count_rows(given), int))
    if labels is None:
        return sample
    return dataclasses.replace(sample.take(np.arange(len(labels))), labels=Labels.of(labels))


def _dataset_rows(dataset: Any) -> Sample | None:
    """It is read once more only if its first batch may have an id."""
    first = batches.first_named(dataset)
    if first is None:
        return None
    has_codes = any(_tells_rows_apart(column, 1) for _, column in first.named_columns(bool))
    if not (has_codes or dict(ids.id_columns(first))):
        return None
    return batches.named_sample(dataset, may_be_soft=True)


def _kind(name: str) -> str:
    """What the column identifies, which is the same for `CustomerID` and `customer_no`."""
    return _ID_WORD.sub("", "".join(names.words(name)))


def _numbers_rows(name: str, column: Groups) -> bool:
    """Whether it counts rows, as the next file's will again. They may have been split or shuffled."""
    return bool(_OF_A_ROW.fullmatch(_kind(name))) and _counts(column)


def _counts(column: Groups) -> bool:
    assert column.names is not None
    most = _SPARSEST * len(column.names)
    return all(id_.isdecimal() and float(id_) <= most for id_ in column.names if id_)
