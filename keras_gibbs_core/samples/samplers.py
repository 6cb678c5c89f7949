"""The steps of a dataset that draw some rows more often than others."""

from typing import Any

import numpy as np

from keras_gibbs_core.samples import subsets
from keras_gibbs_core.samples.steps import (
    JOINS,
    MIXTURE,
    ZIP,
    chain,
    filters,
    is_batched,
    is_finite,
    length,
    mixes_all_rows,
    nodes,
    picks,
    sources,
)

_HEADER_LINES = 5  # a `skip` of no more than this is how each file's header is left out
# Inside a function, as that of `interleave`, nothing shows whether these steps leave rows out.
_INNER_STEPS = {
    "TakeDataset": "`take` from each of its parts",
    "ShardDataset": "`shard` of each of its parts",
    "TakeWhileDataset": "`take_while` in each of its parts",
    "IgnoreErrorsDataset": "`ignore_errors` in each of its parts",
    "DirectedInterleaveDataset": "mixture in each of its parts",
}


def sampler_name(step: Any, is_picked: bool) -> str | None:
    """A mixture that runs until all of its parts are used up gives each row once."""
    if _joins_cut_parts(step) or subsets.joins_unequal_shares(step):
        return "join of parts that were cut apart"
    if subsets.cuts_a_join(step) or (_cuts(step) and _comes_in_parts(sources(step)[0])):
        return "cut across parts that were not shuffled together"
    if type(step).__name__ == MIXTURE:
        choices, *parts = (int(each.cardinality()) for each in sources(step))
        ends_early = choices >= 0 and not 0 <= min(parts) <= sum(parts) <= choices
        is_uneven = is_picked or ends_early or step._stop_on_empty_dataset
        return "mixture of datasets" if is_uneven else None
    if type(step).__name__ == ZIP:  # it ends with its shortest part
        branches = [each for each in sources(step) if type(each).__name__ != "_RangeDataset"]
        sizes = {int(each.cardinality()) for each in branches}
        sizes.add(int(step.cardinality()))  # a counter may be longer, but not shorter
        filtered = {tuple(filter(filters, chain(each))) for each in branches if is_finite(each)}
        is_unequal = sum(size >= 0 for size in sizes) > 1 or len(filtered) > 1
        return "zip of unequal parts" if is_unequal else None
    if inner := next((node.op for node in nodes(step) if node.op in _INNER_STEPS), None):
        return _INNER_STEPS[inner]
    if _skips_within(step):
        return "`skip` in each of its parts"
    if hasattr(step, "batch_sampler") and (name := _uneven_sampler(step)):
        return name
    # A sampler of PyTorch's that may be uneven says whether it draws with replacement.
    if hasattr(step, "replacement") and (step.replacement or hasattr(step, "weights")):
        return type(step).__name__
    return None


def _joins_cut_parts(step: Any) -> bool:
    if type(step).__name__ not in JOINS:
        return False
    parts = sources(step)[type(step).__name__ == MIXTURE :]
    return any(_cuts(each) for part in parts for each in chain(part))


def _cuts(step: Any) -> bool:
    if type(step).__name__ == "_SkipDataset" and not is_batched(step):
        return int(step._count) > _HEADER_LINES
    return any(picks(step, source) for source in sources(step))


def _comes_in_parts(step: Any) -> bool:
    """Whether its rows follow each other by file or by source, with no full shuffle since."""
    kind = type(step).__name__
    if mixes_all_rows(step):
        return False
    if kind in JOINS or np.size(getattr(step, "_filenames", ())) > 1:
        return True
    if "Interleave" in kind or "FlatMap" in kind:
        return int(sources(step)[0].cardinality()) != 1
    return any(map(_comes_in_parts, sources(step)))


def _skips_within(step: Any) -> bool:
    found = list(nodes(step))
    names = {node.input[1].partition(":")[0] for node in found if node.op == "SkipDataset"}
    constants = (node.attr["value"] for node in found if node.name in names and node.op == "Const")
    most = 0 if any("Batch" in node.op for node in found) else _HEADER_LINES
    return any(count > most for each in constants for count in each.tensor.int64_val)


def _uneven_sampler(loader: Any) -> str | None:
    """One that PyTorch did not write, or that serves one of many processes, is trusted
    only if it gives each row once.
    """
    for sampler in chain(loader)[1:] if length(loader.dataset) else ():
        # It numbers the places of its own source, and takes no positions from it.
        source = getattr(sampler, "data_source", getattr(sampler, "dataset", loader.dataset))
        if len(source) != len(loader.dataset):
            return type(sampler).__name__
        library = type(sampler).__module__.partition(".")[0]
        if library in ("torch", "builtins", "numpy") and not hasattr(sampler, "num_replicas"):
            continue
        places = np.sort(np.hstack([np.zeros(0, int), *sampler]))
        is_whole = np.array_equal(places, np.arange(len(loader.dataset)))
        return None if is_whole else type(sampler).__name__
    return None
