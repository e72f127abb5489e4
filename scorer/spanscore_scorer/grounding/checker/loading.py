"""The one checker of a process, loaded when a claim first needs it, with a memory of its verdicts."""

import threading
import time
from collections import OrderedDict
from hashlib import blake2b
from typing import TYPE_CHECKING

from spanscore_scorer.calling.stopwatch import off_the_clock
from spanscore_scorer.grounding.checker.base import ModelUnavailable, find_base
from spanscore_scorer.grounding.inquiry import Reading

if TYPE_CHECKING:
    from spanscore_scorer.grounding.checker.network import Doubt, Network

_REMEMBERED = 20_000
_RETRY_SECONDS = 600


class Checker:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._network: Network | None = None
        self._failure: tuple[float, str] | None = None
        self._known: OrderedDict[bytes, list[Doubt]] = OrderedDict()

    def doubts(self, reading: Reading) -> list["Doubt"]:
        """One for each inquiry. Raises `ModelUnavailable`."""
        asked = [(each.statement.text, each.marks) for each in reading.inquiries]
        seen = repr((reading.premise, [statement.text for statement in reading.statements], asked))
        key = blake2b(seen.encode(errors="replace"), digest_size=16).digest()
        doubts = self._known.pop(key, None) or self._loaded().doubts(reading)
        self._known[key] = doubts
        if len(self._known) > _REMEMBERED:
            self._known.popitem(last=False)
        return doubts

    def _loaded(self) -> "Network":
        with off_the_clock(), self._lock:  # a download is no hang
            if self._network is None:
                if self._failure and time.monotonic() < self._failure[0]:
                    raise ModelUnavailable(self._failure[1])
                try:
                    base = find_base()
                except ModelUnavailable as error:
                    self._failure = time.monotonic() + _RETRY_SECONDS, str(error)
                    raise
                from spanscore_scorer.grounding.checker.network import Network

                self._network = Network(base)
            return self._network


CHECKER = Checker()
