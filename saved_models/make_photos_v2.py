"""Made `photos_v2` with release 0.2.0: python saved_models/make_photos_v2.py FOLDER."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import keras_gibbs as kg
from keras_gibbs_cli.main import main

Path(sys.argv[1]).mkdir()
os.chdir(sys.argv[1])
generator = np.random.default_rng(0)
for number in range(30):
    name, brightness = [("dark", 0), ("light", 60)][number % 2]
    path = Path("photos", name, f"{number}.jpg")
    path.parent.mkdir(parents=True, exist_ok=True)
    patches = generator.integers(0, 190, (4, 4), np.uint8) + brightness
    Image.fromarray(patches).resize((260, 256)).save(path, quality=30, optimize=True)

main(["train", "photos", "--out", "run", "--hidden", "1", "--epochs", "1"], standalone_mode=False)

data = kg.datasets.load("photos", image_size=4)
model = kg.build_mlp((4, 4), (), 2, seed=0)
model.fit(data.x_train, data.y_train, verbose=0)
kg.certify_holdout(model, data.x_test, data.y_test).save("in_python")

study = {"name": "photos", "dataset": "photos", "reading": {"image_size": 4}, "seeds": [0]}
settings = {"hidden": [2], "epochs": 1}
kg.sweep({"study": [study | {"settings": settings}]}, out="sweep", workers=1)
shutil.rmtree("sweep/figures", ignore_errors=True)
