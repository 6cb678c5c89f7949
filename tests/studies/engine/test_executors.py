import os
import subprocess
import sys

SWEEP = """
import os, sys
import keras_gibbs as kg
from keras_gibbs.studies.engine.executors import LocalProcesses
from keras_gibbs_ops.backends import backend

backend.accelerator()  # the last of this process's own notices
del os.environ["TF_CPP_MIN_LOG_LEVEL"]  # which a user has not set
print("begin", file=sys.stderr, flush=True)
study = {"name": "a", "dataset": "diagonals", "settings": {"epochs": 1}, "measures": ["sharpness"]}
with LocalProcesses(1) as pool:
    results = kg.sweep({"study": [study]}, out=sys.argv[1], scheduler=pool, progress=False)
    pool.submit(os.write, 2, b"a worker can still speak").result()
    growth = pool.submit(os.getenv, "TF_FORCE_GPU_ALLOW_GROWTH").result()
    claim = pool.submit(os.getenv, "XLA_PYTHON_CLIENT_PREALLOCATE").result()
print(*results.runs["status"], growth, claim)
"""


def test_workers_take_gpu_memory_as_needed_print_no_notice_and_leak_no_semaphore(tmp_path):
    environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1"}  # its notice, on any processor
    command = [sys.executable, "-c", SWEEP, tmp_path]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout == "done true false\n"
    assert done.stderr.partition("begin\n")[2] == "a worker can still speak"
