"""A monitor in words. It never says that a promise holds."""

from collections.abc import Mapping, Sequence

from keras_gibbs_core.certificates import wording
from keras_gibbs_core.claims.plan import CLASS_ERROR
from keras_gibbs_core.claims.statements import Statement
from keras_gibbs_core.monitoring.evidence import Evidence
from keras_gibbs_core.monitoring.state import Entry, State
from keras_gibbs_core.monitoring.watches import ANSWER, NO_ANSWER, Watch
from keras_gibbs_core.samples.premises.refusal import PREMISES

HEADLINES = {
    "broken": "Broken: on the new rows, a statement of the certificate is false.",
    "shifted": "Shifted: the model's outputs on the new rows differ from those on its reference "
    "rows. That does not show that the promise is broken. To find out, label rows drawn at random, "
    "for this monitor or for an audit.",
    "no sign": "No sign so far. That is no guarantee: a promise can be false before the evidence "
    "shows it, and only labels can show it.",
}
_MOST_LISTED = 12

Watched = Sequence[tuple[Watch, Evidence]]


def subject(rate: str, subgroup: str | None) -> str:
    if rate == ANSWER:
        return f"answer {subgroup!r}"
    if rate == CLASS_ERROR:
        return f"error on class {subgroup!r}"
    return rate.replace("_", " ") + ("" if subgroup is None else f" in {subgroup!r}")


def batch_line(entry: Entry) -> str:
    name = f" ({entry.name})" if entry.name else ""
    kind = "with" if entry.has_labels else "without"
    text = f"Batch {entry.number}{name}: {entry.rows:,} row(s) {kind} labels"
    if entry.counted < entry.rows:
        text += f", of which {entry.counted:,} stand for new groups"
    if entry.new_class:
        text += f". {entry.new_class:,} have a class that the model does not know, and are errors"
    return f"{text}."


def sections(
    state: State, statements: Watched, shifts: Watched, unwatched: Mapping[Statement, str]
) -> dict[str, list[str]]:
    """Lists of sentences, by their titles."""
    unit = "group(s)" if state.record.rows.groups else "row(s)"
    skipped: dict[tuple[str, str, str], list[str | None]] = {}
    for each, reason in unwatched.items():
        skipped.setdefault((each.rate, each.side, reason), []).append(each.subgroup)
    not_watched = [
        f"{subject(rate, names[0] if len(names) == 1 else None)}, {side}"
        f"{f' ({len(names):,} statements)' * (len(names) > 1)}: {reason}."
        for (rate, side, reason), names in skipped.items()
    ]
    if state.baseline is None:
        not_watched.append("Shifts: the monitor has no reference rows.")
    return {
        f"The guarantees, tested on {state.labelled.counted:,} {unit} with labels": _lines(
            state, statements, "broken"
        ),
        f"The reference rows' limits, tested on {state.unlabelled.counted:,} {unit} without labels": _lines(
            state, shifts, "shifted"
        ),
        "Not watched": not_watched,
    }


def premise(state: State) -> str:
    unit = "groups" if state.record.rows.groups else "rows"
    text = (
        f"The chance of ever raising a false alarm is at most {state.delta:g} (guarantee), provided "
        f"that the {unit} are independent, that none is passed twice, that those to label are drawn "
        "at random, and that the batches are not chosen by their outcomes."
    )
    if state.record.rows.groups and state.batches:
        text += " The user has confirmed that each group came whole in one batch."
    if state.assumed:
        premises = " and ".join(PREMISES[name] for name in state.assumed)
        text += f" That {premises} was assumed without a check."
    return text


def _lines(state: State, watched: Watched, word: str) -> list[str]:
    """Alarms come first, and then those nearest to one."""
    ranked = sorted(watched, key=lambda pair: (pair[1].alarm is None, -pair[1].log))
    alarms = sum(evidence.alarm is not None for _, evidence in watched)
    waiting = sum(not evidence.rows for _, evidence in watched)
    if waiting == len(watched):
        return ["No rows yet."] * bool(watched)
    listed = ranked[: max(_MOST_LISTED, alarms)]
    lines = [_line(state, watch, evidence, word) for watch, evidence in listed]
    if rest := ranked[len(listed) :]:
        empty = sum(not evidence.rows for _, evidence in rest)
        lines.append(f"{len(rest):,} more have raised no alarm, and {empty:,} of them lack rows.")
    return lines


def _line(state: State, watch: Watch, evidence: Evidence, word: str) -> str:
    is_number = watch.risk.unit == "number"
    bound = (wording.number if is_number else wording.percent)(watch.bound, watch.side)
    name = "abstentions" if watch.rate == NO_ANSWER else subject(watch.rate, watch.subgroup)
    start = f"{name}, {watch.side} {bound}"
    if not evidence.recent_trials:
        return f"{start}: no rows yet."
    mean = watch.shown(evidence.recent_mean)
    recent = f"Recently {mean:,.4g}" if is_number else f"Recently {mean:.2%}"
    found = "no sign"
    if alarm := evidence.alarm:
        found = f"{word} at {_batch(state, alarm.batch)}, since about {_batch(state, alarm.since)}"
    return f"{start}: {found}. {recent}, on {evidence.recent_trials:,} rows (indicator)."


def _batch(state: State, number: int) -> str:
    name = next((entry.name for entry in state.history if entry.number == number), None)
    return f"batch {number}" + (f" ({name})" if name else "")
