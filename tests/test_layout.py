"""Enforces the dependency rules of docs/development.md."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def find_includes():
    for path in (ROOT / "csrc").rglob("*.[ch]*"):
        for name in re.findall(r'#include "(.+)"', path.read_text()):
            yield path, ROOT / "csrc" / name


def find_imports():
    """Yields (importer, imported) paths, except for the top-level __init__, which is lazy."""
    for path in set((ROOT / "greenseg").rglob("*.py")) - {ROOT / "greenseg/__init__.py"}:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("greenseg"):
                base = ROOT / node.module.replace(".", "/")
                for name in node.names:
                    candidates = (
                        (base / name.name).with_suffix(".py"),
                        base.with_suffix(".py"),
                        base / "__init__.py",
                    )
                    dependency = next((file for file in candidates if file.exists()), None)
                    if dependency not in (None, ROOT / "greenseg/__init__.py"):
                        yield path, dependency


@pytest.mark.parametrize("find_edges", [find_includes, find_imports])
@pytest.mark.parametrize(
    "get_node", [lambda path: path, lambda path: path.parent], ids=["files", "directories"]
)
def test_dependency_graph_has_no_cycles(find_edges, get_node):
    sorter = TopologicalSorter()
    for dependent, dependency in find_edges():
        if get_node(dependent) != get_node(dependency):
            sorter.add(get_node(dependent), get_node(dependency))
    # static_order() raises a CycleError that lists the nodes of the cycle.
    assert len(list(sorter.static_order())) > 10


def find_string_literals(source):
    """Returns the string literals of C++ source, with adjacent literals concatenated."""
    tokens = re.finditer(
        r"""//[^\n]*|/\*.*?\*/|\#include[^\n]*|'(?:\\.|[^'\\])'|((?:"(?:\\.|[^"\\])*"\s*)+)""",
        source,
        re.S,
    )
    return ["".join(re.findall(r'"((?:\\.|[^"\\])*)"', token[1])) for token in tokens if token[1]]


def mentions_flag_or_model(literal):
    if literal == "ihc":  # This is also the name of a modality.
        return False
    model_names = "|".join(path.stem for path in (ROOT / "greenseg/models").glob("*.gsm"))
    return bool(re.search(rf"--[a-z]|\b({model_names})\b", literal))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('auto text = "looks like DAB: try ihc";', True),
        ('auto text = "try "\n  "ihc";', True),
        ('auto name = "he-fast";', True),
        ('auto quote = \'"\'; auto text = "pass --force";', True),
        ('auto modality = "ihc";', False),
        ('auto text = "the fluorescence image";', False),
        ('#include "agents/neuronalg.h"\n// The "fluo" model uses it.', False),
    ],
)
def test_flags_and_model_names_are_detected_in_string_literals(source, expected):
    assert any(map(mentions_flag_or_model, find_string_literals(source))) == expected


def test_core_strings_contain_no_cli_flag_or_model_name():
    # The files directly in csrc/ belong to the public interface, not to the layered core.
    literals = [
        (path.relative_to(ROOT).as_posix(), literal)
        for path in (ROOT / "csrc").glob("*/**/*.[ch]*")
        for literal in find_string_literals(path.read_text())
    ]
    assert {Path(path).suffix for path, _ in literals} >= {".cpp", ".h"}
    assert not [(path, literal) for path, literal in literals if mentions_flag_or_model(literal)]
