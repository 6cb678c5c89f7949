import dataclasses
import io
import sys

import msgspec
import numpy as np
import pytest

import keras_gibbs_core as core
from keras_gibbs_core.certificates import wording


@pytest.mark.parametrize(
    ("value", "at_most", "at_least"),
    [(0.123456, "0.1235", "0.1234"), (98765.4, "98,766", "98,765"), (-2.00001, "-2.000", "-2.001")],
)
def test_a_number_is_rounded_against_the_model(value, at_most, at_least):
    assert (wording.number(value, "at most"), wording.number(value, "at least")) == (
        at_most,
        at_least,
    )


def test_77_classes_fit_a_screen_with_the_weakest_first():
    generator = np.random.default_rng(0)
    y = generator.integers(77, size=4000)
    answers = np.where((y == 40) & (generator.random(4000) < 0.7), 0, y)
    lines = repr(core.certify_predictions(y, answers, per_class=True)).splitlines()
    assert len(lines) <= 30
    assert next(line for line in lines if "class '" in line).startswith("  - class '40'")


def test_an_abstention_is_not_called_a_wrong_answer(rows):
    scores = np.stack([rows.score, 1 - rows.score], axis=1)
    options = {"classes": ["leave", "stay"], "require": {"answered_error": 0.1}, "per_class": True}
    text = " ".join(repr(core.certify_predictions(rows.labels, scores, **options)).split())
    assert text.count("answered wrongly or not at all") == 2
    assert "errs or abstains" in text


def test_a_class_name_cannot_steer_the_terminal(tmp_path):
    labels = np.random.default_rng(0).choice(["a\x1b[2Jb", "c\u202ed"], 100)
    cert = core.certify_predictions(labels, labels, per_class=True, by=labels)
    cert.save(tmp_path)
    text = repr(cert) + repr(core.verify(tmp_path, labels, labels, by=labels))
    assert all(line.isprintable() for line in text.splitlines())


def test_a_certificate_prints_on_a_narrow_code_page(monkeypatch):
    output = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", output)
    print(core.certify_predictions(["猫", "dog"] * 50, ["猫", "dog"] * 50))
    assert b"delta was fixed" in output.buffer.getvalue()


def test_a_file_of_positives_alone_promises_nothing_about_other_rows(rows):
    is_positive = rows.labels == "leave"
    labels, scores = rows.labels[is_positive], rows.score[is_positive]
    cert = core.certify_predictions(labels, scores, positive="leave", require={"recall": 0.7})
    assert "among those of 'leave', the one class" in repr(cert).splitlines()[0]
    assert list(cert.statements["rate"]) == ["error", "recall"]
    with pytest.raises(core.PremiseError, match="every row has the same label"):
        core.certify_predictions(labels, scores, positive="leave", rates=["precision"])


def test_the_one_class_of_all_rows_is_named_and_checked(tmp_path):
    labels, answers = ["leave"] * 40, ["leave", "stay"] * 20
    cert = core.certify_predictions(labels, answers, assume=["independent"])
    cert.save(tmp_path / "honest")
    claim = core.verify(tmp_path / "honest", answers, labels).claim
    assert "among those of 'leave', the one class that every counted row has" in claim
    indicators = msgspec.structs.replace(cert.record.indicators, only_class=1)
    forged = msgspec.structs.replace(cert.record, indicators=indicators)
    dataclasses.replace(cert, record=forged).save(tmp_path / "forged")
    with pytest.raises(core.VerificationError, match="has the class 'stay'"):
        core.verify(tmp_path / "forged", None, labels)


def test_verify_puts_the_issuers_choices_in_words(rows, tmp_path):
    core.certify_predictions(rows.labels, rows.score, positive="leave", threshold=0.7).save(
        tmp_path
    )
    choices = core.verify(tmp_path, rows.score, rows.labels).choices
    assert "Cut-off: answering 'leave' above probability 0.7." in choices
    assert not [line for line in choices if " = " in line]
