"""The places that a PyTorch loader's sampler and its `Subset`s keep of the rows beneath them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from keras_gibbs_core.samples.steps import chain

_MOST_DEVIATION = 2.7  # a random subset passes this once in a million times, by Kolmogorov's law


def cuts(loader: Any) -> list[np.ndarray]:
    """Each list of places that is no even share of its rows, in the order in which it is read."""
    if not hasattr(loader, "batch_sampler"):
        return []
    listed = (_as_places(getattr(each, "indices", each)) for each in chain(loader)[1:])
    return list(_cuts(loader.dataset, next((each for each in listed if each is not None), None)))


def _cuts(dataset: Any, places: np.ndarray | None) -> Iterator[np.ndarray]:
    if places is not None and _is_uneven(places, len(dataset)):
        yield places
    if (
        hasattr(dataset, "dataset")
        and (own := _as_places(getattr(dataset, "indices", None))) is not None
    ):
        yield from _cuts(dataset.dataset, own if places is None else own[places])
    parts = getattr(dataset, "datasets", ())  # which are joined or stacked
    parts = list(parts.values()) if isinstance(parts, dict) else parts
    for part in parts if isinstance(parts, list | tuple) else ():
        yield from _cuts(part, None)


def _as_places(places: Any) -> np.ndarray | None:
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
    is_a_run = np.ptp(kept) < len(kept)
    return is_a_run or deviation * np.sqrt(len(kept) * rows / (rows - len(kept))) > _MOST_DEVIATION
