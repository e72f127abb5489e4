"""Clears away what killed processes leave in the inbox.

A half-written request was never acknowledged, and is removed after 10 minutes.
"""

import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

HALF_WRITTEN = "*.pb.part"


def remove_abandoned(inbox: Path, pattern: str, *, after_seconds: float) -> None:
    for left in list(inbox.glob(pattern)):
        with suppress(FileNotFoundError):
            if left.stat().st_mtime < time.time() - after_seconds:
                remove([left])


def remove(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
