"""What the benchmarks share."""

import os
import platform
from pathlib import Path

import keras
import numpy as np

from keras_gibbs_ops.backends import backend


def describe_machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((line.split(": ")[1] for line in lines if "model name" in line), platform.machine())
    device = backend.accelerator() or f"{os.cpu_count()} cores of {name}, no GPU"
    framework = __import__(keras.backend.backend())
    return f"{device}; Keras {keras.__version__} on {framework.__name__} {framework.__version__}"


def spread(values: np.ndarray) -> str:
    """The median, with the least and the greatest."""
    return f"{np.median(values):.2f} ({np.min(values):.2f} to {np.max(values):.2f})"
