import re

from playwright.sync_api import expect

from support.otlp import trace_id
from support.pages import Html, name_in, pages_of, shop
from support.stores import rows


def labels_by(store, page):
    query = "SELECT case_id, passed, note FROM labels WHERE labeller = ? ORDER BY labelled_at"
    return rows(store, query, name_in(page))


def open_queue(page, url):
    """The id of the case that it asks about."""
    page.goto(f"{url}/labels?metric=faithfulness")
    return re.search(r"case=([^&]+)", page.url)[1].replace("%2F", "/")


def answer(page, verdict):
    with page.expect_navigation():
        page.get_by_role("button", name=verdict).click()


def test_two_people_who_keep_the_prefilled_name_give_two_labels(new_page, site):
    store, url = site
    one, other = new_page(), new_page()
    case = open_queue(one, url)
    assert open_queue(other, url) == case
    answer(one, "Yes: pass")
    answer(other, "No: fail")
    assert (labels_by(store, one), labels_by(store, other)) == ([(case, True, None)], [(case, False, None)])

    one.get_by_label("Your name").fill("Zoë")
    answer(one, "Skip")
    assert name_in(one) == "Zoë" and [passed for _, passed, _ in labels_by(store, one)] == [True, None]


def test_back_asks_about_the_same_case_and_its_note_outlives_a_change_of_verdict(page, site):
    store, url = site
    case = open_queue(page, url)
    page.get_by_label("A note").fill("The policy says 30 days")
    answer(page, "No: fail")
    page.go_back(wait_until="commit")
    answer(page, "Yes: pass")
    assert labels_by(store, page) == [(case, True, "The policy says 30 days")]

    page.get_by_role("link", name="Open it").click()
    verdict = page.get_by_role("form", name="Your verdict on faithfulness").first
    verdict.get_by_role("button", name="Fail").click()
    expect(verdict.get_by_role("button", pressed=True)).to_have_text("Fail")
    assert labels_by(store, page) == [(case, False, "The policy says 30 days")]
    verdict.get_by_label("A note").fill("")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert labels_by(store, page) == [(case, False, None)]


def test_a_double_press_labels_one_case_and_undo_takes_it_back(page, site):
    store, url = site
    page.clock.install(time=0)
    page.clock.pause_at(10**6)
    case = open_queue(page, url)
    with page.expect_navigation():
        page.keyboard.press("p")
    page.keyboard.press("p")
    page.clock.run_for(1000)
    expect(page.get_by_role("button", name="Yes: pass")).to_be_enabled()
    assert labels_by(store, page) == [(case, True, None)]
    with page.expect_navigation():
        page.keyboard.press("u")
    assert labels_by(store, page) == [] and open_queue(page, url) == case


def test_in_a_large_store_the_corrected_rate_follows_the_page(page, tmp_path, monkeypatch):
    monkeypatch.setattr("spanscore_scorer.browse.traffic.MANY_TRACES", 1)
    with pages_of(shop(tmp_path / "large.duckdb", [None, "claim"])) as url:
        open_queue(page, url)
        answer(page, "Yes: pass")
        assert "corrected pass rate" not in Html(page.goto(f"{url}/labels/agreement").text()).text
        expect(page.locator(".figures")).to_contain_text("corrected pass rate")


def test_one_s_labels_are_listed_and_removed_and_agreement_reads_as_calibrate_prints_it(page, site, cli):
    store, url = site
    for number in (1, 2, 3):
        page.goto(f"{url}/traces/{trace_id(number)}")
        with page.expect_navigation():
            page.get_by_role("form", name="Your verdict on loop_detection").get_by_role("button", name="Fail").click()
    page.get_by_role("link", name="Labels").click()
    page.get_by_role("link", name="Your labels").click()
    expect(page.locator("li.score")).to_contain_text(["48003", "48002", "the metric passed it"])
    page.locator("li", has_text="48002").get_by_role("button", name="Remove").click()
    expect(page.locator("#matches")).to_have_text("2 labels")
    assert [case for case, _, _ in labels_by(store, page)] == [trace_id(1), trace_id(3)]

    page.get_by_role("link", name="Agreement").click()
    shown = " ".join(page.locator("[data-metric=loop_detection]").first.inner_text().replace("–", "-").split())
    printed = cli("calibrate", "--db", store.path, "--metric", "loop_detection").stdout.split("\n\n")[0].splitlines()
    lines = [" ".join(line.replace("run `spanscore label`", "label more").split()) for line in printed]
    assert len(lines) > 8 and [line for line in lines if line not in shown] == []
