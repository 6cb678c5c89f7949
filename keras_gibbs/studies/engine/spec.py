"""A study as data, and its versioned TOML form."""

import dataclasses
import itertools
import json
import re
import tomllib
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import tomli_w

from keras_gibbs.measures import names
from keras_gibbs.studies.engine.settings import CURVE, UNSEEN, Settings, refuse_unknown
from keras_gibbs_core import files
from keras_gibbs_core.tables.options import Options

FORMAT_VERSION = 1
MAX_RUNS = 100_000
_NUMBERS = (np.ndarray, np.generic, range)


@dataclasses.dataclass(frozen=True)
class Study:
    """Runs on one data set: each arm, at each point of the grid, with each seed.

    An arm is a `label` and settings. It overrides `settings`, and the grid overrides both.
    `reading` holds the options of `datasets.load`, such as a table's `label`.
    """

    name: str
    dataset: str
    seeds: list[int] = dataclasses.field(default_factory=lambda: [0])
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    grid: dict[str, list[Any]] = dataclasses.field(default_factory=dict)
    arms: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    measures: list[str] = dataclasses.field(default_factory=list)
    reading: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def slug(self) -> str:
        """A name for this study's files."""
        return f"{self.name}-{re.sub(r'[^A-Za-z0-9_]+', '_', self.dataset).strip('_')[-60:]}"

    @property
    def rows_needed(self) -> int:
        """The most training rows that a run asks for by number."""
        return max((settings.examples or 0) + settings.confusion for _, settings in self.runs())

    def runs(self) -> list[tuple[str, Settings]]:
        """Each run's arm label and settings."""
        runs = []
        for arm, point, seed in itertools.product(
            self.arms or [{}], _points(self.grid), self.seeds
        ):
            values = {**self.settings, **arm, **point, "seed": seed}
            words = [values.pop("label", None), *(f"{k}={v}" for k, v in point.items())]
            runs.append((", ".join(filter(None, words)) or self.name, Settings.parse(values)))
        return runs


def _points(grid: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def to_dict(studies: Sequence[Study]) -> dict[str, Any]:
    tables = [{k: v for k, v in dataclasses.asdict(study).items() if v} for study in studies]
    return {"format_version": FORMAT_VERSION, "study": tables}


def to_toml(studies: Sequence[Study]) -> str:
    return tomli_w.dumps(to_dict(studies))


def read(spec: files.PathLike | Mapping[str, Any]) -> list[Study]:
    """Read a spec from a file or a dict. Every mistake in it is raised here, before any training."""
    if isinstance(spec, Mapping):
        plain = json.loads(json.dumps({"format_version": FORMAT_VERSION, **spec}, default=_plain))
        return from_dict(plain)
    raw = Path(spec).read_bytes()
    try:
        # Windows PowerShell saves the output of `--print-spec` as UTF-16.
        return from_dict(tomllib.loads(raw.decode(json.detect_encoding(raw))))
    except ValueError as error:
        raise ValueError(f"{spec}: {error}") from None


def _plain(value: Any) -> Any:
    """A NumPy value or a range as Python's own numbers, and a path as text."""
    return np.asarray(value).tolist() if isinstance(value, _NUMBERS) else str(value)


def from_dict(spec: Mapping[str, Any]) -> list[Study]:
    files.check_version(spec.get("format_version"), FORMAT_VERSION, "The spec")
    refuse_unknown(spec, ("format_version", "study"), "key")
    tables = spec.get("study")
    if not (isinstance(tables, list) and tables and all(isinstance(t, dict) for t in tables)):
        raise ValueError("A spec needs at least one [[study]] table.")
    studies = []
    for number, table in enumerate(tables, 1):
        try:
            studies.append(_study(table))
        except ValueError as error:
            raise ValueError(f"study {number} ({table.get('name', 'unnamed')}): {error}") from None
    _refuse_repeats([study.slug for study in studies], "The spec")
    return studies


_TYPES = {
    "name": str,
    "dataset": str,
    "seeds": list,
    "settings": dict,
    "grid": dict,
    "arms": list,
    "measures": list,
    "reading": dict,
}


def _study(table: dict[str, Any]) -> Study:
    refuse_unknown(table, _TYPES, "key")
    for key, kind in _TYPES.items():
        if not isinstance(table.get(key, None if kind is str else kind()), kind):
            words = {str: "text", list: "a list", dict: "a table"}
            raise ValueError(f"`{key}` must be {words[kind]}. Received: {table.get(key)!r}.")
    study = Study(**table)
    if not re.fullmatch(r"\w{1,60}", study.name, re.ASCII):
        raise ValueError("`name` may hold up to 60 letters, digits and underscores.")
    _check_reading(study.reading)
    size = max(1, len(study.arms))
    for name, values in {"seeds": study.seeds, **study.grid}.items():
        if not isinstance(values, list) or not values:
            raise ValueError(
                f"`{name}` must be a list of at least one value. Received: {values!r}."
            )
        _refuse_repeats(values, f"`{name}`")
        size *= len(values)
    if size > MAX_RUNS:
        raise ValueError(f"The study has {size:,} runs, and the limit is {MAX_RUNS:,}.")
    if not all(isinstance(arm, dict) and isinstance(arm.get("label"), str) for arm in study.arms):
        raise ValueError("Each arm must be a table with a `label`.")
    _refuse_repeats([arm["label"] for arm in study.arms], "`arms`")
    if any("seed" in part for part in (study.settings, study.grid, *study.arms)):
        raise ValueError("Give seeds in the study's `seeds` list.")
    if "label" in study.settings or "label" in study.grid:
        raise ValueError("Only an arm has a `label`.")
    refuse_unknown(study.measures, (*names.ALL, CURVE, UNSEEN), "measure")
    study.runs()
    return study


def _check_reading(reading: Mapping[str, Any]) -> None:
    kinds = typing.get_type_hints(Options) | {"image_size": int | list[int]}
    refuse_unknown(reading, kinds, "option of `reading`")
    for name, value in reading.items():
        # `load` takes one text in place of a list of them.
        kind = list[str] | str if kinds[name] == Sequence[str] else kinds[name]
        try:
            msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            raise ValueError(f"`reading.{name}`: {error}.") from None


def _refuse_repeats(values: Sequence[Any], where: str) -> None:
    seen = set()
    for value in values:
        if (text := json.dumps(value, default=str)) in seen:
            raise ValueError(f"{where} lists {value!r} twice.")
        seen.add(text)
