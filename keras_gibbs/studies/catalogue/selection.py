"""The studies that ship with the package, by name."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from keras_gibbs.studies.catalogue import convolutional, measure_studies, paper, replay, slides
from keras_gibbs.studies.engine.spec import Study
from keras_gibbs_core.bounds import checks

_COUNTS = ("examples", "confusion")
# Each has `NAMES`, which gives the data sets on which each study runs by default, and `study`.
_SOURCES = (paper, replay, convolutional, slides, measure_studies)
NAMES = tuple(name for source in _SOURCES for name in source.NAMES)
_SETS: dict[str, Iterable[str]] = {
    "paper": paper.NAMES,
    "replay": replay.NAMES,
    "convolutional": convolutional.NAMES,
    "slides": slides.NAMES,
}


def select(
    names: Sequence[str] = (),
    datasets: Sequence[str] = (),
    *,
    reading: Mapping[str, Any] | None = None,
    quick: bool = False,
) -> list[Study]:
    """The named studies (by default the paper's) on the named data sets (by default their own)."""
    for name in names:
        checks.one_of(name, (*NAMES, *_SETS), "study")
    if reading and not datasets:
        raise ValueError(f"{sorted(reading)} say how to read a file, so name it as the data set.")
    members = [member for asked in names or ["paper"] for member in _SETS.get(asked, [asked])]
    chosen = {}
    for dataset in datasets or (["mnist_sample"] if quick else paper.DATASETS):
        for name in members:
            source = next(source for source in _SOURCES if name in source.NAMES)
            if not datasets and not quick and dataset not in source.NAMES[name]:
                continue
            full = source.study(name, dataset)
            if reading and full.dataset == dataset:
                full = dataclasses.replace(full, reading=dict(reading))
            chosen[full.slug] = _shrunk(full) if quick else full
    if not chosen:
        raise ValueError(f"{', '.join(members)} has no data set of its own, so name one.")
    return list(chosen.values())


def is_official(candidate: Study) -> bool:
    """Whether results of `candidate` count as a test of the paper or slides that it comes from."""
    return candidate in select(NAMES)


def is_unaltered(candidate: Study) -> bool:
    """Whether `candidate` is a shipped study in full, on any data, and so gets verdicts."""
    if candidate.name not in NAMES:
        return False
    (full,) = select([candidate.name], [candidate.dataset], reading=candidate.reading)
    if candidate.dataset in paper.DATASETS:
        return candidate == full
    return candidate == within(full, candidate.rows_needed)


def within(study: Study, rows: int) -> Study:
    """The study with its numbers of examples scaled down, if need be, so that `rows` suffice."""
    needed = study.rows_needed
    if needed <= rows:
        return study

    def scaled(name: str, value: Any) -> Any:
        # Rounding the two in opposite directions makes the largest run take exactly `rows`.
        if name == "examples":
            return -(-value * rows // needed)
        return value * rows // needed if name == "confusion" else value

    settings = {name: scaled(name, value) for name, value in study.settings.items()}
    grid = {
        name: sorted({scaled(name, value) for value in values}) if name in _COUNTS else values
        for name, values in study.grid.items()
    }
    return dataclasses.replace(study, settings=settings, grid=grid)


def _shrunk(full: Study) -> Study:
    """The same study, small enough to show in seconds that it runs."""
    small = {"epochs": 5, "log_every": 1}
    if full.dataset != "diagonals":
        small["examples"] = 2000
    grid = {
        name: values[:2] if name == next(iter(full.grid)) else values[:1]
        for name, values in full.grid.items()
    }
    return dataclasses.replace(full, seeds=[0], settings=full.settings | small, grid=grid)
