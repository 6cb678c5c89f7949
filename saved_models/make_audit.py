"""Made `audit_v1`: python saved_models/make_audit.py FOLDER."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from keras_gibbs_cli.main import main

folder = Path(sys.argv[1])
folder.mkdir()
generator = np.random.default_rng(0)
names = np.array(["cat", "dog", "fox"])
x = generator.normal(size=(600, 3))
truth, old, judge = (
    names[(x + noise * generator.normal(size=x.shape)).argmax(axis=1)] for noise in (0.3, 0.9, 0.2)
)
table = pd.DataFrame(special.softmax(2 * x, axis=1).round(2), columns=[f"p_{n}" for n in names])
table.insert(0, "id", [f"{number:04}" for number in range(600)])
table = table.assign(old=old, judge=judge, shop=generator.choice(["a", "b"], 600, p=[0.9, 0.1]))
pool, audit, labelled = folder / "pool.csv", folder / "audit", folder / "labelled.csv"
table.to_csv(pool, index=False)


def run(*arguments):
    main(["audit", *map(str, arguments)], standalone_mode=False)


flags = "--id id --scores p_* --positive cat --rate error --rate recall --against old --judge judge"
run("plan", pool, *flags.split(), "--by", "shop", "--show", "shop", "--budget", 240, "--out", audit)
run("draw", audit, pool, "--nonce", "quince 4417")
sheet = pd.read_csv(audit / "to_label.csv", dtype=str)
sheet.loc[1:, "label"] = truth[sheet["id"].str.removeprefix("'").astype(int)][1:]
sheet.loc[1, "label"] = "wolf"
sheet.to_csv(labelled, index=False)
run("certify", audit, pool, labelled, "--other-class", "wolf")
