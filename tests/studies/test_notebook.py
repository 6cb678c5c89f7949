"""The Colab notebook. CI also runs this file with the versions that Colab has."""

import json
import re
import subprocess
import tempfile
import types
from importlib import metadata

import nbformat
import pytest
from IPython.core.inputtransformer2 import TransformerManager
from nbclient import NotebookClient

from helpers import ROOT
from keras_gibbs.datasets import catalogue


@pytest.fixture
def notebook():
    return nbformat.read(ROOT / "experiments" / "colab.ipynb", as_version=4)


def test_the_notebook_runs_on_a_cpu_and_prints_no_warning(notebook, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_GIBBS_SMALL", "1")
    for name in ("TF_CPP_MIN_LOG_LEVEL", "MPLBACKEND"):  # which a user has not set
        monkeypatch.delenv(name)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    nbformat.write(notebook, tmp_path / "executed.ipynb")  # to look at after a failure

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output["text"] for output in outputs if output.get("name") == "stderr"] == []
    printed = "".join(output.get("text", "") for output in outputs)
    assert not re.search("warning|traceback", printed, re.IGNORECASE)
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 4
    (events,) = tmp_path.glob("keras-gibbs/logs-*/train/events.*")
    assert b"epoch_energy_bound" in events.read_bytes()
    exported, logged = (float(line.split()[-1]) for line in printed.splitlines()[-2:])
    assert exported == pytest.approx(logged, rel=1e-5)


def test_a_failed_import_of_tensorflow_datasets_logs_no_traceback(caplog):
    """The full notebook loads MNIST, which tries that library first."""
    try:
        catalogue._import_tfds()
    except ImportError:
        assert [record for record in caplog.records if record.exc_info] == []
    else:
        pytest.skip("tensorflow-datasets imports with these versions")


def test_the_gpu_check_clones_the_commit_that_was_installed(notebook, tmp_path, monkeypatch):
    def git(*arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
        command = ["git", "-C", tmp_path, *identity, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    git("init")
    for message in ("installed", "later"):
        git("commit", "--allow-empty", "-m", message)
    origin = {"url": tmp_path.as_uri(), "vcs_info": {"commit_id": git("rev-parse", "HEAD~")}}
    installed = types.SimpleNamespace(read_text=lambda name: json.dumps(origin))
    monkeypatch.setattr(metadata, "distribution", lambda name: installed)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    commands = []
    shell = types.SimpleNamespace(system=commands.append)
    names = {"subprocess": subprocess, "tempfile": tempfile, "get_ipython": lambda: shell}

    cell = notebook.cells[-1].source.replace("CHECK_GPU = False", "CHECK_GPU = True")
    exec(TransformerManager().transform_cell(cell), names)
    assert git("-C", names["source"], "log", "-1", "--format=%s") == "installed"
    assert "gpu-check" in commands[0]
