"""Estimators that keep the mean of their training rows, as a `StandardScaler` does."""

import dataclasses
import math
from typing import Any

import numpy as np

from keras_gibbs_core import randomness
from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.seen import Seen

# New rows come this close, in standard errors, less than once in 10,000 times.
_CLOSE = 1e-4


@dataclasses.dataclass
class Mean(Seen):
    """A random mixture of a row's distances from the mean stands for the row's hash.

    Attributes:
        rows: how many the mean is of.
    """

    mean: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    rows: int = 0

    def of_rows(self, x: Any) -> np.ndarray:
        """An empty array unless they are numbers of the right width."""
        weights = 1 + randomness.uniforms(len(self.mean), "means")
        try:
            values = x if containers.is_sparse(x) else np.asarray(containers.as_plain(x), float)
            return np.asarray(values @ weights - self.mean @ weights, float).view(np.uint64)
        except (TypeError, ValueError):
            return np.zeros(0, np.uint64)

    def overlaps_labelled(self, rows: np.ndarray, labels: np.ndarray) -> bool:
        if len(rows) != self.rows:
            return False
        distances = rows.view(float)
        return bool(abs(distances.mean()) * math.sqrt(self.rows) < _CLOSE * distances.std())


def mean_of(model: Any) -> Mean | None:
    """That of a fitted scaler, PCA or Gaussian naive Bayes."""
    held = getattr(model, "__dict__", {})
    mean, rows = held.get("mean_"), held.get("n_samples_seen_", held.get("n_samples_"))
    if "theta_" in held and "class_count_" in held:
        rows = held["class_count_"].sum()
        mean = held["class_count_"] @ held["theta_"] / rows
    if rows is None or mean is None or np.ndim(mean) != 1:
        return None
    return Mean(mean=np.asarray(mean, float), rows=int(np.max(rows)))
