"""What is known of every row of a pool before any has a label."""

import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.predictors.predictions import Predictions
from keras_gibbs_core.predictors.recorded import Kind
from keras_gibbs_core.predictors.rules import Threshold
from keras_gibbs_core.predictors.scores import Scores
from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.provenance.audit import names
from keras_gibbs_core.provenance.audit.ids import Ids
from keras_gibbs_core.records import Size, Strict, array_hash
from keras_gibbs_core.samples import indexes
from keras_gibbs_core.samples.labels import Labels
from keras_gibbs_core.samples.subgroups import Subgroups

# The answer of a row whose scores are tied, or so rounded that the model may have said either.
UNSURE = -3


@dataclasses.dataclass(frozen=True)
class Columns:
    """A pool as a user passed it.

    A command knows the `kind` of the predictions, the words that it read as `missing_labels`, and
    the `others` among the file's columns.
    """

    predictions: Any
    against: Any = None
    judge: Any = None
    by: Any = None
    ids: Any = None
    sampled_by: Any = None
    kind: Kind | None = None
    missing_labels: tuple[str, ...] = ()
    others: pd.DataFrame | None = None

    def answers_in(self, name: str) -> Labels | None:
        """Read `against` or `judge`."""
        if (values := getattr(self, name)) is None:
            return None
        return Labels.of(values, f"`{name}`, which takes answers and no scores,")


class PoolHashes(Strict, frozen=True, kw_only=True):
    """One hash of each column of a pool, in the order of its rows.

    Attributes:
        shown: those of the columns that labellers are shown, by name.
    """

    rows: Size
    predictions: str
    against: str | None = None
    judge: str | None = None
    by: str | None = None
    ids: str | None = None
    shown: dict[str, str] | None = None

    def check(self, found: "PoolHashes") -> None:
        """Raise unless `found` is this pool. Its ids and its shown columns may be left out."""
        if self.rows != found.rows:
            raise ValueError(
                f"The pool has changed: it had {self.rows:,} rows, and has {found.rows:,}."
            )
        for name in ("against", "judge", "by"):
            if getattr(self, name) and not getattr(found, name):
                raise ValueError(f"The pool was planned with `{name}`. Pass that too.")
        for name, own in found._by_name().items():
            if own not in (None, self._by_name().get(name)):
                raise ValueError(
                    f"The pool has changed: {name} is not what was planned, or is in another order."
                )

    def _by_name(self) -> dict[str, str | None]:
        roles = ("predictions", "against", "judge", "by", "ids")
        shown = {f"the column {name!r}": own for name, own in (self.shown or {}).items()}
        return {f"`{name}`": getattr(self, name) for name in roles} | shown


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
    ids: Ids | None

    @classmethod
    def of(cls, given: Columns, plan: Plan, model: Shipped) -> "Pool":
        indexes.refuse_misaligned(**vars(given))
        predictions = model.predictions(model.call(given.predictions))
        answers = _answers(predictions, plan)
        old, judge = given.answers_in("against"), given.answers_in("judge")
        ids = None if given.ids is None else Ids.of(given.ids)
        by = None if given.by is None else Subgroups.of(given.by)
        columns = [("against", old), ("judge", judge), ("ids", ids)]
        for name, column in [*columns, *(("by", each) for each in (by.columns if by else ()))]:
            if column is not None:
                check_length(name, len(column), len(answers))
        return cls(
            plan,
            answers,
            predictions.scores,
            None if old is None else _old_answers(plan, old),
            None if judge is None else names.verdicts(plan, judge, answers),
            (np.arange(len(answers)), *(by.rows_of(plan.by) if by else ())),
            ids,
        )

    def __len__(self) -> int:
        return len(self.answers)

    @functools.cached_property
    def hashes(self) -> PoolHashes:
        """Scores count in float32, so that they keep their hash in a file."""
        scores = [] if self.scores is None else [self.scores.values.astype(np.float32)]
        subgroups = [rows.astype(np.int64) for rows in self.scopes[1:]]
        return PoolHashes(
            rows=len(self),
            predictions=array_hash(self.answers, *scores),
            against=None if self.old is None else array_hash(self.old),
            judge=None if self.judge is None else array_hash(self.judge),
            by=array_hash(*subgroups) if subgroups else None,
            ids=self.ids.hash() if self.ids else None,
            shown=self.ids.shown_hashes() if self.ids and self.ids.shown else None,
        )


def check_length(name: str, length: int, rows: int) -> None:
    if length != rows:
        raise ValueError(f"`{name}` has {length:,} rows, and the predictions have {rows:,}.")


def _answers(predictions: Predictions, plan: Plan) -> np.ndarray:
    if len(broken := predictions.not_finite()):
        raise ValueError(
            f"The scores of row {broken[0]} (from 0) are NaN or infinite. Give every row a "
            "score: leaving such rows out would hide them."
        )
    if isinstance(plan.rule, Threshold):
        ends = Outcomes(np.zeros(0), predictions, 2, plan.rule, plan.positive_position).possible
        return np.where(ends[0] == ends[-1], ends[0], UNSURE).astype(np.int32)
    return np.where(predictions.is_unsure, UNSURE, predictions.answers).astype(np.int32)


def _old_answers(plan: Plan, column: Labels) -> np.ndarray:
    positions = names.matched(plan, column).positions
    if positions.min() < 0:
        raise ValueError(f"`against` has no answer in row {np.argmin(positions)} (from 0).")
    return positions
