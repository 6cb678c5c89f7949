"""Trees, which keep how many of their training rows fell into each leaf."""

import contextlib
import copy
import dataclasses
import re
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from keras_gibbs_core.samples.seen import FALSE_ALARM, Seen

_ROUNDING = 1 / 12  # the variance of rounding to a whole count


@dataclasses.dataclass
class Leaves(Seen):
    """A model's first tree. The number of a row's leaf stands for the row's hash.

    Attributes:
        sizes: each leaf's training rows by its number, or their weight.
        find: gives the number of each row's leaf.
    """

    sizes: dict[int, float] = dataclasses.field(default_factory=dict)
    find: Callable[[Any], Any] = np.asarray

    def of_rows(self, x: Any) -> np.ndarray:
        """Each row's leaf, or an empty array if the tree does not take the rows in this form."""
        try:
            with warnings.catch_warnings(action="ignore"):
                found = np.asarray(self.find(x))
        except Exception:  # each library has an error of its own
            return np.zeros(0, np.uint64)
        return found.reshape(len(found), -1)[:, 0].astype(np.uint64)

    def overlaps_labelled(self, rows: np.ndarray, labels: np.ndarray) -> bool:
        """Whether the rows follow the leaves' sizes more closely than a random sample can."""
        leaves = [leaf for leaf, size in self.sizes.items() if size > 0]
        # A stratified split fixes a total for each class, and so do the classes' weights.
        freedom = len(leaves) - max(2, len(np.unique(labels)))
        if freedom < 1 or not len(rows):
            return False
        sizes = np.array([self.sizes[leaf] for leaf in leaves])
        kinds = labels if len(labels) == len(rows) else np.zeros(len(rows), int)
        by_class = pd.crosstab(rows, kinds).reindex(leaves, fill_value=0).to_numpy(float)
        counts = by_class.sum(axis=1)
        expected = len(rows) * sizes / sizes.sum()
        chances = [_chance_of_so_close(counts, expected, freedom)]
        if (counts >= sizes).all():  # as rows do that include the training rows
            to_fill = special.gammainc(np.ceil(sizes), expected)
            chances.append(np.sort(to_fill)[-freedom:].prod())
        weights = np.linalg.lstsq(by_class, sizes)[0]
        if weights.min() > 0:  # the classes may have been weighted in training
            weighted, expected = by_class @ weights / weights.min(), sizes / weights.min()
            chances.append(_chance_of_so_close(weighted, expected, freedom))
        return bool(min(chances) < FALSE_ALARM)


def _chance_of_so_close(counts: np.ndarray, expected: np.ndarray, freedom: int) -> float:
    """The lower tail of Pearson's test. Expectations that are not the true ones only raise it."""
    statistic = np.sum(((counts - expected) ** 2 + _ROUNDING) / expected)
    scale = 2 + np.sum(1 / expected) / freedom  # of a gamma law with its mean and variance
    return float(special.gammainc(freedom / scale, statistic / scale))


def leaves_of(model: Any) -> Leaves | None:
    """Those of a fitted tree or booster. A forest asks its trees, and so has none of its own."""
    # One that is not fitted, or has no tree or no sizes, raises its library's own error.
    with contextlib.suppress(Exception):
        for read in (_of_scikit_learn, _of_histograms, _of_lightgbm, _of_xgboost, _of_catboost):
            if found := read(model):
                return Leaves(sizes=found[0], find=found[1])
    return None


_Found = tuple[dict[int, float], Callable[[Any], Any]] | None


def _is_a(model: Any, library: str, name: str) -> bool:
    kinds = type(model).__mro__
    return any(kind.__module__.startswith(library) and kind.__name__ == name for kind in kinds)


def _of_scikit_learn(model: Any) -> _Found:
    is_booster = _is_a(model, "sklearn", "BaseGradientBoosting")
    first = model.estimators_[0, 0] if is_booster else model
    if not _is_a(first, "sklearn", "BaseDecisionTree"):
        return None
    leaves = np.flatnonzero(first.tree_.children_left < 0)
    sizes = dict(zip(leaves.tolist(), first.tree_.n_node_samples[leaves].tolist(), strict=True))
    return sizes, model.apply


def _of_histograms(model: Any) -> _Found:
    """It cannot say where a row ends, so a copy of its first tree gives that as its score."""
    if not _is_a(model, "sklearn", "BaseHistGradientBoosting"):
        return None
    tree = copy.deepcopy(model._predictors[0][0])
    tree.nodes["value"] = np.arange(len(tree.nodes))
    numbering = copy.copy(model)
    numbering._predictors = [[tree]]
    numbering._baseline_prediction = np.zeros_like(model._baseline_prediction)
    leaves = np.flatnonzero(tree.nodes["is_leaf"])
    sizes = dict(zip(leaves.tolist(), tree.nodes["count"][leaves].tolist(), strict=True))
    return sizes, numbering._raw_predict


def _of_lightgbm(model: Any) -> _Found:
    if not _is_a(model, "lightgbm", "Booster"):
        return None
    line = re.search(r"^leaf_count=(.*)", model.model_to_string(num_iteration=1), re.MULTILINE)
    sizes = dict(enumerate(map(float, line[1].split() if line else ())))
    return sizes, lambda x: type(model).predict(model, x, num_iteration=1, pred_leaf=True)


def _of_xgboost(model: Any) -> _Found:
    """In the first tree, all rows of a class have the same cover."""
    is_wrapped = _is_a(model, "xgboost", "XGBModel")
    if not (is_wrapped or _is_a(model, "xgboost", "Booster")):
        return None
    first = (model.get_booster() if is_wrapped else model)[:1]
    found = re.findall(r"(\d+):leaf=.*cover=(.*)", first.get_dump(with_stats=True)[0])
    sizes = {int(leaf): float(size) for leaf, size in found}
    if is_wrapped:
        return sizes, lambda x: model.apply(x, iteration_range=(0, 1))
    matrix = sys.modules["xgboost"].DMatrix

    def find(x: Any) -> Any:
        rows = x if isinstance(x, matrix) else matrix(x, enable_categorical=True)
        return first.predict(rows, pred_leaf=True)

    return sizes, find


def _of_catboost(model: Any) -> _Found:
    if not _is_a(model, "catboost", "CatBoost"):
        return None
    weights = model.get_leaf_weights()[: model.get_tree_leaf_counts()[0]]
    return dict(enumerate(weights.tolist())), lambda x: model.calc_leaf_indexes(x, 0, 1)
