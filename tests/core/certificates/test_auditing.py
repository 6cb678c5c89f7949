"""Planning, drawing, certifying and verifying an audit in Python."""

import copy

import msgspec
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import keras_gibbs_core as core
from keras_gibbs_core.certificates import storage
from keras_gibbs_core.certificates.record import FORMAT_VERSION

GENERATOR = np.random.default_rng(0)
SCORES = GENERATOR.beta(0.2, 1.5, 3000)
TRUTH = np.where(GENERATOR.random(3000) < SCORES, "fraud", "ok")
ANSWERS = np.where(SCORES > 0.5, "fraud", "ok")
COLUMNS = {
    "by": GENERATOR.choice(["north", "south"], 3000),
    "against": np.where(SCORES > 0.3, "fraud", "ok"),
    "judge": np.where(GENERATOR.random(3000) < 0.9, TRUTH, ANSWERS),
    "ids": [f"case {number}" for number in range(3000)],
}


def planned(**options):
    options = {"budget": 200, "positive": "fraud", "rates": ["precision", "recall"]} | options
    return core.plan_audit(SCORES, **{"classes": ["ok", "fraud"]} | options)


def labels_of(audit, nonce=None):
    return {row: TRUTH[row] for row in audit.draw(nonce)}


def test_precision_is_the_hypergeometric_limit_among_the_flagged_rows():
    audit = planned(rates=["precision"], budget=100)
    rows = audit.draw()
    assert len(set(rows)) == 100
    assert set(ANSWERS[rows]) == {"fraud"}
    flagged, wrong = np.sum(ANSWERS == "fraud"), np.sum(TRUTH[rows] == "ok")
    most = np.flatnonzero(stats.hypergeom.cdf(wrong, flagged, np.arange(flagged), 100) >= 0.05)[-1]
    cert = audit.certify(pd.Series(TRUTH).iloc[rows])
    assert cert.bound("precision") == pytest.approx(1 - most / flagged)
    assert (cert.method, cert.n, cert.error_bound, cert.empirical_error) == ("audit", 100, 1, None)


def test_the_claim_is_about_this_pool_and_names_its_one_premise():
    audit = planned()
    text = " ".join(repr(audit.certify(labels_of(audit))).split())
    assert "these 3,000 rows and no others, provided that the issuer planned and drew only" in text
    assert "new examples" not in text
    assert "independent" not in text


def test_a_comparison_labels_only_where_the_models_differ():
    audit = core.plan_audit(ANSWERS, budget=100, against=COLUMNS["against"])
    rows = audit.draw()
    assert (ANSWERS[rows] != COLUMNS["against"][rows]).all()
    assert list(audit.certify(labels_of(audit)).statements["rate"]) == ["error_difference"]


def test_the_forecast_is_near_the_result_and_improves_with_the_budget():
    audit = planned(budget=600)
    now, later = audit.forecast(), audit.forecast(2400)
    result = audit.certify(labels_of(audit)).statements["bound"]
    assert list(now["expected"]) == pytest.approx(list(result), abs=0.08)
    assert (now["flawless"] > now["expected"]).all()
    assert later["expected"][1] > now["expected"][1]
    assert audit.digest in repr(audit)
    assert "with 2,400 labels" in repr(audit)


def test_a_reviewer_sends_a_nonce_and_verifies_later(tmp_path):
    (tmp_path / "model.onnx").write_text("weights")
    first = planned(rates=["error"], model_file=tmp_path / "model.onnx", **COLUMNS)
    first.save(tmp_path / "audit")
    labels = labels_of(core.load_audit(tmp_path / "audit", SCORES, **COLUMNS), "plum 8841")
    core.load_audit(tmp_path / "audit", SCORES, **COLUMNS).certify(labels).save(tmp_path / "c")
    result = core.verify(
        tmp_path / "c", SCORES, labels, model_file=tmp_path / "model.onnx", **COLUMNS
    )
    assert "'plum 8841'" in result.claim
    assert first.digest in result.claim
    assert result.unchecked == ()
    stored = "".join(file.read_text() for file in tmp_path.glob("*/*"))
    assert "case " not in stored
    assert len(stored) < 6000
    with pytest.raises(ValueError, match="drawn already, with the nonce 'plum 8841'"):
        first.draw("another")

    row, undrawn = next(iter(labels)), min(set(range(3000)) - set(labels))
    for forged, reason in [
        (labels | {row: "ok" if labels[row] == "fraud" else "fraud"}, "labels differ"),
        (labels | {undrawn: "ok"}, "not the position of a drawn row"),
    ]:
        with pytest.raises(core.VerificationError, match=reason):
            core.verify(tmp_path / "c", SCORES, forged, **COLUMNS)


@pytest.mark.parametrize("name", [*COLUMNS, "predictions"])
def test_a_changed_pool_is_refused_by_the_name_of_its_column(name, tmp_path):
    planned(rates=["error"], **COLUMNS).save(tmp_path)
    given = {"predictions": SCORES, **COLUMNS}
    with pytest.raises(ValueError, match=f"pool has changed: `{name}`"):
        core.load_audit(tmp_path, **given | {name: given[name][::-1]})


def test_whatever_the_issuer_may_choose_changes_the_digest():
    changes = [{}, {"budget": 201}, {"delta": 0.1}, {"threshold": 0.4}, {"rates": ["recall"]}]
    changes += [{name: COLUMNS[name]} for name in ("by", "against", "ids")]
    assert len({planned(**each).digest for each in changes}) == len(changes)
    assert list(planned().draw()) == list(planned().draw()) != list(planned().draw("x"))


@pytest.mark.parametrize(
    "nonce", ["plum 1\ufe00", "\u0440lum 1", "plum  1", "plum 1 ", "p|um", "", 7]
)
def test_a_nonce_that_only_looks_like_the_reviewers_is_refused(nonce):
    with pytest.raises(ValueError, match="ASCII"):
        planned().draw(nonce)


@pytest.mark.parametrize("ids", [None, COLUMNS["ids"]])
def test_a_nonce_leaves_the_premise_that_the_examples_stayed_in_place(ids):
    audit = planned(ids=ids)
    text = repr(audit.certify(labels_of(audit, "plum")))
    assert ("changed places" in text) == (ids is None)
    assert ("names the same example" in text) == (ids is not None)


@pytest.mark.parametrize("mark", ["", " ", "N/A", "nan"])
def test_a_mark_for_no_answer_does_not_become_a_class(mark):
    with pytest.raises(ValueError, match="for no label"):
        core.plan_audit([mark, *ANSWERS], budget=50)


def test_a_word_for_missing_is_a_class_if_it_is_listed():
    answers = ["none", "mild", "severe"] * 4
    audit = core.plan_audit(answers, budget=12, classes=answers[:3])
    assert audit.certify({row: answers[row] for row in audit.draw()}).error_bound == 0


def test_the_claim_names_the_spellings_that_count_as_one_class():
    audit, labels = core.plan_audit(["a", "b"] * 4, budget=8), "Abababab"
    text = repr(audit.certify({row: labels[row] for row in audit.draw()}))
    assert "counting as one class the labels 'A' and 'a'" in text


def test_a_rate_of_the_pool_is_not_called_that_of_the_drawn_rows():
    audit = planned(rates=["error"], against=COLUMNS["against"])
    assert "points, from 100 draws" in " ".join(repr(audit.certify(labels_of(audit))).split())


@pytest.mark.parametrize("change", [{"is_recorded": False}, {"weights_sha256": "f"}])
def test_a_pool_cannot_vouch_for_a_model_that_was_run(change, tmp_path):
    audit = planned()
    model = msgspec.structs.replace(audit.design.model, **change)
    audit.design = msgspec.structs.replace(audit.design, model=model)
    audit.save(tmp_path)
    with pytest.raises(ValueError, match="`model` says more"):
        core.load_audit(tmp_path, SCORES)


def test_half_the_labels_give_a_certificate_that_says_so():
    audit = planned()
    labels = labels_of(audit)
    half = {row: label if at % 2 else None for at, (row, label) in enumerate(labels.items())}
    assert "100 of the 200 drawn rows have no label" in repr(audit.certify(half))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda labels: pd.concat([labels, labels.iloc[:1]]), "has two labels"),
        (lambda labels: labels.reset_index(drop=True), "only number them"),
        (lambda labels: labels.to_numpy(), "Series or dict"),
        (lambda labels: labels.mask(np.arange(200) == 3, "frad"), "holds 'frad'"),
        (lambda labels: (labels == "fraud").astype(int), "classes are 'ok', 'fraud'"),
        (lambda labels: labels.map(lambda label: [label]), "must be one class"),
    ],
)
def test_labels_are_never_matched_by_a_guess(change, reason):
    audit = planned()
    with pytest.raises(ValueError, match=reason):
        audit.certify(change(pd.Series(labels_of(audit))))


@pytest.mark.parametrize("name", [*COLUMNS, "predictions"])
@pytest.mark.parametrize("kind", [int, float, object])
def test_a_column_of_a_sorted_table_is_refused(name, kind, tmp_path):
    given = {"predictions": SCORES, **COLUMNS}
    options = {"budget": 50, "positive": "fraud", "rates": ["error"]}
    core.plan_audit(**given, **options).save(tmp_path)
    given[name] = pd.Series(given[name], pd.Index(np.argsort(SCORES), kind))
    with pytest.raises(ValueError, match=f"index of `{name}`.*reset_index"):
        core.plan_audit(**given, **options)
    with pytest.raises(ValueError, match=f"index of `{name}`"):
        core.load_audit(tmp_path, **given)


@pytest.mark.parametrize("kept", [slice(None), slice(5, 30), slice(None, None, -1)])
def test_a_reset_index_is_refused_when_the_first_rows_are_the_drawn_ones(kept):
    answers = np.repeat(["fraud", "ok"], 50)
    audit = core.plan_audit(answers, budget=50, positive="fraud", rates=["precision"])
    rows = audit.draw()
    with pytest.raises(ValueError, match="only number them"):
        audit.certify(pd.Series(answers[rows]).iloc[kept])
    assert audit.certify(pd.Series(answers[rows], rows)).bound("precision") == 1


def test_answers_in_two_spellings_are_one_class():
    answers = ["Fraud", "fraud", "fraud", "ok", "ok"]
    options = {"budget": 5, "positive": "fraud", "rates": ["negative_predictive_value"]}
    audit = core.plan_audit(answers, **options)
    assert audit.design.plan.classes == ("fraud", "ok")
    assert sorted(audit.draw()) == [3, 4]


@pytest.mark.parametrize("word", ["?", "none", "TODO", "unsure", "ok"])
def test_only_the_user_makes_a_word_the_negative_class(word, tmp_path):
    audit = planned(classes=None)
    labels = {row: label.replace("ok", word) for row, label in labels_of(audit).items()}
    with pytest.raises(ValueError, match="`other_classes=`.*labels stay valid"):
        audit.certify(labels, other_classes=None)
    cert = audit.certify(labels, other_classes=[word, "unused"])
    spelt_out = {row: label.replace(word, "not fraud") for row, label in labels.items()}
    assert cert.record.statements == audit.certify(spelt_out).record.statements
    cert.save(tmp_path)
    claim = core.verify(tmp_path, SCORES, labels).claim
    assert f"taking the label(s) {word.lower()!r} as 'not fraud'" in claim


def test_an_old_model_names_the_negative_class():
    assert planned(classes=None, against=COLUMNS["against"]).design.plan.classes == ("ok", "fraud")
    for old in (["fraud", "ok", "review"], ["fraud", "?", "?"], ["ok"] * 3):
        with pytest.raises(ValueError, match="`against`.*list all classes"):
            planned(classes=None, against=old * 1000)


def test_a_class_that_was_not_foreseen_costs_no_label_and_is_never_answered():
    answers, old = ["cat", "cat", "dog", "dog", "dog"], ["dog", "dog", "dog", "cat", "dog"]
    labels = dict(enumerate(["cat", "fox", "fox", "dog", "cat"]))
    options = {"positive": "cat", "rates": ["error", "precision", "recall"], "against": old}
    audit = core.plan_audit(answers, budget=20, **options)
    audit.draw()
    with pytest.raises(ValueError, match="holds 'fox'"):
        audit.certify(labels)
    bounds = audit.certify(labels, other_classes="fox").statements["bound"]
    assert list(bounds) == pytest.approx([3 / 5, 1 / 2, 1 / 2, -2 / 5])


def test_a_masked_label_is_no_label():
    audit = planned()
    rows = audit.draw()
    truth = np.ma.array(TRUTH, mask=np.isin(np.arange(3000), rows[::40]))
    labels = {row: truth[row] for row in rows} | {rows[1]: np.array("ok")}
    assert audit.certify(labels).record.provenance.unlabelled == 5


def test_examples_cannot_be_swapped_behind_their_ids(tmp_path):
    table = pd.DataFrame({"id": np.arange(3000), "text": COLUMNS["ids"], "note": None})
    audit = planned(ids=table)
    labels = labels_of(audit, "plum")
    audit.certify(labels).save(tmp_path)
    assert "changed places" not in repr(core.verify(tmp_path, SCORES, labels, ids=table))
    assert "changed places" in repr(core.verify(tmp_path, SCORES, labels, ids=table["id"]))
    table.loc[[5, 6], "text"] = ["case 6", "case 5"]
    with pytest.raises(core.VerificationError, match="the column 'text' is not what was planned"):
        core.verify(tmp_path, SCORES, labels, ids=table)


@pytest.mark.parametrize("form", ["{}", "é{}ü", "{} and a long ending that all share", "{}.0"])
def test_ids_are_refused_only_if_one_repeats(form):
    ids = [form.format(number) for number in range(3000)]
    planned(ids=ids)
    with pytest.raises(ValueError, match="row 2999 repeats the id"):
        planned(ids=[*ids[:-1], ids[7]])


def test_a_listed_class_may_be_called_none():
    audit = planned(classes=["none", "fraud"])
    labels = {row: label.replace("ok", "none") for row, label in labels_of(audit).items()}
    assert audit.certify(labels).record.provenance.unlabelled == 0


def test_a_judge_that_names_no_class_agrees_with_the_model():
    judge, filled = COLUMNS["judge"].astype(object), COLUMNS["judge"].copy()
    judge[:30], filled[:30] = [None, "I cannot tell", "?"] * 10, ANSWERS[:30]
    assert len({planned(rates=["error"], judge=each).digest for each in (judge, filled)}) == 1


def test_headers_with_a_prefix_are_settled_before_labels_are_bought():
    scores = pd.DataFrame({"p_fraud": SCORES, "p_ok": 1 - SCORES})
    with pytest.raises(ValueError, match="may be those or 'fraud', 'ok'"):
        core.plan_audit(scores, budget=50)
    for options in ({"positive": "fraud"}, {"classes": ["ok", "fraud"]}):
        audit = core.plan_audit(scores, budget=3000, **options)
        error = audit.certify(labels_of(audit)).error_bound
        assert error == pytest.approx(np.mean(ANSWERS != TRUTH))


def test_a_spreadsheets_truths_are_the_classes_0_and_1():
    audit = core.plan_audit([0, 1, 1, 1], budget=4)
    labels = {row: ["FALSE", "TRUE", "TRUE", "FALSE"][row] for row in audit.draw()}
    assert audit.certify(labels).error_bound == 0.25


def test_verify_compares_the_reviewers_nonce_and_digest(tmp_path):
    audit = planned()
    labels, own = labels_of(audit, "plum-1"), {"nonce": "plum-1", "digest": audit.digest}
    audit.certify(labels).save(tmp_path / "c")
    assert "--digest" in repr(core.verify(tmp_path / "c", SCORES, labels, nonce="plum-1"))
    assert "--digest" not in repr(core.verify(tmp_path / "c", SCORES, labels, **own))
    for name, other in {"nonce": "pIum-1", "digest": planned(budget=201).digest}.items():
        with pytest.raises(core.VerificationError, match=f"audit's {name} is"):
            core.verify(tmp_path / "c", SCORES, labels, **own | {name: other})
    core.certify_predictions(TRUTH, ANSWERS).save(tmp_path / "plain")
    with pytest.raises(core.VerificationError, match="not an audit's"):
        core.verify(tmp_path / "plain", ANSWERS, TRUTH, **own)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"budget": 1}, "leaves some without a label"),
        ({"rates": ["auc"]}, "cannot be bounded for a pool"),
        ({"judge": TRUTH}, "helps only with the error"),
        ({"against": SCORES}, "takes answers and no scores"),
        ({"against": ANSWERS[1:]}, "`against` has 2,999 rows"),
        ({"ids": np.arange(3000) // 2}, "repeats the id '0'"),
        (
            {"classes": None, "positive": 1, "against": (SCORES < 0.5).astype(int)},
            "numbered otherwise",
        ),
        ({"classes": None, "positive": True, "against": SCORES < 0.5}, "numbered otherwise"),
        ({"classes": None, "positive": True, "against": np.roll(SCORES, 1) > 0.5}, "another order"),
        ({"rates": ["error"], "judge": SCORES}, "none of the classes"),
    ],
)
def test_a_plan_that_cannot_work_is_refused(options, reason):
    with pytest.raises(ValueError, match=reason):
        planned(**options)


def all_fields(value):
    if isinstance(value, msgspec.Struct):
        config = value.__struct_config__
        tag = {config.tag_field: config.tag} if config.tag else {}
        return tag | all_fields(msgspec.structs.asdict(value))
    if isinstance(value, dict):
        return {name: all_fields(item) for name, item in value.items()}
    return list(map(all_fields, value)) if isinstance(value, list | tuple) else value


def changes(value, path=()):
    """Other values for each field. One that is absent gets a value of each type in turn."""
    if isinstance(value, dict):
        yield (*path, "secret"), 1
        for key, item in value.items():
            yield from changes(item, (*path, key))
    elif isinstance(value, list) and value:
        yield path, value[:-1]
        for index in {0, len(value) - 1}:
            yield from changes(value[index], (*path, index))
    elif value is None or value == []:
        others = [1, True, "fraud", ["independent"], [["ok", "OK"]], [[0, 1], [7, 0]]]
        others += [{"name": "m", "sha256": "f"}, {"by": None, "sha256": "f"}]
        yield from ((path, other) for other in others)
    elif isinstance(value, bool):
        yield path, not value
    elif isinstance(value, str):
        yield path, {"one": "both", "audit": "holdout"}.get(value, f"{value}7")
    else:
        yield path, value + 1 if isinstance(value, int) else value * 0.9 - 1e-8


def an_audit():
    given = COLUMNS | {"ids": pd.DataFrame({"id": np.arange(3000), "text": COLUMNS["ids"]})}
    audit = planned(rates=["precision", "error"], budget=40, **given)
    labels = labels_of(audit, "nonce") | {audit.rows[0]: "refund"}
    return audit.certify(labels, other_classes=["refund"]), labels, given


def a_stratified_sample():
    y = np.where(np.arange(3000) % np.where(ANSWERS == "ok", 40, 4), None, TRUTH)
    options = {"positive": "fraud", "rates": ["recall"], "sampled_by": "answer"}
    return core.certify_predictions(y, SCORES, classes=["ok", "fraud"], **options), y, {}


@pytest.mark.parametrize("make", [an_audit, a_stratified_sample])
def test_a_claim_about_a_pool_cannot_be_monitored(make):
    with pytest.raises(ValueError, match="about one pool of 3,000 rows"):
        core.Monitor(make()[0])


@pytest.mark.parametrize("make", [an_audit, a_stratified_sample])
def test_a_changed_field_fails_or_is_printed(make, tmp_path):
    cert, labels, given = make()

    def verified(fields):
        packed = storage.pack_fields({"format_version": FORMAT_VERSION, **fields}, {}, None)
        (tmp_path / storage.RECORD).write_bytes(packed[storage.RECORD])
        return str(core.verify(tmp_path, SCORES, labels, **given))

    fields = all_fields(cert.record)
    honest, passed = verified(fields), set()
    tried = list(changes(fields))
    assert len(tried) > 150
    for path, value in tried:
        parent = forged = copy.deepcopy(fields)
        for key in path[:-1]:
            parent = parent[key]
        parent[path[-1]] = value
        try:
            assert (verified(forged) == honest) == (path == ("package_version",)), path
        except core.VerificationError:
            continue
        passed.add(path[0])
    # An audit's digest covers its plan and model. A stratified sample's are printed as choices.
    assert passed - {"package_version"} <= (
        set() if make is an_audit else {"plan", "model", "assumed"}
    )
