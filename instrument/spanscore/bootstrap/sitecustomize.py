"""Starts tracing in a program run by `spanscore trace`, then runs the sitecustomize that this one hides."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path


def _start_tracing() -> None:
    try:
        import spanscore
        from spanscore.bootstrap import silence
        from spanscore.settings import SETTINGS_VARIABLE
    except ImportError:
        print(f"spanscore is not installed for {sys.executable}, so this program is not traced.", file=sys.stderr)
        return
    if os.environ.get(SETTINGS_VARIABLE):
        silence.watch()
        spanscore.init()


def _run_hidden_sitecustomize() -> None:
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    spec = PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    try:
        _run_hidden_sitecustomize()
    finally:
        _start_tracing()
