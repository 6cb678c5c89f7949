"""The `audit` commands, and `to_label.csv` on its trip through a spreadsheet."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import keras_gibbs_core as core
from keras_gibbs_cli.main import main
from keras_gibbs_core.commands import auditing
from keras_gibbs_core.tables.sheets import protected

ODD_IDS = ["007", "1e5", "=SUM(A1)", "+44", "-3", "1234567890123456789", "MARCH1", "1-2", "TRUE"]
ODD_IDS += ["'7", "NA", "1.50", "12:30", "@me"]
PLAN = "plan pool.csv --id id --score p --positive fraud --class ok --class fraud --out audit"


def pool():
    generator = np.random.default_rng(0)
    p = np.append(np.full(len(ODD_IDS), 0.9), generator.beta(0.1, 2, 1000 - len(ODD_IDS)))
    truth = np.where(generator.random(1000) < p, "fraud", "ok")
    columns = {
        "id": [*ODD_IDS, *map(str, range(len(ODD_IDS), 1000))],
        "p": p,
        "old": np.where(p > 0.2, "fraud", "ok"),
        "llm": np.where(generator.random(1000) < 0.9, truth, "ok"),
        "region": generator.choice(["north", "south"], 1000),
        "text": ["=evil()", *(f"note; {number}" for number in range(999))],
    }
    return pd.DataFrame(columns), dict(zip(columns["id"], truth, strict=True))


POOL, TRUTH = pool()


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_pool(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    POOL.to_csv("pool.csv", index=False)


def cli(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return " ".join(result.output.split())


def labelled(flags="--rate precision --rate recall --budget 200", draw=""):
    cli(f"audit {PLAN} {flags}")
    cli(f"audit draw audit pool.csv {draw}")
    sheet = pd.read_csv("audit/to_label.csv", dtype=str, keep_default_na=False)
    assert set(sheet["label"]) == {""}
    return sheet.assign(label=[TRUTH[each.removeprefix("'")] for each in sheet["id"]])


def certify(sheet, flags="", status=0, **saving):
    sheet.to_csv("done.csv", index=False, **saving)
    return cli(f"audit certify audit pool.csv done.csv {flags}", status)


@pytest.mark.parametrize("drops_apostrophes", [False, True])
def test_the_sheet_comes_back_reordered_with_semicolons_and_gives_pythons_result(drops_apostrophes):
    sheet = labelled("--rate precision --rate recall --budget 200 --show text", "--nonce plum")
    assert list(sheet) == ["id", "text", "label"]
    assert {f"'{each}" for each in ODD_IDS} <= set(sheet["id"])
    assert "'=evil()" in set(sheet["text"])
    if drops_apostrophes:
        sheet["id"] = sheet["id"].str.removeprefix("'")
    sheet = sheet.sort_values("label").rename(columns={"label": "verdict"})
    result = json.loads(certify(sheet, "--label verdict --json", sep=";", encoding="utf-8-sig"))
    audit = core.load_audit("audit", POOL["p"], ids=POOL[["id", "text"]])
    cert = audit.certify({row: TRUTH[POOL["id"][row]] for row in audit.rows})
    bounds = [each["bound"] for each in result["guarantees"]["statements"]]
    assert bounds == list(cert.statements["bound"])
    verified = cli("verify audit pool.csv --labels done.csv --expect precision>=0.5")
    assert "the draw was repeated" in verified
    assert audit.digest in verified
    POOL.assign(text=POOL["text"][::-1].to_numpy()).to_csv("pool.csv", index=False)
    assert "column 'text' is not what was" in cli("verify audit pool.csv --labels done.csv", 1)


def test_classes_that_the_plan_does_not_name_are_named_when_certifying():
    cli("audit plan pool.csv --id id --score p --positive fraud --budget 50 --out audit")
    cli("audit draw audit pool.csv")
    sheet = pd.read_csv("audit/to_label.csv", dtype=str, keep_default_na=False)
    sheet["label"] = ["fraud", "N/A", *["ok"] * 48]
    assert "holds 'ok'" in certify(sheet, status=2)
    assert "1 of the 50 drawn rows have no label" in certify(sheet, "--other-class ok")
    assert "have no label" not in certify(sheet, "--other-class ok --other-class N/A")
    assert "'n/a', 'ok' as 'not fraud'" in cli("verify audit pool.csv --labels done.csv")


@pytest.mark.parametrize("text", ["7", "120000", "tx-17", "9f3c-11ab", "case 12", "marble"])
def test_an_id_that_no_spreadsheet_rewrites_is_left_alone(text):
    assert protected(text) == text


@pytest.mark.parametrize(
    ("flags", "rates"),
    [
        ("--against old", ["error_difference"]),
        ("--judge llm", ["error"]),
        ("--by region", ["error"] * 3),
    ],
)
def test_each_job_ends_in_a_certificate_that_verifies(flags, rates):
    result = json.loads(certify(labelled(f"{flags} --budget 80"), "--json"))
    assert [each["rate"] for each in result["guarantees"]["statements"]] == rates
    assert f"{len(rates)} of {len(rates)} statements" in cli(
        "verify audit pool.csv --labels done.csv"
    )


def test_the_sheet_comes_back_as_a_workbook_with_numbers_for_ids():
    sheet = labelled()
    sheet["id"] = [int(each) if each.isdigit() else each for each in sheet["id"]]
    sheet.to_excel("done.xlsx", index=False)
    assert "have no label" not in cli("audit certify audit pool.csv done.xlsx")


def test_half_done_labelling_is_reported_and_can_be_finished():
    sheet = labelled()
    half = sheet.assign(label=sheet["label"].mask(sheet.index >= 150))
    assert "50 of the 200 drawn rows have no label" in certify(half)
    assert "have no label" not in certify(sheet)
    assert "has more labels" in certify(half, status=2)
    assert "labels differ" in cli("verify audit pool.csv --labels done.csv", 1)


def test_a_label_may_be_corrected_and_one_id_retyped():
    sheet = labelled()
    before = certify(sheet)
    assert certify(sheet.replace("'007", "007")) == before
    is_retyped = sheet["id"] == "'007"
    twice = pd.concat([sheet, sheet[is_retyped].assign(id="007")])
    assert "has two labels" in certify(twice, status=2)
    sheet.loc[is_retyped, "label"] = "ok" if TRUTH["007"] == "fraud" else "fraud"
    assert certify(sheet) != before


def test_a_judge_may_leave_a_cell_empty():
    POOL.assign(llm=POOL["llm"].mask(POOL.index == 3)).to_csv("pool.csv", index=False)
    assert len(labelled("--judge llm --budget 50"))


def test_ids_in_a_column_called_label_are_refused_at_once():
    POOL.rename(columns={"id": "label"}).to_csv("pool.csv", index=False)
    assert "rename the column" in cli(f"audit {PLAN.replace(' id ', ' label ')} --budget 50", 2)


def test_verify_takes_the_reviewers_nonce_and_digest():
    certify(labelled(draw="--nonce plum"))
    digest = json.loads(Path("audit/audit.json").read_text())["digest"]
    line = "verify audit pool.csv --labels done.csv"
    assert "nonce is the one that you passed" in cli(f"{line} --nonce plum --digest {digest}")
    assert "yours is 'pIum'" in cli(f"{line} --nonce pIum --digest {digest}", 1)
    assert "audit's digest is" in cli(f"{line} --nonce plum --digest {digest[::-1]}", 1)


def test_a_kept_label_counts_in_a_stratified_sample():
    answers = (POOL.index % 2).astype(str)
    y = pd.Series(answers).mask(POOL.index % 25 == 0, "none").where(POOL.index % 5 == 0)
    pd.DataFrame({"a": answers, "y": y}).to_csv("some.csv", index=False)
    line = "certify-predictions some.csv --label y --answer a --sampled-by answer --keep-label none"
    assert "holds 'none'" in cli(f"{line} --out c", 2)
    cli(f"{line} --class 0 --class 1 --class none --out c")
    assert core.load_certificate("c").error_bound > 0.2


@pytest.mark.parametrize("chosen_by", ["region", "amount", "created_at", None])
def test_a_stratified_sample_that_follows_another_column_is_refused(chosen_by):
    generator = np.random.default_rng(1)
    times = pd.date_range("2026-01-01", periods=1000, freq="h").astype(str)
    table = POOL.assign(amount=generator.permutation(1000), created_at=generator.permutation(times))
    is_drawn = generator.random(1000) < np.where(POOL["p"] > 0.5, 0.8, 0.3)
    if chosen_by:
        is_drawn &= table[chosen_by].rank() < 500
    table = table.assign(y=POOL["id"].map(TRUTH), labeller="Ann")
    table.loc[~is_drawn, ["y", "labeller"]] = None
    table.assign(selected=is_drawn, weight=2.5 * is_drawn).to_csv("some.csv", index=False)
    flags = "--label y --score p --positive fraud --class ok --class fraud --sampled-by answer"
    text = cli(f"certify-predictions some.csv {flags} --out c", 2 if chosen_by else 0)
    assert (f"other values of {chosen_by!r}" if chosen_by else "rows in this pool") in text


def test_what_would_void_the_audit_is_refused_by_name():
    sheet = labelled()
    before = Path("audit/to_label.csv").read_bytes()
    for flags in ("", "--nonce other"):
        assert "second draw is refused" in cli(f"audit draw audit pool.csv {flags}", 2)
    assert Path("audit/to_label.csv").read_bytes() == before
    assert "such as '1.23457E+18', are unknown" in certify(
        sheet.replace("'1234567890123456789", "1.23457E+18"), status=2
    )
    assert "repeats the id" in certify(pd.concat([sheet, sheet[:1]]), status=2)
    POOL.assign(p=POOL["p"] * 0.999).to_csv("pool.csv", index=False)
    assert "pool has changed" in certify(sheet, status=2)


def test_the_models_answer_is_not_shown():
    assert "cannot take 'p'" in cli(f"audit {PLAN} --budget 50 --show p", 2)
    assert "no column 'txet'" in cli(f"audit {PLAN} --budget 50 --show txet", 2)


@pytest.mark.parametrize(
    ("flags", "method"),
    [
        ("--sampled-by answer", "stratified"),
        ("--sampled-by old", "stratified"),
        ("--prevalence 0.01", "prevalence"),
    ],
)
def test_labels_that_exist_already(flags, method):
    has_label = (POOL["old"] == "fraud") if "old" in flags else (POOL["p"] > 0.5)
    has_label |= POOL.index % 5 == 0
    table = POOL.assign(y=POOL["id"].map(TRUTH).where(has_label))[["p", "old", "y"]]
    (table.dropna() if method == "prevalence" else table).to_csv("some.csv", index=False)
    cli(
        f"certify-predictions some.csv --label y --score p --positive fraud --rate precision {flags} "
        "--class ok --class fraud --out c"
    )
    assert json.loads(cli("verify c some.csv --json"))["method"] == method


@pytest.mark.parametrize(
    ("undrawn", "drawn", "status"), [("", "?", 2), ("-", "?", 2), ("?", "?", 0), (None, "", 2)]
)
def test_a_sample_in_which_drawn_rows_got_no_class_is_refused(undrawn, drawn, status):
    y = POOL["id"].map(TRUTH).mask(POOL.index % 20 == 0, drawn).where(POOL.index % 5 == 0, undrawn)
    POOL.assign(y=y)[["id", "y"]].dropna().to_csv("y.csv", index=False)
    flags = "--id id --label y --score p --positive fraud --sampled-by answer --out c"
    flags += " --class ok --class fraud"
    text = cli(f"certify-predictions pool.csv --labels y.csv {flags}", status)
    assert ("marked in several ways" in text) == bool(status)


def test_the_stored_audit_draws_the_same_rows_and_gives_the_same_certificate():
    stored = Path(__file__).parents[3] / "saved_models" / "audit_v1"
    shutil.copytree(stored, "v1")
    assert "9 of 9 statements" in cli("verify v1/audit v1/pool.csv --labels v1/labelled.csv")
    Path("v1/audit/to_label.csv").rename("before.csv")
    cli("audit certify v1/audit v1/pool.csv v1/labelled.csv --other-class wolf --out again")
    again, before = (core.load_certificate(each).statements for each in ("again", "v1/audit"))
    pd.testing.assert_frame_equal(again, before)
    auditing.draw(Path("v1/audit"), "v1/pool.csv", "quince 4417")
    assert Path("v1/audit/to_label.csv").read_text() == Path("before.csv").read_text()


def test_a_sheet_that_was_sorted_without_its_ids_is_refused_and_a_rewritten_one_is_not():
    amounts = np.random.default_rng(0).choice(["1.5", "1.50", "1.52", "2", "007", "7"], 1000)
    POOL.assign(amount=amounts).to_csv("pool.csv", index=False)
    sheet = labelled("--budget 80 --show text --show amount")
    rounded = sheet.assign(amount=sheet["amount"].astype(float).round(1))
    certify(rounded.assign(text=sheet["text"].str[:7]).sort_values("amount"))
    few = sheet.assign(label=sheet["label"].where(sheet.index < 5, ""))
    for each in (sheet, few, rounded.drop(columns="text")):
        assert "sorted without its ids" in certify(each[::-1].assign(id=list(each["id"])), status=2)
