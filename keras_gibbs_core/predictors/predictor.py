"""Asking a model for its outputs through its own public call."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.predictors.outputs import Outputs, answers_of, with_row_axis
from keras_gibbs_core.samples import containers, hashing, matrices
from keras_gibbs_core.samples.labels import Labels, plain
from keras_gibbs_core.samples.premises.unseen import Asked, History

# A model gets a sixteenth of the rows at a time, within these sizes in bytes.
_PARTS = 16
_SMALLEST_PART, _LARGEST_PART = 1 << 22, 1 << 26
# The scores of these methods are in the order of their estimator's classes.
_USUAL_METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


def owner_of(model: Any) -> Any:
    """The object whose method `model` is, also with some options fixed. Any other is its own."""
    return getattr(_function_of(model), "__self__", model)


def name_of(model: Any) -> str:
    return getattr(_function_of(model), "__name__", "predict")


def spare(x: Any) -> Any:
    """A copy for the first of two calls, since a step such as a scaler may work in place."""
    return x if matrices.is_matrix(x) else copy.deepcopy(x)


def parts_of(x: Any, rows: int) -> list[np.ndarray]:
    """The positions of the rows that a model is given at a time."""
    size = sum(getattr(part, "nbytes", 0) for part in containers.inputs_of(x, rows))
    at_once = min(max(size // _PARTS, _SMALLEST_PART), _LARGEST_PART)
    return np.array_split(np.arange(rows), min(rows, 1 + size // at_once))


def _function_of(model: Any) -> Any:
    return model.func if isinstance(model, functools.partial) else model


def own_classes(model: Any) -> tuple[Any, ...] | None:
    """An estimator's list of its classes. That of CatBoost's regressor is empty."""
    listed = getattr(model, "classes_", None)
    return None if listed is None else tuple(map(plain, listed)) or None


def _answers_in(given: Any) -> Labels | None:
    """A model's answers, which may be one-hot. None if it gave scores."""
    own = Outputs.of(given, None, expects_scores=False)
    if own.scores is not None and np.isin(own.scores, (0, 1)).all():
        return answers_of(given)
    return own.answers


class Predictor:
    """A function, or an object with `predict`. Each other kind of model has a subclass.

    Attributes:
        encoding: a table model's, which names its columns and classes.
        columns: the names of the columns that the model was fitted on, if it knows them.
        input_names: the names of its inputs, in the order in which it takes a list of them.
        has_modes: whether it is put into evaluation mode for each call, as a PyTorch module is.
        inner: the models that it asks, which may remember rows.
        listening: a context whose list gets the rows that reach any such model, if a framework can tell.
    """

    encoding: TableEncoding | None = None
    columns: tuple[str, ...] | None = None
    input_names: tuple[str, ...] = ()
    has_modes = False
    inner: tuple["Predictor", ...] = ()
    listening: Callable[[], contextlib.AbstractContextManager[list[Asked]]] | None = None

    def __init__(self, model: Any) -> None:
        self.model = model

    @staticmethod
    def takes(model: Any) -> bool:
        return callable(model) or hasattr(model, "predict")

    @property
    def may_score_positive(self) -> bool:
        """Whether a single score may be that of `positive`. A model's is that of its class 1."""
        return not hasattr(self.model, "predict")

    def call(self, x: Any, from_logits: bool | None, expects_scores: bool) -> Outputs:
        """The model's own call on `x`, which it may change."""
        model = self.model
        may_add_scores = (expects_scores or from_logits) and hasattr(model, "predict_proba")
        rows = containers.count_rows(x)
        given = getattr(model, "predict", model)(spare(x) if may_add_scores else x)
        given = with_row_axis(given, rows)
        # Its answers may not be its highest scores, as with a threshold of its own.
        if may_add_scores and (answers := _answers_in(given)):
            scored = Outputs.of(model.predict_proba(x), from_logits, expects_scores=True)
            outputs = dataclasses.replace(scored, answers=answers)
        else:
            outputs = Outputs.of(given, from_logits, expects_scores)
        if name_of(model) in _USUAL_METHODS:
            return dataclasses.replace(outputs, classes=own_classes(owner_of(model)))
        return outputs

    def outputs(self, x: Any, rows: int, from_logits: bool | None, expects_scores: bool) -> Outputs:
        """The outputs for all rows. The model gets copies, a part at a time, so `x` stays as it is."""
        found = Outputs.joined(
            [
                self.call(containers.take(x, part, rows), from_logits, expects_scores).copied()
                for part in parts_of(x, rows)
            ]
        )
        if len(found) != rows:
            raise ValueError(
                f"Expected an answer or scores for each of {rows:,} rows. The model is asked a part "
                f"at a time, and gave {len(found):,} in all. For answers that you have already, use "
                "`certify_predictions`."
            )
        return found

    def refuse_moved_columns(self, x: Any, rows: int) -> None:
        """Raise if the user's own call on `x` would give other answers than those that are counted."""

    def in_ones(self, from_logits: bool | None) -> Callable[[Any], Outputs] | None:
        """As `call`, with each row in a batch of its own, if the model can be told to do that."""
        return None

    @contextlib.contextmanager
    def counting(self) -> Iterator[None]:
        """A context for the calls whose outputs enter a guarantee, in which no cache is used."""
        yield

    def history(self) -> History:
        return History.of_all([each.history() for each in self.inner])

    def guard_hashes(self, x: Any, rows: int) -> np.ndarray:
        """The hashes by which `history` would know these rows."""
        inputs = x if self.encoding is None else self.encoding.to_matrix(x)
        return hashing.row_hashes(hashing.blocks_of(inputs, rows), rows)

    def weights_hashes(self) -> tuple[str, ...]:
        """The hash of the model's weights, and then any others that stand for the same weights."""
        return ()

    def check_unchanged(self, weights_sha256: str | None) -> None:
        """Raise VerificationError if the model's own parts show that it is not the certified one."""
