"""Made `monitor_v1`: python saved_models/make_monitor.py FOLDER."""

import sys
from pathlib import Path

import numpy as np

import keras_gibbs_core as core

folder = Path(sys.argv[1])
folder.mkdir()
generator = np.random.default_rng(1)


def batch(number, offset=0.0):
    labels = generator.integers(3, size=600)
    logits = generator.normal(size=(600, 3)) + 2.5 * np.eye(3)[labels] + offset
    return logits.astype(np.float32), labels, 1000 * number + np.arange(600) // 2


logits, labels, groups = batch(0)
certificate = core.certify_predictions(
    labels, logits, from_logits=True, groups=groups, per_class=True, costs=1 - np.eye(3)
)
certificate.save(folder / "certificate")
monitor = core.Monitor(certificate)
logits, labels, groups = batch(1)
monitor.update(logits, groups=groups, whole_groups=True, name="week 1")
monitor.update(logits, labels, groups=groups, whole_groups=True, name="week 1")
logits, _, groups = batch(2, offset=-1.5)
monitor.update(logits, groups=groups, whole_groups=True, name="week 2")
monitor.save(folder / "state")
monitor.history.to_csv(folder / "history.csv", index=False)
np.savez(folder / "last_batch.npz", logits=logits, groups=groups)
