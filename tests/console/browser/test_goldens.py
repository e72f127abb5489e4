from playwright.sync_api import expect

from spanscore_scorer import ConversationalGolden, Golden, pull_dataset, save_dataset
from support.otlp import trace_id
from support.pages import HONEST


def add(page, name=None, **typed):
    page.get_by_role("button", name="Add to dataset").click()
    for label, text in {"Dataset, new or existing": name, **typed}.items():
        if text:
            page.get_by_label(label).fill(text)
    page.get_by_role("button", name="Add", exact=True).click()


def test_a_failure_becomes_a_golden_that_is_corrected_changed_and_removed(page, site):
    store, url = site
    page.goto(f"{url}/traces/{trace_id(2)}")
    add(page, "mended")
    page.get_by_role("link", name="Open the golden").click()
    page.get_by_label("Expected answer").fill(HONEST)
    page.get_by_label("Expected tools").fill("lookup_order {order: 48002}")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("is not a tool's name and JSON")
    expect(page.get_by_label("Expected answer")).to_have_value(HONEST)
    page.get_by_label("Expected tools").fill('lookup_order {"order": 48002}\nnotify')
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("status")).to_contain_text("The golden is saved.")
    [first], [golden] = pull_dataset("mended@1", db=store), pull_dataset("mended", db=store)
    calls = [(tool.name, tool.arguments) for tool in golden.expected_tools]
    assert (golden.expected_output, calls) == (HONEST, [("lookup_order", {"order": 48002}), ("notify", None)])
    assert (golden.metadata, golden.recorded_calls) == (first.metadata, first.recorded_calls)

    page.goto(f"{url}/traces/{trace_id(2)}")
    add(page, "mended", **{"Expected answer": "No."})
    expect(page.get_by_role("status")).to_contain_text("Its expectations were changed in mended.")
    [again] = pull_dataset("mended", db=store)
    assert (again.expected_output, again.expected_tools) == ("No.", golden.expected_tools)

    page.get_by_role("link", name="Open the golden").click()
    page.get_by_role("button", name="Remove this golden").click()
    expect(page.locator("main")).to_contain_text("This version has no goldens.")
    page.get_by_role("button", name="Go back to version 3").click()
    expect(page.get_by_role("status")).to_contain_text("That version is restored.")
    assert list(pull_dataset("mended", db=store)) == [again]


def test_a_conversation_does_not_join_single_questions_and_a_bad_name_is_refused_in_place(page, site):
    store, url = site
    save_dataset("singles", [Golden(input="Hello?")], db=store)
    page.goto(f"{url}/conversation?id=chat/1")
    name = page.get_by_label("Dataset, new or existing")
    expect(name).to_have_value("conversations")
    add(page, "singles", **{"Expected outcome": "The user knows the rule"})
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("holds single questions")
    name.fill("a/b")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("cannot name a dataset")
    name.fill("talks")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Open the golden").click()
    page.get_by_label("The user's message 2").fill("")
    page.get_by_label("The user's message 4").fill("Thanks.\nBye!")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("status")).to_contain_text("The golden is saved.")
    [script] = pull_dataset("talks", db=store)
    assert isinstance(script, ConversationalGolden) and script.expected_outcome == "The user knows the rule"
    assert script.user_turns == ["Can I still return order 48001?", "Can I still return order 48003?", "Thanks.\nBye!"]
    assert len(pull_dataset("singles", db=store)) == 1


def test_a_form_does_not_undo_what_someone_else_has_saved(new_page, site):
    store, url = site
    save_dataset("shared", [Golden(id="a", input="One?"), Golden(id="b", input="Two?")], db=store)
    pages = [new_page() for _ in range(3)]
    for page, golden in zip(pages, "aba", strict=True):
        page.goto(f"{url}/datasets/shared/golden?golden={golden}")
    for number, page in enumerate(pages):
        page.get_by_label("Expected answer").fill(str(number))
        page.get_by_role("button", name="Save").click()
        expect(page.locator(".notice")).to_contain_text("saved" if number < 2 else "Someone has changed or removed")
    assert [golden.expected_output for golden in pull_dataset("shared", db=store)] == ["0", "1"]
