"""First come, first served at the database, for threads and processes alike.

DuckDB's own lock keeps writers apart, but a collector that reopens the file at once would win it every time. So each
waiter keeps a ticket, an empty file named by the time it asked, and tries the lock only when no earlier ticket is
left. A waiter touches its ticket as it waits; that of a killed or suspended process goes stale and is passed over.
Tickets only set the order: without them, as in a read-only folder, nothing is less safe.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

STALE_SECONDS = 1.0


class Ticket:
    def __init__(self, inbox: Path) -> None:
        self._folder = inbox / "turns"
        self._name = f"{time.time_ns():020d}-{os.urandom(4).hex()}"

    def __enter__(self) -> "Ticket":
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError):
            (self._folder / self._name).unlink()

    def renew(self) -> None:
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            (self._folder / self._name).touch(mode=0o600)

    def is_first(self) -> bool:
        self.renew()
        try:
            return not any(_is_kept(ticket) for ticket in self._folder.iterdir() if ticket.name < self._name)
        except OSError:
            return True


def _is_kept(ticket: Path) -> bool:
    with suppress(FileNotFoundError):
        if abs(time.time() - ticket.stat().st_mtime) < STALE_SECONDS:
            return True
        ticket.unlink()
    return False
