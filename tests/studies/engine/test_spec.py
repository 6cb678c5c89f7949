import pandas as pd
import pytest

from helpers import cli
from keras_gibbs.studies.catalogue import paper, selection
from keras_gibbs.studies.engine import spec

HEAD = 'format_version = 1\n[[study]]\nname = "mine"\ndataset = "diagonals"\n'


def test_the_printed_spec_is_the_studies(tmp_path):
    (tmp_path / "spec.toml").write_text(cli("reproduce", "--print-spec").stdout)
    assert spec.read(tmp_path / "spec.toml") == selection.select()
    assert {study.name for study in selection.select()} >= set(paper.NAMES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "[study.settings]\nepoch = 3", "Did you mean 'epochs'"),
        (HEAD + "[study.grid]\nlearning_rate = [0.1, -1]", "`learning_rate`.* > 0.*Received: -1"),
        (HEAD + "[study.grid]\nlearning_rate = [nan]", "`learning_rate`.*Received: nan"),
        (HEAD + "[study.settings]\nrescale = inf", "`rescale`.*Received: inf"),
        (HEAD + "[study.settings]\nepochs = true", "`epochs`.*Received: True"),
        (HEAD + "[study.settings]\nconfusion = 5", "`confusion` needs `examples`"),
        (HEAD + "measures = ['sharpnes']", "Did you mean 'sharpness'"),
        (HEAD + "seeds = []", "`seeds`.*length >= 1"),
        (HEAD.replace('dataset = "diagonals"', ""), "missing required field `dataset`"),
        (HEAD.replace("[[study]]", "[study]"), "`study`: Expected `array`"),
        (HEAD + "[study.grid]\nhidden = [64, 32]", "list of widths"),
        (HEAD + "[study.grid]\nepochs = 3", "`epochs` must be a list"),
        (HEAD + "[study.settings]\noptimizer = 'adamm'", "Did you mean 'adam'"),
        (HEAD + "[study.settings]\nexamples = 999", "diagonals has 256"),
        (HEAD + "seeds = [1, 1]", "twice"),
        (HEAD + "[[study.arms]]\nepochs = 1", "`label`"),
        (HEAD.replace("mine", "../mine"), "`name` must be up to 60 letters"),
        (HEAD.replace("= 1", "= 2"), "Upgrade keras-gibbs"),
        (HEAD + "oops", "line 5|end of document"),
    ],
    ids=range(19),
)
def test_a_mistake_is_named_before_any_training(tmp_path, text, message):
    (tmp_path / "spec.toml").write_text(text)
    printed = cli("sweep", tmp_path / "spec.toml", "--out", tmp_path / "out", status=2).stderr
    assert pd.Series([printed]).str.contains(message).all(), printed
    assert not (tmp_path / "out").exists()
