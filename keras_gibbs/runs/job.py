"""One `train`: its data, its untrained model, and the identity that tells it from other jobs."""

import dataclasses
import json
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from keras_gibbs.layers.table import TableEncoder, encoder_of
from keras_gibbs.models.builders import assemble, build_mlp, build_table_mlp
from keras_gibbs.models.gibbs_mlp import GibbsMLP
from keras_gibbs.networks.exposure import exposure_of
from keras_gibbs.networks.inputs import model_inputs
from keras_gibbs.runs.settings import Settings
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.commands.terms import Terms
from keras_gibbs_core.migrations.runs import encoding_as_begun
from keras_gibbs_core.records import array_hash, json_hash
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.dataset import Dataset
from keras_gibbs_core.samples.files import Source
from keras_gibbs_core.samples.sample import Sample


@dataclasses.dataclass(frozen=True)
class Job:
    """`model` is trained in place, unless a method that certifies trains its own.

    Replay makes its own split of `data.train`, with this `test_size`.
    """

    settings: Settings
    terms: Terms
    request: Request
    source: Source
    data: Dataset
    model: GibbsMLP
    test_size: float

    @property
    def counted(self) -> Sample:
        """The rows of which the certificate counts all or some."""
        return self.data.train if self.settings.certified else self.data.test

    @property
    def classes(self) -> Classes:
        return Classes.named(self.data.class_names)

    def class_weight(self, y: np.ndarray) -> dict[int, float] | None:
        if not self.settings.balance:
            return None
        labels, counts = np.unique(y, return_counts=True)
        return dict(zip(labels.tolist(), len(y) / len(labels) / counts, strict=True))

    def identity(self) -> dict[str, Any]:
        """The options and hashes of the data, as JSON. Raises if an option does not fit the data."""
        data, terms = self.data, self.terms
        by = self.counted.by
        plan = self.request.plan(self.classes, by)
        encoder = encoder_of(self.model)
        test = self._hash(data.test, data.y_test) if len(data.y_test) else None
        identity = {
            **dataclasses.asdict(self.settings),
            "delta": terms.delta,
            "compared": terms.compared,
            "rates": sorted(plan.rates),
            "per_class": plan.per_class,
            "positive": terms.positive,
            "by": terms.by,
            "require": terms.require and dict(terms.require),
            "threshold": terms.threshold,
            "sides": terms.sides,
            "costs": plan.costs,
            "assume": self.request.assumed,
            "data": [self._hash(data.train, data.y_train), test],
            "names": {
                "label": self.source.options.label,
                "classes": data.class_names,
                "encoding": encoder and json_hash(encoder.arguments()),
            },
            "subgroups": by and [msgspec.to_builtins(plan.by), array_hash(*by.rows_of(plan.by))],
        }
        if self.settings.is_replayed:
            identity["test_size"] = self.test_size
        return json.loads(json.dumps(identity))

    def _hash(self, sample: Sample, y: np.ndarray) -> str:
        encoder = encoder_of(self.model)
        inputs = encoder.to_matrix(sample.x) if encoder else model_inputs(self.model, sample.x)
        return array_hash(inputs, y, *([sample.groups.codes] if sample.groups else []))


def untrained_model(data: Dataset, settings: Settings, begun_in: int) -> GibbsMLP:
    """The model that a run starts from, with the encoding of the format in which it began."""
    hidden, seed = settings.widths, settings.seed
    if not isinstance(data.train.x, pd.DataFrame):
        features = settings.features or None
        return build_mlp(data.input_shape, hidden, data.num_classes, seed=seed, features=features)
    if settings.features:
        raise ValueError("--features is for images, and this is a table.")
    model = build_table_mlp(data.train, hidden, data.class_names, seed=seed)
    today = encoder_of(model)
    assert today is not None
    encoding = encoding_as_begun(begun_in, today, data.train)
    if encoding is None:
        return model
    front = [TableEncoder(**encoding.arguments(), name="table")]
    layers = [(width, "relu") for width in hidden]
    earlier = assemble((len(encoding.names),), front, layers, data.num_classes, seed=seed)
    exposure_of(earlier).groups.merge(exposure_of(model).groups)
    return earlier
