"""The OpenTelemetry protocol: reading and writing requests, and deciding what of them may be stored."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
