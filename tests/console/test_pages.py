import csv
import json
import re
import subprocess
import time
from datetime import UTC, datetime, timedelta
from io import StringIO

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spanscore
from spanscore_collector.store import Store
from spanscore_console.commands import ui
from spanscore_console.web import sql_console, trace
from spanscore_console.web.charts import MOST_BUCKETS, buckets_over
from spanscore_console.web.claims import highlighted
from spanscore_console.web.filters import Filters
from spanscore_console.web.golden_form import edited, texts_of
from spanscore_console.web.markdown import as_markdown
from spanscore_scorer import ConversationalGolden, Golden, evaluate, pull_dataset
from spanscore_scorer.browse import conversations, traces
from spanscore_scorer.goldens import golden_fields
from spanscore_scorer.grounding.verdicts import ClaimVerdict
from spanscore_scorer.results.stored_runs import save_empty_run
from support.otlp import as_protobuf, chat_span, span, span_id, trace_id
from support.pages import HONEST, INVENTED, POLICY, Html, KnownClaims, add_run, exchange, read, reader_of, score, shop
from support.serving import SPANSCORE, serve
from support.stores import outside_client, rows, send

FAULTS = [None, "claim", "claim", None, None, "loop", "crash", None, None, None, None, "claim"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = shop(tmp_path_factory.mktemp("pages") / "shop.duckdb", FAULTS)
    score(store, "--conversations")
    add_run(store, "main", wrong={7})
    add_run(store, "candidate", wrong={1, 2, 3, 4, 5, 6}, flaky={8})
    return store


@pytest.fixture(scope="module")
def client(store):
    with reader_of(store) as client:
        yield client


@pytest.fixture
def small(tmp_path):
    """A store of its own, for tests that change it."""
    store = shop(tmp_path / "small.duckdb", [None, "claim", None])
    with reader_of(store) as client:
        yield store, client


def numbers(page):
    return [int(re.search("[0-9a-f]{32}", link)[0], 16) for link in page.rows]


def test_the_overview_counts_production_and_leaves_runs_out(client):
    text = read(client, "/").text
    assert "Traces 12 " in text and "App errors 1 8.3% of traces" in text
    assert re.search(r"faithfulness 4 failed of 12 66\.7% ", text), text
    assert "generation 3 60.0%" in text and "loop 1 20.0%" in text and "crash or time-out 1 20.0%" in text
    assert "tool_correctness" not in text


def test_each_count_on_the_overview_leads_to_as_many_cases(client):
    page = read(client, "/")
    counted = {
        found["href"]: int(said[1])
        for _, found in page.elements
        if (said := re.search(r"(\d+) (failed|traces?)$", found.get("aria-label", ""))) and said[1] != "0"
    }
    assert len(counted) > 12
    assert {link: len(read(client, link).rows) for link in counted} == counted
    by_stage = next(link for link in page.links if link.startswith("/traces") and "stage=generation" in link)
    assert numbers(read(client, by_stage)) == [12, 3, 2]


def test_no_link_leads_nowhere(client):
    starts = ["/", "/failures", "/traces", f"/traces/{trace_id(2)}", "/conversations", "/conversation?id=chat/1"]
    starts += ["/runs", "/runs/candidate", "/compare?baseline=main&run=candidate", "/labels", "/datasets", "/sql"]
    links = {link for path in starts for link in read(client, path).links if link.startswith("/")}
    one_of_each_form = {re.sub(r"=[^&]*|[0-9a-f-]{16,}", "", link): link for link in sorted(links)}
    assert len(one_of_each_form) > 20
    assert [link for link in one_of_each_form.values() if client.get(link, follow_redirects=True).is_error] == []


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"q": "ORDER 48005"}, [5]),
        ({"q": "90 days"}, [12, 3, 2]),
        ({"q": "%"}, []),
        ({"q": "' OR 1=1 --"}, []),
        ({"q": trace_id(10).upper()}, [10]),
        ({"q": "chat/2"}, [6, 5, 4]),
        ({"user": "user-chat/1", "sort": "oldest"}, [1, 2, 3]),
        ({"status": "error"}, [7]),
        ({"version": "1.1", "outcome": "failed"}, [12]),
        ({"version": "1.1", "outcome": "passed"}, [11, 10, 9]),
        ({"metric": "loop_detection", "outcome": "failed"}, [7, 6]),
        ({"stage": "application"}, [7]),
        ({"stage": "loop"}, [6]),
        ({"since": "10h"}, [12, 11]),
        ({"until": "42h"}, [2, 1]),
        ({"outcome": "unscored"}, []),
    ],
)
def test_the_list_is_narrowed_by_its_address(client, query, expected):
    assert numbers(read(client, "/traces", source="production", **query)) == expected


def test_a_search_ignores_case_in_any_script_and_takes_signs_literally(tmp_path):
    store = Store(tmp_path / "search.duckdb", create=True)
    send(store, [chat_span("Где ЗАКАЗ (a+b)?", trace=1), chat_span("Где заказ aab", trace=2)])
    with store.read() as con:
        assert [row.trace_id for row in traces.find_traces(con, Filters(q="заказ (A+B)")).rows] == [trace_id(1)]


def test_pages_of_a_list_keep_its_filters_and_lose_no_trace(client):
    first = read(client, "/traces", sort="slowest")
    [onward] = [found["href"] for _, found in first.elements if found.get("rel") == "next"]
    assert "sort=slowest" in onward
    assert len({*first.rows, *read(client, onward).rows}) == 12 + 2 * 24


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/traces?since=yesterday", 200, "is not a time"),
        ("/traces?sort=1;DROP", 200, "“sort” takes one of"),
        ("/traces?page=99999999999999999999", 200, "takes a number from 1"),
        ("/?since=1h&until=2h", 200, "is not after the start"),
        ("/traces?since=0001-01-01T00:00%2B10:00", 200, "further off"),
        ("/?until=9999-12-31", 200, "further off"),
        ("/conversation", 400, "lacks “id”"),
        ("/runs/main/attempts?metric=gone", 200, "has no metric gone"),
        ("/labels?metric=faithfulness&case=gone", 404, "No case"),
        ("/traces/nonsense", 404, "is not a trace id"),
        (f"/traces/{trace_id(999)}", 404, "No trace"),
        (f"/traces/{trace_id(1)}/spans/ff", 404, "has no span"),
        ("/conversation?id=gone", 404, "No conversation"),
        ("/runs/gone", 404, "No run"),
        ("/compare?run=main&baseline=gone", 404, "No run"),
        ("/compare?run=main", 400, "Choose two runs"),
        ("/compare?run=main&baseline=candidate&tolerance=nan", 200, "from 0 to below 100"),
        ("/datasets/gone", 404, "No dataset"),
    ],
)
def test_a_bad_address_gets_a_page_that_says_why(client, path, status, cause):
    assert cause in read(client, path, status).text


def test_a_run_that_has_not_finished_is_marked_and_not_offered_for_comparison(small):
    store, client = small
    add_run(store, "first")
    add_run(store, "second")
    save_empty_run(store, run_id="x-unfinished", name="third", started_at=datetime.now(UTC), planned=9)
    assert "third cut short, or still under way" in read(client, "/runs").text
    listing = client.get("/runs").text
    assert re.findall(r'aria-label="([^"]+)" checked', listing) == ["Candidate: second", "Baseline: first"]
    assert 'value="x-unfinished"' not in listing + client.get("/runs/second").text
    assert "Incomplete" in read(client, "/runs/third").text


def test_an_unknown_address_gets_a_page_only_in_a_browser(client):
    replies = [client.get("/nowhere", headers={"accept": accept}) for accept in ("text/html", "*/*")]
    assert [(reply.status_code, "<h1>Not found" in reply.text) for reply in replies] == [(404, True), (404, False)]


def test_a_busy_database_gets_a_page_that_says_who_has_it(small):
    store, client = small
    store.timeout = 0
    with outside_client(store.path):
        assert "is held by" in read(client, "/traces", 503).text


def test_a_trace_opens_on_the_span_to_blame_with_the_claim_beside_its_evidence(client):
    source = client.get(f"/traces/{trace_id(2)}").text
    page = Html(source)
    assert [found["href"] for _, found in page.elements if found.get("aria-selected")] == [f"?span={span_id(4)}"]
    assert re.findall(r"<mark[^>]*>(.*?)</mark>", source) == [INVENTED]
    assert "Closest evidence: Unworn items can be returned within 30 days of delivery." in page.text
    assert "retrieval policies evidence" in page.text and "chat gpt-4o-mini ✕ faithfulness" in page.text


def test_the_repeats_of_a_loop_are_marked(client, store):
    [(repeats,)] = rows(store, "SELECT span_ids FROM scores WHERE trace_id = ? AND stage = 'loop'", trace_id(6))
    assert re.findall(r'span=(\w+)".*↻ repeat', client.get(f"/traces/{trace_id(6)}").text) == repeats != []


def test_spans_show_documents_arguments_and_messages(client):
    spans = f"/traces/{trace_id(1)}/spans/"
    assert "document 1 returns score 0.83 Unworn items" in read(client, spans + span_id(2)).text
    assert 'Arguments { "order": 48001 } Result { "order": 48001,' in read(client, spans + span_id(3)).text
    chat = f"user Can I still return order 48001? Output assistant Of course! {HONEST}"
    assert chat in read(client, spans + span_id(4)).text
    assert client.get(f"{spans}{span_id(3)}.json").json()["span"]["name"] == "execute_tool lookup_order"


def test_a_transcript_marks_only_the_first_bad_turn(client, monkeypatch):
    assert "first bad turn: 2" in read(client, "/conversations", q="48001").text
    turns = [found for tag, found in read(client, "/conversation", id="chat/1").elements if tag == "article"]
    assert ["first-bad" in turn["class"] for turn in turns] == [False, True, False]
    monkeypatch.setattr(conversations, "TURNS_A_PAGE", 2)
    text = read(client, "/conversation", id="chat/4").text
    assert "Turn 3 first bad turn" in text and "Turn 1" not in text


def test_a_run_shows_how_its_repeats_fell(client):
    text = read(client, "/runs/candidate").text
    assert "3 of 3 1 12.5% 2 of 3 (flaky) 1 12.5% 0 of 3 6 75.0%" in text
    assert "pass^k: all pass 1 20.8% 20.8% 2 25.0% 16.7% 3 25.0% 12.5%" in text


def test_the_failures_of_a_run_lead_to_its_traces_with_their_scores(client):
    [link] = [link for link in read(client, "/runs/candidate").links if "metric=faithfulness" in link]
    failed = [link for link in read(client, link).links if link.endswith("?metric=faithfulness")]
    assert len(failed) == 6 * 3 + 1
    assert "first fault: generation" in read(client, failed[0]).text


def test_the_failures_of_a_simulated_run_lead_to_transcripts(small):
    store, client = small

    @spanscore.agent
    def support(input):
        spanscore.retriever(lambda: [POLICY])()
        return INVENTED if "worn" in input else HONEST

    golden = ConversationalGolden(scenario="Asks about returns", user_turns=["Can I return it?", "And if worn?"])
    evaluate(support, [golden], [KnownClaims()], db=store)
    [link] = [link for link in read(client, "/runs/latest").links if "metric=faithfulness" in link]
    [transcript] = {link for link in read(client, link).links if link.startswith("/conversation?")}
    assert "Turn 2 first bad turn" in read(client, transcript).text


def test_a_comparison_has_the_verdict_and_what_flipped(client):
    text = read(client, "/compare", baseline="main", run="candidate").text
    assert "Gate failed" in text and "7 worse, 1 better" in text and "87.5% 20.8% −66.7" in text
    assert "better Can I return order 7?" in text
    assert "Gate failed" not in read(client, "/compare", baseline="main", run="candidate", tolerance=99).text


def test_runs_with_other_settings_are_shown_without_a_verdict(small):
    store, client = small
    add_run(store, "strict", goldens=1, repeats=1, metrics=[KnownClaims(threshold=1.0)])
    add_run(store, "lax", goldens=1, repeats=1, metrics=[KnownClaims(threshold=0.1)])
    text = read(client, "/compare", baseline="strict", run="lax").text
    assert "No verdict" in text and "threshold was 1.0, is 0.1" in text and "Candidate lax" in text


def test_a_late_span_makes_scores_stale_and_takes_them_out_of_rates(small):
    store, client = small
    score(store, "--conversations")
    assert numbers(read(client, "/traces", outcome="failed")) == [2]
    [(start_ns,)] = rows(store, "SELECT max(end_ns) FROM spans WHERE trace_id = ?", trace_id(2))
    send(store, [chat_span("And now?", HONEST, trace=2, id=9, parent=1, start_ns=start_ns)])

    assert numbers(read(client, "/traces", outcome="failed")) == []
    assert numbers(read(client, "/traces", outcome="stale")) == [2]
    overview = read(client, "/").text
    assert "faithfulness 0 failed of 2 100%" in overview and "speaks for about 2 of 3 cases" in overview
    for path in (f"/traces/{trace_id(2)}", "/conversation?id=chat/1", "/conversations", "/traces"):
        text = read(client, path).text
        assert "stale" in text and not re.search("✕|first fault|first bad|unsupported Worn", text), path


def test_the_queue_keeps_the_verdict_back_until_it_is_answered(small):
    store, client = small
    seen = []
    page = read(client, "/labels", metric="faithfulness")
    while forms := [found["action"] for _, found in page.elements if "digest=" in found.get("action", "")]:
        case_id = re.search(r"case_id=(\w+)", forms[0])[1]
        peek = read(client, "/labels", metric="faithfulness", answered=case_id)
        assert "claims supported" not in peek.text and "mark" not in dict(peek.elements)
        assert not any(case_id in link for link in peek.links)
        page = Html(client.post(forms[0], data={"passed": "true", "labeller": "kim"}, follow_redirects=True).text)
        seen.append((int(case_id, 16), re.search(r"You (agreed|differed)", page.text)[1]))
    assert sorted(seen) == [(1, "agreed"), (2, "differed"), (3, "agreed")]
    assert "Nothing is left to label" in page.text
    assert rows(store, "SELECT DISTINCT labeller, chosen, passed FROM labels") == [("kim", "queue", True)]


def test_a_label_returns_only_to_the_page_of_a_case(small):
    store, client = small
    form = {"case_id": "chat/1", "metric": "faithfulness", "passed": "false"}
    back = "/conversation?id=chat%2F1"
    assert client.post("/labels", data=form | {"back": back}).headers["location"] == f"{back}#scores"
    assert client.post("/labels", data=form | {"back": "//example.com"}).headers["location"].startswith("/labels?")
    assert rows(store, "SELECT case_id, chosen, passed FROM labels") == [("chat/1", "picked", False)]


def test_a_case_joins_a_dataset_once(small):
    store, client = small

    def add(**form):
        return Html(client.post("/datasets", data={"name": "bugs", **form}, follow_redirects=True).text).text

    assert "Added to bugs" in add(trace_id=trace_id(1), as_expected="true")
    assert "already in bugs" in add(trace_id=trace_id(1))
    assert "Turn 3" in add(trace_id=trace_id(1), conversation="true", name="talks")
    assert "cannot name a dataset" in add(trace_id=trace_id(2), name="a/b")
    [single], [script] = pull_dataset("bugs", db=store), pull_dataset("talks", db=store)
    assert (single.expected_output, len(script.user_turns)) == (f"Of course! {HONEST}", 3)
    assert "Can I still return order 48001?" in read(client, "/datasets/bugs", version=1).text


def test_the_console_answers_queries_and_changes_nothing(client, store, tmp_path):
    assert "1 row" in Html(client.post("/sql", data={"recipe": "slowest-tools"}, follow_redirects=True).text).text
    for sql in ("DELETE FROM spans", f"COPY spans TO '{tmp_path}/copy.csv'", f"FROM read_text('{__file__}')"):
        elements = Html(client.post("/sql", data={"q": sql}, follow_redirects=True).text).elements
        assert ("pre", {"class": "notice failed", "role": "alert"}) in elements
    assert not list(tmp_path.iterdir()) and rows(store, "SELECT count(*) > 0 FROM spans") == [(True,)]


def test_a_link_to_a_query_does_not_run_it(client):
    assert "42" not in read(client, "/sql", q="SELECT 6 * 7", result="guessed").text


def test_a_download_is_whole_or_refused_and_formulas_stay_text(client, monkeypatch):
    sql = """SELECT '=1+1' AS "=name", -2 AS number, '@SUM(A1)' AS other FROM range(2)"""
    reply = client.post("/sql.csv", data={"q": sql})
    assert list(csv.reader(StringIO(reply.text))) == [
        ["'=name", "number", "other"],
        *[["'=1+1", "-2", "'@SUM(A1)"]] * 2,
    ]
    monkeypatch.setattr(sql_console, "IN_A_FILE", sql_console.Limits(rows=1))
    assert "too large to download" in client.post("/sql.csv", data={"q": sql}).text


def test_with_a_token_set_every_route_needs_it(store):
    paths = ["/", "/traces", f"/traces/{trace_id(1)}/spans/{span_id(1)}.json", "/runs/main", "/sql", "/static/page.js"]
    with reader_of(store, read_token="secret") as client:
        assert {client.get(path).status_code for path in paths} == {401}
        assert {client.post(path).status_code for path in ("/labels", "/datasets", "/sql", "/sql.csv")} == {401}
        client.post("/login", data={"token": "secret"})
        assert {client.get(path).status_code for path in paths} == {200}


def test_writes_from_another_origin_are_refused(small):
    store, client = small
    form = {"case_id": trace_id(1), "metric": "faithfulness", "passed": "true", "trace_id": trace_id(1), "name": "x"}
    for path in ("/labels", "/datasets", "/sql", "/sql.csv"):
        for headers in ({"origin": "http://example.com"}, {"origin": "null"}, {"sec-fetch-site": "cross-site"}):
            assert client.post(path, data=form, headers=headers).status_code == 403
    assert rows(store, "SELECT (SELECT count(*) FROM labels) + (SELECT count(*) FROM datasets)") == [(0,)]


def test_serve_has_the_pages(tmp_path):
    with serve(tmp_path / "served.duckdb", "--no-grpc") as collector:
        collector.post(as_protobuf(exchange(1, start_ns=time.time_ns()))).raise_for_status()
        assert numbers(read(collector.client, "/traces")) == [1]
        assert "default-src 'none'" in collector.client.get("/").headers["content-security-policy"]


def test_ui_serves_pages_until_it_is_stopped_and_receives_nothing(store):
    command = [*SPANSCORE, "ui", "--db", store.path, "--port", "0", "--no-open"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(found[0] for line in process.stderr if (found := re.search(r"http://\S+", line)))
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                assert "Traces 12" in read(client, "/").text
                assert client.post("/v1/traces").status_code == 404
        finally:
            process.terminate()
    assert process.returncode == 0


def test_ui_refuses_to_go_off_loopback_without_a_token(cli, monkeypatch):
    monkeypatch.setattr(ui, "listen", lambda *_, **__: pytest.fail("it went on to open a port"))
    assert "readers must have a token" in cli("ui", "--host", "0.0.0.0", code=2).output


def test_a_form_past_the_limit_is_refused(client):
    assert client.post("/sql", data={"q": "x" * 300_000}).status_code == 413


def test_an_empty_database_shows_how_to_start(tmp_path):
    store = Store(tmp_path / "new.duckdb", create=True)
    with reader_of(store) as client:
        assert f"spanscore.init(db={json.dumps(str(store.path))})" in read(client, "/").text
        for path in ("/traces", "/conversations", "/runs", "/datasets", "/labels"):
            assert " yet" in read(client, path).text
        send(store, exchange(1, start_ns=time.time_ns()))
        assert "No scores in this window" in read(client, "/").text
        assert "No traffic in this window" in read(client, "/", since="9d", until="8d").text


def test_odd_traces_still_have_pages(tmp_path, monkeypatch):
    store = Store(tmp_path / "odd.duckdb", create=True)
    cycle = [span(trace=1, id=1, parent=2), span(trace=1, id=2, parent=1)]
    deep = [span(f"level {depth}", trace=2, id=depth + 1, parent=depth or None, ms=0) for depth in range(1500)]
    timeless = [span("", trace=3, start_ns=1, end_ns=0), span(trace=4, start_ns=2**63 - 10**9)]
    send(store, [*cycle, *deep, *timeless, chat_span("x" * 10**6, trace=5, parent=9)])
    monkeypatch.setattr(trace, "WATERFALL_ROWS", 1000)
    with reader_of(store) as client:
        for path in ("/", "/?since=all", *read(client, "/traces").rows):
            assert len(client.get(path).raise_for_status().text) < 500_000
        text = read(client, f"/traces/{trace_id(2)}", span=span_id(1400)).text
        assert "level 1399" in text and "level 999 " not in text and "Page 2" in text


def test_every_recorded_dialect_has_a_page_for_each_kind_of_span(shared, cli):
    cli("import", shared / "traces")
    store = Store()
    query = "SELECT min(trace_id || '/spans/' || span_id), kind, dialect FROM spans GROUP BY kind, dialect"
    with reader_of(store) as client:
        pages = {(kind, dialect): read(client, f"/traces/{path}").text for path, kind, dialect in rows(store, query)}
    chats = [text for (kind, _), text in pages.items() if kind == "llm"]
    assert len(chats) > 8 and all("Output assistant" in text for text in chats)
    tools = [text for (kind, _), text in pages.items() if kind == "tool"]
    assert len(tools) > 8 and all(re.search(r'Arguments \{ "order_id": "', text) for text in tools)


@given(st.text(max_size=20), st.lists(st.tuples(st.integers(-5, 30), st.integers(-5, 30)), max_size=4))
def test_highlighting_keeps_the_answer_whole_whatever_the_offsets(answer, ranges):
    claims = [ClaimVerdict(text="", start=start, end=end, verdict="unsupported") for start, end in ranges]
    pieces = list(highlighted(answer, claims))
    assert "".join(piece for piece, _ in pieces) == answer
    marked = [claim is not None for piece, claim in pieces for _ in piece]
    assert marked == [any(start <= at < end for start, end in ranges) for at in range(len(answer))]


@given(st.integers(0, 4 * 10**15), st.integers(1, 4 * 10**15))
def test_buckets_cover_a_window_with_no_spare_one(start_us, length_us):
    start = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=start_us)
    end = start + timedelta(microseconds=length_us)
    starts, width = buckets_over(start, end)
    assert starts[0] <= start < starts[0] + width and starts[-1] < end <= starts[-1] + width
    assert len(starts) <= MOST_BUCKETS + 1


SYNTAX = [
    "**",
    "*",
    "`",
    "```",
    "\n",
    "\r\n",
    "\n\n",
    "- ",
    "1. ",
    "> ",
    "# ",
    "|",
    "|-|-|",
    "[",
    "](",
    "![",
    ")",
    "\\",
    " ",
]
MARKUP = ["<img src=x>", "javascript:x", '"', "&#x202e;", "\u202e"]


@given(st.lists(st.sampled_from([*SYNTAX, *MARKUP, *["WORD"] * 8]), max_size=25), st.data())
def test_markdown_loses_no_word_marks_the_claimed_ones_and_makes_no_link_or_attribute(pieces, data):
    answer = "**Yes**\n\n" + "".join(f"w{n}z" if piece == "WORD" else piece for n, piece in enumerate(pieces))
    words = list(re.finditer(r"w\d+z", answer))
    start, end = sorted(data.draw(st.sampled_from([0, len(answer), *(word.start() for word in words)])) for _ in "ab")
    html = as_markdown(answer, [ClaimVerdict(text="", start=start, end=end, verdict="unsupported")])
    if html is not None:
        page = Html(html)
        assert re.findall(r"w\d+z", page.text) == [word[0] for word in words] and "\u202e" not in page.text
        assert not {"a", "img"} & {tag for tag, _ in page.elements}
        assert {name for _, attributes in page.elements for name in attributes} <= {"class", "title", "start"}
        marks = " ".join(re.findall("<mark[^>]*>(.*?)</mark>", re.sub("<small>.*?</small>", "", html), re.S))
        shown = re.sub("<small>.*?</small>", "", html)
        assert re.findall(r"w\d+z", marks) == [
            one[0] for one in words if start <= one.start() < end and one[0] in shown
        ]


@pytest.mark.parametrize("answer", ["2 * 3 * 4, a_b_c", '{"a": "*b*"}', "|a|b|\n|-|-|\n|1|2|lost|"])
def test_what_is_no_markdown_or_would_lose_words_stays_plain(answer):
    assert as_markdown(answer) is None


@given(st.text(min_size=1).filter(str.strip), st.text(), st.lists(st.text(), max_size=3), st.booleans())
def test_a_golden_whose_form_is_sent_untouched_stays_as_it_was(question, answer, context, has_tools):
    tools = [{"name": "find", "arguments": {"for": answer}, "result": 1}] * has_tools
    golden = Golden(input=question, expected_output=answer, context=context, expected_tools=tools)
    assert edited(golden, texts_of(golden_fields(golden))) == golden
