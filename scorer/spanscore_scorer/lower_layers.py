"""What users of the scorer need of the packages below it, so that one import serves. Each loads on first use."""

from typing import TYPE_CHECKING

import spanscore_collector
from spanscore.errors import NotFound as NotFound
from spanscore.errors import SpanscoreError as SpanscoreError

if TYPE_CHECKING:
    from spanscore_collector import *  # noqa: F403
else:
    __getattr__ = spanscore_collector.__getattr__
