from .fields import Record as Record
