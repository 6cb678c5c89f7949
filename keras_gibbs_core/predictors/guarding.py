"""The rows in each form in which a model, or one that it asks, may remember them."""

import contextlib
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from keras_gibbs_core.predictors.predictor import Predictor

# An inner model's place, and whether these are the rows that were passed or those that it got.
Form = tuple[int, Literal["passed", "received"]]


@contextlib.contextmanager
def guarding(predictor: Predictor, x: Any, rows: int) -> Iterator[dict[Form, np.ndarray]]:
    """The hashes of `x` in each form. They are complete once the model has answered in the block."""
    hashes: dict[Form, np.ndarray] = {}
    if predictor.history().rows and not predictor.inner:
        hashes[0, "passed"] = predictor.guard_hashes(x, rows)
    remembering = {at: each for at, each in enumerate(predictor.inner) if each.history().rows}
    with contextlib.ExitStack() as stack:
        heard = {at: stack.enter_context(each.listening()) for at, each in remembering.items()}
        yield hashes
    for at, each in remembering.items():
        with contextlib.suppress(ValueError, TypeError):  # it takes the rows only in another form
            hashes[at, "passed"] = each.guard_hashes(x, rows)
        # Any other number of rows may include some that the function keeps, to compare with.
        if sum(map(len, heard[at])) == rows:
            hashes[at, "received"] = np.concatenate(heard[at])
