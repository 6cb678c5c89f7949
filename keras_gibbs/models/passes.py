"""One pass of a model's own train or test step over arrays, in a few compiled calls."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from keras_gibbs.models.arrays import Arrays
from keras_gibbs.networks.inputs import Examples
from keras_gibbs_ops.backends import backend

# Between pieces of about this length the progress bar moves and Ctrl-C takes effect.
PIECE_SECONDS = 0.5
# A GPU waits for the host at every step of a loop whose length is not compiled in. Its pieces
# therefore have one length, of at most this many steps.
ACCELERATOR_STEPS = 256
# On a CPU, XLA takes about two seconds to compile a loop, and wins that back over this many small
# steps. A step counts as 1 + rows × parameters / STEP_PRODUCTS small ones.
WORTH_COMPILING_STEPS, STEP_PRODUCTS = 5000, 10**7
# Larger arrays stay on the host, and each piece sends its own rows.
RESIDENT_BYTES = 4 << 30
STREAMED_BYTES = 64 << 20


class Pass:
    """Feeds arrays to a `backend.step_loop`, from one copy on the device if they fit there.

    Args:
        loop: the step loop.
        arrays: the data.
        batch_size: the rows of a step.
        parameters: the model's size.
        epochs: how many passes are planned.
        steps_before: how many steps the model has taken already. With `epochs` it decides whether
            to compile. A resumed run thus decides, and rounds, as an uninterrupted one.
        has_convolutions: on a CPU such a model's loop is never worth compiling.
    """

    def __init__(
        self,
        loop: Callable[..., None],
        arrays: Arrays,
        batch_size: int,
        *,
        parameters: int,
        epochs: int,
        steps_before: int = 0,
        has_convolutions: bool = False,
    ) -> None:
        self._loop, self._arrays, self._host = loop, arrays, arrays.for_keras()
        self.rows = len(arrays.x)
        self._batch_size = min(batch_size, self.rows)
        self.steps = -(-self.rows // self._batch_size)
        step_size = 1 + self._batch_size * parameters / STEP_PRODUCTS
        self._is_long = (steps_before + epochs * self.steps) * step_size > WORTH_COMPILING_STEPS
        # Inside a loop, XLA runs a CPU's convolutions far more slowly (benchmarks/convolutions.py).
        self._is_long &= not has_convolutions
        self._on_accelerator = backend.accelerator() is not None
        self._piece = 1
        self._bytes = sum(part.nbytes for part in self._host)
        self._device: tuple[Any, ...] | None = None
        if self._bytes <= RESIDENT_BYTES:
            with contextlib.suppress(MemoryError):  # the rows are then streamed from the host
                self._device = tuple(map(backend.to_device, self._host))

    def examples(self) -> Examples:
        """The same data for the logger, sharing the copy on the device."""
        x, labels = self._arrays.x, self._arrays.labels
        return Examples(x, labels, self._device and (self._device[0], backend.to_device(labels)))

    def pieces(
        self, order: np.ndarray, *, stepwise: bool
    ) -> Iterator[tuple[int, int, Callable[[], None]]]:
        """Yield each piece's first and last step and a function that runs it.

        Every row of `order` is in exactly one step. The last, short batch is a piece of its own.
        """
        order = order.astype(np.int32)
        whole = self.rows // self._batch_size
        cut = whole * self._batch_size
        batches = order[:cut].reshape(whole, self._batch_size)
        always_compile = not backend.prefers_plain_graphs()
        yield from self._cut(batches, 0, stepwise, xla=always_compile or self._is_long)
        if cut < self.rows:
            yield from self._cut(order[None, cut:], whole, stepwise, xla=always_compile)

    def _cut(
        self, batches: np.ndarray, offset: int, stepwise: bool, *, xla: bool
    ) -> Iterator[tuple[int, int, Callable[[], None]]]:
        on_device = None if self._device is None else backend.to_device(batches)
        start = 0
        while start < len(batches):
            steps = 1 if stepwise else self._piece_length(len(batches), len(batches) - start)
            if on_device is None:
                run = functools.partial(self._stream, batches[start : start + steps], xla)
            else:
                run = functools.partial(self._run, on_device, start, steps, xla)
            yield offset + start, offset + start + steps - 1, run
            start += steps

    def _piece_length(self, total: int, left: int) -> int:
        if self._device is None:
            return min(left, max(1, STREAMED_BYTES * self.steps // self._bytes))
        if self._on_accelerator:
            even = total // math.ceil(total / ACCELERATOR_STEPS)
            return even if even <= left else 1
        return min(left, self._piece)

    def _run(self, batches: Any, start: int, steps: int, xla: bool) -> None:
        length = steps if self._on_accelerator else np.asarray(steps, np.int32)
        began = time.perf_counter()
        self._loop(self._device, batches, np.asarray(start, np.int32), length, xla)
        affordable = PIECE_SECONDS * steps / (time.perf_counter() - began + 1e-9)
        if steps == self._piece:
            self._piece = max(1, min(int(affordable), 16 * self._piece))

    def _stream(self, batches: np.ndarray, xla: bool) -> None:
        data = tuple(backend.to_device(part[batches.reshape(-1)]) for part in self._host)
        rows = np.arange(batches.size, dtype=np.int32).reshape(batches.shape)
        self._loop(data, rows, np.asarray(0, np.int32), len(batches), xla)
