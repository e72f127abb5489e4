"""What the store raises."""

from spanscore.errors import SpanscoreError


class StoreError(SpanscoreError):
    """The database cannot be opened, or a statement failed. Whatever waits in the inbox is still there."""


class StoreBusy(StoreError):
    """Someone else held the database for longer than the caller would wait."""
