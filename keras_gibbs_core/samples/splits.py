"""Random splits that keep groups whole, and that no library version can change."""

import numpy as np

from keras_gibbs_core import randomness
from keras_gibbs_core.samples import premises
from keras_gibbs_core.samples.sample import Sample


def held_out(rows: int, codes: np.ndarray | None, share: float, seed: int | str) -> np.ndarray:
    """Flag the rows of a random `share` of the groups. Features and labels have no say."""
    codes = np.arange(rows) if codes is None else codes
    units = int(codes.max()) + 1
    size = max(1, round(share * units)) if share else 0
    if size >= units:
        raise ValueError(f"{units} row(s) or group(s) are too few to hold {share:.0%} of them out.")
    lots = randomness.integers(units, "test", seed)
    return np.isin(codes, np.argsort(lots, kind="stable")[:size])


def split(
    sample: Sample, share: float, seed: int, assumed: tuple[str, ...], finds_groups: bool = True
) -> tuple[Sample, Sample | None]:
    """The training rows and the test rows, once the premises allow a random split of them."""
    if not share:
        return sample, None
    sample = premises.before_training(sample, assumed, may_group=finds_groups)
    codes = None if sample.groups is None else sample.groups.codes
    is_test = held_out(len(sample), codes, share, seed)
    test = sample.take(np.flatnonzero(is_test))
    settled = tuple(name for name in premises.PREMISES if name == "unseen" or name not in assumed)
    return sample.take(np.flatnonzero(~is_test)), test.regrouped(test.groups, settled=settled)
