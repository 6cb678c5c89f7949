"""Asking a model for its outputs through its own public call."""

import dataclasses
from typing import Any, Literal

import numpy as np
import pandas as pd

from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.files import PathLike
from keras_gibbs_core.samples.labels import plain
from keras_gibbs_core.samples.seen import Sketch

OneScore = Literal["logit", "probability"]


@dataclasses.dataclass(frozen=True)
class Outputs:
    """What a model gave for some rows: answers in its own labels, scores, or both.

    Attributes:
        scores: of shape (n, classes), or (n,) for the second of two classes.
        are_logits: False for probabilities, and None where nobody has said.
        classes: the model's own list of what the scores' columns and the answers stand for.
        headers: the columns of a DataFrame of scores, which may name the classes.
    """

    answers: Any = None
    scores: np.ndarray | None = None
    are_logits: bool | None = None
    classes: tuple[Any, ...] | None = None
    headers: tuple[Any, ...] | None = None

    @classmethod
    def of(cls, values: Any, from_logits: bool | None, expects_scores: bool) -> "Outputs":
        """Tell answers from scores. A column of whole numbers is answers, unless scores are expected."""
        headers = tuple(map(plain, values.columns)) if isinstance(values, pd.DataFrame) else None
        array = values if isinstance(values, pd.Series | pd.Categorical) else np.asarray(values)
        if array.ndim not in (1, 2):
            raise ValueError(
                f"Expected an answer or scores for each row. Received: shape {array.shape}."
            )
        if array.shape[1:] == (1,):
            array = array[:, 0]
        if array.ndim == 1 and array.dtype == object:
            array = pd.Series(array).infer_objects()
        if array.ndim == 1 and array.dtype.kind not in "biuf":
            return cls(answers=array)
        is_whole = array.ndim == 1 and (array.dtype.kind != "f" or _are_whole(array))
        if is_whole and not (expects_scores or from_logits):
            return cls(answers=array)
        return cls(scores=_numbers(array), are_logits=from_logits, headers=headers)

    def __len__(self) -> int:
        return len(self.answers if self.scores is None else self.scores)

    @property
    def one_score(self) -> OneScore | None:
        """The kind of a single score a row, whose cut decides the answer."""
        if self.answers is not None or self.scores is None or self.scores.ndim > 1:
            return None
        return "logit" if self.are_logits else "probability"

    @property
    def are_numbered(self) -> bool:
        """Whether the classes are known only by their positions, or by numbers that may be positions."""
        if self.classes is not None:
            return self.classes == tuple(range(len(self.classes)))
        return self.answers is None or np.asarray(self.answers[:1]).dtype.kind in "iuf"

    @classmethod
    def joined(cls, parts: list["Outputs"]) -> "Outputs":
        if len(parts) == 1:
            return parts[0]
        if len({(part.answers is None, part.scores is None) for part in parts}) > 1:
            raise ValueError("The model gave answers for some batches and scores for others.")
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("answers", "scores")
            if getattr(parts[0], name) is not None
        }
        return dataclasses.replace(parts[0], **arrays)


def _are_whole(values: Any) -> bool:
    values = _numbers(values)
    return all((part == np.round(part)).all() for part in (values[:100], values))


def _numbers(values: Any) -> np.ndarray:
    try:
        if isinstance(values, pd.Series):
            return values.to_numpy(np.float64, na_value=np.nan)
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The scores must be numbers: {error}.") from None


class Runner:
    """A model that needs no framework: an object with `predict`, or a function.

    `keras_gibbs` has a subclass for Keras models.
    """

    # A table model's encoding, which names its columns and classes.
    encoding: TableEncoding | None = None

    def __init__(self, model: Any) -> None:
        if not (callable(model) or hasattr(model, "predict")):
            raise TypeError(
                "Expected a Keras model, a function or an object with `predict`. Received: "
                f"{type(model).__name__}. For answers that you have already, use `certify_predictions`."
            )
        self.model = model

    def run(self, x: Any, from_logits: bool | None, expects_scores: bool) -> Outputs:
        """The outputs of the model's own call on `x`, untouched."""
        model = self.model
        if hasattr(model, "classes_") and hasattr(model, "predict"):
            classes = tuple(map(plain, model.classes_))
            scores = _numbers(model.predict_proba(x)) if hasattr(model, "predict_proba") else None
            return Outputs(model.predict(x), scores, False, classes)
        if expects_scores and hasattr(model, "predict_proba"):
            return Outputs.of(model.predict_proba(x), from_logits, expects_scores)
        outputs = Outputs.of(getattr(model, "predict", model)(x), from_logits, expects_scores)
        # A method such as `estimator.predict_proba` has the classes of its estimator.
        owned = getattr(getattr(model, "__self__", None), "classes_", None)
        if owned is None:
            return outputs
        return dataclasses.replace(outputs, classes=tuple(map(plain, owned)))

    def run_afresh(self, x: Any, from_logits: bool | None, expects_scores: bool) -> Outputs:
        """As `run`, for a count that enters a guarantee. Nothing cached may take part."""
        return self.run(x, from_logits, expects_scores)

    def inputs(self, x: Any) -> Any:
        """`x` in the form that is hashed."""
        if hasattr(x, "num_row") and hasattr(x, "get_data"):  # XGBoost's DMatrix
            return x.get_data()
        return x if self.encoding is None else self.encoding.to_matrix(x)

    def weights_sha256(self) -> str | None:
        return None

    def seen(self) -> list[tuple[Sketch, str]]:
        """Sketches of rows that the model is known to depend on, each with how it used them."""
        return []

    def sketch_hashes(self, x: Any) -> np.ndarray | None:
        """The hashes by which `seen` would know these rows, or None if it cannot."""
        return None

    def check_unchanged(self, weights_sha256: str | None) -> None:
        """Raise VerificationError if the model is known not to be the certified one any more."""

    def file_content(self) -> bytes | None:
        """The model as a file that loads without running code, if there is such a form."""
        return None

    def export(
        self, path: PathLike, assets: dict[str, bytes], overwrite: bool, **options: Any
    ) -> None:
        raise ValueError(
            "Only a Keras model can be exported. Convert it first, with `from_weights` say."
        )
