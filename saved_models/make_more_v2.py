"""Made `more_v2` with release 0.2.0: python saved_models/make_more_v2.py FOLDER."""

import json
import runpy
import sys
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

import keras_gibbs as kg
from keras_gibbs.models import checkpoints
from keras_gibbs_cli.main import main

loans = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "make_loans.py"))["loans"]
folder = Path(sys.argv[1])
folder.mkdir()
generator = np.random.default_rng(0)
loans(1200).to_csv(folder / "loans.csv", index=False)
loans(800, seed=1).assign(customer=lambda table: "N" + table["customer"]).to_csv(
    folder / "new_loans.csv", index=False
)


def command(line):
    main(line.replace("@", f"{folder}/").split(), standalone_mode=False)


reading = "--label defaulted --drop id --group customer"
command(f"train @loans.csv {reading} --hidden 4 --require answered_share=0.6 --out @abstaining")
command(f"train @loans.csv {reading} --certified compression --out @compressed")
command("certify @abstaining @new_loans.csv --against @compressed --by purpose --out @certified")

# A run that was stopped after its first checkpoint.
save = checkpoints.Checkpointer.on_epoch_end


def save_and_stop(self, epoch, logs=None):
    save(self, epoch, logs)
    raise KeyboardInterrupt


checkpoints.Checkpointer.on_epoch_end = save_and_stop
command(f"train @loans.csv {reading} --hidden 4 --epochs 3 --out @interrupted")
checkpoints.Checkpointer.on_epoch_end = save

# A void guarantee: 60 patients with 10 visits each, whose id is dropped.
patient = np.repeat(np.arange(60), 10)
visits = pd.DataFrame(
    (generator.normal(size=(60, 6))[patient] + 0.1 * generator.normal(size=(600, 6))).round(3),
    columns=list("abcdef"),
)
visits.assign(patient_id=patient, ill=generator.integers(2, size=60)[patient]).to_csv(
    folder / "visits.csv", index=False
)
command("train @visits.csv --label ill --drop patient_id --hidden 4 --out @void")

# Recorded scores with groups, and answers whose codes release 0.2.0 respelt.
score = generator.random(600)
pd.DataFrame(
    {
        "household": generator.integers(300, size=600),
        "code": np.where(generator.random(600) < score, "042", "V10"),
        "score": score,
    }
).to_csv(folder / "scored.csv", index=False)
command(
    "certify-predictions @scored.csv --label code --score score --positive V10 --rate recall "
    "--group household --model-file @loans.csv --out @grouped_scores"
)

# Arrays: a plain Keras model on a shuffled dataset, and a GibbsMLP that remembers its rows.
x = generator.normal(size=(900, 4)).astype("float32")
y = (x[:, 0] + 0.5 * generator.normal(size=900) > 0).astype(int)
np.savez(folder / "arrays.npz", x=x, y=y)
plain = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, "sigmoid")])
plain.set_weights([np.array([[3.0], [0], [0], [0]]), np.zeros(1)])
batches = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(900).batch(64)
kg.certify_holdout(plain, batches, threshold=0.3, rates=["precision"]).save(folder / "dataset")
model = kg.build_mlp(4, (4,), 2, seed=0)
stopping = keras.callbacks.EarlyStopping(patience=9)
model.fit(
    x[:300], y[:300], epochs=5, validation_data=(x[300:600], y[300:600]), callbacks=[stopping]
)
model.save(folder / "remembering.keras")
model.save_weights(folder / "remembering.weights.h5")
kg.certify_holdout(
    lambda x: x[:, 0] > 0,
    x,
    y,
    groups=np.arange(900) // 2,
    by=np.where(x[:, 1] > 0, "north", "south"),
    against=lambda x: x[:, 1] > 0,
).save(folder / "function")

# What the release answered, for later releases to repeat.
rows = pd.read_csv(folder / "new_loans.csv").head(40)
expected = {
    name: kg.load_certificate(folder / name).predict(rows).astype(object).fillna("").to_dict("list")
    for name in ("abstaining", "compressed")
}
(folder / "expected.json").write_text(json.dumps(expected))
