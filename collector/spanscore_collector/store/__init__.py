"""The DuckDB file, and the one way into it: through the inbox."""

from spanscore_collector.store import tables
from spanscore_collector.store.errors import StoreBusy, StoreError
from spanscore_collector.store.ingest.counts import DrainCounts
from spanscore_collector.store.read.cases import StoredCase
from spanscore_collector.store.read.selection import Selection
from spanscore_collector.store.store import Store

__all__ = ["DrainCounts", "Selection", "Store", "StoreBusy", "StoreError", "StoredCase", "tables"]
