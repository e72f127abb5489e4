from .conversation import StopReason as StopReason
from .simulated_user import UserTurn as UserTurn
from .simulated_user import next_user_turn as next_user_turn
