"""The paper's closing question: do its four families of results hold beyond MLPs?

Each study is the paper's, on a small convolutional network and 10,000 images.
"""

from typing import Any

from keras_gibbs.measures import names
from keras_gibbs.studies.catalogue.paper import optimizer
from keras_gibbs.studies.engine.settings import UNSEEN
from keras_gibbs.studies.engine.spec import Study

NAMES = dict.fromkeys(
    ("conv_width", "conv_optimizer", "conv_sample_size", "conv_random_labels"), ("fashion_mnist",)
)
NETWORKS: dict[str, dict[str, Any]] = {
    "CNN1": {"convolutions": [4, 8], "hidden": [16]},
    "CNN2": {"convolutions": [8, 16], "hidden": [32]},
    "CNN3": {"convolutions": [16, 32], "hidden": [64]},
}
SIZES = [500, 1000, 2000, 4000, 10000]


def study(name: str, dataset: str) -> Study:
    """The study as fixed before any of its runs was trained."""
    settings = {
        **optimizer("sgd"),
        **NETWORKS["CNN2"],
        "examples": 10000,
        "batch_size": 100,
        "epochs": 30,
        "log_every": 5,
    }
    grid: dict[str, list[Any]] = {}
    arms: list[dict[str, Any]] = []
    if name == "conv_width":
        arms = [{"label": label, **network} for label, network in NETWORKS.items()]
    elif name == "conv_optimizer":
        arms = [{"label": kind, **optimizer(kind)} for kind in ("sgd", "momentum", "adam")]
    elif name == "conv_sample_size":
        # Adam, since SGD would need more epochs to fit the rows than a CPU has time for.
        settings |= optimizer("adam") | {"epochs": 60, "stop_at_error": 0.0}
        grid = {"examples": SIZES}
    else:
        settings |= optimizer("adam") | NETWORKS["CNN3"]
        arms = [{"label": "real", "label_noise": 0.0}, {"label": "random", "label_noise": 1.0}]
    return Study(name, dataset, [0, 1, 2], settings, grid, arms, [*names.ON_DATA, UNSEEN])
