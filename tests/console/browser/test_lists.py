"""Searches, filters and counts, and what Back does to them."""

import re
import time

import pytest
from playwright.sync_api import expect

from spanscore_collector.store import Store
from spanscore_collector.store.maintenance.prune import prune
from spanscore_scorer import Golden, save_dataset
from support.otlp import trace_id
from support.pages import HOUR_NS, add_run, exchange, pages_of, score, shop
from support.stores import rows, send

PHONE = {"width": 360, "height": 640}


def search(page, text):
    page.get_by_label("Search", exact=True).fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def choose(page, label, value):
    with page.expect_navigation():
        page.get_by_label(label, exact=True).select_option(value)


def test_a_search_finds_the_traces_that_have_all_its_words(page, site):
    page.goto(f"{site[1]}/traces")
    search(page, "return jacket")
    expect(page.locator("#matches")).to_have_text("1 trace matches")
    shown = page.locator("a.whole-row").inner_text()
    assert shown.startswith("My jacket is torn. Can I return it? It was") and shown.endswith("…")
    search(page, shown)
    expect(page.locator("a.whole-row")).to_have_text([shown])
    search(page, '"return jacket"')
    expect(page.locator("#matches")).to_have_text("0 traces match")

    page.goto(f"{site[1]}/conversations")
    search(page, "48003 48001")
    expect(page.locator("tbody tr")).to_contain_text(["chat/1"])


def test_a_session_whose_second_turn_crashed_has_failed_there(page, site):
    page.goto(f"{site[1]}/conversations?outcome=passed")
    expect(page.locator("#matches")).to_have_text("0 conversations match")
    choose(page, "Outcome", "failed")
    row = page.locator("tr", has_text="chat/3")
    expect(row).to_contain_text("first bad turn: 2")
    expect(row).not_to_contain_text("passed")
    row.get_by_role("link").click()
    expect(page.locator(".first-bad")).to_contain_text(re.compile("Turn 2.*The application failed", re.S))


def test_a_conversation_is_filed_under_the_stage_of_its_first_bad_turn_whose_blamed_call_is_open(page, site):
    page.goto(f"{site[1]}/?service=shop")
    stages = page.locator(".stages", has_text="Conversations").locator(".share")
    assert sorted(re.findall(r"(\D+)\s(\d+)", text)[0] for text in stages.all_inner_texts()) == [
        ("crash or time-out", "1"),
        ("generation", "1"),
        ("loop", "1"),
    ]
    stages.filter(has_text="generation").click()
    expect(page.locator("tbody tr")).to_contain_text(["chat/1"])
    expect(page.locator("#matches")).to_have_text("1 conversation matches")
    page.goto(f"{site[1]}/conversations?stage=generation")
    expect(page.locator("#matches")).to_have_text("1 conversation matches")
    choose(page, "Stage", "loop")
    page.locator("tr", has_text="chat/2").get_by_role("link").click()
    expect(page.locator(".first-bad .blamed").first).to_be_visible()
    expect(page.locator(".first-bad .blamed").first).to_contain_text("↻ repeat")
    expect(page.locator("#turn-2 .steps .message").first).to_be_hidden()


def test_each_count_of_a_run_leads_to_that_many_attempts(page, site):
    for place, failed in (("All metrics", 14), ("faithfulness", 14), ("tool_correctness", 4)):
        page.goto(f"{site[1]}/runs/candidate")
        page.locator("tr", has_text=place).get_by_role("link", name=str(failed), exact=True).click()
        expect(page.locator("#matches")).to_have_text(f"{failed} attempts")
        expect(page.locator(".entry")).to_have_count(failed)
    page.goto(f"{site[1]}/runs/candidate")
    page.locator(".share", has_text="crash").click()
    expect(page.locator(".entry > summary")).to_contain_text(["out of memory"] * 4)
    page.get_by_role("link", name="Open", exact=True).first.click()
    expect(page.locator(".head")).to_contain_text("first fault: crash or time-out")


def test_counts_hold_after_a_sample_a_second_look_and_a_prune(page, tmp_path):
    store, start = Store(tmp_path / "sampled.duckdb", create=True), time.time_ns() - HOUR_NS
    send(store, [one for n in range(1, 21) for one in exchange(n, fault="claim", start_ns=start + n, session=f"s{n}")])
    score(store, "--sample", "0.3")
    score(store, "--where", "trace_id NOT IN (SELECT trace_id FROM scores)")
    [(drawn, scored)] = rows(store, "SELECT count(sample_rate), count(*) FROM scores WHERE NOT passed")
    assert 0 < drawn < scored == 20
    run = add_run(store, "main", goldens=3, repeats=1)
    save_dataset("kept", [Golden(input="a"), Golden(input="b", metadata={"source_session_id": "s1"})], db=store)
    with pages_of(store) as url:
        page.goto(url)
        page.locator("[data-metric=faithfulness]").get_by_role("link", name=f"{drawn} failed", exact=True).click()
        expect(page.locator("tbody tr")).to_have_count(drawn)

        [(second,)] = rows(store, "SELECT start_time FROM traces WHERE trace_id = ?", run.attempts[1].trace_ids[0])
        prune(store, sessions=["s1"])
        prune(store, before=second, include_kept=True)
        page.goto(f"{url}/runs")
        expect(page.locator("tbody tr")).to_contain_text(["2 of 21 not stored"])
        page.goto(f"{url}/datasets")
        expect(page.locator("tbody td").nth(1)).to_have_text("1")
        page.get_by_role("link", name="kept").click()
        expect(page.locator(".head")).to_contain_text("1 golden ")


def test_back_from_a_trace_shows_the_rows_of_the_query_and_every_id_in_them_is_a_link(page, site):
    page.goto(f"{site[1]}/sql")
    query = (
        f"SELECT trace_id AS a, session_id AS b, [trace_id], '{'f' * 32}', uuid() FROM traces WHERE a = '{trace_id(2)}'"
    )
    page.get_by_label("Query").fill(query)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#answer td a")).to_have_text([trace_id(2), "chat/1", trace_id(2)])
    before = page.locator("#answer td").all_inner_texts()
    for link, title in (("chat/1", "Conversation"), (trace_id(2), "invoke_agent support")):
        page.get_by_role("link", name=link).first.click()
        expect(page.locator("h1")).to_have_text(title)
        page.go_back(wait_until="commit")
        expect(page.locator("#answer td")).to_have_text(before)


def test_after_back_the_controls_match_the_address_and_the_keys_work_after_a_choice(page, site):
    page.goto(f"{site[1]}/traces?source=production")
    choose(page, "Status", "error")
    expect(page.locator("#matches")).to_have_text("1 trace matches")
    page.keyboard.press("j")
    expect(page.locator("a.whole-row")).to_be_focused()
    page.go_back(wait_until="commit")
    expect(page.locator("#matches")).to_have_text("12 traces match")
    expect(page.get_by_label("Status")).to_have_value("")
    choose(page, "Sort", "oldest")
    page.keyboard.press("/")
    expect(page.get_by_label("Search", exact=True)).to_be_focused()


def test_a_new_time_or_service_drops_what_belonged_to_the_old_one(page, site):
    page.goto(site[1])
    page.locator(".chart a").first.click()
    choose(page, "Since", "24h")
    expect(page.locator("#matches")).to_have_text("7 traces match")
    for path, found in (("/traces", "#matches"), ("/", ".figure")):
        page.goto(site[1] + path)
        choose(page, "Version", "1.1")
        choose(page, "Service", "desk")
        expect(page.locator(found).first).to_have_text(re.compile(r"^3\b"))
        expect(page.get_by_role("alert")).to_have_count(0)


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("/traces?page=99", None),
        ("/conversations?page=99", None),
        ("/runs?page=99", None),
        ("/traces?service=desk&version=1.1", "The service desk has no version 1.1."),
        ("/traces?since=24h&until=40h", "The end, 40h, is not after the start."),
        ("/traces?sort=best", "“sort” takes one of costliest, newest, oldest, slowest, not “best”."),
        ("/conversations?page=0", "“page” takes a number from 1 to 100,000, not “0”."),
    ],
)
def test_an_address_that_could_match_nothing_gets_a_sensible_view(page, site, address, said):
    page.goto(site[1] + address)
    expect(page.locator("a.whole-row").first).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text([said] if said else [])


def test_a_phone_shows_the_figure_that_a_list_is_sorted_by(new_page, site):
    page = new_page(viewport=PHONE)
    for path in ("/traces?source=production", "/conversations"):
        page.goto(site[1] + path)
        for order, figure in (("slowest", r"\d m?s"), ("costliest", r"\$0\.0")):
            choose(page, "Sort", order)
            cell = page.locator("tbody tr").first.locator("td", has_text=re.compile(figure))
            cell.scroll_into_view_if_needed()
            expect(cell).to_be_in_viewport(ratio=0.99)
            assert page.locator(".scroll").evaluate("table => table.scrollLeft") == 0


def test_stale_scores_are_explained_where_they_are(page, tmp_path):
    store = shop(tmp_path / "stale.duckdb", ["claim"])
    [(start_ns,)] = rows(store, "SELECT min(start_ns) FROM spans")
    send(store, exchange(1, fault="loop", start_ns=start_ns, session="chat/1")[4:])
    with pages_of(store) as url:
        page.goto(url)
        expect(page.locator(".empty")).to_contain_text("Every score in this window is stale")
        page.get_by_role("link", name="1 trace", exact=True).click()
        page.locator("a.whole-row").click()
        said = "2 scores are stale. This trace changed after it was scored, so they count in no rate."
        expect(page.locator(".notice.stale")).to_contain_text(f"{said} spanscore score --db {store.path}")
