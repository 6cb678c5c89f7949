"""The first thing that a local worker process runs: `runpy.run_path` with the global `parent`.

It is run by its path, because importing it would import the package first, and TensorFlow with it.
"""

import contextlib
import importlib
import logging
import os
import threading
import time
from collections.abc import Iterator

from tqdm import tqdm

_STDERR = 2


def start(parent: int) -> None:
    if os.name == "posix":
        threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    # tqdm's own lock is a semaphore, which a worker that is killed would leak with a warning.
    tqdm.set_lock(threading.RLock())
    # No log level stops TensorFlow's notice of oneDNN, and turning oneDNN off changes results.
    with _muted():
        importlib.import_module("keras_gibbs")
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


@contextlib.contextmanager
def _muted() -> Iterator[None]:
    """Discard what the process writes to standard error, from C++ too."""
    original = os.dup(_STDERR)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, _STDERR)
    try:
        yield
    finally:
        os.dup2(original, _STDERR)
        os.close(original)
        os.close(nowhere)


if __name__ == "<run_path>":
    start(globals()["parent"])
