"""Executes the LES notebooks in one folder, as a reader would, but with brief training."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
BRIEFLY = '"train.steps=300", "render.formats=[]", "render.animation=false"'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebooks")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("JUPYTER_DATA_DIR", "IPYTHONDIR"):  # not the user's own kernels and profiles
            patch.setenv(name, str(folder))
        yield folder


def execute(name, folder):
    """Returns all that the notebook printed or showed as text, and how many pictures it drew."""
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    (training,) = (cell for cell in notebook.cells if "train.steps=" in cell.source)
    training.source = re.sub(r'"train\.steps=\d+"', BRIEFLY, training.source)
    try:
        NotebookClient(notebook, timeout=600).execute(cwd=folder)
    finally:
        nbformat.write(notebook, folder / f"{name}.ipynb")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output.get("data", {"text/plain": output.get("text")}) for output in outputs]
    text = "\n".join(data.get("text/plain", "") for data in shown)
    assert "Traceback" not in text
    return text, sum("image/png" in data for data in shown)


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_stored_without_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    assert "widgets" not in notebook.metadata


def test_the_quick_start_ends_in_a_report(folder):
    text, pictures = execute("quick_start", folder)
    assert re.search(r"http://127\.0\.0\.1:\d+/status", text)
    assert "dropvae explorer: half at" in text
    assert re.search(r"[1-9]\d* cells selected", text)
    assert pictures == 1
    assert (folder / "dropvae-demo" / "report.html").exists()


def test_the_paper_has_its_figures_and_onsets_in_order(folder):
    text, pictures = execute("les_paper", folder)
    assert pictures == 4
    half, base = re.findall(r"^(?:half|base) +([\d.]+) +[\d.]+$", text, re.MULTILINE)
    assert 40 < float(half) < float(base) < 80


def test_a_saved_model_encodes_a_run_that_it_never_saw(folder):
    _, pictures = execute("saved_model", folder)
    assert pictures == 2
    theirs, ours = (
        folder / out / "model/model.safetensors" for out in ("dropvae-demo", "own-study")
    )
    assert ours.read_bytes() == theirs.read_bytes()
    assert 'NumberOfCells="0"' not in (folder / "mine.vtu").read_text()
