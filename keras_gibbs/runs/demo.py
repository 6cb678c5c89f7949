"""A run on the sample of MNIST, whose export is then loaded and asked for its bound."""

import dataclasses
from pathlib import Path

from keras_gibbs import datasets
from keras_gibbs.runs.folder import EXPORT
from keras_gibbs.runs.training import Run, train
from keras_gibbs_core.commands.sources import Note, unheard

_DATA = "mnist_sample"


def demo(out: Path, *, note: Note = unheard) -> Run:
    import tensorflow as tf  # not at the top: the JAX backend must run without it

    run = train(_DATA, out, note=note)
    data, served = datasets.load(_DATA), tf.saved_model.load(str(out / EXPORT))
    bound = served.signatures["bound"](x=data.x_train, y=data.y_train)["energy_bound"]
    indicators = run.summary["indicators"] | {"reloaded_energy_bound": float(bound)}
    return dataclasses.replace(run, summary=run.summary | {"indicators": indicators})
