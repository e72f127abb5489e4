"""The folder where OTLP requests wait for the database: one protobuf request a file, renamed into place when whole."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

_REQUEST_NAME = re.compile(r"\d{20}-\d+-[0-9a-f]+(\.imported)?\.(traces|logs)\.pb")


def write_request(
    inbox: Path,
    body: bytes,
    *,
    signal: Literal["traces", "logs"] = "traces",
    imported: bool = False,
    durable: bool = False,
) -> Path:
    """Adds one request, readable by its owner alone. With `durable`, it survives a power cut once this returns."""
    is_new = not inbox.is_dir()
    if is_new:
        inbox.mkdir(mode=0o700, parents=True, exist_ok=True)
    name = f"{time.time_ns():020d}-{os.getpid()}-{os.urandom(4).hex()}{'.imported' if imported else ''}.{signal}.pb"
    request, unfinished = inbox / name, inbox / f"{name}.part"
    try:
        with open(unfinished, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(body)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        unfinished.rename(request)
    except BaseException:
        unfinished.unlink(missing_ok=True)
        raise
    if durable:
        sync_folder(inbox)
        if is_new:
            sync_folder(inbox.parent)
    return request


def waiting(inbox: Path) -> list[Path]:
    """The whole requests, oldest first."""
    return [inbox / name for name in sorted(entry.name for entry in _requests(inbox))]


def backlog_bytes(inbox: Path) -> int:
    """The size of all waiting requests."""
    total = 0
    for entry in _requests(inbox):
        with suppress(FileNotFoundError):  # drained since the listing
            total += entry.stat().st_size
    return total


def written_ns(request: Path) -> int:
    """When a request arrived, in nanoseconds since the epoch."""
    return int(request.name[:20])


def _requests(inbox: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(inbox) as entries:
            return [entry for entry in entries if _REQUEST_NAME.fullmatch(entry.name)]
    except FileNotFoundError:
        return []


def sync_folder(folder: Path) -> None:
    """Makes a rename in the folder survive a power cut."""
    if os.name == "nt":  # Windows cannot open a folder
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
