"""The four studies of Neyshabur's slides, on MLPs."""

from typing import Any

from keras_gibbs.measures import names
from keras_gibbs.studies.catalogue.paper import MLP2, optimizer
from keras_gibbs.studies.engine.settings import CURVE
from keras_gibbs.studies.engine.spec import Study

NAMES = dict.fromkeys(("capacity_labels", "global_minima", "hidden_units", "path_sgd"), ("mnist",))
JUDGED = [*names.CAPACITIES, "sharpness", "box_sharpness", "expected_sharpness", "pac_bayes_kl"]


def study(name: str, dataset: str) -> Study:
    """The study as fixed before any verdict was seen."""
    fitted = optimizer("adam") | {
        "hidden": MLP2,
        "batch_size": 100,
        "epochs": 300,
        "log_every": 5,
        "stop_at_error": 0.0,
    }
    measures, seeds = [*JUDGED, CURVE], [0, 1, 2]
    if name == "capacity_labels":
        arms = [{"label": "real", "label_noise": 0.0}, {"label": "random", "label_noise": 1.0}]
        sizes = [1000, 2000, 4000, 7000, 10000]
        return Study(name, dataset, seeds, fitted, {"examples": sizes}, arms, measures)
    if name == "global_minima":
        grid: dict[str, list[Any]] = {"confusion": [0, 1000, 2000, 3000, 4000, 5000]}
        return Study(name, dataset, seeds, fitted | {"examples": 10000}, grid, [], measures)
    if name == "hidden_units":
        grid = {"hidden": [[units] for units in (8, 16, 32, 64, 128, 512, 2048, 8192)]}
        return Study(
            name, dataset, seeds, fitted | {"examples": 10000, "epochs": 100}, grid, [], JUDGED
        )
    arms = [
        {"label": f"{kind}, {start}", **optimizer(kind), "rescale": spread}
        for kind in ("sgd", "path_sgd")
        for start, spread in (("balanced", 0.0), ("rescaled", 2.0))
    ]
    settings = {"hidden": MLP2, "batch_size": 100, "examples": 10000, "epochs": 20}
    return Study(name, dataset, seeds, settings, {}, arms)
