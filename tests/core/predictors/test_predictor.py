"""Functions, and what they may return."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special

from certifying import PETS, certify, pets, recounts
from keras_gibbs_core import VerificationError, verify
from keras_gibbs_core.predictors import predictor

TABLE, Y = pets()
X = TABLE.to_numpy()
ANSWERS = X.argmax(axis=1)
ERROR = np.mean(ANSWERS != Y)


def log_probabilities(x):
    p = special.softmax(3 * x, axis=1)
    return np.where(p < 0.01, -np.inf, np.log(p))


FUNCTIONS = {
    "logits": (lambda x: x, Y, {}),
    "logits in lists": (lambda x: x.tolist(), Y, {}),
    "logits in a dict": (lambda x: {"pet": x}, Y, {}),
    "log-probabilities of zero": (log_probabilities, Y, {}),
    "listed classes": (lambda x: x[:, ::-1], PETS[Y], {"classes": PETS[::-1]}),
    "named columns": (lambda x: pd.DataFrame(x[:, ::-1], columns=PETS[::-1]), PETS[Y], {}),
    "polars columns": (lambda x: pl.DataFrame(x[:, ::-1], list(PETS[::-1])), PETS[Y], {}),
    "numbers": (lambda x: x.argmax(axis=1), Y, {}),
    "numbers of listed classes": (lambda x: x.argmax(axis=1), PETS[Y], {"classes": PETS}),
    "names": (lambda x: list(PETS[x.argmax(axis=1)]), PETS[Y], {}),
    "names in dicts": (lambda x: [{"label": each} for each in PETS[x.argmax(axis=1)]], PETS[Y], {}),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_form_of_output_gives_the_same_count_and_the_labels_own_terms(name, tmp_path):
    function, y, options = FUNCTIONS[name]
    cert = certify(function, X, y, **options)
    assert cert.empirical_error == ERROR
    expected = ANSWERS if y is Y else PETS[ANSWERS]
    assert cert.predict(X)["answer"].tolist() == expected.tolist()
    assert recounts(cert, tmp_path, X, y)


@pytest.mark.parametrize("name", ["logits", "names"])
def test_large_inputs_go_to_the_model_in_parts(name, monkeypatch):
    monkeypatch.setattr(predictor, "_LARGEST_PART", 1000)
    function, y, _ = FUNCTIONS[name]
    sizes = []
    assert certify(lambda x: sizes.append(len(x)) or function(x), X, y).empirical_error == ERROR
    assert max(sizes) < len(X)


@pytest.mark.parametrize("rows", [1, 2, 3, 5])
def test_a_few_rows_are_rows_and_not_separate_inputs(rows):
    cert = certify(lambda x: np.array(x), X.tolist(), Y)
    assert cert.predict(X[:rows].tolist())["answer"].tolist() == ANSWERS[:rows].tolist()
    assert cert.predict(list(X[:rows]))["answer"].tolist() == ANSWERS[:rows].tolist()


def test_several_inputs(tmp_path):
    x = [X[:, :1], X[:, 1:]]
    cert = certify(np.hstack, x, Y)
    assert cert.empirical_error == ERROR
    assert cert.predict([part[:7] for part in x])["answer"].tolist() == ANSWERS[:7].tolist()
    assert recounts(cert, tmp_path, x, Y)


def test_a_function_gets_the_columns_that_it_was_certified_on_by_name():
    cert = certify(lambda x: x.to_numpy(), TABLE, Y)
    turned = TABLE[["c d", "a", "b"]].assign(other=9).set_axis(TABLE.index + 5)
    answers = cert.predict(turned)["answer"]
    assert answers.to_dict() == dict(enumerate(ANSWERS, 5))
    assert cert.predict(pl.from_pandas(turned))["answer"].tolist() == ANSWERS.tolist()


def test_ties_and_scores_that_are_not_finite_count_as_errors():
    assert certify(lambda x: 0 * x, X, Y).empirical_error == 1
    broken = certify(lambda x: np.where(x[:, :1] > 1, np.nan, x), X, Y)
    assert broken.empirical_error == np.mean((ANSWERS != Y) | (X[:, 0] > 1))


def test_verify_notices_another_function(tmp_path):
    certify(lambda x: x, X, Y).save(tmp_path)
    with pytest.raises(VerificationError, match="`error` differs"):
        verify(tmp_path, X, Y, model=lambda x: -x)


@pytest.mark.parametrize(
    ("function", "y", "message"),
    [
        (lambda x: x, PETS[Y], "`classes=`"),
        (lambda x: x.argmax(axis=1), PETS[Y], "`classes=`"),
        (lambda x: x[:, :2], Y, "holds 2, and the model's classes are"),
        (lambda x: x, Y % 2, "lacks a class"),
        (lambda x: x[:-1], Y, "each of 600 rows"),
        (lambda x: x, Y[:-1], "600 rows and `y` has 599"),
        (lambda x: x[:, None], Y, "one or two axes"),
        (lambda x: None, Y, "a value for each row"),
        (lambda x: x[:, 0], Y, "One score a row needs two classes"),
        (lambda x: x[:, 0], Y == 0, "from_logits=True"),
        (lambda x: special.expit(x[:, 0]), PETS[Y % 2], "`positive=`"),
    ],
)
def test_outputs_that_do_not_fit_get_a_message_that_names_the_cause(function, y, message):
    with pytest.raises(ValueError, match=message):
        certify(function, X, y)


def test_what_is_no_model_is_refused():
    with pytest.raises(TypeError, match="use `certify_predictions`"):
        certify(ANSWERS, X, Y)


def test_a_function_that_ignores_its_rows_is_sent_to_certify_predictions(monkeypatch):
    with pytest.raises(ValueError, match="ignores its argument.*`certify_predictions`"):
        certify(lambda _: ANSWERS, X, Y)
    monkeypatch.setattr(predictor, "_SMALLEST_PART", X.nbytes // 2)
    with pytest.raises(ValueError, match="a part at a time.*`certify_predictions`"):
        certify(lambda _: ANSWERS, X, Y)


def test_a_model_may_write_each_batchs_outputs_into_the_same_array(monkeypatch):
    monkeypatch.setattr(predictor, "_SMALLEST_PART", X.nbytes // 4)
    room = np.empty_like(X)

    def reusing(x):
        room[: len(x)] = x
        return room[: len(x)]

    cert = certify(reusing, X, Y, from_logits=True)
    assert cert.empirical_error == ERROR
    assert cert.predict(X)["answer"].tolist() == ANSWERS.tolist()
