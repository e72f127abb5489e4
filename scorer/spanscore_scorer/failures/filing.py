"""Brings the store's record of each failure's cause up to date. Only what changed since the last time is read."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from duckdb import DuckDBPyConnection
from filelock import FileLock, Timeout
from msgspec import structs

from spanscore_collector.store import Spool, Store, StoreBusy
from spanscore_collector.store.tables import IN_JSON_LIST, insert_rows, json_list, scalar, timestamp
from spanscore_scorer.failures.families import assorted_id, family_of
from spanscore_scorer.failures.finding import Failed, note_failing, read_unfiled, spool_unfiled
from spanscore_scorer.failures.grouping import USUAL_TEXTS, Member, Usual, group
from spanscore_scorer.failures.symptoms import Symptom
from spanscore_scorer.failures.titles import title_of

ESTABLISHED = 20
"""A cause with so many cases keeps them, and is never joined to another such cause."""
SYMPTOM = ", ".join(Symptom.__struct_fields__)
_STANDING_FOR_A_CAUSE = 100
_ASSORTED_TRIED_AGAIN = 1000
_HOUR_US = 3600 * 10**6

_COLUMNS = [
    *("failure_id", "case_id", "conversation", "trace_id", "session_id", "first_trace_id", "start_time", "mark"),
    *("family", "by_judge", "metric", "method", "reason", "thumbs_down", "comment", *Symptom.__struct_fields__),
]
_SAMPLE = f"""
    SELECT family, failure_id, case_id, by_judge, count(*) OVER (PARTITION BY failure_id), {SYMPTOM}
    FROM failure_rows WHERE family {IN_JSON_LIST}
    QUALIFY CASE WHEN failure_id {IN_JSON_LIST}
        THEN row_number() OVER (PARTITION BY failure_id ORDER BY start_time DESC, case_id) <= {_ASSORTED_TRIED_AGAIN}
        ELSE row_number() OVER (PARTITION BY failure_id ORDER BY by_judge DESC, mark) <= {_STANDING_FOR_A_CAUSE}
    END
    ORDER BY start_time, case_id
"""
_TRAFFIC = """
    SELECT trace_id, trace_id IN (SELECT first_trace_id FROM failure_rows), left(input, 300), left(output, 300)
    FROM (
        SELECT trace_id, input, output FROM traces WHERE is_case AND service IS NOT DISTINCT FROM ? AND start_time <= ?
        ORDER BY start_time DESC, trace_id LIMIT 2000
    )
    ORDER BY hash(trace_id)
"""
_UNTITLED = "SELECT DISTINCT failure_id FROM failure_rows ANTI JOIN cause_titles USING (failure_id)"
_OF_UNTITLED = f"""
    SELECT failure_id, family, trace_id, session_id, {SYMPTOM} FROM failure_rows
    SEMI JOIN (
        SELECT unnest(min(mark, {_STANDING_FOR_A_CAUSE})) AS mark
        FROM failure_rows ANTI JOIN cause_titles USING (failure_id) GROUP BY failure_id
    ) USING (mark)
    ORDER BY mark
"""


class _Filed(NamedTuple):
    cause: str
    case_id: str
    by_judge: bool
    cause_size: int
    symptom: Symptom


@dataclass
class _Changes:
    added: list[tuple[str, str, Failed, Symptom]] = field(default_factory=list)
    """With the cause and the family."""
    moved: list[tuple[str, str, str]] = field(default_factory=list)
    """The case, the cause that it had and the one that it gets."""
    retitled: set[str] = field(default_factory=set)


def file_failures(store: Store) -> bool:
    """Whether anything changed. The grouping runs while the database is free."""
    with filing_lock(store):
        return _file(store)


@contextmanager
def filing_lock(store: Store) -> Iterator[None]:
    """Two processes would each file the same cases."""
    store.inbox.mkdir(mode=0o700, exist_ok=True)
    try:
        with FileLock(store.inbox / "failures.lock", mode=0o600, timeout=store.timeout):
            yield
    except Timeout:
        raise StoreBusy("another process is still grouping the failures; try again") from None


def _file(store: Store) -> bool:
    families: defaultdict[str, list[tuple[Failed, Symptom]]] = defaultdict(list)
    with Spool() as of_traces, Spool() as of_conversations:
        with store.read() as con:
            note_failing(con)
            spool_unfiled(con, of_traces, conversations=False)
            spool_unfiled(con, of_conversations, conversations=True)
            outdated = con.execute("SELECT mark FROM failure_rows ANTI JOIN failing USING (mark)").fetchall()
            lacks_titles = scalar(con, f"SELECT EXISTS ({_UNTITLED})")
        for spool, conversations in ((of_traces, False), (of_conversations, True)):
            for failed, symptom in read_unfiled(store, spool, conversations=conversations):
                families[family_of(symptom, conversation=conversations)].append((failed, symptom))
    if not (families or outdated or lacks_titles):
        return False
    changes = _regroup(store, families) if families else _Changes()
    with store.write(drain=False) as con:
        _save(con, changes, [mark for (mark,) in outdated])
    return True


def _regroup(store: Store, families: dict[str, list[tuple[Failed, Symptom]]]) -> _Changes:
    """Outdated rows still take part, so a cause whose cases were all scored again keeps its id."""
    filed: defaultdict[str, list[_Filed]] = defaultdict(list)
    with store.read(drain=False) as con:
        chosen = [json_list(list(families)), json_list([assorted_id(family) for family in families])]
        for family, cause, case_id, by_judge, size, *symptom in con.execute(_SAMPLE, chosen).fetchall():
            filed[family].append(_Filed(cause, case_id, by_judge, size, Symptom(*symptom)))
        in_use = "SELECT failure_id FROM failure_rows UNION SELECT failure_id FROM merged_causes"
        taken = {cause for (cause,) in con.execute(in_use).fetchall()}
        failed_ids = {failed.case_id for new in families.values() for failed, _ in new}
        latest = {
            failed.service: failed.last_us
            for failed in sorted((new[-1][0] for new in families.values()), key=attrgetter("last_us"))
        }
        usual = {service: _usual(con, service, until, failed_ids) for service, until in latest.items()}
    changes = _Changes()
    for family, new in families.items():
        old, assorted = filed[family], assorted_id(family)
        sizes = {one.cause: one.cause_size for one in old}
        staying = {one.cause for one in old if one.by_judge or one.cause_size >= ESTABLISHED} - {assorted}
        members = [Member(one.symptom, one.cause, one.cause in staying) for one in old]
        members += [Member(symptom) for _, symptom in new]
        causes = group(family, members, usual[new[-1][0].service], taken, sum(sizes.values()))
        moved = [(one.case_id, one.cause, cause) for one, cause in zip(old, causes, strict=False) if cause != one.cause]
        changes.moved += moved
        changes.added += [(cause, family, *one) for cause, one in zip(causes[len(old) :], new, strict=True)]
        # A title is settled once the cause is, unless the cause doubles at one stroke.
        gains = Counter(causes[len(old) :]) + Counter(cause for _, *both in moved for cause in both)
        changes.retitled |= {c for c, gain in gains.items() if sizes.get(c, 0) < max(ESTABLISHED, gain)}
    return changes


def _usual(con: DuckDBPyConnection, service: str | None, until_us: int, failed: set[str]) -> Usual:
    """Some questions of a service's traffic up to a time, and some answers that are not known to have failed."""
    rows = con.execute(_TRAFFIC, [service, timestamp((until_us + _HOUR_US) * 1000)]).fetchall()
    questions = [question for _, _, question, _ in rows if question]
    answers = [answer for case_id, is_filed, _, answer in rows if answer and not is_filed and case_id not in failed]
    return Usual(questions[:USUAL_TEXTS], answers[:USUAL_TEXTS])


def _save(con: DuckDBPyConnection, changes: _Changes, outdated: Sequence[int]) -> None:
    move_cases(con, changes.moved)
    con.execute("DELETE FROM failure_rows WHERE mark IN (SELECT unnest(?::JSON::UBIGINT[]))", [json_list(outdated)])
    insert_rows(con, "failure_rows", _rows(changes), columns=_COLUMNS)
    # A trace may have been erased since it was read.
    con.execute("DELETE FROM failure_rows WHERE first_trace_id NOT IN (SELECT trace_id FROM trace_rows)")
    con.execute(
        f"DELETE FROM cause_titles WHERE NOT by_judge AND failure_id {IN_JSON_LIST}", [json_list([*changes.retitled])]
    )
    retitle(con)


def _rows(changes: _Changes) -> Iterator[tuple[object, ...]]:
    for cause, family, failed, symptom in changes.added:
        yield (
            *(cause, failed.case_id, failed.conversation, None if failed.conversation else failed.case_id),
            *(failed.session_id, failed.first_trace_id, timestamp(failed.first_us * 1000), failed.mark, family, False),
            *(failed.metric, failed.method, failed.reason, failed.thumbs_down, failed.comment),
            *structs.astuple(symptom),
        )


def move_cases(con: DuckDBPyConnection, moved: Sequence[tuple[str, str, str]]) -> None:
    """Each is a case, its cause and its new cause. The id of a cause that is left empty leads to where most went."""
    if not moved:
        return
    con.execute("CREATE OR REPLACE TEMP TABLE moved (case_id VARCHAR, was VARCHAR, goes_to VARCHAR)")
    con.execute("INSERT INTO moved SELECT unnest(?), unnest(?), unnest(?)", list(map(list, zip(*moved, strict=True))))
    con.execute("""
        UPDATE failure_rows f SET failure_id = goes_to FROM moved m WHERE f.case_id = m.case_id AND failure_id = was;
        DELETE FROM merged_causes WHERE failure_id IN (SELECT goes_to FROM moved UNION SELECT was FROM moved);
        INSERT INTO merged_causes
        SELECT was, mode(goes_to) FROM moved WHERE was NOT IN (SELECT failure_id FROM failure_rows) GROUP BY was;
        UPDATE merged_causes old SET merged_into = new.merged_into
        FROM merged_causes new WHERE old.merged_into = new.failure_id;
    """)


def retitle(con: DuckDBPyConnection) -> None:
    """Gives a title to each cause that lacks one."""
    con.execute("DELETE FROM cause_titles WHERE failure_id NOT IN (SELECT failure_id FROM failure_rows)")
    causes = defaultdict(list)
    for cause, family, trace_id, session_id, *symptom in con.execute(_OF_UNTITLED).fetchall():
        causes[cause, cause == assorted_id(family)].append((Symptom(*symptom), trace_id, session_id))
    titles = []
    for (cause, assorted), rows in causes.items():
        title, quoted = title_of([symptom for symptom, _, _ in rows], assorted=assorted)
        titles.append((cause, title, False, *rows[quoted][1:]))
    insert_rows(con, "cause_titles", titles)
