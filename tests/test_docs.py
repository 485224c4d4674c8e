import doctest
import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# The sources are searched as text, so that only the modules with examples are imported.
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "greenseg").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def read_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_all_links_resolve(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target_path = page.parent / target if target else page
        assert target_path.exists() and (not anchor or anchor in read_anchors(target_path)), (
            target,
            anchor,
        )


def test_tutorial_python_example_runs(tmp_path, monkeypatch, capsys):
    (tmp_path / "edge").symlink_to(ROOT / "edge")
    monkeypatch.chdir(tmp_path)
    (code,) = re.findall(r"```python(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
    exec(code, {})
    assert capsys.readouterr().out.startswith("70 nuclei") and Path("outlined.png").exists()


@pytest.mark.parametrize("module_name", MODULES_WITH_EXAMPLES)
def test_docstring_examples_give_documented_output(module_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(importlib.import_module(module_name), verbose=False)
    assert results.attempted > 0
    assert results.failed == 0
