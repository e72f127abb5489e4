"""The server's scorer leaves the inbox, and the cores, to ingest."""

import threading

from spanscore.inbox import waiting, write_request
from spanscore_collector.store import Store
from spanscore_scorer.service import ingest_priority
from support.otlp import as_protobuf, chat_span


def test_the_scorer_stores_nothing_itself_and_waits_while_ingest_is_behind(monkeypatch):
    store = ingest_priority.DrainedByServer(create=True)
    write_request(store.inbox, as_protobuf([chat_span()]))
    with store.read():
        pass
    with store.write():
        assert len(waiting(store.inbox)) == 1

    monkeypatch.setattr(ingest_priority, "BUSY_BYTES", 1)
    threading.Timer(0.1, Store().drain).start()
    ingest_priority.wait_for_ingest(store, threading.Event())
    assert waiting(store.inbox) == []
