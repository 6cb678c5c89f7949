"""Making a certificate by compression, but for its Keras model."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core import bounds
from keras_gibbs_core.bounds import checks
from keras_gibbs_core.certificates import rows as row_tools
from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.migrations import digests
from keras_gibbs_core.provenance.compression import accounting, search
from keras_gibbs_core.provenance.compression.data import Data
from keras_gibbs_core.provenance.compression.network import Network
from keras_gibbs_core.provenance.compression.record import CompressionRecord
from keras_gibbs_core.provenance.compression.settings import MAX_CLASSES
from keras_gibbs_core.samples import pixels
from keras_gibbs_core.samples.labels import Classes, Labels, listed, plain
from keras_gibbs_core.tables.rules import column_kinds


@dataclasses.dataclass(frozen=True, eq=False)
class Issued:
    """A record and its arrays.

    Attributes:
        x, y: the counted rows and their class numbers, to check the model that ships on.
        rounds: `round`, `picks`, `errors` (among unpicked rows) and `error_bound` at each stopping
            round that the chosen setting reached. These bounds hold together.
    """

    record: CompressionRecord
    arrays: dict[str, np.ndarray]
    x: Any
    y: np.ndarray
    rounds: pd.DataFrame


def issue(
    x: Any,
    y: Any,
    *,
    features: str | Sequence[str] | None = None,
    delta: float = 0.05,
    groups: Any = None,
    compared: int = 1,
    class_names: Sequence[Any] | None = None,
    report: Callable[[float, float], None] = lambda done, bound: None,
) -> Issued:
    """Search the list for the lowest bound. `keras_gibbs.train_compressed` documents the arguments.

    `report` is told the share of the search that is done, and an estimate of the bound so far.
    """
    delta = checks.fraction(delta, "delta")
    compared = checks.count(compared, "compared")
    row_tools.warn_if_misaligned(x=x, y=y, groups=groups)
    labels = Labels.of(y)
    classes = _classes(labels, class_names)
    numbers = classes.positions(labels).astype(np.int32)
    data = _data(x, features, classes)
    if len(data.x) != len(labels):
        raise ValueError(f"The features have {len(data.x):,} rows and `y` has {len(labels):,}.")
    codes = row_tools.group_codes(groups, len(labels))
    rows = data.counted(numbers, len(classes), codes)
    blocks = data.blocks()
    row_digests = digests.row_digests(blocks)
    digests.warn_about_repeats(row_digests, blocks, rows.numbers)

    share = accounting.entry_delta(rows, delta, compared)
    run = search.search(
        rows, lambda now: report(now.done, bounds.compression(now.size, now.rows, delta=share))
    )
    model = run.best.model
    network = Network.of(rows, model)
    arrays = accounting.counts(rows, model) | network.arrays() | accounting.sketch(data, network)
    row_error = None
    if codes is not None:
        arrays["groups"] = codes
        row_error = accounting.row_error(data, numbers, network, arrays["picked"])
    record = CompressionRecord(
        **accounting.compute_fields(
            rows, model, network, arrays["wrong"], delta=delta, compared=compared
        ),
        delta=delta,
        compared=compared,
        grouped=codes is not None,
        row_error=row_error,
        class_names=classes.names,
        unlabelled=labels.left_out,
        merged_labels=classes.merged(labels),
        pixels=pixels.scale_of(x) or pixels.scale_of(data.x),
        data=digests.fingerprint(row_digests, numbers),
        setting=run.setting,
        input_shape=data.input_shape,
    )
    rounds = pd.DataFrame(
        {
            "round": stop.model.rounds,
            "picks": len(stop.model.picks),
            "errors": stop.errors,
            "error_bound": bounds.compression(stop.size, len(rows), delta=share),
        }
        for stop in run.stops
    )
    return Issued(record, arrays, row_tools.take(data.x, rows.numbers), rows.labels, rounds)


def _data(x: Any, features: str | Sequence[str] | None, classes: Classes) -> Data:
    if not isinstance(x, pd.DataFrame | Mapping):
        return Data.of_array(x, features)
    if features is not None:
        raise ValueError("`features` is for images, and `x` is a table.")
    table = x if isinstance(x, pd.DataFrame) else pd.DataFrame(x)
    return Data(table, TableEncoding.fit(table.iloc[:1], column_kinds(table), classes.names))


def _classes(labels: Labels, names: Sequence[Any] | None) -> Classes:
    """The model's outputs. They have no say in any pick or answer."""
    values = list(labels.values)
    if names is not None:
        if isinstance(names, str):
            raise ValueError(f"`class_names` must be a list of names. Received: {names!r}.")
        values = [plain(name) for name in names]
    elif not labels.is_from_file:
        values.sort(key=lambda value: (type(value) is str, value))
        are_numbers = all(type(value) is int for value in values)
        if are_numbers and values[0] == 0 and values[-1] < 2 * len(values):
            values = list(range(values[-1] + 1))  # so that output i is class i, even with gaps
    if not 2 <= len(values) <= MAX_CLASSES:
        raise ValueError(
            f"Compression takes 2 to {MAX_CLASSES:,} classes. Received {len(values):,}: "
            f"{listed(values)}."
        )
    classes = Classes.named([str(value) for value in values])
    classes.refuse_ambiguous(labels)
    return classes
