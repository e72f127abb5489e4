"""Checks the claims of an answer against its evidence, without a judge.

`examiner.examine` runs the steps in this order:

1. `evidence.py` picks what an answer may rest on, and `index/` cuts it into pieces.
2. `text/` splits the answer into statements, and `figures/` traces their numbers, dates and ids.
3. `inquiry.py` sets each statement beside the pieces that bear on it.
4. `checker/` is the trained model that decides what `plain.py` and the figures have not.
5. `verdicts.py` turns the verdicts into a result, for the judged method too.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
