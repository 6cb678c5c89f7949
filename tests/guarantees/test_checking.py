import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras_gibbs_core.provenance.pac_bayes.network import Network, Setup, named
from keras_gibbs_core.provenance.pac_bayes.record import FrontLayer
from msgspec.structs import replace

import keras_gibbs as kg
import keras_gibbs_core
from helpers import ROOT, assert_same_weights, blobs
from keras_gibbs_core.certificates import rows as row_tools
from keras_gibbs_core.certificates import storage
from keras_gibbs_core.provenance.pac_bayes import accounting, counting


@pytest.fixture(scope="module")
def holdout(trained, rows):
    return kg.certify_holdout(lambda x: x[:, :3], *rows, per_class=True)


def forge(folder, record, arrays):
    """Write a certificate whose own hashes are all in order, as a forger would."""
    folder.mkdir(exist_ok=True)
    weights = [array for name, array in arrays.items() if name.startswith("weights_")]
    record = replace(record, weights_sha256=row_tools.array_hash(*weights))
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
            lambda b: b.replace(b'"format_version": 2', b'"format_version": 3'),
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
        ((x, np.r_[(y[0] + 1) % 3, y[1:]]), "some feature or label"),
        ((np.nextafter(x, np.float32(9)), y), "some feature or label"),
        ((x[::-1], y[::-1]), "another order"),
        ((x[1:], y[1:]), "500 rows"),
    ]:
        with pytest.raises(kg.VerificationError, match=message):
            kg.verify(tmp_path, *other)


def with_honest_arithmetic(cert, network, record, weights, rows):
    """A forgery whose counts and bounds follow from its weights, at no cost for drawing them."""
    counted = accounting.Counted(network.architecture.features(rows[0]), rows[1])
    setup = Setup.of(record)
    masks = {"wrong": counting.slack(network.architecture, weights, counted.features, rows[1]) <= 1}
    options = {"draw": record.draw, "delta": record.delta, "compared": 1}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(network.posterior), "draw", lambda *_: (weights, 0.0))
        key = network.key(setup, None)
        fields = accounting.compute_fields(network, setup, key, counted, masks, **options)
    record = replace(record, **fields)
    arrays = cert._arrays | network.arrays() | named("weights", weights) | masks
    return replace(record, statements=accounting.statements(record)), arrays


def test_the_posteriors_mean_cannot_pose_as_the_draw(data_free, rows, tmp_path):
    network = Network.from_stored(data_free._record, data_free._arrays)
    mean = [part.astype("float32") for part, _ in network.posterior.moments(network.prior)]
    with pytest.raises(kg.VerificationError, match="not the draw"):
        kg.verify(
            forge(
                tmp_path, *with_honest_arithmetic(data_free, network, data_free._record, mean, rows)
            ),
            *rows,
        )


def test_trained_weights_cannot_pose_as_a_data_free_prior(data_free, rows, tmp_path):
    honest, weights = (
        Network.from_stored(data_free._record, data_free._arrays),
        data_free.model.get_weights(),
    )
    zeros = tuple(np.zeros_like(weight) for weight in weights)
    prior = type(honest.prior)(tuple(weights), ()).on_grid([0] * 4)
    network, record = (
        Network(honest.architecture, prior, type(honest.posterior)(zeros, zeros)),
        replace(data_free._record, prior_grid=(0,) * 4),
    )
    drawn = [
        part.astype("float32")
        for part in network.posterior.draw(prior, network.key(Setup.of(record), None), record.draw)[
            0
        ]
    ]
    record, arrays = with_honest_arithmetic(data_free, network, record, drawn, rows)
    assert record.error_bound < data_free.error_bound
    with pytest.raises(kg.VerificationError, match="not the draw"):
        kg.verify(forge(tmp_path, record, arrays), *rows)


def test_trained_values_cannot_hide_in_the_input_scaling(data_free, rows, tmp_path):
    front = FrontLayer("Standardize", {"offset": [0.0] * 6, "scale": [1, 1, 1, 99, 99, 99]})
    record = replace(
        data_free._record, architecture=replace(data_free._record.architecture, front=(front,))
    )
    with pytest.raises(kg.VerificationError, match="input scaling"):
        kg.verify(forge(tmp_path, record, data_free._arrays), *rows)


def test_a_held_out_models_errors_are_recounted(trained, holdout, rows, tmp_path):
    x, y = blobs(200, seed=4)
    cert = kg.certify_holdout(trained, x, y)
    cert.save(tmp_path / "keras")
    assert "The model's errors were counted again." in kg.verify(tmp_path / "keras", x, y).checked
    with pytest.raises(kg.VerificationError, match="weights_sha256"):
        kg.verify(tmp_path / "keras", x, y, model=kg.build_mlp(6, (8, 5), 3))
    holdout.save(tmp_path / "callable")
    assert any("not stored" in line for line in kg.verify(tmp_path / "callable", *rows).trusted)
    kg.verify(tmp_path / "callable", *rows, model=lambda x: x[:, :3] + 1e-6 * x[:, 3:])
    with pytest.raises(kg.VerificationError, match="errors differ"):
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
    assert [str(result).split(":")[0] for result in results] == [
        "Verified from recorded answers only (holdout; no model was run)",
        "Verified guarantee (holdout; the model was run again on the rows)",
        "Verified guarantee (data_free; the model was run again on the rows)",
        "Verified guarantee (data_free; the errors were counted again in float64; the float32 "
        "model was not run)",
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


def test_a_certificate_in_format_1_is_saved_again_as_it_was(tmp_path):
    for folder in ("certificates_v1/learned", "runs_v1/function"):
        kg.load_certificate(ROOT / "saved_models" / folder).save(tmp_path / folder)
        records = [root / folder / "certificate.json" for root in (ROOT / "saved_models", tmp_path)]
        assert json.loads(records[0].read_text()) == json.loads(records[1].read_text())
