"""What the store raises."""

import errno
import os
import re

from spanscore.errors import SpanscoreError


class StoreError(SpanscoreError):
    """The database cannot be opened, or a statement failed. Whatever waits in the inbox is still there."""


class StoreBusy(StoreError):
    """Someone else held the database for longer than the caller would wait."""


class NoRoom(StoreError):
    """The disk is too full for the work."""


def lacks_room(error: Exception) -> bool:
    """DuckDB passes on only the system's words for it."""
    causes = (os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
    return isinstance(error, NoRoom) or any(cause in str(error) for cause in causes)


def explained(error: Exception, *, with_statement: bool = False) -> StoreError:
    """For an error of DuckDB's. Its excerpt of the statement helps only someone who wrote that statement."""
    text = str(error).strip()
    cause = text.partition("\n\nLINE ")[0]
    missing = re.search('Referenced column "(.+?)" (?:was )?not found', cause)
    message = text if with_statement else cause
    if missing and re.search(rf'(=|<>|LIKE|IN ?\()\s*"{re.escape(missing[1])}"', text, re.IGNORECASE):
        message += f"\nDouble quotes name a column. Text takes single quotes: '{missing[1]}'"
    if lacks_room(error):
        message += "\n`spanscore prune --older-than AGE` makes room, even on a full disk."
    return StoreError(message)
