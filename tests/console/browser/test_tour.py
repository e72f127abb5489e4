import json
import re
import time
from pathlib import Path

from playwright.sync_api import expect

from spanscore_collector.records import Event, Resource
from spanscore_collector.store import Store
from spanscore_scorer import evaluate, pull_dataset
from spanscore_scorer.failures import find_causes
from support.otlp import chat_span, log, span, span_id, trace_id
from support.pages import INVENTED, KnownClaims, name_in, pages_of, score
from support.stores import rows, send

HOSTILE = "\"'></textarea></title><img src=x id=planted onerror=alert(1)><script>alert(2)</script>{{6*7}}\x1b[2J\u202e"


def test_from_the_overview_to_the_faulty_span_a_label_a_dataset_a_comparison_and_a_query(page, site):
    store, url = site
    page.goto(f"{url}/?service=shop")
    page.locator("[data-metric=faithfulness]").first.get_by_role("link", name="3 failed", exact=True).click()
    page.get_by_role("link", name="Can I still return order 48002?").click()
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("chat gpt-4o-mini")
    expect(page.locator("#span")).to_contain_text("faithfulness · generation")
    expect(page.locator("mark")).to_have_text(INVENTED)

    verdict = page.get_by_role("form", name="Your verdict on faithfulness").first
    verdict.get_by_role("button", name="Fail").click()
    expect(verdict.get_by_role("button", pressed=True)).to_have_text("Fail")

    page.get_by_role("button", name="Add to dataset").click()
    expect(page.get_by_label("Dataset, new or existing")).to_be_focused()
    page.keyboard.type("returns")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Added to returns.")
    assert [golden.input for golden in pull_dataset("returns", db=store)] == ["Can I still return order 48002?"]

    page.get_by_role("link", name="Runs").click()
    page.get_by_label("Baseline: main").check()
    page.get_by_label("Candidate: candidate").check()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#verdict")).to_contain_text("Gate failed")
    expect(page.locator("#flips")).to_contain_text("7 worse, 0 better")

    page.get_by_role("link", name="SQL").click()
    page.get_by_label("Query").fill(f"SELECT trace_id, metric, passed FROM labels WHERE labeller = '{name_in(page)}'")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#answer td")).to_have_text([trace_id(2), "faithfulness", "false"])
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert Path(download.value.path()).read_text() == f"trace_id,metric,passed\n{trace_id(2)},faithfulness,false\n"


def test_the_keyboard_is_enough(page, site):
    store, url = site
    page.goto(f"{url}/?service=shop")
    chart = page.locator(".chart").first
    chart.locator("a[tabindex='0']").focus()
    page.keyboard.press("ArrowLeft")
    expect(chart.locator("output")).to_contain_text("1 trace")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)

    page.goto(f"{url}/traces")
    with page.expect_navigation():
        page.get_by_label("Sort").select_option("oldest")
    expect(page.get_by_label("Sort")).to_be_focused()
    page.keyboard.type("/48004")
    with page.expect_navigation(url=f"{url}/traces?q=48004&sort=oldest"):
        page.keyboard.press("Enter")
    page.keyboard.press("j")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    page.get_by_role("treeitem", selected=True).focus()
    page.keyboard.press("End")
    expect(page.locator("#span h2")).to_have_text("chat gpt-4o-mini")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("treeitem")).to_have_count(1)
    expect(page).to_have_url(re.compile(f"span={span_id(1)}$"))

    page.goto(f"{url}/labels?metric=loop_detection")
    page.keyboard.press("f")
    expect(page.get_by_role("status")).to_contain_text("on the last case")
    query = "SELECT metric, passed, chosen FROM labels WHERE labeller = ?"
    assert rows(store, query, name_in(page)) == [("loop_detection", False, "queue")]


def test_pages_fit_a_phone_and_remember_the_theme(page, site):
    _, url = site
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(url)
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.get_by_role("button", name="Switch between light and dark").click()
    paths = ["/", "/traces", f"/traces/{trace_id(2)}", "/conversations", "/conversation?id=chat/1", "/runs"]
    for path in [*paths, "/runs/main", "/compare?baseline=main&run=candidate", "/labels", "/labels/given", "/sql"]:
        page.goto(url + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_a_trace_of_5000_spans_loads_each_span_when_it_is_chosen(page, tmp_path):
    store = Store(tmp_path / "large.duckdb", create=True)
    steps = [span(f"step {number}", {"note": f"detail-{number}"}, id=number, parent=1) for number in range(2, 5001)]
    send(store, [span("root"), *steps])
    with pages_of(store) as url:
        assert "detail-" not in page.goto(f"{url}/traces/{trace_id(1)}").text()
        page.keyboard.type("/step 4321")
        page.keyboard.press("Enter")
        expect(page.locator("#span")).to_contain_text("detail-4321")
        page.reload()
        expect(page.locator("[aria-selected=true]")).to_be_in_viewport()


def hostile_store(db):
    store = Store(db, create=True)
    for number in (1, 2):
        text = f"{HOSTILE}{number}"
        common = {
            "trace": number,
            "start_ns": time.time_ns(),
            "resource": Resource({"service.name": text, "service.version": text}),
            "events": (Event(text, 1, {text: text}),),
        }
        root = {"gen_ai.conversation.id": HOSTILE, "user.id": text, f"spanscore.metadata.{text}": text}
        root |= {
            "gen_ai.agent.name": text,
            f"spanscore.feedback.{text}": False,
            f"spanscore.feedback.{text}.comment": text,
        }
        found = {"gen_ai.retrieval.documents": json.dumps([{"id": text, "content": f"{text} costs 5 dollars."}])}
        tool = {"gen_ai.tool.name": text, "gen_ai.tool.call.arguments": json.dumps({text: text})}
        failed = {"status_code": 2, "status_message": text}
        spans = [
            span(text, {"gen_ai.operation.name": "invoke_agent", **root}, **common),
            span(text, {"gen_ai.operation.name": "retrieval", **found}, id=2, parent=1, **common),
            span(text, {"gen_ai.operation.name": "execute_tool", **tool}, id=3, parent=1, **common, **failed),
            chat_span(text, f"It costs **99** dollars {text}", model=text, id=4, parent=1, **common),
        ]
        send(store, spans)
        send(store, [log(text, {text: text}, trace=number, id=3, event_name=text, time_ns=common["start_ns"])])
    score(store)
    score(store, "--conversations")
    for price in (5, 99):
        case = {"id": HOSTILE, "input": HOSTILE, "output": f"It costs {price} dollars."}
        cases = [case | {"retrieval_context": ["It costs 5 dollars.", HOSTILE]}]
        evaluate(cases=cases, metrics=[KnownClaims()], name=f"{HOSTILE}{price}", db=store)
    return store


def test_markup_and_escapes_in_any_field_stay_text_in_pages_and_reports(page, cli, tmp_path):
    store = hostile_store(tmp_path / "hostile.duckdb")
    (first,), (second,) = rows(store, "SELECT run_id FROM runs ORDER BY started_at")

    def check(source):
        assert not {"\x1b", "\u202e"} & set(source), page.url
        assert page.locator("#planted, img, body script").count() == 0, page.url
        assert "<img src=x" in page.locator("main").text_content(), page.url

    with pages_of(store) as url:
        paths = ["/", "/traces", "/runs", f"/runs/{second}", f"/compare?baseline={first}&run={second}", "/labels"]
        paths += ["/failures", f"/failures/{find_causes(store)[0].id}"]
        paths += ["/conversations", *(f"/traces/{trace_id(1)}?span={span_id(number)}" for number in range(1, 5))]
        for path in paths:
            check(page.goto(url + path).text())
        page.get_by_role("treeitem").nth(2).click()
        expect(page.locator("#span")).to_contain_text("The span failed")
        check(page.content())

        page.locator(".facts a[href^='/conversation']").click()
        page.get_by_label("A note").first.fill(HOSTILE)
        page.get_by_role("button", name="Fail").first.click()
        expect(page.get_by_role("button", pressed=True)).to_have_count(1)
        check(page.content())
        page.get_by_role("button", name="Add to dataset").click()
        page.get_by_role("button", name="Add", exact=True).click()
        expect(page.get_by_role("status")).to_be_visible()
        check(page.goto(f"{url}/datasets/conversations").text())
        page.get_by_role("link", name="Edit").click()
        expect(page.get_by_label("Scenario")).to_be_visible()
        check(page.content())
        check(page.goto(f"{url}/labels/given").text())

        page.goto(f"{url}/sql?q=FROM+spans")
        page.get_by_role("button", name="Run").first.click()
        expect(page.locator("#answer")).to_be_visible()
        check(page.content())

    for arguments in ([second], [second, "--baseline", first], ["--since", "1d"]):
        cli("report", "--db", store.path, *arguments)
        report = tmp_path / "spanscore-report.html"
        page.goto(report.as_uri())
        check(report.read_text("utf-8"))
        assert page.evaluate("getComputedStyle(document.querySelector('main')).display") == "flex"
