"""A guarantee that counts groups equally is refused where it would mislead about the rows."""

import numpy as np
import pytest

import keras_gibbs_core as core
from keras_gibbs_core.samples import premises
from keras_gibbs_core.samples.sample import Sample


def customers(large_ones_are_hard):
    """Of 3,030 customers, a tenth leave. Ten of those have 40 rows, and so do 20 who stay."""
    generator = np.random.default_rng(0)
    leaves = np.r_[generator.random(3000) < 0.1, np.arange(30) < 10]
    groups = generator.permutation(np.r_[:3000, np.repeat(np.arange(3000, 3030), 40)])
    is_hard = (groups >= 3000) & leaves[groups] & large_ones_are_hard
    # Elsewhere the large groups are easy, so the error over all rows is as it is by group.
    is_wrong = is_hard | ((groups < 3000) & (generator.random(len(groups)) < 0.33))
    is_wrong &= is_hard | ~leaves[groups] | (generator.random(len(groups)) < 0.15)
    return leaves[groups], leaves[groups] ^ is_wrong, groups


@pytest.mark.parametrize("rate", ["recall", "balanced_accuracy", "auc"])
def test_a_few_large_and_hard_groups_are_refused_by_the_rate_that_they_break(rate):
    y, answers, groups = customers(True)
    assert core.certify_predictions(y, answers, groups=groups).n == 3030
    with pytest.raises(core.PremiseError, match=f"Large groups are harder.*`{rate}`"):
        core.certify_predictions(y, answers, groups=groups, rates=[rate])
    assumed = core.certify_predictions(
        y, answers, groups=groups, rates=[rate], assume=["independent"]
    )
    assert "each new group counts equally" in str(assumed).splitlines()[0]
    y, answers, groups = customers(False)
    assert core.certify_predictions(y, answers, groups=groups, rates=[rate]).n == 3030


def test_copies_are_not_grouped_where_a_few_common_rows_would_then_drop_out():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(3000, 6))
    x[:900] = x[generator.integers(4, size=900)]
    sample = Sample.of(generator.permutation(x), generator.integers(2, size=3000))
    with pytest.raises(core.PremiseError, match=r"Just 4 row\(s\) make up 30%"):
        premises.before_training(sample, ())
