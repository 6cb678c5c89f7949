"""A model with all that decides its answers."""

import dataclasses
import re
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.errors import LabelError
from keras_gibbs_core.predictors.classes import (
    find_classes,
    predictions_of,
    refuse_inverted,
    refuse_numbers_like_names,
    refuse_unnamed_gap,
)
from keras_gibbs_core.predictors.outputs import Outputs
from keras_gibbs_core.predictors.predictions import ABSTAINS, Predictions
from keras_gibbs_core.predictors.predictor import Predictor
from keras_gibbs_core.predictors.recorded import Recorded
from keras_gibbs_core.predictors.rules import Abstain, CutOff, Largest, Rule, ShortList
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.labels import Labels
from keras_gibbs_core.samples.pixels import Scale, refuse_other_scale

_MANY = 30
_NEARLY_ALL = 0.8


@dataclasses.dataclass(frozen=True)
class Shipped:
    """A predictor, what it is given, and how its outputs are read.

    Attributes:
        classes: None until they are known.
        columns: those of a frame that it takes, in order.
        positive: the class that a threshold or a recorded score is about.
        needs_scores: whether whole numbers are scores, and not answers.
        pixels: the scale of the images that it was certified on.
        has_one_score: whether it gave one score a row then.
    """

    predictor: Predictor
    classes: Classes | None = None
    columns: tuple[str, ...] | None = None
    from_logits: bool | None = None
    rule: Rule = dataclasses.field(default_factory=Largest)
    positive: Any = None
    needs_scores: bool = False
    pixels: Scale | None = None
    has_one_score: bool = False

    @property
    def is_recorded(self) -> bool:
        return isinstance(self.predictor, Recorded)

    @property
    def expects_scores(self) -> bool:
        return self.needs_scores or isinstance(self.rule, CutOff)

    @property
    def known_columns(self) -> tuple[str, ...] | None:
        return self.predictor.columns or self.columns

    @property
    def may_go_by_position(self) -> bool:
        """Whether it is given a frame's columns in whatever order they come."""
        return not (self.is_recorded or self.known_columns or self.predictor.encoding)

    def select(self, x: Any) -> Any:
        """What the model is given of `x`."""
        refuse_other_scale(self.pixels, x)
        if self.may_go_by_position:
            _refuse_moved_columns(containers.column_names(x) or ())
        return containers.select(x, self.known_columns)

    def call(self, selected: Any) -> Outputs:
        return self.predictor.call(selected, self.from_logits, self.expects_scores).copied()

    def outputs(self, x: Any, rows: int) -> Outputs:
        selected = x if self.is_recorded else self.select(x)
        return self.predictor.outputs(selected, rows, self.from_logits, self.expects_scores)

    def with_classes(self, outputs: Outputs, labels: Labels) -> "Shipped":
        """The model with its classes: a table model's own, the user's, or those that it shows."""
        self._refuse_probabilities_as_logits(outputs)
        refuse_numbers_like_names(outputs, labels)
        classes = self.classes
        if encoding := self.predictor.encoding:
            own = Classes.named(encoding.class_names)
            if classes and [classes.find(value) for value in own.values] != list(range(len(own))):
                raise LabelError(
                    f"The model's classes are {quoted(own.values)}, and not {quoted(classes.values)}."
                )
            classes = dataclasses.replace(classes or own, takes_numbers=True)
        if classes is None:
            may_score = self.predictor.may_score_positive
            classes = find_classes(outputs, labels, self.positive, may_score_positive=may_score)
        elif outputs.has_one_score and not (self.has_one_score or outputs.classes):
            self._refuse_unclear_score(classes)
        if self.predictor.may_score_positive:  # a network's units are its classes' numbers
            refuse_unnamed_gap(outputs, classes)
        found = dataclasses.replace(self, classes=classes, has_one_score=outputs.has_one_score)
        found._refuse_answers_as_scores(outputs)
        is_unnamed = self.classes is None and self.predictor.may_score_positive
        if is_unnamed and outputs.has_one_score and not outputs.classes:
            assert outputs.scores is not None
            refuse_inverted(outputs.scores, labels, classes, found._scored)
        return found

    def _refuse_probabilities_as_logits(self, outputs: Outputs) -> None:
        """They would be counted at another cut-off than the model ships with."""
        scores = outputs.scores
        if scores is None or not (outputs.are_logits and scores.min() >= 0 and scores.max() <= 1):
            return
        # A weak network's logits may lie between 0 and 1 too, but neither fill that nor add up to 1.
        adds_up = scores.ndim == 2 and np.allclose(scores.sum(axis=1), 1, atol=0.01)
        fills = scores.ndim == 1 and len(scores) >= _MANY and np.ptp(scores) > _NEARLY_ALL
        if outputs.classes or adds_up or fills:
            raise ValueError("The model gives probabilities, so leave `from_logits` out.")

    def _refuse_unclear_score(self, classes: Classes) -> None:
        """A function's score is that of `positive`, and also that of the second listed class."""
        is_function = self.predictor.may_score_positive and not self.is_recorded
        if not is_function or self.positive is None or not classes.lacks([0, 1]):
            return
        if len(classes) == 2 and classes.position(self.positive, "positive") == 0:
            raise LabelError(
                f"The function's one score may be that of the positive class {classes.values[0]!r}, "
                f"or of the second class {classes.values[1]!r}. If it is the positive one's, list that "
                "second in `classes=`. Otherwise return a score for each class."
            )

    def _refuse_answers_as_scores(self, outputs: Outputs) -> None:
        """Raise if reading a column of class numbers as scores would give other answers."""
        assert self.classes is not None
        if outputs.scores is None or outputs.answers is not None or outputs.width > 2:
            return
        first = outputs.scores[:1000]
        if first.ndim == 2:
            columns = first.T
            holds_answers = any(set(column) == {0, 1} for column in columns)
            if holds_answers and np.abs(first - first.round()).max() > 0.01:
                raise ValueError(
                    "One of the model's two columns holds only 0 and 1, so they look like an answer "
                    "and its confidence. Give only the answers, or a score for each class."
                )
        elif set(first) <= {0, 1} and not self.classes.lacks([0, 1]):
            if self.is_recorded and _holds_floats(self.predictor.model):  # those may be scores
                return
            scores = self.predictions(outputs).scores
            assert scores is not None
            if scores.positions != (self.classes.find(1),) and set(outputs.scores) <= {0, 1}:
                raise LabelError(
                    "The model gives only 0 and 1. They would be read as probabilities of the class "
                    "0, which turns answers round. Give its probabilities, or leave out the rates "
                    "and cut-offs that need them."
                )

    @property
    def positive_position(self) -> int | None:
        assert self.classes is not None
        return None if self.positive is None else self.classes.position(self.positive, "positive")

    @property
    def _scored(self) -> int:
        """The position of the class that a single score is about."""
        is_of_positive = self.is_recorded and self.positive is not None
        return (self.positive_position if is_of_positive else 1) or 0

    def predictions(self, outputs: Outputs) -> Predictions:
        assert self.classes is not None
        scored = self._scored
        if self.is_recorded and outputs.has_one_score:
            _refuse_other_header(self.predictor.model, self.classes, scored)
        return predictions_of(outputs, self.classes, scored=scored, is_saved=self.is_recorded)

    def answer_table(self, x: Any) -> pd.DataFrame:
        """The answers for new rows, by the rule that was counted."""
        outputs = self.outputs(x, containers.count_rows(x))
        outputs = outputs.as_scores() if self.has_one_score else outputs
        if self.classes is None:  # a certificate may know them only by number
            count = 2 if outputs.scores is None else outputs.width
            return dataclasses.replace(self, classes=Classes.numbered(count)).answer_table(x)
        index = x.index if isinstance(x, pd.DataFrame | pd.Series) else None
        if outputs.scores is None and not self._renames(outputs):
            return pd.DataFrame(
                {"answer": pd.Series(outputs.answer_values(), index).infer_objects()}
            )
        predictions = self.predictions(outputs)
        scores = predictions.scores
        p = scores.probabilities(slice(None)) if scores and scores.give_probabilities else None
        own = {str(value): value for value in outputs.classes or ()}
        are_own = all(str(value) in own for value in self.classes.values)
        values = pd.Series([own[str(each)] if are_own else each for each in self.classes.values])
        columns = _answer_columns(self.rule, predictions, p, self.positive_position, values)
        if p is not None:
            columns |= {
                f"probability_{name}": p[:, at] for at, name in enumerate(self.classes.names)
            }
        return pd.DataFrame(columns, index=index)

    def _renames(self, outputs: Outputs) -> bool:
        """Whether the answers are class numbers that stand for names."""
        assert self.classes is not None
        assert outputs.answers is not None
        present = outputs.classes or outputs.answers.present
        are_numbers = all(isinstance(value, int) for value in present)
        are_names = bool(self.classes.lacks(range(2)) or outputs.classes)
        return are_numbers and are_names and bool(self.classes.lacks(present))


def _holds_floats(values: Any) -> bool:
    return np.asarray(containers.as_plain(values)).dtype.kind == "f"


def _refuse_moved_columns(names: tuple[str, ...]) -> None:
    """Columns that are only numbered were in the order of their numbers once."""
    if all(name.isdecimal() for name in names) and list(names) != sorted(names, key=int):
        raise ValueError(
            f"The columns are numbered {quoted(list(map(int, names)))}, and a model that does not "
            "name its own takes them by position. Sort them, or pass `.to_numpy()` if this is its order."
        )


def class_in_header(scores: Any, classes: Classes) -> int:
    """The position of the class that a lone column such as `p_stay` is named for, or −1."""
    (header, *_) = containers.column_names(scores) or [getattr(scores, "name", None)]
    if not isinstance(header, str) or header.isdigit():
        return -1
    return classes.find(re.sub(r"(?i)^(p|prob|proba|probability)_", "", header))


def _refuse_other_header(scores: Any, classes: Classes, scored: int) -> None:
    """A column holds the probability of the class that it is named for, whichever is positive."""
    if (named := class_in_header(scores, classes)) not in (-1, scored):
        raise LabelError(
            f"The column is named for the class {classes.names[named]!r}, and would be read as the "
            f"score of {classes.values[scored]!r}. Pass that class's column, or rename this one."
        )


def _answer_columns(
    rule: Rule, predictions: Predictions, p: Any, positive: int | None, values: pd.Series
) -> dict[str, Any]:
    answers = predictions.answers
    if isinstance(rule, CutOff):
        predictions.needed_scores("A cut-off")
        passes = rule.passes(rule.value(p, positive, np))
        answers = rule.answers(answers, passes, positive, np).astype(answers.dtype)
    has_none = answers == ABSTAINS
    if predictions.given is None:
        has_none[predictions.not_finite()] = True
    if isinstance(rule, Abstain) or has_none.any():
        values = values.convert_dtypes()  # whole numbers stay whole beside a missing answer
    columns = {"answer": values.take(answers).mask(has_none).array}
    if isinstance(rule, ShortList):
        names = values.to_numpy(object)
        rows = zip(np.argsort(-p, axis=1, kind="stable"), rule.listed(answers, p, np), strict=True)
        columns["answers"] = [names[order[is_listed[order]]].tolist() for order, is_listed in rows]
    return columns
