"""Estimators that keep the mean of their training rows, as a `StandardScaler` does."""

import dataclasses
from typing import Any

import numpy as np
from scipy import special

from keras_gibbs_core import randomness
from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.seen import Seen

_FALSE_ALARM = 1e-4  # which leaves room for a mean that was summed in float32
_NEGLIGIBLE = 1e-6


@dataclasses.dataclass
class Mean(Seen):
    """Two random mixtures of a row's distances from the mean stand for the row's hash.

    Attributes:
        rows: how many the mean is of, or 0 if that is unknown.
    """

    mean: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    rows: int = 0

    def of_rows(self, x: Any) -> np.ndarray:
        """An empty array unless they are numbers of the right width. A scaler passes over NaN."""
        weights = randomness.uniforms(2 * len(self.mean), "means").reshape(-1, 2) - 0.5
        try:
            if containers.is_sparse(x):
                mixed = x @ weights - self.mean @ weights
            else:
                mixed = (
                    np.nan_to_num(np.asarray(containers.as_plain(x), float) - self.mean) @ weights
                )
        except (TypeError, ValueError):
            return np.zeros(0, np.uint64)
        return np.ascontiguousarray(mixed, np.float32).view(np.uint64).reshape(-1)

    def overlaps_labelled(self, rows: np.ndarray, labels: np.ndarray) -> bool:
        """Whether their mean is closer than that of new rows can be, by the lower tail of a χ² test."""
        mixed = np.ascontiguousarray(rows).view(np.float32).reshape(-1, 2).astype(float)
        if len(rows) < max(3, self.rows) or not np.isfinite(mixed).all():
            return False
        variances, axes = np.linalg.eigh(np.cov(mixed.T))
        varies = variances > _NEGLIGIBLE * variances.max()
        statistic = len(rows) * np.sum((mixed.mean(axis=0) @ axes)[varies] ** 2 / variances[varies])
        return bool(varies.any() and special.chdtr(varies.sum(), statistic) < _FALSE_ALARM)


def mean_of(model: Any) -> Mean | None:
    """That of a fitted scaler, PCA, naive Bayes or discriminant analysis."""
    held = getattr(model, "__dict__", {})
    mean, rows = held.get("mean_"), held.get("n_samples_seen_", held.get("n_samples_"))
    if (counts := held.get("class_count_")) is not None:
        sums = (
            held.get("feature_count_") if "theta_" not in held else counts[:, None] * held["theta_"]
        )
        rows = counts.sum()
        mean = sums.sum(axis=0) / rows if isinstance(sums, np.ndarray) else None
    elif "means_" in held and "priors_" in held:
        mean, rows = held["priors_"] @ held["means_"], 0
    if rows is None or mean is None or np.ndim(mean) != 1:
        return None
    return Mean(mean=np.asarray(mean, float), rows=int(np.max(rows)))
