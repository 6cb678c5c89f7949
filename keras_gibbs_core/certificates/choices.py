"""The issuer's choices in words.

Every field that differs from its default is listed whole. One that has no phrase here goes by its
own name, so a new field cannot stay hidden.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from keras_gibbs_core.certificates import wording
from keras_gibbs_core.certificates.record import Model, Record
from keras_gibbs_core.samples.premises.refusal import PREMISES

Choice = tuple[str, str]

_PHRASES = {
    "delta": "δ, the chance that any guarantee is false",
    "compared": "Models or settings compared on these rows",
    "classes": "Classes, in the model's order",
    "positive": "Positive class",
    "per_class": "Each class has a guarantee",
    "sides": "Sides on which each rate is bounded",
    "is_recorded": "Predictions were recorded beforehand",
    "weights_sha256": "Weights, by their SHA-256",
    "from_logits": "Scores are logits",
    "has_modes": "The model was put into evaluation mode",
    "has_listed_classes": "The issuer listed the classes",
    "has_one_score": "One score a row decides the answer",
    "has_own_answers": "The answers do not follow from scores",
    "has_own_order": "The outputs name their classes in another order",
    "unscored_classes": "Classes that the model gives no score",
    "pixels": "Pixels run from",
    "label": "Column of labels",
    "answer": "Column of answers",
    "score": "Column of scores",
    "scores": "Columns of scores",
    "against": "Column of the old model's answers",
    "group": "Column of groups",
    "drop": "Columns left out",
    "columns": "Columns that the model takes",
    "categorical": "Columns read as categories",
    "numeric": "Columns read as numbers",
    "missing": "Words read as missing",
    "known_missing": "Words that the model reads as missing",
    "known_decimal": "Decimal mark of the model's training rows",
    "keep_labels": "Words kept as labels",
    "class_names": "Classes looked for in the file",
    "header": "The file has a header",
    "decimal": "Decimal mark",
    "finds_groups": "The split looked for rows that belong together",
    "meaning": "How cells were read",
    "hidden": "Units in each hidden layer",
    "use_bias": "Layers have biases",
    "prevalence": "Share of the positive class where the model is used",
    "draws": "Networks drawn to estimate the error",
}


def in_words(record: Record) -> list[str]:
    choices = [*_of_plan(record), *_of_model(record.model), *_of_source(record)]
    if record.assumed:
        assumed = "; ".join(PREMISES[name] for name in record.assumed)
        choices.append(("Assumed without a check", assumed))
    if old := record.old:
        own = [*_of_model(old.model), *_listed(_chosen(old, "model", "rule"))]
        own.append(("Answers", old.rule.phrase(repr(old.positive)) or "its own"))
        choices += [(f"Old model: {name[0].lower()}{name[1:]}", text) for name, text in own]
    choices += _listed(record.provenance.choices())
    return [f"{name}: {text}." for name, text in dict.fromkeys(choices)]


def _of_plan(record: Record) -> Iterator[Choice]:
    plan = record.plan
    yield from _listed(_chosen(plan, "rates", "rule", "require", "by", "losses", "costs"))
    yield "Rates", ", ".join(wording.rate_name(record, rate) for rate in plan.rates)
    if rule := plan.rule.phrase(repr(plan.positive)):
        yield "Cut-off", rule
    if plan.require:
        yield "The cut-off was chosen to meet", f"{plan.require.rate} {plan.require.value}"
    for each in plan.by:
        yield f"Subgroups by {each.column!r}" if each.column else "Subgroups", _words(each.values)
    for loss in plan.losses:
        yield f"The most that the loss {loss.name!r} can be", _words(loss.maximum)
    for label, costs in zip(plan.classes, plan.costs or (), strict=False):
        priced = [f"{cost:g} for {name!r}" for name, cost in zip(plan.classes, costs, strict=True)]
        yield f"Cost of each answer where the label is {label!r}", ", ".join(priced)


def _of_model(model: Model) -> Iterator[Choice]:
    yield from _listed(_chosen(model, "file"))
    if file := model.file:
        yield "File that made the predictions", f"{file.name!r}, with the SHA-256 {file.sha256!r}"


def _of_source(record: Record) -> Iterator[Choice]:
    source = record.rows.source
    if source is None:
        return
    options, part = source.options, wording.part(record)
    if part and options.test_size:
        part += f"; {100 * options.test_size:g}% is held out, with seed {options.seed}"
    yield "Rows", part or "all that have a label"
    yield from _listed(_chosen(options, "test_size", "seed") | _chosen(source, "options", "part"))


def _chosen(struct: msgspec.Struct, *apart: str) -> dict[str, Any]:
    """The fields that differ from their defaults, but for those that are worded `apart`."""
    return {
        field.name: getattr(struct, field.name)
        for field in msgspec.structs.fields(struct)
        if field.name not in apart and getattr(struct, field.name) != field.default
    }


def _listed(fields: Mapping[str, Any]) -> Iterator[Choice]:
    for name, value in fields.items():
        if text := _words(msgspec.to_builtins(value)):
            yield _PHRASES.get(name, name.replace("_", " ").capitalize()), text


def _words(value: Any) -> str:
    """Nothing for a value that is absent or empty."""
    if isinstance(value, dict):
        parts = {name: _words(each) for name, each in value.items()}
        return "; ".join(f"{name}: {text}" for name, text in parts.items() if text)
    if isinstance(value, list | tuple):
        is_nested = any(isinstance(each, dict | list | tuple) for each in value)
        return (". " if is_nested else ", ").join(map(_words, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else repr(value)
