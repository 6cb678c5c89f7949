"""A sweep's records as tidy tables."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs.studies.engine.settings import CURVE
from keras_gibbs.studies.engine.spec import Study
from keras_gibbs.studies.engine.store import Store

FINISHED = ("done", "capped", "diverged")


@dataclasses.dataclass(frozen=True)
class StudyTables:
    """One study's results: by run, by logged epoch, kept filters by seed, and sharpness curves."""

    study: Study
    runs: pd.DataFrame
    epochs: pd.DataFrame
    filters: dict[int, dict[str, np.ndarray]]
    curves: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)

    @property
    def finished(self) -> pd.DataFrame:
        return self.runs[self.runs["status"].isin(FINISHED)]


def read(store: Store, study: Study) -> StudyTables:
    runs: list[dict[str, Any]] = []
    epochs: list[dict[str, Any]] = []
    curves: list[dict[str, Any]] = []
    filters: dict[int, dict[str, np.ndarray]] = {}
    for arm, settings in study.runs():
        key = settings.key(store.fingerprints[study.slug])
        record = store.record(key) or {"status": "waiting"}
        who = {
            "study": study.name,
            "dataset": study.dataset,
            "arm": arm,
            "seed": settings.seed,
            "run": key,
        }
        history = [
            {k: np.nan if v is None else v for k, v in row.items()}
            for row in record.get("history", [])
        ]
        epochs += [who | row for row in history]
        described = {
            name: "x".join(map(str, value)) if isinstance(value, tuple) else value
            for name, value in dataclasses.asdict(settings).items()
        }
        measures = dict(record.get("measures", {}))
        is_unmeasured = record["status"] in FINISHED and not set(study.measures) <= set(measures)
        curves += [who | {k: float(v) for k, v in row.items()} for row in measures.pop(CURVE, [])]
        status = "unmeasured" if is_unmeasured else record["status"]
        outcome = {"status": status, **(history[-1] if history else {})}
        outcome |= {name: float(value) for name, value in measures.items() if name not in outcome}
        environment = record.get("environment", {})
        runs.append(who | described | outcome | environment | {"message": record.get("message")})
        if "filters" in record:
            kept = {name: np.array(values) for name, values in record["filters"].items()}
            filters.setdefault(settings.seed, kept)
    return StudyTables(
        study, pd.DataFrame(runs), pd.DataFrame(epochs), filters, pd.DataFrame(curves)
    )


def gibbs_table(filters: dict[str, np.ndarray]) -> pd.DataFrame:
    """The paper's Table 1: each filter's response to each image."""
    image, unit = np.indices(filters["linear"].shape)
    columns = {name: filters[name].ravel() for name in ("linear", "activation", "probability")}
    return pd.DataFrame({"image": image.ravel(), "filter": unit.ravel() + 1, **columns})
