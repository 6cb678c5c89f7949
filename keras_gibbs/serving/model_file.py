"""A certificate's `model.keras`: the model, between the layers that apply the certified rule.

The layers have no weights, so they are added to the file's config and the model is left as it is.

A model gets no such file if it could not be loaded safely and whole. That is so for a `Lambda`, an
unregistered layer or function, a setting that the config leaves out, a vocabulary in another file,
LoRA, and a subclassed model with a cut-off or images.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import msgspec

from keras_gibbs.layers.answers import CertifiedAnswers, Decision, PixelScale, ShippingLayer
from keras_gibbs.networks import allowed
from keras_gibbs.networks.archive import Archive, safe_copy
from keras_gibbs.networks.columns import teach_columns
from keras_gibbs.networks.exposure import exposure_of
from keras_gibbs.networks.graph import has_graph, is_stack
from keras_gibbs.networks.heads import outputs_logits, own_predict
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.predictors.rules import CutOff
from keras_gibbs_core.samples.pixels import Scale
from keras_gibbs_core.samples.seen import Seen

_SHIPPING_LAYERS = [keras.saving.get_registered_name(c) for c in (PixelScale, CertifiedAnswers)]

Config = dict[str, Any]


def decision_of(model: keras.Model, plan: Plan | None, from_logits: bool | None) -> Decision:
    are_logits = outputs_logits(model)
    return Decision.of(plan, from_logits if are_logits is None else are_logits)


def shipped_bytes(
    model: keras.Model,
    plan: Plan,
    from_logits: bool | None,
    pixels: Scale | None,
    chosen_on: Seen | None = None,
    check: Callable[[keras.Model], None] = lambda copy: None,
    columns: Sequence[str] | None = None,
) -> bytes | None:
    """A `.keras` file whose highest output is the certified answer.

    It refuses images that are not on the scale `pixels`. A GibbsMLP in it knows the rows that its
    cut-off was `chosen_on`, and the certified `columns`. None if no such file would load safely, or
    if the model is a subclass, which has no graph to add the rule to. `check` is shown the model as
    it would be loaded.
    """
    copy = safe_copy(model)
    if copy is None or own_predict(copy) != own_predict(model):
        return None
    exposure_of(copy).chosen_on.merge(chosen_on or Seen())
    teach_columns(copy, columns)
    archive = with_rule(copy, plan, from_logits, pixels)
    if archive is None:
        return None
    with _default_settings():
        check(original_model(archive.load()))
    return archive.to_bytes()


@contextlib.contextmanager
def _default_settings() -> Iterator[None]:
    """Some layers read these when they are called, and no file holds them."""
    epsilon, data_format = keras.config.epsilon(), keras.config.image_data_format()
    keras.config.set_epsilon(1e-7)
    keras.config.set_image_data_format("channels_last")
    try:
        yield
    finally:
        keras.config.set_epsilon(epsilon)
        keras.config.set_image_data_format(data_format)


def with_rule(
    model: keras.Model, plan: Plan, from_logits: bool | None, pixels: Scale | None
) -> Archive | None:
    """The model between the layers that it needs, if it has a graph to add them to."""
    archive = Archive.of(model)
    has_cut_off = isinstance(plan.rule, CutOff)
    if own_predict(model) or not (has_graph(model) or is_stack(model)):
        return None if has_cut_off or pixels else archive
    graph = archive.config["config"]
    for layer in _added(graph):
        layer["config"]["was_counted"] = True
    if pixels:
        _put_first(graph, PixelScale(pixels, name=_free_name(graph, "pixel_scale")))
    if has_cut_off:
        decision = msgspec.to_builtins(decision_of(model, plan, from_logits))
        answers = CertifiedAnswers(decision, name=_free_name(graph, "certified_answers"))
        _put_last(graph, answers, model)
    return archive


def added_rule(loaded: keras.Model) -> tuple[Decision | None, Scale | None]:
    """The decision and the scale of pixels that `shipped_bytes` has added to this model."""
    added = [
        layer
        for layer in loaded.layers
        if isinstance(layer, ShippingLayer) and not layer.was_counted
    ]
    decisions = [layer.decision for layer in added if isinstance(layer, CertifiedAnswers)]
    scales = [layer.scale for layer in added if isinstance(layer, PixelScale)]
    return next(iter(decisions), None), next(iter(scales), None)


def original_model(loaded: keras.Model) -> keras.Model:
    """The model that was certified: a copy without the added layers, or `loaded` if it has none."""
    if added_rule(loaded) == (None, None):
        return loaded
    archive = Archive.of(loaded)
    graph = archive.config["config"]
    for layer in _added(graph):
        graph["layers"].remove(layer)
        for tensor in allowed.tensors_in(layer.get("inbound_nodes")):
            name, call, place = tensor["keras_history"]
            output = _only(graph["output_layers"])
            if output[0] == layer["name"]:
                output[:] = [name, call + _first_call(loaded, name), place]
            _redirect(graph, [layer["name"], 0, 0], [name, call, place])
    return archive.load()


def _added(graph: Config) -> list[Config]:
    return [
        layer
        for layer in graph["layers"]
        if layer.get("registered_name") in _SHIPPING_LAYERS and not layer["config"]["was_counted"]
    ]


def _free_name(graph: Config, name: str) -> str:
    while any(layer["config"]["name"] == name for layer in graph["layers"]):
        name += "_"
    return name


def _put_first(graph: Config, layer: keras.Layer) -> None:
    entry = keras.saving.serialize_keras_object(layer)
    if "input_layers" in graph:
        source = list(_only(graph["input_layers"]))
        _redirect(graph, source, [layer.name, 0, 0])
        entry |= _called_on(source, layer.name)
    has_input = graph["layers"][0]["class_name"] == "InputLayer"
    graph["layers"].insert(int(has_input), entry)


def _put_last(graph: Config, layer: keras.Layer, model: keras.Model) -> None:
    entry = keras.saving.serialize_keras_object(layer)
    if "output_layers" in graph:
        output = _only(graph["output_layers"])
        name, call, place = output
        entry |= _called_on([name, call - _first_call(model, name), place], layer.name)
        output[:] = [layer.name, 0, 0]
    graph["layers"].append(entry)


def _first_call(model: keras.Model, name: str) -> int:
    """Among a model's outputs alone, Keras counts the calls of a nested graph from 1."""
    return int(any(isinstance(each, keras.Function) and each.name == name for each in model.layers))


def _called_on(source: list[Any], name: str) -> Config:
    """Keras finds a tensor by its layer, call and output, and works its shape out again."""
    tensor = {"shape": [None], "dtype": "float32", "keras_history": source}
    call = {"args": [{"class_name": "__keras_tensor__", "config": tensor}], "kwargs": {}}
    return {"name": name, "inbound_nodes": [call]}


def _redirect(graph: Config, old: list[Any], new: list[Any]) -> None:
    """Let whatever reads the tensor `old` read `new`."""
    calls = [layer["inbound_nodes"] for layer in graph["layers"]]
    sources = [tensor["keras_history"] for tensor in allowed.tensors_in(calls)]
    for source in (*sources, _only(graph["output_layers"])):
        if source == old:
            source[:] = new


def _only(tensors: Any) -> list[Any]:
    """The one tensor of a model's inputs or outputs, which a list or a dict may be around."""
    while isinstance(tensors, dict) or not isinstance(tensors[0], str):
        (tensors,) = tensors.values() if isinstance(tensors, dict) else tensors
    return tensors
