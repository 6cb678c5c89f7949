"""A forger changes one thing and writes the hashes again. `verify` must fail, or print the change."""

import copy
import json
import shutil
from unittest import mock

import keras
import msgspec
import numpy as np
import pandas as pd
import pytest
from scipy import special

import keras_gibbs as kg
from helpers import ROOT, blobs, loans, quickly_certified
from keras_gibbs_core.certificates import storage, verification
from keras_gibbs_core.certificates.certificate import read_certificate
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.record import Reading, Source
from keras_gibbs_core.provenance.pac_bayes import counting

X, Y = blobs(600, classes=2, distance=3.0)
GROUPS = np.arange(600) // 2
REGION = np.where(X[:, 5] > 0, "north", "south")
READING = Reading(
    "y", ("id",), "g", 0.25, 3, ("a",), ("b",), ("?",), ("NA",), False, ";", ",", "utf-8", "s", 1
)
SOURCE = Source("test", READING, "answer", "score", "old")
OLD = {"weights_sha256": None, "class_names": ["0", "1"], "one_score": None, "abstains": False}
# What a field that is None, empty or one of a few words is changed to.
OTHER_VALUES = {
    "package_version": ["9.9.9"],
    "row_error": [0.0],
    "class_names": [["up", "down"]],
    "unlabelled": [{"rows": 77, "of": 777, "words": ["NA"]}],
    "source": [{"split": "train", "options": {"missing": ["secret"]}}],
    "pixels": ["0 to 1", "0 to 255"],
    "split": ["train"],
    "decimal": ["."],
    "weights_sha256": ["f" * 64],
    "method": ["holdout", "data_free", "learned", "compression"],
    "predictions": ["model", "recorded"],
    "model_file": [{"name": "other.onnx", "sha256": "f" * 64}],
    "columns": [["other"]],
    "from_logits": [True, False],
    "positive": ["1"],
    "rates": [["recall"]],
    "require": [{"rate": "recall", "value": 0.777}],
    "threshold": [0.777],
    "min_confidence": [0.777],
    "by": [[{"column": "other", "values": ["a"]}]],
    "column": ["other"],
    "against": [{"model": OLD, "only_new_wrong": 0, "only_old_wrong": 7}],
    "one_score": ["logit", "probability"],
    "merged_labels": [[["up", "Up"]]],
    "classes": [[{"n": 7, "errors": 0, "error_bound": 0.0}]],
    "stored": [["confidence"]],
    "subgroup": ["other"],
    "observed": [0.777],
    "input_exponent": [-127],
    "prior_grid": [[7, 7, 7, 7]],
    "front": [[{"kind": "Standardize", "arguments": {"offset": 0.0, "scale": -1.0}}]],
    "hidden": [[{"units": 7, "activation": "relu"}]],
    "activation": ["tanh"],
    "missing": [["secret"]],
    "vocabulary": [["secret"]],
}


def scores(x):
    return special.expit(np.asarray(x)[:, 1] - np.asarray(x)[:, 0])


def table_rows():
    table = loans(500)
    return table[["purpose", "income", "amount"]], table["defaulted"]


def function_with_every_option():
    x = pd.DataFrame(X, columns=list("abcdef"))
    given = {"groups": GROUPS, "by": REGION, "against": lambda x: x["a"] < 1}
    cert = kg.certify_holdout(scores, x, Y, per_class=True, require={"recall": 0.8}, **given)
    return cert._with_source(SOURCE), (x, Y), given | {"model": scores}


def recorded_and_abstaining():
    labels = np.where(Y, "yes", "no")
    cert = kg.certify_predictions(
        labels, scores(X), positive="yes", require={"answered_error": 0.05}
    )
    return cert, (scores(X), labels), {}


def keras_table():
    x, y = table_rows()
    model = kg.build_table_mlp(loans(50, seed=1)[list(x)], (), ["no", "yes"], seed=0)
    return kg.certify_holdout(model, x, y, per_class=True), (x, y), {}


def data_free_table():
    x, y = table_rows()
    model = kg.build_table_mlp(x, (2,), ["no", "yes"])
    return quickly_certified(x, y, "data_free", model, epochs=2), (x, y), {}


def learned_with_groups():
    images = X.reshape(-1, 2, 3)
    model = kg.build_mlp((2, 3), (), 2, features="pixels")
    cert = quickly_certified(images, Y, "learned", model, epochs=2, groups=GROUPS)
    return cert, (images, Y), {"groups": GROUPS}


def compression_of_a_table():
    x, y = (part[:200] for part in table_rows())
    groups = np.arange(200) // 2
    return kg.train_compressed(x, y, groups=groups, progress=False), (x, y), {"groups": groups}


def compression_of_images():
    images = X[:120].reshape(-1, 2, 3)
    cert = kg.train_compressed(images, Y[:120], features="pixels", progress=False)
    return cert, (images, Y[:120]), {}


def format_1_function():
    table = pd.read_csv(ROOT / "saved_models/runs_v1/new.csv")
    rows = table[["spend", "visits"]], table["renewed"] == "yes"
    given = {"model": lambda x: x["spend"] > 0, "groups": np.arange(300) // 2}
    return kg.load_certificate(ROOT / "saved_models/runs_v1/function"), rows, given


CASES = [
    function_with_every_option,
    recorded_and_abstaining,
    keras_table,
    data_free_table,
    learned_with_groups,
    compression_of_a_table,
    compression_of_images,
    format_1_function,
]


def short_monte_carlo_step():
    return mock.patch.object(counting, "MONTE_CARLO_TRIALS", 1000)


class Case:
    """An honest certificate, and a way to verify a changed copy without loading its model anew."""

    def __init__(self, make, folder):
        self.cert, self.rows, self.given = make()
        self.folder = folder
        self.cert.save(folder)
        self.fields = json.loads((folder / storage.RECORD).read_text())
        for name in ("arrays", "model_file_sha256", "sha256"):
            del self.fields[name]
        if self.cert.method == "holdout" and isinstance(self.cert.model, keras.Model):
            known = self.cert._runner.run_afresh(self.rows[0], None, False)
            object.__setattr__(self.cert._runner, "run_afresh", lambda *_: known)
        self.honest = str(self.verify(self.fields, self.cert._arrays))

    def verify(self, fields, arrays):
        for name, content in storage.pack_fields(fields, arrays, None).items():
            (self.folder / name).write_bytes(content)
        cert = read_certificate(Framework(), self.folder)
        if self.cert.method == "holdout" and isinstance(self.cert.model, keras.Model):
            object.__setattr__(cert, "_runner", self.cert._runner)
        with short_monte_carlo_step():
            return verification.check(cert, self.folder, *self.rows, **self.given)


@pytest.fixture(scope="module", params=CASES, ids=lambda make: make.__name__)
def case(request, tmp_path_factory):
    # Hundreds of forgeries are verified, and the Monte Carlo step is most of the time of each.
    with short_monte_carlo_step():
        return Case(request.param, tmp_path_factory.mktemp("forged"))


def changes(value, path=()):
    """Yield the path of each field with another value for it, and a new field for each object."""
    name = next((part for part in reversed(path) if isinstance(part, str)), None)
    if isinstance(value, dict):
        yield (*path, "secret"), 0.777
        for key, item in value.items():
            yield from changes(item, (*path, key))
    elif isinstance(value, list) and value:
        yield path, value[:-1]
        yield from [(path, value[::-1])] if value != value[::-1] else []
        for index in {0, len(value) - 1}:
            yield from changes(value[index], (*path, index))
    elif value is None or value == [] or (isinstance(value, str) and name in OTHER_VALUES):
        assert name in OTHER_VALUES, f"Say in OTHER_VALUES how {path} could be forged."
        others = OTHER_VALUES[name]
        if isinstance(value, str) and not isinstance(others[0], str):
            others = [f"{value}7"]
        yield from ((path, other) for other in others if other != value)
    elif isinstance(value, bool):
        yield path, not value
    elif isinstance(value, int):
        yield path, value + 1
    else:
        yield path, f"{value}7" if isinstance(value, str) else value * 0.9 - 1e-8


def changed(fields, path, value):
    parent = fields = copy.deepcopy(fields)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return fields


def leaves(value):
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [leaf for item in items for leaf in leaves(item)]
    return [] if value is None else [json.dumps(value)]


def test_a_changed_or_added_field_fails_or_is_printed_as_the_issuers_choice(case):
    tried = list(changes(case.fields))
    assert len(tried) > 20
    for path, value in tried:
        try:
            result = case.verify(changed(case.fields, path, value), case.cert._arrays)
        except kg.VerificationError:
            continue
        except ValueError as error:  # the rows lack the columns or the shape that the forger names
            if str(error).startswith(("Expected one column named", "Expected `x` of shape")):
                continue
            raise
        assert path[-1] != "secret", path
        printed = [line for line in result.choices if line not in " ".join(case.honest.split())]
        is_default = path[-1] in ("header", "meaning_version") or value == []
        shown = " ".join(printed)
        assert str(result) != case.honest, path
        assert is_default or all(leaf in shown for leaf in leaves(value)), (path, value, printed)


def test_a_changed_or_added_array_fails(case):
    with pytest.raises(kg.VerificationError, match="not one of this method's"):
        case.verify(case.fields, case.cert._arrays | {"secret": np.zeros(1)})
    for name, array in case.cert._arrays.items():
        others = [array[:-1]]
        if array.dtype == bool:
            others.append(~array)
        elif array.dtype == np.float32:
            # Weights that were fitted again may differ in their last digit, and drawn ones may not.
            is_refitted = case.cert.method == "compression"
            others.append(
                array * np.float32(1.00001) if is_refitted else np.nextafter(array, np.float32(99))
            )
        elif name != "answers" or case.cert.threshold is None:  # a threshold replaces them
            others.append(array + 1 if array.dtype.kind == "u" else array[::-1])
        for other in others:
            with pytest.raises(kg.VerificationError):
                case.verify(case.fields, case.cert._arrays | {name: other})


def test_the_cases_cover_every_kind_of_record():
    methods = {kind.__struct_config__.tag for kind in storage.AnyRecord.__args__}
    names = " ".join(make.__name__ for make in CASES).replace("function", "holdout")
    assert [method for method in methods if method not in names] == []


@short_monte_carlo_step()
def test_the_order_of_a_tables_columns_is_not_the_issuers_to_choose(tmp_path):
    x, y = table_rows()
    certs = [
        quickly_certified(
            x, y, "data_free", kg.build_table_mlp(x[list(order)], (), ["no", "yes"]), epochs=2
        )
        for order in (x.columns, x.columns[::-1])
    ]
    assert certs[0]._record == certs[1]._record
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("keras_gibbs_core.provenance.pac_bayes.scaling.key", list(x).index)
        quickly_certified(
            x, y, "data_free", kg.build_table_mlp(x, (), ["no", "yes"]), epochs=2
        ).save(tmp_path)
    with pytest.raises(kg.VerificationError, match="order of their names"):
        kg.verify(tmp_path, x, y)


@short_monte_carlo_step()
def test_a_scale_that_is_right_in_float64_and_overflows_in_float32_fails(tmp_path):
    """The forger's own arithmetic is honest, and only the check of the shipped model is skipped."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "keras_gibbs_core.provenance.pac_bayes.scaling.choose_exponent", lambda *_: -127
        )
        patch.setattr("keras_gibbs_core.provenance.trained.refuse_missed_errors", lambda *_: None)
        honest = kg.certificates.pac_bayes.Problem
        patch.setattr(
            kg.certificates.pac_bayes, "Problem", lambda x, *rest, **more: honest(X, *rest, **more)
        )
        model = kg.build_mlp(6, (), 2, use_bias=False)
        with np.errstate(over="ignore"):
            cert = quickly_certified(X, Y, "data_free", model)
    cert.save(tmp_path)
    assert cert.error_bound < 0.4
    with pytest.raises(kg.VerificationError, match="float32 model that ships errs"):
        kg.verify(tmp_path, X, Y)


@pytest.mark.parametrize("change", ["activation", "spread"])
def test_a_model_file_with_the_same_weights_and_other_layers_fails(change, tmp_path):
    fixture = ROOT / "saved_models" / "table_v1"
    shutil.copytree(fixture / "run", tmp_path / "run", ignore=shutil.ignore_patterns("saved_model"))
    model = keras.saving.load_model(tmp_path / "run/model.keras")
    if change == "activation":
        model.get_layer("hidden_1").activation = keras.activations.tanh
    else:
        model.layers[1].function.spreads[0] *= -1
    model.save(tmp_path / "run/model.keras")
    data = kg.datasets.load(fixture / "loans.csv", label="defaulted", drop="id", group="customer")
    with pytest.raises(kg.VerificationError, match="certified model's layers"):
        kg.verify(tmp_path / "run", data.x_train, data.y_train)


def test_format_1_cannot_swap_a_table_models_class_names(tmp_path):
    runs = ROOT / "saved_models" / "runs_v1"
    record, arrays, model = storage.unpack(runs / "certified")
    swapped = msgspec.structs.replace(record, class_names=record.class_names[::-1])
    for name, content in storage.pack(swapped, arrays, model.read_bytes()).items():
        (tmp_path / name).write_bytes(content)
    data = kg.datasets.load(runs / "new.csv", **msgspec.to_builtins(record.source.options))
    with pytest.raises(kg.VerificationError, match="class_names"):
        kg.verify(tmp_path, data.x_train, data.y_train)


def test_a_long_list_of_missing_values_gets_a_caution(tmp_path):
    source = Source("train", Reading(label="y", missing=tuple(map(str, range(40)))))
    kg.certify_holdout(scores, X, Y)._with_source(source).save(tmp_path)
    lines = str(kg.verify(tmp_path, X, Y, model=scores)).splitlines()
    assert lines[1] == "Caution:"
    assert "The label is the column 'y'." in " ".join(lines)
