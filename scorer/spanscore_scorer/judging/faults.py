"""The ways in which a question to the judge ends without an answer."""

from spanscore.errors import SpanscoreError


class JudgeStopped(SpanscoreError):
    """No further call can succeed (a bad key, an unknown model, the spend cap), so the run ends."""


class JudgeFailed(SpanscoreError):
    """One question got no usable answer. It is that result's error, and the run goes on."""


class TooLong(JudgeFailed):
    """The question does not fit the model."""


class BadReply(JudgeFailed):
    """The reply is not what was asked for. The message, up to any colon, is shown to the model at the next attempt."""


class NoCompletion(JudgeFailed):
    """The body is not a chat completion at all, as a login page is not."""


class DryRun(Exception):
    """Raised in place of an answer in a dry run, once the call has been counted."""
