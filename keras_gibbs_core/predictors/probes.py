"""A guarantee is about one fixed function of one row. These probes ask a model whether it is that."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.errors import VerificationError
from keras_gibbs_core.predictors.outputs import Outputs, answers_of
from keras_gibbs_core.predictors.scores import doubt
from keras_gibbs_core.samples import categories, containers, fields, hashing

_ROWS = 200
_LONE_ROWS = 48
_MORE_LONE_ROWS = 400
_ROWS_READ = 2000
_MOST_COLUMNS = 200
_SELDOM = 0.2
_ROWS_EACH = 8
_LEADS = 8
_ROOM = 10  # times the outputs' own tolerance

Call = Callable[[Any], Outputs]


@dataclasses.dataclass(frozen=True)
class Probe:
    """Some rows and what the model said of them. It is kept in memory, and never saved.

    Attributes:
        has_many_shapes: whether other certified rows had another shape, as padded batches do.
    """

    x: Any
    outputs: Outputs
    has_many_shapes: bool = False

    def check_unchanged(self, call: Call) -> None:
        rows = len(self.outputs)
        if not agree(call(containers.take(self.x, np.arange(rows), rows)), self.outputs):
            raise VerificationError(
                "The model's outputs have changed since it was certified. Certify it again."
            )


def probe(call: Call, x: Any, outputs: Outputs, in_ones: Call | None = None) -> Probe:
    """Raise unless some rows get the same outputs again, alone and in batches unlike the whole.

    `in_ones` is a quicker way than a call a row to run the model in batches of one.
    """
    rows = len(outputs)
    size = min(_ROWS, max(2, rows // 3), rows)
    order = np.argsort(_leaning(outputs), kind="stable")
    spread = _spread(outputs, order, size)
    for chosen in (order[:size], order[-size:], *_led_by_others(outputs, spread), spread):
        again = call(containers.take(x, chosen, rows))
        if len(again) != len(chosen):
            raise ValueError(
                f"The model gives {len(again):,} outputs for {len(chosen):,} rows, as a function does "
                "that ignores its argument. For answers that you have already, use "
                "`certify_predictions`."
            )
        if agree(again, outputs.take(chosen)):
            continue
        if agree(call(containers.take(x, chosen, rows)), again):
            raise ValueError(
                "The model's outputs for a row depend on the other rows of its batch, or on the "
                "row's place in it, so no guarantee carries over to new batches. Look for a step that "
                "is in training mode, or that takes a statistic over the batch."
            )
        raise ValueError(
            "The model gives other outputs each time that it is asked, so nobody could repeat the "
            "count. Look for dropout that is left on, or for a random answer. To certify one run's "
            "answers, use `certify_predictions`."
        )
    _refuse_effect_of_index(call, containers.take(x, spread, rows), again)
    _refuse_effect_of_listing(call, containers.take(x, spread, rows), again)
    lone = _spread(outputs, order, _LONE_ROWS)
    if in_ones is None:  # a network reads a frame cell by cell
        lone = np.union1d(lone, _unusual(x, rows))
    differing = _differing_alone(call, x, outputs, lone, in_ones)
    if differing == 1:  # it may be a tie, which more rows will tell
        more = np.setdiff1d(_spread(outputs, order, _MORE_LONE_ROWS), lone)
        differing += _differing_alone(call, x, outputs, more, in_ones) if len(more) else 0
    if differing > 1:
        raise ValueError(
            "The model gives a row other outputs alone than in a batch, so no guarantee carries over "
            "to new batches. Look for a step that encodes each batch anew, such as `get_dummies` or "
            "`cat.codes`, and give it a fixed list of categories."
        )
    return Probe(containers.take(x, spread, rows), again)


def _led_by_others(outputs: Outputs, spread: np.ndarray) -> list[np.ndarray]:
    """The same rows with each other answer first. NumPy may take a result's type from the first row."""
    starts = np.unique(_rough_answers(outputs)[spread], return_index=True)[1][1:]
    return [np.roll(spread, -start) for start in starts[: 1 if outputs.answers is None else _LEADS]]


def _refuse_effect_of_index(call: Call, x: Any, outputs: Outputs) -> None:
    """An index of whole numbers with no name says only where a row once stood."""

    def has_places(part: Any) -> bool:
        is_pandas = isinstance(part, pd.DataFrame | pd.Series)
        return is_pandas and part.index.name is None and part.index.dtype.kind in "iu"

    def renumbered(part: Any) -> Any:
        return part.reset_index(drop=True) if has_places(part) else part

    if not any(map(has_places, containers.inputs_of(x, len(outputs)))):
        return
    if _answers_otherwise(
        call, lambda: containers.map_inputs(renumbered, x, len(outputs)), outputs
    ):
        raise ValueError(
            "The model gives the same rows other outputs once their index is reset, as that of new "
            "rows is. Look for a new Series that is assigned to the frame, which pandas aligns by the "
            "index. If the index holds ids that the model looks up, give it a name."
        )


def _refuse_effect_of_listing(call: Call, x: Any, outputs: Outputs) -> None:
    """A reader may list a file's categories as they first appear."""
    if _answers_otherwise(call, lambda: categories.relisted(x, len(outputs)), outputs):
        raise ValueError(
            "The model gives the same rows other outputs once their categories are listed in another "
            "order, as those of another file may be. Look for a step such as `get_dummies` or "
            "`cat.codes`, and give it a fixed list of categories."
        )


def _answers_otherwise(call: Call, variant: Callable[[], Any], outputs: Outputs) -> bool:
    """Whether the same rows get other outputs as `variant` gives them, if it gives any."""
    try:
        other = variant()
        return other is not None and not agree(call(other), outputs)
    except Exception:  # a model that refuses such rows cannot answer them differently
        return False


def _differing_alone(
    call: Call, x: Any, outputs: Outputs, chosen: np.ndarray, in_ones: Call | None
) -> int:
    """A table's categories may be encoded at each call, which only a lone row shows."""
    rows = len(outputs)
    differing = 0
    for part in [chosen] if in_ones else chosen[:, None]:
        try:
            alone = (in_ones or call)(categories.own(containers.take(x, part, rows), len(part)))
        except Exception:  # a model that refuses a single row cannot answer it differently
            continue
        if len(alone) == len(part):
            places = np.arange(len(part))[:, None]
            differing += sum(not agree(alone.take(at), outputs.take(part[at])) for at in places)
    return differing


def _unusual(x: Any, rows: int) -> np.ndarray:
    """A few rows for each column of a table that seldom departs from one value, or is seldom empty."""
    if any(len(getattr(part, "shape", ())) > 2 for part in containers.inputs_of(x, rows)):
        return np.zeros(0, int)
    some = np.arange(0, rows, 1 + rows // _ROWS_READ)
    named = fields.with_names(containers.take(x, some, rows), len(some))
    blocks = (each.values for each in hashing.blocks_of(named, len(some)) if each.values.ndim == 2)
    found = []
    for column in itertools.islice((each for block in blocks for each in block.T), _MOST_COLUMNS):
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        for flags in (codes != np.bincount(codes).argmax(), pd.isna(column)):
            if 0 < flags.mean() < _SELDOM:
                found.append(some[flags])
    found.sort(key=len)
    return np.concatenate([some[:0], *(each[:_ROWS_EACH] for each in found)])[:_LONE_ROWS]


def _leaning(outputs: Outputs) -> np.ndarray:
    """A sort key whose lowest and highest rows tend to get different answers."""
    if outputs.scores is None:
        assert outputs.answers is not None
        return outputs.answers.codes
    return outputs.scores if outputs.scores.ndim == 1 else outputs.scores[:, 0]


def _spread(outputs: Outputs, order: np.ndarray, size: int) -> np.ndarray:
    """Up to `size` rows from all along `order`, and as many with a rare answer as with a common one.

    A rate such as recall rests on the few rows that get one answer.
    """
    answers = _rough_answers(outputs)[order]
    counts = np.bincount(answers)
    starts = np.cumsum([0, *counts[counts > 0]])
    places = np.interp(np.linspace(0, len(starts) - 1, size), np.arange(len(starts)), starts)
    places = np.unique(places.astype(int).clip(max=len(order) - 1))
    return order[np.argsort(answers, kind="stable")[places]]


def _rough_answers(outputs: Outputs) -> np.ndarray:
    """The model's own. Or else, since two classes may be cut anywhere, by the middle of the scores."""
    if outputs.answers is not None:
        return outputs.answers.codes
    assert outputs.scores is not None
    if outputs.width > 2:
        return outputs.scores.argmax(axis=1)
    leaning = np.nan_to_num(_leaning(outputs), posinf=0, neginf=0)
    return leaning > leaning.min() / 2 + leaning.max() / 2


def _shape(outputs: Outputs) -> tuple[Any, ...]:
    return len(outputs), None if outputs.scores is None else outputs.scores.shape


def agree(first: Outputs, second: Outputs) -> bool:
    """Whether they are the same but for rounding."""
    if second.scores is None and first.scores is not None and first.headers:
        # A pipeline's best few labels fill a table of scores only where all rows have the same ones.
        first = Outputs(answers_of(np.array(first.headers, object)[first.scores.argmax(axis=1)]))
    if first.has_one_score or second.has_one_score:
        first, second = first.as_scores(), second.as_scores()
    if _shape(first) != _shape(second):
        return False
    if first.answers and second.answers:
        differing = np.count_nonzero(first.answer_values() != second.answer_values())
        may_be_tie = first.scores is not None and not np.all(first.scores == second.scores)
        if differing > may_be_tie:
            return False
    if first.scores is None or second.scores is None:
        return True
    finite = np.nan_to_num(second.scores.astype(np.float64), posinf=0, neginf=0)
    tolerance = _ROOM * second.tolerance
    if not second.are_logits and finite.min() >= 0 and finite.max() <= 1:
        room = doubt(finite, tolerance) + 1e-7
    else:
        # Neither an outlying row nor a masked class may widen the room of the others.
        best = np.abs(finite.reshape(len(finite), -1).max(axis=1))
        size = np.maximum(np.abs(finite).T, best).T
        room = tolerance * np.maximum(size, max(1.0, np.median(best)))
    with np.errstate(invalid="ignore"):
        is_same = (first.scores == second.scores) | (np.abs(first.scores - finite) <= room)
    return bool((is_same | (np.isnan(first.scores) & np.isnan(second.scores))).all())
