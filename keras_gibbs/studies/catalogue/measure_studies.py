"""The studies that test the measures: leaderboards, and the paper's test of width."""

from typing import Any

from keras_gibbs.measures import names
from keras_gibbs.studies.catalogue import paper
from keras_gibbs.studies.engine.settings import UNSEEN
from keras_gibbs.studies.engine.spec import Study

LEADERBOARDS = ("leaderboard", "table_leaderboard")
NAMES = {"leaderboard": paper.DATASETS, "table_leaderboard": (), "width_measures": ("mnist",)}


def study(name: str, dataset: str) -> Study:
    """The study as fixed before any measure of its runs was seen."""
    if name == "width_measures":
        width = paper.study("width", dataset)
        arms = [{"label": arm["label"], "hidden": arm["hidden"]} for arm in width.arms]
        settings = width.settings | {"examples": 10000, "log_every": 20}
        return Study(name, dataset, width.seeds, settings, {}, arms, [*names.ON_DATA, UNSEEN])
    arms = [
        {"label": f"{kind} at {rate:g}", "optimizer": kind, "learning_rate": rate}
        for kind, rates in (("momentum", (0.02, 0.04)), ("adam", (0.001, 0.002)))
        for rate in rates
    ]
    widths = (32, 64, 128)
    settings = {"examples": 2000, "epochs": 400, "log_every": 2, "stop_at_loss": 0.05}
    if name == "table_leaderboard":
        # With few inputs a network has few weights, and needs more units and steps to fit its rows.
        widths = (48, 96, 192)
        settings |= {"examples": 1000, "epochs": 1000, "log_every": 5}
    grid: dict[str, list[Any]] = {
        "hidden": [[width] * depth for depth in (2, 3) for width in widths],
        "batch_size": [50, 100],
        "label_noise": [0.0, 0.1],
    }
    return Study(name, dataset, [0], settings, grid, arms, [*names.ALL, UNSEEN])
