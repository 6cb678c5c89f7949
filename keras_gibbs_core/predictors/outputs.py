"""What a model returned for some rows, before any of it is matched to a class."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.labels import Labels, plain

# On another machine or batch size, a float32 logit may move by this share of the largest, or of 1.
TIE = 1e-4
# The same for the types of half precision.
_TIES = {"float16": 5e-3, "bfloat16": 4e-2}
_ANSWERS = "The column of answers"
# So many scores look like confidences if they reach from below one level to above the other.
_MANY = 30
_UNSURE, _SURE = 0.6, 0.7
_DOUBT = 0.1


def tolerance_of(dtype: Any) -> float:
    return _TIES.get(str(dtype).removeprefix("torch."), TIE)


@dataclasses.dataclass(frozen=True)
class Outputs:
    """Answers in the model's own terms, scores, or both.

    Attributes:
        scores: of shape (n, classes), or (n,) for one of two classes.
        are_logits: False for probabilities, and None where nobody has said.
        classes: the model's own list of what the scores' columns and the answers stand for.
        headers: the columns of a frame of scores, which may name the classes.
        tolerance: how far another machine may round the scores otherwise.
    """

    answers: Labels | None = None
    scores: np.ndarray | None = None
    are_logits: bool | None = None
    classes: tuple[Any, ...] | None = None
    headers: tuple[Any, ...] | None = None
    tolerance: float = TIE

    @classmethod
    def of(cls, values: Any, from_logits: bool | None, expects_scores: bool) -> "Outputs":
        """Tell answers from scores. A column of whole numbers is answers, unless scores are expected."""
        if isinstance(values, Mapping) and ("logits" in values or len(values) == 1):
            _refuse_answers_beside_logits(values)
            if "logits" in values and from_logits is None:
                _refuse_one_column(values["logits"])
                from_logits = True
            values = values["logits"] if "logits" in values else next(iter(values.values()))
        if isinstance(values, list) and values and _is_labelled_score(values[0]):
            return _of_labelled_scores(values)
        # The probes read dozens of lone rows, and a frame for each would be most of their time.
        if _is_vector_of_integers(values) and not (expects_scores or from_logits):
            return cls(Labels.of_values(values, _ANSWERS))
        tolerance = tolerance_of(getattr(values, "dtype", None))
        table = containers.as_table(values, "the model's outputs")
        if table.shape[1] > 1:
            headers = tuple(map(plain, table.columns)) if containers.has_headers(table) else None
            return cls(None, numbers(table), from_logits, None, headers, tolerance)
        column = table.iloc[:, 0]
        if column.dtype == object:
            column = column.infer_objects()
        is_numeric = column.dtype.kind in "biuf"
        if is_numeric and (expects_scores or from_logits or not _are_whole(column)):
            return cls(None, numbers(column), from_logits, tolerance=tolerance)
        return cls(answers_of(column))

    def __len__(self) -> int:
        return len(self.answers or ()) if self.scores is None else len(self.scores)

    @property
    def width(self) -> int:
        """How many classes the scores are about."""
        assert self.scores is not None
        return 2 if self.scores.ndim == 1 else self.scores.shape[1]

    @property
    def has_one_score(self) -> bool:
        """Whether a single score a row decides the answer."""
        return self.answers is None and self.scores is not None and self.scores.ndim == 1

    def as_scores(self) -> "Outputs":
        """For a model known to give one score a row, which in a few rows may all be whole."""
        if self.scores is not None or self.answers is None:
            return self
        if not all(isinstance(value, int) for value in self.answers.values):
            return self
        return dataclasses.replace(self, answers=None, scores=numbers(self.answer_values()))

    def copied(self) -> "Outputs":
        """A model may write its next outputs into the same array, as one with a CUDA graph does."""
        return self if self.scores is None else dataclasses.replace(self, scores=self.scores.copy())

    def take(self, rows: np.ndarray) -> "Outputs":
        scores = None if self.scores is None else self.scores[rows]
        return dataclasses.replace(
            self, answers=self.answers and self.answers.take(rows), scores=scores
        )

    def answer_values(self) -> np.ndarray:
        assert self.answers is not None
        return np.array(self.answers.values, object)[self.answers.codes]

    @classmethod
    def joined(cls, parts: Sequence["Outputs"]) -> "Outputs":
        if len(parts) == 1:
            return parts[0]
        first = next((part for part in parts if part.has_one_score), parts[0])
        if first.has_one_score:
            parts = [part.as_scores() for part in parts]
        if len({(part.answers is None, part.scores is None) for part in parts}) > 1:
            raise ValueError("The model gave answers for some batches and scores for others.")
        answers = first.answers and answers_of(np.concatenate([p.answer_values() for p in parts]))
        scores = None if first.scores is None else np.concatenate([part.scores for part in parts])
        return dataclasses.replace(first, answers=answers, scores=scores)


def refuse_confidence(parts: Sequence[Outputs]) -> None:
    """The probability of whichever class was answered comes close to one half, but never below."""
    lone = (part.scores for part in parts if part.has_one_score and not part.are_logits)
    scores = [each for each in lone if each is not None and len(each)]
    if sum(map(len, scores)) < _MANY:
        return
    if 0.5 <= min(map(np.min, scores)) < _UNSURE < _SURE < max(map(np.max, scores)) <= 1:
        raise ValueError(
            "The scores run from 0.5 to 1, as the confidence in each row's own answer does, and they "
            "would be read as the probability of one class. Give the answers, or a score for each class."
        )


def refuse_confidence_in_both(outputs: Outputs, labels: np.ndarray) -> None:
    """With another threshold a confidence falls below one half, but is still high in both classes."""
    if not outputs.has_one_score or outputs.are_logits or outputs.scores is None:
        return
    scores = np.ravel(outputs.scores)
    if not (scores.min() > _DOUBT and scores.max() <= 1):
        return
    sure = np.bincount(labels[scores > 1 - _DOUBT], minlength=2)
    if sure.min() >= max(_MANY, 2 * _DOUBT * sure.sum()):
        raise ValueError(
            "No score is near 0, and those near 1 are common in both classes, as the confidence in each "
            "row's own answer is. They would be read as the probability of one class. Give the answers, "
            "or a score for each class."
        )


def with_row_axis(values: Any, rows: int) -> Any:
    """`squeeze` takes the axis of the rows away from the outputs for a single row."""
    if rows > 1 or not (hasattr(values, "shape") or np.isscalar(values)):
        return values
    array = np.asarray(containers.as_plain(values))
    return array[None] if array.ndim == 0 or (array.ndim == 1 and len(array) > 1) else values


def answers_of(column: Any) -> Labels:
    return Labels.of(column, _ANSWERS).complete()


def numbers(values: Any) -> np.ndarray:
    """Scores as floats. A matrix keeps its precision, since a copy of it may not fit in memory."""
    try:
        if isinstance(values, pd.Series):
            return values.to_numpy(np.float64, na_value=np.nan)
        array = np.asarray(values)
        return array if array.dtype.kind == "f" and array.ndim > 1 else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The scores must be numbers: {error}.") from None


def _is_vector_of_integers(values: Any) -> bool:
    is_vector = type(values) is np.ndarray and values.ndim == 1 and len(values) > 0
    return is_vector and values.dtype.kind in "biu" and values.dtype.isnative


def _are_whole(column: pd.Series) -> bool:
    if column.dtype.kind != "f":
        return True
    return all((part == np.round(part)).all() for part in (numbers(column[:100]), numbers(column)))


def _refuse_one_column(logits: Any) -> None:
    """transformers also calls the output of a regression head `logits`."""
    if tuple(getattr(logits, "shape", (0, 0))[1:]) in ((), (1,)):
        raise ValueError(
            "The model gives one score a row, and it is unclear where its answer changes. Pass "
            "from_logits=True to cut it at 0, or a function that returns the answers."
        )


def _refuse_answers_beside_logits(values: Mapping[Any, Any]) -> None:
    """They may come from a threshold of the model's own, or be the true labels."""
    for name, part in values.items() if len(values) > 1 else ():
        shape = tuple(getattr(part, "shape", ()))
        is_column = bool(shape) and shape[1:] in ((), (1,))
        cells = np.ravel(containers.as_plain(part)).tolist() if is_column else part
        if name != "logits" and isinstance(cells, list) and all(map(_may_be_class, cells)):
            raise ValueError(
                f"The model gives {name!r} beside its logits, so it is unclear which is its answer. "
                "Pass a function that returns only the one that you use."
            )


def _may_be_class(value: Any) -> bool:
    return np.isscalar(value) and isinstance(plain(value), int | str)


def _is_labelled_score(row: Any) -> bool:
    first = row[0] if isinstance(row, list) and row else row
    return isinstance(first, Mapping) and "label" in first


def _of_labelled_scores(rows: list[Any]) -> Outputs:
    """What a text-classification pipeline returns: the best label of each row, or all with scores."""
    if isinstance(rows[0], Mapping):
        # A model may add its answer to each record, beside the true label.
        if not set(rows[0]) <= {"label", "score"}:
            raise ValueError(
                f"The model gives records with {quoted(list(rows[0]))}, so 'label' may not be its "
                "answer. Pass a function that returns only the answers."
            )
        return Outputs(answers_of([row["label"] for row in rows]))
    scores = [{each["label"]: each["score"] for each in row} for row in rows]
    if list(map(len, scores)) != list(map(len, rows)):
        raise ValueError(
            "The model gives one label several scores in a row. Give each class its own name, or "
            "pass a function that returns only the answers."
        )
    table = pd.DataFrame(scores)
    if table.isna().any(axis=None) or table.shape[1] < 2:  # it was asked for the best few
        return Outputs(answers_of(table.idxmax(axis=1)))
    table = table.sort_index(axis=1)
    return Outputs(scores=numbers(table), are_logits=False, headers=tuple(table.columns))
