"""Made `odd_v2` with release 0.2.0: python saved_models/make_odd_v2.py FOLDER."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import keras_gibbs_core as core
from keras_gibbs_cli.main import main

folder = Path(sys.argv[1])
folder.mkdir()
generator = np.random.default_rng(0)
x = generator.normal(size=(300, 3))
label = (x + 0.6 * generator.normal(size=x.shape)).argmax(axis=1)
table = pd.DataFrame(special.softmax(2 * x, axis=1).round(1), columns=["p0", "p1", "p2"])
table[["q0", "q1", "q2"]] = special.softmax(x + generator.normal(size=x.shape), axis=1).round(1)
table["label"] = label
table["code"] = np.array(["01", "02", "NA"])[label]
table["answer"] = np.array(["1", "2"])[x[:, :2].argmax(axis=1)]
table["shop"] = generator.choice(["7", "007", "8"], 300)
table["till"] = [f"{n:0{width}}" for n, width in generator.integers(1, (200, 5), (300, 2))]
table.to_csv(folder / "rows.csv", index=False)

new, old = (table[[f"{letter}{n}" for n in range(3)]].to_numpy() for letter in "pq")
core.certify_predictions(label, new, positive=2, rates=["precision"], against=old).save(
    folder / "ties"
)
core.certify_predictions(label == 2, table["p2"]).save(folder / "rounded")
known = table[table["code"] != "NA"]
core.certify_predictions(known["code"], known["answer"], by=known["shop"]).save(folder / "codes")
flags = "--label code --answer answer --group till"
arguments = [str(folder / "rows.csv"), *flags.split(), "--out", str(folder / "command")]
main(["certify-predictions", *arguments], standalone_mode=False)
