from .store import Selection, Store, StoreBusy, StoredCase, StoreError

__all__ = ["Selection", "Store", "StoreBusy", "StoreError", "StoredCase"]
