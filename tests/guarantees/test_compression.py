"""`train_compressed` as users meet it. The theorem's conditions are tested in `core/`."""

import json
import runpy
import shutil

import keras
import numpy as np
import pandas as pd
import polars as pl
import pytest
from msgspec.structs import replace

import keras_gibbs as kg
import keras_gibbs_core as core
from helpers import ROOT, blobs, cli, loans, python
from keras_gibbs_core.certificates import storage
from keras_gibbs_core.records import array_hash

FIXTURE = ROOT / "saved_models" / "compression_v2"
MAKER = runpy.run_path(str(ROOT / "saved_models" / "make_compression.py"))
NAMES = np.array(["west", "east", "north"])
X, Y = blobs(300, distance=3.0)


@pytest.fixture(scope="module")
def cert():
    return kg.train_compressed(X, NAMES[Y], progress=False)


@pytest.fixture
def folder(cert, tmp_path):
    cert.save(tmp_path / "certificate")
    return tmp_path / "certificate"


@pytest.mark.core
def test_the_bound_counts_the_picks_and_the_errors_of_the_model_that_ships(cert):
    wrong = np.sort(NAMES)[cert.model.predict(X, verbose=0).argmax(axis=1)] != NAMES[Y]
    k = len({*cert.picked, *np.flatnonzero(wrong)})
    # 16 settings, and the rounds 0, 2, ..., 52, since 53 full rounds would pick all 300 rows.
    assert cert.error_bound == kg.bounds.compression(k, 300, delta=0.05 / (16 * 27))
    assert cert.empirical_error == wrong.mean()
    x, y = blobs(5000, seed=1, distance=3.0)
    assert np.mean(cert.predict(x)["answer"] != NAMES[y]) < cert.error_bound < 0.25


def test_comparing_is_paid_for(cert):
    other = kg.train_compressed(X, NAMES[Y], compared=5, delta=0.25, progress=False)
    assert other.error_bound == pytest.approx(cert.error_bound, rel=1e-12)


@pytest.mark.core
def test_the_hidden_layer_is_a_distribution_over_the_picked_rows(cert):
    probabilities = cert.model.gibbs(X[cert.picked])["hidden_1"]["probabilities"]
    assert probabilities.argmax(axis=1).tolist() == list(range(len(cert.picked)))
    assert f"contains {len(cert.picked)} of the training rows" in str(cert)


def test_the_model_saves_and_exports_like_any_other(cert, tmp_path):
    import tensorflow as tf

    logits = cert.model.predict(X, verbose=0)
    cert.model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert isinstance(loaded, kg.GibbsMLP)
    np.testing.assert_array_equal(loaded.predict(X, verbose=0), logits)
    cert.export(tmp_path / "export")
    served = tf.saved_model.load(str(tmp_path / "export"))
    labels = np.argsort(np.argsort(NAMES))[Y]
    bound = served.signatures["bound"](x=X, y=labels.astype("int32"))["energy_bound"]
    assert float(bound) == pytest.approx(-logits[np.arange(300), labels].mean(), rel=1e-4)
    assert kg.verify(tmp_path / "export", X, NAMES[Y]).error_bound == cert.error_bound


def test_the_model_refuses_its_own_rows_as_held_out_ones(folder):
    with pytest.raises(kg.SeenDataError):
        kg.certify_holdout(kg.load_certificate(folder).model, X, NAMES[Y], classes=sorted(NAMES))


def rewrite(folder, arrays=None, **fields):
    """Change a certificate as a forger would, with all its hashes made anew."""
    stored = storage.unpack(folder)
    arrays = stored.arrays | (arrays or {})
    weights = array_hash(arrays["kernel"], arrays["bias"], arrays["output"])
    record = replace(
        stored.record,
        model=replace(stored.record.model, weights_sha256=weights),
        provenance=replace(stored.record.provenance, **fields),
    )
    for name, content in storage.pack(record, arrays, None).items():
        (folder / name).write_bytes(content)


def test_a_swapped_pick_is_refused(cert, folder):
    picked = cert.picked
    picked[-1] = min(set(range(300)) - set(picked))
    rewrite(folder, {"picked": picked})
    with pytest.raises(kg.VerificationError, match="picks differ"):
        core.verify(folder, X, NAMES[Y])


@pytest.mark.parametrize("name", ["offset", "scale", "kernel", "bias", "output"])
def test_one_altered_weight_is_refused(name, folder):
    array = storage.unpack(folder).arrays[name].copy()
    array.flat[np.abs(array).argmax()] *= 1.00001
    rewrite(folder, {name: array})
    with pytest.raises(kg.VerificationError, match=f"another `{name}`"):
        core.verify(folder, X, NAMES[Y])


@pytest.mark.parametrize("entry", [{"rounds": 54}, {"rounds": 3}, {"setting": "my own"}])
def test_an_entry_that_is_not_paid_for_is_refused(entry, folder):
    rewrite(folder, **entry)
    with pytest.raises(kg.VerificationError, match="not in the list"):
        core.verify(folder, X, NAMES[Y])


@pytest.mark.core
def test_stored_certificates_verify():
    for name, (x, y, options) in MAKER["examples"]().items():
        result = kg.verify(FIXTURE / name, x, y, groups=options.get("groups"))
        assert "the model was run on every row; the training was repeated" in result.headline


@pytest.mark.core
def test_every_setting_picks_what_it_did_when_it_was_released():
    assert MAKER["every_setting"]() == json.loads((FIXTURE / "every_setting.json").read_text())


@pytest.mark.parametrize(("threads", "processor"), [("1", "Nehalem"), ("3", "")])
def test_a_certificate_verifies_with_other_arithmetic_and_no_framework(
    threads, processor, tmp_path
):
    x, y, _ = MAKER["examples"]()["images"]
    np.savez(tmp_path / "rows.npz", x=x, y=y)
    code = """
import sys, numpy, keras_gibbs_core
rows = numpy.load(sys.argv[2])
print(keras_gibbs_core.verify(sys.argv[1], rows["x"], rows["y"]).recounted, "keras" in sys.modules)
"""
    blas = {"OPENBLAS_NUM_THREADS": threads} | (
        {"OPENBLAS_CORETYPE": processor} if processor else {}
    )
    assert python(code, FIXTURE / "images", tmp_path / "rows.npz", **blas) == "True False\n"


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_numbers_of_any_scale_need_no_scaling(scale, cert):
    other = kg.train_compressed((X + 100) * [1, 1e3, 1, 1e-3, 1, 1] * scale, Y, progress=False)
    assert other.error_bound < cert.error_bound + 0.06


def test_the_progress_bar_ends_at_the_guarantee(capsys):
    cert = kg.train_compressed(X[:40, 0], 1 * (X[:40, 0] > 1), class_names=["low", "high"])
    shown = capsys.readouterr().err
    assert "(estimate)" in shown
    assert f"bound {np.ceil(1e4 * cert.error_bound) / 100:.2f}% (guarantee)" in shown
    assert list(cert.predict(X[:1, :1])) == ["answer", "probability_low", "probability_high"]


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (X, Y[:-1], {}, "300 rows and `y` has 299"),
        (X, 0 * Y, {}, "2 to 1,000 classes"),
        (np.where(np.eye(300, 6, -4), np.nan, X), Y, {}, "row 4 is not"),
        (["a text"] * 300, Y, {}, "embeddings"),
        (X, Y, {"features": "dct"}, "needs images"),
        (pd.DataFrame(X), Y, {"features": "dct"}, "is a table"),
        (pd.DataFrame({"day": pd.date_range("2020", periods=300)}), Y, {}, "dates"),
        (X, NAMES[Y], {"class_names": ["west", "east"]}, "'north'"),
        (X, NAMES[Y], {"class_names": ["wests", "easts", "norths"]}, "'west'"),
        (X, Y, {"assume": ["luck"]}, "premise"),
        (np.broadcast_to(np.float32(0), (1000, 224, 224, 3)), np.arange(1000) % 2, {}, "GB"),
        (X, Y, {"delta": 1}, "`delta`"),
    ],
)
def test_bad_input_is_refused_with_its_cause(x, y, options, message):
    with pytest.raises(ValueError, match=message):
        kg.train_compressed(x, y, progress=False, **options)


def test_the_command_trains_draws_its_figure_and_verifies(tmp_path):
    loans(500).to_csv(tmp_path / "loans.csv", index=False)
    run = tmp_path / "run"
    command = [
        "train",
        tmp_path / "loans.csv",
        "--out",
        run,
        "--label",
        "defaulted",
        "--drop",
        "id",
    ]
    command += ["--group", "customer", "--certified", "compression", "--json"]
    guarantees = json.loads(cli(*command).stdout)["guarantees"]
    assert guarantees["method"] == "compression"
    lowest = pd.read_csv(run / "rounds.csv")["error_bound"].min()
    assert lowest == pytest.approx(guarantees["error_bound"], rel=1e-12)
    assert "training was repeated" in cli("verify", run, tmp_path / "loans.csv").stdout
    (run / "rounds.png").unlink()
    shutil.rmtree(run / "certificate")
    assert "compressing" not in cli(*command).stderr
    assert (run / "rounds.png").read_bytes().startswith(b"\x89PNG")
    assert "no --hidden" in cli(*command, "--epochs", 3, status=2).stderr


def test_a_polars_frame_is_read_by_the_names_of_its_columns():
    table = pl.DataFrame(X[:120], schema=list("abcdef"))
    cert = kg.train_compressed(table, Y[:120], progress=False)
    answers = cert.predict(table.select(list("fedcba")))["answer"].to_numpy()
    assert np.mean(answers != Y[:120]) == cert.empirical_error < 0.2


def test_the_headline_names_what_the_issuer_was_free_to_choose(cert, tmp_path):
    """The best of many columns of noise, or a list of missing values, could fit the labels."""
    assert "its 6 inputs, and any encoder that made them, were chosen" in str(cert).splitlines()[0]
    table = pd.DataFrame({"size": X[:100, 0].round(2), "y": Y[:100] == 0})
    table.to_csv(tmp_path / "t.csv", index=False)
    spellings = list(map(str, table["size"][table["y"]].unique()))
    data = kg.datasets.load(tmp_path / "t.csv", label="y", missing=spellings, test_size=0)
    kg.train_compressed(data.train, progress=False).save(tmp_path / "cert")
    first = str(kg.verify(tmp_path / "cert", data.train)).splitlines()[0]
    assert f"1 columns, their kinds and the {len(spellings)} value(s) read as missing" in first


def test_the_attributes_of_a_frame_have_no_say():
    table = pd.DataFrame({"size": X[:100, 0]})
    plain = kg.train_compressed(table, Y[:100], progress=False)
    table.attrs["keras_gibbs_meaning"] = {"missing": list(map(str, X[:100, 0][Y[:100] == 1]))}
    assert kg.train_compressed(table, Y[:100], progress=False).record == plain.record
