import json
import shutil

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from msgspec.structs import replace

import keras_gibbs as kg
import keras_gibbs_core
from helpers import ROOT, assert_same_weights, blobs
from keras_gibbs_core.certificates import storage
from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.provenance.network import FrontLayer
from keras_gibbs_core.provenance.pac_bayes import accounting, gaussians
from keras_gibbs_core.provenance.pac_bayes.stochastic import StochasticNetwork, named
from keras_gibbs_core.records import array_hash


@pytest.fixture(scope="module")
def holdout(trained, rows):
    return kg.certify_holdout(lambda x: x[:, :3], *rows, per_class=True)


def forge(folder, record, arrays):
    """Write a certificate whose own hashes are all in order, as a forger would."""
    folder.mkdir(exist_ok=True)
    weights = [array for name, array in arrays.items() if name.startswith("weights_")]
    record = replace(record, model=replace(record.model, weights_sha256=array_hash(*weights)))
    for name, content in storage.pack(record, arrays, None).items():
        (folder / name).write_bytes(content)
    return folder


@pytest.mark.core
def test_saved_and_exported_certificates_load_and_verify(data_free, rows, tmp_path):
    data_free.save(tmp_path / "run")
    data_free.export(tmp_path / "served")
    for name in ("run", "served"):
        loaded = kg.load_certificate(tmp_path / name)
        assert str(loaded) == str(data_free)
        assert_same_weights(loaded.model, data_free.model)
        result = kg.verify(tmp_path / name, rows[0].astype("float64"), np.eye(3)[rows[1]])
        assert result.error_bound == data_free.error_bound
        assert any("independent" in line for line in result.trusted)
    with pytest.raises(FileExistsError):
        data_free.save(tmp_path / "run")
    served = tf.saved_model.load(str(tmp_path / "served"))
    np.testing.assert_allclose(served.serve(rows[0]), data_free.model(rows[0]), atol=1e-4)


@pytest.mark.core
@pytest.mark.parametrize("name", ["data_free", "learned", "holdout"])
def test_version_1_fixtures_still_verify(name):
    data, folder = (
        kg.datasets.load("mnist_sample"),
        ROOT / "saved_models" / "certificates_v1" / name,
    )
    expected = json.loads((folder / "certificate.json").read_text())["error_bound"]
    assert kg.verify(folder, data.x_test, data.y_test).error_bound == expected < 0.5


def test_an_export_with_other_weights_or_another_graph_fails(data_free, rows, tmp_path):
    data_free.export(tmp_path / "served")
    kg.build_mlp(6, (8,), 3).export(tmp_path / "other")
    assert not (tmp_path / "other/assets.extra/certificate.json").exists()
    shutil.copytree(tmp_path / "other/variables", tmp_path / "served/variables", dirs_exist_ok=True)
    with pytest.raises(kg.VerificationError, match="not the certified weights"):
        kg.verify(tmp_path / "served", *rows)
    shutil.copy(tmp_path / "other/saved_model.pb", tmp_path / "served")
    with pytest.raises(kg.VerificationError, match="saved_model.pb has changed"):
        kg.verify(tmp_path / "served", *rows)


def test_careless_edits_and_damage_are_named(data_free, rows, tmp_path):
    data_free.save(tmp_path)
    for name, edit, message in [
        (
            "certificate.json",
            lambda b: b.replace(b'"delta": 0.05', b'"delta": 0.01'),
            "has been changed",
        ),
        ("certificate.json", lambda b: b[:100], "damaged"),
        (
            "certificate.json",
            lambda b: b.replace(b'"format_version": 3', b'"format_version": 4'),
            "Upgrade",
        ),
        ("arrays.npz", lambda b: b[:100], "cut short"),
    ]:
        whole = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(edit(whole))
        with pytest.raises(kg.VerificationError, match=message):
            kg.load_certificate(tmp_path)
        (tmp_path / name).write_bytes(whole)


def test_a_certificate_cannot_reach_outside_its_folder(data_free, tmp_path):
    data_free.save(tmp_path / "run")
    (tmp_path / "run/arrays.npz").rename(tmp_path / "elsewhere.npz")
    (tmp_path / "run/arrays.npz").symlink_to(tmp_path / "elsewhere.npz")
    with pytest.raises(kg.VerificationError, match="link out of it"):
        kg.load_certificate(tmp_path / "run")


def test_other_data_fails(data_free, rows, tmp_path):
    data_free.save(tmp_path)
    x, y = rows
    for other, message in [
        ((x, np.r_[(y[0] + 1) % 3, y[1:]]), "other values or labels"),
        ((np.nextafter(x, np.float32(9)), y), "other values or labels"),
        ((x[::-1], y[::-1]), "another order"),
        ((x[1:], y[1:]), "500 rows"),
    ]:
        with pytest.raises(kg.VerificationError, match=message):
            kg.verify(tmp_path, *other)


def with_honest_arithmetic(cert, network, setup, weights, rows):
    """A forgery whose counts and bounds follow from its weights, at no cost for drawing them."""
    record = cert.record
    counted = accounting.Counted(network.architecture.features(rows[0]), rows[1])
    key = setup.key("data_free", network, record.rows.fingerprint, None)
    figures = replace(accounting.figures(network, key, 0, counted), nats=0.0)
    provenance = replace(record.provenance, setup=setup, draw=0, figures=figures)
    outcomes = Outcomes.of_errors(rows[1], counted.slack(network.architecture, weights) <= 1, 3)
    statements = provenance.statements(record.plan, outcomes, {})
    assert statements[0].bound < cert.error_bound, "the forgery must be worth making"
    arrays = cert.arrays | network.arrays() | named("weights", weights)
    return replace(record, provenance=provenance, statements=statements), arrays


def test_the_posteriors_mean_cannot_pose_as_the_draw(data_free, rows, tmp_path):
    provenance = data_free.record.provenance
    network = provenance.stochastic_network(data_free.arrays)
    mean = [part.astype("float32") for part, _ in network.posterior.moments(network.prior)]
    forge(tmp_path, *with_honest_arithmetic(data_free, network, provenance.setup, mean, rows))
    with pytest.raises(kg.VerificationError, match="not the draw"):
        kg.verify(tmp_path, *rows)


def test_trained_weights_cannot_pose_as_a_data_free_prior(data_free, rows, tmp_path):
    provenance = data_free.record.provenance
    architecture = provenance.stochastic_network(data_free.arrays).architecture
    weights = data_free.model.get_weights()
    zeros = tuple(np.zeros_like(weight) for weight in weights)
    prior = gaussians.Prior(tuple(weights), ()).on_grid([0] * 4)
    network = StochasticNetwork(architecture, prior, gaussians.Posterior(zeros, zeros))
    setup = replace(provenance.setup, prior_grid=(0,) * 4)
    key = setup.key("data_free", network, data_free.record.rows.fingerprint, None)
    drawn = [part.astype("float32") for part in network.posterior.draw(prior, key, 0)[0]]
    forge(tmp_path, *with_honest_arithmetic(data_free, network, setup, drawn, rows))
    with pytest.raises(kg.VerificationError, match="not the draw"):
        kg.verify(tmp_path, *rows)


def test_trained_values_cannot_hide_in_the_input_scaling(data_free, rows, tmp_path):
    front = FrontLayer("Standardize", {"offset": [0.0] * 6, "scale": [1, 1, 1, 99, 99, 99]})
    provenance = data_free.record.provenance
    shape = replace(provenance.setup.architecture, front=(front,))
    provenance = replace(provenance, setup=replace(provenance.setup, architecture=shape))
    forge(tmp_path, replace(data_free.record, provenance=provenance), data_free.arrays)
    with pytest.raises(kg.VerificationError, match="input scaling"):
        kg.verify(tmp_path, *rows)


def test_a_held_out_models_errors_are_recounted(trained, holdout, rows, tmp_path):
    x, y = blobs(200, seed=4)
    cert = kg.certify_holdout(trained, x, y)
    cert.save(tmp_path / "keras")
    assert kg.verify(tmp_path / "keras", x, y).recounted
    with pytest.raises(kg.VerificationError, match="weights differ"):
        kg.verify(tmp_path / "keras", x, y, model=kg.build_mlp(6, (8, 5), 3))
    holdout.save(tmp_path / "callable")
    assert not kg.verify(tmp_path / "callable", *rows).recounted
    kg.verify(tmp_path / "callable", *rows, model=lambda x: x[:, :3] + 1e-6 * x[:, 3:])
    with pytest.raises(kg.VerificationError, match="`error` differs"):
        kg.verify(tmp_path / "callable", *rows, model=lambda x: x[:, 3:])


def test_the_first_line_says_how_much_was_checked(holdout, data_free, rows, tmp_path):
    holdout.save(tmp_path / "function")
    data_free.save(tmp_path / "trained")
    results = [
        kg.verify(tmp_path / "function", *rows),
        kg.verify(tmp_path / "function", *rows, model=holdout.model),
        kg.verify(tmp_path / "trained", *rows),
        keras_gibbs_core.verify(tmp_path / "trained", *rows),
    ]
    in_float64 = [any("float32" in line for line in each.trusted) for each in results[2:]]
    assert in_float64 == [False, True]
    assert [str(result).split(":")[0] for result in results] == [
        "Not recounted (holdout; only its rows and its arithmetic were checked)",
        "Verified guarantee (holdout; the model was run on every row)",
        "Verified guarantee (data_free; the model was run on every row)",
        "Verified guarantee (data_free; the model was run on every row)",
    ]


def test_a_table_verifies_when_its_whole_numbers_are_read_back_as_floats(tmp_path):
    runs = ROOT / "saved_models" / "runs_v1"
    table = pd.read_csv(runs / "new.csv")
    x = table[["spend", "visits"]]
    y = table["renewed"] == "yes"
    kg.certify_holdout(lambda x: x["spend"] > 0, x, y).save(tmp_path)
    for folder in (tmp_path, runs / "function"):
        result = kg.verify(folder, x.astype(float).iloc[:, ::-1], y, model=lambda x: x["spend"] > 0)
        assert result.recounted


@pytest.mark.parametrize("route", ["data_free", "holdout"])
def test_an_unlisted_model_file_beside_the_record_fails(route, request, rows, tmp_path):
    request.getfixturevalue(route).save(tmp_path)
    kg.build_mlp(6, (8,), 3).save(tmp_path / "model.keras")
    with pytest.raises(kg.VerificationError, match="does not list it"):
        kg.verify(tmp_path, *rows)


def test_a_model_that_cannot_be_stored_safely_is_recounted_when_it_is_passed(rows, tmp_path):
    own_code = keras.layers.Lambda(lambda x: x[:, :3])
    model = keras.Sequential([keras.Input((6,)), own_code, keras.layers.Softmax()])
    with pytest.warns(UserWarning, match="saved without it"):
        kg.certify_holdout(model, *rows).save(tmp_path)
    assert kg.verify(tmp_path, *rows).headline.startswith("Not recounted")
    assert kg.verify(tmp_path, *rows, model=model).recounted
