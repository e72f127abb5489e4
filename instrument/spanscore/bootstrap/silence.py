"""Says so when a program run by `spanscore trace` ends, and none of its processes has made a span.

The first process makes a file. Whichever ends a span deletes it, and the first looks for it as it exits.
"""

import atexit
import os
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

_SIGN_VARIABLE = "SPANSCORE_TRACE_SIGN"
_SUFFIX = ".spanscore-no-span"


def watch() -> None:
    """Call this before the tracer is loaded, so that the look comes after its last spans have ended."""
    if _SIGN_VARIABLE not in os.environ:
        with suppress(OSError):  # with nowhere to write, the program goes without the message
            descriptor, os.environ[_SIGN_VARIABLE] = tempfile.mkstemp(_SUFFIX)
            os.close(descriptor)
            atexit.register(_report, Path(os.environ[_SIGN_VARIABLE]), os.getpid())
    if (sign := os.environ.get(_SIGN_VARIABLE, "")).endswith(_SUFFIX):
        from spanscore.tracing import runtime

        runtime.on_first_span = partial(_remove, Path(sign))


def _remove(sign: Path) -> bool:
    try:
        sign.unlink()
    except OSError:
        return False
    return True


def _report(sign: Path, pid: int) -> None:
    from spanscore.tracing import runtime

    if os.getpid() != pid or not _remove(sign):
        return
    if runtime.untraced:
        cause = f"It loaded {', '.join(runtime.untraced)}, which spanscore does not trace."
    else:
        cause = "It called no library that spanscore traces, or sampling kept none of its traces."
    fix = "To trace any other client, put @spanscore.llm on the function that calls it."
    print(f"spanscore: the program ended with no span. {cause} {fix}", file=sys.stderr)
