"""The CPU that tracing adds to an OpenAI call and to a stream chunk, beside OpenInference's instrumentor.

The peer's venv needs two more packages, with the same version of openai as here:

    uv pip install --python $PEERS_DIR/venv-openinference/bin/python \\
        openinference-instrumentation-openai openai==VERSION

Each tracer runs in its own process, with the real client over an in-memory transport, and exports to an
OTLP sink. Traced and untraced rounds alternate; a figure is the median of their differences in the process's whole
CPU time, export included. The cost of a chunk is that of a long stream less that of a short one.
"""

import argparse
import json
import logging
import random
import statistics
import subprocess
import sys
import time

from peers import add_peers_option, peer_python, report
from stand_ins import counts_at, sdk_provider, started, text

HEAD = {"id": "chatcmpl-1", "created": 1, "model": "gpt-4o-mini"}
USAGE = {"prompt_tokens": 300, "completion_tokens": 70, "total_tokens": 370}
SHORT_STREAM = 2


def start_spanscore(url):
    import spanscore
    from spanscore import integrations

    spanscore.init(endpoint=url)
    return integrations.install, integrations.uninstall, spanscore.flush


def start_openinference(url):
    logging.disable(logging.WARNING)  # the SDK warns of each attribute past its 128th, and that is not what is timed
    from openinference.instrumentation.openai import OpenAIInstrumentor

    provider, instrumentor = sdk_provider(url), OpenAIInstrumentor()
    instrumentor.instrument(tracer_provider=provider)
    return lambda: instrumentor.instrument(tracer_provider=provider), instrumentor.uninstrument, provider.force_flush


TRACERS = {"spanscore": start_spanscore, "openinference": start_openinference}


def client_answering(content_type, chunks):
    import httpx2
    from openai import OpenAI

    def answer(request):
        return httpx2.Response(200, headers={"Content-Type": content_type}, content=iter(chunks))

    http_client = httpx2.Client(transport=httpx2.MockTransport(answer))
    return OpenAI(api_key="bench", base_url="http://127.0.0.1/v1", http_client=http_client)


def plain_call(rng, *, history, tools):
    choice = {"index": 0, "message": {"role": "assistant", "content": text(rng, 300)}, "finish_reason": "stop"}
    body = {**HEAD, "object": "chat.completion", "choices": [choice], "usage": USAGE}
    client = client_answering("application/json", [json.dumps(body).encode()])
    messages = [{"role": "system", "content": text(rng, 1000)}]
    messages += [{"role": ("user", "assistant")[turn % 2], "content": text(rng, 200)} for turn in range(history)]
    schema = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
    functions = [{"name": f"tool_{n}", "description": text(rng, 100), "parameters": schema} for n in range(tools)]
    options = {"tools": [{"type": "function", "function": function} for function in functions]} if tools else {}
    return lambda: client.chat.completions.create(model="gpt-4o-mini", messages=messages, **options)


def streamed_call(rng, *, chunks):
    choices = [{"index": 0, "delta": {"content": text(rng, 5)}, "finish_reason": None} for _ in range(chunks - 1)]
    choices.append({"index": 0, "delta": {}, "finish_reason": "stop"})
    events = [json.dumps({**HEAD, "object": "chat.completion.chunk", "choices": [choice]}) for choice in choices]
    client = client_answering("text/event-stream", [f"data: {event}\n\n".encode() for event in [*events, "[DONE]"]])
    messages = [{"role": "user", "content": text(rng, 200)}]
    return lambda: list(client.chat.completions.create(model="gpt-4o-mini", messages=messages, stream=True))


def measure(tracer, url, options):
    switch_on, switch_off, flush = TRACERS[tracer](url)
    switch_off()

    def microseconds(call, count):
        began = time.process_time()
        for _ in range(count):
            call()
        flush()
        return (time.process_time() - began) * 1e6 / count

    def added(call, count, rounds=options.rounds):
        differences = []
        for _ in range(rounds + 1):
            untraced = microseconds(call, count)
            switch_on()
            differences.append(microseconds(call, count) - untraced)
            switch_off()
            if (received := counts_at(url)["spans"]) != count:
                sys.exit(f"{tracer} delivered {received} spans for {count} calls")
        return statistics.median(differences[1:])  # the first round warms up

    rng = random.Random(1)
    # A chunk costs little beside the SDK's own work on it, so these take many short rounds to even out the noise.
    short, long = (added(streamed_call(rng, chunks=n), 2, options.rounds * 10) for n in (SHORT_STREAM, options.chunks))
    return {
        "call, 2 messages": added(plain_call(rng, history=1, tools=0), options.calls),
        "call, 20 messages and 5 tools": added(plain_call(rng, history=19, tools=5), options.calls),
        "call, 200 messages": added(plain_call(rng, history=199, tools=0), max(options.calls // 5, 1)),
        f"streamed call, {SHORT_STREAM} chunks": added(streamed_call(rng, chunks=SHORT_STREAM), options.calls),
        "stream chunk": (long - short) / (options.chunks - SHORT_STREAM),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=200, help="calls a round")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--chunks", type=int, default=500, help="chunks of the long stream")
    parser.add_argument("--tracer", choices=TRACERS, help="measure this one here, and print JSON")
    add_peers_option(parser)
    options = parser.parse_args()
    if options.tracer:
        with started() as url:
            print(json.dumps(measure(options.tracer, url, options)))
        return

    def figures(python, tracer):
        return json.loads(subprocess.check_output([python, __file__, *sys.argv[1:], "--tracer", tracer]))

    theirs = figures(peer_python("openinference"), "openinference") if options.peers else {}
    for name, ours in figures(sys.executable, "spanscore").items():
        report(f"{name}: spanscore adds", ours, "us")
        if theirs:
            report(f"{name}: OpenInference adds", theirs[name], "us")
            report(f"{name}: ratio", ours / theirs[name], "x", at_most=0.5)


if __name__ == "__main__":
    main()
