"""The places that a PyTorch loader's sampler and its `Subset`s keep of the rows beneath them."""

import collections
from collections.abc import Iterator, Set
from typing import Any

import numpy as np

from keras_gibbs_core.samples.steps import chain, length

_MOST_WRAPPERS = 8
_NEARLY_EQUAL = 0.95
_MOST_DEVIATION = 2.7  # a random subset passes this once in a million times, by Kolmogorov's law


def cuts(loader: Any) -> list[np.ndarray]:
    """Each list of places that is no even share of its rows, in the order in which it is read."""
    return [places for places, _ in _cuts_of(loader)]


def cuts_a_join(loader: Any) -> bool:
    return any(_holds_a_join(dataset) for _, dataset in _cuts_of(loader))


def _holds_a_join(dataset: Any) -> bool:
    """A subset in between may have mixed its rows, and is judged on its own."""
    dataset = _unwrapped(dataset)
    is_join = len(getattr(dataset, "cumulative_sizes", ())) > 1
    return is_join or any(map(_holds_a_join, _parts(dataset)))


def _cuts_of(loader: Any) -> Iterator[tuple[np.ndarray, Any]]:
    if not hasattr(loader, "batch_sampler"):
        return
    listed = (_as_places(getattr(each, "indices", each)) for each in chain(loader)[1:])
    yield from _cuts(loader.dataset, next((each for each in listed if each is not None), None))


def _cuts(dataset: Any, places: np.ndarray | None) -> Iterator[tuple[np.ndarray, Any]]:
    dataset = _unwrapped(dataset)
    if places is not None and _is_uneven(places, len(dataset)):
        yield places, dataset
    if _is_subset(dataset) and (own := _as_places(dataset.indices)) is not None:
        yield from _cuts(dataset.dataset, own if places is None else own[places])
    for part in _parts(dataset):
        yield from _cuts(part, None)


def _is_subset(dataset: Any) -> bool:
    return hasattr(dataset, "dataset") and hasattr(dataset, "indices")


def _unwrapped(dataset: Any, depth: int = _MOST_WRAPPERS) -> Any:
    """A user's own classes may only transform the rows of a subset or a join that they hold."""
    if _is_subset(dataset) or _parts(dataset) or not depth:
        return dataset
    held = getattr(dataset, "__dict__", {}).values()
    alike = (each for each in held if hasattr(each, "__dict__") and length(each) == length(dataset))
    inner = (_unwrapped(each, depth - 1) for each in alike if not hasattr(each, "shape"))
    return next((each for each in inner if _is_subset(each) or _parts(each)), dataset)


def _parts(dataset: Any) -> list[Any]:
    """The datasets that this one joins or stacks."""
    parts = getattr(dataset, "datasets", ())
    parts = list(parts.values()) if isinstance(parts, dict) else parts
    return list(parts) if isinstance(parts, list | tuple) else []


def joins_unequal_shares(loader: Any) -> bool:
    """Whether some of the datasets that it joins were thinned more than others.

    Several subsets of one dataset may be its classes, whose shares nothing shows.
    """
    if not hasattr(loader, "batch_sampler"):
        return False
    shares: dict[int, float] = collections.defaultdict(float)
    repeated = set()
    doubt = 0.0
    for base, share in _shares(loader.dataset):
        if id(base) in shares:
            repeated.add(id(base))
        shares[id(base)] += share
        doubt = max(doubt, 1 / max(1, length(base)))
    most = 1.0 if repeated else max(shares.values())
    return min(shares.values()) + doubt < _NEARLY_EQUAL * most


def _shares(dataset: Any) -> list[tuple[Any, float]]:
    """Each dataset at the bottom, and the share of its rows that are kept."""
    dataset = _unwrapped(dataset)
    if _is_subset(dataset):
        kept = len(dataset) / max(1, len(dataset.dataset))
        return [(base, kept * share) for base, share in _shares(dataset.dataset)]
    return [each for part in _parts(dataset) for each in _shares(part)] or [(dataset, 1.0)]


def _as_places(places: Any) -> np.ndarray | None:
    places = list(places) if isinstance(places, Set) else places
    if not (isinstance(places, range | list | tuple) or hasattr(places, "shape")) or not len(
        places
    ):
        return None
    is_by_batch = np.ndim(places[0]) > 0
    return np.hstack(list(places)) if is_by_batch else np.asarray(places)


def _is_uneven(places: np.ndarray, rows: int) -> bool:
    kept = np.unique(places % rows)
    if len(kept) == rows:
        return False
    deviation = np.abs((np.arange(len(kept)) + 0.5) / len(kept) - (kept + 0.5) / rows).max()
    is_regular = len(np.unique(np.diff(kept))) < 2  # a run, or a stride
    return (
        is_regular or deviation * np.sqrt(len(kept) * rows / (rows - len(kept))) > _MOST_DEVIATION
    )
