"""The page of one trace: which span is chosen, finding one, and how an answer is shown."""

import time

from playwright.sync_api import expect

from support.otlp import span_id, trace_id
from support.pages import exchange, pages_of, shop


def test_the_span_of_a_metric_stays_chosen(page, tmp_path):
    both = exchange(0xABC << 116, fault="loop and claim", start_ns=time.time_ns())
    store = shop(tmp_path / "both.duckdb", [None], others=both)
    chosen = page.get_by_role("treeitem", selected=True)
    with pages_of(store) as url:
        page.goto(f"{url}/traces/abc")
        expect(chosen).to_contain_text("↻ repeat")
        page.goto(f"{url}/traces?metric=faithfulness&outcome=failed")
        page.locator("a.whole-row").click()
        expect(chosen).to_contain_text("✕ faithfulness")

        verdict = page.get_by_role("form", name="Your verdict on faithfulness")
        verdict.get_by_role("button", name="Fail").click()
        expect(verdict.get_by_role("button", pressed=True)).to_have_text("Fail")
        expect(chosen).to_contain_text("✕ faithfulness")
        page.get_by_role("treeitem").nth(1).click()
        expect(page.locator("#span h2")).to_have_text("retrieval policies")
        verdict.get_by_role("button", name="Pass").click()
        expect(verdict.get_by_role("button", pressed=True)).to_have_text("Pass")
        expect(chosen).to_contain_text("retrieval policies")

        page.goto(f"{url}/traces/abc?span={span_id(2)}")
        expect(chosen).to_contain_text("retrieval policies")


def test_on_a_phone_a_tap_brings_the_span_into_view(new_page, site):
    page = new_page(viewport={"width": 360, "height": 640}, has_touch=True)
    page.goto(f"{site[1]}/traces/{trace_id(4)}")
    expect(page.locator("#span h2")).not_to_be_in_viewport()
    page.get_by_role("treeitem").nth(1).tap()
    expect(page.locator("#span h2")).to_have_text("retrieval policies")
    expect(page.locator("#span .facts")).to_be_in_viewport()


def test_finding_a_span_reads_whole_values_and_says_when_none_matches(page, site):
    page.goto(f"{site[1]}/traces/{trace_id(21)}")
    page.get_by_label("Find a span").fill("ZÜRICH filler")
    expect(page.locator("#found")).to_have_text("1 span matches.")
    expect(page.get_by_role("treeitem")).to_contain_text(["find_shop"])
    page.get_by_label("Find a span").fill("Geneva")
    expect(page.locator("#found")).to_have_text("No span has “Geneva”.")
    page.get_by_label("Find a span").fill("")
    expect(page.get_by_role("treeitem")).to_have_count(2)


def test_an_answer_is_markdown_with_its_claims_marked_until_plain_text_is_chosen(page, site):
    page.goto(f"{site[1]}/traces/{trace_id(22)}")
    answer = page.locator(".exchanged .assistant")
    expect(answer.locator("li strong mark")).to_have_text("Worn items")
    assert "".join(answer.locator("mark:visible").all_inner_texts()) == "Worn items can be returned within 90 days."
    expect(answer.locator("td")).to_have_text(["Coat", "30"])
    expect(answer.locator(".rich")).to_contain_text("the policy (https://shop.example/returns) image a label")
    expect(answer.locator("a, img")).to_have_count(0)

    answer.get_by_label("Plain text").check()
    page.reload()
    expect(answer.locator(".text:visible")).to_contain_text("## Returns")
    expect(answer.locator("mark:visible")).to_have_text("Worn items** can be returned within *90 days*.")


def test_images_and_reasoning_have_their_places(page, site):
    page.goto(f"{site[1]}/traces/{trace_id(23)}")
    for part in (page.locator(".exchanged"), page.locator("#span")):
        expect(part.locator(".user .media")).to_have_text("image, not shown")
        part.get_by_text("Reasoning, which is not scored").click()
        expect(part.get_by_text("It has sleeves.", exact=True)).to_be_visible()
