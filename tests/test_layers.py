"""The plan in docs/architecture.md holds: what may import what, and where SQL may stand."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
LAYERS = {
    "spanscore": "instrument",
    "spanscore_collector": "collector",
    "spanscore_scorer": "scorer",
    "spanscore_console": "console",
}
SQL = re.compile(
    r"\b(SELECT|FROM|WHERE|GROUP BY|ORDER BY|INSERT INTO|UPDATE|DELETE FROM|CREATE TABLE)\s"
    r"|\bselect .* from \w|\w [=<>]=? \?"
)


@cache
def modules():
    return {
        ".".join(path.relative_to(ROOT / folder).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
            path.read_text("utf-8")
        )
        for package, folder in LAYERS.items()
        for path in (ROOT / folder / package).rglob("*.py")
    }


def imports_of(module):
    """Those inside functions and for type checkers too."""
    for node in ast.walk(modules()[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in modules() else node.module for name in names)


def within(package):
    return [module for module in modules() if module.split(".")[0] == package]


def cycle_in(edges):
    """Among the files and folders of any one folder. An import counts for the two that hold its ends."""
    graph = defaultdict(set)
    for importer, imported in edges:
        ours, theirs = importer.split("."), imported.split(".")
        for depth, (one, other) in enumerate(zip(ours, theirs, strict=False), 1):
            if one != other:
                graph[".".join(ours[:depth])].add(".".join(theirs[:depth]))
                break
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return None


def sql_in(tree):
    """Queries, parts of queries, and calls that would run one."""
    documentation = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and node not in documentation and SQL.search(str(node.value)):
            yield node.value
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", None) in ("execute", "sql", "query", "appender"):
            yield ast.unparse(node)


@pytest.mark.parametrize("package", list(LAYERS)[:-1])
def test_imports_go_one_way(package):
    above = list(LAYERS)[list(LAYERS).index(package) + 1 :]
    assert within(package)
    assert [(one, name) for one in within(package) for name in imports_of(one) if name.split(".")[0] in above] == []


def test_no_files_or_folders_import_each_other():
    edges = {(module, name) for module in modules() for name in imports_of(module) if name in modules()}
    scripts = {"spanscore.bootstrap.sitecustomize"}  # Python runs it, and nothing of ours imports it
    assert cycle_in(edge for edge in edges if edge[0] not in scripts) is None


def test_the_console_uses_only_the_faces_of_the_folders_below_it():
    """To use another name, list it in its folder's __init__.pyi."""
    inner = {
        (module, name)
        for module in within("spanscore_console")
        for name in imports_of(module)
        if re.match(r"duckdb|spanscore_(collector|scorer)\.\w+\.", name)
    }
    assert inner == set()


def test_the_console_holds_no_sql():
    assert [(module, sql) for module in within("spanscore_console") for sql in sql_in(modules()[module])] == []


def test_these_checks_find_what_they_look_for():
    assert cycle_in([("p.a.x", "p.b.y"), ("p.b.z", "p.a.w")])
    assert cycle_in([("p.a.x", "p.a.y"), ("p.a.y", "p.a.x")])
    assert not cycle_in([("p.a.x", "p.b.y"), ("p.b.y", "p.c")])
    assert len(list(sql_in(ast.parse("q = f'FROM runs {page}'; c = 'service = ?'; con.execute(q)")))) == 3


def test_importing_the_tracer_loads_nothing_heavy():
    script = "import sys, spanscore; spanscore.init; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"duckdb", "pyarrow", "numpy", "starlette", "uvicorn", "openai", "spanscore_collector"}
