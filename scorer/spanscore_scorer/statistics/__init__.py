"""Statistics on plain numbers. NumPy and SciPy are imported by the functions that need them, as they load slowly."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
