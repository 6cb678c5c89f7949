"""Images keep the scale on which they were certified, by every path."""

import numpy as np
import pandas as pd
import pytest

import keras_gibbs as kg
from helpers import cli


def images(rows, seed):
    """The class is the brightness, so that the other scale gives other answers."""
    generator = np.random.default_rng(seed)
    y = generator.integers(2, size=rows)
    return (60 + 100 * y[:, None, None] + generator.integers(40, size=(rows, 4, 4))).astype("u1"), y


X, Y = images(300, seed=0)
NEW, NEW_Y = images(100, seed=1)


@pytest.mark.parametrize("divisor", [1, 255])
def test_the_commands_read_bytes_as_the_model_was_certified(divisor, tmp_path):
    cert = kg.train_compressed(X if divisor == 1 else X / np.float32(255), Y, progress=False)
    cert.save(tmp_path / "cert")
    np.savez(tmp_path / "rows.npz", x=X, y=Y)
    np.savez(tmp_path / "new.npz", x=NEW, y=NEW_Y)
    cli("predict", tmp_path / "cert", tmp_path / "new.npz", "--out", tmp_path / "answers.csv")
    assert pd.read_csv(tmp_path / "answers.csv")["answer"].tolist() == NEW_Y.tolist()
    assert "Verified guarantee" in cli("verify", tmp_path / "cert", tmp_path / "rows.npz").stdout
    cli("certify", tmp_path / "cert", tmp_path / "new.npz", "--out", tmp_path / "again")
    assert kg.load_certificate(tmp_path / "again").empirical_error == 0


def test_a_certificate_states_its_scale_and_refuses_the_other():
    of_bytes = kg.certify_holdout(lambda x: x.mean(axis=(1, 2)) > 130, X, Y)
    of_fractions = kg.certify_holdout(lambda x: x.mean(axis=(1, 2)) > 0.5, X / 255, Y)
    assert "pass an image's bytes unscaled" in str(of_bytes)
    assert "divide an image's bytes by 255" in str(of_fractions)
    with pytest.raises(ValueError, match="not on the scale"):
        of_bytes.predict(NEW / 255)
    with pytest.raises(ValueError, match="not on the scale"):
        of_fractions.predict(NEW)
    with pytest.raises(ValueError, match="not on the scale"):
        of_fractions.predict(NEW / 127.5 - 1)
    with pytest.raises(ValueError, match="not on the scale"):
        kg.certify_holdout(of_bytes.model, NEW, NEW_Y, against=of_fractions)
