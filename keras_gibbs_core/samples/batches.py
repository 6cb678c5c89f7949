"""Held-out rows that come as a dataset of (x, y) batches."""

import dataclasses
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_gibbs_core.samples import containers, hashing
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.labels import Labels, typed
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.samples.selection import Selection, drops_a_batch, may_be_used_up
from keras_gibbs_core.samples.steps import ENDLESS

_CHUNK_BYTES = 1 << 26
_KEPT_VALUES = 64  # of each row, for the premises
_LONGEST_KEPT = 200  # characters, which suffice for a file's path
_READ_AGAIN = 500
_STRAYS = 0.1
THIRD_PART = "the third part of each batch"


class Chunk(NamedTuple):
    """One or more batches, with the distinct values of their sample weights.

    Attributes:
        notes: a frame's named columns, and whatever the third part of a batch says of each row.
        frame: `x` as it came, if it came as a frame.
        has_tensors: whether `x` came as PyTorch's tensors.
    """

    x: Any
    y: np.ndarray
    weights: np.ndarray
    notes: pd.DataFrame
    frame: pd.DataFrame | None = None
    has_tensors: bool = False

    def as_given(self, x: Any) -> Any:
        """Rows of this chunk in the kind of container in which the dataset gave them."""
        if self.frame is not None and x is self.x:
            return self.frame
        return _combined([x], lambda parts: _tensor(parts[0])) if self.has_tensors else x


def _tensor(values: np.ndarray) -> Any:
    return sys.modules["torch"].from_numpy(values) if values.dtype.kind in "biuf" else values


def is_dataset(x: Any) -> bool:
    """Whether `x` is a tf.data.Dataset, a keras.utils.PyDataset or a PyTorch DataLoader."""
    is_of_keras = hasattr(type(x), "as_numpy_iterator") or hasattr(type(x), "num_batches")
    return is_of_keras or hasattr(x, "batch_sampler")


def chunks(dataset: Any) -> Iterator[Chunk]:
    """Read the dataset once, and yield runs of its batches joined, so that memory stays flat."""
    waiting: list[Chunk] = []
    size = 0
    for batch in map(_copied, _batches(dataset)):
        if waiting and (size > _CHUNK_BYTES or row_shapes(batch.x) != row_shapes(waiting[0].x)):
            yield _joined(waiting)
            waiting = []
            size = 0
        waiting.append(batch)
        size += sum(part.nbytes for part in _leaves(batch.x))
    if not waiting:
        raise ValueError("The dataset has no rows.")
    yield _joined(waiting)


def thinned(x: Any, rows: int, *, is_first: bool = False) -> Sample:
    """What the premises need of a chunk: its named columns, and a few evenly spaced other values.

    The first chunk also keeps whole what may be windows of a series, to show whether they overlap.
    """
    chunk = Sample(x, Labels.of(np.zeros(rows, int)))
    columns = {name: _shortened(column) for name, column in chunk.named_columns(bool)}
    parts = [np.zeros((len(chunk), 0))]
    for block in chunk.blocks:
        if block.name not in columns:  # text is kept as a number that tells cells apart
            cells = block.values.reshape(len(chunk), -1)
            places = np.linspace(0, block.width - 1, min(block.width, _KEPT_VALUES)).astype(int)
            parts.append(cells[:, places].astype(np.float64))
    others = pd.DataFrame(columns) if columns else None
    whole = [block for block in chunk.blocks if is_first and block.values.ndim <= 3]
    return Sample(
        np.hstack(parts), chunk.labels, others=others, known_hashes=chunk.hashes, first_blocks=whole
    )


def _shortened(column: pd.Series) -> pd.Series:
    """A copy as text, which TensorFlow hands over as bytes. A document is kept only as its hash."""
    if column.dtype.kind != "O":
        return column.copy()
    texts = column.map(hashing.hashable, na_action="ignore")
    return texts.map(lambda text: str(hashing.text_hashes([text])[0]) if _is_long(text) else text)


def _is_long(cell: Any) -> bool:
    return isinstance(cell, str) and len(cell) > _LONGEST_KEPT


def sample_of(dataset: Any, thin: list[Sample], y: list[np.ndarray], weights: Any = ()) -> Sample:
    """Join a dataset's `thinned` chunks. Readers of folders say what their numbers mean."""
    labels = Labels.of(np.concatenate(y)).complete()
    if names := _class_names(dataset):
        numbers = Classes.numbered(len(names)).positions(labels)
        labels = Labels("The dataset", numbers, typed(names), is_literal=True, is_numbered=True)
    width = min(part.x.shape[1] for part in thin)
    x: Any = np.concatenate([part.x[:, :width] for part in thin])
    if thin[0].others is not None:
        # A chunk that was padded to a length of one has a column that the others lack.
        tables = [pd.DataFrame(part.others, range(len(part))) for part in thin]
        table = pd.concat(tables, join="inner", ignore_index=True)
        x = {"columns": table, "": x} if width else {"columns": table}
    hashes = np.concatenate([part.known_hashes for part in thin])
    return Sample(
        x,
        labels,
        is_ordered=False,
        known_hashes=hashes,
        selection=Selection.of(dataset, weights, len(labels)),
        first_blocks=thin[0].first_blocks,
    )


def gives_other_rows(dataset: Any, hashes: np.ndarray | None = None) -> bool:
    """Whether another pass starts with rows that the last one, which had these `hashes`, lacked."""
    # A shuffle rightly changes which rows fill no batch, and how a row is padded.
    if may_be_used_up(dataset) or drops_a_batch(dataset):
        return False
    if hashes is None:
        hashes, shapes = _read(dataset)
        if len(shapes) > 1:
            return False
    for hook in ("on_epoch_end", "on_epoch_begin"):  # as Keras does between two passes
        getattr(dataset, hook, lambda: None)()
    again, _ = _read(dataset, _READ_AGAIN)
    return bool(np.count_nonzero(~np.isin(again, hashes)) > _STRAYS * len(again))


def _read(dataset: Any, rows: float = math.inf) -> tuple[np.ndarray, set[Any]]:
    """The hashes of the first rows, and their shapes."""
    hashes: list[Any] = [np.zeros(0, np.uint64)]
    shapes = set()
    for batch in map(_copied, _batches(dataset)):
        hashes.append(Sample(batch.x, Labels.of(np.zeros(len(batch.y), int))).hashes)
        shapes.add(tuple(row_shapes(batch.x)))
        if (rows := rows - len(batch.y)) <= 0:
            break
    return np.concatenate(hashes), shapes


def first_named(dataset: Any) -> Sample | None:
    """The first batch, `thinned`, if it names its columns."""
    x, y, *_ = _copied(next(_batches(dataset)))
    return thinned(x, len(y)) if isinstance(x, Mapping) or hasattr(x, "_asdict") else None


def named_sample(dataset: Any, *, may_be_soft: bool = False) -> Sample | None:
    """What the premises need of a dataset whose batches name their columns, or else None.

    Training labels `may_be_soft`, and each then counts as its likeliest class.
    """
    if first_named(dataset) is None:
        return None
    parts = [(thinned(x, len(y)), y) for x, y, *_ in chunks(dataset)]
    labels = [_likeliest(y) if may_be_soft else y for _, y in parts]
    return sample_of(None, [thin for thin, _ in parts], labels)


def whole_sample(dataset: Any) -> Sample:
    """What the premises need of all the rows of a dataset, with whatever stands beside them."""
    parts = [
        (thinned(chunk.x, len(chunk.y)), chunk.y, chunk.weights, chunk.notes)
        for chunk in chunks(dataset)
    ]
    thin, labels, weights, notes = map(list, zip(*parts, strict=True))
    sample = sample_of(dataset, thin, labels, np.concatenate(weights))
    return dataclasses.replace(sample, others=joined_notes(notes))


def _likeliest(y: np.ndarray) -> np.ndarray:
    if y.ndim == 2 and y.shape[1] > 1:
        return y.argmax(axis=1)
    return y.round() if y.dtype.kind == "f" else y


def _class_names(dataset: Any) -> list[str]:
    """Keras lists them. Its older iterators and torchvision's datasets map each to its number."""
    if names := getattr(dataset, "class_names", None):
        return list(names)
    # Any other wrapper than a DataLoader or a Subset may renumber the classes.
    while hasattr(dataset, "batch_sampler") or type(dataset).__name__ == "Subset":
        dataset = dataset.dataset
    numbers = getattr(dataset, "class_to_idx", None) or getattr(dataset, "class_indices", None)
    if not isinstance(numbers, Mapping) or getattr(dataset, "target_transform", None):
        return []
    if sorted(numbers.values()) != list(range(len(numbers))):
        return []
    return [str(name) for name in sorted(numbers, key=numbers.__getitem__)]


def _batches(dataset: Any) -> Iterator[Any]:
    endless = ValueError("The dataset never ends. Pass one that holds each held-out row once.")
    if hasattr(dataset, "as_numpy_iterator"):
        if int(dataset.cardinality()) == ENDLESS:
            raise endless
        return iter(dataset.as_numpy_iterator())
    if hasattr(type(dataset), "num_batches"):
        if dataset.num_batches is None:
            raise endless
        return (dataset[index] for index in range(dataset.num_batches))
    return iter(dataset)


def _copied(batch: Any) -> Chunk:
    """A dataset may fill the same arrays again for its next batch."""
    if not isinstance(batch, list | tuple) or len(batch) not in (2, 3):
        raise ValueError("Expected a dataset of (x, y) batches, and this one has no labels.")
    x = _combined([batch[0]], lambda parts: _array(parts[0]).copy())
    y = _array(_only_value(batch[1])).copy()
    if y.ndim == 0 or any(part.shape[:1] != y.shape[:1] for part in _leaves(x)):
        raise ValueError("Expected a dataset of batches, and this one has single rows. Batch it.")
    weights = _weights(batch)
    has_notes = len(batch) == 3 and not len(weights)
    notes = _notes(batch[2], len(y)) if has_notes else pd.DataFrame()
    if not containers.column_names(batch[0]):
        has_tensors = any(map(containers.is_torch, containers.inputs_of(batch[0], -1)))
        return Chunk(x, y, weights, notes, has_tensors=has_tensors)
    frame = containers.as_plain(batch[0]).copy()
    return Chunk(x, y, weights, pd.concat([_notes(dict(frame), len(y)), notes], axis=1), frame)


def _notes(third: Any, rows: int) -> pd.DataFrame:
    parts = third if isinstance(third, Mapping) else {THIRD_PART: third}
    flat = (name for name, part in parts.items() if _is_one_value_a_row(part, rows))
    return pd.DataFrame({str(name): _shortened(pd.Series(_array(parts[name]))) for name in flat})


def _is_one_value_a_row(part: Any, rows: int) -> bool:
    if isinstance(part, list | tuple):
        return len(part) == rows and all(map(np.isscalar, part))
    return tuple(getattr(part, "shape", ())) == (rows,)


def joined_notes(notes: Iterable[pd.DataFrame]) -> pd.DataFrame | None:
    """The columns that every chunk has, if any."""
    table = pd.concat(notes, join="inner", ignore_index=True)
    return table if table.shape[1] else None


def _array(values: Any) -> np.ndarray:
    return np.asarray(containers.as_plain(values))


def _only_value(part: Any) -> Any:
    """Keras allows a dict with an entry for each output."""
    return next(iter(part.values())) if isinstance(part, Mapping) and len(part) == 1 else part


def _weights(batch: Any) -> np.ndarray:
    """The distinct sample weights, which to Keras are any numbers in the third part.

    PyTorch has no such custom. Its whole numbers may be ids, and several a row may be anything.
    """
    third = _only_value(batch[2]) if len(batch) == 3 else ()
    values = _array(() if isinstance(third, Mapping) else third)
    kinds = "biuf"
    if type(third).__module__ == "torch":
        kinds = "bf" if values.shape[1:] in ((), (1,)) else ""
    return np.unique(values) if values.dtype.kind in kinds else np.zeros(0)


def selection_of(given: Any) -> Selection:
    """That of a dataset, or of (x, y, weights). A tf.data pipeline is read only if it has weights."""
    if not is_dataset(given):
        return Selection.of(None, _weights(given) if isinstance(given, tuple | list) else ())
    if hasattr(given, "as_numpy_iterator") and len(next(_batches(given))) < 3:
        return Selection.of(given)
    read = [(_weights(batch), len(_only_value(batch[1]))) for batch in _batches(given)]
    weights, sizes = zip(*read, strict=True)
    return Selection.of(given, np.concatenate(weights), sum(sizes))


def _combined(structures: list[Any], combine: Any) -> Any:
    """`combine` applied to the arrays at each place of some alike lists, tuples or dicts."""
    first = structures[0]
    if isinstance(first, Mapping):
        named = {name: _combined([each[name] for each in structures], combine) for name in first}
        return containers.mapping_like(first, named)
    if isinstance(first, list | tuple) and all(hasattr(part, "shape") for part in first):
        parts = (_combined(list(each), combine) for each in zip(*structures, strict=True))
        return getattr(first, "_make", tuple)(parts)  # a named tuple keeps its names
    return combine(structures)


def _leaves(x: Any) -> list[np.ndarray]:
    if isinstance(x, np.ndarray):
        return [x]
    return [leaf for part in (x.values() if isinstance(x, dict) else x) for leaf in _leaves(part)]


def row_shapes(x: Any) -> list[tuple[int, ...]]:
    return [part.shape[1:] for part in _leaves(x)]


def _joined(batches: list[Chunk]) -> Chunk:
    x, y, weights, notes, frames, has_tensors = zip(*batches, strict=True)
    table = pd.concat(notes, join="inner", ignore_index=True) if notes[0].size else notes[0]
    frame = None if frames[0] is None else pd.concat(frames, ignore_index=True)
    joined = _combined(list(x), np.concatenate)
    return Chunk(joined, np.concatenate(y), np.concatenate(weights), table, frame, has_tensors[0])
