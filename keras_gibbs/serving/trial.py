"""Some certified rows, on which an export must give the certified answers before it is written."""

import dataclasses
from pathlib import Path

import numpy as np

# Rounding may turn a near tie.
_TIES, _SHARE_OF_TIES = 2, 0.02


@dataclasses.dataclass(frozen=True)
class Trial:
    """An array of numbers for each of a model's inputs, and each row's class before any cut-off."""

    inputs: list[np.ndarray]
    answers: np.ndarray

    def is_passed_by(self, logits: np.ndarray) -> bool:
        differing = np.count_nonzero(logits.argmax(axis=1) != self.answers)
        return bool(differing <= max(_TIES, _SHARE_OF_TIES * len(logits)))

    def save(self, path: Path) -> None:
        np.savez(path, self.answers, *self.inputs)

    @classmethod
    def load(cls, path: Path) -> "Trial":
        with np.load(path) as stored:
            answers, *inputs = stored.values()
        return cls(inputs, answers)
