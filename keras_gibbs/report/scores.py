"""What a model's probabilities show: its cut-off, calibration and margins. All are indicators."""

import functools

import numpy as np
import pandas as pd

from keras_gibbs.plotting import review
from keras_gibbs.report.answers import Answers
from keras_gibbs.report.blocks import Block, Chart, Section
from keras_gibbs_core.predictors.rules import Abstain, Threshold
from keras_gibbs_core.samples.subgroups import LEAST_ROWS

_BINS = 10
_CURVE_POINTS = 200
_ONLY_MARKED = "Choosing another than the marked one from this figure voids any guarantee."


def by_row(answers: Answers) -> pd.DataFrame | None:
    """Each row's probability of its `label`, the `highest`, the `positive` one, and its `margin`."""
    scores, labels = answers.outcomes.predictions.scores, answers.labels
    if scores is None or not scores.give_probabilities:
        return None

    def columns(rows: slice) -> np.ndarray:
        p = scores.probabilities(rows)
        own = np.arange(len(p)), labels[rows]
        with np.errstate(divide="ignore", invalid="ignore"):
            logits = scores.matrix(rows) if scores.are_logits else np.log(p)
            of_label = logits[own]
            logits[own] = -np.inf
            margin = of_label - logits.max(axis=1)
        return np.stack([p[own], p.max(axis=1), p[:, _positive(answers)], margin], axis=1)

    return pd.DataFrame(scores.map(columns), columns=["label", "highest", "positive", "margin"])


def section(answers: Answers) -> Section:
    found = by_row(answers)
    blocks: list[Block] = []
    if found is not None:
        found["is_positive"] = answers.labels == _positive(answers)
        found["is_right"] = answers.outcomes.predictions.answers == answers.labels
        found = found.dropna()
        charts = [_cutoff(answers, found), _calibration(answers, found), _margins(found)]
        blocks = [chart for chart in charts if chart]
    return Section("Scores (indicators)", blocks)


def _positive(answers: Answers) -> int:
    return 1 if answers.outcomes.positive is None else answers.outcomes.positive


def _cutoff(answers: Answers, found: pd.DataFrame) -> Chart | None:
    rule = answers.outcomes.rule
    if isinstance(rule, Abstain):
        cut, axis = rule.cut, "least confidence"
        curves = _abstention_curves(found, min(1 / len(answers.names), cut), cut)
        caption = "The share answered and its error at each least confidence."
    elif len(answers.names) == 2 and found["is_positive"].any():
        cut, axis = rule.cut if isinstance(rule, Threshold) else 0.5, "threshold"
        curves = _threshold_curves(found, cut)
        caption = (
            f"Precision and recall for {answers.name(_positive(answers))!r} at each threshold."
        )
    else:
        return None
    draw = functools.partial(review.cutoff_curves, curves, cut, axis)
    return Chart(draw, f"{caption} {_ONLY_MARKED}")


def _threshold_curves(found: pd.DataFrame, chosen: float) -> pd.DataFrame:
    cuts = np.unique([*np.linspace(0, 1, _CURVE_POINTS + 1)[:-1], chosen])
    positives = found["positive"][found["is_positive"]]
    hits, answered = _above(positives, cuts), _above(found["positive"], cuts)
    precision = hits / np.where(answered, answered, np.nan)
    return pd.DataFrame({"precision": precision, "recall": hits / len(positives)}, cuts)


def _abstention_curves(found: pd.DataFrame, lowest: float, chosen: float) -> pd.DataFrame:
    cuts = np.unique([*np.linspace(lowest, 1, _CURVE_POINTS), chosen])
    answered = _above(found["highest"], np.nextafter(cuts, 0))
    wrong = _above(found["highest"][~found["is_right"]], np.nextafter(cuts, 0))
    error = wrong / np.where(answered, answered, np.nan)
    return pd.DataFrame({"share answered": answered / len(found), "their error": error}, cuts)


def _above(values: pd.Series, cuts: np.ndarray) -> np.ndarray:
    return len(values) - np.searchsorted(np.sort(values), cuts, "right")


def _calibration(answers: Answers, found: pd.DataFrame) -> Chart | None:
    """A bin of very few rows is left out, since it would reveal them."""
    columns, event = ["highest", "is_right"], "that the answer is right"
    if len(answers.names) == 2:
        columns, event = ["positive", "is_positive"], f"of {answers.name(_positive(answers))!r}"
    rows = found[columns].set_axis(["stated", "observed"], axis=1)
    groups = rows.groupby(np.minimum(rows["stated"] * _BINS, _BINS - 1).astype(int).to_numpy())
    bins = groups.mean().assign(rows=groups.size())
    bins = bins[bins["rows"] >= LEAST_ROWS]
    caption = (
        f"Calibration of the probability {event}, in ten bins. A calibrated model lies on the "
        "diagonal. Larger dots hold more rows."
    )
    return Chart(functools.partial(review.calibration, bins), caption) if len(bins) else None


def _margins(found: pd.DataFrame) -> Chart | None:
    margins = found["margin"][np.isfinite(found["margin"])].to_numpy()
    caption = (
        "Margins: the label's logit minus the best other logit. Left of zero, another class scores "
        "higher."
    )
    if left_out := len(found) - len(margins):
        caption += f" {left_out:,} row(s) with a probability of exactly 0 or 1 are not shown."
    draw = functools.partial(review.margin_histogram, margins)
    return Chart(draw, caption) if len(margins) else None
