"""Subgroups that differ only in letter case or spacing, and that the model tells apart."""

import numpy as np
import pandas as pd

from keras_gibbs_core.errors import PremiseError
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples.premises.serials import is_related
from keras_gibbs_core.samples.premises.traits import Trait
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.meaning import spelling

_FALSE_ALARM = 1e-3


def check(sample: Sample, is_wrong: np.ndarray) -> None:
    """`Male` and `male` are one subgroup, and the genotypes `AA` and `aa` are two."""
    for column in sample.by.columns if sample.by else ():
        values = pd.Series(column.values)
        for _, alike in values.groupby(values.map(spelling)):
            if alike.nunique() < 2:
                continue
            rows = np.isin(column.codes, alike.index)
            written = Trait("", column.codes[rows], is_text=True)
            others = (Trait("", each[rows], True) for each in (is_wrong, sample.labels.codes))
            if rows.any() and any(is_related(written, each, _FALSE_ALARM) for each in others):
                raise PremiseError(
                    f"In `by`, {quoted(alike.unique().tolist())} would be one subgroup, and their rows "
                    "differ in labels or errors. Spell them alike, or give them names that differ in "
                    "more than letter case."
                )
