import os

from keras_gibbs.studies.engine.executors import LocalProcesses


def test_workers_take_gpu_memory_only_as_they_need_it():
    with LocalProcesses(1) as pool:
        growth = pool.submit(os.getenv, "TF_FORCE_GPU_ALLOW_GROWTH").result()
        claim = pool.submit(os.getenv, "XLA_PYTHON_CLIENT_PREALLOCATE").result()
    assert (growth, claim) == ("true", "false")
