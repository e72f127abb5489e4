import asyncio
from concurrent.futures import ThreadPoolExecutor

from opentelemetry import trace

import spanscore
from spanscore.recording import record
from spanscore.tracing import runtime
from support.tracing import read_spans


@spanscore.tool
def look_up(order, api_key="none"):
    return order


@spanscore.agent
async def answer(order):
    await asyncio.sleep(0)
    trace.get_tracer("other").start_span("foreign").end()
    return await asyncio.get_running_loop().run_in_executor(None, look_up, order, "canary")


async def recorded(order):
    with record() as recording:
        await answer(order)
    return recording


def assert_each_holds_its_own_trace(recordings):
    for order, recording in enumerate(recordings):
        spans = read_spans(recording.request())
        assert [span.trace_id for span in spans] == recording.trace_ids * 3
        assert spans[-1].json("gen_ai.tool.call.result") == order
        assert b"canary" not in recording.request()


def test_many_tasks_record_at_once_without_init(tmp_path):
    async def main():
        return await asyncio.gather(*map(recorded, range(20)))

    assert_each_holds_its_own_trace(asyncio.run(main()))
    assert (runtime.active, runtime.recorded, list(tmp_path.iterdir())) == (None, {}, [])


def test_many_threads_record_at_once_whatever_the_rate(tracing):
    tracing.init(sample_rate=0)
    with ThreadPoolExecutor(4) as pool:
        assert_each_holds_its_own_trace(list(pool.map(lambda order: asyncio.run(recorded(order)), range(20))))


def test_recorded_traces_are_new_and_are_not_exported_as_well(tracing):
    with spanscore.span("outside"), record() as outer, record() as inner:
        look_up(1)
    assert [span.name for span in tracing.spans()] == ["outside"]
    assert [span.parent_id for span in read_spans(inner.request())] == [None]
    assert (outer.request(), outer.trace_ids) == (b"", [])


def test_an_app_may_call_init_while_it_is_recorded(tracing):
    spanscore.shutdown()
    with record() as recording, spanscore.span("request"):
        tracing.init()
        look_up(1)
    look_up(2)
    assert (len(read_spans(recording.request())), len(tracing.spans())) == (2, 1)
