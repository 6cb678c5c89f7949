"""Labels that exist already: sampled by stratum, or by class."""

import numpy as np
import pytest
from scipy import stats

import keras_gibbs_core as core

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
