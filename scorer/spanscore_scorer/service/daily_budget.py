"""The daily spend cap. Its accounts are in a file, which outlives a restart and serves several processes."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from spanscore_scorer.judging.cache import VerdictCache
from spanscore_scorer.judging.client import Judge, JudgeClient
from spanscore_scorer.judging.faults import JudgeStopped
from spanscore_scorer.judging.spend import FEWEST_REPLY_TOKENS, Price, Spend, SpendCap

_POLL_SECONDS = 0.1
_DAY_SECONDS = 86_400

_SCHEMA = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS days (day TEXT PRIMARY KEY, dollars REAL NOT NULL);
    CREATE TABLE IF NOT EXISTS calls_in_flight (id INTEGER PRIMARY KEY AUTOINCREMENT, day TEXT, due REAL);
"""


class BudgetSpent(JudgeStopped):
    pass


def today() -> str:
    return datetime.now(UTC).date().isoformat()


class Ledger:
    """A call is charged the most that it can cost before it starts, and refunded the rest when it ends.

    So neither calls in flight together nor a crash in the middle of them can take a day past its limit.
    """

    def __init__(self, database: Path) -> None:
        self._path = database.with_name(database.name + ".spend")

    def spent(self) -> float:
        with self._transaction() as db:
            return self._spent(db, today())

    def reserve(self, dollars: float, *, limit: float | None, seconds: float) -> int | None:
        """The id to settle with, or None if today's limit leaves too little."""
        day = today()
        with self._transaction() as db:
            if limit is not None and self._spent(db, day) + dollars > limit:
                return None
            db.execute("DELETE FROM calls_in_flight WHERE due < ?", [time.time() - _DAY_SECONDS])
            db.execute("INSERT OR IGNORE INTO days VALUES (?, 0)", [day])
            db.execute("UPDATE days SET dollars = dollars + ? WHERE day = ?", [dollars, day])
            due = time.time() + seconds
            return db.execute("INSERT INTO calls_in_flight (day, due) VALUES (?, ?)", [day, due]).lastrowid

    def settle(self, call: int, *, refund: float) -> None:
        with self._transaction() as db:
            day = "SELECT day FROM calls_in_flight WHERE id = ?"
            db.execute(f"UPDATE days SET dollars = dollars - ? WHERE day = ({day})", [refund, call])
            db.execute("DELETE FROM calls_in_flight WHERE id = ?", [call])

    def expects_refunds(self) -> bool:
        """A call that is overdue was a dead process's, and stays charged in full."""
        with self._transaction() as db:
            return bool(db.execute("SELECT 1 FROM calls_in_flight WHERE due > ?", [time.time()]).fetchone())

    @staticmethod
    def _spent(db: sqlite3.Connection, day: str) -> float:
        return max(0.0, float(db.execute("SELECT total(dollars) FROM days WHERE day = ?", [day]).fetchone()[0]))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if not self._path.exists():  # closing any handle on the file would drop this process's locks on it
                self._path.touch(mode=0o600)
            with closing(sqlite3.connect(self._path, timeout=30)) as db, db:
                db.executescript(_SCHEMA + "BEGIN IMMEDIATE;")
                yield db
        except (OSError, sqlite3.Error) as error:
            raise JudgeStopped(f"the judge is not asked while {self._path} cannot record its cost: {error}") from error


@dataclass(frozen=True)
class BudgetedJudge(Judge):
    """Its `max_cost` is for a day, in UTC, and for all who use the same ledger."""

    _: KW_ONLY
    ledger: Ledger
    closing: threading.Event
    """Once it is set no call starts, and those in flight finish."""

    def check(self) -> None:
        """Raises for a missing key, a bad address or a cap with no price. Sends nothing."""
        self.key()
        JudgeClient(replace(self, dry_run=True), VerdictCache(None))
        self.ledger.spent()

    def spend_cap(self, price: Price, spend: Spend) -> SpendCap:
        return _DailyCap(self, price, spend)


class _DailyCap(SpendCap):
    def __init__(self, judge: BudgetedJudge, price: Price, spend: Spend) -> None:
        super().__init__(judge.max_cost or 0.0, price, spend)
        self._judge = judge
        self._recorded = 0.0

    @asynccontextmanager
    async def hold(self, input_tokens: int, output_tokens: int) -> AsyncIterator[int]:
        ledger, limit = self._judge.ledger, self._judge.max_cost
        while True:
            if self._judge.closing.is_set():
                raise JudgeStopped("the server is stopping")
            worst = 0.0 if limit is None else self._worst(input_tokens, output_tokens)
            if (call := ledger.reserve(worst, limit=limit, seconds=self._judge.timeout)) is not None:
                break
            if ledger.expects_refunds():
                await asyncio.sleep(_POLL_SECONDS)
            elif output_tokens > FEWEST_REPLY_TOKENS:
                output_tokens //= 2
            else:
                raise BudgetSpent(
                    f"the server's daily budget of ${limit:g} is reached: ${ledger.spent():.4f} is spent, and the next "
                    "call could cost more than is left; it starts again at midnight UTC"
                )
        try:
            yield 0 if limit is None else output_tokens  # 0 puts no limit on the reply
        except asyncio.CancelledError:
            self._unconfirmed += worst  # the provider may bill a call that nobody waits for any more
            raise
        finally:
            # A call is charged just before it leaves this block, so what has been added since is its own cost.
            total = (self._spend.cost or 0.0) + self._unconfirmed
            cost, self._recorded = total - self._recorded, total
            ledger.settle(call, refund=worst - cost)
