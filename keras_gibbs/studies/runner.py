"""Training every run of some studies that the folder does not hold yet."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from typing import Any

from tqdm.auto import tqdm

from keras_gibbs.datasets import Dataset
from keras_gibbs.studies import worker
from keras_gibbs.studies.settings import Settings
from keras_gibbs.studies.spec import Study
from keras_gibbs.studies.store import Store

# A dead worker breaks the whole pool, so a run may be the victim of another's crash.
_CRASHES_ALLOWED = 2


@dataclasses.dataclass
class Job:
    key: str
    settings: Settings
    data: Dataset
    data_id: str
    epochs: int = 0
    crashes: int = 0


def plan(store: Store, studies: Sequence[Study], data: Mapping[str, Dataset]) -> list[Job]:
    """List the studies in the folder, and return their unfinished runs. Failed ones run again."""
    fingerprints = {name: worker.fingerprint(dataset) for name, dataset in data.items()}
    store.add(studies, fingerprints)
    jobs: dict[str, Job] = {}
    for study in studies:
        for _, settings in study.runs():
            key = settings.key(fingerprints[study.dataset])
            record = store.record(key)
            if record is None or record["status"] == "failed":
                jobs[key] = Job(key, settings, data[study.dataset], fingerprints[study.dataset])
    return list(jobs.values())


def train(
    store: Store, jobs: Sequence[Job], executor: Executor, slots: int, *, progress: bool
) -> None:
    """Train the jobs a leg at a time, saving each leg as it comes back."""
    waiting = collections.deque(jobs)
    flying: dict[Future[Any], Job] = {}

    def submit(job: Job, data: Dataset | None = None) -> None:
        arguments = (job.settings, job.data_id, data, store.checkpoint(job.key))
        flying[executor.submit(worker.train_leg, *arguments)] = job

    total = sum(job.settings.epochs for job in jobs)
    with tqdm(total=total, unit="epoch", disable=not (progress and jobs), mininterval=1) as bar:
        while waiting or flying:
            while waiting and len(flying) < slots:
                submit(waiting.popleft())
            for future in wait(flying, return_when=FIRST_COMPLETED).done:
                job = flying.pop(future)
                leg = _outcome(future, job)
                if leg is None:
                    submit(job, job.data)
                    continue
                about = {"settings": dataclasses.asdict(job.settings), "data": job.data_id}
                store.save(job.key, leg, about)
                reached = leg.epochs if leg.record is None else job.settings.epochs
                bar.update(reached - job.epochs)
                job.epochs = reached
                if leg.record is None:
                    submit(job)


def _outcome(future: Future[Any], job: Job) -> worker.Leg | None:
    """The leg, a record of its failure, or None to send it again with its data."""
    try:
        return future.result()
    except Exception as error:
        job.crashes += 1
        if isinstance(error, BrokenExecutor) and job.crashes <= _CRASHES_ALLOWED:
            return None
        message = f"{type(error).__name__}: {error}"[:2000]
        return worker.Leg(job.epochs, record={"status": "failed", "message": message})
