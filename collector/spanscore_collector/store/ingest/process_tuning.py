"""Settings of the interpreter that speed up a drain. They are for spanscore's own processes, never for a host's."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def tuned_for_draining() -> Iterator[None]:
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(0.00005)  # the storing thread waits this long for its turn, some 200 times a batch
    gc.set_threshold(200_000)  # a batch is many objects and no cycles, so frequent collections would find nothing
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)
