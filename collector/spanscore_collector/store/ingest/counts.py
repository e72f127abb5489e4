"""What a drain did. Apart from the drain itself, which is slow to import."""

from pathlib import Path

from msgspec import Struct


class DrainCounts(Struct):
    spans: int = 0
    logs: int = 0
    duplicates: int = 0
    """Spans and log records that were already stored."""
    rejected: list[Path] = []
    """The unreadable requests, where they were set aside."""

    def add(self, other: "DrainCounts") -> None:
        self.spans += other.spans
        self.logs += other.logs
        self.duplicates += other.duplicates
        self.rejected += other.rejected
