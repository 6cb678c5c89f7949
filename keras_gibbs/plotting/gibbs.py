"""A picture of the Gibbs distributions of a model's layers."""

from collections.abc import Sequence
from typing import Any

import keras
import seaborn as sns
from matplotlib.figure import Figure

from keras_gibbs.indicating.distributions import LayerNames, mean_probabilities
from keras_gibbs.layers.table import encoder_of
from keras_gibbs.networks.classifier import classifier_of
from keras_gibbs.networks.sources import examples_of
from keras_gibbs.plotting import style

MOST_LAYERS = 12


def plot_gibbs(
    model: keras.Model,
    x: Any,
    y: Any = None,
    *,
    layers: LayerNames = None,
    class_names: Sequence[str] | None = None,
    from_logits: bool | None = None,
) -> Figure:
    """Draw each layer's mean Gibbs probabilities by class, with classes down and units across.

    A panel shows at most the 20 commonest classes and the layer's 64 likeliest units. A layer
    with positions, such as a convolution, is averaged over them.

    Args:
        model: any Keras classifier.
        x: what the model takes, or a finite dataset of (x, y) batches.
        y: class numbers or one-hot rows. Leave it out for a dataset.
        layers: as for `gibbs`. By default the dense layers, or the last 12 of them.
        class_names: a name for each class. By default a table model's own, or else numbers.
        from_logits: whether the model outputs logits, where that cannot be seen.

    Returns:
        A Matplotlib figure with a panel for each layer.

    Raises:
        ValueError: if the data does not fit the model, or there is no layer to draw.

    Examples:
        >>> model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, name="logits")])
        >>> plot_gibbs(model, [[1.0, 0.0], [0.0, 1.0]], [0, 1]).axes[0].get_title("left")
        'logits'
    """
    classifier = classifier_of(model, from_logits)
    frames = mean_probabilities(classifier, examples_of(classifier, x, y), layers)
    if not frames:
        raise ValueError(f"`{model.name}` has no dense layer. Name other layers with `layers=`.")
    shown = list(frames) if layers is not None else list(frames)[-MOST_LAYERS:]
    if class_names is None and (encoder := encoder_of(model)):
        class_names = encoder.class_names
    classes = frames[shown[0]].index
    if class_names is not None and len(class_names) <= classes.max():
        raise ValueError(
            f"`class_names` has {len(class_names)} names, and the data has class {classes.max()}."
        )
    labels = [str(label if class_names is None else class_names[label]) for label in classes]
    with style.panels(1, len(shown), size=(8.0, 1.2 + 0.2 * len(classes))) as (figure, axes):
        for name, axis in zip(shown, axes, strict=True):
            legend = {"label": "probability"}
            sns.heatmap(
                frames[name], vmin=0, cmap="Blues", yticklabels=labels, cbar_kws=legend, ax=axis
            )
            axis.set_title(name, loc="left")
            axis.set(xlabel="unit", ylabel="class")
            axis.tick_params(axis="y", rotation=0)
        figure.suptitle("Mean Gibbs probability by class (indicator)")
    return figure
