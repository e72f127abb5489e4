"""From a finished span to its destination: encode, queue, mask, send."""
