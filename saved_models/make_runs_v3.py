"""Made `runs_v3`: python saved_models/make_runs_v3.py FOLDER."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np

import keras_gibbs as kg
from keras_gibbs_cli.main import main

churn = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "make_churn.py"))["churn"]
folder = Path(sys.argv[1])
folder.mkdir()
table = churn(1000)
table["score"] = 1 / (1 + np.exp(2 - 1.2 * table["complaints"] + 0.04 * table["months"]))
table["old"] = np.where(table["complaints"] > 1, "yes", "no")
table["household"] = np.random.default_rng(0).integers(800, size=len(table))
table.to_csv(folder / "churn.csv", index=False)


def command(name, out, flags):
    arguments = [name, str(folder / "churn.csv"), "--label", "left", "--out", str(folder / out)]
    main([*arguments, "--group", "household", *flags.split()], standalone_mode=False)


features = "--drop id --drop score --drop old"
held_out = "--positive yes --require recall=0.6 --by region"
command("train", "run", f"{features} --hidden 4 --epochs 30 {held_out}")
command(
    "certify-predictions",
    "recorded",
    f"--score score {held_out} --rate auc --rate macro_f1 --sides both --against old",
)
drop = ["id", "score", "old"]
data = kg.datasets.load(
    folder / "churn.csv", label="left", drop=drop, group="household", test_size=0
)
for prior in ("data_free", "learned"):
    model = kg.build_table_mlp(data.train, (4,), data.class_names)
    kg.train_certified(model, data.train, prior=prior, epochs=30, draws=4).save(folder / prior)
kg.train_compressed(data.train).save(folder / "compressed")

expected = {}
for name in ("run", "recorded", "data_free", "learned", "compressed"):
    cert = kg.load_certificate(folder / name)
    answers = cert.model and cert.predict(table[:20])["probability_yes"].tolist()
    expected[name] = {"bounds": cert.statements["bound"].tolist(), "probabilities": answers}
(folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
