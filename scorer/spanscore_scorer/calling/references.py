"""Loads the user's own function or object from a `module:attribute` reference."""

import sys
from difflib import get_close_matches
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

from spanscore.errors import SpanscoreError


def load_object(reference: str) -> Any:
    """The module is a dotted name, found from the current folder too, or the path of a .py file."""
    module, _, attribute = reference.rpartition(":")
    if not module or not attribute:
        raise SpanscoreError(f"{reference!r} should be module:function, such as app:answer")
    folder, file = Path.cwd(), None
    if module.endswith(".py"):
        file = Path(module).resolve()
        folder, module = file.parent, file.stem
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        loaded = import_module(module)
        origin = getattr(loaded, "__file__", None)
        if file and not (origin and file.samefile(origin)):
            raise ImportError(f"the name {module} is taken by {origin or 'Python'}; rename your file")
        name = attribute.partition(".")[0]
        if not hasattr(loaded, name) and (close := get_close_matches(name, dir(loaded), n=1)):
            raise AttributeError(f"{module} has no {name}; did you mean {close[0]}?")
        return attrgetter(attribute)(loaded)
    except (Exception, SystemExit) as error:  # importing runs the user's code, which may raise anything
        raise SpanscoreError(f"cannot load {reference}: {type(error).__name__}: {error}") from error
