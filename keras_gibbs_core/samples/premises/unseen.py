"""Rows or groups that a model is known to have met."""

import dataclasses
import shlex
from collections.abc import Sequence

import numpy as np

from keras_gibbs_core.samples import pixels
from keras_gibbs_core.samples.groups import Groups, one_row_each
from keras_gibbs_core.samples.premises import identities
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.premises.serials import is_related
from keras_gibbs_core.samples.premises.traits import Trait
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.samples.seen import FALSE_ALARM, Filter, Seen
from keras_gibbs_core.samples.selection import Selection

# Known groups only cost rows, so far less evidence is asked for than for a refusal.
_SUSPECT = 0.05
_LEAST_GROUPS = 10
_UNLIKE = 0.01


@dataclasses.dataclass(frozen=True)
class History:
    """What a model has met.

    Attributes:
        rows: sets of rows, each under how it used them, as in "fitted on".
        groups: the groups and other ids that it was trained on.
    """

    rows: Sequence[tuple[str, Seen]] = ()
    groups: Sequence[Filter] = ()

    @classmethod
    def of_all(cls, histories: Sequence["History"]) -> "History":
        rows = {id(seen): (use, seen) for each in histories for use, seen in each.rows}
        groups = {id(part): part for each in histories for part in each.groups}
        return cls(list(rows.values()), list(groups.values()))


@dataclasses.dataclass(frozen=True)
class Asked:
    """What a model has met, and the hashes of the rows that it was asked about, in one form."""

    history: History
    form: str
    hashes: np.ndarray

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for the same model and form."""
        return self.form, *(id(seen) for _, seen in self.history.rows)


def check_split(*, is_redrawn: bool) -> None:
    if is_redrawn:
        raise refusal(
            "unseen",
            "The dataset gives other rows at each pass. If it is shuffled anew before `take`, `skip` or "
            "the like picks them, or picks them by chance, they turn up among the training rows too.",
            "Split before you shuffle, or shuffle with a `seed` and `reshuffle_each_iteration=False`, "
            "and train again. If it only augments the rows at random, leave that step out",
        )


def check_rows(
    history: History, hashes: np.ndarray, subject: str, labels: np.ndarray | None = None
) -> None:
    for use, seen in history.rows:
        if seen.overlaps(hashes) if labels is None else seen.overlaps_labelled(hashes, labels):
            raise refusal(
                "unseen", f"{subject} was {use} these rows, or many of them.", "Pass other rows"
            )
        if seen.knows_whole_photos and pixels.has_drafts(hashes):
            raise refusal(
                "unseen",
                f"{subject} knows the photos that it was {use} as decoded in full. These were decoded "
                "at a reduced size, so it cannot tell whether they are among them.",
                "Load them with `datasets.load(..., draft=False)`",
            )


def check_files(history: History, selection: Selection, subject: str) -> None:
    if selection.files and _chance(history, identities.file_hashes(selection)) < FALSE_ALARM:
        raise refusal(
            "unseen",
            f"{subject} was trained on these files, or many of them.",
            "Pass other files. Both subsets of one folder need the same `seed` and `shuffle`",
        )


def check_ids(history: History, sample: Sample, subject: str) -> None:
    """Raise if a column holds ids that the model knows, in rows that `new_rows` would count."""
    if not history.groups:
        return
    has_groups = sample.groups is not None and sample.groups.ids is not None
    for name, column in identities.columns_of(sample):
        is_new = new_rows(history, sample.groups, subject)
        hashes = identities.hashes_of(name, column)
        forms = [hashes if is_new is None else hashes[is_new]]
        if not has_groups and column.ids is not None:  # groups are recorded without their kind
            forms.append(column.ids)
        if min(_chance(history, each) for each in forms) < FALSE_ALARM:
            raise refusal(
                "unseen",
                f"{subject} was trained on rows with ids, and {name!r} holds many of their ids.",
                f"Pass it as `groups=` (--group {shlex.quote(name)}), so that only new ones are "
                "counted",
            )


def _chance(history: History, ids: np.ndarray) -> float:
    """The chance that as many of these ids would seem known if they were all new."""
    return min((each.chance_of_matches(ids) for each in history.groups), default=1.0)


def new_rows(history: History, groups: Groups | None, subject: str) -> np.ndarray | None:
    """If some groups seem to be known, flag the rows of those that are surely new."""
    if not history.groups or groups is None or groups.ids is None:
        return None
    with_kind = identities.hashes_of(groups.by or "", groups)
    forms = [(groups.ids, _SUSPECT), (with_kind, FALSE_ALARM)]
    known = [ids for ids, level in forms if _chance(history, ids) < level]
    if not known:
        return None
    is_new = np.ones(len(with_kind), bool)
    for each in history.groups:
        # A filter may hold both forms of the same ids, and asking for both would cost more rows.
        for ids in [with_kind] if each.chance_of_matches(with_kind) < FALSE_ALARM else known:
            is_new &= ~each.may_hold(ids)
    if len(np.unique(groups.codes[is_new])) < _LEAST_GROUPS:
        raise refusal(
            "unseen",
            f"{subject} was trained on other rows of these same groups.",
            "Pass rows of new groups",
        )
    return is_new


def check_new_groups(groups: Groups, new: np.ndarray, is_wrong: np.ndarray) -> None:
    """Raise if the groups of the `new` rows are unlike the rest.

    After a split by row, the groups that escaped training are mostly the small ones.
    """
    rows = one_row_each(groups.codes)
    is_new = np.isin(rows, new)
    sizes, errors = np.bincount(groups.codes)[groups.codes[rows]], is_wrong[rows]
    side = Trait("", is_new, is_text=True)
    # A model does better on the groups that it knows, unless they are harder.
    are_easier = errors[is_new].mean() < errors[~is_new].mean()
    traits = [Trait("", sizes), *([Trait("", errors, is_text=True)] if are_easier else [])]
    if any(is_related(each, side, _UNLIKE) for each in traits):
        raise refusal(
            "unseen",
            "The model was trained on some of these groups, and the others differ from those in size "
            "or are easier, as after a split by row.",
            "Split by group, and train again. If the others only arrived later, pass them alone",
        )
