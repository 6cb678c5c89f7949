"""A forger changes one thing and writes the hashes again. `verify` must fail, or print the change."""

import copy
import shutil
from unittest import mock

import keras
import msgspec
import numpy as np
import pytest

import keras_gibbs as kg
import keras_gibbs_core as core
from helpers import ROOT, blobs, loans, quickly_certified
from keras_gibbs.guarantees import training_set
from keras_gibbs.guarantees.training import routes
from keras_gibbs_core.certificates import storage
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.record import FORMAT_VERSION
from keras_gibbs_core.provenance.kinds import AnyProvenance
from keras_gibbs_core.provenance.pac_bayes import counting, scaling
from keras_gibbs_core.provenance.trained import GUARD_ARRAYS

X, Y = blobs(300, classes=2, distance=3.0)
GROUPS = np.arange(300) // 2
# What a field that is None, empty or one of a few words is changed to.
OTHER_VALUES = {
    "baseline": [{"rows": 100, "tails": None, "answers": [51, 51]}],
    "issued_as": [2],
    "row_error": [0.0],
    "only_class": [0],
    "old_error": [0.777],
    "old": [{"model": {}, "classes": ["0", "1"]}],
    "unlabelled": [{"rows": 77, "of": 777, "words": ["NA"]}],
    "source": [{"part": "train", "options": {"missing": ["secret"]}}],
    "groups": [{"by": None, "sha256": "f" * 64}],
    "assumed": [["independent"]],
    "pixels": ["0 to 1", "0 to 255"],
    "method": ["holdout", "data_free", "learned", "compression", "replay"],
    "features": [["dct"]],
    "optimizer": ["sgd"],
    "file": [{"name": "other.onnx", "sha256": "f" * 64}],
    "columns": [["other"]],
    "unscored_classes": [["1"]],
    "from_logits": [True, False],
    "positive": ["1"],
    "sides": ["both"],
    "side": ["at least"],
    "require": [{"rate": "error", "value": 0.777}],
    "costs": [[[0, 1], [7, 0]]],
    "losses": [[{"name": "error", "maximum": 7}]],
    "by": [[{"column": "other", "values": ["a"]}], "other"],
    "merged": [[["up", "Up"]]],
    "subgroup": ["other"],
    "input_exponent": [-127],
    "prior_grid": [[7, 7, 7, 7]],
    "front": [[{"kind": "Standardize", "arguments": {"offset": 0.0, "scale": -1.0}}]],
    "hidden": [[{"units": 7, "activation": "relu"}]],
    "activation": ["tanh"],
    "missing": [["secret"]],
    "decimal": [","],
    "vocabulary": [["secret"]],
}


def table_rows():
    table = loans(300)
    return table[["purpose", "income", "amount"]], table["defaulted"]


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


def replay_of_a_table():
    x, y = table_rows()
    model = kg.build_table_mlp(x, (2,), ["no", "yes"], dropout=0.2)
    cert = kg.train_replayable(model, x, y, epochs=2, groups=GROUPS, threshold=0.3, progress=False)
    return cert, (x, y), {"groups": GROUPS}


CASES = [
    data_free_table,
    learned_with_groups,
    compression_of_a_table,
    compression_of_images,
    replay_of_a_table,
]


def short_monte_carlo_step():
    return mock.patch.object(counting, "MONTE_CARLO_TRIALS", 1000)


def all_fields(value):
    """A record as JSON values, with the fields that it leaves out at their defaults."""
    if isinstance(value, msgspec.Struct):
        config = value.__struct_config__
        tag = {config.tag_field: config.tag} if config.tag else {}
        return tag | all_fields(msgspec.structs.asdict(value))
    if isinstance(value, dict):
        return {name: all_fields(item) for name, item in value.items()}
    return list(map(all_fields, value)) if isinstance(value, list | tuple) else value


class Case:
    """An honest certificate, and a way to verify a changed copy of it without Keras."""

    def __init__(self, make, folder):
        self.cert, self.rows, self.given = make()
        self.folder = folder
        self.fields = all_fields(self.cert.record)
        self.honest = str(self.verify(self.fields, self.cert.arrays))

    def verify(self, fields, arrays):
        fields = {"format_version": FORMAT_VERSION, **fields}
        for name, content in storage.pack_fields(fields, arrays, None).items():
            (self.folder / name).write_bytes(content)
        with short_monte_carlo_step():
            return core.verify(self.folder, *self.rows, **self.given)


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


def test_a_changed_or_added_field_fails_or_is_printed_as_the_issuers_choice(case):
    tried = [change for change in changes(case.fields) if change[0] != ("package_version",)]
    assert len(tried) > 50
    hidden = []
    for path, value in tried:
        try:
            result = case.verify(changed(case.fields, path, value), case.cert.arrays)
        except (kg.VerificationError, ValueError):  # the rows may lack what the forger names
            continue
        is_a_choice = path[0] not in ("statements", "indicators") and path[-1] != "secret"
        if str(result) == case.honest or not is_a_choice:
            hidden.append((path, value))
    assert hidden == []


def test_a_changed_or_added_array_fails(case):
    with pytest.raises(kg.VerificationError, match="not one of this method's"):
        case.verify(case.fields, case.cert.arrays | {"secret": np.zeros(1)})
    for name in sorted(case.cert.arrays.keys() - GUARD_ARRAYS):
        array = case.cert.arrays[name]
        if array.dtype != np.float32:
            other = array + 1
        elif case.cert.method == "compression":  # fitted again, so a last digit may differ
            other = array * np.float32(1.00001)
        else:
            other = np.nextafter(array, np.float32(99))
        for forged in (array[:-1], other):
            with pytest.raises(kg.VerificationError):
                case.verify(case.fields, case.cert.arrays | {name: forged})


def test_an_emptied_guard_gets_a_caution(case):
    emptied = case.cert.arrays | {name: case.cert.arrays[name][:0] for name in GUARD_ARRAYS}
    assert "does not recognize" not in case.honest
    assert "does not recognize" in case.verify(case.fields, emptied).cautions[0]


def test_the_cases_cover_every_method_that_trains():
    methods = [kind.__struct_config__.tag for kind in AnyProvenance.__args__ if kind.TRAINS]
    names = " ".join(make.__name__ for make in CASES)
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
    assert certs[0].record == certs[1].record
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("keras_gibbs_core.provenance.pac_bayes.scaling.key", list(x).index)
        quickly_certified(
            x, y, "data_free", kg.build_table_mlp(x, (), ["no", "yes"]), epochs=2
        ).save(tmp_path)
    with pytest.raises(kg.VerificationError, match="order of their names"):
        kg.verify(tmp_path, x, y)


@short_monte_carlo_step()
def test_a_scale_that_is_right_in_float64_and_overflows_in_float32_fails(tmp_path, monkeypatch):
    """The forger's arithmetic is honest, and only the model that ships is never run."""
    monkeypatch.setattr(scaling, "choose_exponent", lambda *_: -127)
    monkeypatch.setattr(routes, "training_rows", lambda features: (X, None))
    model = kg.build_mlp(6, (), 2, use_bias=False)
    with pytest.raises(kg.VerificationError, match="too large for float32"):
        quickly_certified(X, Y, "data_free", model)
    monkeypatch.setattr(training_set, "KERAS", Framework())
    cert = quickly_certified(X, Y, "data_free", model)
    cert.save(tmp_path)
    assert cert.error_bound < 0.5
    with pytest.raises(kg.VerificationError, match="too large for float32"):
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
