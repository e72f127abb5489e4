"""Scoring past one machine: on a Ray cluster, and over the exports of several collectors."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
