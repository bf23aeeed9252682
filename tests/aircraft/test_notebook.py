import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "aircraft.ipynb"


def test_the_notebook_compares_and_places(tmp_path, monkeypatch):
    for name in ("JUPYTER_DATA_DIR", "IPYTHONDIR"):  # not the user's own kernels and profiles
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)
    shown = [
        out["data"] for cell in notebook.cells for out in cell.get("outputs", ()) if "data" in out
    ]
    assert sum("image/png" in data for data in shown) == 1
    assert (tmp_path / "aircraft-notebook" / "bulk" / "report.html").exists()
    distances = re.findall(r"\] +\d+ +([\d.]+)$", shown[-1]["text/plain"], re.MULTILINE)
    assert float(distances[-1]) < 0.1 < float(distances[0])
