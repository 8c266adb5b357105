"""The examples in the README, the manual and the notebooks run as written."""

import os
import pathlib
import re
import subprocess
import sys
import textwrap

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = ["overfitting", "digits", "tuning_by_gradient"]
BLOCK = re.compile(r"(<!-- not run -->\s*)?^ *```python\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def program(page):
    """A page's Python blocks, each at its own line numbers so that a traceback fits the page."""
    code = ""
    for block in BLOCK.finditer(page):
        if not block[1]:
            code += "\n" * (page.count("\n", 0, block.start(2)) - code.count("\n"))
            code += textwrap.dedent(block[2])
    return code


def name(path):
    return path.name


@pytest.fixture(autouse=True)
def importable_from_anywhere(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)


def test_only_unmarked_python_blocks_are_run():
    page = "```sh\na\n```\n<!-- not run -->\n```python\nb\n```\n- item\n  ```python\n  c\n  ```\n"
    assert program(page) == "\n" * 9 + "c\n"


@pytest.mark.parametrize("page", [p for p in PAGES if program(p.read_text("utf-8"))], ids=name)
def test_page_runs(page, tmp_path, monkeypatch):
    # In its own process, since a page may change JAX's settings.
    script = tmp_path / f"{page.stem}_md.py"
    script.write_text(program(page.read_text("utf-8")), "utf-8")
    monkeypatch.setenv("MPLBACKEND", "agg")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("notebook", NOTEBOOKS)
def test_notebook_runs_and_draws_without_warnings(notebook, tmp_path, monkeypatch):
    pytest.importorskip("nbclient")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    source = ROOT / "notebooks" / f"{notebook}.ipynb"
    (tmp_path / source.name).write_bytes(source.read_bytes())
    # The kernel listens on loopback. A separate process keeps its sockets and its event loop
    # away from the other tests.
    command = ["-c", "from nbclient.cli import main; main()", "--inplace", source.name]
    done = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for path in (source, tmp_path / source.name):
        saved = path.read_text("utf-8")
        assert "image/png" in saved
        assert "Warning: " not in saved
