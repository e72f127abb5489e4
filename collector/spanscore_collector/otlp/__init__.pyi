from .admission import Admission as Admission
from .decode import BadRequest as BadRequest
from .decode import decode_spans as decode_spans
from .encode import encode_spans as encode_spans
from .limits import MIB as MIB
from .signals import TRACES as TRACES
