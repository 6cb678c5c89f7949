"""A batch's groups. A mean over groups is neither the mean over rows nor that over parts of groups.

A certificate about groups bounds the rate on a random row of a new group. The first visits of
patients may be harder than that, and no batch shows whether more visits will follow. So the user
must say that the groups are whole, and a batch that shows otherwise is refused.
"""

import dataclasses

import numpy as np
import pandas as pd

from keras_gibbs_core.certificates import counting
from keras_gibbs_core.certificates.record import Grouping, Record
from keras_gibbs_core.errors import PremiseError
from keras_gibbs_core.samples import containers, hashing
from keras_gibbs_core.samples.groups import Groups, one_row_each
from keras_gibbs_core.samples.premises import labelling
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.kinds import names_people
from keras_gibbs_core.tables.options import key

_COPIES = "copies of a row"
# A column such as `customer` with no more values than this may hold categories.
_FEW_VALUES = 20


def ties(groups: Groups | Grouping | None) -> set[str]:
    """Each thing that is said to tie rows together, such as a column's name in quotes."""
    return set(groups.by.split(" and ")) if groups and groups.by else set()


def as_certified(record: Record, sample: Sample, are_whole: bool) -> Sample:
    """The sample, grouped as the certificate's rows were."""
    stated, groups = record.rows.groups, sample.groups
    if stated is None:
        if groups is not None and groups.count < len(sample):
            raise ValueError(
                "The certificate is about single rows, and one row of each group would test another "
                "rate. Pass independent rows, or make a certificate with the groups."
            )
        return sample
    if sample.hashes is not None and (stated.by or "").endswith(_COPIES):
        copies = Groups(pd.factorize(sample.hashes)[0].astype(np.int64), _COPIES)
        groups = copies if stated.by == _COPIES else groups and groups.joined(copies)
    about = "The certificate is about groups" + (f" (by {stated.by})" if stated.by else "")
    if groups is None:
        raise ValueError(
            f"{about}. Pass each row's as `groups=` (--group), under names that stay the same from "
            "batch to batch."
        )
    if groups.by and ties(groups) < ties(stated):
        raise ValueError(
            f"{about}, and those by {groups.by} alone may be smaller, with another rate. Pass the "
            "whole groups as `groups=` (--group), in one column with a name of its own."
        )
    if not are_whole:
        raise PremiseError(
            f"{about}, and a part of a group, such as its first week, may be harder than the whole. "
            "Pass each group once, when it is complete, with all its rows or with rows drawn at "
            "random from all of them. Then confirm that with `whole_groups=True` (--whole-groups)."
        )
    return sample.regrouped(groups)


def check_labelling(record: Record, examined: counting.Examined, whole: Sample | None) -> None:
    """Raise unless the labels may have gone to rows, or to whole groups, that were drawn at random.

    A group's rows are alike, so one row of each is compared.
    """
    sample, reply = examined.sample, examined.replies[0]
    if whole is not None and record.rows.groups is not None:
        assert sample.groups is not None
        own = one_row_each(sample.groups.codes)
        rest = one_row_each(_unlabelled_groups(sample, as_certified(record, whole, are_whole=True)))
        others = None if sample.unlabelled_others is None else sample.unlabelled_others.iloc[rest]
        x = (
            sample.unlabelled_x.iloc[rest]
            if isinstance(sample.unlabelled_x, pd.DataFrame)
            else None
        )
        sample = dataclasses.replace(
            sample.take(own), unlabelled_others=others, unlabelled_x=x, group_labelling=None
        )
        unlabelled = reply.unlabelled and reply.unlabelled.take(rest)
        reply = dataclasses.replace(reply.take(own), unlabelled=unlabelled)
    counting.check_labelling(dataclasses.replace(examined, sample=sample, replies=(reply,)), ())
    labelling.check_columns(sample, with_features=True)


def _unlabelled_groups(labelled: Sample, whole: Sample) -> np.ndarray:
    """The group of each row without a label. No group may have rows of both kinds.

    If single rows were drawn, large groups got a label more often. No weight suits every draw.
    """
    own, every = ids_of(labelled, 0), ids_of(whole, 0)
    assert own is not None
    assert every is not None
    assert whole.groups is not None
    codes = whole.groups.codes
    has_label = np.isin(codes, codes[np.isin(every, own)])
    if lacking := np.count_nonzero(has_label) - len(own):
        raise refusal(
            "labelled_at_random",
            f"{lacking:,} row(s) lack a label although their group has one, and labels for single "
            "rows favour the large groups.",
            "Draw groups at random, and pass all rows of each with their labels, or one random row",
        )
    return codes[~has_label]


def ids_of(sample: Sample, number: int) -> np.ndarray | None:
    """A hash of each row's group, or else of a column that names its customer or patient."""
    if sample.groups is not None:
        return sample.hashes if sample.groups.ids is None else sample.groups.ids
    for table in (sample.others, None if sample.is_recorded else sample.x):
        for name in filter(names_people, sorted(map(str, containers.column_names(table) or ()))):
            column = containers.as_plain(table)[name]
            groups = Groups.of(column, may_be_blank=True)
            if groups.count == len(sample) > (0 if key(name).endswith("id") else _FEW_VALUES):
                assert groups.ids is not None
                # A row without an id gets one of its own, from its place and its batch's `number`.
                own = hashing.mix(np.arange(len(sample), dtype=np.uint64) + (number << 32))
                return np.where(pd.isna(column), own, groups.ids)
    return None
