"""Rows that were picked unevenly, and so are no random sample of new examples."""

import re

import numpy as np
import pandas as pd
from scipy import special

from keras_gibbs_core.samples import batches, hashing
from keras_gibbs_core.samples.premises import names
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.premises.serials import is_related
from keras_gibbs_core.samples.premises.traits import Trait, Traits
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.kinds import is_id_name

_WEIGHTS = re.compile(
    r"(sample|sampling|survey|design) ?(weights?|wt)|ipw|pweight"
    r"|(sampling|inclusion) (prob|probability|fraction)"
)
_MAY_WEIGH = re.compile(
    r"weight|wt\b|\b(w|wgt|ipw|inv prob)\b|\b(sample|sampling|inclusion|keep) (rate|prob|frac)"
)
_LOOKED_AT = r"(reviewed|labell?ed|investigated|annotated|audited|verified|tested)"
_REVIEWED = re.compile(
    r"\b(un)?(reviewed|reviewer|labell?ed|investigat\w+|annotat\w+|audited)\b"
    r"|\b(review (status|date|time)|(manual|to|in) review|label (source|date|time))\b"
)
_NOT_REVIEWED = re.compile(rf"(not? |un|never )(yet )?{_LOOKED_AT}")
_BY_WHOM = re.compile(r"\b(reviewed|verified|human|manual|gold|pseudo|auto (accepted|closed))\b")
_FEW_VALUES = 5
_MOST_STEPS = 40
_LONGEST_BLOCK = 300
_FALSE_ALARM = 1e-4
# If a typical class has this many rows, chance does not leave most of the others without any.
_PLENTY = 10


def check(
    sample: Sample, is_wrong: np.ndarray | None = None, was_wrong: np.ndarray | None = None
) -> None:
    """`is_wrong` flags the model's errors, and `was_wrong` those of an old model."""
    selection = sample.selection
    if selection.sampler:
        raise refusal(
            "labelled_at_random",
            f"The dataset's {selection.sampler} draws some rows more often than others, or leaves "
            "some out, so they may be no sample of new examples.",
            "Pass a dataset that gives each held-out row once",
        )
    if selection.is_unpaired:
        raise refusal(
            "labelled_at_random",
            "The dataset zips parts that are shuffled apart, so a row may get another's label.",
            "Zip them first, and shuffle afterwards",
        )
    if selection.hides_cut:
        raise refusal(
            "labelled_at_random",
            "The dataset leaves out rows by their place and then shuffles the rest, which hides "
            "whether they were sorted by class.",
            "Leave that shuffle out, since counting needs none",
        )
    if selection.is_cut and _is_ordered(sample, is_wrong):
        raise refusal(
            "labelled_at_random",
            "The dataset leaves out rows by their place, as `drop_last`, `take`, `skip`, `shard`, "
            "a `Subset` or `validation_split` may, and the rest come in the order of their classes "
            "or of a column, or by turns.",
            "Pass all held-out rows, or shuffle them once before you cut them",
        )
    if selection.drops_rest:
        raise refusal(
            "labelled_at_random",
            "The dataset leaves some of its rows out, as `drop_last`, `drop_remainder`, a length that is "
            "rounded down, a `collate_fn` or `ignore_errors` may, and those may be the hardest.",
            "Pass all held-out rows, with a smaller last batch",
        )
    if selection.has_cache_file:
        raise refusal(
            "labelled_at_random",
            "The dataset is cached in a file. TensorFlow reads whatever filled that first, which may be "
            "the training rows.",
            "Leave the file's name out of `cache`",
        )
    if selection.passed_over:
        raise refusal(
            "labelled_at_random",
            f"Keras's reader of folders passed over {selection.passed_over!r}, and such examples may "
            "be the hardest.",
            "Convert it to a format that Keras reads, such as PNG, or move it out if it is no example. "
            "For a link, pass `follow_links=True`",
        )
    _check_reviews(sample, is_wrong)
    if selection.is_weighted or _has_weights(sample, [is_wrong, was_wrong]):
        raise refusal(
            "labelled_at_random",
            "The rows have sample weights that differ, as padding or an uneven sample has, and a "
            "guarantee counts each row once.",
            "Leave out rows of weight 0. If the weights only served the loss, leave them out too. If "
            "they undo an uneven sample, see `sampled_by=` and `prevalence=` of `certify_predictions`",
        )


def check_classes(labels: np.ndarray, classes: int, *, may_be_one: bool = True) -> None:
    """Raise if the rows look like a stretch of a list that was sorted by class.

    `labels` are positions among the model's classes. They `may_be_one` class if a claim says so.
    """
    counts = np.bincount(labels, minlength=classes)
    present = np.flatnonzero(counts)
    if may_be_one and len(present) == 1:
        return
    is_stretch = len(present) == present[-1] - present[0] + 1
    if is_stretch and 2 * len(present) <= classes and np.median(counts[present]) >= _PLENTY:
        raise refusal(
            "labelled_at_random",
            f"The rows have only {len(present):,} of the model's {classes:,} classes, as "
            "a stretch of a list that is sorted by class has. Keras's readers of folders give such a "
            "part for `validation_split` with `shuffle=False`.",
            "Shuffle the rows before you split them",
        )


def _may_weigh(name: str) -> bool:
    return name == batches.THIRD_PART or bool(_MAY_WEIGH.search(names.spaced(name)))


def _are_chances(column: pd.Series) -> bool:
    """Whether it may be each row's chance to be kept, with some rows kept for sure."""
    return column.dtype.kind == "f" and bool(column.max() == 1 and column.min() > 0)


def _has_weights(sample: Sample, errors: list[np.ndarray | None]) -> bool:
    """Any other weight may be a patient's, unless a row's label and answer, or score, settle it."""
    for name, given in sample.named_columns(lambda name: True):
        if not (_may_weigh(name) or _are_chances(given)):
            continue
        is_sure = bool(_WEIGHTS.fullmatch(names.spaced(name)))
        numbers = hashing.column_block(given, None)
        column = pd.Series(numbers.values[:, 0])
        if numbers.is_text or column.nunique() < 2 or (column.isin([0, 1]).all() and not is_sure):
            continue
        kinds = [sample.labels.codes, *(each for each in errors if each is not None)]
        if (
            is_sure
            or column.groupby(kinds).nunique().max() == 1
            or _follows_score(name, column, sample)
        ):
            return True
    return False


def _follows_score(name: str, column: pd.Series, sample: Sample) -> bool:
    """Whether it has one value in each band of a recorded score, or only rises or falls with it."""
    if not sample.is_recorded or sample.blocks[0].is_text:
        return False
    by_score = column.to_numpy()[np.argsort(sample.blocks[0].values[:, 0], kind="stable")]
    changes = np.diff(by_score)
    if (
        _may_weigh(name)
        and len(column) > _MOST_STEPS
        and (changes.min() >= 0 or changes.max() <= 0)
    ):
        return True
    steps = np.count_nonzero(by_score[1:] != by_score[:-1])
    return bool(_PLENTY * steps < len(column) and steps <= 2 * column.nunique() <= _MOST_STEPS)


def _check_reviews(sample: Sample, is_wrong: np.ndarray | None) -> None:
    """Raise if the rows that nobody looked at seem to have been given a label all the same."""
    for name, column in sample.named_columns(lambda name: True):
        words = set(map(names.spaced, set(names.texts(column))))
        is_sure = _REVIEWED.search(names.spaced(name)) or any(map(_NOT_REVIEWED.fullmatch, words))
        may_say_who = _BY_WHOM.search(names.spaced(name)) or any(map(_BY_WHOM.fullmatch, words))
        if not (is_sure or may_say_who):
            continue
        values = hashing.column_block(column, None).values[:, 0]
        if len(pd.unique(values)) > _FEW_VALUES:  # such as a date, which only reviewed rows have
            values = (
                column.isna() | column.map(lambda cell: isinstance(cell, str) and not cell)
            ).to_numpy()
        are_answers = is_wrong is not None and _settles(values, is_wrong, only=0)
        if are_answers or (is_sure and _settles(values, sample.labels.codes)):
            said = "the model's answer as their label" if are_answers else "the same label"
            raise refusal(
                "labelled_at_random",
                f"The rows with one value of {name!r} all have {said}, as they do if a label "
                "was filled in wherever nobody looked.",
                "Leave those labels blank",
            )


def _settles(values: np.ndarray, codes: np.ndarray, only: int | None = None) -> bool:
    """Whether the rows of one value, but not of each, all have one code, beyond chance."""
    kinds = pd.Series(codes.astype(np.int64)).groupby(values, dropna=False)
    shares = np.bincount(codes) / len(codes)
    is_uniform = kinds.nunique() == 1
    is_unlikely = shares[kinds.first()] ** kinds.size() < _FALSE_ALARM
    is_wanted = only is None or kinds.first() == only
    return bool(not is_uniform.all() and (is_uniform & is_unlikely & is_wanted).any())


def _is_ordered(sample: Sample, is_wrong: np.ndarray | None) -> bool:
    """Whether anything but an id goes with a row's place. One class may be all that a cut left."""
    traits = Traits.of(sample, {} if is_wrong is None else {"errors": is_wrong})
    if traits.labels.distinct == 1 or _take_turns(traits.labels.ranks):
        return True
    tenths = Trait("", np.arange(len(traits)) * 10 // len(traits))
    columns = [each for each in traits.columns if each.is_feature and not is_id_name(each.name)]
    return any(
        is_related(each, tenths, _FALSE_ALARM / len(tested))
        for tested in (traits.outcomes, columns)
        for each in tested
    )


def _take_turns(labels: np.ndarray) -> bool:
    """Whether rows a block apart share a class under half as often as by chance, as after `interleave`."""
    chance = np.sum(np.square(np.bincount(labels) / len(labels)))
    blocks = np.arange(1, min(_LONGEST_BLOCK, len(labels)))
    pairs = len(labels) - blocks
    alike = np.array([np.count_nonzero(labels[block:] == labels[:-block]) for block in blocks], int)
    is_unlikely = special.bdtr(alike, pairs, chance) < _FALSE_ALARM / blocks**2
    return bool((is_unlikely & (2 * alike < chance * pairs)).any())
