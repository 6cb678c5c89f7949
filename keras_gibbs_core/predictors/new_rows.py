"""New rows may be stored otherwise than the certified ones only where that is shown not to matter.

XGBoost reads a sparse matrix's zeros as missing, and LightGBM a frame's categories as codes.
"""

from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.predictors.outputs import Outputs
from keras_gibbs_core.predictors.probes import Call, Probe, agree
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples import containers, conversions, forms

_ROWS = 200
_ADVICE = "Pass `x` as it was certified, with the same type in each column."


def check(probe: Probe, call: Call, x: Any, *, has_own_reader: bool) -> None:
    """Raise unless the certified rows get the same outputs in the form of `x`, or `x` in theirs.

    A model that `has_own_reader` gives each value one meaning, whatever its type.
    """
    if not has_own_reader:
        forms.refuse_other_layout(probe.x, x, may_change_shape=probe.has_many_shapes)
    _refuse_other_index(probe, call, x)
    opening = f"The model was certified on a {type(probe.x).__name__}"
    untried = _untried(call, probe.x, probe.outputs, x, opening)
    rows = containers.count_rows(x)
    if untried == set() or has_own_reader or not rows:
        return
    places = np.unique(np.linspace(0, rows - 1, _ROWS).astype(int))
    some = containers.take(x, places, rows)
    if not forms.differences(some, probe.x):
        return
    outputs = call(containers.take(x, places, rows))
    left = _untried(call, some, outputs, probe.x, opening)
    if left == set() or (untried and left and not untried & left):
        return
    raise ValueError(
        f"{opening}. `x` has another container or other types, and neither can be turned into the "
        f"other to try whether that matters. {_ADVICE}"
    )


def _refuse_other_index(probe: Probe, call: Call, x: Any) -> None:
    """A function may look the rows up by a named index, or read their times there."""
    if not all(isinstance(each, pd.DataFrame | pd.Series) for each in (probe.x, x)):
        return
    own, other = _times(probe.x.index), _times(x.index)
    is_renamed = any(probe.x.index.names) and probe.x.index.names != x.index.names
    if not is_renamed and own == other:
        return
    try:
        is_same = agree(call(probe.x.reset_index(drop=True)), probe.outputs)
    except Exception:  # it needs its index, and will itself refuse rows that lack it
        is_same = own == other
    if not is_same:
        raise ValueError(
            f"The model reads the index {quoted([*filter(None, probe.x.index.names), *own])}, which `x` "
            f"lacks. {_ADVICE}"
        )


def _times(index: pd.Index) -> list[str]:
    """The unit and the zone of each level that holds times."""
    types = index.dtypes if isinstance(index, pd.MultiIndex) else [index.dtype]
    return [str(each) for each in types if each.kind in "mM"]


def _untried(call: Call, x: Any, outputs: Outputs, like: Any, opening: str) -> set[Any] | None:
    """Ask about `x` in the form of `like`. Gives the parts that could not take it, or None for all."""
    try:
        if (found := conversions.stored_like(x, like)) is None:
            return forms.differences(x, like)
        rows, other = found
        if not len(rows):
            return None
        left = forms.differences(other, like)
        is_same = agree(call(other), outputs.take(rows))
    except Exception:  # these rows cannot be stored so, or the model itself refuses them
        return None
    if not is_same:
        raise ValueError(
            f"{opening}, and gives the same rows other outputs in the container and the types that `x` "
            f"has. {_ADVICE}"
        )
    return left
