"""A monitor as users call it."""

import json
import os
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import special

import keras_gibbs_core as core
from keras_gibbs_cli.main import main
from keras_gibbs_core import Monitor, PremiseError
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.issuing import certify_model
from keras_gibbs_core.claims.baseline import baseline_of
from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.errors import LabelError
from keras_gibbs_core.files import locks
from keras_gibbs_core.monitoring import memory, watches
from keras_gibbs_core.monitoring import monitor as monitor_module
from keras_gibbs_core.monitoring.batches import Batch
from keras_gibbs_core.predictors.predictions import Predictions
from keras_gibbs_core.predictors.scores import Scores
from keras_gibbs_core.samples import hashing
from keras_gibbs_core.samples.groups import Groups
from keras_gibbs_core.samples.seen import Filter

STORED = Path(__file__).parents[3] / "saved_models" / "monitor_v1"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def answered(rng, rows=1000, error=0.05):
    labels = rng.integers(2, size=rows)
    return labels ^ (rng.random(rows) < error), labels


def scored(rng, rows=1000, distance=2.5, offset=0.0):
    """Logits of three classes, and the labels."""
    labels = rng.integers(3, size=rows)
    return rng.normal(size=(rows, 3)) + distance * np.eye(3)[labels] + offset, labels


def of_answers(rng, **options):
    return core.certify_predictions(*answered(rng)[::-1], **options)


def of_logits(rng, **options):
    return core.certify_predictions(*scored(rng, 2000)[::-1], from_logits=True, **options)


def alarms(monitor):
    rows = monitor.history.query("status != 'no sign'").fillna({"subgroup": ""})
    return set(zip(rows["rate"], rows["subgroup"], strict=True))


def text(monitor):
    return " ".join(repr(monitor).split())


def test_it_says_which_statement_broke_and_when(rng):
    regions = np.array(["north", "south"])[rng.integers(2, size=1000)]
    monitor = Monitor(of_answers(rng, by=regions, rates=["f1"]))
    for week in range(1, 5):
        assert monitor.update(*answered(rng), by=regions, name=f"week {week}") == "no sign"
    assert text(monitor).startswith("No sign so far. That is no guarantee")
    error = np.where(regions == "south", 0.2, 0.0)
    assert monitor.update(*answered(rng, error=error), by=regions, name="week 5") == "broken"
    assert {("error", "south"), ("f1", "south")} <= alarms(monitor)
    assert "north" not in dict(alarms(monitor)).values()
    assert "broken at batch 5 (week 5), since about batch 5" in text(monitor)
    assert "holds" not in text(monitor)


@pytest.mark.parametrize("rate", ["error", "recall", "precision", "f1", "cost", "delay"])
def test_each_rate_is_observed_as_a_certificate_counts_it_and_tested_at_its_bound(rng, rate):
    def certified(answers, labels):
        delay = core.Loss("delay", 3.0 * (answers != labels) + labels, maximum=5)
        rates = ["recall", "precision", "f1", delay]
        return core.certify_predictions(labels, answers, rates=rates, costs=[[1, 2], [9, 1]]), delay

    certificate, _ = certified(*answered(rng))
    monitor, batch = Monitor(certificate), answered(rng, error=0.25)
    again, delay = certified(*batch)
    monitor.update(*batch, losses=[delay])
    row = monitor.history.set_index("rate").loc[rate]
    assert row["observed"] == pytest.approx(again.statement(rate).observed)
    assert row["status"] == "broken"
    watch = next(w for w in watches.of_statements(certificate.record, 0.1)[0] if w.rate == rate)
    beyond = (watch.shown(watch.limit()) - certificate.bound(rate)) * (
        watch.side == "at most" or -1
    )
    assert 0 < beyond < 1e-7


def test_the_shares_of_delta_add_up_to_no_more_than_it(rng):
    monitor = Monitor(of_logits(rng, per_class=True, rates=["top_2_error"]), delta=0.1)
    monitor.update(*scored(rng))
    monitor.update(scored(rng)[0])
    spent = (1 / monitor.history["alarm_at"]).groupby(monitor.history["has_labels"]).sum()
    # As much again as without labels goes to the limits of the baseline.
    assert spent.to_dict() == pytest.approx({True: 0.05, False: 0.025})


def test_it_names_what_it_cannot_watch(rng):
    logits, labels = scored(rng)
    certificate = core.certify_predictions(
        labels,
        logits.argmax(1),
        rates=["macro_f1"],
        sides="both",
        against=np.where(np.arange(len(labels)) % 2, labels, 0),
    )
    monitor = Monitor(certificate)
    monitor.update(labels, labels)
    assert monitor.history["rate"].tolist() == ["error"]
    for reason in ("macro f1, at least: it is no mean", "the old model", "only a better model"):
        assert reason in text(monitor)


def test_a_certificate_on_one_class_is_not_held_to_the_other(rng):
    answers = (rng.random(500) < 0.99).astype(int)
    monitor = Monitor(core.certify_predictions(np.ones(500, int), answers, rates=["recall"]))
    labels = rng.integers(2, size=2000)
    assert monitor.update(labels | (rng.random(2000) < 0.5), labels) == "no sign"
    assert "error, at most: it is about the rows of one class" in text(monitor)


@pytest.mark.parametrize(("lead", "status"), [(0.0, "no sign"), (1e-3, "broken")])
def test_a_tie_does_not_count_toward_an_alarm(rng, lead, status):
    monitor = Monitor(of_logits(rng))
    logits, labels = scored(rng)
    logits[np.arange(1000), labels] = 9.0 + rng.random(1000)
    logits[np.arange(1000), (labels + 1) % 3] = logits.max(axis=1) + lead
    assert monitor.update(logits, labels) == status


def one_score(rng, rows=1000, distance=2.0):
    labels = rng.integers(2, size=rows)
    return special.expit(distance * (rng.normal(size=rows) + distance * (labels - 0.5))), labels


def test_a_model_that_only_ties_is_not_shown_as_flawless(rng):
    monitor = Monitor(core.certify_predictions(*one_score(rng)[::-1]))
    monitor.update(np.full(1000, 0.5), one_score(rng)[1])
    assert monitor.history["observed"].tolist() == [1]
    assert "Recently 100.00%" in text(monitor)


@pytest.mark.parametrize("threshold", [None, 0.3])
def test_a_score_of_nan_is_no_answer(rng, threshold):
    options = {"rates": ["recall", "precision"], "threshold": threshold}
    monitor = Monitor(core.certify_predictions(*one_score(rng)[::-1], **options))
    scores, labels = one_score(rng)
    monitor.update(np.where(rng.random(1000) < 0.5, np.nan, scores), labels)
    assert alarms(monitor) == {("error", ""), ("recall", "")}


def test_answers_in_place_of_one_score_are_no_rise_in_confidence(rng):
    monitor = Monitor(core.certify_predictions(*one_score(rng)[::-1]))
    assert monitor.update((one_score(rng)[0] > 0.5).astype(int)) == "no sign"
    assert {each.rows for each in monitor.state.unlabelled.evidence} == {1000}


@pytest.mark.parametrize(("before", "after"), [(np.float64, np.float32), (np.float32, np.float64)])
def test_the_last_digits_of_a_sure_model_are_no_shift(rng, before, after):
    scores, labels = one_score(rng, distance=8)
    monitor = Monitor(core.certify_predictions(labels, scores.astype(before)))
    assert monitor.update(one_score(rng, distance=8)[0].astype(after)) == "no sign"
    assert monitor.update(one_score(rng, distance=3)[0].astype(after)) == "shifted"


def test_batches_of_one_shape_do_not_all_give_the_same_row_of_a_group(rng):
    monitor = Monitor(of_answers(rng, groups=np.arange(1000) // 2))
    for group in range(12):
        monitor.update([0, 1], [0, 0], groups=[group, group], whole_groups=True)
    assert set(monitor.history["observed"]) == {0, 1}
    assert "confirmed that each group came whole" in text(monitor)


def test_a_file_that_is_written_anew_is_a_new_batch_however_plain(rng, tmp_path):
    of_answers(rng).save(tmp_path / "cert")
    path = tmp_path / "today.csv"
    path.write_text("answer,label\n" + "0,0\n" * 5)
    paths = [str(tmp_path / "cert"), str(path), "--state", str(tmp_path / "state")]
    arguments = ["monitor", *paths, "--answer", "answer", "--label", "label"]
    statuses = []
    for day in (1, 1, 2):
        os.utime(path, (86_400 * day,) * 2)
        statuses.append(CliRunner().invoke(main, arguments).exit_code)
    assert statuses == [0, 2, 0]


def test_a_shift_shows_without_labels_and_is_not_called_a_broken_promise(rng):
    monitor = Monitor(of_logits(rng))
    assert [monitor.update(scored(rng)[0]) for _ in range(5)] == ["no sign"] * 5
    assert monitor.update(scored(rng, offset=-0.5)[0]) == "shifted"
    assert alarms(monitor) == {("low log-partition", "")}
    assert "does not show that the promise is broken" in text(monitor)
    assert monitor.update(*scored(rng, distance=1)) == "broken"


def test_probabilities_are_watched_by_their_confidence_and_answers_by_their_shares(rng):
    logits, labels = scored(rng, 2000)
    monitor = Monitor(core.certify_predictions(labels, special.softmax(logits, 1)))
    monitor.update(special.softmax(2 * scored(rng)[0], 1))
    assert alarms(monitor) == {("high confidence", "")}
    monitor = Monitor(of_answers(rng))
    monitor.update((rng.random(1000) < 0.75).astype(int))
    assert alarms(monitor) == {("answer", "1")}


@pytest.mark.parametrize("values", [3, 12, 100_000])
def test_the_limits_of_a_baseline_cover_the_true_shares_with_ties_too(rng, values):
    """The scores are equally likely values, so each true share is known."""
    scores, record = np.linspace(-0.2, 3, values), of_answers(rng).record
    partitions = np.logaddexp(-scores / 2, scores / 2)
    failures = without_room = 0
    for _ in range(150):
        logits = Scores(rng.choice(scores, 300), (1,), 2, are_logits=True)
        baseline = baseline_of(Outcomes(np.zeros(300, int), Predictions(None, logits), 2))
        tails = [partitions < baseline.tails.low, partitions > baseline.tails.high]
        shares = np.mean([*tails, scores < 0, scores > 0], axis=1)
        found = watches.of_baseline(record, baseline, 0.4)
        failures += any(shares > [each.bound for each in found])
        without_room += any(shares > [0.1, 0.1, *np.divide(baseline.answers, 100)])
    assert failures <= 150 * 0.4 / 4 < without_room


def test_a_baseline_is_round_and_costs_the_guarantees_nothing(rng):
    certificate = of_logits(rng)
    tails = certificate.record.baseline.tails
    assert (tails.low * 64).is_integer()
    assert (tails.high * 64).is_integer()
    assert certificate.record.error.delta == certificate.delta


@pytest.mark.parametrize(
    "change",
    [
        lambda b: {"tails": msgspec.structs.replace(b.tails, low=b.tails.low + 0.25)},
        lambda b: {"tails": msgspec.structs.replace(b.tails, high=b.tails.high + 2)},
        lambda b: {"answers": (b.answers[0] - 1, *b.answers[1:])},
        lambda b: {"rows": 10 * b.rows},
    ],
)
def test_verify_checks_the_baseline(rng, change, tmp_path):
    logits, labels = scored(rng, 500)
    honest = core.certify_predictions(labels, logits, from_logits=True)
    honest.save(tmp_path / "honest")
    core.verify(tmp_path / "honest", logits, labels)
    baseline = msgspec.structs.replace(honest.record.baseline, **change(honest.record.baseline))
    record = msgspec.structs.replace(honest.record, baseline=baseline)
    core.Certificate(record, {}, None, honest.framework).save(tmp_path / "forged")
    with pytest.raises(core.VerificationError, match="`baseline` differs"):
        core.verify(tmp_path / "forged", logits, labels)


def test_a_certificate_without_a_baseline_takes_reference_rows_once(rng):
    monitor = Monitor(core.certify_predictions(*scored(rng, 90)[::-1], from_logits=True))
    with pytest.raises(ValueError, match="set_reference"):
        monitor.update(scored(rng)[0])
    with pytest.raises(ValueError, match="needs 100 independent rows"):
        monitor.set_reference(scored(rng, 50)[0])
    monitor.set_reference(reference := scored(rng)[0])
    with pytest.raises(ValueError, match="has a reference already"):
        monitor.set_reference(scored(rng)[0])
    with pytest.raises(PremiseError, match="repeats the reference"):
        monitor.update(reference)
    assert monitor.update(scored(rng)[0]) == "no sign"
    assert monitor.update(scored(rng, offset=1)[0]) == "shifted"


def test_a_batch_counts_once_without_labels_and_once_with_them(rng):
    monitor = Monitor(of_logits(rng))
    logits, labels = scored(rng)
    monitor.update(logits)
    monitor.update(logits, labels)
    before, order = monitor.history, rng.permutation(1000)
    grown = [np.concatenate(pair) for pair in zip((logits, labels), scored(rng), strict=True)]
    corrected = np.append(1 - labels[0] % 2, labels[1:])
    for batch in [(logits[order],), (logits[order], labels[order]), grown, (logits, corrected)]:
        with pytest.raises(PremiseError, match=f"repeats batch {len(batch)}"):
            monitor.update(*batch)
    pd.testing.assert_frame_equal(monitor.history, before)


def test_a_sliding_window_is_refused(rng):
    monitor, (answers, labels) = Monitor(of_answers(rng)), answered(rng, 8000)
    monitor.update(answers[:7000], labels[:7000])
    with pytest.raises(PremiseError, match="repeats batch 1"):
        monitor.update(answers[1000:], labels[1000:])


def test_the_order_within_a_batch_decides_nothing(rng):
    certificate, (logits, labels) = of_logits(rng), scored(rng)
    found = set()
    for key in (np.zeros(1000), labels, logits.argmax(axis=1) == labels, logits.max(axis=1)):
        monitor, order = Monitor(certificate), np.argsort(key, kind="stable")
        monitor.update(logits[order], labels[order])
        monitor.update(logits[order])
        found.add(tuple(monitor.history["evidence"]))
    assert len(found) == 1


def test_plain_batches_may_repeat_by_chance_and_others_may_not(rng):
    monitor = Monitor(of_answers(rng))
    for name in (None, None, "Monday", "Tuesday"):
        monitor.update([0, 1, 1], [0, 1, 1], name=name)
    monitor.update(*(batch := answered(rng)))
    with pytest.raises(PremiseError, match="repeats batch 5"):
        monitor.update(*batch)


@pytest.mark.parametrize("answers", [[0, 1, 1], [1, 0, 0]])
def test_a_name_that_was_used_is_refused_whatever_the_outcomes(rng, answers):
    monitor = Monitor(of_answers(rng))
    monitor.update([0, 1, 1], [0, 1, 1], name="daily")
    with pytest.raises(PremiseError, match="has the name of batch 1"):
        monitor.update(answers, [0, 1, 1], name="daily")
    monitor.update(answers, name="daily")
    assert monitor.state.batches == 2


def test_a_new_class_is_an_error_and_no_row_of_a_known_class(rng):
    rates = ["top_2_error", "recall", "precision", "false_positive_rate", "list_size"]
    options = {"positive": 0, "per_class": True, "costs": 1 - np.eye(3)}
    monitor = Monitor(of_logits(rng, rates=rates, require={"coverage": 0.95}, **options))
    logits, labels = scored(rng)
    labels[rng.permutation(1000)[:300]] = 7
    assert monitor.update(logits, labels, other_classes=[7]) == "broken"
    answers = logits.argmax(axis=1)
    found = monitor.history.fillna({"subgroup": ""}).set_index(["rate", "subgroup"])["observed"]
    expected = {
        ("error", ""): np.mean(answers != labels),
        ("top_2_error", ""): np.mean((logits.argmin(axis=1) == labels) | (labels == 7)),
        ("recall", ""): np.mean(answers[labels == 0] == 0),
        ("precision", ""): np.mean(labels[answers == 0] == 0),
        ("false_positive_rate", ""): np.mean(answers[labels != 0] == 0),
        **{("class_error", str(c)): np.mean(answers[labels == c] != c) for c in range(3)},
    }
    assert found[list(expected)].to_dict() == pytest.approx(expected)
    assert 0.6 < found["coverage", ""] <= 0.7
    assert not {"cost", "class_error", "recall", "list_size"} & set(dict(alarms(monitor)))
    assert "300 have a class that the model does not know" in text(monitor)


def test_a_new_class_in_a_file_counts_against_one_score(rng, tmp_path):
    names = np.array(["no", "yes", "maybe"])
    scores, labels = one_score(rng)
    core.certify_predictions(names[labels], scores, positive="yes").save(tmp_path / "cert")
    scores, labels = one_score(rng)
    table = pd.DataFrame({"p_yes": scores, "y": names[np.where(rng.random(1000) < 0.3, 2, labels)]})
    table.to_csv(tmp_path / "new.csv", index=False)
    paths = [str(tmp_path / "cert"), str(tmp_path / "new.csv"), "--state", str(tmp_path / "state")]
    arguments = ["monitor", *paths, "--score", "p_yes", "--label", "y"]
    assert "--other-class" in CliRunner().invoke(main, arguments).output
    assert CliRunner().invoke(main, [*arguments, "--other-class", "maybe"]).exit_code == 4


@pytest.mark.parametrize("word", ["pending", "fraudulent", "-100"])
def test_a_label_is_a_new_class_only_if_the_user_says_so(rng, word):
    answers, labels = np.array(["ok", "fraud"], object)[np.array(answered(rng))]
    monitor = Monitor(core.certify_predictions(labels, answers))
    labels[rng.random(1000) < 0.1] = word
    with pytest.raises(LabelError, match=f"holds '{word}', and the classes are"):
        monitor.update(answers, labels, other_classes=["refund"])
    assert monitor.update(answers[:15], [word] * 15, other_classes=word) == "broken"


class Tuned:
    classes_ = (0, 1)

    def __init__(self, threshold):
        self.threshold = threshold

    def predict_proba(self, x):
        return np.hstack([1 - x, x])

    def predict(self, x):
        return (x[:, 0] > self.threshold).astype(int)


@pytest.mark.parametrize("threshold", [0.1, 0.5])
def test_scores_stand_for_the_answers_only_where_they_gave_them(rng, threshold, tmp_path):
    model, (scores, labels) = Tuned(threshold), one_score(rng)
    request = Request.checked(rates=["recall"])
    certify_model(Framework(), model, scores[:, None], labels, request).save(tmp_path)
    monitor, (scores, labels) = Monitor(core.load_certificate(tmp_path)), one_score(rng)
    log = {"probabilities": model.predict_proba(scores[:, None])}
    if threshold != 0.5:
        with pytest.raises(ValueError, match="Pass its answers"):
            monitor.update(log, labels)
        log["class_id"] = model.predict(scores[:, None])
    assert monitor.update(log, labels) == "no sign"


def test_predictions_of_another_kind_are_not_read_as_the_certified_ones(rng):
    (scores, labels), (new, truth) = one_score(rng), one_score(rng)
    cases = [
        (scores > 0.1, {}, new),
        (special.logit(scores), {"from_logits": True, "threshold": 0.3}, new),
        (special.logit(scores), {"from_logits": True, "threshold": 0.3}, new > 0.3),
        (scores, {"require": {"answered_error": 0.1}}, new > 0.5),
    ]
    for certified, options, batch in cases:
        monitor = Monitor(core.certify_predictions(labels, certified, **options))
        with pytest.raises(ValueError, match=r"Pass (its answers|the(m| scores) as)"):
            monitor.update(batch, truth)


def test_scores_that_a_log_rounded_to_zero_and_one_are_no_rise_in_confidence(rng):
    monitor = Monitor(core.certify_predictions(*one_score(rng, distance=4)[::-1]))
    for _ in range(20):
        log = {"probabilities": one_score(rng, 5, distance=4)[0].round(2)}
        assert monitor.update(log) == "no sign"


def test_rows_that_were_sampled_by_class_are_no_reference(rng):
    monitor = Monitor(core.certify_predictions(*one_score(rng)[::-1], prevalence=0.02))
    with pytest.raises(ValueError, match="set_reference"):
        monitor.update(one_score(rng)[0])


def test_rows_must_get_their_labels_at_random(rng):
    monitor = Monitor(of_logits(rng))
    logits, labels = scored(rng, 3000)
    is_unsure = logits.max(axis=1) < 1.5
    with pytest.raises(PremiseError, match="no random sample"):
        monitor.update(logits, np.where(is_unsure, labels, np.nan))
    with pytest.raises(PremiseError, match="have one class"):
        monitor.update(logits[labels == 1], labels[labels == 1])
    is_drawn = rng.random(3000) < 0.2
    assert monitor.update(logits, np.where(is_drawn, labels, np.nan)) == "no sign"
    assert monitor.history["trials"].tolist() == [is_drawn.sum()]
    for more in (np.where(is_drawn | (rng.random(3000) < 0.5), labels, np.nan), labels):
        with pytest.raises(PremiseError, match="repeats batch 1"):
            monitor.update(logits, more)
    monitor.update(logits[~is_drawn], labels[~is_drawn])
    logits, labels = scored(rng)
    some = np.where(logits.max(axis=1) < 1.5, labels, np.nan)
    monitor.update(logits, some, assume=["labelled_at_random"])
    assert "random sample was assumed without a check" in text(monitor)


@pytest.mark.parametrize("name", [None, "region"])
@pytest.mark.parametrize("size", [1, 2])
def test_labels_may_favour_no_subgroup(rng, name, size):
    is_small = np.repeat(rng.random(1000 // size) < 0.1, size)
    groups = np.arange(1000) // size if size > 1 else None
    given = {"by": pd.Series(np.where(is_small, "small", None), name=name), "groups": groups}
    monitor = Monitor(of_answers(rng, **given))
    answers, labels = answered(rng)
    is_drawn = np.repeat(rng.random(1000 // size) < 0.2, size)
    given["whole_groups"] = True
    with pytest.raises(PremiseError, match=f"other values of '{name or 'by'}'"):
        monitor.update(answers, np.where(is_drawn | is_small, labels, np.nan), **given)
    assert monitor.update(answers, np.where(is_drawn, labels, np.nan), **given) == "no sign"


def test_copies_within_a_batch_are_refused(rng):
    logits, labels = scored(rng, 100)
    with pytest.raises(PremiseError, match="copies"):
        Monitor(of_logits(rng)).update(np.tile(logits, (5, 1)), np.tile(labels, 5))


def of_pairs(rng):
    return Monitor(of_answers(rng, groups=np.arange(1000) // 2))


def test_a_group_counts_once_however_large_it_is(rng):
    monitor, groups = of_pairs(rng), np.append(np.arange(300), np.full(700, -1))
    answers, labels = answered(rng, error=np.where(groups < 0, 1, 0.05))
    assert monitor.update(answers, labels, groups=groups, whole_groups=True) == "no sign"
    assert monitor.history["trials"].tolist() == [301]
    with pytest.raises(ValueError, match="is about groups"):
        monitor.update(*answered(rng))
    with pytest.raises(ValueError, match="is about single rows"):
        Monitor(of_answers(rng)).update(*answered(rng), groups=groups)


def test_hard_first_visits_are_not_held_to_the_bound_on_all_visits(rng):
    groups, visits = np.divmod(np.arange(4000), 4)
    errors = np.where(visits == 0, 0.2, 0)
    monitor = Monitor(core.certify_predictions(*answered(rng, 4000, errors)[::-1], groups=groups))
    answers, labels = answered(rng, 4000, errors)
    with pytest.raises(PremiseError, match="whole_groups=True"):
        monitor.update(answers[::4], labels[::4], groups=groups[::4])
    assert monitor.update(answers, labels, groups=groups, whole_groups=True) == "no sign"


@pytest.mark.parametrize("rows", [1, 300])
def test_groups_that_come_back_are_refused_in_batches_of_any_size(rng, rows, tmp_path):
    monitor = of_pairs(rng)
    monitor.update(*answered(rng), groups=np.arange(1000), whole_groups=True)
    monitor.save(tmp_path)
    monitor = Monitor.load(tmp_path)

    def add_returning_groups():
        for groups in np.arange(60 * rows).reshape(60, -1):
            monitor.update(*answered(rng, rows), groups=groups, whole_groups=True)

    with pytest.raises(PremiseError, match="counted before"):
        add_returning_groups()
    assert monitor.state.labelled.counted == 1000


def test_labels_are_for_whole_groups(rng):
    monitor, groups = of_pairs(rng), np.arange(1000) // 2
    answers, labels = answered(rng)
    is_drawn = rng.random(1000) < 0.5
    options = {"groups": groups, "whole_groups": True}
    with pytest.raises(PremiseError, match="although their group has one"):
        monitor.update(answers, np.where(is_drawn, labels, np.nan), **options)
    monitor.update(answers, np.where(is_drawn[groups], labels, np.nan), **options)
    assert monitor.history["trials"].tolist() == [is_drawn[:500].sum()]


def test_customers_who_come_back_are_refused_under_a_certificate_about_rows(rng):
    def rows(first):
        x, labels = scored(rng, 200)
        ids = pd.Series(rng.permutation(200) + first, dtype="Int64").mask(np.arange(200) < 50)
        return pd.DataFrame(x, columns=list("abc")).assign(customer_id=ids), labels

    def model(x):
        return x[list("abc")].to_numpy().argmax(axis=1)

    monitor = Monitor(certify_model(Framework(), model, *rows(0), Request.checked()))
    monitor.update(*rows(1000))
    monitor.update(*rows(2000))
    with pytest.raises(PremiseError, match="counted before"):
        monitor.update(*rows(1000))
    monitor.update(*rows(1000), assume=["independent"])
    first, second, assumed = monitor.history["trials"]
    assert (first, assumed) == (200, 200)
    assert 110 < second < 190  # The filter's noise leaves out a quarter.


def test_new_groups_are_never_refused_and_mostly_count_however_many_there_were(monkeypatch):
    monkeypatch.setattr(memory, "_MOST_BYTES", 1 << 11)
    met, counted = memory.Memory(), 0
    for number, ids in enumerate(np.arange(200_000, dtype=np.uint64).reshape(-1, 200), 1):
        counted += met.check(None, memory.Marks(), ids).sum()
        met.add(number, None, memory.Marks(), ids)
    assert 0.6 < counted / 200_000 < 0.75


def test_a_batch_that_fails_late_leaves_no_trace(rng):
    logits, labels = scored(rng, 2000)
    options = {"require": {"coverage": 0.95}}
    monitor = Monitor(core.certify_predictions(labels, special.softmax(logits, 1), **options))
    logits, labels = scored(rng)
    with pytest.raises(ValueError, match="needs probabilities"):
        monitor.update(logits, labels, name="week 1")
    monitor.update({"logits": logits}, labels, name="week 1")
    assert monitor.state.batches == 1


def test_a_saved_monitor_goes_on_as_the_one_in_memory_does(rng, tmp_path):
    kept = Monitor(of_logits(rng, require={"answered_error": 0.04}))
    kept.save(tmp_path)
    for batch in (scored(rng), scored(rng)[:1], scored(rng, distance=1)):
        loaded = Monitor.load(tmp_path)
        assert loaded.update(*batch) == kept.update(*batch)
        loaded.save(tmp_path)
    assert repr(Monitor.load(tmp_path)) == repr(kept)
    assert kept.status == "broken"
    assert [path.name for path in tmp_path.iterdir()] == ["monitor.json"]
    assert (tmp_path / "monitor.json").stat().st_size < 12_000
    with pytest.raises(PremiseError, match="repeats batch 3"):
        Monitor.load(tmp_path).update(*batch)


def test_a_second_writer_loses_nothing_of_the_first(rng, tmp_path):
    Monitor(of_answers(rng)).save(tmp_path)
    first, second = Monitor.load(tmp_path), Monitor.load(tmp_path)
    first.update(*answered(rng), name="first")
    second.update(*answered(rng), name="second")
    with (
        locks.holding(tmp_path / ".lock", tmp_path),
        pytest.raises(FileExistsError, match="writing"),
    ):
        first.save(tmp_path)
    first.save(tmp_path)
    for late in (second, Monitor(of_answers(rng))):
        with pytest.raises(FileExistsError, match="holds batches that this monitor lacks"):
            late.save(tmp_path)
    assert Monitor.load(tmp_path).history["name"].tolist() == ["first"]


def test_a_save_that_is_cut_off_leaves_the_earlier_state(rng, tmp_path, monkeypatch):
    monitor = Monitor(of_answers(rng))
    monitor.save(tmp_path)
    monitor.update(*answered(rng))

    def cut_off(path, content):
        path.write_text("{")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", cut_off)
        with pytest.raises(KeyboardInterrupt):
            monitor.save(tmp_path)
    assert Monitor.load(tmp_path).history.empty
    monitor.save(tmp_path)
    assert len(Monitor.load(tmp_path).history) == 1


def test_a_changed_state_a_newer_one_and_another_certificate_are_refused(rng, tmp_path):
    Monitor(of_answers(rng)).save(tmp_path)
    with pytest.raises(ValueError, match="monitors another certificate"):
        Monitor.load(tmp_path, of_answers(rng))
    stored = json.loads((tmp_path / "monitor.json").read_text())
    for change, message in [
        ({"delta": 0.5}, "has been changed"),
        ({"format_version": 2}, "Upgrade"),
    ]:
        (tmp_path / "monitor.json").write_text(json.dumps(stored | change))
        with pytest.raises(ValueError, match=message):
            Monitor.load(tmp_path)


def test_the_history_is_bounded(rng, monkeypatch):
    monkeypatch.setattr(monitor_module, "_HISTORY_ROWS", 1)
    monitor = Monitor(of_answers(rng))
    for _ in range(23):
        monitor.update([0, 1], [0, 1])
    assert monitor.history["batch"].tolist() == list(range(4, 24))


def test_a_model_is_run_and_its_rows_are_never_taken_for_its_scores(rng, tmp_path):
    def model(x):
        return special.expit(x[:, 1] - x[:, 0])

    def rows(distance=2.5):
        labels = rng.integers(2, size=1000)
        return rng.normal(size=(1000, 2)) + distance * np.eye(2)[labels], labels

    request = Request.checked(positive=0, rates=["recall"])
    certificate = certify_model(Framework(), model, *rows(), request)
    monitor = Monitor(certificate)
    assert (monitor.update(*rows()), monitor.update(rows()[0])) == ("no sign", "no sign")
    monitor.save(tmp_path)
    x, labels = rows()
    with pytest.raises(ValueError, match="no model to run"):
        Monitor.load(tmp_path).update(x, labels)
    with pytest.raises(ValueError, match="a score for each class"):
        Monitor.load(tmp_path).update(model(x), labels)
    assert Monitor.load(tmp_path).update({"logits": x}, labels) == "no sign"
    assert Monitor.load(tmp_path, certificate).update(*rows(distance=1)) == "broken"


@pytest.mark.parametrize("folder", ["certificates_v1", "runs_v2"])
def test_a_released_certificate_of_any_method_is_watched_for_its_own_model(folder, tmp_path):
    paths = sorted((STORED.parent / folder).rglob("certificate.json"))
    assert paths
    for number, path in enumerate(paths):
        certificate = core.load_certificate(path)
        Monitor(certificate).save(tmp_path / str(number))
        monitor = Monitor.load(tmp_path / str(number), certificate)
        assert "Shifts: the monitor has no reference rows" in text(monitor)
        assert ("another predictor" in text(monitor)) == (certificate.stochastic is not None)


def test_the_stored_monitor_opens_and_goes_on(rng):
    monitor = Monitor.load(STORED / "state", core.load_certificate(STORED / "certificate"))
    assert monitor.status == "shifted"
    stored = pd.read_csv(STORED / "history.csv")
    for column in ("bound", "observed", "evidence", "alarm_at"):
        np.testing.assert_allclose(monitor.history[column], stored[column], rtol=1e-9)
    with np.load(STORED / "last_batch.npz") as last:
        logits, groups = last["logits"], last["groups"]
    with pytest.raises(PremiseError, match="repeats batch 3"):
        monitor.update(logits, groups=groups, whole_groups=True)
    with pytest.raises(PremiseError, match="300 of this batch's 300"):
        monitor.update(scored(rng, len(groups))[0], groups=groups, whole_groups=True)
    new = {"groups": -np.arange(1000), "whole_groups": True}
    assert monitor.update(*scored(rng, distance=1), **new) == "broken"


def test_zeros_and_ones_are_not_taken_for_scores_of_the_class_0(rng):
    scores = rng.random(500)
    labels = (rng.random(500) > scores).astype(int)
    monitor = Monitor(core.certify_predictions(labels, scores, positive=0))
    with pytest.raises(ValueError, match="could be answers"):
        monitor.update(labels, labels)
    monitor.update({"probabilities": 1.0 - labels}, labels)
    assert monitor.status == "no sign"


def test_a_new_class_is_an_error_under_a_certificate_that_lists_no_classes(rng):
    stored = core.load_certificate(STORED.parent / "runs_v1" / "function")
    network = msgspec.structs.replace(stored.record.model, weights_sha256="0" * 64)
    record = msgspec.structs.replace(stored.record, model=network)
    monitor = Monitor(core.Certificate(record, {}, None, stored.framework, stored.conventions))
    assert not monitor.state.record.plan.classes
    logits, labels = scored(rng, distance=20)
    labels[rng.random(1000) < 0.3] = 3
    options = {"groups": np.arange(1000), "whole_groups": True, "other_classes": [3]}
    monitor.update({"logits": logits}, labels, **options)
    assert monitor.history["observed"].iloc[0] == np.mean(labels == 3)


def test_no_number_or_position_stands_for_a_class_unless_the_classes_were_listed(rng):
    names = np.array(["ok", "fraud"])

    def week():
        is_fraud = rng.integers(2, size=500)
        return special.expit(rng.normal(size=500) + 4 * is_fraud - 2), is_fraud

    p, is_fraud = week()
    frame = pd.DataFrame({"fraud": p, "ok": 1 - p})
    monitor = Monitor(core.certify_predictions(names[is_fraud], frame))
    listed = Monitor(core.certify_predictions(names[is_fraud], frame[names], classes=names))
    p, is_fraud = week()
    says, scores = (p > 0.5).astype(int), np.stack([1 - p, p], axis=1)
    for x in (says, p, scores, {"class_id": says}):
        with pytest.raises(LabelError):
            monitor.update(x, names[is_fraud])
    with pytest.raises(LabelError):
        monitor.update(names[says], is_fraud)
    assert monitor.update(pd.DataFrame(scores, columns=names), names[is_fraud]) == "no sign"
    assert listed.update(scores, is_fraud) == "no sign"


@pytest.mark.parametrize("per_class", [False, True])
def test_a_class_that_the_certified_rows_lacked_may_be_answered_and_be_right(rng, per_class):
    monitor = Monitor(of_answers(rng, per_class=per_class))
    answers, labels = answered(rng)
    rare = rng.permutation(1000)[:30]
    answers[rare[:25]], labels[rare[5:]] = 7, [8, *[7] * 24]
    with pytest.raises(LabelError, match="answers 7.*other_classes="):
        monitor.update(answers)
    monitor.update(answers, other_classes=range(10))
    monitor.update(answers, labels, other_classes=range(10))
    error = monitor.history.query("rate == 'error'")["observed"]
    assert error.tolist() == [np.mean(answers != labels)]


NAMES = np.array(["ok", "fraud"])


def by_name(p):
    return pd.DataFrame({"fraud": p, "ok": 1 - p})


def test_no_position_stands_for_a_class_that_was_certified_in_another_place(rng):
    (p, labels), (new, truth) = one_score(rng), one_score(rng)
    listed = Monitor(core.certify_predictions(NAMES[labels], by_name(p), classes=NAMES))
    unlisted = Monitor(core.certify_predictions(NAMES[labels], by_name(p)))
    answering = certify_model(
        Framework(), lambda x: NAMES[1 * (x[:, 0] > 0.5)], p[:, None], NAMES[labels], Request()
    )
    for monitor, x in [
        (listed, by_name(new).to_numpy()),
        (unlisted, pd.DataFrame({"p0": 1 - new, "p1": new})),
        (Monitor(answering), {"class_id": 1 * (new > 0.5), "log_partition": new}),
    ]:
        with pytest.raises(LabelError, match="which class a position stands for"):
            monitor.update(x, NAMES[truth])
    assert listed.update(by_name(new), NAMES[truth]) == "no sign"


def test_a_single_score_must_say_whose_it_is(rng):
    (p, labels), (new, truth) = one_score(rng), one_score(rng)
    matrix = by_name(p).to_numpy()
    monitor = Monitor(core.certify_predictions(NAMES[labels], matrix, classes=NAMES[::-1]))
    with pytest.raises(LabelError, match="whose a single score is"):
        monitor.update(new, NAMES[truth])
    named = pd.Series(new, name="p_fraud")
    for x in (named, named.to_frame(), {"probabilities": named}):
        with pytest.raises(LabelError, match="named for the class 'fraud'"):
            monitor.update(x, NAMES[truth])
    assert monitor.update(pd.Series(1 - new, name="p_ok"), NAMES[truth]) == "no sign"


def test_probabilities_that_lack_a_class_are_refused(rng):
    logits, labels = scored(rng)
    with pytest.raises(LabelError, match="2 of the 3 classes"):
        Monitor(of_logits(rng)).update({"probabilities": special.softmax(logits, 1)[:, 1:]}, labels)


def test_answers_are_taken_only_where_no_cut_off_moves_them(rng):
    (p, labels), (new, truth) = one_score(rng), one_score(rng)
    says = 1 * (new > 0.5)
    monitor = Monitor(core.certify_predictions(NAMES[labels], p, positive="fraud"))
    monitor.update(NAMES[says])
    assert monitor.update(NAMES[says], NAMES[truth]) == "no sign"
    assert monitor.history["observed"].iloc[-1] == np.mean(says != truth)
    moved = Monitor(core.certify_predictions(NAMES[labels], p, positive="fraud", threshold=0.1))
    for answers in (says, NAMES[says]):
        with pytest.raises(ValueError, match="Pass the scores"):
            moved.update(answers, NAMES[truth])


def test_another_share_of_positives_breaks_no_statement_about_a_stated_one(rng):
    options = {"prevalence": 0.02, "threshold": 0.95}
    monitor = Monitor(core.certify_predictions(*one_score(rng)[::-1], **options))
    assert monitor.update(*one_score(rng)) == "no sign"
    assert set(monitor.history["rate"]) == {"recall", "false_positive_rate"}


def test_the_reference_pays_for_the_recipe_that_its_rows_may_have_picked(rng, monkeypatch):
    record = of_logits(rng).record
    compared = msgspec.structs.replace(
        record, plan=msgspec.structs.replace(record.plan, compared=8)
    )
    expected = watches.of_baseline(compared, record.baseline, 0.05)
    monkeypatch.setattr(type(record.provenance), "delta", lambda self, plan: plan.delta / 8)
    assert watches.of_baseline(record, record.baseline, 0.05) == expected


def test_the_command_takes_no_column_for_what_python_made_of_it(rng, tmp_path):
    def week():
        tenure, labels = rng.integers(60, size=2000), rng.integers(2, size=2000)
        is_wrong = rng.random(2000) < np.where(tenure < 3, 0.5, 0.05)
        amount = rng.uniform(0, 100, 2000)
        return pd.DataFrame({"y": labels, "a": labels ^ is_wrong, "tenure": tenure, "sum": amount})

    table = week()
    lost = core.Loss("sum", table["sum"] * (table["y"] != table["a"]), maximum=100)
    years = table["tenure"] // 12
    core.certify_predictions(table["y"], table["a"], by=years, rates=[lost]).save(tmp_path / "cert")
    week().to_csv(tmp_path / "week.csv", index=False)

    def status(state, *options):
        paths = (tmp_path / "cert", tmp_path / "week.csv", "--state", tmp_path / state)
        arguments = ["monitor", *map(str, paths), "--label", "y", "--answer", "a", *options]
        return CliRunner().invoke(main, arguments).exit_code

    assert status("unasked") == 0
    assert status("by", "--by", "tenure") == status("loss", "--loss", "sum") == 4
    assert status("misspelt", "--loss", "some") == 2


def test_a_loss_in_another_order_than_its_rows_is_refused(rng):
    answers, labels = map(pd.Series, answered(rng))
    delays = pd.Series(rng.random(1000))
    loss, shuffled = (core.Loss("delay", each, maximum=1) for each in (delays, delays[::-1]))
    monitor = Monitor(core.certify_predictions(labels, answers, rates=[loss]))
    with pytest.raises(PremiseError, match="different orders"):
        monitor.update(answers, labels, losses=[shuffled])


@pytest.mark.parametrize("dropped_bits", [13, 16])
def test_a_log_in_half_precision_is_no_shift(dropped_bits):
    rng = np.random.default_rng(0)

    def scores(rows, spread=6):
        return special.expit(rng.normal(0, spread, rows)).astype(np.float32)

    def logged(values):
        bits = values.view(np.uint32) + (1 << dropped_bits - 1)
        return (bits >> dropped_bits << dropped_bits).view(np.float32)

    certified = scores(3000)
    monitor = Monitor(core.certify_predictions(rng.random(3000) < certified, certified))
    assert monitor.update(logged(scores(20_000))) == "no sign"
    assert monitor.update(logged(scores(5000, spread=2))) == "shifted"


def test_a_file_whose_labels_all_name_the_class_none_is_labelled(rng, tmp_path):
    labels = rng.choice(["none", "mild"], 200)
    core.certify_predictions(labels, labels).save(tmp_path / "cert")
    paths = [str(tmp_path / "cert"), str(tmp_path / "new.csv"), "--state", str(tmp_path / "state")]
    for place, label in enumerate(["None", "null"]):
        pd.DataFrame({"a": ["none"] * 3, "y": label}).to_csv(paths[1], index=False)
        CliRunner().invoke(main, ["monitor", *paths, "--answer=a", "--label=y", f"--name={place}"])
    assert [each.has_labels for each in Monitor.load(paths[3]).state.history] == [True, False]


@pytest.mark.parametrize("is_listed", [False, True])
def test_class_numbers_are_not_taken_for_classes_in_a_batch_that_lacks_the_0(rng, is_listed):
    labels = rng.integers(1, 4, 300)
    certificate = core.certify_predictions(labels, labels, classes=[1, 2, 3] if is_listed else None)
    if not is_listed:  # A table model, whose `data.y_test` holds class numbers.
        model = msgspec.structs.replace(certificate.record.model, weights_sha256="0" * 64)
        record = msgspec.structs.replace(certificate.record, model=model)
        certificate = core.Certificate(record, {}, None, Framework())
    labels = rng.integers(1 if is_listed else 2, 4, 30)
    with pytest.raises(LabelError, match="holds"):
        Monitor(certificate).update(labels.astype(str), labels - 1)
    assert Monitor(certificate).update(labels.astype(str), labels.astype(str)) == "no sign"


@pytest.mark.parametrize(
    ("threshold", "logged"),
    [
        (0.001, lambda p: p.round(2)),
        (0.9999, lambda p: np.array([float(f"{each:.3g}") for each in p])),
        (0.9999, lambda p: p.astype(np.float16)),
    ],
)
def test_a_few_rounded_scores_do_not_pass_for_exact_ones(rng, threshold, logged):
    def rows(count):
        labels = rng.integers(2, size=count)
        odds = np.where(labels, 2.0, 0.5) * rng.uniform(0.8, 1.2, count)
        scores = special.expit(special.logit(threshold) + np.log(odds))
        is_plain = rng.random(count) < 0.3
        return np.where(is_plain, 1e-4 * rng.random(count), scores), labels * ~is_plain

    monitor = Monitor(core.certify_predictions(*rows(1000)[::-1], threshold=threshold))
    scores, labels = rows(30)
    assert monitor.update({"probabilities": logged(scores)}, labels) == "no sign"
    scores, labels = rows(30)
    assert monitor.update({"probabilities": scores}, 1 - labels) == "broken"


def test_certified_answers_in_a_column_class_id_are_not_taken_for_positions(rng):
    monitor = Monitor(of_answers(rng, classes=[1, 0]))
    answers, labels = answered(rng)
    with pytest.raises(LabelError, match="which class a position"):
        monitor.update(pd.DataFrame({"class_id": answers}), labels)
    assert monitor.update(answers, labels) == "no sign"


def test_one_hot_labels_need_names_where_the_classes_were_matched_by_name(rng):
    names = np.array(["cat", "ant", "bee"])
    logits, labels = scored(rng, 2000)
    scores, labels = pd.DataFrame(special.softmax(logits, axis=1), columns=names), names[labels]
    monitor = Monitor(core.certify_predictions(labels[:1000], scores[:1000]))
    one_hot = pd.get_dummies(pd.Series(labels))[1000:]
    with pytest.raises(LabelError, match="which class a position"):
        monitor.update(scores[1000:], one_hot.to_numpy())
    assert monitor.update(scores[1000:], one_hot) == "no sign"


def test_groups_that_two_ids_tie_together_need_both(rng, tmp_path):
    def week():
        is_family = rng.random(500) < 0.1
        homes = rng.permutation(np.repeat(np.arange(500), 8))
        patients = rng.permutation(4500)[np.where(is_family[homes], 500 + np.arange(4000), homes)]
        answers, labels = answered(rng, 4000, np.where(is_family[homes], 0.3, 0.03))
        return pd.DataFrame({"patient_id": patients, "home": homes, "a": answers, "y": labels})

    table = week()
    groups = Groups.of(table["patient_id"]).joined(Groups.of(table["home"]))
    core.certify_predictions(table["y"], table["a"], groups=groups).save(tmp_path / "cert")

    def result(table):
        table.to_csv(tmp_path / "week.csv", index=False)
        paths = (tmp_path / "cert", tmp_path / "week.csv", "--state", tmp_path / "state")
        options = ["--label", "y", "--answer", "a", "--whole-groups"]
        return CliRunner().invoke(main, ["monitor", *map(str, paths), *options])

    assert "alone may be smaller" in result(week().drop(columns="home")).output
    whole = result(week())
    assert whole.exit_code == 0
    assert "500 stand for new groups" in whole.output


@pytest.mark.parametrize("headers", [["low", "mid", "high"], ["out_1", "out_2", "out_3"]])
def test_columns_that_name_no_class_are_not_read_in_another_order(rng, headers):
    names = np.array(["a", "b", "c"])
    logits, labels = scored(rng, 1500)
    scores, labels = pd.DataFrame(special.softmax(logits, axis=1), columns=headers), names[labels]
    monitor = Monitor(core.certify_predictions(labels[:1000], scores[:1000], classes=list(names)))
    with pytest.raises(LabelError, match="which of"):
        monitor.update(scores[1000:][headers[::-1]], labels[1000:])
    numbered = scores[1000:].set_axis(["out_1", "out_2", "out_3"], axis=1)
    assert monitor.update(numbered, labels[1000:]) == "no sign"


def test_one_class_is_judged_by_its_own_share_and_by_the_independent_draws(rng):
    labels = (rng.random(2000) < 0.05).astype(int)
    answers = labels ^ (rng.random(2000) < 0.02)
    ones, zeros = np.ones(200, int), np.zeros(200, int)
    monitor = Monitor(core.certify_predictions(labels, answers))
    with pytest.raises(PremiseError, match="have one class"):
        monitor.update(ones[:30], ones[:30])
    assert monitor.update(zeros, zeros) == "no sign"
    by_class = Monitor(core.certify_predictions(*one_score(rng)[::-1], prevalence=0.002))
    assert by_class.update(rng.random(200) / 4, zeros) == "no sign"
    grouped = Monitor(of_answers(rng, groups=np.arange(1000) // 2))
    assert grouped.update(ones, ones, groups=zeros, whole_groups=True) == "no sign"


@pytest.mark.parametrize(
    ("labelled", "said"),
    [
        (lambda table: table["home"] >= 0, "No sign"),
        (lambda table: table["home"] % 3 == 0, "No sign"),
        (lambda table: table["patient_id"] % 2 == 0, "although their group has one"),
        (lambda table: table.groupby("home")["p_1"].transform("mean") > 0.7, "no random sample"),
    ],
)
def test_labels_go_to_whole_groups_whose_rows_are_alike(rng, tmp_path, labelled, said):
    def week():
        rows = rng.permutation(3600)
        homes = rows // 12
        labels = rng.integers(2, size=300)[homes]
        logits = 3 * labels - 1.5 + rng.normal(size=300)[homes] + rng.normal(size=3600) / 4
        ids = {"patient_id": rows // 6, "home": homes}
        return pd.DataFrame({**ids, "p_1": special.expit(logits), "y": labels})

    table = week()
    groups = Groups.of(table["patient_id"]).joined(Groups.of(table["home"]))
    core.certify_predictions(table["y"], table["p_1"], groups=groups).save(tmp_path / "cert")
    table = week()
    table.assign(y=table["y"].where(labelled(table))).to_csv(tmp_path / "week.csv", index=False)
    paths = (tmp_path / "cert", tmp_path / "week.csv", "--state", tmp_path / "state")
    options = ["--label", "y", "--score", "p_1", "--whole-groups"]
    result = CliRunner().invoke(main, ["monitor", *map(str, paths), *options])
    assert said in " ".join(result.output.split())


def test_a_quota_of_labels_from_each_value_of_a_feature_is_refused():
    generator = np.random.default_rng(0)

    def rows(count):
        region = generator.choice(["big", "small"], count, p=[0.9, 0.1])
        x = pd.DataFrame({"region": region, "f": generator.normal(size=count)})
        is_wrong = generator.random(count) < np.where(region == "small", 0.25, 0.04)
        return x, pd.Series((x["f"] > 0) ^ is_wrong, dtype=int)

    def model(x):
        return (x["f"] > 0).to_numpy(int)

    monitor = core.Monitor(certify_model(Framework(), model, *rows(2000), Request.checked()))
    x, y = rows(3000)
    quota = x.groupby("region").sample(200, random_state=0).index
    with pytest.raises(core.PremiseError, match="'region'"):
        monitor.update(x, y.where(y.index.isin(quota)))
    monitor.update(x, y.where(generator.random(3000) < 0.15))
    assert monitor.status == "no sign"


def test_groups_that_were_made_in_python_are_not_taken_from_the_column_of_their_name(rng, tmp_path):
    def week(first):
        images = [f"p{first + row // 5}_{row}.png" for row in rng.permutation(1000)]
        answers, labels = answered(rng, 1000, 0.05)
        return pd.DataFrame({"image": images, "a": answers, "y": labels})

    table = week(0)
    patients = table["image"].str.split("_").str[0]
    core.certify_predictions(table["y"], table["a"], groups=patients).save(tmp_path / "cert")
    week(200).to_csv(tmp_path / "week.csv", index=False)
    paths = (tmp_path / "cert", tmp_path / "week.csv", "--state", tmp_path / "state")
    options = ["--label", "y", "--answer", "a", "--whole-groups"]
    result = CliRunner().invoke(main, ["monitor", *map(str, paths), *options])
    assert result.exit_code == 2
    assert "--group" in result.output


@pytest.mark.parametrize(
    ("cells", "merged"), [(["EU", "NA", None], None), (["2", "1.10", "1.1"], "1.1")]
)
def test_a_subgroup_that_readers_fill_with_other_rows_raises_no_alarm(rng, cells, merged):
    def week(is_merged):
        kinds = rng.choice(3, 3000)
        names = np.array([cells[0], merged, merged] if is_merged else cells, object)
        return *answered(rng, 3000, np.array([0.05, 0.25, 0.02])[kinds]), names[kinds]

    answers, labels, by = week(is_merged=False)
    monitor = Monitor(core.certify_predictions(labels, answers, by=by))
    answers, labels, by = week(is_merged=True)
    assert monitor.update(answers, labels, by=by) == "no sign"
    assert cells[0] in set(monitor.history["subgroup"])
    assert "depends on the program that reads them" in text(monitor)


def test_a_subgroup_that_the_certified_rows_may_have_merged_is_refused(rng):
    monitor = Monitor(of_answers(rng, by=rng.choice([1.1, 2.5], 1000)))
    with pytest.raises(ValueError, match=r"may have held as '1\.1'"):
        monitor.update(*answered(rng), by=rng.choice(["1.1", "1.10", "2.5"], 1000))


@pytest.mark.parametrize("header", ["proba0", "score_0", "P(0)", "not_fraud", 0])
def test_a_lone_column_whose_name_is_no_class_is_refused(rng, header):
    (p, labels), (new, truth) = one_score(rng, 300), one_score(rng, 300)
    for certified in (np.stack([1 - p, p], axis=1), p):
        monitor = Monitor(core.certify_predictions(labels, certified))
        column = pd.Series(1 - new, name=header)
        for x in (column, column.to_frame(), {"probabilities": column.to_frame()}):
            with pytest.raises(LabelError, match="whose a single score is"):
                monitor.update(x, truth)
    with pytest.raises(LabelError, match="whose a single score is"):
        monitor.update(np.array(1 - new, [(str(header), float)]), truth)
    with pytest.raises(LabelError, match="an array, or in a column named 'p_1'"):
        monitor.update({"probabilities": column}, truth)
    assert monitor.update(pd.Series(new, name="p_1"), truth) == "no sign"
    assert monitor.update({"probabilities": new[:, None]}) == "no sign"


@pytest.mark.parametrize("name", ["probabilities", "logits"])
@pytest.mark.parametrize("threshold", [0.63, 0.8])
def test_scores_that_were_rounded_to_whole_numbers_are_not_cut_again(rng, name, threshold):
    rates = ["recall", "false_positive_rate"]
    certified = one_score(rng, 5000, distance=1)[::-1]
    monitor = Monitor(core.certify_predictions(*certified, threshold=threshold, rates=rates))
    p, labels = one_score(rng, 20_000, distance=1)
    logged = p if name == "probabilities" else special.logit(p)
    assert monitor.update({name: logged.round()}, labels) == "no sign"


@pytest.mark.parametrize("form", ["scores", "rounded scores", "answers with ids"])
@pytest.mark.parametrize("window", [slice(0, 1500), slice(300, 1300)])
def test_old_rows_are_recognized_in_any_order_among_new_ones(rng, form, window, tmp_path):
    monitor = Monitor(core.certify_predictions(*one_score(rng)[::-1]))
    p, labels = one_score(rng, 3000)
    x = {"scores": p, "rounded scores": p.round(5), "answers with ids": 1 * (p > 0.7)}[form]
    log = pd.DataFrame({"x": x, "y": labels})
    name = "x" if form == "answers with ids" else "p_1"
    log = log.rename_axis("id") if form == "answers with ids" else log

    def add(rows):
        batch = log[rows].sample(frac=1, random_state=0)
        monitor.update(batch["x"].rename(name), batch["y"])

    monitor.update(log["x"][:1000].rename(name), log["y"][:1000])
    add(slice(2000, 3000))
    monitor.save(tmp_path)
    monitor = Monitor.load(tmp_path)
    with pytest.raises(PremiseError, match="repeats batch 1"):
        add(window)
    add(slice(1000, 2000))


@pytest.mark.parametrize("decimals", [0, 2, 4])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_rows_and_row_numbers_that_chance_repeats_are_new(rng, decimals, is_sorted):
    monitor = Monitor(core.certify_predictions(*one_score(rng)[::-1]))
    for rows in (300, 3000, 300, 3000):
        p = one_score(rng, rows)[0].round(decimals)
        ids = pd.Index(np.arange(rows), name="id")
        monitor.update({"probabilities": pd.Series(np.sort(p) if is_sorted else p, ids)})
    assert monitor.state.batches == 4


@pytest.mark.parametrize("place", ["index", "log"])
@pytest.mark.parametrize(("name", "said"), [("customer_id", "repeats"), ("split", "marks rows")])
def test_a_batch_meets_the_checks_of_a_certificate_whatever_that_assumed(rng, place, name, said):
    options = {"assume": ["independent", "unseen"]}
    monitor = Monitor(core.certify_predictions(*one_score(rng)[::-1], **options))
    p, labels = one_score(rng, 300)
    column = rng.integers(60, size=300) if said == "repeats" else rng.choice(["train", "test"], 300)
    log = pd.DataFrame({"probabilities": p, name: column})
    x = log if place == "log" else log.set_index(name)["probabilities"]
    with pytest.raises(PremiseError, match=said):
        monitor.update(x, labels)
    assert monitor.update(x, labels, **options) == "no sign"


def test_labels_may_favour_no_value_of_a_column_in_a_log(rng):
    monitor = Monitor(core.certify_predictions(*one_score(rng)[::-1]))
    p, labels = one_score(rng)
    log = pd.DataFrame({"probabilities": p, "region": rng.choice(["north", "south"], 1000)})
    with pytest.raises(PremiseError, match="'region'"):
        monitor.update(log, np.where(log["region"] == "south", labels, np.nan))
    assert monitor.update(log, np.where(rng.random(1000) < 0.5, labels, np.nan)) == "no sign"


def test_a_class_that_pandas_has_read_as_missing_is_not_left_out(rng):
    names = np.array(["None", "mild"], object)
    p, labels = one_score(rng)
    monitor = Monitor(core.certify_predictions(names[labels], p, positive="mild"))
    p, labels = one_score(rng, 12)
    with pytest.raises(LabelError, match="keep_default_na"):
        monitor.update(p, np.where(labels, "mild", None))
    assert monitor.update(p, [None, *names[labels[1:]]]) == "no sign"


def test_scores_whose_digits_a_log_cut_off_do_not_cross_the_cut_off(rng):
    certified = one_score(rng, 20_000, distance=1)[::-1]
    monitor = Monitor(core.certify_predictions(*certified, threshold=0.87, rates=["recall"]))
    p, labels = one_score(rng, 20_000, distance=1)
    assert monitor.update(np.floor(10 * p) / 10, labels) == "no sign"


@pytest.mark.parametrize("logged", [np.round, np.floor, lambda z: np.floor(10 * z) / 10])
def test_a_log_partition_of_few_digits_is_no_shift(rng, logged):
    def rows():
        logits, labels = scored(rng, 2000)
        sums = rng.normal(3.3, 0.1, (2000, 1))
        return special.log_softmax(logits, axis=1) + sums, labels

    monitor = Monitor(core.certify_predictions(*rows()[::-1], from_logits=True))
    logits = rows()[0]
    sums = logged(special.logsumexp(logits, axis=1))
    assert monitor.update({"logits": logits, "log_partition": sums}) == "no sign"


@pytest.mark.parametrize("decimals", [1, 12])
def test_log_probabilities_in_place_of_logits_are_no_shift(rng, decimals):
    logged = special.log_softmax(scored(rng)[0], axis=1).round(decimals)
    assert Monitor(of_logits(rng)).update({"logits": logged}) == "no sign"


def test_a_reference_of_answers_sets_no_limit_on_the_confidence(rng):
    monitor = Monitor(core.certify_predictions(*one_score(rng, 90)[::-1]))
    monitor.set_reference((one_score(rng)[0] > 0.5).astype(int))
    assert monitor.update(one_score(rng)[0]) == "no sign"
    assert monitor.update(np.sqrt(np.sqrt(one_score(rng)[0]))) == "shifted"


@pytest.mark.parametrize("are_answers", [False, True])
def test_nothing_that_is_remembered_of_the_rows_depends_on_their_labels(rng, are_answers):
    certificate, (p, labels) = of_logits(rng), scored(rng)
    monitors = Monitor(certificate), Monitor(certificate)
    for monitor, y in zip(monitors, (labels, (labels + 1) % 3), strict=True):
        monitor.update(p.argmax(axis=1) if are_answers else p, y)
    assert monitors[0].state.labelled.memory == monitors[1].state.labelled.memory


def test_trying_every_id_and_score_against_a_saved_state_singles_out_none(rng, tmp_path):
    scores, ids = np.arange(1, 100_000) / 100_000, np.arange(1, 100_000)
    is_in = rng.permutation(len(ids)) < 1500
    certificate = core.certify_predictions(*one_score(rng)[::-1])
    log = pd.DataFrame({"probabilities": scores, "customer_id": ids})
    monitor = Monitor(certificate)
    monitor.update(log[is_in].sample(frac=1, random_state=0))
    monitor.save(tmp_path)
    stored = Monitor.load(tmp_path).state.unlabelled.memory
    sample = Batch.of(certificate, log, None, None, None, ()).sample
    candidates = {
        "rows": hashing.row_hashes(sample.blocks, len(sample)),
        "column 'customer_id'": pd.util.hash_array(ids),
    }
    assert stored.sketches.keys() == candidates.keys()
    for kind, hashes in candidates.items():
        (sketch,) = stored.sketches[kind]
        matches = Filter(np.frombuffer(sketch.bits, np.uint8)).may_hold(hashes)
        assert [matches[is_in].mean(), matches[~is_in].mean()] == pytest.approx(
            [0.8, 0.5], abs=0.05
        )
    groups = Filter(np.frombuffer(stored.groups, np.uint8)).may_hold(Groups.of(ids).ids)
    assert groups[is_in].all()
    assert groups[~is_in].mean() > 0.24


def test_a_small_batch_leaves_nothing_that_confirms_a_guess(rng):
    monitor = Monitor(core.certify_predictions(*one_score(rng)[::-1]))
    p, labels = one_score(rng, 19)
    monitor.update(pd.DataFrame({"probabilities": p, "id": rng.permutation(99)[:19]}), labels)
    assert monitor.state.labelled.memory == memory.Memory()


def test_rare_answers_are_recognized_by_their_places(rng):
    monitor, answers = Monitor(of_answers(rng)), 1 * (rng.random(3000) < 0.01)
    monitor.update(answers[:1000])
    monitor.update(answers[2000:])
    with pytest.raises(PremiseError, match="repeats batch 1"):
        monitor.update(answers[:2000])


@pytest.mark.parametrize("dtype", [int, str])  # a CSV file holds text
def test_ids_may_start_afresh_only_if_they_count_the_rows(rng, dtype):
    monitor = Monitor(core.certify_predictions(*one_score(rng)[::-1]))

    def add(ids):
        p, labels = one_score(rng)
        some = np.where(rng.random(1000) < 0.8, labels, np.nan)
        monitor.update(pd.DataFrame({"probabilities": p, "id": ids.astype(dtype)}), some)

    add(np.arange(1000))
    add(np.arange(1000) + 1)
    with pytest.raises(PremiseError, match="column 'id'.*leave them out"):
        add(rng.permutation(1000))


def test_ids_are_known_as_numbers_and_as_text(rng):
    monitor = Monitor(core.certify_predictions(*one_score(rng)[::-1]))
    ids = 5000 + rng.permutation(1000)
    first, second = (pd.DataFrame({"probabilities": one_score(rng)[0]}) for _ in range(2))
    monitor.update(first.assign(id=ids))
    with pytest.raises(PremiseError, match="column 'id'"):
        monitor.update(second.assign(id=ids.astype(str)))
