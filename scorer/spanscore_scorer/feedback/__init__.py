"""What users said of the answers: its rate, and how well each metric foresees it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
