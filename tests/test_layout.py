"""The layout of docs/architecture.md: imports point down its table, and never go round in a circle."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src/nextword"


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(path): path for path in PACKAGE.rglob("*.py")}


def imported_by(module):
    """Imports inside functions, and those for the type checker, count too."""
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            for name in (f"{node.module}.{alias.name}" for alias in node.names if node.module in MODULES):
                yield name if name in MODULES else node.module


def layer_of(module):
    return [*module.split("."), "__init__"][1]


def documented_layers():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    table = page.split("## Layout")[1].split("\n## ")[0]
    return re.findall(r"^\| `(\w+)(?:/|\.py)` \|", table, re.M)


def test_every_part_of_the_package_has_its_own_row_in_the_table():
    assert sorted(documented_layers()) == sorted({layer_of(module) for module in MODULES})
    assert len(list(PACKAGE.glob("*.py"))) <= 6


def test_imports_point_down_the_table():
    place = documented_layers().index
    upward = [
        (module, other)
        for module in MODULES
        for other in imported_by(module)
        if place(layer_of(other)) < place(layer_of(module))
    ]
    assert not upward


def test_there_is_no_import_cycle():
    order = graphlib.TopologicalSorter({module: set(imported_by(module)) - {module} for module in MODULES})
    assert sorted(order.static_order()) == sorted(MODULES)
