"""What `spanscore score` does around the engine: draw cases, give them goldens, save the scores and send them on."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
