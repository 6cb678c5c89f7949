"""Walking the steps of a tf.data pipeline or a PyTorch loader, without importing either library."""

import sys
from collections.abc import Iterator
from typing import Any

ZIP = "_ZipDataset"
MIXTURE = "_DirectedInterleaveDataset"
JOINS = (MIXTURE, "_ConcatenateDataset")
ENDLESS = -1  # tf.data's cardinality of what never ends, such as the counter of `enumerate`
_CUTS = ("_TakeDataset", "_SkipDataset", "_ShardDataset")


def steps_of(step: Any, *, is_picked: bool = False) -> Iterator[tuple[Any, bool]]:
    """Each step of a pipeline or a loader, and whether a later one picks its rows by their place."""
    yield step, is_picked
    for source in sources(step):
        yield from steps_of(source, is_picked=is_picked or picks(step, source))


def sources(step: Any) -> list[Any]:
    if hasattr(getattr(step, "_impl", None), "_inputs"):  # a reader of files hides their list there
        return [step._impl]
    if type(step).__name__ == "DatasetV1Adapter":
        return [step._dataset]
    if hasattr(step, "_inputs"):
        return list(step._inputs())
    if hasattr(step, "batch_sampler"):
        return [step.sampler if step.batch_sampler is None else step.batch_sampler]
    return [step.sampler] if hasattr(step, "sampler") else []


def chain(step: Any) -> list[Any]:
    return [step, *(each for source in sources(step) for each in chain(source))]


def nodes(step: Any) -> Iterator[Any]:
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


def picks(step: Any, source: Any) -> bool:
    """Whether this step keeps only some places of its source."""
    if type(step).__name__ == "_TakeWhileDataset":
        return True
    if type(step).__name__ == "_WindowDataset":
        return max(int(step._shift) / int(step._size), int(step._stride)) > 1
    if filters(step):
        return any(map(_enumerates, chain(source)))
    if type(step).__name__ not in _CUTS:
        return False
    return not 0 <= int(source.cardinality()) == int(step.cardinality())


def _enumerates(step: Any) -> bool:
    """`enumerate` zips the rows with a counter, and the user may do so or start from one."""
    if type(step).__name__ == "_RangeDataset":
        return True
    parts = sources(step) if type(step).__name__ == ZIP else ()
    return any(int(each.cardinality()) == ENDLESS for each in parts)


def filters(step: Any) -> bool:
    return type(step).__name__ == "_FilterDataset"


def is_finite(step: Any) -> bool:
    return int(step.cardinality()) != ENDLESS


def length(held: Any) -> int:
    """0 if it has none. A chain of iterables claims to have one, and then raises."""
    try:
        return 0 if isinstance(held, str | bytes) else len(held)
    except (TypeError, NotImplementedError):
        return 0


def is_batched(step: Any) -> bool:
    return any("Batch" in type(each).__name__ for each in chain(step))


def mixes_all_rows(step: Any) -> bool:
    """Whether it shuffles single rows, in a buffer that is known to hold them all."""
    if not hasattr(step, "_reshuffle_each_iteration") or is_batched(step):
        return False
    return int(step._buffer_size) < 0 or 0 <= int(step.cardinality()) <= int(step._buffer_size)
