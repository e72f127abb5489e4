from .case_files import CaseRow as CaseRow
from .case_files import read_cases as read_cases
from .harvest import goldens_from_traffic as goldens_from_traffic
from .stored import Dataset as Dataset
from .stored import add_to_dataset as add_to_dataset
from .stored import pull_dataset as pull_dataset
from .stored import save_dataset as save_dataset
