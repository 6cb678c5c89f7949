"""Models in the style of scikit-learn, which name their classes and often their columns."""

import contextlib
import dataclasses
import re
from typing import Any

import numpy as np

from keras_gibbs_core.predictors.outputs import Outputs, answers_of, numbers
from keras_gibbs_core.predictors.predictor import Predictor, name_of, own_classes, owner_of, spare
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples import containers
from keras_gibbs_core.tables.rules import column_places

# scikit-learn's name for them, then LightGBM's, XGBoost's and CatBoost's.
_COLUMN_NAMES = (
    "feature_names_in_",
    "feature_name_",
    "feature_name",
    "feature_names",
    "feature_names_",
)
_ROWS_COMPARED = 2000
_FEW_ROWS = 5


class Estimator(Predictor):
    """An object that lists its classes or its columns, or a method of one."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.columns = _fitted_columns(owner_of(model))

    @staticmethod
    def takes(model: Any) -> bool:
        return hasattr(owner_of(model), "predict")

    def call(self, x: Any, from_logits: bool | None, expects_scores: bool) -> Outputs:
        model = self.model
        classes = own_classes(model)
        if classes is None:
            return super().call(x, from_logits, expects_scores)
        if from_logits:
            if not hasattr(model, "predict_proba"):
                raise ValueError(
                    "The model has no `predict_proba`, so its answers are counted. Leave "
                    "`from_logits` out, or pass a function that returns its scores."
                )
            raw, given = numbers(model.predict_proba(spare(x))), model.predict(x)
            # With a loss of the user's own, LightGBM's `predict` gives the raw scores too.
            is_raw = np.shape(given) == raw.shape and np.allclose(given, raw, equal_nan=True)
            if raw.shape[1:] == (2,) and np.allclose(raw[:, 0], 1 - raw[:, 1]):
                raw = raw[:, 1]  # XGBoost pairs a logit z with 1 − z
            answers = None if is_raw else answers_of(given)
            return dataclasses.replace(
                Outputs.of(raw, True, True), answers=answers, classes=classes
            )
        scores = numbers(model.predict_proba(spare(x))) if hasattr(model, "predict_proba") else None
        return Outputs(answers_of(model.predict(x)), scores, False, classes)

    def outputs(self, x: Any, rows: int, from_logits: bool | None, expects_scores: bool) -> Outputs:
        found = super().outputs(x, rows, from_logits, expects_scores)
        is_matrix = found.scores is not None and found.scores.ndim == 2
        if is_matrix and found.classes and name_of(self.model) == "decision_function":
            some = np.arange(0, rows, 1 + rows // _ROWS_COMPARED)
            own = type(self)(owner_of(self.model)).call(containers.take(x, some, rows), None, False)
            _refuse_other_order(found.take(some), own.answer_values())
        return found

    def refuse_moved_columns(self, x: Any, rows: int) -> None:
        """LightGBM knows its columns' names, and yet takes a frame's by position."""
        if self.columns is None or not (names := containers.column_names(x)):
            return
        if names == self.columns:
            return
        given = containers.take(x, np.arange(0, rows, 1 + rows // _ROWS_COMPARED), rows)
        by_name = containers.select(given, self.columns)
        counted = self._replies(by_name)
        # The user may drop the other columns before a call, or leave that to the model.
        used = [names[at] for at in sorted(column_places(names, self.columns))]
        tried = [containers.select(given, used)]
        is_lightgbm = type(owner_of(self.model)).__module__.startswith("lightgbm")
        if len(used) < len(names) and not is_lightgbm:  # which prints "Fatal" for other columns
            tried.append(given)
        for passed in tried:
            for name, own in self._replies(passed).items():
                if name in counted and not _is_same(own, counted[name]):
                    raise ValueError(
                        f"The model was fitted on the columns {quoted(self.columns)}, and `x` has them "
                        "in another order or among others, so that it gives other outputs. Pass only "
                        "those, in the model's order, here and wherever you use it."
                    )

    def _replies(self, x: Any) -> dict[str, Any]:
        """The outputs of each call that takes `x`. Whatever one raises, its user will notice too."""
        replies = {}
        for name in ("predict", "predict_proba", "__call__"):
            with contextlib.suppress(Exception):
                replies[name] = np.asarray(getattr(self.model, name)(spare(x)))
        return replies


def _is_same(first: np.ndarray, second: np.ndarray) -> bool:
    if first.shape == second.shape and first.dtype.kind == second.dtype.kind == "f":
        return np.allclose(first, second, equal_nan=True)
    return np.array_equal(first, second)


def _refuse_other_order(outputs: Outputs, answers: np.ndarray) -> None:
    """Raise unless a class's column is the highest in most rows that get that answer."""
    assert outputs.scores is not None
    highest = outputs.scores.argmax(axis=1)
    for at, name in enumerate(outputs.classes or ()):
        agrees = highest[answers == name] == at
        if len(agrees) >= _FEW_ROWS and agrees.mean() < 0.5:
            raise ValueError(
                f"Where the estimator answers {name!r}, `decision_function` mostly scores another "
                "column highest, so its columns do not stand for the classes. Pass the estimator."
            )


def _fitted_columns(model: Any) -> tuple[str, ...] | None:
    named_steps = getattr(model, "named_steps", {})
    steps = [step for step in named_steps.values() if hasattr(step, "fit")]
    if steps:  # the first step of a pipeline that does anything
        return _fitted_columns(steps[0])
    for attribute in _COLUMN_NAMES:
        found = getattr(model, attribute, None)
        found = found() if callable(found) else found
        if found is not None and len(found):
            names = tuple(map(str, found))
            # A library makes up such names for the columns of an array.
            are_made_up = all(
                re.fullmatch(f"(Column_)?{at}", name) for at, name in enumerate(names)
            )
            return None if are_made_up and not _knows_frames(attribute, names) else names
    return None


def _knows_frames(attribute: str, names: tuple[str, ...]) -> bool:
    """Only LightGBM sets scikit-learn's attribute for an array, and it says `Column_0` there."""
    return attribute == _COLUMN_NAMES[0] and names[0] != "Column_0"
