"""The judge against what real providers send, each played by a server on loopback."""

import asyncio
import json
import re
import threading
import time
from pathlib import Path

import pytest
import tenacity

from spanscore_scorer.engine import score_cases, start_engine
from spanscore_scorer.goldens import ConversationalGolden
from spanscore_scorer.judging import endpoint
from spanscore_scorer.judging.client import Judge
from spanscore_scorer.judging.faults import JudgeStopped
from spanscore_scorer.judging.pace import Crowded, Pace
from spanscore_scorer.judging.replies import Usage
from spanscore_scorer.judging.scripted import user_says, verdicts_by
from spanscore_scorer.metrics.answers.faithfulness import Faithfulness
from spanscore_scorer.simulation.simulated_user import next_user_turn
from support.endpoint import completion, raw_endpoint
from support.judge import judge_of, rag, word_for_word

verdicts = verdicts_by(word_for_word)


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(endpoint, "BACKOFF", tenacity.wait_none())
    Path("prices.toml").write_text("[prices.test-judge]\ninput = 1\noutput = 10\ncache_read = 0.1\ncache_write = 20")


def honest(request):
    return completion(verdicts(request))


def in_turn(*failures):
    remaining = iter(failures)
    return raw_endpoint(lambda request: next(remaining, None) or honest(request))


def error(status, message, **more):
    return status, {"error": {"code": status, "message": message, **more}}


def run(server, count=1, cases=None, **settings):
    """The scores, what was spent, and why the judge stopped."""
    cases = cases or [rag(f"Refunds take {n} days.", [f"Refunds take {n} days."], id=str(n)) for n in range(count)]

    async def go():
        try:
            async with start_engine([Faithfulness()], judge_of(server, config="prices.toml", **settings)) as engine:
                scores = await engine.score(cases)
        except JudgeStopped as stop:
            return scores, engine.client.spend.cost, str(stop)
        return scores, engine.client.spend.cost, None

    return asyncio.run(go())


def test_openais_key_and_settings_go_to_no_other_address(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "canary")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: canary\nauthorization: Bearer canary")
    with raw_endpoint(honest) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url + "/other")
        run(server)
        monkeypatch.setenv("SPANSCORE_JUDGE_API_KEY", "theirs")
        run(server)
        run(server, api_key="given")
        assert [headers["Authorization"] for headers in server.headers] == [
            "Bearer none",
            "Bearer theirs",
            "Bearer given",
        ]
        assert "canary" not in "".join(map(str, server.headers))
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url + "/")
        run(server)
    assert (server.headers[-1]["Authorization"], server.headers[-1]["X-Gateway-Key"]) == ("Bearer canary", "canary")


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://api.openai.com/v1", "ours"),
        ("https://eu.api.openai.com/v1", "ours"),
        ("http://api.openai.com/v1", ""),
        ("https://api.openai.com.example/v1", ""),
        ("https://api.openai.com@other.example/v1", ""),
    ],
)
def test_which_addresses_are_openais(monkeypatch, url, key):
    monkeypatch.setenv("OPENAI_API_KEY", "ours")
    assert Judge("m", base_url=url).key().value == key


@pytest.mark.parametrize(
    "refusal",
    [
        error(401, "No auth credentials found"),
        error(403, "Not authenticated"),
        error(400, "Missing or invalid Authorization header."),
    ],
)
def test_a_refusal_says_that_openais_key_was_not_sent(monkeypatch, refusal):
    monkeypatch.setenv("OPENAI_API_KEY", "ours")
    with raw_endpoint(lambda request: refusal) as server:
        stop = run(server, 9, concurrency=2)[2]
    assert "OPENAI_API_KEY goes only to OpenAI" in stop
    assert "set SPANSCORE_JUDGE_API_KEY" in stop
    assert len(server.requests) <= 2


def test_the_price_is_the_endpoints():
    def price(model, url):
        return Judge(model, base_url=url).tariff().cost(Usage(10**5, 10**5))

    groq = "https://api.groq.com/openai/v1"
    assert price("llama-3.3-70b-versatile", groq) == pytest.approx(0.059 + 0.079)
    assert price("openai/gpt-oss-120b", groq) > price("openai/gpt-oss-120b", "https://openrouter.ai/api/v1")
    assert price("gpt-4o-mini", groq) is None
    assert price("gpt-4o-mini", "http://localhost:4000") == price("gpt-4o-mini", None) == pytest.approx(0.075)
    assert Judge("test-judge", base_url=groq, config=Path("prices.toml")).tariff().is_known


def test_the_cap_holds_where_only_max_tokens_limits_a_reply():
    def wordy(request):
        return completion(verdicts(request), completion_tokens=request.get("max_tokens", 64_000))

    with raw_endpoint(wordy) as server:
        _, spent, stop = run(server, 30, max_cost=0.5)
    assert 0.4 < spent <= 0.5
    assert "spend cap" in stop


@pytest.mark.parametrize(
    ("refused", "message", "kept"),
    [
        ("max_tokens", "'max_tokens' is not supported. Use 'max_completion_tokens' instead.", "max_completion_tokens"),
        ("max_completion_tokens", "Extra inputs are not permitted: max_completion_tokens", "max_tokens"),
        ("max_completion_tokens", "Bad request", "max_tokens"),
    ],
)
def test_a_refused_name_for_the_limit_leaves_the_other(refused, message, kept):
    with raw_endpoint(lambda request: error(400, message) if refused in request else honest(request)) as server:
        assert all(score.passed for score in run(server, 5, max_cost=1, concurrency=1)[0])
    assert all(kept in request for request in server.requests)
    assert len(server.requests) <= 7


def test_the_cap_allows_for_thinking_that_no_limit_holds():
    with raw_endpoint(lambda request: completion(verdicts(request), total_tokens=20_000)) as server:
        _, spent, stop = run(server, 30, max_cost=0.9, concurrency=1)
    assert (0.5 < spent <= 0.9, "spend cap" in stop) == (True, True)


@pytest.mark.parametrize(
    ("usage", "millionths"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 100, "cache_write_tokens": 300}}, 100 + 10 + 6000 + 500),
        ({"cache_creation_input_tokens": 1000}, 500 + 20_000 + 500),
        ({"prompt_cache_hit_tokens": 400}, 100 + 40 + 500),
        ({"cost": 0.25}, 250_000),
        ({"cost": {"total_cost": 0}, "prompt_tokens_details": None}, 1000),
    ],
)
def test_a_call_costs_what_its_usage_says(usage, millionths):
    with raw_endpoint(lambda request: completion(verdicts(request), **usage)) as server:
        assert run(server)[1] == pytest.approx(millionths / 1e6)


def test_the_cap_holds_when_every_prompt_is_written_to_the_cache():
    def caching(request):
        tokens = len(json.dumps(request["messages"])) // 2
        return completion(verdicts(request), prompt_tokens=tokens, prompt_tokens_details={"cache_write_tokens": tokens})

    long = [rag(documents=["Refunds take five days.", "Filler. " * 3000 + str(n)], id=str(n)) for n in range(16)]
    with raw_endpoint(caching) as server:
        _, spent, stop = run(server, cases=long, max_cost=1.5)
    assert (0.5 < spent <= 1.5, "spend cap" in stop) == (True, True)


@pytest.mark.parametrize(
    "failure",
    [
        error(502, "Provider returned error")[1],
        error(429, "Rate-limited upstream")[1],
        {"choices": [{"message": {"content": "{"}, "finish_reason": "error", "error": {"code": "server_error"}}]},
        (*error(402, "Too much in flight"), {"Retry-After": "0"}),
    ],
)
def test_a_routers_passing_failure_is_tried_again(failure):
    with in_turn(failure, failure) as server:
        assert run(server)[0][0].passed
    assert server.requests[0] == server.requests[2]


def test_an_error_inside_a_200_means_what_its_code_does():
    with in_turn(error(402, "Insufficient credits")[1]) as server:
        assert "no credit left" in run(server)[2]


@pytest.mark.parametrize("message", ["Forbidden", "Request blocked: prompt injection patterns detected"])
def test_a_forbidden_case_is_not_a_refused_key(message):
    with in_turn(error(403, message)) as server:
        scores, _, stop = run(server, 3, concurrency=1, api_key="theirs")
    assert ([score.status for score in scores], stop) == (["error", "scored", "scored"], None)


@pytest.mark.parametrize("status", [400, 403, 500])
def test_a_judge_that_answers_nothing_is_an_outage_whatever_its_status(status):
    async def outage(server):
        async with start_engine([Faithfulness()], judge_of(server, api_key="theirs")) as engine:
            await engine.score([rag("Refunds take 5 days.", ["Refunds take 5 days."])])
        return engine.outage

    with raw_endpoint(lambda request: error(status, "No")) as server:
        assert f"HTTP {status}" in asyncio.run(outage(server))


def test_a_key_for_which_every_case_is_forbidden_stops_the_run():
    with raw_endpoint(lambda request: error(403, "Forbidden")) as server:
        assert "check api_key" in run(server, 60, concurrency=1, api_key="theirs")[2]
    assert len(server.requests) == endpoint.FORBIDDEN_IN_A_ROW


def gemini(quota, delay):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": delay}]
    return 429, [error(429, "You exceeded your current quota.", details=details)[1]]


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (error(400, "Budget has been exceeded! Current cost: 10.5", type="budget_exceeded"), "budget"),
        (error(429, "Your allowance has been reached.", type="budget_exceeded"), "budget"),
        (error(401, "ExceededBudget: End User=al over budget."), "budget"),
        (error(403, "Spent", metadata={"limit_source": "openrouter_workspace_budget"}), "budget"),
        (gemini("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "2s"), "daily quota"),
        (error(429, f"RateLimitError: {json.dumps(gemini('GenerateRequestsPerDay', '2s')[1])}"), "daily quota"),
        (gemini("GenerateRequestsPerMinutePerProjectPerModel", "4000s"), "wait of 4000 s"),
    ],
)
def test_a_spent_budget_stops_the_run_at_once(failure, cause):
    with raw_endpoint(lambda request: failure) as server:
        assert cause in run(server, 20, concurrency=2, api_key="theirs")[2]
    assert len(server.requests) <= 2


def test_a_delay_in_the_body_is_waited_out():
    started = time.monotonic()
    with in_turn(gemini("GenerateRequestsPerMinutePerProjectPerModel", "0.9s")) as server:
        assert run(server)[0][0].passed
    assert time.monotonic() - started >= 0.9


@pytest.mark.parametrize("sentences", [(30, 1, 31, 2), (1, 30, 2, 31)])
@pytest.mark.parametrize(
    "message", ["Invalid schema: 30 parameters exceeds limit", "The compiled grammar is too large"]
)
def test_an_oversized_schema_costs_only_large_questions_their_structured_output(sentences, message):
    def answer(request):
        schema = request["response_format"].get("json_schema", {}).get("schema", {})
        return error(400, message) if len(schema.get("properties", ())) > 10 else honest(request)

    cases = [rag(" ".join(f"Plan {n} costs {n} euros." for n in range(count)), id=str(count)) for count in sentences]
    with raw_endpoint(answer) as server:
        assert {score.status for score in run(server, cases=cases, concurrency=1)[0]} == {"scored"}
    formats = [request["response_format"]["type"] for request in server.requests]
    assert sorted(formats) == ["json_object"] * 2 + ["json_schema"] * 3


def test_requests_do_not_time_out_in_the_queue_of_a_server_that_answers_one_at_a_time():
    busy = threading.Lock()

    def serial(request):
        with busy:
            time.sleep(0.15)
            return honest(request)

    with raw_endpoint(honest) as server:
        run(server)  # loads the libraries
    with raw_endpoint(serial) as server:
        assert all(score.passed for score in run(server, 20, timeout=1.5)[0])
    assert len(server.requests) == 20


def test_the_pace_narrows_for_a_server_that_slows_down_in_a_crowd_and_widens_again():
    async def request(pace, seconds):
        async with pace.turn(), pace.timed():
            await asyncio.sleep(seconds)

    async def go():
        pace = Pace(16, 0.05)
        failures = await asyncio.gather(*(request(pace, 60) for _ in range(16)), return_exceptions=True)
        assert ({type(failure) for failure in failures}, pace.width) == ({Crowded}, 4)
        for _ in range(130):
            async with pace.turn(), pace.timed():
                pass
        assert pace.width == 16

    asyncio.run(go())


def test_a_gateway_that_gives_up_on_its_queue_is_sent_fewer():
    busy = threading.Lock()

    def gateway(request):
        if not busy.acquire(timeout=0.2):
            return error(504, "Gateway Time-out")
        time.sleep(0.05)
        busy.release()
        return honest(request)

    with raw_endpoint(gateway) as server:
        assert all(score.passed for score in run(server, 32)[0])


SECRET = "sk-" + "proj-Zq81xT0pLm3VbN7cR5yW2eHa9KdJ4uFs"


def test_what_leaves_for_a_judge_is_masked_and_its_quotes_still_count(tmp_path):
    Path("spanscore.toml").write_text("[redact]\nrules = ['email']\npatterns = ['ACCT-\\d+']")
    said = f"The key of Ann@example.com for ACCT-77 is {SECRET} on card 4111 1111 1111 1111."
    with raw_endpoint(honest) as server:
        case = rag(said, [said, 'Found {"pin": 7391}'])
        [score] = score_cases([case], [Faithfulness()], judge=judge_of(server, cache=tmp_path / "verdicts"))
    assert (score.passed, score.details["claims"][0]["evidence"]) == (True, said)
    sent = json.dumps(server.requests) + (tmp_path / "verdicts").read_text("latin-1")
    assert not [raw for raw in (SECRET, "example.com", "ACCT-77", "4111 ", ": 7391") if raw in sent]


def test_a_secret_is_not_sent_in_halves():
    key = "-----BEGIN PRIVATE KEY-----\n" + "MIIEcanary0123\n" * 600 + "-----END PRIVATE KEY-----"
    with raw_endpoint(honest) as server:
        [score], *_ = run(server, cases=[rag(documents=["Refunds take five days.", key])], max_prompt_chars=7000)
    assert score.passed
    assert "canary" not in json.dumps(server.requests)


def test_a_simulated_user_is_not_told_their_address_but_gives_it_to_the_application():
    def user(request):
        return completion(user_says("I am " + re.search(r"\[email:\w+\]", request["messages"][0]["content"])[0]))

    async def speak(judge):
        async with judge.connect() as client:
            return await next_user_turn(ConversationalGolden(scenario="You are Ann@example.com"), [], client.consult())

    with raw_endpoint(user) as server:
        assert asyncio.run(speak(judge_of(server, redact=("email",)))).message == "I am Ann@example.com"
    assert "example.com" not in json.dumps(server.requests)


QUOTES = ["budget exceeded", "Invalid API key", "insufficient credits", "no such model", "key limit exceeded"]


@pytest.mark.parametrize("key", [{}, {"api_key": "theirs"}])
@pytest.mark.parametrize(
    "refusal",
    [
        lambda text: error(403, f"No: {text}", metadata={"reasons": ["violence"], "flagged_input": text}),
        lambda text: error(403, "Stopped", code="content_policy_violation", metadata={"raw": text})[1],
        lambda text: error(403, f'Your input was flagged: "{text}"'),
        lambda text: error(403, f'House rules do not allow "{text}"'),
    ],
)
def test_a_refused_case_does_not_stop_the_run_whatever_it_quotes(refusal, key):
    texts = [*(f"It says {quote} today." for quote in QUOTES), "All is well."]

    def answer(request):
        return next((refusal(text) for text in texts[:-1] if text in str(request)), None) or honest(request)

    with raw_endpoint(answer) as server:
        scores, _, stop = run(server, cases=[rag(text, [text], id=text) for text in texts], concurrency=1, **key)
    assert ([score.status for score in scores], stop) == (["error"] * len(QUOTES) + ["scored"], None)
    assert len(server.requests) == len(texts)


@pytest.mark.parametrize("failure", [error(401, "Invalid API key"), error(400, "No", type="budget_exceeded")])
def test_a_status_or_a_code_stops_the_run_even_if_the_cases_say_the_same(failure):
    text = "Invalid API key, budget_exceeded."
    with raw_endpoint(lambda request: failure) as server:
        assert run(server, cases=[rag(f"{n} {text}", [text], id=str(n)) for n in range(9)], concurrency=1)[2]
    assert len(server.requests) == 1
