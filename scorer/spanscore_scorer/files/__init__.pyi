from .fields import Record as Record
from .fields import masked_id as masked_id
