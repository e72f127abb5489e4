"""What a drain did."""

from pathlib import Path

from msgspec import Struct


class Drained(Struct):
    spans: int = 0
    logs: int = 0
    duplicates: int = 0
    """Spans and log records that were already stored."""
    rejected: list[Path] = []
    """The unreadable requests, where they were set aside."""

    def add(self, other: "Drained") -> None:
        self.spans += other.spans
        self.logs += other.logs
        self.duplicates += other.duplicates
        self.rejected += other.rejected
