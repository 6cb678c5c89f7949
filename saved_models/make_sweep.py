"""Made `sweep_v1`, one run finished and one interrupted: python saved_models/make_sweep.py FOLDER."""

import sys
from pathlib import Path

from keras_gibbs.studies.executors import InProcess
from keras_gibbs.studies.store import Store

from keras_gibbs.studies import runner, sources, spec, worker

folder = Path(sys.argv[1])
folder.mkdir()
studies = [
    spec.Study("fixture", "mnist_sample", [0, 1], {"hidden": [2], "examples": 200, "epochs": 8})
]
(folder / "spec.toml").write_text(spec.to_toml(studies))
store = Store(folder)
first, second = runner.plan(store, studies, sources.load_all(studies))
runner.train(store, [first], InProcess(), 1, progress=False)
worker.LEG_SECONDS = 0
store.save(second.key, worker.train_leg(second.settings, second.data_id, second.data, None), {})
