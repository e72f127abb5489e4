"""Builds a file or folder out of sight, and moves it into place when it is whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spanscore.inbox import sync_folder

HIDDEN = ".{}.unfinished"
_LOCK = ".in-use"


def folder_for(target: Path) -> Path:
    return target.with_name(HIDDEN.format(target.name))


@contextmanager
def staging(target: Path) -> Iterator[Path]:
    """A path in a private folder beside `target`. The name is fixed, so what a crash left there is cleared away."""
    from filelock import FileLock

    folder = folder_for(target)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700, parents=True)
    try:
        with FileLock(folder / _LOCK, mode=0o600):
            yield folder / target.name
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def remove_if_abandoned(folder: Path) -> None:
    from filelock import FileLock

    if folder.is_dir() and not folder.is_symlink():
        with suppress(OSError), FileLock(folder / _LOCK, mode=0o600, blocking=False):
            shutil.rmtree(folder)


def put_in_place(staged: Path, target: Path, *, mode: int = 0o600) -> None:
    staged.chmod(mode)
    staged.replace(target)
    sync_folder(target.parent)
