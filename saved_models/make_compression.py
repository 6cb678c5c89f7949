"""Made `compression_v2`: python saved_models/make_compression.py FOLDER."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import keras_gibbs as kg
from keras_gibbs_core import files
from keras_gibbs_core.provenance.compression import counting, settings
from keras_gibbs_core.provenance.compression.inputs import Rows
from keras_gibbs_core.provenance.compression.picking import Picker

LOANS = Path(__file__).parent / "table_v1" / "loans.csv"


def examples():
    """The rows and options of each certificate."""
    digits = kg.datasets.load("mnist_sample")
    loans = pd.read_csv(LOANS)
    # Defaults are too rare here to need many picks, so the label is a made-up rule.
    is_large = loans["amount"] > loans["amount"].median()
    labels = np.where(is_large ^ (loans["purpose"] == loans["purpose"].iloc[0]), "check", "pass")
    # The third column is noise that would drown the others on a shared scale.
    numbers = np.c_[loans[["income", "amount"]].fillna(0), np.arange(len(loans)) % 97 * 1e6]
    return {
        "images": (digits.x_test[:600], digits.y_test[:600], {"features": ["gradients"]}),
        "numbers": (numbers[:800], is_large[:800], {}),
        "table": (loans[["purpose", "income", "amount"]], labels, {"groups": loans["customer"]}),
    }


def every_setting():
    """The last picks and the errors of each setting, since a certificate exercises only one."""
    digits = kg.datasets.load("mnist_sample")
    rows = Rows.of_array(digits.x_test[:400, 14], np.asarray(digits.y_test[:400]), 10)
    found = {}
    for name, setting in settings.settings_for("numbers").items():
        model = Picker(rows, setting).run_to(30)
        wrong = counting.wrong_rows(rows, [model], np.arange(len(rows)))
        found[name] = [*model.picks[-3:].tolist(), int(wrong.sum())]
    return found


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    for name, (x, y, options) in examples().items():
        kg.train_compressed(x, y, **options).save(folder / name)
    files.write_json(folder / "every_setting.json", every_setting(), indent=None)
