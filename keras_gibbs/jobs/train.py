"""The main job, from a data set to a folder: train, plot, save, export, and check the export."""

import dataclasses
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from keras_gibbs import files
from keras_gibbs.building import build_mlp
from keras_gibbs.datasets import Dataset
from keras_gibbs.model import GibbsMLP
from keras_gibbs.plotting import style
from keras_gibbs.plotting.history import plot
from keras_gibbs.studies.worker import fingerprint
from keras_gibbs.training import checkpoints

FORMAT_VERSION = 1
INDEX = "train.json"
_CHECKPOINT = "checkpoint.npz"


@dataclasses.dataclass(frozen=True)
class Options:
    hidden: tuple[int, ...] = (64, 32)
    epochs: int = 10
    batch_size: int = 100
    seed: int = 0


def train(data: Dataset, out: files.PathLike, options: Options) -> dict[str, Any]:
    """Fill `out`, or go on where the same job stopped, and return a summary."""
    request = {
        **dataclasses.asdict(options),
        "hidden": list(options.hidden),
        "data": fingerprint(data),
    }
    model = build_mlp(data.input_shape, options.hidden, data.num_classes, seed=options.seed)
    with files.work_folder(out, INDEX) as folder:
        index = _claim(folder, request)
        if "summary" not in index:
            rows = _fit(model, data, options, folder / _CHECKPOINT)
            index["summary"] = _write_outputs(model, data, rows, folder)
            files.write_json(folder / INDEX, index, overwrite=True)
        (folder / _CHECKPOINT).unlink(missing_ok=True)
    return index["summary"]


def _claim(folder: Path, request: dict[str, Any]) -> dict[str, Any]:
    """Mark the folder as this job's, or check that it is."""
    if not (folder / INDEX).exists():
        files.write_json(folder / INDEX, {"format_version": FORMAT_VERSION, "request": request})
    index = files.read_json(folder / INDEX, newest=FORMAT_VERSION)
    differing = [name for name, value in request.items() if index["request"].get(name) != value]
    if differing:
        raise FileExistsError(
            f"{folder} holds a run with other {', '.join(differing)}. Choose a new folder."
        )
    return index


def _fit(model: GibbsMLP, data: Dataset, options: Options, checkpoint: Path) -> checkpoints.Rows:
    rows = checkpoints.unpack(model, checkpoint.read_bytes()) if checkpoint.exists() else []
    saver = checkpoints.Checkpointer(
        rows, lambda state: files.write_bytes(checkpoint, state, overwrite=True)
    )
    with tqdm(total=options.epochs, initial=len(rows), unit="epoch", desc="training") as bar:

        def advance(epoch: int, logs: dict[str, float]) -> None:
            shown = {
                "train_error": logs["train_error"],
                "energy_bound (indicator)": logs["energy_bound"],
            }
            bar.set_postfix(shown, refresh=False)
            bar.update()

        model.fit(
            data.x_train,
            data.y_train,
            batch_size=options.batch_size,
            epochs=options.epochs,
            initial_epoch=len(rows),
            validation_data=(data.x_test, data.y_test),
            callbacks=[saver, keras.callbacks.LambdaCallback(on_epoch_end=advance)],
            verbose=0,
        )
    if np.isnan(rows[-1]["energy_bound"]):
        raise ValueError("Training diverged. Scale the features to about 1, and use a new folder.")
    return rows


def _write_outputs(
    model: GibbsMLP, data: Dataset, rows: checkpoints.Rows, folder: Path
) -> dict[str, Any]:
    files.write_table(folder / "history.csv", pd.DataFrame(rows), overwrite=True)
    style.save(plot(folder / "history.csv"), folder / "history.png", overwrite=True)
    model.save(folder / "model.keras")
    model.export(folder / "saved_model", overwrite=True)
    last = rows[-1]
    return {
        "data": repr(data),
        "indicators": {
            "train_error": last["train_error"],
            "test_error": last["val_error"],
            **{name: last[name] for name in ("energy_bound", "log_partition", "elbo_bound")},
        },
        "files": ["model.keras", "saved_model", "history.csv", "history.png"],
    }


def reloaded_bound(folder: files.PathLike, data: Dataset) -> float:
    """The training set's `energy_bound`, as the export in `folder` computes it."""
    import tensorflow as tf  # not at the top: the JAX backend must run without it

    served = tf.saved_model.load(str(Path(folder) / "saved_model"))
    return float(served.signatures["bound"](x=data.x_train, y=data.y_train)["energy_bound"])
