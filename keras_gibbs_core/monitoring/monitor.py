"""The monitor that users hold."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import pandas as pd

from keras_gibbs_core import files
from keras_gibbs_core.bounds import checks
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.claims import baseline as baselines
from keras_gibbs_core.claims.risks.losses import Loss
from keras_gibbs_core.errors import PremiseError
from keras_gibbs_core.monitoring import batches, memory, watches, wording
from keras_gibbs_core.monitoring import state as states
from keras_gibbs_core.monitoring.batches import Batch
from keras_gibbs_core.monitoring.evidence import Evidence
from keras_gibbs_core.monitoring.state import Entry, State, Step, Stream
from keras_gibbs_core.printing import bullets, for_stdout, printable
from keras_gibbs_core.provenance.audit.provenance import OfPool
from keras_gibbs_core.samples import hashing, premises

Status = Literal["no sign", "shifted", "broken"]

# The history keeps the latest batches that make about this many rows.
_HISTORY_ROWS = 20_000
_LEAST_HISTORY = 20
_MOST_MARKS = 40_000
_LARGEST_LOG = 700
_COLUMNS = (
    *("batch", "name", "has_labels", "rate", "subgroup", "side", "bound", "trials"),
    *("observed", "evidence", "alarm_at", "status"),
)


class Monitor:
    """Watches new rows for evidence that a certificate's promise is broken, or that they shifted.

    A batch with labels tests the statements. One without labels tests whether the model's outputs
    are distributed as on the counted rows. However often you look, the chance of ever raising a
    false alarm is at most `delta`. A monitor never shows that the promise holds.

    Args:
        certificate: a `Certificate` whose claim is about new rows.
        delta: the chance of a false alarm, over the monitor's whole life.

    Raises:
        ValueError: if `certificate` is none or is about one pool, or `delta` is not between 0 and 1.

    Examples:
        >>> import numpy as np, keras_gibbs_core as core
        >>> rng = np.random.default_rng(0)
        >>> def week(error):
        ...     labels = rng.integers(2, size=1000)
        ...     return labels ^ (rng.random(1000) < error), labels
        >>> answers, labels = week(0.05)
        >>> monitor = core.Monitor(core.certify_predictions(labels, answers))
        >>> monitor.update(*week(0.05)), monitor.update(*week(0.15))
        ('no sign', 'broken')
    """

    def __init__(self, certificate: Certificate, *, delta: float = 0.05) -> None:
        if not isinstance(certificate, Certificate):
            raise ValueError(
                f"Expected a Certificate, as from `load_certificate`. Received: "
                f"{type(certificate).__name__}."
            )
        record, delta = certificate.record, checks.fraction(delta, "delta")
        if isinstance(record.provenance, OfPool):
            raise ValueError(
                f"This certificate is about one pool of {record.provenance.pool.rows:,} rows. It "
                "promises nothing about new rows, so there is nothing to monitor. Audit each new "
                "pool, or certify a random sample with `certify_predictions`."
            )
        self._certificate = certificate
        self._saved: dict[Path, str] = {}
        self._statements, self._unwatched = watches.of_statements(record, delta)
        self._shifts: list[watches.Watch] = []
        labelled = Stream([Evidence()] * len(self._statements))
        self._state = State(record, delta, None, labelled, Stream([]), record.assumed)
        if record.baseline is not None:
            self._set_baseline(record.baseline)

    @property
    def status(self) -> Status:
        """One of "no sign", "shifted" and "broken". An alarm stays."""
        if any(each.alarm for each in self._state.labelled.evidence):
            return "broken"
        is_shifted = any(each.alarm for each in self._state.unlabelled.evidence)
        return "shifted" if is_shifted else "no sign"

    @property
    def history(self) -> pd.DataFrame:
        """A row for each of the latest batches, and each statement or share that it bore on.

        `observed` is the batch's own rate, an indicator. An alarm is raised when `evidence` reaches
        `alarm_at`.
        """
        rows = []
        for entry in self._state.history:
            watched = self._watched(entry.has_labels)
            for step in entry.steps:
                watch, evidence = watched[step.place]
                has_alarm = evidence.alarm is not None and evidence.alarm.batch <= entry.number
                word = "broken" if entry.has_labels else "shifted"
                rows.append(
                    (
                        *(entry.number, entry.name, entry.has_labels),
                        *(watch.rate, watch.subgroup, watch.side, watch.bound, step.trials),
                        math.nan if step.mean is None else watch.shown(step.mean),
                        math.exp(min(step.log_evidence, _LARGEST_LOG)),
                        1 / watch.delta,
                        word if has_alarm else "no sign",
                    )
                )
        return pd.DataFrame(rows, columns=_COLUMNS)

    def update(
        self,
        x: Any,
        y: Any = None,
        *,
        groups: Any = None,
        by: Any = None,
        losses: Sequence[Loss] = (),
        name: str | None = None,
        assume: Sequence[str] = (),
    ) -> Status:
        """Add a batch of new rows. Rows may come once without labels, and once with them.

        Args:
            x: rows as the model takes them, the outputs of an export's `serving_default`, or
                predictions if the certificate holds no model.
            y: their labels. Rows whose label is None or NaN serve to check that the others were
                labelled at random.
            groups: each row's group, if the certificate is about groups. A group counts once,
                so pass it whole.
            by: each row's subgroups, to test the statements about them.
            losses: the rows' losses of your own, to test the statements about them.
            name: what to call the batch, such as its week. Give each batch its own.
            assume: premises that you know to hold whatever the rows show. The monitor says so.

        Returns:
            The new `status`.

        Raises:
            PremiseError: if the batch was added before, or could raise a false alarm for another
                reason. The monitor then stays as it was.
            ValueError: if the batch does not fit the certificate.
        """
        self.add(Batch.of(self._certificate, x, y, groups, by, losses), name, assume)
        return self.status

    def set_reference(self, x: Any, *, groups: Any = None, assume: Sequence[str] = ()) -> None:
        """Give the rows with which batches without labels are compared, if the certificate has none.

        Args:
            x: at least 100 rows that never influenced the model, as `update` takes them.
            groups: each row's group, if the certificate is about groups.
            assume: as for `update`.

        Raises:
            PremiseError: if the model is known to have met the rows, or they are dependent.
            ValueError: if the monitor has a reference already, or the rows are too few.
        """
        self.add_reference(Batch.of(self._certificate, x, None, groups, None, ()), assume)

    def add(self, batch: Batch, name: str | None, assume: Sequence[str]) -> None:
        """As `update`, for a batch that a command has read."""
        state = self._state
        if not batch.has_labels and state.baseline is None:
            raise ValueError(
                "The batch has no labels, and the certificate holds nothing to compare it with. Pass "
                "rows that never influenced the model to `set_reference` (--reference) first."
            )
        name = None if name is None else str(name)
        stream = state.labelled if batch.has_labels else state.unlabelled
        number, assumed = state.batches + 1, self._assumed(assume, state.record)
        counted = batches.count(self._certificate, batch, assumed, number)
        known_as = name if batch.written is None else f"{name} {batch.written}"
        marks = _marks(counted, batch.has_labels, known_as)
        _refuse_repeat(stream, marks)
        rows, groups = counted.rows, stream.groups
        if counted.group_ids is not None:
            is_new, groups = memory.new_groups(groups, counted.group_ids)
            rows = rows[is_new]
        evidence, steps = self._weighed(counted, rows, batch.has_labels, number)
        # Nothing has changed so far, so a refusal leaves no trace.
        stream.evidence, stream.groups = evidence, groups
        stream.counted += len(rows)
        stream.marks |= dict.fromkeys(sorted(marks), number)
        while len(stream.marks) > _MOST_MARKS:
            del stream.marks[next(iter(stream.marks))]
        state.batches, state.assumed = number, self._assumed(assume, state)
        size = len(counted.outcomes)
        state.history.append(Entry(number, name, batch.has_labels, size, len(rows), steps))
        watched = 1 + len(self._statements) + len(self._shifts)
        del state.history[: -max(_LEAST_HISTORY, _HISTORY_ROWS // watched)]

    def add_reference(self, batch: Batch, assume: Sequence[str]) -> None:
        """As `set_reference`, for a batch that a command has read."""
        state = self._state
        if state.baseline is not None:
            raise ValueError("The monitor has a reference already. Start a new one for another.")
        counted = batches.count(self._certificate, batch, self._assumed(assume, state.record), 0)
        baseline = baselines.baseline_of(counted.outcomes.take(counted.rows))
        if baseline is None:
            raise ValueError(
                f"A reference needs {baselines.LEAST_ROWS} independent rows. Received: "
                f"{len(counted.rows):,}."
            )
        self._set_baseline(baseline)
        state.unlabelled.marks = dict.fromkeys(sorted(_marks(counted, False, None)), 0)
        state.assumed = self._assumed(assume, state)

    def save(self, path: files.PathLike) -> None:
        """Write the monitor to a folder, in one step. It holds no rows, and no model.

        Args:
            path: a new or empty folder, or the one that this monitor came from.

        Raises:
            FileExistsError: if it holds anything else, as after another writer has saved there.
        """
        folder = Path(path).resolve()
        self._saved[folder] = states.write(folder, self._state, self._saved.get(folder))

    @classmethod
    def load(cls, path: files.PathLike, certificate: Certificate | None = None) -> "Monitor":
        """Read a saved monitor.

        Args:
            path: the folder from `save` or the command.
            certificate: the monitor's own, if `update` is to run its model.

        Returns:
            The `Monitor`.

        Raises:
            ValueError: if the file is damaged, or is about another certificate.
        """
        state, digest = states.read(Path(path))
        certificate = certificate or Certificate(state.record, {}, None, Framework())
        if not is_same(certificate.record, state.record):
            raise ValueError(f"{path} monitors another certificate. Start a new monitor for this.")
        monitor = cls(certificate, delta=state.delta)
        if state.baseline is not None:
            monitor._set_baseline(state.baseline)
        sizes = {True: len(monitor._statements), False: len(monitor._shifts)}
        fits = sizes == {True: len(state.labelled.evidence), False: len(state.unlabelled.evidence)}
        if not (
            fits and all(s.place < sizes[e.has_labels] for e in state.history for s in e.steps)
        ):
            raise ValueError(f"{path} is malformed: its evidence does not fit its certificate.")
        monitor._state, monitor._saved = state, {Path(path).resolve(): digest}
        return monitor

    @property
    def state(self) -> State:
        """What `save` writes."""
        return self._state

    def sections(self) -> dict[str, list[str]]:
        """Return the lists of sentences that printing shows, by their titles."""
        watched = self._watched(has_labels=True), self._watched(has_labels=False)
        return wording.sections(self._state, *watched, self._unwatched)

    def __repr__(self) -> str:
        lines = [wording.HEADLINES[self.status]]
        lines += [printable(wording.batch_line(entry)) for entry in self._state.history[-1:]]
        for title, items in self.sections().items():
            lines += bullets(f"{title}:", items)
        return for_stdout("\n".join([*lines, wording.premise(self._state)]))

    @staticmethod
    def _assumed(assume: Sequence[str], earlier: State | Record) -> tuple[str, ...]:
        return premises.assumed([*premises.assumed(assume), *earlier.assumed])

    def _set_baseline(self, baseline: baselines.Baseline) -> None:
        state = self._state
        self._shifts = watches.of_baseline(state.record, baseline, state.delta)
        state.baseline, state.unlabelled = baseline, Stream([Evidence()] * len(self._shifts))

    def _watched(self, has_labels: bool) -> list[tuple[watches.Watch, Evidence]]:
        if has_labels:
            return list(zip(self._statements, self._state.labelled.evidence, strict=True))
        return list(zip(self._shifts, self._state.unlabelled.evidence, strict=True))

    def _weighed(
        self, counted: batches.Counted, rows: np.ndarray, has_labels: bool, number: int
    ) -> tuple[list[Evidence], tuple[Step, ...]]:
        """The evidence of each watch with these rows of a batch, and what they did to it."""
        watched, baseline = self._watched(has_labels), self._state.baseline
        evidence, steps = [each for _, each in watched], []
        if not len(rows):
            return evidence, ()
        outcomes = counted.outcomes.take(rows)
        if has_labels:
            found = watches.statement_values(self._state.record, self._statements, outcomes)
        else:
            assert baseline is not None
            ends = counted.score_ends(baseline.tails.score, rows) if baseline.tails else None
            found = watches.baseline_values(baseline, outcomes, ends)
        for place, values in found:
            watch = watched[place][0]
            evidence[place] = evidence[place].after(values, watch.limit(), watch.delta, number)
            shown = values.shown or values
            mean = shown.total / shown.trials if shown.trials else None
            steps.append(Step(place, shown.trials, mean, evidence[place].log))
        return evidence, tuple(steps)


def is_same(first: Record, second: Record) -> bool:
    """Whether two records state the same about the same model, however their rows were read."""
    return msgspec.structs.replace(first, rows=second.rows) == second


def _marks(counted: batches.Counted, has_labels: bool, name: str | None) -> set[str]:
    """A batch with labels is also known once they are corrected, or more of them have come."""
    if not has_labels:
        return memory.marks(counted.hashes, name) | memory.stretch_marks(counted.hashes)
    labelled = hashing.mix(counted.hashes + counted.outcomes.labels.astype(np.uint64))
    marks = memory.marks(labelled, name) | memory.marks(counted.hashes, None)
    marks |= memory.stretch_marks(labelled)
    if counted.whole_hashes is not None:
        marks |= memory.marks(counted.whole_hashes, None)
    return marks


def _refuse_repeat(stream: Stream, marks: set[str]) -> None:
    if earlier := [stream.marks[mark] for mark in marks if mark in stream.marks]:
        what = f"batch {min(earlier)}" if min(earlier) else "the reference"
        raise PremiseError(
            f"This batch repeats {what}, or a part of it. Rows that count twice raise false "
            "alarms, so pass only new rows, or the newly labelled rows alone."
        )
