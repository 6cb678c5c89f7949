"""What a report says about the inside of a Keras model and its training. All of it is indicators."""

import functools
import warnings
from collections.abc import Mapping
from typing import Any

import keras
import pandas as pd

from keras_gibbs.indicating.distributions import mean_probabilities
from keras_gibbs.measures.measuring import measure
from keras_gibbs.networks.classifier import classifier_of
from keras_gibbs.plotting import review
from keras_gibbs.report.answers import Answers
from keras_gibbs.report.blocks import Chart, Section, Table, note
from keras_gibbs_core.samples import containers


def inside(shown: Answers, train: Answers | None) -> list[Section]:
    """The layers on the `shown` rows, and the measures on the training rows if they are known."""
    model, from_logits = shown.model.predictor.model, shown.model.from_logits
    if not isinstance(model, keras.Model):
        return []
    try:
        classifier = classifier_of(model, from_logits)
        examples = classifier.examples(*_rows(shown))
    except ValueError:  # the model's logits cannot be read
        return []
    charts = [
        Chart(
            functools.partial(review.probability_map, frame.rename(index=shown.name)),
            f"The layer {name!r} as a distribution over its likeliest units: the mean in each of "
            "the commonest classes.",
        )
        for name, frame in mean_probabilities(classifier, [examples]).items()
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about measures that the page leaves out
        measures = measure(model, *_rows(train or shown), from_logits=from_logits).dropna()
    scope = "the training rows" if train else "the same rows"
    return [Section("Gibbs probabilities (indicators)", charts), _measures(measures, scope)]


def training(history: pd.DataFrame | Mapping[str, Any] | None) -> Section:
    """`history` has a row for each epoch."""
    errors = pd.DataFrame(history).reset_index(drop=True).filter(regex="error$").dropna(how="all")
    draw = functools.partial(review.by_epoch, errors)
    chart = Chart(draw, "The error at each epoch, before any cut-off, from the run's log.")
    return Section("Training (indicators)", [] if errors.empty else [chart])


def _rows(answers: Answers) -> tuple[Any, Any]:
    x = answers.model.select(answers.x)
    return containers.take(x, answers.rows, containers.count_rows(x)), answers.labels


def _measures(measures: pd.Series, scope: str) -> Section:
    """The table of measures, without `error`, which ignores the cut-off and near ties."""
    rows = [
        [name, f"{value:,.0f}" if 1e3 <= value < 1e7 else f"{value:.4g}"]
        for name, value in measures.items()
        if name != "error"
    ]
    text = f"On {scope}. They are for comparing models that were trained on the same data."
    if "margin_bound" in measures:
        text += " A margin_bound of 1 or more is vacuous."
    table = Table(["Measure", "Value (indicator)"], rows, numeric=(1,))
    return Section("Measures (indicators)", [note(text), table])
