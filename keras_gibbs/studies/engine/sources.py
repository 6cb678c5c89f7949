"""The data of each study, as arrays of numbers."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from keras_gibbs import datasets
from keras_gibbs.datasets import Dataset, images, mnist
from keras_gibbs.studies.engine import worker
from keras_gibbs.studies.engine.spec import Study
from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.tables.rules import CellRules, column_kinds


def load_all(studies: Sequence[Study]) -> dict[str, Dataset]:
    """Each study's data, under its slug. Studies that read the same data share one copy."""
    loaded: dict[str, Dataset] = {}
    by_study = {}
    for study in studies:
        source = json.dumps([study.dataset, study.reading], sort_keys=True)
        if source not in loaded:
            loaded[source] = _as_arrays(datasets.load(study.dataset, **study.reading))
        by_study[study.slug] = loaded[source]
    return by_study


def check(study: Study, data: Dataset) -> None:
    """Raise a `ValueError` if a run of the study cannot train on these data."""
    if study.rows_needed > len(data.y_train):
        raise ValueError(
            f"{study.name} asks for {study.rows_needed} examples, "
            f"and {study.dataset} has {len(data.y_train)}."
        )
    if not len(data.y_test):
        raise ValueError(f"{study.name} needs test rows, and {study.dataset} has none.")
    has_convolutions = any(settings.convolutions for _, settings in study.runs())
    if has_convolutions and len(data.input_shape) not in (2, 3):
        raise ValueError(
            f"{study.name} has `convolutions`, which need images, "
            f"and an example of {study.dataset} has the shape {data.input_shape}."
        )


def as_stored(
    studies: Sequence[Study], data: Mapping[str, Dataset], fingerprints: Mapping[str, str]
) -> dict[str, Dataset]:
    """The same data, as an earlier release read them if it began the folder's runs."""
    in_use = dict(data)
    known = set(fingerprints.values())
    for dataset, study in {data[study.slug]: study for study in studies}.items():
        if known and worker.fingerprint(dataset) not in known:
            earlier = _as_released(study, dataset)
            if earlier is not None and worker.fingerprint(earlier) in known:
                in_use |= {slug: earlier for slug in data if data[slug] is dataset}
    return in_use


def _as_released(study: Study, data: Dataset) -> Dataset | None:
    """Release 0.1 kept tensorflow-datasets' order of MNIST, and 0.2 decoded photos in full."""
    if images.holds_images(Path(study.dataset).expanduser()):
        return datasets.load(study.dataset, **{**study.reading, "draft": False})
    return mnist.shuffled(data) if data.name in mnist.NAMES else None


def _as_arrays(data: Dataset) -> Dataset:
    """A table is encoded once, as `build_table_mlp` would encode its training rows."""
    if not isinstance(data.train.x, pd.DataFrame):
        return data
    train = data.train
    rules = CellRules(train.meaning)
    groups = None if train.groups is None else train.groups.codes
    encoding = TableEncoding.fit(train.x, column_kinds(train.x), data.class_names, rules, groups)

    def encoded(table: pd.DataFrame) -> np.ndarray:
        matrix = encoding.to_matrix(table) if len(table) else np.empty(table.shape)
        return encoding.transform(matrix, np).astype(np.float32)

    x_train, x_test = encoded(train.x), encoded(data.test.x if len(data.y_test) else train.x[:0])
    return dataclasses.replace(data, x_train=x_train, x_test=x_test, samples=None)
