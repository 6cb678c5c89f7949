import io

import pandas as pd
import pytest

import keras_gibbs as kg


def test_panels_hold_the_historys_values(trained):
    figure = kg.plot(trained.history)
    for axis, key in zip(figure.axes, ("train_error", "val_error", "energy_bound"), strict=True):
        assert list(axis.lines[0].get_ydata()) == trained.history.history[key]
        assert "indicator" in axis.get_ylabel()
    assert figure.axes[1].get_title() == "Validation error"


def test_named_files_with_skipped_epochs_and_awkward_names(tmp_path):
    (tmp_path / "log.csv").write_text(
        "epoch;energy_bound;train_error\n0;-1;0.5\n1;NA;NA\n2;-3;0.1\n"
    )
    figure = kg.plot({r"$\oops$": tmp_path / "log.csv", "_b": {"energy_bound": [1, 2]}})
    figure.savefig(io.BytesIO())
    assert figure.axes[2].lines[0].get_xydata().tolist() == [[1, -1], [3, -3]]
    assert [text.get_text() for text in figure.axes[0].get_legend().texts] == [r"$\oops$", "_b"]


def test_a_frame_is_drawn_at_its_own_epochs_with_its_guarantee_dashed():
    logs = {"energy_bound": [-1, -2], "val_error": [0.2, 0.1], "error_bound": [0.4, 0.3]}
    panel = kg.plot(pd.DataFrame({"epoch": [1, 4], **logs})).axes[1]
    assert panel.get_title() == "Held-out error; dashed: its guarantee"
    assert panel.lines[1].get_xydata().tolist() == [[1, 0.4], [4, 0.3]]
    assert [line.get_linestyle() for line in panel.lines] == ["-", "--"]
    with pytest.raises(ValueError, match="no `epoch`"):
        kg.plot(pd.DataFrame(logs))


def test_a_history_without_the_bound_is_refused(tmp_path):
    with pytest.raises(ValueError, match="no `energy_bound`"):
        kg.plot({"loss": [1.0]})
    (tmp_path / "log.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match="not a CSVLogger file"):
        kg.plot(tmp_path / "log.csv")
