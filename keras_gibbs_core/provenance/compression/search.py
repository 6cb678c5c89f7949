"""Looking for the setting and stopping round with the lowest k.

The whole list is paid for, so any search is allowed. This one tries every setting on a sample of the
rows, and the best few on all of them.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from keras_gibbs_core.provenance.compression import counting, settings
from keras_gibbs_core.provenance.compression.inputs import Rows
from keras_gibbs_core.provenance.compression.learner import Model
from keras_gibbs_core.provenance.compression.picking import Picker

_TRIAL_ROWS = 6000
_ESTIMATE_ROWS = 12_000
# A pass over the rows costs about rows · (columns + _OVERHEAD) for each pick.
_OVERHEAD, _CHEAP, _DEAR = 200, 1.5e7, 1e8
_GROWTH = 1.25  # of the picks, between two counts
_PATIENCE, _LEAST_PICKS = 1.4, 400


@dataclasses.dataclass(frozen=True, eq=False)
class Stop:
    """A model, and how many unpicked rows it gets wrong (an estimate, during the search)."""

    model: Model
    errors: int

    @property
    def size(self) -> int:
        """k, the picks and the errors."""
        return len(self.model.picks) + self.errors


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """A setting's name, and its stopping rounds as far as they were tried."""

    setting: str
    stops: list[Stop]

    @property
    def best(self) -> Stop:
        return min(self.stops, key=lambda stop: stop.size)


@dataclasses.dataclass(frozen=True)
class Progress:
    """The share of the search that is `done`, and a run's lowest k so far: `size` of `rows`."""

    done: float
    size: int
    rows: int


def search(rows: Rows, report: Callable[[Progress], None] = lambda progress: None) -> Run:
    """Return the best run that was found, with every stop's errors counted on all rows."""
    names = list(settings.settings_for(rows.kind))
    cost = len(rows) * (rows.values.shape[1] + _OVERHEAD)
    trial_size = max(_TRIAL_ROWS, len(rows) // 40)
    finalists = 0 if len(rows) <= trial_size else 4 if cost < _CHEAP else 2 if cost < _DEAR else 1
    total = len(names) + finalists
    numbers = itertools.count()

    def ranked(rows: Rows, names: Sequence[str], counted: int) -> list[Run]:
        runs: list[Run] = []
        for name in names:
            done = next(numbers)
            ceiling = min((run.best.size for run in runs), default=len(rows))
            stops = []
            for stop in _stops(rows, name, rows.shuffled[:counted], ceiling):
                stops.append(stop)
                if stop is Run(name, stops).best:
                    report(Progress(done / total, stop.size, len(rows)))
            runs.append(Run(name, stops))
        return sorted(runs, key=lambda run: run.best.size)

    if finalists:
        trials = ranked(rows.sample(trial_size), names, trial_size)
        names = [run.setting for run in trials[:finalists]]
    counted = len(rows) if cost < _CHEAP else max(_ESTIMATE_ROWS, len(rows) // 20)
    best = ranked(rows, names, counted)[0]
    if counted < len(rows):
        models = [stop.model for stop in best.stops]
        best = Run(best.setting, _counted(rows, models, rows.shuffled))
    report(Progress(1.0, best.best.size, len(rows)))
    return best


def _stops(rows: Rows, name: str, examples: np.ndarray, ceiling: int) -> Iterator[Stop]:
    """Run a setting until more picks are unlikely to help, or alone would exceed the best k."""
    picker = Picker(rows, settings.settings_for(rows.kind)[name])
    rounds = settings.stopping_rounds(len(rows))
    waiting: list[Model] = []
    best = None
    counted_at = 0
    for stopping_round in rounds:
        waiting.append(picker.run_to(stopping_round))
        picks = len(waiting[-1].picks)
        is_last = picker.is_finished or picks >= ceiling or stopping_round == rounds[-1]
        if picks < _GROWTH * counted_at and not is_last:
            continue
        for stop in _counted(rows, waiting, examples):
            if best is None or stop.size < best.size:
                best = stop
                ceiling = min(ceiling, stop.size)
            yield stop
        waiting = []
        counted_at = picks
        assert best is not None
        if is_last or picks > max(_LEAST_PICKS, _PATIENCE * len(best.model.picks)):
            return


def _counted(rows: Rows, models: Sequence[Model], examples: np.ndarray) -> list[Stop]:
    """Count the models' errors on `examples`, scaled up to all rows."""
    stops = []
    for _, sharing in itertools.groupby(models, key=lambda model: model.space):
        batch = list(sharing)
        for model, wrong in zip(batch, counting.wrong_rows(rows, batch, examples), strict=True):
            errors = counting.unpicked(wrong, model) * len(rows) // len(examples)
            stops.append(Stop(model, min(errors, len(rows) - len(model.picks))))
    return stops
