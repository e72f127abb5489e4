import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
LAYERS = [
    "instrument/spanscore",
    "collector/spanscore_collector",
    "scorer/spanscore_scorer",
    "console/spanscore_console",
]


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.split(".")[0]


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_imports_go_one_way(layer):
    above = {Path(name).name for name in LAYERS[LAYERS.index(layer) + 1 :]}
    files = list((ROOT / layer).rglob("*.py"))
    assert files
    assert [(path.name, name) for path in files for name in imported_packages(path) if name in above] == []


def test_importing_the_tracer_loads_nothing_heavy():
    script = "import sys, spanscore; spanscore.init; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"duckdb", "pyarrow", "numpy", "starlette", "uvicorn", "openai", "spanscore_collector"}
