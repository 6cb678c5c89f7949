"""Labels that exist already: sampled by stratum, or by class."""

import msgspec
import numpy as np
import pytest
from scipy import stats

import keras_gibbs_core as core
from keras_gibbs_core.predictors.rules import Abstain

PLACES = np.arange(4000)
ANSWERS = (PLACES < 400).astype(int)
TRUTH = ((PLACES >= 100) & (PLACES < 700)).astype(int)  # precision 0.75, recall 0.5, error 0.1


def sampled(generator):
    chosen = [generator.choice(rows, 80, replace=False) for rows in (PLACES[:400], PLACES[400:])]
    return np.where(np.isin(PLACES, chosen), TRUTH, np.nan)


def test_strata_give_true_bounds_where_the_labelled_rows_alone_give_a_false_recall():
    generator, false, naive = np.random.default_rng(0), 0, 0
    for _ in range(20):
        y = sampled(generator)
        options = {"rates": ["recall", "precision"], "delta": 0.1}
        cert = core.certify_predictions(y, ANSWERS, sampled_by="answer", **options)
        false += (
            cert.bound("recall") > 0.5 or cert.bound("precision") > 0.75 or cert.error_bound < 0.1
        )
        hits, positives = np.sum(y[:400] == 1), np.sum(y == 1)
        naive += stats.beta.ppf(0.1, hits, positives - hits + 1) > 0.5
    assert false <= 5
    assert naive == 20
    assert "these 4,000 rows and no others, provided that the rows to label" in repr(cert)
    assert cert.bound("recall") > 0.2


def test_verify_needs_the_issuers_strata(tmp_path):
    y, strata = sampled(np.random.default_rng(0)), np.where(ANSWERS, "alert", "quiet")
    core.certify_predictions(y, ANSWERS, sampled_by=strata).save(tmp_path)
    assert core.verify(tmp_path, ANSWERS, y, sampled_by=strata).method == "stratified"
    for other in (None, np.char.add(strata, (PLACES % 2).astype(str))):
        with pytest.raises(core.VerificationError):
            core.verify(tmp_path, ANSWERS, y, sampled_by=other)


def test_two_columns_give_a_stratum_for_each_combination():
    y, sides = sampled(np.random.default_rng(0)), np.c_[ANSWERS, PLACES % 2]
    both, one = (
        core.certify_predictions(y, ANSWERS, sampled_by=each) for each in (sides, sides @ [2, 1])
    )
    assert both.record == one.record


def test_one_score_does_not_make_a_placeholder_the_negative_class():
    y = np.where(PLACES % 10, None, np.where(TRUTH, "fraud", "TODO"))
    with pytest.raises(ValueError, match=r"holds 'TODO'.*`classes=`"):
        core.certify_predictions(y, 0.1 + 0.8 * ANSWERS, positive="fraud", sampled_by="answer")


def test_scores_rounded_to_the_threshold_hide_which_stratum_a_row_is_in():
    """Of the rows at 0.5, the flagged ones all have labels, and the others are missed positives."""
    generator = np.random.default_rng(0)
    kind = generator.permutation(np.repeat(np.arange(4), [500, 500, 500, 2500]))
    scores, truth = np.array([0.9, 0.5, 0.5, 0.1])[kind], np.array([1, 0, 1, 0])[kind]
    y = np.where(generator.random(4000) < np.array([1, 1, 0.05, 0.05])[kind], truth, np.nan)
    cert = core.certify_predictions(y, scores, rates=["recall"], sampled_by="answer")
    assert cert.bound("recall") <= 0.5


def test_drawn_rows_that_were_left_blank_are_refused_beside_those_that_were_not_drawn():
    y = sampled(np.random.default_rng(0))
    skipped, undrawn = np.abs(y - ANSWERS) == 1, np.isnan(y)
    y = np.where(undrawn, None, TRUTH.astype(str))
    assert core.certify_predictions(np.where(undrawn, "", y), ANSWERS, sampled_by="answer").n == 160
    with pytest.raises(core.PremiseError, match="marked in several ways"):
        core.certify_predictions(np.where(skipped, "", y), ANSWERS, sampled_by="answer")


def test_a_stratum_without_labels_counts_against_the_model():
    y = np.where(ANSWERS, TRUTH, np.nan)
    cert = core.certify_predictions(y, ANSWERS, sampled_by="answer", rates=["recall", "precision"])
    assert cert.bound("precision") == 0.75
    assert cert.bound("recall") == pytest.approx(300 / 3900)


def test_labelling_the_highest_scores_of_a_stratum_is_refused():
    scores = np.linspace(0.999, 0.001, 4000)
    with pytest.raises(core.PremiseError, match=r"other scores.*plan_audit"):
        core.certify_predictions(
            np.where(PLACES % 2000 < 200, TRUTH, np.nan), scores, sampled_by="answer"
        )


@pytest.mark.parametrize("name", ["by", "against"])
def test_labelling_one_subgroup_or_only_where_the_models_agree_is_refused(name):
    answers, is_even = PLACES // 2 % 2, PLACES % 2 == 0
    y = np.where(is_even & (PLACES < 400), answers, np.nan)
    column = is_even if name == "by" else np.where(PLACES % 8 != 1, answers, 1 - answers)
    with pytest.raises(core.PremiseError, match=r"other (values of 'by'|disagreements)"):
        core.certify_predictions(y, answers, sampled_by=np.zeros(4000), **{name: column})


def test_labelling_by_the_score_of_the_positive_class_among_three_is_refused():
    p = np.linspace(0.25, 0, 4000)
    scores, y = np.c_[np.full(4000, 0.75), 0.25 - p, p], np.where(PLACES > 3800, PLACES % 2, np.nan)
    with pytest.raises(core.PremiseError, match="other scores for '2'"):
        core.certify_predictions(y, scores, positive=2, rates=["recall"], sampled_by="answer")


def test_a_word_for_no_label_beside_the_empty_ones_is_refused():
    y = np.where(PLACES % 10, None, np.where(PLACES % 30, TRUTH.astype(str), "None"))
    with pytest.raises(ValueError, match="holds 'None'"):
        core.certify_predictions(y, ANSWERS, sampled_by="answer")


@pytest.mark.parametrize("word", ["none", "n/a", "NA", "null"])
def test_a_word_is_a_class_or_is_refused(word):
    y = np.where(PLACES % 10, "", np.where(PLACES % 50, ANSWERS.astype(str), word))
    with pytest.raises(ValueError, match=f"holds '{word}'"):
        core.certify_predictions(y, ANSWERS, sampled_by="answer")
    classes = ["0", "1", word]
    assert (
        core.certify_predictions(y, ANSWERS, sampled_by="answer", classes=classes).error_bound > 0.2
    )


@pytest.mark.parametrize("first", [0, 1800, 3600])
def test_labelling_one_stretch_of_the_pool_is_refused(first):
    y = np.where((PLACES - first) // 400 == 0, PLACES % 2, np.nan)
    with pytest.raises(core.PremiseError, match="other positions in the pool"):
        core.certify_predictions(y, PLACES % 2, sampled_by="answer")


def test_the_shares_of_delta_do_not_depend_on_where_the_labels_fell():
    shares, by = set(), PLACES < 10
    for first in (0, 20):
        y = np.where(np.isin(PLACES, [first, *range(40, 4000, 10)]), TRUTH, np.nan)
        cert = core.certify_predictions(y, ANSWERS, sampled_by=np.zeros(4000), by=by)
        shares |= {each.delta for each in cert.record.statements if each.subgroup == "False"}
    assert shares == {0.05 / 3}


def test_marking_only_the_positives_is_refused():
    with pytest.raises(core.PremiseError, match="Every label is the same"):
        core.certify_predictions(np.where(TRUTH, 1, np.nan), ANSWERS, sampled_by="answer")


def test_the_labelled_rows_alone_are_refused():
    with pytest.raises(ValueError, match="needs the whole pool"):
        core.certify_predictions(TRUTH, ANSWERS, sampled_by="answer")


def by_class():
    """90 of 100 positives are found, and 5 of 200 negatives are flagged."""
    order = np.random.default_rng(0).permutation(300)
    y = np.repeat(["ill", "well"], [100, 200])[order]
    return y, np.repeat(["ill", "well", "ill"], [90, 205, 5])[order]


def test_a_prevalence_turns_recall_and_false_alarms_into_precision_error_and_cost(tmp_path):
    y, answers = by_class()
    costs = {"ill": {"ill": 1, "well": 50}, "well": {"ill": 2, "well": 0}}
    cert = core.certify_predictions(
        y, answers, positive="ill", rates=["precision"], costs=costs, prevalence=0.01
    )
    recall, alarms = stats.beta.ppf(0.025, 90, 11), stats.beta.ppf(0.975, 6, 195)
    assert cert.bound("precision") == pytest.approx(recall / (recall + 99 * alarms))
    assert cert.error_bound == pytest.approx(0.01 * (1 - recall) + 0.99 * alarms)
    assert cert.bound("cost") == pytest.approx(0.01 * (50 - 49 * recall) + 0.99 * 2 * alarms)
    cert.save(tmp_path)
    assert "where 1% of them are 'ill'" in core.verify(tmp_path, answers, y).claim
    with pytest.raises(core.VerificationError):
        core.verify(tmp_path, y[::-1], y)


def test_a_prevalence_says_nothing_of_a_model_that_abstains():
    record = core.certify_predictions(*by_class(), positive="ill", prevalence=0.01).record
    plan = msgspec.structs.replace(record.plan, rule=Abstain(0.9))
    with pytest.raises(ValueError, match="always answers"):
        record.provenance.restated(plan, record.statements)


@pytest.mark.parametrize(
    "options",
    [
        {"rates": ["macro_f1"]},
        {"per_class": True},
        {"by": np.arange(300) % 2},
        {"groups": np.arange(300)},
        {"costs": {"ill": {"ill": 9, "well": 1}, "well": {"ill": 2, "well": 0}}},
    ],
)
def test_what_does_not_follow_from_a_prevalence_is_refused(options):
    with pytest.raises(ValueError, match="prevalence"):
        core.certify_predictions(*by_class(), positive="ill", prevalence=0.01, **options)
