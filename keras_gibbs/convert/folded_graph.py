"""A network with skips or several inputs, folded branch by branch."""

import dataclasses
from typing import Any

import keras
import numpy as np

from keras_gibbs.convert.folding import Affine, Shape, fold_branch, split_single_logit
from keras_gibbs.networks.graph import Branch, branches, describe
from keras_gibbs.networks.kinds import CODE_READERS, is_stock

_SUMS = ("Add", "Subtract")


@dataclasses.dataclass(frozen=True, eq=False)
class FoldedBranch:
    """The steps of `fold_branch`, and where their input comes from.

    Attributes:
        feeds: the branches whose results are summed, or concatenated along `axis` if that is set.
        input_shape, output_shape: of one example, before and after the steps.
    """

    steps: list[Any]
    feeds: tuple["FoldedBranch", ...]
    axis: int | None
    input_shape: Shape
    output_shape: Shape


def fold_graph(model: keras.Model, samples: list[Any]) -> list[FoldedBranch]:
    """Each branch after its feeds, and the output's last.

    Args:
        samples: a few rows for each input, as tensors. They fix the sizes that the model leaves open.

    Raises:
        ValueError: naming a layer that cannot be folded.
    """
    folded: dict[Branch, FoldedBranch] = {}
    for branch in branches(model):
        operations = list(branch.operations)
        feeds = tuple(folded[feed] for feed in branch.feeds)
        axis = None
        if not feeds:
            # Words and categories become codes, and paths start at those.
            sample = samples[branch.input_index]
            while operations and isinstance(operations[0], CODE_READERS):
                sample = operations.pop(0)(sample)
            shape = tuple(sample.shape[1:])
        elif len(feeds) == 1:
            shape = feeds[0].output_shape
        else:
            axis, shape = _join(operations.pop(0), [feed.output_shape for feed in feeds])
        steps, output_shape = fold_branch(operations, shape)
        folded[branch] = FoldedBranch(steps, feeds, axis, shape, output_shape)
    graph = list(folded.values())
    if not any(isinstance(step, Affine) for branch in graph for step in branch.steps):
        raise ValueError(f"`{model.name}` has no layer with a kernel.")
    last_steps = graph[-1].steps
    if last_steps and isinstance(last_steps[-1], Affine):
        split_single_logit(last_steps[-1])
    elif graph[-1].output_shape == (1,):
        raise ValueError(f"`{model.name}` gives one logit, and not from a dense layer.")
    return graph


def _join(operation: Any, shapes: list[Shape]) -> tuple[int | None, Shape]:
    """The axis of a concatenation, or None for a sum; and the shape of the result."""
    kind = type(operation).__name__ if is_stock(operation) else ""
    if kind in _SUMS and len(set(map(len, shapes))) == 1:
        return None, np.broadcast_shapes(*shapes)
    if kind != "Concatenate":
        raise ValueError(f"{describe(operation)} joins branches, but not by a sum or side by side.")
    joined = np.concatenate([np.empty((1, *shape), bool) for shape in shapes], operation.axis)
    return operation.axis, joined.shape[1:]
