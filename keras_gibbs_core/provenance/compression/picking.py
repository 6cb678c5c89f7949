"""Picking rows round by round.

`Order` places each row by its hash on a ring of 2⁶⁴ points. A round scans the ring from where the
last round stopped, and picks the first row that the model gets wrong. The distances to these first
rows estimate how rare wrong rows are, and depend on picked rows alone. That estimate sets how much
more of the ring is scanned, and the round also picks the rows with the lowest margins on that arc.
"""

from collections.abc import Iterator

import numpy as np

from keras_gibbs_core.provenance.compression import learner
from keras_gibbs_core.provenance.compression.inputs import Rows
from keras_gibbs_core.provenance.compression.learner import Model, Regression
from keras_gibbs_core.provenance.compression.order import CIRCLE
from keras_gibbs_core.provenance.compression.settings import MAX_PICKS, Setting, quota

_ROWS_AT_ONCE = 256
_LAST_REFIT = 1024  # picks, after which the scaling and the vocabularies are fixed
_FULL_STEPS = 20  # picks, before which the model's scores are too poor to shorten a step
# A row with a greater squared length is never picked, since its distances would lose their digits.
_FARTHEST = 1e4
# Margins are compared in steps, so that rounding cannot order equal ones. No step ends at 0.
_MARGIN_STEP, _MARGIN_OFFSET = 1 / 64, 0.382


class Picker:
    """One setting's run."""

    def __init__(self, rows: Rows, setting: Setting) -> None:
        self._rows = rows
        self._setting = setting
        self._rounds = 0
        self._picks = rows.order.opening
        self._is_free = np.ones(len(rows), bool)
        self._is_free[self._picks] = False
        self._earlier = np.zeros(len(self._picks))  # for each pick, the picks before its round
        self._targets = self._one_hot(self._picks)
        self._cursor = 0
        self._gap: int | None = None
        self.is_finished = False
        self._refit()

    def run_to(self, rounds: int) -> Model:
        """Go on until that many rounds are done, and return the model to stop with.

        Each round overcorrects for its own picks, so that model is an average over the rounds.
        """
        while self._rounds < rounds:
            self._rounds += 1
            picks = self._next_picks()
            if len(picks):
                self._learn(picks)
            else:
                self.is_finished = True
        # Once no row is left to pick, there is nothing to average away.
        taper = np.inf if self.is_finished and len(self._picks) < MAX_PICKS else self._setting.taper
        weights = self._regression.weights(1 - (self._earlier / len(self._picks)) ** taper)
        return Model(rounds, self._picks, self._space, weights, self._known())

    def _known(self) -> np.ndarray:
        return np.bincount(self._rows.labels[self._picks], minlength=self._rows.num_classes) > 0

    def _one_hot(self, picks: np.ndarray) -> np.ndarray:
        return (self._rows.labels[picks, None] == np.arange(self._rows.num_classes)).astype(float)

    def _scores(self, points: np.ndarray) -> np.ndarray:
        regression = self._regression
        return learner.kernel(points, regression.examples, regression.lengths) @ self._weights

    def _refit(self) -> None:
        self._space = self._rows.fit_space(self._picks, self._setting)
        self._fitted_on = len(self._picks)
        examples = self._space(self._rows.values[self._picks])
        self._regression = Regression(examples, self._targets, self._setting.ridge)
        self._weights = self._regression.weights()

    def _learn(self, picks: np.ndarray) -> None:
        examples = self._space(self._rows.values[picks])
        targets = self._one_hot(picks)
        if len(self._picks) >= _FULL_STEPS:
            targets += (1 - self._setting.step) * (self._scores(examples) - targets)
        self._earlier = np.concatenate([self._earlier, np.full(len(picks), len(self._picks))])
        self._targets = np.concatenate([self._targets, targets])
        self._picks = np.concatenate([self._picks, picks])
        self._is_free[picks] = False
        next_refit = min(2 * self._fitted_on, _LAST_REFIT)
        if self._fitted_on < _LAST_REFIT and len(self._picks) >= next_refit:
            self._refit()
        else:
            self._regression.add(examples, targets)
            self._weights = self._regression.weights()

    def _next_picks(self) -> np.ndarray:
        """The first wrong row after the cursor, and the worst on the arc that starts there."""
        if self.is_finished or len(self._picks) >= MAX_PICKS:
            return np.zeros(0, int)
        order = self._rows.order
        wanted = quota(len(self._picks))
        start = np.uint64(self._cursor)
        end = None  # the arc's distance from the cursor
        found, found_margins = [], []
        for turns in self._turns():
            if end is not None:
                turns = turns[order.points[turns] - start <= np.uint64(end)]
                if not len(turns):
                    break
            turns, row_margins = self._wrong(turns)
            distances = order.points[turns] - start
            if end is None and len(turns):
                first = int(distances[0])
                self._gap = first if self._gap is None else (3 * self._gap + first) // 4
                end = min(first + self._gap * wanted * self._setting.choice, CIRCLE - 1)
            if end is not None:
                found.append(turns[distances <= np.uint64(end)])
                found_margins.append(row_margins[distances <= np.uint64(end)])
        if end is None:
            return np.zeros(0, int)
        self._cursor = (self._cursor + end + 1) % CIRCLE
        return self._worst(np.concatenate(found), np.concatenate(found_margins), wanted)

    def _turns(self) -> Iterator[np.ndarray]:
        """Indices into the order, in chunks, from the cursor to the end and then from the start."""
        count = len(self._rows)
        first = int(np.searchsorted(self._rows.order.points, np.uint64(self._cursor)))
        for start in range(first, first + count, _ROWS_AT_ONCE):
            yield np.arange(start, min(start + _ROWS_AT_ONCE, first + count)) % count

    def _wrong(self, turns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of `turns` that can be picked, and their margins."""
        examples = self._rows.order.rows[turns]
        points = self._space(self._rows.values[examples])
        margins = learner.margins(self._scores(points), self._rows.labels[examples], self._known())
        is_near = learner.squared_lengths(points) < _FARTHEST
        is_candidate = (
            self._is_free[examples] & is_near & (margins <= learner.least_margins(points))
        )
        return turns[is_candidate], margins[is_candidate]

    def _worst(self, turns: np.ndarray, margins: np.ndarray, wanted: int) -> np.ndarray:
        """The first input and the `wanted` worst, with different inputs before copies of one."""
        order = self._rows.order
        examples = order.rows[turns]
        labels = self._rows.labels[examples]
        is_new_input = np.diff(order.places[turns], prepend=-1) != 0
        is_new_row = is_new_input | (np.diff(labels, prepend=-1) != 0)
        index = np.arange(len(turns))
        copies = index - np.maximum.accumulate(np.where(is_new_row, index, 0))
        levels = np.floor(np.maximum(margins, -8) / _MARGIN_STEP + _MARGIN_OFFSET).astype(int)
        inputs = np.cumsum(is_new_input)
        is_first = (inputs == 1) & (copies == 0)
        # Rows that differ only in their label can share a rank, so that no class is preferred.
        keys = np.stack([copies, levels, inputs], axis=1)[~is_first]
        ranks = np.unique(keys, axis=0, return_inverse=True)[1].reshape(-1)
        is_picked = is_first.copy()
        is_picked[~is_first] = ranks < wanted
        return examples[is_picked]
