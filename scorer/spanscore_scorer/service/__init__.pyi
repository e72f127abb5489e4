from .scoring_process import ScoringProcess as ScoringProcess
from .settings import DEFAULT_DAILY_BUDGET as DEFAULT_DAILY_BUDGET
from .settings import ServiceSettings as ServiceSettings
from .submitted_runs import note_failure as note_failure
from .submitted_runs import note_submission as note_submission
from .submitted_runs import read_submission as read_submission
from .watch import Watch as Watch
