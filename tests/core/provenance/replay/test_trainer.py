import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import replay_cases
from replay_cases import rows, task_of, weights_of

SCRIPT = Path(replay_cases.__file__)
STORED = json.loads((SCRIPT.parents[1] / "saved_models/replay_v3/every_setting.json").read_text())


def test_every_setting_gives_the_weights_that_were_released():
    assert replay_cases.hashes() == STORED["weights"]


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="It names x86 kernels."
)
@pytest.mark.parametrize(
    ("kernel", "threads", "arguments"), [("Prescott", "1", ["--flush"]), ("Sandybridge", "2", [])]
)
def test_weights_are_equal_with_other_kernels_and_no_vector_paths(kernel, threads, arguments):
    vector_paths = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", ()))
    settings = {
        "OPENBLAS_CORETYPE": kernel,
        "OPENBLAS_NUM_THREADS": threads,
        "NPY_DISABLE_CPU_FEATURES": vector_paths,
    }
    command = [sys.executable, SCRIPT, *arguments]
    printed = subprocess.check_output(command, env=os.environ | settings, text=True)
    assert printed.strip() == str(STORED["weights"])


def test_no_order_of_rows_columns_or_classes_changes_a_weight():
    x, y = rows()
    x[:, 3:] = 0  # columns that the training part cannot tell apart
    order, columns, names = np.random.default_rng(0).permutation(300), [4, 2, 0, 3, 1], [2, 0, 1]
    kernel, bias, last, last_bias = weights_of(task_of(x, y), dropout=0.3)
    found = weights_of(task_of(x[order][:, columns], np.array(names)[y[order]]), dropout=0.3)
    expected = [kernel[columns], bias, last, last_bias]
    for one, other in zip([*found[:2], found[2][:, names], found[3][names]], expected, strict=True):
        np.testing.assert_array_equal(one, other)


def test_a_class_that_the_training_part_lacks_changes_no_weight_and_is_never_answered():
    x, y = rows()
    plain = weights_of(task_of(x, y), hidden=())
    kernel, bias = weights_of(task_of(x, np.where(y == 2, 3, y)), hidden=())
    np.testing.assert_array_equal(kernel[:, [0, 1, 3]], plain[0])
    logits = 100 * np.random.default_rng(0).normal(size=(1000, 5)) @ kernel + bias
    assert set(logits.argmax(axis=1)) == {0, 1, 3}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"hidden": (10_000, 10_000)}, "weights"),
        ({"hidden": (2000, 2000), "epochs": 10_000, "batch_size": 1}, "about an hour"),
        ({"hidden": (1, 100_000, 1), "epochs": 10_000}, "about an hour"),
        (
            {"optimizer": "sgd", "learning_rate": 10.0, "activation": "linear", "epochs": 9},
            "diverged",
        ),
        ({"features": ("dct",)}, "needs images"),
    ],
)
def test_what_cannot_be_trained_is_refused(fields, cause):
    with pytest.raises(ValueError, match=cause):
        weights_of(task_of(*rows()), **fields)
