"""What the benchmarks share."""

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
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def sample():
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    thread = threading.Thread(target=sample)
    thread.start()
    began = time.perf_counter()
    work()
    seconds = time.perf_counter() - began
    done.set()
    thread.join()
    return seconds, (max(sizes) - sizes[0]) / 1e6


def spread(values: np.ndarray) -> str:
    """The median, with the least and the greatest."""
    return f"{np.median(values):.2f} ({np.min(values):.2f} to {np.max(values):.2f})"
