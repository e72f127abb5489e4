"""From a finished span to its destination: encode, queue, mask, send."""

from spanscore.environment import import_sdk

import_sdk()
