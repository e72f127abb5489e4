from .agreement import Confusion as Confusion
from .comparison import DEFAULT_TOLERANCE as DEFAULT_TOLERANCE
from .intervals import Estimate as Estimate
