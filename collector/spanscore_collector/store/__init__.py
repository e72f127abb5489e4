"""The DuckDB file, and the one way into it: through the inbox."""

from spanscore_collector.store import tables
from spanscore_collector.store.cases import StoredCase
from spanscore_collector.store.drained import Drained
from spanscore_collector.store.errors import StoreBusy, StoreError
from spanscore_collector.store.selection import Selection
from spanscore_collector.store.store import Store

__all__ = ["Drained", "Selection", "Store", "StoreBusy", "StoreError", "StoredCase", "tables"]
