"""The errors that every package raises for a problem which the user can fix."""


class SpanscoreError(Exception):
    """Bad usage or input. The message names the cause; the command line prints it and exits with code 2."""


class NotFound(SpanscoreError):
    """What was asked for by its id or name is not in the store."""
