from .prediction import Predictor as Predictor
from .prediction import predictors as predictors
from .rates import FEEDBACK_METHOD as FEEDBACK_METHOD
from .rates import feedback_trends as feedback_trends
