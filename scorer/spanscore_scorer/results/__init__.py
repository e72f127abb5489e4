"""From scores to outcomes and pass rates, by one rule for every command, page and report."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
