"""Makes spans: the decorators and blocks, their context, sampling, and the state that `init()` creates."""

from spanscore.environment import import_sdk

import_sdk()
