"""Training a model on a few picked rows, together with its guarantee."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from keras_gibbs.guarantees.training_set import TrainingSet, found_classes, table_columns
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.wording import percent
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.provenance.compression import training
from keras_gibbs_core.samples.sample import Sample

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"


def train_compressed(
    x: Any,
    y: Any = None,
    *,
    features: str | Sequence[str] | None = None,
    delta: float = 0.05,
    groups: Any = None,
    compared: int = 1,
    class_names: Sequence[Any] | None = None,
    assume: Sequence[str] = (),
    progress: bool = True,
) -> Certificate:
    """Train a model on a few picked rows, and bound its true error by compression.

    With k the picked rows plus the other rows that the model gets wrong, the guarantee is a little
    above k/n (Campi and Garatti 2023). There is no prior, split or seed, and `verify` runs the
    training again. **The model contains the picked rows.**

    Args:
        x: independent examples from the distribution on which the error is wanted. An array of
            images, numbers or embeddings, or a DataFrame of raw columns. Do not scale them first.
            With `y=None`, a loaded file's `data.train`.
        y: their labels, as numbers or text, or one-hot.
        features: for images, "dct", "gradients", "fine_gradients", "pixels", or a list of these.
        delta: the chance that the guarantee is false.
        groups: a value a row, equal for rows that belong together. One random row a group is used,
            so the claim is about a new group. Copies of a row, and rows that share an id, are
            grouped without being asked.
        compared: how many sets of features or columns are compared on these rows.
        class_names: the classes, in the order of the model's outputs. `y` holds these or their
            numbers from 0. By default they are the sorted labels.
        assume: premises, such as "independent", that you know to hold although the rows seem to
            contradict them. The certificate says so.
        progress: show a progress bar.

    Returns:
        A `Certificate`. Its `model` is a `GibbsMLP` whose layer `hidden_1` is a Gibbs distribution
        over the examples in the rows `picked`.

    Raises:
        PremiseError: if the rows depend on each other in a way that groups cannot mend.
        ValueError: if an array is not finite numbers, `y` does not fit `x`, or there are fewer than
            2 or more than 1,000 classes.

    Examples:
        >>> import numpy as np, keras_gibbs as kg
        >>> x = np.random.default_rng(0).normal(size=(300, 2))
        >>> cert = kg.train_compressed(x, x[:, 0] > 0, progress=False)
        >>> cert.method, cert.error_bound < 0.2
        ('compression', True)
        >>> cert.predict(np.array([[1.0, 0.0]]))["answer"].tolist()
        [True]
    """
    request = Request.checked(delta=delta, compared=compared, assume=assume)
    sample = Sample.of(x, y, groups)
    return compress(sample, request, features, class_names, progress=progress)[0]


def compress(
    sample: Sample,
    request: Request,
    features: str | Sequence[str] | None = None,
    class_names: Sequence[Any] | None = None,
    *,
    progress: bool = True,
) -> tuple[Certificate, pd.DataFrame]:
    """`train_compressed`, which also returns the picks, errors and bound by round."""
    classes = found_classes(sample.labels, class_names)
    columns = table_columns(sample, classes)
    training.check_inputs(sample.x, columns, features)
    rows = TrainingSet.of(sample, classes, columns, request)
    with tqdm(total=1.0, desc="compressing", bar_format=_BAR, disable=not progress) as bar:
        lowest = 1.0

        def report(done: float, bound: float) -> None:
            nonlocal lowest
            lowest = min(lowest, bound) if done < 1 else bound
            kind = "estimate" if done < 1 else "guarantee"
            bar.n = done
            bar.set_postfix_str(f"bound {percent(lowest)} ({kind})", refresh=lowest == bound)

        best, rounds = training.train(
            rows.sample, rows.labels, rows.plan, columns, features, report
        )
    return rows.certified(best), rounds
