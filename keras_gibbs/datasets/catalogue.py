"""Classification sets from tensorflow-datasets, which is imported only when it is needed."""

import logging
import os
import re
import threading
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_gibbs.datasets import mnist
from keras_gibbs_core.samples.dataset import Dataset, Split, from_splits
from keras_gibbs_core.samples.splits import held_out

NAME = re.compile(r"[a-zA-Z]\w*(/[\w.-]+)?")
_PROBE_URL = "https://storage.googleapis.com/"
_PROBE_SECONDS = 4


def find_prepared(name: str, data_dir: Path | None) -> Path | None:
    """The folder of the newest prepared version of `name` (or `name/config`), if there is one."""
    default = Path(os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")).expanduser()
    for root in filter(None, (data_dir, default)):
        found = _versions(root / name, "*") or _versions(root / name, "*/*")
        configs = sorted({folder.parent.name for folder in found})
        if len(configs) > 1:
            raise ValueError(
                f"{name} has several configs on disk, {configs}. Name one: {name}/{configs[0]}."
            )
        if found:
            return max(found, key=lambda folder: tuple(map(int, folder.name.split("."))))
    return None


def load_prepared(name: str, folder: Path) -> Dataset:
    """Read a prepared folder. This looks nothing up on the network."""
    return _from_builder(name, _import_tfds().builder_from_directory(str(folder)))


def is_online() -> bool:
    """A quick check, since tensorflow-datasets retries for minutes without a network."""
    answered = threading.Event()

    def probe() -> None:
        request = urllib.request.Request(_PROBE_URL, method="HEAD")
        try:
            urllib.request.build_opener().open(request, timeout=_PROBE_SECONDS).close()
        except urllib.error.HTTPError:
            pass  # an HTTP error still shows that the server was reached
        except OSError:
            return
        answered.set()

    # In a thread, because a name look-up ignores the timeout.
    thread = threading.Thread(target=probe, daemon=True)
    thread.start()
    thread.join(_PROBE_SECONDS)
    return answered.is_set()


def download(name: str, data_dir: Path | None) -> Dataset:
    try:
        tfds = _import_tfds()
    except ImportError:
        if name not in mnist.NAMES:
            raise
        return from_splits(name, "keras.datasets", *getattr(keras.datasets, name).load_data())
    if name.split("/")[0] not in tfds.list_builders(with_community_datasets=False):
        raise ValueError(f"{name!r} is neither a file, a folder nor a set in tensorflow-datasets.")
    builder = tfds.builder(name, data_dir=data_dir and str(data_dir), try_gcs=False)
    _check_features(name, builder.info)
    builder.download_and_prepare()
    return _from_builder(name, builder)


def _versions(folder: Path, pattern: str) -> list[Path]:
    found = (info.parent for info in folder.glob(f"{pattern}/dataset_info.json"))
    return [version for version in found if re.fullmatch(r"\d+\.\d+\.\d+", version.name)]


def _import_tfds() -> Any:
    # When half of it fails to import, the library logs a long traceback and goes on.
    failures: list[str] = []

    def hold_back(record: logging.LogRecord) -> bool:
        if record.exc_info:
            failures.append(str(record.exc_info[1]))
        return not record.exc_info

    logger = logging.getLogger("absl")
    logger.addFilter(hold_back)
    try:
        import tensorflow_datasets as tfds

        tfds.builder_from_directory  # noqa: B018
    except Exception as error:
        raise ImportError(
            f"tensorflow-datasets does not import ({failures[0] if failures else error}). With "
            "protobuf 5, as on Colab, it needs an older tensorflow-metadata: run "
            "`pip install tensorflow-metadata==1.17.2`, and start Python again."
        ) from None
    finally:
        logger.removeFilter(hold_back)
    return tfds


def _check_features(name: str, info: Any) -> None:
    """Refuse a set that is not of numeric arrays and classes. This needs none of its files."""
    keys = info.supervised_keys
    is_pair = keys and len(keys) == 2 and all(isinstance(key, str) for key in keys)
    if not is_pair or not hasattr(info.features[keys[1]], "num_classes"):
        raise ValueError(f"{name} is not a classification set with one input and one label.")
    feature = info.features[keys[0]]
    if (
        isinstance(feature.shape, dict)
        or None in feature.shape
        or np.dtype(feature.np_dtype).kind in "OSU"
    ):
        raise ValueError(f"The inputs of {name} are not numeric arrays of one shape: {feature}.")


def _from_builder(name: str, builder: Any) -> Dataset:
    info = builder.info
    _check_features(name, info)
    classes = tuple(info.features[info.supervised_keys[1]].names)
    if "train" not in info.splits:
        raise ValueError(f"{name} has no `train` split, only {list(info.splits)}.")

    def read(split: str) -> Split:
        batches = list(
            builder.as_dataset(split, as_supervised=True).batch(4096).as_numpy_iterator()
        )
        x, y = zip(*batches, strict=True)
        return np.concatenate(x), np.concatenate(y)

    train = read("train")
    for split in ("test", "validation"):
        # Some sets hide their test labels as −1.
        if split in info.splits and (test := read(split))[1].min() >= 0:
            source = f"tensorflow-datasets (train and {split})"
            data = from_splits(name, source, train, test, classes)
            return mnist.unshuffled(data) if name in mnist.NAMES else data
    held = held_out(len(train[1]), None, 0.2, 0)
    kept, test = ((train[0][rows], train[1][rows]) for rows in (~held, held))
    return from_splits(
        name, "tensorflow-datasets (a random fifth of train held out)", kept, test, classes
    )
