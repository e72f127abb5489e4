from .driver import Driver as Driver
from .driver import Source as Source
from .fresh import Listing as Listing
from .golden_index import GoldenIndex as GoldenIndex
from .golden_index import Masker as Masker
from .of_cases import CaseScoring as CaseScoring
from .of_store import StoreScoring as StoreScoring
from .otel_events import EventSender as EventSender
