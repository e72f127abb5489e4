from .client import Judge as Judge
from .faults import JudgeFailed as JudgeFailed
from .faults import JudgeStopped as JudgeStopped
from .spend import Spend as Spend
