"""Rows that a model has seen get no held-out guarantee, and fresh rows are not taken for them."""

import types

import keras
import numpy as np
import pandas as pd
import pytest

import keras_gibbs as kg
from helpers import ROOT, blobs


def test_a_fitted_model_is_known_inside_another(trained, data):
    nested = keras.Sequential([keras.Input((6,)), trained, keras.layers.Softmax()])
    with pytest.raises(kg.SeenDataError, match="fitted on"):
        kg.certify_holdout(nested, data[0][:100], data[1][:100])
    with pytest.raises(kg.SeenDataError, match="The model in `against`"):
        kg.certify_holdout(lambda x: x[:, :3], *data, against=nested)


def test_a_loaded_certificates_models_know_its_rows(learned, rows, tmp_path):
    learned.save(tmp_path)
    loaded = kg.load_certificate(tmp_path)
    for model in (loaded.model, loaded.prior_model, learned.prior_model):
        with pytest.raises(kg.SeenDataError):
            kg.certify_holdout(model, rows[0][:200], rows[1][:200])
    assert kg.certify_holdout(loaded.model, *blobs(200, seed=3)).n == 200


def test_a_model_from_format_1_knows_its_whole_set():
    data = kg.datasets.load("mnist_sample")
    model = kg.load_certificate(ROOT / "saved_models/certificates_v1/data_free").model
    with pytest.raises(kg.SeenDataError):
        kg.certify_holdout(model, data.x_test[::-1], data.y_test[::-1])


def test_where_nothing_is_known_the_first_sentence_makes_it_a_condition(data):
    first = str(kg.certify_holdout(lambda x: x[:, :3], *data)).splitlines()[0]
    assert "provided that it was not trained, tuned or picked on the counted rows" in first


def test_unknown_categories_and_coarse_columns_raise_no_false_alarm():
    generator = np.random.default_rng(0)
    messages = pd.DataFrame({"text": [f"see you at {row}" for row in range(700)]})
    common = generator.integers(3, size=(3000, 1))
    coarse = pd.DataFrame(common + generator.integers(3, size=(3000, 4))).add_prefix("c")
    for table, seen in ((messages, 400), (coarse, 2000)):
        y = generator.integers(2, size=len(table))
        model = kg.build_table_mlp(table[:seen], (), ["no", "yes"])
        assert kg.certify_holdout(model, table[seen:], y[seen:]).n == len(table) - seen


def test_the_file_with_a_cut_off_knows_the_rows_that_chose_it(tmp_path):
    model = kg.build_mlp(6, (), 2)
    model.set_weights([np.eye(6, 2), np.zeros(2)])
    x, y = blobs(400, classes=2)
    kg.certify_holdout(model, x, y, require={"recall": 0.8}).save(tmp_path)
    assert kg.verify(tmp_path, x, y).recounted
    assert kg.certify_holdout(kg.load_certificate(tmp_path).model, x, y).n == 400
    with pytest.raises(kg.SeenDataError):
        kg.certify_holdout(keras.saving.load_model(tmp_path / "model.keras"), x, y)


def test_a_table_model_must_read_missing_values_as_the_counted_rows_were_read(tmp_path):
    x, y = blobs(200, classes=2)
    table = pd.DataFrame({"size": np.where(y, -999, x[:, 0]), "y": y})
    table.to_csv(tmp_path / "t.csv", index=False)
    data = kg.datasets.load(tmp_path / "t.csv", label="y", missing=["-999"])
    model = kg.build_table_mlp(data.train.x, (), data.class_names)
    with pytest.raises(ValueError, match="'-999' was read as missing"):
        kg.certify_holdout(model, data.test)
    with pytest.raises(ValueError, match="'-999' was read as missing"):
        kg.train_certified(model, data.train, prior="data_free")


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore")
def test_the_rows_of_a_data_loader_are_remembered(data):
    import torch

    rows = torch.utils.data.TensorDataset(*map(torch.tensor, data))
    model = kg.build_mlp(6, (4,), 3, seed=0)
    model.fit(torch.utils.data.DataLoader(rows, 64), verbose=0)
    with pytest.raises(kg.SeenDataError, match="fitted on"):
        kg.certify_holdout(model, *data)


def test_a_function_that_asks_a_certificate_is_held_to_what_that_knows(trained, data):
    fresh = blobs(600, seed=11)
    held = types.SimpleNamespace(
        certificate=kg.certify_holdout(trained, *fresh, require={"answered_error": 0.6})
    )

    def model(x):
        return held.certificate.predict(x)["answer"].fillna(0).astype(int)

    with pytest.raises(kg.SeenDataError, match="fitted on"):
        kg.certify_holdout(model, *data)
    with pytest.raises(kg.SeenDataError, match="fitted on"):
        kg.certify_holdout(lambda x: model(x / 2), data[0] * 2, data[1])
    with pytest.raises(kg.SeenDataError, match="got its cut-off"):
        kg.certify_holdout(model, *fresh)
    assert kg.certify_holdout(model, *blobs(200, seed=12)).n == 200
