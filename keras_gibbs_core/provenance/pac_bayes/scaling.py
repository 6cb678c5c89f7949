"""Bringing inputs to unit scale, with no use of the counted rows that the bound does not pay for.

There are two ways. One power of two for all inputs comes from a grid that a data-free certificate
pays for. Statistics of each column come from reserved rows, which are not counted.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from keras_gibbs_core.features.images import ImageTransform
from keras_gibbs_core.features.scaling import Scaling, centre_and_spread
from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.provenance.pac_bayes.architecture import Architecture
from keras_gibbs_core.tables.options import key

EXPONENTS = range(-127, 128)
CHOICES = len(EXPONENTS) + 1  # an exponent, or None for statistics of each column


def choose_exponent(architecture: Architecture, x: Any) -> int | None:
    """One power of two suits images, and columns that are alike already."""
    if architecture.encoder:
        return None
    sample = x[:: max(1, len(x) // 2000)].reshape(-1, math.prod(x.shape[1:])).astype(np.float64)
    size, deviations = math.sqrt(np.mean(sample**2)), sample.std(axis=0)
    typical = np.median(deviations) if len(deviations) >= 64 else deviations.min()
    if not architecture.front and typical < size / 4:
        return None
    largest = np.quantile(np.abs(sample), 0.99) or size or 1.0
    return int(np.clip(round(math.log2(largest)), -100, 100))


def rows_to_reserve(groups: int) -> int:
    return min(1000, max(20, groups // 20))


def scaled(
    architecture: Architecture,
    exponent: int | None,
    reserved: Any,
    groups: np.ndarray | None,
    *,
    sorts_columns: bool = True,
) -> Architecture:
    """The architecture with its scaling, or a table's encoding, made anew.

    `groups` are those of the reserved rows. A table's columns are put in the order of their names.
    Each column meets other weights of the prior in another place, so a free order could fit the prior.
    """
    if encoder := architecture.encoder:
        arguments = encoder.refit(reserved, groups).arguments()
        for column in arguments["columns"]:  # the reserved rows may be too few to show that share
            column.pop("gaps", None)
        if sorts_columns:
            arguments["columns"].sort(key=lambda column: key(column["name"]))
        return dataclasses.replace(architecture, front=(TableEncoding(**arguments),))
    if exponent is None:
        first = [Scaling(*centre_and_spread(reserved))]
    else:
        first = [Scaling(0, 2.0**exponent)] if exponent else []
    rest = [each for each in architecture.front if isinstance(each, ImageTransform)]
    return dataclasses.replace(architecture, front=(*first, *rest))
