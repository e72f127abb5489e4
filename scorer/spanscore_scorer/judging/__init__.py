"""Asks a model for verdicts. Scores are computed from them in code."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
