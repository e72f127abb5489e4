"""Many one-span traces, for tests of sampling, trends and clusters."""

import json

from spanscore_collector.records import Resource
from support.otlp import START_NS, chat_span

CHECKS = """
def good(case):
    return case.output != "Bad."
"""


def answer(number, *, bad=False, error=False, session=None, version=None, kept=None, second=None, **fields):
    """`kept` is the threshold of the application's sampler: "0" for all, "c" for a quarter, None for unknown."""
    attributes = {"gen_ai.conversation.id": session} if session else {}
    return chat_span(
        f"Question {number}",
        "Bad." if bad else "Good.",
        trace=number,
        start_ns=START_NS + (number if second is None else second) * 10**9,
        attributes=attributes,
        resource=Resource({"service.name": "shop"} | ({"service.version": version} if version else {})),
        status_code=2 if error else 0,
        trace_state=f"ot=th:{kept}" if kept else "",
        **fields,
    )


def json_rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]
