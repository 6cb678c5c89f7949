"""What the benchmarks share."""

import ctypes
import os
import platform
import threading
import time
from pathlib import Path

import keras
import numpy as np
import psutil

from keras_gibbs_ops.backends import backend


def describe_machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((line.split(": ")[1] for line in lines if "model name" in line), platform.machine())
    device = backend.accelerator() or f"{os.cpu_count()} cores of {name}, no GPU"
    framework = __import__(keras.backend.backend())
    return f"{device}; Keras {keras.__version__} on {framework.__name__} {framework.__version__}"


def measure(work):
    """Seconds, and the most that resident memory rose, in MB, sampled every 5 ms."""
    if platform.libc_ver()[0] == "glibc":  # or memory that was freed earlier is reused unseen
        ctypes.CDLL(None).malloc_trim(0)
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def sample():
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    thread = threading.Thread(target=sample)
    thread.start()
    elapsed = seconds(work)
    done.set()
    thread.join()
    return elapsed, (max(sizes) - sizes[0]) / 1e6


def seconds(work) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def race(rivals, rounds):
    """Each rival's seconds in each round, after a first call that compiles. They take turns."""
    for work in rivals.values():
        work()
    times = np.array([[seconds(work) for work in rivals.values()] for _ in range(rounds)])
    return dict(zip(rivals, times.T, strict=True))


def spread(values: np.ndarray) -> str:
    """The median, with the least and the greatest."""
    return f"{np.median(values):.2f} ({np.min(values):.2f} to {np.max(values):.2f})"
