"""The manual's examples, and those in docstrings, run."""

import doctest
import importlib
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import regjax as rj

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [path for path in sorted(ROOT.glob("regjax/**/*.py")) if ">>>" in path.read_text(encoding="utf-8")]


def name(path):
    return path.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(page.read_text(encoding="utf-8"))], ids=name)
def test_a_page_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in EXAMPLE.findall(page.read_text(encoding="utf-8")):
        exec(compile(block, name(page), "exec"), namespace)
    plt.close("all")
    assert "rj" in namespace


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_a_page_links_only_to_files_that_exist(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("path", MODULES, ids=name)
def test_a_docstring_prints_what_it_shows(path):
    module = importlib.import_module(name(path).removesuffix(".py").removesuffix("/__init__").replace("/", "."))
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


def test_the_site_and_the_readme_list_every_page():
    readme, site = ((ROOT / file).read_text(encoding="utf-8") for file in ("README.md", "zensical.toml"))
    pages = [page.name for page in PAGES[1:]]
    assert [page for page in pages if f'"{page}"' not in site] == []
    assert [page for page in pages if f"(docs/{page})" not in readme] == ["changelog.md"]


def test_the_reference_has_every_public_name():
    reference = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/reference/*.md"))
    listed = {*re.findall(r"\w+", reference), *rj.losses.__all__, *rj.penalties.__all__}  # those two are shown whole
    assert {*rj.__all__, *rj.solvers.__all__} - listed == set()
