"""Builds a file or folder out of sight, and moves it into place when it is whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spanscore.inbox import sync_folder


@contextmanager
def staging(target: Path) -> Iterator[Path]:
    """A path in a private folder beside `target`. The name is fixed, so what a crash left there is cleared away."""
    folder = target.with_name(f".{target.name}.unfinished")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700, parents=True)
    try:
        yield folder / target.name
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def put_in_place(staged: Path, target: Path, *, mode: int = 0o600) -> None:
    staged.chmod(mode)
    staged.replace(target)
    sync_folder(target.parent)
