"""A certified model's answers for new rows, by the rule that was counted."""

from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.certificates.holdout.observing import Model
from keras_gibbs_core.claims.risks.rates import ABSTAINS
from keras_gibbs_core.predictors.predictions import predictions_of, probabilities
from keras_gibbs_core.predictors.predictor import Outputs
from keras_gibbs_core.samples.labels import Classes


def answer_table(model: Model, x: Any) -> pd.DataFrame:
    assert model.runner is not None
    outputs = model.runner.run(model.select(x), model.from_logits, model.expects_scores)
    index = x.index if isinstance(x, pd.DataFrame | pd.Series) else None
    classes = _classes(model, outputs)
    if outputs.scores is None and (classes is None or not _are_numbered(outputs, classes)):
        return pd.DataFrame({"answer": np.asarray(outputs.answers)}, index=index)
    assert classes is not None
    answers = predictions_of(outputs, classes, model.decision, 0.0).decided(model.decision)
    values = pd.Series(classes.values)
    if model.decision.min_confidence is not None:
        values = values.convert_dtypes()  # whole numbers stay whole beside a missing answer
    columns = {"answer": values.take(answers).mask(answers == ABSTAINS).array}
    found = probabilities(outputs, classes)
    if found is not None:
        found = np.stack([1 - found, found], axis=1) if found.ndim == 1 else found
        columns |= {f"probability_{name}": found[:, i] for i, name in enumerate(classes.names)}
    return pd.DataFrame(columns, index=index)


def _classes(model: Model, outputs: Outputs) -> Classes | None:
    """The certificate's classes, as the model's own values where it has them."""
    if model.classes is not None:
        own = {str(value): value for value in outputs.classes or ()}
        pairs = zip(model.classes.names, model.classes.values, strict=True)
        return Classes(tuple(own.get(name, value) for name, value in pairs), takes_numbers=True)
    if model.runner is not None and model.runner.encoding is not None:
        return Classes.named(model.runner.encoding.class_names)
    if outputs.scores is None:
        return None
    return Classes(tuple(range(2 if outputs.scores.ndim == 1 else outputs.scores.shape[1])))


def _are_numbered(outputs: Outputs, classes: Classes) -> bool:
    """Whether the answers are class numbers that stand for names."""
    is_whole = np.asarray(outputs.answers).dtype.kind in "biuf"
    return (
        is_whole
        and classes.values != tuple(range(len(classes)))
        and bool(classes.lacks(pd.unique(np.asarray(outputs.answers))))
    )
