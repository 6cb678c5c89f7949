"""A run that `train_replayable` trains, in one piece."""

import numpy as np

from keras_gibbs.datasets import Dataset
from keras_gibbs.guarantees.replay import Options, replay
from keras_gibbs.studies.engine import worker
from keras_gibbs.studies.engine.models import initial_model
from keras_gibbs.studies.engine.settings import Settings
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.provenance.network import Network
from keras_gibbs_core.samples.sample import Sample


def train_run(settings: Settings, data_id: str, sent: Dataset | None) -> worker.Leg | None:
    """None asks for the data, as in `worker.train_leg`."""
    data = worker.held_data(data_id, sent)
    if data is None:
        return None

    def add_test_error(network: Network, logs: dict[str, float]) -> None:
        answers = network.logits(network.inputs(data.x_test)).argmax(axis=1)
        logs["test_error"] = float(np.mean(answers != data.y_test))

    certificate = replay(
        initial_model(settings, data.input_shape, data.num_classes),
        Sample.of(*worker.training_set(settings, data)),
        Request(),
        Options(settings.epochs, settings.batch_size, seed=settings.seed),
        progress=False,
        watch=add_test_error,
    )
    assert certificate.history is not None
    history = certificate.history.to_dict("records")
    record = {"status": "done", "environment": worker.environment(), "history": history}
    return worker.Leg(settings.epochs, record=record)
