"""The ways of releases 0.1.0 and 0.2.0, without a framework. The bounds are those that they printed."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import keras_gibbs_core as core
from keras_gibbs_core.certificates import storage
from keras_gibbs_core.commands.verifying import Inputs, verify_predictions
from keras_gibbs_core.errors import VerificationError

STORED = Path(__file__).parents[3] / "saved_models"
ODD = STORED / "odd_v2"
ROWS = pd.read_csv(
    ODD / "rows.csv", dtype=dict.fromkeys(["code", "answer", "shop"], str), keep_default_na=False
)
FUNCTION = STORED / "more_v2/function"
with np.load(STORED / "more_v2/arrays.npz") as arrays:
    X, Y = arrays["x"], arrays["y"]
ISSUERS = {
    "model": lambda x: x[:, 0] > 0,
    "groups": np.arange(900) // 2,
    "by": np.where(X[:, 1] > 0, "north", "south"),
    "against": lambda x: x[:, 1] > 0,
}


def rewritten(folder, target, change):
    """A copy in the same format, whose hashes fit what `change` did to its fields and arrays."""
    fields = json.loads((folder / "certificate.json").read_text())
    for name in ("kind", "arrays", "model_file_sha256", "sha256"):
        del fields[name]
    arrays = dict(np.load(folder / "arrays.npz")) if (folder / "arrays.npz").exists() else {}
    change(fields, arrays)
    for name, content in storage.pack_fields(fields, arrays, None).items():
        (target / name).write_bytes(content)
    return target


def test_a_tie_counts_as_any_class_and_the_difference_keeps_its_formula():
    new, old = (ROWS.filter(regex=f"^{letter}").to_numpy() for letter in "pq")
    result = core.verify(ODD / "ties", new, ROWS["label"], against=old)
    assert (result.error_bound, result.unchecked) == (0.3530774532904286, ())
    certificate = core.load_certificate(ODD / "ties")
    assert certificate.bound("precision") == 0.5083228433267706
    assert certificate.bound("error_difference") == -0.04102624702762121


def test_rounded_scores_count_as_written_and_the_verifier_is_told():
    result = core.verify(ODD / "rounded", ROWS["p2"], ROWS["label"] == 2)
    assert result.error_bound == 0.22047087860575104
    at_the_cut = ((ROWS["p2"] == 0.5) & (ROWS["label"] != 2)).sum()
    assert f"rounded, and {at_the_cut} row(s)" in result.cautions[0]
    assert "only for scores that are rounded" in result.headline


def test_codes_that_differ_in_leading_zeros_are_one_class_and_one_subgroup():
    rows = ROWS[ROWS["code"] != "NA"]
    result = core.verify(ODD / "codes", rows["answer"], rows["code"], by=rows["shop"])
    assert (result.error_bound, result.unchecked) == (0.18677424579002022, ())
    moved = rows["shop"].replace("7", "8")
    with pytest.raises(VerificationError, match="in '007' differs"):
        core.verify(ODD / "codes", rows["answer"], rows["code"], by=moved)


def test_a_file_is_read_with_the_missing_labels_classes_and_groups_of_the_release():
    result = verify_predictions(ODD / "command", Inputs(ODD / "rows.csv")).result
    assert (result.error_bound, result.unchecked) == (0.20289812844901509, ())
    assert "97 of the file's 300 rows were left out" in result.claim


def test_what_the_verifier_lacks_comes_from_the_certificate_and_is_named_as_trusted():
    result = core.verify(FUNCTION, X, Y)
    assert (result.error_bound, result.recounted) == (0.18608339226606693, False)
    assert result.headline.startswith("Verified from recorded answers only")
    assert "error" in result.unchecked  # so its own answers meet no expectation
    for word in ("stored groups", "stored subgroups", "recorded answers", "format 2"):
        assert word in " ".join(result.trusted)
    assert core.verify(FUNCTION, X, Y, model=ISSUERS["model"]).unchecked == ("error_difference",)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"groups": np.arange(900) // 3}, "groups differ"),
        ({"by": ISSUERS["by"][::-1]}, "in 'north' differs"),
        ({"model": lambda x: x[:, 0] > 1}, "`error` differs"),
        ({"against": lambda x: x[:, 0] > 1}, "`error_difference` differs"),
    ],
)
def test_what_the_verifier_brings_comes_before_what_is_stored(other, message):
    assert core.verify(FUNCTION, X, Y, **ISSUERS).recounted
    with pytest.raises(VerificationError, match=message):
        core.verify(FUNCTION, X, Y, **ISSUERS | other)


def test_saving_again_leaves_every_row_out_and_keeps_the_conventions(tmp_path):
    core.load_certificate(FUNCTION).save(tmp_path / "again")
    assert [each.name for each in (tmp_path / "again").iterdir()] == ["certificate.json"]
    result = core.verify(tmp_path / "again", X, Y, **ISSUERS)
    assert (result.recounted, result.unchecked) == (True, ())
    again = core.load_certificate(tmp_path / "again")
    assert again.bound("error_difference", subgroup="north") == -0.21977444314344746
    assert core.verify(tmp_path / "again", X, Y).headline.startswith("Not recounted")
    unknown = rewritten(tmp_path / "again", tmp_path, lambda fields, _: fields.update(issued_as=7))
    with pytest.raises(VerificationError, match="no earlier format"):
        core.load_certificate(unknown)


def test_stored_answers_of_a_dataset_are_counted_in_any_order():
    assert core.verify(STORED / "more_v2/dataset", X[::-1], Y[::-1]).recounted_statements > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f, a: f.update(error_bound=0.1), "statements.error.bound"),
        (lambda f, a: f["statements"][-1].update(bound=-0.3), "`error_difference` in 'south'"),
        (lambda f, a: f["statements"].pop(), "not those that the plan asks for"),
        (lambda f, a: f.update(assumed=["independent"]), "unknown field"),
        (lambda f, a: a.update(answers=a["labels"]), "`error` differs"),
        (lambda f, a: a.update(labels=a["answers"]), "`labels` differs"),
        (lambda f, a: a.update(subgroups=a["subgroups"] + 1), "stands for nothing"),
        (lambda f, a: a.update(groups=a["groups"][1:]), "`groups` is missing, or does not fit"),
        (lambda f, a: a.pop("old_wrong"), "`old_wrong` is missing"),
        (lambda f, a: a.update(more=a["labels"]), "`more`"),
    ],
)
def test_a_forged_field_or_array_is_named(change, message, tmp_path):
    with pytest.raises(VerificationError, match=message):
        core.verify(rewritten(FUNCTION, tmp_path, change), X, Y)


def test_a_frame_of_format_1_may_hold_its_whole_numbers_as_floats():
    table = pd.read_csv(STORED / "runs_v1/new.csv")
    x = table[["visits", "spend"]].astype(float)
    result = core.verify(STORED / "runs_v1/function", x, table["renewed"] == "yes")
    assert (result.error_bound, result.recounted_statements) == (0.32552478942579804, 1)


def test_a_new_kind_of_statement_cannot_borrow_the_earlier_conventions(tmp_path):
    scores = ROWS.filter(regex="^p").to_numpy()
    core.certify_predictions(ROWS["label"], scores, require={"coverage": 0.8}).save(
        tmp_path / "new"
    )
    forged = rewritten(tmp_path / "new", tmp_path, lambda fields, _: fields.update(issued_as=2))
    with pytest.raises(VerificationError, match="an earlier one, could not"):
        core.load_certificate(forged)


def test_labels_count_as_one_class_only_if_the_claim_says_so(tmp_path):
    rows = ROWS[ROWS["code"] != "NA"]
    labels = rows["code"].mask((rows["code"] == "01") & (rows.index % 2 == 0), "001")
    with pytest.raises(VerificationError, match="'001', '01' as one class"):
        core.verify(ODD / "codes", rows["answer"], labels)
    told = rewritten(ODD / "codes", tmp_path, lambda f, _: f.update(merged_labels=[["001", "01"]]))
    assert "as one class" in core.verify(told, rows["answer"], labels).claim


def test_no_other_code_asks_in_which_format_a_certificate_was_issued():
    found = Path(core.__file__).parents[1].glob("keras_gibbs*/**/*.py")
    sources = [path for path in found if "migrations" not in path.parts]
    assert sources
    assert not [path for path in sources if ".issued_as" in path.read_text(encoding="utf-8")]
