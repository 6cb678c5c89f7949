import dataclasses

import pandas as pd
import pytest

from helpers import cli
from keras_gibbs.studies.catalogue import paper, selection, verdicts
from keras_gibbs.studies.engine import spec
from keras_gibbs.studies.engine.settings import Settings
from keras_gibbs.studies.engine.tables import StudyTables

HEAD = 'format_version = 1\n[[study]]\nname = "mine"\ndataset = "diagonals"\n'


def test_the_printed_spec_is_the_studies(tmp_path):
    (tmp_path / "spec.toml").write_text(cli("reproduce", "--print-spec").stdout)
    assert spec.read(tmp_path / "spec.toml") == selection.select()
    assert {study.name for study in selection.select()} >= set(paper.NAMES)


def test_studies_share_runs_and_keys_follow_settings_and_data():
    width, partition = (dict(paper.study(name, "mnist").runs()) for name in ("width", "partition"))
    assert width["MLP1"].key("a") == partition["MLP1"].key("a") != partition["MLP1"].key("b")
    assert width["MLP1"].key("a") != width["MLP2"].key("a")
    assert Settings.parse({"learning_rate": 1}).key("a") == Settings.parse(
        {"learning_rate": 1.0, "dropout": 0}
    ).key("a")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "[study.settings]\nepoch = 3", "Did you mean 'epochs'"),
        (HEAD + "[study.grid]\nlearning_rate = [0.1, -1]", "`learning_rate` must be"),
        (HEAD + "[study.grid]\nhidden = [64, 32]", "list of widths"),
        (HEAD + "[study.grid]\nepochs = 3", "must be a list"),
        (HEAD + "[study.settings]\noptimizer = 'adamm'", "Did you mean 'adam'"),
        (HEAD + "[study.settings]\nexamples = 999", "diagonals has 256"),
        (HEAD + "seeds = [1, 1]", "twice"),
        (HEAD + "[[study.arms]]\nepochs = 1", "`label`"),
        (HEAD.replace("mine", "../mine"), "`name` may hold"),
        (HEAD.replace("= 1", "= 2"), "Upgrade keras-gibbs"),
        (HEAD + "oops", "line 5|end of document"),
    ],
    ids=range(11),
)
def test_a_mistake_is_named_before_any_training(tmp_path, text, message):
    (tmp_path / "spec.toml").write_text(text)
    printed = cli("sweep", tmp_path / "spec.toml", "--out", tmp_path / "out", status=2).stderr
    assert pd.Series([printed]).str.contains(message).all(), printed
    assert not (tmp_path / "out").exists()


def width_verdicts(bounds, status="done", **changes):
    arms = [arm for arm in ("MLP1", "MLP2", "MLP3") for _ in range(3)]
    runs = pd.DataFrame(
        {"arm": arms, "test_error": range(9, 0, -1), "energy_bound": bounds, "status": status}
    )
    study = dataclasses.replace(paper.study("width", "mnist"), **changes)
    return verdicts.judge(StudyTables(study, runs, pd.DataFrame(), {}))["verdict"].tolist()


def test_verdicts_follow_the_results():
    assert width_verdicts(range(9, 0, -1)) == ["reproduced", "reproduced"]
    assert width_verdicts(range(9)) == ["reproduced", "contradicted"]
    assert width_verdicts([9, 8, 5, 6, 5, 4, 3, 2, 1]) == ["reproduced", "inconclusive"]
    assert width_verdicts([9, 8, 7, 6, 5, 4, 3, 2, float("nan")]) == ["reproduced", "inconclusive"]


def test_altered_or_unfinished_studies_get_no_verdict():
    assert width_verdicts(range(9), seeds=[0, 1, 3]) == ["no verdict"]
    assert width_verdicts(range(9), status=["done"] * 8 + ["failed"]) == ["not finished"]
    assert not any(map(selection.is_official, selection.select(datasets=["mnist"], quick=True)))
