import pytest

from keras_gibbs.studies.catalogue import paper
from keras_gibbs.studies.engine.settings import Settings
from keras_gibbs.studies.engine.spec import Study


def test_settings_for_dense_networks_are_refused():
    with pytest.raises(ValueError, match="cannot go with `convolutions`"):
        Study("conv", "diagonals", settings={"convolutions": [2], "optimizer": "path_sgd"}).runs()


def test_studies_share_runs_and_keys_follow_settings_and_data():
    width, partition = (dict(paper.study(name, "mnist").runs()) for name in ("width", "partition"))
    assert width["MLP1"].key("a") == partition["MLP1"].key("a") != partition["MLP1"].key("b")
    assert width["MLP1"].key("a") != width["MLP2"].key("a")
    assert Settings.parse({"learning_rate": 1}).key("a") == Settings.parse(
        {"learning_rate": 1.0, "dropout": 0}
    ).key("a")
