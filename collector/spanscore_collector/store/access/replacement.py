"""Puts a rewritten database in the place of the old one, so that a crash at any moment leaves one of them whole.

A link beside the database names the new file from the moment that it counts. Whoever finds the link finishes the job.
"""

import os
import shutil
from pathlib import Path

from spanscore.inbox import sync_folder
from spanscore.paths import inbox_path
from spanscore_collector.store.errors import StoreError


def link_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.replacement")


def is_pending(path: Path) -> bool:
    return link_of(path).is_symlink()


def replace(path: Path, new: Path) -> None:
    """The caller has the database locked. `new` holds what its log does, and may be on another disk."""
    _finish(path, new)


def finish(path: Path) -> None:
    if is_pending(path):
        _finish(path, None)


def _finish(path: Path, new: Path | None) -> None:
    from filelock import FileLock

    link, wal = link_of(path), Path(f"{path}.wal")
    with FileLock(inbox_path(path) / "create.lock", mode=0o600):
        if new:
            sync_folder(new.parent)
            link.symlink_to(new.relative_to(path.parent) if new.parent.parent == path.parent else new)
            sync_folder(path.parent)
        elif not link.is_symlink():
            return
        is_beside, new = not link.readlink().is_absolute(), path.parent / link.readlink()
        if not is_beside:
            wal.unlink(missing_ok=True)
            _overwrite(path, new)
        elif new.exists():
            new.replace(path)
        wal.unlink(missing_ok=True)
        sync_folder(path.parent)
        link.unlink()
        sync_folder(path.parent)
        new.unlink(missing_ok=True)


def _overwrite(path: Path, new: Path) -> None:
    """For a disk that has no room for both."""
    try:
        with new.open("rb") as source, path.open("wb") as target:
            shutil.copyfileobj(source, target, 2**20)
            target.flush()
            os.fsync(target.fileno())
    except OSError as error:
        raise StoreError(
            f"{path} was pruned into {new}, which cannot be copied back ({error.strerror}). "
            "Keep that file: every command tries again."
        ) from error
