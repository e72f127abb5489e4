"""Whether the disk has room for more traces. Erasing them takes room too, so it must never be filled."""

import shutil
from contextlib import suppress
from pathlib import Path

MARGIN_BYTES = 256 * 2**20


def why_no_room(database: Path, waiting_bytes: int = 0) -> str | None:
    """Room is kept for storing what waits, and for the copy of the database that pruning makes."""
    size = 0
    with suppress(FileNotFoundError):
        size = database.stat().st_size
    disk = shutil.disk_usage(next(folder for folder in database.parents if folder.exists()))
    needed = size + waiting_bytes + min(MARGIN_BYTES, disk.total // 20)
    if disk.free >= needed:
        return None
    return (
        f"the disk is full: {needed / 1e6:,.0f} MB must stay free for pruning, and {disk.free / 1e6:,.0f} MB is. "
        "Make room, as with `spanscore prune`"
    )
