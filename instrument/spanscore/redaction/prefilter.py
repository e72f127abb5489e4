"""Quick scans with RE2 that tell whether serialized data could hold a match of a redaction rule.

A hint may find too much, which costs only time. It must never find too little.
"""

import os
from functools import cache
from typing import Any

import re2


def finds(hint: str, data: bytes) -> bool:
    """A character of the hint stands for one byte."""
    return bool(_compiled(hint, os.getpid()).Match(data))


@cache
def _compiled(hint: str, pid: int) -> Any:
    """Once for each process: RE2 has locks, and a fork may copy one while another thread holds it."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.log_errors = False
    options.max_mem = 32 << 20  # taken as needed; varied text outgrows the default of 8 MiB, and states are built again
    scan = re2.Set.SearchSet(options)  # a set only answers yes or no, which is RE2's cheapest search
    scan.Add(hint.encode())
    scan.Compile()
    return scan
