"""`decorated_calls.py TRACER on|off|flood`: the CPU time of a traced call, for `instrument.py --no-peers`.

It prints what the harness's script does. The tracer `sdk` is a decorator written by hand on the OpenTelemetry SDK.
"""

import json
import random
import statistics
import sys
import time
from functools import partial, wraps

from stand_ins import counts_at, sdk_provider, started, text

SPANS_A_TRACE = 5
WARM_UP_TRACES = 100


def with_spanscore(sink, rate, *, embedded=False):
    import spanscore

    spanscore.init(sample_rate=rate, endpoint=None if embedded else sink)
    return partial(getattr, spanscore), spanscore.flush


def with_sdk(sink, rate):
    from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio

    provider = sdk_provider(sink, sampler=ParentBasedTraceIdRatio(rate))
    tracer = provider.get_tracer("bench")

    def decorate(kind, function):
        @wraps(function)
        def traced(*args):
            with tracer.start_as_current_span(function.__name__, attributes={"kind": kind}) as span:
                value = function(*args)
                if span.is_recording():
                    span.set_attributes({"input": json.dumps(args), "output": json.dumps(value)})
                return value

        return traced

    return lambda kind: partial(decorate, kind), provider.force_flush


TRACERS = {"spanscore": with_spanscore, "spanscore.embedded": partial(with_spanscore, embedded=True), "sdk": with_sdk}


def support_agent(traced):
    rng = random.Random(7)
    pages = [{"id": f"page-{number}", "content": text(rng, 500), "score": rng.random()} for number in range(600)]
    replies = [text(rng, 300) for _ in range(200)]

    @traced("retriever")
    def search(question, number):
        return pages[number % 200 :: 200]

    @traced("tool")
    def look_up(table, key):
        return {"table": table, "key": key, "state": "paid", "amount": 18.25}

    @traced("llm")
    def write(messages, number):
        return replies[number % 200]

    @traced("agent")
    def answer(question, number):
        found = "\n".join(page["content"] for page in search(question, number))
        look_up("invoices", number)
        look_up("customers", number)
        return write([{"role": "system", "content": found}, {"role": "user", "content": question}], number)

    return answer


def main(tracer, mode):
    traces, rounds = (4000, 1) if mode == "flood" else (400, 5)  # 400 traces fit in the SDK's queue
    with started() as sink:
        traced, flush = TRACERS[tracer](sink, float(mode != "off"))
        answer = support_agent(traced)

        def microseconds(count):
            began = time.process_time()
            for number in range(count):
                answer(f"Has invoice {number} been paid, and when is the next one due?", number)
            flush()
            return (time.process_time() - began) * 1e6 / (count * SPANS_A_TRACE)

        microseconds(WARM_UP_TRACES)
        counts_at(sink)
        cost = statistics.median(microseconds(traces) for _ in range(rounds))
        calls = traces * rounds * SPANS_A_TRACE
        print(json.dumps({"total_cpu_us": cost, "calls": calls, "received": counts_at(sink)["spans"]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
