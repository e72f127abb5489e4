"""Pass rates of live traffic over time and by version, and the drops in them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
