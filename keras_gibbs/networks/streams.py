"""Input that arrives in batches: which kinds can be read again, and reading them."""

import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import keras

from keras_gibbs.networks import rows
from keras_gibbs.networks.inputs import Examples
from keras_gibbs_core.samples import containers, selection
from keras_gibbs_core.samples.steps import ENDLESS

# Small batches are joined up to about this many values, since each compiled call has a cost.
_BLOCK_VALUES = 1 << 22
_MOST_BATCHES = 2048


def is_dataset(source: Any) -> bool:
    return isinstance(source, keras.utils.PyDataset) or hasattr(source, "cardinality")


@dataclasses.dataclass(frozen=True)
class _LoaderStart:
    """The first batches of a PyTorch DataLoader, which are read as those of a tf.data.Dataset are."""

    loader: Any
    batches: int

    def cardinality(self) -> int:
        return min(self.batches, len(self.loader))

    def as_numpy_iterator(self) -> Iterator[Any]:
        for batch in itertools.islice(self.loader, self.batches):
            yield copy.deepcopy(keras.tree.map_structure(containers.as_plain, batch))


def can_reread(source: Any) -> bool:
    """Whether `source` is a PyDataset or tf.data.Dataset of known, finite length."""
    if isinstance(source, keras.utils.PyDataset):
        return source.num_batches is not None
    return is_dataset(source) and int(source.cardinality()) >= 0


def start_of(source: Any, steps: int | None) -> Any:
    """The first `steps` batches or fewer, if they can be read without using `source` up."""
    if isinstance(source, keras.utils.PyDataset):
        return source if can_reread(source) else None
    is_loader = hasattr(source, "batch_sampler")
    if not (is_loader or is_dataset(source)) or selection.may_be_used_up(source):
        return None
    batches = min(steps or _MOST_BATCHES, _MOST_BATCHES)
    return _LoaderStart(source, batches) if is_loader else source.take(batches)


def _is_endless(source: Any) -> bool:
    if isinstance(source, keras.utils.PyDataset):
        return source.num_batches is None
    return int(source.cardinality()) == ENDLESS


@dataclasses.dataclass(frozen=True)
class Blocks:
    """A finite dataset as blocks of checked examples. Each iteration reads it afresh.

    Attributes:
        source: a tf.data.Dataset or PyDataset of batches.
        check: makes examples of one batch's features and labels.
    """

    source: Any
    check: Callable[[Any, Any], Examples]

    def __post_init__(self) -> None:
        if not is_dataset(self.source):
            raise ValueError(
                "Expected arrays, a tf.data.Dataset or a PyDataset. "
                f"Received: {type(self.source).__name__}."
            )
        if _is_endless(self.source):
            raise ValueError("This dataset never ends. Pass it as it is before `repeat()`.")

    def __iter__(self) -> Iterator[Examples]:
        block: list[Examples] = []
        values = 0
        for batch in self._batches():
            if block and (
                values >= _BLOCK_VALUES or rows.row_shapes(batch.x) != rows.row_shapes(block[0].x)
            ):
                yield rows.concatenate(block)
                block = []
                values = 0
            block.append(batch)
            values += sum(array.size for array in rows.arrays_of(batch.x))
        if not block:
            raise ValueError("The data set has no rows.")
        yield rows.concatenate(block)

    def _batches(self) -> Iterator[Examples]:
        if isinstance(self.source, keras.utils.PyDataset):
            # It may fill the same arrays again for its next batch.
            batches = (copy.deepcopy(self.source[at]) for at in range(self.source.num_batches))
        else:
            batches = self.source.as_numpy_iterator()
        for index, batch in enumerate(batches):
            x, y, _ = keras.utils.unpack_x_y_sample_weight(batch)
            try:
                examples = self.check(x, y)
            except ValueError as error:
                raise ValueError(f"In batch {index} of the dataset: {error}") from None
            yield examples
