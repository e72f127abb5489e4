"""Scoring on a server: the processes that `spanscore serve` starts for it, and what they share."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
