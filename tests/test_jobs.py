"""Routing tickets, scoring risk and gating a release, from Python and from a file of predictions."""

import json
import re

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy import special
from sklearn import metrics

import keras_gibbs as kg
from helpers import cli

INTENTS = np.array(["card", "cash", "fees", "pin", "refund", "top_up"])
COSTS = {"fair": {"fair": 0, "fraud": 1}, "fraud": {"fair": 8, "fraud": 0}}
GATE = ("recall>=0.8", "error_difference<=0.005")


def tickets(rows, seed):
    """Logits and intents. The model knows little of "refund"."""
    generator = np.random.default_rng(seed)
    y = generator.integers(len(INTENTS), size=rows)
    strength = np.where(INTENTS[y] == "refund", 1.2, 3.5)
    logits = generator.normal(size=(rows, len(INTENTS))) + strength[:, None] * np.eye(6)[y]
    return logits.astype("float32"), INTENTS[y]


def payments(rows, seed, strength=3.5):
    """Labels, a new model's probability of fraud and its delay in days, and an old one's answers."""
    generator = np.random.default_rng(seed)
    is_fraud = generator.random(rows) < 0.2
    noise = generator.normal(size=rows)
    old_logit = noise + generator.normal(size=rows) + 3.5 * is_fraud - 2
    return pd.DataFrame(
        {
            "label": np.where(is_fraud, "fraud", "fair"),
            "score": special.expit(noise + strength * is_fraud - 2),
            "old": np.where(old_logit > 0, "fraud", "fair"),
            "delay": np.minimum(generator.pareto(2, rows), 30),
        }
    )


def from_file(table, *flags, status=0):
    table.to_csv("rows.csv", index=False)
    command = ["certify-predictions", "rows.csv", "--label", "label", "--out", "cert"]
    return cli(*command, *flags, status=status)


def assert_same_statements(first, second):
    pd.testing.assert_frame_equal(first.statements, second.statements, rtol=1e-6)


def assert_true_and_useful(cert, observed, true, slack):
    """`observed` and `true` come from scikit-learn or NumPy, on these rows and on many new ones."""
    for rate, value in true.items():
        statement = cert.statement(rate)
        assert statement.observed == pytest.approx(observed[rate], abs=0.004), rate
        room = (statement.bound - value) * (1 if statement.side == "at most" else -1)
        assert 0 < room < slack[rate], rate


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_tickets_get_means_over_classes_and_the_weak_intent_is_proven():
    def measured(logits, y):
        answers = INTENTS[logits.argmax(axis=1)]
        return {
            "macro_f1": metrics.f1_score(y, answers, average="macro"),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, answers),
            "top_3_error": 1 - metrics.top_k_accuracy_score(y, logits, k=3),
        }

    logits, y = tickets(2000, seed=0)
    scores = pd.DataFrame(special.softmax(logits.astype(float), axis=1), columns=INTENTS)
    true = measured(*tickets(30_000, seed=1))
    cert = kg.certify_predictions(y, scores, rates=list(true), per_class=True, sides="both")
    assert_true_and_useful(cert, measured(logits, y), true, dict.fromkeys(true, 0.07))
    least = {name: cert.bound("class_error", subgroup=name, side="at least") for name in INTENTS}
    assert [name for name in INTENTS if least[name] > cert.error_bound] == ["refund"]

    rates = [flag for rate in true for flag in ("--rate", rate)]
    table = scores.add_prefix("p_").assign(label=y)
    from_file(table, "--scores", "p_*", *rates, "--per-class", "--sides", "both")
    assert_same_statements(kg.load_certificate("cert"), cert)
    assert "Verified" in cli("verify", "cert", "rows.csv").stdout


def test_a_short_list_keeps_its_promise_in_predict_and_in_the_export():
    model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(6, "softmax")])
    model.set_weights([2 * np.eye(6), np.zeros(6)])
    x, y = tickets(2000, seed=0)
    cert = kg.certify_holdout(model, x, y, classes=INTENTS, require={"coverage": 0.98})
    new_x, new_y = tickets(5000, seed=1)
    lists = cert.predict(new_x)["answers"]
    assert np.mean([label in each for label, each in zip(new_y, lists, strict=True)]) >= 0.98
    assert 1 < lists.map(len).mean() <= cert.bound("list_size") < 3
    assert lists.str[0].tolist() == INTENTS[new_x.argmax(axis=1)].tolist()

    cert.export("export")
    served = tf.saved_model.load("export")
    padded = served.signatures["serving_default"](x=new_x)["class_ids"].numpy()
    assert [INTENTS[row[row >= 0]].tolist() for row in padded] == lists.tolist()

    table = pd.DataFrame(np.asarray(model(x)), columns=INTENTS).add_prefix("p_").assign(label=y)
    from_file(table, "--scores", "p_*", "--require", "coverage=0.98")
    recorded = kg.load_certificate("cert")
    assert recorded.bound("list_size") == pytest.approx(cert.bound("list_size"), abs=0.05)


def test_risk_gets_f1_auc_a_cost_and_a_loss_of_ones_own():
    def measured(table):
        is_fraud, is_flagged = table["label"] == "fraud", table["score"] > 0.5
        return {
            "f1": metrics.f1_score(is_fraud, is_flagged),
            "auc": metrics.roc_auc_score(is_fraud, table["score"]),
            "cost": np.mean(8 * (is_fraud & ~is_flagged) + (~is_fraud & is_flagged)),
            "delay": table["delay"].mean(),
        }

    table = payments(3000, seed=0)
    cert = kg.certify_predictions(
        table["label"],
        table["score"],
        positive="fraud",
        rates=["f1", "auc", kg.Loss("delay", table["delay"], maximum=30)],
        costs=COSTS,
    )
    slack = {"f1": 0.05, "auc": 0.03, "cost": 0.12, "delay": 0.2}
    assert_true_and_useful(cert, measured(table), measured(payments(100_000, seed=1)), slack)

    pd.DataFrame(COSTS).T.rename_axis("label").to_csv("costs.csv")
    flags = ["--score", "score", "--positive", "fraud", "--rate", "f1", "--rate", "auc"]
    from_file(table, *flags, "--loss", "delay=30", "--costs", "costs.csv")
    assert_same_statements(kg.load_certificate("cert"), cert)
    assert "not recounted" not in cli("verify", "cert", "rows.csv").stdout


@pytest.mark.parametrize(
    ("rows", "strength", "status", "reason"),
    [
        (3000, 3.5, 0, r"recall>=0.8 is shown"),
        (60, 3.5, 4, r"was observed \(indicator\)\. About [\d,]+ new rows"),
        (3000, 1.5, 4, r"error_difference<=0.005 is not shown.*unlikely to help"),
    ],
    ids=["better", "too few rows", "worse"],
)
def test_a_release_is_gated_and_signed_off(rows, strength, status, reason, tmp_path):
    table = payments(rows, seed=0, strength=strength)
    cert = kg.certify_predictions(
        table["label"],
        table["score"],
        positive="fraud",
        threshold=0.5,
        rates=["recall"],
        against=table["old"],
    )
    verdict = cert.meets(*GATE)
    assert bool(verdict) == (status == 0)
    assert re.search(reason, " ".join(verdict.reasons))

    expect = [flag for each in GATE for flag in ("--expect", each)]
    flags = ["--score", "score", "--positive", "fraud", "--threshold", 0.5, "--against", "old"]
    result = json.loads(from_file(table, *flags, *expect, "--json", status=status).stdout)
    assert result["expectations"] == {"met": status == 0, "reasons": list(verdict.reasons)}
    assert kg.load_certificate("cert").threshold == 0.5
    cli("verify", "cert", "rows.csv", *expect, status=status)

    cli("report", "cert", "rows.csv", "--out", "card.md", "--title", "Fraud", "--about", "In May.")
    card = (tmp_path / "card.md").read_text(encoding="utf-8")
    assert card.startswith("# Fraud\n")
    assert "In May." in card
    assert f"| recall | at least {np.floor(1e4 * cert.bound('recall')) / 100:.2f}% |" in card


@pytest.mark.parametrize(
    ("column", "options", "flags", "cause"),
    [
        (
            "score",
            lambda table: {"rates": [kg.Loss("delay", table["delay"], maximum=2)]},
            ["--score", "score", "--loss", "delay=2"],
            "'delay' must be from 0 to its maximum, 2,",
        ),
        (
            "score",
            lambda table: {"costs": {"fair": COSTS["fair"]}},
            ["--score", "score", "--costs", "costs.csv"],
            "one row for each class, and has none or several for 'fraud'",
        ),
        (
            "old",
            lambda table: {"rates": ["auc"]},
            ["--answer", "old", "--rate", "auc"],
            "`auc` needs probabilities, and the model gave only answers",
        ),
    ],
    ids=["a loss above its maximum", "costs that lack a class", "AUC without scores"],
)
def test_bad_input_gets_one_message_that_names_the_cause(column, options, flags, cause, tmp_path):
    table = payments(300, seed=0)
    with pytest.raises(ValueError, match=cause):
        kg.certify_predictions(table["label"], table[column], positive="fraud", **options(table))
    (tmp_path / "costs.csv").write_text("label,fair,fraud\nfair,0,1\n")
    result = from_file(table, *flags, "--positive", "fraud", status=2)
    assert cause in " ".join(result.stderr.split())
    assert result.stderr.count("Error") == 1
    assert not (tmp_path / "cert").exists()


@pytest.mark.parametrize(
    ("expected", "cause"),
    [("recal>=0.8", "'recall'"), ("recall=>0.8", "<= or >="), ("recall>=80", "no percentage")],
)
def test_a_misspelt_expectation_is_a_mistake_and_no_verdict(expected, cause, tmp_path):
    table = payments(300, seed=0)
    cert = kg.certify_predictions(table["label"], table["old"], positive="fraud", rates=["recall"])
    with pytest.raises(ValueError, match=cause):
        cert.meets(expected)
    flags = ["--answer", "old", "--positive", "fraud"]
    assert cause in from_file(table, *flags, "--expect", expected, status=2).stderr
    assert not (tmp_path / "cert").exists()


def test_verify_does_not_pass_an_expectation_on_a_rate_that_the_certificate_lacks():
    from_file(payments(300, seed=0), "--answer", "old")
    result = cli("verify", "cert", "rows.csv", "--expect", "eror<=0.5", status=4)
    assert "the certificate bounds only error" in result.stdout
