"""Causes and feedback, and the filters that they lead to."""

import re
import time

import pytest
from playwright.sync_api import expect

from spanscore_collector.store import Store
from spanscore_console.web import causes
from spanscore_scorer import ConversationalGolden, pull_dataset, save_dataset
from spanscore_scorer.failures import find_causes
from support.otlp import trace_id
from support.pages import HOUR_NS, Html, exchange, pages_of, score
from support.stores import send

CLAIMS, LOOPS = range(31, 41), (3, 17, 25)
FEEDBACK = {
    1: {"feedback.user": True},
    2: {"feedback.user": True},
    4: {"feedback.stars": 5},
    31: {"feedback.user": False, "feedback.user.comment": "It is <b>30</b> days."},
}


@pytest.fixture(scope="module")
def traffic(browser, tmp_path_factory):
    """Forty traces, one an hour. A flag comes on for the last ten, which all invent a rule."""
    store, spans = Store(tmp_path_factory.mktemp("causes") / "shop.duckdb", create=True), []
    for number in range(1, 41):
        fault = "claim" if number in CLAIMS else "loop" if number in LOOPS else None
        notes = {"metadata.flags.rerank": number in CLAIMS, "metadata.city": "New York" if number % 2 else "Oslo"}
        notes |= {"metadata.tags": ["web", "beta"] if number <= 5 else ["web"], **FEEDBACK.get(number, {})}
        start = time.time_ns() - (41 - number) * HOUR_NS
        spans += exchange(number, fault=fault, start_ns=start, session=f"s{number}", notes=notes)
    send(store, spans)
    score(store)
    with pages_of(store) as url:
        yield store, url


def bars_of(html):
    return [
        (found["href"], found["aria-label"].split(",")[0])
        for tag, found in html.elements
        if tag == "a" and "aria-label" in found
    ]


def test_from_the_overview_to_a_cause_its_trend_its_examples_and_a_dataset(page, traffic):
    store, url = traffic
    claims, loops = find_causes(store)
    page.goto(url)
    expect(page.locator("#causes tbody tr")).to_contain_text([claims.title, loops.title])
    page.get_by_role("link", name="All causes").click()
    expect(page.locator("#matches")).to_have_text("13 failures, 2 causes")
    card = page.locator(f"#cause-{claims.id}")
    expect(card).to_contain_text(re.compile(r"Cases\s*10\s*Of traffic\s*25\.0%.*metadata\.flags\.rerank = true", re.S))
    expect(card.locator("a.whole-row")).to_contain_text(["48040", "48039", "48038"])
    bars = [
        int(re.search(r"· (\d+) case", bar.get_attribute("aria-label"))[1]) for bar in card.locator(".chart a").all()
    ]
    assert sum(bars) == 10 and len(bars) > 2
    card.locator(".chart a").nth(1).click()
    expect(page.locator("a.whole-row")).to_have_count(bars[1])

    page.goto(f"{url}/failures")
    save_dataset("talks", [ConversationalGolden(scenario="Greets", user_turns=["Hello"])], db=store)
    card.get_by_role("button", name="Add to dataset").click()
    card.get_by_label("Dataset, new or existing").fill("talks")
    page.keyboard.press("Enter")
    expect(card.get_by_role("alert")).to_contain_text("holds conversations")
    card.get_by_label("Dataset, new or existing").fill("rules")
    card.get_by_label("At most").fill("3")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("3 goldens added to rules.")
    goldens = pull_dataset("rules", db=store)
    assert len(goldens) == 3
    assert all(int(one.metadata["source_trace_id"], 16) in CLAIMS and one.recorded_calls for one in goldens)

    page.locator("a.whole-row").last.click()
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("✕ faithfulness")
    expect(page.locator(".feedback")).to_have_text("thumbs-down It is <b>30</b> days.")
    page.get_by_role("link", name=claims.title).click()
    page.get_by_role("link", name="metadata.flags.rerank = true").click()
    expect(page.locator("#matches")).to_have_text("10 traces match")


def test_in_a_large_store_the_filed_causes_come_at_once_and_their_figures_follow(page, traffic, monkeypatch):
    monkeypatch.setattr("spanscore_scorer.browse.traffic.MANY_TRACES", 10)
    monkeypatch.setattr(causes, "KEPT_SECONDS", 0)
    store, url = traffic
    for path in ("/", "/failures", f"/failures/{find_causes(store)[0].id}"):
        at_once = Html(page.goto(url + path).text())
        expect(page.locator("#causes")).to_contain_text("metadata.flags.rerank = true")
        assert "Work out" in at_once.text and "rerank" not in at_once.text
        assert bars_of(at_once) == bars_of(Html(page.content())) and at_once.rows == Html(page.content()).rows != []


def test_the_overview_s_feedback_leads_to_its_traces(page, traffic):
    page.goto(traffic[1])
    card = page.locator("[data-metric='feedback:user']")
    expect(card).to_contain_text(re.compile(r"1 thumbs-down\s+of 3\s+66\.7%"))
    expect(page.locator("[data-metric='feedback:stars']")).to_contain_text("100%")
    card.get_by_role("link", name="1 thumbs-down").click()
    expect(page.locator("tbody tr")).to_contain_text([re.compile("48031.*thumbs-down", re.S)])
    page.goto(f"{traffic[1]}/conversations?feedback=down")
    page.locator("a.whole-row").click()
    expect(page.locator("#turn-1 .feedback")).to_contain_text("30")


def test_traces_are_filtered_by_feedback_and_any_metadata(page, traffic):
    page.goto(f"{traffic[1]}/traces")
    expect(page.locator("#metadata option[value='city=New York']")).to_have_count(1)
    for pairs, found in (("city=New York; flags.rerank=true", 5), ("tags=beta", 5), ("ci'ty", 0), ("flags.rerank", 40)):
        page.get_by_label("Metadata").fill(pairs)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.locator("#matches")).to_have_text(f"{found} traces match")
    for feedback, found in (("up", 3), ("none", 36)):
        page.get_by_label("Feedback", exact=True).select_option(feedback)
        expect(page.locator("#matches")).to_have_text(f"{found} traces match")
    page.goto(f"{traffic[1]}/traces/{trace_id(2)}")
    page.get_by_role("link", name="Oslo").click()
    expect(page.locator("#matches")).to_have_text("20 traces match")


@pytest.mark.parametrize(
    ("label", "value", "found"), [("Tool", "find_shop", 1), ("Model", "o3", 1), ("Agent", "support", 9)]
)
def test_traces_are_filtered_by_tool_model_and_agent(page, site, label, value, found):
    page.goto(f"{site[1]}/traces?source=production")
    with page.expect_navigation():
        page.get_by_label(label, exact=True).select_option(value)
    expect(page.locator("tbody tr")).to_have_count(found)


def test_a_run_s_causes_lead_to_their_attempts(page, site):
    page.goto(f"{site[1]}/runs/candidate")
    page.locator("#causes tr", has_text="out of memory").get_by_role("link").click()
    expect(page.locator(".entry > summary")).to_contain_text(["out of memory"] * 4)
    expect(page.locator("#matches")).to_have_text("4 attempts")
