"""Training every run of some studies that the folder does not hold yet."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from typing import Any

from tqdm.auto import tqdm

from keras_gibbs.datasets import Dataset
from keras_gibbs.studies.engine import measurer, replaying, worker
from keras_gibbs.studies.engine.models import architecture
from keras_gibbs.studies.engine.settings import Settings
from keras_gibbs.studies.engine.spec import Study
from keras_gibbs.studies.engine.store import Store

# A dead worker breaks the whole pool, so a run may be the victim of another's crash.
_CRASHES_ALLOWED = 2


@dataclasses.dataclass
class PendingRun:
    key: str
    settings: Settings
    data: Dataset
    data_id: str
    measures: list[str] = dataclasses.field(default_factory=list)
    epochs: int = 0
    crashes: int = 0


def plan(store: Store, studies: Sequence[Study], data: Mapping[str, Dataset]) -> list[PendingRun]:
    """List the studies in the folder, and return their unfinished runs. Failed ones run again.

    `data` holds each study's data under its slug.
    """
    hashes = {dataset: worker.fingerprint(dataset) for dataset in set(data.values())}
    fingerprints = {slug: hashes[dataset] for slug, dataset in data.items()}
    store.add(studies, fingerprints)
    jobs: dict[str, PendingRun] = {}
    for study in studies:
        for _, settings in study.runs():
            key = settings.key(fingerprints[study.slug])
            new = PendingRun(key, settings, data[study.slug], fingerprints[study.slug])
            jobs.setdefault(key, new).measures += study.measures
    # Runs that can share a compiled model follow each other.
    alike = collections.defaultdict(list)
    for job in jobs.values():
        if _next_task(store, job):
            alike[job.data_id, architecture(job.settings)].append(job)
    return [job for group in alike.values() for job in group]


def _next_task(store: Store, job: PendingRun) -> tuple[Any, ...] | None:
    """The function that takes the run further, and its arguments after the data."""
    record = store.record(job.key)
    if record is not None and record["status"] != "failed":
        missing = [
            name for name in dict.fromkeys(job.measures) if name not in record.get("measures", {})
        ]
        if not missing:
            return None
        if weights := store.arrays("weights", job.key):
            return measurer.measure_run, weights, record, missing
    if job.settings.replay:
        return (replaying.train_run,)
    return worker.train_leg, store.arrays("checkpoints", job.key)


def train(
    store: Store, jobs: Sequence[PendingRun], executor: Executor, slots: int, *, progress: bool
) -> None:
    """Train the jobs a leg at a time, saving each leg as it comes back."""
    waiting = collections.deque(jobs)
    flying: dict[Future[Any], PendingRun] = {}

    def submit(job: PendingRun, data: Dataset | None = None) -> None:
        if task := _next_task(store, job):
            flying[executor.submit(task[0], job.settings, job.data_id, data, *task[1:])] = job

    total = sum(job.settings.epochs for job in jobs)
    with tqdm(total=total, unit="epoch", disable=not (progress and jobs), mininterval=1) as bar:
        while waiting or flying:
            while waiting and len(flying) < slots:
                submit(waiting.popleft())
            for future in wait(flying, return_when=FIRST_COMPLETED).done:
                job = flying.pop(future)
                leg = _outcome(future, job, store)
                if leg is None:
                    submit(job, job.data)
                    continue
                about = {"settings": dataclasses.asdict(job.settings), "data": job.data_id}
                store.save(job.key, leg, about)
                reached = leg.epochs if leg.record is None else job.settings.epochs
                bar.update(reached - job.epochs)
                job.epochs = reached
                if leg.record is None or leg.record["status"] != "failed":
                    submit(job)


def _outcome(future: Future[Any], job: PendingRun, store: Store) -> worker.Leg | None:
    """The leg, a record of its failure, or None to send it again with its data."""
    try:
        return future.result()
    except Exception as error:
        job.crashes += 1
        if isinstance(error, BrokenExecutor) and job.crashes <= _CRASHES_ALLOWED:
            return None
        message = f"{type(error).__name__}: {error}"[:2000]
        # A run that trained and then failed to be measured keeps its record.
        record = store.record(job.key) or {"status": "failed"}
        job.measures = []
        return worker.Leg(job.epochs, record=record | {"message": message})
