"""Where runs train: this process, local processes, or a Dask cluster."""

import contextlib
import os
import runpy
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from typing import Any

import loky

from keras_gibbs.studies.engine import startup
from keras_gibbs_core.bounds import checks
from keras_gibbs_ops.backends import backend

# Without these, the first worker to start claims nearly all of a GPU's memory.
_SHARING_A_GPU = {"TF_FORCE_GPU_ALLOW_GROWTH": "true", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


class InProcess(Executor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class LocalProcesses(Executor):
    """A pool that starts when it is first needed, and again after a worker dies.

    loky's processes, unlike the standard library's, need no `__main__` guard in a user's script.
    """

    def __init__(self, workers: int) -> None:
        threads = str(max(1, loky.cpu_count() // workers))
        self._pool: Any = None
        self._options = {
            "max_workers": workers,
            "env": {
                "TF_NUM_INTRAOP_THREADS": threads,
                "OMP_NUM_THREADS": threads,
                "TF_CPP_MIN_LOG_LEVEL": "3",  # a run's failure comes back as an exception
                # XLA keeps all that it compiled, so a worker is replaced once it has grown by this.
                "LOKY_MAX_MEMORY_LEAK_SIZE": "3e9",
                **{name: os.environ.get(name, value) for name, value in _SHARING_A_GPU.items()},
            },
            "initializer": runpy.run_path,
            "initargs": (startup.__file__, {"parent": os.getpid()}),
        }

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        if self._pool is not None:
            with contextlib.suppress(loky.BrokenProcessPool):
                return self._pool.submit(function, *args, **kwargs)
        self._pool = loky.ProcessPoolExecutor(**self._options)
        return self._pool.submit(function, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=wait, kill_workers=True)


@contextlib.contextmanager
def open_executor(
    workers: int | None, scheduler: str | Executor | None
) -> Iterator[tuple[Executor, int]]:
    """Yield an executor and the number of runs to keep in flight."""
    workers = None if workers is None else checks.count(workers, "workers")
    if isinstance(scheduler, Executor):
        yield scheduler, workers or loky.cpu_count()
    elif scheduler is not None:
        with _dask_client(scheduler) as client, warnings.catch_warnings():
            # The data goes inside a task on purpose: any executor can carry it that way.
            warnings.filterwarnings("ignore", "Sending large graph")
            yield client.get_executor(pure=False), workers or max(1, len(client.nthreads()))
    else:
        # Processes only take turns on a GPU, and each needs about 2 GB of the host's memory.
        workers = workers or (1 if backend.accelerator() else min(8, loky.cpu_count()))
        executor = InProcess() if workers == 1 else LocalProcesses(workers)
        with executor, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A worker (was restarted|stopped)")
            yield executor, workers


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ImportError('A scheduler needs Dask: pip install "dask[distributed]".') from None
    return Client(address, timeout=15, set_as_default=False)
