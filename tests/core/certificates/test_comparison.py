import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import keras_gibbs_core as core
from certifying import certify, pets

NAMES = np.array(["common", "rare a", "rare b"])


def three_classes(seed=0):
    """The labels' numbers, and the answers of a good old model and of a slightly worse new one."""
    generator = np.random.default_rng(seed)
    y = generator.choice(3, 3000, p=[0.92, 0.04, 0.04])
    return y, *(np.where(generator.random(3000) < error, (y + 1) % 3, y) for error in (0.02, 0.03))


def test_an_old_models_numbers_are_not_taken_for_sorted_names():
    y, old, new = three_classes()
    with pytest.raises(ValueError, match="In `against`"):
        core.certify_predictions(NAMES[y], NAMES[new], against=old)


@pytest.mark.parametrize("classes", [None, list(NAMES)])
def test_an_old_model_with_two_rare_classes_swapped_is_refused(classes):
    y, old, new = three_classes()
    labels = y if classes is None else NAMES[y]
    with pytest.raises(ValueError, match="in another order"):
        core.certify_predictions(labels, new, against=np.array([0, 2, 1])[old], classes=classes)
    cert = core.certify_predictions(labels, new, against=old, classes=classes)
    assert cert.statement("error_difference").events == np.sum(new != y) - np.sum(old != y)


@pytest.mark.parametrize("classes", [2, 10, 77])
def test_a_weak_old_model_is_not_taken_for_one_that_numbers_its_classes_otherwise(classes):
    for seed in range(10):
        y, old = np.random.default_rng(seed).integers(classes, size=(2, 2000))
        old[::5] = y[::5]
        assert core.certify_predictions(y, y, against=old).bound("error_difference") < -0.3


def test_old_answers_in_another_order_are_refused():
    generator = np.random.default_rng(0)
    y = generator.integers(2, size=1000)
    answers = y ^ (generator.random(1000) < 0.2)
    for kind in (np.asarray, pd.Series):
        with pytest.raises(ValueError, match="as if their rows were in another order"):
            core.certify_predictions(y, answers, against=kind(generator.permutation(answers)))


def test_old_answers_that_stop_part_of_the_way_are_refused():
    generator = np.random.default_rng(0)
    y = generator.random(2000) < 0.4
    new, old = (y ^ (generator.random(2000) < rate) for rate in (0.06, 0.02))
    assert core.certify_predictions(y, new, against=old).bound("error_difference") > 0
    old[1400:] = False
    with pytest.raises(core.PremiseError, match="`against` errs on .* of the first 1,400 rows"):
        core.certify_predictions(y, new, against=old)


def test_the_sentence_names_the_rate_and_never_calls_a_model_better(rows):
    cert = core.certify_predictions(
        rows.labels, rows.score, positive="leave", threshold=0.7, rates=["recall"], against=rows.old
    )
    text = " ".join(repr(cert).split())
    assert "has an error on new examples at" in text
    assert "has a recall on new examples at most" in text
    assert "is better" not in text


@pytest.mark.parametrize("kind", [str, bool, "LABEL_"])
def test_numbers_under_another_type_are_still_only_an_order(kind):
    generator = np.random.default_rng(0)
    y = generator.integers(2, size=500)
    inverted = np.where(generator.random(500) < 0.1, y, 1 - y)
    scores = pd.DataFrame(np.eye(2)[inverted] * 0.8 + 0.1).add_prefix("LABEL_")
    with pytest.raises(ValueError, match="in another order"):
        core.certify_predictions(
            y, y, against=scores if kind == "LABEL_" else inverted.astype(kind)
        )


def test_an_old_models_logits_between_0_and_1_are_not_cut_at_one_half():
    generator = np.random.default_rng(0)
    y, old = generator.random(500) < 0.9, generator.random(500)
    with pytest.raises(ValueError, match="errs less if they are logits"):
        core.certify_predictions(y, np.ones(500, bool), against=old)
    with pytest.raises(ValueError, match="gives one logit a row"):
        core.certify_predictions(y, y - 0.5, from_logits=True, against=(y + old) / 2)
    assert core.certify_predictions(y, y, against=(y + old) / 2).record.indicators.old_error == 0


@pytest.mark.parametrize("names", [[0, 1, 2], [1, 4, 7], ["0", "1", "2"], ["a", "b", "c"]])
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_an_old_model_without_column_names_gets_no_reordered_frame(names):
    table, y = pets()
    table.columns = names
    old, new = LogisticRegression().fit(table.to_numpy(), y), LogisticRegression().fit(table, y)
    assert certify(new, table, y, against=old).statement("error_difference").observed == 0
    with pytest.raises(ValueError, match="by position|unclear which order"):
        certify(new, table[names[::-1]], y, against=old)


@pytest.mark.parametrize("classes", [30, 1200])
def test_an_old_model_of_many_classes_in_the_order_of_text_is_refused(classes):
    generator = np.random.default_rng(0)
    y = generator.permutation(np.arange(10 * classes) % classes)
    answers = np.where(generator.random(len(y)) < 0.7, y, generator.integers(classes, size=len(y)))
    as_text = np.argsort(np.arange(classes).astype(str))
    with pytest.raises(ValueError, match="in another order"):
        core.certify_predictions(y, answers, against=as_text[answers])
    assert core.certify_predictions(y, answers, against=answers).n == len(y)
