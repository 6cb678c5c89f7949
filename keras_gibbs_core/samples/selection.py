"""What a dataset's own steps, and its sample weights, say about how its rows were picked."""

import collections
import dataclasses
import re
import sys
from typing import Any

import numpy as np

from keras_gibbs_core.samples import folders, subsets
from keras_gibbs_core.samples.samplers import sampler_name
from keras_gibbs_core.samples.steps import (
    JOINS,
    ZIP,
    chain,
    filters,
    is_finite,
    length,
    nodes,
    picks,
    sources,
    steps_of,
)

_INNER_CUTS = ("TakeDataset", "SkipDataset", "ShardDataset")
_INNER_FILTERS = ("FilterDataset", "RepeatDataset", "Where")  # the last applies a mask
_MOST_ARRAYS = 100
_SOME_FALLS = 0.1  # half of the steps between shuffled places are downwards


@dataclasses.dataclass(frozen=True)
class Selection:
    """How the rows of a dataset were picked.

    Attributes:
        is_redrawn: whether each pass gives other rows, as a split after a shuffle does.
        is_cut: whether some rows are left out for their place.
        drops_rest: whether its last rows fill no batch and are left out, with no shuffle before.
        hides_cut: whether they are shuffled only after that, so their order cannot be seen.
        sampler: the name of a step that draws some rows more often than others.
        is_weighted: whether they come with sample weights that differ.
        is_unpaired: whether parts that are zipped together were shuffled apart.
        passed_over: a file or folder of examples that Keras's reader did not list.
        has_cache_file: whether they may come from a file that another pipeline filled.
        files: the paths of the files that Keras's reader listed, if it gives them all.
    """

    is_redrawn: bool = False
    is_cut: bool = False
    drops_rest: bool = False
    hides_cut: bool = False
    sampler: str | None = None
    is_weighted: bool = False
    is_unpaired: bool = False
    passed_over: str | None = None
    has_cache_file: bool = False
    files: tuple[str, ...] = ()

    @classmethod
    def of(cls, dataset: Any, weights: Any = (), rows: int | None = None) -> "Selection":
        """Its steps are read, because a cache would hide them from a second pass.

        `rows` is how many it gave, if it has been read.
        """
        steps = list(steps_of(dataset))
        samplers = (sampler_name(step, is_picked) for step, is_picked in steps)
        return cls(
            is_redrawn=any(
                ((is_picked or _picks_within(step)) and _reshuffles(step))
                or _filters_by_chance(step)
                for step, is_picked in steps
            ),
            is_cut=any(_cuts(step) for step, _ in steps),
            drops_rest=any(_drops_rest_unshuffled(step) for step, _ in steps)
            or _holds_more(dataset, rows),
            hides_cut=any(_shuffles_after_a_cut(step) for step, _ in steps),
            sampler=next(filter(None, samplers), None),
            is_weighted=len(np.unique(weights)) > 1,
            is_unpaired=any(_zips_shuffled_parts(step) for step, _ in steps),
            passed_over=next(filter(None, (folders.passed_over(step) for step, _ in steps)), None),
            has_cache_file=any(_caches_in_a_file(step) for step, _ in steps),
            files=() if any(map(_leaves_some_out, steps)) else _files(steps),
        )


def may_be_used_up(dataset: Any) -> bool:
    """Whether its rows come from a generator or an iterable, which may give each only once."""
    kinds = type(getattr(dataset, "dataset", None)).__mro__
    if any(kind.__name__ == "IterableDataset" for kind in kinds):
        return True
    return any(node.op == "GeneratorDataset" for each in chain(dataset) for node in nodes(each))


def pads_each_batch(dataset: Any) -> bool:
    """Whether a tf.data pipeline pads each batch to the length of its own longest row."""
    nested = [each._padded_shapes for each in chain(dataset) if hasattr(each, "_padded_shapes")]
    shapes = sys.modules["tensorflow"].nest.flatten(nested) if nested else ()
    return any((np.asarray(shape) < 0).any() for shape in shapes)


def drops_a_batch(dataset: Any) -> bool:
    return any(map(_drops_rest, chain(dataset)))


def _caches_in_a_file(step: Any) -> bool:
    return type(step).__name__ == "CacheDataset" and bool(step._filename.numpy())


def _filters_by_chance(step: Any) -> bool:
    is_filter = filters(step) or any(node.op in _INNER_FILTERS for node in nodes(step))
    for part in chain(step) if is_filter else ():
        if type(part).__name__ == "_RandomDataset" and part._rerandomize:
            return True
        kinds = " ".join(node.op for node in nodes(part))
        # A generator of TensorFlow's or Keras's feeds a stateless op from a seed that it advances.
        if re.search(r"\b(Random|Rng)", kinds) or ("Random" in kinds and "AssignVariable" in kinds):
            return True
    return False


def _shuffles(step: Any) -> bool:
    return hasattr(step, "_reshuffle_each_iteration")


def _is_shuffled(step: Any) -> bool:
    """Whether its rows come in a random order. Parts that were shuffled and then joined do not."""
    if _shuffles(step) or type(step).__name__.endswith("RandomSampler"):
        return True
    return type(step).__name__ not in JOINS and any(map(_is_shuffled, sources(step)))


def _shuffles_after_a_cut(step: Any) -> bool:
    if hasattr(step, "image_data_generator"):
        return bool(step.shuffle) and folders.is_cut(step)
    if places := subsets.cuts(step):
        is_drawn = any("Random" in type(each).__name__ for each in chain(step))
        return is_drawn or any(
            (np.diff(each) < 0).mean() > _SOME_FALLS for each in places if len(each) > 1
        )
    cuts = (each for each in chain(step) if _cuts(each)) if _shuffles(step) else ()
    return not all(map(_is_shuffled, cuts))


def _leaves_some_out(found: tuple[Any, bool]) -> bool:
    step, is_picked = found
    return is_picked or filters(step)


def _files(steps: list[tuple[Any, bool]]) -> tuple[str, ...]:
    return tuple(path for step, _ in steps for path in folders.files_of(step))


def _picks_within(step: Any) -> bool:
    """Whether a function that this step calls, as `flat_map` does, keeps only some places."""
    return any(node.op in _INNER_CUTS for node in nodes(step))


def _zips_shuffled_parts(step: Any) -> bool:
    """Each branch runs a shuffle on its own, so only one that is fixed keeps them in step."""
    if type(step).__name__ != ZIP:
        return False
    branches = list(filter(is_finite, sources(step)))
    shuffles = [list(filter(_shuffles, chain(branch))) for branch in branches]
    if len(branches) < 2:
        return False
    return any(own != shuffles[0] or any(map(_reshuffles, own)) for own in shuffles)


def _reshuffles(step: Any) -> bool:
    if type(step).__name__ == "_ShuffleAndRepeatDataset":
        return True
    inner = [node for node in nodes(step) if node.op.startswith("ShuffleDataset")]
    settings = [node.attr.get("reshuffle_each_iteration") for node in inner]
    is_inside = any(each is None or each.b for each in settings)
    return is_inside or getattr(step, "_reshuffle_each_iteration", False) is not False


def _holds_more(dataset: Any, rows: int | None) -> bool:
    """A loader's `collate_fn` or tf.data's `ignore_errors` may skip rows, or a length be rounded down."""
    if hasattr(dataset, "as_numpy_iterator"):
        skipping = [
            each for each in chain(dataset) if type(each).__name__ == "_IgnoreErrorsDataset"
        ]
        return any(_has_errors(sources(each)[0]) for each in skipping)
    if rows is None:
        return False
    if hasattr(dataset, "batch_sampler"):
        return rows < _rows_asked_for(dataset)
    if not hasattr(type(dataset), "num_batches") or rows % dataset.num_batches:
        return False
    sizes = {size for each in vars(dataset).values() for size in _lengths(each)}
    return rows not in sizes and any(0 < size - rows < rows / dataset.num_batches for size in sizes)


def _lengths(held: Any) -> list[int]:
    """Its length, and those of its parts if it may be a few arrays."""
    parts = held.values() if isinstance(held, dict) else held
    are_few = isinstance(held, dict | list | tuple) and len(held) <= _MOST_ARRAYS
    return [length(held), *map(length, parts if are_few else ())]


def _has_errors(dataset: Any) -> bool:
    try:
        collections.deque(dataset, maxlen=0)
    except sys.modules["tensorflow"].errors.OpError:
        return True
    return False


def _rows_asked_for(loader: Any) -> int:
    """How many rows a PyTorch loader takes from its dataset, or 0 if nothing says."""
    batches = loader.batch_sampler
    if isinstance(batches, list):
        return sum(map(len, batches))
    if hasattr(getattr(batches, "sampler", None), "__len__"):
        dropped = len(batches.sampler) % batches.batch_size if _drops_rest(batches) else 0
        return len(batches.sampler) - dropped
    is_read_by_row = batches is not None and may_be_used_up(loader)
    return length(loader.dataset) if is_read_by_row else 0


def _drops_rest_unshuffled(step: Any) -> bool:
    """Buckets and other parts each drop their own rest, which a shuffle before them does not even out."""
    flags = [node.attr["value"] for node in nodes(step) if "drop_remainder" in node.name]
    if any(any(flag.tensor.bool_val) for flag in flags):
        return True
    return _drops_rest(step) and not _is_shuffled(step)


def _drops_rest(step: Any) -> bool:
    if bool(getattr(step, "_drop_remainder", getattr(step, "_drop_remainder_t", False))):
        if not hasattr(step, "_batch_size"):  # `rebatch` and `map_and_batch` do not say
            return True
        rows = int(step._inputs()[0].cardinality())
        return rows < 0 or rows % int(step._batch_size) > 0
    if not (getattr(step, "drop_last", False) and hasattr(step, "sampler")):
        return False
    if size := length(step.sampler) or length(getattr(step, "dataset", None)):
        return bool(size % step.batch_size)
    return hasattr(step, "dataset")  # nothing shows that a loader's iterable fills its last batch


def _cuts(step: Any) -> bool:
    if _drops_rest(step) or subsets.cuts(step) or folders.is_cut(step):
        return True
    return any(picks(step, source) for source in sources(step))
