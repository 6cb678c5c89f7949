"""Some certified rows, on which an export must give the certified answers before it is written."""

import dataclasses
from pathlib import Path

import numpy as np

from keras_gibbs_core.predictors.predictions import Predictions
from keras_gibbs_core.predictors.scores import doubt

_ANY = -1
# A probability may move this far, or ten times as far as the certificate allows for rounding.
_LEAST_ROOM, _TIMES_THE_DOUBT = 0.01, 10


@dataclasses.dataclass(frozen=True)
class Trial:
    """An array for each of a model's inputs, and what the model said of the rows before any cut-off.

    Attributes:
        answers: each row's class, or −1 if the certificate counted it as a tie.
        limits: the lowest and the highest that each probability may be, if there are any.
    """

    inputs: list[np.ndarray]
    answers: np.ndarray
    limits: np.ndarray

    @classmethod
    def of(cls, inputs: list[np.ndarray], said: Predictions) -> "Trial":
        limits = np.zeros(0)
        if said.scores is not None and said.scores.give_probabilities:
            p = said.scores.probabilities(slice(None))
            room = np.maximum(_LEAST_ROOM, _TIMES_THE_DOUBT * doubt(p, said.tolerance))
            limits = np.stack([p - room, p + room])
        return cls(inputs, np.where(said.is_unsure, _ANY, said.answers), limits)

    def is_passed_by(self, logits: np.ndarray, probabilities: np.ndarray) -> bool:
        if ((logits.argmax(axis=1) != self.answers) & (self.answers >= 0)).any():
            return False
        if not self.limits.size:
            return True
        lowest, highest = self.limits
        return not ((probabilities < lowest) | (probabilities > highest)).any()

    def save(self, path: Path) -> None:
        np.savez(path, self.answers, self.limits, *self.inputs)

    @classmethod
    def load(cls, path: Path) -> "Trial":
        with np.load(path) as stored:
            answers, limits, *inputs = stored.values()
        return cls(inputs, answers, limits)
