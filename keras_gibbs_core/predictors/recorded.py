"""Predictions that come as values, with no model to run."""

import dataclasses
from typing import Any, Literal

from keras_gibbs_core.predictors.outputs import Outputs, answers_of
from keras_gibbs_core.predictors.predictor import Predictor
from keras_gibbs_core.samples import containers

Kind = Literal["answers", "scores"]


class Recorded(Predictor):
    """`model` holds the values. A command says which `kind` they are."""

    def __init__(self, model: Any, kind: Kind | None = None) -> None:
        if not containers.is_column(model):
            raise ValueError(
                f"Expected predictions for each row. Received: {type(model).__name__}. For a model, "
                "use `certify_holdout`."
            )
        super().__init__(model)
        self.kind = kind

    @staticmethod
    def takes(model: Any) -> bool:
        return containers.is_column(model)

    @property
    def may_score_positive(self) -> bool:
        return True

    def call(self, x: Any, from_logits: bool | None, expects_scores: bool) -> Outputs:
        if self.kind == "answers":
            return Outputs(answers_of(x), tolerance=0.0)
        outputs = Outputs.of(x, from_logits, expects_scores or self.kind == "scores")
        return dataclasses.replace(outputs, tolerance=0.0)

    def outputs(self, x: Any, rows: int, from_logits: bool | None, expects_scores: bool) -> Outputs:
        found = self.call(self.model, from_logits, expects_scores)
        if len(found) != rows:
            raise ValueError(f"There are {len(found):,} predictions and {rows:,} labels.")
        return found
