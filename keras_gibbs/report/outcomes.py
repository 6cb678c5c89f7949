"""What a model answered on some rows, and the tables that a report makes of it. All are indicators."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.certificates.holdout.observing import Model
from keras_gibbs_core.certificates.record import Decision, Record
from keras_gibbs_core.claims.risks.rates import ABSTAINS
from keras_gibbs_core.predictors.predictions import Predictions, predictions_of
from keras_gibbs_core.samples.labels import Labels

MOST_CONFUSED = 20
_BINS = 10
_CURVE_POINTS = 200


@dataclasses.dataclass(frozen=True)
class Outcomes:
    """Labels and answers as positions in `names`. The answers are those that ship."""

    names: tuple[str, ...]
    labels: np.ndarray
    predictions: Predictions
    decision: Decision

    @classmethod
    def stored(cls, record: Record, arrays: Mapping[str, np.ndarray]) -> "Outcomes":
        predictions = Predictions(
            arrays["answers"], arrays["unsure"], arrays.get("scores"), arrays.get("confidence")
        )
        return cls(record.class_names or (), arrays["labels"], predictions, record.decision())

    @classmethod
    def of(cls, model: Model, x: Any, y: Any) -> "Outcomes":
        assert model.runner is not None
        outputs = model.runner.run(model.select(x), model.from_logits, model.expects_scores)
        labels = Labels.of(y)
        classes = model.classes_for(outputs, labels, None)
        predictions = predictions_of(outputs, classes, model.decision, 0.0)
        return cls(classes.names, classes.positions(labels), predictions, model.decision)

    @property
    def answers(self) -> np.ndarray:
        return self.predictions.decided(self.decision)

    @property
    def positive(self) -> int:
        return 1 if self.decision.positive is None else self.decision.positive

    def name(self, position: int) -> str:
        return "(abstains)" if position == ABSTAINS else self.names[position]

    def confusion(self) -> pd.DataFrame | None:
        """Labels down and answers across, unless there are too many classes to read."""
        if len(self.names) > MOST_CONFUSED:
            return None
        count = len(self.names)
        cells = self.labels.astype(np.int64) * (count + 1) + self.answers % (count + 1)
        matrix = np.bincount(cells, minlength=count * (count + 1)).reshape(count, count + 1)
        table = pd.DataFrame(matrix, list(self.names), [*self.names, self.name(ABSTAINS)])
        return table if self.decision.min_confidence else table.iloc[:, :-1]

    def by_class(self) -> list[dict[str, Any]]:
        """Each class that has rows, with its errors and the answer that it is most often mistaken for."""
        answers = self.answers
        is_wrong = answers != self.labels
        mistakes = pd.Series(answers[is_wrong]).groupby(self.labels[is_wrong])
        errors = mistakes.size()
        confused = mistakes.agg(lambda each: each.mode()[0])
        return [
            {
                "name": self.names[label],
                "rows": int(size),
                "errors": int(errors.get(label, 0)),
                "confused": self.name(int(confused[label])) if label in confused else None,
            }
            for label, size in enumerate(np.bincount(self.labels))
            if size
        ]

    def threshold_curves(self) -> pd.DataFrame | None:
        """Precision and recall at each threshold, for a binary model with scores."""
        scores = self.predictions.scores
        is_positive = self.labels == self.positive
        if scores is None or not is_positive.any() or self.decision.min_confidence:
            return None
        is_finite = np.isfinite(scores)
        chosen = [self.decision.threshold or 0.5]
        cuts = np.unique([*np.linspace(0, 1, _CURVE_POINTS + 1)[:-1], *chosen])
        hits = _above(scores[is_positive & is_finite], cuts)
        answered = _above(scores[is_finite], cuts)
        precision = hits / np.where(answered, answered, np.nan)
        return pd.DataFrame({"precision": precision, "recall": hits / is_positive.sum()}, cuts)

    def abstention_curves(self) -> pd.DataFrame | None:
        """The share answered and its error at each least confidence, for a model that abstains."""
        confidence = self.predictions.confidence
        if confidence is None or self.decision.min_confidence is None:
            return None
        lowest = min(1 / len(self.names), self.decision.min_confidence)
        cuts = np.unique([*np.linspace(lowest, 1, _CURVE_POINTS), self.decision.min_confidence])
        answered = _above(confidence, np.nextafter(cuts, 0))
        wrong = _above(confidence[self.predictions.answers != self.labels], np.nextafter(cuts, 0))
        error = wrong / np.where(answered, answered, np.nan)
        return pd.DataFrame(
            {"share answered": answered / len(confidence), "their error": error}, cuts
        )

    def calibration(self) -> pd.DataFrame | None:
        """In ten bins of equal width, the mean probability and the share of rows that bore it out."""
        found = self.predictions
        if found.scores is not None:
            rows = pd.DataFrame({"stated": found.scores, "observed": self.labels == self.positive})
        elif found.confidence is not None:
            rows = pd.DataFrame(
                {"stated": found.confidence, "observed": found.answers == self.labels}
            )
        else:
            return None
        rows = rows.dropna()
        bins = rows.groupby(np.minimum(rows["stated"] * _BINS, _BINS - 1).astype(int).to_numpy())
        return bins.mean().assign(rows=bins.size()) if len(rows) else None

    def surest_mistakes(self, count: int) -> np.ndarray:
        """The positions of wrong answers, the most confident first if the model gives scores."""
        wrong = np.flatnonzero((self.answers != self.labels) & (self.answers != ABSTAINS))
        found = self.predictions
        sureness = found.confidence
        if found.scores is not None:
            sureness = np.where(self.labels == self.positive, 1 - found.scores, found.scores)
        order = slice(None) if sureness is None else np.argsort(-sureness[wrong], kind="stable")
        return wrong[order][:count]


def _above(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    return len(values) - np.searchsorted(np.sort(values), cuts, "right")
