"""A study as data, and its versioned TOML form."""

import dataclasses
import itertools
import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

import numpy as np
import tomli_w
from msgspec import Meta

from keras_gibbs.measures import names
from keras_gibbs.studies.engine import validation
from keras_gibbs.studies.engine.settings import CURVE, UNSEEN, Settings, Whole
from keras_gibbs_core import files
from keras_gibbs_core.bounds import checks
from keras_gibbs_core.tables.options import Options

FORMAT_VERSION = 1
MAX_RUNS = 100_000
_NUMBERS = (np.ndarray, np.generic, range)

Table = dict[str, Any]
Name = Annotated[
    str, Meta(pattern=r"(?a)\A\w{1,60}\Z", description="up to 60 letters, digits and underscores")
]
_Values = Annotated[list[Any], Meta(min_length=1, description="a list of at least one value")]


class _Arm(TypedDict):
    label: str


@dataclasses.dataclass(frozen=True)
class Study:
    """Runs on one data set: each arm, at each point of the grid, with each seed.

    An arm is a `label` and settings. It overrides `settings`, and the grid overrides both.
    `reading` holds the options of `datasets.load`, such as a table's `label`.
    """

    name: Name
    dataset: str
    seeds: Annotated[list[Whole], Meta(min_length=1)] = dataclasses.field(
        default_factory=lambda: [0]
    )
    settings: Table = dataclasses.field(default_factory=dict)
    grid: Table = dataclasses.field(default_factory=dict)
    arms: list[Table] = dataclasses.field(default_factory=list)
    measures: list[str] = dataclasses.field(default_factory=list)
    reading: Table = dataclasses.field(default_factory=dict)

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
    validation.check_table(spec, {"format_version": int, "study": list[Table]}, "key")
    if not spec.get("study"):
        raise ValueError("A spec needs at least one [[study]] table.")
    studies = []
    for number, table in enumerate(spec["study"], 1):
        try:
            studies.append(_study(table))
        except ValueError as error:
            raise ValueError(f"study {number} ({table.get('name', 'unnamed')}): {error}") from None
    _refuse_repeats([study.slug for study in studies], "The spec")
    return studies


def _study(table: Table) -> Study:
    study = validation.build(Study, table, "key")
    validation.check_table(study.reading, _reading_types(), "option of `reading`", "reading.")
    validation.check(study.arms, list[_Arm], "arms")
    for name in study.measures:
        checks.one_of(name, (*names.ALL, CURVE, UNSEEN), "measure")
    if any("seed" in part for part in (study.settings, study.grid, *study.arms)):
        raise ValueError("Give seeds in the study's `seeds` list.")
    if "label" in study.settings or "label" in study.grid:
        raise ValueError("Only an arm has a `label`.")
    _refuse_repeats([arm["label"] for arm in study.arms], "`arms`")
    size = max(1, len(study.arms))
    for name, values in [("seeds", study.seeds), *study.grid.items()]:
        validation.check(values, _Values, name)
        _refuse_repeats(values, f"`{name}`")
        size *= len(values)
    if size > MAX_RUNS:
        raise ValueError(f"The study has {size:,} runs, and the limit is {MAX_RUNS:,}.")
    runs = study.runs()  # which checks each run's settings
    if study.measures and any(settings.replay for _, settings in runs):
        raise ValueError("`measures` cannot go with `replay`.")
    return study


def _reading_types() -> Table:
    """The options of `datasets.load`, which takes one text in place of a list of them."""
    types = validation.field_types(Options) | {"image_size": int | list[int]}
    return {
        name: list[str] | str if kind == Sequence[str] else kind for name, kind in types.items()
    }


def _refuse_repeats(values: Sequence[Any], where: str) -> None:
    seen = set()
    for value in values:
        if (text := json.dumps(value, default=str)) in seen:
            raise ValueError(f"{where} lists {value!r} twice.")
        seen.add(text)
