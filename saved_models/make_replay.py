"""Made `replay_v3`: PYTHONPATH=tests python saved_models/make_replay.py FOLDER."""

import sys
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

import keras_gibbs as kg
import replay_cases
from keras_gibbs_core import files
from keras_gibbs_core.provenance.replay import shares
from keras_gibbs_core.provenance.replay.recipe import Recipe, defaults, schedule

LOANS = Path(__file__).parent / "table_v1" / "loans.csv"


def examples():
    """The rows of each certificate, and the options that `verify` takes too."""
    digits = kg.datasets.load("mnist_sample")
    loans = pd.read_csv(LOANS)
    is_large = loans["amount"] > loans["amount"].median()
    labels = np.where(is_large ^ (loans["purpose"] == loans["purpose"].iloc[0]), "check", "pass")
    return {
        "images": (digits.x_test[:600], digits.y_test[:600], {}),
        "numbers": (loans[["income", "amount"]].fillna(0), is_large.astype(int), {}),
        "table": (loans[["purpose", "income", "amount"]], labels, {"groups": loans["customer"]}),
    }


def models(table):
    """Each certificate's model and further options."""
    return {
        "images": (kg.build_mlp((28, 28), (16,), 10, features="gradients", dropout=0.1), {}),
        "numbers": (kg.build_mlp(2, (8,), 2, optimizer="sgd"), {"threshold": 0.4}),
        "table": (kg.build_table_mlp(table, (16,), ["check", "pass"]), {"per_class": True}),
    }


def some_shares():
    found = []
    for kind, rows in (("images", 48_000), ("columns", 450), ("columns", 26_000)):
        own = Recipe(hidden=(300, 64), optimizer="sgd", momentum=0.9, seed=7, **schedule(rows))
        for recipe in [*defaults(kind, rows, None), *defaults(kind, rows, ("dct",))[:1], own]:
            found.append(
                [kind, rows, msgspec.to_builtins(recipe), shares.share(recipe, kind, rows)]
            )
    return found


if __name__ == "__main__":
    folder, rows = Path(sys.argv[1]), examples()
    folder.mkdir()
    for name, (model, more) in models(rows["table"][0]).items():
        x, y, options = rows[name]
        kg.train_replayable(model, x, y, epochs=5, **options, **more).save(folder / name)
    settings = {"weights": replay_cases.hashes(), "shares": some_shares()}
    files.write_json(folder / "every_setting.json", settings, indent=None)
