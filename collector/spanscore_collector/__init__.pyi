from .importing.importer import import_paths as import_paths
from .store import Selection as Selection
from .store import Store as Store
from .store import StoreBusy as StoreBusy
from .store import StoredCase as StoredCase
from .store import StoreError as StoreError
