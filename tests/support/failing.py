"""Traffic with chosen faults, for tests of causes and feedback."""

import json

from spanscore_collector.records import Resource
from spanscore_scorer import ErrorRecovery, score_cases
from spanscore_scorer.results.score_table import save_scores
from support.otlp import START_NS, chat_span, span

MINUTE = 60 * 10**9
TIME_OUTS = ["TimeoutError: no reply after {n}s", "upstream returned 504 for A{n}", "deadline exceeded"]


def visit(n, fault=None, *, question=None, reply=None, version="1", feedback=None, comment=None, kept=None, **metadata):
    """Trace `n`, in minute `n`. A fault is "timeout", "closed", "crash" or the text of the tool's error."""
    fields = {"trace": n, "start_ns": START_NS + n * MINUTE, "trace_state": f"ot=th:{kept}" if kept else ""}
    fields["resource"] = Resource({"service.name": "shop", "service.version": version})
    error = {"timeout": TIME_OUTS[n % 3], "closed": "The card ending {n} is closed", "crash": None}.get(fault, fault)
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "lookup_order"}
    tool |= {"gen_ai.tool.call.arguments": json.dumps({"id": f"A{n}"})}
    tool |= {} if error else {"gen_ai.tool.call.result": '{"status": "shipped"}'}
    root = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"}
    root |= {f"spanscore.metadata.{key}": value for key, value in metadata.items()}
    said = {"spanscore.feedback.user": feedback, "spanscore.feedback.user.comment": comment}
    root |= {key: value for key, value in said.items() if value is not None}

    def failing(message):
        return {"status_code": 2, "status_message": message.replace("{n}", str(n))} if message else {}

    return [
        span("invoke_agent", root, ms=100, **fields, **failing(fault == "crash" and "KeyError: 'price' in row {n}")),
        span("execute_tool", tool, id=2, parent=1, **fields, **failing(error)),
        chat_span(question or f"Where is A{n}?", reply or f"Order A{n} has shipped.", id=3, parent=1, ms=50, **fields),
    ]


def visits(numbers, fault=None, *, every=1, **more):
    """One in `every` has the fault."""
    return [one for n in numbers for one in visit(n, None if n % every else fault, **more)]


def score(store, metric=None, **options):
    cases = [case for batch in store.cases() for case, _ in batch]
    scores = score_cases(cases, [metric or ErrorRecovery()], **options)
    with store.write() as con:
        save_scores(con, cases, scores)
