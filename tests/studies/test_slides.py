"""The slides' verdicts and the leaderboard, on made-up records whose answers are known."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import keras_gibbs as kg
from helpers import numpy_logits
from keras_gibbs.measures import names
from keras_gibbs.studies import sweeps
from keras_gibbs.studies.catalogue import selection
from keras_gibbs.studies.engine import worker
from keras_gibbs.studies.engine.models import initial_model
from keras_gibbs.studies.engine.settings import CURVE, Settings
from keras_gibbs.studies.engine.store import Store


def made_up(settings):
    """Measures that follow the test error, but for `l2_capacity`, which follows the width."""
    error = (
        0.02
        + settings.label_noise * settings.examples / 2e4
        + settings.confusion / 1e5
        + 1 / sum(settings.hidden)
    )
    error += 1e-6 * settings.seed + 1e-6 * settings.batch_size + 1e-3 * settings.learning_rate
    error += 0.1 * (settings.optimizer == "sgd") * settings.rescale
    row = {"epoch": 5, "train_error": 0.0, "test_error": error, "energy_bound": -error}
    # The test set is scored against the unused rows alone, which here disagree with it.
    unseen = {"unseen_error": error, "unused_error": 1 - error, "unused_rows": 9, "test_rows": 9}
    measures = dict.fromkeys(names.ALL, settings.seed + 1.0) | {
        "sharpness": error,
        "l2_capacity": settings.hidden[0],
    }
    measures |= unseen
    measures[CURVE] = [
        {"sigma": s, "expected_sharpness": s * error, "pac_bayes_kl": s**-2} for s in (0.01, 0.1)
    ]
    return worker.Leg(5, record={"status": "done", "history": [row], "measures": measures})


def test_verdicts_and_the_leaderboards_follow_the_records(tmp_path, monkeypatch):
    monkeypatch.setattr(sweeps.style, "save", lambda *args, **kwargs: None)
    store, studies = Store(tmp_path), selection.select(["slides", "leaderboard"])
    store.add(studies, {study.slug: study.dataset for study in studies})
    for study in studies:
        for _, settings in study.runs():
            store.save(settings.key(study.dataset), made_up(settings), {})
    results = sweeps.redraw(tmp_path)
    verdicts = {
        (row.study, row.claim.split(" ")[0]): row.verdict for row in results.verdicts.itertuples()
    }
    for study in ("capacity_labels", "global_minima", "hidden_units"):
        assert (verdicts[study, "sharpness"], verdicts[study, "pac_bayes_kl"]) == (
            "reproduced",
            "inconclusive",
        )
    assert verdicts["hidden_units", "l2_capacity"] == "contradicted"
    assert verdicts["path_sgd", "SGD"] == verdicts["path_sgd", "Path-SGD"] == "reproduced"
    page = (tmp_path / "README.md").read_text()
    assert page.count("| sharpness | 1.00 (1.00 to 1.00) | 1.00 (1.00 to 1.00) | 1.00 | 96 |") == 2
    assert "| energy_bound | -1.00 | -1.00 (-1.00 to -1.00) | -1.00 |" in page
    assert "| a test set (ceiling) | -1.00 |" in page
    assert "worst" not in page
    assert len(results.figures) == 9


def test_a_rescaled_start_computes_the_same_function():
    x = np.random.default_rng(0).normal(size=(5, 6))
    balanced, rescaled = (
        initial_model(Settings.parse({"rescale": r}), (6,), 3).get_weights() for r in (0, 2)
    )
    np.testing.assert_allclose(numpy_logits(rescaled, x), numpy_logits(balanced, x), atol=1e-5)
    assert np.abs(rescaled[0]).max() > 10 * np.abs(balanced[0]).max()


def test_a_confusion_set_adds_randomly_labelled_rows_after_the_clean_ones():
    data = kg.datasets.load("mnist_sample")
    mixed, clean = (
        worker.training_set(Settings.parse(values), data)
        for values in ({"examples": 500, "confusion": 3000}, {"examples": 3500})
    )
    np.testing.assert_array_equal(mixed[0], clean[0])
    np.testing.assert_array_equal(mixed[1][:500], clean[1][:500])
    assert np.mean(mixed[1][500:] == clean[1][500:]) == pytest.approx(0.1, abs=0.02)


def test_runs_that_share_a_model_do_not_affect_each_other():
    data = kg.datasets.load("diagonals")
    common = {"hidden": [5], "optimizer": "adam", "dropout": 0.2, "epochs": 2, "batch_size": 64}
    first, second = (Settings.parse(common | {"seed": s, "learning_rate": s / 100}) for s in (1, 2))

    def history(settings):
        return worker.train_leg(settings, "diagonals", data, None).record["history"]

    assert history(first) != history(second)
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(initial_model, first, (6,), 3).result() is not initial_model(
            first, (6,), 3
        )
        assert thread.submit(history, second).result() == history(second)
