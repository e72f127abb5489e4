"""Looks things up for people to read: the queries behind the pages, the reports and the terminal."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
