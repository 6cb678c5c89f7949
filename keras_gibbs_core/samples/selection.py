"""What a dataset's own steps, and its sample weights, say about how its rows were picked."""

import collections
import dataclasses
import re
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

_CUTS = ("_TakeDataset", "_SkipDataset", "_ShardDataset")
_INNER_CUTS = ("TakeDataset", "SkipDataset", "ShardDataset")
_ZIP = "_ZipDataset"
ENDLESS = -1  # tf.data's cardinality of what never ends, such as the counter of `enumerate`
_MIXTURE = "_DirectedInterleaveDataset"


@dataclasses.dataclass(frozen=True)
class Selection:
    """How the rows of a dataset were picked.

    Attributes:
        is_redrawn: whether each pass gives other rows, as a split after a shuffle does.
        is_cut: whether the first or the last rows are left out.
        drops_rest: whether its last rows fill no batch and are left out, with no shuffle before.
        hides_cut: whether they are shuffled only after that, so their order cannot be seen.
        sampler: the name of a step that draws some rows more often than others.
        is_weighted: whether they come with sample weights that differ.
        is_unpaired: whether parts that are zipped together were shuffled apart.
        files: the paths of the images that Keras's reader listed, if it gives them all.
    """

    is_redrawn: bool = False
    is_cut: bool = False
    drops_rest: bool = False
    hides_cut: bool = False
    sampler: str | None = None
    is_weighted: bool = False
    is_unpaired: bool = False
    files: tuple[str, ...] = ()

    @classmethod
    def of(cls, dataset: Any, weights: Any = (), rows: int | None = None) -> "Selection":
        """Its steps are read, because a cache would hide them from a second pass.

        `rows` is how many it gave, if it has been read.
        """
        steps = list(_steps(dataset))
        samplers = (_sampler_name(step, is_picked) for step, is_picked in steps)
        return cls(
            is_redrawn=any(
                ((is_picked or _picks_within(step)) and _reshuffles(step))
                or _filters_by_chance(step)
                for step, is_picked in steps
            ),
            is_cut=any(_drops_an_end(step) for step, _ in steps),
            drops_rest=any(_drops_rest_unshuffled(step) for step, _ in steps)
            or _holds_more(dataset, rows),
            hides_cut=any(_shuffles_after_a_cut(step) for step, _ in steps),
            sampler=next(filter(None, samplers), None),
            is_weighted=len(np.unique(weights)) > 1,
            is_unpaired=any(_zips_shuffled_parts(step) for step, _ in steps),
            files=() if any(map(_leaves_some_out, steps)) else _files(steps),
        )


def may_be_used_up(dataset: Any) -> bool:
    """Whether its rows come from a generator or an iterable, which may give each only once."""
    kinds = type(getattr(dataset, "dataset", None)).__mro__
    if any(kind.__name__ == "IterableDataset" for kind in kinds):
        return True
    return any(node.op == "GeneratorDataset" for each in _chain(dataset) for node in _nodes(each))


def pads_each_batch(dataset: Any) -> bool:
    """Whether a tf.data pipeline pads each batch to the length of its own longest row."""
    nested = [each._padded_shapes for each in _chain(dataset) if hasattr(each, "_padded_shapes")]
    shapes = sys.modules["tensorflow"].nest.flatten(nested) if nested else ()
    return any((np.asarray(shape) < 0).any() for shape in shapes)


def drops_a_batch(dataset: Any) -> bool:
    return any(map(_drops_rest, _chain(dataset)))


def _filters_by_chance(step: Any) -> bool:
    before = _chain(step) if _filters(step) else ()
    for part in before:
        if type(part).__name__ == "_RandomDataset" and part._rerandomize:
            return True
        kinds = " ".join(node.op for node in _nodes(part))
        # A generator of TensorFlow's or Keras's feeds a stateless op from a seed that it advances.
        if re.search(r"\b(Random|Rng)", kinds) or ("Random" in kinds and "AssignVariable" in kinds):
            return True
    return False


def _shuffles(step: Any) -> bool:
    return hasattr(step, "_reshuffle_each_iteration")


def _shuffles_after_a_cut(step: Any) -> bool:
    if _takes_a_run(step):
        return any("Random" in type(each).__name__ for each in _chain(step))
    cuts = (each for each in _chain(step) if _drops_an_end(each)) if _shuffles(step) else ()
    return any(not any(map(_shuffles, _chain(cut))) for cut in cuts)


def _leaves_some_out(found: tuple[Any, bool]) -> bool:
    step, is_picked = found
    return is_picked or _filters(step)


def _files(steps: list[tuple[Any, bool]]) -> tuple[str, ...]:
    return tuple(str(path) for step, _ in steps for path in getattr(step, "file_paths", ()))


def _steps(step: Any, *, is_picked: bool = False) -> Iterator[tuple[Any, bool]]:
    """Each step of a pipeline or a loader, and whether a later one picks its rows by their place."""
    yield step, is_picked
    for source in _sources(step):
        yield from _steps(source, is_picked=is_picked or _picks(step, source))


def _sources(step: Any) -> list[Any]:
    if hasattr(getattr(step, "_impl", None), "_inputs"):  # a reader of files hides their list there
        return [step._impl]
    if hasattr(step, "_inputs"):
        return list(step._inputs())
    if hasattr(step, "batch_sampler"):
        return [step.sampler if step.batch_sampler is None else step.batch_sampler]
    return [step.sampler] if hasattr(step, "sampler") else []


def _picks(step: Any, source: Any) -> bool:
    """Whether this step keeps only some places of its source."""
    if type(step).__name__ == "_TakeWhileDataset":
        return True
    if type(step).__name__ == "_WindowDataset":
        return max(int(step._shift) / int(step._size), int(step._stride)) > 1
    if _filters(step):
        return any(map(_enumerates, _chain(source)))
    if type(step).__name__ not in _CUTS:
        return False
    return not 0 <= int(source.cardinality()) == int(step.cardinality())


def _picks_within(step: Any) -> bool:
    """Whether a function that this step calls, as `flat_map` does, keeps only some places."""
    return any(node.op in _INNER_CUTS for node in _nodes(step))


def _chain(step: Any) -> list[Any]:
    return [step, *(each for source in _sources(step) for each in _chain(source))]


def _enumerates(step: Any) -> bool:
    """`enumerate` zips the rows with a counter, and so may the user."""
    parts = _sources(step) if type(step).__name__ == _ZIP else ()
    return any(
        type(each).__name__ == "_RangeDataset" or int(each.cardinality()) == ENDLESS
        for each in parts
    )


def _zips_shuffled_parts(step: Any) -> bool:
    """Each branch runs a shuffle on its own, so only one that is fixed keeps them in step."""
    if type(step).__name__ != _ZIP:
        return False
    branches = list(filter(_is_finite, _sources(step)))
    shuffles = [list(filter(_shuffles, _chain(branch))) for branch in branches]
    if len(branches) < 2:
        return False
    return any(own != shuffles[0] or any(map(_reshuffles, own)) for own in shuffles)


def _reshuffles(step: Any) -> bool:
    if type(step).__name__ == "_ShuffleAndRepeatDataset":
        return True
    inner = [node for node in _nodes(step) if node.op.startswith("ShuffleDataset")]
    settings = [node.attr.get("reshuffle_each_iteration") for node in inner]
    is_inside = any(each is None or each.b for each in settings)
    return is_inside or getattr(step, "_reshuffle_each_iteration", False) is not False


def _nodes(step: Any) -> Iterator[Any]:
    """The operations of the functions that a step such as `flat_map` calls, or of a list of datasets."""
    functions = step._functions() if hasattr(step, "_functions") else ()
    graphs = [each.function.graph.as_graph_def() for each in functions]
    if hasattr(step, "_tensors") and type(step.element_spec).__name__ == "DatasetSpec":
        stored = step._as_serialized_graph().numpy()
        graphs.append(sys.modules["tensorflow"].compat.v1.GraphDef.FromString(stored))
    for graph in graphs:
        yield from graph.node
        for function in graph.library.function:
            yield from function.node_def


def _holds_more(dataset: Any, rows: int | None) -> bool:
    """A loader's `collate_fn` or tf.data's `ignore_errors` may skip rows, or a length be rounded down."""
    if hasattr(dataset, "as_numpy_iterator"):
        skipping = [
            each for each in _chain(dataset) if type(each).__name__ == "_IgnoreErrorsDataset"
        ]
        return any(_has_errors(_sources(each)[0]) for each in skipping)
    if rows is None:
        return False
    if hasattr(dataset, "batch_sampler"):
        return rows < _rows_asked_for(dataset)
    if not hasattr(type(dataset), "num_batches") or rows % dataset.num_batches:
        return False
    held = vars(dataset).values()
    sizes = {len(each) for each in held if isinstance(each, list)}
    sizes |= {each.shape[0] for each in held if len(getattr(each, "shape", ()))}
    return rows not in sizes and any(0 < size - rows < rows / dataset.num_batches for size in sizes)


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
    return len(loader.dataset) if is_read_by_row and hasattr(loader.dataset, "__len__") else 0


def _drops_rest_unshuffled(step: Any) -> bool:
    """Buckets and other parts each drop their own rest, which a shuffle before them does not even out."""
    flags = [node.attr["value"] for node in _nodes(step) if "drop_remainder" in node.name]
    if any(any(flag.tensor.bool_val) for flag in flags):
        return True
    if not _drops_rest(step):
        return False
    return not any(_shuffles(each) or "Random" in type(each).__name__ for each in _chain(step))


def _drops_rest(step: Any) -> bool:
    if bool(getattr(step, "_drop_remainder", getattr(step, "_drop_remainder_t", False))):
        if not hasattr(step, "_batch_size"):  # `rebatch` and `map_and_batch` do not say
            return True
        rows = int(step._inputs()[0].cardinality())
        return rows < 0 or rows % int(step._batch_size) > 0
    if getattr(step, "drop_last", False) and hasattr(getattr(step, "sampler", None), "__len__"):
        return bool(len(step.sampler) % step.batch_size)
    return False


def _drops_an_end(step: Any) -> bool:
    if _drops_rest(step) or _takes_a_run(step):
        return True
    is_spread = type(step).__name__ == "_ShardDataset"
    return not is_spread and any(_picks(step, source) for source in _sources(step))


def _takes_a_run(loader: Any) -> bool:
    """Whether a PyTorch loader's sampler, or a `Subset` in it, keeps only a run of neighbours."""
    if not hasattr(loader, "batch_sampler"):
        return False
    kept = (getattr(each, "indices", each) for each in _chain(loader)[1:])
    return any(_is_a_run(each, loader.dataset) for each in kept) or _holds_a_run(loader.dataset)


def _holds_a_run(dataset: Any) -> bool:
    if hasattr(dataset, "indices") and hasattr(dataset, "dataset"):
        return _is_a_run(dataset.indices, dataset.dataset) or _holds_a_run(dataset.dataset)
    parts = getattr(dataset, "datasets", ())  # which are joined or stacked
    parts = list(parts.values()) if isinstance(parts, dict) else parts
    return isinstance(parts, list | tuple) and any(map(_holds_a_run, parts))


def _is_a_run(places: Any, dataset: Any) -> bool:
    if not (isinstance(places, range | list | tuple) or hasattr(places, "shape")):
        return False
    if len(places) and np.ndim(places[0]):  # they are listed by batch
        places = np.hstack(list(places))
    return 0 < len(places) < len(dataset) and np.ptp(np.asarray(places)) < len(places)


def _sampler_name(step: Any, is_picked: bool) -> str | None:
    """A mixture that runs until all of its parts are used up gives each row once."""
    if _joins_cut_parts(step):
        return "join of parts that were cut apart"
    if type(step).__name__ == _MIXTURE:
        choices, *parts = (int(each.cardinality()) for each in _sources(step))
        ends_early = choices >= 0 and not 0 <= min(parts) <= sum(parts) <= choices
        is_uneven = is_picked or ends_early or step._stop_on_empty_dataset
        return "mixture of datasets" if is_uneven else None
    if type(step).__name__ == _ZIP:  # it ends with its shortest part
        branches = [each for each in _sources(step) if type(each).__name__ != "_RangeDataset"]
        sizes = {int(each.cardinality()) for each in branches}
        filters = {tuple(filter(_filters, _chain(each))) for each in branches if _is_finite(each)}
        is_unequal = sum(size >= 0 for size in sizes) > 1 or len(filters) > 1
        return "zip of unequal parts" if is_unequal else None
    if any(node.op == "TakeDataset" for node in _nodes(step)):
        return "`take` from each of its parts"
    if hasattr(step, "batch_sampler") and (name := _uneven_sampler(step)):
        return name
    # A sampler of PyTorch's that may be uneven says whether it draws with replacement.
    if hasattr(step, "replacement") and (step.replacement or hasattr(step, "weights")):
        return type(step).__name__
    return None


def _joins_cut_parts(step: Any) -> bool:
    """A `skip` is no such cut, since it is how the header of each file is left out."""
    if type(step).__name__ not in (_MIXTURE, "_ConcatenateDataset"):
        return False
    parts = _sources(step)[type(step).__name__ == _MIXTURE :]
    return any(
        type(each).__name__ in ("_TakeDataset", "_ShardDataset") and _picks(each, _sources(each)[0])
        for part in parts
        for each in _chain(part)
    )


def _filters(step: Any) -> bool:
    return type(step).__name__ == "_FilterDataset"


def _is_finite(step: Any) -> bool:
    return int(step.cardinality()) != ENDLESS


def _uneven_sampler(loader: Any) -> str | None:
    """One that PyTorch did not write is trusted only if it gives each row once."""
    for sampler in _chain(loader)[1:] if hasattr(loader.dataset, "__len__") else ():
        # It numbers the places of its own source, and takes no positions from it.
        source = getattr(sampler, "data_source", getattr(sampler, "dataset", loader.dataset))
        if len(source) != len(loader.dataset):
            return type(sampler).__name__
        library = type(sampler).__module__.partition(".")[0]
        if library in ("torch", "builtins", "numpy"):
            continue
        places = np.sort(np.hstack([np.zeros(0, int), *sampler]))
        is_whole = np.array_equal(places, np.arange(len(loader.dataset)))
        return None if is_whole else type(sampler).__name__
    return None
