"""Each form of a batch under each form of a certificate is read as the certified model, or refused."""

import dataclasses
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from scipy import special

import keras_gibbs_core as core
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.issuing import certify_model
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.commands.monitoring import NewFile, read_predictions
from keras_gibbs_core.monitoring import checking
from keras_gibbs_core.monitoring.batches import Batch

WORDS, THREE = ("ok", "fraud"), ("cat", "ant", "bee")
STORED = Path(__file__).parents[3] / "saved_models"


class Model:
    """An estimator whose features are its logits. `lean` is a threshold of its own."""

    def __init__(self, classes, lean=0.0):
        self.classes_, self.lean = np.array(classes), lean

    def predict_proba(self, z):
        return special.softmax(z, axis=1)

    def predict(self, z):
        return self.classes_[(z + self.lean * np.arange(z.shape[1])).argmax(axis=1)]

    def rows(self, count, seed):
        rng, width = np.random.default_rng(seed), len(self.classes_)
        labels = rng.integers(width, size=count)
        return rng.normal(size=(count, width)) + 2 * np.eye(width)[labels], self.classes_[labels]

    def forms(self, z):
        p, names, answers = self.predict_proba(z), list(self.classes_), self.predict(z)
        ids = np.array([names.index(each) for each in answers])
        frame = pd.DataFrame(p, columns=[f"probability_{each}" for each in names])
        forms = {
            "answers": answers,
            "text": answers.astype(str),
            "matrix": p,
            "logits": z,
            "frame": frame,
            "turned frame": frame.iloc[:, ::-1],
            "named logits": {"logits": z},
            "named matrix": {"probabilities": p},
            "class_id": {"class_id": ids},
            "export": {"class_id": ids, "probabilities": p, "log_partition": z.sum(axis=1)},
            "logits but the first": {"logits": z[:, 1:]} if len(names) > 2 else None,
            "frame but the last": frame.iloc[:, :-1],
            "last column": frame.iloc[:, -1],
            "first column": frame.iloc[:, 0].rename(f"{names[0]}Score"),
            "score": p[:, 1],
        }
        if len(names) == 2:
            forms |= {"logit": z[:, 1] - z[:, 0], "named logit": {"logits": z[:, 1] - z[:, 0]}}
        if isinstance(names[0], str):
            forms["numbers"] = ids
        return {name: each for name, each in forms.items() if each is not None}


def certified(model, source, form, options):
    z, y = model.rows(300, seed=0)
    options = {"from_logits": True if form in ("logit", "logits") else None, **options}
    if source == "recorded":
        return core.certify_predictions(y, model.forms(z)[form], **options)
    reading = {name: options.pop(name, None) for name in ("classes", "from_logits")}
    run = model if source == "estimator" else lambda z: model.forms(z)[form]
    return certify_model(Framework(), run, z, y, Request.checked(**options), **reading)


def changed(certificate, model=None, **fields):
    described = msgspec.structs.replace(certificate.record.model, **model or {})
    record = msgspec.structs.replace(certificate.record, model=described, **fields)
    return dataclasses.replace(certificate, record=record, shipped=None)


def read(certificate, x, y):
    if isinstance(x, NewFile):
        batch = read_predictions(certificate.record, x)
    else:
        batch = Batch.of(certificate, x, y, None, None, ())
    return checking.check(certificate, batch, (), 1)


def files(forms, y, path):
    """A file such as `predict` writes, with each way to name its columns."""
    forms["frame"].assign(answer=forms["answers"], y=y).to_csv(path, index=False)
    named = {"answer": "answer", "scores": "probability_*", "score": forms["frame"].columns[0]}
    return {f"--{key}": NewFile(path, {"label": "y"}, **{key: named[key]}) for key in named}


FRAUD, LISTED = {"positive": "fraud"}, {"classes": WORDS, "positive": "fraud"}
# The model, where its outputs came from, their form, the options, and more forms that must be taken.
GRID = [
    (Model((0, 1)), "recorded", "score", {}, ["answers", "matrix", "named logits"]),
    (Model((0, 1)), "recorded", "logit", {}, ["named logits", "named matrix", "text"]),
    (Model((0, 1)), "recorded", "logits", {}, ["answers", "named matrix"]),
    (Model((0, 1)), "recorded", "matrix", {"threshold": 0.2}, ["last column", "export"]),
    (Model((0, 1), 2), "recorded", "answers", {}, ["class_id", "export"]),
    (Model((1, 2)), "recorded", "logit", {"positive": 2}, ["text"]),
    (Model((1, 2)), "recorded", "score", {"positive": 2}, ["text", "frame"]),
    (Model((1, 2)), "recorded", "frame", {"positive": 1}, ["answers"]),
    (Model((1, 0)), "recorded", "score", {"positive": 0, "classes": (1, 0)}, ["text"]),
    (Model(WORDS), "recorded", "score", FRAUD, ["--answer", "--scores", "turned frame"]),
    (Model(WORDS), "recorded", "matrix", LISTED, ["numbers", "last column"]),
    (Model(WORDS), "recorded", "frame", {"classes": WORDS[::-1]}, ["answers"]),
    (Model(WORDS, 2), "recorded", "answers", LISTED, ["numbers"]),
    (Model((0, 1, 2)), "recorded", "logits", {"rates": ["top_2_error"]}, ["answers", "class_id"]),
    (Model((0, 1, 2)), "recorded", "logits", {"require": {"answered_error": 0.1}}, ["export"]),
    (Model(THREE), "recorded", "frame", {"require": {"coverage": 0.95}}, ["answers"]),
    (Model(THREE), "recorded", "frame", {"classes": (*THREE, "elk")}, ["frame", "answers"]),
    (Model((0, 1)), "function", "score", {"positive": 0}, ["answers", "named matrix"]),
    (Model(WORDS), "function", "score", FRAUD, ["score", "answers"]),
    (Model(WORDS, 2), "function", "answers", {}, ["answers"]),
    (Model(WORDS), "estimator", None, {}, ["answers", "export"]),
    (Model(WORDS), "estimator", None, {"classes": WORDS[::-1]}, ["answers"]),
    (Model(WORDS, 2), "estimator", None, {}, ["answers"]),
    (Model(WORDS, 2), "estimator", None, {"threshold": 0.5, **FRAUD}, ["named matrix"]),
    (Model(THREE), "network", "logits", {"classes": THREE}, ["numbers", "export", "--scores"]),
    (Model((0, 1), 2), "format 2", "answers", {}, ["answers"]),
    (Model((0, 1)), "format 2", "score", {}, ["score", "answers"]),
]


@pytest.mark.parametrize(("model", "source", "form", "options", "taken"), GRID)
def test_a_batch_is_read_as_the_certified_model_or_refused(
    model, source, form, options, taken, tmp_path
):
    is_recorded = source in ("recorded", "format 2")
    certificate = certified(model, "recorded" if is_recorded else source, form, options)
    z, y = model.rows(12, seed=1)
    forms = model.forms(z)
    forms |= files(forms, y, tmp_path / "new.csv")
    expected = read(certificate, forms[form] if is_recorded else z, y)
    if source == "format 2":
        certificate = changed(certificate, {"has_own_answers": False}, issued_as=2)
    else:
        certificate = changed(certificate, {"weights_sha256": "0"} if source == "network" else {})
    own, read_forms = expected.outcomes.predictions.scores, set()
    for name, x in forms.items():
        try:
            found = read(certificate, x, y)
        except ValueError:
            continue
        read_forms.add(name)
        for answers in found.outcomes.possible:
            np.testing.assert_array_equal(answers, expected.outcomes.possible[0], name)
        scores = found.outcomes.predictions.scores
        if own and scores and scores.give_probabilities and not found.may_be_answers:
            p = [each.probabilities(slice(None)) for each in (scores, own)]
            np.testing.assert_allclose(*p, atol=1e-9, err_msg=name)
        ends = [each.score_ends("log-partition", np.arange(12)) for each in (found, expected)]
        if name != "export" and not found.may_be_answers and all(ends):
            np.testing.assert_allclose(*ends, atol=1e-2, err_msg=name)
    assert read_forms >= set(taken)


def test_a_stored_certificate_that_does_not_show_its_form_takes_no_scores():
    monitor = core.Monitor(core.load_certificate(STORED / "runs_v1" / "function"))
    z, y = Model((0, 1, 2)).rows(12, seed=1)
    with pytest.raises(ValueError, match="Pass its answers"):
        monitor.update({"logits": z}, y)


def test_a_stored_certificate_of_a_score_takes_the_column_that_it_read(tmp_path):
    certificate = core.load_certificate(STORED / "runs_v2" / "recorded")
    rows = pd.DataFrame({"score": [0.95, 0.1, 0.9], "left": ["yes", "no", "no"]})
    rows.to_csv(tmp_path / "week.csv", index=False)
    batch = read_predictions(certificate.record, NewFile(tmp_path / "week.csv"))
    outcomes = checking.check(certificate, batch, (), 1).outcomes
    assert (outcomes.predictions.answers == outcomes.labels).tolist() == [True, True, False]
