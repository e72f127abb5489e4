"""Settings of the interpreter that speed up a drain. They are for spanscore's own processes, never for a host's."""

import gc
import sys


def tune_for_draining() -> None:
    sys.setswitchinterval(0.00005)  # the storing thread waits this long for its turn, some 200 times a batch
    gc.set_threshold(200_000)  # a batch is many objects and no cycles, so frequent collections would find nothing
