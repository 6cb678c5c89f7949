from concurrent.futures import ThreadPoolExecutor

import numpy as np

import keras_gibbs as kg
from helpers import numpy_logits
from keras_gibbs.studies.engine import worker
from keras_gibbs.studies.engine.models import initial_model
from keras_gibbs.studies.engine.settings import Settings


def test_a_rescaled_start_computes_the_same_function():
    x = np.random.default_rng(0).normal(size=(5, 6))
    balanced, rescaled = (
        initial_model(Settings.parse({"rescale": r}), (6,), 3).get_weights() for r in (0, 2)
    )
    np.testing.assert_allclose(numpy_logits(rescaled, x), numpy_logits(balanced, x), atol=1e-5)
    assert np.abs(rescaled[0]).max() > 10 * np.abs(balanced[0]).max()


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
