from .checker import IDENTITY as IDENTITY
from .checker import KNOWN_MISSES as KNOWN_MISSES
from .checker.base import FOLDER_VARIABLE as FOLDER_VARIABLE
from .checker.base import find_base as find_base
from .verdicts import ClaimVerdict as ClaimVerdict
