from .design import Chance as Chance
from .design import Sample as Sample
from .population import Population as Population
