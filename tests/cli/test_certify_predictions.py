"""`certify-predictions`, and `verify` of what it wrote. Neither runs a model."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import keras_gibbs_core as core
from helpers import cli, python
from keras_gibbs_cli.main import main

SCORE = ("--label", "left", "--score", "score", "--positive", "yes")


def scored(rows=2000, seed=0):
    generator = np.random.default_rng(seed)
    score = generator.beta(0.5, 0.8, rows)
    left = generator.random(rows) < score
    return pd.DataFrame(
        {
            "id": generator.permutation(rows),
            "region": generator.choice(["north", "south"], rows),
            "left": np.where(left, "yes", "no"),
            "score": score,
            "answer": np.where(score > 0.5, "yes", "no"),
            "old": np.where(score + generator.normal(size=rows) > 0.5, "Yes", "No"),
            "delay": np.where(left != (score > 0.5), generator.integers(1, 31, rows), 0),
        }
    )


TABLE = scored()
WRONG = TABLE["answer"] != TABLE["left"]


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("scored.csv", index=False)


def certify(*flags, file="scored.csv", status=0):
    return cli("certify-predictions", file, "--out", "c", *flags, status=status)


def verified(*flags, file="scored.csv", status=0):
    return json.loads(cli("verify", "c", file, "--json", *flags, status=status).stdout)


def test_no_framework_is_started():
    code = """
import sys
from keras_gibbs_cli.main import main
flags = "--label left --score score --positive yes --rate precision --by region --against old"
for line in (f"certify-predictions scored.csv {flags} --out c", "verify c scored.csv"):
    main([*line.split(), "--model-file", "scored.csv"], standalone_mode=False)
print(sorted({"tensorflow", "keras", "jax", "matplotlib"} & set(sys.modules)))
"""
    printed = python(code)
    assert printed.endswith("[]\n")
    assert "9 of 9 statements were counted again" in printed


def test_verify_finds_groups_subgroups_old_answers_and_losses_without_options():
    TABLE.assign(home=TABLE["id"] // 2).to_csv("homes.csv", index=False)
    flags = ("--group", "home", "--by", "region", "--against", "old", "--loss", "delay=30")
    certify(*SCORE, *flags, file="homes.csv")
    assert core.load_certificate("c").n == 1000
    result = verified(file="homes.csv")
    assert (result["unchecked"], result["recounted_statements"]) == ([], 9)
    for column, values in {"delay": TABLE["delay"] // 2, "old": TABLE["left"]}.items():
        pd.read_csv("homes.csv").assign(**{column: values}).to_csv("other.csv", index=False)
        assert "differs" in verified(file="other.csv", status=1)["reason"]


def test_verify_tries_no_other_reading():
    TABLE.to_csv("semicolons.csv", index=False, sep=";")
    certify(*SCORE, "--separator", ";", file="semicolons.csv")
    assert "no column 'left'" in cli("verify", "c", "scored.csv", status=2).stderr
    assert verified("--separator", ",")["verified"]
    TABLE.to_parquet("same.parquet")
    assert verified(file="same.parquet")["verified"]


def test_a_certificate_that_was_not_recounted_is_no_success():
    core.certify_predictions(TABLE["left"], TABLE["answer"]).save("c")
    result = verified("--label", "left", status=4)
    assert result["headline"].startswith("Not recounted")
    assert not result["verified"]
    assert verified("--label", "left", "--answer", "answer")["verified"]


def test_a_certificate_of_class_numbers_verifies_against_the_names_that_load_numbered():
    numbers = (TABLE["left"] == "yes").astype(int)
    core.certify_predictions(numbers, TABLE["score"]).save("c")
    assert verified("--label", "left", "--score", "score")["verified"]


def test_an_expectation_asks_for_its_rate_and_moves_no_cutoff():
    printed = certify(*SCORE, "--expect", "recall>=0.95", "--expect", "error<=0.3", status=4).stdout
    assert "recall>=0.95 is not shown" in printed
    assert "error<=0.3 is shown" in printed
    certificate = core.load_certificate("c")
    found = ~WRONG[TABLE["left"] == "yes"]
    assert certificate.threshold == 0.5
    assert certificate.bound("recall") == pytest.approx(
        stats.beta.ppf(0.025, found.sum(), (~found).sum() + 1)
    )
    assert verified("--expect", "recall>=0.6")["expectations"]["met"]
    assert not verified("--expect", "recall>=0.95", status=4)["expectations"]["met"]
    absent = verified("--expect", "precision>=0.1", status=4)
    assert "bounds only error (at most), recall" in absent["expectations"]["reasons"][0]


def test_a_statement_that_was_not_recounted_meets_no_expectation():
    core.certify_predictions(TABLE["left"], TABLE["answer"], against=TABLE["old"]).save("c")
    flags = ("--label", "left", "--answer", "answer", "--expect", "error_difference<=0")
    assert "not counted again" in verified(*flags, status=4)["expectations"]["reasons"][0]
    assert verified(*flags, "--against", "old")["expectations"]["met"]


def test_a_requirement_that_cannot_be_met_has_the_status_of_a_gate(tmp_path):
    certify(*SCORE, "--require", "recall=0.9999", status=4)
    assert not (tmp_path / "c").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--score delay", "--score is given 2 times"),
        ("--from-logits --from-probabilities", "is given 2 times"),
        ("--answer answer", "Give one of"),
        ("--expect recall=0.8", "as in 'recall>=0.8'"),
        ("--expect recal>=0.8", "recal"),
        ("--expect recall>=80", "no percentage"),
        ("--expect recall<=0.8", "--sides both"),
        ("--expect cost<=1", "--costs"),
        ("--loss delay", "such as delay=30"),
        ("--loss delay=10", "from 0 to its maximum"),
        ("--loss left=1", "no other role"),
        ("--assume lucky", "independent"),
    ],
)
def test_a_wrong_option_is_refused_and_nothing_is_written(flags, message, tmp_path):
    assert message in certify(*SCORE, *flags.split(), status=2).stderr
    assert not (tmp_path / "c").exists()


def test_both_sides_give_the_exact_interval():
    certify(*SCORE, "--sides", "both", "--expect", "error>=0.1")
    errors, rows = WRONG.sum(), len(WRONG)
    interval = stats.binomtest(errors, rows).proportion_ci(0.95)
    certificate = core.load_certificate("c")
    assert (certificate.bound(side="at least"), certificate.bound()) == pytest.approx(interval)


@pytest.mark.parametrize("names", [("yes", "no"), (1, 0)])
def test_costs_are_matched_by_name_and_a_loss_by_its_column(names, tmp_path):
    yes, no = names
    TABLE.assign(left=np.where(TABLE["left"] == "yes", yes, no)).to_csv("t.csv", index=False)
    (tmp_path / "costs.csv").write_text(f",{no},{yes}\n{yes},10,0\n{no},0,1.5\n")
    flags = ("--label", "left", "--score", "score", "--positive", yes)
    certify(*flags, "--costs", "costs.csv", "--loss", "delay=30", file="t.csv")
    observed = core.load_certificate("c").statements.set_index("rate")["observed"]
    assert observed["cost"] == pytest.approx(
        np.mean(WRONG * np.where(TABLE.left == "yes", 10, 1.5))
    )
    assert observed["delay"] == pytest.approx(TABLE["delay"].mean())
    assert verified(file="t.csv")["unchecked"] == []


def test_a_column_of_scores_for_each_class_in_any_order():
    table = TABLE.assign(p_yes=TABLE["score"], p_no=1 - TABLE["score"])
    table.to_csv("wide.csv", index=False)
    certify("--label", "left", "--scores", "p_*", "--rate", "macro_f1", file="wide.csv")
    assert core.load_certificate("c").empirical_error == WRONG.mean()
    table.iloc[:, ::-1].to_csv("turned.csv", index=False)
    assert verified(file="turned.csv")["unchecked"] == []


def test_answers_that_look_like_scores_stay_answers():
    codes = {"yes": "0.25", "no": "0.75"}
    TABLE.replace({"left": codes, "answer": codes}).to_csv("codes.csv", index=False)
    certify("--label", "left", "--answer", "answer", file="codes.csv")
    assert core.load_certificate("c").empirical_error == WRONG.mean()
    assert verified(file="codes.csv")["verified"]


def test_standard_input_is_read_once():
    for command in (["certify-predictions", "-", *SCORE, "--out", "c"], ["verify", "c", "-"]):
        result = CliRunner().invoke(main, command, TABLE.to_csv(index=False))
        assert result.exit_code == 0, result.output


def test_an_id_that_repeats_is_refused_unless_independence_is_assumed():
    lines = TABLE.head(100).rename(columns={"id": "customer_id"})
    pd.concat([lines] * 20).sample(frac=1, random_state=0).to_csv("lines.csv", index=False)
    assert "--group customer_id" in certify(*SCORE, file="lines.csv", status=2).stderr
    certify(*SCORE, "--assume", "independent", file="lines.csv")
    assert "independent" in cli("verify", "c", "lines.csv").stdout.splitlines()[0]


def test_text_from_a_file_cannot_steer_the_terminal():
    name = "\x1b[2J\u202eok"
    TABLE.replace({"north": name, "no": name}).to_csv(f"{name}.csv", index=False)
    runs = [
        ["certify-predictions", f"{name}.csv", *SCORE, "--by", "region", "--out", "c"],
        ["verify", "c", f"{name}.csv"],
        ["verify", "c", f"{name}.csv", "--label", "absent"],
    ]
    for command in runs:
        printed = CliRunner().invoke(main, command, color=True).output
        assert "\\x1b[2J" in printed
        assert not {"\x1b", "\u202e"} & set(printed)


def test_labels_from_a_second_file_are_matched_by_id():
    TABLE.drop(columns="left").to_csv("answers.csv", index=False)
    labelled = TABLE.sample(600, random_state=0)
    labelled[["left", "id"]].to_csv("labels.csv", index=False)
    assert "--labels" in certify(*SCORE, "--id", "id", status=2).stderr
    certify(*SCORE, "--labels", "labels.csv", "--id", "id", file="answers.csv")
    assert core.load_certificate("c").empirical_error == WRONG[labelled.index].mean()
    assert "Pass it as --labels" in cli("verify", "c", "answers.csv", status=2).stderr
    assert verified("--labels", "labels.csv", file="answers.csv")["verified"]


def test_labels_that_follow_the_answers_are_refused():
    flagged = TABLE[TABLE["score"] > 0.5]
    pd.concat([flagged, TABLE.drop(flagged.index).head(100)]).to_csv("labels.csv", index=False)
    flags = (*SCORE, "--labels", "labels.csv", "--id", "id")
    assert "--assume labelled_at_random" in certify(*flags, status=2).stderr
