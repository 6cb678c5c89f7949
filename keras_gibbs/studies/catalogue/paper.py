"""The seven studies of Lan, Guo and Barner (2020).

The paper gives no learning rates or batch sizes, and only some widths. The rest is our choice.
"""

from typing import Any

from keras_gibbs.studies.engine.settings import LEARNING_RATES
from keras_gibbs.studies.engine.spec import Study

DATASETS = ("mnist", "fashion_mnist")
_FAMILIES = ("width", "optimizer", "sample_size", "random_labels")
NAMES = dict.fromkeys((*_FAMILIES, "gibbs_layer", "kl_asymmetry", "partition"), DATASETS)
MLP1, MLP2, MLP3 = [64, 32], [256, 128], [512, 256]
SIZES = [500, 1000, 2000, 3000, 4000, 6000, 8000, 12000, 16000, 24000, 32000, 45000, 60000]


def optimizer(name: str) -> dict[str, Any]:
    return {"optimizer": name, "learning_rate": LEARNING_RATES[name]}


def study(name: str, dataset: str) -> Study:
    """The study as fixed before any verdict was seen."""
    # A pass for the logs costs half an epoch, so the larger networks are logged less often.
    base = {**optimizer("sgd"), "batch_size": 100, "epochs": 100, "log_every": 5}
    mlp1 = {"label": "MLP1", "hidden": MLP1, "log_every": 1}
    settings, grid, arms = base, {}, [mlp1]
    if name == "width":
        arms = [mlp1, {"label": "MLP2", "hidden": MLP2}, {"label": "MLP3", "hidden": MLP3}]
    elif name == "optimizer":
        settings = base | {"hidden": MLP3 if dataset == "fashion_mnist" else MLP2, "epochs": 200}
        arms = [{"label": kind, **optimizer(kind)} for kind in ("sgd", "momentum", "adam")]
    elif name == "sample_size":
        settings = base | {"hidden": MLP2, "epochs": 200, "stop_at_error": 0.0}
        grid, arms = {"examples": SIZES}, []
    elif name == "random_labels":
        settings = base | optimizer("adam") | {"hidden": MLP3, "examples": 10000}
        arms = [{"label": "real", "label_noise": 0.0}, {"label": "random", "label_noise": 1.0}]
    elif name == "gibbs_layer":
        settings = base | optimizer("adam") | {"hidden": [8, 6], "keep_filters": True}
        dataset, arms = "diagonals", []
    return Study(name, dataset, [0, 1, 2], settings, grid, arms)
