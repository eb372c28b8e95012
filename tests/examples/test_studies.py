"""Every study and notebook runs, at a small size, and the gallery shows what the studies draw."""

import ast
import re
import runpy
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]
STUDIES = sorted((ROOT / "studies").glob("[!_]*.py"))
NOTEBOOKS = sorted((ROOT / "studies").glob("*.ipynb"))
FIGURES = {path.name for path in (ROOT / "plots").glob("*.png")}


@pytest.mark.parametrize("script", STUDIES, ids=lambda path: path.stem)
def test_a_study_states_its_question_and_prints_its_answer(script, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr("sys.argv", [str(script), "--small", "--out", str(tmp_path / "figures")])
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:  # a study may stop early, saying why, when outside data is absent
        if stop.code:
            raise
    question, *answer = [line for line in capsys.readouterr().out.splitlines() if line and not line.startswith("Wrote")]
    assert question == ast.get_docstring(ast.parse(script.read_text(encoding="utf-8"))).splitlines()[0]
    assert answer
    assert not re.search(r"\bnan\b", "\n".join(answer))
    assert {path.name for path in tmp_path.glob("figures/*.png")} <= FIGURES, "run the study and commit its figures"


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_saved_without_outputs_and_runs(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=600, kernel_name="python3", resources={"metadata": {"path": tmp_path}}).execute()
    assert any(cell.get("outputs") for cell in notebook.cells)


def test_the_gallery_shows_every_figure():
    gallery = (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8")
    assert set(re.findall(r"\]\(\.\./plots/(\S+\.png)\)", gallery)) == FIGURES
