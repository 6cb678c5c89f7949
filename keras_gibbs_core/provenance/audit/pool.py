"""What is known of every row of a pool before any has a label."""

import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.errors import LabelError
from keras_gibbs_core.predictors.outputs import Outputs
from keras_gibbs_core.predictors.recorded import Kind
from keras_gibbs_core.predictors.rules import Threshold
from keras_gibbs_core.predictors.scores import Scores
from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.records import Size, Strict, array_hash
from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.classes import Classes, without_affixes
from keras_gibbs_core.samples.labels import Labels, plain, typed
from keras_gibbs_core.samples.subgroups import Subgroups
from keras_gibbs_core.tables import joining
from keras_gibbs_core.tables.cells import Cells
from keras_gibbs_core.tables.meaning import USUAL_MISSING, spelling

NO_LABEL = -1
# The answer of a row whose scores are tied, or so rounded that the model may have said either.
UNSURE = -3
# A spreadsheet writes the classes 0 and 1 so.
TRUTHS = {"false": 0, "true": 1}


@dataclasses.dataclass(frozen=True)
class Columns:
    """A pool as a user passed it.

    A command knows the `kind` of the predictions, and the words that it read as `missing_labels`.
    """

    predictions: Any
    against: Any = None
    judge: Any = None
    by: Any = None
    ids: Any = None
    sampled_by: Any = None
    kind: Kind | None = None
    missing_labels: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True, eq=False)
class Matched:
    """A column whose names have been matched to the classes.

    Attributes:
        positions: each row's class, or `NO_LABEL`.
        other: the name that stood for the class "not X".
        merged: the sets of spellings that counted as one class.
    """

    positions: np.ndarray
    other: str | None = None
    merged: tuple[tuple[str, ...], ...] = ()


class PoolHashes(Strict, frozen=True, kw_only=True):
    """One hash of each column of a pool, in the order of its rows."""

    rows: Size
    predictions: str
    against: str | None = None
    judge: str | None = None
    by: str | None = None
    ids: str | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Pool:
    """Answers are positions among the plan's classes.

    Attributes:
        scopes: the positions of all rows, and then those of each subgroup.
    """

    plan: Plan
    answers: np.ndarray
    scores: Scores | None
    old: np.ndarray | None
    judge: np.ndarray | None
    scopes: tuple[np.ndarray, ...]
    ids: pa.Array | None

    @classmethod
    def of(cls, given: Columns, plan: Plan, model: Shipped) -> "Pool":
        named = {name: vars(given)[name] for name in ("against", "judge", "by", "ids")}
        containers.refuse_misaligned(
            predictions=given.predictions, sampled_by=given.sampled_by, **named
        )
        predictions = model.predictions(model.call(given.predictions))
        if len(broken := predictions.not_finite()):
            raise ValueError(
                f"The scores of row {broken[0]} (from 0) are NaN or infinite. Give every row a "
                "score: leaving such rows out would hide them."
            )
        if isinstance(plan.rule, Threshold):
            ends = Outcomes(np.zeros(0), predictions, 2, plan.rule, plan.positive_position).possible
            answers = np.where(ends[0] == ends[-1], ends[0], UNSURE)
        else:
            answers = np.where(predictions.is_unsure, UNSURE, predictions.answers)
        rows = len(answers)
        subgroups = None if given.by is None else Subgroups.of(given.by)
        for column in subgroups.columns if subgroups else ():
            check_length("by", len(column), rows)
        return cls(
            plan,
            answers.astype(np.int32),
            predictions.scores,
            None if given.against is None else _old_answers(plan, given.against, rows),
            None if given.judge is None else _verdicts(plan, given.judge, answers),
            (np.arange(rows), *(subgroups.rows_of(plan.by) if subgroups else ())),
            None if given.ids is None else ids_of(given.ids, rows),
        )

    def __len__(self) -> int:
        return len(self.answers)

    @functools.cached_property
    def hashes(self) -> PoolHashes:
        """Scores count in float32, so that they keep their hash in a file."""
        scores = [] if self.scores is None else [self.scores.values.astype(np.float32)]
        return PoolHashes(
            rows=len(self),
            predictions=array_hash(self.answers, *scores),
            against=None if self.old is None else array_hash(self.old),
            judge=None if self.judge is None else array_hash(self.judge),
            by=array_hash(*(rows.astype(np.int64) for rows in self.scopes[1:]))
            if self.scopes[1:]
            else None,
            ids=None if self.ids is None else _text_hash(self.ids),
        )


def check_length(name: str, length: int, rows: int) -> None:
    if length != rows:
        raise ValueError(f"`{name}` has {length:,} rows, and the predictions have {rows:,}.")


def classes_of(outputs: Outputs, positive: Any) -> Classes:
    """The classes that predictions show by themselves. A second one that they do not is "not X"."""
    if outputs.scores is not None and not outputs.has_one_score:
        return (
            _of_headers(outputs.headers, positive)
            if outputs.headers
            else Classes.numbered(outputs.width)
        )
    named = [] if positive is None else [plain(positive)]
    answers = outputs.answers
    values = [] if answers is None else list(Classes.of_labels(answers).values)
    if len(values) < 2:
        values += Classes(tuple(values)).lacks(named)
    if not Classes.numbered(2).lacks(values):
        return Classes((False, True) if values and isinstance(values[0], bool) else (0, 1))
    return Classes(tuple(values) if len(values) > 1 else (f"not {values[0]}", values[0]))


def _of_headers(headers: tuple[Any, ...], positive: Any) -> Classes:
    """No label is there yet to tell whether the class of `p_cat` is `cat`."""
    whole, short = Classes(headers), without_affixes(headers)
    if tuple(map(str, short)) == whole.names or (
        positive is not None and whole.find(positive) >= 0
    ):
        return whole
    if positive is not None and Classes(short).find(positive) >= 0:
        return Classes(short)
    raise LabelError(
        f"The scores' columns are {quoted(headers)}, so the labels may be those or {quoted(short)}. "
        "List the classes with `classes=` (--class)."
    )


def _is_open(plan: Plan) -> bool:
    """Whether the predictions name only the class X, so that the other is "not X"."""
    return plan.classes == (f"not {plan.classes[-1]}", plan.classes[-1])


def _places(plan: Plan, column: Labels) -> np.ndarray:
    """The class that each of the column's values names, or `NO_LABEL`."""
    classes = Classes(typed(plan.classes))
    truths = TRUTHS if classes.values in ((0, 1), (1, 0)) else {}
    places = [classes.find(truths.get(spelling(value), value)) for value in column.values]
    return np.array([*places, NO_LABEL], np.int32)


def matched(plan: Plan, column: Labels) -> Matched:
    """Find each row's class by name alone. Only an empty entry is no label.

    One name may stand for "not X", but only beside X, and never a word for missing. Any other could
    be a misspelt X or a placeholder, which would hide a mistake.
    """
    classes, places = Classes(typed(plan.classes)), _places(plan, column)
    present = [code for code in np.unique(column.codes) if code >= 0]
    unknown = [code for code in present if places[code] < 0 and spelling(column.values[code])]
    others = {spelling(column.values[code]) for code in unknown}
    has_room = _is_open(plan) and set(places[present]) - {NO_LABEL} == {1}
    if column.is_one_hot or len(others) > has_room or others & USUAL_MISSING:
        room = (
            f" One other name may stand for the first, beside {plan.classes[1]!r} and unless it is a "
            f"word for missing. Otherwise write {plan.classes[0]!r}."
        )
        raise LabelError(
            f"{column.name} holds {quoted([column.values[code] for code in unknown or present])}, "
            f"and the classes are {quoted(classes.values)}.{room if _is_open(plan) else ''} Give one "
            "class a row, under these names, and leave a row without one empty. `classes=` "
            "(--class) lists all classes beforehand."
        )
    places[unknown] = 0
    merged = classes.merged(column.take(column.codes >= 0))
    return Matched(places[column.codes], min(others, default=None), merged)


def _answers(values: Any, name: str, rows: int) -> Labels:
    column = Labels.of(values, f"`{name}`, which takes answers and no scores,")
    check_length(name, len(column), rows)
    return column


def _old_answers(plan: Plan, values: Any, rows: int) -> np.ndarray:
    positions = matched(plan, _answers(values, "against", rows)).positions
    if positions.min() < 0:
        raise ValueError(f"`against` has no answer in row {np.argmin(positions)} (from 0).")
    return positions


def _verdicts(plan: Plan, values: Any, answers: np.ndarray) -> np.ndarray:
    """Where the judge names no class, it agrees with the model. No reading can make a bound false."""
    column = _answers(values, "judge", len(answers))
    places = _places(plan, column)
    unknown = column.codes[(places[column.codes] < 0) & (column.codes >= 0)]
    if _is_open(plan) and len(unknown) and not (places[column.codes] == 0).any():
        other = spelling(column.values[np.bincount(unknown).argmax()])
        if other and other not in USUAL_MISSING:
            places[:-1][[spelling(value) == other for value in column.values]] = 0
    found = places[column.codes]
    if column.is_one_hot or np.mean(found < 0) > 0.5:
        raise LabelError(
            f"{column.name} names none of the classes {quoted(plan.classes)} in most rows."
        )
    return np.where(found < 0, answers, found).astype(np.int32)


def ids_of(values: Any, rows: int) -> pa.Array:
    """The ids as `joining.ids_of` spells them, without a Python object for each."""
    cells = values
    if not isinstance(values, Cells):
        table = containers.as_table(values, "`ids`")
        if table.shape[1] != 1:
            raise ValueError("`ids` must be one column.")
        cells = Cells.of("ids", pd.RangeIndex(len(table)), table.iloc[:, 0])
    check_length("ids", len(cells.codes), rows)
    if cells.codes.min() < 0 or cells.holds(".").any():
        return pa.array(joining.ids_of(cells), pa.large_string())
    ids = cells.texts.take(cells.codes)
    if pc.count_distinct(ids).as_py() < rows:
        joining.ids_of(cells)  # raises, and names the id
    return ids


def _text_hash(texts: pa.Array) -> str:
    lengths = pc.binary_length(texts).to_numpy()
    return array_hash(lengths, np.frombuffer(texts.buffers()[2], np.uint8)[: lengths.sum()])
