import nbformat
import pytest
from nbclient import NotebookClient

from helpers import ROOT


def test_the_colab_notebook_runs_on_a_cpu(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_GIBBS_SMALL", "1")
    notebook = nbformat.read(ROOT / "experiments" / "colab.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    exported, logged = (float(line.split()[-1]) for line in outputs[-1]["text"].splitlines()[-2:])
    assert exported == pytest.approx(logged, rel=1e-5)
